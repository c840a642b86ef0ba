//! The rows that an accumulator is offered: a whole batch, or some that are picked from one.

use std::ops::Range;

use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS};

use super::block::ahead;
use crate::Batch;

/// Some rows of a batch, which are learned where they lie. They have been checked, have weights
/// above 0, and can be borrowed as slices of `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Picked<'a> {
    pub batch: Batch<'a>,
    /// Their numbers in the batch.
    pub rows: &'a [u32],
    /// The first row of the batch to fetch from memory while these are multiplied.
    pub ahead: usize,
}

impl<'a> Picked<'a> {
    /// The features of each.
    pub fn features(self) -> impl DoubleEndedIterator<Item = &'a [f64]> {
        self.rows.iter().map(move |&row| self.batch.rows.borrow(row as usize).unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Offer<'a> {
    /// Its rows have yet to be checked.
    Whole(Batch<'a>),
    Picked(Picked<'a>),
}

impl Offer<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Whole(batch) => batch.rows.len(),
            Self::Picked(picked) => picked.rows.len(),
        }
    }

    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match *self {
            _ if range.len() == self.len() => *self,
            Self::Whole(batch) => Self::Whole(batch.slice(range)),
            Self::Picked(Picked { batch, rows, ahead }) => {
                Self::Picked(Picked { batch, ahead: ahead + range.start, rows: &rows[range] })
            }
        }
    }

    /// The memory to fetch while the block that ends at row `end` is multiplied.
    pub fn ahead(&self, end: usize) -> Ahead {
        match self {
            Self::Whole(batch) => ahead(batch.rows, end),
            Self::Picked(picked) => {
                ahead(picked.batch.rows, (picked.ahead + end).saturating_sub(BLOCK_ROWS))
            }
        }
    }
}
