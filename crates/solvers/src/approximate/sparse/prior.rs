//! How strong the sparse method's prior is.

use ksgd_kernels::Real;
use ksgd_kernels::sparse::{Rule, Sums};

use crate::approximate::prior::BasePrior;
use crate::approximate::watchdog::larger;
use crate::numeric::common_columns::WILD;
use crate::rows::is_safe;

/// The scaled prior of a column is this many times its scale, for each non-zero of a usual row.
const STRENGTH: f64 = 0.65;
/// The prior grows as this power of the pass, or repeated rows would wear it down and be overfitted.
const PASS_POWER: f64 = 2.5;
/// One pass stops short of the ridge fit, which regularises too. A batch fit needs this much more prior.
const BATCH_STRENGTH: f64 = 1.3;
/// A column's rows count in full until they weigh this many times its prior. A diagonal overrates
/// what is known of columns that are correlated, and later rows must still be able to move them.
const FULL_EVIDENCE: f64 = 10.0;
/// From then on a row adds this share of its weight to the evidence.
const LATE_EVIDENCE: f64 = 0.3;
/// A scale that is wild against a square falls this many times as fast as it usually moves.
const FALL: f64 = 32.0;
/// A slope that a wild value leaves less than this share of is learned anew.
pub(super) const SHARP_CUT: f64 = 0.1;
/// A scale remembers about this many of its column's values.
const SCALE_ROWS: f64 = 1024.0;
/// A column that is learned anew keeps the weight of this many rows.
const RESTART_ROWS: f64 = 64.0;
/// Against the scale of one Gaussian value, one in 30 is wild. Against that of this many, one in 25 million.
const SETTLING_ROWS: f64 = 8.0;
/// Every one of the first rows is reviewed, and then one in this many.
const SAMPLING: u64 = 61;

#[derive(Clone, Copy, Debug)]
pub(super) struct PriorState {
    pub base: BasePrior,
    /// The non-zeros of the reviewed rows, and how many those rows are.
    pub non_zeros: f64,
    pub reviewed: f64,
    /// The sum of all the rows' weights, with no forgetting.
    pub weight: f64,
}

/// What a [`PriorState`] comes to between two reviews.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PriorPrecision {
    /// A column's prior precision over its scale, and the same as in the first pass.
    pub strength: f64,
    pull: f64,
    /// What a feature's precision has besides. It is never quite 0.
    pub penalty: f64,
    knee: f64,
    /// The weight of [`SCALE_ROWS`] usual rows.
    recent: f64,
}

impl PriorState {
    pub fn new(base: BasePrior) -> Self {
        Self { base, non_zeros: 0.0, reviewed: 0.0, weight: 0.0 }
    }

    /// Whether row number `row` is reviewed.
    #[inline(always)]
    pub fn reviews(&self, row: u64) -> bool {
        let is_due = row < SAMPLING || row.is_multiple_of(SAMPLING) || self.reviewed == 0.0;
        is_due && self.base.is_scaled()
    }

    /// How many rows from number `row` on are not reviewed, under the scaled prior.
    #[inline(always)]
    pub fn rows_before_review(&self, row: u64) -> usize {
        if self.reviews(row) { 0 } else { (SAMPLING - row % SAMPLING) as usize }
    }

    /// Whether a row with these `sums` leaves every precision finite.
    #[inline(always)]
    pub fn can_take(&self, sums: Sums, weight: f64) -> bool {
        let squares = sums.squares * larger(1.0, weight);
        sums.size.is_finite() && is_safe::<f64>(squares) && squares < f64::HUGE * self.base.gamma
    }

    #[must_use]
    pub fn with_reviewed(self, values: &[f64]) -> Self {
        let non_zeros = values.iter().filter(|&&value| value != 0.0).count() as f64;
        Self { non_zeros: self.non_zeros + non_zeros, reviewed: self.reviewed + 1.0, ..self }
    }

    /// Goes on from rows of which a usual one has this weight and so many `non_zeros`.
    pub fn take_over(&mut self, rows: u64, weight: f64, non_zeros: f64) {
        self.reviewed = (rows.min(SAMPLING) + rows / SAMPLING) as f64;
        (self.non_zeros, self.weight) = (non_zeros * self.reviewed, weight * rows as f64);
    }

    /// The precision for a batch fit of all the rows.
    pub fn for_batch(&self, rows: u64) -> PriorPrecision {
        let factor = if self.base.is_scaled() { BATCH_STRENGTH } else { 1.0 };
        Self { base: BasePrior { gamma: factor * self.base.gamma, ..self.base.fresh() }, ..*self }
            .precision(rows)
    }

    pub fn merge(&mut self, other: &Self) {
        self.base.merge(&other.base);
        self.non_zeros += other.non_zeros;
        self.reviewed += other.reviewed;
        self.weight += other.weight;
    }

    /// The non-zeros of a usual row.
    fn activity(&self) -> f64 {
        (self.non_zeros / self.reviewed.max(1.0)).max(1.0)
    }

    /// How many times a row counts when models are merged.
    ///
    /// The columns of a row explain its target together, so each shard has learned their sum far
    /// better than the diagonal says, and adding the shards' slopes would overshoot. With one
    /// non-zero a row the diagonal is exact.
    pub fn pooling_weight(&self) -> f64 {
        if self.base.is_scaled() { self.activity().sqrt() } else { 1.0 }
    }

    /// The precision after this many rows.
    pub fn precision(&self, rows: u64) -> PriorPrecision {
        let (once, penalty) = (self.base.gamma, self.base.alpha + f64::TINY);
        if !self.base.is_scaled() || rows == 0 {
            return PriorPrecision {
                strength: once,
                pull: once,
                penalty,
                knee: f64::MAX,
                recent: f64::MAX,
            };
        }
        let usual_weight = self.weight / rows as f64;
        let pull = once * STRENGTH * self.activity() * usual_weight;
        PriorPrecision {
            strength: pull * self.base.pass.powf(PASS_POWER),
            pull,
            penalty,
            knee: (1.0 - LATE_EVIDENCE) * FULL_EVIDENCE * pull,
            recent: SCALE_ROWS * usual_weight,
        }
    }
}

impl PriorPrecision {
    /// What rows of this total weight tell of their column.
    #[inline(always)]
    pub fn evidence(&self, count: f64) -> f64 {
        let late = self.knee + LATE_EVIDENCE * count;
        if count < late { count } else { late }
    }

    /// A feature's precision over its scale, without any penalty.
    pub fn rows(&self, count: f64) -> f64 {
        self.evidence(count) + self.strength
    }

    /// A column's scale is its usual size once its count is above this.
    #[inline(always)]
    pub fn settled(&self) -> f64 {
        self.recent * (SETTLING_ROWS / SCALE_ROWS)
    }

    /// The rule for a row of this `weight`, with no forgetting and no stored rows.
    #[inline(always)]
    pub fn rule(&self, weight: f64) -> Rule {
        let Self { strength, pull, penalty, knee, recent } = *self;
        let least_share = (weight / recent).min(1.0 / SCALE_ROWS);
        Rule {
            weight,
            counted: weight,
            least_share,
            strength,
            penalty,
            pull,
            knee,
            late_share: LATE_EVIDENCE,
            wild: WILD,
            settled: self.settled(),
            falling_share: FALL * least_share,
            sharp_cut: SHARP_CUT,
            restart: recent * (RESTART_ROWS / SCALE_ROWS),
            forgets: false,
            keeps_step_scales: false,
        }
    }
}
