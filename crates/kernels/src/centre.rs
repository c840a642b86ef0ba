//! Deviations from a running mean that is kept as `origin + offset`.
//!
//! The origin is a row of the stream, so a large offset such as a timestamp cancels exactly before
//! anything is rounded, and a column that has not varied has a deviation of exactly 0.

use crate::{At, LINE_BYTES, Real, Simd, Vector, dispatch, for_each_vector, prefetch};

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
        CentredDot::new(simd, Some((origin, offset)), &slopes[..x.len()]).of(x)
    }
}

/// [`centred_dot`] to inline into a loop over rows, whose next numbers it prefetches. With no
/// means it gives the bits of [`dot`](crate::blas::dot).
pub struct CentredDot<'a, T: Real, S: Simd> {
    simd: S,
    means: Option<(&'a [T], &'a [T])>,
    slopes: &'a [T],
    /// The origin, offset and slopes in the last, partly filled register.
    tail: [Vector<T, S>; 3],
}

impl<'a, T: Real, S: Simd> CentredDot<'a, T, S> {
    /// Panics if the origin or the offset is shorter than `slopes`.
    #[inline(always)]
    pub fn new(simd: S, means: Option<(&'a [T], &'a [T])>, slopes: &'a [T]) -> Self {
        let p = slopes.len();
        let means = means.map(|(origin, offset)| (&origin[..p], &offset[..p]));
        let (mut tail, whole) = ([Vector::zero(simd); 3], p - p % Vector::<T, S>::LANES);
        if whole < p {
            tail[2] = Vector::load_up_to(simd, &slopes[whole..]);
            if let Some((origin, offset)) = means {
                tail[0] = Vector::load_up_to(simd, &origin[whole..]);
                tail[1] = Vector::load_up_to(simd, &offset[whole..]);
            }
        }
        Self { simd, means, slopes, tail }
    }

    /// `(x − mean)'slopes`. Panics if `x` is shorter than the slopes.
    #[inline(always)]
    pub fn of(&self, x: &[T]) -> T {
        let x = &x[..self.slopes.len()];
        self.sum(
            x.as_ptr().cast(),
            size_of::<T>(),
            #[inline(always)]
            |at| at.load(x),
        )
    }

    /// The same bits for a row in `f32`, which it widens as it goes.
    #[inline(always)]
    pub fn of_f32(&self, x: &[f32]) -> T {
        let x = &x[..self.slopes.len()];
        self.sum(
            x.as_ptr().cast(),
            size_of::<f32>(),
            #[inline(always)]
            |at| at.load_f32(x),
        )
    }

    /// The row lies at `address`, and its numbers have `bytes` bytes each.
    #[inline(always)]
    fn sum(&self, address: *const u8, bytes: usize, load: impl Fn(At<T, S>) -> Vector<T, S>) -> T {
        let Self { simd, means, slopes, tail } = *self;
        let mut sums = [Vector::zero(simd); 4];
        for_each_vector::<T, S, 4>(
            simd,
            slopes.len(),
            #[inline(always)]
            |at| {
                let register_bytes = bytes * Vector::<T, S>::LANES;
                if (at.copy * register_bytes).is_multiple_of(LINE_BYTES) {
                    prefetch(address.wrapping_add(4096 + at.register() * register_bytes));
                }
                let (d, slopes) = match means {
                    _ if at.is_tail() => (deviation(load(at), tail[0], tail[1]), tail[2]),
                    Some((origin, offset)) => {
                        (deviation(load(at), at.load(origin), at.load(offset)), at.load(slopes))
                    }
                    None => (load(at), at.load(slopes)),
                };
                sums[at.copy] = d.mul_add(slopes, sums[at.copy]);
            },
        );
        Vector::sum_of(sums)
    }
}
