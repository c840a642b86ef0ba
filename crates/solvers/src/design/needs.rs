//! Which variables a design reads, and as what.

use std::borrow::Cow;
use std::sync::Arc;

use super::factor::Blank;
use super::formula::{Expression, Operation};
use super::terms::Term;
use super::variables::{Reason, Role, Variables, wavelet_names};
use super::{Design, Key, Purpose};

/// What is asked of one variable.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Need {
    pub number: bool,
    pub levels: bool,
    /// Whether its levels are read as text, and not only told apart.
    pub spelling: bool,
    pub date: bool,
    /// Whether an input must have it.
    pub is_required: bool,
    pub gap: Gap,
}

/// What a missing value in a variable does to its row, from the mildest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// Nothing here: it is a level, or a weight, which the learner refuses.
    #[default]
    Passed,
    /// The rule for missing values decides.
    Fillable,
    /// It cannot be taken for 0.
    Fatal,
}

impl Need {
    pub fn is_read(self) -> bool {
        self.number || self.levels || self.date
    }

    fn spell(&mut self) {
        (self.levels, self.spelling) = (true, true);
    }
}

struct Needs<'a> {
    variables: &'a Variables,
    all: Vec<Need>,
}

impl Needs<'_> {
    fn require(&mut self, name: &str, gap: Gap, mark: impl FnOnce(&mut Need)) {
        if let Some(need) = self.variables.get_index_of(name).map(|index| &mut self.all[index]) {
            (need.is_required, need.gap) = (true, need.gap.max(gap));
            mark(need);
        }
    }

    fn evaluate(&mut self, expression: &Expression, gap: Gap) {
        for operation in &expression.0 {
            match operation {
                Operation::Variable(name) => self.require(name, gap, |need| need.number = true),
                Operation::DatePart(_, name) => {
                    self.require(name, Gap::Fatal, |need| need.date = true)
                }
                Operation::IsLevel { variable, .. } => {
                    self.require(variable, Gap::Passed, Need::spell);
                }
                _ => {}
            }
        }
    }
}

impl Design {
    /// The variables, with one for each target and numeric column that came with plain rows.
    pub(super) fn listed_variables(&self, with_columns: bool) -> Arc<Variables> {
        let mut variables = self.variables.clone();
        if self.request.formula.is_none() && with_columns {
            let unlisted =
                self.unlisted_columns().map(|x| (self.columns.name(x).into(), Role::Number));
            let unlisted: Vec<(String, _)> = unlisted.collect();
            for (name, role) in unlisted.into_iter().filter(|(x, _)| self.as_indicator(x).is_none())
            {
                Arc::make_mut(&mut variables).entry(name).or_insert(role);
            }
        }
        for (index, name) in self.targets.iter().enumerate() {
            if self.target_expression(&variables, index).is_none() {
                add_renamed(Arc::make_mut(&mut variables), name, Role::Target(index));
            }
        }
        variables
    }

    fn unlisted_columns(&self) -> impl Iterator<Item = usize> {
        let mut is_listed = vec![false; self.columns.len()];
        let numeric = self.numeric_columns(&self.variables, 0..self.variables.len());
        let indicators = self.terms.iter().flat_map(Term::filled).map(|(_, column)| column);
        numeric.into_iter().flatten().chain(indicators).for_each(|x| is_listed[x as usize] = true);
        (0..is_listed.len()).filter(move |&column| !is_listed[column])
    }

    /// The model's columns for the numeric ones of these variables, or for their wavelets.
    pub(super) fn numeric_columns(
        &self,
        variables: &Variables,
        chosen: impl Iterator<Item = usize>,
    ) -> Vec<Option<u32>> {
        let (mut columns, mut next) = (Vec::new(), 0);
        let mut add = |name: &str| {
            // Comparing with the column that is likely to come next is far quicker than a search.
            let is_next =
                (next as usize) < self.columns.len() && self.columns.name(next as usize) == name;
            let column = is_next.then_some(next).or_else(|| self.columns.find(Key::Name(name)));
            next = column.map_or(next, |column| column + 1);
            columns.push(column);
        };
        for (name, role) in chosen.filter_map(|index| variables.get_index(index)) {
            match (role, self.haar) {
                (Role::Wavelets(_), Some(finest)) => {
                    wavelet_names(name, finest).for_each(|x| add(&x))
                }
                (Role::Number | Role::Weight, _) => add(name),
                _ => {}
            }
        }
        columns
    }

    pub(super) fn target_expression(
        &self,
        variables: &Variables,
        index: usize,
    ) -> Option<Cow<'_, Expression>> {
        let written = self.request.targets().get(index).map(|atom| Cow::Borrowed(&atom.expression));
        let named = variables.get_key_value(&self.targets[index]).into_iter();
        let listed = || named.chain(variables).find(|(_, role)| **role == Role::Target(index));
        written.or_else(|| Some(Cow::Owned(Expression::variable(listed()?.0))))
    }

    /// One for each of `variables`.
    pub(super) fn needs(&self, variables: &Variables, purpose: Purpose) -> Vec<Need> {
        let need = |role: &Role| match role {
            Role::Number | Role::Wavelets(_) if self.request.formula.is_none() => {
                Need { number: true, is_required: true, gap: Gap::Fillable, ..Need::default() }
            }
            Role::Weight if purpose != Purpose::Predict => {
                Need { number: true, is_required: purpose == Purpose::Learn, ..Need::default() }
            }
            _ => Need::default(),
        };
        let mut needs = Needs { variables, all: variables.values().map(need).collect() };
        let values = self.terms.iter().flat_map(|term| &term.values).map(|&x| &self.values[x]);
        values
            .chain(self.request.offsets())
            .for_each(|x| needs.evaluate(&x.expression, Gap::Fillable));
        for factor in self.factors_for(purpose).map(|factor| &self.factors[factor]) {
            let gap = if factor.blank == Blank::Missing { Gap::Fatal } else { Gap::Passed };
            match factor.source.expression.as_variable() {
                Some(name) => needs.require(name, gap, |need| {
                    (need.levels, need.is_required) = (true, !factor.is_unused());
                }),
                None => needs.evaluate(&factor.source.expression, Gap::Fillable),
            }
        }
        for index in (0..self.targets.len()).filter(|_| purpose != Purpose::Predict) {
            let Some(target) = self.target_expression(variables, index) else { continue };
            match target.as_variable().filter(|_| self.classes.as_ref().is_some_and(|x| x.is_text))
            {
                Some(name) => needs.require(name, Gap::Fatal, Need::spell),
                None => needs.evaluate(&target, Gap::Fatal),
            }
        }
        if let Some(time) = self.request.time.as_ref().filter(|_| purpose == Purpose::Learn) {
            needs.require(time, Gap::Fatal, |need| need.date = true);
        }
        needs.all
    }

    /// The factors that are read for this purpose.
    pub(super) fn factors_for(&self, purpose: Purpose) -> impl Iterator<Item = usize> {
        let is_read = move |&index: &usize| match (&self.factors[index], purpose) {
            (factor, Purpose::Learn) => factor.is_in_term || factor.is_key,
            (factor, _) if factor.is_in_term => !factor.is_unused(),
            (factor, _) => self.request.groups.contains(&factor.source.label),
        };
        (0..self.factors.len()).filter(is_read)
    }

    /// The names of the variables that an input must have.
    pub fn required_variables(&self, purpose: Purpose) -> Vec<String> {
        let variables = self.listed_variables(true);
        let all = variables.keys().zip(self.needs(&variables, purpose));
        all.filter(|(_, need)| need.is_required).map(|(name, _)| name.clone()).collect()
    }

    /// The names of the first table's columns.
    pub fn variable_names(
        &self,
    ) -> impl DoubleEndedIterator<Item = &String> + ExactSizeIterator + Clone {
        self.variables.keys()
    }

    /// The variables that the model does without, each with the reason.
    pub fn left_out(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let needs = self.needs(&self.variables, Purpose::Learn);
        let all = self.variables.iter().zip(needs).filter(|(_, need)| !need.is_required);
        all.filter_map(|((name, &role), need)| match role {
            Role::LeftOut(Reason::Unused) => None,
            Role::LeftOut(_) => Some((name.as_str(), role.description())),
            _ => need.levels.then_some((name.as_str(), "empty")),
        })
    }

    /// The tally, with the variables in the table's order.
    pub fn ordered_tally(&self) -> super::Tally {
        let mut tally = self.tally.clone();
        tally.missing.sort_by_cached_key(|name, _| self.variables.get_index_of(name));
        tally
    }
}

/// Lists a variable under this name, or a longer one if that is taken. Returns its index.
pub(super) fn add_renamed(variables: &mut Variables, name: &str, role: Role) -> usize {
    let mut name = name.to_owned();
    while variables.contains_key(&name) {
        name.push('\'');
    }
    variables.insert_full(name, role).0
}
