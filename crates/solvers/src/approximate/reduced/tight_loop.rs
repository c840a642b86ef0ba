//! The usual rows of a model with `memory` 0 or 1, in one loop.
//!
//! On narrow rows the general loop spends more on calls and bookkeeping than on arithmetic. This
//! one hands any row that is out of the ordinary back to it. The benchmarks at 10 and 16 columns time
//! each of its forms.

use faer::MatRef;
use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Pending};
use ksgd_kernels::reduced::{Stored, system};
use ksgd_kernels::{Vector, dispatch};

use super::ReducedKernel;
use super::learn::{RowLoop, SCRUB_ROWS};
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
    /// The batch's rows, each of which is contiguous.
    pub rows: MatRef<'a, T>,
    pub from: usize,
    pub predictions: Option<&'a mut [f64]>,
}

impl<T: Element> RowLoop<'_, T> {
    pub fn suits_tight_loop(&self) -> bool {
        let options = &self.state.options;
        (options.targets, options.kernel, self.scratch.panels.len()) == (1, ReducedKernel::Fused, 1)
            && options.memory <= 1
    }

    /// The previous row must still owe its fold.
    pub fn tight_loop(&mut self, job: &mut Job<'_, T>) -> Stop {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let options = &state.options;
        let forgets = options.forgetting != 1.0;
        let is_unscaled = job.batch.weights.is_none() && scratch.fold == T::ONE;
        let run = match (options.memory, options.fit_intercept, options.is_scaled()) {
            (0, false, false) if is_unscaled && !forgets => run::<T, 1, true, false>,
            (0, ..) => run::<T, 1, false, true>,
            (_, false, false) if is_unscaled && !forgets => run::<T, 2, true, false>,
            (_, true, true) if !forgets => run::<T, 2, false, false>,
            _ => run::<T, 2, false, true>,
        };
        run(options.level, state, scratch, job)
    }
}

dispatch! {
    /// The window has `ROWS` rows. `PLAIN` is the paper's form with `γ = 1` and no weights. With
    /// neither that nor `GENERAL`, the model has an intercept and a scaled prior, and does not forget.
    fn run<'a, 'b, T, const ROWS: usize, const PLAIN: bool, const GENERAL: bool>(
        simd,
        state: &'a mut State<T>,
        scratch: &'a mut Scratch<T>,
        job: &'a mut Job<'b, T>,
    ) -> Stop where T: Element {
        let (from, matrix) = (job.from, job.rows.try_as_row_major().expect("contiguous rows"));
        let batch = Batch { weights: job.batch.weights.filter(|_| !PLAIN), ..*job.batch };
        let mut predictions = job.predictions.as_deref_mut();
        let (options, columns) = (&state.options, matrix.ncols());
        let (centred, scaled, forgetting) = match GENERAL {
            true => (options.fit_intercept, options.is_scaled(), options.forgetting),
            false => (!PLAIN, !PLAIN, 1.0),
        };
        // Cut once, the slices need no check for each row.
        let length = columns.next_multiple_of(Vector::<T, S>::LANES);
        let (first, second) = state.ring.split_at_mut(scratch.stride);
        let (slot, other) = if state.oldest == 0 { (first, second) } else { (second, first) };
        let (mut slot, mut other) = (&mut slot[..length], &mut other[..(ROWS - 1) * length]);
        let (slopes, covariance) = (&mut state.slopes[..length], &mut state.covariance[..length]);
        let (means, spread) = (..usize::from(centred) * length, ..usize::from(scaled) * length);
        let (origin, offset) = (&state.centre.origin[means], &mut state.centre.offset[means]);
        let (squares, prior, varied) = (&mut state.squares[spread], &state.prior[spread], state.varied);

        let (mut totals, mut gain) = (state.centre.totals.first(centred, forgetting), scratch.gain);
        let (fold, factor) = (if PLAIN { T::ONE } else { scratch.fold }, T::from_f64(forgetting));
        let (rule, ahead) = (scratch.rule, fused::prefetch_distance::<T>(columns));
        let noise: [f64; ROWS] = *scratch.noise.first_chunk().expect("one for each row");
        let mut step: [T; ROWS] = *scratch.step.first_chunk().expect("one for each row");
        let (mut history, mut effective_rows) = (state.histories[0], state.effective_rows);

        let mut expected = (1.0, totals.increment(1.0));
        let (mut row, mut swept) = (from, None);
        while row < matrix.nrows() {
            let Ok((y, weight)) = batch.labels::<T>(row, 1) else { break };
            if weight == 0.0 || forgetting < 1.0 && (totals.rows + 1).is_multiple_of(SCRUB_ROWS) {
                break;
            }
            let increment = if centred && weight == expected.0 { expected.1 } else { totals.increment(weight) };
            // Begun a row early, its division and square root are done by the time they are needed.
            expected = (weight, totals.increment_after(increment.weight, weight));
            let with_this_row = effective_rows * forgetting + 1.0;
            let mut part = fused::State {
                slopes,
                covariance,
                slot,
                stored: Stored::one(other),
                means: if centred { Some((origin, offset)) } else { None },
                spread: if scaled { Some((squares, prior)) } else { None },
            };
            let pending = Pending { step: &step, gain, count: T::ONE, fold, forgetting: factor };
            let (scale, prior_per_square) = (T::from_f64(increment.scale), prior_trigger(varied, with_this_row));
            let backwards = fused::goes_backwards::<T>(columns, totals.rows);
            let new = NewRow { x: matrix.row(row).as_slice(), scale, prior_per_square, ahead, backwards };
            let (mut gram, mut w) = ([0.0; system::length(2)], [0.0; ROWS]);
            let measured = fused::sweep_untiled::<T, S, ROWS, ROWS>(simd, &mut part, pending, new, &mut gram);

            let sound = is_safe::<T>(system::last_entry(&gram, ROWS))
                && system::solve_last_in_line::<T, S>(simd, &mut gram, &noise, &mut w);
            let residual = rule.residual::<T>(history, totals.rows, measured.dot, totals.target_deviation(0, y[0]), increment.scale);
            let Some(residual) = residual.filter(|_| sound && !measured.rising) else {
                swept = Some(measured);
                break;
            };
            if let Some(predictions) = &mut predictions {
                predictions[row] = totals.target_mean(0) + residual.dot;
            }
            for i in 0..ROWS {
                step[i] = T::from_f64(w[i] * residual.push);
            }
            totals.accept(&[y[0]], increment);
            (gain, history, effective_rows, row) = (T::from_f64(increment.gain), residual.history, with_this_row, row + 1);
            if ROWS == 2 {
                (slot, other) = (other, slot);
            }
        }

        state.centre.totals.put_first(totals);
        *scratch.step.first_chunk_mut().expect("one for each row") = step;
        (scratch.gain, state.histories[0], state.effective_rows) = (gain, history, effective_rows);
        state.oldest = (state.oldest + row - from) % ROWS;
        Stop { row, swept }
    }
}
