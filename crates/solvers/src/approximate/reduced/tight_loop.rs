//! The usual rows of a model with `memory` 0 or 1, in one loop.
//!
//! On narrow rows the general loop spends more on calls and bookkeeping than on arithmetic. This
//! one hands any row that is out of the ordinary back to it.

use faer::MatRef;
use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Pending};
use ksgd_kernels::reduced::{Stored, system};
use ksgd_kernels::{Vector, dispatch};

use super::ReducedKernel;
use super::learn::{RowLoop, SCRUB_ROWS};
use super::slow_step::prior_trigger;
use super::state::{Scratch, State};
use crate::numeric::centre::{Increment, Totals};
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

const BLOCK: usize = 32;

/// What the next rows need that follows from their weights alone. Worked out side by side, the
/// divisions and square roots hold up no row.
#[derive(Default)]
struct Upcoming<T> {
    scales: [f64; BLOCK],
    gains: [f64; BLOCK],
    triggers: [T; BLOCK],
}

impl<T: Element> Upcoming<T> {
    /// From the first unusable weight on, the numbers mean nothing.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn fill(
        &mut self,
        totals: &Totals<[[f64; 2]; 1]>,
        mut effective_rows: f64,
        varied: usize,
        weights: Option<&[f64]>,
        count: usize,
    ) {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[..count][row]);
        // Until the second loop, the arrays hold the weight before each row and the count with it.
        let mut so_far = totals.weight;
        for row in 0..count {
            effective_rows = effective_rows * totals.forgetting + 1.0;
            (self.scales[row], self.gains[row]) = (so_far, effective_rows);
            so_far = so_far * totals.forgetting + weight(row);
        }
        for row in 0..count {
            self.triggers[row] = prior_trigger(varied, self.gains[row]);
            let increment = totals.increment_after(self.scales[row], weight(row));
            (self.scales[row], self.gains[row]) = (increment.scale, increment.gain);
        }
    }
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

        let mut upcoming = Upcoming::<T>::default();
        let (mut row, mut swept) = (from, None);
        while row < matrix.nrows() {
            let Ok((y, weight)) = batch.labels::<T>(row, 1) else { break };
            if weight == 0.0 || forgetting < 1.0 && (totals.rows + 1).is_multiple_of(SCRUB_ROWS) {
                break;
            }
            let place = (row - from) % BLOCK;
            if !PLAIN && place == 0 {
                let weights = batch.weights.map(|weights| &weights[row..]);
                upcoming.fill(&totals, effective_rows, varied, weights, BLOCK.min(matrix.nrows() - row));
            }
            let increment = match PLAIN {
                true => totals.increment(weight),
                false => Increment {
                    scale: upcoming.scales[place],
                    gain: upcoming.gains[place],
                    weight: totals.weight * forgetting + weight,
                },
            };
            let mut part = fused::State {
                slopes,
                covariance,
                slot,
                stored: Stored::one(other),
                means: if centred { Some((origin, offset)) } else { None },
                spread: if scaled { Some((squares, prior)) } else { None },
            };
            let pending = Pending { step: &step, gain, count: T::ONE, fold, forgetting: factor };
            let (scale, prior_per_square) = (T::from_f64(increment.scale), upcoming.triggers[place]);
            let new = NewRow { x: matrix.row(row).as_slice(), scale, prior_per_square, ahead };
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
            (gain, history) = (T::from_f64(increment.gain), residual.history);
            (effective_rows, row) = (effective_rows * forgetting + 1.0, row + 1);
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
