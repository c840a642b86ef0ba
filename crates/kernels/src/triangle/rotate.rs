//! Givens rotations without square roots (Gentleman, "Least squares computations by Givens
//! transformations without square roots").
//!
//! At pivot `d` with row `u` of `U`, a row `x` of weight `w` and leading entry `a` gives
//! `d⁺ = d + w a²`, `x⁺ = x − a u`, `u⁺ = u + (w a / d⁺) x⁺` and `w⁺ = w d / d⁺`. The elimination
//! uses only the old `u`, so the multiples of its target entries add up to the row's prediction.

use super::{LINE, Lanes, Line, parts};
use crate::{Real, Simd};

/// How many rows [`rotate`] takes at most.
pub const RUN_ROWS: usize = 16;
/// A row whose weight has fallen this low has been used up.
const SPENT: f64 = 1e-300;

/// When a row that lies outside the span of the earlier ones is predicted from fewer columns: from
/// those before the first along which it lies far out.
#[derive(Clone, Copy, Debug)]
pub struct Extrapolation {
    /// A row lies far out along a column if, alone, it would multiply the pivot by this.
    pub far: f64,
    /// A pivot within this factor of its tolerance may be rounding. A row that is this factor
    /// larger still lies outside the span.
    pub margin: f64,
}

/// How much a row counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    value: f64,
    reciprocal: f64,
    initial: f64,
    decay: f64,
}

impl Weight {
    /// The factor is multiplied by `decay` before the row. A negative `value` takes the row out.
    #[inline(always)]
    pub fn new(value: f64, decay: f64) -> Self {
        let value = if value.abs() < SPENT { 0.0 } else { value };
        Self { value, reciprocal: 1.0 / value, initial: value, decay }
    }

    /// Passes a pivot that the entry `a` at most doubles, and returns the gain of `u += gain · x⁺`.
    /// The reciprocal of the weight is a running sum, so no division waits for an earlier one.
    #[inline(always)]
    fn pass(&mut self, a: f64, pivot: f64) -> f64 {
        let ratio = a / pivot;
        self.reciprocal += ratio * a;
        self.value = 1.0 / self.reciprocal;
        ratio * self.value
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
    pub tolerances: &'a [f64],
    /// One for each row. They are overwritten.
    pub weights: &'a mut [Weight],
    /// Each row's predictions from the factor before it are added here, unless it is empty.
    pub predictions: &'a mut [f64],
    /// Scratch as long as `predictions`.
    pub fallbacks: &'a mut [f64],
    /// When a prediction stops short of the last column.
    pub extrapolation: Extrapolation,
}

/// `AFTER[i]` is 1 in the lanes after `i`.
const AFTER: [Line; LINE] = {
    let (mut masks, mut at) = ([[0.0; LINE]; LINE], 0);
    while at < LINE * LINE {
        masks[at / LINE][at % LINE] = (at % LINE > at / LINE) as u8 as f64;
        at += 1;
    }
    masks
};

/// Up to eight pivots with their rows of `U`, from the line of their diagonal on.
struct Band<'a> {
    upper: [&'a mut [Line]; LINE],
    pivots: &'a mut [f64],
    /// Where the targets start in those rows.
    first_target: usize,
}

/// One row, from the same line on.
struct Row<'a> {
    x: &'a mut [Line],
    tolerances: &'a Line,
    weight: &'a mut Weight,
    predictions: &'a mut [f64],
    fallbacks: &'a mut [f64],
    reach: &'a mut Reach,
    limits: Extrapolation,
}

/// Which columns a row's prediction is from.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    /// It lies far out along one, and the prediction from before that is in `fallbacks`.
    FarOut,
    /// The prediction has fallen back, and is final.
    CutShort,
}

impl Row<'_> {
    /// Adds `a · slopes` to the predictions, for a row of this energy at this pivot.
    #[inline(always)]
    fn predict(&mut self, a: f64, slopes: &[f64], [energy, pivot, tolerance]: [f64; 3]) {
        let (Weight { value, initial, .. }, Extrapolation { far, margin }) =
            (*self.weight, self.limits);
        if *self.reach == Reach::All && pivot > 0.0 && initial * a * a > far * pivot {
            self.fallbacks.copy_from_slice(self.predictions);
            *self.reach = Reach::FarOut;
        }
        // A row that has been used up has opened a pivot already.
        let outside =
            value == 0.0 || pivot <= margin * tolerance && energy > tolerance.max(margin * pivot);
        if *self.reach == Reach::FarOut && outside {
            self.predictions.copy_from_slice(self.fallbacks);
            *self.reach = Reach::CutShort;
        }
        if *self.reach != Reach::CutShort {
            self.predictions.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += a * slope);
        }
    }
}

impl Band<'_> {
    /// The usual case, in one sweep for all the pivots: each at most doubles, or stays 0.
    /// In any other it changes nothing and returns false. `FULL` says that there are eight.
    #[inline(always)]
    fn try_sweep<S: Simd, const FULL: bool>(&mut self, simd: S, row: &mut Row<'_>) -> bool {
        let count = if FULL { LINE } else { self.pivots.len() };
        let (mut leads, mut gains, mut pivots) = (row.x[0], [0.0; LINE], [0.0; LINE]);
        let (mut weight, mut usual, old) = (*row.weight, true, &mut self.pivots[..count]);
        unrolled!(i < count, {
            let (a, pivot, u) = (leads[i], old[i] * weight.decay, &self.upper[i][0]);
            for j in i + 1..LINE {
                leads[j] -= a * u[j];
            }
            let energy = weight.value * a * a;
            if pivot > row.limits.margin * row.tolerances[i] {
                usual &= energy <= pivot;
                (pivots[i], gains[i]) = (pivot + energy, weight.pass(a, pivot));
            } else {
                usual &= old[i] == 0.0 && energy.abs() <= row.tolerances[i];
            }
        });
        if !usual || weight.value == 0.0 {
            return false;
        }
        *row.weight = weight;
        unrolled!(i < count, {
            old[i] = pivots[i];
        });
        for target in 0..if *row.reach == Reach::CutShort { 0 } else { row.predictions.len() } {
            let mut sum = 0.0;
            unrolled!(i < count, {
                sum += leads[i] * self.upper[i].as_flattened()[self.first_target + target];
            });
            row.predictions[target] += sum;
        }
        self.sweep(simd, count, row.x, [leads, gains]);
        true
    }

    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, count: usize, x: &mut [Line], [leads, gains]: [Line; 2]) {
        let mut steps = [[Lanes::zero(simd); 2]; LINE];
        unrolled!(i < count, {
            steps[i] = [Lanes::splat(simd, leads[i]), Lanes::splat(simd, gains[i])];
        });
        // Slices cut to a known length take the bounds checks out of the loops.
        let (mut upper, mut rows): ([&mut [Line]; LINE], _) =
            (Default::default(), self.upper.iter_mut());
        unrolled!(i < count, {
            upper[i] = &mut rows.next().expect("eight rows")[..x.len()];
        });
        for part in 0..parts::<S>() {
            let mut rest = Lanes::load(simd, &x[0], part);
            unrolled!(i < count, {
                let gain = steps[i][1] * Lanes::load(simd, &AFTER[i], part);
                rest = eliminate(simd, (&mut upper[i][0], part), rest, [steps[i][0], gain]);
            });
            rest.store(&mut x[0], part);
        }
        for line in 1..x.len() {
            for part in 0..parts::<S>() {
                let mut rest = Lanes::load(simd, &x[line], part);
                unrolled!(i < count, {
                    rest = eliminate(simd, (&mut upper[i][line], part), rest, steps[i]);
                });
                rest.store(&mut x[line], part);
            }
        }
    }

    /// Any case, for pivot `i`.
    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, i: usize, row: &mut Row<'_>) {
        let (a, weight, tolerance, slot) =
            (row.x[0][i], row.weight.value, row.tolerances[i], &mut self.pivots[i]);
        // A pivot that has a row of `U` never fades to 0, which stands for having none.
        let pivot =
            if *slot > 0.0 { (*slot * row.weight.decay).max(f64::MIN_POSITIVE) } else { *slot };
        let energy = if weight == 0.0 { 0.0 } else { weight * a * a };
        row.predict(
            a,
            &self.upper[i].as_flattened()[self.first_target..],
            [energy, pivot, tolerance],
        );
        let idle = weight == 0.0 || (pivot <= f64::TINY && energy.abs() <= tolerance);
        *slot = if idle { pivot } else { pivot + energy };
        let (u, x) = (self.upper[i].as_flattened_mut(), row.x.as_flattened_mut());
        let lead = Lanes::splat(simd, a);
        if idle {
            for index in 0..u.len() / Lanes::<S>::LANES {
                lead.neg_mul_add(Lanes::load(simd, u, index), Lanes::load(simd, x, index))
                    .store(x, index);
            }
        } else if energy <= pivot {
            let gain = Lanes::splat(simd, row.weight.pass(a, pivot));
            for index in 0..u.len() / Lanes::<S>::LANES {
                eliminate(simd, (u, index), Lanes::load(simd, x, index), [lead, gain])
                    .store(x, index);
            }
        } else {
            // Most of `u` is replaced, so adding to it would cancel.
            let (keep, gain) = (pivot / *slot, Lanes::splat(simd, weight * a / *slot));
            for index in 0..u.len() / Lanes::<S>::LANES {
                let (old, entries) = (Lanes::load(simd, u, index), Lanes::load(simd, x, index));
                lead.neg_mul_add(old, entries).store(x, index);
                entries.mul_add(gain, Lanes::splat(simd, keep) * old).store(u, index);
            }
            u[i] = 1.0;
            let Weight { initial, decay, .. } = *row.weight;
            *row.weight = Weight { initial, ..Weight::new(weight * keep, decay) };
        }
    }
}

/// Returns `x⁺ = x − a u`, and adds `gain · x⁺` to that register of `u`.
#[inline(always)]
fn eliminate<S: Simd>(
    simd: S,
    (u, index): (&mut [f64], usize),
    x: Lanes<S>,
    [a, gain]: [Lanes<S>; 2],
) -> Lanes<S> {
    let old = Lanes::load(simd, u, index);
    let rest = a.neg_mul_add(old, x);
    rest.mul_add(gain, old).store(u, index);
    rest
}

crate::dispatch! {
    /// Adds the rows to the factor in order. Each band of `U` meets all of them while it is in the
    /// cache, with the same bits as one call for each.
    ///
    /// # Panics
    /// If there are more than [`RUN_ROWS`] rows, or the lengths do not fit together.
    #[inline]
    pub fn rotate<'a>(simd, rotation: Rotation<'a>) {
        let Rotation {
            mut upper, stride, pivots, residuals, rows, tolerances, weights, predictions, fallbacks,
            extrapolation,
        } = rotation;
        let (features, targets) = (pivots.len(), residuals.len());
        let lines = (features + targets).div_ceil(LINE);
        let (rows, tolerances) = (rows.as_chunks_mut::<LINE>().0, tolerances.as_chunks::<LINE>().0);
        let mut reach = [Reach::All; RUN_ROWS];
        let predicted = if predictions.is_empty() { 0 } else { targets };
        for (first, pivots) in pivots.chunks_mut(LINE).enumerate() {
            let (count, first_target) = (pivots.len(), features - first * LINE);
            let mut band = Band { upper: Default::default(), pivots, first_target };
            unrolled!(i < count, {
                let row;
                (row, upper) = upper.split_at_mut(stride);
                band.upper[i] = &mut row.as_chunks_mut().0[first..lines];
            });
            for k in 0..weights.len() {
                // A row that has yet to start, or has been used up, leaves the band as it is.
                let Weight { value, decay, .. } = weights[k];
                let is_idle = if value == 0.0 { predicted == 0 } else { rows[k * lines + first] == [0.0; LINE] };
                if is_idle && decay == 1.0 {
                    continue;
                }
                let mut row = Row {
                    x: &mut rows[k * lines..][first..lines],
                    tolerances: &tolerances[k * lines + first],
                    weight: &mut weights[k],
                    predictions: &mut predictions[k * predicted..][..predicted],
                    fallbacks: &mut fallbacks[k * predicted..][..predicted],
                    reach: &mut reach[k],
                    limits: extrapolation,
                };
                let swept = match count {
                    LINE => band.try_sweep::<S, true>(simd, &mut row),
                    _ => band.try_sweep::<S, false>(simd, &mut row),
                };
                for i in 0..if swept { 0 } else { count } {
                    band.step(simd, i, &mut row);
                }
            }
        }
        for (k, &Weight { value: weight, decay, .. }) in weights.iter().enumerate() {
            for (sum, rest) in residuals.iter_mut().zip(&rows[k * lines..].as_flattened()[features..]) {
                *sum = *sum * decay + if weight == 0.0 { 0.0 } else { weight * rest * rest };
            }
        }
    }
}
