//! How strong the sparse method's prior is.

use crate::Prior;

/// The scaled prior of a column is this many times its peak, for each column active in a row.
const STRENGTH: f64 = 0.8;
/// The prior grows as this power of the pass, or repeated rows would wear it down and be overfitted.
const PASS_POWER: f64 = 2.5;
/// Every one of the first rows is measured, and then one in this many.
const SAMPLING: u64 = 61;

#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Belief {
    pub prior: Prior,
    pub gamma: f64,
    pub pass: f64,
    /// How many separately fitted models have been merged into this one.
    pub shards: f64,
    /// The sum over the measured rows of `Σ x²/peak`: about how many columns are active in each.
    pub activity: f64,
    pub measured: f64,
    /// The sum of all the rows' weights, with no forgetting.
    pub weight: f64,
}

impl Belief {
    pub fn new(prior: Prior, gamma: f64) -> Self {
        Self { prior, gamma, pass: 1.0, shards: 1.0, activity: 0.0, measured: 0.0, weight: 0.0 }
    }

    /// Whether to measure the activity of row number `row`.
    pub fn measures(&self, row: u64) -> bool {
        self.prior == Prior::Scaled && (row < SAMPLING || row.is_multiple_of(SAMPLING))
    }

    /// A column's prior precision over its peak, after this many rows.
    pub fn strength(&self, rows: u64) -> f64 {
        let once = self.gamma * self.shards.sqrt();
        if self.prior == Prior::Identity || self.measured == 0.0 {
            return once;
        }
        let activity = (self.activity / self.measured).max(1.0);
        once * self.pass.powf(PASS_POWER) * STRENGTH * activity * (self.weight / rows.max(1) as f64)
    }
}
