//! The learner for absorbed factors.

use std::borrow::Cow;
use std::sync::OnceLock;

use faer::MatRef;

use super::layout::{MOST_FACTORS, Shares, Split};
use super::panel::{Increments, PART_ROWS, Panel};
use super::solution::{Purpose, Solution};
use super::system::{MOST_DENSE, add_multiple};
use crate::approximate::handover::Handover;
use crate::error::check_mergeable;
use crate::exact::{Run, Settings, Sums};
use crate::inference::{Bread, Information, LogWeights, Scored, Scores, check_level};
use crate::learner::{Indicators, Learner, Shape};
use crate::numeric::centre::{Centre, Totals};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{
    Alpha, Batch, Coefficients, Error, Interval, LinearModel, Method, Options, Result, Rows,
    Solver, Statistics,
};

#[derive(Clone, Debug)]
pub(crate) struct Absorbed {
    panel: Panel,
    purpose: Purpose,
    solution: OnceLock<Result<Solution>>,
    /// An earlier fit that predicts rows as they are learned, and the count of rows at which it is
    /// renewed. Least squares with one factor needs none.
    lagging: Option<(LinearModel, u64)>,
    scratch: (Split, Increments, Run),
}

impl Absorbed {
    fn of(panel: Panel, purpose: Purpose) -> Self {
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

    /// What a wide method goes on from: the columns' sizes, and a fit whose effects are shrunk.
    pub fn handover(&self) -> Result<(Handover, LinearModel)> {
        let Panel { layout, levels, weight, .. } = &self.panel;
        let alpha = match self.purpose {
            Purpose::Speed(Some(alpha @ Alpha::Fixed(f64::MIN_POSITIVE..))) => alpha,
            _ => Alpha::Auto,
        };
        let mut centre = Centre::new(self.columns(), Totals::new(self.targets(), true, 1.0)?)?;
        let solution = Solution::new(&self.panel, Purpose::Speed(Some(alpha)))?;
        (centre.totals.rows, centre.totals.weight) = (self.rows(), *weight);
        let (means, mut squares, mut held) = (self.panel.centre(), Vec::new(), Vec::new());
        for column in 0..self.columns() {
            let share = levels.weight(layout.factors + column) / weight.max(f64::MIN_POSITIVE);
            let (mean, spread) = match layout.regressor_of(column) {
                Some(j) => (means[j], solution.projection.total_squares[j]),
                None => (share, weight * share * (1.0 - share)),
            };
            // This is exact for an indicator. Any other regressor counts as dense.
            let is_indicator = (spread - weight * mean * (1.0 - mean)).abs() <= 1e-9 * spread;
            centre.origin[column] = mean;
            squares.push(spread);
            held.push(if is_indicator { weight * mean.max(0.0) } else { *weight });
        }
        let of_targets =
            centre.totals.target_means.iter_mut().zip(&means[layout.regressors.len()..]);
        of_targets.for_each(|(to, &mean)| to[0] = mean);
        Ok((Handover { centre, squares, held }, solution.model))
    }

    fn solution(&self) -> Result<&Solution> {
        let solution = self.solution.get_or_init(|| Solution::new(&self.panel, self.purpose));
        solution.as_ref().map_err(Clone::clone)
    }

    fn converged(&self) -> Result<&Solution> {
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
        check_level(level)?;
        let (solution, panel) = (self.converged()?, &self.panel);
        if panel.layout.factors > 1 || !solution.penalised.is_empty() {
            return Err(
                self.unsupported("intervals under a penalty, or with several absorbed factors")
            );
        }
        let (sums, predictions) = (&solution.projection.sums, self.predict_batch(rows)?);
        let (fit, bread) =
            (solution.least_squares(panel, sums), Bread::new(&panel.within.settings, sums));
        let spreads: Vec<_> = (0..self.targets()).map(|target| fit.spread(target, level)).collect();
        let (mut intervals, mut scores) =
            (Vec::with_capacity(predictions.len()), Scores::default());
        for (part, predictions) in predictions.chunks(PART_ROWS * self.targets()).enumerate() {
            let (first, count) = (part * PART_ROWS, predictions.len() / self.targets());
            self.write_scores(
                Batch::new(rows.slice(first..first + count), predictions),
                0,
                &mut scores,
            )?;
            let within = bread.leverages(MatRef::from_row_major_slice(
                &scores.deviations,
                count,
                sums.columns(),
            ));
            for ((row, within), &level) in
                predictions.chunks(self.targets()).zip(within).zip(&scores.levels)
            {
                let leverage = within + panel.levels.weight(level as usize).recip();
                intervals.extend(
                    row.iter()
                        .zip(&spreads)
                        .map(|(&prediction, &spread)| Interval::new(prediction, leverage, spread)),
                );
            }
        }
        Ok(intervals)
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
        match self.purpose {
            Purpose::FixedEffects { fit_intercept } => out.value("fit_intercept", fit_intercept),
            Purpose::Speed(Some(Alpha::Fixed(alpha))) => out.value("alpha", alpha),
            Purpose::Speed(Some(Alpha::Auto)) => out.value("alpha", "auto"),
            Purpose::Speed(None) => {}
        }
        out.value("threads", self.panel.within.settings.threads.requested());
        self.panel.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        let purpose = match state.value("fit_intercept")? {
            Some(fit_intercept) => Purpose::FixedEffects { fit_intercept },
            None if state.value::<&str>("alpha") == Ok("auto") => Purpose::Speed(Some(Alpha::Auto)),
            None => Purpose::Speed(
                state.value::<Option<f64>>("alpha")?.map(|alpha| Alpha::Fixed(alpha.max(0.0))),
            ),
        };
        let panel = Panel::read(
            state,
            Settings { threads: Threads::saved(state.value("threads")?), ..Settings::default() },
        )?;
        let is_sound = panel.layout.factors == 1 || matches!(purpose, Purpose::FixedEffects { .. });
        is_sound.then(|| Self::of(panel, purpose)).ok_or_else(damaged)
    }
}

impl Scored for Absorbed {
    #[cfg(feature = "save")]
    fn features(&self) -> usize {
        self.panel.regressors()
    }

    fn information(&self, _: usize) -> Result<Information<'_>> {
        let (sums, columns) = (
            Cow::Borrowed(&self.converged()?.projection.sums),
            Some(&self.panel.layout.regressors[..]),
        );
        Ok(Information { settings: self.panel.within.settings, sums, columns })
    }

    fn write_scores(&self, batch: Batch<'_>, target: usize, out: &mut Scores) -> Result<()> {
        let (Solution { projection, singletons, slopes, .. }, panel) =
            (self.solution()?, &self.panel);
        let mut split = Split { levels: std::mem::take(&mut out.levels), ..Split::default() };
        panel.layout.split(batch, Shares::Ignored, &mut split)?;
        [&mut out.deviations, &mut out.scores].into_iter().for_each(Vec::clear);
        out.weights.clear();
        let rows = split
            .values
            .chunks_exact_mut(panel.layout.width())
            .zip(split.levels.chunks_exact(panel.layout.factors));
        for ((values, levels), &weight) in rows.zip(&split.weights) {
            add_multiple(-1.0, &panel.levels.origin, values);
            levels.iter().for_each(|&level| {
                add_multiple(-1.0, projection.effects(panel, level as usize), values)
            });
            let (deviations, targets) = values.split_at(panel.regressors());
            out.deviations.extend(deviations.iter().copied());
            let fitted: f64 =
                deviations.iter().zip(slopes.slopes_of(target)).map(|(x, slope)| x * slope).sum();
            out.scores.push(weight * (targets[target] - fitted));
            let counts =
                weight > 0.0 && !levels.iter().any(|&level| singletons.empty(level as usize));
            out.weights.push(counts.then_some(weight));
        }
        out.levels = split.levels;
        Ok(())
    }

    fn factors(&self) -> usize {
        self.panel.layout.factors
    }

    fn leverage_of_effects(&self, levels: &[u32]) -> Result<f64> {
        self.solution()?.projection.leverage(&self.panel, levels).ok_or_else(|| {
            let reason = format!("hc2 and hc3 take at most {MOST_DENSE} absorbed levels besides the largest factor's; use hc1 or cluster");
            Error::option("se", reason)
        })
    }

    /// Indicators that were absorbed only for speed count as the columns that they are.
    fn rank_of_effects(&self, factors: &[usize]) -> usize {
        let solution =
            self.solution().ok().filter(|_| matches!(self.purpose, Purpose::FixedEffects { .. }));
        solution.map_or(0, |solution| solution.rank_of(&self.panel, factors))
    }
}
