//! Sums for each pair of codes that occurs.
//!
//! A hash table would cost each row a trip to memory. So rows wait in a list, which is sorted into
//! the table whenever it has outgrown that. Memory follows the distinct pairs.

use std::borrow::Cow;

use ksgd_kernels::prefetch;

use super::records::{AHEAD, add_multiple, filled, for_width, with_room};

/// The list may be `GROWTH` times as long as the table, which saves sorting. That is held within
/// these counts of numbers, unless the table itself has more.
const WAITING_NUMBERS: [usize; 2] = [1 << 15, 1 << 21];
const GROWTH: usize = 8;

/// The codes count from 0, and memory follows the greatest.
#[derive(Clone, Debug)]
pub(crate) struct PairSums {
    table: PairTable,
    waiting: Vec<[u32; 2]>,
    added: Vec<f64>,
    /// How many numbers may wait.
    room: usize,
}

/// Each pair once, in the order of the first codes, and then of arrival.
#[derive(Clone, Debug)]
pub(crate) struct PairTable {
    /// How many sums a pair has.
    width: usize,
    /// The pairs with the first code `i` are `starts[i]..starts[i + 1]`.
    starts: Vec<usize>,
    seconds: Vec<u32>,
    /// The second codes are below this.
    second_codes: usize,
    sums: Vec<f64>,
}

impl PairSums {
    pub fn new(width: usize) -> Self {
        let table = PairTable {
            width,
            starts: vec![0],
            seconds: Vec::new(),
            second_codes: 0,
            sums: Vec::new(),
        };
        Self { table, waiting: Vec::new(), added: Vec::new(), room: WAITING_NUMBERS[0] }
    }

    /// At most how many numbers it holds.
    pub fn numbers(&self) -> usize {
        self.table.sums.len() + self.added.len()
    }

    #[inline(always)]
    pub fn add(&mut self, pair: [u32; 2], values: &[f64]) {
        if self.waiting.last() == Some(&pair) {
            let start = self.added.len() - values.len();
            return add_multiple(1.0, values, &mut self.added[start..]);
        }
        if self.added.len() >= self.room {
            self.sort_in();
            self.waiting = with_room(self.room / values.len() + 1);
            self.added = with_room(self.room + values.len());
        }
        self.waiting.push(pair);
        self.added.extend_from_slice(values);
    }

    /// Sorts the waiting rows in, so that reads need not.
    pub fn settle(&mut self) {
        if !self.waiting.is_empty() {
            self.sort_in();
        }
    }

    fn sort_in(&mut self) {
        (self.table, self.waiting, self.added) = (self.with_waiting(), Vec::new(), Vec::new());
        let ([least, most], size) =
            (WAITING_NUMBERS, self.table.sums.len().max(self.table.firsts()));
        self.room = (GROWTH * size).clamp(least, most.max(size));
    }

    pub fn table(&self) -> Cow<'_, PairTable> {
        match self.waiting.is_empty() {
            true => Cow::Borrowed(&self.table),
            false => Cow::Owned(self.with_waiting()),
        }
    }

    #[inline(never)]
    fn with_waiting(&self) -> PairTable {
        let (old, width) = (&self.table, self.table.width);
        let (mut firsts, mut seconds) = (old.firsts(), old.second_codes);
        for &[first, second] in &self.waiting {
            (firsts, seconds) = (firsts.max(first as usize + 1), seconds.max(second as usize + 1));
        }

        // A counting sort by the first code, of each row's second code and place in the list.
        let mut ends = vec![0; firsts + 1];
        self.waiting.iter().for_each(|pair| ends[pair[0] as usize + 1] += 1);
        (1..=firsts).for_each(|first| ends[first] += ends[first - 1]);
        let mut sorted = filled([0; 2], self.waiting.len());
        for (row, &[first, second]) in self.waiting.iter().enumerate() {
            if let Some(later) = self.waiting.get(row + AHEAD) {
                prefetch(sorted.as_ptr().wrapping_add(ends[later[0] as usize]));
            }
            sorted[ends[first as usize]] = [second, row as u32];
            ends[first as usize] += 1;
        }

        let most = old.len() + sorted.len();
        let (starts, sums) = (with_room(firsts + 1), with_room(most * width));
        let mut new =
            PairTable { width, starts, seconds: with_room(most), second_codes: seconds, sums };
        let (mut latest, mut next) = (vec![0; seconds], 0);
        for_width!(
            width,
            for (first, &end) in ends[..firsts].iter().enumerate() {
                let start = new.len();
                new.starts.push(start);
                for (second, sums) in old.with_first(first) {
                    new.add_at_end(start, &mut latest, second, &sums[..width]);
                }
                for at in std::mem::replace(&mut next, end)..end {
                    if let Some(later) = sorted.get(at + AHEAD) {
                        prefetch(self.added.as_ptr().wrapping_add(later[1] as usize * width));
                    }
                    let (second, row) = (sorted[at][0] as usize, sorted[at][1] as usize);
                    new.add_at_end(start, &mut latest, second, &self.added[row * width..][..width]);
                }
            },
            2
        );
        new.starts.push(new.len());
        new
    }
}

impl PairTable {
    /// Adds to a pair of the last first code, whose pairs begin at `start`. For each second code,
    /// `latest` has 1 + the place of its latest pair.
    #[inline(always)]
    fn add_at_end(&mut self, start: usize, latest: &mut [usize], second: usize, values: &[f64]) {
        if latest[second] > start {
            add_multiple(1.0, values, &mut self.sums[(latest[second] - 1) * values.len()..]);
        } else {
            self.seconds.push(second as u32);
            self.sums.extend_from_slice(values);
            latest[second] = self.len();
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.seconds.len()
    }

    /// The sums of all the pairs.
    pub fn sums(&self) -> &[f64] {
        &self.sums
    }

    /// The first codes are below this.
    pub fn firsts(&self) -> usize {
        self.starts.len() - 1
    }

    /// The second code and the sums of each pair that has this first code.
    #[inline]
    pub fn with_first(&self, first: usize) -> impl Iterator<Item = (usize, &[f64])> + Clone {
        let places = self.starts.get(first..first + 2).map_or(0..0, |ends| ends[0]..ends[1]);
        places.map(|at| (self.seconds[at] as usize, &self.sums[at * self.width..][..self.width]))
    }

    pub fn iter(&self) -> impl Iterator<Item = ([usize; 2], &[f64])> + Clone {
        let pairs = |first| self.with_first(first).map(move |(second, x)| ([first, second], x));
        (0..self.firsts()).flat_map(pairs)
    }
}
