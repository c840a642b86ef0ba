//! From linear predictors to means, with offsets.

use super::Regression;
use super::learners::AnyLearner;
use crate::error::check_length;
use crate::{Error, Family, Fault, Interval, Result, Rows, Solver};

impl Regression {
    /// Writes `intercept + x'slopes` for each row and target, with no offset and no link. For the
    /// binomial family these are the log odds.
    ///
    /// # Errors
    /// As [`predict_into`](Solver::predict_into).
    #[inline]
    pub fn predict_linear_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        match &self.learner {
            Some(learner) if self.is_direct => learner.predict_into(rows, predictions),
            _ => self.predict_indirectly(rows, predictions),
        }
    }

    /// [`predict_into`](Solver::predict_into) for rows that may have [offsets](crate::Batch::with_offsets).
    ///
    /// # Errors
    /// As that, or if the model has learned offsets and gets none.
    pub fn predict_means_into(
        &self,
        rows: Rows<'_>,
        offsets: Option<&[f64]>,
        predictions: &mut [f64],
    ) -> Result<()> {
        let offset = self.offset_of_row(rows, offsets)?;
        self.predict_linear_into(rows, predictions)?;
        if self.options.family == Family::Gaussian && offsets.is_none() {
            return Ok(());
        }
        for (row, predictions) in predictions.chunks_mut(self.targets()).enumerate() {
            predictions
                .iter_mut()
                .for_each(|linear| *linear = self.options.family.mean(*linear + offset(row)));
        }
        self.normalise(predictions);
        Ok(())
    }

    /// [`predict_intervals`](Self::predict_intervals) for rows that may have offsets.
    ///
    /// # Errors
    /// As that, or if the model has learned offsets and gets none.
    pub fn predict_intervals_with_offsets(
        &self,
        rows: Rows<'_>,
        offsets: Option<&[f64]>,
        level: f64,
    ) -> Result<Vec<Interval>> {
        let offset = self.offset_of_row(rows, offsets)?;
        let mut intervals = self.widened_learner()?.intervals(rows, level)?;
        for (row, intervals) in intervals.chunks_mut(self.targets()).enumerate() {
            intervals
                .iter_mut()
                .for_each(|linear| *linear = self.options.family.interval(*linear, offset(row)));
        }
        Ok(intervals)
    }

    fn offset_of_row<'a>(
        &self,
        rows: Rows<'_>,
        offsets: Option<&'a [f64]>,
    ) -> Result<impl Fn(usize) -> f64 + use<'a>> {
        match (offsets, self.learner.as_ref().map(AnyLearner::fitter)) {
            (None, Some(AnyLearner::Glm(glm))) if glm.has_offsets() => {
                return Err(Error::Columns(
                    "the model was fitted with offsets, so a prediction needs one".into(),
                ));
            }
            (None, _) => {}
            (Some(offsets), _) => {
                check_length("offsets", rows.len(), offsets.len())?;
                if let Some(row) = offsets.iter().position(|offset| !offset.is_finite()) {
                    return Err(Fault::Offset(offsets[row]).at(row));
                }
            }
        }
        Ok(move |row: usize| offsets.map_or(0.0, |offsets| offsets[row]))
    }
}
