//! The loop that every dense gradient method runs in: check, centre, scale, watch, step.

use ksgd_kernels::descent::{self, Columns, Pending, Sums};
use ksgd_kernels::{Level, Real};

use super::scales::Scales;
use super::step_sizes::{Measured, StepSizes};
use super::{Schedule, StepOptions};
use crate::coefficients::check_start;
use crate::numeric::aligned::{Aligned, padded};
use crate::numeric::centre::{Centre, Increment, Totals};
use crate::numeric::threads::Threads;
use crate::predict::Predictor;
use crate::rows::is_safe;
use crate::{Batch, Coefficients, Element, Fault, Result, Rows};

/// The state that does not depend on the method.
#[derive(Clone, Debug)]
pub(super) struct State<T: Element> {
    pub centre: Centre<T>,
    pub step_sizes: StepSizes,
    pub scales: Scales<T>,
    /// The slopes of the scaled columns, padded.
    pub iterate: Aligned<T>,
    /// The mean of the iterates; empty without averaging.
    pub average: Aligned<T>,
    /// AdaGrad's sums of squared gradients; empty for the other methods.
    pub gradients: Aligned<T>,
    pub level: Level,
    /// The reported slopes in the columns' own units; empty without rescaling.
    slopes: Aligned<T>,
    /// The latest row as the method sees it, padded with zeros.
    pub z: Aligned<T>,
    /// Room for this row and the one before, where they cannot be borrowed.
    copies: Aligned<T>,
}

/// What differs between methods in the loop.
pub(super) trait Stepper<T: Element> {
    /// Learns the row `x`, whose deviations have the weight `scale`. It may move the iterate, and
    /// returns the multiple of `z` that the next sweep is to add.
    fn step(&mut self, state: &mut State<T>, x: &[T], scale: f64, row: Measured) -> f64;

    /// May learn the next rows by a quicker way, which must give the same bits.
    fn run_ahead(&self, _: &mut State<T>, _: &mut Cursor<'_, '_, T>) {}
}

/// How far a batch has got.
pub(super) struct Cursor<'a, 'b, T> {
    pub batch: Batch<'a>,
    pub predictions: Option<&'b mut [f64]>,
    pub index: usize,
    /// The row before `index`, if it lies in the batch, and what it has yet to do.
    pub previous: Option<&'a [T]>,
    pub pending: Pending<T>,
}

impl<T: Element> State<T> {
    pub fn new(
        columns: usize,
        options: &StepOptions,
        schedule: Schedule,
        adapts: bool,
    ) -> Result<Self> {
        let step_sizes = StepSizes::new(options, schedule)?.damped_for(columns);
        let length = padded::<T>(columns);
        let mut state = Self {
            centre: Centre::new(columns, Totals::new(1, options.fit_intercept, 1.0)?)?,
            step_sizes,
            scales: Scales::new(columns, options.rescale)?,
            iterate: Aligned::zeros(length)?,
            average: Aligned::zeros(if step_sizes.average_after.is_some() { length } else { 0 })?,
            gradients: Aligned::zeros(if adapts { length } else { 0 })?,
            level: options.level,
            slopes: Aligned::default(),
            z: Aligned::default(),
            copies: Aligned::default(),
        };
        state.make_scratch().map(|()| state)
    }

    fn make_scratch(&mut self) -> Result<()> {
        self.slopes = Aligned::zeros(self.scales.factors.len())?;
        self.z = Aligned::zeros(self.iterate.len())?;
        self.copies = Aligned::zeros(2 * self.iterate.len())?;
        self.update_slopes();
        Ok(())
    }

    /// The vectors that a sweep moves, and beside them the counts that a row adds to.
    #[inline(always)]
    pub fn parts(&mut self) -> (Columns<'_, T>, &mut Totals, &mut StepSizes) {
        let columns = Columns {
            iterate: &mut self.iterate,
            average: &mut self.average,
            origin: &self.centre.origin,
            offset: &mut self.centre.offset,
            scales: &self.scales.factors,
            squares: &mut self.scales.recent,
            gradients: &mut self.gradients,
        };
        (columns, &mut self.centre.totals, &mut self.step_sizes)
    }

    fn sweep(&mut self, previous: &[T], pending: Pending<T>, x: &[T]) -> Sums<T> {
        descent::sweep(self.level, self.parts().0, previous, pending, x)
    }

    /// Writes the row `x` to `out` as the method sees it.
    pub fn standardise_into(&mut self, x: &[T], scale: f64, out: &mut [T]) {
        descent::standardise(self.level, self.parts().0, x, T::from_f64(scale), out);
    }

    /// Writes the row `x` to [`z`](Self::z).
    pub fn standardise(&mut self, x: &[T], scale: f64) {
        let mut z = std::mem::take(&mut self.z);
        self.standardise_into(x, scale, &mut z);
        self.z = z;
    }

    /// Learns a batch whose shape has been checked.
    pub fn learn(
        &mut self,
        stepper: &mut dyn Stepper<T>,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let mut copies = std::mem::take(&mut self.copies);
        let result =
            batch.for_each_contiguous::<T>(self.level, predictions, |&batch, predictions| {
                let pending = Pending::default();
                let cursor = Cursor { batch, predictions, index: 0, previous: None, pending };
                self.learn_rows(stepper, cursor, &mut copies)
            });
        self.copies = copies;
        self.update_slopes();
        result
    }

    /// Each sweep applies the row before while it measures its own, so the last row needs one more.
    fn learn_rows(
        &mut self,
        stepper: &mut dyn Stepper<T>,
        mut at: Cursor<'_, '_, T>,
        copies: &mut [T],
    ) -> Result<()> {
        let (rows, p) = (at.batch.rows, self.centre.columns);
        let (spare, copy) = copies.split_at_mut(copies.len() / 2);
        // With nothing pending, the first sweep reads `spare`, which must only be finite.
        let (mut spare, mut copy) = (&mut spare[..p], &mut copy[..p]);
        let mut result = Ok(());
        while at.index < rows.len() {
            let in_place = rows.borrow::<T>(at.index);
            if in_place.is_none() {
                result = rows.copy_row(at.index, copy);
                if result.is_err() {
                    break;
                }
            }
            let x = in_place.unwrap_or(copy);
            let sums = self.sweep(at.previous.unwrap_or(spare), at.pending, x);
            let prediction = self.centre.totals.target_mean(0) + sums.average_dot.to_f64();
            let accepted = self.accept(stepper, &at.batch, at.index, x, sums);
            at.advance(prediction, in_place, accepted.inspect_err(|_| copy.fill(T::ZERO))?);
            std::mem::swap(&mut spare, &mut copy);
            if in_place.is_some() && at.index < rows.len() {
                stepper.run_ahead(self, &mut at);
            }
        }
        let last = at.previous.unwrap_or(spare);
        self.sweep(last, at.pending, last);
        result
    }

    /// Checks and learns a row that has been measured. An error changes nothing.
    fn accept(
        &mut self,
        stepper: &mut dyn Stepper<T>,
        batch: &Batch<'_>,
        index: usize,
        x: &[T],
        sums: Sums<T>,
    ) -> Result<Pending<T>> {
        let (targets, weight) = batch.labels::<T>(index, 1)?;
        if weight == 0.0 || self.centre.totals.needs_origin() {
            return self.pass_over(batch, index, x).map(|()| Pending::default());
        }
        if !is_safe::<T>(weight) {
            return Err(Fault::Weight(weight).at(index));
        }
        let increment = self.centre.totals.increment(weight);
        let scale = increment.scale;
        let mut row = measured(sums, self.centre.totals.target_deviation(0, targets[0]), scale);
        if self.scales.validity.covers(row.norm, self.step_sizes.rows) {
            self.step_sizes.admit::<T>(row, &batch.rows, index)?;
        } else {
            row = self.rescale(&batch.rows, index, x, scale, row)?;
        }
        self.step_sizes.count(row);
        self.centre.totals.accept(targets, increment);
        let step = stepper.step(self, x, scale, row);
        Ok(pending(step, row, increment, &self.step_sizes))
    }

    /// Checks a row that takes no step: it has no weight, or it only sets the means.
    #[cold]
    fn pass_over(&mut self, batch: &Batch<'_>, index: usize, x: &[T]) -> Result<()> {
        let (targets, weight) = batch.labels::<T>(index, 1)?;
        self.check_row(&batch.rows, index, x, 1.0)?;
        if weight > 0.0 {
            self.centre.accept(self.level, x, x, targets, self.centre.totals.increment(weight));
        }
        Ok(())
    }

    /// Leaves the weighted deviations of `x` in `z`, if they are finite and not huge.
    pub fn check_row(&mut self, rows: &Rows<'_>, index: usize, x: &[T], scale: f64) -> Result<()> {
        let norm = self.centre.scaled_row(self.level, x, scale, &mut self.z);
        norm.map(|_| ()).ok_or_else(|| rows.blame(index))
    }

    /// Admits a row that the scales do not suit, refreshes them, and measures it again.
    #[cold]
    fn rescale(
        &mut self,
        rows: &Rows<'_>,
        index: usize,
        x: &[T],
        scale: f64,
        row: Measured,
    ) -> Result<Measured> {
        self.check_row(rows, index, x, scale)?;
        if !self.scales.in_use {
            return Err(rows.blame(index));
        }
        // Under scales that include the row, no z² exceeds the count of rows.
        let norm = row.norm.min(x.len() as f64 * (self.step_sizes.rows + 1) as f64);
        self.step_sizes.admit::<T>(Measured { norm, ..row }, rows, index)?;
        let next = &self.z[..x.len()];
        let bound = (self.step_sizes.damping == 1.0).then(|| self.step_sizes.slope_bound(row));
        let points = [&mut self.iterate[..], &mut self.average[..]];
        self.scales.refresh(&self.centre, next, self.step_sizes.rows, bound, points);
        let sums = self.sweep(x, Pending::default(), x);
        Ok(Measured { target: row.target, ..measured(sums, 0.0, scale) })
    }

    /// Brings the reported slopes up to date.
    pub fn update_slopes(&mut self) {
        let point = if self.average.is_empty() { &self.iterate } else { &self.average };
        descent::multiply(self.level, point, &self.scales.factors, &mut self.slopes);
    }

    pub fn slopes(&self) -> &[T] {
        let reported = [&self.slopes, &self.average].into_iter().find(|point| !point.is_empty());
        reported.unwrap_or(&self.iterate)
    }

    pub fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (level, threads, slopes) = (self.level, Threads::new(1)?, self.slopes());
        Predictor { level, threads, centre: &self.centre, slopes, stride: 0 }
            .predict_into(rows, predictions)
    }

    pub fn coefficients(&self) -> Coefficients {
        self.centre.coefficients(self.slopes(), 0)
    }

    pub fn reset(&mut self) {
        self.centre.reset();
        self.step_sizes.reset();
        self.scales.reset();
        for point in [&mut self.iterate, &mut self.average, &mut self.gradients, &mut self.slopes] {
            point.fill(T::ZERO);
        }
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        check_start::<T>(slopes, self.centre.columns)?;
        self.reset();
        for (out, scaled) in self.iterate.iter_mut().zip(self.scales.scaled(slopes)) {
            *out = T::from_f64(scaled);
        }
        let averaged = self.average.len();
        self.average.copy_from_slice(&self.iterate[..averaged]);
        self.update_slopes();
        Ok(())
    }

    /// A copy with more columns, which have been 0 so far.
    pub fn widened(&self, columns: usize, adapts: bool) -> Result<Self> {
        let (centre, length) = (self.centre.widened(columns)?, padded::<T>(columns));
        let averages = usize::from(self.step_sizes.average_after.is_some());
        let mut wider = Self {
            centre,
            step_sizes: self.step_sizes.damped_for(columns),
            scales: self.scales.widened(columns)?,
            iterate: self.iterate.widened(1, self.iterate.len(), length)?,
            average: self.average.widened(averages, self.iterate.len(), length)?,
            gradients: self.gradients.widened(adapts.into(), self.iterate.len(), length)?,
            level: self.level,
            slopes: Aligned::default(),
            z: Aligned::default(),
            copies: Aligned::default(),
        };
        wider.make_scratch().map(|()| wider)
    }
}

impl<'a, T> Cursor<'a, '_, T> {
    /// Moves past a row that has been accepted.
    #[inline(always)]
    pub fn advance(&mut self, prediction: f64, row: Option<&'a [T]>, pending: Pending<T>) {
        if let Some(predictions) = &mut self.predictions {
            predictions[self.index] = prediction;
        }
        (self.index, self.previous, self.pending) = (self.index + 1, row, pending);
    }
}

/// What the row just counted leaves to the next sweep, if it steps by `step · z`.
#[inline(always)]
pub(super) fn pending<T: Real>(
    step: f64,
    row: Measured,
    increment: Increment,
    step_sizes: &StepSizes,
) -> Pending<T> {
    let share = if step_sizes.average_after.is_some() {
        1.0 / step_sizes.averaged_rows() as f64
    } else {
        0.0
    };
    Pending {
        step: T::from_f64(step * increment.scale),
        share: T::from_f64(share),
        gain: T::from_f64(increment.gain * increment.scale),
        scale: T::from_f64(increment.scale),
        pull: T::from_f64(row.residual() * increment.scale),
    }
}

#[inline(always)]
pub(super) fn measured<T: Real>(sums: Sums<T>, target_deviation: f64, scale: f64) -> Measured {
    Measured {
        target: scale * target_deviation,
        fitted: scale * sums.dot.to_f64(),
        norm: scale * scale * sums.norm.to_f64(),
        reach: scale * scale * sums.reach.to_f64(),
    }
}
