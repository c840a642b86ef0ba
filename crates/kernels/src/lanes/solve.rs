//! From the sums to the coefficients, with NaN for whatever the rows do not determine.

use super::pack::Pack;
use super::update::rotate_in;
use super::{Lanes, Layout};
use crate::{Level, Real, Simd, dispatch};

/// Rotations may have changed a column by this share of its spread.
const ROTATION_ROUNDING: f64 = 1e-12;
/// A dependency is taken to hold to within this many times the squares that it leaves.
const MISFIT: f64 = 100.0;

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
        self.errors() + 5 * self.0.width() + self.0.size() - self.0.factor_row(0)
    }
}

/// [`Fit`]'s results and scratch.
struct Work<'a> {
    results: &'a mut [Lanes],
    coefficients: &'a mut [Lanes],
    errors: &'a mut [Lanes],
    /// The threshold of each pivot, and then the squares by which each column is in doubt.
    floors: &'a mut [Lanes],
    deviations: &'a mut [Lanes],
    direction: &'a mut [Lanes],
    unknown: &'a mut [Lanes],
    /// The factor without its dependent columns, if it has any.
    reduced: &'a mut [Lanes],
}

impl<'a> Work<'a> {
    #[inline(always)]
    fn new(layout: Layout, fit: &'a mut [Lanes]) -> Self {
        let width = layout.width();
        let (results, rest) = fit[..Fit(layout).size()].split_at_mut(Fit::COEFFICIENTS);
        let (coefficients, rest) = rest.split_at_mut(width);
        let (errors, rest) = rest.split_at_mut(width);
        let (floors, rest) = rest.split_at_mut(width);
        let (deviations, rest) = rest.split_at_mut(width);
        let (direction, rest) = rest.split_at_mut(width);
        let (unknown, reduced) = rest.split_at_mut(width);
        Self { results, coefficients, errors, floors, deviations, direction, unknown, reduced }
    }
}

/// Writes the least-squares fit, and its prediction for the features `row`, to `fit` as [`Fit`]
/// lays it out.
///
/// # Panics
/// If a slice is too short for the layout.
#[inline]
pub fn solve(level: Level, solving: &Solving, sums: &[Lanes], row: &[Lanes], fit: &mut [Lanes]) {
    let deficient = estimate(level, solving, sums, row, fit);
    if deficient || solving.statistics {
        assess(level, solving, sums, deficient, fit);
    }
}

dispatch! {
    /// The coefficients and the prediction. Returns whether a column is dependent.
    fn estimate<'a>(simd, solving: &'a Solving, sums: &'a [Lanes], row: &'a [Lanes], fit: &'a mut [Lanes]) -> bool {
        let layout = solving.layout;
        let (sums, mut work, p) = (&sums[..layout.size()], Work::new(layout, fit), layout.columns);
        let (means, remainders) = sums[Layout::MEANS..].split_at(layout.width());
        let blank = blank(simd, solving, sums);
        let deficient = drop_dependent(solving, sums, blank, &mut work);
        let factor = if deficient { work.reduced } else { &sums[layout.factor_row(0)..] };
        for k in 0..p {
            work.deviations[k] = (Pack(simd, row[k]) - Pack(simd, means[k]) - Pack(simd, remainders[k])).1;
        }
        let slopes = &mut work.coefficients[1..];
        regress(simd, layout, factor, slopes);
        let (mean, remainder) = (Pack(simd, means[p]), Pack(simd, remainders[p]));
        work.results[Fit::PREDICTION] = (mean + (remainder + dot(simd, slopes, work.deviations)) + blank).1;
        work.coefficients[0] = ((mean - dot(simd, slopes, means)) + remainder).1;
        for coefficient in work.coefficients {
            *coefficient = (Pack(simd, *coefficient) + blank).1;
        }
        deficient
    }

    /// After `estimate`: the statistics, and NaN for whatever involves a dependent column.
    fn assess<'a>(simd, solving: &'a Solving, sums: &'a [Lanes], deficient: bool, fit: &'a mut [Lanes]) {
        let layout = solving.layout;
        let Work { results, coefficients, errors: variances, floors, deviations, direction, unknown, reduced } =
            Work::new(layout, fit);
        let factor = if deficient { reduced } else { &sums[layout.factor_row(0)..layout.size()] };
        let (p, means, rows) = (layout.columns, &sums[Layout::MEANS..], Pack(simd, sums[Layout::ROWS]));
        let (zero, one, nan) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0), Pack::splat(simd, f64::NAN));
        let (blank, mut prediction) = (blank(simd, solving, sums), Pack(simd, results[Fit::PREDICTION]));
        let mut leverage = one / Pack(simd, sums[Layout::WEIGHT]);
        let mut rank = if layout.intercept { one } else { zero };
        let mut explained = zero;
        variances[0] = (rank * leverage).1;
        unknown[0] = blank.1;
        // Column j less its regression on the earlier columns is orthogonal to them. It adds a
        // term to each variance or, if it is 0, leaves all that it involves undetermined.
        for j in 0..p {
            let start = layout.factor_row(j) - layout.factor_row(0);
            let (pivot, projection) = (Pack(simd, factor[start]), Pack(simd, factor[start + p - j]));
            let inverse = pivot.if_greater(zero, one / pivot, zero);
            let verdict = pivot.if_greater(zero, zero, nan);
            rank = rank + pivot.if_greater(zero, one, zero);
            explained = (pivot * projection).mul_add(projection, explained);

            let slopes = &mut direction[1..=j];
            regress(simd, layout, factor, slopes);
            let floor = if deficient { doubt(simd, layout, [sums, factor], slopes, floors) } else { zero };
            let part = Pack(simd, deviations[j]) - dot(simd, slopes, deviations);
            prediction = prediction + (part * part).if_greater(floor * leverage, verdict, zero);
            leverage = (part * inverse).mul_add(part, leverage);
            direction[0] = (Pack(simd, means[j]) - dot(simd, &direction[1..=j], means)).1;
            for i in 0..=j {
                let (entry, variance) = (Pack(simd, direction[i]), Pack(simd, variances[i]));
                let involved = (entry * entry).if_greater(floor * variance, verdict, zero);
                unknown[i] = (Pack(simd, unknown[i]) + involved).1;
                variances[i] = (entry * inverse).mul_add(entry, variance).1;
            }
            (variances[j + 1], unknown[j + 1]) = (inverse.1, (verdict + blank).1);
        }
        let squares = Pack(simd, factor[factor.len() - 1]);
        let noise = rows.if_greater(rank, squares / (rows - rank), nan) + blank;
        for i in 0..=p {
            let unknown = Pack(simd, unknown[i]);
            coefficients[i] = (Pack(simd, coefficients[i]) + unknown).1;
            variances[i] = (noise.mul_add(Pack(simd, variances[i]), unknown)).sqrt().1;
        }
        let total = explained + squares;
        let varies = total.if_greater(rounding_level(simd, sums, p), blank, nan);
        results[Fit::R_SQUARED] = (explained / total + varies).1;
        results[Fit::RESIDUAL_SD] = noise.sqrt().1;
        results[Fit::PREDICTION] = prediction.1;
    }
}

/// The squares that rounding or misfit may leave of a column after its `slopes` on the earlier ones.
/// Its pivot's threshold would be too wide, since it also counts columns that cancel in those slopes.
#[inline(always)]
fn doubt<S: Simd>(
    simd: S,
    layout: Layout,
    [sums, factor]: [&[Lanes]; 2],
    slopes: &[Lanes],
    floors: &mut [Lanes],
) -> Pack<S> {
    let (j, start) = (slopes.len(), layout.factor_row(0));
    let (mut squares, mut inherited) =
        (Pack(simd, factor[layout.factor_row(j) - start]), Pack(simd, floors[j]));
    for (i, &slope) in slopes.iter().enumerate() {
        let (row, slope) = (&factor[layout.factor_row(i) - start..], Pack(simd, slope));
        let entry = Pack(simd, row[j - i]);
        squares = (Pack(simd, row[0]) * entry).mul_add(entry, squares);
        inherited = (Pack(simd, floors[i]) * slope).mul_add(slope, inherited);
    }
    let share = Pack::splat(simd, ROTATION_ROUNDING * ROTATION_ROUNDING);
    let own = share.mul_add(squares, rounding_level(simd, sums, j));
    floors[j] = own.1;
    own + inherited
}

/// Clears the factor's first row in the lanes that are `dependent`, and hands what that row held
/// of the later columns on to them. `row` is scratch, one shorter than that row.
#[inline(always)]
fn drop_first<S: Simd>(factor: &mut [Lanes], dependent: Pack<S>, row: &mut [Lanes]) {
    let (simd, zero) = (dependent.0, Pack::splat(dependent.0, 0.0));
    let (ours, below) = factor.split_at_mut(row.len() + 1);
    row.copy_from_slice(&ours[1..]);
    rotate_in(below, row, dependent * Pack(simd, ours[0]));
    for entry in ours {
        *entry = dependent.if_greater(zero, zero, Pack(simd, *entry)).1;
    }
}

/// 0 in the lanes that have enough rows and NaN in the rest, to be added to every result.
#[inline(always)]
fn blank<S: Simd>(simd: S, solving: &Solving, sums: &[Lanes]) -> Pack<S> {
    let (zero, nan) = (Pack::splat(simd, 0.0), Pack::splat(simd, f64::NAN));
    Pack::splat(simd, solving.min_rows.max(1.0)).if_greater(
        Pack(simd, sums[Layout::ROWS]),
        nan,
        zero,
    )
}

/// The sum of squares that rounding the values of column `k` could make up.
#[inline(always)]
fn rounding_level<S: Simd>(simd: S, sums: &[Lanes], k: usize) -> Pack<S> {
    let rounding = Pack(simd, sums[Layout::MEANS + k]) * Pack::splat(simd, 4.0 * f64::EPSILON);
    (rounding * Pack(simd, sums[Layout::WEIGHT])).mul_add(rounding, Pack::splat(simd, f64::TINY))
}

/// Returns whether any lane where `blank` is 0 has a dependent column. It then fills in the reduced
/// factor, and leaves each such column's misfit in its floor.
#[inline(always)]
fn drop_dependent<S: Simd>(
    solving: &Solving,
    sums: &[Lanes],
    blank: Pack<S>,
    work: &mut Work<'_>,
) -> bool {
    let (simd, layout, p) = (blank.0, solving.layout, solving.layout.columns);
    let (zero, one) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0));
    let tolerance = Pack::splat(simd, solving.rank_tolerance * solving.rank_tolerance);
    let wanted = one.if_greater(blank, one, zero);
    for (k, floor) in work.floors[..p].iter_mut().enumerate() {
        *floor = rounding_level(simd, sums, k).1;
    }
    let (whole, mut deficient) = (&sums[layout.factor_row(0)..], false);
    for j in 0..p {
        let start = layout.factor_row(j) - layout.factor_row(0);
        let pivot = Pack(simd, if deficient { &*work.reduced } else { whole }[start]);
        let floor = Pack(simd, work.floors[j]);
        let dependent = pivot.if_greater(floor, zero, wanted);
        if dependent.any_positive() {
            if !core::mem::replace(&mut deficient, true) {
                work.reduced.copy_from_slice(whole);
            }
            drop_first(&mut work.reduced[start..], dependent, &mut work.direction[..p - j]);
            let misfit = pivot * Pack::splat(simd, MISFIT);
            work.floors[j] = misfit.if_greater(floor, floor, misfit).1;
        }
        let entries = &if deficient { &*work.reduced } else { whole }[start + 1..];
        let inherited = tolerance.mul_add(pivot, floor);
        for (floor, entry) in work.floors[j + 1..p].iter_mut().zip(entries) {
            let entry = Pack(simd, *entry);
            *floor = (inherited * entry).mul_add(entry, Pack(simd, *floor)).1;
        }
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
