//! Which columns the rows determine, and how well.

use std::borrow::Cow;

use faer::linalg::triangular_solve::solve_unit_upper_triangular_in_place;
use faer::{ColRef, Mat, Par};
use ksgd_kernels::triangle::LINE;
use ksgd_kernels::{Level, blas};

use super::factor::Factor;
use super::moments::Moments;
use super::settings::Settings;
use super::thresholds::{CLEAR_SHARE, INVOLVED_SHARE};

/// The factor with every pivot that is only rounding set to 0.
///
/// What is left of a column is a combination of it and the earlier ones, so it inherits their
/// rounding: a duration is no more exact than the two timestamps that it is the difference of.
pub(crate) fn at_numerical_rank<'a>(
    settings: &Settings,
    moments: &Moments,
    factor: &'a Factor,
) -> Cow<'a, Factor> {
    let mut factor = Cow::Borrowed(factor);
    let (mut tolerances, mut scratch, mut probe) = (Vec::new(), Vec::new(), Probe::default());
    for j in 0..factor.columns() {
        let (pivot, tolerance) = (factor.pivots[j], moments.tolerance(j, settings.tolerance()));
        if pivot == 0.0 || pivot > tolerance.max(CLEAR_SHARE * moments.squares()[j]) {
            continue;
        }
        if tolerances.is_empty() {
            tolerances = factor.blank_row();
            moments.write_tolerances(settings.tolerance(), &mut tolerances);
            (scratch, probe) = (factor.blank_row(), Probe::new(&tolerances));
        }
        if pivot > tolerance && pivot > probe.least_inherited(settings.level, &factor, j) {
            let combination = &mut scratch[..(j + 1).next_multiple_of(LINE)];
            combination.fill(0.0);
            combination[j] = 1.0;
            factor.solve(settings.level, combination);
            if pivot
                > combination
                    .iter()
                    .zip(&tolerances)
                    .map(|(c, tolerance)| c * (c * tolerance))
                    .sum()
            {
                continue;
            }
        }
        factor.to_mut().drop_pivot(settings.level, j, &tolerances, &mut scratch);
    }
    factor
}

/// `U⁻ᵀ` times the roots of the tolerances with arbitrary signs, solved as far as it has been needed.
///
/// With too few rows, a pivot that is dropped leaves another in the next column, hundreds of times.
/// This shows nearly all of them to be rounding in O(p²) together, and not each.
#[derive(Default)]
struct Probe {
    values: Vec<f64>,
    solved: usize,
}

/// Fewer than one choice of signs in a million gives a square this many times its mean (Hoeffding).
const LUCKIEST: f64 = 30.0;

impl Probe {
    fn new(tolerances: &[f64]) -> Self {
        let signed = |(j, tolerance): (usize, &f64)| tolerance.sqrt().copysign(patternless(j));
        Self { values: tolerances.iter().enumerate().map(signed).collect(), solved: 0 }
    }

    /// A lower bound on the rounding that `column` inherits, which is the mean of its value's
    /// square over all signs. The rows of the factor before it must be final.
    fn least_inherited(&mut self, level: Level, factor: &Factor, column: usize) -> f64 {
        for i in (self.solved..column).filter(|&i| factor.pivots[i] > 0.0) {
            let (value, later) = (self.values[i], &mut self.values[i + 1..]);
            blas::axpy(level, -value, &factor.upper.row(i)[i + 1..], later);
        }
        self.solved = column;
        Some(self.values[column].powi(2) / LUCKIEST).filter(|it| it.is_finite()).unwrap_or(0.0)
    }
}

/// Numbers with no pattern that a dependency between columns could be orthogonal to.
fn patternless(j: usize) -> f64 {
    ((j + 1) as f64).powi(2).sin() + 0.1
}

/// The directions, in standardised columns, along which the slopes are free.
pub(crate) struct NullSpace {
    /// Orthonormal columns that span it, or its complement if that is smaller.
    basis: Mat<f64>,
    complement: bool,
}

impl NullSpace {
    /// `None` if no column that varies depends on others.
    pub fn of(moments: &Moments, factor: &Factor) -> Option<Self> {
        let columns = factor.columns();
        let free = (0..columns).filter(|&j| factor.pivots[j] == 0.0 && moments.varies(j));
        let free: Vec<usize> = free.collect();
        if free.is_empty() {
            return None;
        }
        let spreads: Vec<f64> = (0..columns).map(|j| moments.spread(j)).collect();
        let independent: Vec<usize> = factor.independent().collect();
        let complement = independent.len() < free.len();
        let spanning = if complement {
            scaled_rows(factor, &independent, &spreads)
        } else {
            let unit = |j, k: usize| if j == free[k] { 1.0 / spreads[j] } else { 0.0 };
            let mut vectors = Mat::from_fn(columns, free.len(), unit);
            solve_unit_upper_triangular_in_place(factor.upper.square(), vectors.as_mut(), Par::Seq);
            Mat::from_fn(columns, free.len(), |j, k| vectors[(j, k)] * spreads[j])
        };
        Some(Self { basis: spanning.qr().compute_thin_Q(), complement })
    }

    /// Takes the part that lies in the null space out of `x`.
    pub fn remove_from(&self, x: &mut [f64]) {
        let part = &self.basis * (self.basis.transpose() * ColRef::from_slice(x));
        for (x, part) in x.iter_mut().zip(part.iter()) {
            *x = if self.complement { *part } else { *x - part };
        }
    }

    pub fn involves(&self, column: usize) -> bool {
        let share = self.basis.row(column).squared_norm_l2();
        (if self.complement { 1.0 - share } else { share }) > INVOLVED_SHARE
    }
}

/// These rows of `√D U`, as columns, with column `j` of `U` divided by `scales[j]` or else left out.
pub(crate) fn scaled_rows(factor: &Factor, rows: &[usize], scales: &[f64]) -> Mat<f64> {
    let mut scaled = Mat::zeros(scales.len(), rows.len());
    for (k, &i) in rows.iter().enumerate() {
        let root = factor.pivots[i].sqrt();
        let entries = scaled.col_as_slice_mut(k)[i..].iter_mut().zip(&factor.upper.row(i)[i..]);
        for ((out, u), &scale) in entries.zip(&scales[i..]) {
            *out = if scale > 0.0 { root * u / scale } else { 0.0 };
        }
    }
    scaled
}

/// An estimate from above, by inverse iteration, of the smallest eigenvalue of `X'X` for the
/// independent columns, each divided by the root of its `squares`. `x` is a padded row of scratch.
pub(super) fn smallest_eigenvalue(
    level: Level,
    squares: &[f64],
    factor: &Factor,
    steps: usize,
    x: &mut [f64],
) -> f64 {
    let scale = |x: &mut [f64]| factor.independent().for_each(|j| x[j] *= squares[j].sqrt());
    let inverse = |x: &mut [f64]| {
        scale(x);
        factor.solve_transposed(level, x);
        factor.divide_by_pivots(x);
        factor.solve(level, x);
        scale(x);
    };
    1.0 / power_iteration(level, factor, steps, x, inverse)
}

/// An estimate of the condition number of the independent columns scaled to length 1.
pub(crate) fn condition(level: Level, moments: &Moments, factor: &Factor) -> f64 {
    const STEPS: usize = 8;
    let (mut x, mut sum) = (factor.blank_row(), factor.blank_row());
    let largest = power_iteration(level, factor, STEPS, &mut x, |x| {
        factor.independent().for_each(|j| x[j] /= moments.squares()[j].sqrt());
        sum.fill(0.0);
        for i in factor.independent() {
            let multiple = factor.pivots[i] * factor.product(level, i, x);
            blas::axpy(level, multiple, &factor.upper.row(i)[i..], &mut sum[i..]);
        }
        factor.independent().for_each(|j| x[j] = sum[j] / moments.squares()[j].sqrt());
    });
    (largest / smallest_eigenvalue(level, moments.squares(), factor, STEPS, &mut x)).sqrt().max(1.0)
}

/// The largest eigenvalue of `apply` on the independent columns; 1 if there are none.
fn power_iteration(
    level: Level,
    factor: &Factor,
    steps: usize,
    x: &mut [f64],
    mut apply: impl FnMut(&mut [f64]),
) -> f64 {
    x.fill(0.0);
    factor.independent().for_each(|j| x[j] = patternless(j));
    let mut length = blas::dot(level, x, x).sqrt();
    if length == 0.0 {
        return 1.0;
    }
    for _ in 0..steps {
        blas::scale(level, 1.0 / length, x);
        apply(x);
        length = blas::dot(level, x, x).sqrt();
    }
    length
}
