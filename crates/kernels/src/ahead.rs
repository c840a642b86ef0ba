//! Fetching what the next step reads, a line at a time, while this one computes.

use crate::{LINE_BYTES, prefetch};

/// Memory that is wanted in the cache soon. Its addresses are hints, and need not be valid.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ahead {
    address: usize,
    /// The end of the row under way.
    end: usize,
    row_bytes: usize,
    stride_bytes: usize,
    later_rows: usize,
}

impl Ahead {
    /// The `bytes` from `start`.
    pub fn new<T>(start: *const T, bytes: usize) -> Self {
        Self { address: start.addr(), end: start.addr().saturating_add(bytes), ..Self::default() }
    }

    /// `rows` rows of `length` numbers, `stride` apart.
    pub fn rows<T>(start: *const T, rows: usize, length: usize, stride: isize) -> Self {
        let (row_bytes, stride_bytes) =
            (length * size_of::<T>(), (stride as usize).wrapping_mul(size_of::<T>()));
        rows.checked_sub(1).map_or_else(Self::default, |later_rows| Self {
            row_bytes,
            stride_bytes,
            later_rows,
            ..Self::new(start, row_bytes)
        })
    }

    /// Fetches `values` next, unless something else is still under way.
    pub fn then<T>(&mut self, values: &[T]) {
        if self.address >= self.end && self.later_rows == 0 {
            *self = Self::new(values.as_ptr(), size_of_val(values));
        }
    }

    /// Starts fetching one more line of the row under way, if any is left.
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        if self.address < self.end {
            prefetch(core::ptr::without_provenance::<u8>(self.address));
            self.address += LINE_BYTES;
        }
    }

    /// Goes on to the next row once this one is done. It belongs outside the innermost loop.
    #[inline(always)]
    pub(crate) fn turn(&mut self) {
        if self.address >= self.end && self.later_rows > 0 {
            self.later_rows -= 1;
            self.end = self.end.wrapping_add(self.stride_bytes);
            self.address = self.end.wrapping_sub(self.row_bytes);
        }
    }
}
