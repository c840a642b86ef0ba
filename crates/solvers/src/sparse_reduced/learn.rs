//! One row of the sparse method.

use super::SparseReducedKsgd;
use super::link::{Marks, Rewritten};
use super::step::Step;
use super::window::{Entry, Link};
use crate::{Batch, Fault, Level, Prior, Result, Rows};

/// The prior's strength is changed only when it is off by this factor, since that rebuilds `G`.
const STRENGTH_SLACK: f64 = 1.2;
/// A slope that is cut to less than this share of itself may have been wild.
const SHARP_CUT: f64 = 1.0 / 64.0;
/// Under the scaled prior, forgetting is saved up until it comes to this factor.
const FORGETTING_STEP: f64 = 0.97;

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    level: Level,
    pub rewritten: Rewritten,
    pub marks: Marks,
    /// The columns that the leaving row shares with later ones, as they were before it left.
    shared: Vec<(usize, Link, f64)>,
    step: Step,
    /// By target and slot. All zeros between rows.
    residuals: Vec<f64>,
    /// The new row's predictions, less each target's origin.
    fitted: Vec<f64>,
}

impl Scratch {
    pub fn new(level: Level, slots: usize, targets: usize) -> Self {
        Self {
            level,
            step: Step::new(slots),
            residuals: vec![0.0; slots * targets],
            fitted: vec![0.0; targets],
            ..Self::default()
        }
    }
}

impl SparseReducedKsgd {
    pub(super) fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let targets = self.totals.targets();
        for row in 0..batch.rows.len() {
            let (y, weight) = batch.labels::<f64>(row, targets)?;
            let sums = self.link_row(batch.rows, row, weight)?;
            self.fit(sums.settled);
            let outcome = self.check(batch.rows, row, y, weight);
            if let Some(out) = predictions.as_deref_mut().filter(|_| outcome.is_ok()) {
                let fitted = self.scratch.fitted.iter().zip(&self.totals.target_means);
                for (out, (fitted, [origin, _])) in out[row * targets..].iter_mut().zip(fitted) {
                    *out = origin + fitted;
                }
            }
            if outcome.is_err() || weight == 0.0 {
                self.window.withdraw(&mut self.diagonal);
                outcome?;
            } else {
                self.accept(y, weight, sums.size);
            }
        }
        Ok(())
    }

    /// The linked row's prediction of a target under the settled slopes.
    fn settled(&self, target: usize) -> f64 {
        let entries = self.window.slots[self.window.next].entries.iter();
        entries.map(|entry| entry.value * self.diagonal.slope(entry.column as usize, target)).sum()
    }

    /// Predicts the linked row, given [`settled`](Self::settled) for the first target.
    fn fit(&mut self, first: f64) {
        let n = self.window.slots.len();
        let products = &self.window.gram[self.window.next * n..][..n];
        for (target, shares) in self.window.shares.chunks_exact(n).enumerate() {
            let settled = if target == 0 { first } else { self.settled(target) };
            self.scratch.fitted[target] =
                settled + products.iter().zip(shares).map(|(g, share)| g * share).sum::<f64>();
        }
    }

    /// Checks the linked row's predictions. It is the last step that can refuse the row.
    fn check(&mut self, rows: Rows<'_>, row: usize, y: &[f64], weight: f64) -> Result<()> {
        let (mut largest_fit, mut largest_target) = (0.0_f64, 0.0_f64);
        for ((fitted, y), [origin, _]) in
            self.scratch.fitted.iter().zip(y).zip(&self.totals.target_means)
        {
            if !fitted.is_finite() {
                return Err(rows.blame(row));
            }
            largest_fit = largest_fit.max(fitted.abs());
            largest_target = largest_target.max((y - origin).abs());
        }
        if weight > 0.0 && !self.totals.needs_origin() {
            let watchdog = self.watchdog.after(largest_fit, largest_target);
            self.watchdog = watchdog.ok_or(Fault::Diverged.at(row))?;
        }
        Ok(())
    }

    /// Learns the linked row, whose `u'Cu` is `size` but for forgetting.
    fn accept(&mut self, y: &[f64], weight: f64, size: f64) {
        let (n, slot, number) = (self.window.slots.len(), self.window.next, self.totals.rows);
        self.totals.accept(y, self.totals.increment(weight));
        self.belief.weight += weight;
        self.window.slots[slot].weight = weight;
        for (target, (y, [origin, _])) in y.iter().zip(&self.totals.target_means).enumerate() {
            let residual = (y - origin) - self.scratch.fitted[target];
            self.scratch.residuals[target * n + slot] = (self.eta - 1.0) * residual;
        }
        let forgets = self.totals.forgetting < 1.0;
        if forgets {
            self.age(slot);
        }
        let cut_sharply = self.raise_peaks();
        let size = if forgets { self.window.size_of(&self.diagonal, slot) } else { size };
        (self.window.slots[slot].size, self.window.gram[slot * n + slot]) = (size, size);
        if self.belief.measures(number) {
            self.measure();
        }
        self.window.guard(&self.diagonal);
        if cut_sharply {
            // Predicting afresh loses no digits to a wild slope that has just been removed.
            let entries = self.window.slots[slot].entries.iter();
            for (target, fitted) in self.scratch.fitted.iter_mut().enumerate() {
                let slope =
                    |column: u32| self.window.slope(&self.diagonal, column as usize, target);
                *fitted = entries.clone().map(|entry| entry.value * slope(entry.column)).sum();
            }
        }
        for (target, (y, [origin, _])) in y.iter().zip(&self.totals.target_means).enumerate() {
            self.scratch.residuals[target * n + slot] += (y - origin) - self.scratch.fitted[target];
        }
        let Scratch { level, step, residuals, .. } = &mut self.scratch;
        step.take(*level, &mut self.window, &mut self.diagonal, residuals);
        residuals.fill(0.0);
        self.evict_oldest();
        if forgets && self.totals.rows.is_multiple_of(self.epoch_rows()) {
            self.forget();
        }
    }

    pub(super) fn evict_oldest(&mut self) {
        let following = self.window.next + 1;
        self.window.next = if following < self.window.slots.len() { following } else { 0 };
        self.window.evict(&mut self.diagonal, &mut self.scratch.shared);
    }

    /// Raises the peaks that the new row exceeds. A rise of a prior is an observation that the
    /// slope is its prior mean: the diagonal part of that is applied here, and the rest goes to the
    /// stored rows' residuals. Returns whether a slope was cut sharply.
    fn raise_peaks(&mut self) -> bool {
        let (n, slot, mut sharp) = (self.window.slots.len(), self.window.next, false);
        let targets = self.totals.targets();
        for position in self.scratch.marks.rising() {
            let Entry { value, column, older } = self.window.slots[slot].entries[position];
            let record = &mut self.diagonal.columns[column as usize];
            if record.peak == 0.0 && older == Link::NONE {
                record.peak = value * value;
                continue;
            }
            // The row's own share is still 0, so this moves only the earlier rows' steps.
            let (column, before) = (column as usize, record.metric(self.diagonal.strength));
            self.diagonal.columns[column].peak = value * value;
            self.window.reweigh(&mut self.diagonal, column, before);
            let remaining = (self.diagonal.metric(column) / before).min(1.0);
            for (target, residuals) in self.scratch.residuals.chunks_exact_mut(n).enumerate() {
                let anchor = self.anchor.get(column * targets + target).copied().unwrap_or(0.0);
                let slope = self.window.slope(&self.diagonal, column, target);
                let drawn = anchor + remaining * (slope - anchor);
                let settled = self.diagonal.slope_mut(column, target);
                *settled = (*settled - slope) + drawn;
                self.scratch.fitted[target] += value * (drawn - slope);
                self.window
                    .chain(older)
                    .for_each(|(other, x)| residuals[other] -= x * (drawn - slope));
            }
            sharp |= remaining < SHARP_CUT;
        }
        sharp
    }

    /// Adds the new row to the measure of activity, and keeps the prior's strength near it.
    fn measure(&mut self) {
        let entries = self.window.slots[self.window.next].entries.iter();
        for entry in entries.filter(|entry| entry.column > 0) {
            let peak = self.diagonal.columns[entry.column as usize].peak;
            self.belief.activity += entry.value * entry.value / peak.max(f64::MIN_POSITIVE);
        }
        self.belief.measured += 1.0;
        let change = self.belief.strength(self.totals.rows) / self.diagonal.strength;
        if !(1.0 / STRENGTH_SLACK..STRENGTH_SLACK).contains(&change) || self.totals.rows == 1 {
            self.renew_strength();
        }
    }

    pub(super) fn renew_strength(&mut self) {
        self.window.settle(&mut self.diagonal);
        self.diagonal.strength = self.belief.strength(self.totals.rows);
        self.window.rebuild(&self.diagonal);
    }

    /// How many rows there are from one step of forgetting to the next.
    fn epoch_rows(&self) -> u64 {
        epoch_rows(self.belief.prior, self.totals.forgetting)
    }

    /// One step of forgetting multiplies the weights by `exp(−rate)`.
    pub(super) fn epoch_rate(&self) -> f64 {
        -self.totals.forgetting.ln() * self.epoch_rows() as f64
    }

    /// Brings the columns of a stored row up to date with forgetting. The others wait their turn.
    fn age(&mut self, slot: usize) {
        let rate = self.epoch_rate();
        for entry in &self.window.slots[slot].entries {
            self.diagonal.columns[entry.column as usize].age(self.epoch, rate);
        }
    }

    fn forget(&mut self) {
        self.window.settle(&mut self.diagonal);
        self.epoch = self.epoch.wrapping_add(1);
        let factor = (-self.epoch_rate()).exp();
        for slot in 0..self.window.slots.len() {
            self.window.slots[slot].weight *= factor;
            self.age(slot);
        }
        self.window.rebuild(&self.diagonal);
    }
}

fn epoch_rows(prior: Prior, forgetting: f64) -> u64 {
    match prior {
        Prior::Identity => 1,
        Prior::Scaled => (((1.0 - FORGETTING_STEP) / (1.0 - forgetting)) as u64).max(1),
    }
}
