//! Raising a prior that has fallen behind the columns' variances.

use super::Window;
use crate::{Real, Simd, Vector, dispatch};

/// The prior and what depends on it, in padded slices.
pub struct Belief<'a, T> {
    /// The sums of squares, without the window's newest row.
    pub squares: &'a [T],
    /// The prior's share of the diagonal.
    pub prior: &'a mut [T],
    /// `C`, which is 0 where the prior is.
    pub inverse: &'a mut [T],
    /// The slopes of each target in turn, each as long as `prior`.
    pub slopes: &'a mut [T],
    /// The slopes that the prior pulls towards, laid out alike. Empty stands for zeros.
    pub start: &'a [T],
}

/// Positive where the prior is below `per_square` times the sum of squares with the `new` row.
#[inline(always)]
pub(super) fn shortfall<T: Real, S: Simd>(
    per_square: Vector<T, S>,
    squares: Vector<T, S>,
    new: Vector<T, S>,
    prior: Vector<T, S>,
) -> Vector<T, S> {
    per_square * new.mul_add(new, squares) - prior
}

dispatch! {
    /// Where the prior is below `trigger` times the sum of squares, raises it to `wanted` times that.
    ///
    /// The rise counts as an observation that the slope is at its start, which moves the slopes by
    /// `z`. `sides` has a right-hand side for each target, from which `U z` is subtracted.
    ///
    /// # Panics
    /// If a slice or the window's rows are too short.
    pub fn raise<'a, T>(simd, belief: Belief<'a, T>, window: Window<'a, T>, trigger: T, wanted: T, sides: &'a mut [f64]) {
        let Belief { squares, prior, inverse, slopes, start } = belief;
        let (length, rows, lanes) = (prior.len(), window.rows(), Vector::<T, S>::LANES);
        let (squares, newest) = (&squares[..length], window.row(rows - 1, 0..length));
        let (zero, one) = (Vector::zero(simd), Vector::splat(simd, T::ONE));
        let (trigger, wanted) = (Vector::splat(simd, trigger), Vector::splat(simd, wanted));
        let (tiny, most) = (Vector::splat(simd, T::from_f64(T::TINY)), Vector::splat(simd, T::from_f64(1e6 * T::HUGE)));
        for register in 0..length / lanes {
            let (total, new) = (Vector::load(simd, squares, register), Vector::load(simd, newest, register));
            let old_prior = Vector::load(simd, prior, register);
            let short = shortfall(trigger, total, new, old_prior);
            if short.largest().to_f64() <= T::TINY {
                continue;
            }
            let (c, raised) = (Vector::load(simd, inverse, register), wanted * new.mul_add(new, total));
            let raised = raised.if_greater(most, most, raised);
            let before = old_prior.if_greater(zero, one / c, zero);
            let lowered = one / (before + (raised - old_prior));
            short.if_greater(tiny, raised, old_prior).store(prior, register);
            short.if_greater(tiny, lowered, c).store(inverse, register);

            for (target, side) in sides.chunks_exact_mut(rows).enumerate() {
                let index = target * (length / lanes) + register;
                let start = if start.is_empty() { zero } else { Vector::load(simd, start, index) };
                let old = Vector::load(simd, slopes, index);
                let pulled = short.if_greater(tiny, (old - start).mul_add(before * lowered, start), old);
                pulled.store(slopes, index);
                for (row, side) in side.iter_mut().enumerate() {
                    let values = window.row(row, register * lanes..(register + 1) * lanes);
                    *side -= (Vector::load(simd, values, 0) * (pulled - old)).sum().to_f64();
                }
            }
        }
    }
}
