//! Every ridge fit on scaled columns, and the choice among them.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Col, Mat, Par};

use super::Scaling;
use super::tridiagonal::{Shifted, Tridiagonal};
use crate::exact::{Settings, Sums, WarmStart, scaled_rows};

/// Cross-validation is trusted to a decade below the likeliest penalty. No two of the path's have this ratio.
const FAR_BELOW: f64 = 11.0;
const SCORE_ROUNDING: f64 = 1e-13;

/// The ridge fit of one target at one penalty on standardised columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RidgePoint {
    /// The penalty on the slopes of the columns scaled to variance 1.
    pub alpha: f64,
    /// The generalised cross-validation estimate of the mean squared error on new rows.
    pub gcv: f64,
    /// Minus twice the log of the targets' likelihood, up to a constant, if the standardised slopes
    /// are normal with the variance of the noise over `alpha`. Where it has no halves to
    /// go by, `alpha = auto` takes the least [`gcv`](Self::gcv), unless this is least at over ten
    /// times that penalty.
    pub deviance: f64,
    /// The effective number of slopes.
    pub degrees_of_freedom: f64,
    /// The intercept; 0 without one.
    pub intercept: f64,
    /// The slopes, in the columns' own units.
    pub slopes: Vec<f64>,
}

/// Every ridge solution on scaled columns, from one reduction to a tridiagonal matrix.
pub(crate) struct RidgePath<'a> {
    start: &'a WarmStart,
    scaling: Scaling,
    /// The transpose of the scaled factor `R`, and `R R' = Q T Q'`.
    transposed: Mat<f64>,
    reduced: Tridiagonal,
    /// Each target along the columns of `Q`, and its sum of squares outside them.
    targets: Vec<(Col<f64>, f64)>,
    /// How many rows of equal weight the fit is worth.
    rows: f64,
    centred: bool,
    weight: f64,
}

impl<'a> RidgePath<'a> {
    /// On standardised columns.
    pub fn new(settings: &Settings, sums: &Sums, start: &'a WarmStart) -> Self {
        Self::scaled(settings, sums, start, Scaling::standard(&sums.moments, sums.columns()))
    }

    pub fn scaled(
        settings: &Settings,
        sums: &Sums,
        start: &'a WarmStart,
        scaling: Scaling,
    ) -> Self {
        let Sums { moments, factor, .. } = sums;
        let weight = if moments.weight > 0.0 { moments.weight } else { 1.0 };
        let independent: Vec<usize> = factor.independent().collect();
        let (transposed, rank) =
            (scaled_rows(factor, &independent, &scaling.scales), independent.len());
        let reduced = Tridiagonal::new(column_products(&transposed));
        let targets = (0..factor.targets()).map(|target| {
            let start: Vec<f64> = (0..factor.columns()).map(|j| start.slope(target, j)).collect();
            let mut rest = Col::from_fn(rank, |k| {
                let i = independent[k];
                let gap = factor.theta(i, target) - factor.product(settings.level, i, &start);
                factor.pivots[i].sqrt() * gap
            });
            reduced.rotate(rest.as_mat_mut(), true);
            (rest, factor.residuals[target].max(0.0))
        });
        let (targets, rows) = (targets.collect(), settings.effective_rows(sums.rows()));
        Self {
            start,
            scaling,
            transposed,
            reduced,
            targets,
            rows,
            centred: moments.centred,
            weight,
        }
    }

    /// The penalty on the scaled columns, and the matrix with it.
    fn shifted(&self, alpha: f64) -> (f64, Shifted) {
        let alpha = alpha / self.scaling.unit;
        (alpha, self.reduced.shifted(alpha))
    }

    /// The trace of the hat matrix, without the intercept.
    pub fn degrees_of_freedom(&self, alpha: f64) -> f64 {
        (self.reduced.size() as f64 - self.shifted(alpha).1.shrinkage).max(0.0)
    }

    /// The generalised cross-validation estimate of the mean squared error on new rows.
    pub fn gcv(&self, target: usize, alpha: f64) -> f64 {
        let ((along, outside), (alpha, shifted)) = (&self.targets[target], self.shifted(alpha));
        let squares = outside + (alpha * shifted.solve(along).norm_l2()).powi(2);
        let unfitted = self.rows - f64::from(self.centred) - self.reduced.size() as f64;
        let residual_df = unfitted + shifted.shrinkage;
        if residual_df > 0.0 {
            squares / self.weight * (self.rows / residual_df).powi(2)
        } else {
            f64::INFINITY
        }
    }

    /// See [`RidgePoint::deviance`], and Wahba, "A comparison of GCV and GML for choosing the
    /// smoothing parameter in the generalized spline smoothing problem". Cross-validation cannot see
    /// the few rows that alone hold up a weak direction, and then picks far too small a penalty.
    pub fn deviance(&self, target: usize, alpha: f64) -> f64 {
        let ((along, outside), (alpha, shifted)) = (&self.targets[target], self.shifted(alpha));
        let squares = outside + alpha * shifted.inverse_form(along);
        let rows = (self.rows - f64::from(self.centred)).max(self.reduced.size() as f64);
        rows * squares.max(f64::MIN_POSITIVE).ln() + shifted.log_determinant(alpha)
    }

    /// The penalty with the best cross-validation score, or the likeliest if that is far larger.
    pub fn best_alpha(&self, target: usize) -> f64 {
        // Of scores that are equal but for rounding, as all are with two rows, the largest penalty wins.
        let [validated, likeliest] = [Self::gcv, Self::deviance].map(|score| {
            let scored = self.scaling.alphas().map(|alpha| (score(self, target, alpha), alpha));
            let scored: Vec<_> = scored.collect();
            let least = scored.iter().map(|it| it.0).fold(f64::INFINITY, f64::min);
            let best = scored.iter().find(|it| it.0 <= least + SCORE_ROUNDING * least.abs());
            best.map_or(self.weight, |&(_, alpha)| alpha)
        });
        if FAR_BELOW * validated > likeliest { validated } else { likeliest }
    }

    /// The slopes at each penalty, as the columns of a matrix.
    pub fn slopes(&self, target: usize, alphas: &[f64]) -> Mat<f64> {
        let mut shrunk = Mat::zeros(self.reduced.size(), alphas.len());
        for (mut column, &alpha) in shrunk.col_iter_mut().zip(alphas) {
            column.copy_from(self.shifted(alpha).1.solve(&self.targets[target].0));
        }
        self.reduced.rotate(shrunk.as_mut(), false);
        let mut slopes = &self.transposed * shrunk;
        let scales = &self.scaling.scales;
        let start: Vec<f64> = (0..scales.len()).map(|j| self.start.slope(target, j)).collect();
        for k in 0..alphas.len() {
            let terms = slopes.col_as_slice_mut(k).iter_mut().zip(scales).zip(&start);
            for ((slope, &scale), start) in terms {
                *slope = start + if scale > 0.0 { *slope / scale } else { 0.0 };
            }
        }
        slopes
    }
}

/// The lower triangle of `A'A`, for an `A` that is 0 above its diagonal.
fn column_products(matrix: &Mat<f64>) -> Mat<f64> {
    use BlockStructure::{Rectangular, TriangularLower, TriangularUpper};
    let mut products = Mat::zeros(matrix.ncols(), matrix.ncols());
    let (square, rest) = matrix.split_at_row(matrix.ncols());
    for (part, left, right) in
        [(square, TriangularUpper, TriangularLower), (rest, Rectangular, Rectangular)]
    {
        let sums = products.as_mut();
        matmul(
            sums,
            TriangularLower,
            Accum::Add,
            part.transpose(),
            left,
            part,
            right,
            1.0,
            Par::Seq,
        );
    }
    products
}
