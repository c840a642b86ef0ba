//! Blocks of a few columns, which would leave much of each line of a strip empty. A register then
//! holds several rows of one [`Column`].

use super::{Ahead, BLOCK_ROWS, Column, Lanes};
use crate::Simd;
use crate::centre::deviation;

/// [`transpose`] moves squares of this many rows and columns.
pub const SQUARE: usize = 4;
/// [`add_column_products`] multiplies this many columns by as many at a time.
const TILE: usize = 3;

/// The products of each of `left` with each of `right`.
#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    [left, right]: [[&Column; TILE]; 2],
    ahead: &mut Ahead,
) -> [[f64; TILE]; TILE] {
    let (mut sums, mut cursor) = ([[Lanes::zero(simd); TILE]; TILE], *ahead);
    for pair in 0..BLOCK_ROWS / Lanes::<S>::LANES / 2 {
        cursor.step();
        unrolled!(half < 2, {
            let index = 2 * pair + half;
            let mut factors = [Lanes::zero(simd); TILE];
            for n in 0..TILE {
                factors[n] = Lanes::load(simd, right[n], index);
            }
            for m in 0..TILE {
                let left = Lanes::load(simd, left[m], index);
                for n in 0..TILE {
                    sums[m][n] = left.mul_add(factors[n], sums[m][n]);
                }
            }
        });
    }
    *ahead = cursor;
    let mut totals = [[0.0; TILE]; TILE];
    for m in 0..TILE {
        for n in 0..TILE {
            totals[m][n] = sums[m][n].sum();
        }
    }
    totals
}

crate::dispatch! {
    /// Writes `columns[j][k] = rows[k][j]`.
    ///
    /// # Panics
    /// If there are fewer than [`SQUARE`] columns, or a row is too short for them.
    pub fn transpose<'a>(_simd, rows: &'a [&'a [f64]; BLOCK_ROWS], columns: &'a mut [Column]) {
        let count = columns.len();
        assert!(count >= SQUARE);
        for (group, rows) in rows.as_chunks::<SQUARE>().0.iter().enumerate() {
            let rows = [&rows[0][..count], &rows[1][..count], &rows[2][..count], &rows[3][..count]];
            for first in (0..count).step_by(SQUARE) {
                // The last square overlaps the one before it.
                let first = first.min(count - SQUARE);
                let mut square = [[0.0; SQUARE]; SQUARE];
                for k in 0..SQUARE {
                    square[k].copy_from_slice(&rows[k][first..first + SQUARE]);
                }
                for (j, column) in columns[first..first + SQUARE].iter_mut().enumerate() {
                    column.as_chunks_mut().0[group] =
                        [square[0][j], square[1][j], square[2][j], square[3][j]];
                }
            }
        }
    }

    /// Replaces a column by its scaled deviations `z` from a mean in two parts. Returns
    /// `Σ scale · z` and `Σ z²`.
    pub fn centre_column<'a>(
        simd, column: &'a mut Column, scales: &'a Column, mean: [f64; 2], ahead: &'a mut Ahead
    ) -> [f64; 2] {
        let (origin, offset) = (Lanes::splat(simd, mean[0]), Lanes::splat(simd, mean[1]));
        let (mut sums, mut squares) = ([Lanes::zero(simd); 4], [Lanes::zero(simd); 4]);
        let mut cursor = *ahead;
        for four in 0..BLOCK_ROWS / Lanes::<S>::LANES / 4 {
            cursor.step();
            for copy in 0..4 {
                let (index, scale) = (4 * four + copy, Lanes::load(simd, scales, 4 * four + copy));
                let z = deviation(Lanes::load(simd, column, index), origin, offset) * scale;
                z.store(column, index);
                (sums[copy], squares[copy]) = (z.mul_add(scale, sums[copy]), z.mul_add(z, squares[copy]));
            }
        }
        *ahead = cursor;
        [Lanes::sum_of(sums), Lanes::sum_of(squares)]
    }

    /// `residuals −= Σ multiples[j] · columns[j]`.
    pub fn subtract_columns<'a>(
        simd, columns: &'a [Column], multiples: &'a [f64], residuals: &'a mut Column
    ) {
        for first in (0..BLOCK_ROWS / Lanes::<S>::LANES).step_by(8) {
            let mut rest = [Lanes::zero(simd); 8];
            unrolled!(k < 8, {
                rest[k] = Lanes::load(simd, residuals, first + k);
            });
            for (column, &multiple) in columns.iter().zip(multiples) {
                let multiple = Lanes::splat(simd, multiple);
                unrolled!(k < 8, {
                    rest[k] = multiple.neg_mul_add(Lanes::load(simd, column, first + k), rest[k]);
                });
            }
            unrolled!(k < 8, {
                rest[k].store(residuals, first + k);
            });
        }
    }

    /// `sums[i][j] = decay · sums[i][j] + z[i]'z[j]` for `j ≥ i`, where `z` is the `features` and then
    /// the `targets`, `i` is a feature, and the rows of `sums` lie `stride` apart.
    pub fn add_column_products<'a>(
        simd, columns: [&'a [Column]; 2], decay: f64, out: (&'a mut [f64], usize), ahead: Ahead
    ) {
        let ([features, targets], (sums, stride), mut ahead) = (columns, out, ahead);
        let width = features.len() + targets.len();
        // A tile that hangs over the edge repeats the last column.
        let column = |j: usize| features.get(j).unwrap_or_else(|| &targets[j.min(width - 1) - features.len()]);
        for top in (0..features.len()).step_by(TILE) {
            for first in (top..width).step_by(TILE) {
                let tile = [top, first].map(|j| [column(j), column(j + 1), column(j + 2)]);
                let products = multiply(simd, tile, &mut ahead);
                for i in top..features.len().min(top + TILE) {
                    for j in first.max(i)..width.min(first + TILE) {
                        let sum = &mut sums[i * stride + j];
                        *sum = decay * *sum + products[i - top][j - first];
                    }
                }
            }
        }
    }
}
