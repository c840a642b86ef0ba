//! The loop over rows: one sweep, one small solve, and a step left for the next sweep.

use faer::MatRef;
use ksgd_kernels::reduced::fused::{self, Measured};
use ksgd_kernels::reduced::system;
use ksgd_kernels::{blas, dispatch};

use super::ReducedKernel;
use super::state::{Scratch, State};
use super::tight_loop::{Job, Stop};
use crate::rows::is_safe;
use crate::{Batch, Element, Fault, Result};

/// Under forgetting, numbers that fade towards the subnormal range are zeroed this often.
pub(super) const SCRUB_ROWS: u64 = 64;

pub(super) struct RowLoop<'a, T: Element> {
    pub state: &'a mut State<T>,
    pub scratch: &'a mut Scratch<T>,
}

/// Why a row was turned down.
pub(super) enum Refusal {
    Values,
    Diverged,
}

struct Row<'a, T> {
    x: &'a [T],
    y: &'a [f64],
    weight: f64,
    predictions: Option<&'a mut [f64]>,
}

dispatch! {
    /// Applies the scratch's step to one target, and clears it. The means move with the first target.
    fn catch_up<'a, T>(simd, state: &'a mut State<T>, scratch: &'a mut Scratch<T>, target: usize) where T: Element {
        if scratch.step.iter().any(|&share| share != T::ZERO) {
            let (window, covariance, slopes) = state.step_parts();
            fused::take_step(simd, window, covariance, &scratch.step, &mut slopes[target * scratch.stride..]);
            scratch.step.fill(T::ZERO);
        }
        if target == 0 && scratch.gain != T::ZERO {
            let newest = &state.ring[state.newest() * scratch.stride..][..state.centre.offset.len()];
            blas::axpy_in_line(simd, std::mem::take(&mut scratch.gain), newest, &mut state.centre.offset);
        }
    }
}

impl<T: Element> RowLoop<'_, T> {
    /// `converted` has room for one row that is not already a slice of `T`.
    pub fn learn(
        mut self,
        batch: &Batch<'_>,
        converted: &mut [T],
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let level = self.state.options.level;
        let outcome = batch.for_each_contiguous::<T>(level, predictions, |batch, predictions| {
            self.learn_rows(batch, converted, predictions)
        });
        self.apply_pending();
        outcome
    }

    fn learn_rows(
        &mut self,
        batch: &Batch<'_>,
        converted: &mut [T],
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let targets = self.state.options.targets;
        let is_tight = |rows: &MatRef<'_, T>| rows.col_stride() == 1 && self.suits_tight_loop();
        let tight = T::unwrap(batch.rows).filter(is_tight);
        let mut index = 0;
        while index < batch.rows.len() {
            let mut swept = None;
            if let Some(rows) = tight
                && self.state.owes_fold
            {
                let predictions = predictions.as_deref_mut();
                Stop { row: index, swept } =
                    self.tight_loop(&mut Job { batch, rows, from: index, predictions });
                if index == batch.rows.len() {
                    break;
                }
            }
            let (y, weight) = batch.labels::<T>(index, targets)?;
            let x = batch.rows.dense_row(index, converted)?;
            let predictions =
                predictions.as_mut().map(|out| &mut out[index * targets..][..targets]);
            let row = Row { x, y, weight, predictions };
            let outcome = if weight == 0.0 || self.state.centre.totals.needs_origin() {
                self.take_without_step(row)
            } else {
                self.learn_row(row, swept)
            };
            match outcome {
                Ok(()) => index += 1,
                Err(Refusal::Values) => return Err(batch.rows.blame(index)),
                Err(Refusal::Diverged) => return Err(Fault::Diverged.at(index)),
            }
        }
        Ok(())
    }

    /// `swept` is given if the tight loop has swept the row and found it out of the ordinary.
    #[inline(always)]
    fn learn_row(&mut self, row: Row<'_, T>, swept: Option<Measured>) -> Result<(), Refusal> {
        let increment = self.state.centre.totals.increment(row.weight);
        let effective_rows = self.state.effective_rows * self.state.options.forgetting + 1.0;
        let measured = swept.unwrap_or_else(|| self.sweep(row.x, increment.scale, effective_rows));
        let state = &mut *self.state;
        state.oldest = if state.oldest == state.options.memory { 0 } else { state.oldest + 1 };

        let mut outcome = self.find_residuals(row.x, row.y, measured.dot, increment.scale);
        if outcome.is_ok() && (swept.is_some() || measured.rising || !self.quick_step()) {
            outcome = self.slow_step(measured.rising.then_some(effective_rows));
        }
        if outcome.is_err() {
            self.withdraw();
            return outcome;
        }

        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let totals = &mut state.centre.totals;
        for (target, out) in row.predictions.into_iter().flatten().enumerate() {
            *out = totals.target_mean(target) + scratch.targets[target].dot;
        }
        for (history, residual) in state.histories.iter_mut().zip(&scratch.targets) {
            *history = residual.history;
        }
        totals.accept(row.y, increment);
        scratch.gain = T::from_f64(increment.gain);
        (state.owes_fold, state.effective_rows) = (true, effective_rows);
        if totals.forgetting < 1.0 && totals.rows.is_multiple_of(SCRUB_ROWS) {
            self.scrub();
        }
        Ok(())
    }

    #[inline(always)]
    fn find_residuals(
        &mut self,
        x: &[T],
        y: &[f64],
        first_dot: f64,
        scale: f64,
    ) -> Result<(), Refusal> {
        let (state, scratch) = (&*self.state, &mut *self.scratch);
        for (target, &y) in y.iter().enumerate() {
            let dot = match target {
                0 => first_dot,
                _ => state.centre.dot(
                    state.options.level,
                    x,
                    &state.slopes[target * scratch.stride..],
                ),
            };
            let deviation = state.centre.totals.target_deviation(target, y);
            match scratch.rule.residual::<T>(
                state.histories[target],
                state.centre.totals.rows,
                dot,
                deviation,
                scale,
            ) {
                Some(residual) => scratch.targets[target] = residual,
                None if self.is_usable(x) => return Err(Refusal::Diverged),
                None => return Err(Refusal::Values),
            }
        }
        Ok(())
    }

    /// The usual step. Returns `false`, with nothing changed, if it would not be accurate.
    #[inline(always)]
    fn quick_step(&mut self) -> bool {
        let (options, scratch) = (&self.state.options, &mut *self.scratch);
        if options.kernel == ReducedKernel::TwoLoop {
            return self.two_loop_step();
        }
        let gram = &mut *scratch.panels[0].gram;
        if !(is_safe::<T>(system::last_entry(gram, scratch.noise.len()))
            && system::solve_last_clobber(
                options.level,
                gram,
                &scratch.noise,
                &mut scratch.solution,
                T::ZERO,
            ))
        {
            return false;
        }
        for target in (0..options.targets).rev() {
            let scratch = &mut *self.scratch;
            let size = scratch.targets[target].push;
            scratch
                .step
                .iter_mut()
                .zip(&scratch.solution)
                .for_each(|(step, w)| *step = T::from_f64(size * w));
            self.take_step_unless_first(target);
        }
        true
    }

    /// Takes a refused row out of the ring. Its sweep has finished all earlier rows.
    #[cold]
    fn withdraw(&mut self) {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        state.oldest = state.newest();
        state.ring[state.oldest * scratch.stride..][..scratch.stride].fill(T::ZERO);
        state.owes_fold = false;
        scratch.step.fill(T::ZERO);
        scratch.gain = T::ZERO;
    }

    /// A row of weight 0, or the first row, which centred on itself is all zeros.
    #[cold]
    fn take_without_step(&mut self, row: Row<'_, T>) -> Result<(), Refusal> {
        self.apply_pending();
        let (level, stride) = (self.state.options.level, self.scratch.stride);
        if !self.is_usable(row.x) {
            return Err(Refusal::Values);
        }
        let state = &mut *self.state;
        for (target, out) in row.predictions.into_iter().flatten().enumerate() {
            *out = state.centre.predict(level, row.x, target, &state.slopes[target * stride..]);
            if !out.is_finite() {
                return Err(Refusal::Values);
            }
        }
        if row.weight > 0.0 {
            let increment = state.centre.totals.increment(row.weight);
            state.centre.accept(level, row.x, &[], row.y, increment);
            state.effective_rows = 1.0;
        }
        Ok(())
    }

    #[cold]
    fn is_usable(&self, x: &[T]) -> bool {
        is_safe::<T>(blas::dot(self.state.options.level, x, x).to_f64())
    }

    /// The first target must come last: its step waits for the next sweep.
    #[inline(always)]
    pub fn take_step_unless_first(&mut self, target: usize) {
        if target > 0 {
            catch_up(self.state.options.level, self.state, self.scratch, target);
        }
    }

    /// Does what reads need of the waiting work. The next sweep would have given the same bits.
    #[inline(always)]
    pub fn apply_pending(&mut self) {
        catch_up(self.state.options.level, self.state, self.scratch, 0);
    }

    #[cold]
    fn scrub(&mut self) {
        self.apply_pending();
        let state = &mut *self.state;
        let tiny = T::from_f64(T::TINY);
        for vector in [&mut state.slopes, &mut state.squares, &mut state.centre.offset] {
            for value in vector.iter_mut() {
                *value = if *value < tiny && *value > -tiny { T::ZERO } else { *value };
            }
        }
    }
}
