//! Sparse rows being built, and those of svmlight's ids.

use anyhow::Result;
use ksgd::{Naming, Regression, Solver, SparseRows};
use ksgd_data::Batch;

use super::part::{Part, Shape, or_zero};

const SMALL_IDS: u64 = 1 << 22;
const UNKNOWN: u32 = u32::MAX;

#[derive(Default)]
pub struct Sparse {
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    /// For each small id, its column once it has been looked up. Indexing this is several times
    /// faster than hashing the id.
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
        self.clear();
        // With no branch on what is found, the processor waits for many of the lookups at once.
        for row in part.kept.iter().map(|&row| entries.of_row(row)) {
            self.indices
                .extend(entries.ids[row.clone()].iter().map(|&id| known(&self.small_ids, id)));
            self.values.extend_from_slice(&entries.values[row]);
            self.end_row();
        }
        if part.has_gaps {
            self.values.iter_mut().for_each(|value| *value = or_zero(value));
        }
        if !self.indices.contains(&UNKNOWN) {
            return Ok(0);
        }
        let is_numbered = model.naming() == Naming::Positions && model.columns() > 0;
        let (count, mut from, mut to) = (self.indices.len(), 0, 0);
        for (index, &row) in part.kept.iter().enumerate() {
            for &id in &entries.ids[entries.of_row(row)] {
                let mut column = self.indices[from];
                if column == UNKNOWN {
                    column = self.look_up(id, model, learns && !is_numbered)?;
                }
                if column == UNKNOWN && is_numbered {
                    let reason =
                        format!("the model's columns have the ids 0 to {}", model.columns() - 1);
                    return Err(shape.blame(batch, row, Some(&id.to_string()), reason));
                }
                (self.indices[to], self.values[to]) = (column, self.values[from]);
                (from, to) = (from + 1, to + usize::from(column != UNKNOWN));
            }
            self.offsets[index + 1] = to;
        }
        self.indices.truncate(to);
        self.values.truncate(to);
        Ok((count - to) as u64)
    }

    fn look_up(&mut self, id: u64, model: &mut Regression, adds: bool) -> Result<u32> {
        let column = match known(&self.small_ids, id) {
            UNKNOWN if adds => model.add_column(id)?,
            UNKNOWN => model.id_index(id).unwrap_or(UNKNOWN),
            column => return Ok(column),
        };
        if id < SMALL_IDS {
            self.small_ids.resize(self.small_ids.len().max(id as usize + 1), UNKNOWN);
            self.small_ids[id as usize] = column;
        }
        Ok(column)
    }
}

#[inline(always)]
fn known(small_ids: &[u32], id: u64) -> u32 {
    usize::try_from(id).ok().and_then(|id| small_ids.get(id)).map_or(UNKNOWN, |&column| column)
}
