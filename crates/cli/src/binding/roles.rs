//! Gives each column that a model meets for the first time its role.

use anyhow::{Result, bail};
use foldhash::HashSet;
use ksgd::{Options, Regression, Solver};
use ksgd_data::{Column, Format, Input, Kind};

use super::Binding;
use super::names::Names;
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
        let is_free = |role: &Role| !matches!(role, Role::Weight | Role::LeftOut(Reason::Ignored));
        let last = roles.iter().rposition(is_free);
        targets.push(last.ok_or_else(|| wrong_call("no column is left to be the target"))?);
    }
    for (index, &column) in targets.iter().enumerate() {
        let Column { name, kind } = &input.columns()[column];
        if !matches!(kind, Kind::Number | Kind::Empty) && !matches!(roles[column], Role::Number) {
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
    input
        .columns()
        .iter()
        .zip(roles)
        .try_for_each(|(x, role)| add_column(&mut model, &x.name, role))?;
    Ok(model)
}

fn role_of(kind: Kind) -> Role {
    match kind {
        Kind::Number => Role::Number,
        Kind::Text => Role::Text(Factor::default()),
        Kind::Empty => Role::Text(Factor { began_empty: true, ..Factor::default() }),
        Kind::Identifier => Role::LeftOut(Reason::Identifier),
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

fn add_column(model: &mut Model, name: &str, role: Role) -> Result<()> {
    let Model { regression, recipe } = model;
    match (&role, recipe.haar) {
        (Role::Number, _) => regression.add_columns([name])?,
        (Role::Wavelets(_), Some(finest)) => {
            ksgd::Haar::new(Vec::new(), finest)?;
            if regression.columns() + (2 << finest) > ksgd_data::MOST_COLUMNS {
                let limit = ksgd_data::MOST_COLUMNS;
                return Err(wrong_call(format!("--haar {finest} makes over {limit} columns")));
            }
            regression.add_columns(wavelet_names(name, finest))?;
        }
        _ => {}
    }
    recipe.columns.insert(name.into(), role.into());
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
    let bound: HashSet<_> = binding.iter().flatten().copied().collect();
    if !(model.recipe.has_names && input.has_names()) || bound.len() == input.columns().len() {
        return Ok(());
    }
    let roles = feature_roles(&names, features, model.recipe.haar);
    for (column, role) in roles.into_iter().enumerate().filter(|(x, _)| !bound.contains(x)) {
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
        add_column(model, name, role)?;
        binding.push(Some(column));
    }
    Ok(())
}
