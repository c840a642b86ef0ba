//! What a fit found, as plain values.

use std::borrow::Cow;
use std::fmt;

use super::learners::AnyLearner;
use super::{Regression, RunningError};
use crate::inference::{figure, printable};
use crate::learner::Shape;
use crate::{Error, Interval, Method, Result, Rows, Solver, Statistics, Status, Term};

/// The confidence level of a summary's intervals.
const LEVEL: f64 = 0.95;
/// A table without statistics shows at most this many slopes.
const MOST_SHOWN: usize = 100;

/// What a fit found. It displays as a table for each target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The method that ran.
    pub method: Method,
    /// How many rows of non-zero weight were learned.
    pub rows: u64,
    /// Whether an intercept was fitted.
    pub fit_intercept: bool,
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The fit of each target.
    pub targets: Vec<TargetSummary>,
}

/// The fit of one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetSummary {
    /// The target's name.
    pub name: String,
    /// The intercept; 0 if none was fitted.
    pub intercept: f64,
    /// One slope for each of [`Summary::columns`].
    pub slopes: Vec<f64>,
    /// What `full` knows beyond the estimates, with a term for each of [`Summary::columns`].
    pub statistics: Option<Statistics>,
    /// The error of predictions made before their rows were learned, if any were measured.
    pub running_error: Option<RunningError>,
}

impl Regression {
    /// What the fit has found so far. For `full` this costs O(p³).
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_without(&[])
    }

    /// The [`summary`](Self::summary) as if some redundant columns were absent. Leave out the
    /// reference level of a set of indicators, and the others become contrasts with it.
    ///
    /// Only `full` with no penalty predicts the same without them. For any other model, every
    /// column stays.
    ///
    /// # Errors
    /// If there is no such column.
    pub fn summary_without(&self, redundant: &[u32]) -> Result<Summary> {
        let mut summary = Summary {
            method: self.method(),
            rows: self.rows(),
            fit_intercept: self.options.fit_intercept,
            columns: (0..self.columns()).map(|j| self.column_name(j).into_owned()).collect(),
            targets: Vec::new(),
        };
        let fitted = |target: usize, intercept, slopes, statistics| TargetSummary {
            name: self.target_names()[target].clone(),
            intercept,
            slopes,
            statistics,
            running_error: self.running_error(target),
        };
        let redundant: Vec<usize> = redundant.iter().map(|&column| column as usize).collect();
        let all = match self.tables(&redundant, LEVEL) {
            Err(Error::Unsupported { .. }) => {
                let fit = self.coefficients();
                let plain = |target| {
                    fitted(target, fit.intercepts[target], fit.slopes_of(target).to_vec(), None)
                };
                summary.targets = (0..self.targets()).map(plain).collect();
                return Ok(summary);
            }
            tables => tables?,
        };
        let kept = all[0].terms.iter().filter_map(|term| term.column);
        summary.columns = kept.map(|column| std::mem::take(&mut summary.columns[column])).collect();
        for (target, mut statistics) in all.into_iter().enumerate() {
            (0..).zip(&mut statistics.terms).for_each(|(column, term)| term.column = Some(column));
            let intercept = statistics.intercept.map_or(0.0, |term| term.estimate);
            let slopes = statistics.terms.iter().map(|term| term.estimate).collect();
            summary.targets.push(fitted(target, intercept, slopes, Some(statistics)));
        }
        Ok(summary)
    }

    /// [`FullKsgd::statistics`](crate::FullKsgd::statistics), with intervals at any `level`.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the method is `full`.
    pub fn statistics(&self, level: f64) -> Result<Vec<Statistics>> {
        self.tables(&[], level)
    }

    /// [`FullKsgd::predict_intervals`](crate::FullKsgd::predict_intervals): predictions with their uncertainty.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the method is `full` with no penalty and no forgetting.
    pub fn predict_intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        self.widened_learner()?.intervals(rows, level)
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        self.widened_learner()?.tables(redundant, level)
    }

    /// The learner, or a copy with the columns that have been added since its last row.
    fn widened_learner(&self) -> Result<Cow<'_, AnyLearner>> {
        let shape = Shape { may_grow: false, ..self.shape() };
        let Some(learner) = &self.learner else { return self.new_learner(shape).map(Cow::Owned) };
        let mut learner = Cow::Borrowed(learner);
        if learner.columns() < shape.columns && learner.solves_on_read() {
            learner.to_mut().widen(shape, &self.options)?;
        }
        Ok(learner)
    }
}

impl Summary {
    fn write_estimates(&self, out: &mut fmt::Formatter<'_>, target: &TargetSummary) -> fmt::Result {
        let term = |column, estimate| Term::new(column, estimate, Status::Determined, None);
        let shown = target.slopes.iter().take(MOST_SHOWN).enumerate();
        let estimates = Statistics {
            intercept: self.fit_intercept.then(|| term(None, target.intercept)),
            terms: shown.map(|(column, &slope)| term(Some(column), slope)).collect(),
            ..Statistics::default()
        };
        estimates.write_terms(out, |column| &self.columns[column])?;
        if target.slopes.len() > MOST_SHOWN {
            writeln!(out, "and {} more columns", target.slopes.len() - MOST_SHOWN)?;
        }
        write!(out, "\nRows {}, columns {}", self.rows, self.columns.len())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, target) in self.targets.iter().enumerate() {
            let gap = if index == 0 { "" } else { "\n\n" };
            writeln!(
                out,
                "{gap}Regression of {}, method {}\n",
                printable(&target.name),
                self.method
            )?;
            match &target.statistics {
                Some(statistics) => statistics.table(|column| &self.columns[column]).fmt(out)?,
                None => self.write_estimates(out, target)?,
            }
            if let Some(RunningError { measured, mse, mae }) = target.running_error {
                let [mse, mae] = [mse, mae].map(|error| figure(error, 6));
                write!(
                    out,
                    "\nPredicted before learning: MSE {mse}, MAE {mae} on {measured} rows"
                )?;
            }
        }
        Ok(())
    }
}
