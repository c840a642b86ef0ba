//! What `predict` and `score` share: running a fitted model over rows.

use anyhow::Result;
use indexmap::IndexMap;
use ksgd::Regression;

use crate::args::{Missing, Roles};
use crate::binding::{Purpose, bind};
use crate::encode::Encoder;
use crate::recipe::Model;
use crate::report::missing_counts;
use crate::sources::Sources;
use crate::text::plural;

/// Calls `predict` on each part of the files' rows and then `take` on the same part, and notes
/// what was missing or unknown. Afterwards the recipe's counts are of these rows.
pub fn apply<State>(
    model: &mut Model,
    sources: &mut Sources<'_>,
    (roles, purpose): (&Roles, Purpose),
    state: &mut State,
    predict: impl Fn(&mut State, &Regression, ksgd::Batch<'_>) -> ksgd::Result<()>,
    take: impl Fn(&mut State, &Encoder) -> Result<()>,
) -> Result<()> {
    model.recipe.skipped = 0;
    model.recipe.columns.values_mut().for_each(|source| source.missing = 0);
    sources.follow(&model.regression)?;
    sources.expect_columns_of(&model.recipe);
    let mut unknown = IndexMap::<Option<String>, u64>::new();
    sources.for_each(|sources, input| {
        let binding = bind(model, &input, roles, purpose)?;
        let mut encoder = Encoder::new(model, &input, &binding, purpose)?;
        sources.read(input, &encoder.selection().clone(), |batch| {
            let mut start = 0;
            while start < batch.rows() {
                encoder.prepare(batch, start..batch.rows(), model)?;
                predict(state, &model.regression, encoder.rows(batch))
                    .map_err(|error| encoder.locate(batch, &model.regression, error))?;
                take(state, &encoder)?;
                start = encoder.covered().0.end;
            }
            Ok(())
        })?;
        for (column, count) in encoder.unknown() {
            *unknown.entry(column.map(String::from)).or_default() += count;
        }
        Ok(())
    })?;
    sources.console.finish();
    for (column, count) in unknown {
        sources.console.note(match column {
            Some(name) => format!(
                "column {name:?} has a level that the model never saw in {}; \
                 it counts as the average level",
                plural(count, "row")
            ),
            None => format!("passed over {} whose id the model never saw", plural(count, "value")),
        });
    }
    if let Some(counts) = missing_counts(&model.recipe) {
        let rows = plural(model.recipe.skipped, "row");
        sources.console.note(match (model.recipe.missing, purpose) {
            (Missing::Zero, Purpose::Predict) => format!("took missing values for 0{counts}"),
            (_, Purpose::Predict) => format!("printed NaN for {rows} with missing values{counts}"),
            _ => format!("skipped {rows} with missing values{counts}"),
        });
    }
    Ok(())
}
