//! The quick way from sparse sums to a factor: their rounded values, wherever that is safe.
//!
//! Rounded products cannot tell a dependent column from a weak one, so each that looks dependent
//! has its residual measured in the precise sums. The benchmark `full/fit-sparse` pays for this:
//! without it, the factorisation in twice the precision makes a fit of 1,000 columns take half as
//! long again.

use ksgd_kernels::blas;
use ksgd_kernels::triangle::{Ahead, LINE};

use super::block::Block;
use super::factor::Factor;
use super::gram::{HEADROOM, add_factor};
use super::moments::Moments;
use super::products::Products;
use super::rank::smallest_eigenvalue;
use super::settings::Settings;
use super::thresholds::{LOST_SHARE, NEAR_ROUNDING, NEGLIGIBLE_TERM, SAFE_EIGENVALUE};
use crate::numeric::matrix::Matrix;

/// How many rows of the factor are finished before the later ones are touched.
const PANEL: usize = 4 * LINE;
/// With more than one dependent column in this many, the precise way is as quick.
const COLUMNS_PER_DEPENDENT: usize = 12;

/// The factor of the rows of `earlier` and of those whose `X'[X Y]` is in `upper`, if that keeps ten
/// digits. `moments` are of all the rows, and `sizes` are the squares that set each column's rounding.
/// `squares_of` gives precisely what the later rows add to the squares of a combination of features.
pub(super) fn try_factorise(
    settings: &Settings,
    (earlier, mut upper): (&Factor, Matrix),
    (moments, sizes): (&Moments, &[f64]),
    squares_of: impl Fn(&[f64]) -> f64,
) -> Option<Factor> {
    let (level, columns, least) = (settings.level, upper.rows(), HEADROOM * SAFE_EIGENVALUE);
    add_factor(settings, (earlier, 1.0), &[], &mut upper);
    let pivots = factorise(settings, &mut upper, sizes);
    let is_clear = |j: usize, left: f64, size: f64| {
        size == 0.0 || left > least * size + NEAR_ROUNDING * moments.tolerance(j, 0.0)
    };
    let unclear: Vec<usize> = (0..columns).filter(|&j| !is_clear(j, pivots[j], sizes[j])).collect();
    if unclear.len() * COLUMNS_PER_DEPENDENT > columns || unclear.iter().any(|&j| pivots[j] != 0.0)
    {
        return None;
    }
    let mut factor = Factor { upper, pivots, residuals: vec![0.0; earlier.targets()] };
    let mut x = factor.blank_row();
    for (target, j) in (columns..factor.width()).enumerate() {
        let explained =
            (0..columns).map(|i| (factor.pivots[i].sqrt() * factor.theta(i, target)).powi(2));
        let residual = moments.squares()[j] - explained.sum::<f64>();
        factor.slopes(level, target, |_| 0.0, &mut x);
        let inherited: f64 = x.iter().zip(sizes).map(|(slope, size)| slope * (slope * size)).sum();
        factor.residuals[target] =
            is_clear(j, residual, sizes[j] + inherited).then_some(residual)?;
    }
    let is_safe = smallest_eigenvalue(level, sizes, &factor, 3, &mut x) >= least;
    let is_dependent = |j: usize| {
        x.fill(0.0);
        x[j] = 1.0;
        factor.solve(level, &mut x);
        let bar = NEGLIGIBLE_TERM * NEGLIGIBLE_TERM * sizes[j];
        x.iter_mut()
            .zip(sizes)
            .filter(|(c, size)| **c * (**c * **size) < bar)
            .for_each(|(c, _)| *c = 0.0);
        let parts =
            earlier.independent().map(|i| earlier.pivots[i].sqrt() * earlier.product(level, i, &x));
        let squares = parts.map(|part| part * part).sum::<f64>() + squares_of(&x[..columns]);
        squares <= moments.tolerance(j, settings.tolerance())
    };
    (is_safe && unclear.into_iter().all(is_dependent)).then_some(factor)
}

/// Turns `X'[X Y]` into `[U Θ]` and returns `D`. A column that looks dependent gets a pivot of 0.
fn factorise(settings: &Settings, sums: &mut Matrix, sizes: &[f64]) -> Vec<f64> {
    let (level, columns) = (settings.level, sums.rows());
    let (mut pivots, mut block) = (vec![0.0; columns], Block::new(sums.width()));
    let mut x = vec![0.0; sums.width().next_multiple_of(LINE)];
    // Products can only be added, so the unfinished rows are kept negated.
    (0..columns).for_each(|i| blas::scale(level, -1.0, &mut sums.row_mut(i)[i..]));
    for first in (0..columns).step_by(PANEL) {
        let end = columns.min(first + PANEL);
        for i in first..end {
            x[first..].copy_from_slice(&sums.row(i)[first..]);
            for (k, pivot) in pivots.iter().enumerate().take(i).skip(first) {
                blas::axpy(level, pivot * sums.row(k)[i], &sums.row(k)[first..], &mut x[first..]);
            }
            let (pivot, row) = (-x[i], sums.row_mut(i));
            row.fill(0.0);
            if sizes[i] > 0.0 && pivot > (LOST_SHARE * sizes[i]).max(f64::MIN_POSITIVE) {
                pivots[i] = pivot;
                blas::axpy(level, -pivot.recip(), &x[i..], &mut row[i..]);
                x[..i].fill(0.0);
                blas::scale(level, pivot.sqrt().recip(), &mut x[i..]);
                block.push(&x, 1.0);
            }
            row[i] = 1.0;
        }
        if end < columns && block.len() > 0 {
            let products = Products { level, block: &block, decay: 1.0, ahead: Ahead::default() };
            products.add_to(sums, end / LINE, Some(settings.threads));
        }
        block.clear();
    }
    pivots
}
