//! How much work a row is.

use super::Regression;
use crate::{Method, Solver};

/// About how many operations one call should take.
const CALL_OPERATIONS: usize = 1 << 28;

impl Regression {
    /// How many rows to learn in one call, for a caller that must stay responsive: enough for the
    /// method's block products, and otherwise what takes a fraction of a second. A row has about
    /// `entries` non-zeros, and `predicts` says whether its prediction is wanted.
    pub fn rows_per_call(&self, entries: usize, predicts: bool) -> usize {
        // An absorbed level costs only its own rows.
        let absorbed = self.learner.as_ref().map_or(0, |x| x.active().absorbed_columns());
        let (width, memory) =
            (self.columns().saturating_sub(absorbed) + 8, self.options.memory.unwrap_or(0));
        let memory = memory.saturating_add(8);
        let (operations, least) = match self.method() {
            // Matrix products do eight operations in the time of one.
            Method::Auto | Method::Full if !predicts => (width.saturating_pow(2) / 8, 1024),
            Method::Auto | Method::Full => (width.saturating_pow(2), 1),
            Method::Sketch => (width.saturating_mul(memory), 64),
            Method::Reduced | Method::Sgd | Method::AdaGrad => {
                ((entries + 8).saturating_mul(memory), 1)
            }
            Method::AdaFull => (width.saturating_pow(3).saturating_mul(16), 1),
            _ => (width.saturating_add(memory).saturating_mul(memory.saturating_pow(2)), 1),
        };
        (CALL_OPERATIONS / operations).max(least)
    }
}
