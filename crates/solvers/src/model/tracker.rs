//! The running error of predictions made before their rows were learned.

use crate::method::Engine;
use crate::{Batch, Error, Method, Result};

/// How many rows are learned between two looks at the predictions.
const PART_ROWS: u64 = 1024;
/// `full` is sampled in `2^RUNS_LOG` runs of rows for each doubling of the stream.
const RUNS_LOG: u32 = 3;
/// A run takes about this many operations, or one row in [`RAREST`] if that is more.
const RUN_OPERATIONS: u64 = 1 << 21;
const RAREST: u64 = 256;

/// The weighted error of predictions that were made before their rows were learned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunningError {
    /// How many rows were measured.
    pub measured: u64,
    /// The mean squared error.
    pub mse: f64,
    /// The mean absolute error.
    pub mae: f64,
}

/// A point of [`Regression::learning_curve`](crate::Regression::learning_curve).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CurvePoint {
    /// How many rows had been learned: a power of two, except at the last point.
    pub rows: u64,
    /// The error over all those rows.
    pub so_far: RunningError,
    /// The error over the rows since the last power of two.
    pub recent: RunningError,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Sums {
    rows: u64,
    weight: f64,
    squares: f64,
    sizes: f64,
}

impl Sums {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.rows = self.rows.wrapping_add(other.rows);
        self.weight += other.weight;
        self.squares += other.squares;
        self.sizes += other.sizes;
    }

    #[inline(always)]
    fn of(weight: f64, miss: f64) -> Self {
        Self { rows: 1, weight, squares: weight * miss * miss, sizes: weight * miss.abs() }
    }

    fn error(self) -> Option<RunningError> {
        let (mse, mae) = (self.squares / self.weight, self.sizes / self.weight);
        (self.rows > 0).then_some(RunningError { measured: self.rows, mse, mae })
    }
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Tracker {
    /// Whether to measure rows whose predictions nobody asked for.
    pub is_on: bool,
    /// Stretch `k` holds the rows from `2^(k−1) + 1` to `2^k`, with one entry for each target.
    stretches: Vec<Sums>,
    #[cfg_attr(feature = "save", serde(skip))]
    predictions: Vec<f64>,
}

impl Tracker {
    /// Lets `solver` learn the batch, and records its errors.
    #[inline]
    pub fn learn(
        &mut self,
        solver: &mut dyn Engine,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        match predictions {
            Some(predictions) => self.measure(solver, batch, predictions, 1.0),
            None if self.is_on => self.learn_in_parts(solver, batch),
            None => solver.learn_into(batch, None),
        }
    }

    /// `share` is how many rows each of these stands for.
    #[inline(always)]
    fn measure(
        &mut self,
        solver: &mut dyn Engine,
        batch: Batch<'_>,
        predictions: &mut [f64],
        share: f64,
    ) -> Result<()> {
        let position = solver.rows();
        if let (&[y], None) = (batch.targets, batch.weights)
            && let Some(sums) = self.stretches.get_mut(stretch_of(position))
        {
            solver.learn_into(batch, Some(predictions))?;
            sums.add(Sums::of(share, y - predictions[0]));
            return Ok(());
        }
        let result = solver.learn_into(batch, Some(predictions));
        let kept = match result {
            Ok(()) => batch.rows.len(),
            Err(Error::Row { row, .. }) => row,
            Err(_) => return result,
        };
        self.record(position, batch.slice(0..kept), predictions, share);
        result
    }

    fn record(&mut self, position: u64, batch: Batch<'_>, predictions: &[f64], share: f64) {
        let rows = batch.rows.len();
        let targets = batch.targets.len().checked_div(rows).unwrap_or(0);
        for target in 0..targets {
            let (mut row, mut position) = (0, position);
            while row < rows {
                let stretch = stretch_of(position);
                if self.stretches.len() < (stretch + 1) * targets {
                    self.stretches.resize((stretch + 1) * targets, Sums::default());
                }
                let mut sums = self.stretches[stretch * targets + target];
                while row < rows && stretch_of(position) == stretch {
                    let weight = batch.weights.map_or(1.0, |weights| weights[row]);
                    if weight > 0.0 {
                        let at = row * targets + target;
                        sums.add(Sums::of(share * weight, batch.targets[at] - predictions[at]));
                        position = position.saturating_add(1);
                    }
                    row += 1;
                }
                self.stretches[stretch * targets + target] = sums;
            }
        }
    }

    fn learn_in_parts(&mut self, solver: &mut dyn Engine, batch: Batch<'_>) -> Result<()> {
        batch.check_shape(solver.columns(), solver.targets(), None)?;
        let mut predictions = std::mem::take(&mut self.predictions);
        let (mut start, mut result) = (0, Ok(()));
        while start < batch.rows.len() && result.is_ok() {
            let (length, share) = next_part(solver);
            let length = length.min((batch.rows.len() - start) as u64) as usize;
            let part = batch.slice(start..start + length);
            result = match share {
                Some(share) => {
                    predictions.resize(part.targets.len(), 0.0);
                    self.measure(solver, part, &mut predictions, share)
                }
                None => solver.learn_into(part, None),
            }
            .map_err(|error| error.after_rows(start));
            start += length;
        }
        self.predictions = predictions;
        result
    }

    pub fn curve(&self, target: usize, targets: usize, rows: u64) -> Vec<CurvePoint> {
        let mut total = Sums::default();
        let stretches = self.stretches.iter().skip(target).step_by(targets);
        let point = |(stretch, &sums): (u32, &Sums)| {
            total.add(sums);
            let rows = 2_u64.saturating_pow(stretch).min(rows);
            Some(CurvePoint { rows, so_far: total.error()?, recent: sums.error()? })
        };
        (0..).zip(stretches).filter_map(point).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        let length = self.stretches.len().max(other.stretches.len());
        self.stretches.resize(length, Sums::default());
        self.stretches
            .iter_mut()
            .zip(&other.stretches)
            .for_each(|(ours, &theirs)| ours.add(theirs));
    }

    pub fn reset(&mut self) {
        self.stretches.clear();
    }
}

/// The stretch of the row that has `position` rows before it.
#[inline(always)]
fn stretch_of(position: u64) -> usize {
    (u64::BITS - position.leading_zeros()) as usize
}

/// How many rows to learn next and, if they are measured, how many rows each stands for.
///
/// Every method but `full` predicts each row anyway. `full` would have to leave its matrix products.
fn next_part(solver: &dyn Engine) -> (u64, Option<f64>) {
    if solver.method() != Method::Full {
        return (PART_ROWS, Some(1.0));
    }
    let columns = solver.columns() as u64;
    let affordable = RUN_OPERATIONS / (columns + 8).saturating_pow(2);
    // Starting a run costs as much as learning about `columns` rows.
    let least = if columns > affordable { (8 * columns).next_power_of_two() } else { 1 };
    let spacing = least.max(1 << solver.rows().max(1).ilog2().saturating_sub(RUNS_LOG));
    let run = affordable.max(spacing / RAREST).clamp(1, spacing);
    let left = spacing - solver.rows() % spacing;
    if left > run {
        (left - run, None)
    } else {
        (left.min(PART_ROWS), Some(spacing as f64 / run as f64))
    }
}
