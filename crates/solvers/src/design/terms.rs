//! Products of numbers and factors, and the model's columns for them.

use super::factor::{Blank, Factor};
use super::formula::{Atom, Formula};
use super::names::Names;
use super::variables::Role;
use super::{Design, Key, Map, Set, UNKNOWN};
use crate::Result;

/// One of the design's values or factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    Value(usize),
    Factor(usize),
}

/// A term has a column for each cell, that is, each combination of its factors' levels that has
/// occurred. With no factor there is one cell, and with one the cells are the levels.
#[derive(Clone, Debug)]
pub(super) struct Term {
    pub parts: Vec<Part>,
    pub values: Vec<usize>,
    pub factors: Vec<usize>,
    pub is_absorbed: bool,
    /// The levels of each cell, if there are several factors.
    pub cells: Set<Box<[u32]>>,
    /// Each cell's column, or [`UNKNOWN`].
    pub columns: Vec<u32>,
}

impl Term {
    fn new(parts: Vec<Part>) -> Self {
        let (mut values, mut factors) = (Vec::new(), Vec::new());
        for part in &parts {
            match *part {
                Part::Value(value) => values.push(value),
                Part::Factor(factor) => factors.push(factor),
            }
        }
        Self {
            parts,
            values,
            factors,
            is_absorbed: false,
            cells: Set::default(),
            columns: Vec::new(),
        }
    }

    /// The level of the term's `which`th factor in a cell.
    pub fn level_in(&self, cell: usize, which: usize) -> usize {
        if self.factors.len() == 1 { cell } else { self.cells[cell][which] as usize }
    }

    /// The cells that have a column, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (usize, u32)> + Clone {
        self.columns.iter().copied().enumerate().filter(|&(_, column)| column != UNKNOWN)
    }

    pub fn column_of(&self, levels: &[u32]) -> u32 {
        let cell = match levels {
            [] => Some(0),
            [level] => Some(*level as usize),
            _ => self.cells.get_index_of(levels),
        };
        cell.and_then(|cell| self.columns.get(cell).copied()).unwrap_or(UNKNOWN)
    }
}

impl Design {
    /// Works out the terms from the formula and the variables. Factors keep their levels.
    pub(super) fn derive_terms(&mut self) -> Result<()> {
        let mut earlier = std::mem::take(&mut self.factors);
        let (request, variables) = (self.request.clone(), self.variables.clone());
        let mut products = match &request.formula {
            Some(formula) => self.expand(formula)?,
            None => {
                let texts = variables.iter().filter(|(_, role)| role.is_text());
                texts
                    .map(|(name, _)| vec![Part::Factor(self.factor_of(&Atom::variable(name)))])
                    .collect()
            }
        };
        let absorbed = request.absorbed.iter().map(|name| self.factor_of(&Atom::variable(name)));
        let absorbed: Vec<_> = absorbed.map(|factor| vec![Part::Factor(factor)]).collect();
        products.retain(|parts| !absorbed.contains(parts));
        let absorbed =
            absorbed.into_iter().map(|parts| Term { is_absorbed: true, ..Term::new(parts) });
        self.terms = products.into_iter().map(Term::new).chain(absorbed).collect();
        for name in request.keys() {
            let factor = self.factor_of(&Atom::variable(name));
            self.factors[factor].is_key = true;
        }
        self.terms.iter().flat_map(|x| &x.factors).for_each(|&x| self.factors[x].is_in_term = true);
        for (label, factor) in &mut self.factors {
            let role = factor.source.expression.as_variable().and_then(|name| variables.get(name));
            factor.blank = match role {
                Some(Role::LateText) => Blank::NoLevel,
                Some(Role::Text) => Blank::Level,
                _ if factor.is_in_term => Blank::Missing,
                _ => Blank::Level,
            };
            (factor.levels, factor.counts) =
                earlier.swap_remove(label).map(|x| (x.levels, x.counts)).unwrap_or_default();
        }
        self.link_columns();
        Ok(())
    }

    fn expand(&mut self, formula: &Formula) -> Result<Vec<Vec<Part>>> {
        let (variables, mut known) = (self.variables.clone(), Map::default());
        let others = formula.targets.iter().chain(&formula.offsets);
        let others: Set<_> = others.flat_map(|atom| atom.expression.variables()).collect();
        let is_in_dot = |(name, role): &(&String, &Role)| {
            let is_feature = role.is_text() || **role == Role::Number;
            formula.has_dot
                && is_feature
                && !others.contains(name.as_str())
                && !formula.absorbed.contains(name)
        };
        self.values.clear();
        let mut part_of = |atom: &Atom| {
            let role = atom.expression.as_variable().and_then(|name| variables.get(name));
            *known
                .entry((atom.is_factor, format!("{:?}", atom.expression), atom.reference.clone()))
                .or_insert_with(|| {
                    if atom.is_factor || role.is_some_and(|role| role.is_text()) {
                        return Part::Factor(self.factor_of(atom));
                    }
                    self.values.push(atom.clone());
                    Part::Value(self.values.len() - 1)
                })
        };
        let atoms: Vec<_> = formula.atoms.iter().map(&mut part_of).collect();
        let dot =
            variables.iter().filter(is_in_dot).map(|(name, _)| part_of(&Atom::variable(name)));
        let products = formula.expand(&atoms, &dot.collect::<Vec<_>>())?;
        for part in products.iter().flatten() {
            let atom = self.atom(*part);
            let role = atom.expression.as_variable().and_then(|name| variables.get(name));
            let reason = match (role, part) {
                (Some(Role::Target(_)), _) => "is the target".into(),
                (Some(role @ Role::LeftOut(_)), Part::Value(_)) => {
                    format!(
                        "is {}; a date can go in C(), year(), month() and the like",
                        role.description()
                    )
                }
                _ => continue,
            };
            return Err(
                formula.mistake(atom.span.clone(), format!("column {:?} {reason}", atom.label))
            );
        }
        Ok(products)
    }

    fn factor_of(&mut self, atom: &Atom) -> usize {
        let entry = self.factors.entry(atom.label.clone());
        let index = entry.index();
        let factor = entry.or_insert_with(|| Factor {
            source: atom.clone(),
            blank: Blank::Level,
            is_in_term: false,
            is_key: false,
            levels: Names::default(),
            counts: Vec::new(),
            spellings: Default::default(),
        });
        if atom.reference.is_some() {
            factor.source.reference.clone_from(&atom.reference);
        }
        index
    }

    pub(super) fn atom(&self, part: Part) -> &Atom {
        match part {
            Part::Value(value) => &self.values[value],
            Part::Factor(factor) => &self.factors[factor].source,
        }
    }

    pub(super) fn label(&self, term: &Term) -> String {
        term.parts.iter().map(|&part| &*self.atom(part).label).collect::<Vec<_>>().join(":")
    }

    /// A term's columns' name without the levels, such as `x:town=`. Unlike the label, it tells
    /// `x` from `C(x)`.
    pub(super) fn signature(&self, term: &Term) -> String {
        let mark = |part| if let Part::Factor(_) = part { "=" } else { "" };
        let parts = term.parts.iter().map(|&part| self.atom(part).label.clone() + mark(part));
        parts.collect::<Vec<_>>().join(":")
    }

    /// The variable that a term is, if it is just a numeric one.
    pub(super) fn lone_variable(&self, term: &Term) -> Option<&str> {
        match term.parts[..] {
            [Part::Value(value)] => self.values[value].expression.as_variable(),
            _ => None,
        }
    }

    /// Such as `log(x):town=Ames`.
    pub(super) fn column_name(
        &self,
        term: &Term,
        mut levels: impl Iterator<Item = usize>,
    ) -> String {
        let mut name = String::with_capacity(32);
        for (index, &part) in term.parts.iter().enumerate() {
            name.extend([if index == 0 { "" } else { ":" }, &self.atom(part).label]);
            if let Part::Factor(factor) = part {
                name.extend(["=", self.factors[factor].level(levels.next().expect("its level"))]);
            }
        }
        name
    }

    /// Finds the column of every cell by its name.
    pub(super) fn link_columns(&mut self) {
        let columns = |term: &Term| {
            let cells = match term.factors[..] {
                [] => 1,
                [factor] => self.factors[factor].levels.len(),
                _ => term.cells.len(),
            };
            let name = |cell| self.column_name(term, (0..).map(|which| term.level_in(cell, which)));
            (0..cells)
                .map(|cell| self.columns.find(Key::Name(&name(cell))).unwrap_or(UNKNOWN))
                .collect()
        };
        let all: Vec<_> = self.terms.iter().map(columns).collect();
        self.terms.iter_mut().zip(all).for_each(|(term, columns)| term.columns = columns);
    }
}
