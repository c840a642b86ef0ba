//! The stop rule on the trace of the slopes' covariance.

use ksgd_kernels::{Level, blas};

use super::factor::Factor;
use super::rotation::Run;
use super::sums::Sums;

/// An estimate of the noise from fewer degrees of freedom is too often small by luck.
const FEWEST_RESIDUAL_DF: f64 = 10.0;
/// The running trace is worked out afresh when it has fallen to this share of the last fresh one.
const LEAST_SHARE: f64 = 1e-4;

#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub limit: f64,
    pub reached: bool,
    /// The trace of the inverse of `X'X + αI`, and its last fresh value; 0 while unknown.
    running: f64,
    fresh: f64,
}

impl Stop {
    pub fn new(limit: f64) -> Self {
        Self { limit, reached: false, running: 0.0, fresh: 0.0 }
    }

    /// Lowers the trace for the one row that is staged, whose centred weight is `weight`.
    /// `factor` holds any penalty.
    pub fn observe(&mut self, level: Level, factor: &Factor, run: &mut Run, weight: f64) {
        if self.fresh > 0.0 {
            let (row, gain) = run.last_and_scratch();
            gain.copy_from_slice(row);
            factor.solve_transposed(level, gain);
            let leverage = factor.divide_by_pivots(gain);
            factor.solve(level, gain);
            self.running -= weight * blas::dot(level, gain, gain) / (1.0 + weight * leverage);
        }
    }

    /// Decides, once that row is committed.
    pub fn decide(&mut self, sums: &Sums, factor: &Factor, alpha: f64) {
        let Some(noise) = covariance_scale(sums, factor, alpha) else { return self.fresh = 0.0 };
        if self.fresh == 0.0 || self.running.is_nan() || self.running <= LEAST_SHARE * self.fresh {
            self.fresh = factor.inverse_diagonal().iter().sum();
            self.running = self.fresh;
        }
        self.reached = noise * self.running <= self.limit;
    }
}

/// What the inverse of `factor`, which holds the penalty `alpha`, is multiplied by to give the
/// covariance, if that is finite.
pub(crate) fn covariance_scale(sums: &Sums, factor: &Factor, alpha: f64) -> Option<f64> {
    if factor.pivots.contains(&0.0) {
        return None;
    }
    if alpha > 0.0 {
        return Some(alpha);
    }
    let residual_df =
        sums.rows() as f64 - factor.columns() as f64 - f64::from(sums.moments.centred);
    let largest = factor.residuals.iter().fold(0.0, |largest, &sum| sum.max(largest));
    (residual_df >= FEWEST_RESIDUAL_DF).then(|| largest / residual_df)
}
