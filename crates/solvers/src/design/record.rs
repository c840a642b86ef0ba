//! Text values in a single row, outside any frame.

use super::factor::Blank;
use super::variables::Role;
use super::{Design, Key, Learned, UNKNOWN};
use crate::{Error, Result};

/// A level of a factor, and its column.
#[derive(Clone, Copy)]
pub(crate) struct Indicator {
    factor: usize,
    level: usize,
    pub column: u32,
}

// These serve designs that are not computed, in which factor `i` is term `i`.
impl Design {
    pub fn is_factor(&self, name: &str) -> bool {
        self.factors.contains_key(name)
    }

    /// Whether a table has had this variable, and it is no feature.
    pub fn passes_over(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|&role| role != Role::Number && !role.is_text())
    }

    /// The indicator of a level, which is added, as is its variable, if it is new.
    pub fn add_indicator(&mut self, name: &str, cell: &str) -> Result<Indicator> {
        if !self.is_factor(name) {
            self.refuse_numeric(name, cell)?;
            let mut grown = Self { variables: self.listed_variables(true), ..self.clone() };
            grown.add_variables([(name, Role::Text)].into_iter())?;
            *self = grown;
        }
        let factor = self.factors.get_index_of(name).expect("a text variable is a factor");
        let level = self.add_level(factor, cell)?;
        Ok(Indicator { factor, level: level as usize, column: self.add_cell(factor, &[level])? })
    }

    pub fn count_row(&mut self, Indicator { factor, level, .. }: Indicator) {
        let rows = &mut self.factors[factor].counts[level];
        *rows = rows.saturating_add(1);
    }

    /// Gives the columns and values that stand for a cell.
    pub fn indicate(
        &self,
        name: &str,
        cell: &str,
        learned: Learned,
        mut emit: impl FnMut(u32, f64),
    ) -> Result<()> {
        let Some((index, _, factor)) = self.factors.get_full(name) else {
            return self.refuse_numeric(name, cell);
        };
        let is_blank = || factor.blank == Blank::NoLevel && self.request.is_missing(cell);
        let term = &self.terms[index];
        match factor.find(cell) {
            None if is_blank() => {}
            level => match level.or_else(|| factor.find_respelled(cell)) {
                None => self.average(term, &[UNKNOWN], &self.totals(learned), emit),
                Some(level) => {
                    let column = Some(term.column_of(&[level as u32]));
                    column
                        .into_iter()
                        .filter(|&x| x != UNKNOWN)
                        .for_each(|column| emit(column, 1.0));
                }
            },
        }
        Ok(())
    }

    fn refuse_numeric(&self, name: &str, cell: &str) -> Result<()> {
        match self.columns.find(Key::Name(name)) {
            Some(_) => Err(Error::Columns(format!("column {name:?}: {cell:?} is not a number"))),
            None => Ok(()),
        }
    }

    /// The variable that a target is made from, if it is one.
    pub fn target_variable(&self, target: usize) -> Option<String> {
        let Some(expression) = self.target_expression(&self.variables, target) else {
            return self.targets.get(target).cloned();
        };
        let first = expression.variables().next()?;
        expression.variables().all(|name| name == first).then(|| first.into())
    }

    pub fn weight_variable(&self) -> Option<&str> {
        self.variables
            .iter()
            .find(|(_, role)| **role == Role::Weight)
            .map(|(name, _)| name.as_str())
    }
}
