//! Sums of products, and their Cholesky factor, in twice the usual precision.
//!
//! A number is a pair `[high, low]` (Dekker, "A floating-point technique for extending the available
//! precision"). Every product needs a fused multiply-add, so these loops use that of `f64`, which
//! is exact at every level, and leave the registers to the compiler.

use crate::{LINE_BYTES, Real, prefetch};

/// A number as its rounded value and what that rounds away.
pub type Pair = [f64; 2];
/// How many columns a [`Tile`] has.
pub const TILE: usize = 32;
/// The high and the low parts of some columns of a row.
pub type Tile = [[f64; TILE]; 2];

/// Added to a number below 2 in size, it fixes the place of the last bit.
const BIAS: f64 = 6.0;

/// `a + b`, exactly (Knuth).
#[inline(always)]
pub fn two_sum<T: Real>(a: T, b: T) -> [T; 2] {
    let sum = a + b;
    let part = sum - a;
    [sum, (a - (sum - part)) + (b - part)]
}

#[inline(always)]
fn multiply(a: Pair, b: Pair) -> Pair {
    let high = a[0] * b[0];
    two_sum(high, a[0].mul_add(b[0], -high) + (a[0] * b[1] + a[1] * b[0]))
}

/// `1 / √a`, by one Newton step.
#[inline(always)]
fn inverse_root(a: Pair) -> Pair {
    let guess = [1.0 / a[0].sqrt(), 0.0];
    let unit = multiply(multiply(a, guess), guess);
    two_sum(guess[0], 0.5 * guess[0] * ((1.0 - unit[0]) - unit[1]))
}

/// Where row `i` starts in a packed lower triangle.
#[inline(always)]
pub fn packed_row(i: usize) -> usize {
    i * (i + 1) / 2
}

crate::dispatch! {
    /// Adds the products of each row's entries to a packed lower triangle. Row `k` is
    /// `entries[ends[k − 1]..ends[k]]`, in the order of its columns.
    ///
    /// # Panics
    /// If a column is past the triangle.
    pub fn add_sparse_products<'a>(
        _simd, entries: &'a [(usize, f64)], ends: &'a [usize], sums: &'a mut [Pair]
    ) {
        let mut start = 0;
        for (k, &end) in ends.iter().enumerate() {
            let next = &entries[end..ends.get(k + 1).copied().unwrap_or(end)];
            for (count, &(i, _)) in next.iter().enumerate() {
                let row = sums.as_ptr().wrapping_add(packed_row(i));
                next[..count].iter().for_each(|&(j, _)| prefetch(row.wrapping_add(j)));
            }
            for last in start..end {
                let (i, a) = entries[last];
                let row = &mut sums[packed_row(i)..][..=i];
                for &(j, b) in &entries[start..=last] {
                    let product = a * b;
                    let [high, low] = two_sum(row[j][0], product);
                    let low = low + (row[j][1] + a.mul_add(b, -product));
                    let sum = high + low;
                    row[j] = [sum, low - (sum - high)];
                }
            }
            start = end;
        }
    }

    /// `x'Sx`, for the `entries` of `x` and a packed lower triangle of `S`. `Sx` is summed in pairs,
    /// so the result holds even where nearly all of it cancels.
    pub fn quadratic_form<'a>(_simd, entries: &'a [(usize, f64)], sums: &'a [Pair]) -> f64 {
        let mut total = 0.0;
        for &(i, a) in entries {
            let (mut high, mut low) = (0.0, 0.0);
            for &(j, b) in entries {
                let product = multiply(sums[packed_row(i.max(j)) + i.min(j)], [b, 0.0]);
                let [sum, lost] = two_sum(high, product[0]);
                (high, low) = (sum, low + (lost + product[1]));
            }
            total += a * (high + low);
        }
        total
    }

    /// `rows[i][tile] −= Σ multiples[i][k] · panel[k]`, where `multiples` has a run for each row.
    /// Tiles are counted from the end of a row. Every partial sum must be below 2 in size.
    pub fn subtract_tiles<'a>(
        _simd, rows: &'a mut [Vec<Tile>], tile: usize, multiples: &'a [Pair], panel: &'a [Tile]
    ) {
        for (row, multiples) in rows.iter_mut().zip(multiples.chunks_exact(panel.len().max(1))) {
            let Some(at) = row.len().checked_sub(tile + 1) else { continue };
            let next = row[at..].as_ptr().wrapping_sub(1);
            for byte in (0..size_of::<Tile>()).step_by(LINE_BYTES) {
                prefetch(next.wrapping_byte_add(byte));
            }
            let [mut high, mut low] = row[at];
            for j in 0..TILE {
                let biased = high[j] + BIAS;
                low[j] += high[j] - (biased - BIAS);
                high[j] = biased;
            }
            for (&[a, a_low], [b, b_low]) in multiples.iter().zip(panel) {
                for j in 0..TILE {
                    let next = (-a).mul_add(b[j], high[j]);
                    let lost = (-a).mul_add(b[j], high[j] - next);
                    low[j] += (-a).mul_add(b_low[j], (-a_low).mul_add(b[j], lost));
                    high[j] = next;
                }
            }
            for j in 0..TILE {
                [row[at][0][j], row[at][1][j]] = two_sum(high[j] - BIAS, low[j]);
            }
        }
    }

    /// Divides a row by the root of `pivot`.
    pub fn divide_by_root<'a>(_simd, row: &'a mut [Tile], pivot: Pair) {
        let factor = inverse_root(pivot);
        for [high, low] in row {
            for j in 0..TILE {
                [high[j], low[j]] = multiply([high[j], low[j]], factor);
            }
        }
    }
}
