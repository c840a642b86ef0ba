//! The moments and factor of the rows so far, and how single rows join them.

use ksgd_kernels::triangle::{Ahead, LINE, RUN_ROWS, Weight};
use ksgd_kernels::{Real, blas};

use super::block::Block;
use super::factor::Factor;
use super::grid::zeros;
use super::moments::Moments;
use super::options::Settings;
use super::ridge::Tracker;
use super::sparse::Queue;
use crate::numeric::aligned::Aligned;
use crate::rows::is_safe;
use crate::{Batch, Result};

/// Scratch for a run of rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Run {
    pub len: usize,
    /// The length of a row with its padding.
    stride: usize,
    rows: Aligned<f64>,
    copy: Aligned<f64>,
    floors: Aligned<f64>,
    weights: [Weight; RUN_ROWS],
    /// The targets' means before each row, and once it is rotated in, its predictions.
    pub predictions: Vec<f64>,
    fallbacks: Vec<f64>,
    /// Whether the last row has brought the count to a multiple of [`RUN_ROWS`].
    tidies: bool,
}

impl Run {
    /// Makes the run fit `factor`.
    #[inline]
    pub fn size_for(&mut self, factor: &Factor) {
        self.stride = factor.width().next_multiple_of(LINE);
        if self.rows.len() < RUN_ROWS * self.stride {
            [self.rows, self.copy, self.floors] = [(); 3].map(|()| zeros(RUN_ROWS * self.stride));
            self.predictions.resize(RUN_ROWS * factor.targets(), 0.0);
            self.fallbacks.resize(RUN_ROWS * factor.targets(), 0.0);
        }
    }

    /// Where the next row goes.
    #[inline]
    pub fn slot(&mut self) -> &mut [f64] {
        self.later_slot(0)
    }

    /// Where the row goes that has this many before it to be staged.
    #[inline]
    pub fn later_slot(&mut self, ahead: usize) -> &mut [f64] {
        &mut self.rows[(self.len + ahead) * self.stride..][..self.stride]
    }

    /// The row that was staged last, centred, and a row of scratch.
    pub fn last_and_scratch(&mut self) -> (&[f64], &mut [f64]) {
        (&self.rows[(self.len - 1) * self.stride..][..self.stride], &mut self.copy[..self.stride])
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Fit {
    /// How many rows have been added, those that have left a window included.
    pub rows: u64,
    pub moments: Moments,
    /// It holds no penalty, so that any can be applied later and a merge counts it once.
    pub factor: Factor,
    pub tracker: Option<Tracker>,
}

impl Fit {
    pub fn new(columns: usize, targets: usize, centred: bool) -> Self {
        let moments = Moments::new(columns + targets, centred);
        Self { rows: 0, moments, factor: Factor::new(columns, targets), tracker: None }
    }

    /// Forgets the rows, but not their count.
    pub fn clear(&mut self, settings: &Settings) {
        self.moments.clear();
        self.factor.clear();
        self.factor.seed(settings);
        self.tracker = None;
    }

    /// Takes the rows of a fit of the same shape, but not their count, with no allocation.
    pub fn copy_rows(&mut self, other: &Self) {
        self.moments.weight = other.moments.weight;
        self.moments.table.copy_from(&other.moments.table);
        self.factor.upper.copy_from(&other.factor.upper);
        self.factor.pivots.copy_from_slice(&other.factor.pivots);
        self.factor.residuals.copy_from_slice(&other.factor.residuals);
        self.tracker = None;
    }

    /// Checks a row of a batch and writes it to `slot`, with its padding. Returns its weight.
    #[inline(always)]
    pub fn read(
        &self,
        settings: &Settings,
        batch: &Batch<'_>,
        row: usize,
        slot: &mut [f64],
    ) -> Result<f64> {
        let (targets, weight) = batch.labels::<f64>(row, self.factor.targets())?;
        let columns = self.factor.columns();
        slot.as_chunks_mut().0[columns / LINE] = [0.0; LINE];
        *slot.last_chunk_mut().expect("a line") = [0.0; LINE];
        let x = &mut slot[..columns];
        // The squares come from the source, since a register cannot load the copy until it has landed.
        let squares = match batch.rows.borrow::<f64>(row) {
            Some(values) if columns < LINE => {
                x.iter_mut().zip(values).fold(0.0, |sum, (x, value)| {
                    *x = *value;
                    sum + value * value
                })
            }
            Some(values) => {
                x.copy_from_slice(values);
                blas::dot(settings.level, values, values)
            }
            None => batch.rows.copy_row(row, x).map(|()| blas::dot(settings.level, x, x))?,
        };
        if !is_row_safe(squares, weight) {
            return Err(batch.rows.blame(row));
        }
        match targets {
            [target] => slot[columns] = *target,
            _ => slot[columns..][..targets.len()].copy_from_slice(targets),
        }
        Ok(weight)
    }

    /// Readies the tracker for a new run.
    #[inline]
    pub fn begin_run(&mut self, settings: &Settings, predicts: bool) {
        if !settings.is_penalised() {
            return;
        }
        if !(predicts || settings.has_steady_penalty()) {
            self.tracker = None;
        } else if self.tracker.as_ref().is_none_or(|tracker| tracker.until <= self.rows) {
            self.tracker = Some(Tracker::new(settings, self));
        }
    }

    /// Adds the row in the run's slot to the moments and to the run. A weight of 0 only predicts
    /// it, and a negative one takes it out. Returns the weight of the centred row.
    #[inline]
    pub fn stage(&mut self, settings: &Settings, run: &mut Run, weight: f64) -> f64 {
        let (columns, targets) = (self.factor.columns(), self.factor.targets());
        let means = self.moments.origin()[columns..].iter().zip(&self.moments.offset()[columns..]);
        for (mean, (origin, offset)) in
            run.predictions[run.len * targets..][..targets].iter_mut().zip(means)
        {
            *mean = origin + offset;
        }
        let decay = if weight > 0.0 { settings.forgetting } else { 1.0 };
        let at = run.len * run.stride..(run.len + 1) * run.stride;
        let row = (&mut run.rows[at.clone()], &mut run.floors[at]);
        let centred =
            self.moments.add_row(settings.level, row, weight, [decay, settings.tolerance()]);
        run.weights[run.len] = Weight::new(centred, decay);
        run.len += 1;
        self.rows += u64::from(weight > 0.0);
        run.tidies = weight > 0.0 && self.rows.is_multiple_of(RUN_ROWS as u64);
        centred
    }

    /// Whether the run must be committed before another row is staged.
    #[inline]
    pub fn is_due(&self, run: &Run) -> bool {
        run.tidies
            || run.len == RUN_ROWS
            || self.tracker.as_ref().is_some_and(|it| it.until <= self.rows)
    }

    /// Rotates the staged rows in, leaves their predictions in the run, and returns their count.
    #[inline]
    pub fn commit(&mut self, settings: &Settings, run: &mut Run) -> usize {
        let count = std::mem::take(&mut run.len);
        let (numbers, slots) = (count * run.stride, count * self.factor.targets());
        let mut predictions = [&mut run.predictions[..slots], &mut run.fallbacks[..slots]];
        if let Some(Tracker { factor, .. }) = &mut self.tracker {
            run.copy[..numbers].copy_from_slice(&run.rows[..numbers]);
            let (weights, predictions) =
                (&mut { run.weights }[..count], std::mem::take(&mut predictions));
            factor.rotate(settings.level, (&mut run.copy, &run.floors), weights, predictions);
        }
        let weights = &mut run.weights[..count];
        self.factor.rotate(settings.level, (&mut run.rows, &run.floors), weights, predictions);
        if std::mem::take(&mut run.tidies) {
            let floors = &run.floors[(count - 1) * run.stride..][..run.stride];
            self.tidy(settings, floors, &mut run.rows);
        }
        count
    }

    /// Adds the rows of `block` and then of `queue`, from `first` on, one at a time.
    pub fn replay(
        &mut self,
        settings: &Settings,
        (block, queue): (&Block, &Queue),
        first: usize,
        run: &mut Run,
    ) {
        run.size_for(&self.factor);
        let (count, queued) = (block.len() + queue.len(), queue.batch());
        for row in first..count {
            if run.len == 0 {
                self.begin_run(settings, false);
            }
            let weight = match row.checked_sub(block.len()) {
                None => block.read(row, run.slot()),
                // It was checked when it was queued, unless a file was forged.
                Some(row) => self.read(settings, &queued, row, run.slot()).unwrap_or(0.0),
            };
            self.stage(settings, run, weight);
            if self.is_due(run) || row + 1 == count {
                self.commit(settings, run);
            }
        }
    }

    /// Adds the rows of `other`, which come after ours.
    pub fn merge(&mut self, settings: &Settings, other: &Self) {
        if settings.forgets() {
            self.decay(settings, settings.forgetting.powf(other.rows as f64));
        }
        let [mut gaps, mut floors, mut scratch] = [(); 3].map(|()| self.factor.blank_row());
        let weight = self.moments.merge(&other.moments, &mut gaps);
        self.moments.write_floors(settings.tolerance(), &mut floors);
        self.factor.drop_faded(settings, &floors, &mut scratch);
        self.factor.absorb_factor(settings, (&other.factor, None), &floors);
        self.factor.add_row(settings.level, &mut gaps, &floors, weight);
        self.rows += other.rows;
        self.tracker = None;
    }

    /// Adds the rows of `block` by reflections, without counting them, and empties it.
    pub fn absorb(&mut self, settings: &Settings, block: &mut Block, run: &mut Run, ahead: Ahead) {
        self.tracker = None;
        if settings.forgets() {
            self.decay(settings, settings.decay(block.len()));
            block.fade(settings.forgetting);
        }
        let (floors, scratch) = (&mut run.floors[..run.stride], &mut run.rows[..run.stride]);
        self.moments.add_block(settings.level, block, scratch);
        self.moments.write_floors(settings.tolerance(), floors);
        self.factor.absorb(settings, (block, None), floors, ahead);
        if settings.forgets() {
            self.tidy(settings, floors, scratch);
        }
    }

    fn decay(&mut self, settings: &Settings, decay: f64) {
        self.moments.decay(settings.level, decay);
        self.factor.decay(decay);
    }

    /// Drops the pivots that have sunk to rounding, and numbers that would turn subnormal and slow.
    fn tidy(&mut self, settings: &Settings, floors: &[f64], scratch: &mut [f64]) {
        let tracked = self.tracker.as_mut().map(|tracker| &mut tracker.factor);
        for factor in tracked.into_iter().chain([&mut self.factor]) {
            factor.drop_faded(settings, floors, scratch);
            if settings.forgets() {
                (0..factor.columns()).for_each(|j| flush_tiny(&mut factor.upper.row_mut(j)[j..]));
                flush_tiny(&mut factor.residuals);
            }
        }
        if settings.forgets() {
            flush_tiny(self.moments.table.strided_mut().0);
        }
    }
}

/// Whether [`Fit::read`] is sure to pass the size of rows with at most these squares and this weight.
/// The factor of 2 allows for rounding in either sum.
#[inline]
pub(super) fn is_surely_safe(squares: f64, weight: f64) -> bool {
    is_row_safe(2.0 * squares, weight)
}

#[inline(always)]
fn is_row_safe(squares: f64, weight: f64) -> bool {
    is_safe::<f64>(squares * weight.max(1.0))
}

fn flush_tiny(numbers: &mut [f64]) {
    numbers.iter_mut().for_each(|x| *x = if x.abs() < f64::TINY { 0.0 } else { *x });
}
