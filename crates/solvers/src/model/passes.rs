//! Going over the same rows several times.

use super::Regression;
use crate::learner::Pass;
use crate::{Batch, Method, Result, Solver};

/// How far a model has come.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Progress {
    /// How many passes of this fit have ended.
    pub pass: usize,
    /// Whether the rows will be given again if the model asks.
    pub is_fit: bool,
    /// Whether the learner itself has asked for this pass.
    pub is_replay: bool,
    /// Whether the rows were sparse when the method was last open to choice.
    pub sparse: bool,
    /// In a later pass: how many rows the first one had.
    first_pass_rows: u64,
    /// Otherwise: what to add to the learner's count of rows, so that each row counts once.
    row_offset: i64,
}

impl Progress {
    /// How many different rows there are, if the learner has counted so many.
    pub fn rows(&self, counted: u64) -> u64 {
        if self.pass > 0 {
            self.first_pass_rows
        } else {
            counted.saturating_add_signed(self.row_offset)
        }
    }

    pub fn set_rows(&mut self, rows: u64, counted: u64) {
        (self.first_pass_rows, self.row_offset) = (rows, rows.wrapping_sub(counted).cast_signed());
    }
}

impl Regression {
    /// How many times the options ask for the rows. It falls to 1 once `auto` has chosen `full`,
    /// which is exact after one pass. [`end_pass`](Self::end_pass) has the last word.
    pub fn passes(&self) -> usize {
        match self.method() {
            Method::Full => 1,
            method => self.options.passes.unwrap_or(method.default_passes()),
        }
    }

    /// Promises that the rows which follow will be given again, in the same order, for as long as
    /// [`end_pass`](Self::end_pass) asks. The model may then choose a way that needs them again.
    pub fn begin_fit(&mut self) {
        (self.progress.is_fit, self.is_direct) = (true, false);
    }

    /// Whether [`end_pass`](Self::end_pass) is already known to ask for the rows again.
    pub fn needs_replay(&self) -> bool {
        self.progress.pass.saturating_add(1) < self.passes()
            || self.learner.as_ref().is_some_and(|learner| learner.needs_replay())
    }

    /// Says that the rows have ended, and returns whether they must all be given again.
    ///
    /// # Errors
    /// If the model has grown past its method's limit, or no row had a formula's reference level.
    pub fn end_pass(&mut self) -> Result<bool> {
        self.check_exempt_names()?;
        if !self.stopped() {
            self.design.check_references()?;
        }
        self.prepare()?;
        let rows = self.rows();
        let asked = self.learner.as_mut().map(|learner| learner.end_pass()).transpose()?;
        match asked {
            Some(Pass::Again) => self.count_pass(rows, true),
            Some(Pass::Done) if !self.progress.is_replay && self.needs_replay() => {
                self.repeat_rows()?
            }
            _ => {
                self.progress = Progress { sparse: self.progress.sparse, ..Progress::default() };
                self.progress.set_rows(rows, self.learner.as_ref().map_or(0, |x| x.rows()));
                self.is_direct = false;
                #[cfg(feature = "save")]
                drop(std::mem::take(&mut self.cache));
            }
        }
        Ok(self.progress.pass > 0)
    }

    /// Learns rows that are all in memory, in as many passes as it takes.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into).
    pub fn fit(&mut self, batch: Batch<'_>) -> Result<()> {
        self.begin_fit();
        loop {
            if let Err(error) = self.learn_into(batch, None) {
                (self.progress.is_fit, self.is_direct) = (self.progress.pass > 0, false);
                return Err(error);
            }
            if !self.end_pass()? {
                return Ok(());
            }
        }
    }

    /// Tells the learner that the rows which follow are those that it has learned.
    pub(super) fn repeat_rows(&mut self) -> Result<()> {
        self.prepare()?;
        let rows = self.rows();
        let Some(learner) = &mut self.learner else { return Ok(()) };
        learner.next_pass().map(|()| self.count_pass(rows, false))
    }

    fn count_pass(&mut self, rows: u64, is_replay: bool) {
        let pass = self.progress.pass.saturating_add(1);
        self.progress = Progress { pass, is_replay, first_pass_rows: rows, ..self.progress };
        self.is_direct = false;
    }
}
