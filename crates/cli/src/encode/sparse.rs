//! Sparse rows being built, and those of svmlight's ids.

use anyhow::Result;
use ksgd::{Naming, Regression, Solver, SparseRows};
use ksgd_data::Batch;

use super::part::{Part, Shape, or_zero};

const SMALL_IDS: u64 = 1 << 22;

#[derive(Default)]
pub struct Sparse {
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    /// For each small id, its column plus 1, or 0 until it is looked up. Indexing this is several
    /// times faster than hashing the id.
    small_ids: Vec<u32>,
}

impl Sparse {
    pub fn clear(&mut self) {
        self.offsets.splice(.., [0]);
        self.indices.clear();
        self.values.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, column: u32, value: f64) {
        self.indices.push(column);
        self.values.push(value);
    }

    pub fn end_row(&mut self) {
        self.offsets.push(self.indices.len());
    }

    pub fn rows(&self) -> SparseRows<'_> {
        SparseRows::new(&self.offsets, &self.indices, &self.values).expect("whole rows")
    }

    /// Becomes the part's rows, with the model's column for each id. A model that `learns` gains
    /// the new ids; for any other, this returns how many entries it does not know.
    pub fn fill_with_ids(
        &mut self,
        (shape, batch, part): (&Shape, &Batch, &Part),
        model: &mut Regression,
        learns: bool,
    ) -> Result<u64> {
        let entries = batch.entries();
        let is_numbered = model.naming() == Naming::Positions && model.columns() > 0;
        let mut unknown = 0;
        self.clear();
        for &row in &part.kept {
            let mut rest = entries.of_row(row);
            loop {
                rest.start +=
                    self.push_known(&entries.ids[rest.clone()], &entries.values[rest.clone()]);
                let Some(entry) = rest.next() else { break };
                let id = entries.ids[entry];
                let column = match model.id_index(id) {
                    Some(column) => column,
                    None if is_numbered => {
                        let last = model.columns() - 1;
                        let reason = format!("the model's columns have the ids 0 to {last}");
                        return Err(shape.blame(batch, row, Some(&id.to_string()), reason));
                    }
                    None if learns => model.add_column(id)?,
                    None => {
                        unknown += 1;
                        continue;
                    }
                };
                self.remember(id, column);
                self.push(column, entries.values[entry]);
            }
            self.end_row();
        }
        if part.has_gaps {
            self.values.iter_mut().for_each(|value| *value = or_zero(value));
        }
        Ok(unknown)
    }

    /// Adds entries while their columns are in `small_ids`, and returns how many.
    #[inline]
    fn push_known(&mut self, ids: &[u64], values: &[f64]) -> usize {
        let column = |&id: &u64| self.small_ids.get(usize::try_from(id).ok()?)?.checked_sub(1);
        let before = self.indices.len();
        self.indices.extend(ids.iter().map_while(column));
        let count = self.indices.len() - before;
        self.values.extend_from_slice(&values[..count]);
        count
    }

    fn remember(&mut self, id: u64, column: u32) {
        if id < SMALL_IDS {
            self.small_ids.resize(self.small_ids.len().max(id as usize + 1), 0);
            self.small_ids[id as usize] = column + 1;
        }
    }
}
