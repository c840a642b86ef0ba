//! Which of an input's fields are read, and as what.

use std::ops::Range;
use std::sync::Arc;

use crate::design::binding::Binding;
use crate::design::date::{self, Moment};
use crate::design::formula::Expression;
use crate::design::needs::Gap;
use crate::design::variables::{Reason, Role, Variables};
use crate::design::{Design, Frame, Kind, Map, Purpose};

#[derive(Debug, Default)]
pub(super) struct Fields {
    pub variables: Arc<Variables>,
    /// The input's index of each field that is read as numbers, and as text.
    pub number_fields: Vec<usize>,
    pub text_fields: Vec<usize>,
    pub numbers: Vec<Read>,
    pub texts: Vec<TextRead>,
    /// The first so many numbers are columns of the model as they are, or through wavelets.
    pub features: usize,
    pub targets: Vec<Expression>,
    pub weight: Option<usize>,
    /// Where the variables that terms, targets and keys name are.
    slots: Map<String, Slot>,
    /// What the input calls a variable, where that is not its name.
    aliases: Map<usize, String>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Read {
    pub variable: usize,
    pub gap: Gap,
    pub is_timestamp: bool,
}

#[derive(Debug)]
pub(super) struct TextRead {
    pub read: Read,
    is_date: bool,
    /// Whether the model has dates here, and the input numbers.
    pub has_numbers_for_dates: bool,
    pub takes_wholes: bool,
    /// For each of the frame's levels, if they matter: whether it is missing (if any is), and its date.
    is_missing: Vec<bool>,
    pub moments: Vec<Option<Moment>>,
}

/// An index into a frame's numbers or texts.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    Number(usize),
    Text(usize),
}

impl TextRead {
    /// Gives those of `rows` in which this field, the frame's text `index`, lacks a value it needs.
    pub fn find_gaps(
        &self,
        frame: &Frame<'_>,
        index: usize,
        rows: Range<usize>,
        take: impl FnMut(usize),
    ) {
        match frame.wholes(index) {
            _ if self.read.gap == Gap::Passed => {}
            Some(wholes) if wholes[rows.clone()].contains(&Frame::BLANK) => {
                rows.filter(|&row| wholes[row] == Frame::BLANK).for_each(take);
            }
            None if !self.is_missing.is_empty() => {
                let codes = frame.text(index).codes;
                rows.filter(|&row| self.is_missing[codes[row] as usize]).for_each(take);
            }
            _ => {}
        }
    }
}

impl Fields {
    pub fn new(design: &Design, binding: &Binding<'_>, purpose: Purpose) -> Self {
        let (schema, variables) = (binding.schema, &binding.variables);
        let mut needs = design.needs(variables, purpose);
        let mut fields = Self { variables: variables.clone(), ..Self::default() };
        let features: Vec<usize> = if design.request.formula.is_some() {
            let names = design.terms.iter().filter_map(|term| design.lone_variable(term));
            names.filter_map(|name| variables.get_index_of(name)).collect()
        } else {
            (0..variables.len())
                .filter(|&x| matches!(variables[x], Role::Number | Role::Wavelets(_)))
                .collect()
        };
        fields.features = features.iter().filter(|&&x| binding.fields[x].is_some()).count();
        for variable in features.into_iter().chain(0..variables.len()) {
            let need = std::mem::take(&mut needs[variable]);
            let Some(field) = binding.fields[variable].filter(|_| need.is_read()) else { continue };
            let ((name, role), kind) =
                (variables.get_index(variable).expect("listed"), schema.kinds[field]);
            let is_timestamp = kind == Kind::Timestamp && (need.date || !role.is_text());
            let is_elapsed =
                need.date && kind == Kind::Number && design.request.time.as_ref() == Some(name);
            let read = Read { variable, gap: need.gap, is_timestamp };
            let slot = if need.number || is_timestamp || is_elapsed {
                fields.number_fields.push(field);
                fields.numbers.push(read);
                Slot::Number(fields.numbers.len() - 1)
            } else {
                fields.text_fields.push(field);
                let (is_missing, moments) = Default::default();
                let is_marked = design.request.na.iter().any(|x| x.trim().parse::<i64>().is_ok());
                let has_dates = need.date || *role == Role::LeftOut(Reason::Date);
                fields.texts.push(TextRead {
                    read,
                    is_date: need.date,
                    has_numbers_for_dates: has_dates && kind == Kind::Number,
                    takes_wholes: !(has_dates || need.spelling || is_marked),
                    is_missing,
                    moments,
                });
                Slot::Text(fields.texts.len() - 1)
            };
            if let (Role::Weight, Slot::Number(index)) = (role, slot) {
                fields.weight = (purpose != Purpose::Predict).then_some(index);
            }
            if !design.request.is_plain() || !matches!(role, Role::Number | Role::Wavelets(_)) {
                fields.slots.insert(name.clone(), slot);
            }
            if schema.has_names && schema.names[field] != name {
                fields.aliases.insert(variable, schema.names[field].into());
            }
        }
        let targets = (0..design.targets.len()).filter(|_| purpose != Purpose::Predict);
        fields.targets = targets
            .filter_map(|x| Some(design.target_expression(variables, x)?.into_owned()))
            .collect();
        fields
    }

    pub fn slot(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).copied()
    }

    /// What the input calls a variable.
    pub fn name(&self, variable: usize) -> &str {
        self.aliases
            .get(&variable)
            .unwrap_or_else(|| self.variables.get_index(variable).expect("listed").0)
    }

    /// The same for a label, which may be a variable's name.
    pub fn alias<'a>(&'a self, label: &'a str) -> &'a str {
        self.variables.get_index_of(label).map_or(label, |variable| self.name(variable))
    }

    /// Reads the levels of a new frame's dates, and of its numbers that are taken as factors.
    pub fn begin(&mut self, design: &Design, frame: &Frame<'_>) {
        for (index, text) in self.texts.iter_mut().enumerate() {
            let levels = frame.text(index).levels.iter();
            if text.read.gap != Gap::Passed {
                text.is_missing =
                    levels.clone().map(|level| design.request.is_missing(level)).collect();
                if !text.is_missing.contains(&true) {
                    text.is_missing.clear();
                }
            }
            if text.is_date {
                let name = &self.variables.keys()[text.read.variable];
                let first =
                    design.request.formula.as_ref().and_then(|x| x.date_orders.get(name).copied());
                text.moments = levels.map(|level| date::parse(level, first)).collect();
            }
        }
    }
}
