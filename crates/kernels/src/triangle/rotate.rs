//! Givens rotations without square roots (Gentleman, "Least squares computations by Givens
//! transformations without square roots").
//!
//! At pivot `d` with row `u` of `U`, a row `x` of weight `w` and leading entry `a` gives
//! `d⁺ = d + w a²`, `x⁺ = x − a u`, `u⁺ = u + (w a / d⁺) x⁺` and `w⁺ = w d / d⁺`. The elimination
//! uses only the old `u`, so the multiples of its target entries add up to the row's prediction.

use super::{LINE, Lanes};
use crate::{Real, Simd};

/// A row whose weight has fallen this low has been used up.
const SPENT: f64 = 1e-300;
/// A pivot within this factor of its floor may be rounding. It does not predict for a row that is
/// this factor larger still.
const DOUBT: f64 = 1e6;

/// The running moments of the columns, and how one row enters them. The slices are padded to
/// whole lines.
pub struct Centring<'a> {
    /// The means are `origin + offset`, where the offset holds what the origin rounds away.
    pub origin: &'a mut [f64],
    /// See `origin`.
    pub offset: &'a mut [f64],
    /// The sums of squares about the means.
    pub squares: &'a mut [f64],
    /// The offset becomes `shares[0] · offset + shares[1] · deviation`.
    pub shares: [f64; 2],
    /// The squares become `decay · squares + weight · deviation²`.
    pub weight: f64,
    /// See `weight`.
    pub decay: f64,
    /// A column's floor is `floor[0] · squares + (floor[1] · mean)² + tiny`, before the row.
    pub floor: [f64; 2],
}

/// How much a row counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    value: f64,
    reciprocal: f64,
    decay: f64,
}

impl Weight {
    /// The factor is multiplied by `decay` before the row. A negative `value` takes the row out.
    #[inline(always)]
    pub fn new(value: f64, decay: f64) -> Self {
        let value = if value.abs() < SPENT { 0.0 } else { value };
        Self { value, reciprocal: 1.0 / value, decay }
    }
}

/// Rows on their way into a factor.
pub struct Rotation<'a> {
    /// The rows of `U`, `stride` apart: the features, then the targets, then zeros to a whole line.
    pub upper: &'a mut [f64],
    /// See `upper`.
    pub stride: usize,
    /// `D`, one for each feature.
    pub pivots: &'a mut [f64],
    /// The residual sum of squares of each target.
    pub residuals: &'a mut [f64],
    /// The rows, each as long as a row of `U` with its padding. They are overwritten.
    pub rows: &'a mut [f64],
    /// For each entry of `rows`, the weighted square below which it leaves a pivot at 0.
    pub floors: &'a [f64],
    /// One for each row. They are overwritten.
    pub weights: &'a mut [Weight],
    /// Each row's predictions from the factor before it are added here.
    pub predictions: &'a mut [f64],
}

/// `x −= a u` and `u += gain · x`, which is accurate while the pivot at most doubles.
#[inline(always)]
fn nudge<S: Simd>(simd: S, u: &mut [f64], x: &mut [f64], a: f64, gain: f64) {
    let (a, gain) = (Lanes::splat(simd, a), Lanes::splat(simd, gain));
    for (u, x) in u.as_chunks_mut::<LINE>().0.iter_mut().zip(x.as_chunks_mut::<LINE>().0) {
        for part in 0..super::parts::<S>() {
            let old = Lanes::load(simd, u, part);
            let rest = a.neg_mul_add(old, Lanes::load(simd, x, part));
            rest.store(x, part);
            rest.mul_add(gain, old).store(u, part);
        }
    }
}

/// `u = keep · u + gain · x` and `x −= a u`, both from the old values.
#[inline(always)]
fn replace<S: Simd>(simd: S, u: &mut [f64], x: &mut [f64], [a, keep, gain]: [f64; 3]) {
    let (a, keep, gain) =
        (Lanes::splat(simd, a), Lanes::splat(simd, keep), Lanes::splat(simd, gain));
    for index in 0..u.len() / Lanes::<S>::LANES {
        let (old, row) = (Lanes::load(simd, u, index), Lanes::load(simd, x, index));
        a.neg_mul_add(old, row).store(x, index);
        row.mul_add(gain, keep * old).store(u, index);
    }
}

/// Rotates `x` against the pivot's row `u`, whose 1 is at `lead`. Returns the new pivot.
#[inline(always)]
fn rotate_one<S: Simd>(
    simd: S,
    (u, pivot): (&mut [f64], f64),
    (x, weights): (&mut [f64], &mut Weight),
    lead: usize,
) -> f64 {
    let (a, weight) = (x[lead], weights.value);
    let energy = weight * a * a;
    if weight == 0.0 {
        let a = Lanes::splat(simd, a);
        for index in 0..u.len() / Lanes::<S>::LANES {
            a.neg_mul_add(Lanes::load(simd, u, index), Lanes::load(simd, x, index)).store(x, index);
        }
    } else if energy <= pivot {
        // The reciprocal of the weight is a running sum, so no division waits for an earlier one.
        let ratio = a / pivot;
        weights.reciprocal += ratio * a;
        weights.value = 1.0 / weights.reciprocal;
        nudge(simd, u, x, a, ratio * weights.value);
    } else {
        let keep = pivot / (pivot + energy);
        replace(simd, u, x, [a, keep, weight * a / (pivot + energy)]);
        u[lead] = 1.0;
        *weights = Weight::new(weight * keep, weights.decay);
    }
    if weight == 0.0 { pivot } else { pivot + energy }
}

dispatch_f64! {
    /// Replaces `x` by its deviation from the means, writes the columns' floors, and adds the row
    /// to the moments.
    pub fn centre_row<'a>(simd, moments: Centring<'a>, x: &'a mut [f64], floors: &'a mut [f64]) {
        let Centring { origin, offset, squares, shares, weight, decay, floor } = moments;
        let (kept, share) = (Lanes::splat(simd, shares[0]), Lanes::splat(simd, shares[1]));
        let (weight, decay) = (Lanes::splat(simd, weight), Lanes::splat(simd, decay));
        let (relative, rounding) = (Lanes::splat(simd, floor[0]), Lanes::splat(simd, floor[1]));
        let tiny = Lanes::splat(simd, f64::TINY);
        for index in 0..x.len() / Lanes::<S>::LANES {
            let (high, low) = (Lanes::load(simd, origin, index), Lanes::load(simd, offset, index));
            let sum = Lanes::load(simd, squares, index) * decay;
            let blur = rounding * high;
            blur.mul_add(blur, sum.mul_add(relative, tiny)).store(floors, index);

            let deviation = crate::centre::deviation(Lanes::load(simd, x, index), high, low);
            deviation.store(x, index);
            (weight * deviation).mul_add(deviation, sum).store(squares, index);
            let low = share.mul_add(deviation, kept * low);
            let mean = high + low;
            mean.store(origin, index);
            (low - (mean - high)).store(offset, index);
        }
    }

    /// Adds the rows to the factor in order. Each row of `U` meets all of them while it is in the
    /// cache, with the same bits as one call for each.
    ///
    /// # Panics
    /// If there are more than 64 rows, or the lengths do not fit together.
    pub fn rotate<'a>(simd, rotation: Rotation<'a>) {
        let Rotation { upper, stride, pivots, residuals, rows, floors, weights, predictions } = rotation;
        let (features, targets) = (pivots.len(), residuals.len());
        let width = (features + targets).next_multiple_of(LINE);
        assert!(weights.len() <= 64);
        let mut doubted = 0_u64;
        for (i, slot) in pivots.iter_mut().enumerate() {
            let (start, lead) = (i / LINE * LINE, i % LINE);
            let u = &mut upper[i * stride..][start..width];
            let mut pivot = *slot;
            for (k, weights) in weights.iter_mut().enumerate() {
                let x = &mut rows[k * width..][start..width];
                let (a, floor) = (x[lead], floors[k * width + i]);
                let (faded, mut undetermined) = (pivot * weights.decay, false);
                if faded > DOUBT * floor {
                    pivot = faded;
                } else {
                    // A pivot that has a row of `U` never fades to 0, which stands for having none.
                    pivot = if pivot > 0.0 { faded.max(f64::MIN_POSITIVE) } else { pivot };
                    let energy = (weights.value * a * a).abs();
                    undetermined = pivot <= f64::TINY && (weights.value == 0.0 || energy <= floor);
                    doubted |= u64::from(pivot > f64::TINY && energy > DOUBT * pivot) << k;
                }
                let slopes = &u[features - start..][..targets];
                if doubted >> k & 1 == 0 {
                    if let [slope] = slopes {
                        predictions[k] += a * slope;
                    } else {
                        let predictions = &mut predictions[k * targets..][..targets];
                        predictions.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += a * slope);
                    }
                }
                if undetermined {
                    x[lead] = 0.0;
                    let rest = x[features - start..].iter_mut().zip(slopes);
                    rest.for_each(|(y, slope)| *y -= a * slope);
                } else if a != 0.0 {
                    pivot = rotate_one(simd, (u, pivot), (x, weights), lead);
                }
            }
            *slot = pivot;
        }
        for (k, &Weight { value: weight, decay, .. }) in weights.iter().enumerate() {
            for (sum, rest) in residuals.iter_mut().zip(&rows[k * width + features..]) {
                *sum = *sum * decay + if weight == 0.0 { 0.0 } else { weight * rest * rest };
            }
        }
    }
}
