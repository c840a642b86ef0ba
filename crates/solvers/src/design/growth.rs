//! New levels and columns, and taking them back.

use super::columns::check_count;
use super::factor::{MOST_ABSORBED_LEVELS, MOST_LEVELS};
use super::spelling::is_number;
use super::terms::Term;
use super::variables::named_twice;
use super::{Design, Key, Naming, UNKNOWN};
use crate::{Error, Result};

/// How far a design had grown, so that rows which are refused can leave no trace.
pub(crate) struct Extent {
    columns: usize,
    levels: Vec<usize>,
    cells: Vec<usize>,
}

impl Design {
    pub(super) fn add_numeric_terms(&mut self) -> Result<()> {
        for term in 0..self.terms.len() {
            if self.terms[term].factors.is_empty() {
                self.add_cell(term, &[])?;
            }
        }
        Ok(())
    }

    /// The index of a cell's level, which is added if it is new.
    pub(super) fn add_level(&mut self, factor: usize, cell: &str) -> Result<u32> {
        let is_shown = |term: &Term| !term.is_absorbed && term.factors.contains(&factor);
        let most = match self.factors[factor].levels.len() {
            MOST_LEVELS.. if !self.terms.iter().any(is_shown) => MOST_ABSORBED_LEVELS,
            _ => MOST_LEVELS,
        };
        let (name, factor) = self.factors.get_index_mut(factor).expect("a factor");
        let level = match factor.find(cell) {
            Some(level) => level,
            None if factor.is_unused() && is_number(cell) => {
                return Err(Error::Columns(format!(
                    "the column was empty in the first rows and now has numbers; give `ignore` \
                     {name:?}, or `numeric` {name:?} to skip the rows that lack one"
                )));
            }
            None if factor.is_in_term && factor.levels.len() >= most => {
                return Err(Error::TooLarge(format!(
                    "the column has more than {most} levels, the limit; give `ignore` {name:?}"
                )));
            }
            None => factor.insert(&factor.level_of(cell)),
        };
        check_count(level).map(|()| level as u32)
    }

    /// The column of a term's cell, which is added if it is new.
    pub(super) fn add_cell(&mut self, term: usize, levels: &[u32]) -> Result<u32> {
        let known = self.terms[term].column_of(levels);
        if known != UNKNOWN {
            return Ok(known);
        }
        if self.terms[term].cells.len() >= MOST_LEVELS {
            let reason =
                format!("the term has more than {MOST_LEVELS} combinations of levels, the limit");
            return Err(Error::TooLarge(reason));
        }
        let name = self.column_name(&self.terms[term], levels.iter().map(|&level| level as usize));
        let column = self.columns.len() as u32;
        if self.columns.find_or_add(Key::Name(&name))? != column {
            return Err(named_twice(&name));
        }
        let Term { cells, columns, .. } = &mut self.terms[term];
        let cell = match levels {
            [] => 0,
            [level] => *level as usize,
            _ => cells.insert_full(levels.into()).0,
        };
        columns.resize(columns.len().max(cell + 1), UNKNOWN);
        columns[cell] = column;
        Ok(column)
    }

    /// The factor and the level of a column that was added by a name such as `town=Ames`.
    pub(super) fn as_indicator<'a>(&self, name: &'a str) -> Option<(usize, &'a str)> {
        let mut ends = name.match_indices('=').map(|(end, _)| end);
        ends.find_map(|end| Some((self.factors.get_index_of(&name[..end])?, &name[end + 1..])))
    }

    /// Takes such columns for levels that have had no rows.
    pub(super) fn adopt_indicators(&mut self) {
        if self.factors.is_empty()
            || self.request.formula.is_some()
            || self.columns.naming() != Naming::Names
        {
            return;
        }
        let mut is_new = vec![true; self.columns.len()];
        self.terms.iter().flat_map(Term::filled).for_each(|(_, x)| is_new[x as usize] = false);
        let mut has_grown = false;
        for name in (0..is_new.len()).filter(|&x| is_new[x]).map(|x| self.columns.name(x)) {
            if let Some((factor, level)) = self.as_indicator(&name)
                && !self.variables.contains_key(&*name)
            {
                self.factors[factor].insert(level);
                has_grown = true;
            }
        }
        if has_grown {
            self.link_columns();
        }
    }

    pub fn extent(&self) -> Extent {
        Extent {
            columns: self.columns.len(),
            levels: self.factors.values().map(|factor| factor.levels.len()).collect(),
            cells: self.terms.iter().map(|term| term.cells.len()).collect(),
        }
    }

    /// Drops the levels and columns added since then, unless a learner of `learned` columns has some.
    pub fn shrink_to(&mut self, extent: &Extent, learned: usize) {
        if learned <= extent.columns && extent.columns < self.columns.len() {
            self.columns.truncate(extent.columns);
            let levels = extent.levels.iter().copied().chain(std::iter::repeat(0));
            self.factors.values_mut().zip(levels).for_each(|(x, levels)| x.truncate(levels));
            self.terms
                .iter_mut()
                .zip(&extent.cells)
                .for_each(|(x, &cells)| x.cells.truncate(cells));
            let mut combinations = std::mem::take(&mut self.combinations);
            combinations.retain(|levels| self.is_combination(levels));
            self.combinations = combinations;
            self.link_columns();
        }
    }
}
