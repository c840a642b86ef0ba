//! The usual rows of a model with `memory = 1`, in one loop with all its state in registers.
//!
//! On narrow rows the general loop spends more on calls and bookkeeping than on arithmetic. This
//! one hands any row that is out of the ordinary back to it.

use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Order};
use ksgd_kernels::reduced::{Stored, system};
use ksgd_kernels::{Vector, dispatch};

use super::ReducedKernel;
use super::learn::{Learner, SCRUB_ROWS};
use super::slow_step::prior_trigger;
use super::state::{Scratch, State};
use crate::rows::is_safe;
use crate::{Batch, Element};

/// The first row that was not learned, and its sweep if it has had one.
pub(super) struct Stop {
    pub row: usize,
    pub swept: Option<Measured>,
}

impl<T: Element> Learner<'_, T> {
    pub fn suits_tight_loop(&self) -> bool {
        let options = &self.state.options;
        (options.memory, options.targets, options.kernel) == (1, 1, ReducedKernel::Fused)
            && self.scratch.panels.len() == 1
    }
}

pub(super) fn learn<T: Element>(
    learner: &mut Learner<'_, T>,
    batch: &Batch<'_>,
    from: usize,
    converted: &mut [T],
    predictions: Option<&mut [f64]>,
) -> Stop {
    let (state, scratch) = (&mut *learner.state, &mut *learner.scratch);
    let options = &state.options;
    if options.fit_intercept || options.is_scaled() || options.forgetting < 1.0 {
        run::<T, false>(options.level, state, scratch, batch, from, converted, predictions)
    } else {
        run::<T, true>(options.level, state, scratch, batch, from, converted, predictions)
    }
}

dispatch! {
    fn run<'a, T, const PLAIN: bool>(
        simd,
        state: &'a mut State<T>,
        scratch: &'a mut Scratch<T>,
        batch: &'a Batch<'a>,
        from: usize,
        converted: &'a mut [T],
        predictions: Option<&'a mut [f64]>,
    ) -> Stop where T: Element {
        let (batch, options, mut predictions) = (*batch, state.options, predictions);
        let columns = state.centre.columns;
        let length = columns.next_multiple_of(Vector::<T, S>::LANES);
        let (slopes, inverse) = (&mut state.slopes[..length], &mut state.inverse[..length]);
        let (origin, offset) = (&*state.centre.origin, &mut *state.centre.offset);
        let (squares, prior) = (&mut *state.squares, &*state.prior);
        let (first, second) = state.ring.split_at_mut(scratch.stride);
        let (mut slot, mut other) = if state.oldest == 0 { (first, second) } else { (second, first) };
        let totals = &mut state.centre.totals;
        let (fold, pace, noise) = (scratch.fold, scratch.pace, [scratch.noise[0], scratch.noise[1]]);
        let (mut step, mut gain) = ([scratch.step[0], scratch.step[1]], scratch.gain);
        let (mut history, mut effective_rows) = (state.histories[0], state.effective_rows);

        let mut expected = (1.0, totals.increment(1.0));
        let (mut row, mut swept) = (from, None);
        while row < batch.rows.len() {
            let Ok((y, weight)) = batch.labels::<T>(row, 1) else { break };
            let Ok(x) = batch.rows.dense_row(row, converted) else { break };
            let scrub_is_due = !PLAIN && options.forgetting < 1.0 && (totals.rows + 1).is_multiple_of(SCRUB_ROWS);
            if weight == 0.0 || scrub_is_due {
                break;
            }
            let increment = if weight == expected.0 { expected.1 } else { totals.increment(weight) };
            // Begun a row early, its division and square root are done by the time they are needed.
            expected = (weight, totals.increment_after(increment.weight, weight));
            let with_this_row = effective_rows * options.forgetting + 1.0;
            let mut part = fused::State {
                slopes,
                inverse,
                slot,
                stored: Stored::one(other),
                means: if options.fit_intercept { Some((origin, offset)) } else { None },
                spread: if options.is_scaled() { Some((squares, prior)) } else { None },
            };
            let pending = options.pending(&step, gain, fold, state.owes_fold || row > from);
            let prior_per_square = prior_trigger(columns, with_this_row);
            let (scale, order) = (T::from_f64(increment.scale), Order::for_row::<T>(totals.rows, columns));
            let new = NewRow { x: &x[..columns], scale, prior_per_square, order };
            let (mut gram, mut w) = ([0.0; system::length(2)], [0.0; 2]);
            let measured = fused::sweep_untiled::<T, S, 2, PLAIN>(simd, &mut part, pending, new, &mut gram);

            let sound = is_safe::<T>(system::last_entry(&gram, 2))
                && system::solve_last_clobber::<T, S>(simd, &mut gram, &noise, &mut w);
            let miss = pace.miss::<T>(history, totals.rows, measured.dot, totals.target_deviation(0, y[0]), increment.scale);
            let Some(miss) = miss.filter(|_| sound && !measured.rising) else {
                swept = Some(measured);
                break;
            };
            if let Some(predictions) = &mut predictions {
                predictions[row] = totals.target_mean(0) + miss.dot;
            }
            step = [T::from_f64(w[0] * miss.push), T::from_f64(w[1] * miss.push)];
            totals.accept(y, increment);
            (gain, history, effective_rows) = (T::from_f64(increment.gain), miss.history, with_this_row);
            (slot, other, row) = (other, slot, row + 1);
        }

        scratch.step.copy_from_slice(&step);
        (scratch.gain, state.histories[0], state.effective_rows) = (gain, history, effective_rows);
        state.oldest = (state.oldest + row - from) % 2;
        state.owes_fold |= row > from;
        Stop { row, swept }
    }
}
