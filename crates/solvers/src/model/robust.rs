//! An exact fit with sandwich errors, which take one more pass over its rows.

mod stage;

use self::stage::Stage;
use super::learners::{AnyLearner, choose};
use crate::glm::Relabel;
use crate::inference::{Sandwich, Scored};
use crate::learner::{Indicators, Learner, Pass, Shape};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Alpha, Batch, Coefficients, Covariance, Error, Family, Interval, LinearModel, Method, Options,
    Result, Rows, Solver, Statistics,
};

#[derive(Clone, Debug)]
pub(super) struct Robust {
    fit: AnyLearner,
    sandwich: Sandwich,
    stage: Stage,
    /// Whether the rows will be given again.
    is_replayable: bool,
}

/// The options under which an exact fit has standard errors.
const HONOURED: [&str; 4] = ["se", "cluster", "absorb", "family"];

impl Robust {
    /// The learner whose errors these are.
    pub fn inner(&self) -> &AnyLearner {
        &self.fit
    }

    /// Changes the targets of a binomial fit. Returns whether anything has changed.
    pub fn relabel(&mut self, sources: &[Relabel]) -> Result<bool> {
        let has_changed = self.fit.relabel(sources)?;
        if has_changed {
            self.outdate();
        }
        Ok(has_changed)
    }

    fn inner_options(options: &Options) -> Options {
        Options { se: None, cluster: Vec::new(), alpha: Some(Alpha::Fixed(0.0)), ..options.clone() }
    }

    fn scored<'a>(fit: &'a AnyLearner, sandwich: &Sandwich) -> Result<&'a dyn Scored> {
        let reason = "needs an exact fit; with this many columns, absorb the large text ones or give method=full";
        fit.scored().ok_or_else(|| Error::option(sandwich.option(), reason))
    }

    fn tables_and_covariances(
        &self,
        redundant: &[usize],
        level: f64,
    ) -> Result<Vec<(Statistics, Option<Covariance>)>> {
        let tables = self.fit.tables(redundant, level)?.into_iter();
        let Stage::Done(meats) = &self.stage else {
            let without_errors = |mut table: Statistics| {
                table.remove_errors();
                (Statistics { se: None, ..table }, None)
            };
            return Ok(tables.map(without_errors).collect());
        };
        let fit = Self::scored(&self.fit, &self.sandwich)?;
        let with_errors = |(target, mut table): (usize, Statistics)| {
            let covariance = meats[target].apply(&fit.information(target)?, &mut table);
            Ok((Statistics { se: Some(self.sandwich.name()), ..table }, covariance))
        };
        tables.enumerate().map(with_errors).collect()
    }

    fn outdate_if_wider(&mut self, shape: Shape) {
        if shape.columns > self.columns() {
            self.outdate();
        }
    }

    /// The fit has changed other than in its first pass.
    fn outdate(&mut self) {
        if !matches!(self.stage, Stage::Fitting) {
            self.stage = Stage::Outdated;
        }
    }
}

impl Solver for Robust {
    fn method(&self) -> Method {
        self.fit.method()
    }

    fn columns(&self) -> usize {
        self.fit.columns()
    }

    fn targets(&self) -> usize {
        self.fit.targets()
    }

    fn rows(&self) -> u64 {
        self.fit.rows()
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        if !self.is_replayable && self.rows() == 0 {
            let reason = "these errors need a second pass over the rows, which a stream cannot give; use fit";
            return Err(Error::option(self.sandwich.option(), reason));
        }
        if matches!(self.stage, Stage::Fitting | Stage::Summing(_)) {
            self.sandwich.check_keys(batch)?;
        }
        if let Stage::Summing(passes) = &mut self.stage {
            batch.plain().check_shape(
                self.fit.columns(),
                self.fit.targets(),
                predictions.as_deref(),
            )?;
            predictions.into_iter().try_for_each(|out| self.fit.predict_into(batch.rows, out))?;
            let fit = Self::scored(&self.fit, &self.sandwich)?;
            return passes.iter_mut().try_for_each(|pass| pass.add(fit, batch));
        }
        let rows = self.rows();
        let learned = self.fit.learn_into(Batch { keys: &[], ..batch }, predictions);
        if self.rows() != rows {
            self.outdate();
        }
        learned
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.fit.predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.fit.coefficients()
    }

    fn reset(&mut self) {
        self.fit.reset();
        self.stage = Stage::Fitting;
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.fit.start_from(slopes).map(|()| self.stage = Stage::Fitting)
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        self.fit.reserve(columns)
    }

    fn next_pass(&mut self) -> Result<()> {
        Err(self.unsupported("a pass that it has not asked for"))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        if let (Stage::Summing(ours), Stage::Summing(theirs)) = (&mut self.stage, &other.stage) {
            return ours.iter_mut().zip(theirs).try_for_each(|(ours, theirs)| ours.merge(theirs));
        }
        self.fit.merge(&other.fit)?;
        if !matches!((&self.stage, &other.stage), (Stage::Fitting, Stage::Fitting)) {
            self.stage = Stage::Outdated;
        }
        Ok(())
    }
}

impl Learner for Robust {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        let sandwich = Sandwich::new(options.se, &options.cluster)?;
        let sandwich = sandwich.ok_or_else(|| Error::option("se", "must not be classical here"))?;
        let other_method = (!matches!(options.method, Method::Auto | Method::Full))
            .then(|| format!("method {}", options.method));
        if let Some(name) =
            other_method.or_else(|| options.first_outside(&HONOURED).map(String::from))
        {
            let reason =
                format!("is for the exact fit with no penalty, so it cannot go with {name}");
            return Err(Error::option(sandwich.option(), reason));
        }
        if options.family != Family::Gaussian && options.passes == Some(1) {
            let reason = format!(
                "needs the exact fit of family {}, which passes=1 rules out",
                options.family
            );
            return Err(Error::option(sandwich.option(), reason));
        }
        let fit = choose(shape, &Self::inner_options(options))?;
        Ok(Self { fit, sandwich, stage: Stage::Fitting, is_replayable: shape.replayable })
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        self.fit.check(Batch { keys: &[], ..batch })
    }

    fn model(&self) -> Result<LinearModel> {
        self.fit.model()
    }

    fn solves_on_read(&self) -> bool {
        self.fit.solves_on_read()
    }

    fn can_measure_error(&self) -> bool {
        self.fit.can_measure_error()
    }

    fn note_factors(
        &mut self,
        shape: Shape,
        factors: &[Indicators<'_>],
        options: &Options,
    ) -> Result<()> {
        self.outdate_if_wider(shape);
        self.fit.note_factors(shape, factors, &Self::inner_options(options))
    }

    fn absorbs(&self, column: usize) -> bool {
        self.fit.absorbs(column)
    }

    fn notes(&self) -> Vec<String> {
        self.fit.notes()
    }

    fn widen(&mut self, shape: Shape, options: &Options) -> Result<()> {
        self.outdate_if_wider(shape);
        self.is_replayable = shape.replayable;
        self.fit.widen(shape, &Self::inner_options(options))
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let (fit, sandwich) = (self.fit.remapped(columns, positions)?, self.sandwich.clone());
        let stage =
            if matches!(self.stage, Stage::Fitting) { Stage::Fitting } else { Stage::Outdated };
        Ok(Self { fit, sandwich, stage, ..*self })
    }

    fn end_pass(&mut self) -> Result<Pass> {
        if let Stage::Summing(passes) = &self.stage {
            let fit = Self::scored(&self.fit, &self.sandwich)?;
            self.stage = Stage::after(passes, fit, self.rows())?;
            return Ok(Pass::Done);
        }
        let asked = self.fit.end_pass()?;
        if asked == Pass::Again || !self.needs_replay() || self.rows() == 0 {
            return Ok(asked);
        }
        let fit = Self::scored(&self.fit, &self.sandwich)?;
        self.stage = Stage::summing(&self.sandwich, fit, self.targets())?;
        Ok(Pass::Again)
    }

    fn needs_replay(&self) -> bool {
        self.is_replayable && matches!(self.stage, Stage::Fitting) || self.fit.needs_replay()
    }

    fn set_threads(&mut self, threads: Threads) {
        self.fit.set_threads(threads);
    }

    fn write_coefficients(&self, out: &mut [f64]) -> Result<()> {
        self.fit.write_coefficients(out)
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        Ok(self
            .tables_and_covariances(redundant, level)?
            .into_iter()
            .map(|(table, _)| table)
            .collect())
    }

    fn covariance(&self, redundant: &[usize], target: usize) -> Result<Option<Covariance>> {
        Ok(self.tables_and_covariances(redundant, 0.95)?.swap_remove(target).1)
    }

    fn intervals(&self, _: Rows<'_>, _: f64) -> Result<Vec<Interval>> {
        Err(self.unsupported(
            "prediction intervals with se or cluster, which say that the noise has no one variance",
        ))
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        self.sandwich.write(out);
        out.section("fit", |out| self.fit.write(out));
        self.stage.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        let (fit, sandwich) = (AnyLearner::read(state.section("fit")?)?, Sandwich::read(state)?);
        let stage = Stage::read(state, &sandwich, &*fit)?;
        Ok(Self { fit, sandwich, stage, is_replayable: false })
    }
}
