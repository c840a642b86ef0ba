//! Joins the designs of models that were fitted on separate rows.

use std::sync::Arc;

use super::terms::Term;
use super::variables::Role;
use super::{Design, Map, Purpose};
use crate::{Error, Result};

impl Design {
    /// Adds what is new in `other`, and returns where each of its columns is. The rows are counted
    /// only if they are `distinct` from ours, and not a later pass over the same ones.
    pub fn merge(&mut self, other: &Self, distinct: bool) -> Result<Vec<u32>> {
        let (ours, theirs) = (&self.targets, &other.targets);
        if ours != theirs {
            return Err(Error::Incompatible(format!("the targets are {ours:?} and {theirs:?}")));
        }
        if self.is_blank() {
            self.clone_from(other);
            return self.columns.absorb(&other.columns);
        }
        if self.outputs() != other.outputs() && !other.is_blank() {
            return Err(Error::Incompatible("only one of the models has classes".into()));
        }
        let positions = self.columns.absorb(&other.columns)?;
        if other.variables.is_empty() {
            return Ok(positions);
        }
        if self.haar != other.haar {
            return Err(Error::Incompatible("the models differ in `haar`".into()));
        }
        self.merge_variables(other)?;
        if self.request.formula.is_none() {
            self.derive_terms()?;
        }
        let mut levels = Vec::new();
        for (label, theirs) in &other.factors {
            let ours = self.factors.get_mut(label).filter(|_| !theirs.levels.is_empty());
            let add = |ours: &mut super::Factor| {
                let add = |(level, &rows): (&str, &u64)| {
                    let index = ours.find(level).unwrap_or_else(|| ours.insert(level));
                    let count = &mut ours.counts[index];
                    *count = if distinct { count.saturating_add(rows) } else { rows.max(*count) };
                    index as u32
                };
                theirs.levels.iter().zip(&theirs.counts).map(add).collect::<Vec<_>>()
            };
            levels.push(ours.map(add).unwrap_or_default());
        }
        if self.request.formula.is_some() {
            self.merge_cells(other, &levels)?;
        }
        if distinct {
            self.tally.merge(&other.tally);
        }
        self.link_columns();
        Ok(positions)
    }

    fn merge_variables(&mut self, other: &Self) -> Result<()> {
        if self.variables.is_empty() {
            self.has_names = other.has_names;
        }
        let [used, used_by_other] = [&*self, other].map(|x| x.needs(&x.variables, Purpose::Learn));
        for ((name, &theirs), need) in other.variables.iter().zip(used_by_other) {
            let Some((index, _, &ours)) = self.variables.get_full(name) else {
                Arc::make_mut(&mut self.variables).insert(name.clone(), theirs);
                continue;
            };
            let reason = match (ours, theirs) {
                _ if ours == theirs || !(used[index].is_required || need.is_required) => continue,
                (Role::Wavelets(_), Role::Wavelets(_)) => {
                    format!(
                        "the wavelets of column {name:?} differ in range; fit with `haar_range`"
                    )
                }
                _ => format!(
                    "column {name:?} is {} in one model and {} in the other; fit both with the \
                     same `text`, `numeric` or `ignore`",
                    ours.description(),
                    theirs.description()
                ),
            };
            return Err(Error::Incompatible(reason));
        }
        Ok(())
    }

    /// `levels` has our index of each level of each of their factors.
    fn merge_cells(&mut self, other: &Self, levels: &[Vec<u32>]) -> Result<()> {
        let ours: Map<_, _> = self.terms.iter().map(|term| self.signature(term)).zip(0..).collect();
        let differ =
            || Error::Incompatible("the formula's dot stands for other columns in each".into());
        if self.terms.len() != other.terms.len() {
            return Err(differ());
        }
        for theirs in &other.terms {
            let term: &mut Term =
                &mut self.terms[*ours.get(&other.signature(theirs)).ok_or_else(differ)?];
            if term.factors.len() != theirs.factors.len() {
                return Err(differ());
            }
            for cell in &theirs.cells {
                let each = theirs.factors.iter().zip(cell);
                let cell =
                    each.map(|(&factor, &level)| levels[factor].get(level as usize).copied());
                term.cells.insert(cell.collect::<Option<_>>().ok_or_else(differ)?);
            }
        }
        Ok(())
    }
}
