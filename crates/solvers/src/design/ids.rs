//! The columns of sparse ids.

use std::collections::HashMap;

use super::model_frame::UNKNOWN;

/// An id is small if it is below this many times the count of ids, so the table of small ids takes
/// at most 64 bytes a column.
const SPREAD: u64 = 8;

/// Distinct ids in the order that they came, which is that of their columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ids {
    ids: Vec<u64>,
    /// The column of each id below its length, or [`UNKNOWN`]. Indexing is several times faster
    /// than hashing.
    small: Vec<u32>,
    large: HashMap<u64, u32, foldhash::fast::RandomState>,
}

impl Ids {
    #[inline]
    pub fn all(&self) -> &[u64] {
        &self.ids
    }

    /// The column of an id, or [`UNKNOWN`].
    #[inline(always)]
    pub fn column(&self, id: u64) -> u32 {
        let small = usize::try_from(id).ok().and_then(|id| self.small.get(id));
        *small.or_else(|| self.large.get(&id)).unwrap_or(&UNKNOWN)
    }

    /// The column of an id, which is the next one if the id is new.
    #[inline]
    pub fn insert(&mut self, id: u64) -> u32 {
        let next = self.ids.len() as u32;
        if id >= self.small.len() as u64 && id / SPREAD <= u64::from(next) {
            self.count_as_small(id as usize);
        }
        let small = usize::try_from(id).ok().and_then(|id| self.small.get_mut(id));
        let column = small.unwrap_or_else(|| self.large.entry(id).or_insert(UNKNOWN));
        if *column == UNKNOWN {
            *column = next;
            self.ids.push(id);
        }
        *column
    }

    #[cold]
    fn count_as_small(&mut self, id: usize) {
        self.small.resize((id + 1).next_power_of_two(), UNKNOWN);
        let end = self.small.len() as u64;
        for (id, column) in self.large.extract_if(|&id, _| id < end) {
            self.small[id as usize] = column;
        }
    }

    /// Keeps the first `count` ids.
    pub fn truncate(&mut self, count: usize) {
        for id in self.ids.drain(count.min(self.ids.len())..) {
            if self.large.remove(&id).is_none() {
                self.small[id as usize] = UNKNOWN;
            }
        }
    }
}

impl FromIterator<u64> for Ids {
    fn from_iter<I: IntoIterator<Item = u64>>(all: I) -> Self {
        let mut ids = Self::default();
        all.into_iter().for_each(|id| _ = ids.insert(id));
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_columns_as_they_turn_small_and_lose_them_when_cut() {
        let all: Vec<u64> = (0..3000_u64)
            .map(|i| if i % 5 == 0 { u64::MAX - i } else { i * 7919 % 10_007 })
            .collect();
        let mut ids: Ids = all.iter().chain(&all).copied().collect();
        assert_eq!((ids.all(), ids.large.len()), (&all[..], 600));
        ids.truncate(1000);
        for (column, &id) in (0..).zip(&all) {
            assert_eq!(ids.column(id), if column < 1000 { column } else { UNKNOWN });
        }
    }
}
