//! Finds the columns of sparse ids.

use super::UNKNOWN;
use super::levels::contains;
use super::matrix::Compressed;
use super::part::{Part, zero_gaps};
use crate::design::columns::Columns;
use crate::design::{Frame, Key};

const SMALL_IDS: u64 = 1 << 22;

/// For each small id, its column once it has been looked up. Indexing this is several times faster
/// than hashing the id.
#[derive(Debug, Default)]
pub(super) struct KnownIds(Vec<u32>);

impl KnownIds {
    #[inline(always)]
    fn get(&self, id: u64) -> u32 {
        usize::try_from(id).ok().and_then(|id| self.0.get(id)).map_or(UNKNOWN, |&column| column)
    }

    fn find(&mut self, id: u64, search: impl FnOnce() -> Option<u32>) -> u32 {
        let column = match self.get(id) {
            UNKNOWN => search().unwrap_or(UNKNOWN),
            column => return column,
        };
        if id < SMALL_IDS && column != UNKNOWN {
            self.0.resize(self.0.len().max(id as usize + 1), UNKNOWN);
            self.0[id as usize] = column;
        }
        column
    }

    /// Writes the part's rows, with the columns of the ids that have been looked up before.
    pub fn read(&self, frame: &Frame<'_>, part: &Part, out: &mut Compressed) {
        out.clear();
        // With no branch on what is found, the processor waits for many of the lookups at once.
        for (ids, values) in part.kept.iter().map(|&row| frame.entries(row)) {
            out.indices.extend(ids.iter().map(|&id| self.get(id)));
            out.values.extend_from_slice(values);
            out.end_row();
        }
        if !part.incomplete.is_empty() {
            zero_gaps(&mut out.values);
        }
    }

    /// Gives the other ids a column, where the model can have more.
    pub fn extend(
        &mut self,
        columns: &mut Columns,
        frame: &Frame<'_>,
        part: &Part,
        rows: &mut Compressed,
    ) {
        if contains(&rows.indices, UNKNOWN) {
            let ids = part.kept.iter().flat_map(|&row| frame.entries(row).0);
            for (column, &id) in rows.indices.iter_mut().zip(ids).filter(|(x, _)| **x == UNKNOWN) {
                *column = self.find(id, || columns.find_or_add(Key::Id(id)).ok());
            }
        }
    }

    /// Looks up the other ids, and returns how many entries it dropped for an id that the model
    /// lacks. With `is_strict`, such an entry's row is refused.
    pub fn complete(
        &mut self,
        columns: &Columns,
        frame: &Frame<'_>,
        part: &mut Part,
        rows: &mut Compressed,
        is_strict: bool,
    ) -> u64 {
        if !contains(&rows.indices, UNKNOWN) {
            return 0;
        }
        let (mut from, mut to) = (0, 0);
        for index in 0..part.kept.len() {
            for &id in frame.entries(part.kept[index]).0 {
                let column = match rows.indices[from] {
                    UNKNOWN => self.find(id, || columns.find(Key::Id(id))),
                    column => column,
                };
                if column == UNKNOWN && is_strict {
                    let reason = match columns {
                        Columns::Positions(count) => {
                            format!("the model's columns have the ids 0 to {}", count - 1)
                        }
                        _ => format!("the model has {} columns, the limit", columns.len()),
                    };
                    part.refuse(index, Some(&id.to_string()), reason);
                    return 0;
                }
                (rows.indices[to], rows.values[to]) = (column, rows.values[from]);
                (from, to) = (from + 1, to + usize::from(column != UNKNOWN));
            }
            rows.offsets[index + 1] = to;
        }
        (from - to) as u64
    }
}
