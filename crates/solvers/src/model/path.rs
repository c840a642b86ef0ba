//! Recursive and rolling regression: the fit after every row.

use super::Regression;
use crate::error::check_length;
use crate::{Batch, Result, Solver};

impl Regression {
    /// [`learn_into`](Solver::learn_into) that also writes to `path` the fit from after each row:
    /// for each target, its intercept and then its slopes.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into).
    pub fn learn_path(
        &mut self,
        batch: Batch<'_>,
        predictions: &mut [f64],
        path: &mut [f64],
    ) -> Result<()> {
        let (columns, targets) = (self.width_for(batch.rows), self.targets());
        batch.check_shape(columns, targets, Some(predictions))?;
        check_length("coefficient slots", predictions.len() * (1 + columns), path.len())?;
        let outputs = predictions.chunks_mut(targets).zip(path.chunks_mut(targets * (1 + columns)));
        for (row, (predictions, out)) in outputs.enumerate() {
            self.learn_into(batch.slice(row..row + 1), Some(predictions))
                .map_err(|error| error.after_rows(row))?;
            self.learner.iter().try_for_each(|learner| learner.write_coefficients(out))?;
        }
        Ok(())
    }
}
