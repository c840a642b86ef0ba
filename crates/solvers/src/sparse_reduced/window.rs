//! The stored rows `U`, their small matrix `G = U C U'`, and the steps that wait with them.
//!
//! The true slopes are those of the [`Diagonal`] plus `C U' shares`. The stored entries of a column
//! form a chain from the newest to the oldest, so overlaps are found with no search.

use std::iter::successors;

use super::diagonal::Diagonal;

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

    /// Allows for a column whose metric was `before`: corrects `G`, and keeps its true slopes.
    #[inline(always)]
    pub fn reweigh(&mut self, diagonal: &mut Diagonal, column: usize, before: f64) {
        let (n, change) = (self.slots.len(), diagonal.metric(column) - before);
        let holders = chain(&self.slots, diagonal.columns[column].newest);
        for (slot, value) in holders.clone() {
            let (products, scaled) = (&mut self.gram[slot * n..][..n], change * value);
            holders.clone().for_each(|(other, value)| products[other] += scaled * value);
            for (target, share) in self.shares.iter().skip(slot).step_by(n).enumerate() {
                *diagonal.slope_mut(column, target) -= scaled * share;
            }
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

    /// Folds the row in slot `next` into the diagonal. `shared` is scratch, no shorter than it.
    pub fn evict(&mut self, diagonal: &mut Diagonal, shared: &mut [(u32, f64)]) {
        let (n, slot, strength) = (self.slots.len(), self.next, diagonal.strength);
        let Slot { entries, weight, .. } = &self.slots[slot];
        for (target, share) in self.shares.iter().skip(slot).step_by(n).enumerate().skip(1) {
            for &Entry { value, column, .. } in entries {
                let step = diagonal.metric(column as usize) * value * share;
                *diagonal.slope_mut(column as usize, target) += step;
            }
        }
        let (columns, share, mut count) = (&mut diagonal.columns[..], self.shares[slot], 0);
        let folding = *weight;
        for (position, entry) in entries.iter().enumerate() {
            let column = &mut columns[entry.column as usize];
            let metric = column.metric(strength);
            column.slope += metric * (entry.value * share);
            column.folded += folding * entry.value * entry.value;
            // Whether later rows hold the column cannot be foreseen, so list it with no branch.
            let held = column.newest != Link::to(slot, position);
            column.newest = std::hint::select_unpredictable(held, column.newest, Link::NONE);
            shared[count] = (entry.column, metric);
            count += usize::from(held);
        }
        for &(column, before) in &shared[..count] {
            let mut link = diagonal.columns[column as usize].newest;
            while link != Link::NONE {
                let older = &mut self.slots[link.slot()].entries[link.position()].older;
                if older.slot() == slot {
                    *older = Link::NONE;
                }
                link = *older;
            }
            self.reweigh(diagonal, column as usize, before);
        }
        self.clear_next();
    }

    /// Takes back a row that has been linked into slot `next`.
    pub fn withdraw(&mut self, diagonal: &mut Diagonal) {
        for entry in self.slots[self.next].entries.iter().rev() {
            diagonal.columns[entry.column as usize].newest = entry.older;
        }
        self.clear_next();
    }

    fn clear_next(&mut self) {
        let (n, slot) = (self.slots.len(), &mut self.slots[self.next]);
        slot.entries.clear();
        (slot.weight, slot.size) = (0.0, 0.0);
        for other in 0..n {
            (self.gram[self.next * n + other], self.gram[other * n + self.next]) = (0.0, 0.0);
        }
        self.shares.iter_mut().skip(self.next).step_by(n).for_each(|share| *share = 0.0);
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
        for slot in (self.next..n).chain(0..self.next) {
            for (position, entry) in self.slots[slot].entries.iter_mut().enumerate() {
                let newest = &mut diagonal.columns.get_mut(entry.column as usize)?.newest;
                (newest.slot() != slot).then_some(())?;
                entry.older = std::mem::replace(newest, Link::to(slot, position));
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
