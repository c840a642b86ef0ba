//! One-sided Jacobi rotations, for a singular value decomposition that starts from a nearby one.

use crate::blas::dot_in_line;
use crate::{Real, Simd, Vector, dispatch, for_each_vector};

const MOST_SWEEPS: usize = 40;
/// Rotations are planned this many at a time, so that their square roots overlap.
const GROUP: usize = 8;

/// Vectors of one length that follow one another. That length is a multiple of 64 bytes.
pub struct Vectors<'a, T> {
    /// Their numbers.
    pub numbers: &'a mut [T],
    /// The length of each.
    pub length: usize,
}

impl<T: Real> Vectors<'_, T> {
    #[inline(always)]
    fn get(&self, index: usize) -> &[T] {
        &self.numbers[index * self.length..][..self.length]
    }

    #[inline(always)]
    fn rotate<S: Simd>(&mut self, simd: S, Rotation { i, j, cos, sin }: Rotation) {
        let (before, after) = self.numbers.split_at_mut(j * self.length);
        let (first, second) =
            (&mut before[i * self.length..][..self.length], &mut after[..self.length]);
        let (cos, sin) =
            (Vector::splat(simd, T::from_f64(cos)), Vector::splat(simd, T::from_f64(sin)));
        for_each_vector::<T, S, 1>(
            simd,
            self.length,
            #[inline(always)]
            |at| {
                let (a, b) = (at.load(first), at.load(second));
                at.store(first, sin.neg_mul_add(b, cos * a));
                at.store(second, sin.mul_add(a, cos * b));
            },
        );
    }
}

/// A rotation of vectors `i < j`.
#[derive(Clone, Copy, Default)]
struct Rotation {
    i: usize,
    j: usize,
    cos: f64,
    sin: f64,
}

/// Pair number `pair` in round `round` of a tournament in which every two of `players`, an even
/// number, meet once. The pairs of one round share no player.
#[inline(always)]
fn pairing(players: usize, round: usize, pair: usize) -> (usize, usize) {
    let last = players - 1;
    let wrap = |seat: usize| if seat < last { seat } else { seat - last };
    let (a, b) = (wrap(round + pair), if pair == 0 { last } else { wrap(round + last - pair) });
    (a.min(b), a.max(b))
}

dispatch! {
    /// Rotates pairs of `vectors` until all are orthogonal, turns `companions` in the same way, and
    /// writes the squared lengths to `squares`, which sets the count. The largest number should be
    /// near 1: a vector shorter than a few roundings of that is left as it is.
    ///
    /// Each sweep about squares the cosines, so nearly orthogonal vectors take two or three.
    ///
    /// # Panics
    /// If there are too few vectors or companions.
    pub fn orthogonalise<'a, T>(
        simd, vectors: Vectors<'a, T>, companions: Vectors<'a, T>, squares: &'a mut [f64]
    ) {
        let (mut vectors, mut companions, count) = (vectors, companions, squares.len());
        let (players, rounding) = (count.next_multiple_of(2), (4.0 * T::EPSILON).powi(2));
        let mut is_done = count < 2;
        for sweep in 0..=MOST_SWEEPS {
            for (i, square) in squares.iter_mut().enumerate() {
                *square = dot_in_line(simd, vectors.get(i), vectors.get(i)).to_f64();
            }
            if is_done || sweep == MOST_SWEEPS {
                break;
            }
            // Both are squared.
            let (mut largest_cosine, mut largest_tangent) = (0.0, 0.0);
            for round in 0..players - 1 {
                for first in (0..players / 2).step_by(GROUP) {
                    let (mut plan, mut planned) = ([Rotation::default(); GROUP], 0);
                    for pair in first..(players / 2).min(first + GROUP) {
                        let (i, j) = pairing(players, round, pair);
                        if j == count || squares[i] <= rounding || squares[j] <= rounding {
                            continue;
                        }
                        let product = dot_in_line(simd, vectors.get(i), vectors.get(j)).to_f64();
                        let cosine = product * product / (squares[i] * squares[j]);
                        let gap = 0.5 * (squares[j] - squares[i]);
                        let root = (gap * gap + product * product + T::TINY).sqrt();
                        let tangent = product / (gap + root.copysign(gap));
                        let cos = 1.0 / (1.0 + tangent * tangent).sqrt();
                        plan[planned] = Rotation { i, j, cos, sin: cos * tangent };
                        planned += 1;
                        squares[i] -= tangent * product;
                        squares[j] += tangent * product;
                        if cosine > largest_cosine {
                            largest_cosine = cosine;
                        }
                        if tangent * tangent > largest_tangent {
                            largest_tangent = tangent * tangent;
                        }
                    }
                    for &rotation in &plan[..planned] {
                        vectors.rotate(simd, rotation);
                        companions.rotate(simd, rotation);
                    }
                }
            }
            // A pair that has been made orthogonal is upset only by an angle times another cosine.
            is_done = largest_cosine * largest_tangent.max(largest_cosine) <= 100.0 * rounding;
        }
    }
}
