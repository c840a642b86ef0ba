//! New columns, chosen columns, and the rows of another model.

use super::FullKsgd;
use super::block::Block;
use super::fit::Fit;
use super::options::{MOST_COLUMNS, check_size};
use super::problem::{select, with_targets};
use super::solution::Cache;
use super::stop::Stop;
use crate::error::{check_growth, check_mergeable};
use crate::{Error, Result, Solver};

impl FullKsgd {
    pub(super) fn add_columns(&mut self, columns: usize) -> Result<()> {
        let new = self.columns()..columns;
        check_growth(new.start, columns)?;
        if new.is_empty() {
            return Ok(());
        }
        check_size(columns, self.targets(), self.settings.window)?;
        (self.cache, self.relay) = Default::default();
        self.fold_gram();
        let width = columns + self.targets();
        self.window.iter_mut().try_for_each(|window| window.ring.make_room(0, width))?;
        let tracked = self.fit.tracker.as_mut().map(|tracker| &mut tracker.factor);
        for factor in tracked.into_iter().chain([&mut self.fit.factor]) {
            factor.upper.make_room([columns, MOST_COLUMNS], width)?;
        }
        self.sparse.sums.iter_mut().try_for_each(|sums| sums.widen(width))?;
        self.fit.moments.table.extend(3, new.clone());
        self.fit.factor.extend(new.clone());
        match (&mut self.fit.tracker, self.settings.alpha) {
            (Some(tracker), crate::Alpha::Fixed(alpha)) => {
                tracker.factor.extend(new.clone());
                tracker.factor.pivots[new.clone()].fill(alpha);
            }
            (tracker, _) => *tracker = None,
        }
        self.settings.start.extend(self.settings.start.rows(), new.clone());
        self.waiting.insert_columns(new.clone());
        self.window.iter_mut().for_each(|window| window.insert_columns(new.clone()));
        self.reopen_stop();
        Ok(())
    }

    /// The trace has changed other than by a row, so the next row works it out afresh.
    pub(super) fn reopen_stop(&mut self) {
        self.stop = self.stop.as_ref().map(|stop| Stop::new(stop.limit));
    }

    /// The model that the same rows would have given with only these columns, in this order.
    /// `None` stands for a column of zeros.
    ///
    /// # Errors
    /// If there is no such column, or the result is past the limit on columns.
    pub fn select_columns(&self, sources: &[Option<usize>]) -> Result<Self> {
        let (columns, targets) = (sources.len(), self.targets());
        check_size(columns, targets, self.settings.window)?;
        sources.iter().flatten().try_for_each(|&column| self.check_column(column))?;
        let whole = self.whole_fit();
        let (settings, moments, factor) =
            select(&self.settings, &whole.moments, &whole.factor, sources);
        let sources = with_targets(&whole.factor, sources);
        let mut chosen = Self {
            settings,
            fit: Fit { rows: whole.rows, moments, factor, tracker: None },
            waiting: Block::new(columns + targets),
            gram: None,
            window: self.window.as_ref().map(|window| window.select(&sources)),
            stop: self.stop.clone(),
            run: Default::default(),
            relay: Default::default(),
            patience: Default::default(),
            sparse: Default::default(),
            cache: Cache::default(),
        };
        chosen.reopen_stop();
        Ok(chosen)
    }

    pub(super) fn check_column(&self, column: usize) -> Result<()> {
        if column < self.columns() {
            return Ok(());
        }
        Err(Error::Columns(format!("there is no column {} among {}", column + 1, self.columns())))
    }

    pub(super) fn add_model(&mut self, other: &Self) -> Result<()> {
        self.check_mergeable(other)?;
        if other.rows() == 0 {
            return Ok(());
        }
        [&*self, other].into_iter().try_for_each(|model| model.check_memory_to_read(1))?;
        self.cache.discard();
        self.settle();
        self.reopen_stop();
        self.fit.merge(&self.settings, other.whole_fit());
        Ok(())
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        if self.window.is_some() || other.window.is_some() {
            return Err(Error::Unsupported { method: "full", what: "merging rolling windows" });
        }
        let options = |model: &Self| {
            (model.fit.moments.centred, model.settings.alpha, model.settings.forgetting)
        };
        let shapes = [self, other].map(|model| (model.columns(), model.targets()));
        check_mergeable(shapes, options(self) == options(other))
    }
}
