//! The search for the maximum of the likelihood, one pass for each trial.
//!
//! A Newton pass costs p² a row and a gradient pass p. So on large dense data L-BFGS comes close
//! first, with the Hessian of a sample, and usually one Newton pass confirms the result and gives
//! its covariance.

use super::direction::{Hessian, Lbfgs};
use super::gradient::Trial;
use super::guard::MOST_PENALTY_STEPS;
use super::pass::Pass;
use super::{Fitted, Outcome, Survey};
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::glm::working::WorkingSums;
use crate::{Batch, Error, LinearModel, Result};

/// The Hessian of a sample is renewed after a step longer than this.
const RENEWAL_STEP: f64 = 0.3;
/// About how many columns make a Newton pass cost one more gradient pass.
pub(super) const COLUMNS_PER_PASS: f64 = 12.0;
/// With fewer rows, and fewer products in a Hessian, Newton passes alone take about a millisecond.
const FEWEST_SAMPLED_ROWS: f64 = 4096.0;
const FEWEST_SAMPLED_PRODUCTS: f64 = 1e6;
const MOST_PASSES: usize = 500;
/// The prior precision of a usual row of a wide model, near the best on the sparse sets of
/// `xtask accuracy`.
const WIDE_PRECISION: f64 = 0.15;

/// What the pass under way is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// L-BFGS about the diagonal, for a model too wide for a Hessian.
    Wide,
    /// L-BFGS about the Hessian of a sample or of the last Newton pass, or else about the diagonal.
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

/// Whether a sample of the rows gives a Hessian that is good enough, and much cheaper.
fn is_sampled(survey: &Survey) -> bool {
    let columns = survey.moments.columns() as f64;
    let fewest_rows = FEWEST_SAMPLED_ROWS.min(FEWEST_SAMPLED_PRODUCTS / columns.powi(2));
    !survey.is_sparse && !survey.is_merged && survey.moments.rows >= fewest_rows.max(8.0 * columns)
}

impl Search {
    pub fn new(settings: &Settings, survey: Survey, is_wide: bool) -> Result<Self> {
        let (moments, columns) = (&survey.moments, survey.moments.columns());
        let is_sampled = is_sampled(&survey) && !settings.chooses_penalty;
        let penalty = match settings.penalty {
            None | Some(Penalty::NONE) if is_wide => Penalty::of_precision(WIDE_PRECISION, moments),
            None if settings.chooses_penalty => Penalty::starting_standardized(moments),
            given => given.unwrap_or(Penalty::NONE),
        };
        let stage = if is_wide {
            Stage::Wide
        } else if is_sampled || survey.is_newton_costly(settings) {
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
            Stage::Approach if !is_sampled(&self.survey) => 0.0,
            Stage::Approach => {
                let is_cheap = self.sample_share() * self.origin.len() as f64 <= COLUMNS_PER_PASS;
                let moved = self
                    .decrements
                    .last()
                    .zip(self.null)
                    .map(|(decrement, [_, curvature])| (decrement / curvature).sqrt());
                let is_stale = is_cheap && moved.is_none_or(|moved| moved > RENEWAL_STEP);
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

    pub(super) fn enter(&mut self, stage: Stage) {
        (self.stage, self.hessian, self.lbfgs) = (stage, None, Lbfgs::default());
        self.decrements.clear();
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
