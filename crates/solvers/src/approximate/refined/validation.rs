//! What the targets, and each row's prediction from before it was learned, say of a streaming fit:
//! whether it needs shrinking, and whether the rows are in order.

use super::calibration::{Calibration, Spread};
use crate::approximate::order::{Order, ROWS_TO_JUDGE};
#[cfg(feature = "save")]
use crate::{
    Result,
    approximate::snapshot::{count, size},
    save::{Reader, Writer},
};

/// Row i has i times its weight, since the latest predictions are most like the final ones.
#[derive(Clone, Debug)]
pub(super) struct Validation {
    fit_intercept: bool,
    pub rows: u64,
    weight: f64,
    targets: Vec<Target>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Target {
    /// The means of the prediction and of the target.
    f: f64,
    y: f64,
    calibration: Calibration,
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
    fn add(&mut self, gaps: [f64; 2], share: f64, weight: f64) {
        (self.f, self.y) = (self.f + share * gaps[0], self.y + share * gaps[1]);
        self.calibration.add(gaps, weight);
    }
}

impl Validation {
    pub fn new(targets: usize, fit_intercept: bool) -> Self {
        Self { fit_intercept, rows: 0, weight: 0.0, targets: vec![Target::default(); targets] }
    }

    /// Adds the rows that have these `predictions`.
    pub fn observe(&mut self, predictions: &[f64], targets: &[f64], weights: Option<&[f64]>) {
        let (count, before) = (self.targets.len(), (self.rows, self.weight));
        for (first, kept) in self.targets.iter_mut().enumerate() {
            // Copies stay in registers.
            let (mut target, (mut rows, mut total)) = (*kept, before);
            for (row, at) in (first..predictions.len()).step_by(count).enumerate() {
                let (y, weight) = (targets[at], weights.map_or(1.0, |weights| weights[row]));
                if weight == 0.0 {
                    continue;
                }
                rows += 1;
                let (earlier, own) = (total, weight * rows as i64 as f64);
                total += own;
                let per_weight = 1.0 / total;
                let (share, counted) = match self.fit_intercept {
                    true => (own * per_weight, own * (earlier * per_weight)),
                    false => (0.0, own),
                };
                if earlier == 0.0 && self.fit_intercept {
                    (target.f, target.y) = (y, y);
                }
                let squares = target.calibration.yy;
                let spread = Spread { variance: squares * per_weight, squares };
                let (f, y) = (predictions[at] - target.y, y - target.y);
                let f = target.calibration.clip([f, y], own, spread);
                target.order.add(y);
                target.add([f + (target.y - target.f), y], share, counted);
            }
            (*kept, self.rows, self.weight) = (target, rows, total);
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
            ours.calibration.merge(&theirs.calibration);
        }
        (self.rows, self.weight) = (rows, self.weight + other.weight);
    }

    /// How to shrink a target's predictions, if they are plainly too bold.
    #[inline]
    pub fn shrinkage(&self, target: usize) -> Option<Shrinkage> {
        let Target { y, calibration, .. } = &self.targets[target];
        // Weights that rise with the row leave three quarters of the rows' information.
        let factor = calibration.factor(0.75 * self.rows as f64)?;
        (self.rows >= ROWS_TO_JUDGE).then_some(Shrinkage { mean: *y, factor })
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
        let (targets, count) = (self.targets.iter(), self.targets.len());
        out.rows("means", &[count, 2], targets.clone().map(|target| [target.f, target.y]));
        out.rows("calibration", &[count, 6], targets.clone().map(|it| it.calibration.sums()));
        out.rows("order", &[count, 2], targets.map(|target| target.order.sums()));
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        (self.rows, self.weight) = (count(state, "rows")?, size(state, "weight")?);
        let pairs = |name| state.array::<f64>(name, &[self.targets.len(), 2]);
        let (means, order) = (pairs("means")?, pairs("order")?);
        let calibrations = Calibration::read(state, self.targets.len())?;
        for (t, (target, calibration)) in self.targets.iter_mut().zip(calibrations).enumerate() {
            let ([f, y], order) = (means.as_chunks().0[t], Order::resumed(order.as_chunks().0[t]));
            *target = Target { f, y, calibration, order };
        }
        Ok(())
    }
}
