//! New columns, chosen columns, and the rows of another model.

use super::FullKsgd;
use super::options::check_size;
use super::solution::Cache;
use crate::error::{check_growth, check_mergeable};
use crate::exact::{Accumulator, Stop, Sums, with_targets};
use crate::penalty::{Penalty, RunningRidge};
use crate::{Error, Result, Solver};

impl FullKsgd {
    pub(super) fn add_columns(&mut self, columns: usize) -> Result<()> {
        let (new, width) = (self.columns()..columns, columns.saturating_add(self.targets()));
        check_growth(new.start, columns)?;
        if new.is_empty() {
            return Ok(());
        }
        check_size(columns, self.targets(), self.window_size())?;
        self.cache = Cache::default();
        self.window.iter_mut().try_for_each(|(window, _)| window.reserve(0, width))?;
        self.reserve(columns)?;
        self.validation.halves.iter_mut().try_for_each(|halves| halves.widen(columns))?;
        self.sums.widen(columns)?;
        self.ridge.extend(&self.penalty, new.clone());
        self.penalty.start.extend(new.clone());
        if let Some((window, rolling)) = &mut self.window {
            window.extend(new.clone());
            rolling.extend(new);
        }
        self.reopen_stop();
        self.start_halves();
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
        self.check_sources(sources)?;
        let mut chosen = match self.validation.halves.as_ref().filter(|_| !sources.is_empty()) {
            Some(halves) => {
                let empty = Sums::new(sources.len(), self.targets(), self.sums.is_centred());
                let mut chosen = self.around(empty, sources);
                chosen.validation.halves = Some(halves.select(sources).into());
                chosen.validation.fall_behind();
                chosen
            }
            None => self.without_halves(sources),
        };
        chosen.validation.is_on = self.validation.is_on;
        chosen.start_halves();
        Ok(chosen)
    }

    fn check_sources(&self, sources: &[Option<usize>]) -> Result<()> {
        check_size(sources.len(), self.targets(), self.window_size())?;
        sources.iter().flatten().try_for_each(|&column| self.check_column(column))
    }

    /// [`select_columns`](Self::select_columns) of checked columns, with no validation.
    pub(super) fn without_halves(&self, sources: &[Option<usize>]) -> Self {
        self.around(self.all_sums().select(&self.sums.settings, sources), sources)
    }

    /// A model like this one, of `sums` that have the chosen columns.
    fn around(&self, sums: Sums, sources: &[Option<usize>]) -> Self {
        let chosen = Self::from_parts(
            Accumulator::new(sums, self.sums.settings),
            Penalty { start: self.penalty.start.select(sources), ..self.penalty },
            self.window
                .as_ref()
                .map(|(window, _)| window.select(&with_targets(&self.all_sums().factor, sources))),
            self.stop.as_ref().map(|stop| Stop::new(stop.limit)),
        );
        Self { log_weights: self.log_weights, ..chosen }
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
        self.ridge = RunningRidge::default();
        self.log_weights.merge(other.log_weights);
        self.reopen_stop();
        let settings = self.sums.settings;
        match (&mut self.validation.halves, &other.validation.halves) {
            (Some(ours), Some(theirs)) => ours.merge(theirs)?,
            (Some(ours), None) => ours.merge_undivided(&other.unsolved_sums()),
            (None, _) => self.sums.flush().merge(&settings, &other.unsolved_sums()),
        }
        self.validation.fall_behind();
        Ok(())
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        if self.window.is_some() || other.window.is_some() {
            return Err(Error::Unsupported { method: "full", what: "merging rolling windows" });
        }
        let options = |it: &Self| {
            (
                it.sums.is_centred(),
                it.penalty.alpha,
                it.penalty.is_standardised(),
                it.sums.settings.forgetting,
            )
        };
        let shapes = [self, other].map(|model| (model.columns(), model.targets()));
        check_mergeable(shapes, options(self) == options(other))
    }
}
