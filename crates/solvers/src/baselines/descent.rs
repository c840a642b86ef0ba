//! A [`Frame`] and a method's [`Rule`], as a [`Solver`].

use std::fmt::Debug;

use super::frame::{Frame, Stepper};
use super::{Schedule, StepOptions};
use crate::{Batch, Coefficients, Element, Method, Result, Rows, Solver};

/// What one gradient method adds to the frame.
pub(super) trait Rule<T: Element>: Stepper<T> + Sized + Debug + Send + Sync {
    const METHOD: Method;
    /// The default schedule.
    const SCHEDULE: Schedule;
    /// Whether the frame is to keep AdaGrad's sums, and scale each column's step by them.
    const ADAPTS: bool = false;

    fn reset(&mut self);

    /// A copy for more columns, which have been 0 so far.
    fn widened(&self, wider: usize) -> Result<Self>;

    /// Rebuilds what a file leaves out, and says whether the state fits together.
    fn restore(&mut self, columns: usize) -> bool;
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Descent<T: Element, R> {
    pub frame: Frame<T>,
    pub rule: R,
}

impl<T: Element, R: Rule<T>> Descent<T, R> {
    pub fn new(columns: usize, options: &StepOptions, rule: R) -> Result<Self> {
        Ok(Self { frame: Frame::new(columns, options, R::SCHEDULE, R::ADAPTS)?, rule })
    }

    pub fn restore(&mut self) -> bool {
        self.frame.restore(R::ADAPTS) && self.rule.restore(self.frame.centre.columns)
    }
}

impl<T: Element, R: Rule<T>> Solver for Descent<T, R> {
    fn method(&self) -> Method {
        R::METHOD
    }

    fn columns(&self) -> usize {
        self.frame.centre.columns
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.frame.centre.totals.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        self.frame.learn(&mut self.rule, batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.frame.predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.frame.coefficients()
    }

    fn reset(&mut self) {
        self.frame.reset();
        self.rule.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.frame.start_from(slopes).map(|()| self.rule.reset())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        let now = self.columns();
        if columns != now {
            let rule = self.rule.widened(columns.max(now))?;
            *self = Self { frame: self.frame.widened(columns, R::ADAPTS)?, rule };
        }
        Ok(())
    }
}
