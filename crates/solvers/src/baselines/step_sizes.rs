//! Step sizes, and the guard against divergence, for dense and sparse rows alike.

use ksgd_kernels::Real;

use super::{Schedule, StepOptions};
use crate::approximate::order::Order;
use crate::approximate::watchdog::Watchdog;
use crate::error::check_positive;
use crate::rows::is_safe;
use crate::{Error, Fault, Result, Rows};

/// A squared prediction this many times the sum of all squared targets.
const EXPLOSION: f64 = 1e8;
/// On ordered rows, default steps keep at least this many over the count of columns of their size,
/// since a narrow model cannot chase a drift, and never less than the second share.
const UNDAMPED_COLUMNS: f64 = 2.0;
const LEAST_DAMPING: f64 = 0.1;

/// The step options, and the sizes of the rows so far, from which default steps take their units.
#[derive(Clone, Copy, Debug)]
pub(super) struct StepSizes {
    pub eta: Option<f64>,
    pub schedule: Schedule,
    pub average_after: Option<u64>,
    /// How many rows have been counted.
    pub rows: u64,
    /// `Σ |z|²` and `Σ y²`.
    pub norms: f64,
    pub target_squares: f64,
    pub watchdog: Watchdog,
    pub order: Order,
    /// What the order of the rows leaves of a default step, and the least that it may.
    pub damping: f64,
    least_damping: f64,
}

/// A row as a gradient method sees it: centred, scaled and weighted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Measured {
    pub target: f64,
    /// The iterate's prediction.
    pub fitted: f64,
    /// `|z|²`.
    pub norm: f64,
    /// No less than the fraction of the residual that a unit step of dense AdaGrad removes.
    pub reach: f64,
}

impl Measured {
    #[inline(always)]
    pub fn residual(self) -> f64 {
        self.target - self.fitted
    }
}

impl StepSizes {
    pub fn new(options: &StepOptions, schedule: Schedule) -> Result<Self> {
        let step_sizes = Self {
            eta: options.eta,
            schedule: options.schedule.unwrap_or(schedule),
            average_after: options.average_after,
            rows: 0,
            norms: 0.0,
            target_squares: 0.0,
            watchdog: Watchdog::default(),
            order: Order::default(),
            damping: 1.0,
            least_damping: 1.0,
        };
        step_sizes.check().map(|()| step_sizes)
    }

    fn check(&self) -> Result<()> {
        self.eta.map_or(Ok(()), |eta| check_positive("eta", eta))?;
        self.schedule.check()
    }

    pub fn reset(&mut self) {
        (self.rows, self.norms, self.target_squares) = (0, 0.0, 0.0);
        (self.watchdog, self.order, self.damping) = (Watchdog::default(), Order::default(), 1.0);
    }

    /// The same, with default steps damped on ordered rows of this many columns.
    #[must_use]
    pub fn damped_for(self, columns: usize) -> Self {
        let least = (UNDAMPED_COLUMNS / columns as f64).clamp(LEAST_DAMPING, 1.0);
        Self { least_damping: if self.eta.is_none() { least } else { 1.0 }, ..self }
    }

    /// The last check on a row: if it passes, the row must be learned.
    #[inline(always)]
    pub fn admits<T: Real>(&mut self, row: Measured) -> bool {
        let reach = row.residual() * self.eta.filter(|&eta| eta > 1.0).unwrap_or(1.0);
        let is_tame = is_safe::<T>(reach * reach * (1.0 + row.norm)) && !self.has_exploded(row);
        let after = self.watchdog.after(row.fitted, row.target).filter(|_| is_tame);
        after.map(|watchdog| self.watchdog = watchdog).is_some()
    }

    /// Whether a given `eta` has blown the slopes up, whatever the size of this row. The watchdog
    /// waits for a run of wild predictions, which a short stream could end before.
    #[inline(always)]
    fn has_exploded(&self, row: Measured) -> bool {
        self.eta.is_some()
            && self.target_squares > 0.0
            && row.fitted * row.fitted * self.norms
                > EXPLOSION
                    * (self.target_squares + row.target * row.target)
                    * (self.norms + row.norm)
    }

    /// [`admits`](Self::admits) for row `index` of `rows`, with the reason for a refusal.
    #[inline(always)]
    pub fn admit<T: Real>(&mut self, row: Measured, rows: &Rows<'_>, index: usize) -> Result<()> {
        if self.admits::<T>(row) { Ok(()) } else { Err(refusal::<T>(row, rows, index)) }
    }

    /// Adds a row to the sums, before its step is taken.
    #[inline(always)]
    pub fn count(&mut self, row: Measured) {
        if self.least_damping < 1.0 {
            let share = self.order.observe(row.target, self.rows);
            self.damping = share.map_or(1.0, |share| share.max(self.least_damping));
        }
        self.rows += 1;
        self.norms += row.norm;
        self.target_squares += row.target * row.target;
    }

    /// How large a scaled slope may grow when this row makes its column's spread jump: without
    /// limit if the slopes predict the row well, and else to the size of a typical one.
    pub fn slope_bound(&self, row: Measured) -> f64 {
        if 2.0 * row.residual().abs() <= row.target.abs() {
            return f64::INFINITY;
        }
        (self.target_squares + row.target * row.target).sqrt() / self.norms.sqrt()
    }

    /// What the schedule leaves of the first step at the latest row.
    #[inline(always)]
    pub fn decay(&self) -> f64 {
        self.schedule.after(self.rows.saturating_sub(1))
    }

    /// `share` over the mean of `|z|²`, damped, but never so much as to overshoot a row of this `norm`.
    #[inline(always)]
    pub fn safe_step(&self, share: f64, norm: f64) -> f64 {
        let allowed = share * self.damping * self.rows as f64;
        let divisor = if allowed * norm > self.norms { allowed * norm } else { self.norms };
        if divisor > <f64 as Real>::TINY { allowed / divisor } else { 0.0 }
    }

    /// What multiplies the latest row's gradient. Without `eta`, a [`safe_step`](Self::safe_step).
    #[inline(always)]
    pub fn gradient_step(&self, share: f64, norm: f64) -> f64 {
        let decay = self.decay();
        self.eta.map_or_else(|| self.safe_step(share * decay, norm), |eta| eta * decay)
    }

    /// What multiplies a direction that has no units, as AdaGrad's. Without `eta`, it is `share`
    /// of the size that equal slopes on independent columns would need to explain the targets,
    /// and never overshoots the row, of whose residual a unit step removes the fraction `reach`.
    #[inline(always)]
    pub fn adaptive_step(&self, share: f64, reach: f64) -> f64 {
        self.bounded_adaptive_step(share, reach, || reach)
    }

    /// The same, for when `reach` is costly and no more than `bound`.
    #[inline(always)]
    pub fn bounded_adaptive_step(
        &self,
        share: f64,
        bound: f64,
        reach: impl FnOnce() -> f64,
    ) -> f64 {
        let decay = self.decay();
        match self.eta {
            Some(eta) => eta * decay,
            None if self.norms <= <f64 as Real>::TINY => 0.0,
            None => {
                let step =
                    share * decay * self.damping * self.target_squares.sqrt() / self.norms.sqrt();
                let reach = if step * bound <= 1.0 { bound } else { reach() };
                if step * reach > 1.0 { 1.0 / reach } else { step }
            }
        }
    }

    /// The mean of `|z|²`.
    pub fn mean_norm(&self) -> f64 {
        self.norms / self.rows as f64
    }

    /// How many iterates are in the average; 1 until it starts, when it is the latest iterate.
    #[inline(always)]
    pub fn averaged_rows(&self) -> u64 {
        self.average_after.map_or(1, |start| self.rows.saturating_sub(start).max(1))
    }
}

/// Blames the data if a row overflows with no help from the slopes, and else the fit.
#[cold]
fn refusal<T: Real>(row: Measured, rows: &Rows<'_>, index: usize) -> Error {
    if is_safe::<T>(row.target * row.target * row.norm) {
        Fault::Diverged.at(index)
    } else {
        rows.blame(index)
    }
}
