//! The options that give a wide model its meaning.

use crate::{Precision, Prior, Result};

/// Models merge only if these agree, and a snapshot holds them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub columns: usize,
    pub targets: usize,
    pub memory: usize,
    pub prior: Prior,
    pub gamma: f64,
    /// What `auto` has added to each column's prior precision.
    pub alpha: f64,
    pub eta: f64,
    pub fit_intercept: bool,
    pub forgetting: f64,
    pub precision: Precision,
}

impl Settings {
    pub fn check_mergeable(self, other: Self) -> Result<()> {
        let shapes = [self, other].map(|settings| (settings.columns, settings.targets));
        crate::error::check_mergeable(shapes, self == other)
    }
}

/// The precision whose numbers are `T`.
pub(super) fn precision_of<T>() -> Precision {
    if size_of::<T>() == size_of::<f32>() { Precision::F32 } else { Precision::F64 }
}
