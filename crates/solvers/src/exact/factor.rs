//! The triangular factor, and what costs O(p²) with it.

use std::ops::Range;

use faer::linalg::triangular_inverse::invert_unit_upper_triangular;
use faer::{Mat, Par};
use ksgd_kernels::triangle::{self, Extrapolation, LINE, Rotation, Weight};
use ksgd_kernels::{Level, Real, blas};

use crate::numeric::matrix::Matrix;

/// A row outside the span of the earlier ones has no least-squares prediction. These limits keep
/// what it gets near the targets while columns are still appearing.
const EXTRAPOLATION: Extrapolation = Extrapolation { far: 10.0, margin: 1e6 };

/// `X'X = U'DU` and `X'Y = U'DΘ`, for `U` unit upper triangular: the QR factor of `[X Y]` with the
/// square roots kept apart.
///
/// A pivot of 0 marks a column that the earlier ones explain. Its row of `U` is that of the
/// identity, and its row of `Θ` only serves the predictions of rows as they are rotated in.
#[derive(Clone, Debug)]
pub(crate) struct Factor {
    /// `[U Θ]`.
    pub upper: Matrix,
    /// `D`.
    pub pivots: Vec<f64>,
    /// Each target's residual sum of squares.
    pub residuals: Vec<f64>,
}

impl Factor {
    pub fn new(columns: usize, targets: usize) -> Self {
        Self::within(Matrix::zeros(columns, columns + targets))
    }

    pub fn try_new(columns: usize, targets: usize) -> crate::Result<Self> {
        Matrix::try_zeros(columns, columns + targets).map(Self::within)
    }

    fn within(mut upper: Matrix) -> Self {
        let (columns, targets) = (upper.rows(), upper.width() - upper.rows());
        (0..columns).for_each(|j| upper.row_mut(j)[j] = 1.0);
        Self { upper, pivots: vec![0.0; columns], residuals: vec![0.0; targets] }
    }

    pub fn columns(&self) -> usize {
        self.pivots.len()
    }

    pub fn targets(&self) -> usize {
        self.residuals.len()
    }

    pub fn width(&self) -> usize {
        self.upper.width()
    }

    /// A row of zeros as long as those of `U`, with their padding.
    pub fn blank_row(&self) -> Vec<f64> {
        vec![0.0; self.width().next_multiple_of(LINE)]
    }

    /// The columns whose pivot is not 0.
    pub fn independent(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.columns()).filter(|&j| self.pivots[j] > 0.0)
    }

    /// `Θ[row][target]`.
    #[inline]
    pub fn theta(&self, row: usize, target: usize) -> f64 {
        self.upper.row(row)[self.columns() + target]
    }

    pub fn clear(&mut self) {
        self.upper.clear();
        (0..self.columns()).for_each(|j| self.upper.row_mut(j)[j] = 1.0);
        self.pivots.fill(0.0);
        self.residuals.fill(0.0);
    }

    /// A pivot stays above 0, so that [`drop_negligible`](Self::drop_negligible) clears its row.
    pub fn decay(&mut self, decay: f64) {
        let pivots = self.pivots.iter_mut().filter(|pivot| **pivot > 0.0);
        pivots.for_each(|pivot| *pivot = (*pivot * decay).max(f64::MIN_POSITIVE));
        self.residuals.iter_mut().for_each(|sum| *sum *= decay);
    }

    /// Adds features that have been 0 so far.
    pub fn extend(&mut self, columns: Range<usize>) {
        self.upper.extend(columns.end, columns.clone());
        self.pivots.resize(columns.end, 0.0);
        columns.for_each(|j| self.upper.row_mut(j)[j] = 1.0);
    }

    /// See [`Rotation`].
    #[inline]
    pub fn rotate(
        &mut self,
        level: Level,
        (rows, tolerances): (&mut [f64], &[f64]),
        weights: &mut [Weight],
        [predictions, fallbacks]: [&mut [f64]; 2],
    ) {
        let Self { upper, pivots, residuals } = self;
        let (upper, stride) = upper.strided_mut();
        let rotation = Rotation {
            upper,
            stride,
            pivots,
            residuals,
            rows,
            tolerances,
            weights,
            predictions,
            fallbacks,
            extrapolation: EXTRAPOLATION,
        };
        triangle::rotate(level, rotation);
    }

    /// Adds one padded row, which is overwritten.
    pub fn add_row(&mut self, level: Level, row: &mut [f64], tolerances: &[f64], weight: f64) {
        self.rotate(level, (row, tolerances), &mut [Weight::new(weight, 1.0)], Default::default());
    }

    /// Adds the rows that `other` stands for, one by one. `scratch` holds a padded row.
    pub fn rotate_factor(
        &mut self,
        level: Level,
        other: &Self,
        tolerances: &[f64],
        scratch: &mut [f64],
    ) {
        for i in other.independent() {
            scratch.copy_from_slice(other.upper.row(i));
            self.add_row(level, scratch, tolerances, other.pivots[i]);
        }
        self.residuals.iter_mut().zip(&other.residuals).for_each(|(ours, theirs)| *ours += theirs);
    }

    /// Sets a pivot that is only rounding to 0, and hands what its row knows of the later columns
    /// on to them. `scratch` holds a padded row.
    pub fn drop_pivot(
        &mut self,
        level: Level,
        column: usize,
        tolerances: &[f64],
        scratch: &mut [f64],
    ) {
        let stored = self.upper.row_mut(column);
        let row = &mut scratch[..stored.len()];
        row.copy_from_slice(stored);
        stored.fill(0.0);
        (stored[column], row[column]) = (1.0, 0.0);
        let weight = std::mem::take(&mut self.pivots[column]);
        self.add_row(level, row, tolerances, weight);
    }

    /// [`drop_pivot`](Self::drop_pivot) for each that is at or below its tolerance.
    pub fn drop_negligible(&mut self, level: Level, tolerances: &[f64], scratch: &mut [f64]) {
        for j in 0..self.columns() {
            if self.pivots[j] != 0.0 && self.pivots[j] <= tolerances[j] {
                self.drop_pivot(level, j, tolerances, scratch);
            }
        }
    }

    /// Replaces every column by its residual from a regression on `column`, in O(p²). Writes the
    /// slopes of those regressions to the padded row `slopes`, and returns the column's squares.
    ///
    /// Rotations gather the column in one row, from its pivot upwards, and that row is left out.
    pub fn project_out(&mut self, column: usize, slopes: &mut [f64]) -> f64 {
        let mut squares = 0.0;
        slopes.fill(0.0);
        for i in (0..=column).rev() {
            let (pivot, row) = (&mut self.pivots[i], self.upper.row_mut(i));
            let (entry, energy) = (row[column], *pivot * row[column] * row[column]);
            if energy > f64::TINY {
                let (kept, gain) =
                    (squares / (squares + energy), *pivot * entry / (squares + energy));
                for (u, slope) in row[i..].iter_mut().zip(&mut slopes[i..]) {
                    (*u, *slope) = (*u - entry * *slope, kept * *slope + gain * *u);
                }
                (*pivot, squares) = (*pivot * kept, squares + energy);
            }
            row[column] = 0.0;
            if *pivot == 0.0 || i == column {
                row.fill(0.0);
                (row[i], *pivot) = (1.0, 0.0);
            }
        }
        squares
    }

    /// Writes the sum of squares of each feature and target.
    pub fn write_squares(&self, squares: &mut [f64]) {
        squares.fill(0.0);
        squares[self.columns()..self.width()].copy_from_slice(&self.residuals);
        for i in self.independent() {
            let terms = squares[i..].iter_mut().zip(&self.upper.row(i)[i..]);
            terms.for_each(|(sum, u)| *sum += self.pivots[i] * u * u);
        }
    }

    /// `U⁻¹`, but for its diagonal of ones. It costs O(p³).
    pub fn inverse_upper(&self) -> Mat<f64> {
        let mut inverse = Mat::zeros(self.columns(), self.columns());
        invert_unit_upper_triangular(inverse.as_mut(), self.upper.square(), Par::Seq);
        inverse
    }

    /// The diagonal of the inverse of `U'DU` on the independent columns.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let (inverse, mut diagonal) = (self.inverse_upper(), vec![0.0; self.columns()]);
        for i in self.independent() {
            let reciprocal = 1.0 / self.pivots[i];
            let entries = diagonal.iter_mut().zip(&inverse.col_as_slice(i)[..i]);
            entries.for_each(|(sum, entry)| *sum += entry * (entry * reciprocal));
            diagonal[i] = reciprocal;
        }
        diagonal
    }

    /// `x = U⁻¹x`. The length of `x` is whole lines, and its entries past the features are 0.
    pub fn solve(&self, level: Level, x: &mut [f64]) {
        let ((upper, stride), count) = (self.upper.strided(), self.columns().min(x.len()));
        triangle::back_substitute(
            level,
            upper.as_chunks().0,
            stride / LINE,
            count,
            x.as_chunks_mut().0,
        );
    }

    /// `x = U⁻ᵀx`, for a padded row `x`. Its entries past the features become 0.
    pub fn solve_transposed(&self, level: Level, x: &mut [f64]) {
        for i in self.independent() {
            let (start, value) = (i / LINE * LINE, x[i]);
            blas::axpy(level, -value, &self.upper.row(i)[start..], &mut x[start..]);
            x[i] = value;
        }
        x[self.columns()..].fill(0.0);
    }

    /// `x = D⁺x`, and returns `x'D⁺x` of the old `x`.
    pub fn divide_by_pivots(&self, x: &mut [f64]) -> f64 {
        let mut sum = 0.0;
        for (x, &pivot) in x.iter_mut().zip(&self.pivots) {
            let quotient = if pivot > 0.0 { *x / pivot } else { 0.0 };
            sum += quotient * std::mem::replace(x, quotient);
        }
        sum
    }

    /// Writes the least-squares slopes in which each column whose pivot is 0 has the slope `free`.
    pub fn slopes(
        &self,
        level: Level,
        target: usize,
        free: impl Fn(usize) -> f64,
        out: &mut [f64],
    ) {
        for (j, &pivot) in self.pivots.iter().enumerate() {
            out[j] = if pivot > 0.0 { self.theta(j, target) } else { free(j) };
        }
        out[self.columns()..].fill(0.0);
        self.solve(level, out);
    }

    /// Entry `row` of `U x`.
    pub fn product(&self, level: Level, row: usize, x: &[f64]) -> f64 {
        blas::dot(level, &self.upper.row(row)[row..self.columns()], &x[row..self.columns()])
    }

    /// The sum of squared residuals of `target` under these slopes.
    pub fn loss(&self, level: Level, target: usize, slopes: &[f64]) -> f64 {
        let excess = self.independent().map(|i| {
            let gap = self.theta(i, target) - self.product(level, i, slopes);
            self.pivots[i] * gap * gap
        });
        self.residuals[target].max(0.0) + excess.sum::<f64>()
    }
}
