//! The usual rows of a model with `memory` 0 or 1, in one loop with all its state in registers.
//!
//! On narrow rows the general loop spends more on calls and bookkeeping than on arithmetic. This
//! one hands any row that is out of the ordinary back to it.

use faer::MatRef;
use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Order, Pending};
use ksgd_kernels::reduced::{Stored, system};
use ksgd_kernels::{Vector, dispatch, padded, prefetch};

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

/// The rows of a batch from `from` on. It is lent, since copying fields that were just written
/// stalls the processor, and that shows when rows come one at a time.
pub(super) struct Job<'a, T> {
    pub batch: &'a Batch<'a>,
    pub from: usize,
    pub converted: &'a mut [T],
    pub predictions: Option<&'a mut [f64]>,
}

impl<T: Element> Learner<'_, T> {
    pub fn suits_tight_loop(&self) -> bool {
        let options = &self.state.options;
        (options.targets, options.kernel, self.scratch.panels.len()) == (1, ReducedKernel::Fused, 1)
            && options.memory <= 1
    }

    /// The previous row must still owe its fold.
    pub fn tight_loop(&mut self, job: &mut Job<'_, T>) -> Stop {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let options = &state.options;
        let is_default = options.fit_intercept && options.is_scaled();
        let is_plain = !options.fit_intercept && !options.is_scaled();
        let can_hold =
            job.batch.weights.is_none() && job.batch.rows.borrow::<T>(job.from).is_some();
        let bytes = if can_hold { padded::<T>(state.centre.columns) * size_of::<T>() } else { 0 };
        let run = match (options.memory, options.forgetting == 1.0) {
            (0, true) if is_plain => run::<T, 1, true, false, 0>,
            (0, _) => run::<T, 1, false, true, 0>,
            (_, true) if is_plain => run::<T, 2, true, false, 0>,
            (_, true) if is_default && bytes == 64 => run::<T, 2, false, false, 64>,
            (_, true) if is_default && bytes == 128 => run::<T, 2, false, false, 128>,
            (_, true) if is_default => run::<T, 2, false, false, 0>,
            _ => run::<T, 2, false, true, 0>,
        };
        run(options.level, state, scratch, job)
    }
}

/// Room for the widest row that is held in registers.
type Held<T> = [T; 32];

/// `vector` itself, or its first `held` numbers in a copy that the compiler can keep in registers.
#[inline(always)]
fn hold<'a, T: Copy>(vector: &'a mut [T], copy: &'a mut Held<T>, held: usize) -> &'a mut [T] {
    if held == 0 {
        return vector;
    }
    copy[..held].copy_from_slice(&vector[..held]);
    &mut copy[..held]
}

dispatch! {
    /// The window has `ROWS` rows. With neither `PLAIN` nor `GENERAL`, the model has an intercept
    /// and a scaled prior, and does not forget. If `BYTES` is not 0, the rows are
    /// unweighted slices of `T`, and the state is held in registers of that many bytes a vector.
    fn run<'a, 'b, T, const ROWS: usize, const PLAIN: bool, const GENERAL: bool, const BYTES: usize>(
        simd,
        state: &'a mut State<T>,
        scratch: &'a mut Scratch<T>,
        job: &'a mut Job<'b, T>,
    ) -> Stop where T: Element {
        let (batch, from, converted) = (job.batch, job.from, &mut *job.converted);
        let mut predictions = job.predictions.as_deref_mut();
        let (options, columns) = (&state.options, state.centre.columns);
        let batch = Batch { weights: batch.weights.filter(|_| BYTES == 0), ..*batch };
        let (centred, scaled, forgetting) = match GENERAL {
            true => (options.fit_intercept, options.is_scaled(), options.forgetting),
            false => (!PLAIN, !PLAIN, 1.0),
        };
        let (first, second) = state.ring.split_at_mut(scratch.stride);
        let (oldest, newest) = if state.oldest == 0 { (first, second) } else { (second, first) };

        let (held, mut copies) = (BYTES / size_of::<T>(), [[T::ZERO; 32]; 10]);
        let [c0, c1, c2, c3, c4, c5, c6, c7, held_row, folded] = &mut copies;
        let (slopes, inverse) = (hold(&mut state.slopes, c0, held), hold(&mut state.inverse, c1, held));
        let (origin, offset) = (hold(&mut state.centre.origin, c2, held), hold(&mut state.centre.offset, c3, held));
        let (squares, prior) = (hold(&mut state.squares, c4, held), hold(&mut state.prior, c5, held));
        let (mut slot, mut other) = (hold(oldest, c6, held), hold(newest, c7, held));

        let matrix = T::unwrap(batch.rows).and_then(MatRef::try_as_row_major);
        // This lets the compiler drop the loop's tests of the layout.
        assert!(held == 0 || matrix.is_some_and(|matrix| matrix.ncols() == columns) && padded::<T>(columns) == held);

        let (mut totals, mut gain) = (state.centre.totals.first(centred, forgetting), scratch.gain);
        let (fold, keep, pace) = (scratch.fold, T::from_f64(forgetting), scratch.pace);
        let noise: [f64; ROWS] = std::array::from_fn(|i| scratch.noise[i]);
        let mut step: [T; ROWS] = std::array::from_fn(|i| scratch.step[i]);
        let (mut history, mut effective_rows) = (state.histories[0], state.effective_rows);

        let folded = &mut folded[..held];
        folded.copy_from_slice(&inverse[..held]);
        fused::fold_early(simd, slot, fold, folded);

        let mut expected = (1.0, totals.increment(1.0));
        let (mut row, mut swept) = (from, None);
        while row < batch.rows.len() {
            let Ok((y, weight)) = batch.labels::<T>(row, 1) else { break };
            if weight == 0.0 || forgetting < 1.0 && (totals.rows + 1).is_multiple_of(SCRUB_ROWS) {
                break;
            }
            let increment = if weight == expected.0 { expected.1 } else { totals.increment(weight) };
            // Begun a row early, its division and square root are done by the time they are needed.
            expected = (weight, totals.increment_after(increment.weight, weight));
            let with_this_row = effective_rows * forgetting + 1.0;
            let (x, order) = if held == 0 {
                let Ok(x) = batch.rows.dense_row(row, converted) else { break };
                (&x[..columns], Order::for_row::<T>(totals.rows, columns))
            } else {
                let Some(x) = matrix.map(|matrix| matrix.row(row).as_slice()) else { break };
                prefetch(x.as_ptr().wrapping_byte_add(2048));
                for register in 0..held / Vector::<T, S>::LANES {
                    let start = register * Vector::<T, S>::LANES;
                    let is_whole = start + padded::<T>(1) < held;
                    let values = if is_whole { Vector::load(simd, x, register) } else { Vector::load_up_to(simd, &x[start.min(columns)..]) };
                    values.store(held_row, register);
                }
                (&held_row[..held], Order::Ascending)
            };
            let mut part = fused::State {
                slopes,
                inverse,
                slot,
                stored: Stored::one(other),
                means: if centred { Some((origin, offset)) } else { None },
                spread: if scaled { Some((squares, prior)) } else { None },
            };
            let pending = Pending { step: &step, gain, count: T::ONE, fold, keep };
            let (scale, prior_per_square) = (T::from_f64(increment.scale), prior_trigger(columns, with_this_row));
            let new = NewRow { x, scale, prior_per_square, order };
            let (mut gram, mut w) = ([0.0; system::length(2)], [0.0; ROWS]);
            let early = (held > 0).then_some(&*folded);
            let measured = fused::sweep_untiled::<T, S, ROWS, PLAIN, GENERAL>(simd, &mut part, pending, new, early, &mut gram);
            fused::fold_early(simd, other, fold, folded);

            let sound = is_safe::<T>(system::last_entry(&gram, ROWS))
                && system::solve_last_in_line::<T, S>(simd, &mut gram, &noise, &mut w);
            let miss = pace.miss::<T>(history, totals.rows, measured.dot, totals.target_deviation(0, y[0]), increment.scale);
            let Some(miss) = miss.filter(|_| sound && !measured.rising) else {
                swept = Some(measured);
                break;
            };
            if let Some(predictions) = &mut predictions {
                predictions[row] = totals.target_mean(0) + miss.dot;
            }
            step = w.map(|w| T::from_f64(w * miss.push));
            totals.accept(y, increment);
            (gain, history, effective_rows, row) = (T::from_f64(increment.gain), miss.history, with_this_row, row + 1);
            if held > 0 {
                slot.swap_with_slice(other);
            } else if ROWS == 2 {
                (slot, other) = (other, slot);
            }
        }

        if held > 0 {
            let (oldest, newest) = if (row - from) % 2 == 0 { (oldest, newest) } else { (newest, oldest) };
            let [slopes, inverse, _, offset, squares, _, slot, other, ..] = &copies;
            state.slopes[..held].copy_from_slice(&slopes[..held]);
            state.inverse[..held].copy_from_slice(&inverse[..held]);
            state.centre.offset[..held].copy_from_slice(&offset[..held]);
            state.squares[..held].copy_from_slice(&squares[..held]);
            oldest[..held].copy_from_slice(&slot[..held]);
            newest[..held].copy_from_slice(&other[..held]);
        }
        state.centre.totals.put_first(totals);
        scratch.step.copy_from_slice(&step);
        (scratch.gain, state.histories[0], state.effective_rows) = (gain, history, effective_rows);
        state.oldest = (state.oldest + row - from) % ROWS;
        Stop { row, swept }
    }
}
