//! Finds the columns of a part's sparse ids.

use super::UNKNOWN;
use super::levels::contains;
use super::matrix::Compressed;
use super::part::{Part, zero_gaps};
use crate::design::columns::Columns;
use crate::design::{Frame, Key};

/// Writes the part's rows, with the columns of the ids that the model has.
pub(super) fn read(columns: &Columns, frame: &Frame<'_>, part: &Part, out: &mut Compressed) {
    out.clear();
    for (ids, values) in part.kept.iter().map(|&row| frame.entries(row)) {
        match columns {
            // With no branch on what is found, the processor waits for many of the lookups at once.
            Columns::Ids(known) => out.indices.extend(ids.iter().map(|&id| known.column(id))),
            _ => out
                .indices
                .extend(ids.iter().map(|&id| columns.find(Key::Id(id)).unwrap_or(UNKNOWN))),
        }
        out.values.extend_from_slice(values);
        out.end_row();
    }
    if !part.incomplete.is_empty() {
        zero_gaps(&mut out.values);
    }
}

/// Gives the other ids a column, where the model can have more.
pub(super) fn extend(columns: &mut Columns, frame: &Frame<'_>, part: &Part, rows: &mut Compressed) {
    if !contains(&rows.indices, UNKNOWN) {
        return;
    }
    for (&row, &start) in part.kept.iter().zip(&rows.offsets) {
        for (column, &id) in rows.indices[start..].iter_mut().zip(frame.entries(row).0) {
            if *column == UNKNOWN {
                *column = columns.find_or_add(Key::Id(id)).unwrap_or(UNKNOWN);
            }
        }
    }
}

/// Drops the entries whose ids the model lacks, and returns how many. With `is_strict`, such an
/// entry's row is refused.
pub(super) fn complete(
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
            let column = rows.indices[from];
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
