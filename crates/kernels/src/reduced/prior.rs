//! Raising a prior that has fallen behind the columns' variances.

use super::Window;
use super::gram::{self, Chunk, MOST_BYTES, chunks};
use crate::blas::dot_in_line;
use crate::{Real, Simd, Vector, dispatch};

/// The prior and what depends on it, in padded slices.
pub struct Diagonal<'a, T> {
    /// The sums of squares, without the window's newest row.
    pub squares: &'a [T],
    /// The prior's share of the diagonal.
    pub prior: &'a mut [T],
    /// `C`, which is 0 where the prior is.
    pub covariance: &'a mut [T],
    /// The slopes of each target in turn, each as long as `prior`.
    pub slopes: &'a mut [T],
    /// The slopes that the prior pulls towards, laid out alike. Empty stands for zeros.
    pub warm_start: &'a [T],
}

/// Positive where the prior is below `per_square` times the sum of squares with the `new` row.
#[inline(always)]
pub(super) fn shortfall<T: Real, S: Simd>(
    per_square: Vector<T, S>,
    squares: Vector<T, S>,
    new: Vector<T, S>,
    prior: Vector<T, S>,
) -> Vector<T, S> {
    per_square.mul_add(new.mul_add(new, squares), prior.constant(-T::ZERO) - prior)
}

/// Whether a [`shortfall`] calls for a rise in any lane.
#[inline(always)]
pub(super) fn must_rise<T: Real, S: Simd>(simd: S, shortfall: Vector<T, S>) -> bool {
    shortfall.any_greater(Vector::splat(simd, T::from_f64(T::TINY)))
}

/// When and how far a prior rises, as multiples of the column's sum of squares.
#[derive(Clone, Copy)]
pub struct Rise<T> {
    /// It rises where it is below this.
    pub trigger: T,
    /// It rises to this.
    pub wanted: T,
    /// Or to this, if it was 0.
    pub first: T,
}

dispatch! {
    /// Raises the prior, and then writes `U C U'` to `gram` as [`fused::gram`](super::fused::gram) does.
    ///
    /// The rise counts as an observation that the slope is at its warm start, which moves the slopes by
    /// `z`. `sides` has a right-hand side for each target. From its entry for a stored row, that
    /// row times `z` is subtracted, and from the newest row's, that row times the moved slopes.
    ///
    /// # Panics
    /// If a slice or the window's rows are too short.
    pub fn raise<'a, T>(
        simd,
        diagonal: Diagonal<'a, T>,
        window: Window<'a, T>,
        rise: Rise<T>,
        sides: &'a mut [f64],
        gram: &'a mut [f64],
        carried: &'a mut [T],
    ) {
        let Diagonal { squares, prior, covariance, slopes, warm_start } = diagonal;
        let (length, last) = (prior.len(), window.rows() - 1);
        let [mut kept, mut moves] = [[T::ZERO; MOST_BYTES / size_of::<f32>()]; 2];
        for columns in chunks::<T, S>(length) {
            let (newest, kept) = (window.row(last, columns.clone()), &mut kept[..columns.len()]);
            let (prior, covariance) = (&mut prior[columns.clone()], &mut covariance[columns.clone()]);
            let rose = raise_chunk(simd, [&squares[columns.clone()], newest], [prior, covariance, kept], rise);
            for (target, side) in sides.chunks_exact_mut(last + 1).enumerate() {
                let place = target * length + columns.start..target * length + columns.end;
                let slopes = &mut slopes[place.clone()];
                if rose {
                    let moves = &mut moves[..columns.len()];
                    pull(simd, kept, warm_start.get(place), slopes, moves);
                    for row in 0..last {
                        side[row] -= dot_in_line(simd, window.row(row, columns.clone()), moves).to_f64();
                    }
                }
                side[last] -= dot_in_line(simd, newest, slopes).to_f64();
            }
            let (is_first, gram) = (columns.start == 0, (columns.end == length).then_some(&mut *gram));
            let window = window.skip_columns(columns.start);
            gram::accumulate::<T, S, false>(simd, Chunk { window, is_first, covariance, carried, gram });
        }
    }
}

/// Writes the share of each slope that is `kept`, and returns whether any prior rose.
#[inline(always)]
fn raise_chunk<T: Real, S: Simd>(
    simd: S,
    [squares, newest]: [&[T]; 2],
    [prior, covariance, kept]: [&mut [T]; 3],
    rise: Rise<T>,
) -> bool {
    let (zero, one) = (Vector::zero(simd), Vector::splat(simd, T::ONE));
    let (trigger, wanted) = (Vector::splat(simd, rise.trigger), Vector::splat(simd, rise.wanted));
    let tiny = Vector::splat(simd, T::from_f64(T::TINY));
    let most = Vector::splat(simd, T::from_f64(1e6 * T::HUGE));
    let mut rose = false;
    for register in 0..kept.len() / Vector::<T, S>::LANES {
        let (total, new) =
            (Vector::load(simd, squares, register), Vector::load(simd, newest, register));
        let old_prior = Vector::load(simd, prior, register);
        let short = shortfall(trigger, total, new, old_prior);
        if !must_rise(simd, short) {
            one.store(kept, register);
            continue;
        }
        let c = Vector::load(simd, covariance, register);
        let multiple = old_prior.if_greater(zero, wanted, Vector::splat(simd, rise.first));
        let raised = multiple * new.mul_add(new, total);
        let raised = raised.if_greater(most, most, raised);
        let before = old_prior.if_greater(zero, one / c, zero);
        let lowered = one / (before + (raised - old_prior));
        short.if_greater(tiny, raised, old_prior).store(prior, register);
        short.if_greater(tiny, lowered, c).store(covariance, register);
        short.if_greater(tiny, before * lowered, one).store(kept, register);
        rose = true;
    }
    rose
}

/// Keeps a share of each slope's distance from its warm start, and writes how far it moved.
#[inline(always)]
fn pull<T: Real, S: Simd>(
    simd: S,
    kept: &[T],
    warm_start: Option<&[T]>,
    slopes: &mut [T],
    moves: &mut [T],
) {
    let one = Vector::splat(simd, T::ONE);
    for register in 0..kept.len() / Vector::<T, S>::LANES {
        let warm_start = match warm_start {
            Some(warm_start) => Vector::load(simd, warm_start, register),
            None => Vector::zero(simd),
        };
        let (kept, old) =
            (Vector::load(simd, kept, register), Vector::load(simd, slopes, register));
        let pulled = one.if_greater(kept, (old - warm_start).mul_add(kept, warm_start), old);
        pulled.store(slopes, register);
        (pulled - old).store(moves, register);
    }
}
