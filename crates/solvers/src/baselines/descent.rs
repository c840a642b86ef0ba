//! A [`State`] and a method's [`Rule`], as a [`Solver`].

use std::fmt::Debug;

use super::state::{State, Stepper};
use super::{Schedule, StepOptions};
use crate::approximate::wild_targets::{self, Guarded, WildTargets};
use crate::{Batch, Coefficients, Element, LinearModel, Method, Prior, Result, Rows, Solver};

/// What one gradient method adds to the state.
pub(super) trait Rule<T: Element>: Stepper<T> + Sized + Debug + Send + Sync {
    const METHOD: Method;
    /// The default schedule.
    const SCHEDULE: Schedule;
    /// Whether the state is to keep AdaGrad's sums, and scale each column's step by them.
    const ADAPTS: bool = false;
    /// Whether it keeps sums of squared gradients, in which one wild row would stay for good.
    const SUMS_GRADIENTS: bool = Self::ADAPTS;

    fn reset(&mut self);

    /// A copy for more columns, which have been 0 so far.
    fn widened(&self, wider: usize) -> Result<Self>;
}

#[derive(Clone, Debug)]
pub(super) struct Descent<T: Element, R> {
    pub state: State<T>,
    pub rule: R,
    pub wild_targets: WildTargets,
}

impl<T: Element, R: Rule<T>> Descent<T, R> {
    pub fn new(columns: usize, options: &StepOptions, rule: R) -> Result<Self> {
        Ok(Self {
            state: State::new(columns, options, R::SCHEDULE, R::ADAPTS)?,
            rule,
            wild_targets: watch(R::SUMS_GRADIENTS, options),
        })
    }

    pub fn check(&self, batch: Batch<'_>) -> Result<()> {
        batch.check_values::<T>(self.columns(), 1)
    }

    pub fn model(&self) -> Result<LinearModel> {
        LinearModel::through(&self.state.centre, self.state.slopes(), 0)
    }
}

/// Only default steps on scaled columns are guarded, so that a published method stays as it is.
pub(super) fn watch(sums_gradients: bool, options: &StepOptions) -> WildTargets {
    let is_guarded = sums_gradients && options.eta.is_none() && options.rescale;
    WildTargets::for_prior(if is_guarded { Prior::Scaled } else { Prior::Identity }, 1)
}

impl<T: Element, R: Rule<T>> Guarded for Descent<T, R> {
    fn wild_targets(&mut self) -> &mut WildTargets {
        &mut self.wild_targets
    }

    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        _: f64,
    ) -> Result<()> {
        self.state.learn(&mut self.rule, batch, predictions)
    }

    fn start_again(&mut self, row: Batch<'_>) -> Result<()> {
        let rows = self.rows();
        self.reset();
        self.learn_rows(row, None, 1.0).map(|()| self.state.centre.totals.rows = rows)
    }
}

impl<T: Element, R: Rule<T>> Solver for Descent<T, R> {
    fn method(&self) -> Method {
        R::METHOD
    }

    fn columns(&self) -> usize {
        self.state.centre.columns
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.state.centre.totals.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), 1, predictions.as_deref())?;
        wild_targets::learn(self, batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.state.predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.state.coefficients()
    }

    fn reset(&mut self) {
        self.state.reset();
        self.rule.reset();
        self.wild_targets.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.state.start_from(slopes)?;
        self.rule.reset();
        self.wild_targets.reset();
        self.wild_targets.may_start_again = false;
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        let now = self.columns();
        if columns != now {
            let rule = self.rule.widened(columns.max(now))?;
            (self.state, self.rule) = (self.state.widened(columns, R::ADAPTS)?, rule);
        }
        Ok(())
    }
}
