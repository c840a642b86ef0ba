//! Choosing the next trial: a direction from the best point, and how far to go along it.

use ksgd_kernels::blas;

use super::Outcome;
use super::convergence::TOLERANCE;
use super::direction::Hessian;
use super::search::{Point, Search, Stage};
use crate::Result;
use crate::glm::Settings;
use crate::glm::prior::Penalty;

/// A trial may raise the loss by this share, which is rounding.
const SLACK: f64 = 1e-11;
/// No step moves the linear predictors by more than this, in root mean square.
const LONGEST_STEP: f64 = 3.0;

impl Search {
    /// Fits the intercept alone. Returns whether the search can go on from this point.
    pub(super) fn settle_null(&mut self, settings: &Settings, point: &Point) -> bool {
        let (score, curvature) = (point.gradient[0], self.pass.totals.curvature);
        let is_one_sided = self.survey.is_one_sided(settings.family);
        if score * score > TOLERANCE * curvature * curvature && !is_one_sided {
            let last = self.direction[0];
            let longest =
                if score * last < 0.0 { last.abs() / 2.0 } else { last.abs() + LONGEST_STEP };
            self.direction[0] = (score / curvature).clamp(-longest, longest);
            self.trial[0] += self.direction[0];
            return false;
        }
        self.null = Some([if is_one_sided { 0.0 } else { point.loss }, curvature]);
        if !settings.fit_intercept {
            self.trial[0] = 0.0;
        }
        settings.fit_intercept
    }

    fn objective(&self, precisions: &[f64], point: &Point) -> f64 {
        let squares = precisions.iter().zip(&point.coefficients[1..]).map(|(p, b)| p * b * b);
        point.loss + squares.sum::<f64>() / 2.0
    }

    pub(super) fn penalised_gradient(
        &self,
        settings: &Settings,
        precisions: &[f64],
        point: &Point,
    ) -> Vec<f64> {
        let slopes = point.gradient[1..].iter().zip(precisions).zip(&point.coefficients[1..]);
        let intercept = if settings.fit_intercept { point.gradient[0] } else { 0.0 };
        std::iter::once(intercept).chain(slopes.map(|((g, p), b)| g - p * b)).collect()
    }

    /// Accepts or rejects a trial, and chooses the next.
    pub(super) fn advance(&mut self, settings: &Settings, point: Point) -> Result<Option<Outcome>> {
        let (level, curvature) = (settings.level, self.pass.totals.curvature);
        let precisions = self.penalty.precisions(&self.survey.moments);
        let mut gradient = self.penalised_gradient(settings, &precisions, &point);
        if let Some(best) = &self.best {
            let before = self.objective(&precisions, best);
            let rise = self.objective(&precisions, &point) - before;
            if point.loss == f64::INFINITY
                || rise > SLACK * (before.abs() + curvature.min(self.scale()))
            {
                return Ok(self.backtrack(settings, rise));
            }
            if self.stage != Stage::Newton {
                let mut fall = self.penalised_gradient(settings, &precisions, best);
                blas::axpy(level, -1.0, &gradient, &mut fall);
                let step = self.direction.iter().map(|x| x * self.length).collect();
                self.lbfgs.remember(level, step, fall);
            }
        } else if point.loss == f64::INFINITY {
            return Ok(Some(Outcome::Unconverged));
        }
        if self.may_guard(settings) && self.is_overfitted(settings.family, point.loss) {
            self.restart_with_penalty(settings);
            return Ok(None);
        }
        self.direction = match (self.stage, &self.pass.sums) {
            (Stage::Newton, Some(sums)) if self.penalty == Penalty::NONE => {
                sums.fits(&self.origin)?.step
            }
            (Stage::Newton, Some(_)) => self.penalised_step(settings, &point, &mut gradient),
            (_, sums) => {
                let moments = &self.survey.moments;
                if let Some(sums) = sums {
                    self.hessian =
                        Some(Hessian::dense(&sums.quadratic(), moments, &precisions, curvature));
                    self.lbfgs.pairs.clear();
                }
                let hessian = self
                    .hessian
                    .get_or_insert_with(|| Hessian::diagonal(moments, &precisions, curvature));
                self.lbfgs.direction(level, hessian, &gradient)
            }
        };
        let decrement = blas::dot(level, &gradient, &self.direction).abs();
        self.best = Some(point);
        if !decrement.is_finite() {
            return Ok(Some(Outcome::Unconverged));
        }
        self.decrements.push(decrement);
        self.aim(settings, (LONGEST_STEP * (curvature / decrement).sqrt()).min(1.0));
        match self.stage {
            Stage::Newton => self.judge_newton(settings),
            _ => Ok(self.judge_lbfgs(settings)),
        }
    }

    /// Sets the trial this far along the direction from the best point.
    pub(super) fn aim(&mut self, settings: &Settings, length: f64) {
        if let Some(best) = &self.best {
            self.trial.copy_from_slice(&best.coefficients);
            blas::axpy(settings.level, length, &self.direction, &mut self.trial);
            self.length = length;
        }
    }

    /// Shortens the step to the least of a parabola through what is known along it.
    fn backtrack(&mut self, settings: &Settings, rise: f64) -> Option<Outcome> {
        let promised = self.length * self.decrements.last().copied().unwrap_or(0.0);
        let share = (promised / (2.0 * (promised + rise))).max(0.1);
        if self.stage == Stage::Approach && self.length < 0.05 {
            self.enter(Stage::Newton);
            self.aim(settings, 0.0);
            return None;
        }
        self.aim(settings, self.length * share);
        (self.length < f64::EPSILON).then_some(Outcome::Unconverged)
    }
}
