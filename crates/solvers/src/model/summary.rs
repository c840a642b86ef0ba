//! What a fit found, as plain values.

#[cfg(feature = "save")]
mod json;
mod tables;
mod text;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

pub use self::tables::csv_field;
use super::learners::AnyLearner;
use super::{Regression, RunningError};
use crate::design::spelling::listed;
use crate::inference::printable;
use crate::learner::{Indicators, Shape};
use crate::{
    Covariance, Error, Family, FullKsgd, Interval, Method, Purpose, Result, Rows, Solver,
    Statistics, Status, WaldTest,
};

/// The confidence level of a summary's intervals.
const LEVEL: f64 = 0.95;
const IGNORED: &str = "ignored";

/// What a fit found. It displays as a table for each target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The method that ran.
    pub method: Method,
    /// The distribution of the targets.
    pub family: Family,
    /// The labels of a classifier's classes. Of two, the second is the positive one.
    pub classes: Option<Vec<String>>,
    /// How many rows of non-zero weight were learned.
    pub rows: u64,
    /// Whether an intercept was fitted.
    pub fit_intercept: bool,
    /// Whether the fit is that of all the rows at once, and no approximation.
    pub exact: bool,
    /// The names of the columns, in the order of the table or formula, less any reference levels.
    pub columns: Vec<String>,
    /// The model's index of each of them.
    pub positions: Vec<usize>,
    /// The fit of each target.
    pub targets: Vec<TargetSummary>,
    /// Each factor that is shown as contrasts, with its reference level.
    pub reference_levels: Vec<(String, String)>,
    /// The variables that are not used, each with the reason.
    pub left_out: Vec<(String, &'static str)>,
    /// How many rows were skipped for a missing value.
    pub skipped: u64,
    /// The variables that lacked a value, each with the count of such rows.
    pub missing: Vec<(String, u64)>,
    /// What the reader did not ask for and should know, one clause each.
    pub notes: Vec<String>,
    /// How many columns a [brief summary](Regression::brief_summary) leaves out.
    unlisted: usize,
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
    /// The same for the rows that a loaded model has learned since.
    pub resumed_error: Option<RunningError>,
    /// The tests that [`Regression::add_details`] was asked for, each with its terms.
    pub tests: Vec<(String, WaldTest)>,
    /// The covariance of the intercept and the slopes, if that was asked for.
    pub covariance: Option<Covariance>,
    /// The absorbed effects, if they were asked for.
    pub effects: Vec<(String, f64)>,
}

impl Regression {
    /// What the fit has found so far. For `full` this costs O(p³). Without a penalty it shows a
    /// factor as contrasts with its reference level.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_at(LEVEL)
    }

    /// The [`summary`](Self::summary) with intervals at another confidence level.
    ///
    /// # Errors
    /// As that, or if `level` is not between 0 and 1.
    pub fn summary_at(&self, level: f64) -> Result<Summary> {
        self.summarise(&[], level, usize::MAX)
    }

    /// A [`summary`](Self::summary) that displays the same, and is far quicker for a million columns.
    /// Of a fit with no statistics, it lists only the columns with the largest slopes.
    ///
    /// # Errors
    /// As that.
    pub fn brief_summary(&self) -> Result<Summary> {
        self.summarise(&[], LEVEL, text::MOST_SHOWN + 1)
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
        self.summarise(redundant, LEVEL, usize::MAX)
    }

    fn summarise(&self, redundant: &[u32], level: f64, most_listed: usize) -> Result<Summary> {
        if self.options.is_grouped() {
            let name = if self.options.group.is_empty() { "time" } else { "group" };
            return Err(Error::option(
                name,
                "the model has a table of groups and no summary; see group_table, or Python's by_group",
            ));
        }
        let mut contrasts = self.design.contrasts(self.rows(), self.options.fit_intercept);
        contrasts.redundant.extend(redundant.iter().map(|&column| column as usize));
        let (mut positions, mut targets) = self.fits(&contrasts.redundant, level)?;
        // A penalty or a wide method shares the effects among all the levels.
        if positions.len() == self.columns() {
            contrasts.references.clear();
        }
        if let Some(table) =
            targets[0].statistics.as_ref().filter(|table| !table.absorbed.is_empty())
        {
            let is_shown = |name: &String| {
                table.alpha == 0.0 && table.absorbed.iter().all(|it| it.name != *name)
            };
            contrasts.references.retain(|(name, _)| is_shown(name));
        }
        let mut unlisted = 0;
        if positions.len() > most_listed && targets[0].statistics.is_none() {
            let lines = largest_slopes(&targets, most_listed);
            (unlisted, positions) = (positions.len() - lines.len(), picked(&positions, &lines));
            targets.iter_mut().for_each(|target| target.reorder(&lines));
        }
        if let Some(places) = self.design.places_of(&|x| positions.binary_search(&x).is_ok()) {
            let mut order: Vec<_> = (0..positions.len()).collect();
            order.sort_by_key(|&line| places[positions[line]]);
            positions = picked(&positions, &order);
            targets.iter_mut().for_each(|target| target.reorder(&order));
        }
        let tally = self.design.ordered_tally();
        let mut summary = Summary {
            method: self.method(),
            family: self.options.family,
            classes: self.classes(),
            rows: self.rows(),
            fit_intercept: self.options.fit_intercept,
            exact: matches!(self.method(), Method::Auto | Method::Full),
            columns: positions.iter().map(|&column| self.column_name(column).into()).collect(),
            positions,
            targets,
            reference_levels: contrasts.references,
            left_out: self.design.left_out().map(|(name, why)| (name.into(), why)).collect(),
            skipped: tally.skipped,
            missing: tally.missing.iter().map(|(name, &count)| (name.clone(), count)).collect(),
            notes: self.learner.as_ref().map_or_else(Vec::new, |learner| learner.notes()),
            unlisted,
        };
        if let Some(AnyLearner::Glm(glm)) = self.learner.as_ref().map(AnyLearner::fitter) {
            summary.exact = glm.is_exact();
            summary.notes.extend(summary.separation_note());
            let has_one_class =
                self.design.classes.as_ref().is_some_and(|classes| classes.count() == 1);
            summary.notes.extend(has_one_class.then(|| "the target has had only one class".into()));
        }
        let trace = || self.solver::<FullKsgd>()?.covariance_trace();
        if self.options.stop_trace.is_some() && trace() == Some(f64::INFINITY) {
            let note = "stop_trace cannot be met: the rows are too few, or a column is dependent, as a text column's last level is";
            summary.notes.push(note.into());
        }
        summary.notes.extend(self.design_notes());
        summary.notes.extend(self.design.serial_date_notes(|| self.linear_model().ok()));
        for TargetSummary { name, statistics, .. } in &summary.targets {
            let note = statistics.as_ref().and_then(Statistics::guard_note);
            let of_target = if self.targets() > 1 {
                format!("for {}, ", printable(name))
            } else {
                String::new()
            };
            summary.notes.extend(note.map(|note| of_target + &note));
        }
        Ok(summary)
    }

    /// Those of a summary's [notes](Summary::notes) that concern the columns and rows which were
    /// left out, and the levels. They take no solving.
    pub fn design_notes(&self) -> Vec<String> {
        let unasked = self.design.left_out().filter(|(_, why)| *why != IGNORED);
        let unasked = listed(unasked.map(|(name, why)| format!("{name} ({why})")));
        let left_out = (!unasked.is_empty()).then(|| format!("left out: {}", printable(unasked)));
        let mut tally = self.design.ordered_tally();
        tally.rule = self.options.missing.unwrap_or_default();
        let notes = left_out.into_iter().chain(tally.gaps(Purpose::Learn));
        notes.chain(self.design.level_notes()).collect()
    }

    /// The columns that the fit reports on, in the model's order, and each target's part of it.
    fn fits(&self, redundant: &[usize], level: f64) -> Result<(Vec<usize>, Vec<TargetSummary>)> {
        let fitted = |target: usize, intercept, slopes, statistics| TargetSummary {
            name: self.target_names()[target].clone(),
            intercept,
            slopes,
            statistics,
            running_error: self.running_error(target),
            resumed_error: self.running_error_since_load(target).filter(|_| self.tracker.is_loaded),
            tests: Vec::new(),
            covariance: None,
            effects: Vec::new(),
        };
        let all = match self.tables(redundant, level) {
            Err(Error::Unsupported { .. }) => {
                let fit = self.coefficients();
                let plain = |target| {
                    fitted(target, fit.intercepts[target], fit.slopes_of(target).to_vec(), None)
                };
                return Ok((
                    (0..self.columns()).collect(),
                    (0..self.targets()).map(plain).collect(),
                ));
            }
            tables => tables?,
        };
        let kept = all[0].terms.iter().filter_map(|term| term.column).collect();
        let with_table = |(target, mut statistics): (usize, Statistics)| {
            (0..).zip(&mut statistics.terms).for_each(|(column, term)| term.column = Some(column));
            let intercept = statistics.intercept.map_or(0.0, |term| term.estimate);
            let slopes = statistics.terms.iter().map(|term| term.estimate).collect();
            fitted(target, intercept, slopes, Some(statistics))
        };
        Ok((kept, all.into_iter().enumerate().map(with_table).collect()))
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
        self.predict_intervals_with_offsets(rows, None, level)
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        let (mut tables, factors) =
            (self.widened_learner()?.tables(redundant, level)?, self.design.indicators());
        for absorbed in tables.iter_mut().flat_map(|table| &mut table.absorbed) {
            let has_it = |factor: &&Indicators<'_>| {
                absorbed.column.is_some_and(|it| factor.columns.contains(&(it as u32)))
            };
            absorbed.name = factors.iter().find(has_it).map_or("", |factor| factor.name).into();
        }
        Ok(tables)
    }

    /// The learner, or a copy with the columns that have been added since its last row.
    pub(super) fn widened_learner(&self) -> Result<Cow<'_, AnyLearner>> {
        let shape = Shape { may_grow: false, ..self.shape() };
        let Some(learner) = &self.learner else { return self.new_learner(shape).map(Cow::Owned) };
        let mut learner = Cow::Borrowed(learner);
        if learner.columns() < shape.columns && learner.solves_on_read() {
            learner.to_mut().widen_to(shape, &self.design.indicators(), &self.options)?;
        }
        Ok(learner)
    }
}

impl Summary {
    /// The class whose log odds a model of two classes gives.
    pub fn positive_class(&self) -> Option<&str> {
        self.classes
            .as_ref()
            .filter(|classes| classes.len() == 2)
            .map(|classes| classes[1].as_str())
    }

    fn separation_note(&self) -> Option<String> {
        let tables = self.targets.iter().filter_map(|target| target.statistics.as_ref());
        let terms = tables.flat_map(|table| table.intercept.iter().chain(&table.terms));
        let separating: BTreeSet<_> = terms
            .filter(|term| term.status == Status::Separating)
            .map(|term| term.column)
            .collect();
        let names = listed(separating.iter().flatten().map(|&column| self.columns[column].clone()));
        let cause = if names.is_empty() { "the intercept".into() } else { printable(names) };
        (!separating.is_empty())
            .then(|| format!("separation: some rows are predicted perfectly by {cause}"))
    }
}

impl TargetSummary {
    /// Puts the line `order[i]` in place `i`.
    fn reorder(&mut self, order: &[usize]) {
        self.slopes = picked(&self.slopes, order);
        if let Some(statistics) = &mut self.statistics {
            statistics.terms = picked(&statistics.terms, order);
            (0..).zip(&mut statistics.terms).for_each(|(column, term)| term.column = Some(column));
        }
    }
}

/// The lines that hold one of the `count` largest slopes of some target, in rising order.
fn largest_slopes(targets: &[TargetSummary], count: usize) -> Vec<usize> {
    let mut lines = BTreeSet::new();
    for target in targets {
        let mut largest = BinaryHeap::new();
        for (line, slope) in target.slopes.iter().enumerate() {
            // The bits of sizes are in the order of the sizes.
            let entry = (Reverse(slope.abs().to_bits()), line);
            if largest.len() < count {
                largest.push(entry);
            } else if let Some(mut least) = largest.peek_mut().filter(|least| entry < **least) {
                *least = entry;
            }
        }
        lines.extend(largest.into_iter().map(|(_, line)| line));
    }
    lines.into_iter().collect()
}

fn picked<T: Copy>(all: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&index| all[index]).collect()
}
