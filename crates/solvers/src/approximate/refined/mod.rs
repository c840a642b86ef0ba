//! What a [`Regression`](crate::Regression) adds to a wide solver, so that neither the order of the
//! rows nor their noise can leave it worse than the mean.
//!
//! - In a stream, predictions that prove too bold are shrunk ([`validation`]), and a sorted stream
//!   gets a fit from sums if the solver's has failed ([`sorted`]).
//! - Rows that can be read again get the batch ridge fit ([`ridge`]) if they are in order, or if
//!   `alpha` or `passes` asks for it. Cross-validation shrinks that fit ([`halves`]).

mod calibration;
mod centred;
mod descent;
mod halves;
mod moments;
mod ridge;
#[cfg(feature = "save")]
mod snapshot;
mod sorted;
mod stream;
mod validation;

use self::halves::Halves;
use self::ridge::Ridge;
use self::sorted::SortedSums;
use self::validation::Validation;
use super::handover::Handover;
use super::settings::Settings;
use crate::learner::{Learner, Pass, Shape};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Coefficients, Error, LinearModel, Method, Options, Prior, Result, Rows, Solver,
};

/// When passes end by themselves: the least gain of a step, and the most steps.
const FOR_ACCURACY: (f64, u64) = (1e-4, 30);
/// The same where `alpha` names the one right answer.
const FOR_ALPHA: (f64, u64) = (1e-11, 300);

/// A Kalman solver for wide rows.
pub(crate) trait WideSolver: Learner + Clone {
    fn settings(&self) -> Settings;

    /// Whether it has a warm start, or has learned some rows twice.
    fn is_warm(&self) -> bool;

    /// Each column's prior precision in a batch fit of all the rows; 0 for one that has not varied.
    fn prior_precisions(&self) -> Vec<f64>;

    /// Takes on another fit of its rows, and keeps its precision.
    fn adopt(&mut self, model: &LinearModel) -> Result<()>;

    /// Takes on the precision of another method's rows, with slopes of 0. It must be new.
    fn take_over(&mut self, handover: &Handover);
}

/// The wide solvers as a [`Regression`](crate::Regression) holds them.
pub(crate) type RefinedSketch = Refined<crate::SketchedKsgd>;
pub(crate) type RefinedSparse = Refined<crate::SparseReducedKsgd>;

/// How a batch ridge fit came out.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct BatchFit {
    passes: u64,
    converged: bool,
    /// The least of the factors that shrink the slopes.
    factor: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct Refined<S> {
    pub solver: S,
    /// If not, everything goes straight to the solver.
    is_active: bool,
    /// Whether the prior is the scaled one, and so the solver's own choice.
    is_scaled: bool,
    validation: Validation,
    sorted: Option<SortedSums>,
    /// It replaces the solver's fit, and may lack the latest rows and columns.
    correction: Option<LinearModel>,
    correction_due: u64,
    /// Present in the passes after the first.
    ridge: Option<Ridge>,
    /// Present until further rows are learned.
    batch_fit: Option<BatchFit>,
    passes: Option<usize>,
    replayable: bool,
    /// Whether it has been promised all its rows again, as often as it asks.
    will_be_replayed: bool,
    /// Whether it has taken over rows in this pass, whose order it has not seen.
    took_over: bool,
    scratch: Vec<f64>,
}

impl<S: WideSolver> From<S> for Refined<S> {
    fn from(solver: S) -> Self {
        let Settings { targets, prior, fit_intercept, forgetting, .. } = solver.settings();
        // The paper's form stays as printed, and a fit that forgets is meant to follow the order.
        let is_papers = prior == Prior::Identity && !fit_intercept;
        Self {
            is_active: forgetting == 1.0 && !is_papers && !solver.is_warm(),
            is_scaled: prior == Prior::Scaled,
            validation: Validation::new(targets, fit_intercept),
            sorted: None,
            correction: None,
            correction_due: 0,
            ridge: None,
            batch_fit: None,
            passes: None,
            replayable: false,
            will_be_replayed: false,
            took_over: false,
            scratch: Vec::new(),
            solver,
        }
    }
}

impl<S: WideSolver> Refined<S> {
    /// A new `solver` that goes on from another method's rows, with the fit that `solve` finds under its prior.
    pub fn taking_over(
        mut solver: S,
        handover: &Handover,
        solve: impl FnOnce(&[f64]) -> Result<LinearModel>,
    ) -> Result<Self> {
        let shapes = [
            (solver.columns(), solver.targets()),
            (handover.centre.columns, handover.centre.totals.targets()),
        ];
        crate::error::check_mergeable(shapes, true)?;
        solver.take_over(handover);
        solver.adopt(&solve(&solver.prior_precisions())?)?;
        Ok(Self { took_over: true, ..solver.into() })
    }

    /// Drops all but the solver and what the caller has promised.
    fn restart(&mut self) {
        let Settings { targets, fit_intercept, .. } = self.solver.settings();
        self.validation = Validation::new(targets, fit_intercept);
        self.drop_sorted_sums();
        (self.ridge, self.batch_fit) = (None, None);
    }

    fn alpha(&self) -> Option<f64> {
        Some(self.solver.settings().alpha).filter(|&alpha| alpha > 0.0)
    }

    /// Shrinks the predictions of one row or of several.
    #[inline]
    fn shrink(&self, predictions: &mut [f64]) {
        let targets = self.solver.targets();
        for target in 0..targets {
            if let Some(shrinkage) = self.shrinkage(target) {
                predictions
                    .iter_mut()
                    .skip(target)
                    .step_by(targets)
                    .for_each(|f| *f = shrinkage.apply(*f));
            }
        }
    }

    #[inline]
    fn shrinkage(&self, target: usize) -> Option<validation::Shrinkage> {
        self.validation.shrinkage(target).filter(|_| self.may_shrink())
    }

    /// A penalty that the user has chosen is left as it is.
    fn may_shrink(&self) -> bool {
        self.is_scaled && self.alpha().is_none()
    }

    /// Whether another method learned most of the rows, so that their order was not seen.
    fn has_missed_rows(&self) -> bool {
        self.took_over && self.validation.rows < self.rows() / 2
    }

    fn wants_ridge(&self, is_ordered: bool) -> bool {
        let is_needed = is_ordered || self.has_missed_rows() || self.alpha().is_some();
        self.is_active && self.passes.map_or(self.replayable && is_needed, |passes| passes > 1)
    }

    fn begin_ridge(&mut self) -> Result<()> {
        let penalties = self
            .alpha()
            .map_or_else(|| self.solver.prior_precisions(), |alpha| vec![alpha; self.columns()]);
        let Settings { columns, targets, fit_intercept, .. } = self.solver.settings();
        let mut ridge = Ridge::new(&self.model()?, penalties, fit_intercept);
        // The first pass's factors stand until the halves have found their own. Where it saw
        // shuffled rows and needed none, the batch fit needs none.
        let factor = |target| self.shrinkage(target).map_or(1.0, |shrinkage| shrinkage.factor);
        let is_blind = self.is_ordered() || self.has_missed_rows();
        if !is_blind {
            ridge.factors = (0..targets).map(factor).collect();
        }
        if self.may_shrink() && (is_blind || ridge.factors.iter().any(|&factor| factor < 1.0)) {
            ridge.halves = Some(Halves::new(columns, targets, fit_intercept));
        }
        self.ridge = Some(ridge);
        Ok(())
    }

    fn end_ridge_pass(&mut self, mut ridge: Ridge) -> Result<Pass> {
        if ridge.rows != self.rows() {
            // These are not all its rows, as when a fit is resumed on a new file.
            return Ok(Pass::Done);
        }
        self.solver.adopt(&ridge.step()?)?;
        self.restart();
        let (tolerance, most_steps) = if self.alpha().is_some() { FOR_ALPHA } else { FOR_ACCURACY };
        let (passes, converged) = (ridge.steps() + 1, ridge.has_converged(tolerance));
        let factor = ridge.factors.iter().copied().fold(1.0, f64::min);
        self.batch_fit = Some(BatchFit { passes, converged, factor });
        if self
            .passes
            .map_or(converged || ridge.steps() >= most_steps, |most| passes >= most as u64)
        {
            return Ok(Pass::Done);
        }
        self.ridge = Some(ridge);
        Ok(Pass::Again)
    }
}

impl<S: WideSolver> Solver for Refined<S> {
    fn method(&self) -> Method {
        self.solver.method()
    }

    #[inline]
    fn columns(&self) -> usize {
        self.solver.columns()
    }

    #[inline]
    fn targets(&self) -> usize {
        self.solver.targets()
    }

    #[inline]
    fn rows(&self) -> u64 {
        self.solver.rows()
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        if !self.is_active {
            return self.solver.learn_into(batch, predictions);
        }
        let Some(ridge) = &mut self.ridge else { return self.learn_stream(batch, predictions) };
        batch.check_shape(self.solver.columns(), self.solver.targets(), predictions.as_deref())?;
        let outcome = ridge.gather(batch);
        let kept = if let Err(Error::Row { row, .. }) = outcome { row } else { batch.rows.len() };
        let predict = |out: &mut [f64]| {
            self.predict_into(batch.rows.slice(0..kept), &mut out[..kept * self.targets()])
        };
        predictions.map_or(Ok(()), predict).and(outcome)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        match &self.correction {
            Some(model) => rows.with_first_columns([model.columns(), self.columns()], |rows| {
                model.predict_into(rows, predictions)
            }),
            None => self.solver.predict_into(rows, predictions).map(|()| self.shrink(predictions)),
        }
    }

    fn coefficients(&self) -> Coefficients {
        if let Some(model) = &self.correction {
            return model.coefficients().widened(self.columns());
        }
        let mut fit = self.solver.coefficients();
        self.shrink(&mut fit.intercepts);
        for (target, slopes) in fit.slopes.chunks_mut(self.columns().max(1)).enumerate() {
            if let Some(shrinkage) = self.shrinkage(target) {
                slopes.iter_mut().for_each(|slope| *slope *= shrinkage.factor);
            }
        }
        fit
    }

    fn reset(&mut self) {
        self.solver.reset();
        *self = self.solver.clone().into();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.solver.start_from(slopes)?;
        self.restart();
        self.is_active = false;
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        if self.ridge.is_some() && columns > self.columns() {
            return Err(self.unsupported("new columns after the first pass"));
        }
        self.solver.grow(columns).map(|()| self.grow_sorted_sums())
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        self.solver.reserve(columns)
    }

    /// With no word of where a pass ends, the solver learns the rows again as they come.
    fn next_pass(&mut self) -> Result<()> {
        self.solver.next_pass()?;
        self.restart();
        self.is_active = false;
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.solver.settings().check_mergeable(other.solver.settings())?;
        match (&mut self.ridge, &other.ridge) {
            (Some(ours), Some(theirs)) => return ours.merge(theirs),
            _ if other.rows() == 0 => return Ok(()),
            _ if self.solver.rows() == 0 => *self = Self { passes: self.passes, ..other.clone() },
            (None, None) => {
                self.solver.merge(&other.solver)?;
                self.is_active &= other.is_active;
                self.took_over |= other.took_over;
                self.validation.merge(&other.validation);
                self.drop_sorted_sums();
                self.batch_fit = None;
            }
            _ => {
                return Err(Error::Incompatible(
                    "the models are in different passes of a fit".into(),
                ));
            }
        }
        Ok(())
    }
}

impl<S: WideSolver> Learner for Refined<S> {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        let (passes, replayable) = (options.passes, shape.replayable);
        let will_be_replayed = replayable && passes.is_none();
        Ok(Self { passes, replayable, will_be_replayed, ..S::build(shape, options)?.into() })
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        self.solver.check(batch)
    }

    fn model(&self) -> Result<LinearModel> {
        if let Some(model) = &self.correction {
            return model.clone().widened(self.columns());
        }
        let mut model = self.solver.model()?;
        for (target, at_origin) in model.at_origin().into_iter().enumerate() {
            if let Some(shrinkage) = self.shrinkage(target) {
                model.rescale(target, shrinkage.factor, shrinkage.apply(at_origin));
            }
        }
        Ok(model)
    }

    fn widen(&mut self, shape: Shape, options: &Options) -> Result<()> {
        if shape.columns > self.columns() {
            self.grow(shape.columns)?;
        }
        (self.passes, self.replayable) = (options.passes, shape.replayable);
        self.will_be_replayed &= shape.replayable;
        Ok(())
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        if self.ridge.is_some() {
            return Err(self.unsupported("new columns after the first pass"));
        }
        let (is_active, validation) = (self.is_active, self.validation.clone());
        Ok(Self {
            is_active,
            validation,
            took_over: self.took_over,
            ..self.solver.remapped(columns, positions)?.into()
        })
    }

    fn end_pass(&mut self) -> Result<Pass> {
        let pass = match self.ridge.take() {
            Some(ridge) => self.end_ridge_pass(ridge)?,
            None => {
                self.correct()?;
                if self.rows() > 0 && self.wants_ridge(self.is_ordered()) {
                    self.begin_ridge().map(|()| Pass::Again)?
                } else {
                    Pass::Done
                }
            }
        };
        self.replayable &= pass == Pass::Again;
        self.took_over = false;
        Ok(pass)
    }

    /// Until the rows have shown that they are shuffled, they may be needed.
    fn needs_replay(&self) -> bool {
        self.ridge.is_some() || (self.passes.is_none() && self.wants_ridge(self.may_be_ordered()))
    }

    fn notes(&self) -> Vec<String> {
        let of_passes = self.batch_fit.map(|BatchFit { passes, converged, .. }| match converged {
            true => format!("it came to batch ridge in {passes} passes"),
            false => format!(
                "it was still nearing batch ridge after {passes} passes; raise passes to go on"
            ),
        });
        let of_order = self.is_ordered().then(|| {
            let result = if self.correction.is_some() { "is a rough one from sums" } else { "may lean to the latest" };
            format!("the rows are in order and were read once, so the fit {result}; shuffle them, or fit them all at once")
        });
        let of_alpha = self.alpha().filter(|_| self.batch_fit.is_none());
        let of_alpha =
            of_alpha.map(|_| "in one pass, alpha is added to the method's own prior".into());
        let factors = (0..self.targets()).filter_map(|t| Some(self.shrinkage(t)?.factor));
        let factor = factors.chain(self.batch_fit.map(|fit| fit.factor)).fold(1.0, f64::min);
        let of_noise = (factor < 1.0).then(|| {
            format!("the slopes are multiplied by {factor:.2}, since rows not yet learned showed them to be too large")
        });
        [of_passes, of_order, of_alpha, of_noise].into_iter().flatten().collect()
    }

    fn set_threads(&mut self, threads: Threads) {
        self.solver.set_threads(threads);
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
