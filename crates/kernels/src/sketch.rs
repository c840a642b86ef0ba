//! Matrix products on a panel: a stack of rows, `stride` apart, that fits in the cache.
//!
//! Each entry of a result is summed in one fixed order, whichever other entries are computed with
//! it. A general matrix product does not promise that, and the sketch needs it to give the same
//! bits for any batch size.

use std::array::from_fn;
use std::ops::Range;

use crate::{Real, Simd, Vector, dispatch, for_each_vector, prefetch};

/// A panel's width must be a multiple of this many bytes.
pub const STRIP_BYTES: usize = 256;
/// How many rows of a result are computed together, at most.
pub const TILE_ROWS: usize = 6;
const TILE_COLUMNS: usize = 4;

/// Where [`rotate`] looks for the weight of input row `input`, of `inputs`, in output row `output`.
pub fn weight_index(inputs: usize, input: usize, output: usize) -> usize {
    (output / TILE_ROWS * inputs + input) * TILE_ROWS + output % TILE_ROWS
}

dispatch! {
    /// Adds `Σₖ metric[k]·row_i[k]·row_j[k]` to `gram[i(i + 1)/2 + j]`, for `i` in `new` and `j ≤ i`.
    ///
    /// # Panics
    /// If `scratch` is shorter than [`TILE_ROWS`] strides, or another slice is too short.
    pub fn gram<'a, T>(
        simd, rows: &'a [T], stride: usize, new: Range<usize>, metric: &'a [T],
        scratch: &'a mut [T], gram: &'a mut [f64]
    ) {
        assert!(size_of_val(metric).is_multiple_of(STRIP_BYTES));
        let mut new = new;
        while !new.is_empty() {
            new.start += match new.len() {
                1 | 2 => gram_rows::<T, S, 1>(simd, rows, stride, &new, metric, scratch, gram),
                _ if S::REGISTER_COUNT < 32 => {
                    gram_rows::<T, S, 3>(simd, rows, stride, &new, metric, scratch, gram)
                }
                _ => gram_rows::<T, S, TILE_ROWS>(simd, rows, stride, &new, metric, scratch, gram),
            };
        }
    }

    /// Replaces the first `outputs` rows by weighted sums of the first `inputs` rows. `weights` is
    /// laid out by [`weight_index`].
    ///
    /// # Panics
    /// If `scratch` is shorter than `inputs` strips, or another slice is too short.
    pub fn rotate<'a, T>(
        simd, rows: &'a mut [T], stride: usize, width: usize, shape: [usize; 2],
        weights: &'a [T], scratch: &'a mut [T]
    ) {
        assert!((width * size_of::<T>()).is_multiple_of(STRIP_BYTES));
        if S::REGISTER_COUNT < 32 {
            rotate_strips::<T, S, 2>(simd, rows, stride, width, shape, weights, scratch);
        } else {
            rotate_strips::<T, S, 4>(simd, rows, stride, width, shape, weights, scratch);
        }
    }

    /// With `[a, b] = factors`: `squares = a · squares + row²` and `peaks = max(peaks, (b · row)²)`.
    /// Returns the largest `|row|` among the columns whose `metric` is 0.
    ///
    /// # Panics
    /// If a slice is shorter than `row`.
    pub fn observe<'a, T>(
        simd, row: &'a [T], metric: &'a [T], factors: [T; 2], squares: &'a mut [T], peaks: &'a mut [T]
    ) -> T {
        let p = row.len();
        let (metric, squares, peaks) = (&metric[..p], &mut squares[..p], &mut peaks[..p]);
        let (a, b) = (Vector::splat(simd, factors[0]), Vector::splat(simd, factors[1]));
        let zero = Vector::zero(simd);
        let mut unseen = [zero; 2];
        for_each_vector::<T, S, 2>(simd, p, #[inline(always)] |at| {
            let u = at.load(row);
            at.store(squares, a.mul_add(at.load(squares), u * u));
            at.store(peaks, at.load(peaks).max((b * u) * (b * u)));
            unseen[at.copy] = unseen[at.copy].max(at.load(metric).if_greater(zero, zero, u.abs()));
        });
        unseen[0].max(unseen[1]).largest()
    }

    /// `squares += row²`.
    ///
    /// # Panics
    /// If `squares` is shorter than `row`.
    pub fn add_squares<'a, T>(simd, row: &'a [T], squares: &'a mut [T]) {
        let squares = &mut squares[..row.len()];
        for_each_vector::<T, S, 4>(simd, row.len(), #[inline(always)] |at| {
            at.store(squares, at.load(row).mul_add(at.load(row), at.load(squares)));
        });
    }
}

/// [`gram`] for up to `R` rows from the start of `new`. Returns how many that was.
#[inline(always)]
fn gram_rows<T: Real, S: Simd, const R: usize>(
    simd: S,
    rows: &[T],
    stride: usize,
    new: &Range<usize>,
    metric: &[T],
    scaled: &mut [T],
    gram: &mut [f64],
) -> usize {
    let (width, end) = (metric.len(), new.end.min(new.start + R));
    let registers = width / Vector::<T, S>::LANES;
    // A tile that hangs over the edge repeats the last row.
    let row = |index: usize| &rows[index.min(end - 1) * stride..][..width];
    for r in 0..R {
        let (from, to) = (row(new.start + r), &mut scaled[r * stride..][..width]);
        for k in 0..registers {
            (Vector::load(simd, from, k) * Vector::load(simd, metric, k)).store(to, k);
        }
    }
    let left: [&[T]; R] = from_fn(|r| &scaled[r * stride..][..width]);
    for first in (0..end).step_by(TILE_COLUMNS) {
        let right: [&[T]; TILE_COLUMNS] = from_fn(|c| row(first + c));
        let mut sums = [[Vector::zero(simd); TILE_COLUMNS]; R];
        for k in 0..registers {
            let mut x = [Vector::zero(simd); R];
            for r in 0..R {
                x[r] = Vector::load(simd, left[r], k);
            }
            for c in 0..TILE_COLUMNS {
                let y = Vector::load(simd, right[c], k);
                for r in 0..R {
                    sums[r][c] = x[r].mul_add(y, sums[r][c]);
                }
            }
        }
        let mut totals = [[T::ZERO; TILE_COLUMNS]; R];
        for r in 0..R {
            for c in 0..TILE_COLUMNS {
                totals[r][c] = sums[r][c].sum();
            }
        }
        for (i, totals) in (new.start..end).zip(&totals) {
            let out = gram[i * (i + 1) / 2..][..=i].iter_mut().skip(first);
            out.zip(totals).for_each(|(out, total)| *out += total.to_f64());
        }
    }
    end - new.start
}

/// [`rotate`], `V` registers at a time. Each strip is copied aside first, so it can be overwritten.
#[inline(always)]
fn rotate_strips<T: Real, S: Simd, const V: usize>(
    simd: S,
    rows: &mut [T],
    stride: usize,
    width: usize,
    [inputs, outputs]: [usize; 2],
    weights: &[T],
    scratch: &mut [T],
) {
    let strip = V * Vector::<T, S>::LANES;
    let scratch = &mut scratch[..inputs * strip];
    for start in (0..width).step_by(strip) {
        for (input, to) in scratch.chunks_exact_mut(strip).enumerate() {
            let from = &rows[input * stride + start..][..strip];
            to.copy_from_slice(from);
            prefetch(from.as_ptr().wrapping_add(strip));
        }
        for first in (0..outputs).step_by(TILE_ROWS) {
            let weights = weights[first * inputs..].as_chunks::<TILE_ROWS>().0;
            let mut sums = [[Vector::zero(simd); V]; TILE_ROWS];
            for (from, weights) in scratch.chunks_exact(strip).zip(weights) {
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
