//! The pass of a [fused sweep](super::fused) that updates the columns.

use super::gram::{for_each_entry, has_many_registers};
use super::operands::{Measured, NewRow, Pending, State};
use super::{prior, system};
use crate::centre::deviation;
use crate::{LINE_BYTES, Real, Simd, Vector, prefetch};

/// A sweep that goes backwards does so by blocks of this size, each of which it reads forwards.
const BLOCK_BYTES: usize = 4 << 10;

/// The whole [`sweep`](super::fused::sweep) for a window of `ROWS = CORNER` rows, to inline into a
/// loop over rows. What the caller gives as a constant `None` or 1 drops out of the loop.
///
/// Of a larger window, it steps by the oldest row and the newest `ROWS − 1`, and `gram` gets the
/// entries among the last `CORNER` rows.
#[inline(always)]
pub fn sweep_untiled<T: Real, S: Simd, const ROWS: usize, const CORNER: usize>(
    simd: S,
    state: &mut State<'_, T>,
    mut pending: Pending<'_, T>,
    row: NewRow<'_, T>,
    gram: &mut [f64],
) -> Measured {
    let (zero, lanes) = (Vector::zero(simd), Vector::<T, S>::LANES);
    let length = row.x.len().next_multiple_of(lanes);
    if ROWS == CORNER {
        pending.step = &pending.step[..ROWS];
    }
    let (mut stored, mut step) = ([&[][..]; ROWS], [Vector::splat(simd, pending.step[0]); ROWS]);
    for i in 1..ROWS {
        // A window of fewer than `ROWS` rows repeats one, with a share of 0.
        let index = (pending.step.len() + i).saturating_sub(ROWS);
        step[i] = Vector::splat(simd, if index > 0 { pending.step[index] } else { T::ZERO });
        stored[i - 1] = state.stored.row(index.saturating_sub(1), length);
    }
    let (mut update, mut sums) = (Update::new(simd, state, pending, row), [[zero; CORNER]; CORNER]);
    macro_rules! registers {
        ($N:literal from $first:expr, $x:expr, $ahead:expr) => {
            for line in 0..($N * size_of::<Vector<T, S>>()).div_ceil(LINE_BYTES) {
                prefetch($ahead.wrapping_add($first * lanes).wrapping_byte_add(line * LINE_BYTES));
            }
            let oldest = Vector::load_run::<$N>(simd, update.slot, $first);
            let (mut direction, mut window) = (oldest, [oldest; ROWS]);
            for k in 0..$N {
                direction[k] = step[0] * oldest[k];
                for i in 1..ROWS {
                    window[i - 1][k] = Vector::load_run::<$N>(simd, stored[i - 1], $first)[k];
                    direction[k] = step[i].mul_add(window[i - 1][k], direction[k]);
                }
            }
            let previous = window[ROWS.saturating_sub(2)];
            let [c, new] =
                update.registers::<$N>($first, Registers { oldest, previous, x: $x, direction });
            window[ROWS - 1] = new;
            for k in 0..$N {
                for_each_entry::<CORNER, CORNER, true>(
                    #[inline(always)]
                    |i, j, _| {
                        let (left, right) =
                            (window[ROWS - CORNER + i][k], window[ROWS - CORNER + j][k]);
                        // With one stored row, the sums of squares need this square too.
                        let (a, b) = if j == 0 && ROWS == 2 {
                            (c[k], left * left)
                        } else {
                            (c[k] * right, left)
                        };
                        sums[i][j] = a.mul_add(b, sums[i][j]);
                    },
                );
            }
        };
    }
    let whole = (row.x.len() / lanes).min(length / lanes);
    let (next, mut end) = (row.x.as_ptr().wrapping_byte_add(row.ahead), whole);
    // With other counts of stored rows, the jumps can cost more than the cache saves.
    let backwards = row.backwards && ROWS == 2;
    let block = if backwards { BLOCK_BYTES / size_of::<Vector<T, S>>() } else { whole };
    while end > 0 {
        let start = end.saturating_sub(block) / 2 * 2;
        // The next row is fetched from its start, whichever way this one goes.
        let (ahead, mut first) =
            (next.wrapping_add((whole - end) * lanes).wrapping_sub(start * lanes), start);
        let last = end.min(whole);
        // Two at a time prefetch less often, but with 16 registers the default form then spills.
        if const { ROWS <= 2 } && (has_many_registers::<S>() || update.means.is_none()) {
            for pair in start / 2..last / 2 {
                registers!(2 from 2 * pair, Vector::load_run(simd, row.x, 2 * pair), ahead);
            }
            first = last / 2 * 2;
        }
        for register in first..last {
            registers!(1 from register, Vector::load_run(simd, row.x, register), ahead);
        }
        end = start;
    }
    if whole * lanes < length {
        registers!(1 from whole, [Vector::load_up_to(simd, &row.x[whole * lanes..])], next);
    }
    let gram = &mut gram[..CORNER * system::stride(CORNER)];
    for_each_entry::<CORNER, CORNER, true>(
        #[inline(always)]
        |i, j, _| gram[i * system::stride(CORNER) + j] = sums[i][j].sum().to_f64(),
    );
    update.finish()
}

/// The rows, in `N` registers of columns.
struct Registers<T: Real, S: Simd, const N: usize> {
    oldest: [Vector<T, S>; N],
    /// The newest stored row. With `m = 0` that is the oldest.
    previous: [Vector<T, S>; N],
    x: [Vector<T, S>; N],
    /// `U' step`.
    direction: [Vector<T, S>; N],
}

/// One pass under way.
struct Update<'a, T: Real, S: Simd> {
    simd: S,
    slopes: &'a mut [T],
    covariance: &'a mut [T],
    slot: &'a mut [T],
    means: Option<(&'a [T], &'a mut [T])>,
    spread: Option<(&'a mut [T], &'a [T])>,
    pending: Pending<'a, T>,
    row: NewRow<'a, T>,
    dot: Vector<T, S>,
    shortfall: Vector<T, S>,
}

impl<'a, T: Real, S: Simd> Update<'a, T, S> {
    /// Cuts every slice to one length, so that one bounds check serves them all.
    #[inline(always)]
    fn new(
        simd: S,
        state: &'a mut State<'_, T>,
        pending: Pending<'a, T>,
        row: NewRow<'a, T>,
    ) -> Self {
        let length = row.x.len().next_multiple_of(Vector::<T, S>::LANES);
        let State { slopes, covariance, slot, means, spread, .. } = state;
        Self {
            simd,
            slopes: &mut slopes[..length],
            covariance: &mut covariance[..length],
            slot: &mut slot[..length],
            means: means
                .as_mut()
                .map(|(origin, offset)| (&origin[..length], &mut offset[..length])),
            spread: spread.as_mut().map(|(sums, prior)| (&mut sums[..length], &prior[..length])),
            pending,
            row,
            dot: Vector::zero(simd),
            shortfall: Vector::zero(simd),
        }
    }

    /// Updates the `N` registers from number `first`. Returns the new `C` and the row as it is stored.
    #[inline(always)]
    fn registers<const N: usize>(
        &mut self,
        first: usize,
        rows: Registers<T, S, N>,
    ) -> [[Vector<T, S>; N]; 2] {
        let (simd, zero) = (self.simd, Vector::zero(self.simd));
        let Registers { oldest, previous, mut x, direction } = rows;
        let Pending { gain, count, fold, forgetting, .. } = self.pending;
        if let Some((origin, offset)) = &mut self.means {
            let origin = Vector::load_run::<N>(simd, origin, first);
            let mut moved = Vector::load_run::<N>(simd, offset, first);
            for i in 0..N {
                moved[i] = previous[i].mul_add(zero.constant(gain), moved[i]);
                x[i] = deviation(x[i], origin[i], moved[i]);
            }
            Vector::store_run(moved, offset, first);
        }

        let mut b = Vector::load_run::<N>(simd, self.slopes, first);
        let mut c = Vector::load_run::<N>(simd, self.covariance, first);
        for i in 0..N {
            b[i] = c[i].mul_add(direction[i], b[i]);
            self.dot = x[i].mul_add(b[i], self.dot);
            x[i] = zero.constant(self.row.scale) * x[i];
        }
        Vector::store_run(b, self.slopes, first);
        Vector::store_run(x, self.slot, first);

        let mut priors = [zero.constant(T::ONE); N];
        if let Some((squares, prior)) = &mut self.spread {
            let mut totals = Vector::load_run::<N>(simd, squares, first);
            let per_square = zero.constant(self.row.prior_per_square);
            priors = Vector::load_run(simd, prior, first);
            for i in 0..N {
                let total = (previous[i] * previous[i]).mul_add(zero.constant(count), totals[i]);
                totals[i] = total * zero.constant(forgetting);
                let shortfall = prior::shortfall(per_square, totals[i], x[i], priors[i]);
                self.shortfall = self.shortfall.max(shortfall);
            }
            Vector::store_run(totals, squares, first);
        }

        // 1/c becomes base/c + fold · oldest², where base/c = forgetting/c + (1 − forgetting) prior.
        let mut base = [zero.constant(T::ONE); N];
        if forgetting != T::ONE {
            for i in 0..N {
                let restored = zero.constant(T::ONE - forgetting) * priors[i];
                base[i] = c[i].mul_add(restored, zero.constant(forgetting));
            }
        }
        for i in 0..N {
            let divisor = (c[i] * oldest[i]).mul_add(zero.constant(fold) * oldest[i], base[i]);
            // Under AVX-512, Intel is short of dividers and AMD of multipliers: a pair uses both.
            c[i] = if i == 0 { c[i].quick_div(divisor) } else { c[i] / divisor };
        }
        Vector::store_run(c, self.covariance, first);
        [c, x]
    }

    #[inline(always)]
    fn finish(self) -> Measured {
        let rising = self.spread.is_some() && prior::must_rise(self.simd, self.shortfall);
        Measured { dot: self.dot.sum().to_f64(), rising }
    }
}
