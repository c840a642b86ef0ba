//! The rows of a few groups, laid end to end.

use std::ops::Range;

use faer::{ColRef, MatRef};
use ksgd_kernels::lanes::{LANES, Lanes, Layout};

use super::partition::Partition;
use crate::Batch;

/// A row that is not of the batch, and so has no place in the outputs.
pub(super) const NOWHERE: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(super) struct Wave {
    /// The features, the target and the weight.
    pub columns: Vec<Vec<f64>>,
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
    /// What each row multiplies the earlier weights of its group by, if they fade with time.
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
                partition.rows_of(run.clone()).copy_column(source, out);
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
            copy(width - 1, ColRef::from_slice(times), &mut self.times);
        }
        if !decays.is_empty() {
            partition.rows_of(groups.clone()).copy(decays, &mut self.decays);
        }
        for run in &runs {
            self.places.extend(old(run.start).map(|_| NOWHERE));
            match partition.rows_of(run.clone()) {
                rows if places.is_empty() => rows.extend(&mut self.places, |row| row as u32),
                rows => rows.copy(places, &mut self.places),
            }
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

    /// Empties it and places groups of so many stored and new rows.
    fn lay_out(&mut self, features: usize, lengths: impl Iterator<Item = [usize; 2]>) {
        self.columns.resize(features + 2, Vec::new());
        self.columns.iter_mut().for_each(Vec::clear);
        self.times.clear();
        self.decays.clear();
        self.places.clear();
        self.series.clear();
        self.stored.clear();
        let mut start = 0;
        for [stored, new] in lengths {
            self.series.push(start..start + stored + new);
            self.stored.push(stored);
            start += stored + new;
        }
    }

    /// Makes each row that has a weight multiply the earlier weights by `factor`.
    pub fn forget(&mut self, factor: f64) {
        let weights = self.columns[self.columns.len() - 1].iter();
        self.decays.extend(weights.map(|&weight| if weight > 0.0 { factor } else { 1.0 }));
    }

    /// Writes the origin for sums of products: each lane's first row, or 0 without an intercept.
    pub fn write_origin(&self, layout: Layout, ranges: &Ranges, origin: &mut [Lanes]) {
        for (origin, column) in origin.iter_mut().zip(&self.columns) {
            for (value, rows) in origin.0.iter_mut().zip(&ranges.0) {
                *value =
                    if layout.intercept && !rows.is_empty() { column[rows.start] } else { 0.0 };
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.columns[0].len()
    }

    pub fn weights(&self) -> &[f64] {
        &self.columns[self.columns.len() - 1]
    }

    /// How many numbers a stored row has: its features, target, weight and time.
    pub const fn stored_width(features: usize) -> usize {
        features + 3
    }

    /// Appends some rows as they are stored.
    pub fn store(&self, rows: Range<usize>, out: &mut Vec<f64>) {
        let (start, width) = (out.len(), Self::stored_width(self.features()));
        out.resize(start + rows.len() * width, 0.0);
        for (k, column) in self.columns.iter().chain([&self.times]).enumerate() {
            let values = column.get(rows.clone()).unwrap_or_default();
            out[start..].chunks_exact_mut(width).zip(values).for_each(|(row, &x)| row[k] = x);
        }
    }

    pub fn features(&self) -> usize {
        self.columns.len() - 2
    }
}

/// Some rows of a [`Wave`] for each lane. An idle lane has none.
pub(super) struct Ranges(pub [Range<usize>; LANES]);

impl Ranges {
    /// Those of up to [`LANES`] items.
    pub fn of<T>(items: &[T], range: impl Fn(&T) -> Range<usize>) -> Self {
        Self(std::array::from_fn(|lane| items.get(lane).map_or(0..0, &range)))
    }

    pub fn longest(&self) -> usize {
        self.0.iter().map(Range::len).max().unwrap_or(0)
    }

    /// Each lane's entries of a column but for its first few, or `idle` if it has no more.
    #[inline]
    pub fn series<'a>(
        &self,
        column: &'a [f64],
        skipped: usize,
        idle: &'a [f64],
    ) -> [&'a [f64]; LANES] {
        let mut series = [idle; LANES];
        for (series, rows) in
            series.iter_mut().zip(&self.0).filter(|(_, rows)| rows.len() > skipped)
        {
            *series = &column[rows.start + skipped..rows.end];
        }
        series
    }
}
