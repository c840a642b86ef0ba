//! Tells a table's header from its title and its rows.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::record::{JUDGED_CELLS, Look, Record};
use crate::number::plain;

/// A longer cell is more likely a whole line, split at the wrong delimiter.
const LONGEST_NAME: usize = 1024;

pub(super) struct Table<'t, 'a> {
    records: &'t [Record<'a>],
    pub width: usize,
    pub numeric: Vec<bool>,
    /// The names that the caller expects, in lower case.
    names: &'t HashSet<String>,
}

impl<'t, 'a> Table<'t, 'a> {
    pub fn new(records: &'t [Record<'a>], names: &'t HashSet<String>) -> Self {
        let width = usual_width(records);
        Self { records, width, numeric: numeric_columns(records, width), names }
    }

    /// How many of the numeric columns have this look in `looks`.
    fn count(&self, looks: &[Look], wanted: Look) -> usize {
        looks.iter().zip(&self.numeric).filter(|&(&look, &is)| is && look == wanted).count()
    }

    pub fn is_clean_row(&self, record: &Record<'_>) -> bool {
        record.width == self.width
            && self.count(&record.looks, Look::Word) == 0
            && self.count(&record.looks, Look::Number) > 0
    }

    /// A line that is no row of the table, not even a damaged one.
    pub fn is_title(&self, record: &Record<'_>) -> bool {
        let is_misfit = record.width != self.width && record.looks[0] == Look::Word;
        (record.is_remark() || is_misfit) && self.count(&record.looks, Look::Number) == 0
    }

    pub fn first_of_full_width(&self) -> Option<usize> {
        self.records.iter().position(|record| record.width == self.width)
    }

    /// A record's fields, less a label before them (`#` or `Data:`) and empty ones after them.
    pub fn names_in(&self, record: &Record<'a>) -> Range<usize> {
        let empty = record.cells.iter().rev().take_while(|cell| cell.is_empty()).count();
        let end = (record.width - empty).max(self.width.min(record.width));
        let is_label = *record.cells[0] == *b"#" || record.cells[0].ends_with(b":");
        usize::from(is_label && end == self.width + 1)..end
    }

    /// How many of a record's cells are expected names, and how many are different words.
    pub fn merit(&self, record: &Record<'a>) -> (usize, usize) {
        let cells = record.cells.iter().zip(&record.looks);
        let words: HashSet<_> =
            cells.filter(|(_, look)| **look == Look::Word).map(|x| x.0).collect();
        let is_expected = |word: &[u8]| {
            word.len() <= LONGEST_NAME
                && self.names.contains(&String::from_utf8_lossy(word).to_lowercase())
        };
        (words.iter().filter(|word| is_expected(word)).count(), words.len())
    }

    /// Whether a record could be the header: it has words where the rows have numbers.
    fn could_be_header(&self, record: &Record<'a>) -> bool {
        let (expected, words) = self.merit(record);
        let differs =
            self.count(&record.looks, Look::Word) > self.count(&record.looks, Look::Number);
        let has_numbers = self.numeric.contains(&true);
        self.names_in(record).len() == self.width
            && !record.is_padded_title()
            && words > 0
            && (differs || expected > 0 || record.counts_from().is_some() || !has_numbers)
    }

    /// The header, which is above the first clean row unless its names are numbers.
    pub fn header(&self, first_clean: usize) -> Option<usize> {
        let above = &self.records[..first_clean];
        let candidates = |range: Range<usize>| range.filter(|&x| self.could_be_header(&above[x]));
        let best = |range| candidates(range).rev().max_by_key(|&x| self.merit(&above[x]));
        if let Some(expected) = best(0..first_clean).filter(|&x| self.merit(&above[x]).0 > 0) {
            return Some(expected);
        }
        if !self.numeric.contains(&true) {
            return candidates(0..first_clean).next();
        }
        // Blank lines part a title from the table, so the nearest group of lines is tried first.
        let mut end = first_clean;
        for group in above.chunk_by(|_, next| !next.follows_blank).rev() {
            if let Some(header) = best(end - group.len()..end) {
                return Some(header);
            }
            end -= group.len();
        }
        let is_parted = self.records.get(first_clean).is_some_and(|row| row.follows_blank);
        if !is_parted && above.last().is_some_and(|record| self.is_misfit_header(record)) {
            return Some(first_clean - 1);
        }
        self.has_numbers_for_names(first_clean).then_some(first_clean)
    }

    /// Names that do not match the rows in number are still the header, and the rows then say so.
    fn is_misfit_header(&self, record: &Record<'a>) -> bool {
        record.width > 1
            && (1..=1 + self.width / 2).contains(&record.width.abs_diff(self.width))
            && record.looks.contains(&Look::Word)
            && !record.looks.contains(&Look::Number)
            && !record.is_remark()
    }

    /// Whether a row is years, or the 0, 1, 2, ... that pandas writes for columns without names.
    fn has_numbers_for_names(&self, index: usize) -> bool {
        let [record, rest @ ..] = &self.records[index..] else { return false };
        let has_labels = |count: usize| {
            let is_labelled =
                |row: &Record<'_>| row.cells.iter().take(count).all(|x| !x.is_empty());
            count > 0 && !rest.is_empty() && rest.iter().all(is_labelled)
        };
        if record.positions_after().is_some_and(|x| has_labels(x) || self.names.contains("0")) {
            return true;
        }
        let Some(next) = rest.first() else { return false };
        let has_fractions = || next.cells.iter().any(|cell| cell.contains(&b'.'));
        next.counts_from().is_none()
            && match record.counts_from() {
                Some(0) => self.width > 4 || has_fractions(),
                first => first.is_some_and(|year| (1900..2100).contains(&year)),
            }
    }

    /// Whether a row could be such a header and could be data. Much data starts with `0,1`, so that
    /// is data where a model expects other names, or where the next rows go on from it in equal steps.
    pub fn may_be_positions(&self, index: usize) -> bool {
        let [record, rest @ ..] = &self.records[index..] else { return false };
        let has_fractions = |column: usize| {
            rest.iter().all(|row| row.cells.get(column).is_some_and(|cell| cell.contains(&b'.')))
        };
        let has_equal_steps = |column: usize| {
            let value = |row: usize| {
                let cell = self.records.get(index + row)?.cells.get(column)?;
                plain(cell, 0..cell.len(), b'.')
            };
            matches!([0, 1, 2].map(value), [Some(a), Some(b), Some(c)] if b - a == c - b)
        };
        record.positions_after() == Some(0)
            && match (self.width, rest.len()) {
                (_, 0) => false,
                (3.., _) => true,
                (_, ..3) => false,
                _ if (0..self.width).any(has_fractions) => true,
                (2, _) => self.names.len() < 2 && !(0..2).all(has_equal_steps),
                _ => false,
            }
    }
}

/// The most common width, with rows of numbers counting far more than rows of words.
fn usual_width(records: &[Record<'_>]) -> usize {
    let mut votes = HashMap::<usize, f64>::default();
    for record in records {
        // A stray quote may have joined these lines.
        let share = if record.end.1 > record.start.1 + 1 { 0.0 } else { record.share_of_numbers() };
        let weight = 0.001 * record.width.min(3) as f64 + share.powi(3);
        *votes.entry(record.width).or_default() += weight;
    }
    let best = votes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0)));
    best.map_or(0, |(width, _)| width)
}

/// Which columns have mostly numbers, in the later half of the rows, where no title reaches.
fn numeric_columns(records: &[Record<'_>], width: usize) -> Vec<bool> {
    let rows: Vec<_> = records.iter().filter(|record| record.width == width).collect();
    let rows = &rows[rows.len() / 2..];
    let count = |column: usize, look| rows.iter().filter(|row| row.looks[column] == look).count();
    (0..width.min(2 * JUDGED_CELLS))
        .map(|x| count(x, Look::Number) >= count(x, Look::Word).max(1))
        .collect()
}
