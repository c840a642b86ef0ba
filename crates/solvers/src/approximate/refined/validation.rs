//! What the targets, and each row's prediction from before it was learned, say of a streaming fit.
//!
//! Regressing the targets on those predictions shows whether the prior is too weak for the noise:
//! the slope is 1 for a calibrated fit, and 0 for one that has learned only noise.

use crate::approximate::order::{Order, ROWS_TO_JUDGE};
#[cfg(feature = "save")]
use crate::{
    Result,
    approximate::snapshot::{count, size},
    save::{Reader, Writer},
};

/// A fit improves as it learns, so a sound one shows a slope down to this.
const CALIBRATED: f64 = 0.8;
/// A fit is shrunk only if its slope is lower by this many standard errors.
const STANDARD_ERRORS: f64 = 2.0;
/// A prediction counts as at most this many standard deviations of the target, so that one row with
/// wild features cannot decide.
const FARTHEST: f64 = 4.0;

/// Row i has i times its weight, since the latest predictions are most like the final ones.
#[derive(Clone, Debug)]
pub(super) struct Validation {
    fit_intercept: bool,
    pub rows: u64,
    weight: f64,
    targets: Vec<Target>,
}

/// Means, and sums of products about them, of the prediction `f` and the target `y`.
#[derive(Clone, Copy, Debug, Default)]
struct Target {
    f: f64,
    y: f64,
    ff: f64,
    fy: f64,
    yy: f64,
    order: Order,
}

/// The map `f ↦ mean + factor · (f − mean)`.
#[derive(Clone, Copy)]
pub(super) struct Shrinkage {
    mean: f64,
    pub factor: f64,
}

impl Shrinkage {
    pub fn apply(self, prediction: f64) -> f64 {
        self.mean + self.factor * (prediction - self.mean)
    }
}

impl Target {
    /// Adds a point `gaps` from the means, with this `share` of the total weight. `weight` is its
    /// own times the share of the others (Welford).
    #[inline(always)]
    fn add(&mut self, [f, y]: [f64; 2], share: f64, weight: f64) {
        (self.f, self.y) = (self.f + share * f, self.y + share * y);
        self.ff += weight * f * f;
        self.fy += weight * f * y;
        self.yy += weight * y * y;
    }
}

impl Validation {
    pub fn new(targets: usize, fit_intercept: bool) -> Self {
        Self { fit_intercept, rows: 0, weight: 0.0, targets: vec![Target::default(); targets] }
    }

    /// Adds a row of positive weight.
    #[inline]
    pub fn observe(&mut self, predictions: &[f64], targets: &[f64], weight: f64) {
        self.rows += 1;
        let (earlier, own) = (self.weight, weight * self.rows as f64);
        self.weight += own;
        let per_weight = 1.0 / self.weight;
        let (share, counted) = if self.fit_intercept {
            (own * per_weight, own * (earlier * per_weight))
        } else {
            (0.0, own)
        };
        for ((target, &f), &y) in self.targets.iter_mut().zip(predictions).zip(targets) {
            if earlier == 0.0 && self.fit_intercept {
                (target.f, target.y) = (y, y);
            }
            let (distance, bound) = (f - target.y, FARTHEST * FARTHEST * target.yy * per_weight);
            let f = if distance * distance > bound {
                target.y + bound.sqrt().copysign(distance)
            } else {
                f
            };
            target.order.add(y - target.y);
            target.add([f - target.f, y - target.y], share, counted);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.rows == 0 || other.rows == 0 {
            return if self.rows == 0 {
                self.clone_from(other)
            };
        }
        let share =
            if self.fit_intercept { other.weight / (self.weight + other.weight) } else { 0.0 };
        let rows = self.rows.saturating_add(other.rows);
        for (ours, theirs) in self.targets.iter_mut().zip(&other.targets) {
            let gaps = [theirs.f - ours.f, theirs.y - ours.y];
            let between = self.rows as f64 * other.rows as f64 / rows as f64 * gaps[1] * gaps[1];
            ours.order.merge(&theirs.order, between);
            ours.add(gaps, share, self.weight * share);
            (ours.ff, ours.fy, ours.yy) =
                (ours.ff + theirs.ff, ours.fy + theirs.fy, ours.yy + theirs.yy);
        }
        (self.rows, self.weight) = (rows, self.weight + other.weight);
    }

    /// How to shrink a target's predictions, if they are plainly too bold.
    #[inline]
    pub fn shrinkage(&self, target: usize) -> Option<Shrinkage> {
        let Target { y, ff, fy, yy, .. } = self.targets[target];
        let shortfall = CALIBRATED - fy / ff;
        // Weights that rise with the row leave three quarters of the rows' information.
        let variance = yy / ff / (0.75 * self.rows as f64);
        let is_plain = shortfall > 0.0 && shortfall.powi(2) > STANDARD_ERRORS.powi(2) * variance;
        (self.rows >= ROWS_TO_JUDGE && is_plain)
            .then(|| Shrinkage { mean: y, factor: (fy / ff / CALIBRATED).max(0.0) })
    }

    /// The largest lag-1 correlation of a target, less what chance explains. `None` while there are
    /// too few rows to tell, or a target has not varied.
    pub fn correlation(&self) -> Option<f64> {
        let chance = 2.0 / (self.rows as f64).sqrt();
        let largest =
            self.targets.iter().filter_map(|target| target.order.correlation()).reduce(f64::max);
        largest.filter(|_| self.rows >= ROWS_TO_JUDGE).map(|largest| largest - chance)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("rows", self.rows);
        out.value("weight", self.weight);
        let targets = self.targets.iter();
        out.rows(
            "moments",
            &[targets.len(), 5],
            targets.clone().map(|t| [t.f, t.y, t.ff, t.fy, t.yy]),
        );
        out.rows("order", &[targets.len(), 2], targets.map(|target| target.order.sums()));
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        (self.rows, self.weight) = (count(state, "rows")?, size(state, "weight")?);
        let moments = state.array::<f64>("moments", &[self.targets.len(), 5])?;
        let order = state.array::<f64>("order", &[self.targets.len(), 2])?;
        let saved = moments.as_chunks().0.iter().zip(order.as_chunks().0);
        for (target, (&[f, y, ff, fy, yy], &sums)) in self.targets.iter_mut().zip(saved) {
            *target = Target { f, y, ff, fy, yy, order: Order::resumed(sums) };
        }
        Ok(())
    }
}
