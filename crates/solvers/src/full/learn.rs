//! The ways in for rows: to the accumulator, to a window, or one at a time with their predictions.

use ksgd_kernels::triangle::RUN_ROWS;

use super::FullKsgd;
use crate::{Alpha, Batch, Result, Solver};

impl FullKsgd {
    /// Learns a batch whose shape has been checked.
    #[inline]
    pub(super) fn learn_checked(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let Some(weights) = batch.weights else { return self.add_rows(batch, predictions) };
        let rows = self.rows();
        let learned = self.add_rows(batch, predictions);
        let count = (self.rows() - rows) as usize;
        self.log_weights.add(weights.iter().copied().filter(|&weight| weight > 0.0).take(count));
        learned
    }

    #[inline]
    fn add_rows(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        self.cache.expire();
        if self.validation.halves.is_some() {
            return self.learn_into_halves(batch, predictions);
        }
        let (settings, columns) = (self.sums.settings, self.sums.columns());
        if let Some((window, _)) = &mut self.window {
            window.reserve(batch.rows.len(), columns + self.sums.targets())?;
        }
        if predictions.is_some() || self.stop.is_some() {
            return self.learn_by_rows(batch, predictions);
        }
        let (epoch, rows) = (self.sums.epoch(), self.rows());
        let learned = match &mut self.window {
            Some((window, rolling)) => {
                self.run.size_for(self.sums.flush());
                window.store(settings.level, batch, columns, rolling, &mut self.run)
            }
            None => self.sums.add(batch),
        };
        if self.sums.epoch() != epoch {
            self.cache.discard();
        }
        if self.sums.epoch() != epoch || !self.penalty.is_steady(&settings) && self.rows() != rows {
            self.ridge.factor = None;
        }
        learned
    }

    /// Brings every row into the sums.
    #[inline]
    pub(super) fn flush(&mut self) {
        if self.settled().is_some() {
            return;
        }
        self.cache.discard();
        let Self { sums, penalty, ridge, window, run, .. } = self;
        let (settings, sums) = (sums.settings, sums.flush_with(ridge.factor.as_mut()));
        if let Some((window, rolling)) = window {
            let renew = |sums: &_| penalty.steady_factor(&settings, sums);
            window.catch_up(&settings, (sums, rolling), run, &mut ridge.factor, renew);
        }
    }

    pub(super) fn learn_by_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        self.flush();
        self.cache.discard();
        let Self { sums, penalty, ridge, window, stop, run, .. } = self;
        let (settings, sums) = (&{ sums.settings }, sums.flush());
        let (rows, columns, targets) = (batch.rows.len(), sums.columns(), sums.targets());
        // A window and the stop rule act after each row.
        let is_single = window.is_some() || stop.is_some();
        run.size_for(sums);
        let mut next = 0;
        while next < rows {
            ridge.renew(penalty, settings, sums);
            penalty.start.write_to(ridge.factor.as_mut().unwrap_or(&mut sums.factor));

            // All are copied before the first is centred, which would otherwise wait for its stores.
            let most = if is_single { 1 } else { RUN_ROWS - sums.added as usize % RUN_ROWS };
            let (mut weights, mut count) = ([0.0; RUN_ROWS], 0);
            for row in next..rows.min(next + most) {
                match run.read(settings, sums, &batch, row, count) {
                    Ok(weight) => weights[count] = weight,
                    Err(error) if count == 0 => return Err(error),
                    // The next run starts with this row.
                    Err(_) => break,
                }
                count += 1;
            }
            if stop.as_ref().is_some_and(|stop| stop.reached) {
                weights[0] = 0.0;
            }
            let is_learned = weights[0] > 0.0;
            if let Some((window, _)) = window.as_mut().filter(|_| is_learned) {
                window.next_slot(weights[0]).copy_from_slice(run.slot());
            }
            for &weight in &weights[..count] {
                let centred = run.stage(settings, sums, weight);
                if let Some(stop) = stop.as_mut().filter(|_| is_learned) {
                    stop.observe(
                        settings.level,
                        ridge.factor.as_ref().unwrap_or(&sums.factor),
                        run,
                        centred,
                    );
                }
                if run.is_due() || ridge.is_stale(penalty, settings, sums) {
                    break;
                }
            }
            let count = run.commit(settings, sums, ridge.factor.as_mut());

            if let Some(predictions) = &mut predictions {
                let slots = predictions[next * targets..][..count * targets].iter_mut();
                for (index, (slot, &value)) in slots.zip(&run.predictions).enumerate() {
                    // A safe row can still have a prediction past the range of `f64`, if the
                    // columns' sizes lie some 150 digits apart. The target's mean stands in for it.
                    let mean = || sums.moments.origin()[columns + index % targets];
                    *slot = if value.is_finite() { value } else { mean() };
                }
            }
            if let Some((window, rolling)) = window.as_mut().filter(|_| is_learned) {
                window.slide(settings, (sums, rolling), run, &mut ridge.factor);
            }
            if let (Some(stop), Alpha::Fixed(alpha), true) = (&mut *stop, penalty.alpha, is_learned)
            {
                stop.decide(sums, ridge.factor.as_ref().unwrap_or(&sums.factor), alpha);
            }
            next += count;
        }
        Ok(())
    }
}
