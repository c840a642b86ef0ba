//! Variables with levels.

use std::borrow::Cow;

use super::Map;
use super::formula::Atom;
use super::spelling::{level_of, natural_order, numeric_level_of};

/// The most levels that get an indicator.
pub(super) const MOST_LEVELS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(super) struct Factor {
    pub source: Atom,
    pub blank: Blank,
    /// Whether its levels have indicators, and whether they are a batch's keys.
    pub is_in_term: bool,
    pub is_key: bool,
    /// In the order of their first rows, with how many rows of non-zero weight each has had.
    pub levels: Map<String, u64>,
}

/// What a missing value is to a factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blank {
    /// A level like any other, as in a text variable.
    Level,
    /// The absence of every level.
    NoLevel,
    /// A missing value, as in a numeric variable.
    Missing,
}

impl Factor {
    pub fn is_unused(&self) -> bool {
        self.blank == Blank::NoLevel && self.levels.is_empty()
    }

    pub fn level(&self, level: usize) -> &str {
        self.levels.get_index(level).expect("a level").0
    }

    /// The level that a cell stands for.
    pub fn level_of<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        if self.blank == Blank::Missing { numeric_level_of(cell) } else { level_of(cell).into() }
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        let tidied =
            || self.levels.get_index_of(&*Some(self.level_of(cell)).filter(|x| x != cell)?);
        self.levels.get_index_of(cell).or_else(tidied)
    }

    /// How many rows have had a level.
    pub fn rows(&self) -> u64 {
        self.levels.values().fold(0, |all, &rows| all.saturating_add(rows))
    }

    /// Each level's place in the natural order.
    pub fn ranks(&self) -> Vec<u32> {
        let mut order: Vec<_> = (0..self.levels.len()).collect();
        order.sort_by_cached_key(|&level| natural_order(self.level(level)));
        let mut ranks = vec![0; order.len()];
        (0..).zip(order).for_each(|(rank, level)| ranks[level] = rank);
        ranks
    }

    /// The level that the others are compared with: the chosen one, or else the first with rows.
    pub fn reference(&self) -> Option<usize> {
        let has_rows = |&level: &usize| self.levels[level] > 0;
        let chosen = self.source.reference.as_ref().and_then(|level| self.find(level));
        let all = (0..self.levels.len()).filter(has_rows);
        chosen.filter(has_rows).or_else(|| all.min_by_key(|&x| natural_order(self.level(x))))
    }
}
