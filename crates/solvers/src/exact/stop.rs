//! The stop rule on the trace of the slopes' covariance.

use ksgd_kernels::blas;

use super::factor::Factor;
use super::fit::{Fit, Run};
use super::inference::inverse_diagonal;
use super::options::Settings;
use crate::Alpha;

/// An estimate of the noise from fewer spare rows is too often small by luck.
const FEWEST_SPARE_ROWS: f64 = 10.0;
/// The running trace is worked out afresh when it has fallen to this share of the last fresh one.
const LEAST_SHARE: f64 = 1e-4;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Stop {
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
    pub fn observe(&mut self, settings: &Settings, fit: &Fit, run: &mut Run, weight: f64) {
        if self.fresh > 0.0 {
            let (factor, (row, gain)) = (penalised(fit), run.last_and_scratch());
            gain.copy_from_slice(row);
            factor.solve_transposed(settings.level, gain);
            let leverage = factor.divide_by_pivots(gain);
            factor.solve(settings.level, gain);
            self.running -=
                weight * blas::dot(settings.level, gain, gain) / (1.0 + weight * leverage);
        }
    }

    /// Decides, once that row is committed.
    pub fn decide(&mut self, settings: &Settings, fit: &Fit) {
        let Some(noise) = noise(settings, fit, penalised(fit)) else { return self.fresh = 0.0 };
        if self.fresh == 0.0 || self.running.is_nan() || self.running <= LEAST_SHARE * self.fresh {
            self.fresh = inverse_diagonal(penalised(fit)).iter().sum();
            self.running = self.fresh;
        }
        self.reached = noise * self.running <= self.limit;
    }
}

fn penalised(fit: &Fit) -> &Factor {
    fit.tracker.as_ref().map_or(&fit.factor, |tracker| &tracker.factor)
}

/// What the inverse of `factor` is multiplied by to give the covariance, if that is finite.
pub(super) fn noise(settings: &Settings, fit: &Fit, factor: &Factor) -> Option<f64> {
    if factor.pivots.contains(&0.0) {
        return None;
    }
    if let Alpha::Fixed(alpha) = settings.alpha
        && alpha > 0.0
    {
        return Some(alpha);
    }
    let spare = settings.effective_rows(fit.rows)
        - factor.columns() as f64
        - f64::from(fit.moments.centred);
    let largest = factor.residuals.iter().fold(0.0, |largest, &sum| sum.max(largest));
    (spare >= FEWEST_SPARE_ROWS).then(|| largest / spare)
}
