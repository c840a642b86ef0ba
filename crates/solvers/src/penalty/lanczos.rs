//! Ridge at many penalties from one Krylov space of `X'X` and `X'y` (Lanczos).
//!
//! A step costs O(p²), and serves every penalty. The large ones need few steps, where reducing the
//! whole matrix costs as much as some p steps.

use faer::{Col, ColRef, MatRef};
use ksgd_kernels::{Level, blas};

use super::Scaling;
use super::tridiagonal::Shifted;
use crate::exact::{Factor, WarmStart};

/// The slopes stand once the objective is surely within this share of its least.
const TOLERANCE: f64 = 1e-9;

pub(super) struct Lanczos<'a> {
    level: Level,
    factor: &'a Factor,
    /// One over each column's scale, or 0.
    reciprocals: Vec<f64>,
    unit: f64,
    start: Vec<f64>,
    /// The sum of squared residuals at the start, and the length of `X'y` about it.
    squares: f64,
    length: f64,
    /// The orthonormal vectors `V`, end to end, and `V'X'X V` as [`Shifted`] takes it.
    basis: Vec<f64>,
    band: Vec<[f64; 2]>,
    /// The part of the last product that lies outside the space.
    rest: Col<f64>,
}

impl<'a> Lanczos<'a> {
    pub fn new(
        level: Level,
        factor: &'a Factor,
        scaling: &Scaling,
        start: &WarmStart,
        target: usize,
    ) -> Self {
        let start: Vec<f64> = (0..factor.columns()).map(|j| start.slope(target, j)).collect();
        let reciprocal = |&scale: &f64| if scale > 0.0 { 1.0 / scale } else { 0.0 };
        let reciprocals: Vec<f64> = scaling.scales.iter().map(reciprocal).collect();
        let gap = |i| factor.theta(i, target) - factor.product(level, i, &start);
        let rest = weighted_rows(level, factor, &reciprocals, gap);
        let (squares, length) = (factor.loss(level, target, &start), rest.norm_l2());
        let (basis, band, unit) = (Vec::new(), Vec::new(), scaling.unit);
        Self { level, factor, reciprocals, unit, start, squares, length, basis, band, rest }
    }

    /// The slopes at `alpha`, unless they take more than the `steps` that are left.
    pub fn slopes(&mut self, alpha: f64, steps: &mut usize) -> Option<Vec<f64>> {
        let alpha = alpha / self.unit;
        loop {
            let size = self.band.len();
            let first = Col::from_fn(size, |k| if k == 0 { self.length } else { 0.0 });
            let along = Shifted::new(&self.band, alpha).solve(&first);
            let residual = self.rest.norm_l2() * if size > 0 { along[size - 1] } else { 1.0 };
            let objective = self.squares - first.transpose() * &along;
            // No eigenvalue of X'X + αI is below α.
            if residual * (residual / alpha) <= TOLERANCE * objective {
                let scaled = self.vectors() * along;
                let terms = scaled.iter().zip(&self.reciprocals).zip(&self.start);
                return Some(terms.map(|((slope, scale), start)| start + slope * scale).collect());
            }
            *steps = steps.checked_sub(1)?;
            self.step();
        }
    }

    fn vectors(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(
            &self.basis,
            self.start.len(),
            self.basis.len() / self.start.len(),
        )
    }

    fn step(&mut self) {
        let (level, factor, length) = (self.level, self.factor, self.rest.norm_l2());
        let next: Vec<f64> = self.rest.iter().map(|x| x / length).collect();
        let raw: Vec<f64> =
            next.iter().zip(&self.reciprocals).map(|(x, scale)| x * scale).collect();
        let mut rest =
            weighted_rows(level, factor, &self.reciprocals, |i| factor.product(level, i, &raw));
        let (diagonal, is_first) =
            (ColRef::from_slice(&next).transpose() * &rest, self.band.is_empty());
        self.band.push([diagonal, if is_first { 0.0 } else { length }]);
        self.basis.extend(next);
        // Rounding would bring the earlier vectors back. Twice is enough (Kahan and Parlett).
        for _ in 0..2 {
            rest -= self.vectors() * (self.vectors().transpose() * &rest);
        }
        self.rest = rest;
    }
}

/// `U'D x` on the scaled columns, where `entry` gives those of `x`.
fn weighted_rows(
    level: Level,
    factor: &Factor,
    reciprocals: &[f64],
    entry: impl Fn(usize) -> f64,
) -> Col<f64> {
    let (columns, mut sums) = (factor.columns(), vec![0.0; factor.columns()]);
    for i in factor.independent() {
        blas::axpy(
            level,
            factor.pivots[i] * entry(i),
            &factor.upper.row(i)[i..columns],
            &mut sums[i..],
        );
    }
    Col::from_fn(columns, |j| sums[j] * reciprocals[j])
}
