//! The two-loop product of the paper's equation (3).
//!
//! With `v_j = C u_j` for each row `u_j` of the window, it applies the Sherman-Morrison factors in
//! turn: `v_j −= v_i (u_i'v_j) / (γ + u_i'v_i)` for every `i < j`. Each pass here applies one factor
//! to several vectors and takes the dot products for the next, so a vector is read once a factor.

use super::Window;
use super::system::most_growth;
use crate::{Real, Simd, Vector, dispatch};

dispatch! {
    /// Returns `s = γ + x'v` and leaves `v` in the last row of `vectors`; the step is `η r v / s`.
    /// Returns `None` if a denominator has lost too many digits to cancellation, or is not finite.
    ///
    /// `covariance` is `C`, of a padded length, and `noise` is `γ` for each row of the window. `vectors`
    /// is scratch for that many rows of that length, and `sums` for twice that many numbers.
    ///
    /// # Panics
    /// If a slice is shorter than that.
    pub fn direction<'a, T>(
        simd,
        window: Window<'a, T>,
        covariance: &'a [T],
        noise: &'a [f64],
        vectors: &'a mut [T],
        sums: &'a mut [f64],
    ) -> Option<f64> {
        let (rows, length) = (window.rows(), covariance.len());
        let (dots, sizes) = sums[..2 * rows].split_at_mut(rows);
        for j in 0..rows {
            let (first, row) = (window.row(0, 0..length), window.row(j, 0..length));
            [dots[j], sizes[j]] = start(simd, covariance, first, row, &mut vectors[j * length..][..length]);
        }
        let mut denominator = 0.0;
        for i in 0..rows {
            denominator = noise[i] + dots[i];
            let sound = denominator * most_growth::<T>() > noise[i] + sizes[i];
            if !sound {
                return None;
            }
            let (done, mut later) = vectors[i * length..rows * length].split_at_mut(length);
            let mut dots = &mut dots[i + 1..];
            let next_row = window.row((i + 1).min(rows - 1), 0..length);
            let factor = Factor { vector: done, reciprocal: 1.0 / denominator, next_row };
            factor.apply::<S, 4>(simd, &mut later, &mut dots);
            factor.apply::<S, 2>(simd, &mut later, &mut dots);
            factor.apply::<S, 1>(simd, &mut later, &mut dots);
        }
        // x'v against x'C x tells how much of v has cancelled.
        (dots[rows - 1] * most_growth::<T>() >= sizes[rows - 1]).then_some(denominator)
    }
}

/// Writes `v = C row`, and returns `first'v` and `row'v`.
#[inline(always)]
fn start<T: Real, S: Simd>(
    simd: S,
    covariance: &[T],
    first: &[T],
    row: &[T],
    v: &mut [T],
) -> [f64; 2] {
    let (mut with_first, mut with_row) = (Vector::zero(simd), Vector::zero(simd));
    for register in 0..covariance.len() / Vector::<T, S>::LANES {
        let u = Vector::load(simd, row, register);
        let scaled = Vector::load(simd, covariance, register) * u;
        scaled.store(v, register);
        with_first = scaled.mul_add(Vector::load(simd, first, register), with_first);
        with_row = scaled.mul_add(u, with_row);
    }
    [with_first.sum().to_f64(), with_row.sum().to_f64()]
}

struct Factor<'a, T> {
    vector: &'a [T],
    reciprocal: f64,
    next_row: &'a [T],
}

impl<T: Real> Factor<'_, T> {
    /// Applies the factor to the leading vectors, `GROUP` at a time, and drops them from the slices.
    /// Their `dots` with this factor's row become those with the next.
    #[inline(always)]
    fn apply<S: Simd, const GROUP: usize>(
        &self,
        simd: S,
        vectors: &mut &mut [T],
        dots: &mut &mut [f64],
    ) {
        let length = self.vector.len();
        let next_row = &self.next_row[..length];
        while let Some(group_dots) = dots.split_off_mut(..GROUP) {
            let group: [&mut [T]; GROUP] = core::array::from_fn(|_| {
                vectors.split_off_mut(..length).expect("a vector for each dot")
            });
            let (mut shares, mut sums) = ([Vector::zero(simd); GROUP], [Vector::zero(simd); GROUP]);
            for (share, dot) in shares.iter_mut().zip(&*group_dots) {
                *share = Vector::splat(simd, T::from_f64(dot * self.reciprocal));
            }
            for register in 0..length / Vector::<T, S>::LANES {
                let (done, next) = (
                    Vector::load(simd, self.vector, register),
                    Vector::load(simd, next_row, register),
                );
                for k in 0..GROUP {
                    let v = shares[k]
                        .neg_mul_add(done, Vector::load(simd, &group[k][..length], register));
                    v.store(&mut group[k][..length], register);
                    sums[k] = v.mul_add(next, sums[k]);
                }
            }
            for (dot, sum) in group_dots.iter_mut().zip(sums) {
                *dot = sum.sum().to_f64();
            }
        }
    }
}
