//! Sparse rows that are kept for later.

use crate::{Batch, SparseRows};

/// An owned batch of sparse rows, with their targets and weights.
#[derive(Clone, Debug, Default)]
pub(crate) struct RowBuffer {
    /// Empty until there is a row, so that an unused buffer allocates nothing.
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl RowBuffer {
    #[inline]
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    /// How many non-zeros the rows have in all.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    pub fn push(&mut self, (indices, values): (&[u32], &[f64]), targets: &[f64], weight: f64) {
        self.offsets.resize(self.len() + 1, 0);
        self.indices.extend_from_slice(indices);
        self.values.extend_from_slice(values);
        self.offsets.push(self.indices.len());
        self.targets.extend_from_slice(targets);
        self.weights.push(weight);
    }

    /// The indices and values of a row.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let entries = self.offsets[row]..self.offsets[row + 1];
        (&self.indices[entries.clone()], &self.values[entries])
    }

    pub fn batch(&self) -> Batch<'_> {
        let offsets = if self.offsets.is_empty() { &[0] } else { &self.offsets[..] };
        let rows =
            SparseRows { offsets: Some(offsets), indices: &self.indices, values: &self.values };
        Batch::new(rows, &self.targets).weighted(&self.weights)
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.offsets.clear();
        self.indices.clear();
        [&mut self.values, &mut self.targets, &mut self.weights].into_iter().for_each(Vec::clear);
    }
}
