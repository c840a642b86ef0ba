//! What every method can do.

use crate::{Batch, Coefficients, Error, Method, Result, Rows};

/// A method that fits a linear model to a stream of rows.
///
/// A solver allocates when it is made or grows, never per row, and its result does not depend on
/// how the rows are cut into batches (beyond rounding, where its docs say so).
pub trait Solver: std::fmt::Debug + Send + Sync {
    /// Which method this is.
    fn method(&self) -> Method;

    /// How many features a row has.
    fn columns(&self) -> usize;

    /// How many targets a row has.
    fn targets(&self) -> usize;

    /// How many rows of non-zero weight have been learned.
    fn rows(&self) -> u64;

    /// Whether a stop rule has been met. Later rows are checked and predicted, but not learned.
    fn stopped(&self) -> bool {
        false
    }

    /// Learns the rows in order. If `predictions` is given, it receives each row's prediction from
    /// before that row was learned, laid out like the batch's targets.
    ///
    /// # Errors
    /// [`Error::Length`] changes nothing. After [`Error::Row`] the solver holds the rows before the
    /// bad one, and can go on.
    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()>;

    /// Writes the predictions for `rows`, those of one row together.
    ///
    /// # Errors
    /// A wrong length, or a row that is not finite or whose prediction overflows.
    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()>;

    /// The current fit.
    fn coefficients(&self) -> Coefficients;

    /// Forgets every row. The options, the width and the memory stay.
    fn reset(&mut self);

    /// Forgets every row, and starts from these slopes (laid out as in [`Coefficients`]) in place
    /// of zeros. An intercept always comes from the rows.
    ///
    /// # Errors
    /// If the slopes are not finite or their count is wrong; nothing changes then.
    fn start_from(&mut self, slopes: &[f64]) -> Result<()>;

    /// Widens the model to `columns`, as if the new columns had been 0 in every row so far.
    ///
    /// # Errors
    /// If that is fewer than now or past the method's limit, or the method cannot grow.
    fn grow(&mut self, columns: usize) -> Result<()> {
        let _ = columns;
        Err(Error::Unsupported { method: self.method().name(), what: "new columns" })
    }

    /// Sets memory aside so that growing up to `columns` is cheap. It is a hint, which changes no result.
    ///
    /// # Errors
    /// If that is past the method's limit.
    fn reserve(&mut self, columns: usize) -> Result<()> {
        let _ = columns;
        Ok(())
    }

    /// Says that the rows which follow repeat those already learned.
    ///
    /// # Errors
    /// If the method cannot use a second pass.
    fn next_pass(&mut self) -> Result<()> {
        Ok(())
    }

    /// Adds what another model with the same options has learned from other rows.
    ///
    /// # Errors
    /// If the models do not match or the method cannot merge; nothing changes then.
    fn merge(&mut self, other: &Self) -> Result<()>
    where
        Self: Sized,
    {
        Err(Error::Unsupported { method: other.method().name(), what: "merging" })
    }

    /// Learns one row with one target, and returns its prediction from before it was learned.
    ///
    /// # Errors
    /// As [`learn_into`](Self::learn_into).
    fn learn<'a>(&mut self, row: impl Into<Rows<'a>>, target: f64) -> Result<f64>
    where
        Self: Sized,
    {
        let mut prediction = [0.0];
        self.learn_into(Batch::new(row.into(), &[target]), Some(&mut prediction))?;
        Ok(prediction[0])
    }

    /// Learns the rows in order.
    ///
    /// # Errors
    /// As [`learn_into`](Self::learn_into).
    fn learn_batch(&mut self, batch: Batch<'_>) -> Result<()> {
        self.learn_into(batch, None)
    }

    /// Predicts the one target of one row.
    ///
    /// # Errors
    /// As [`predict_into`](Self::predict_into).
    fn predict<'a>(&self, row: impl Into<Rows<'a>>) -> Result<f64>
    where
        Self: Sized,
    {
        let mut prediction = [0.0];
        self.predict_into(row.into(), &mut prediction)?;
        Ok(prediction[0])
    }

    /// Returns the predictions for `rows`, those of one row together.
    ///
    /// # Errors
    /// As [`predict_into`](Self::predict_into).
    fn predict_batch(&self, rows: Rows<'_>) -> Result<Vec<f64>> {
        let mut predictions = vec![0.0; rows.len() * self.targets()];
        self.predict_into(rows, &mut predictions)?;
        Ok(predictions)
    }
}
