//! The elastic net's fit, its path and its table.

use ksgd_kernels::triangle::two_sum;

use super::problem::{Problem, Training};
use super::validation::{Validation, choose, usual_alphas};
use super::walk::Walk;
use super::{ElasticNet, NetOptions};
use crate::numeric::rounding::rounding_squares;
use crate::penalty::{PathPoint, PenaltyPath, descending};
use crate::{Alpha, LinearModel, Statistics, Status, Term};

/// What is left of a column within a fold is rounding up to this share of its squares in all.
const ROUNDING: f64 = 1e-24;

#[derive(Clone, Debug)]
pub(super) struct Solution {
    pub model: LinearModel,
    fits: Vec<Fit>,
    is_constant: Vec<bool>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Fit {
    alpha: f64,
    cv_error: Option<f64>,
    r2: Option<f64>,
}

/// The rows so far, ready to be solved.
struct Prepared {
    problem: Problem,
    /// Of `[features targets]`. The means are in two parts.
    origin: Vec<f64>,
    all: Training,
}

impl ElasticNet {
    /// `None` before any row.
    fn prepared(&self) -> Option<Prepared> {
        let ((folds, origin), level) = (self.store.folds(), self.store.settings.level);
        let all = (!folds.is_empty()).then(|| Training::new(level, &folds, None))?;
        let columns = 0..self.store.columns;
        let spread = |j: usize| {
            if self.options.standardize { (all.squares[j] / all.weight).sqrt() } else { 1.0 }
        };
        let mut scales: Vec<f64> = columns.clone().map(spread).collect();
        self.exempt.iter().for_each(|&j| scales[j] = 0.0);
        let rounding = |j: usize| {
            rounding_squares::<f64>(origin[j] + all.means[j], all.weight)
                + ROUNDING * all.squares[j]
        };
        let (rounding_levels, rows) = (columns.map(rounding).collect(), self.store.rows() as f64);
        let problem = Problem {
            level,
            folds,
            rows,
            l1_ratio: self.options.l1_ratio,
            scales,
            rounding_levels,
        };
        Some(Prepared { problem, origin, all })
    }

    pub(super) fn solution(&self) -> &Solution {
        self.solution.get_or_init(|| {
            let (columns, targets) = (self.store.columns, self.store.targets);
            let mut model =
                LinearModel::zeros(columns, targets).expect("less memory than the rows have");
            let Some(Prepared { problem, origin, all }) = self.prepared() else {
                return Solution {
                    model,
                    fits: vec![Fit::default(); targets],
                    is_constant: vec![true; columns],
                };
            };
            let fit = |target| {
                let mut walk = Walk::new(&problem, target, [None].into_iter());
                let (alpha, cv_error) = match self.options.alpha {
                    Alpha::Fixed(alpha) => (alpha, None),
                    Alpha::Auto => Validation::new(&problem, target).map_or(
                        (walk.alpha(), None),
                        |validation| {
                            let chosen = choose(
                                &validation.scores(walk.alpha(), false),
                                self.options.one_se,
                            );
                            (chosen.alpha, Some(chosen.error))
                        },
                    ),
                };
                walk.go_to(alpha);
                model.padded_slopes_mut(target)[..columns].copy_from_slice(&walk.slopes());
                let r2 = 1.0 - walk.residual_squares() / all.squares[columns + target];
                Fit { alpha, cv_error, r2: r2.is_finite().then_some(r2) }
            };
            let fits = (0..targets).map(fit).collect();
            // The folds' origin may be a row, which a file must not hold.
            let means = origin
                .iter()
                .zip(&all.means)
                .map(|(&at, &mean)| <(f64, f64)>::from(two_sum(at, mean)));
            let (high, low): (Vec<f64>, Vec<f64>) = means.unzip();
            model.pass_through(&high, &low);
            let is_constant =
                (0..columns).map(|j| all.squares[j] <= problem.rounding_levels[j]).collect();
            Solution { model, fits, is_constant }
        })
    }

    pub(super) fn path(&self, target: usize, alphas: Option<&[f64]>) -> PenaltyPath {
        let NetOptions { l1_ratio, standardize, .. } = self.options;
        let alpha = Some(self.solution().fits[target].alpha);
        let mut path = PenaltyPath {
            l1_ratio: Some(l1_ratio),
            standardize,
            alpha,
            column_sds: Vec::new(),
            points: Vec::new(),
        };
        let Some(Prepared { problem, origin, all }) = self.prepared() else { return path };
        let squares = &all.squares[..problem.scales.len()];
        path.column_sds.extend(squares.iter().map(|squares| (squares / all.weight).sqrt()));
        let mut walk = Walk::new(&problem, target, [None].into_iter());
        let given = alphas.map(descending);
        let scored: Vec<_> = match (Validation::new(&problem, target), given) {
            (Some(mut folds), Some(alphas)) => {
                alphas.into_iter().map(|x| (x, Some(folds.score(x)))).collect()
            }
            (Some(folds), None) => {
                folds.scores(walk.alpha(), true).into_iter().map(|x| (x.alpha, Some(x))).collect()
            }
            (None, given) => given
                .unwrap_or_else(|| usual_alphas(walk.alpha()))
                .into_iter()
                .map(|x| (x, None))
                .collect(),
        };
        let mean = |j: usize| origin[j] + all.means[j];
        for (alpha, score) in scored {
            walk.go_to(alpha);
            let slopes = walk.slopes();
            let at_means: f64 = slopes.iter().enumerate().map(|(j, slope)| slope * mean(j)).sum();
            path.points.push(PathPoint {
                alpha,
                cv_error: score.map(|score| score.error),
                cv_std_error: score.map(|score| score.std_error),
                degrees_of_freedom: non_zeros(&slopes) as f64,
                intercept: mean(slopes.len() + target) - at_means,
                slopes,
            });
        }
        path
    }

    pub(super) fn table(&self, target: usize, level: f64) -> Statistics {
        let Solution { model, fits, is_constant } = self.solution();
        let (Fit { alpha, cv_error, r2 }, slopes) = (fits[target], model.slopes_of(target));
        let status = |j: usize| if is_constant[j] { Status::Constant } else { Status::Determined };
        let intercept = Term::new(None, model.intercept(target), Status::Determined, None);
        Statistics {
            rows: self.store.rows(),
            rank: non_zeros(slopes),
            model_df: non_zeros(slopes),
            level,
            intercept: self.store.centred.then_some(intercept),
            terms: (0..slopes.len())
                .map(|j| Term::new(Some(j), slopes[j], status(j), None))
                .collect(),
            centred: self.store.centred,
            r2,
            condition: f64::NAN,
            alpha,
            l1_ratio: Some(self.options.l1_ratio),
            standardize: self.options.standardize,
            cv_error,
            ..Statistics::default()
        }
    }
}

fn non_zeros(slopes: &[f64]) -> usize {
    slopes.iter().filter(|&&slope| slope != 0.0).count()
}
