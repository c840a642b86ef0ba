//! The rows of a few groups, laid end to end, and their way into the lanes.

use std::ops::Range;

use faer::{ColRef, MatRef};
use ksgd_kernels::lanes::{LANES, Lanes};

use super::partition::Partition;
use crate::Batch;

/// A row that is not of the batch, and so has no place in the outputs.
pub(super) const NOWHERE: u32 = u32::MAX;

/// For each lane, a row of a [`Wave`]. An idle lane has row 0.
pub(super) type Picks = [usize; LANES];

/// Row 0 has weight 0 and decay 1, so adding it changes nothing.
#[derive(Debug, Default)]
pub(super) struct Wave {
    /// The features, the target and the weight.
    columns: Vec<Vec<f64>>,
    /// Empty if the rows have no times.
    pub times: Vec<f64>,
    /// What each row multiplies the earlier weights by. Empty if nothing fades.
    pub decays: Vec<f64>,
    /// Each row's place in the outputs.
    pub places: Vec<u32>,
    /// Each group's rows.
    pub series: Vec<Range<usize>>,
    /// How many of each group's first rows were stored from earlier batches.
    pub stored: Vec<usize>,
}

/// Rows that are valid, as dense `f64`.
#[derive(Clone, Copy)]
pub(super) struct Checked<'a> {
    pub features: MatRef<'a, f64>,
    pub batch: Batch<'a>,
    /// What each row multiplies the earlier weights of its group by, if anything fades.
    pub decays: &'a [f64],
    /// Each row's place in the outputs, unless that is its index.
    pub places: &'a [u32],
}

impl Wave {
    /// Holds some groups of a batch, each after the rows that it has `stored`, if any.
    ///
    /// It goes a column at a time, since interleaved groups share their cache lines.
    pub fn fill(
        &mut self,
        rows: Checked<'_>,
        partition: &Partition,
        groups: Range<usize>,
        stored: &[&[f64]],
    ) {
        let (Checked { features, batch, decays, places }, p) = (rows, rows.features.ncols());
        let width = Self::stored_width(p);
        let old = |index: usize| {
            stored.get(index - groups.start).copied().unwrap_or_default().chunks_exact(width)
        };
        self.lay_out(
            p,
            groups.clone().map(|index| [old(index).len(), partition.range_of(index).len()]),
        );
        let runs: Vec<Range<usize>> = match stored.iter().all(|rows| rows.is_empty()) {
            true => vec![groups.clone()],
            false => groups.clone().map(|index| index..index + 1).collect(),
        };
        let copy = |k: usize, source: ColRef<'_, f64>, out: &mut Vec<f64>| {
            for run in &runs {
                out.extend(old(run.start).map(|row| row[k]));
                partition.rows_of(run.clone()).copy(source, out);
            }
        };
        let one = [1.0];
        let ones = ColRef::from_repeated_ref(&one[0], features.nrows());
        let labels =
            [ColRef::from_slice(batch.targets), batch.weights.map_or(ones, ColRef::from_slice)];
        for (k, (source, out)) in
            features.col_iter().chain(labels).zip(&mut self.columns).enumerate()
        {
            copy(k, source, out);
        }
        if let Some(times) = batch.times {
            self.times.push(0.0);
            copy(width - 1, ColRef::from_slice(times), &mut self.times);
        }
        if !decays.is_empty() {
            self.decays.push(1.0);
            partition.rows_of(groups.clone()).copy(ColRef::from_slice(decays), &mut self.decays);
        }
        for run in &runs {
            self.places.extend(old(run.start).map(|_| NOWHERE));
            partition
                .rows_of(run.clone())
                .extend(&mut self.places, |row| places.get(row).map_or(row as u32, |&place| place));
        }
    }

    /// Holds only rows that groups have stored, without their times.
    pub fn fill_stored(&mut self, features: usize, stored: &[&[f64]]) {
        let width = Self::stored_width(features);
        self.lay_out(features, stored.iter().map(|rows| [rows.len() / width, 0]));
        for (k, column) in self.columns.iter_mut().enumerate() {
            column
                .extend(stored.iter().flat_map(|rows| rows.chunks_exact(width)).map(|row| row[k]));
        }
    }

    /// Empties it but for row 0, and places groups of so many stored and new rows.
    fn lay_out(&mut self, features: usize, lengths: impl Iterator<Item = [usize; 2]>) {
        self.columns.resize(features + 2, Vec::new());
        for column in &mut self.columns {
            column.clear();
            column.push(0.0);
        }
        self.times.clear();
        self.decays.clear();
        self.places.clear();
        self.places.push(NOWHERE);
        self.series.clear();
        self.stored.clear();
        let mut start = 1;
        for [stored, new] in lengths {
            self.series.push(start..start + stored + new);
            self.stored.push(stored);
            start += stored + new;
        }
    }

    pub fn rows(&self) -> usize {
        self.columns[0].len() - 1
    }

    pub fn weights(&self) -> &[f64] {
        &self.columns[self.columns.len() - 1]
    }

    /// How many numbers a stored row has: its features, target, weight and time.
    pub const fn stored_width(features: usize) -> usize {
        features + 3
    }

    /// Appends a row as it is stored.
    pub fn store(&self, row: usize, out: &mut Vec<f64>) {
        out.extend(self.columns.iter().map(|column| column[row]));
        out.push(self.times.get(row).copied().unwrap_or(0.0));
    }

    pub fn features(&self) -> usize {
        self.columns.len() - 2
    }

    /// Writes the picked rows as the kernels take them.
    #[inline]
    pub fn gather(&self, picks: &Picks, row: &mut [Lanes]) {
        for (lanes, column) in row.iter_mut().zip(&self.columns) {
            gather(column, picks, lanes);
        }
    }
}

#[inline(always)]
pub(super) fn gather(column: &[f64], picks: &Picks, lanes: &mut Lanes) {
    for (value, &pick) in lanes.0.iter_mut().zip(picks) {
        *value = column[pick];
    }
}

/// Row `step` of each range, or row 0 past its end.
#[inline(always)]
pub(super) fn picks_at(ranges: &[Range<usize>; LANES], step: usize) -> Picks {
    std::array::from_fn(|lane| {
        let row = ranges[lane].start + step;
        if row < ranges[lane].end { row } else { 0 }
    })
}

/// The range of each of up to [`LANES`] items, empty in the idle lanes, and the longest length.
pub(super) fn ranges_of<T>(
    items: &[T],
    range: impl Fn(&T) -> Range<usize>,
) -> ([Range<usize>; LANES], usize) {
    let ranges: [_; LANES] = std::array::from_fn(|lane| items.get(lane).map_or(0..0, &range));
    let longest = ranges.iter().map(Range::len).max().unwrap_or(0);
    (ranges, longest)
}
