//! Everything that must happen before rows can go straight to a solver: building it, widening it,
//! and replacing `full` when the stream outgrows it.

use std::sync::OnceLock;

use super::prefix::Prefix;
use super::tracker::Tracker;
use super::{Regression, auto, padded};
use crate::Naming;
use crate::design::columns::{Columns, check_count};
use crate::method::Engine;
use crate::rows::is_safe;
use crate::{Batch, Error, Method, Result, Rows, Solver};

impl Regression {
    #[inline(never)]
    pub(super) fn prepare_and_learn(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let columns = self.width_for(batch.rows);
        batch.check_shape(columns, self.targets(), predictions.as_deref())?;
        if batch.rows.is_empty() {
            return Ok(());
        }
        if self.state.learned_width != Some(columns) || self.state.prefix.is_some() {
            // A batch of which nothing is kept must not widen the model or change its method.
            batch.labels::<f64>(0, self.targets())?;
            check_features(batch.rows, 0, columns)?;
        }
        if !self.is_fresh() {
            return self.widen_and_learn(batch, predictions);
        }
        let before = self.columns();
        let result =
            self.begin(batch.rows, columns).and_then(|()| self.widen_and_learn(batch, predictions));
        if !matches!(result, Ok(()) | Err(Error::Row { row: 1.., .. })) {
            let start = std::mem::take(&mut self.state.start);
            self.reset();
            self.state.start = start;
            self.state.columns.truncate(before);
        }
        result
    }

    /// Lets the first rows decide the width and the kind of solver.
    fn begin(&mut self, rows: Rows<'_>, columns: usize) -> Result<()> {
        let sparse = matches!(rows, Rows::Sparse(_));
        check_count(columns)?;
        if columns != self.columns() {
            self.state.columns = Columns::Positions(columns);
        }
        let method = auto::choose(&self.options, columns, sparse);
        let may_outgrow = (self.options.method, method) == (Method::Auto, Method::Full)
            && (self.naming() != Naming::Positions || columns == 0);
        if sparse && may_outgrow && auto::resolve(&self.options, Method::Reduced, true).is_ok() {
            (self.state.prefix, self.solver) = (Some(Prefix::new()), OnceLock::new());
        } else {
            self.solver = self.build(method, columns, sparse, &mut Tracker::default())?.into();
        }
        (self.state.learned_width, self.state.sparse) = (Some(columns), sparse);
        Ok(())
    }

    fn widen_and_learn(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        let columns = self.columns();
        let sparse = matches!(batch.rows, Rows::Sparse(_));
        let mut method = self.method_for(sparse);
        let prefix = self.state.prefix.as_ref().filter(|_| method == Method::Full);
        let growth = prefix.and_then(|prefix| prefix.admit(batch, columns));
        let is_trying = self.method() == Method::Reduced;
        if growth.is_some() && prefix.is_some_and(|prefix| prefix.looks_wide(columns, is_trying)) {
            method = Method::Reduced;
        }
        // While nobody reads a result, the prefix waits: `full` may never have to learn it.
        if growth.is_none() || self.solver.get().is_some() || predictions.is_some() {
            self.widen(method, sparse)?;
        }
        self.state.learned_width = Some(columns);
        let result = match self.solver.get_mut() {
            None => Ok(()),
            Some(solver) if self.state.pass > 0 => solver.learn_into(batch, predictions),
            Some(solver) => self.state.tracker.learn(solver.as_mut(), batch, predictions),
        };
        match (&mut self.state.prefix, growth, &result) {
            (_, _, Err(Error::Row { row: 0, .. })) => {}
            (Some(prefix), Some(growth), Ok(())) => prefix.push(batch, growth),
            _ => self.drop_prefix(),
        }
        result
    }

    /// Brings the solver up to date, and ends `auto`'s wait for the width.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.settle_for(self.state.sparse)
    }

    /// `sparse` picks the method that follows `full`, if one must.
    pub(super) fn settle_for(&mut self, sparse: bool) -> Result<()> {
        self.widen(self.method_for(sparse), sparse)?;
        self.drop_prefix();
        Ok(())
    }

    fn drop_prefix(&mut self) {
        (self.state.prefix, self.state.start) = (None, Vec::new());
        self.is_direct = self.state.pass == 0;
    }

    /// The method for the model's present width. Once settled, only `full` is ever replaced.
    fn method_for(&self, sparse: bool) -> Method {
        match self.method() {
            Method::Auto | Method::Full => auto::choose(&self.options, self.columns(), sparse),
            _ if self.state.prefix.is_some() => auto::choose(&self.options, self.columns(), sparse),
            settled => settled,
        }
    }

    /// Makes the solver one of `method`, as wide as the model.
    fn widen(&mut self, method: Method, sparse: bool) -> Result<()> {
        let columns = self.columns();
        match self.solver.get_mut() {
            None => {
                let mut tracker = self.state.tracker.clone();
                self.solver = self.build(method, columns, sparse, &mut tracker)?.into();
                self.state.tracker = tracker;
            }
            Some(solver) if solver.method() != method => {
                let (rows, next) = (self.rows(), self.successor(method, columns, sparse)?);
                self.state.row_correction = rows.wrapping_sub(next.rows());
                self.solver = next.into();
            }
            Some(solver) if solver.columns() < columns => {
                if columns > self.reserved && self.state.columns.naming() != Naming::Positions {
                    self.reserved = columns + columns / 4;
                    // Only a hint: it fails near a limit that `columns` may still be within.
                    let _ = solver.reserve(self.reserved);
                }
                solver.grow(columns)?;
            }
            Some(_) => {}
        }
        self.state.learned_width = Some(columns);
        if auto::choose(&self.options, columns, sparse) != Method::Full {
            self.drop_prefix();
        }
        Ok(())
    }

    /// What `auto` has learned so far, as a solver of another method.
    pub(super) fn successor(
        &self,
        method: Method,
        columns: usize,
        sparse: bool,
    ) -> Result<Box<dyn Engine>> {
        match (&self.state.prefix, self.solver.get().and_then(|solver| solver.downcast())) {
            (None, Some(full)) => auto::take_over(&self.options, full, method, columns),
            _ => self.build(method, columns, sparse, &mut Tracker::default()),
        }
    }

    /// The solver, built now if no result was needed so far.
    pub(super) fn engine(&self) -> Result<&dyn Engine> {
        if let Some(solver) = self.solver.get() {
            return Ok(solver.as_ref());
        }
        // Before any row, only the columns that have a starting slope matter.
        let columns = self.state.learned_width.unwrap_or(self.state.start.len() / self.targets());
        let method = auto::choose(&self.options, columns, true);
        let solver = self.build(method, columns, true, &mut Tracker::default())?;
        Ok(self.solver.get_or_init(|| solver).as_ref())
    }

    /// A new solver that has learned the prefix.
    fn build(
        &self,
        method: Method,
        columns: usize,
        sparse: bool,
        tracker: &mut Tracker,
    ) -> Result<Box<dyn Engine>> {
        let mut solver = auto::build(&self.options, method, columns, self.targets(), sparse)?;
        if !self.state.start.is_empty() {
            solver.start_from(&padded(self.state.start.clone(), self.targets(), columns))?;
        }
        if let Some(batch) = self.state.prefix.as_ref().and_then(Prefix::batch) {
            tracker.learn(solver.as_mut(), batch, None)?;
        }
        Ok(solver)
    }
}

/// Checks that the features of one row are in range and not too large for any method.
pub(super) fn check_features(rows: Rows<'_>, row: usize, columns: usize) -> Result<()> {
    let squares: f64 = match rows {
        Rows::F64(matrix) => matrix.row(row).iter().map(|x| x * x).sum(),
        Rows::F32(matrix) => matrix.row(row).iter().map(|&x| f64::from(x).powi(2)).sum(),
        Rows::Sparse(sparse) => sparse.checked_row(row, columns)?.1.iter().map(|x| x * x).sum(),
    };
    if is_safe::<f64>(squares) { Ok(()) } else { Err(rows.blame(row)) }
}
