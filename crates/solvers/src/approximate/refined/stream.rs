//! The first pass: the solver learns, and its predictions are watched.

use super::sorted::SortedSums;
use super::{Refined, WideSolver};
use crate::{Batch, Error, Result};

/// The order of the rows is judged after this many, and then after each [`RUN_ROWS`].
const FIRST_RUN_ROWS: u64 = 128;
const RUN_ROWS: u64 = 4096;
/// Targets with a lag-1 correlation above this are in order, and one pass may lose accuracy.
const ORDERED: f64 = 0.2;
/// Above this they are as good as sorted, and one pass may fail.
const SORTED: f64 = 0.5;
/// The sums of a sorted stream must hold this share of its rows, so they begin early or never.
const COVERAGE: f64 = 0.75;
const LATEST_START: u64 = 4 * RUN_ROWS;
/// Those sums take 36 numbers for each column: 1.2 GB at this width.
const MOST_SORTED_COLUMNS: usize = 1 << 22;

impl<S: WideSolver> Refined<S> {
    pub(super) fn is_ordered(&self) -> bool {
        self.validation.correlation().is_some_and(|correlation| correlation > ORDERED)
    }

    pub(super) fn may_be_ordered(&self) -> bool {
        self.validation.correlation().is_none_or(|correlation| correlation > ORDERED)
    }

    pub(super) fn learn_stream(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let (targets, mut done) = (self.solver.targets(), 0);
        batch.check_shape(self.solver.columns(), targets, predictions.as_deref())?;
        let mut outcome = Ok(());
        while done < batch.rows.len() && outcome.is_ok() {
            let seen = self.validation.rows;
            let due = if seen < FIRST_RUN_ROWS {
                FIRST_RUN_ROWS
            } else {
                (seen + 1).next_multiple_of(RUN_ROWS)
            };
            let count =
                ((due - seen) as usize).min(batch.rows.len() - done).min((1 << 16) / targets);
            let out =
                predictions.as_deref_mut().map(|out| &mut out[done * targets..][..count * targets]);
            outcome = self
                .learn_run(batch.slice(done..done + count), out)
                .map_err(|error| error.after_rows(done));
            done += count;
            if self.validation.rows == due {
                self.judge_order()?;
            }
        }
        if self.sorted.as_ref().is_some_and(|sums| sums.rows() >= self.correction_due) {
            self.correct()?;
        }
        outcome
    }

    fn learn_run(&mut self, run: Batch<'_>, mut out: Option<&mut [f64]>) -> Result<()> {
        let (targets, mut predictions) = (self.solver.targets(), std::mem::take(&mut self.scratch));
        predictions.resize(run.targets.len(), 0.0);
        let outcome = self.solver.learn_into(run, Some(&mut predictions));
        let kept = match outcome {
            Ok(()) => run.rows.len(),
            Err(Error::Row { row, .. }) => row,
            Err(_) => 0,
        };
        // A row's prediction is shrunk by what the rows before it have shown.
        let rows_at_once = if out.is_some() { 1 } else { kept.max(1) };
        for start in (0..kept).step_by(rows_at_once) {
            let span = start * targets..(start + rows_at_once) * targets;
            if let Some(out) = out.as_deref_mut() {
                out[span.clone()].copy_from_slice(&predictions[span.clone()]);
                self.shrink(&mut out[span.clone()]);
            }
            let weights = run.weights.map(|weights| &weights[start..]);
            self.validation.observe(&predictions[span.clone()], &run.targets[span], weights);
        }
        self.scratch = predictions;
        if kept > 0 {
            self.batch_fit = None;
            // The rows are learned by now, so only the sums can be given up.
            if self.sorted.as_mut().is_some_and(|sums| sums.gather(run.slice(0..kept)).is_err()) {
                self.drop_sorted_sums();
            }
        }
        outcome
    }

    /// Begins or gives up the sums that a sorted stream needs.
    fn judge_order(&mut self) -> Result<()> {
        let may_be_sorted =
            self.validation.correlation().is_none_or(|correlation| correlation > SORTED);
        let is_early =
            self.solver.rows() <= LATEST_START && self.solver.columns() <= MOST_SORTED_COLUMNS;
        if !self.may_be_ordered() {
            self.drop_sorted_sums();
        } else if may_be_sorted
            && is_early
            && self.sorted.is_none()
            && self.is_scaled
            && !self.will_be_replayed
        {
            self.sorted =
                Some(SortedSums::new(&self.solver.model()?, self.solver.settings().fit_intercept));
        }
        Ok(())
    }

    pub(super) fn grow_sorted_sums(&mut self) {
        match &mut self.sorted {
            Some(sums) if self.solver.columns() <= MOST_SORTED_COLUMNS => {
                sums.grow(self.solver.columns())
            }
            _ => self.drop_sorted_sums(),
        }
    }

    pub(super) fn drop_sorted_sums(&mut self) {
        (self.sorted, self.correction, self.correction_due) = (None, None, 0);
    }

    /// It takes O(p), so it is next due when the rows have grown by 3% and have paid for it.
    pub(super) fn correct(&mut self) -> Result<()> {
        let Some(sums) = &self.sorted else { return Ok(()) };
        let is_sorted =
            self.validation.correlation().is_some_and(|correlation| correlation > SORTED);
        self.correction = None;
        if is_sorted && sums.rows() as f64 >= COVERAGE * self.solver.rows() as f64 {
            self.correction =
                sums.correction(&self.solver.model()?, &self.solver.prior_precisions())?;
            self.correction_due =
                sums.rows() + (sums.rows() / 32).max(self.solver.columns() as u64 / 128);
        }
        Ok(())
    }
}
