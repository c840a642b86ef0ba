//! Fetching what the next step reads, a line at a time, while this one computes.

use crate::{LINE_BYTES, prefetch};

/// Rows that are wanted in the cache soon. Their addresses are hints, and are never read.
#[derive(Clone, Copy, Default)]
pub struct Ahead {
    line: *const u8,
    row_end: *const u8,
    row_bytes: usize,
    stride_bytes: usize,
    rows: usize,
}

impl Ahead {
    /// `rows` rows of `length` numbers, `stride` apart.
    pub fn new<T>(start: *const T, rows: usize, length: usize, stride: usize) -> Self {
        Self {
            line: start.cast(),
            row_end: start.wrapping_add(length).cast(),
            row_bytes: length * size_of::<T>(),
            stride_bytes: stride.wrapping_mul(size_of::<T>()),
            rows,
        }
    }

    /// Starts fetching one more line, if any is left.
    #[inline(always)]
    pub(super) fn step(&mut self) {
        if self.rows > 0 {
            prefetch(self.line);
            self.line = self.line.wrapping_add(LINE_BYTES);
            if self.line >= self.row_end {
                self.rows -= 1;
                self.row_end = self.row_end.wrapping_add(self.stride_bytes);
                self.line = self.row_end.wrapping_sub(self.row_bytes);
            }
        }
    }
}
