//! Bounds the influence of a row whose target is far outside the range of all the others.
//!
//! Such a row often lies on the line: one value is 10,000 times too large, and the target with it.
//! Least squares gives its residual to the right column in the end, because it keeps every
//! covariance. A wide method shares the residual among all the row's columns and cannot take it
//! back. So the row is weighed down until its target counts like one at the edge of the range.
//!
//! The very first rows have no range to be judged by. If one of them turns out to be wild, the
//! model starts again from the row that shows it.

use crate::rows::LARGEST_WEIGHT;
use crate::{Batch, Error, Prior, Result};

/// Among many rows, a target is wild if it lies this many ranges outside the range.
const WILD_RANGES: f64 = 9.0;
/// Among few rows the bound is wider, so that each has about one chance in this many to pass it.
const CHANCE: f64 = 1e5;
/// A wild target that the model did not predict multiplies the range by this, so that a kind of row
/// that keeps coming is learned.
const WIDENING: f64 = 3.0;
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

/// The ranges of the targets. They are values of rows, so a file does not hold them, and a resumed
/// model finds them again. .
#[derive(Clone, Debug, Default)]
pub(crate) struct WildTargets {
    ranges: Vec<Range>,
    /// The ranges as they would be after the rows being learned.
    trial: Vec<Range>,
    /// Scratch for the predictions of a wild row.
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
    /// Whether the latest target was wild, and not predicted.
    follows_wild: bool,
}

/// What a target shows.
#[derive(Clone, Copy, PartialEq)]
struct Finding {
    influence: f64,
    follows_wild_start: bool,
}

const ORDINARY: Finding = Finding { influence: 1.0, follows_wild_start: false };

fn is_wild(distance: f64, range: f64, others: u32) -> bool {
    // The range of n ordinary values is below 1/k of their spread with a chance of k^(1 − n).
    range > 0.0
        && distance > WILD_RANGES * range
        && distance > (WILD_RANGES - 1.0 + CHANCE.powf(1.0 / f64::from(others - 1))) * range
}

impl Range {
    const EMPTY: Self = Self { ends: [[f64::NEG_INFINITY; 2]; 2], rows: 0, follows_wild: false };

    #[inline(always)]
    fn is_unmoved_by(&self, targets: &[f64]) -> bool {
        let (high, low) = (self.ends[0][0], -self.ends[1][0]);
        // With no early exit, this loop is vectorised.
        let is_within = targets.iter().fold(true, |all, &y| all & (low <= y) & (y <= high));
        is_within && self.rows == EARLY_ROWS && !self.follows_wild
    }

    #[inline]
    fn observe(&mut self, target: f64) -> Finding {
        let (range, mut finding) = (self.ends[0][0] + self.ends[1][0], ORDINARY);
        for (end, y) in self.ends.iter_mut().zip([target, -target]) {
            if is_wild(y - end[0], range, self.rows) {
                if !self.follows_wild {
                    let half = range / 2.0;
                    finding.influence = (half / (y - end[0] + half)).max(LEAST_INFLUENCE);
                    continue;
                }
                // Two in a row are a change of scale.
                end[0] = y;
            }
            *end = if y > end[0] { [y, end[0]] } else { [end[0], end[1].max(y)] };
        }
        self.follows_wild = false;
        if self.rows < EARLY_ROWS {
            for side in 0..2 {
                let ([first, second], opposite) = (self.ends[side], self.ends[1 - side][0]);
                if is_wild(first - second, second + opposite, self.rows) {
                    (self.ends[side][0], finding.follows_wild_start) = (second, true);
                }
            }
            self.rows += 1;
        }
        finding
    }

    /// Follows [`observe`](Self::observe) of a row that is wild in this target or another.
    fn widen_unless_predicted(&mut self, target: f64, prediction: f64) {
        let range = self.ends[0][0] + self.ends[1][0];
        for (end, y) in self.ends.iter_mut().zip([target, -target]) {
            if y > end[0] && (target - prediction).abs() > (y - end[0]) / 2.0 {
                (end[0], self.follows_wild) = (end[0] + (WIDENING - 1.0) * range, true);
            }
        }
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

    /// Puts rows on trial up to the first that shows something. Returns how many come before it.
    fn scan(&mut self, batch: Batch<'_>) -> (usize, Finding) {
        self.trial.copy_from_slice(&self.ranges);
        for (row, targets) in batch.targets.chunks_exact(self.ranges.len()).enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            if !(weight > 0.0 && weight <= LARGEST_WEIGHT) {
                continue;
            }
            let mut finding = ORDINARY;
            for (range, &target) in self.trial.iter_mut().zip(targets) {
                let found = range.observe(target);
                finding.influence = finding.influence.min(found.influence);
                finding.follows_wild_start |= found.follows_wild_start && self.may_start_again;
            }
            if finding != ORDINARY {
                return (row, finding);
            }
        }
        (batch.rows.len(), ORDINARY)
    }

    fn accept_trial(&mut self) {
        std::mem::swap(&mut self.ranges, &mut self.trial);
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
        let (count, finding) = match solver.wild_targets().scan(rest) {
            (0, finding) => (1, finding),
            (count, ORDINARY) => (count, ORDINARY),
            (count, _) => solver.wild_targets().scan(rest.slice(0..count)),
        };
        let run = rest.slice(0..count);
        let out =
            predictions.as_deref_mut().map(|out| &mut out[done * targets..][..count * targets]);
        let outcome = match finding {
            ORDINARY => learn_ordinary(solver, run, out),
            _ => learn_apart(solver, run, out, finding),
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
    row: Batch<'_>,
    out: Option<&mut [f64]>,
    finding: Finding,
) -> Result<()> {
    let weight = [row.weights.map_or(1.0, |weights| weights[0]) * finding.influence.powi(2)];
    // Starting again must not reset the ranges.
    let mut guard = std::mem::take(solver.wild_targets());
    let mut outcome =
        solver.learn_rows(row.weighted(&weight), Some(&mut guard.predictions), finding.influence);
    if outcome.is_ok() {
        out.into_iter().for_each(|out| out.copy_from_slice(&guard.predictions));
        guard.accept_trial();
        for ((range, &y), &prediction) in
            guard.ranges.iter_mut().zip(row.targets).zip(&guard.predictions)
        {
            range.widen_unless_predicted(y, prediction);
        }
        if finding.follows_wild_start && finding.influence == 1.0 {
            outcome = solver.start_again(row);
        }
    }
    *solver.wild_targets() = guard;
    outcome
}
