//! When the rows choose the penalty of an exact fit, and how: by its marginal likelihood.

use ksgd_kernels::blas;

use super::convergence::TOLERANCE;
use super::direction::Hessian;
use super::search::{Point, Search, Stage};
use crate::Family;
use crate::glm::Settings;
use crate::glm::prior::{Evidence, Hyperprior, Penalty};

/// Up to this many columns the default is maximum likelihood, whatever the rows are like.
const UNGUARDED_COLUMNS: usize = 50;
/// The marginal likelihood is flat enough to stop once a step changes the penalty by less.
const SETTLED_PENALTY: f64 = 1.1;
/// Just enough to keep the penalty positive and finite.
const HYPERPRIOR: Hyperprior = Hyperprior { slopes: 0.5, variance: 1.0 };
/// The quadratic holds within this mean square of the linear predictors.
const NEAR: f64 = 0.15;
pub(super) const MOST_PENALTY_STEPS: usize = 16;

impl Search {
    /// Newton's step under the penalty, which first moves towards the one that the rows favour.
    pub(super) fn penalised_step(
        &mut self,
        settings: &Settings,
        point: &Point,
        gradient: &mut Vec<f64>,
    ) -> Vec<f64> {
        let moments = &self.survey.moments;
        let hessian_at = Hessian::of_rows(self.pass.sums.as_ref().expect("a Newton pass"), moments);
        let (step, hessian) = loop {
            let precisions = self.penalty.precisions(moments);
            *gradient = self.penalised_gradient(settings, &precisions, point);
            let hessian = hessian_at(&precisions);
            let step = hessian.solve(settings.level, gradient);
            let decrement = blas::dot(settings.level, gradient, &step);
            // The evidence is only as good as the quadratic, which holds near the maximum.
            if self.penalty_steps == 0 || decrement > NEAR * hessian.curvature() {
                break (step, hessian);
            }
            let slopes: Vec<f64> =
                point.coefficients.iter().zip(&step).skip(1).map(|(b, step)| b + step).collect();
            let evidence =
                Evidence::new(self.penalty, moments, &precisions, &slopes, &hessian.variances());
            let dispersion = match settings.family.is_canonical() {
                true => self.survey.unit(),
                false => {
                    2.0 * point.loss.max(TOLERANCE) / (moments.rows - evidence.determined).max(1.0)
                }
            };
            let next = evidence.penalty(moments, dispersion, HYPERPRIOR);
            if (next.strength() / self.penalty.strength()).ln().abs() < SETTLED_PENALTY.ln() {
                if decrement <= NEAR.powi(4) * hessian.curvature() {
                    self.penalty_steps = 0;
                }
                break (step, hessian);
            }
            (self.penalty, self.penalty_steps) = (next, self.penalty_steps - 1);
            self.decrements.clear();
        };
        self.hessian = Some(hessian);
        step
    }

    pub(super) fn may_guard(&self, settings: &Settings) -> bool {
        settings.is_guarded
            && self.penalty == Penalty::NONE
            && self.survey.moments.varying() > UNGUARDED_COLUMNS
    }

    /// Whether the rows hold too little for each slope. On new rows, maximum likelihood loses at
    /// least 2 in deviance for each, and far more as the rows come near to being separated.
    pub(super) fn is_overfitted(&self, family: Family, loss: f64) -> bool {
        let observations = self.survey.moments.weight / self.survey.unit();
        let affordable = match family {
            _ if self.survey.is_one_sided(family) => f64::INFINITY,
            Family::Binomial => loss / self.survey.unit() / 3.0,
            Family::Poisson => observations.min(self.survey.events()) / 3.0,
            _ => observations / 3.0,
        };
        self.survey.moments.varying() as f64 > affordable
    }

    pub(super) fn restart_with_penalty(&mut self, settings: &Settings) {
        (self.penalty, self.penalty_steps) =
            (Penalty::starting_standardized(&self.survey.moments), MOST_PENALTY_STEPS);
        self.enter(if self.survey.is_newton_costly(settings) {
            Stage::Approach
        } else {
            Stage::Newton
        });
        self.best = None;
        self.trial.fill(0.0);
        if settings.fit_intercept {
            self.trial[0] = self.survey.null_intercept(settings.family);
        }
    }
}
