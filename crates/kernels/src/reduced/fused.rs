//! The reduced step in one sweep over the columns.
//!
//! A row's step needs `G`, which is known only when its sweep ends, so the step waits for the next
//! sweep. Each sweep therefore finishes the previous row (its step, its share of the moments, and
//! folding the oldest row into `C`) and then measures the new one (`x'b` and `U C U'`). It changes
//! the state only by rows already accepted, and its results are finite only if the new row is.
//!
//! ```
//! use ksgd_kernels::reduced::fused::{self, NewRow, Order, Pending, State};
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
//! let state = State { slopes: &mut slopes, covariance: &mut covariance, slot, stored, means: None, spread: None };
//! let pending = Pending { step: &[0.0; 2], gain: 0.0, count: 1.0, fold: 1.0, forgetting: 1.0 };
//! let row = NewRow { x: &[1.0, 2.0, 2.0], scale: 1.0, prior_per_square: 0.0, order: Order::Ascending };
//! fused::sweep(Level::detect(), state, pending, row, &mut gram, &mut carried);
//! assert_eq!(gram[system::stride(rows) + 1], 9.0); // x'C x
//! ```

use core::ops::Range;

use super::gram::{self, Chunk, chunk_columns, for_each_entry, has_many_registers};
use super::operands::PREFETCH_BYTES;
pub use super::operands::{Measured, NewRow, Order, Pending, State};
use super::{Window, prior, system};
use crate::centre::deviation;
use crate::{LINE_BYTES, Real, Simd, Vector, dispatch, for_each_vector};

/// How many numbers of scratch a window of `rows` rows needs for its tiles.
pub const fn carried_length<T>(rows: usize) -> usize {
    rows * (rows + 1) / 2 * LINE_BYTES / size_of::<T>()
}

/// The most rows whose whole triangle of sums fits in the registers of the level `S`.
#[inline(always)]
const fn most_untiled<S: Simd>() -> usize {
    match size_of::<S::f64s>() {
        _ if has_many_registers::<S>() => 6,
        32 => 4,
        _ => 2,
    }
}

dispatch! {
    /// Finishes the previous row, stores the new one, and writes the upper triangle of `U C U'` to
    /// `gram` as [`system`] lays it out.
    ///
    /// # Panics
    /// If a slice of the state is shorter than the padded row, `gram` than [`system::length`], or
    /// `carried` than [`carried_length`].
    pub fn sweep<'a, T>(
        simd,
        state: State<'a, T>,
        pending: Pending<'a, T>,
        row: NewRow<'a, T>,
        gram: &'a mut [f64],
        carried: &'a mut [T],
    ) -> Measured {
        let mut state = state;
        let plain = state.means.is_none() && state.spread.is_none() && pending.forgetting == T::ONE;
        macro_rules! by_rows {
            ($($rows:literal)*) => {
                match pending.step.len() {
                    $($rows if const { $rows <= most_untiled::<S>() } => if plain {
                        sweep_untiled::<T, S, $rows, true, false>(simd, &mut state, pending, row, gram)
                    } else {
                        sweep_untiled::<T, S, $rows, false, true>(simd, &mut state, pending, row, gram)
                    },)*
                    _ => sweep_tiled(simd, &mut state, pending, row, Some((gram, carried))),
                }
            };
        }
        by_rows!(1 2 3 4 5 6)
    }

    /// [`sweep`] without `U C U'`, for use with the [two-loop kernel](super::two_loop).
    ///
    /// # Panics
    /// If a slice of the state is shorter than the padded row.
    pub fn advance<'a, T>(simd, state: State<'a, T>, pending: Pending<'a, T>, row: NewRow<'a, T>) -> Measured {
        sweep_tiled(simd, &mut { state }, pending, row, None)
    }

    /// Only `U C U'`, over the padded length of `covariance`.
    ///
    /// # Panics
    /// As [`sweep`].
    pub fn gram<'a, T>(simd, window: Window<'a, T>, covariance: &'a [T], gram: &'a mut [f64], carried: &'a mut [T]) {
        for columns in chunks(covariance.len(), chunk_columns::<T>(window.rows())) {
            let (start, gram) = (columns.start, (columns.end == covariance.len()).then_some(&mut *gram));
            gram::accumulate(simd, Chunk { window, start, is_first: start == 0, covariance: &covariance[columns], carried, gram });
        }
    }
}

/// At least one chunk, so that even a row of no columns has its `U C U'` written.
#[inline(always)]
fn chunks(length: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length.max(1)).step_by(size).map(move |start| start..length.min(start + size))
}

/// Only `b += C U' step`, over the padded length of `covariance`, to inline into a kernel. It gives
/// the same bits as leaving the step to the next sweep.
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
    let mut columns = 0..covariance.len();
    step_blocks::<T, S, 8>(simd, window, &mut columns, covariance, step, slopes);
    step_blocks::<T, S, 2>(simd, window, &mut columns, covariance, step, slopes);
    step_blocks::<T, S, 1>(simd, window, &mut columns, covariance, step, slopes);
}

/// Steps blocks of `REGISTERS` registers from the start of `columns`, and leaves the rest in it.
#[inline(always)]
fn step_blocks<T: Real, S: Simd, const REGISTERS: usize>(
    simd: S,
    window: Window<'_, T>,
    columns: &mut Range<usize>,
    covariance: &[T],
    step: &[T],
    slopes: &mut [T],
) {
    let width = REGISTERS * Vector::<T, S>::LANES;
    while columns.start + width <= columns.end {
        let start = columns.start;
        let mut sums = [Vector::zero(simd); REGISTERS];
        for (index, &share) in step.iter().enumerate() {
            let (share, row) =
                (Vector::splat(simd, share), &window.row(index, start..start + width)[..width]);
            for (register, sum) in sums.iter_mut().enumerate() {
                *sum = share.mul_add(Vector::load(simd, row, register), *sum);
            }
        }
        let (covariance, slopes) = (&covariance[start..][..width], &mut slopes[start..][..width]);
        for (register, sum) in sums.into_iter().enumerate() {
            let b = Vector::load(simd, slopes, register);
            Vector::load(simd, covariance, register).mul_add(sum, b).store(slopes, register);
        }
        columns.start += width;
    }
}

#[inline(always)]
fn sweep_tiled<T: Real, S: Simd>(
    simd: S,
    state: &mut State<'_, T>,
    pending: Pending<'_, T>,
    row: NewRow<'_, T>,
    mut sums: Option<(&mut [f64], &mut [T])>,
) -> Measured {
    let rows = pending.step.len();
    let length = row.x.len().next_multiple_of(Vector::<T, S>::LANES);
    let mut measured = Measured::default();
    for columns in chunks(length, chunk_columns::<T>(rows)) {
        let mut part = state.split_off(columns.len());
        let window = Window::starting_with(part.slot, part.stored, rows);
        take_step(simd, window, part.covariance, pending.step, part.slopes);
        let x = &row.x[columns.start..columns.end.min(row.x.len())];
        measured += sweep_untiled::<T, S, 0, false, true>(
            simd,
            &mut part,
            pending,
            NewRow { x, ..row },
            &mut [],
        );
        if let Some((gram, carried)) = &mut sums {
            let window = Window::ending_with(part.stored, part.slot, rows);
            let (is_first, gram) =
                (columns.start == 0, (columns.end == length).then_some(&mut **gram));
            gram::accumulate(
                simd,
                Chunk { window, start: 0, is_first, covariance: part.covariance, carried, gram },
            );
        }
    }
    measured
}

/// `1/c` becomes `base/c + fold · row²`, with one division. Under forgetting `base/c` is
/// `forgetting/c + (1 − forgetting) prior`.
#[inline(always)]
fn with_row_folded<T: Real, S: Simd>(
    c: Vector<T, S>,
    row: Vector<T, S>,
    fold: Vector<T, S>,
    base: Vector<T, S>,
) -> Vector<T, S> {
    c.quick_div((c * row).mul_add(fold * row, base))
}

/// [`sweep`] for a window of `ROWS` rows, to inline into a loop over rows.
///
/// `PLAIN` promises no means and no spread, and only with `FORGETS` may there be forgetting. With `ROWS = 0` the step and `U C U'`
/// are left to the caller.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn sweep_untiled<
    T: Real,
    S: Simd,
    const ROWS: usize,
    const PLAIN: bool,
    const FORGETS: bool,
>(
    simd: S,
    state: &mut State<'_, T>,
    pending: Pending<'_, T>,
    row: NewRow<'_, T>,

    gram: &mut [f64],
) -> Measured {
    let length = row.x.len().next_multiple_of(Vector::<T, S>::LANES);
    let (slopes, covariance) = (&mut state.slopes[..length], &mut state.covariance[..length]);
    let slot = &mut state.slot[..length];
    let mut means =
        state.means.as_mut().map(|(origin, offset)| (&origin[..length], &mut offset[..length]));
    let mut spread =
        state.spread.as_mut().map(|(squares, prior)| (&mut squares[..length], &prior[..length]));
    let rows = if ROWS == 0 { pending.step.len() } else { ROWS };
    let previous = if rows > 1 { Some(state.stored.row(rows - 2, length)) } else { None };

    let zero = Vector::zero(simd);
    let (mut stored, mut step) = ([&[][..]; ROWS], [zero; ROWS]);
    for i in 0..ROWS {
        step[i] = Vector::splat(simd, pending.step[..ROWS][i]);
        if i + 1 < ROWS {
            stored[i] = state.stored.row(i, length);
        }
    }
    let (one, fold) = (Vector::splat(simd, T::ONE), Vector::splat(simd, pending.fold));
    let (forgetting, lost) =
        (Vector::splat(simd, pending.forgetting), Vector::splat(simd, T::ONE - pending.forgetting));
    let (gain, count) = (Vector::splat(simd, pending.gain), Vector::splat(simd, pending.count));
    let (scale, prior_per_square) =
        (Vector::splat(simd, row.scale), Vector::splat(simd, row.prior_per_square));
    let in_turns = ROWS > 0 && row.order != Order::Ascending;
    let ahead = row.x.as_ptr().wrapping_byte_add(if in_turns {
        size_of_val(row.x)
    } else {
        PREFETCH_BYTES
    });

    let (mut dot, mut shortfall, mut sums) = (zero, zero, [[zero; ROWS]; ROWS]);
    for_each_vector::<T, S, 1>(
        simd,
        row.x.len(),
        #[inline(always)]
        |at| {
            at.prefetch(ahead);
            let at =
                if in_turns && row.order == Order::Back { at.mirrored(row.x.len()) } else { at };
            let register = at.register();
            let oldest = Vector::load(simd, slot, register);
            let (mut b, mut c) =
                (Vector::load(simd, slopes, register), Vector::load(simd, covariance, register));
            let mut window = [zero; ROWS];
            if ROWS > 0 {
                let mut direction = step[0] * oldest;
                for i in 1..ROWS {
                    window[i - 1] = Vector::load(simd, stored[i - 1], register);
                    direction = step[i].mul_add(window[i - 1], direction);
                }
                b = c.mul_add(direction, b);
                b.store(slopes, register);
            }

            let previous = match previous {
                Some(_) if ROWS > 1 => window[ROWS - 2],
                Some(previous) => Vector::load(simd, previous, register),
                None => oldest,
            };
            let mut x = at.load(row.x);
            if !PLAIN && let Some((origin, offset)) = &mut means {
                let moved = previous.mul_add(gain, Vector::load(simd, offset, register));
                moved.store(offset, register);
                x = deviation(x, Vector::load(simd, origin, register), moved);
            }
            dot = x.mul_add(b, dot);
            let new = scale * x;
            new.store(slot, register);

            let mut restored = lost;
            if !PLAIN && let Some((squares, prior)) = &mut spread {
                let total =
                    (count * previous).mul_add(previous, Vector::load(simd, squares, register));
                let total = if FORGETS { forgetting * total } else { total };
                total.store(squares, register);
                let prior = Vector::load(simd, prior, register);
                shortfall = shortfall.max(prior::shortfall(prior_per_square, total, new, prior));
                restored = lost * prior;
            }
            c = with_row_folded(
                c,
                oldest,
                fold,
                if FORGETS { c.mul_add(restored, forgetting) } else { one },
            );
            c.store(covariance, register);

            if ROWS > 0 {
                window[ROWS - 1] = new;
            }
            for_each_entry::<ROWS, ROWS, true>(
                #[inline(always)]
                |i, j, _| sums[i][j] = (c * window[j]).mul_add(window[i], sums[i][j]),
            );
        },
    );
    let gram = &mut gram[..ROWS * system::stride(ROWS)];
    for_each_entry::<ROWS, ROWS, true>(
        #[inline(always)]
        |i, j, _| gram[i * system::stride(ROWS) + j] = sums[i][j].sum().to_f64(),
    );
    Measured { dot: dot.sum().to_f64(), rising: !PLAIN && prior::must_rise(simd, shortfall) }
}
