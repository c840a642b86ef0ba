//! What a row's target says: its residual, and the size of the step.

use super::ReducedOptions;
use crate::Element;
use crate::approximate::order::Order;
use crate::approximate::watchdog::Watchdog;
use crate::rows::is_safe;

/// What is remembered of one target's past.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    pub watchdog: Watchdog,
    pub order: Order,
}

/// The constants that turn a residual into a push.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StepRule {
    eta: f64,
    /// No coefficient of a step is larger than this many residuals.
    reach: f64,
    /// The least share of its push that a row of an ordered stream keeps.
    least_share: f64,
    /// Whether an ordered stream is damped.
    damps: bool,
}

/// A row's residual for one target.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Residual {
    /// The prediction's distance from the target's mean.
    pub dot: f64,
    /// The target and the residual of the centred, weighted row.
    pub target: f64,
    pub value: f64,
    /// The residual times the step size.
    pub push: f64,
    /// The history, should the row be accepted.
    pub history: History,
}

impl StepRule {
    /// `varied` is how many columns have varied.
    pub fn new(options: &ReducedOptions, varied: usize) -> Self {
        // A narrow model cannot chase a drift, and one that forgets is meant to.
        let damps = options.is_scaled() && options.forgetting == 1.0;
        let least_share = (16.0 / varied as f64).clamp(0.1, 1.0);
        Self { eta: options.eta, reach: (options.eta / options.gamma).max(1.0), least_share, damps }
    }

    /// The residual of the row that follows `rows` others. `None` if the fit has diverged, or the step would
    /// overflow.
    #[inline(always)]
    pub fn residual<T: Element>(
        &self,
        mut history: History,
        rows: u64,
        dot: f64,
        deviation: f64,
        scale: f64,
    ) -> Option<Residual> {
        history.watchdog = history.watchdog.after(dot, deviation)?;
        let (target, residual, mut eta) = (scale * deviation, scale * (deviation - dot), self.eta);
        if self.damps
            && let Some(share) = history.order.observe(target, rows)
        {
            eta *= share.max(self.least_share);
        }
        is_safe::<T>((residual * self.reach).powi(2)).then_some(Residual {
            dot,
            target,
            value: residual,
            push: eta * residual,
            history,
        })
    }
}
