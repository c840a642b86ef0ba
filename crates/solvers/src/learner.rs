//! What a [`Regression`](crate::Regression) needs of whatever learns its rows.

use std::any::Any;
use std::borrow::Cow;

use crate::inference::Scored;
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Covariance, Error, Interval, LinearModel, Options, PenaltyPath, Result, Rows, Solver,
    Statistics,
};

/// What is known about the rows that a learner is about to get.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub columns: usize,
    pub targets: usize,
    pub sparse: bool,
    /// Whether the columns have names or ids, so that later rows may bring more.
    pub may_grow: bool,
    /// Whether the rows will be given again if [`Learner::end_pass`] asks.
    pub replayable: bool,
}

impl Shape {
    /// A stream of dense rows that has all its columns.
    pub fn dense(columns: usize, targets: usize) -> Self {
        Self { columns, targets, sparse: false, may_grow: false, replayable: false }
    }
}

/// The columns of one factor's levels, of which a row has at most one.
#[derive(Clone, Debug)]
pub(crate) struct Indicators<'a> {
    pub name: &'a str,
    /// Whether the option `absorb` names it.
    pub is_absorbed: bool,
    /// A level that has no column has `u32::MAX`.
    pub columns: Cow<'a, [u32]>,
}

/// What a learner says at the end of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    /// It needs the same rows once more. Until it is done, a merge adds only what the pass under
    /// way has gathered, so that copies can share the rows among them.
    Again,
    Done,
}

/// A [`Solver`] that can be chosen by name, widened, merged by column name and saved.
pub(crate) trait Learner: Solver + Any {
    /// `options` ask for nothing that the table of learners does not list for this type.
    fn build(shape: Shape, options: &Options) -> Result<Self>
    where
        Self: Sized;

    /// The error that learning the batch would give for a bad value. Nothing changes.
    fn check(&self, batch: Batch<'_>) -> Result<()> {
        batch.check_values::<f64>(self.columns(), self.targets())
    }

    /// The current fit.
    fn model(&self) -> Result<LinearModel> {
        self.coefficients().try_into()
    }

    /// Predicts rows that come between rows which were predicted as they were learned. It may use
    /// the penalty that those were predicted with, in place of choosing one anew.
    fn predict_next(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.predict_into(rows, predictions)
    }

    /// Whether it solves for the slopes when they are read, in place of updating them with each
    /// row. Predicting rows as they are learned then costs more than learning them.
    fn solves_on_read(&self) -> bool {
        false
    }

    /// Whether the rows that it has learned so far let it predict the next ones at no great cost.
    fn can_measure_error(&self) -> bool {
        true
    }

    /// Says which columns of `shape` are the levels of factors. It comes before each
    /// [`widen`](Self::widen), and a learner that absorbs levels takes the new columns at once.
    fn note_factors(
        &mut self,
        shape: Shape,
        factors: &[Indicators<'_>],
        options: &Options,
    ) -> Result<()> {
        let _ = (shape, factors, options);
        Ok(())
    }

    /// Whether a column is a level of an absorbed factor, which has no line in a table.
    fn absorbs(&self, column: usize) -> bool {
        let _ = column;
        false
    }

    /// How many such columns there are.
    fn absorbed_columns(&self) -> usize {
        0
    }

    /// Makes it ready for rows of this shape, which is at least as wide as it is.
    fn widen(&mut self, shape: Shape, options: &Options) -> Result<()> {
        let _ = options;
        if shape.columns > self.columns() { self.grow(shape.columns) } else { Ok(()) }
    }

    /// A copy with `columns` columns, in which column `j` has become column `positions[j]` and
    /// the others have been 0 so far.
    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self>
    where
        Self: Sized,
    {
        let _ = (columns, positions);
        Err(self.unsupported("merging"))
    }

    /// Says that the rows have ended.
    fn end_pass(&mut self) -> Result<Pass> {
        Ok(Pass::Done)
    }

    /// Whether [`end_pass`](Self::end_pass) is already known to ask for the rows again.
    fn needs_replay(&self) -> bool {
        false
    }

    /// Changes how many threads it may use, if it uses any.
    fn set_threads(&mut self, threads: Threads) {
        let _ = threads;
    }

    /// Writes, for each target, its intercept and then its slopes.
    fn write_coefficients(&self, out: &mut [f64]) -> Result<()> {
        let fit = self.coefficients();
        for (target, out) in out.chunks_mut(1 + self.columns()).enumerate() {
            out[0] = fit.intercepts[target];
            out[1..].copy_from_slice(fit.slopes_of(target));
        }
        Ok(())
    }

    /// What a reader of the summary should know about how the fit came about.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    /// Each target's regression table, without the `redundant` columns if the fit predicts the
    /// same without them.
    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        let _ = (redundant, level);
        Err(self.unsupported("statistics"))
    }

    /// What the covariance of an exact fit is worked out from.
    fn scored(&self) -> Option<&dyn Scored> {
        None
    }

    /// The covariance of the terms of one of the [`tables`](Self::tables), if they have errors.
    fn covariance(&self, redundant: &[usize], target: usize) -> Result<Option<Covariance>> {
        let table = self.tables(redundant, 0.95)?.swap_remove(target);
        let Some(fit) = self.scored().filter(|_| table.se.is_some()) else { return Ok(None) };
        let (_, bread) = fit.information(target)?.bread_of(&table);
        Ok(Some(Covariance::scaled_to(&table, bread.inverse().as_ref())))
    }

    /// Predictions with their uncertainty.
    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        let _ = (rows, level);
        Err(self.unsupported("intervals"))
    }

    /// The fits of one target at these penalties, or at its own choice of them.
    fn penalty_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<PenaltyPath> {
        let _ = (target, alphas);
        Err(self.unsupported("a path of penalties"))
    }

    /// Becomes the fit of the same rows under the penalty of `options`.
    fn set_penalty(&mut self, options: &Options) -> Result<()> {
        let _ = options;
        Err(self.unsupported("changing the penalty"))
    }

    /// Says which columns, in order, the option `unpenalized` names.
    fn exempt(&mut self, columns: Vec<usize>) {
        let _ = columns;
    }

    /// Writes the method's mathematics and the settings in force, with all pending work folded in.
    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>);

    /// Reads a [`snapshot`](Self::snapshot), and checks it so that no later call can panic or
    /// allocate out of proportion to the file.
    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self>
    where
        Self: Sized;

    /// The refusal to do `what`.
    fn unsupported(&self, what: &'static str) -> Error {
        Error::Unsupported { method: self.method().name(), what }
    }
}
