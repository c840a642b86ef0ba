//! New columns, chosen columns, and the rows of another model.

use super::FullKsgd;
use super::block::Block;
use super::fit::Fit;
use super::options::check_size;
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
        self.cache = Cache::default();
        self.fold_gram();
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
            residuals: Vec::new(),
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
        self.cache.discard();
        self.settle();
        self.reopen_stop();
        let (Self { settings, fit, run, .. }, other) = (self, other.whole_fit());
        if settings.forgets() {
            let decay = settings.forgetting.powf(other.rows as f64);
            fit.moments.decay(settings.level, decay);
            fit.factor.decay(decay);
        }
        run.size_for(&fit.factor);
        let (gaps, mut floors) = (run.slot(), fit.factor.blank_row());
        let weight = fit.moments.merge(&other.moments, gaps);
        fit.moments.write_floors(settings.tolerance(), &mut floors);
        fit.factor.drop_faded(settings, &floors, &mut vec![0.0; floors.len()]);
        fit.factor.absorb_factor(settings, (&other.factor, None), &floors);
        fit.factor.add_row(settings.level, gaps, &floors, weight);
        fit.rows += other.rows;
        fit.tracker = None;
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
