//! The stored rows `U`, their small matrix `G = U C U'`, and the steps that wait with them.
//!
//! The true slopes are those of the [`Diagonal`] plus `C U' shares`. The stored entries of a column
//! form a chain from the newest to the oldest, so overlaps are found with no search.

use std::iter::successors;

use bytemuck_derive::{Pod, Zeroable};

use super::common::MOST_COMMON;
use super::diagonal::Diagonal;
use super::row::{Entries, MOST_ENTRIES};

const SLOT_BITS: u32 = 11;
/// The most entries of a stored row, with its common columns and the intercept.
const MOST_STORED: usize = 1 << (u32::BITS - SLOT_BITS);
const _: () = assert!(MOST_ENTRIES + MOST_COMMON < MOST_STORED);

/// `G` is built afresh once corrections have cancelled this much of it.
const CANCELLED: f64 = 64.0;

/// Where an entry is stored. The default leads nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Link(u32);

impl Link {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    fn to(slot: usize, position: usize) -> Self {
        Self((position << SLOT_BITS | (slot + 1)) as u32)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        ((self.0 % (1 << SLOT_BITS)) as usize).wrapping_sub(1)
    }

    #[inline(always)]
    fn position(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub value: f64,
    pub column: u32,
    /// The entry before this one in the same column.
    pub older: Link,
}

/// The place of one stored row. An empty slot is all zeros.
#[derive(Clone, Debug, Default)]
pub(super) struct Slot {
    pub entries: Vec<Entry>,
    pub weight: f64,
    /// The row's `u'Cu` when it was last summed afresh.
    size: f64,
    /// The positions of the entries whose columns later rows hold.
    shared: Vec<u32>,
}

impl Slot {
    /// What an entry of this row adds to its column's count.
    #[inline(always)]
    pub fn counted(&self, value: f64, is_scaled: bool) -> f64 {
        self.weight * if is_scaled { 1.0 } else { value * value }
    }

    /// Gives the columns the row's weight and the first target's waiting step, and cuts their chains.
    #[inline(never)]
    fn fold(&self, share: f64, diagonal: &mut Diagonal) {
        let (prior, is_scaled, columns) =
            (diagonal.prior, diagonal.is_scaled, &mut diagonal.columns[..]);
        for &Entry { value, column: index, .. } in &self.entries {
            let column = &mut columns[index as usize];
            let evidence = prior.evidence(column.count);
            column.slope += value * share / column.precision(index as usize, evidence, &prior);
            column.count += self.counted(value, is_scaled);
            column.newest = Link::NONE;
        }
    }
}

/// A ring of `memory + 1` slots, one of which is empty between rows.
#[derive(Clone, Debug)]
pub(super) struct Window {
    pub slots: Vec<Slot>,
    /// The slot of the next row.
    pub next: usize,
    /// `G`, by slots.
    pub gram: Vec<f64>,
    /// Each slot's share of the steps so far, target after target.
    pub shares: Vec<f64>,
    /// Scratch: the columns that the leaving row shares with later ones, as they were before it left.
    shared: Vec<(usize, Link, f64)>,
    /// Scratch: the positions and gains of the new row's entries whose columns stored rows hold.
    overlaps: Vec<(usize, f64)>,
}

impl Window {
    pub fn new(memory: usize, targets: usize) -> Self {
        let n = memory + 1;
        let (gram, shares) = (vec![0.0; n * n], vec![0.0; n * targets]);
        Self {
            slots: vec![Slot::default(); n],
            next: 0,
            gram,
            shares,
            shared: Vec::new(),
            overlaps: Vec::new(),
        }
    }

    /// The slot and value of each entry from `link` to the oldest of its column.
    #[inline(always)]
    pub fn chain(&self, link: Link) -> impl Iterator<Item = (usize, f64)> + Clone {
        chain(&self.slots, link)
    }

    /// The slope of a column with the steps that wait.
    #[inline(always)]
    pub fn slope(&self, diagonal: &Diagonal, column: usize, target: usize) -> f64 {
        let settled = diagonal.slope(column, target);
        if diagonal.columns[column].newest == Link::NONE {
            return settled;
        }
        settled + self.waiting(diagonal, column, target)
    }

    /// What the steps that wait add to the slope of a column.
    #[inline(always)]
    pub fn waiting(&self, diagonal: &Diagonal, column: usize, target: usize) -> f64 {
        let shares = &self.shares[target * self.slots.len()..];
        let entries = self.chain(diagonal.columns[column].newest);
        diagonal.covariance(column) * entries.map(|(slot, value)| shares[slot] * value).sum::<f64>()
    }

    /// Stores a row in the empty slot, with its products with the others. It leaves out values no
    /// larger than `least`, and the rest must have distinct columns.
    pub fn push(
        &mut self,
        diagonal: &mut Diagonal,
        row: &Entries<'_>,
        least: f64,
        intercept: bool,
        weight: f64,
    ) {
        let (n, slot, mut size) = (self.slots.len(), self.next, 0.0);
        let mut stored = std::mem::take(&mut self.slots[slot].entries);
        stored.resize(row.indices.len() + 1, Entry::default());
        self.overlaps.resize(stored.len(), (0, 0.0));
        let (mut length, mut overlaps, of_intercept) = (0, 0, diagonal.covariance(0));
        let mut link = |column: u32, value: f64, gain: f64| {
            let newest = &mut diagonal.columns[column as usize].newest;
            let older = std::mem::replace(newest, Link::to(slot, length));
            (stored[length], self.overlaps[overlaps]) =
                (Entry { value, column, older }, (length, gain));
            // Overlaps cannot be foreseen, so a branch here would cost more.
            overlaps += usize::from(older != Link::NONE);
            length += 1;
            size += gain * value;
        };
        for ((&index, &value), &gain) in
            row.indices.iter().zip(&*row.values).zip(&*row.changes.gains)
        {
            if value.abs() > least {
                link(index + 1, value, gain);
            }
        }
        if intercept {
            link(0, 1.0, of_intercept);
        }
        stored.truncate(length);
        for &(position, gain) in &self.overlaps[..overlaps] {
            let older = stored[position].older;
            self.slots[older.slot()].shared.push(older.position() as u32);
            for (other, value) in chain(&self.slots, older) {
                self.gram[slot * n + other] += gain * value;
            }
        }
        self.gram[slot * n + slot] = size;
        (0..n).for_each(|other| self.gram[other * n + slot] = self.gram[slot * n + other]);
        let row = &mut self.slots[slot];
        (row.entries, row.weight, row.size) = (stored, weight, size);
        self.guard(diagonal);
    }

    /// Changes the count and scale of a column, and keeps its true slopes.
    #[inline(always)]
    pub fn alter(&mut self, diagonal: &mut Diagonal, column: usize, count: f64, scale: f64) {
        let record = diagonal.columns[column];
        if (record.count, record.scale) != (count, scale) {
            let before = diagonal.covariance(column);
            (diagonal.columns[column].count, diagonal.columns[column].scale) = (count, scale);
            self.reweigh(diagonal, column, before);
        }
    }

    /// Allows for a column whose covariance was `before`: corrects `G`, and keeps its true slopes.
    #[inline(always)]
    fn reweigh(&mut self, diagonal: &mut Diagonal, column: usize, before: f64) {
        let (n, change) = (self.slots.len(), diagonal.covariance(column) - before);
        let mut link = diagonal.columns[column].newest;
        while link != Link::NONE {
            let (slot, entry) = (link.slot(), self.slots[link.slot()].entries[link.position()]);
            let scaled = change * entry.value;
            self.gram[slot * n + slot] += scaled * entry.value;
            for (other, value) in chain(&self.slots, entry.older) {
                self.gram[slot * n + other] += scaled * value;
                self.gram[other * n + slot] += scaled * value;
            }
            for target in 0..diagonal.targets() {
                *diagonal.slope_mut(column, target) -= scaled * self.shares[target * n + slot];
            }
            link = entry.older;
        }
    }

    /// Moves the waiting steps into the diagonal's slopes, so that the covariance can change freely.
    pub fn apply_steps(&mut self, diagonal: &mut Diagonal) {
        for (target, shares) in self.shares.chunks_exact_mut(self.slots.len()).enumerate() {
            for (slot, share) in self.slots.iter().zip(shares) {
                for &Entry { value, column, .. } in &slot.entries {
                    let step = diagonal.covariance(column as usize) * value * *share;
                    *diagonal.slope_mut(column as usize, target) += step;
                }
                *share = 0.0;
            }
        }
    }

    /// Sums `G` afresh.
    pub fn rebuild(&mut self, diagonal: &Diagonal) {
        let n = self.slots.len();
        self.gram.fill(0.0);
        for slot in 0..n {
            for entry in &self.slots[slot].entries {
                let scaled = diagonal.covariance(entry.column as usize) * entry.value;
                self.gram[slot * n + slot] += scaled * entry.value;
                for (other, value) in chain(&self.slots, entry.older) {
                    self.gram[slot * n + other] += scaled * value;
                    self.gram[other * n + slot] += scaled * value;
                }
            }
            self.slots[slot].size = self.gram[slot * n + slot];
        }
    }

    /// Rebuilds `G` if corrections have cancelled its digits.
    fn guard(&mut self, diagonal: &Diagonal) {
        let sizes = self.gram.iter().step_by(self.slots.len() + 1);
        let lost =
            |(slot, now): (&Slot, &f64)| (slot.size - CANCELLED * now) * slot.weight > CANCELLED;
        if self.slots.iter().zip(sizes).any(lost) {
            self.rebuild(diagonal);
        }
    }

    /// Folds the oldest row into the diagonal, which makes its slot the next.
    pub fn evict_oldest(&mut self, diagonal: &mut Diagonal) {
        let n = self.slots.len();
        self.next = if self.next + 1 < n { self.next + 1 } else { 0 };
        let (slot, mut shared) = (self.next, std::mem::take(&mut self.shared));
        let row = &self.slots[slot];
        shared.clear();
        shared.extend(row.shared.iter().map(|&position| {
            let column = row.entries[position as usize].column as usize;
            (column, diagonal.columns[column].newest, diagonal.covariance(column))
        }));
        for target in 1..diagonal.targets() {
            for &Entry { value, column, .. } in &row.entries {
                let step =
                    diagonal.covariance(column as usize) * value * self.shares[target * n + slot];
                *diagonal.slope_mut(column as usize, target) += step;
            }
        }
        row.fold(self.shares[slot], diagonal);
        for &(column, mut link, before) in &shared {
            diagonal.columns[column].newest = link;
            while link != Link::NONE {
                let older = &mut self.slots[link.slot()].entries[link.position()].older;
                if older.slot() == slot {
                    *older = Link::NONE;
                }
                link = *older;
            }
            self.reweigh(diagonal, column, before);
        }
        self.shared = shared;
        self.clear_next();
    }

    fn clear_next(&mut self) {
        let (n, slot) = (self.slots.len(), &mut self.slots[self.next]);
        slot.entries.clear();
        slot.shared.clear();
        (slot.weight, slot.size) = (0.0, 0.0);
        for other in 0..n {
            (self.gram[self.next * n + other], self.gram[other * n + self.next]) = (0.0, 0.0);
        }
        self.shares[self.next..].chunks_mut(n).for_each(|shares| shares[0] = 0.0);
    }

    /// Links the chains, oldest row first, in a diagonal that has none. Fails if a row holds a
    /// column twice.
    pub fn relink(&mut self, diagonal: &mut Diagonal) -> Option<()> {
        let n = self.slots.len();
        self.slots.iter_mut().for_each(|slot| slot.shared.clear());
        for slot in (self.next..n).chain(0..self.next) {
            for position in 0..self.slots[slot].entries.len() {
                let entry = &mut self.slots[slot].entries[position];
                let newest = &mut diagonal.columns.get_mut(entry.column as usize)?.newest;
                let older = std::mem::replace(newest, Link::to(slot, position));
                (older.slot() != slot).then_some(())?;
                entry.older = older;
                if let Some(previous) = self.slots.get_mut(older.slot()) {
                    previous.shared.push(older.position() as u32);
                }
            }
        }
        Some(())
    }
}

#[inline(always)]
fn chain(slots: &[Slot], link: Link) -> impl Iterator<Item = (usize, f64)> + Clone {
    // The slot of `Link::NONE` is out of range.
    let follow =
        |link: Link| Some((link.slot(), &slots.get(link.slot())?.entries[link.position()]));
    successors(follow(link), move |(_, entry)| follow(entry.older))
        .map(|(slot, entry)| (slot, entry.value))
}
