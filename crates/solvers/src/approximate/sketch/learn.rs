//! Rows join the block one by one, and a finished block is compressed.

use ksgd_kernels::Real;
use ksgd_kernels::triangle::packed_row;

use super::directions::Block;
use super::panel::running::{LATEST, LEAST};
use super::prior::PriorPrecision;
use super::renew::Renewal;
use super::stage::Arrivals;
use super::state::{Scratch, State};
use crate::approximate::wild_targets::{self, Guarded, WildTargets};
use crate::rows::is_safe;
use crate::{Batch, Element, Fault, Result, Rows};

/// Within a block the prior is forgotten with the rows, so a block ends once that has halved it.
const LEAST_BLOCK_FORGETTING: f64 = 0.5;

/// What staging showed of a row.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Sound,
    /// It is far larger than the covariance allows for.
    Surprising,
    /// It outweighs the prior by more than the precision can hold.
    Swamping,
    Invalid,
}

/// A block that has ended, and that the next sweep compresses.
#[derive(Clone, Copy)]
struct Ended {
    block_forgetting: f64,
    precision: PriorPrecision,
}

impl<T: Element> Guarded for State<T> {
    fn wild_targets(&mut self) -> &mut WildTargets {
        &mut self.wild_targets
    }

    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        influence: f64,
    ) -> Result<()> {
        self.matrices.stack.deepen(self.window.len() + batch.rows.len());
        self.scratch.influence = influence;
        let outcome = self.learn_blocks(batch, predictions);
        if self.room == 0 {
            self.finish_block();
        }
        outcome
    }

    fn start_again(&mut self, row: Batch<'_>) -> Result<()> {
        let rows = self.centre.totals.rows;
        self.reset();
        self.learn_rows(row, None, 1.0).map(|()| self.centre.totals.rows = rows)
    }
}

impl<T: Element> State<T> {
    pub fn learn(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        wild_targets::learn(self, batch, predictions)
    }

    pub fn check(&self, batch: Batch<'_>) -> Result<()> {
        if self.prior.base.is_scaled() {
            return batch.check_values::<f64>(self.columns(), self.targets());
        }
        // Whether a row swamps the prior depends on the rows before it.
        self.clone().learn(batch, None)
    }

    /// A full block waits for the rows after it, so that one sweep over the panels serves both.
    fn learn_blocks(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let (mut done, mut next) = (0, Verdict::Sound);
        while done < batch.rows.len() {
            let out = predictions.as_deref_mut().map(|out| &mut out[done * self.targets()..]);
            // A row that has been found unsound is staged alone.
            let end = if next == Verdict::Sound { batch.rows.len() } else { done + 1 };
            let learned = self.learn_some(batch.slice(done..end), out);
            let (count, verdict) = learned.map_err(|error| error.after_rows(done))?;
            (done, next) = (done + count, verdict);
        }
        Ok(())
    }

    /// Learns as many of the first rows as can be staged together. Returns how many, and what is
    /// known of the next.
    fn learn_some(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<(usize, Verdict)> {
        let ended = (self.room == 0).then(|| self.end_block(false));
        let planned = self.plan(batch);
        self.sweep(ended, batch.rows, planned);
        let (sound, next) = self.judge(planned);
        // The rows that were staged after an unsound one must not count yet.
        if sound.max(1) < planned {
            self.sweep(None, batch.rows, sound.max(1));
        }
        if sound > 0 {
            self.commit(batch.slice(0..sound), predictions);
            return Ok((sound, next));
        }
        match next {
            Verdict::Invalid => return Err(batch.rows.blame(0)),
            Verdict::Swamping => return Err(Fault::SwampsPrior.at(0)),
            Verdict::Sound | Verdict::Surprising => {}
        }
        self.check_apart(batch, predictions)?;
        if next == Verdict::Surprising {
            let ended = self.end_block(true);
            self.sweep(Some(ended), batch.rows, 1);
            if !is_safe::<T>(self.staged_size(self.window.len())) {
                return Err(Fault::SwampsPrior.at(0));
            }
            self.commit(batch.slice(0..1), None);
        }
        Ok((1, Verdict::Sound))
    }

    /// Sets the increments of the ordinary rows that come first and fit in the block. Returns how
    /// many there are.
    fn plan(&mut self, batch: Batch<'_>) -> usize {
        let (columns, totals) = (self.centre.columns, &self.centre.totals);
        if totals.needs_origin() {
            return 0;
        }
        let (mut so_far, mut planned) = (totals.weight, 0);
        while planned < self.room.min(batch.rows.len())
            && let Ok((_, weight)) = batch.labels::<f64>(planned, totals.targets())
            && weight > 0.0
            && !matches!(batch.rows, Rows::Sparse(rows) if rows.checked_row(planned, columns).is_err())
        {
            self.scratch.increments[planned] = totals.increment_after(so_far, weight);
            so_far = self.scratch.increments[planned].weight;
            planned += 1;
        }
        planned
    }

    /// Compresses the block that has `ended`, if one has, and stages the first `count` planned rows.
    fn sweep(&mut self, ended: Option<Ended>, rows: Rows<'_>, count: usize) {
        if ended.is_none() && count == 0 {
            return;
        }
        let (stored, most) = (self.window.len(), self.directions());
        let Scratch { level, sweeper, directions, increments, shares, influence, .. } =
            &mut self.scratch;
        let renewal = ended.map(|Ended { block_forgetting, precision }| {
            let (window, varied) = (&self.window, self.varied);
            let block = Block { window, forgetting: block_forgetting, most, varied };
            let rotation = directions.choose(*level, block, &mut self.rank);
            let kept = rotation.map_or(stored, |rotation| rotation.outputs);
            Renewal { shares: self.window.shares(shares), kept, rotation, precision }
        });
        let first = renewal.as_ref().map_or(stored, |renewal| renewal.kept);
        let (increments, centre, opening) =
            (&increments[..count], &self.centre, self.prior.opening());
        let arrivals = Arrivals { rows, increments, first, centre, opening, influence: *influence };
        let changed = if ended.is_some() { 0 } else { first }..first + count;
        sweeper.sum(self.threads, &mut self.matrices, changed.clone(), |panel, work| {
            if let Some(renewal) = &renewal {
                panel.renew(renewal, arrivals.ahead(&panel.columns), work);
            }
            panel.stage(&arrivals, work);
            panel.add_products(changed.clone(), work);
        });
        if ended.is_some() {
            self.refill_window(first);
        }
    }

    /// `u'Cu` of the staged row at this place on the stack.
    fn staged_size(&mut self, row: usize) -> f64 {
        self.scratch.sweeper.sums().gram[packed_row(row) + row]
    }

    /// How many of the `count` staged rows are sound, and what the next one is.
    fn judge(&mut self, count: usize) -> (usize, Verdict) {
        // A row of ordinary values is harmless at any width.
        let harmless = ..=1.0 / T::EPSILON + 4.0 * self.centre.columns as f64;
        for (index, row) in (self.window.len()..).take(count).enumerate() {
            let (size, scale) = (self.staged_size(row), self.scratch.increments[index].scale);
            let dots = self.scratch.sweeper.sums().dots_of(row);
            let unweighted = dots[0] / scale.powi(2).clamp(f64::TINY, 1.0);
            if !is_safe::<f64>(unweighted) || !dots.iter().all(|dot| dot.is_finite()) {
                return (index, Verdict::Invalid);
            }
            if self.prior.is_surprised_by(size) {
                return (index, Verdict::Surprising);
            }
            if !is_safe::<T>(size) || !(self.prior.base.is_scaled() || harmless.contains(&size)) {
                return (index, Verdict::Swamping);
            }
        }
        (count, Verdict::Sound)
    }

    /// Learns the staged rows, which are all of `batch`.
    fn commit(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) {
        let (count, targets) = (batch.rows.len(), self.targets());
        let Scratch { sweeper, increments, residuals, view, .. } = &mut self.scratch;
        std::mem::swap(&mut self.matrices.running, &mut sweeper.trial);
        if self.centre.totals.fit_intercept {
            std::mem::swap(&mut self.centre.offset, &mut sweeper.trial_offset);
        }
        self.matrices.stack.rows += count;
        self.room -= count;
        view.expire();
        let (sums, totals) = (&*sweeper.sums(), &mut self.centre.totals);
        for (row, y) in batch.targets.chunks_exact(targets).enumerate() {
            let settled = &sums.dots[self.window.len() * (1 + targets) + 1..][..targets];
            let scale = increments[row].scale;
            for (target, residual) in residuals.iter_mut().enumerate() {
                *residual = scale * totals.target_deviation(target, y[target]) - settled[target];
            }
            self.block_forgetting *= totals.forgetting;
            self.prior.count = self.prior.count * totals.forgetting + 1.0;
            self.window.push(&sums.gram, self.block_forgetting, residuals);
            let out = predictions.iter_mut().flat_map(|out| &mut out[row * targets..][..targets]);
            for (target, out) in out.enumerate() {
                let deviation =
                    (settled[target] + residuals[target]) / scale.max(f64::MIN_POSITIVE);
                *out = totals.target_mean(target) + deviation;
            }
            totals.accept(y, increments[row]);
        }
    }

    /// Checks and predicts the first row of `batch`, which is faulty, weighs nothing, is surprising,
    /// or sets the origin. The last of these it also learns.
    fn check_apart(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        let (targets, weight) = batch.labels::<f64>(0, self.targets())?;
        let mut buffers = std::mem::take(&mut self.scratch.rows);
        let (converted, scaled) = buffers.split_at_mut(self.columns());
        let outcome = batch.rows.dense_row(0, converted).and_then(|x| {
            let level = self.scratch.level;
            self.centre.scaled_row(level, x, 1.0, scaled).ok_or_else(|| batch.rows.blame(0))?;
            if let Some(out) = predictions {
                self.predict_row(x, &mut out[..targets.len()]);
            }
            if weight > 0.0 && self.centre.totals.needs_origin() {
                let increment = self.centre.totals.increment(weight);
                self.centre.accept(level, x, scaled, targets, increment);
                self.note_origin(x);
            }
            Ok(())
        });
        self.scratch.rows = buffers;
        outcome
    }

    fn note_origin(&mut self, x: &[f64]) {
        self.prior.count = 1.0;
        self.matrices
            .running
            .set_row(LEAST, |j| if x[j] == 0.0 { 1.0 } else { x[j].abs().min(1.0) });
        if self.centre.totals.forgetting < 1.0 {
            self.matrices.running.set_row(LATEST, |j| x[j]);
        }
    }

    /// Settles the slopes, keeps the strongest directions of the stored rows, moves the rest to the
    /// diagonal, and begins a block under the new covariance.
    pub fn finish_block(&mut self) {
        let ended = self.end_block(false);
        self.sweep(Some(ended), Rows::from(&[0.0; 0]), 0);
    }

    /// With `staged`, the prior also allows for the one row that is staged.
    fn end_block(&mut self, staged: bool) -> Ended {
        let ended =
            Ended { block_forgetting: self.block_forgetting, precision: self.survey(staged) };
        // The first blocks are short, since the columns' scales are not known yet.
        let early = usize::try_from(self.centre.totals.rows / 2).unwrap_or(usize::MAX);
        let halving =
            (LEAST_BLOCK_FORGETTING.ln() / self.centre.totals.forgetting.ln()).abs() as usize;
        (self.room, self.block_forgetting) = (self.block().min(early).min(halving).max(1), 1.0);
        ended
    }

    /// Builds the window from the latest sums, whose dots are how far the settled slopes miss each
    /// stored row.
    pub fn refill_window(&mut self, stored: usize) {
        let Scratch { sweeper, residuals, view, .. } = &mut self.scratch;
        let sums = sweeper.sums();
        view.expire();
        self.window.clear();
        (self.matrices.stack.rows, self.rank.kept) = (stored, stored);
        for row in 0..stored {
            let errors = &sums.dots_of(row)[1..];
            residuals.iter_mut().zip(errors).for_each(|(residual, error)| *residual = -error);
            self.window.push(&sums.gram, 1.0, residuals);
        }
    }
}
