//! Penalties, applied to a factor that holds none.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Col, Mat, Par};

use super::FullKsgd;
use super::factor::Factor;
use super::fit::Fit;
use super::options::Settings;
use super::rank::scaled_rows;
use super::tridiagonal::Tridiagonal;
use crate::error::check_positive;
use crate::{Alpha, Error, Result, Solver};

/// Under forgetting, a tracker is made anew before its penalty has faded by this share.
const MOST_FADING: f64 = 0.01;
/// With `alpha = auto`, it is made anew when this share of the rows is new.
const MOST_NEW: f64 = 0.25;
/// Cross-validation is trusted to a decade below the likeliest penalty. No two of the path's have this ratio.
const FAR_BELOW: f64 = 11.0;

/// The factor with the penalty, kept up to date so that each row's prediction costs O(p²).
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Tracker {
    pub factor: Factor,
    /// The count of rows at which it goes stale.
    pub until: u64,
}

impl Tracker {
    pub fn new(settings: &Settings, fit: &Fit) -> Self {
        let (columns, targets) = (fit.factor.columns(), fit.factor.targets());
        let mut factor = Factor::new(columns, targets);
        factor.seed(settings);
        let mut life = f64::INFINITY;
        match settings.alpha {
            Alpha::Fixed(alpha) => factor.pivots.fill(alpha),
            Alpha::Auto => {
                let path = Path::new(settings, fit);
                let logs = (0..targets).map(|target| path.best_alpha(target).ln());
                let alpha = (logs.sum::<f64>() / targets as f64).exp();
                factor.pivots = path.scales.iter().map(|scale| alpha * scale * scale).collect();
                life = MOST_NEW * path.rows;
            }
        }
        if settings.forgets() {
            life = life.min(1.0 - MOST_FADING / settings.forgetting.ln());
        }
        let mut floors = factor.blank_row();
        fit.moments.write_floors(settings.tolerance(), &mut floors);
        factor.absorb_factor(settings, (&fit.factor, None), &floors);
        Self { factor, until: fit.rows.saturating_add((life as u64).max(1)) }
    }
}

/// The ridge fit of one target at one penalty on standardised columns.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RidgePoint {
    /// The penalty on the slopes of the columns scaled to variance 1.
    pub alpha: f64,
    /// The generalised cross-validation estimate of the mean squared error on new rows.
    pub gcv: f64,
    /// Minus twice the log of the targets' likelihood, up to a constant, if the standardised slopes
    /// are normal with the variance of the noise over `alpha`. `alpha = auto` takes the least
    /// [`gcv`](Self::gcv), unless this is least at over ten times that penalty.
    pub deviance: f64,
    /// The effective number of slopes.
    pub degrees_of_freedom: f64,
    /// The intercept; 0 without one.
    pub intercept: f64,
    /// The slopes, in the columns' own units.
    pub slopes: Vec<f64>,
}

impl FullKsgd {
    /// The penalty in use for each target: the given one, or the one that `auto` has chosen.
    pub fn alphas(&self) -> &[f64] {
        &self.solution().alphas
    }

    /// The ridge fits of `target` at these penalties, or at those that `alpha = auto` chooses from.
    /// It costs O(p³) and O(p²) a penalty, whatever the model's own penalty is.
    ///
    /// # Errors
    /// If there is no such target, or a penalty is not positive.
    pub fn ridge_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<Vec<RidgePoint>> {
        if target >= self.targets() {
            let (expected, found) = (target.saturating_add(1), self.targets());
            return Err(Error::Length { what: "or more targets", expected, found });
        }
        alphas.unwrap_or_default().iter().try_for_each(|&alpha| check_positive("alpha", alpha))?;
        self.check_memory_to_read(2)?;
        let path = Path::new(&self.settings, self.whole_fit());
        let point = |alpha| {
            let mut slopes = vec![0.0; self.columns()];
            path.slopes(target, alpha, &mut slopes);
            RidgePoint {
                alpha,
                gcv: path.gcv(target, alpha),
                deviance: path.deviance(target, alpha),
                degrees_of_freedom: path.degrees_of_freedom(alpha),
                intercept: self.solution().centre.intercept(target, &slopes),
                slopes,
            }
        };
        Ok(alphas
            .map_or_else(|| path.alphas().collect(), <[f64]>::to_vec)
            .into_iter()
            .map(point)
            .collect())
    }
}

/// Every ridge solution on standardised columns, from one reduction to a tridiagonal matrix.
pub(super) struct Path<'a> {
    settings: &'a Settings,
    /// The columns' standard deviations; without an intercept, their root mean squares.
    scales: Vec<f64>,
    /// The transpose of the standardised factor `R`, and `R R' = Q T Q'`.
    transposed: Mat<f64>,
    reduced: Tridiagonal,
    /// Each target along the columns of `Q`, and its sum of squares outside them.
    targets: Vec<(Col<f64>, f64)>,
    /// How many rows of equal weight the fit is worth.
    rows: f64,
    centred: bool,
    weight: f64,
}

impl<'a> Path<'a> {
    pub fn new(settings: &'a Settings, fit: &Fit) -> Self {
        let Fit { moments, factor, .. } = fit;
        let weight = if moments.weight > 0.0 { moments.weight } else { 1.0 };
        let scales: Vec<f64> =
            (0..factor.columns()).map(|j| moments.spread(j) / weight.sqrt()).collect();
        let independent: Vec<usize> = factor.independent().collect();
        let (transposed, rank) = (scaled_rows(factor, &independent, &scales), independent.len());
        let reduced = Tridiagonal::new(column_products(&transposed));
        let targets = (0..factor.targets()).map(|target| {
            let start: Vec<f64> =
                (0..factor.columns()).map(|j| settings.start(target, j)).collect();
            let rest = Col::from_fn(rank, |k| {
                let i = independent[k];
                let gap = factor.theta(i, target) - factor.product(settings.level, i, &start);
                factor.pivots[i].sqrt() * gap
            });
            (reduced.rotate(rest, true), factor.residuals[target].max(0.0))
        });
        let (targets, rows) = (targets.collect(), settings.effective_rows(fit.rows));
        Self {
            settings,
            scales,
            transposed,
            reduced,
            targets,
            rows,
            centred: moments.centred,
            weight,
        }
    }

    /// Eight penalties a decade, from one that leaves almost nothing to one that changes nothing.
    pub fn alphas(&self) -> impl Iterator<Item = f64> + use<> {
        let weight = self.weight;
        (-80..=40).rev().map(move |step| weight * 10_f64.powf(f64::from(step) / 8.0))
    }

    /// The trace of the hat matrix, without the intercept.
    pub fn degrees_of_freedom(&self, alpha: f64) -> f64 {
        (self.reduced.size() as f64 - self.reduced.shifted(alpha).shrinkage).max(0.0)
    }

    /// The generalised cross-validation estimate of the mean squared error on new rows.
    pub fn gcv(&self, target: usize, alpha: f64) -> f64 {
        let ((along, outside), shifted) = (&self.targets[target], self.reduced.shifted(alpha));
        let squares = outside + (alpha * shifted.solve(along).norm_l2()).powi(2);
        let unfitted = self.rows - f64::from(self.centred) - self.reduced.size() as f64;
        let spare = unfitted + shifted.shrinkage;
        if spare > 0.0 {
            squares / self.weight * (self.rows / spare).powi(2)
        } else {
            f64::INFINITY
        }
    }

    /// See [`RidgePoint::deviance`], and Wahba, "A comparison of GCV and GML for choosing the
    /// smoothing parameter in the generalized spline smoothing problem". Cross-validation cannot see
    /// the few rows that alone hold up a weak direction, and then picks far too small a penalty.
    pub fn deviance(&self, target: usize, alpha: f64) -> f64 {
        let ((along, outside), shifted) = (&self.targets[target], self.reduced.shifted(alpha));
        let squares = outside + alpha * shifted.inverse_form(along);
        let rows = (self.rows - f64::from(self.centred)).max(self.reduced.size() as f64);
        rows * squares.max(f64::MIN_POSITIVE).ln() + shifted.log_determinant(alpha)
    }

    /// The penalty with the best cross-validation score, or the likeliest if that is far larger.
    pub fn best_alpha(&self, target: usize) -> f64 {
        // Of equal scores, the largest penalty wins.
        let [validated, likeliest] = [Self::gcv, Self::deviance].map(|score| {
            let scored = self.alphas().map(|alpha| (score(self, target, alpha), alpha));
            scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(self.weight, |(_, alpha)| alpha)
        });
        if FAR_BELOW * validated > likeliest { validated } else { likeliest }
    }

    pub fn slopes(&self, target: usize, alpha: f64, out: &mut [f64]) {
        let shrunk = self.reduced.shifted(alpha).solve(&self.targets[target].0);
        let standardised = &self.transposed * self.reduced.rotate(shrunk, false);
        for (j, (out, &scale)) in out.iter_mut().zip(&self.scales).enumerate() {
            *out = self.settings.start(target, j)
                + if scale > 0.0 { standardised[j] / scale } else { 0.0 };
        }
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
