//! A copy of the row being learned, and what it will do to its columns.

use std::hint::select_unpredictable;

use ksgd_kernels::prefetch;
use ksgd_kernels::sparse::{Changes, READ_AHEAD};

use super::diagonal::{Column, Diagonal};
use crate::numeric::aligned::{Aligned, padded};
use crate::{Fault, Result, Rows};

/// The most entries of one row.
pub(super) const MOST_ENTRIES: usize = 2_000_000;
/// Columns are fetched at least this many entries before they are needed, across the ends of rows.
const FETCH_AHEAD: usize = 160;
/// Searching a row for one column costs as much as marking this many.
const SEARCH_COST: usize = 4;
const PADDING: usize = padded::<f64>(1);

/// The entries of a [`Row`]. Of those with the same index, the first has their sum and the others are 0.
pub(super) struct Entries<'a> {
    pub indices: &'a mut [u32],
    pub values: &'a mut [f64],
    pub changes: Changes<'a>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Row {
    /// How many entries there are. Every slice has room for more.
    pub length: usize,
    /// The mark of the first entry's column, which the others follow. Without one, the indices rise.
    first_mark: Option<u32>,
    /// The features, which are the columns of the diagonal less 1.
    indices: Vec<u32>,
    numbers: Aligned<f64>,
}

impl Row {
    /// The first `length` entries.
    #[inline(always)]
    pub fn parts_to(&mut self, length: usize) -> Entries<'_> {
        let (room, mut rest) = (self.indices.len(), &mut self.numbers[..]);
        let mut next = || {
            let part;
            (part, rest) = std::mem::take(&mut rest).split_at_mut(room);
            part
        };
        let values = &mut next()[..length];
        let changes = Changes {
            slopes: next(),
            kept: next(),
            gains: next(),
            counts: next(),
            scales: next(),
            step_scales: next(),
        };
        Entries { indices: &mut self.indices[..length], values, changes }
    }

    #[inline(always)]
    pub fn parts(&mut self) -> Entries<'_> {
        self.parts_to(self.length)
    }

    /// The most entries that there is room for, and that room.
    #[inline(always)]
    pub fn room(&mut self) -> (usize, Changes<'_>) {
        (self.indices.len().min(MOST_ENTRIES), self.parts_to(0).changes)
    }

    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        &self.numbers[..self.length]
    }

    /// The column in the diagonal and the value of each entry.
    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.indices.iter().zip(self.values()).map(|(&index, &value)| (index as usize + 1, value))
    }

    /// Where a column of the diagonal is among the first `length` entries, or else a place past them.
    #[inline(always)]
    pub fn position(&self, length: usize, column: usize, record: &Column) -> usize {
        if let Some(first) = self.first_mark {
            return record.mark.wrapping_sub(first) as usize;
        }
        let (indices, index) = (&self.indices[..length], column as u32 - 1);
        let place = indices.partition_point(|&other| other < index);
        select_unpredictable(self.indices[place] == index, place, length)
    }

    /// Sets the length, and leaves room for `spare` more entries.
    #[inline(always)]
    fn resize(&mut self, length: usize, spare: usize, row: usize) -> Result<()> {
        if length > MOST_ENTRIES {
            return Err(Fault::TooManyEntries(MOST_ENTRIES).at(row));
        }
        if length + spare + PADDING > self.indices.len() {
            // An odd count of cache lines keeps the slices in different sets of the cache.
            let room = padded::<f64>(2 * (length + spare) + PADDING) | PADDING;
            (self.numbers, self.indices) = (Aligned::zeros(7 * room)?, vec![0; room]);
        }
        self.length = length;
        Ok(())
    }

    /// Copies row number `row`, and leaves room for `spare` more entries, as many as will be looked for.
    #[inline(always)]
    pub fn read(
        &mut self,
        rows: &Rows<'_>,
        row: usize,
        spare: usize,
        diagonal: &mut Diagonal,
    ) -> Result<()> {
        if let Rows::Sparse(sparse) = rows {
            let (indices, values) = sparse.row(row);
            self.resize(indices.len(), spare, row)?;
            for start in (READ_AHEAD..READ_AHEAD + indices.len()).step_by(2 * PADDING) {
                prefetch(indices.as_ptr().wrapping_add(start));
                prefetch(values.as_ptr().wrapping_add(start));
                prefetch(values.as_ptr().wrapping_add(start + PADDING));
            }
            self.indices[..self.length].copy_from_slice(indices);
            self.numbers[..self.length].copy_from_slice(values);
            let is_searched = SEARCH_COST * spare <= indices.len()
                && is_rising(indices, diagonal.columns.len() - 1);
            self.first_mark = None;
            if !is_searched && !self.mark(indices, diagonal) {
                sparse.checked_row(row, diagonal.columns.len() - 1)?;
            }
            return Ok(());
        }
        self.read_dense(rows, row, spare, diagonal)
    }

    #[inline(never)]
    fn read_dense(
        &mut self,
        rows: &Rows<'_>,
        row: usize,
        spare: usize,
        diagonal: &mut Diagonal,
    ) -> Result<()> {
        let length = count_non_zeros(*rows, row);
        self.resize(length, spare, row)?;
        let (first, mut position) = (diagonal.fresh_marks(length as u32), 0);
        self.first_mark = Some(first);
        for_each_non_zero(*rows, row, |index, value| {
            diagonal.columns[index + 1].mark = first + position as u32;
            (self.indices[position], self.numbers[position]) = (index as u32, value);
            position += 1;
        });
        Ok(())
    }

    /// A fresh mark shows a repeated index, and where a common column is. Ids get their columns in the
    /// order that they come, so most rows of a file would have to be sorted otherwise. Fails if an
    /// index is out of range.
    #[inline(always)]
    fn mark(&mut self, indices: &[u32], diagonal: &mut Diagonal) -> bool {
        let first = diagonal.fresh_marks(indices.len() as u32);
        let features = &mut diagonal.columns[1..];
        for (position, &index) in indices.iter().enumerate() {
            let Some(column) = features.get_mut(index as usize) else { return false };
            if column.mark < first {
                column.mark = first + position as u32;
            } else {
                self.add_to_earlier((column.mark - first) as usize, position);
            }
        }
        self.first_mark = Some(first);
        true
    }

    #[cold]
    fn add_to_earlier(&mut self, earlier: usize, later: usize) {
        self.numbers[earlier] += std::mem::take(&mut self.numbers[later]);
    }
}

/// Whether the indices rise, and so are distinct, and are all below `columns`.
#[inline(always)]
pub(super) fn is_rising(indices: &[u32], columns: usize) -> bool {
    let mut all = indices.last().is_none_or(|&last| (last as usize) < columns);
    // With no early exit, this loop is vectorised.
    for i in 1..indices.len() {
        all &= indices[i - 1] < indices[i];
    }
    all
}

/// `count` indices to fetch while row `row` is used: those of the next row, or from further on.
#[inline(always)]
pub(super) fn ahead<'a>(rows: &Rows<'a>, row: usize, count: usize) -> Option<&'a [u32]> {
    let Rows::Sparse(rows) = rows else { return None };
    let start = rows.row(row).0.len().max(FETCH_AHEAD);
    rows.indices_from(row).get(start..start + count)
}

/// A row's product with the slopes that the columns hold, if its indices are in range.
#[inline(always)]
pub(super) fn dot(
    indices: &[u32],
    values: &[f64],
    ahead: Option<&[u32]>,
    features: &[Column],
) -> Option<f64> {
    let mut sum = 0.0;
    for ((&index, value), &ahead) in indices.iter().zip(values).zip(ahead.unwrap_or(indices)) {
        prefetch(features.as_ptr().wrapping_add(ahead as usize));
        sum += value * features.get(index as usize)?.slope;
    }
    Some(sum)
}

pub(super) fn count_non_zeros(rows: Rows<'_>, row: usize) -> usize {
    let mut count = 0;
    for_each_non_zero(rows, row, |_, _| count += 1);
    count
}

/// Calls `visit` with the index and value of each entry of a row that is not 0.
#[inline(always)]
pub(super) fn for_each_non_zero(rows: Rows<'_>, row: usize, mut visit: impl FnMut(usize, f64)) {
    let mut entry = |(index, value): (usize, f64)| {
        if value != 0.0 {
            visit(index, value);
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
