//! Rows join the block one by one, and a finished block is compressed.

use super::panel::Arrivals;
use super::state::{Scratch, State, sum_over_panels};
use super::window::triangle;
use crate::rows::is_safe;
use crate::{Batch, Element, Result, Rows};

/// Within a block the prior is forgotten with the rows, so a block ends once that has halved it.
const LEAST_DECAY: f64 = 0.5;

/// What staging showed of a row.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Sound,
    /// It is far larger than the metric allows for.
    Surprising,
    Invalid,
}

impl<T: Element> State<T> {
    pub fn learn(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) -> Result<()> {
        let targets = self.targets();
        batch.check_shape(self.columns(), targets, predictions.as_deref())?;
        let mut done = 0;
        while done < batch.rows.len() {
            let out = predictions.as_deref_mut().map(|out| &mut out[done * targets..]);
            done += self
                .learn_some(batch.slice(done..batch.rows.len()), out)
                .map_err(|error| error.after_rows(done))?;
        }
        Ok(())
    }

    /// Learns as many of the first rows as can be staged together, and returns how many.
    fn learn_some(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<usize> {
        let planned = self.plan(batch);
        let (sound, next) = self.stage(batch.rows, planned);
        if sound > 0 {
            if sound < planned {
                self.stage(batch.rows, sound);
            }
            self.commit(batch.slice(0..sound), predictions);
            return Ok(sound);
        }
        if next == Verdict::Invalid {
            return Err(batch.rows.blame(0));
        }
        self.learn_apart(batch, predictions, next == Verdict::Surprising)?;
        Ok(1)
    }

    /// Sets the increments of the ordinary rows that come first and fit in the block. Returns how
    /// many there are.
    fn plan(&mut self, batch: Batch<'_>) -> usize {
        let (columns, totals) = (self.centre.columns, &mut self.centre.totals);
        if totals.needs_origin() {
            return 0;
        }
        let (weight_so_far, mut planned) = (totals.weight, 0);
        while planned < self.room.min(batch.rows.len())
            && let Ok((_, weight)) = batch.labels::<T>(planned, totals.targets())
            && weight > 0.0
            && !matches!(batch.rows, Rows::Sparse(rows) if rows.checked_row(planned, columns).is_err())
        {
            self.scratch.increments[planned] = totals.increment(weight);
            totals.weight = self.scratch.increments[planned].weight;
            planned += 1;
        }
        totals.weight = weight_so_far;
        planned
    }

    /// Stages the first `count` planned rows. Returns how many are sound, and what the next one is.
    fn stage(&mut self, rows: Rows<'_>, count: usize) -> (usize, Verdict) {
        if count == 0 {
            return (0, Verdict::Sound);
        }
        let (first, targets) = (self.window.len(), self.targets());
        let Scratch { workspaces, increments, .. } = &mut self.scratch;
        let increments = &increments[..count];
        let arrivals = Arrivals { rows, increments, centre: &self.centre, belief: self.belief };
        let sums = (first..first + count, targets);
        sum_over_panels(self.threads, &mut self.panels, workspaces, sums, |panel, work| {
            panel.stage(&arrivals, work);
        });
        let verdicts = (first..first + count).map(|row| {
            let dots = &workspaces[0].dots[row * (1 + targets)..][..=targets];
            let size = workspaces[0].gram[triangle(row) + row];
            let unweighted = dots[0] / increments[row - first].scale.powi(2).clamp(T::TINY, 1.0);
            if !is_safe::<T>(unweighted) || !dots.iter().all(|dot| dot.is_finite()) {
                Verdict::Invalid
            } else if self.belief.is_surprised_by(size) {
                Verdict::Surprising
            } else if is_safe::<T>(size) {
                Verdict::Sound
            } else {
                Verdict::Invalid
            }
        });
        let mut unsound = verdicts.enumerate().filter(|&(_, verdict)| verdict != Verdict::Sound);
        unsound.next().unwrap_or((count, Verdict::Sound))
    }

    /// Learns the staged rows, which are all of `batch`.
    fn commit(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) {
        let (count, targets) = (batch.rows.len(), self.targets());
        self.panels.iter_mut().for_each(|panel| panel.commit(count, &mut self.centre));
        let Scratch { level, workspaces, increments, residuals, view, .. } = &mut self.scratch;
        let (sums, totals) = (&workspaces[0], &mut self.centre.totals);
        view.expire();
        for (row, y) in batch.targets.chunks_exact(targets).enumerate() {
            let settled = &sums.dots[self.window.len() * (1 + targets) + 1..][..targets];
            let scale = increments[row].scale;
            for (target, residual) in residuals.iter_mut().enumerate() {
                *residual = scale * totals.target_deviation(target, y[target]) - settled[target];
            }
            self.decay *= totals.forgetting;
            self.belief.count = self.belief.count * totals.forgetting + 1.0;
            self.window.push::<T>(*level, &sums.gram, self.decay, residuals);
            let out = predictions.iter_mut().flat_map(|out| &mut out[row * targets..][..targets]);
            for (target, out) in out.enumerate() {
                let deviation =
                    (settled[target] + residuals[target]) / scale.max(f64::MIN_POSITIVE);
                *out = totals.target_mean(target) + deviation;
            }
            totals.accept(y, increments[row]);
        }
        self.room -= count;
        if self.room == 0 {
            self.finish_block(false);
        }
    }

    /// Deals with the first row of `batch`, which is faulty, weighs nothing, sets the origin, or is
    /// staged and `surprising`.
    fn learn_apart(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        surprising: bool,
    ) -> Result<()> {
        let (targets, weight) = batch.labels::<T>(0, self.targets())?;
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
                self.belief.count = 1.0;
            }
            Ok(())
        });
        self.scratch.rows = buffers;
        if outcome.is_ok() && surprising {
            // The rows that were staged after this one must not count yet.
            self.stage(batch.rows, 1);
            self.finish_block(true);
            self.stage(batch.rows, 1);
            self.commit(batch.slice(0..1), None);
        }
        outcome
    }

    /// Settles the slopes, keeps the strongest directions of the stored rows, moves the rest to the
    /// diagonal, and begins a block under the new metric. With `staged`, the prior also allows for
    /// the one row that is staged.
    pub fn finish_block(&mut self, staged: bool) {
        let (targets, most) = (self.targets(), self.directions());
        let Scratch { level, workspaces, rotation, shares, view, increments, .. } =
            &mut self.scratch;
        view.expire();
        self.window.shares(*level, shares);
        let kept = rotation.choose(&self.window, self.decay, most);
        let panels = self.panels.iter_mut();
        let activity = panels.map(|panel| panel.absorb_squares(self.decay, staged));
        let weight = self.centre.totals.weight;
        self.belief.activity = (activity.sum::<f64>() / weight).max(1.0);
        // Before any row has counted, a staged one is all there is to go by.
        let wanted = self.belief.wanted(if weight > 0.0 { weight } else { increments[0].weight });
        let weights = &rotation.weights;
        let sums = (0..kept, targets);
        sum_over_panels(self.threads, &mut self.panels, workspaces, sums, |panel, work| {
            panel.settle(shares, work);
            panel.rotate(weights, kept, work);
            panel.renew_metric(wanted, work);
            panel.add_gram(work);
        });
        self.refill_window(kept);
        self.begin_block();
    }

    /// Builds the window from the sums in the first workspace. Its dots are how far the settled
    /// slopes miss each stored row.
    pub fn refill_window(&mut self, stored: usize) {
        let Scratch { level, workspaces, residuals, .. } = &mut self.scratch;
        self.window.clear();
        for dots in workspaces[0].dots.chunks_exact(1 + residuals.len()).take(stored) {
            residuals.iter_mut().zip(&dots[1..]).for_each(|(residual, miss)| *residual = -miss);
            self.window.push::<T>(*level, &workspaces[0].gram, 1.0, residuals);
        }
    }

    fn begin_block(&mut self) {
        // The first blocks are short, since the columns' scales are not known yet.
        let early = usize::try_from(self.centre.totals.rows / 2).unwrap_or(usize::MAX);
        (self.room, self.decay) = (self.block().min(early).max(1), 1.0);
        let forgetting = self.centre.totals.forgetting;
        if forgetting < 1.0 {
            self.room = self.room.min((LEAST_DECAY.ln() / forgetting.ln()) as usize).max(1);
            // The mean of a column that rests at its origin would sink into subnormal numbers.
            let faded = self.centre.offset.iter_mut().filter(|x| x.to_f64().powi(2) < T::TINY);
            faded.for_each(|offset| *offset = T::ZERO);
        }
    }
}
