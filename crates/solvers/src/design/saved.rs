//! A [`Design`] in a file. The terms follow from the options and the variables.

use super::columns::Columns;
use super::variables::Role;
use super::{Classes, Design, Haar, Map};
use crate::save::{Reader, Writer, damaged};
use crate::{Family, Options, Result};

impl Design {
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("targets", &self.targets);
        self.classes.iter().for_each(|classes| out.section("classes", |out| classes.write(out)));
        match &self.columns {
            Columns::Positions(count) => out.value("columns", count),
            Columns::Names(names) => out.value("names", names),
            Columns::Ids(ids) => out.array("ids", &[ids.all().len()], ids.all()),
        }
        if !self.variables.is_empty() {
            out.section("table", |out| self.write_table(out));
        }
    }

    fn write_table(&self, out: &mut Writer<'_>) {
        out.value("variables", self.variables.keys().collect::<Vec<_>>());
        let roles = self.variables.iter().filter(|(_, role)| **role != Role::Number);
        out.value("roles", roles.collect::<Map<_, _>>());
        out.value("has_names", self.has_names);
        out.value("haar", self.haar);
        out.section("factors", |out| {
            for (label, factor) in &self.factors {
                out.section(label, |out| {
                    out.value("levels", &factor.levels);
                    out.array("rows", &[factor.counts.len()], &factor.counts);
                });
            }
        });
        out.section("cells", |out| {
            for term in self.terms.iter().filter(|term| term.factors.len() > 1) {
                out.rows(
                    &self.signature(term),
                    &[term.cells.len(), term.factors.len()],
                    &term.cells,
                );
            }
        });
        if let columns @ 2.. = self.request.groups.len() {
            out.rows("groups", &[self.combinations.len(), columns], &self.combinations);
        }
        out.value("skipped", self.tally.skipped);
        out.value("missing", &self.tally.missing);
    }

    pub fn read(saved: Reader<'_>, options: &mut Options) -> Result<Self> {
        let targets: Vec<String> = saved.value("targets")?;
        let mut design = Self::new(targets.clone(), options).or(Err(damaged()))?;
        design.columns = if saved.has("names") {
            Columns::Names(saved.value::<Vec<&str>>("names")?.into_iter().collect())
        } else if saved.has("ids") {
            Columns::Ids(saved.array("ids", &saved.shape::<1>("ids")?)?.into_iter().collect())
        } else {
            Columns::positions(saved.value("columns")?).or(Err(damaged()))?
        };
        if saved.has("classes") {
            let ([target], Family::Binomial) = (&design.targets[..], options.family) else {
                return Err(damaged());
            };
            design.classes = Some(Classes::read(saved.section("classes")?, target)?);
        }
        if saved.has("table") {
            design.read_table(saved.section("table")?)?;
        }
        if design.targets == targets { Ok(design) } else { Err(damaged()) }
    }

    fn read_table(&mut self, table: Reader<'_>) -> Result<()> {
        let names = table.value::<Vec<String>>("variables")?.into_iter();
        let mut variables: Map<_, _> = names.map(|name| (name, Role::Number)).collect();
        for (name, role) in table.value::<Map<&str, Role>>("roles")? {
            *variables.get_mut(name).ok_or_else(damaged)? = role;
        }
        self.variables = variables.into();
        (self.has_names, self.haar) = (table.value("has_names")?, table.value("haar")?);
        (self.tally.skipped, self.tally.missing) =
            (table.value("skipped")?, table.value("missing")?);
        self.derive_terms().or(Err(damaged()))?;
        for (label, factor) in &mut self.factors {
            let saved = table.section("factors")?.section(label)?;
            factor.levels = saved.value::<Vec<&str>>("levels")?.into_iter().collect();
            factor.counts = saved.array("rows", &[factor.levels.len()])?;
        }
        for index in 0..self.terms.len() {
            let (term, width) = (&self.terms[index], self.terms[index].factors.len());
            if width > 1 {
                let (saved, label) = (table.section("cells")?, self.signature(term));
                let cells = saved.array::<u32>(&label, &[saved.shape::<2>(&label)?[0], width])?;
                let mut levels = cells.iter().zip(term.factors.iter().cycle());
                if levels
                    .any(|(&level, &factor)| level as usize >= self.factors[factor].levels.len())
                {
                    return Err(damaged());
                }
                self.terms[index].cells = cells.chunks(width).map(Box::from).collect();
            }
        }
        if let columns @ 2.. = self.request.groups.len() {
            let levels =
                table.array::<u32>("groups", &[table.shape::<2>("groups")?[0], columns])?;
            self.combinations = levels.chunks(columns).map(Box::from).collect();
        }
        self.link_columns();
        self.adopt_indicators();
        if self.is_consistent() { Ok(()) } else { Err(damaged()) }
    }

    fn is_consistent(&self) -> bool {
        let Ok(haar) = Haar::new(Vec::new(), self.haar.unwrap_or(0)) else { return false };
        let is_sound = |role: &Role| match role {
            Role::Wavelets(_) => self.haar.is_some(),
            Role::Target(index) => *index < self.targets.len(),
            _ => true,
        };
        let wavelets = self.variables.values().filter(|x| matches!(x, Role::Wavelets(_))).count();
        let mentions = self.request.formula.iter().flat_map(|x| &x.mentions).map(|x| &x.name);
        let mut named = mentions.chain(self.request.named().map(|(_, name)| name));
        self.variables.values().all(is_sound)
            && wavelets.saturating_mul(haar.features_per_column()) <= self.columns.len()
            && (self.haar.is_none() || self.request.formula.is_none())
            && self.combinations.iter().all(|levels| self.is_combination(levels))
            && named.all(|name| self.variables.contains_key(name))
    }
}
