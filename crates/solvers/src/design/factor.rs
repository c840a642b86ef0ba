//! Variables with levels.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::formula::Atom;
use super::names::Names;
use super::spelling::{Spellings, level_of, natural_order, numeric_level_of};

/// The most levels that get an indicator.
pub(super) const MOST_LEVELS: usize = 1_000_000;
/// The same for a factor that is only absorbed. Each takes about 200 bytes.
pub(super) const MOST_ABSORBED_LEVELS: usize = 20_000_000;

#[derive(Clone, Debug)]
pub(super) struct Factor {
    pub source: Atom,
    pub blank: Blank,
    /// Whether its levels have indicators, and whether they are a batch's keys.
    pub is_in_term: bool,
    pub is_key: bool,
    /// In the order of their first rows.
    pub levels: Names,
    /// How many rows of non-zero weight each level has had.
    pub counts: Vec<u64>,
    /// They are listed once a cell is no level.
    pub spellings: OnceLock<Spellings>,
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
        &self.levels[level]
    }

    /// The index of a level that is spelled just so, which is added if it is new.
    pub fn insert(&mut self, level: &str) -> usize {
        let index = self.levels.insert(level);
        if index == self.counts.len() {
            self.counts.push(0);
            self.spellings.get_mut().into_iter().for_each(|spellings| spellings.add(index, level));
        }
        index
    }

    /// Drops the levels after the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.levels.truncate(count);
        self.counts.truncate(count);
        self.spellings.take();
    }

    /// The level that a cell stands for.
    #[inline]
    pub fn level_of<'a>(&self, cell: &'a str) -> Cow<'a, str> {
        match self.blank {
            _ if !cell.starts_with('0') && cell.bytes().all(|x| x.is_ascii_digit()) => cell.into(),
            Blank::Missing => numeric_level_of(cell),
            _ => level_of(cell).into(),
        }
    }

    pub fn find(&self, cell: &str) -> Option<usize> {
        let tidied = || match self.level_of(cell) {
            Cow::Borrowed(level) if std::ptr::eq(level, cell) => None,
            level => self.levels.find(&level),
        };
        self.levels.find(cell).or_else(tidied)
    }

    /// The one level that differs from a cell only in spelling.
    pub fn find_respelled(&self, cell: &str) -> Option<usize> {
        self.spellings.get_or_init(|| Spellings::of(self.levels.iter())).find(cell)
    }

    /// How many rows have had a level.
    pub fn rows(&self) -> u64 {
        self.counts
            .iter()
            .map(|&rows| u128::from(rows))
            .sum::<u128>()
            .try_into()
            .unwrap_or(u64::MAX)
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
        let has_rows = |&level: &usize| self.counts[level] > 0;
        let chosen = self.source.reference.as_ref().and_then(|level| self.find(level));
        let all = (0..self.levels.len()).filter(has_rows);
        chosen.filter(has_rows).or_else(|| all.min_by_key(|&x| natural_order(self.level(x))))
    }
}
