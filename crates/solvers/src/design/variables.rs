//! Gives each variable that a model meets for the first time its role.

use std::sync::Arc;

use super::columns::check_count;
use super::date::SERIAL_DATES;
use super::formula::{Formula, Mention, Usage};
use super::request::Request;
use super::{Design, Haar, Key, Kind, Map, Roles, Schema, Set};
use crate::{Error, Options, Result};

const MOST_WAVELETS: usize = 2_000_000;
/// The range of wavelets that have met no value.
pub(super) const EMPTY_RANGE: [f64; 2] = [f64::MAX, f64::MIN];

pub(super) type Variables = Map<String, Role>;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "save", serde(rename_all = "snake_case"))]
pub(super) enum Role {
    Number,
    /// A number that is expanded over this range.
    Wavelets([f64; 2]),
    Text,
    /// Text that began with missing values only. They have no indicator, so that a variable which
    /// stays empty adds nothing to the model.
    LateText,
    /// Which of the model's targets it is.
    Target(usize),
    Weight,
    /// No feature, but an option names it: a cluster, a group, a time or an absorbed number.
    Key,
    /// No feature as it is. A formula may still take parts of a date.
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "save", serde(rename_all = "snake_case"))]
pub(super) enum Reason {
    Ignored,
    /// The formula or the list of features does not name it.
    Unused,
    Identifier,
    RowLabels,
    Date,
    Unreadable,
}

impl Role {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Text => Self::Text,
            Kind::Empty => Self::LateText,
            Kind::Identifier => Self::LeftOut(Reason::Identifier),
            Kind::RowLabels => Self::LeftOut(Reason::RowLabels),
            Kind::Date | Kind::Timestamp => Self::LeftOut(Reason::Date),
            Kind::Unreadable => Self::LeftOut(Reason::Unreadable),
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::LateText)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Number => "numeric",
            Self::Wavelets(_) => "expanded in wavelets",
            Self::Text => "text",
            Self::LateText => "text that began empty",
            Self::Target(_) => "a target",
            Self::Weight => "the weight",
            Self::Key => "a key",
            Self::LeftOut(Reason::Ignored) => "ignored",
            Self::LeftOut(Reason::Unused) => "not used",
            Self::LeftOut(Reason::Identifier) => "an identifier",
            Self::LeftOut(Reason::RowLabels) => "row labels",
            Self::LeftOut(Reason::Date) => "a date",
            Self::LeftOut(Reason::Unreadable) => "neither numbers nor text",
        }
    }

    /// The role of a variable that is asked for by name, or else what it should have been.
    fn used_as(self, usage: Usage) -> Result<Self, &'static str> {
        use Reason::{Date, Identifier, Ignored, RowLabels, Unreadable};
        match (self, usage) {
            (Self::LeftOut(Ignored), _) => Err("to be used"),
            // It may be named only to be removed.
            (Self::LeftOut(Date | Unreadable), Usage::Term) => Ok(self),
            (Self::LeftOut(Unreadable), _) => Err("readable"),
            (Self::Number | Self::LeftOut(RowLabels), Usage::Date) => Err("a date"),
            (Self::LateText | Self::LeftOut(Identifier), Usage::Date) => Ok(Self::LeftOut(Date)),
            (Self::Text | Self::LeftOut(Identifier | Date), Usage::Number) => Err("numeric"),
            (Self::LeftOut(Identifier), _) | (Self::LateText, Usage::Levels) => Ok(Self::Text),
            (Self::LateText | Self::LeftOut(RowLabels), _) => Ok(Self::Number),
            _ => Ok(self),
        }
    }
}

impl Design {
    /// A design with no columns, whose targets are those of the formula or the roles, or else the
    /// last field that has no other role.
    pub fn with_targets_of(
        schema: &Schema<'_>,
        roles: &Roles,
        options: &mut Options,
    ) -> Result<Self> {
        let mut design = Self::new(Vec::new(), options)?;
        if design.targets.is_empty() {
            let mut labels = roles.labels(schema)?;
            if labels.targets.is_empty() {
                labels.targets.push(last_free_field(schema, roles, &design.request)?);
            }
            design.targets = labels.targets.iter().map(|&x| schema.names[x].into()).collect();
        }
        design.find_classes(schema, roles, options).map(|()| design)
    }

    pub fn is_blank(&self) -> bool {
        self.variables.is_empty() && self.columns.len() == 0
    }

    /// Takes the variables of the first input.
    pub(super) fn define(&mut self, schema: &Schema<'_>, roles: &Roles) -> Result<()> {
        let asked = [
            roles.haar.map(|_| "haar"),
            roles.only.first().map(|_| "use"),
            self.request.formula.as_ref().map(|_| "formula"),
        ];
        let mut asked = asked.into_iter().flatten();
        match (asked.next(), asked.next_back()) {
            (Some(option), _) if schema.has_ids => {
                return Err(Error::option(option, "it needs a table, and these rows are sparse"));
            }
            (Some(option), Some("formula")) => {
                return Err(Error::option(option, "give this or a formula, not both"));
            }
            _ => {}
        }
        schema.required("ignore", &roles.ignore)?;
        schema.required("use", &roles.only)?;
        schema.required("text", &roles.text)?;
        schema.required("numeric", &roles.numeric)?;
        schema.required(
            "haar_range",
            roles.haar_range.iter().filter_map(|(name, _)| name.as_ref()),
        )?;
        (self.has_names, self.haar) = (schema.has_names, roles.haar);
        let mut all = self.feature_roles(schema, roles)?;
        self.assign_labels(schema, roles, &mut all)?;
        self.add_variables(schema.names.iter().copied().zip(all))
    }

    /// What each field would be, were it neither a target nor the weight.
    pub(super) fn feature_roles(&self, schema: &Schema<'_>, roles: &Roles) -> Result<Vec<Role>> {
        let mut all: Vec<_> = schema.kinds.iter().copied().map(Role::of).collect();
        for (names, role) in [
            (&roles.findings.factors, Role::Text),
            (&roles.numeric, Role::Number),
            (&roles.text, Role::Text),
            (&roles.ignore, Role::LeftOut(Reason::Ignored)),
        ] {
            schema.present(names).into_iter().for_each(|field| all[field] = role);
        }
        let mut is_named = vec![false; all.len()];
        for field in schema.present(&roles.only) {
            let Ok(role @ (Role::Number | Role::Text)) = all[field].used_as(Usage::Term) else {
                let (name, what) = (schema.names[field], all[field].description());
                return Err(Error::option("use", format!("column {name:?} is {what}")));
            };
            (all[field], is_named[field]) = (role, true);
        }
        let formula = self.request.formula.as_deref();
        if let Some(formula) = formula.filter(|_| self.variables.is_empty()) {
            // The first is the target, whose labels need not be numbers.
            for mention in formula.mentions.iter().skip(usize::from(self.has_labelled_target())) {
                is_named[take_mention(formula, mention, schema, &mut all)?] = true;
            }
        }
        for (option, name) in self.request.named().filter(|_| self.variables.is_empty()) {
            let field = schema.find_exactly(name);
            let field = field.ok_or_else(|| Error::option(option, schema.lacks(name)))?;
            all[field] = match (all[field].used_as(Usage::Levels), option) {
                _ if is_named[field] => all[field],
                (Ok(Role::Text), "absorb") => Role::Text,
                _ => Role::Key,
            };
            is_named[field] = true;
        }
        let is_closed = !roles.only.is_empty() || formula.is_some_and(|formula| !formula.has_dot);
        for (field, role) in all.iter_mut().enumerate() {
            if is_closed && !is_named[field] && *role != Role::LeftOut(Reason::Ignored) {
                *role = Role::LeftOut(Reason::Unused);
            } else if self.haar.is_some() && *role == Role::Number {
                *role = Role::Wavelets(range_of(field, schema, roles));
            }
        }
        Ok(all)
    }

    fn assign_labels(&self, schema: &Schema<'_>, roles: &Roles, all: &mut [Role]) -> Result<()> {
        let labels = roles.labels(schema)?;
        labels.weight.into_iter().for_each(|field| all[field] = Role::Weight);
        let written = self.request.targets();
        let fields: Vec<Option<usize>> = if !written.is_empty() {
            let is_written = |&field: &usize| {
                written
                    .iter()
                    .flat_map(|x| x.expression.variables())
                    .any(|x| x == schema.names[field])
            };
            if !labels.targets.iter().all(is_written) {
                return Err(Error::option("target", "the formula has another"));
            }
            written.iter().map(|x| schema.find_exactly(x.expression.as_variable()?)).collect()
        } else if labels.targets.is_empty() {
            let find = |name: &String| schema.find(name).ok_or_else(|| schema.lacks(name));
            let found: Result<Vec<_>, _> = self.targets.iter().map(find).collect();
            found.map_err(|why| Error::option("target", why))?.into_iter().map(Some).collect()
        } else {
            self.check_target_count(labels.targets.len())?;
            labels.targets.into_iter().map(Some).collect()
        };
        for (index, field) in fields.into_iter().enumerate() {
            let Some(field) = field else { continue };
            let (source, name) = (schema.source, schema.names[field]);
            if matches!(all[field], Role::Target(_) | Role::Weight) {
                let reason = format!("column {name:?} is given as a target or weight twice");
                return Err(Error::option("target", reason));
            }
            let is_numeric = schema.present(&roles.numeric).contains(&field);
            if !matches!(schema.kinds[field], Kind::Number | Kind::Empty | Kind::RowLabels)
                && !is_numeric
                && !self.classes.as_ref().is_some_and(|classes| classes.is_text)
            {
                let what = Role::of(schema.kinds[field]).description();
                return Err(Error::Columns(format!(
                    "{source}: the target {name:?} is {what}; choose a numeric one with `target`"
                )));
            }
            all[field] = Role::Target(index);
        }
        Ok(())
    }

    pub(super) fn check_target_count(&self, given: usize) -> Result<()> {
        if given == self.targets.len() {
            return Ok(());
        }
        Err(Error::option("target", format!("the model has {:?}", self.targets)))
    }

    /// Lists new variables, and adds the columns that need no row.
    pub(super) fn add_variables<'a>(
        &mut self,
        new: impl Iterator<Item = (&'a str, Role)>,
    ) -> Result<()> {
        let (variables, is_formula) =
            (Arc::make_mut(&mut self.variables), self.request.formula.is_some());
        let first = variables.len();
        variables.reserve(new.size_hint().0);
        for (name, role) in new {
            if variables.insert(name.into(), role).is_some() {
                return Err(named_twice(name));
            }
        }
        let is_numeric =
            |role: &Role| !is_formula && matches!(role, Role::Number | Role::Wavelets(_));
        let numeric = variables[first..].iter().filter(|(_, role)| is_numeric(role));
        let each = self
            .haar
            .map_or(Ok(1), |x| Haar::new(Vec::new(), x).map(|x| x.features_per_column()))?;
        let (before, count) = (self.columns.len(), numeric.clone().count().saturating_mul(each));
        if self.haar.is_some() && before.saturating_add(count) > MOST_WAVELETS {
            return Err(Error::option("haar", format!("it makes over {MOST_WAVELETS} columns")));
        }
        check_count(before + count)?;
        let mut add = |name: &str| {
            let column = self.columns.len();
            if self.columns.find_or_add(Key::Name(name))? as usize != column {
                return Err(named_twice(name));
            }
            if column == before {
                self.columns.reserve(count);
            }
            Ok(())
        };
        for (name, _) in numeric {
            match self.haar {
                Some(finest) => wavelet_names(name, finest).try_for_each(|name| add(&name))?,
                None => add(name)?,
            }
        }
        self.derive_terms()?;
        self.add_numeric_terms()
    }
}

fn last_free_field(schema: &Schema<'_>, roles: &Roles, request: &Request) -> Result<usize> {
    let mentions = request.formula.iter().flat_map(|formula| &formula.mentions).map(|x| &x.name);
    let named = request.named().map(|(_, name)| name).chain(mentions);
    let taken: Set<_> = schema
        .present(named.chain(&roles.weight).chain(&roles.ignore).chain(&roles.only))
        .into_iter()
        .collect();
    let mut free =
        (0..schema.len()).filter(|x| schema.kinds[*x] != Kind::RowLabels && !taken.contains(x));
    free.next_back().ok_or_else(|| Error::option("target", "no column is left to be the target"))
}

/// Gives a field the role that a formula's use of it asks for, and returns the field.
fn take_mention(
    formula: &Formula,
    mention: &Mention,
    schema: &Schema<'_>,
    all: &mut [Role],
) -> Result<usize> {
    let Mention { name, usage, span } = mention;
    let refuse = |reason| formula.mistake(span.clone(), reason);
    let field = schema.find_exactly(name).ok_or_else(|| refuse(schema.lacks(name)))?;
    let what = all[field].description();
    let cause = match (all[field], usage) {
        (Role::Number, Usage::Date) => format!("; {SERIAL_DATES}"),
        _ => String::new(),
    };
    let role = all[field].used_as(*usage);
    all[field] =
        role.map_err(|wanted| refuse(format!("column {name:?} is {what}, not {wanted}{cause}")))?;
    Ok(field)
}

/// The range given for this field, or for all, or else the one that a survey found.
fn range_of(field: usize, schema: &Schema<'_>, roles: &Roles) -> [f64; 2] {
    let given = |wanted: Option<usize>| {
        let is_it =
            |name: &Option<String>| name.as_ref().map(|x| schema.find(x)) == wanted.map(Some);
        roles.haar_range.iter().rfind(|(name, _)| is_it(name)).map(|(_, range)| range)
    };
    let found = roles.findings.ranges.get(schema.names[field]);
    *given(Some(field)).or(given(None)).or(found).unwrap_or(&EMPTY_RANGE)
}

pub(super) fn named_twice(name: &str) -> Error {
    Error::Columns(format!("two columns are named {name:?}"))
}

/// The names of a variable's wavelets, as `name[level,shift]`, in the order that [`Haar`] has.
pub(super) fn wavelet_names(name: &str, finest: u32) -> impl Iterator<Item = String> {
    let level = move |j: u32| (0..1 << j).map(move |shift| format!("{name}[{j},{shift}]"));
    (0..=finest).flat_map(level)
}
