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
        dot_in_line(simd, x, Some((origin, offset)), slopes)
    }
}

/// [`centred_dot`] to inline into a loop over rows, whose next numbers it prefetches. With no
/// means it gives the bits of [`dot`](crate::blas::dot).
#[inline(always)]
pub fn dot_in_line<T: Real, S: Simd>(
    simd: S,
    x: &[T],
    means: Option<(&[T], &[T])>,
    slopes: &[T],
) -> T {
    let p = x.len();
    let (means, slopes) =
        (means.map(|(origin, offset)| (&origin[..p], &offset[..p])), &slopes[..p]);
    let ahead = x.as_ptr().wrapping_byte_add(4096);
    let mut sums = [Vector::zero(simd); 4];
    for_each_vector::<T, S, 4>(
        simd,
        p,
        #[inline(always)]
        |at| {
            at.prefetch(ahead);
            let d = match means {
                Some((origin, offset)) => deviation(at.load(x), at.load(origin), at.load(offset)),
                None => at.load(x),
            };
            sums[at.copy] = d.mul_add(at.load(slopes), sums[at.copy]);
        },
    );
    Vector::sum_of(sums)
}
