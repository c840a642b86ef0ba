//! The cross-validated error along a path, and the penalty that it chooses.

use super::cholesky::Cholesky;
use super::problem::{Problem, Training};
use super::walk::Walk;
use crate::penalty::rounded;

const POINTS_A_DECADE: usize = 33;
/// A path spans three decades, and up to three more while its error is still falling.
const USUAL_POINTS: usize = 3 * POINTS_A_DECADE + 1;
const MOST_POINTS: usize = 6 * POINTS_A_DECADE + 1;
/// The error has passed its least once it has stayed above it for this many points.
const POINTS_PAST: usize = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    pub alpha: f64,
    pub error: f64,
    pub std_error: f64,
}

/// The penalties of a path that starts at `largest`.
fn alphas(largest: f64) -> impl Iterator<Item = f64> {
    // Rounding must not let a slope in at the first point.
    let alpha = move |point| 1.006 * largest * 0.1_f64.powf(point as f64 / POINTS_A_DECADE as f64);
    (0..MOST_POINTS).map(alpha).map(rounded)
}

pub(super) fn usual_alphas(largest: f64) -> Vec<f64> {
    alphas(largest).take(USUAL_POINTS).collect()
}

/// The fits of one target with each fold held out.
pub(super) struct Validation<'a> {
    problem: &'a Problem,
    target: usize,
    walk: Walk<'a>,
}

impl<'a> Validation<'a> {
    /// `None` if fewer than two folds have rows.
    pub fn new(problem: &'a Problem, target: usize) -> Option<Self> {
        let walk = || Walk::new(problem, target, (0..problem.folds.len()).map(Some));
        (problem.folds.len() > 1).then(|| Self { problem, target, walk: walk() })
    }

    pub fn score(&mut self, alpha: f64) -> Score {
        self.walk.go_to(alpha);
        let errors = self.walk.held_out_errors();
        let total: f64 = errors.iter().map(|(weight, _)| weight).sum();
        let mean = |of: &dyn Fn(f64) -> f64| {
            errors.iter().map(|&(weight, x)| weight / total * of(x)).sum::<f64>()
        };
        let error = mean(&|x| x);
        Score {
            alpha,
            error,
            std_error: (mean(&|x| (x - error).powi(2)) / (errors.len() - 1) as f64).sqrt(),
        }
    }

    /// The scores from `largest` down. Unless the `whole` path is wanted, they end once the error has
    /// passed a least value that the columns still left out are too weak to improve on.
    pub fn scores(mut self, largest: f64, whole: bool) -> Vec<Score> {
        let (mut scores, mut best, mut with_all) = (Vec::<Score>::new(), 0, None);
        for (point, alpha) in alphas(largest).enumerate() {
            scores.push(self.score(alpha));
            best = if scores[point].error < scores[best].error { point } else { best };
            let mut is_final = || {
                scores[best].error <= *with_all.get_or_insert_with(|| self.least_squares_error())
            };
            if point >= best + POINTS_PAST && (scores.len() >= USUAL_POINTS || !whole && is_final())
            {
                break;
            }
        }
        scores
    }

    /// The error that a fit of every column to all folds but one can expect.
    fn least_squares_error(&self) -> f64 {
        let Problem { level, folds, rounding_levels, .. } = self.problem;
        let all = Training::new(*level, folds, None);
        let mut columns: Vec<usize> =
            (0..rounding_levels.len()).filter(|&j| all.squares[j] > rounding_levels[j]).collect();
        let (rows, count) = (self.problem.rows, columns.len());
        let fitted_rows = rows * (1.0 - 1.0 / folds.len() as f64);
        if fitted_rows <= count as f64 + 2.0 {
            return f64::INFINITY;
        }
        columns.push(rounding_levels.len() + self.target);
        let gram = all.block(folds, &columns, &columns);
        // The raised diagonal lets dependent columns through the blocked factorisation.
        let factor = Cholesky::new(*level, count, |i, j| {
            gram[(i, j)] * if i == j { 1.0 + 1e-12 } else { 1.0 }
        });
        let correlations = &gram.col_as_slice(count)[..count];
        let mut slopes = correlations.to_vec();
        factor.solve(*level, &mut slopes);
        let residual =
            gram[(count, count)] - ksgd_kernels::blas::dot(*level, correlations, &slopes);
        let noise = residual / all.weight * rows / (rows - 1.0 - count as f64);
        noise * (fitted_rows - 1.0) / (fitted_rows - 2.0 - count as f64)
    }
}

/// The score with the least error or, with `one_se`, the first within a standard error of that.
pub(super) fn choose(scores: &[Score], one_se: bool) -> Score {
    let best = *scores.iter().min_by(|a, b| a.error.total_cmp(&b.error)).expect("a point");
    let is_close = |score: &&Score| one_se && score.error <= best.error + best.std_error;
    scores.iter().find(is_close).copied().unwrap_or(best)
}
