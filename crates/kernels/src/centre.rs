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

/// Some rows of one column, with its mean in two parts and its slope.
pub struct Term<'a, X> {
    /// The column's values.
    pub values: &'a [X],
    /// The origin and the offset.
    pub mean: [f64; 2],
    /// The slope.
    pub slope: f64,
}

dispatch! {
    /// `sums += Σ slope · (values − mean)`, a term at a time and with no fused multiplication.
    ///
    /// # Panics
    /// If a term has fewer values than there are sums.
    pub fn add_terms<'a, X, const N: usize>(simd, terms: &'a [Term<'a, X>; N], sums: &'a mut [f64]) {
        let (zero, length) = (Vector::<f64, S>::zero(simd), sums.len());
        let (mut columns, mut constants) = ([&[][..]; N], [[zero; 3]; N]);
        for j in 0..N {
            let Term { values, mean: [origin, offset], slope } = terms[j];
            columns[j] = &values[..length];
            constants[j] = [zero.constant(origin), zero.constant(offset), zero.constant(slope)];
        }
        for_each_vector::<f64, S, 1>(simd, length, #[inline(always)] |at| {
            let mut sum = at.load(sums);
            for j in 0..N {
                let x = match size_of::<X>() {
                    4 => at.load_f32(bytemuck::cast_slice(columns[j])),
                    _ => at.load(bytemuck::cast_slice(columns[j])),
                };
                let [origin, offset, slope] = constants[j];
                sum = sum + deviation(x, origin, offset) * slope;
            }
            at.store(sums, sum);
        });
    }
}
