//! The matrices of the exact method.

use serde::Deserialize;

use crate::Result;
use crate::save::damaged;

/// Rows waited until there were this many.
pub(super) const BLOCK_ROWS: usize = 256;

/// A matrix as the bytes of each row. A triangle's rows start at their diagonal.
#[derive(Deserialize)]
pub(super) struct Grid<'a> {
    width: usize,
    #[serde(borrow)]
    pub rows: Vec<&'a [u8]>,
}

impl Grid<'_> {
    pub fn read(&self, shape: [usize; 2], is_triangle: bool) -> Result<Vec<Vec<f64>>> {
        let read_row = |(i, bytes): (usize, &&[u8])| {
            let (zeros, (numbers, rest)) = (usize::from(is_triangle) * i, bytes.as_chunks());
            let row = std::iter::repeat_n(0.0, zeros)
                .chain(numbers.iter().map(|x| f64::from_le_bytes(*x)));
            (zeros + numbers.len() == self.width && rest.is_empty()).then(|| row.collect())
        };
        let rows = self.rows.iter().enumerate().map(read_row);
        ([self.rows.len(), self.width] == shape)
            .then(|| rows.collect())
            .flatten()
            .ok_or_else(damaged)
    }
}

pub(super) fn require(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or_else(damaged)
}
