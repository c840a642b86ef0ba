//! The ways in for rows: in blocks, dense or sparse, and one at a time.

use std::borrow::Cow;
use std::ops::Range;

use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS, RUN_ROWS};

use super::FullKsgd;
use super::block::ahead;
use super::fit::{Fit, is_surely_safe};
use super::relay::Blocks;
use super::sparse::FEWEST_COLUMNS;
use crate::{Batch, Result, SparseRows};

/// Fewer waiting rows than this are quicker to rotate in than to reflect.
const FEWEST_REFLECTED: usize = 32;

impl FullKsgd {
    /// How many rows that need no prediction can wait for a block to fill, if any can.
    #[inline]
    pub(super) fn block_rows(&self) -> Option<usize> {
        self.settings.block_rows().filter(|_| self.window.is_none() && self.stop.is_none())
    }

    /// Blocks end whenever `size` rows have waited, so the result does not depend on the batches.
    #[inline]
    pub(super) fn learn_in_blocks(&mut self, batch: Batch<'_>, size: usize) -> Result<()> {
        let rows = batch.rows.len();
        let mut next =
            if self.waiting.len() == 0 && rows >= size { self.add_products(batch) } else { 0 };
        while next < rows {
            let piece = next..rows.min(next + size - self.waiting.len());
            next = piece.end;
            self.wait(batch, piece)?;
            if self.waiting.len() == size {
                next += self.add_products(batch.slice(next..rows));
            }
            if self.waiting.len() == size {
                self.reflect_waiting(batch, next);
            }
        }
        Ok(())
    }

    pub(super) fn can_queue(&self) -> bool {
        self.fit.factor.columns() >= FEWEST_COLUMNS
            && !self.settings.forgets()
            && self.block_rows().is_some()
    }

    /// Checks the sparse rows of `batch`, and keeps them as they are until a block is full.
    pub(super) fn queue(&mut self, batch: Batch<'_>, rows: SparseRows<'_>) -> Result<()> {
        for row in 0..batch.rows.len() {
            let (targets, weight) = batch.labels::<f64>(row, self.fit.factor.targets())?;
            let entries = rows.checked_row(row, self.fit.factor.columns())?;
            // Entries of one column add up, so only their sum bounds the row.
            let size: f64 = entries.1.iter().map(|value| value.abs()).sum();
            if !is_surely_safe(size * size, weight) {
                self.fit.read(&self.settings, &batch, row, self.run.slot())?;
            }
            if weight > 0.0 {
                self.sparse.queue.push(entries, targets, weight);
            }
            if self.sparse.queue.len() == BLOCK_ROWS {
                self.flush_queue()?;
            }
        }
        Ok(())
    }

    /// Passes the queued rows on: to the sparse sums, or else to the blocks.
    #[inline]
    pub(super) fn flush_queue(&mut self) -> Result<()> {
        if self.sparse.queue.len() == 0 {
            return Ok(());
        }
        let were_open = self.sparse.sums.is_some();
        if self.sparse.try_add(&self.settings, &self.fit) {
            self.cache.discard();
            if !were_open {
                // Or every read would fold the rows of the trial again.
                self.fold_gram();
            }
            return Ok(());
        }
        let mut queue = std::mem::take(&mut self.sparse.queue);
        let result = self.learn_in_blocks(queue.batch(), BLOCK_ROWS);
        queue.clear();
        self.sparse.queue = queue;
        result
    }

    /// A window only stores such rows. Its fit catches up when it is needed.
    pub(super) fn store_in_window(&mut self, batch: Batch<'_>) -> Result<()> {
        let rows = batch.rows.len();
        for first in (0..rows).step_by(BLOCK_ROWS) {
            let checked = self.wait(batch, first..rows.min(first + BLOCK_ROWS));
            self.window.iter_mut().for_each(|window| window.ring.take_all(&mut self.waiting));
            checked?;
        }
        Ok(())
    }

    /// Checks these rows, and adds those that have a weight to the waiting ones.
    #[inline]
    fn wait(&mut self, batch: Batch<'_>, rows: Range<usize>) -> Result<()> {
        let part =
            || if rows.len() == batch.rows.len() { batch } else { batch.slice(rows.clone()) };
        let columns = self.fit.factor.columns();
        if rows.len() == 1 || !self.waiting.try_append(self.settings.level, part(), columns) {
            for row in rows {
                let weight = self.fit.read(&self.settings, &batch, row, self.run.slot())?;
                if weight > 0.0 {
                    self.waiting.push(self.run.slot(), weight);
                }
            }
        }
        Ok(())
    }

    /// Offers the sums of products any waiting block and then the whole blocks of `batch`. Returns
    /// how many of its rows they took.
    fn add_products(&mut self, batch: Batch<'_>) -> usize {
        let Self { settings, fit, gram: Some(gram), waiting, relay, cache, .. } = self else {
            return 0;
        };
        let blocks = Blocks { waiting: (waiting.len() > 0).then_some(waiting), batch };
        let added = relay.run((settings, &fit.moments), gram, blocks) * BLOCK_ROWS;
        if added == 0 {
            return 0;
        }
        cache.discard();
        fit.rows += added as u64;
        let taken = added - waiting.len();
        waiting.clear();
        taken
    }

    /// `next` is the first row of `batch` that is still to come.
    fn reflect_waiting(&mut self, batch: Batch<'_>, next: usize) {
        self.cache.discard();
        if let Some(gram) = &self.gram {
            self.patience.judge(gram.rows(&self.fit), self.fit.factor.columns());
        }
        self.fold_gram();
        let Self { settings, fit, waiting, run, .. } = self;
        fit.rows += waiting.len() as u64;
        fit.absorb(settings, waiting, run, ahead(batch.rows, next));
        self.gram = self.patience.open(settings, fit, run.slot());
    }

    /// A copy of the fit with the sums of products folded in, but not the rows that wait.
    pub(super) fn folded_fit(&self) -> Fit {
        let Self { settings, fit, gram, sparse, .. } = self;
        let folded = match gram.as_ref().filter(|gram| gram.rows(fit) > 0) {
            Some(gram) => Cow::Owned(gram.clone().into_fit(settings, fit)),
            None => Cow::Borrowed(fit),
        };
        match &sparse.sums {
            Some(sums) => sums.fit_after(settings, &folded),
            None => folded.into_owned(),
        }
    }

    pub(super) fn fold_gram(&mut self) {
        if let Some(gram) = self.gram.take().filter(|gram| gram.rows(&self.fit) > 0) {
            self.fit = gram.into_fit(&self.settings, &self.fit);
        }
    }

    /// Whether the fit holds every row.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.gram.is_none()
            && self.waiting.len() == 0
            && self.sparse.rows() == 0
            && self.window.as_ref().is_none_or(|window| window.ring.count() == self.fit.rows)
    }

    /// Brings every row into the fit.
    #[inline]
    pub(super) fn settle(&mut self) {
        if self.is_settled() {
            return;
        }
        self.cache.discard();
        self.fold_gram();
        let Self { settings, fit, waiting, sparse, window, run, .. } = self;
        run.size_for(&fit.factor);
        if let Some(window) = window {
            return window.ring.catch_up(settings, (fit, &mut window.wear), run, waiting);
        }
        if let Some(sums) = sparse.close() {
            *fit = sums.fit_after(settings, fit);
        }
        if waiting.len() >= FEWEST_REFLECTED && fit.tracker.is_none() {
            fit.rows += waiting.len() as u64;
            fit.absorb(settings, waiting, run, Ahead::default());
        }
        fit.replay(settings, (waiting, &sparse.queue), 0, run);
        waiting.clear();
        sparse.queue.clear();
    }

    pub(super) fn learn_by_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        self.settle();
        let (rows, targets) = (batch.rows.len(), self.fit.factor.targets());
        let mut next = 0;
        while next < rows {
            self.fit.begin_run(&self.settings, predictions.is_some());
            let is_single = self.stage_run(&batch, next)?;
            let count = self.fit.commit(&self.settings, &mut self.run);
            if let Some(predictions) = &mut predictions {
                self.write_predictions(&mut predictions[next * targets..][..count * targets]);
            }
            if is_single {
                self.after_row();
            }
            next += count;
        }
        Ok(())
    }

    /// A row that is safe to learn can still have a prediction past the range of `f64`, if the
    /// columns' sizes lie some 150 digits apart. The target's mean stands in for it.
    #[inline]
    fn write_predictions(&self, slots: &mut [f64]) {
        let Fit { moments, factor, .. } = &self.fit;
        for (index, (slot, &value)) in slots.iter_mut().zip(&self.run.predictions).enumerate() {
            let mean = || moments.origin()[factor.columns() + index % factor.targets()];
            *slot = if value.is_finite() { value } else { mean() };
        }
    }

    /// Stages rows from `first` on. Returns whether the run is one row that a window or the stop
    /// rule has yet to act on.
    #[inline]
    fn stage_run(&mut self, batch: &Batch<'_>, first: usize) -> Result<bool> {
        let Self { settings, fit, window, stop, run, .. } = self;
        let singly = window.is_some() || stop.is_some();
        let most = if singly { 1 } else { RUN_ROWS - fit.rows as usize % RUN_ROWS };
        // All are copied before the first is centred, which would otherwise wait for its stores.
        let (mut weights, mut count) = ([0.0; RUN_ROWS], 0);
        for row in first..batch.rows.len().min(first + most) {
            match fit.read(settings, batch, row, run.later_slot(count)) {
                Ok(weight) => weights[count] = weight,
                Err(error) if count == 0 => return Err(error),
                // The next run starts with this row.
                Err(_) => break,
            }
            count += 1;
        }
        for &(mut weight) in &weights[..count] {
            if stop.as_ref().is_some_and(|stop| stop.reached) {
                weight = 0.0;
            }
            if let (Some(window), true) = (&mut *window, weight > 0.0) {
                window.ring.next_slot(weight).copy_from_slice(run.slot());
            }
            let centred = fit.stage(settings, run, weight);
            if weight > 0.0 && singly {
                stop.iter_mut().for_each(|stop| stop.observe(settings, fit, run, centred));
                return Ok(true);
            }
            if fit.is_due(run) {
                break;
            }
        }
        Ok(false)
    }

    fn after_row(&mut self) {
        if let Some(window) = &mut self.window {
            let fit = (&mut self.fit, &mut window.wear);
            window.ring.slide(&self.settings, fit, &mut self.run, &mut self.waiting);
        }
        if let Some(stop) = &mut self.stop {
            stop.decide(&self.settings, &self.fit);
        }
    }
}
