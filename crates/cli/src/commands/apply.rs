//! What `predict` and `score` share: running a fitted model over rows.

use std::ops::Range;

use anyhow::Result;
use ksgd::{Purpose, Regression, Roles, Tally};
use ksgd_data::{Batch, Bound, Input, Selection};

use crate::sources::Sources;

/// Calls `take` on the files' rows, until it has returned the end of each batch. Notes and returns
/// what was missing or unknown in them. `begin` may select more columns of each file, and what it
/// returns is passed to `take`.
pub fn apply<T>(
    model: &Regression,
    sources: &mut Sources,
    roles: &Roles,
    purpose: Purpose,
    mut begin: impl FnMut(&Input, &mut Selection) -> Result<T>,
    mut take: impl FnMut(&mut Bound, &mut T, &Batch, Range<usize>) -> Result<usize>,
) -> Result<Tally> {
    sources.options.follow(model)?;
    let mut tally = Tally::default();
    sources.for_each(|sources, input| {
        let mut bound = Bound::new(&input, model.bind(&input.schema(), roles, purpose)?);
        let mut selection = bound.selection();
        let mut more = begin(&input, &mut selection)?;
        sources.read(input, &selection, |batch| {
            bound.give_all(batch, |bound, rows| take(bound, &mut more, batch, rows))
        })?;
        tally.merge(bound.model_frame.tally());
        Ok(())
    })?;
    sources.console.finish();
    tally.notes(purpose).iter().for_each(|note| sources.console.note(note));
    Ok(tally)
}
