//! Views of the ring that holds the latest rows.

use core::ops::Range;

/// The rows of a ring, oldest first, but for the one slot that the next row will take.
#[derive(Clone, Copy)]
pub struct Stored<'a, T> {
    older: &'a [T],
    newer: &'a [T],
    stride: usize,
    first_column: usize,
}

impl<'a, T: Copy> Stored<'a, T> {
    /// Splits a ring of rows that lie `stride` apart into the row at `slot` and the others, of
    /// which the one after `slot` is the oldest.
    ///
    /// # Panics
    /// If the ring has no such slot.
    #[inline(always)]
    pub fn split(ring: &'a mut [T], stride: usize, slot: usize) -> (Self, &'a mut [T]) {
        let (newer, rest) = ring.split_at_mut(slot * stride);
        let (slot, older) = rest.split_at_mut(stride);
        (Self { older, newer, stride, first_column: 0 }, slot)
    }

    /// The one stored row of a window with `m = 1`.
    #[inline(always)]
    pub fn one(row: &'a [T]) -> Self {
        Self { older: &[], newer: row, stride: 0, first_column: 0 }
    }

    /// Only the newest of the `count` rows, if there are any.
    #[inline(always)]
    #[must_use]
    pub fn newest(self, count: usize) -> Self {
        self.skip_columns(count.saturating_sub(1) * self.stride)
    }

    /// The same rows without their first `columns` columns.
    #[inline(always)]
    #[must_use]
    pub fn skip_columns(self, columns: usize) -> Self {
        Self { first_column: self.first_column + columns, ..self }
    }

    /// The first `length` numbers of row `index`.
    #[inline(always)]
    pub(crate) fn row(&self, index: usize, length: usize) -> &'a [T] {
        let start = index * self.stride + self.first_column;
        let (rows, start) = match start.checked_sub(self.older.len()) {
            Some(start) => (self.newer, start),
            None => (self.older, start),
        };
        &rows[start..][..length]
    }
}

/// All `m + 1` rows of a step, oldest first.
#[derive(Clone, Copy)]
pub struct Window<'a, T> {
    pub(super) stored: Stored<'a, T>,
    pub(super) newest: &'a [T],
    pub(super) rows: usize,
}

impl<'a, T: Copy> Window<'a, T> {
    /// The `rows` rows of a ring, `stride` apart, of which the one at `newest` came last.
    ///
    /// # Panics
    /// If the ring is too short.
    #[inline(always)]
    pub fn new(ring: &'a [T], rows: usize, stride: usize, newest: usize) -> Self {
        let (newer, rest) = ring[..rows * stride].split_at(newest * stride);
        let (newest, older) = rest.split_at(stride);
        Self { stored: Stored { older, newer, stride, first_column: 0 }, newest, rows }
    }

    #[inline(always)]
    pub(super) fn skip_columns(self, columns: usize) -> Self {
        Self { stored: self.stored.skip_columns(columns), newest: &self.newest[columns..], ..self }
    }

    /// How many rows there are: `m + 1`.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Some columns of row `index`.
    ///
    /// # Panics
    /// If there is no such row or column.
    #[inline(always)]
    pub fn row(&self, index: usize, columns: Range<usize>) -> &'a [T] {
        let length = columns.end - columns.start;
        if index + 1 == self.rows {
            return &self.newest[columns.start..][..length];
        }
        self.stored.skip_columns(columns.start).row(index, length)
    }
}
