//! Finds an input's columns by the names that a call or a model gives.

use std::cell::OnceCell;

use anyhow::Result;
use foldhash::HashSet;
use ksgd_data::Input;

use super::Binding;
use crate::args::Roles;
use crate::failure::wrong_call;
use crate::recipe::{Recipe, Role};
use crate::spelling::Spellings;

/// An input's columns by name.
pub struct Names<'a> {
    pub input: &'a Input,
    spellings: OnceCell<Spellings>,
}

impl<'a> Names<'a> {
    pub fn of(input: &'a Input) -> Self {
        Self { input, spellings: OnceCell::new() }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        let columns = self.input.columns();
        let spellings = || Spellings::of(columns.iter().map(|column| &column.name));
        columns.find(name).or_else(|| self.spellings.get_or_init(spellings).find(name))
    }

    /// The columns that an option's values name. A value is one name, or several with commas.
    pub fn listed(
        &self,
        values: impl IntoIterator<Item = &'a String>,
    ) -> Vec<Result<usize, &'a str>> {
        let split = |value: &'a String| match self.find(value) {
            Some(_) => vec![value.as_str()],
            None => value.split(',').collect(),
        };
        values.into_iter().flat_map(split).map(|name| self.find(name).ok_or(name)).collect()
    }

    pub fn required(
        &self,
        flag: &str,
        values: impl IntoIterator<Item = &'a String>,
    ) -> Result<Vec<usize>> {
        let columns: Result<_, _> = self.listed(values).into_iter().collect();
        columns.map_err(|name| wrong_call(format!("--{flag}: {}", self.lacks(name))))
    }

    /// The targets and the weight that the call names. Each must be a column of its own.
    pub fn labels(&self, roles: &'a Roles) -> Result<(Vec<usize>, Option<usize>)> {
        let weights = self.required("weight", &roles.weight)?;
        if weights.len() > 1 {
            return Err(wrong_call("--weight: give one column"));
        }
        let targets = self.required("target", &roles.target)?;
        let mut seen = HashSet::default();
        if let Some(&column) = weights.iter().chain(&targets).find(|&&x| !seen.insert(x)) {
            let name = &self.input.columns()[column].name;
            return Err(wrong_call(format!(
                "column {name:?} is given as a target or weight twice"
            )));
        }
        Ok((targets, weights.first().copied()))
    }

    /// Refuses an option that asks for a column of the model to be what it is not.
    pub fn check_unchanged(
        &self,
        recipe: &Recipe,
        binding: &Binding,
        flag: &str,
        values: &'a [String],
        is_so: fn(&Role) -> bool,
    ) -> Result<()> {
        let listed: HashSet<_> = self.listed(values).into_iter().flatten().collect();
        for ((name, source), found) in recipe.columns.iter().zip(binding) {
            if found.is_some_and(|column| listed.contains(&column)) && !is_so(&source.role) {
                let role = source.role.description();
                return Err(wrong_call(format!("--{flag}: in the model, {name:?} is {role}")));
            }
        }
        Ok(())
    }

    pub fn lacks(&self, name: &str) -> String {
        const SHOWN: usize = 12;
        let (file, columns) = (self.input.name(), self.input.columns());
        let mut shown: Vec<_> =
            columns.iter().take(SHOWN).map(|x| format!("{:?}", x.name)).collect();
        shown
            .extend((columns.len() > SHOWN).then(|| format!("and {} more", columns.len() - SHOWN)));
        let cause = if self.input.has_names() { "" } else { " (it has no header)" };
        format!("{file} has no column {name:?}{cause}; its columns are {}", shown.join(", "))
    }
}
