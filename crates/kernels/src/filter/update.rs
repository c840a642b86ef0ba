//! One row's sweep down the factor.

use core::sync::atomic::{Ordering, compiler_fence};

use super::{Filter, in_range};
use crate::{Real, Simd, Vector, dispatch};

dispatch! {
    /// Learns a row whose noise has the variance `noise`, and returns its prediction. A row past
    /// the filter's `reach` changes nothing and gets NaN.
    pub(super) fn update<'a, T, const N: usize>(
        simd, filter: &'a mut Filter<T, N>, row: &'a [T; N], target: T, noise: T,
    ) -> T {
        // This bias keeps what a quiet column decays to out of the slow subnormal range.
        let bias = T::from_f64(T::ROOT_TINY / 16.0);
        let mut deviations = *row;
        for_each_chunk::<T, S, N>(simd, 0, #[inline(always)] |at| {
            let offset = at.load(&filter.offsets) - Vector::splat(simd, bias);
            at.store(&mut deviations, (at.load(row) - at.load(&filter.origins)) - offset);
        });
        if !(in_range(target) && within(simd, &deviations, &filter.reach)) {
            return T::from_f64(f64::NAN);
        }

        let mean_variance = filter.mean_variance * filter.inverse_forgetting;
        let mut total = noise + mean_variance;
        let share = mean_variance / total;
        filter.mean_variance = share * noise;
        for_each_chunk::<T, S, N>(simd, 0, #[inline(always)] |at| {
            let deviation = at.load(&deviations);
            let offset = Vector::splat(simd, share).mul_add(deviation, at.load(&filter.offsets));
            at.store(&mut filter.offsets, offset);
            let peak = at.load(&filter.peaks).max(deviation.abs());
            at.store(&mut filter.peaks, peak);
        });
        let mut residual = (target - filter.target_origin) - (filter.target_offset - bias);
        let mut explained = filter.target_offset;
        filter.target_offset = mul_add(simd, share, residual, filter.target_offset);

        let mut next = deviations.first().copied().unwrap_or_default();
        unrolled::<N>(#[inline(always)] |i| {
            let (part, variance) = (next, filter.variances[i] * filter.inverse_forgetting);
            if i + 1 < N {
                // Taking it out of the updated register would lengthen the chain from column to column.
                next = mul_add(simd, -part, filter.factor[i][i + 1], deviations[i + 1]);
            }
            let gain = if part.magnitude() > filter.rounding[i] { variance * part } else { T::ZERO };
            let before = total;
            total = mul_add(simd, gain, part, before);
            let inverse = T::ONE / total;
            let (cosine, sine) = (before * inverse, gain * inverse);
            filter.variances[i] = variance * cosine;
            for_each_chunk::<T, S, N>(simd, i + 1, #[inline(always)] |at| {
                let (entry, value) = (at.load(&filter.factor[i]), at.load(&deviations));
                at.store(&mut deviations, Vector::splat(simd, part).neg_mul_add(entry, value));
                let kept = Vector::splat(simd, cosine) * entry;
                at.store(&mut filter.factor[i], Vector::splat(simd, sine).mul_add(value, kept));
            });
            let entry = filter.projection[i];
            filter.projection[i] = mul_add(simd, sine, residual, cosine * entry);
            residual = mul_add(simd, -part, entry, residual);
            explained = mul_add(simd, part, entry, explained);
            keep_apart();
        });

        // A row that opens a new direction is fitted exactly, and says nothing of the noise.
        if total * T::from_f64(T::ROOT_EPSILON) < noise {
            let square = residual * (residual / total);
            filter.residual_squares = mul_add(simd, filter.forgetting, filter.residual_squares, square);
            filter.residual_rows = mul_add(simd, filter.forgetting, filter.residual_rows, T::ONE);
        }
        filter.rows += 1;
        filter.target_origin + explained
    }
}

/// Whether every value is smaller than its bound in size. NaN is not.
#[inline(always)]
fn within<T: Real, S: Simd, const N: usize>(simd: S, values: &[T; N], bounds: &[T; N]) -> bool {
    let (zero, lanes) = (Vector::zero(simd), Vector::<T, S>::LANES);
    let mut outside = zero;
    for index in 0..N / lanes {
        let size = Vector::load(simd, values, index).abs();
        outside = Vector::load(simd, bounds, index).if_greater(
            size,
            outside,
            Vector::splat(simd, T::ONE),
        );
    }
    (N < lanes || !outside.any_greater(zero))
        && (N / lanes * lanes..N).all(|k| values[k].magnitude() < bounds[k])
}

/// Emits nothing, but stops the compiler from packing neighbouring columns into one register. It
/// would load two numbers at once that the last row stored apart, which stalls.
#[inline(always)]
fn keep_apart() {
    compiler_fence(Ordering::SeqCst);
}

/// `a · b + c`, fused where the level can.
#[inline(always)]
fn mul_add<T: Real, S: Simd>(simd: S, a: T, b: T, c: T) -> T {
    Vector::splat(simd, a).mul_add(Vector::splat(simd, b), Vector::splat(simd, c)).first()
}

/// A whole register of a row or, past the last of those, one number held in every lane. Masked
/// stores would be slower, and the next row could not load what they had just written.
#[derive(Clone, Copy)]
struct Chunk<S> {
    simd: S,
    index: usize,
    whole: bool,
}

impl<S: Simd> Chunk<S> {
    #[inline(always)]
    fn load<T: Real>(self, row: &[T]) -> Vector<T, S> {
        if self.whole {
            Vector::load(self.simd, row, self.index)
        } else {
            Vector::splat(self.simd, row[self.index])
        }
    }

    #[inline(always)]
    fn store<T: Real>(self, row: &mut [T], value: Vector<T, S>) {
        if self.whole {
            value.store(row, self.index);
        } else {
            row[self.index] = value.first();
        }
    }
}

/// Calls `body` on the chunks that hold the columns from `start` to `N`.
#[inline(always)]
fn for_each_chunk<T: Real, S: Simd, const N: usize>(
    simd: S,
    start: usize,
    mut body: impl FnMut(Chunk<S>),
) {
    let lanes = Vector::<T, S>::LANES;
    for index in start / lanes..N / lanes {
        body(Chunk { simd, index, whole: true });
    }
    for index in start.max(N / lanes * lanes)..N {
        body(Chunk { simd, index, whole: false });
        keep_apart();
    }
}

/// Calls `body` with `0..N`. The first 16 calls are written out, which gives the triangle's inner
/// loops constant bounds and keeps the row in registers.
#[inline(always)]
fn unrolled<const N: usize>(mut body: impl FnMut(usize)) {
    macro_rules! calls {
        ($($i:literal)*) => {$(if const { $i < N } { body($i) })*};
    }
    calls!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    for i in 16..N {
        body(i);
    }
}
