//! The two ways in for rows: blocks, and one at a time.

use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS};

use super::FullKsgd;
use super::fit::Fit;
use super::gram::Gram;
use crate::{Batch, Result, Rows};

/// A block is fetched ahead only if it leaves the L2 cache room for the one being worked on.
const MOST_BYTES_AHEAD: usize = 400 << 10;

impl FullKsgd {
    /// Whether rows that need no prediction can wait for a block to fill.
    pub(super) fn can_block(&self) -> bool {
        !self.settings.forgets() && self.window.is_none() && self.stop.is_none()
    }

    /// Blocks end at every 256th waiting row, so the result does not depend on the batches.
    pub(super) fn learn_in_blocks(&mut self, batch: Batch<'_>) -> Result<()> {
        let (rows, columns) = (batch.rows.len(), self.fit.factor.columns());
        let mut next = 0;
        while next < rows {
            let piece = next..rows.min(next + self.waiting.room());
            next = piece.end;
            let part = if piece.len() == rows { batch } else { batch.slice(piece.clone()) };
            if !self.waiting.try_append(self.settings.level, part, columns) {
                for row in piece {
                    let weight = self.fit.read(&self.settings, &batch, row, &mut self.run)?;
                    if weight > 0.0 {
                        self.waiting.push(self.run.slot(), weight);
                    }
                }
            }
            if self.waiting.room() == 0 {
                self.add_block(ahead(batch.rows, next));
            }
        }
        Ok(())
    }

    fn add_block(&mut self, ahead: Ahead) {
        self.cache.discard();
        let Self { settings, fit, gram, waiting, residuals, run, .. } = self;
        let scratch = run.slot();
        fit.rows += waiting.len() as u64;
        fit.tracker = None;
        fit.moments.add_block(settings.level, waiting, scratch);
        if let Some(gram) = gram {
            residuals.resize(fit.factor.targets() * BLOCK_ROWS, 0.0);
            if gram.try_add(settings, waiting, (scratch, residuals), ahead) {
                return;
            }
        }
        if let Some(gram) = gram.take().filter(|gram| !gram.is_empty()) {
            fit.factor = gram.into_factor(settings, &fit.factor);
        }
        fit.moments.write_floors(settings.tolerance(), scratch);
        fit.factor.absorb(settings, waiting, scratch, ahead);
        *gram = Gram::open(settings, &fit.moments, &fit.factor, scratch);
    }

    /// A copy of the fit with the sums of products folded in, but not the waiting rows.
    pub(super) fn folded_fit(&self) -> Fit {
        match self.gram.as_ref().filter(|gram| !gram.is_empty()) {
            Some(gram) => {
                let factor = gram.clone().into_factor(&self.settings, &self.fit.factor);
                Fit {
                    rows: self.fit.rows,
                    moments: self.fit.moments.clone(),
                    factor,
                    tracker: None,
                }
            }
            None => self.fit.clone(),
        }
    }

    pub(super) fn fold_gram(&mut self) {
        if let Some(gram) = self.gram.take().filter(|gram| !gram.is_empty()) {
            self.fit.factor = gram.into_factor(&self.settings, &self.fit.factor);
        }
    }

    /// Brings every row into the fit.
    #[inline]
    pub(super) fn settle(&mut self) {
        if self.gram.is_some() || self.waiting.len() > 0 {
            self.cache.discard();
            self.fold_gram();
            self.fit.replay(&self.settings, &self.waiting, 0, &mut self.run);
            self.waiting.clear();
        }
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
            let staged = self.stage_run(&batch, next);
            let count = self.fit.commit(&self.settings, &mut self.run);
            if let Some(predictions) = &mut predictions {
                self.write_predictions(&mut predictions[next * targets..][..count * targets]);
            }
            if staged? {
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
        for row in first..batch.rows.len() {
            let mut weight = fit.read(settings, batch, row, run)?;
            if stop.as_ref().is_some_and(|stop| stop.reached) {
                weight = 0.0;
            }
            if let (Some(window), Some(size), true) = (&mut *window, settings.window, weight > 0.0)
            {
                window.store(size, run.slot(), weight);
            }
            let centred = fit.stage(settings, run, weight);
            if weight > 0.0 && (window.is_some() || stop.is_some()) {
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
            window.slide(&self.settings, &mut self.fit, &mut self.run, &mut self.waiting);
        }
        if let Some(stop) = &mut self.stop {
            stop.decide(&self.settings, &self.fit);
        }
    }
}

/// The block of rows from `first` on, if it lies in one piece.
fn ahead(rows: Rows<'_>, first: usize) -> Ahead {
    fn of<T>(matrix: faer::MatRef<'_, T>, first: usize) -> Ahead {
        let stride = usize::try_from(matrix.row_stride()).unwrap_or(0);
        let bytes = (matrix.nrows() - first).min(BLOCK_ROWS) * stride * size_of::<T>();
        let wanted = matrix.col_stride() == 1 && bytes <= MOST_BYTES_AHEAD;
        Ahead::new(matrix.as_ptr().wrapping_add(first * stride), if wanted { bytes } else { 0 })
    }
    match rows {
        Rows::F64(matrix) => of(matrix, first),
        Rows::F32(matrix) => of(matrix, first),
        Rows::Sparse(_) => Ahead::default(),
    }
}
