//! Sorting a batch's rows by group, and cutting the groups into pieces of work.

use std::iter::repeat_n;
use std::ops::Range;

use ksgd_kernels::lanes::LANES;
use ksgd_kernels::prefetch;

/// A wave holds about this many rows, so that it stays in the second-level cache.
const WAVE_ROWS: usize = 2048;
const FETCH_AHEAD: usize = 256;

/// The rows of a batch, by group and in their order within each.
#[derive(Clone, Debug, Default)]
pub(super) struct Partition {
    /// The groups that have rows, in order of their first.
    pub groups: Vec<u32>,
    /// Where each one's rows start in `order`, and where the last one's end.
    starts: Vec<u32>,
    order: Vec<u32>,
    /// A counter for each group of the model. All are 0 between batches.
    counters: Vec<u32>,
}

impl Partition {
    /// A counting sort, in time that does not depend on how many `groups` the model has. Without
    /// keys, all the rows are in group 0.
    pub fn sort(&mut self, keys: &[u32], rows: usize, groups: usize) {
        let Self { groups: found, starts, order, counters } = self;
        found.clear();
        starts.clear();
        starts.push(0);
        if keys.is_empty() {
            found.push(0);
            starts.push(rows as u32);
        } else {
            counters.resize(groups, 0);
            let mut runs = 0;
            for run in keys.chunk_by(|a, b| a == b) {
                let count = &mut counters[run[0] as usize];
                if *count == 0 {
                    found.push(run[0]);
                }
                (*count, runs) = (*count + run.len() as u32, runs + 1);
            }
            let mut end = 0;
            for &group in found.iter() {
                end += std::mem::replace(&mut counters[group as usize], end);
                starts.push(end);
            }
            let is_sorted = runs == found.len();
            if !is_sorted {
                order.resize(rows, 0);
                for (row, &key) in keys.iter().enumerate() {
                    let next = &mut counters[key as usize];
                    order[*next as usize] = row as u32;
                    *next += 1;
                }
            }
            found.iter().for_each(|&group| counters[group as usize] = 0);
            if !is_sorted {
                return;
            }
        }
        order.clear();
    }

    /// Where the rows of `groups[index]` are among the sorted rows.
    pub fn range_of(&self, index: usize) -> Range<usize> {
        self.starts[index] as usize..self.starts[index + 1] as usize
    }

    /// The rows of these of the `groups`.
    pub fn rows_of(&self, groups: Range<usize>) -> Members<'_> {
        let range = self.starts[groups.start] as usize..self.starts[groups.end] as usize;
        if self.order.is_empty() {
            Members::Run(range)
        } else {
            Members::Listed(&self.order[range])
        }
    }

    /// Ranges of `groups` that are worked on together: whole sets of lanes, unless the groups are
    /// long enough to fill the lanes with their parts. They do not depend on the threads.
    pub fn waves(&self) -> Vec<Range<usize>> {
        let (mut waves, mut first) = (Vec::new(), 0);
        for end in 1..=self.groups.len() {
            let rows = (self.starts[end] - self.starts[first]) as usize;
            let is_full = rows >= WAVE_ROWS * if (end - first) % LANES == 0 { 1 } else { LANES };
            if is_full || end == self.groups.len() {
                waves.push(first..end);
                first = end;
            }
        }
        waves
    }
}

/// Some rows of a batch.
pub(super) enum Members<'a> {
    Run(Range<usize>),
    Listed(&'a [u32]),
}

impl Members<'_> {
    /// Appends `value` of each row.
    #[inline]
    pub fn extend<T>(&self, out: &mut Vec<T>, value: impl Fn(usize) -> T) {
        match self {
            Self::Run(range) => out.extend(range.clone().map(value)),
            Self::Listed(rows) => out.extend(rows.iter().map(|&row| value(row as usize))),
        }
    }

    /// Appends the rows' entries of `values`.
    pub fn copy<T: Copy + Default>(&self, values: &[T], out: &mut Vec<T>) {
        match self {
            Self::Run(range) => out.extend_from_slice(&values[range.clone()]),
            Self::Listed(rows) => {
                let start = out.len();
                out.resize(start + rows.len(), T::default());
                // Interleaved rows lie too far apart for the hardware to fetch ahead.
                let later = rows.get(FETCH_AHEAD..).unwrap_or_default().iter().chain(rows.iter());
                for ((out, &row), &later) in out[start..].iter_mut().zip(*rows).zip(later) {
                    prefetch(values.as_ptr().wrapping_add(later as usize));
                    *out = values[row as usize];
                }
            }
        }
    }

    /// The same for a column of any stride.
    pub fn copy_column(&self, column: faer::ColRef<'_, f64>, out: &mut Vec<f64>) {
        match (self, column.try_as_col_major(), column.row_stride()) {
            (_, Some(column), _) => self.copy(column.as_slice(), out),
            (Self::Run(range), _, 0) => out.extend(repeat_n(column[0], range.len())),
            (Self::Listed(rows), _, 0) => out.extend(repeat_n(column[0], rows.len())),
            _ => self.extend(out, |row| column[row]),
        }
    }
}
