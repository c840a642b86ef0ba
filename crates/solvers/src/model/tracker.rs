//! The running error of predictions made before their rows were learned.

use super::learners::AnyLearner;
use crate::learner::Learner;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Error, Result, Rows};

/// How many rows are learned between two looks at the predictions.
const PART_ROWS: usize = 1024;
/// A learner that solves on reading is sampled in `2^RUNS_LOG` runs for each doubling of the
/// stream, which start at least `CLOSEST_RUNS` rows apart.
const RUNS_LOG: u32 = 3;
const CLOSEST_RUNS: u64 = 64;
/// Each run may take this many operations, besides a share of those that learning has taken.
const RUN_OPERATIONS: f64 = (1 << 19) as f64;
const SHARE_OF_WORK: f64 = 0.01;
/// The first run may take as long as this many rows, however wide they are.
const FIRST_RUN_ROWS: f64 = 32.0;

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
struct Errors {
    rows: u64,
    weight: f64,
    squares: f64,
    absolutes: f64,
}

impl Errors {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.rows = self.rows.wrapping_add(other.rows);
        self.weight += other.weight;
        self.squares += other.squares;
        self.absolutes += other.absolutes;
    }

    #[inline(always)]
    fn of(weight: f64, residual: f64) -> Self {
        Self {
            rows: 1,
            weight,
            squares: weight * residual * residual,
            absolutes: weight * residual.abs(),
        }
    }

    fn error(self) -> Option<RunningError> {
        let (mse, mae) = (self.squares / self.weight, self.absolutes / self.weight);
        (self.rows > 0).then_some(RunningError { measured: self.rows, mse, mae })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tracker {
    /// Whether to measure rows whose predictions nobody asked for.
    pub is_on: bool,
    /// Stretch `k` holds the rows from `2^(k−1) + 1` to `2^k`, with one entry for each target.
    stretches: Vec<Errors>,
    /// The same for the rows that a loaded or merged model had learned.
    earlier: Vec<Errors>,
    pub is_loaded: bool,
    sampling: Sampling,
    predictions: Vec<f64>,
}

/// Which rows to measure, where predicting a row costs more than learning it.
#[derive(Clone, Copy, Debug, Default)]
struct Sampling {
    /// How many operations may still be spent.
    credit: f64,
    /// The counts of rows at which the present run ends and the next may start.
    run_end: u64,
    next_run: u64,
    /// How many rows each one of the present run stands for.
    share: f64,
    /// The count of rows at which sampling began, from which the doublings are counted.
    origin: Option<u64>,
}

impl Sampling {
    /// How many of the next rows to measure, and how many to learn before asking again.
    fn plan(&mut self, learner: &dyn Learner, rows: Rows<'_>) -> [usize; 2] {
        let (position, width) = (learner.rows(), learner.columns() as f64 + 8.0);
        let row_cost = width * width;
        // The copy must first fold in its pending rows, which costs O(p³) at most.
        let copy_cost = row_cost * (4.0 + width.min(position as f64));
        let position = position.saturating_sub(*self.origin.get_or_insert(position));
        if position >= self.next_run {
            let spacing = CLOSEST_RUNS.max(1 << position.max(1).ilog2().saturating_sub(RUNS_LOG));
            self.credit += RUN_OPERATIONS
                + if position == 0 { copy_cost + FIRST_RUN_ROWS * row_cost } else { 0.0 };
            self.next_run = (position / spacing + 1).saturating_mul(spacing);
            let length =
                (((self.credit - copy_cost) / row_cost) as u64).min(self.next_run - position);
            (self.run_end, self.share) =
                (position + length, (self.next_run - position) as f64 / length as f64);
        }
        let until = |end: u64| end.saturating_sub(position).min(rows.len() as u64) as usize;
        let [measured, learned] = [until(self.run_end), until(self.next_run)];
        let work = match rows {
            // A product of two sparse entries takes as long as some sixteen dense ones.
            Rows::Sparse(sparse) => row_cost.min(16.0 * (sparse.row(0).0.len() as f64).powi(2)),
            _ => row_cost,
        };
        self.credit += SHARE_OF_WORK * work * learned as f64;
        if measured == 0 || self.credit < copy_cost {
            return [0, learned];
        }
        self.credit -= copy_cost + row_cost * measured as f64;
        [measured, learned]
    }
}

impl Tracker {
    /// Lets `learner` learn the batch, and records its errors.
    #[inline]
    pub fn learn(
        &mut self,
        learner: &mut AnyLearner,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        match predictions {
            // Their first rows have no predictions.
            _ if matches!(learner, AnyLearner::Groups(_)) => learner.learn_into(batch, predictions),
            Some(predictions) => self.measure(&mut **learner, batch, predictions, 1.0),
            None if self.is_on && learner.can_measure_error() => {
                self.learn_in_parts(learner, batch)
            }
            None => learner.learn_into(batch, None),
        }
    }

    /// `share` is how many rows each of these stands for.
    #[inline(always)]
    fn measure(
        &mut self,
        learner: &mut dyn Learner,
        batch: Batch<'_>,
        predictions: &mut [f64],
        share: f64,
    ) -> Result<()> {
        let position = learner.rows();
        if let (&[y], None) = (batch.targets, batch.weights)
            && let Some(errors) = self.stretches.get_mut(stretch_of(position))
        {
            learner.learn_into(batch, Some(predictions))?;
            errors.add(Errors::of(share, y - predictions[0]));
            return Ok(());
        }
        let result = learner.learn_into(batch, Some(predictions));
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
                    self.stretches.resize((stretch + 1) * targets, Errors::default());
                }
                let mut errors = self.stretches[stretch * targets + target];
                while row < rows && stretch_of(position) == stretch {
                    let weight = batch.weights.map_or(1.0, |weights| weights[row]);
                    if weight > 0.0 {
                        let at = row * targets + target;
                        errors.add(Errors::of(share * weight, batch.targets[at] - predictions[at]));
                        position = position.saturating_add(1);
                    }
                    row += 1;
                }
                self.stretches[stretch * targets + target] = errors;
            }
        }
    }

    /// Where asking for predictions would change how the rows are learned, a copy is asked.
    fn learn_in_parts(&mut self, learner: &mut AnyLearner, batch: Batch<'_>) -> Result<()> {
        batch.plain().check_shape(learner.columns(), learner.targets(), None)?;
        let mut predictions = std::mem::take(&mut self.predictions);
        let (mut start, mut result) = (0, Ok(()));
        while start < batch.rows.len() && result.is_ok() {
            let rest = batch.slice(start..batch.rows.len());
            let is_sampled = learner.solves_on_read();
            let [measured, learned] = match is_sampled {
                true => self.sampling.plan(&**learner, rest.rows),
                false => [PART_ROWS.min(rest.rows.len()); 2],
            };
            let sample = rest.slice(0..measured);
            predictions.resize(sample.targets.len(), 0.0);
            if is_sampled && measured > 0 {
                // The learner itself reports a bad row.
                let _ = self.measure(
                    &mut *learner.clone(),
                    sample,
                    &mut predictions,
                    self.sampling.share,
                );
            }
            result = match is_sampled {
                true => learner.learn_into(rest.slice(0..learned), None),
                false => self.measure(&mut **learner, sample, &mut predictions, 1.0),
            }
            .map_err(|error| error.after_rows(start));
            start += learned.max(1);
        }
        self.predictions = predictions;
        result
    }

    /// The stretches of all the rows, the earlier ones included.
    fn all(&self) -> Vec<Errors> {
        let mut all = self.stretches.clone();
        add_each(&mut all, &self.earlier);
        all
    }

    pub fn since_load(&self, target: usize, targets: usize) -> Option<RunningError> {
        let mut total = Errors::default();
        self.stretches.iter().skip(target).step_by(targets).for_each(|&errors| total.add(errors));
        total.error()
    }

    pub fn curve(&self, target: usize, targets: usize, rows: u64) -> Vec<CurvePoint> {
        let mut total = Errors::default();
        let all = self.all();
        let stretches = all.iter().skip(target).step_by(targets);
        let point = |(stretch, &errors): (u32, &Errors)| {
            total.add(errors);
            let rows = 2_u64.saturating_pow(stretch).min(rows);
            Some(CurvePoint { rows, so_far: total.error()?, recent: errors.error()? })
        };
        (0..).zip(stretches).filter_map(point).collect()
    }

    pub fn merge(&mut self, other: &Self) {
        add_each(&mut self.earlier, &other.all());
    }

    pub fn reset(&mut self) {
        self.stretches.clear();
        self.earlier.clear();
        self.sampling = Sampling::default();
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>, targets: usize) {
        const POOLED_STRETCHES: usize = 4;
        let finite = |x: f64| x.min(f64::MAX);
        let row = |x: &Errors| [x.rows as f64, x.weight, x.squares, x.absolutes].map(finite);
        out.value("is_on", self.is_on);
        let mut all = self.all();
        // The first row's error is its target, so the first stretches are saved as one.
        for index in 0..(targets * POOLED_STRETCHES).min(all.len().saturating_sub(targets)) {
            let early = std::mem::take(&mut all[index]);
            all[index + targets].add(early);
        }
        out.rows("stretches", &[all.len(), 4], all.iter().map(row));
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>) -> Result<Self> {
        let [count, _] = state.shape("stretches")?;
        let numbers = state.array::<f64>("stretches", &[count, 4])?;
        let errors = |&[rows, weight, squares, absolutes]: &[f64; 4]| Errors {
            rows: rows as u64,
            weight,
            squares,
            absolutes,
        };
        let earlier = numbers.as_chunks().0.iter().map(errors).collect();
        Ok(Self { is_on: state.value("is_on")?, earlier, is_loaded: true, ..Self::default() })
    }
}

fn add_each(sums: &mut Vec<Errors>, more: &[Errors]) {
    sums.resize(sums.len().max(more.len()), Errors::default());
    sums.iter_mut().zip(more).for_each(|(sum, &errors)| sum.add(errors));
}

/// The stretch of the row that has `position` rows before it.
#[inline(always)]
fn stretch_of(position: u64) -> usize {
    (u64::BITS - position.leading_zeros()) as usize
}
