//! Bounds the influence of a row whose target is far outside the range of all the others.
//!
//! Such a row often lies on the line: one value is 10,000 times too large, and the target with it.
//! Least squares gives its residual to the right column in the end, because it keeps every
//! covariance. A wide method shares the residual among all the row's columns and cannot take it
//! back. So the row is weighed down until its target counts like one at the edge of the range.
//!
//! What happens to the range depends on the row's prediction. If that lies outside the range too, the
//! columns are wild, and the range stays: weights that follow the columns bias nothing. Otherwise the
//! target may be a rare kind or a heavy tail, and the range widens until such rows count in full.
//!
//! The very first rows have no range to be judged by. If one of them turns out to be wild, the
//! model starts again from the row that shows it.

use crate::rows::LARGEST_WEIGHT;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Prior, Result};

/// Among many rows, a target is wild if it lies about this many ranges outside the range.
const WILD_RANGES: f64 = 9.0;
/// This many are enough if its prediction is outside the range too.
const FAR_RANGES: f64 = 0.5;
/// Among few rows the bounds are wider, so that each has about one chance in this many to pass them.
const CHANCE: f64 = 1e5;
/// A wild target with an ordinary prediction multiplies the range by this.
const WIDENING: f64 = 3.0;
/// More wild targets in a row than this are a change of scale.
const LONGEST_RUN: u32 = 2;
/// For this many rows, the earlier targets are judged again.
const EARLY_ROWS: u32 = 32;
/// The square of this is still a weight that `f32` can hold.
const LEAST_INFLUENCE: f64 = 1e-12;

/// A solver whose rows pass through [`learn`].
pub(crate) trait Guarded {
    fn wild_targets(&mut self) -> &mut WildTargets;

    /// Learns rows whose weights have been multiplied by `influence²`.
    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        influence: f64,
    ) -> Result<()>;

    /// Forgets all but how many rows there were, and learns the latest `row` anew.
    fn start_again(&mut self, row: Batch<'_>) -> Result<()>;
}

/// The range of each target.
#[derive(Clone, Debug, Default)]
pub(crate) struct WildTargets {
    ranges: Vec<Range>,
    /// The ranges as they would be after the rows being learned.
    trial: Vec<Range>,
    /// Scratch for the predictions of a far row.
    predictions: Vec<f64>,
    /// Whether the model holds nothing but the rows that the ranges have seen.
    pub may_start_again: bool,
}

#[derive(Clone, Copy, Debug)]
struct Range {
    /// The two largest of the targets, and the two largest of their negatives.
    ends: [[f64; 2]; 2],
    /// It stops at [`EARLY_ROWS`].
    rows: u32,
    /// How many of the latest targets were wild.
    run: u32,
}

/// What a target shows.
#[derive(Clone, Copy, PartialEq)]
struct Finding {
    influence: f64,
    follows_wild_start: bool,
}

const ORDINARY: Finding = Finding { influence: 1.0, follows_wild_start: false };

/// Whether `distance` is over so many `ranges`, where `range` is that of `others` values.
#[inline]
fn exceeds(ranges: f64, distance: f64, range: f64, others: u32) -> bool {
    // The range of n ordinary values is below 1/k of their spread with a chance of k^(1 − n).
    range > 0.0
        && distance > ranges * range
        && distance > (ranges - 1.0 + CHANCE.powf(1.0 / f64::from(others - 1))) * range
}

impl Range {
    const EMPTY: Self = Self { ends: [[f64::NEG_INFINITY; 2]; 2], rows: 0, run: 0 };

    fn width(&self) -> f64 {
        self.ends[0][0] + self.ends[1][0]
    }

    /// How far outside `value` lies; negative inside.
    fn distance(&self, value: f64) -> f64 {
        (value - self.ends[0][0]).max(-value - self.ends[1][0])
    }

    fn is_outside_by(&self, ranges: f64, target: f64) -> bool {
        exceeds(ranges, self.distance(target), self.width(), self.rows)
    }

    #[inline(always)]
    fn is_unmoved_by(&self, targets: &[f64]) -> bool {
        let (high, low) = (self.ends[0][0], -self.ends[1][0]);
        // With no early exit, this loop is vectorised.
        let is_within = targets.iter().fold(true, |all, &y| all & (low <= y) & (y <= high));
        is_within && self.rows == EARLY_ROWS && self.run == 0
    }

    /// Takes in a target that counts in full. Returns whether it shows an earlier one to be wild.
    #[inline]
    fn include(&mut self, target: f64) -> bool {
        for (end, y) in self.ends.iter_mut().zip([target, -target]) {
            *end = if y > end[0] { [y, end[0]] } else { [end[0], end[1].max(y)] };
        }
        self.run = 0;
        if self.rows == EARLY_ROWS {
            return false;
        }
        let mut follows_wild_start = false;
        for side in 0..2 {
            let ([first, second], opposite) = (self.ends[side], self.ends[1 - side][0]);
            if exceeds(WILD_RANGES, first - second, second + opposite, self.rows) {
                (self.ends[side][0], follows_wild_start) = (second, true);
            }
        }
        self.rows += 1;
        follows_wild_start
    }

    /// Takes in any target.
    fn judge(&mut self, target: f64, prediction: f64) -> Finding {
        let (width, extrapolates) = (self.width(), self.distance(prediction) > 0.0);
        if self.is_outside_by(if extrapolates { FAR_RANGES } else { WILD_RANGES }, target) {
            let influence = (width / (2.0 * self.distance(target) + width)).max(LEAST_INFLUENCE);
            let is_low = target < self.ends[0][0];
            let end = &mut self.ends[usize::from(is_low)];
            if self.run < LONGEST_RUN {
                if !extrapolates {
                    *end = [end[0] + (WIDENING - 1.0) * width; 2];
                }
                self.run += 1;
                return Finding { influence, ..ORDINARY };
            }
            *end = [if is_low { -target } else { target }; 2];
        }
        Finding { follows_wild_start: self.include(target), ..ORDINARY }
    }
}

impl WildTargets {
    /// For a model that has learned nothing. The identity prior is the paper's, and has no guard.
    pub fn for_prior(prior: Prior, targets: usize) -> Self {
        let ranges = vec![Range::EMPTY; if prior == Prior::Scaled { targets } else { 0 }];
        Self {
            trial: ranges.clone(),
            predictions: vec![0.0; ranges.len()],
            ranges,
            may_start_again: true,
        }
    }

    pub fn reset(&mut self) {
        self.ranges.fill(Range::EMPTY);
        self.may_start_again = true;
    }

    #[inline(always)]
    fn is_unmoved_by(&self, batch: &Batch<'_>) -> bool {
        match &self.ranges[..] {
            [] => true,
            [range] => range.is_unmoved_by(batch.targets),
            _ => false,
        }
    }

    /// Puts rows on trial up to the first that must be judged apart. Returns how many come before it.
    fn scan(&mut self, batch: Batch<'_>) -> usize {
        self.trial.copy_from_slice(&self.ranges);
        for (row, targets) in batch.targets.chunks_exact(self.ranges.len()).enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            if !(weight > 0.0 && weight <= LARGEST_WEIGHT) {
                continue;
            }
            for (range, &target) in self.trial.iter_mut().zip(targets) {
                if range.is_outside_by(FAR_RANGES, target)
                    || (range.include(target) && self.may_start_again)
                {
                    return row;
                }
            }
        }
        batch.rows.len()
    }

    /// Puts one row on trial, whose predictions are in the scratch.
    fn judge(&mut self, targets: &[f64]) -> Finding {
        self.trial.copy_from_slice(&self.ranges);
        let mut finding = ORDINARY;
        for ((range, &y), &prediction) in self.trial.iter_mut().zip(targets).zip(&self.predictions)
        {
            let found = range.judge(y, prediction);
            finding.influence = finding.influence.min(found.influence);
            finding.follows_wild_start |= found.follows_wild_start && self.may_start_again;
        }
        finding
    }

    fn accept_trial(&mut self) {
        std::mem::swap(&mut self.ranges, &mut self.trial);
    }
}

#[cfg(feature = "save")]
impl WildTargets {
    /// The ends are values of rows, so they are rounded outwards, by up to a quarter of the range.
    /// The ranges of a few rows are left out, and found again.
    pub fn write(&self, out: &mut Writer<'_>) {
        let is_known = |range: &Range| range.rows == EARLY_ROWS && range.width().is_normal();
        if self.ranges.is_empty() || !self.ranges.iter().all(is_known) {
            return;
        }
        let rounded = self.ranges.iter().map(|range| {
            let step = super::snapshot::magnitude(range.width()) / 4.0;
            let [high, low] = range.ends.map(|[end, _]| (end / step).ceil() * step);
            [-low, high]
        });
        out.rows("target_ranges", &[self.ranges.len(), 2], rounded);
    }

    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        if !state.has("target_ranges") {
            return Ok(());
        }
        let saved = state.array::<f64>("target_ranges", &[self.ranges.len(), 2])?;
        for (range, &[low, high]) in self.ranges.iter_mut().zip(saved.as_chunks().0) {
            *range = Range { ends: [[high; 2], [-low; 2]], rows: EARLY_ROWS, run: 0 };
        }
        let is_sound =
            self.ranges.iter().all(|range| range.width().is_finite() && range.width() > 0.0);
        if is_sound { Ok(()) } else { Err(damaged()) }
    }
}

/// Learns a batch whose shape has been checked.
#[inline(always)]
pub(crate) fn learn(
    solver: &mut impl Guarded,
    batch: Batch<'_>,
    predictions: Option<&mut [f64]>,
) -> Result<()> {
    if solver.wild_targets().is_unmoved_by(&batch) {
        return solver.learn_rows(batch, predictions, 1.0);
    }
    learn_in_runs(solver, batch, predictions)
}

#[inline(never)]
fn learn_in_runs(
    solver: &mut dyn Guarded,
    batch: Batch<'_>,
    mut predictions: Option<&mut [f64]>,
) -> Result<()> {
    let (targets, mut done) = (solver.wild_targets().ranges.len(), 0);
    while done < batch.rows.len() {
        let rest = batch.slice(done..batch.rows.len());
        let ordinary = solver.wild_targets().scan(rest);
        let count = ordinary.max(1);
        let run = rest.slice(0..count);
        let out =
            predictions.as_deref_mut().map(|out| &mut out[done * targets..][..count * targets]);
        let outcome = if ordinary == 0 {
            // Starting again must not reset the ranges.
            let mut guard = std::mem::take(solver.wild_targets());
            let outcome = learn_apart(solver, &mut guard, run, out);
            *solver.wild_targets() = guard;
            outcome
        } else {
            if ordinary < rest.rows.len() {
                solver.wild_targets().scan(run);
            }
            learn_ordinary(solver, run, out)
        };
        outcome.map_err(|error| error.after_rows(done))?;
        done += count;
    }
    Ok(())
}

fn learn_ordinary(solver: &mut dyn Guarded, run: Batch<'_>, out: Option<&mut [f64]>) -> Result<()> {
    let outcome = solver.learn_rows(run, out, 1.0);
    if let Err(Error::Row { row, .. }) = outcome {
        solver.wild_targets().scan(run.slice(0..row));
    }
    solver.wild_targets().accept_trial();
    outcome
}

#[cold]
fn learn_apart(
    solver: &mut dyn Guarded,
    guard: &mut WildTargets,
    row: Batch<'_>,
    out: Option<&mut [f64]>,
) -> Result<()> {
    // A row of weight 0 is only checked and predicted.
    solver.learn_rows(row.weighted(&[0.0]), Some(&mut guard.predictions), 1.0)?;
    let Finding { influence, follows_wild_start } = guard.judge(row.targets);
    let weight = row.weights.map_or(1.0, |weights| weights[0]) * influence.powi(2);
    solver.learn_rows(row.weighted(&[weight]), out, influence)?;
    guard.accept_trial();
    if follows_wild_start && influence == 1.0 { solver.start_again(row) } else { Ok(()) }
}
