//! Sparse rows being built, and those of svmlight's ids.

use anyhow::Result;
use ksgd::{Naming, Regression, Solver, SparseRows};
use ksgd_data::Batch;

use super::part::{Part, Shape, or_zero};

#[derive(Default)]
pub struct Sparse {
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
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
        self.clear();
        if learns && !is_numbered && !part.has_gaps {
            let all = entries.offsets[part.range.start]..entries.offsets[part.range.end];
            self.offsets.extend(part.kept.iter().map(|&row| entries.offsets[row + 1] - all.start));
            self.values.extend_from_slice(&entries.values[all.clone()]);
            model.add_ids(&entries.ids[all], &mut self.indices)?;
            return Ok(0);
        }
        let mut unknown = 0;
        for &row in &part.kept {
            for entry in entries.of_row(row) {
                let (id, value) = (entries.ids[entry], or_zero(&entries.values[entry]));
                match model.id_index(id) {
                    Some(column) => self.push(column, value),
                    None if is_numbered => {
                        let last = model.columns() - 1;
                        let reason = format!("the model's columns have the ids 0 to {last}");
                        return Err(shape.blame(batch, row, Some(&id.to_string()), reason));
                    }
                    None if learns => self.push(model.add_column(id)?, value),
                    None => unknown += 1,
                }
            }
            self.end_row();
        }
        Ok(unknown)
    }
}
