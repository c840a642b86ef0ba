//! Deviations from a running mean that is kept as `origin + offset`.
//!
//! The origin is a row of the stream, so a large offset such as a timestamp cancels exactly before
//! anything is rounded, and a column that has not varied has a deviation of exactly 0.

use crate::{Real, Simd, Vector, dispatch, for_each_vector};

/// `x − mean` for one register, for kernels that centre inside their own sweep.
#[inline(always)]
pub fn deviation<T: Real, S: Simd>(
    x: Vector<T, S>,
    origin: Vector<T, S>,
    offset: Vector<T, S>,
) -> Vector<T, S> {
    (x - origin) - offset
}

dispatch! {
    /// Writes `out = scale · (x − mean)` and returns `|out|²`, which is finite only if `x` is.
    ///
    /// # Panics
    /// If a slice is shorter than `x`.
    pub fn deviations<'a, T>(
        simd, x: &'a [T], origin: &'a [T], offset: &'a [T], scale: T, out: &'a mut [T]
    ) -> T {
        let p = x.len();
        let (origin, offset, out) = (&origin[..p], &offset[..p], &mut out[..p]);
        let scale = Vector::splat(simd, scale);
        let mut sums = [Vector::zero(simd); 4];
        for_each_vector::<T, S, 4>(simd, p, #[inline(always)] |at| {
            let u = scale * deviation(at.load(x), at.load(origin), at.load(offset));
            at.store(out, u);
            sums[at.copy] = u.mul_add(u, sums[at.copy]);
        });
        Vector::sum_of(sums)
    }

    /// Returns `(x − mean)'slopes`.
    ///
    /// # Panics
    /// If a slice is shorter than `x`.
    pub fn centred_dot<'a, T>(
        simd, x: &'a [T], origin: &'a [T], offset: &'a [T], slopes: &'a [T]
    ) -> T {
        let p = x.len();
        let (origin, offset, slopes) = (&origin[..p], &offset[..p], &slopes[..p]);
        let mut sums = [Vector::zero(simd); 4];
        for_each_vector::<T, S, 4>(simd, p, #[inline(always)] |at| {
            let d = deviation(at.load(x), at.load(origin), at.load(offset));
            sums[at.copy] = d.mul_add(at.load(slopes), sums[at.copy]);
        });
        Vector::sum_of(sums)
    }
}
