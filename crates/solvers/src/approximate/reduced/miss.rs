//! What a row's target says: how far the prediction missed, and how hard to push.

use super::ReducedOptions;
use crate::Element;
use crate::approximate::order::Order;
use crate::approximate::watchdog::Watchdog;
use crate::rows::is_safe;

/// What is remembered of one target's past.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct History {
    watchdog: Watchdog,
    order: Order,
}

/// The constants that turn a residual into a push.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    eta: f64,
    /// No coefficient of a step is larger than this many residuals.
    reach: f64,
    /// The least share of its push that a row of an ordered stream keeps.
    least_share: f64,
}

/// How a prediction missed one target.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Miss {
    /// The prediction's distance from the target's mean.
    pub dot: f64,
    /// The target and the residual of the centred, weighted row.
    pub target: f64,
    pub residual: f64,
    /// The residual times the step size.
    pub push: f64,
    /// The history, should the row be accepted.
    pub history: History,
}

impl Pace {
    pub fn new(options: &ReducedOptions, columns: usize) -> Self {
        // A narrow model cannot chase a drift, and one that forgets is meant to.
        let damps = options.is_scaled() && options.forgetting == 1.0;
        let least_share = if damps { (16.0 / columns as f64).clamp(0.1, 1.0) } else { 1.0 };
        Self { eta: options.eta, reach: (options.eta / options.gamma).max(1.0), least_share }
    }

    /// Judges the row that follows `rows` others. `None` if the fit has diverged, or the step would
    /// overflow.
    #[inline(always)]
    pub fn miss<T: Element>(
        &self,
        mut history: History,
        rows: u64,
        dot: f64,
        deviation: f64,
        scale: f64,
    ) -> Option<Miss> {
        history.watchdog = history.watchdog.after(dot, deviation)?;
        let (target, residual, mut eta) = (scale * deviation, scale * (deviation - dot), self.eta);
        if self.least_share < 1.0
            && let Some(share) = history.order.observe(target, rows)
        {
            eta *= share.max(self.least_share);
        }
        is_safe::<T>((residual * self.reach).powi(2)).then_some(Miss {
            dot,
            target,
            residual,
            push: eta * residual,
            history,
        })
    }
}
