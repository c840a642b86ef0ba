//! Matches an input's columns with a model's.

mod names;
mod roles;

use anyhow::{Result, anyhow, bail};
use foldhash::HashSet;
use ksgd::{Naming, Solver};
use ksgd_data::{Format, Input, Kind};
pub use roles::{grow, new_model};

use self::names::Names;
use crate::args::Roles;
use crate::failure::wrong_call;
use crate::recipe::{Model, Reason, Recipe, Role};

/// What the rows are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Learn,
    Score,
    Predict,
}

/// For each column of the recipe, where the input has it.
pub type Binding = Vec<Option<usize>>;

/// Finds the model's columns in an input: by name if both have names, and otherwise by position.
pub fn bind(model: &mut Model, input: &Input, roles: &Roles, purpose: Purpose) -> Result<Binding> {
    let (file, naming) = (input.name(), model.regression.naming());
    let is_sparse = input.format() == Format::Svmlight;
    let takes_either = naming == Naming::Positions && model.regression.columns() > 0;
    if is_sparse != model.recipe.is_sparse && !takes_either {
        let [ours, theirs] =
            [!is_sparse, is_sparse].map(|x| if x { "sparse ids" } else { "a table" });
        bail!("the model was fitted on {ours}, and {file} holds {theirs}");
    }
    if let Some(missing) = roles.missing {
        model.recipe.missing = missing;
    }
    if takes_either && !is_sparse {
        for column in 1..=model.regression.columns() {
            model.recipe.columns.entry(column.to_string()).or_insert(Role::Number.into());
        }
    }
    let names = Names::of(input);
    let mut binding = bind_given_labels(model, &names, roles)?;
    let recipe = &model.recipe;
    if is_sparse {
        let target = recipe.columns.values().position(|x| matches!(x.role, Role::Target(0)));
        binding[target.expect("a model has a target")] = Some(0);
    } else if recipe.has_names && input.has_names() {
        bind_by_name(recipe, &names, &mut binding, &roles.ignore);
    } else {
        bind_by_position(recipe, &names, &mut binding, &roles.ignore)?;
    }
    names.check_unchanged(recipe, &binding, "ignore", &roles.ignore, |role| !role.is_needed())?;
    let is_wanted = |role: &Role| match role {
        Role::Target(_) => purpose != Purpose::Predict,
        Role::Weight => purpose == Purpose::Learn,
        role => role.is_needed() && !is_sparse,
    };
    let mut columns = recipe.columns.iter().zip(&binding);
    match columns.find(|((_, source), found)| found.is_none() && is_wanted(&source.role)) {
        Some(((name, _), _)) => Err(anyhow!(names.lacks(name))),
        None => Ok(binding),
    }
}

/// Binds the targets and the weight that the call names, first listing any that the recipe lacks.
fn bind_given_labels<'a>(
    model: &mut Model,
    names: &Names<'a>,
    roles: &'a Roles,
) -> Result<Binding> {
    let Model { regression, recipe } = model;
    let (targets, weight) = names.labels(roles)?;
    if !targets.is_empty() && targets.len() != regression.targets() {
        return Err(wrong_call(format!("--target: the model has {:?}", regression.target_names())));
    }
    let mut slot_of = |is_it: &dyn Fn(&Role) -> bool, name: &str, role: Role| {
        recipe.columns.values().position(|source| is_it(&source.role)).unwrap_or_else(|| {
            let mut name = name.to_owned();
            while recipe.columns.contains_key(&name) {
                name.push('\'');
            }
            recipe.columns.insert_full(name, role.into()).0
        })
    };
    let mut given = Vec::new();
    for (index, name) in regression.target_names().iter().enumerate() {
        let is_it = |role: &Role| matches!(role, Role::Target(other) if *other == index);
        given.push((slot_of(&is_it, name, Role::Target(index)), targets.get(index).copied()));
    }
    if let Some(column) = weight {
        let name = &names.input.columns()[column].name;
        given.push((
            slot_of(&|role| matches!(role, Role::Weight), name, Role::Weight),
            Some(column),
        ));
    }
    let mut binding = vec![None; recipe.columns.len()];
    given.into_iter().for_each(|(slot, column)| binding[slot] = column);
    Ok(binding)
}

/// For each of the input's columns, whether the binding has it.
fn bound(binding: &Binding, input: &Input) -> Vec<bool> {
    let mut is_bound = vec![false; input.columns().len()];
    binding.iter().flatten().for_each(|&column| is_bound[column] = true);
    is_bound
}

fn bind_by_name<'a>(
    recipe: &Recipe,
    names: &Names<'a>,
    binding: &mut Binding,
    ignore: &'a [String],
) {
    let (columns, mut is_taken) = (names.input.columns(), bound(binding, names.input));
    for exact in [true, false] {
        let open = recipe.columns.keys().zip(&mut *binding).enumerate();
        for (slot, (name, found)) in open.filter(|(_, (_, found))| found.is_none()) {
            let column = match columns.get(slot) {
                Some(same_place) if same_place.name == *name => Some(slot),
                _ if exact => columns.find(name),
                _ => names.find(name),
            };
            *found = column.filter(|&column| !std::mem::replace(&mut is_taken[column], true));
        }
        if !is_taken.contains(&false) {
            return;
        }
    }
    // A model fitted elsewhere calls its target "y" if it was never told a name.
    names.listed(ignore).into_iter().flatten().for_each(|column| is_taken[column] = true);
    let mut left =
        (0..columns.len()).filter(|&x| !is_taken[x] && columns[x].kind != Kind::RowLabels);
    if let Some((slot, _, source)) = recipe.columns.get_full("y")
        && matches!(source.role, Role::Target(_))
        && let (Some(only), None) = (left.next(), left.next())
    {
        binding[slot].get_or_insert(only);
    }
}

/// The input may have all the first table's columns, or lack its targets and weight, or lack the
/// columns that were left out, or both.
fn bind_by_position<'a>(
    recipe: &Recipe,
    names: &Names<'a>,
    binding: &mut Binding,
    ignore: &'a [String],
) -> Result<()> {
    let is_given = bound(binding, names.input);
    let ignored: HashSet<_> = names.listed(ignore).into_iter().flatten().collect();
    let is_open = |&x: &usize| !is_given[x] && names.input.columns()[x].kind != Kind::RowLabels;
    let all: Vec<_> = (0..is_given.len()).filter(is_open).collect();
    let kept: Vec<_> = all.iter().copied().filter(|column| !ignored.contains(column)).collect();
    for (has_left_out, has_labels) in [(true, true), (true, false), (false, true), (false, false)] {
        let is_there = |role: &Role| match role {
            Role::LeftOut(_) => has_left_out,
            role => has_labels || role.is_feature(),
        };
        let is_open =
            |&slot: &usize| binding[slot].is_none() && is_there(&recipe.columns[slot].role);
        let slots: Vec<_> = (0..binding.len()).filter(is_open).collect();
        // The columns that --ignore names are either the recipe's own or none of its business.
        let lists_ignored =
            slots.iter().any(|&x| matches!(recipe.columns[x].role, Role::LeftOut(Reason::Ignored)));
        let columns = if lists_ignored { &all } else { &kept };
        if slots.len() == columns.len() {
            slots.into_iter().zip(columns).for_each(|(slot, &column)| binding[slot] = Some(column));
            return Ok(());
        }
    }
    let features = recipe.columns.values().filter(|source| source.role.is_feature()).count();
    let unnamed = if recipe.has_names { "it has no header" } else { "the model has no names" };
    bail!(
        "{} has {} columns and the model has {features} besides its target; they are matched by \
         position, because {unnamed}",
        names.input.name(),
        names.input.columns().len(),
    )
}
