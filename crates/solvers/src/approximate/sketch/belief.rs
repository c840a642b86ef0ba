//! The sketch's prior.
//!
//! The scaled prior of a column is a multiple of its largest squared deviation, not of its
//! variance: a column that is seldom active then needs as much evidence for each unit of its values
//! as a busy one. The multiple follows the number of active columns, so that the prior expects a
//! signal of about `1 / STRENGTH` noise variances at any width.

use super::tails::{Column, Tails};
use crate::Prior;

const STRENGTH: f64 = 0.1;
/// A row whose `u'Cu` is this many times what the prior expects shows that the metric is stale.
const SURPRISE: f64 = 1e3;
/// A prior falls only once its peak has shrunk this much, since every rise pulls at the slope.
const SLACK: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Belief {
    pub prior: Prior,
    pub gamma: f64,
    /// Rows that are learned again must not weaken the prior, so it counts once for each pass.
    pub pass: f64,
    /// How many separately fitted models have been merged into this one.
    pub shards: f64,
    /// The number of rows, after forgetting.
    pub count: f64,
    /// `Σ variance / peak²`: about how many columns are active in a row.
    pub activity: f64,
    /// The largest multiple of a squared peak that has been wanted so far.
    pub strongest: f64,
}

impl Belief {
    pub fn new(prior: Prior, gamma: f64) -> Self {
        Self { prior, gamma, pass: 1.0, shards: 1.0, count: 0.0, activity: 1.0, strongest: 0.0 }
    }

    fn repeats(&self) -> f64 {
        self.gamma * self.pass * self.shards.sqrt()
    }

    /// The part of the prior precision that does not depend on the column.
    pub fn fixed(&self) -> f64 {
        if self.prior == Prior::Identity { self.repeats() } else { 0.0 }
    }

    /// The scaled prior of a column that first varies, over the weighted square of that value.
    pub fn opening(&self) -> f64 {
        self.repeats() * STRENGTH * self.activity
    }

    /// The prior for rows that have this `weight` in all.
    pub fn wanted(&mut self, weight: f64, tails: Tails) -> Wanted {
        let scaled = f64::from(self.prior == Prior::Scaled);
        let multiple = scaled * self.opening() * self.mean_weight(weight);
        self.strongest = self.strongest.max(multiple);
        Wanted { fixed: self.fixed(), multiple, strongest: self.strongest, tails }
    }

    pub fn mean_weight(&self, weight: f64) -> f64 {
        weight / self.count.max(1.0)
    }

    /// Whether the prior must rise before a row with this `u'Cu` is learned.
    pub fn is_surprised_by(&self, size: f64) -> bool {
        let expected = (1.0 + self.activity) / self.opening();
        self.prior == Prior::Scaled && !(..SURPRISE * expected).contains(&size)
    }
}

/// The prior as of the end of a block.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    fixed: f64,
    multiple: f64,
    strongest: f64,
    tails: Tails,
}

impl Wanted {
    /// The prior precision of a column that had this `prior` so far.
    #[inline(always)]
    pub fn renew(&self, column: Column, prior: f64, tiny: f64) -> f64 {
        let square = self.tails.peak_of(column).powi(2);
        let wanted = self.fixed + self.multiple * square;
        let stale = prior > SLACK * (self.fixed + self.strongest * square);
        if stale | (wanted > prior.max(tiny)) { wanted.max(tiny) } else { prior }
    }
}
