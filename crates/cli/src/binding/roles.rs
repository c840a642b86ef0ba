//! Gives each column that a model meets for the first time its role.

use anyhow::{Result, bail};
use ksgd::{Options, Regression, Solver};
use ksgd_data::{Column, Format, Input, Kind, MOST_COLUMNS};

use super::names::Names;
use super::{Binding, bound};
use crate::args::Features;
use crate::failure::wrong_call;
use crate::progress::Console;
use crate::recipe::{Factor, Model, Reason, Recipe, Role, wavelet_names};

/// A model with the columns of its first input.
pub fn new_model(input: &Input, features: &Features, options: Options) -> Result<Model> {
    let names = Names::of(input);
    let is_sparse = input.format() == Format::Svmlight;
    if is_sparse && features.haar.is_some() {
        return Err(wrong_call("--haar needs a table, and svmlight's rows are sparse"));
    }
    names.required("ignore", &features.roles.ignore)?;
    names.required("text", &features.text)?;
    names.required("numeric", &features.numeric)?;
    names
        .required("haar-range", features.haar_range.iter().filter_map(|(name, _)| name.as_ref()))?;
    let mut roles = feature_roles(&names, features, features.haar);
    let (mut targets, weight) = names.labels(&features.roles)?;
    if let Some(column) = weight {
        roles[column] = Role::Weight;
    }
    if targets.is_empty() {
        let is_free = |role: &Role| {
            !matches!(role, Role::Weight | Role::LeftOut(Reason::Ignored | Reason::RowLabels))
        };
        let last = roles.iter().rposition(is_free);
        targets.push(last.ok_or_else(|| wrong_call("no column is left to be the target"))?);
    }
    for (index, &column) in targets.iter().enumerate() {
        let Column { name, kind } = &input.columns()[column];
        if !matches!(kind, Kind::Number | Kind::Empty | Kind::RowLabels)
            && !matches!(roles[column], Role::Number)
        {
            let (file, what) = (input.name(), role_of(*kind).description());
            bail!("{file}: the target {name:?} is {what}; choose a numeric one with --target");
        }
        roles[column] = Role::Target(index);
    }
    let name = |&column: &usize| input.columns()[column].name.clone();
    let (has_names, missing) = (input.has_names(), features.roles.missing.unwrap_or_default());
    let mut model = Model {
        regression: Regression::with_targets(options, targets.iter().map(name))?,
        recipe: Recipe { has_names, is_sparse, missing, haar: features.haar, ..Recipe::default() },
    };
    add_columns(&mut model, input.columns().iter().map(|x| x.name.as_str()).zip(roles).collect())?;
    Ok(model)
}

fn role_of(kind: Kind) -> Role {
    match kind {
        Kind::Number => Role::Number,
        Kind::Text => Role::Text(Box::default()),
        Kind::Empty => Role::Text(Factor { began_empty: true, ..Factor::default() }.into()),
        Kind::Identifier => Role::LeftOut(Reason::Identifier),
        Kind::RowLabels => Role::LeftOut(Reason::RowLabels),
        Kind::Date => Role::LeftOut(Reason::Date),
        Kind::Unreadable => Role::LeftOut(Reason::Unreadable),
    }
}

/// What each of the input's columns would be as a feature.
fn feature_roles<'a>(names: &Names<'a>, features: &'a Features, haar: Option<u32>) -> Vec<Role> {
    let mut roles: Vec<_> = names.input.columns().iter().map(|x| role_of(x.kind)).collect();
    for (values, role) in [
        (&features.numeric, Role::Number),
        (&features.text, role_of(Kind::Text)),
        (&features.roles.ignore, Role::LeftOut(Reason::Ignored)),
    ] {
        names.listed(values).into_iter().flatten().for_each(|column| roles[column] = role.clone());
    }
    for (column, role) in roles.iter_mut().enumerate() {
        if haar.is_some() && matches!(role, Role::Number) {
            let given = |wanted: Option<usize>| {
                let mut ranges = features.haar_range.iter();
                ranges.rfind(|(name, _)| name.as_ref().map(|x| names.find(x)) == wanted.map(Some))
            };
            let range = given(Some(column)).or(given(None));
            *role = Role::Wavelets(range.map_or(Role::UNKNOWN_RANGE, |&(_, range)| range));
        }
    }
    roles
}

fn add_columns(model: &mut Model, columns: Vec<(&str, Role)>) -> Result<()> {
    let Model { regression, recipe } = model;
    let is_numeric = |role: &Role| matches!(role, Role::Number | Role::Wavelets(_));
    let numeric: Vec<_> = columns.iter().filter(|x| is_numeric(&x.1)).map(|x| x.0).collect();
    match recipe.haar {
        None => regression.add_columns(numeric)?,
        Some(finest) => {
            ksgd::Haar::new(Vec::new(), finest)?;
            let wavelets = numeric.len().saturating_mul((2 << finest) - 1);
            if wavelets > MOST_COLUMNS.saturating_sub(regression.columns()) {
                return Err(wrong_call(format!(
                    "--haar {finest} makes over {MOST_COLUMNS} columns"
                )));
            }
            regression.add_columns(numeric.iter().flat_map(|name| wavelet_names(name, finest)))?;
        }
    }
    recipe.columns.extend(columns.into_iter().map(|(name, role)| (name.into(), role.into())));
    Ok(())
}

/// Adds the input's columns that the model has not met, as if they had been 0 in earlier rows.
pub fn grow(
    model: &mut Model,
    input: &Input,
    binding: &mut Binding,
    features: &Features,
    console: &Console,
) -> Result<()> {
    let (names, recipe) = (Names::of(input), &model.recipe);
    let is_text = |role: &Role| matches!(role, Role::Text(_));
    let is_numeric =
        |role: &Role| role.is_label() || matches!(role, Role::Number | Role::Wavelets(_));
    names.check_unchanged(recipe, binding, "text", &features.text, is_text)?;
    names.check_unchanged(recipe, binding, "numeric", &features.numeric, is_numeric)?;
    if !features.haar_range.is_empty() {
        let asked = feature_roles(&names, features, recipe.haar);
        for ((name, source), column) in recipe.columns.iter().zip(binding.iter()) {
            if let (Role::Wavelets(saved), Some(role)) = (&source.role, column.map(|x| &asked[x]))
                && matches!(role, Role::Wavelets(range) if range != saved && !role.lacks_range())
            {
                return Err(wrong_call(format!(
                    "--haar-range differs from the model's for {name:?}"
                )));
            }
        }
    }
    let is_bound = bound(binding, input);
    if !(model.recipe.has_names && input.has_names() && is_bound.contains(&false)) {
        return Ok(());
    }
    let roles = feature_roles(&names, features, model.recipe.haar);
    for (column, role) in roles.into_iter().enumerate().filter(|&(x, _)| !is_bound[x]) {
        let name = &input.columns()[column].name;
        if role.lacks_range() {
            return Err(wrong_call(format!("the new column {name:?} needs a --haar-range")));
        }
        if model.recipe.columns.contains_key(name) {
            continue;
        }
        if role.is_needed() {
            let file = input.name();
            console.note(format!("{file} has the new column {name:?}; it counts as 0 before"));
        }
        add_columns(model, vec![(name, role)])?;
        binding.push(Some(column));
    }
    Ok(())
}
