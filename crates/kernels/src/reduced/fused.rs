//! The reduced step in one sweep over the columns.
//!
//! A row's step needs `G`, which is known only when its sweep ends, so the step waits for the next
//! sweep. Each sweep therefore finishes the previous row (its step, its share of the moments, and
//! folding the oldest row into `C`) and then measures the new one (`x'b` and `U C U'`). It changes
//! the state only by rows already accepted, and its results are finite only if the new row is.
//!
//! ```
//! use ksgd_kernels::reduced::fused::{self, NewRow, Pending, State};
//! use ksgd_kernels::reduced::{Stored, system};
//! use ksgd_kernels::{Level, padded};
//!
//! // p = 3 and m = 1, before any row.
//! let (rows, stride) = (2, padded::<f64>(3));
//! let (mut slopes, mut covariance) = (vec![0.0; stride], vec![1.0; stride]);
//! let mut ring = vec![0.0; rows * stride];
//! let mut gram = vec![0.0; system::length(rows)];
//! let mut carried = vec![0.0; fused::carried_length::<f64>(rows)];
//!
//! let (stored, slot) = Stored::split(&mut ring, stride, 0);
//! let mut state = State { slopes: &mut slopes, covariance: &mut covariance, slot, stored, means: None, spread: None };
//! let pending = Pending { step: &[0.0; 2], gain: 0.0, count: 1.0, fold: 1.0, forgetting: 1.0 };
//! let row = NewRow { x: &[1.0, 2.0, 2.0], scale: 1.0, prior_per_square: 0.0, ahead: 0, backwards: false };
//! fused::sweep(Level::detect(), &mut state, &pending, &row, &mut gram, &mut carried);
//! assert_eq!(gram[system::stride(rows) + 1], 9.0); // x'C x
//! ```

pub use super::gram::carried_length;
use super::gram::{self, Chunk, chunks, for_each_entry, has_many_registers, side};
pub use super::operands::{Measured, NewRow, Pending, State, goes_backwards, prefetch_distance};
use super::step::{GROUP, add_rows};
pub use super::update::sweep_untiled;
use super::{Window, system};
use crate::level::run_apart;
use crate::{Real, Simd, Vector, dispatch};

/// Up to this many registers of columns, starting the tiles costs more than a few spilled sums.
const NARROW_REGISTERS: usize = 16;

dispatch! {
    /// Finishes the previous row, stores the new one, and writes the upper triangle of `U C U'` to
    /// `gram` as [`system`] lays it out.
    ///
    /// # Panics
    /// If a slice of the state is shorter than the padded row, `gram` than [`system::length`], or
    /// `carried` than [`carried_length`].
    pub fn sweep<'a, 'b, T>(
        simd,
        state: &'a mut State<'b, T>,
        pending: &'a Pending<'a, T>,
        row: &'a NewRow<'a, T>,
        gram: &'a mut [f64],
        carried: &'a mut [T],
    ) -> Measured {
        let most_untiled = match has_many_registers::<S>() {
            _ if row.x.len() <= NARROW_REGISTERS * Vector::<T, S>::LANES => 6,
            true if is_papers_form(state, pending, row) => 6,
            true => 5,
            false => 3,
        };
        macro_rules! by_rows {
            ($($rows:literal)*) => {
                match pending.step.len() {
                    $($rows if $rows <= most_untiled => {
                        sweep_either_form::<T, S, $rows, $rows>(simd, state, pending, row, gram)
                    })*
                    _ if const { side::<S>() == 3 } => sweep_tiled::<T, S, 3>(simd, state, pending, row, gram, carried),
                    _ => sweep_tiled::<T, S, 4>(simd, state, pending, row, gram, carried),
                }
            };
        }
        by_rows!(1 2 3 4 5 6)
    }

    /// Only `U C U'`, over the padded length of `covariance`.
    ///
    /// # Panics
    /// As [`sweep`].
    pub fn gram<'a, T>(simd, window: Window<'a, T>, covariance: &'a [T], gram: &'a mut [f64], carried: &'a mut [T]) {
        for columns in chunks::<T, S>(covariance.len()) {
            let (is_first, gram) = (columns.start == 0, (columns.end == covariance.len()).then_some(&mut *gram));
            let (window, covariance) = (window.skip_columns(columns.start), &covariance[columns]);
            gram::accumulate::<T, S, false>(simd, Chunk { window, is_first, covariance, carried, gram });
        }
    }
}

/// Only `b += C U' step`, over the padded length of `covariance`, to inline into a kernel. It adds
/// the rows in a sweep's order, so it gives the same bits as leaving the step to the next sweep.
///
/// # Panics
/// If `slopes` or the window's rows are shorter than `covariance`.
#[inline(always)]
pub fn take_step<T: Real, S: Simd>(
    simd: S,
    window: Window<'_, T>,
    covariance: &[T],
    step: &[T],
    slopes: &mut [T],
) {
    let term = |index: usize| (step[index], window.row(index, 0..covariance.len()));
    let apart = step.len().saturating_sub(GROUP);
    add_rows(simd, apart, |i| term(i + 1), covariance, slopes);
    add_rows(
        simd,
        step.len() - apart,
        |i| term(if i == 0 { 0 } else { apart + i }),
        covariance,
        slopes,
    );
}

/// Takes a chunk of columns at a time, so that its tiles find it in the first-level cache.
///
/// The pass that updates the columns steps by a [`GROUP`] of rows and sums the last `CORNER` rows'
/// entries, which is arithmetic enough to hide its divisions and its waits for memory.
#[inline(always)]
fn sweep_tiled<T: Real, S: Simd, const CORNER: usize>(
    simd: S,
    state: &mut State<'_, T>,
    pending: &Pending<'_, T>,
    row: &NewRow<'_, T>,
    gram: &mut [f64],
    carried: &mut [T],
) -> Measured {
    let (rows, length) = (pending.step.len(), row.x.len().next_multiple_of(Vector::<T, S>::LANES));
    let (mut measured, mut corner) = (Measured::default(), [[0.0; CORNER]; CORNER]);
    let mut sums = [0.0; 4 * system::stride(4)];
    for columns in chunks::<T, S>(length) {
        let (mut part, count) = (state.split_off(columns.len()), columns.len());
        let stored = part.stored;
        let term = |index: usize| (pending.step[index + 1], stored.row(index, count));
        add_rows(simd, rows.saturating_sub(GROUP), term, part.covariance, part.slopes);

        let new = NewRow { x: &row.x[columns.start..columns.end.min(row.x.len())], ..*row };
        measured +=
            sweep_either_form::<T, S, GROUP, CORNER>(simd, &mut part, pending, &new, &mut sums);
        for_each_entry::<CORNER, CORNER, true>(
            #[inline(always)]
            |i, j, _| corner[i][j] += sums[i * system::stride(CORNER) + j],
        );

        let (window, covariance) = (Window { stored, newest: part.slot, rows }, &*part.covariance);
        let (is_first, gram) = (columns.start == 0, (columns.end == length).then_some(&mut *gram));
        gram::accumulate::<T, S, true>(simd, Chunk { window, is_first, covariance, carried, gram });
    }
    let first = rows - CORNER;
    for_each_entry::<CORNER, CORNER, true>(
        #[inline(always)]
        |i, j, _| gram[(first + i) * system::stride(rows) + first + j] = corner[i][j],
    );
    measured
}

#[inline(always)]
fn sweep_either_form<T: Real, S: Simd, const ROWS: usize, const CORNER: usize>(
    simd: S,
    state: &mut State<'_, T>,
    pending: &Pending<'_, T>,
    row: &NewRow<'_, T>,
    gram: &mut [f64],
) -> Measured {
    if is_papers_form(state, pending, row) {
        return sweep_papers_form::<T, S, ROWS, CORNER>(simd, state, pending, row, gram);
    }
    run_apart(
        simd,
        #[inline(always)]
        move || sweep_untiled::<T, S, ROWS, CORNER>(simd, state, *pending, *row, gram),
    )
}

/// Whether this is the paper's form with `γ = 1` and a row of weight 1.
#[inline(always)]
fn is_papers_form<T: Real>(
    state: &State<'_, T>,
    pending: &Pending<'_, T>,
    row: &NewRow<'_, T>,
) -> bool {
    let is_unscaled = pending.fold == T::ONE && pending.forgetting == T::ONE && row.scale == T::ONE;
    is_unscaled && state.means.is_none() && state.spread.is_none()
}

/// A loop with no branch and no multiplication by 1.
#[inline(always)]
fn sweep_papers_form<T: Real, S: Simd, const ROWS: usize, const CORNER: usize>(
    simd: S,
    state: &mut State<'_, T>,
    pending: &Pending<'_, T>,
    row: &NewRow<'_, T>,
    gram: &mut [f64],
) -> Measured {
    run_apart(
        simd,
        #[inline(always)]
        move || {
            let State { slopes, covariance, slot, stored, .. } = state;
            let mut state =
                State { slopes, covariance, slot, stored: *stored, means: None, spread: None };
            let pending = Pending { fold: T::ONE, forgetting: T::ONE, ..*pending };
            sweep_untiled::<T, S, ROWS, CORNER>(
                simd,
                &mut state,
                pending,
                NewRow { scale: T::ONE, ..*row },
                gram,
            )
        },
    )
}
