//! The stored rows `U`, their small matrix `G = U C U'`, and the steps that wait with them.
//!
//! The true slopes are those of the [`Diagonal`] plus `C U' shares`. The stored entries of a column
//! form a chain from the newest to the oldest, so overlaps are found with no search.

use std::iter::successors;

use super::diagonal::{Column, Diagonal};

const SLOT_BITS: u32 = 11;
/// The most entries of one row.
pub(super) const MOST_ENTRIES: usize = 1 << (u32::BITS - SLOT_BITS);

/// `G` is built afresh once corrections have cancelled this much of it.
const CANCELLED: f64 = 64.0;

/// Where an entry is stored. The default leads nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Link(u32);

impl Link {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn to(slot: usize, position: usize) -> Self {
        Self((position << SLOT_BITS | (slot + 1)) as u32)
    }

    /// The next position in the same slot.
    #[inline(always)]
    pub fn following(self) -> Self {
        Self(self.0.wrapping_add(1 << SLOT_BITS))
    }

    #[inline(always)]
    pub fn slot(self) -> usize {
        ((self.0 % (1 << SLOT_BITS)) as usize).wrapping_sub(1)
    }

    #[inline(always)]
    fn position(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Entry {
    pub value: f64,
    pub column: u32,
    /// The entry before this one in the same column.
    #[cfg_attr(feature = "save", serde(skip))]
    pub older: Link,
}

/// The place of one stored row. An empty slot is all zeros.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Slot {
    pub entries: Vec<Entry>,
    pub weight: f64,
    /// The row's `u'Cu` when it was last summed afresh.
    pub size: f64,
    /// The positions of the entries whose columns later rows hold.
    #[cfg_attr(feature = "save", serde(skip))]
    shared: Vec<u32>,
}

impl Slot {
    /// Gives the columns the row's squares and the first target's waiting step, and cuts their chains.
    #[inline(never)]
    fn fold(&self, share: f64, strength: f64, columns: &mut [Column]) {
        for &Entry { value, column, .. } in &self.entries {
            let column = &mut columns[column as usize];
            column.slope += value * share / column.precision(strength);
            column.folded += self.weight * value * value;
            column.newest = Link::NONE;
        }
    }
}

/// A ring of `memory + 1` slots, one of which is empty between rows.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Window {
    pub slots: Vec<Slot>,
    /// The slot of the next row.
    pub next: usize,
    /// `G`, by slots.
    pub gram: Vec<f64>,
    /// Each slot's share of the steps so far, target after target.
    pub shares: Vec<f64>,
}

impl Window {
    pub fn new(memory: usize, targets: usize) -> Self {
        let n = memory + 1;
        let (gram, shares) = (vec![0.0; n * n], vec![0.0; n * targets]);
        Self { slots: vec![Slot::default(); n], next: 0, gram, shares }
    }

    /// The slot and value of each entry from `link` to the oldest of its column.
    #[inline(always)]
    pub fn chain(&self, link: Link) -> impl Iterator<Item = (usize, f64)> + Clone {
        chain(&self.slots, link)
    }

    /// The true slope of a column.
    #[inline(always)]
    pub fn slope(&self, diagonal: &Diagonal, column: usize, target: usize) -> f64 {
        let (settled, newest) = (diagonal.slope(column, target), diagonal.columns[column].newest);
        if newest == Link::NONE {
            return settled;
        }
        let shares = &self.shares[target * self.slots.len()..];
        let waiting: f64 = self.chain(newest).map(|(slot, value)| shares[slot] * value).sum();
        settled + diagonal.metric(column) * waiting
    }

    /// Adds to the new row's row of `G` what one of its entries contributes with the stored rows.
    /// Returns `false` if the new row holds that column twice.
    #[inline(always)]
    pub fn add_products(&mut self, diagonal: &Diagonal, position: usize) -> bool {
        let (n, slot) = (self.slots.len(), self.next);
        let Entry { value, column, older } = self.slots[slot].entries[position];
        if let Some(previous) = self.slots.get_mut(older.slot()).filter(|_| older.slot() != slot) {
            previous.shared.push(older.position() as u32);
            let scaled = diagonal.metric(column as usize) * value;
            let mut link = older;
            while link != Link::NONE {
                let entry = self.slots[link.slot()].entries[link.position()];
                self.gram[slot * n + link.slot()] += scaled * entry.value;
                link = entry.older;
            }
        }
        older.slot() != slot
    }

    /// Copies the new row's row of `G` to its column.
    pub fn mirror_products(&mut self) {
        let n = self.slots.len();
        (0..n)
            .for_each(|other| self.gram[other * n + self.next] = self.gram[self.next * n + other]);
    }

    /// A stored row's `u'Cu`.
    pub fn size_of(&self, diagonal: &Diagonal, slot: usize) -> f64 {
        let term =
            |entry: &Entry| diagonal.metric(entry.column as usize) * entry.value * entry.value;
        self.slots[slot].entries.iter().map(term).sum()
    }

    /// Allows for a column whose metric was `before`: corrects `G`, and keeps its true slopes.
    #[inline(always)]
    pub fn reweigh(&mut self, diagonal: &mut Diagonal, column: usize, before: f64) {
        let (n, change) = (self.slots.len(), diagonal.metric(column) - before);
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

    /// Moves the waiting steps into the diagonal's slopes, so that the metric can change freely.
    pub fn settle(&mut self, diagonal: &mut Diagonal) {
        for (target, shares) in self.shares.chunks_exact_mut(self.slots.len()).enumerate() {
            for (slot, share) in self.slots.iter().zip(shares) {
                for &Entry { value, column, .. } in &slot.entries {
                    let step = diagonal.metric(column as usize) * value * *share;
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
                let scaled = diagonal.metric(entry.column as usize) * entry.value;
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
    pub fn guard(&mut self, diagonal: &Diagonal) {
        let sizes = self.gram.iter().step_by(self.slots.len() + 1);
        let lost =
            |(slot, now): (&Slot, &f64)| (slot.size - CANCELLED * now) * slot.weight > CANCELLED;
        if self.slots.iter().zip(sizes).any(lost) {
            self.rebuild(diagonal);
        }
    }

    /// Folds the row in slot `next` into the diagonal. `shared` is scratch.
    pub fn evict(&mut self, diagonal: &mut Diagonal, shared: &mut Vec<(usize, Link, f64)>) {
        let (n, slot) = (self.slots.len(), self.next);
        let row = &self.slots[slot];
        shared.clear();
        shared.extend(row.shared.iter().map(|&position| {
            let column = row.entries[position as usize].column as usize;
            (column, diagonal.columns[column].newest, diagonal.metric(column))
        }));
        for target in 1..diagonal.targets() {
            for &Entry { value, column, .. } in &row.entries {
                let precision = diagonal.columns[column as usize].precision(diagonal.strength);
                let step = value * self.shares[target * n + slot] / precision;
                *diagonal.slope_mut(column as usize, target) += step;
            }
        }
        row.fold(self.shares[slot], diagonal.strength, &mut diagonal.columns);
        for &(column, mut link, before) in &*shared {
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
        self.clear_next();
    }

    /// Takes back a row that has been linked into slot `next`.
    pub fn withdraw(&mut self, diagonal: &mut Diagonal) {
        for entry in self.slots[self.next].entries.iter().rev() {
            diagonal.columns[entry.column as usize].newest = entry.older;
        }
        for (slot, Slot { entries, shared, .. }) in self.slots.iter_mut().enumerate() {
            shared.retain(|&position| {
                let column = &diagonal.columns[entries[position as usize].column as usize];
                column.newest.slot() != slot
            });
        }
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

    /// Forges the chains, oldest row first, in a diagonal that has none. Fails if the parts of the
    /// window do not fit together, as they may not in a file.
    pub fn relink(&mut self, diagonal: &mut Diagonal, targets: usize) -> Option<()> {
        let n = self.slots.len();
        let fits = n < 1 << SLOT_BITS
            && self.slots.get(self.next)?.entries.is_empty()
            && (self.gram.len(), self.shares.len()) == (n * n, n * targets)
            && self.slots.iter().all(|slot| slot.entries.len() <= MOST_ENTRIES);
        fits.then_some(())?;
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
