//! Matrix products on a panel: a stack of rows that fits in the cache.
//!
//! Each entry of a result is summed in one fixed order, whichever other entries are computed with
//! it. A general matrix product does not promise that, and the sketch needs it to give the same
//! bits for any batch size.

use std::ops::Range;

use super::Stack;
use crate::triangle::packed_row;
use crate::vector::prefetch_into;
use crate::{Ahead, Real, Simd, Vector, dispatch};

/// A panel's width must be a multiple of this many bytes.
pub const STRIP_BYTES: usize = 256;
/// How many rows of a result are computed together, at most.
pub const TILE_ROWS: usize = 6;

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
    /// Adds `Σₖ row_i[k]·row_j[k]` over `width` columns to the packed triangle `gram`, for `i` in
    /// `new` and `j ≤ i`.
    ///
    /// # Panics
    /// If a slice is too short.
    pub fn gram<'a, T>(
        simd, rows: Stack<'a, T>, width: usize, new: Range<usize>, gram: &'a mut [f64], ahead: Ahead
    ) {
        assert!((width * size_of::<T>()).is_multiple_of(STRIP_BYTES));
        let mut job = Products { rows, width, gram, ahead };
        if S::REGISTER_COUNT < 32 { job.add::<S, 4, 3>(simd, new) } else { job.add::<S, 6, 4>(simd, new) }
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
}

/// The arguments of [`gram`].
struct Products<'a, T> {
    rows: Stack<'a, T>,
    width: usize,
    gram: &'a mut [f64],
    ahead: Ahead,
}

impl<T: Real> Products<'_, T> {
    /// In tiles of `R` new rows, which stay in the first-level cache, by `C` rows that stream past.
    #[inline(always)]
    fn add<S: Simd, const R: usize, const C: usize>(&mut self, simd: S, mut new: Range<usize>) {
        while !new.is_empty() {
            // The odd rows go first, where the triangle is narrowest.
            let count = match new.len() % R {
                0 => R,
                1 | 2 => 1,
                odd => odd,
            };
            let tile = new.start..new.start + count;
            new.start = tile.end;
            if count == 1 {
                self.add_tiles::<S, 1, 6>(simd, tile)
            } else {
                self.add_tiles::<S, R, C>(simd, tile)
            }
        }
    }

    /// The products of up to `R` rows with themselves and all before them.
    #[inline(always)]
    fn add_tiles<S: Simd, const R: usize, const C: usize>(&mut self, simd: S, new: Range<usize>) {
        let (rows, width, mut ahead) = (self.rows, self.width, self.ahead);
        let pairs = width / Vector::<T, S>::LANES / 2;
        // A tile that hangs over the edge repeats the last row.
        let row = |index: usize| {
            &T::split::<S>(rows.row(index.min(new.end - 1), width)).0.as_chunks::<2>().0[..pairs]
        };
        let mut left = [row(new.start); R];
        for r in 1..R {
            left[r] = row(new.start + r);
        }
        for first in (0..new.end).step_by(C) {
            let mut right = [row(first); C];
            for c in 1..C {
                right[c] = row(first + c);
            }
            let mut sums = [[Vector::<T, S>::zero(simd); C]; R];
            for i in new.clone() {
                prefetch_into::<f64, 1>(self.gram.as_ptr().wrapping_add(packed_row(i) + first + C));
            }
            for pair in 0..pairs {
                if R > 1 {
                    ahead.step();
                }
                for half in 0..2 {
                    let mut y = [Vector::zero(simd); C];
                    for c in 0..C {
                        y[c] = Vector::load(simd, bytemuck::cast_slice(&right[c][pair]), half);
                    }
                    for r in 0..R {
                        let x = Vector::load(simd, bytemuck::cast_slice(&left[r][pair]), half);
                        for c in 0..C {
                            sums[r][c] = x.mul_add(y[c], sums[r][c]);
                        }
                    }
                }
            }
            let mut totals = [[0.0; C]; R];
            for r in 0..R {
                for c in 0..C {
                    totals[r][c] = sums[r][c].sum().to_f64();
                }
            }
            for (i, totals) in new.clone().zip(&totals) {
                let out = &mut self.gram[packed_row(i)..][first.min(i + 1)..=i];
                match out.first_chunk_mut::<C>() {
                    Some(out) => (0..C).for_each(|c| out[c] += totals[c]),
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
            let (weights, copies) = (&weights[..count - first], &mut copies[first..]);
            let mut sums = [[Vector::zero(simd); V]; TILE_ROWS];
            if first == 0 {
                for i in 0..weights.len() {
                    let from = &rows[inputs[i] * stride + start..][..strip];
                    let x = mix(simd, from, &weights[i], &mut sums);
                    for v in 0..V {
                        x[v].store(bytemuck::cast_slice_mut(&mut copies[i]), v);
                    }
                }
            } else {
                ahead.turn();
                let fours = copies.as_chunks::<4>().0;
                let weight_fours = &weights.as_chunks::<4>().0[..fours.len()];
                for four in 0..fours.len() {
                    ahead.step();
                    for i in 0..4 {
                        mix(
                            simd,
                            bytemuck::cast_slice(&fours[four][i]),
                            &weight_fours[four][i],
                            &mut sums,
                        );
                    }
                }
                for i in 4 * fours.len()..weights.len() {
                    mix(simd, bytemuck::cast_slice(&copies[i]), &weights[i], &mut sums);
                }
            }
            for r in 0..TILE_ROWS {
                if first + r < outputs {
                    let to = &mut rows[(first + r) * stride + start..][..strip];
                    for v in 0..V {
                        sums[r][v].store(to, v);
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
    for v in 0..V {
        x[v] = Vector::load(simd, from, v);
    }
    for r in 0..TILE_ROWS {
        let weight = Vector::splat(simd, weights[r]);
        for v in 0..V {
            sums[r][v] = x[v].mul_add(weight, sums[r][v]);
        }
    }
    x
}
