//! What `predict` and `score` share: running a fitted model over rows.

use std::ops::Range;

use anyhow::Result;
use ksgd::{Purpose, Regression, Roles, Tally};
use ksgd_data::Batch;

use crate::frames::Bound;
use crate::sources::Sources;

/// Calls `take` on the files' rows, until it has returned the end of each batch. Notes and returns
/// what was missing or unknown in them.
pub fn apply(
    model: &Regression,
    sources: &mut Sources<'_>,
    roles: &Roles,
    purpose: Purpose,
    mut take: impl FnMut(&mut Bound, &Batch, Range<usize>) -> Result<usize>,
) -> Result<Tally> {
    sources.follow(model)?;
    let mut tally = Tally::default();
    sources.for_each(|sources, input| {
        let mut bound = Bound::new(&input, |schema| model.bind(schema, roles, purpose))?;
        sources.read(input, &bound.selection(), |batch| {
            bound.give_all(batch, |bound, rows| take(bound, batch, rows))
        })?;
        tally.merge(bound.model_frame.tally());
        Ok(())
    })?;
    sources.console.finish();
    tally.notes(purpose).iter().for_each(|note| sources.console.note(note));
    Ok(tally)
}
