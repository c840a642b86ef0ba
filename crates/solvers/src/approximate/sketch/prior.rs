//! The sketch's prior.
//!
//! The scaled prior of a column is a multiple of its largest squared deviation, not of its
//! variance: a column that is seldom active then needs as much evidence for each unit of its values
//! as a busy one. The multiple follows the number of active columns, so that the prior expects a
//! signal of about `1 / STRENGTH` noise variances at any width.

use ksgd_kernels::Real;

use super::tails::{Column, Tails};
use crate::approximate::prior::BasePrior;
use crate::approximate::watchdog::larger;

const STRENGTH: f64 = 0.1;
/// A row whose `u'Cu` is this many times what the prior expects shows that the covariance is stale.
const SURPRISE: f64 = 1e3;
/// A prior falls only once its peak has shrunk this much, since every rise pulls at the slope.
const SLACK: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct PriorState {
    pub base: BasePrior,
    /// The number of rows, after forgetting.
    pub count: f64,
    /// `Σ variance / peak²`: about how many columns are active in a row.
    pub activity: f64,
    /// The largest multiple of a squared peak that has been wanted so far.
    pub strongest: f64,
    /// The prior is that of rows with at least this mean weight.
    pub least_weight: f64,
}

impl PriorState {
    pub fn new(base: BasePrior) -> Self {
        Self { base, count: 0.0, activity: 1.0, strongest: 0.0, least_weight: 0.0 }
    }

    fn repeats(&self) -> f64 {
        self.base.multiple() * self.base.pass
    }

    /// The part of the prior precision that does not depend on the column.
    pub fn fixed(&self) -> f64 {
        if self.base.is_scaled() { 0.0 } else { self.repeats() }
    }

    /// The scaled prior of a column that first varies, over the weighted square of that value.
    pub fn opening(&self) -> f64 {
        self.repeats() * STRENGTH * self.activity
    }

    /// The prior for rows that have this `weight` in all.
    pub fn precision(&mut self, weight: f64, tails: Tails) -> PriorPrecision {
        let scaled = f64::from(self.base.is_scaled());
        let multiple = scaled * self.opening() * self.mean_weight(weight).max(self.least_weight);
        self.strongest = self.strongest.max(multiple);
        PriorPrecision {
            fixed: self.fixed(),
            alpha: self.base.alpha,
            multiple,
            strongest: self.strongest,
            tails,
        }
    }

    pub fn mean_weight(&self, weight: f64) -> f64 {
        weight / self.count.max(1.0)
    }

    /// Whether the prior must rise before a row with this `u'Cu` is learned.
    pub fn is_surprised_by(&self, size: f64) -> bool {
        let expected = (1.0 + self.activity) / self.opening();
        self.base.is_scaled() && !(..SURPRISE * expected).contains(&size)
    }
}

/// The prior as of the end of a block.
#[derive(Clone, Copy)]
pub(super) struct PriorPrecision {
    fixed: f64,
    alpha: f64,
    multiple: f64,
    strongest: f64,
    tails: Tails,
}

impl PriorPrecision {
    /// The prior precision of a column that had this `prior` so far.
    #[inline(always)]
    pub fn renew(&self, column: Column, prior: f64) -> f64 {
        let tiny = f64::TINY;
        let square = self.tails.peak_of(column).powi(2);
        let fixed = self.fixed + if square > 0.0 { self.alpha } else { 0.0 };
        let wanted = fixed + self.multiple * square;
        let stale = prior > SLACK * (fixed + self.strongest * square);
        if stale | (wanted > larger(tiny, prior)) { larger(tiny, wanted) } else { prior }
    }
}
