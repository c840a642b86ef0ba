//! One row of the sparse method.

use ksgd_kernels::{blas, prefetch};

use super::SparseReducedKsgd;
use super::step::Step;
use super::window::{Entry, Link, MOST_ENTRIES};
use crate::rows::is_safe;
use crate::{Batch, Fault, Level, Prior, Result, Rows};

/// The prior's strength is changed only when it is off by this factor, since that rebuilds `G`.
const STRENGTH_SLACK: f64 = 1.2;
/// Under the scaled prior, forgetting is saved up until it comes to this factor.
const FORGETTING_STEP: f64 = 0.97;

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    level: Level,
    /// A row that had to be rewritten: a dense one, or one with repeated indices.
    indices: Vec<u32>,
    values: Vec<f64>,
    pairs: Vec<(u32, f64)>,
    /// The positions of the new row's entries that exceed their columns' peaks.
    rising: Vec<u32>,
    shared: Vec<(u32, f64)>,
    products: Vec<f64>,
    step: Step,
    /// By target and slot. All zeros between rows.
    residuals: Vec<f64>,
    /// The new row's predictions, less each target's origin.
    fitted: Vec<f64>,
}

impl Scratch {
    pub fn new(level: Level, slots: usize, targets: usize, longest_row: usize) -> Self {
        let mut scratch = Self {
            level,
            products: vec![0.0; slots],
            step: Step::new(slots),
            residuals: vec![0.0; slots * targets],
            fitted: vec![0.0; targets],
            ..Self::default()
        };
        scratch.make_room(longest_row);
        scratch
    }

    fn make_room(&mut self, entries: usize) {
        if entries > self.shared.len() {
            self.shared.resize(entries.next_power_of_two(), (0, 0.0));
            self.rising.resize(entries.next_power_of_two(), 0);
        }
    }
}

/// What linking found in a row.
struct Linked {
    /// How many entries exceed their columns' peaks.
    rising: usize,
    /// The first target's prediction under the settled slopes.
    settled: f64,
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
            let linked = self.link_row(batch.rows, row, weight)?;
            self.fit(linked.settled);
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
                self.accept(y, weight, linked.rising);
            }
        }
        Ok(())
    }

    /// Checks a row and links it into the window, which can still be undone.
    fn link_row(&mut self, rows: Rows<'_>, row: usize, weight: f64) -> Result<Linked> {
        let Rows::Sparse(sparse) = rows else {
            self.scratch.pairs.clear();
            for_each_non_zero(rows, row, |column, x| self.scratch.pairs.push((column as u32, x)));
            return self.link_pairs(rows, row, weight);
        };
        let (indices, values) = sparse.checked_row(row, self.diagonal.columns.len() - 1)?;
        self.check_values(values, rows, row, weight)?;
        let upcoming = if row + 1 < rows.len() { sparse.row(row + 1).0 } else { &[] };
        if let Some(linked) = self.link(indices, values, upcoming) {
            return Ok(linked);
        }
        self.window.withdraw(&mut self.diagonal);
        let pairs = &mut self.scratch.pairs;
        pairs.clear();
        pairs.extend(indices.iter().copied().zip(values.iter().copied()));
        pairs.sort_unstable_by_key(|&(index, _)| index);
        pairs.dedup_by(|(index, value), (first, sum)| {
            *sum += if index == first { *value } else { 0.0 };
            index == first
        });
        self.link_pairs(rows, row, weight)
    }

    /// [`link_row`](Self::link_row) for the distinct pairs in the scratch.
    fn link_pairs(&mut self, rows: Rows<'_>, row: usize, weight: f64) -> Result<Linked> {
        let mut parts =
            (std::mem::take(&mut self.scratch.indices), std::mem::take(&mut self.scratch.values));
        parts.0.clear();
        parts.1.clear();
        parts.extend(self.scratch.pairs.iter().copied());
        let linked = self
            .check_values(&parts.1, rows, row, weight)
            .map(|()| self.link(&parts.0, &parts.1, &[]).expect("distinct indices"));
        (self.scratch.indices, self.scratch.values) = parts;
        linked
    }

    fn check_values(&self, values: &[f64], rows: Rows<'_>, row: usize, weight: f64) -> Result<()> {
        if values.len() >= MOST_ENTRIES {
            return Err(Fault::TooManyEntries(MOST_ENTRIES - 1).at(row));
        }
        let squares = blas::dot(self.scratch.level, values, values);
        let safe = is_safe::<f64>(squares * weight.max(1.0) / self.belief.gamma.min(1.0));
        if safe { Ok(()) } else { Err(rows.blame(row)) }
    }

    /// Stores a row in the empty slot, with its products with the stored rows. Fails, with the row
    /// linked all the same, if an index is repeated.
    fn link(&mut self, indices: &[u32], values: &[f64], upcoming: &[u32]) -> Option<Linked> {
        let (n, slot) = (self.window.slots.len(), self.window.next);
        self.scratch.make_room(indices.len() + 1);
        let Scratch { shared, rising, products, .. } = &mut self.scratch;
        let (columns, entries) =
            (&mut self.diagonal.columns[..], &mut self.window.slots[slot].entries);
        entries.resize(indices.len(), Entry::default());
        for &index in upcoming {
            prefetch(columns.as_ptr().wrapping_add(index as usize + 1));
        }
        let (mut settled, mut overlaps, mut rises) = (0.0, 0, 0);
        // Which entries overlap or rise cannot be foreseen, so they are listed with no branch.
        for (position, (entry, (&index, &value))) in
            entries.iter_mut().zip(indices.iter().zip(values)).enumerate()
        {
            let column = &mut columns[index as usize + 1];
            let older = std::mem::replace(&mut column.newest, Link::to(slot, position));
            *entry = Entry { value, column: index + 1, older };
            settled += value * column.slope;
            (shared[overlaps].0, rising[rises]) = (position as u32, position as u32);
            overlaps += usize::from(older != Link::NONE);
            rises += usize::from(value * value > column.peak);
        }
        if self.totals.fit_intercept {
            let older = std::mem::replace(&mut columns[0].newest, Link::to(slot, entries.len()));
            shared[overlaps].0 = entries.len() as u32;
            overlaps += 1;
            entries.push(Entry { value: 1.0, column: 0, older });
            settled += columns[0].slope;
        }
        products.fill(0.0);
        for &(position, _) in &shared[..overlaps] {
            let entry = self.window.slots[slot].entries[position as usize];
            if entry.older.slot() == slot {
                return None;
            }
            let scaled = self.diagonal.metric(entry.column as usize) * entry.value;
            self.window.chain(entry.older).for_each(|(other, x)| products[other] += scaled * x);
        }
        for (other, &product) in products.iter().enumerate() {
            (self.window.gram[slot * n + other], self.window.gram[other * n + slot]) =
                (product, product);
        }
        Some(Linked { rising: if self.belief.prior == Prior::Scaled { rises } else { 0 }, settled })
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

    /// Learns the linked row.
    fn accept(&mut self, y: &[f64], weight: f64, rising: usize) {
        let (n, slot, number) = (self.window.slots.len(), self.window.next, self.totals.rows);
        self.totals.accept(y, self.totals.increment(weight));
        self.belief.weight += weight;
        self.window.slots[slot].weight = weight;
        if self.totals.forgetting < 1.0 {
            self.age(slot);
        }
        for (target, (y, [origin, _])) in y.iter().zip(&self.totals.target_means).enumerate() {
            let residual = (y - origin) - self.scratch.fitted[target];
            self.scratch.residuals[target * n + slot] = (self.eta - 1.0) * residual;
        }
        let pulled = self.raise_peaks(rising);
        if self.belief.measures(number) {
            self.measure();
        }
        let size = size_of_row(&self.window.slots[slot].entries, |j| self.diagonal.metric(j));
        (self.window.slots[slot].size, self.window.gram[slot * n + slot]) = (size, size);
        self.window.guard(&self.diagonal);
        if pulled {
            // Predicting afresh loses no digits to a wild slope that the pull has just removed.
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
        if self.totals.forgetting < 1.0 && self.totals.rows.is_multiple_of(self.epoch_rows()) {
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
    /// stored rows' residuals. Returns whether there was any.
    fn raise_peaks(&mut self, count: usize) -> bool {
        let (n, slot, mut pulled) = (self.window.slots.len(), self.window.next, false);
        let targets = self.totals.targets();
        for &position in &self.scratch.rising[..count] {
            let Entry { value, column, older } = self.window.slots[slot].entries[position as usize];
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
                self.window
                    .chain(older)
                    .for_each(|(other, x)| residuals[other] -= x * (drawn - slope));
            }
            pulled = true;
        }
        pulled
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

    /// What one step of forgetting multiplies the weights by.
    pub(super) fn epoch_factor(&self) -> f64 {
        self.totals.forgetting.powf(self.epoch_rows() as f64)
    }

    /// Brings the columns of a stored row up to date with forgetting. The others wait their turn.
    fn age(&mut self, slot: usize) {
        let factor = self.epoch_factor();
        for entry in &self.window.slots[slot].entries {
            self.diagonal.columns[entry.column as usize].age(self.epoch, factor);
        }
    }

    fn forget(&mut self) {
        self.window.settle(&mut self.diagonal);
        self.epoch = self.epoch.wrapping_add(1);
        for slot in 0..self.window.slots.len() {
            self.window.slots[slot].weight *= self.epoch_factor();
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

/// `u'Cu`.
fn size_of_row(entries: &[Entry], metric: impl Fn(usize) -> f64) -> f64 {
    entries.iter().map(|entry| metric(entry.column as usize) * (entry.value * entry.value)).sum()
}

/// Calls `visit` with the column and value of each entry of a row that is not 0.
pub(super) fn for_each_non_zero(rows: Rows<'_>, row: usize, mut visit: impl FnMut(usize, f64)) {
    let mut entry = |(column, value): (usize, f64)| {
        if value != 0.0 {
            visit(column, value);
        }
    };
    match rows {
        Rows::F64(matrix) => matrix.row(row).iter().copied().enumerate().for_each(entry),
        Rows::F32(matrix) => matrix.row(row).iter().map(|&x| x.into()).enumerate().for_each(entry),
        Rows::Sparse(sparse) => {
            let (indices, values) = sparse.row(row);
            indices.iter().zip(values).for_each(|(&index, &x)| entry((index as usize, x)));
        }
    }
}
