//! Matches an input's fields with a design's variables: by name if both have names, and otherwise
//! by position.

use std::sync::Arc;

use super::needs::{Need, add_renamed};
use super::variables::{EMPTY_RANGE, Reason, Role, Variables};
use super::{Design, Kind, Missing, ModelFrame, Naming, Purpose, Roles, Schema, Set};
use crate::{Error, Result};

/// Where an input has the variables.
pub(super) struct Binding<'a> {
    pub schema: &'a Schema<'a>,
    pub variables: Arc<Variables>,
    /// Each variable's field.
    pub fields: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Design {
    /// `missing` is the model's rule, which the roles may overrule.
    pub fn bind(
        &self,
        schema: &Schema<'_>,
        roles: &Roles,
        purpose: Purpose,
        missing: Missing,
    ) -> Result<ModelFrame> {
        let binding = self.find_variables(schema, roles, purpose)?;
        ModelFrame::new(self, &binding, purpose, roles.missing.unwrap_or(missing))
    }

    /// Binds an input to learn from, first adding the variables that are new. An error changes nothing.
    pub fn grow_and_bind(
        &mut self,
        schema: &Schema<'_>,
        roles: &Roles,
        missing: Missing,
    ) -> Result<ModelFrame> {
        let mut new = Vec::new();
        if self.is_blank() {
            let mut defined = self.clone();
            defined.define(schema, roles)?;
            defined.check_ranges(roles)?;
            *self = defined;
        }
        self.adopt_indicators();
        let mut binding = self.find_variables(schema, roles, Purpose::Learn)?;
        self.check_unchanged(&binding, roles)?;
        let is_open = self.request.formula.is_none() && self.has_names() && schema.has_names;
        if is_open && !schema.has_ids && binding.is_taken.contains(&false) {
            let is_closed =
                self.variables.values().any(|&role| role == Role::LeftOut(Reason::Unused));
            for (field, role) in self.feature_roles(schema, roles)?.into_iter().enumerate() {
                if !binding.is_taken[field] && !binding.variables.contains_key(schema.names[field])
                {
                    let is_unused = is_closed && roles.only.is_empty();
                    new.push((field, if is_unused { Role::LeftOut(Reason::Unused) } else { role }));
                }
            }
        }
        if new.is_empty() {
            (self.has_names, self.variables) = (self.has_names(), binding.variables.clone());
        } else {
            let mut grown = Self { variables: binding.variables.clone(), ..self.clone() };
            grown.add_variables(new.iter().map(|&(field, role)| (schema.names[field], role)))?;
            grown.check_ranges(roles)?;
            binding.fields.extend(new.iter().map(|&(field, _)| Some(field)));
            (binding.variables, *self) = (grown.variables.clone(), grown);
        }
        let mut bound =
            ModelFrame::new(self, &binding, Purpose::Learn, roles.missing.unwrap_or(missing))?;
        let features = new
            .iter()
            .filter(|(_, role)| matches!(role, Role::Number | Role::Wavelets(_) | Role::Text));
        bound.new_fields = features.map(|&(field, _)| field).collect();
        Ok(bound)
    }

    fn has_names(&self) -> bool {
        self.has_names && (self.columns.naming() != Naming::Positions || self.columns.len() == 0)
    }

    fn check_ranges(&self, roles: &Roles) -> Result<()> {
        let is_open = |(name, role): &(&String, &Role)| {
            **role == Role::Wavelets(EMPTY_RANGE) && !roles.findings.is_surveyed(name)
        };
        self.variables.iter().find(is_open).map_or(Ok(()), |(name, _)| {
            Err(Error::option(
                "haar",
                format!("it needs the range of {name:?} first; give `haar_range`"),
            ))
        })
    }

    fn find_variables<'a>(
        &self,
        schema: &'a Schema<'a>,
        roles: &Roles,
        purpose: Purpose,
    ) -> Result<Binding<'a>> {
        self.check_form(schema)?;
        let variables = self.listed_variables(!schema.has_ids);
        let (fields, is_taken) = (vec![None; variables.len()], vec![false; schema.len()]);
        let mut binding = Binding { schema, variables, fields, is_taken };
        self.bind_labels(&mut binding, roles)?;
        let needs = |purpose| self.needs(&binding.variables, purpose);
        let (needs, features) = (needs(purpose), needs(Purpose::Predict));
        if schema.has_ids {
            let target = binding.variables.values().position(|&role| role == Role::Target(0));
            target
                .into_iter()
                .filter(|_| schema.len() > 0)
                .for_each(|target| binding.take(target, 0));
        } else if self.has_names() && schema.has_names {
            binding.match_by_name();
        } else {
            let read = self.needs(&binding.variables, Purpose::Learn);
            binding.match_by_position(&features, &read, &roles.ignore, self.has_names())?;
        }
        binding.refuse("ignore", &roles.ignore, |index, _| features[index].is_required)?;
        let is_wanted = |index: usize| {
            needs[index].is_required && !(schema.has_ids && features[index].is_required)
        };
        match (0..needs.len()).find(|&index| binding.fields[index].is_none() && is_wanted(index)) {
            Some(index) => {
                let is_target = matches!(binding.variables[index], Role::Target(_));
                let advice = if is_target { " (`target` names the one to predict)" } else { "" };
                Err(Error::Columns(schema.lacks(&binding.variables.keys()[index]) + advice))
            }
            None => Ok(binding),
        }
    }

    /// Sparse ids answer to a table only by name, and named columns do not answer to ids.
    fn check_form(&self, schema: &Schema<'_>) -> Result<()> {
        let (ours, theirs) = match self.columns.naming() {
            _ if self.request.formula.is_some() && self.variables.is_empty() => {
                return Err(Error::Columns("the formula has not been fitted to a table".into()));
            }
            Naming::Names if schema.has_ids => ("a table", "sparse ids"),
            Naming::Ids if !schema.has_ids => {
                let is_named = |name: &&str| self.columns.find((*name).into()).is_some();
                if schema.has_names && schema.names.iter().any(is_named) {
                    return Ok(());
                }
                ("sparse ids", "a table")
            }
            _ => return Ok(()),
        };
        Err(Error::Columns(format!(
            "the model was fitted on {ours}, and {} holds {theirs}",
            schema.source
        )))
    }

    /// Binds the targets and the weight that the roles name.
    fn bind_labels(&self, binding: &mut Binding<'_>, roles: &Roles) -> Result<()> {
        let labels = roles.labels(binding.schema)?;
        if !labels.targets.is_empty() {
            self.check_target_count(labels.targets.len())?;
        }
        for (index, &field) in labels.targets.iter().enumerate() {
            let expression = self.target_expression(&binding.variables, index).expect("listed");
            let names: Set<_> = expression.variables().collect();
            let only = names.first().filter(|_| names.len() == 1);
            let variable = only.and_then(|&name| binding.variables.get_index_of(name));
            let refusal = || Error::option("target", "the formula makes it from several columns");
            binding.take(variable.ok_or_else(refusal)?, field);
        }
        if let Some(field) = labels.weight {
            let listed = binding.variables.values().position(|&role| role == Role::Weight);
            let variable = listed.unwrap_or_else(|| {
                binding.fields.push(None);
                add_renamed(
                    Arc::make_mut(&mut binding.variables),
                    binding.schema.names[field],
                    Role::Weight,
                )
            });
            binding.take(variable, field);
        }
        Ok(())
    }

    /// Refuses roles that ask for a variable of the model to be what it is not.
    fn check_unchanged(&self, binding: &Binding<'_>, roles: &Roles) -> Result<()> {
        let is_feature = |role| matches!(role, Role::Number | Role::Wavelets(_) | Role::Text);
        binding.refuse("text", &roles.text, |_, role| {
            matches!(role, Role::Number | Role::Wavelets(_) | Role::LeftOut(_))
                && role != Role::LeftOut(Reason::Unused)
        })?;
        binding.refuse("numeric", &roles.numeric, |_, role| {
            (role.is_text() || matches!(role, Role::LeftOut(_)))
                && role != Role::LeftOut(Reason::Unused)
        })?;
        binding.refuse("use", &roles.only, |_, role| matches!(role, Role::LeftOut(_)))?;
        if roles.haar.is_some() && roles.haar != self.haar {
            return Err(Error::option("haar", "it differs from what the model was fitted with"));
        }
        if roles.haar_range.is_empty() && roles.only.is_empty() {
            return Ok(());
        }
        let asked = self.feature_roles(binding.schema, roles)?;
        for ((name, &role), field) in binding.variables.iter().zip(&binding.fields) {
            match (role, field.map(|field| asked[field])) {
                (Role::Wavelets(ours), Some(Role::Wavelets(range)))
                    if ![ours, EMPTY_RANGE].contains(&range) =>
                {
                    return Err(Error::option(
                        "haar_range",
                        format!("it differs from the model's for {name:?}"),
                    ));
                }
                (_, Some(Role::LeftOut(Reason::Unused)))
                    if !roles.only.is_empty()
                        && is_feature(role)
                        && !self.request.absorbed.contains(name) =>
                {
                    return Err(Error::option("use", format!("the model also uses {name:?}")));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Binding<'_> {
    fn take(&mut self, variable: usize, field: usize) {
        (self.fields[variable], self.is_taken[field]) = (Some(field), true);
    }

    /// Refuses `option` if it names the field of a variable that `is_wrong`.
    fn refuse(
        &self,
        option: &'static str,
        names: &[String],
        is_wrong: impl Fn(usize, Role) -> bool,
    ) -> Result<()> {
        let named: Set<_> = self.schema.present(names).into_iter().collect();
        let is_named =
            |&index: &usize| self.fields[index].is_some_and(|field| named.contains(&field));
        let mut all = (0..self.fields.len()).filter(|_| !named.is_empty()).filter(is_named);
        all.find(|&index| is_wrong(index, self.variables[index])).map_or(Ok(()), |index| {
            let (name, role) = (&self.variables.keys()[index], self.variables[index].description());
            Err(Error::option(option, format!("in the model, {name:?} is {role}")))
        })
    }

    fn match_by_name(&mut self) {
        for is_exact in [true, false] {
            for variable in 0..self.fields.len() {
                let name = &self.variables.keys()[variable];
                let field = match self.schema.names.get(variable) {
                    _ if self.fields[variable].is_some() => None,
                    Some(same_place) if same_place == name => Some(variable),
                    _ if is_exact => self.schema.find_exactly(name),
                    _ => self.schema.find(name),
                };
                if let Some(field) = field.filter(|&field| !self.is_taken[field]) {
                    self.take(variable, field);
                }
            }
            if !self.is_taken.contains(&false) {
                return;
            }
        }
    }

    /// The input may have all the first table's columns, or lack its targets and weight, or lack
    /// the columns that were left out, or both.
    fn match_by_position(
        &mut self,
        features: &[Need],
        read: &[Need],
        ignore: &[String],
        has_names: bool,
    ) -> Result<()> {
        let (schema, variables) = (self.schema, self.variables.clone());
        let ignored: Set<_> = schema.present(ignore).into_iter().collect();
        let is_open =
            |&field: &usize| !self.is_taken[field] && schema.kinds[field] != Kind::RowLabels;
        let all: Vec<_> = (0..schema.len()).filter(is_open).collect();
        let kept: Vec<_> = all.iter().copied().filter(|field| !ignored.contains(field)).collect();
        let is_feature =
            |index: usize| features[index].is_read() || variables[index] == Role::LateText;
        for (has_left_out, has_labels) in
            [(true, true), (true, false), (false, true), (false, false)]
        {
            let is_there = |index| {
                is_feature(index) || if read[index].is_read() { has_labels } else { has_left_out }
            };
            let open = (0..variables.len()).filter(|&x| self.fields[x].is_none() && is_there(x));
            let open: Vec<_> = open.collect();
            // The fields that are to be ignored are either the model's own or none of its business.
            let lists_ignored =
                open.iter().any(|&x| variables[x] == Role::LeftOut(Reason::Ignored));
            let fields = if lists_ignored { &all } else { &kept };
            if open.len() == fields.len() {
                open.into_iter()
                    .zip(fields)
                    .for_each(|(variable, &field)| self.take(variable, field));
                return Ok(());
            }
        }
        let count = (0..variables.len()).filter(|&index| is_feature(index)).count();
        let cause = if has_names { "it has no header" } else { "the model has no names" };
        Err(Error::Columns(format!(
            "{} has {} columns and the model has {count} besides its target; they are matched by \
             position, because {cause}",
            schema.source,
            schema.len(),
        )))
    }
}
