//! The sketch's prior.
//!
//! The scaled prior of a column is a multiple of its largest squared deviation, not of its
//! variance: a column that is seldom active then needs as much evidence for each unit of its values
//! as a busy one. The multiple follows the number of active columns, so that the prior expects a
//! signal of about `1 / STRENGTH` noise variances at any width.

use crate::Prior;

const STRENGTH: f64 = 0.1;
/// A row whose `u'Cu` is this many times what the prior expects shows that the metric is stale.
const SURPRISE: f64 = 1e3;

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
    /// `Σ variance / peak`: about how many columns are active in a row.
    pub activity: f64,
}

impl Belief {
    pub fn new(prior: Prior, gamma: f64) -> Self {
        Self { prior, gamma, pass: 1.0, shards: 1.0, count: 0.0, activity: 1.0 }
    }

    /// The prior precision of a column as `[fixed, multiple of its peak]`, where the rows so far
    /// have this `weight` in all.
    pub fn wanted(&self, weight: f64) -> [f64; 2] {
        let repeats = self.gamma * self.pass * self.shards.sqrt();
        match self.prior {
            Prior::Identity => [repeats, 0.0],
            Prior::Scaled => [0.0, self.opening() * weight / self.count.max(1.0)],
        }
    }

    /// The scaled prior of a column that first varies, over the weighted square of that value.
    pub fn opening(&self) -> f64 {
        self.gamma * self.pass * self.shards.sqrt() * STRENGTH * self.activity
    }

    /// Whether the prior must rise before a row with this `u'Cu` is learned.
    pub fn is_surprised_by(&self, size: f64) -> bool {
        let expected = (1.0 + self.activity) / self.opening();
        self.prior == Prior::Scaled && !(..SURPRISE * expected).contains(&size)
    }
}
