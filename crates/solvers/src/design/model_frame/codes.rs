//! Numbers the distinct integers of a stream from 0.

use foldhash::HashMap;

const NONE: u32 = u32::MAX;
/// The table may have so many slots for each distinct key, and this many in any case.
const SLOTS_PER_KEY: u64 = 32;
const SPARE_SLOTS: u64 = 1 << 12;

/// Keys that lie close together, as ids mostly do, index a table. Any others are hashed.
#[derive(Debug, Default)]
pub(super) struct Coder {
    /// The key of each code.
    pub keys: Vec<i64>,
    /// The code of the key `first + i`, or [`NONE`].
    table: Vec<u32>,
    first: i64,
    others: HashMap<i64, u32>,
    /// The least and the greatest key. `i64::MIN` stands for a blank, and does not count.
    range: Option<[i64; 2]>,
}

impl Coder {
    /// Replaces `codes` by those of so many rows.
    #[inline]
    pub fn encode(&mut self, rows: usize, key_of: impl Fn(usize) -> i64, codes: &mut Vec<u32>) {
        self.cover_range();
        codes.resize(rows, 0);
        // With nothing else in this loop, the reads of many rows overlap.
        let (table, first, mut is_complete) = (&self.table[..], self.first, true);
        for (row, code) in codes.iter_mut().enumerate() {
            *code = *table.get(place(key_of(row), first)).unwrap_or(&NONE);
            is_complete &= *code != NONE;
        }
        if is_complete {
            return;
        }
        let mut last = None;
        for (row, code) in codes.iter_mut().enumerate() {
            if *code == NONE {
                *code = match (key_of(row), last) {
                    (key, Some((last_key, code))) if key == last_key => code,
                    (key, _) => last.insert((key, self.find_or_add(key))).1,
                };
            }
        }
    }

    #[inline]
    fn slot(&mut self, key: i64) -> Option<&mut u32> {
        self.table.get_mut(place(key, self.first))
    }

    fn find_or_add(&mut self, key: i64) -> u32 {
        let new = self.keys.len() as u32;
        let code = match self.slot(key) {
            Some(slot) => {
                *slot = new.min(*slot);
                *slot
            }
            None => *self.others.entry(key).or_insert(new),
        };
        if code == new {
            self.keys.push(key);
            if key != i64::MIN {
                let [least, greatest] = self.range.unwrap_or([key; 2]);
                self.range = Some([least.min(key), greatest.max(key)]);
            }
        }
        code
    }

    /// Makes a table for all the keys so far, with as much room again, if they are close enough.
    fn cover_range(&mut self) {
        let Some([least, greatest]) = self.range else { return };
        let span = greatest.abs_diff(least).saturating_add(1);
        let is_covered = self.slot(least).is_some() && self.slot(greatest).is_some();
        if is_covered || span > (SPARE_SLOTS + SLOTS_PER_KEY * self.keys.len() as u64) / 2 {
            return;
        }
        (self.first, self.table) =
            (least.wrapping_sub(span as i64 / 2), vec![NONE; 2 * span as usize]);
        self.others = HashMap::default();
        for code in 0..self.keys.len() {
            let key = self.keys[code];
            match self.slot(key) {
                Some(slot) => *slot = code as u32,
                None => _ = self.others.insert(key, code as u32),
            }
        }
    }
}

/// Where a key would be in a table that starts at `first`.
#[inline(always)]
fn place(key: i64, first: i64) -> usize {
    usize::try_from(key.wrapping_sub(first).cast_unsigned()).unwrap_or(usize::MAX)
}
