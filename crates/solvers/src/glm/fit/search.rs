//! The search for the maximum of the likelihood, one pass for each trial.
//!
//! A Newton pass costs p² a row and a gradient pass p. So on large dense data L-BFGS comes close
//! first, with the Hessian of a sample, and usually one Newton pass confirms the result and gives
//! its covariance.

use ksgd_kernels::blas;

use super::direction::{Hessian, Lbfgs};
use super::gradient::Trial;
use super::guard::MOST_PENALTY_STEPS;
use super::pass::Pass;
use super::{Fitted, Outcome, Survey};
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::glm::working::WorkingSums;
use crate::{Batch, Error, LinearModel, Result};

/// The search ends once a Newton step would move the linear predictors by less than the root of
/// this, in weighted mean square. That last step is taken, and leaves about the square.
pub(super) const TOLERANCE: f64 = 1e-14;
/// It also ends below this if rounding stops all progress.
const STALLED: f64 = 1e-10;
/// Enough for a wide model whose penalty is only a default.
const ROUGH_TOLERANCE: f64 = 1e-6;
/// A trial may raise the loss by this share, which is rounding.
const SLACK: f64 = 1e-11;
/// No step moves the linear predictors by more than this, in root mean square.
const LONGEST_STEP: f64 = 3.0;
/// The Hessian of a sample is renewed after a step longer than this.
pub(super) const STALE_STEP: f64 = 0.15;
/// About how many columns make a Newton pass cost one more gradient pass.
const COLUMNS_PER_PASS: f64 = 12.0;
/// With fewer rows, Newton passes alone take a few milliseconds.
const FEWEST_SAMPLED_ROWS: f64 = 4096.0;
const MOST_PASSES: usize = 500;
/// The prior precision of a usual row of a wide model, near the best on the sparse sets of
/// `xtask accuracy`.
const WIDE_PRECISION: f64 = 0.15;
/// A step of 1 in the separated rows' linear predictors moves a separating slope by more than this,
/// in its column's scale. The other slopes have converged.
pub(super) const SEPARATING_STEP: f64 = 1e-4;

/// What the pass under way is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// L-BFGS about the diagonal, for a model too wide for a Hessian.
    Wide,
    /// L-BFGS about the Hessian of a sample.
    Approach,
    Newton,
    /// The Fisher information at the maximum, where it is not the curvature.
    Information,
    /// Coming back from infinity along a direction that separates rows.
    Retreat,
}

/// Coefficients, the intercept first, with the rows' loss and the gradient of their log likelihood.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub coefficients: Vec<f64>,
    pub loss: f64,
    pub gradient: Vec<f64>,
}

#[derive(Clone, Debug)]
pub(in crate::glm) struct Search {
    pub survey: Survey,
    pub(super) origin: Vec<f64>,
    pub(super) penalty: Penalty,
    /// How many more times the rows may change the penalty.
    pub(super) penalty_steps: usize,
    pub(super) stage: Stage,
    /// How many passes have ended, with the survey.
    pub(super) passes: usize,
    /// The loss and curvature of the best intercept alone, once it is found.
    pub(super) null: Option<[f64; 2]>,
    pub(super) best: Option<Point>,
    /// The trial is the best point plus `length` times `direction`.
    pub(super) trial: Vec<f64>,
    pub(super) direction: Vec<f64>,
    pub(super) length: f64,
    /// Newton's decrement `gradient'direction` at each accepted point of this stage.
    pub(super) decrements: Vec<f64>,
    pub(super) lbfgs: Lbfgs,
    pub(super) hessian: Option<Hessian>,
    /// Under separation, the sums where the separated rows weigh nothing.
    pub(super) limit: Option<WorkingSums>,
    pub(super) pass: Pass,
}

impl Search {
    pub fn new(settings: &Settings, survey: Survey, is_wide: bool) -> Result<Self> {
        let (moments, columns) = (&survey.moments, survey.moments.columns());
        let penalty = match settings.penalty {
            None | Some(Penalty::NONE) if is_wide => Penalty::of_precision(WIDE_PRECISION, moments),
            None if settings.chooses_penalty => Penalty::starting_standardized(moments),
            given => given.unwrap_or(Penalty::NONE),
        };
        let is_sampled = !survey.is_sparse
            && !survey.is_merged
            && !settings.chooses_penalty
            && moments.rows >= FEWEST_SAMPLED_ROWS.max(8.0 * columns as f64);
        let stage = if is_wide {
            Stage::Wide
        } else if is_sampled {
            Stage::Approach
        } else {
            Stage::Newton
        };
        let mut trial = vec![0.0; 1 + columns];
        trial[0] = survey.null_intercept(settings.family);
        let mut search = Self {
            origin: (0..columns).map(|j| moments.centre(j)).collect(),
            penalty,
            penalty_steps: if settings.chooses_penalty && !is_wide {
                MOST_PENALTY_STEPS
            } else {
                0
            },
            stage,
            passes: 1,
            null: None,
            best: None,
            trial,
            direction: vec![0.0; 1 + columns],
            length: 0.0,
            decrements: Vec::new(),
            lbfgs: Lbfgs::default(),
            hessian: None,
            limit: None,
            pass: Pass::new(settings, columns, 0.0)?,
            survey,
        };
        search.begin_pass(settings)?;
        Ok(search)
    }

    /// Starts a wide search from a one-pass fit, and not from the intercept alone.
    pub fn start_at(&mut self, settings: &Settings, start: &LinearModel) -> Result<()> {
        start.predict_into(self.origin.as_slice().into(), &mut self.trial[..1])?;
        self.trial[1..].copy_from_slice(start.slopes_of(0));
        let mean = settings.family.mean(self.trial[0]);
        self.null = Some([0.0, self.survey.moments.weight * settings.family.working_weight(mean)]);
        Ok(())
    }

    pub fn add(&mut self, settings: &Settings, batch: Batch<'_>) -> Result<()> {
        let (&Settings { level, family, .. }, origin) = (settings, &self.origin[..]);
        let trial =
            Trial { level, family, origin, at_origin: self.trial[0], slopes: &self.trial[1..] };
        self.pass.add(settings, trial, batch)
    }

    /// Adds what a copy has gathered in the pass under way.
    pub fn merge(&mut self, settings: &Settings, other: &Self) -> Result<()> {
        if (self.stage, &self.trial, self.pass.share)
            != (other.stage, &other.trial, other.pass.share)
        {
            return Err(Error::Incompatible("the models are in different passes of a fit".into()));
        }
        self.pass.merge(settings, &other.pass);
        Ok(())
    }

    /// The share of the rows that make a sample.
    fn sample_share(&self) -> f64 {
        let (rows, columns) = (self.survey.moments.rows, self.origin.len() as f64);
        ((rows / 16.0).min(1024.0 * columns).max(4.0 * columns).max(1024.0) / rows).min(1.0)
    }

    fn begin_pass(&mut self, settings: &Settings) -> Result<()> {
        let share = match self.stage {
            Stage::Wide => 0.0,
            Stage::Approach => {
                let is_cheap = self.sample_share() * self.origin.len() as f64 <= COLUMNS_PER_PASS;
                let moved = self
                    .decrements
                    .last()
                    .zip(self.null)
                    .map(|(decrement, [_, curvature])| (decrement / curvature).sqrt());
                let is_stale = is_cheap && moved.is_none_or(|moved| moved > STALE_STEP);
                if self.hessian.is_none() || is_stale { self.sample_share() } else { 0.0 }
            }
            _ => 1.0,
        };
        self.pass = Pass::new(settings, self.origin.len(), share)?;
        self.pass.is_expected = self.stage == Stage::Information;
        Ok(())
    }

    /// Takes in the pass that has ended. Returns the fit, or `None` if it needs another pass.
    pub fn end_pass(&mut self, settings: &Settings) -> Result<Option<Fitted>> {
        let expected = self.survey.moments.weight;
        if (self.pass.weight - expected).abs() > 1e-9 * expected {
            return Err(Error::RowsChanged);
        }
        self.passes += 1;
        self.pass.sums.iter_mut().for_each(WorkingSums::flush);
        let totals = &self.pass.totals;
        let gradient = std::iter::once(totals.score).chain(totals.gradient.iter().copied());
        let gradient: Vec<f64> = gradient.take(self.trial.len()).collect();
        let is_finite = totals.loss.is_finite() && gradient.iter().all(|g| g.is_finite());
        let loss = if is_finite { totals.loss } else { f64::INFINITY };
        let point = Point { coefficients: self.trial.clone(), loss, gradient };
        let outcome = match self.stage {
            Stage::Information => Some(Outcome::Converged),
            Stage::Retreat => self.retreat(settings, &point),
            _ => match self.null.is_some() || self.settle_null(settings, &point) {
                true => self.advance(settings, point)?,
                false => None,
            },
        };
        let is_spent = self.passes >= settings.passes.unwrap_or(MOST_PASSES);
        match outcome.or(is_spent.then_some(Outcome::Unconverged)) {
            Some(outcome) => Ok(Some(self.finish(outcome))),
            None => self.begin_pass(settings).map(|()| None),
        }
    }

    /// Fits the intercept alone. Returns whether the search can go on from this point.
    fn settle_null(&mut self, settings: &Settings, point: &Point) -> bool {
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
    fn advance(&mut self, settings: &Settings, point: Point) -> Result<Option<Outcome>> {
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
    fn aim(&mut self, settings: &Settings, length: f64) {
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

    pub(super) fn enter(&mut self, stage: Stage) {
        (self.stage, self.hessian, self.lbfgs) = (stage, None, Lbfgs::default());
        self.decrements.clear();
    }

    /// What a decrement is compared with.
    fn scale(&self) -> f64 {
        self.null.map_or(0.0, |[_, curvature]| curvature)
    }

    /// Large counts must not hide a part of the rows that has yet to converge.
    fn tolerance(&self) -> f64 {
        TOLERANCE * self.scale().min(self.survey.moments.weight)
    }

    /// What each of the last `count` steps has multiplied the decrement by, the latest first.
    fn rates(&self, count: usize) -> impl Iterator<Item = f64> {
        self.decrements.windows(2).rev().take(count).map(|pair| pair[1] / pair[0])
    }

    fn decrement(&self) -> f64 {
        self.decrements.last().copied().unwrap_or(0.0)
    }

    fn judge_lbfgs(&mut self, settings: &Settings) -> Option<Outcome> {
        if self.stage == Stage::Wide {
            let is_rough = matches!(self.penalty, Penalty::Scaled(_)) && settings.passes.is_none();
            let enough = if is_rough { ROUGH_TOLERANCE * self.scale() } else { self.tolerance() };
            return (self.decrement() <= enough).then_some(Outcome::Converged);
        }
        let next = self.decrement() * self.rates(1).next().unwrap_or(1.0).min(1.0);
        let is_slow = self.decrements.len() > 4 && self.rates(4).product::<f64>() > 0.1;
        let affordable = 16.0 + 2.0 * self.origin.len() as f64 / COLUMNS_PER_PASS;
        if 4.0 * next <= self.tolerance() || is_slow || self.decrements.len() as f64 > affordable {
            self.enter(Stage::Newton);
        }
        None
    }

    fn judge_newton(&mut self, settings: &Settings) -> Result<Option<Outcome>> {
        let decrement = self.decrement();
        let is_stalled =
            decrement <= STALLED * self.scale() && self.rates(1).any(|rate| rate > 0.95);
        if decrement > self.tolerance() && !is_stalled {
            return Ok(None);
        }
        // Newton's method converges quadratically unless the maximum is at infinity. Then each step
        // adds about 1 to the separated rows' linear predictors, and divides the decrement by e.
        let is_linear = self.rates(3).filter(|rate| (0.1..0.9).contains(rate)).count() == 3;
        let can_separate =
            self.penalty == Penalty::NONE || self.survey.is_one_sided(settings.family);
        if is_linear && can_separate && settings.family.is_canonical() {
            let moments = &self.survey.moments;
            let slopes = self.direction[1..].iter().enumerate();
            let separating =
                slopes.filter(|(j, step)| step.abs() * moments.scale(*j).sqrt() > SEPARATING_STEP);
            if self.may_guard(settings) && 10 * separating.count() > self.origin.len() {
                self.restart_with_penalty(settings);
                return Ok(None);
            }
            (self.limit, self.stage) = (self.pass.sums.take(), Stage::Retreat);
            self.aim(settings, -(0.5 * self.survey.unit() / decrement).ln().max(0.0));
            return Ok(None);
        }
        if let (Some(sums), Penalty::NONE) = (&self.pass.sums, self.penalty) {
            // This is the trial again, but of least norm if some columns are dependent.
            self.trial = sums.fits(&self.origin)?.coefficients;
        }
        if settings.family.is_canonical() {
            return Ok(Some(Outcome::Converged));
        }
        self.stage = Stage::Information;
        Ok(None)
    }

    /// Stops where the separated rows together expect about half an observation of the other kind.
    /// No other row's prediction changes along the way.
    fn retreat(&mut self, settings: &Settings, point: &Point) -> Option<Outcome> {
        let least = self.best.as_ref().map_or(0.0, |best| best.loss);
        let excess = (point.loss - least) / self.survey.unit();
        if excess <= 1.0 || self.length == 0.0 {
            return Some(Outcome::Separated);
        }
        self.aim(settings, (self.length + excess.ln().clamp(1.0, 4.0)).min(0.0));
        None
    }

    /// The coefficients to report if the search goes no further.
    pub(super) fn best_coefficients(&self) -> &[f64] {
        self.best.as_ref().map_or(&self.trial, |best| &best.coefficients)
    }

    fn finish(&mut self, outcome: Outcome) -> Fitted {
        let mut fitted = self.so_far();
        if outcome != Outcome::Unconverged {
            (fitted.outcome, fitted.coefficients) = (outcome, self.trial.clone());
            (fitted.sums, fitted.limit) = (self.pass.sums.take(), self.limit.take());
        }
        fitted
    }

    /// The best fit yet, marked as not converged.
    pub fn so_far(&self) -> Fitted {
        Fitted {
            survey: self.survey.clone(),
            origin: self.origin.clone(),
            coefficients: self.best_coefficients().to_vec(),
            penalty: self.penalty,
            outcome: Outcome::Unconverged,
            passes: self.passes,
            loss: self.best.as_ref().map(|best| best.loss),
            null_loss: self.null.map(|[loss, _]| loss),
            is_wide: self.stage == Stage::Wide,
            sums: None,
            limit: None,
        }
    }
}
