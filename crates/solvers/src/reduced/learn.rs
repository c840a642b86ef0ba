//! The loop over rows: one sweep, one small solve, and a step left for the next sweep.

use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Pending};
use ksgd_kernels::reduced::{Stored, system};
use ksgd_kernels::{Simd, blas, dispatch, padded};

use super::ReducedKernel;
use super::state::{PANEL_COLUMNS, Scratch, State};
use crate::centre::Increment;
use crate::rows::is_safe;
use crate::threads::Threads;
use crate::{Batch, Element, Error, Fault, Result, Rows};

/// Under forgetting, numbers that fade towards the subnormal range are zeroed this often.
const SCRUB_ROWS: u64 = 64;

pub(super) struct Learner<'a, T: Element> {
    pub state: &'a mut State<T>,
    pub scratch: &'a mut Scratch<T>,
}

/// Why a row was turned down after its sweep.
pub(super) enum Refusal {
    Values,
    Diverged,
}

dispatch! {
    /// A window of `ROWS` rows is swept in line, since a call would cost as much as a narrow row.
    /// `ROWS = 0` takes any model.
    fn learn_rows<'a, T, const ROWS: usize, const PLAIN: bool>(
        simd,
        learner: Learner<'a, T>,
        batch: &'a Batch<'a>,
        converted: &'a mut [T],
        predictions: Option<&'a mut [f64]>,
    ) -> Result<()> where T: Element {
        let (mut learner, mut predictions) = (learner, predictions);
        let targets = if ROWS == 0 { learner.state.options.targets } else { 1 };
        for row in 0..batch.rows.len() {
            let (y, weight) = batch.labels::<T>(row, targets)?;
            let x = batch.rows.dense_row(row, converted)?;
            let out = predictions.as_mut().map(|out| &mut out[row * targets..][..targets]);
            let outcome = if weight == 0.0 || learner.state.centre.totals.needs_origin() {
                learner.take_without_step(x, y, weight, out)
            } else {
                learner.learn_row::<S, ROWS, PLAIN>(simd, x, y, weight, out)
            };
            if let Err(refusal) = outcome {
                return Err(explain(refusal, &batch.rows, row));
            }
        }
        Ok(())
    }
}

#[cold]
fn explain(refusal: Refusal, rows: &Rows<'_>, row: usize) -> Error {
    match refusal {
        Refusal::Values => rows.blame(row),
        Refusal::Diverged => Fault::Diverged.at(row),
    }
}

impl<T: Element> Learner<'_, T> {
    /// `converted` has room for one row that is not already a slice of `T`.
    pub fn learn(
        mut self,
        batch: &Batch<'_>,
        converted: &mut [T],
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let options = &self.state.options;
        batch.check_shape(self.state.centre.columns, options.targets, predictions.as_deref())?;
        let inlined = options.memory == 1
            && options.targets == 1
            && options.kernel == ReducedKernel::Fused
            && self.scratch.panels.len() == 1;
        let plain = !options.fit_intercept && !options.is_scaled() && options.forgetting == 1.0;
        let learn = match (inlined, plain) {
            (true, true) => learn_rows::<T, 2, true>,
            (true, false) => learn_rows::<T, 2, false>,
            (false, _) => learn_rows::<T, 0, false>,
        };
        let level = options.level;
        let learner = Learner { state: &mut *self.state, scratch: &mut *self.scratch };
        let outcome = learn(level, learner, batch, converted, predictions.map(|out| &mut *out));
        self.settle();
        outcome
    }

    #[inline(always)]
    fn learn_row<S: Simd, const ROWS: usize, const PLAIN: bool>(
        &mut self,
        simd: S,
        x: &[T],
        y: &[f64],
        weight: f64,
        out: Option<&mut [f64]>,
    ) -> Result<(), Refusal> {
        let increment = self.state.centre.totals.increment(weight);
        let effective_rows = self.state.effective_rows * self.state.options.forgetting + 1.0;
        let row = NewRow {
            x,
            scale: T::from_f64(increment.scale),
            prior_per_square: if PLAIN {
                T::ZERO
            } else {
                self.state.prior_trigger(effective_rows)
            },
        };
        let measured = self.sweep::<S, ROWS, PLAIN>(simd, row);
        let state = &mut *self.state;
        state.oldest = if state.oldest == state.options.memory { 0 } else { state.oldest + 1 };

        let mut outcome = self.find_residuals(x, y, measured.dot, increment.scale);
        if outcome.is_ok() && (measured.rising || !self.quick_step::<S, ROWS>(simd, y.len())) {
            outcome = self.slow_step(measured.rising.then_some(effective_rows));
        }
        match outcome {
            Ok(()) => self.accept(y, increment, effective_rows, out),
            Err(_) => self.withdraw(),
        }
        outcome
    }

    #[inline(always)]
    fn sweep<S: Simd, const ROWS: usize, const PLAIN: bool>(
        &mut self,
        simd: S,
        row: NewRow<'_, T>,
    ) -> Measured {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let options = &state.options;
        let (stored, slot) = Stored::split(&mut state.ring, scratch.stride, state.oldest);
        let centred = !PLAIN && options.fit_intercept;
        let mut columns = fused::State {
            slopes: &mut state.slopes,
            inverse: &mut state.inverse,
            slot,
            stored,
            means: if centred {
                Some((&state.centre.origin, &mut state.centre.offset))
            } else {
                None
            },
            spread: if !PLAIN && options.is_scaled() {
                Some((&mut state.squares, &state.prior))
            } else {
                None
            },
        };
        let pending = Pending {
            step: &scratch.step,
            gain: scratch.gain,
            count: if state.owes_fold { T::ONE } else { T::ZERO },
            fold: scratch.fold,
            keep: if state.owes_fold { T::from_f64(options.forgetting) } else { T::ONE },
        };
        match &mut scratch.panels[..] {
            [panel, ..] if ROWS > 0 => fused::sweep_untiled::<T, S, ROWS, PLAIN>(
                simd,
                &mut columns,
                pending,
                row,
                &mut panel.gram,
            ),
            _ if options.kernel == ReducedKernel::TwoLoop => {
                fused::advance(options.level, columns, pending, row)
            }
            [panel] => fused::sweep(
                options.level,
                columns,
                pending,
                row,
                &mut panel.gram,
                &mut panel.carried,
            ),
            panels => sweep_panels(options, columns, pending, row, panels),
        }
    }

    /// Fills the scratch's `dots` and `residuals`, and checks them.
    #[inline(always)]
    fn find_residuals(
        &mut self,
        x: &[T],
        y: &[f64],
        first_dot: f64,
        scale: f64,
    ) -> Result<(), Refusal> {
        let (state, scratch) = (&*self.state, &mut *self.scratch);
        let options = &state.options;
        // No coefficient of a step is larger than eta · residual / gamma.
        let reach = (options.eta / options.gamma).max(1.0);
        for (target, &y) in y.iter().enumerate() {
            let dot = match target {
                0 => first_dot,
                _ => state.centre.dot(options.level, x, &state.slopes[target * scratch.stride..]),
            };
            let deviation = state.centre.totals.target_deviation(target, y);
            let residual = scale * (deviation - dot);
            let sane = state.watchdogs[target].after(dot, deviation).is_some();
            if !(sane && is_safe::<T>((residual * reach).powi(2))) {
                return Err(if self.is_usable(x) { Refusal::Diverged } else { Refusal::Values });
            }
            (scratch.dots[target], scratch.residuals[target]) = (dot, residual);
            scratch.targets[target] = scale * deviation;
        }
        Ok(())
    }

    /// The usual step. Returns `false`, with nothing changed, if it would not be accurate.
    #[inline(always)]
    fn quick_step<S: Simd, const ROWS: usize>(&mut self, simd: S, targets: usize) -> bool {
        if ROWS == 0 && self.state.options.kernel == ReducedKernel::TwoLoop {
            return self.two_loop_step();
        }
        let scratch = &mut *self.scratch;
        let rows = if ROWS == 0 { scratch.noise.len() } else { ROWS };
        let gram = &mut *scratch.panels[0].gram;
        let sound = is_safe::<T>(gram[(rows - 1) * (system::stride(rows) + 1)])
            && system::factor::<T, S>(simd, gram, &scratch.noise[..rows])
            && system::solve_last::<T>(gram, &scratch.noise[..rows], &mut scratch.solution[..rows]);
        if !sound {
            return false;
        }
        // The first target comes last, and its step waits for the next sweep.
        for target in (0..targets).rev() {
            let scratch = &mut *self.scratch;
            let size = self.state.options.eta * scratch.residuals[target];
            for (step, w) in scratch.step[..rows].iter_mut().zip(&scratch.solution[..rows]) {
                *step = T::from_f64(size * w);
            }
            if target > 0 {
                self.take_step(target);
            }
        }
        true
    }

    #[inline(always)]
    fn accept(
        &mut self,
        y: &[f64],
        increment: Increment,
        effective_rows: f64,
        out: Option<&mut [f64]>,
    ) {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let totals = &mut state.centre.totals;
        for (target, out) in out.into_iter().flatten().enumerate() {
            *out = totals.target_mean(target) + scratch.dots[target];
        }
        for (target, &y) in y.iter().enumerate() {
            let watchdog = &mut state.watchdogs[target];
            *watchdog = watchdog
                .after(scratch.dots[target], totals.target_deviation(target, y))
                .unwrap_or(*watchdog);
        }
        totals.accept(y, increment);
        scratch.gain = T::from_f64(increment.gain);
        (state.owes_fold, state.effective_rows) = (true, effective_rows);
        if totals.forgetting < 1.0 && totals.rows.is_multiple_of(SCRUB_ROWS) {
            self.scrub();
        }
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
    #[inline(never)]
    fn take_without_step(
        &mut self,
        x: &[T],
        y: &[f64],
        weight: f64,
        out: Option<&mut [f64]>,
    ) -> Result<(), Refusal> {
        self.settle();
        let (level, stride) = (self.state.options.level, self.scratch.stride);
        for (target, prediction) in self.scratch.dots.iter_mut().enumerate() {
            *prediction =
                self.state.centre.predict(level, x, target, &self.state.slopes[target * stride..]);
        }
        if !(self.is_usable(x) && self.scratch.dots.iter().all(|prediction| prediction.is_finite()))
        {
            return Err(Refusal::Values);
        }
        if let Some(out) = out {
            out.copy_from_slice(&self.scratch.dots);
        }
        if weight > 0.0 {
            let increment = self.state.centre.totals.increment(weight);
            self.state.centre.accept(level, x, &[], y, increment);
            self.state.effective_rows = 1.0;
        }
        Ok(())
    }

    #[cold]
    fn is_usable(&self, x: &[T]) -> bool {
        is_safe::<T>(blas::dot(self.state.options.level, x, x).to_f64())
    }

    /// Applies the scratch's step to one target now, and clears it.
    #[inline(never)]
    pub fn take_step(&mut self, target: usize) {
        let level = self.state.options.level;
        let (window, inverse, slopes) = self.state.step_parts();
        fused::take_step(
            level,
            window,
            inverse,
            &self.scratch.step,
            &mut slopes[target * self.scratch.stride..],
        );
        self.scratch.step.fill(T::ZERO);
    }

    /// Does what reads need of the waiting work. The next sweep would have given the same bits.
    fn settle(&mut self) {
        if self.scratch.step.iter().any(|&share| share != T::ZERO) {
            self.take_step(0);
        }
        let gain = std::mem::take(&mut self.scratch.gain);
        if gain != T::ZERO {
            let state = &mut *self.state;
            let newest = &state.ring[state.newest() * self.scratch.stride..];
            let offset = &mut *state.centre.offset;
            blas::axpy(state.options.level, gain, &newest[..offset.len()], offset);
        }
    }

    #[inline(never)]
    fn scrub(&mut self) {
        self.settle();
        let state = &mut *self.state;
        let tiny = T::from_f64(T::TINY);
        for vector in [&mut state.slopes, &mut state.squares, &mut state.centre.offset] {
            vector.iter_mut().for_each(|value| {
                *value = if *value < tiny && *value > -tiny { T::ZERO } else { *value }
            });
        }
    }
}

#[inline(never)]
fn sweep_panels<T: Element>(
    options: &super::ReducedOptions,
    mut columns: fused::State<'_, T>,
    pending: Pending<'_, T>,
    row: NewRow<'_, T>,
    panels: &mut [super::state::Panel<T>],
) -> Measured {
    let parts = row.x.chunks(PANEL_COLUMNS).map(|x| (columns.split_off(padded::<T>(x.len())), x));
    Threads::saved(options.threads).for_each(
        parts.zip(panels.iter_mut()),
        |_, ((columns, x), panel)| {
            let row = NewRow { x, ..row };
            panel.measured = fused::sweep(
                options.level,
                columns,
                pending,
                row,
                &mut panel.gram,
                &mut panel.carried,
            );
        },
    );
    let [first, rest @ ..] = panels else { return Measured::default() };
    for panel in rest {
        first.measured += panel.measured;
        blas::axpy(options.level, 1.0, &panel.gram, &mut first.gram);
    }
    first.measured
}
