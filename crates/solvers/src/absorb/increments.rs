//! Rows that are written one at a time, on their way to some sums.

use faer::MatRef;

use super::layout::PART_ROWS;
use crate::exact::Accumulator;
use crate::{Batch, Error, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Increments {
    /// Each row's regressors and targets. Only the first `rows` are kept.
    values: Vec<f64>,
    weights: Vec<f64>,
    rows: usize,
    targets: Vec<f64>,
}

impl Increments {
    /// Makes room for so many more rows of this width.
    pub fn reserve(&mut self, rows: usize, width: usize) {
        self.values.resize(self.values.len().max((self.rows + rows) * width), 0.0);
        self.weights.resize(self.weights.len().max(self.rows + rows), 0.0);
    }

    /// The place of the next row.
    #[inline(always)]
    pub fn slot(&mut self, width: usize) -> &mut [f64] {
        &mut self.values[self.rows * width..][..width]
    }

    /// Keeps the row in the slot, unless its weight is 0.
    #[inline(always)]
    pub fn keep(&mut self, weight: f64) {
        self.weights[self.rows] = weight;
        self.rows += usize::from(weight > 0.0);
    }

    pub fn is_full(&self) -> bool {
        self.rows >= PART_ROWS
    }

    pub fn clear(&mut self) {
        self.rows = 0;
    }

    pub fn drain_into(&mut self, sums: &mut Accumulator) -> Result<()> {
        let (rows, regressors, targets) =
            (std::mem::take(&mut self.rows), sums.columns(), sums.targets());
        let values = &self.values[..rows * (regressors + targets)];
        self.targets.resize(rows * targets, 0.0);
        for target in 0..targets {
            for row in 0..rows {
                self.targets[row * targets + target] =
                    values[row * (regressors + targets) + regressors + target];
            }
        }
        let values = MatRef::from_row_major_slice(values, rows, regressors + targets);
        let batch = Batch::new(values.subcols(0, regressors), &self.targets);
        sums.add(batch.weighted(&self.weights[..rows])).map_err(|_| {
            Error::TooLarge("the sums of these rows overflow; rescale the columns".into())
        })
    }
}
