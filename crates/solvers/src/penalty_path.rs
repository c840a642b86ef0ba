//! The fits of one target at a range of penalties.

use crate::{Error, Result};

/// The ridge or elastic-net fits of one target, from the largest penalty to the smallest.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PenaltyPath {
    /// The option of that name, which gives the penalties their scale; `None` for ridge.
    pub l1_ratio: Option<f64>,
    /// Whether the penalties act on standardised columns, as those of a ridge path always do.
    pub standardize: bool,
    /// The model's own penalty, if it is on the same scale.
    pub alpha: Option<f64>,
    /// The columns' standard deviations, times which their slopes can be compared.
    pub column_sds: Vec<f64>,
    /// The fits.
    pub points: Vec<PathPoint>,
}

/// The fit at one penalty.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PathPoint {
    /// The penalty.
    pub alpha: f64,
    /// The cross-validated mean squared error. An elastic net has one only under `alpha = auto`.
    pub cv_error: Option<f64>,
    /// The standard error of that, from the spread of an elastic net's five folds.
    pub cv_std_error: Option<f64>,
    /// For ridge, the effective number of slopes; otherwise how many are not 0.
    pub degrees_of_freedom: f64,
    /// The intercept; 0 without one.
    pub intercept: f64,
    /// The slopes, in the columns' own units.
    pub slopes: Vec<f64>,
}

/// Checks what a caller asks of a model with so many targets.
pub(crate) fn check_path(target: usize, targets: usize, alphas: Option<&[f64]>) -> Result<()> {
    if target >= targets {
        let (expected, found) = (target.saturating_add(1), targets);
        return Err(Error::Length { what: "or more targets", expected, found });
    }
    alphas
        .unwrap_or_default()
        .iter()
        .try_for_each(|&alpha| crate::error::check_positive("alpha", alpha))
}

pub(crate) fn descending(alphas: &[f64]) -> Vec<f64> {
    let mut alphas = alphas.to_vec();
    alphas.sort_by(|a, b| b.total_cmp(a));
    alphas
}
