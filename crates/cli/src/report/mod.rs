//! A model's summary, with what the program did to the columns, as a table or as JSON.

mod json;

use std::mem::ManuallyDrop;

use anyhow::Result;
use foldhash::HashMap;
use indexmap::IndexMap;
use ksgd::{Solver, Summary};

use crate::args::Missing;
use crate::recipe::{Model, Recipe, Role, indicator_name, wavelet_names};
use crate::text::{json_text, plural, printable};

pub fn of(model: &Model, as_json: bool) -> Result<String> {
    let Model { regression, recipe } = model;
    let mut references = references(model);
    let column =
        |(name, level): (&&str, &&str)| regression.column_index(&indicator_name(name, level));
    let redundant: Vec<_> = references.iter().filter_map(column).collect();
    // The program is about to end, and freeing a million names one by one takes long.
    let mut summary = ManuallyDrop::new(regression.summary_without(&redundant)?);
    // A penalty or a wide method shares the effects among all the levels.
    if summary.columns.len() == regression.columns() {
        references.clear();
    }
    if recipe.is_sparse || recipe.factors().next().is_some() {
        put_in_order(&mut summary, recipe);
    }
    if as_json {
        return json_text(&json::Report::new(&summary, recipe, &references));
    }
    Ok(format!("{}\n{}", *summary, notes(recipe, &references)))
}

/// The model has its columns in the order that they first appeared. A reader expects the table's
/// order with each column's levels sorted, or rising ids.
fn put_in_order(summary: &mut Summary, recipe: &Recipe) {
    let names = recipe.columns.iter().flat_map(|(name, source)| match &source.role {
        Role::Text(factor) => {
            factor.sorted_levels().map(|level| indicator_name(name, level)).collect()
        }
        Role::Wavelets(_) => wavelet_names(name, recipe.haar.unwrap_or(0)).collect(),
        _ => vec![name.clone()],
    });
    let places: HashMap<String, u64> = names.zip(0..).collect();
    let place = |name: &String| {
        if recipe.is_sparse { name.parse().ok() } else { places.get(name).copied() }
    };
    let mut order: Vec<_> = (0..summary.columns.len()).collect();
    order.sort_by_cached_key(|&column| place(&summary.columns[column]).unwrap_or(u64::MAX));
    summary.columns = order.iter().map(|&x| std::mem::take(&mut summary.columns[x])).collect();
    for target in &mut summary.targets {
        target.slopes = order.iter().map(|&column| target.slopes[column]).collect();
        if let Some(statistics) = &mut target.statistics {
            statistics.terms = order.iter().map(|&column| statistics.terms[column]).collect();
            (0..).zip(&mut statistics.terms).for_each(|(column, term)| term.column = Some(column));
        }
    }
}

/// The reference level of each text column. Without an intercept the first text column keeps all
/// its levels, as in R.
fn references(model: &Model) -> IndexMap<&str, &str> {
    let factors = model.recipe.factors().filter_map(|(name, x)| Some((name, x.reference()?)));
    factors.skip(usize::from(!model.regression.options().fit_intercept)).collect()
}

/// The columns that the model does without, each with the reason.
fn left_out(recipe: &Recipe) -> impl Iterator<Item = (&str, &'static str)> {
    let is_left_out = |role: &Role| !role.is_needed() && !role.is_label();
    let columns = recipe.columns.iter().filter(move |(_, source)| is_left_out(&source.role));
    columns.map(|(name, source)| (name.as_str(), source.role.description()))
}

fn missing(recipe: &Recipe) -> impl Iterator<Item = (&str, u64)> {
    let counts = recipe.columns.iter().map(|(name, source)| (name.as_str(), source.missing));
    counts.filter(|&(_, count)| count > 0)
}

/// `: a 3, b 1`, if any row lacked a number. svmlight's ids are not listed.
pub fn missing_counts(recipe: &Recipe) -> Option<String> {
    let counts = listed(missing(recipe).map(|(name, count)| format!("{name} {count}")));
    counts.map(|counts| format!(": {counts}")).or_else(|| (recipe.skipped > 0).then(String::new))
}

fn listed(items: impl Iterator<Item = String>) -> Option<String> {
    Some(items.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

fn notes(recipe: &Recipe, references: &IndexMap<&str, &str>) -> String {
    let skipped = plural(recipe.skipped, "row");
    let gaps = missing_counts(recipe).map(|counts| match recipe.missing {
        Missing::Zero => format!("Took missing values for 0, and skipped {skipped}{counts}"),
        _ => format!("Skipped {skipped} with missing values{counts}"),
    });
    let references = listed(references.iter().map(|(name, level)| indicator_name(name, level)));
    let left_out = listed(left_out(recipe).map(|(name, why)| format!("{name} ({why})")));
    let lines = [
        references.map(|list| format!("Reference levels: {list}")),
        left_out.map(|list| format!("Left out: {list}")),
        gaps,
    ];
    lines.iter().flatten().map(|line| format!("{}\n", printable(line))).collect()
}
