//! Matrix products on a panel: a stack of rows that fits in the cache.
//!
//! Each entry of a result is summed in one fixed order, whichever other entries are computed with
//! it. A general matrix product does not promise that, and the sketch needs it to give the same
//! bits for any batch size.

use std::array::from_fn;
use std::ops::Range;

use super::Ahead;
use crate::triangle::packed_row;
use crate::vector::prefetch_into;
use crate::{Real, Simd, Vector, dispatch, for_each_vector};

/// A panel's width must be a multiple of this many bytes.
pub const STRIP_BYTES: usize = 256;
/// How many rows of a result are computed together, at most.
pub const TILE_ROWS: usize = 6;
const TILE_COLUMNS: usize = 4;

/// Rows that lie `stride` apart.
#[derive(Clone, Copy)]
pub struct Stack<'a, T> {
    /// From the first row on.
    pub values: &'a [T],
    /// The distance from one row to the next.
    pub stride: usize,
}

impl<'a, T> Stack<'a, T> {
    /// The first `length` numbers of a row.
    #[inline(always)]
    pub fn row(self, row: usize, length: usize) -> &'a [T] {
        &self.values[row * self.stride..][..length]
    }
}

/// Mixtures of rows, of which output `k` draws only on the inputs from `k` on.
#[derive(Clone, Copy)]
pub struct Rotation<'a, T> {
    /// The row that is each input.
    pub inputs: &'a [usize],
    /// How many mixtures there are.
    pub outputs: usize,
    /// Laid out by [`weight_index`].
    pub weights: &'a [T],
}

/// Where a [`Rotation`] of `inputs` rows has the weight of one `input` in one `output`.
#[inline(always)]
pub fn weight_index(inputs: usize, input: usize, output: usize) -> usize {
    (output / TILE_ROWS * inputs + input) * TILE_ROWS + output % TILE_ROWS
}

dispatch! {
    /// Adds `Σₖ covariance[k]·row_i[k]·row_j[k]` to the packed triangle `gram`, for `i` in `new` and
    /// `j ≤ i`.
    ///
    /// # Panics
    /// If `scratch` is shorter than [`TILE_ROWS`] strides, or another slice is too short.
    pub fn gram<'a, T>(
        simd, rows: Stack<'a, T>, new: Range<usize>, covariance: &'a [T], scratch: &'a mut [T],
        gram: &'a mut [f64], ahead: Ahead
    ) {
        assert!(size_of_val(covariance).is_multiple_of(STRIP_BYTES));
        let mut job = Products { rows, covariance, scratch, gram, ahead };
        if S::REGISTER_COUNT < 32 { job.add::<S, 3>(simd, new) } else { job.add::<S, TILE_ROWS>(simd, new) }
    }

    /// Replaces the first rows by the outputs of `rotation`.
    ///
    /// # Panics
    /// If `scratch` is shorter than a strip for each input, or another slice is too short.
    pub fn rotate<'a, T>(
        simd, rows: &'a mut [T], stride: usize, width: usize, rotation: Rotation<'a, T>,
        scratch: &'a mut [T], ahead: Ahead
    ) {
        assert!((width * size_of::<T>()).is_multiple_of(STRIP_BYTES));
        if S::REGISTER_COUNT < 32 {
            rotate_strips::<T, S, 2>(simd, rows, stride, width, rotation, scratch, ahead);
        } else {
            rotate_strips::<T, S, 4>(simd, rows, stride, width, rotation, scratch, ahead);
        }
    }

    /// `sum += Σᵢ weights[i] · row_i`.
    ///
    /// # Panics
    /// If there are fewer rows than weights, or they are shorter than `sum`.
    pub fn add_rows<'a, T>(simd, rows: Stack<'a, T>, weights: &'a [f64], sum: &'a mut [T]) {
        add_rows_in_line(simd, rows, weights, sum);
    }

    /// `sum += Σᵢ row_i²`, over the first `count` rows.
    ///
    /// # Panics
    /// If there are fewer rows, or they are shorter than `sum`.
    pub fn add_squares<'a, T>(simd, rows: Stack<'a, T>, count: usize, sum: &'a mut [T]) {
        for first in (0..count / 4 * 4).step_by(4) {
            add_tile::<T, S, 4, true>(simd, rows, first, &[1.0; 4], sum);
        }
        for row in count / 4 * 4..count {
            add_tile::<T, S, 1, true>(simd, rows, row, &[1.0], sum);
        }
    }
}

#[inline(always)]
pub(super) fn add_rows_in_line<T: Real, S: Simd>(
    simd: S,
    rows: Stack<'_, T>,
    weights: &[f64],
    sum: &mut [T],
) {
    let (fours, rest) = weights.as_chunks::<4>();
    for (index, weights) in fours.iter().enumerate() {
        add_tile::<T, S, 4, false>(simd, rows, 4 * index, weights, sum);
    }
    for (index, &weight) in rest.iter().enumerate() {
        add_tile::<T, S, 1, false>(simd, rows, 4 * fours.len() + index, &[weight], sum);
    }
}

/// `sum += Σᵢ weights[i] · row_i`, or `Σᵢ row_i²` if `SQUARES`, over the `R` rows from `first` on.
#[inline(always)]
pub(super) fn add_tile<T: Real, S: Simd, const R: usize, const SQUARES: bool>(
    simd: S,
    rows: Stack<'_, T>,
    first: usize,
    weights: &[f64; R],
    sum: &mut [T],
) {
    let length = sum.len();
    let mut terms: [(&[T], _); R] = [(&[], Vector::zero(simd)); R];
    for (r, term) in terms.iter_mut().enumerate() {
        *term = (rows.row(first + r, length), Vector::splat(simd, T::from_f64(weights[r])));
    }
    for_each_vector::<T, S, 1>(
        simd,
        length,
        #[inline(always)]
        |at| {
            let mut total = at.load(sum);
            for (row, weight) in terms {
                let x = at.load(row);
                total = x.mul_add(if SQUARES { x } else { weight }, total);
            }
            at.store(sum, total);
        },
    );
}

/// The arguments of [`gram`].
struct Products<'a, T> {
    rows: Stack<'a, T>,
    covariance: &'a [T],
    scratch: &'a mut [T],
    gram: &'a mut [f64],
    ahead: Ahead,
}

impl<T: Real> Products<'_, T> {
    #[inline(always)]
    fn add<S: Simd, const R: usize>(&mut self, simd: S, mut new: Range<usize>) {
        while !new.is_empty() {
            // The odd rows go first, where the triangle is narrowest.
            let odd = new.len() % R;
            let count = if odd == 0 {
                R
            } else if odd < 3 {
                1
            } else {
                odd
            };
            let tile = new.start..new.start + count;
            new.start = tile.end;
            if count == 1 {
                self.add_tiles::<S, 1>(simd, tile)
            } else {
                self.add_tiles::<S, R>(simd, tile)
            }
        }
    }

    /// The products of up to `R` rows with themselves and all before them.
    #[inline(always)]
    fn add_tiles<S: Simd, const R: usize>(&mut self, simd: S, new: Range<usize>) {
        let (rows, width, mut ahead) = (self.rows, self.covariance.len(), self.ahead);
        let registers = width / Vector::<T, S>::LANES;
        // A tile that hangs over the edge repeats the last row.
        let row = |index: usize| rows.row(index.min(new.end - 1), width);
        // The scaled rows are interleaved, so that one pointer walks them all.
        let scaled = T::split_mut::<S>(self.scratch).0[..R * registers].as_chunks_mut::<R>().0;
        let left: [&[T]; R] = from_fn(|r| row(new.start + r));
        for (k, scaled) in scaled.iter_mut().enumerate() {
            let covariance = Vector::load(simd, self.covariance, k);
            for (r, left) in left.iter().enumerate() {
                let product = Vector::load(simd, &left[..width], k) * covariance;
                product.store(bytemuck::cast_slice_mut(scaled), r);
            }
        }
        for first in (0..new.end).step_by(TILE_COLUMNS) {
            let right: [&[T]; TILE_COLUMNS] = from_fn(|c| row(first + c));
            let mut sums = [[Vector::zero(simd); TILE_COLUMNS]; R];
            for i in new.clone() {
                prefetch_into::<f64, 1>(self.gram.as_ptr().wrapping_add(packed_row(i) + first + 3));
            }
            for (pair, scaled) in scaled.as_chunks::<2>().0.iter().enumerate() {
                if R > 1 {
                    ahead.step();
                }
                for (half, scaled) in scaled.iter().enumerate() {
                    let mut x = [Vector::zero(simd); R];
                    for (r, x) in x.iter_mut().enumerate() {
                        *x = Vector::load(simd, bytemuck::cast_slice(scaled), r);
                    }
                    for c in 0..TILE_COLUMNS {
                        let y = Vector::load(simd, &right[c][..width], 2 * pair + half);
                        for r in 0..R {
                            sums[r][c] = x[r].mul_add(y, sums[r][c]);
                        }
                    }
                }
            }
            let mut totals = [[0.0; TILE_COLUMNS]; R];
            for r in 0..R {
                for c in 0..TILE_COLUMNS {
                    totals[r][c] = sums[r][c].sum().to_f64();
                }
            }
            for (i, totals) in new.clone().zip(&totals) {
                let out = &mut self.gram[packed_row(i)..][first.min(i + 1)..=i];
                match out.first_chunk_mut::<TILE_COLUMNS>() {
                    Some(out) => *out = from_fn(|c| out[c] + totals[c]),
                    None => out.iter_mut().zip(totals).for_each(|(out, total)| *out += total),
                }
            }
        }
        self.ahead = ahead;
    }
}

/// [`rotate`], `V` registers at a time. The first tile of a strip copies the inputs aside as it
/// reads them, so that they can be overwritten.
#[inline(always)]
fn rotate_strips<T: Real, S: Simd, const V: usize>(
    simd: S,
    rows: &mut [T],
    stride: usize,
    width: usize,
    Rotation { inputs, outputs, weights }: Rotation<'_, T>,
    scratch: &mut [T],
    mut ahead: Ahead,
) {
    let (strip, count) = (V * Vector::<T, S>::LANES, inputs.len());
    let copies = &mut T::split_mut::<S>(scratch).0.as_chunks_mut::<V>().0[..count];
    for start in (0..width).step_by(strip) {
        for first in (0..outputs).step_by(TILE_ROWS) {
            let weights = weights[weight_index(count, first, first)..].as_chunks::<TILE_ROWS>().0;
            let mut sums = [[Vector::zero(simd); V]; TILE_ROWS];
            if first == 0 {
                for ((copy, weights), input) in copies.iter_mut().zip(weights).zip(inputs) {
                    let from = &rows[input * stride + start..][..strip];
                    for (v, x) in mix(simd, from, weights, &mut sums).into_iter().enumerate() {
                        x.store(bytemuck::cast_slice_mut(copy), v);
                    }
                }
            } else {
                let (fours, rest) = copies[first..].as_chunks::<4>();
                for (four, weights) in fours.iter().zip(weights.as_chunks::<4>().0) {
                    ahead.step();
                    for (copy, weights) in four.iter().zip(weights) {
                        mix(simd, bytemuck::cast_slice(copy), weights, &mut sums);
                    }
                }
                for (copy, weights) in rest.iter().zip(&weights[4 * fours.len()..]) {
                    mix(simd, bytemuck::cast_slice(copy), weights, &mut sums);
                }
            }
            for (r, sums) in sums.into_iter().enumerate() {
                if first + r < outputs {
                    let to = &mut rows[(first + r) * stride + start..][..strip];
                    for (v, sum) in sums.into_iter().enumerate() {
                        sum.store(to, v);
                    }
                }
            }
        }
    }
}

/// Adds one input's strip to the sums of a tile, and returns it.
#[inline(always)]
fn mix<T: Real, S: Simd, const V: usize>(
    simd: S,
    from: &[T],
    weights: &[T; TILE_ROWS],
    sums: &mut [[Vector<T, S>; V]; TILE_ROWS],
) -> [Vector<T, S>; V] {
    let mut x = [Vector::zero(simd); V];
    for (v, x) in x.iter_mut().enumerate() {
        *x = Vector::load(simd, from, v);
    }
    for r in 0..TILE_ROWS {
        let weight = Vector::splat(simd, weights[r]);
        for v in 0..V {
            sums[r][v] = x[v].mul_add(weight, sums[r][v]);
        }
    }
    x
}
