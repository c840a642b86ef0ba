//! Reading blocks of dense rows at the speed of memory.

use faer::MatRef;
use ksgd_kernels::{padded, prefetch};

/// Rows are fetched at least this many numbers before they are read.
const LEAST_LEAD: isize = 1024;

/// Row `row` of a matrix whose rows are contiguous.
#[inline(always)]
pub(super) fn row_of(matrix: MatRef<'_, f64>, row: usize) -> &[f64] {
    matrix.row(row).try_as_row_major().map_or(&[], |values| values.as_slice())
}

/// Fetches as many later rows as a block has, over the two sweeps that are made of the block.
pub(super) struct Fetcher(*const u8);

impl Fetcher {
    #[inline(always)]
    pub fn after(block: MatRef<'_, f64>) -> Self {
        let lead = (block.row_stride() * block.nrows() as isize).max(LEAST_LEAD);
        Self(block.as_ptr().wrapping_offset(lead).cast())
    }

    /// Fetches half as many numbers as the `count` just read, which is at most the constant `most`.
    #[inline(always)]
    pub fn half_of(&mut self, count: usize, most: usize) {
        for line in 0..most.div_ceil(2 * padded::<f64>(1)) {
            prefetch(self.0.wrapping_add(line * ksgd_kernels::LINE_BYTES));
        }
        self.0 = self.0.wrapping_add(count * size_of::<f64>() / 2);
    }
}
