//! The statistics of a maximum-likelihood fit, from the working problem of its last pass.

use std::borrow::Cow;

use super::convergence::SEPARATING_STEP;
use super::{Fitted, Outcome};
use crate::exact::Sums;
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::glm::working::{RESIDUAL, RESPONSE, WorkingSums};
use crate::inference::{LeastSquares, Spread, critical_t};
use crate::{
    Error, Family, Interval, LinearModel, Result, Rows, StandardErrors, Statistics, Status, Term,
};

/// At the limit, a standard error this large, in its column's scale, rests on separated rows alone.
const SEPARATED_ERROR: f64 = 1e3;

/// The working problem of some of the columns.
struct Selection<'a> {
    settings: &'a crate::exact::Settings,
    sums: Cow<'a, Sums>,
}

impl<'a> Selection<'a> {
    fn new(working: &'a WorkingSums, kept: &[usize]) -> Self {
        let (settings, mut sums) = (working.settings(), working.sums());
        if kept.len() < sums.columns() {
            let sources: Vec<_> = kept.iter().copied().map(Some).collect();
            sums = Cow::Owned(sums.select(settings, &sources));
        }
        Self { settings, sums }
    }

    fn least_squares(&self) -> LeastSquares<'_> {
        LeastSquares::new(self.settings, &self.sums, false)
    }

    /// The intercept and slopes of each working target.
    fn solve(&self) -> Result<[Vec<f64>; 2]> {
        let model = self.sums.solve(self.settings)?;
        Ok([RESPONSE, RESIDUAL].map(|target| intercept_and_slopes(&model, target)))
    }
}

fn intercept_and_slopes(model: &LinearModel, target: usize) -> Vec<f64> {
    [&[model.intercept(target)], model.slopes_of(target)].concat()
}

/// The status and unscaled variance of the intercept and then of each slope.
fn uncertainties(problem: &LeastSquares<'_>) -> Vec<(Status, Option<f64>)> {
    let leverage = problem.intercept_leverage();
    let status = if leverage.is_finite() { Status::Determined } else { Status::Dependent };
    std::iter::once((status, Some(leverage))).chain(problem.columns(true)).collect()
}

impl Fitted {
    /// The sums that the covariance comes from, if the usual one is valid.
    pub fn information(&self) -> Option<&WorkingSums> {
        self.limit.as_ref().or(self.sums.as_ref()).filter(|_| self.penalty == Penalty::NONE)
    }

    fn rows(&self) -> u64 {
        self.survey.moments.rows as u64
    }

    fn residual_df(&self, settings: &Settings, rank: usize) -> u64 {
        self.rows().saturating_sub(rank as u64 + u64::from(settings.fit_intercept))
    }

    /// 1, or Pearson's estimate where the family has a dispersion.
    fn dispersion(&self, settings: &Settings, problem: &LeastSquares<'_>) -> Option<f64> {
        let df = self.residual_df(settings, problem.rank) as f64;
        match settings.family.is_canonical() {
            true => Some(1.0),
            false => (df > 0.0).then(|| problem.problem.factor.residuals[RESIDUAL] / df),
        }
    }

    /// The table without the `redundant` columns, if the fit predicts the same without them.
    pub fn table(
        &self,
        settings: &Settings,
        redundant: &[usize],
        level: f64,
    ) -> Result<Statistics> {
        let columns = self.origin.len();
        let mut is_kept = vec![true; columns];
        for &column in redundant {
            crate::error::check_length("or more columns", columns.max(column + 1), columns)?;
            is_kept[column] = self.information().is_none();
        }
        let kept: Vec<usize> = (0..columns).filter(|&j| is_kept[j]).collect();
        let deviance = |loss: f64| 2.0 * (loss - self.survey.least_loss).max(0.0);
        let mut table = Statistics {
            family: settings.family,
            rows: self.rows(),
            rank: kept.iter().filter(|&&j| self.survey.moments.scale(j) > 0.0).count(),
            level,
            alpha: self.penalty.strength(),
            standardize: matches!(self.penalty, Penalty::Standardized(_)),
            deviance: self.loss.map(deviance),
            null_deviance: self.null_loss.map(deviance),
            converged: Some(self.outcome != Outcome::Unconverged),
            passes: Some(self.passes),
            ..Statistics::default()
        };
        let mut estimates = intercept_and_slopes(&self.model()?, 0);
        let mut known = vec![(Status::Determined, None); 1 + kept.len()];
        if let Some(sums) = &self.sums {
            let at_fit = Selection::new(sums, &kept);
            let problem = at_fit.least_squares();
            (table.rank, table.condition) = (problem.rank, problem.condition());
            if self.information().is_some() {
                known = uncertainties(&problem);
                table.dispersion = self.dispersion(settings, &problem);
                table.residual_df = Some(self.residual_df(settings, problem.rank));
            }
            if kept.len() < columns {
                let [response, step] = at_fit.solve()?;
                let untaken = if self.limit.is_some() { 1.0 } else { 0.0 };
                estimates =
                    response.iter().zip(step).map(|(next, step)| next - untaken * step).collect();
            }
        }
        if let Some(limit) = &self.limit {
            self.mark_separating(&Selection::new(limit, &kept), &kept, &mut known)?;
        }
        let spread = table.dispersion.map(|dispersion| normal_spread(dispersion, level));
        table.se = spread.map(|_| StandardErrors::Classical.to_string());
        let numbers = std::iter::once(None).chain(kept.iter().copied().map(Some));
        let mut terms =
            numbers.zip(estimates).zip(known).map(|((column, estimate), (status, variance))| {
                Term::new(column, estimate, status, variance.zip(spread))
            });
        table.intercept = terms.next().filter(|_| settings.fit_intercept);
        table.terms = terms.collect();
        table.model_df = table.rank;
        self.add_likelihood(settings, &mut table);
        Ok(table)
    }

    /// Marks the terms that Newton's method would go on moving, and takes the variances of the
    /// others from the limit.
    fn mark_separating(
        &self,
        limit: &Selection<'_>,
        kept: &[usize],
        known: &mut [(Status, Option<f64>)],
    ) -> Result<()> {
        let ([_, step], at_limit) = (limit.solve()?, uncertainties(&limit.least_squares()));
        let moments = &self.survey.moments;
        // The intercept is the fit at 0, which may lie far from the rows.
        let distances = kept
            .iter()
            .filter(|&&j| moments.scale(j) > 0.0)
            .map(|&j| moments.centre(j).powi(2) / moments.scale(j));
        let scales = std::iter::once(1.0 / (1.0 + distances.sum::<f64>()))
            .chain(kept.iter().map(|&j| moments.scale(j)));
        for (i, scale) in scales.enumerate() {
            if known[i].0 == Status::Determined {
                let variance = at_limit[i].1.filter(|_| at_limit[i].0 == Status::Determined);
                let error = variance.map_or(f64::INFINITY, |variance| {
                    (variance * scale * self.survey.unit()).sqrt()
                });
                let is_separating =
                    step[i].abs() * scale.sqrt() > SEPARATING_STEP || error > SEPARATED_ERROR;
                let is_free = self.penalty == Penalty::NONE || i == 0;
                known[i] =
                    if is_separating && is_free { (Status::Separating, None) } else { at_limit[i] };
            }
        }
        Ok(())
    }

    fn add_likelihood(&self, settings: &Settings, table: &mut Statistics) {
        let (survey, family) = (&self.survey, settings.family);
        let (Some(loss), Some(dispersion)) = (self.loss, table.dispersion) else { return };
        let (weight, rows) = (survey.moments.weight, survey.moments.rows);
        let likelihood = if family.is_canonical() {
            survey.constant + family.log_likelihood_of_fit(loss, rows, 1.0)
        } else if survey.squared_weights * rows <= weight * weight * (1.0 + 1e-12) {
            // Each weight has a shape of its own, so sums give the likelihood only if all are equal.
            let each = weight / rows;
            survey.constant / each
                + family.log_likelihood_of_fit(loss / each, rows, dispersion / each)
        } else {
            return;
        };
        let count = (table.rank + usize::from(settings.fit_intercept)) as f64;
        table.log_likelihood = Some(likelihood).filter(|it| it.is_finite());
        table.aic = table.log_likelihood.map(|likelihood| 2.0 * (count - likelihood));
        table.bic = table.log_likelihood.map(|likelihood| count * rows.ln() - 2.0 * likelihood);
    }

    /// Confidence intervals of the linear predictor. `sd` holds the root of the dispersion.
    pub fn intervals(
        &self,
        settings: &Settings,
        rows: Rows<'_>,
        level: f64,
    ) -> Result<Vec<Interval>> {
        let Some(information) = self.information() else {
            let what = "intervals under a penalty or before convergence";
            return Err(Error::Unsupported { method: "full", what });
        };
        let sums = information.sums();
        let problem = LeastSquares::new(information.settings(), &sums, false);
        let spread =
            normal_spread(self.dispersion(settings, &problem).unwrap_or(f64::INFINITY), level);
        let linear = self.model()?;
        let mut predictions = vec![0.0; rows.len()];
        linear.predict_into(rows, &mut predictions)?;
        let interval = |(prediction, leverage): (f64, f64)| {
            let mean_sd = if leverage.is_finite() && spread.sd.is_finite() {
                spread.sd * leverage.sqrt()
            } else {
                f64::INFINITY
            };
            let reach = spread.t * mean_sd;
            Interval {
                prediction,
                mean_sd,
                sd: spread.sd,
                low: prediction - reach,
                high: prediction + reach,
            }
        };
        Ok(predictions.into_iter().zip(problem.leverages_of(rows)?).map(interval).collect())
    }
}

fn normal_spread(dispersion: f64, level: f64) -> Spread {
    Spread {
        sd: dispersion.sqrt(),
        df: f64::INFINITY,
        t: critical_t(level, f64::INFINITY),
        rounding: 0.0,
    }
}

impl Family {
    /// Turns an interval of the linear predictor into one of the mean.
    pub(crate) fn interval(self, linear: Interval, offset: f64) -> Interval {
        let [prediction, low, high] =
            [linear.prediction, linear.low, linear.high].map(|it| self.mean(it + offset));
        if self == Self::Gaussian {
            return Interval { prediction, low, high, ..linear };
        }
        let slope = if self.is_canonical() { self.working_weight(prediction) } else { prediction };
        let variance = if self.is_canonical() { slope } else { slope * slope };
        let mean_sd =
            if linear.mean_sd.is_finite() { slope * linear.mean_sd } else { f64::INFINITY };
        let high = if linear.high + offset > 708.0 && self != Self::Binomial {
            f64::INFINITY
        } else {
            high
        };
        Interval { prediction, mean_sd, sd: mean_sd.hypot(linear.sd * variance.sqrt()), low, high }
    }
}
