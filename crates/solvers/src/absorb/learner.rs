//! The learner for absorbed factors.

use std::sync::OnceLock;

use super::increments::Increments;
use super::layout::{MOST_FACTORS, PART_ROWS, Shares, Split};
use super::panel::Panel;
use super::solution::{Purpose, Solution};
use crate::error::check_mergeable;
use crate::exact::{Run, Settings, Sums};
use crate::inference::{LogWeights, Scored, check_level};
use crate::learner::{Indicators, Learner, Pass, Shape};
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Alpha, Batch, Coefficients, Error, Interval, LinearModel, Method, Options, Result, Rows,
    Solver, Statistics,
};

#[derive(Clone, Debug)]
pub(crate) struct Absorbed {
    pub(super) panel: Panel,
    pub(super) purpose: Purpose,
    solution: OnceLock<Result<Solution>>,
    /// An earlier fit that predicts rows as they are learned, and the count of rows at which it is
    /// renewed. Least squares with one factor needs none.
    lagging: Option<(LinearModel, u64)>,
    scratch: (Split, Increments, Run),
}

impl Absorbed {
    pub(super) fn of(panel: Panel, purpose: Purpose) -> Self {
        Self {
            panel,
            purpose,
            solution: OnceLock::new(),
            lagging: None,
            scratch: Default::default(),
        }
    }

    /// Goes on from the centred sums of some rows, with the indicators of one factor absorbed.
    /// The fit stays that of all the columns under the penalty `alpha`.
    pub fn of_sums(
        sums: &Sums,
        log_weights: LogWeights,
        options: &Options,
        is_level: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let settings = Settings { threads: Threads::saved(options.threads), ..Settings::default() };
        Panel::of_sums(sums, log_weights, settings, is_level)
            .map(|panel| Self::of(panel, Purpose::Speed(options.alpha)))
    }

    /// Which of these factors is the first that it absorbs.
    pub fn own_factor<'a>(&self, factors: &'a [Indicators<'_>]) -> Option<&'a [u32]> {
        let is_own = |levels: &&[u32]| {
            let mut known = levels
                .iter()
                .map(|&column| column as usize)
                .filter(|&column| column < self.columns());
            known.next().is_some_and(|column| self.absorbs(column))
        };
        factors.iter().map(|factor| &*factor.columns).find(is_own)
    }

    /// The same kind of learner for the rows of centred sums that have our columns.
    pub fn like(&self, sums: &Sums, log_weights: LogWeights) -> Result<Self> {
        let panel = Panel::of_sums(sums, log_weights, self.panel.within.settings, |column| {
            self.absorbs(column)
        })?;
        Ok(Self::of(panel, self.purpose))
    }

    /// Adds columns up to `columns`, given the indicators of each absorbed factor.
    pub fn extend(&mut self, columns: usize, absorbed: &[&[u32]]) -> Result<()> {
        let new = self.columns()..columns;
        if new.is_empty() {
            return Ok(());
        }
        let mut factors = vec![None; new.len()];
        // New levels are mostly the last ones, which saves looking through a million others.
        for looks_at_all in [false, true] {
            for (factor, levels) in absorbed.iter().enumerate().take(self.panel.layout.factors) {
                let levels = levels.iter().rev().map(|&column| column as usize);
                let levels = levels.take_while(|&column| looks_at_all || column >= new.start);
                levels
                    .filter(|column| new.contains(column))
                    .for_each(|column| factors[column - new.start] = Some(factor));
            }
            if !factors.contains(&None) {
                break;
            }
        }
        self.solution = OnceLock::new();
        self.panel.extend(factors.into_iter())
    }

    pub(super) fn solution(&self) -> Result<&Solution> {
        let solution = self.solution.get_or_init(|| Solution::new(&self.panel, self.purpose));
        solution.as_ref().map_err(Clone::clone)
    }

    pub(super) fn converged(&self) -> Result<&Solution> {
        let reason = "the effects did not converge, as their levels are too weakly connected";
        self.solution().and_then(|it| {
            it.projection.has_converged.then_some(it).ok_or_else(|| Error::TooLarge(reason.into()))
        })
    }

    fn learn_part(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) -> Result<()> {
        let checked = self.panel.layout.split(batch, Shares::Refused, &mut self.scratch.0);
        let kept = self.scratch.0.weights.len();
        let is_direct = self.panel.layout.factors == 1
            && !matches!(self.purpose, Purpose::Speed(Some(alpha)) if alpha != Alpha::Fixed(0.0));
        if let Some(predictions) = predictions.take_if(|_| !is_direct) {
            let model = match self.lagging.take().filter(|&(_, until)| until > self.rows()) {
                Some(lagging) => lagging,
                None => (self.solution()?.model.clone(), self.rows() + self.rows() / 4),
            };
            let (model, _) = &*self.lagging.insert(model);
            let (out, widths) = (
                &mut predictions[..kept * model.targets()],
                [model.columns(), self.panel.layout.columns()],
            );
            batch
                .rows
                .slice(0..kept)
                .with_first_columns(widths, |rows| model.predict_into(rows, out))?;
        }
        self.solution = OnceLock::new();
        let (split, increments, run) = &mut self.scratch;
        self.panel
            .add(split, increments, predictions.map(|predictions| (predictions, run)))
            .and(checked)
    }
}

impl Solver for Absorbed {
    fn method(&self) -> Method {
        Method::Full
    }

    fn columns(&self) -> usize {
        self.panel.layout.columns()
    }

    fn targets(&self) -> usize {
        self.panel.layout.targets
    }

    fn rows(&self) -> u64 {
        self.panel.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) -> Result<()> {
        let (rows, targets, mut first) = (batch.rows.len(), self.targets(), 0);
        batch.check_shape(self.columns(), targets, predictions.as_deref())?;
        while first < rows {
            // While there are few rows, a lagging fit must be renewed within a part.
            let most = if predictions.is_some() {
                (self.rows() as usize / 8).clamp(1, PART_ROWS)
            } else {
                PART_ROWS
            };
            let part = first..rows.min(first + most);
            let slots = predictions
                .as_deref_mut()
                .map(|all| &mut all[part.start * targets..part.end * targets]);
            self.learn_part(batch.slice(part.clone()), slots)
                .map_err(|error| error.after_rows(first))?;
            first = part.end;
        }
        Ok(())
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.converged()?.model.predict_on(self.panel.within.settings.threads, rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        let unknown = |count| vec![f64::NAN; count];
        let none = |_| Coefficients {
            intercepts: unknown(self.targets()),
            slopes: unknown(self.targets() * self.columns()),
        };
        self.solution().map_or_else(none, |solution| solution.model.coefficients())
    }

    fn reset(&mut self) {
        self.panel.clear();
        (self.solution, self.lagging) = Default::default();
    }

    fn start_from(&mut self, _: &[f64]) -> Result<()> {
        Err(self.unsupported("starting slopes with absorbed effects"))
    }

    fn next_pass(&mut self) -> Result<()> {
        Err(self.unsupported("a second pass; one is already exact"))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        let shapes = [&*self, other].map(|model| (model.columns(), model.targets()));
        check_mergeable(
            shapes,
            self.purpose == other.purpose && self.panel.layout == other.panel.layout,
        )?;
        (self.solution, self.lagging) = Default::default();
        self.panel.merge(&other.panel)
    }
}

impl Learner for Absorbed {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        if options.absorb.len() > MOST_FACTORS {
            return Err(Error::option("absorb", format!("takes at most {MOST_FACTORS} columns")));
        }
        Totals::new(shape.targets, true, 1.0)?;
        let settings = Settings { threads: Threads::new(options.threads)?, ..Settings::default() };
        let panel = Panel::new(options.absorb.len().max(1), shape.targets, settings)?;
        // It gets its columns once it is told which of them are levels.
        Ok(Self::of(panel, Purpose::FixedEffects { fit_intercept: options.fit_intercept }))
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        batch.plain().check_shape(self.columns(), self.targets(), None)?;
        let (rows, mut split) = (batch.rows.len(), Split::default());
        (0..rows).step_by(PART_ROWS).try_for_each(|first| {
            let part = batch.slice(first..rows.min(first + PART_ROWS));
            self.panel
                .layout
                .split(part, Shares::Ignored, &mut split)
                .map_err(|error| error.after_rows(first))
        })
    }

    fn model(&self) -> Result<LinearModel> {
        Ok(self.converged()?.model.clone())
    }

    fn solves_on_read(&self) -> bool {
        true
    }

    fn note_factors(
        &mut self,
        shape: Shape,
        factors: &[Indicators<'_>],
        _: &Options,
    ) -> Result<()> {
        let absorbed: Vec<_> = factors
            .iter()
            .filter(|factor| factor.is_absorbed)
            .map(|factor| &*factor.columns)
            .collect();
        if absorbed.len() < self.panel.layout.factors && shape.columns > 0 {
            return Err(Error::option(
                "absorb",
                "needs rows that have these columns: a file, or a frame with names",
            ));
        }
        self.extend(shape.columns, &absorbed)
    }

    fn absorbs(&self, column: usize) -> bool {
        self.panel.layout.factor_of_column(column).is_some()
    }

    fn absorbed_columns(&self) -> usize {
        self.columns() - self.panel.regressors()
    }

    fn end_pass(&mut self) -> Result<Pass> {
        self.panel.pairs.settle();
        Ok(Pass::Done)
    }

    fn widen(&mut self, shape: Shape, _: &Options) -> Result<()> {
        self.extend(shape.columns, &[])
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        if columns != self.columns() {
            return Err(self.unsupported("new columns whose factor is not known"));
        }
        self.panel.remapped(positions).map(|panel| Self::of(panel, self.purpose))
    }

    fn set_threads(&mut self, threads: Threads) {
        self.panel.within.settings.threads = threads;
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        check_level(level)?;
        let (solution, mut is_kept) = (self.converged()?, vec![true; self.panel.regressors()]);
        let left_out = redundant
            .iter()
            .filter(|&&column| column < self.columns() && solution.penalised.is_empty());
        left_out
            .filter_map(|&column| self.panel.layout.regressor_of(column))
            .for_each(|j| is_kept[j] = false);
        let kept: Vec<usize> = (0..is_kept.len()).filter(|&j| is_kept[j]).collect();
        solution.tables(&self.panel, &kept, level)
    }

    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        self.prediction_intervals(rows, level)
    }

    fn notes(&self) -> Vec<String> {
        let is_shrunk = self.purpose == Purpose::Speed(None)
            && self.solution().is_ok_and(|it| !it.penalised.is_empty());
        let note = "least squares would predict new rows worse than the mean does, so the effects are shrunk; alpha=0 turns that off";
        Vec::from_iter(is_shrunk.then(|| note.into()))
    }

    fn scored(&self) -> Option<&dyn Scored> {
        Some(self)
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        self.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        Self::read(state)
    }
}
