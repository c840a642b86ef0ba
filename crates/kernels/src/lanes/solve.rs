//! From the sums to the coefficients, with NaN for whatever the rows do not determine.

use super::pack::Pack;
use super::update::rotate_in;
use super::{Lanes, Layout, Parts};
use crate::{Real, Simd, dispatch};

/// What to solve for.
#[derive(Clone, Copy, Debug)]
pub struct Solving {
    /// The size of the problems.
    pub layout: Layout,
    /// A lane with fewer rows gets NaN.
    pub min_rows: f64,
    /// A column is dependent if the earlier ones explain all but this share of its spread, or all
    /// but the rounding of its values and theirs.
    pub rank_tolerance: f64,
    /// Whether to work out R², the residual standard deviation and the standard errors.
    pub statistics: bool,
}

/// Where [`solve`] writes each result.
#[derive(Clone, Copy, Debug)]
pub struct Fit(pub Layout);

impl Fit {
    /// The prediction for the given row.
    pub const PREDICTION: usize = 0;
    /// R², which is about 0 where there is no intercept.
    pub const R_SQUARED: usize = 1;
    /// The residual standard deviation.
    pub const RESIDUAL_SD: usize = 2;
    /// The intercept, followed by the slopes.
    pub const COEFFICIENTS: usize = 3;

    /// The coefficients' standard errors, in their order.
    pub const fn errors(self) -> usize {
        Self::COEFFICIENTS + self.0.width()
    }

    /// How many numbers `solve` needs for its results and its scratch.
    pub const fn size(self) -> usize {
        self.errors() + 5 * self.0.width()
    }
}

dispatch! {
    /// Writes the least-squares fit, and its prediction for the features `row`, to `fit` as [`Fit`]
    /// lays it out. Dependent columns are taken out of `sums`, so give it a copy.
    ///
    /// # Panics
    /// If a slice is too short for the layout.
    pub fn solve<'a>(simd, solving: &'a Solving, sums: &'a mut [Lanes], row: &'a [Lanes], fit: &'a mut [Lanes]) {
        let layout = solving.layout;
        let (mut sums, p, width) = (layout.split(sums), layout.columns, layout.width());
        let (zero, nan) = (Pack::splat(simd, 0.0), Pack::splat(simd, f64::NAN));
        let (results, rest) = fit.split_at_mut(Fit::COEFFICIENTS);
        let (coefficients, rest) = rest.split_at_mut(width);
        let (errors, rest) = rest.split_at_mut(width);
        let (floors, rest) = rest.split_at_mut(width);
        let (deviations, rest) = rest.split_at_mut(width);
        let (direction, unknown) = rest.split_at_mut(width);
        let rows = Pack(simd, *sums.rows);
        // 0 in the lanes that have enough rows and NaN in the rest, to be added to every result.
        let blank = Pack::splat(simd, solving.min_rows.max(1.0)).if_greater(rows, nan, zero);
        let deficient = drop_dependent(solving, &mut sums, blank, floors, direction);

        for k in 0..p {
            deviations[k] = (Pack(simd, row[k]) - Pack(simd, sums.means[k]) - Pack(simd, sums.remainders[k])).1;
        }
        let slopes = &mut coefficients[1..];
        regress(simd, layout, sums.factor, slopes);
        let (mean, remainder) = (Pack(simd, sums.means[p]), Pack(simd, sums.remainders[p]));
        let mut prediction = mean + (remainder + dot(simd, slopes, deviations)) + blank;
        let intercept = (mean - dot(simd, slopes, sums.means)) + remainder;
        coefficients[0] = intercept.1;
        for coefficient in coefficients.iter_mut() {
            *coefficient = (Pack(simd, *coefficient) + blank).1;
        }

        if deficient || solving.statistics {
            let one = Pack::splat(simd, 1.0);
            let variances = errors;
            let mut leverage = one / Pack(simd, *sums.weight);
            let mut rank = if layout.intercept { one } else { zero };
            let mut explained = zero;
            variances[0] = (rank * leverage).1;
            unknown[0] = blank.1;
            // Column j less its regression on the earlier columns is orthogonal to them. It adds a
            // term to each variance or, if it is 0, leaves all that it involves undetermined.
            for j in 0..p {
                let start = layout.factor_row(j) - layout.factor_row(0);
                let (pivot, projection) = (Pack(simd, sums.factor[start]), Pack(simd, sums.factor[start + p - j]));
                let inverse = pivot.if_greater(zero, one / pivot, zero);
                let verdict = pivot.if_greater(zero, zero, nan);
                let floor = Pack(simd, floors[j]);
                rank = rank + pivot.if_greater(zero, one, zero);
                explained = (pivot * projection).mul_add(projection, explained);

                let slopes = &mut direction[1..=j];
                regress(simd, layout, sums.factor, slopes);
                let part = Pack(simd, deviations[j]) - dot(simd, slopes, deviations);
                prediction = prediction + (part * part).if_greater(floor * leverage, verdict, zero);
                leverage = (part * inverse).mul_add(part, leverage);
                direction[0] = (Pack(simd, sums.means[j]) - dot(simd, &direction[1..=j], sums.means)).1;
                for i in 0..=j {
                    let (entry, variance) = (Pack(simd, direction[i]), Pack(simd, variances[i]));
                    let involved = (entry * entry).if_greater(floor * variance, verdict, zero);
                    unknown[i] = (Pack(simd, unknown[i]) + involved).1;
                    variances[i] = (entry * inverse).mul_add(entry, variance).1;
                }
                (variances[j + 1], unknown[j + 1]) = (inverse.1, (verdict + blank).1);
            }
            let squares = Pack(simd, sums.factor[sums.factor.len() - 1]);
            let noise = rows.if_greater(rank, squares / (rows - rank), nan) + blank;
            for i in 0..width {
                let unknown = Pack(simd, unknown[i]);
                coefficients[i] = (Pack(simd, coefficients[i]) + unknown).1;
                variances[i] = (noise.mul_add(Pack(simd, variances[i]), unknown)).sqrt().1;
            }
            let total = explained + squares;
            let varies = total.if_greater(rounding_level(simd, &sums, p), blank, nan);
            results[Fit::R_SQUARED] = (explained / total + varies).1;
            results[Fit::RESIDUAL_SD] = noise.sqrt().1;
        }
        results[Fit::PREDICTION] = prediction.1;
    }
}

/// The sum of squares that rounding the values of column `k` could make up.
#[inline(always)]
fn rounding_level<S: Simd>(simd: S, sums: &Parts<'_>, k: usize) -> Pack<S> {
    let rounding = Pack(simd, sums.means[k]) * Pack::splat(simd, 4.0 * f64::EPSILON);
    (rounding * Pack(simd, *sums.weight)).mul_add(rounding, Pack::splat(simd, f64::TINY))
}

/// Clears the factor's row of each dependent column, and hands what that row held of the later
/// columns on to them. Writes each pivot's threshold to `floors`, and returns whether any lane
/// where `blank` is 0 has a dependent column.
#[inline(always)]
fn drop_dependent<S: Simd>(
    solving: &Solving,
    sums: &mut Parts<'_>,
    blank: Pack<S>,
    floors: &mut [Lanes],
    scratch: &mut [Lanes],
) -> bool {
    let (simd, p) = (blank.0, solving.layout.columns);
    let (zero, one) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0));
    let tolerance = Pack::splat(simd, solving.rank_tolerance * solving.rank_tolerance);
    let wanted = one.if_greater(blank, one, zero);
    for (k, floor) in floors[..p].iter_mut().enumerate() {
        *floor = rounding_level(simd, sums, k).1;
    }
    let (mut factor, mut deficient) = (&mut *sums.factor, false);
    for j in 0..p {
        let (ours, below) = factor.split_at_mut(p + 1 - j);
        let (pivot, floor) = (Pack(simd, ours[0]), Pack(simd, floors[j]));
        let dependent = pivot.if_greater(floor, zero, wanted);
        if dependent.any_positive() {
            deficient = true;
            let row = &mut scratch[..p - j];
            row.copy_from_slice(&ours[1..]);
            rotate_in(below, row, dependent * pivot);
            for entry in ours.iter_mut() {
                *entry = pivot.if_greater(floor, Pack(simd, *entry), zero).1;
            }
        }
        let inherited = tolerance.mul_add(pivot, floor);
        for (floor, entry) in floors[j + 1..p].iter_mut().zip(&ours[1..]) {
            let entry = Pack(simd, *entry);
            *floor = (inherited * entry).mul_add(entry, Pack(simd, *floor)).1;
        }
        factor = below;
    }
    deficient
}

/// The slopes of column `slopes.len()` on the columns before it, by back substitution.
#[inline(always)]
fn regress<S: Simd>(simd: S, layout: Layout, factor: &[Lanes], slopes: &mut [Lanes]) {
    let j = slopes.len();
    for i in (0..j).rev() {
        let entries = &factor[layout.factor_row(i) - layout.factor_row(0) + 1..][..j - i];
        slopes[i] = (Pack(simd, entries[j - i - 1]) - dot(simd, &slopes[i + 1..], entries)).1;
    }
}

/// Over the shorter of the two.
#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[Lanes], b: &[Lanes]) -> Pack<S> {
    let mut sum = Pack::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        sum = Pack(simd, *a).mul_add(Pack(simd, *b), sum);
    }
    sum
}
