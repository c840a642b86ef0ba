//! Some consecutive rows of an input.

use std::borrow::Cow;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;
use crate::mark::Trail;
use crate::{Error, Mark, Place, Result, Selection, Texts};

/// Some consecutive rows, with the columns of a [`Selection`].
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub(crate) rows: usize,
    pub(crate) numbers: Vec<f64>,
    pub(crate) texts: Vec<Texts>,
    pub(crate) entries: Entries,
    pub(crate) incomplete: Vec<usize>,
    /// Each row's line, from the batch's start. Binary files leave it empty.
    pub(crate) lines: Vec<u32>,
    /// How many lines (or rows of a binary file) come before the batch, and how many it covers.
    pub(crate) earlier: u64,
    pub(crate) covered: u64,
    pub(crate) rows_before: u64,
    pub(crate) totals_line: Option<u32>,
    pub(crate) position: u64,
    pub(crate) trail: Trail,
}

/// Sparse rows. Within a row the ids rise, and none is repeated.
#[derive(Clone, Debug, Default)]
pub struct Entries {
    /// Row `i` has the entries `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<usize>,
    /// The ids, as the file has them.
    pub ids: Vec<u64>,
    /// The values. NaN is a missing one.
    pub values: Vec<f64>,
}

impl Batch {
    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many of the input's rows come before these.
    pub fn rows_before(&self) -> u64 {
        self.rows_before
    }

    /// The selected numeric columns, row after row. NaN is a missing value.
    pub fn numbers(&self) -> &[f64] {
        &self.numbers
    }

    /// The selected text columns.
    pub fn texts(&self) -> &[Texts] {
        &self.texts
    }

    /// The sparse part of the rows, which only svmlight has.
    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    /// The rows that have a missing number, in order.
    pub fn incomplete(&self) -> &[usize] {
        &self.incomplete
    }

    /// Where row `row` starts in the file.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn place(&self, row: usize) -> Place {
        assert!(row < self.rows);
        let within = self.lines.get(row).map(|&line| Place::Line(line.into()));
        within.unwrap_or(Place::Row(row as u64 + 1)).after(self.earlier)
    }

    /// Where a table's last row was left out for being a totals row.
    pub fn totals_row(&self) -> Option<Place> {
        self.totals_line.map(|line| Place::Line(line.into()).after(self.earlier))
    }

    /// About how many bytes of the file, as it is stored, lie before the end of these rows.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Where the input has been read to, after the first `rows` of these rows. It needs
    /// [`ReadOptions::marks`](crate::ReadOptions::marks).
    pub fn mark(&self, rows: usize) -> Mark {
        if self.lines.is_empty() && self.rows > 0 {
            return self.trail.before.mark(self.earlier + rows as u64);
        }
        self.trail.mark(self.earlier, self.lines.get(rows).map(|line| line - 1))
    }

    /// How many of these rows come before `mark`.
    pub fn rows_before_mark(&self, mark: &Mark) -> usize {
        let within = mark.lines.saturating_sub(self.earlier);
        match self.lines.is_empty() {
            true => within.min(self.rows as u64) as usize,
            false => self.lines.partition_point(|&line| u64::from(line) <= within),
        }
    }

    /// Empties the batch and keeps its memory. The old numbers stay for [`Self::slots`] to hand out.
    pub(crate) fn clear(&mut self, selection: &Selection) {
        (self.rows, self.covered, self.totals_line) = (0, 0, None);
        self.trail.clear();
        self.incomplete.clear();
        self.lines.clear();
        self.entries.offsets.clear();
        self.entries.offsets.push(0);
        self.entries.ids.clear();
        self.entries.values.clear();
        self.texts.resize_with(selection.texts.len(), Texts::default);
        self.texts.iter_mut().for_each(Texts::clear);
    }

    /// The numbers of the next `rows` rows, all of which must be overwritten.
    #[inline]
    pub(crate) fn slots(&mut self, rows: usize, width: usize) -> &mut [f64] {
        let slots = self.rows * width..(self.rows + rows) * width;
        if self.numbers.len() < slots.end {
            self.numbers.resize(slots.end, 0.0);
        }
        &mut self.numbers[slots]
    }

    /// Counts the row whose cells have just been added.
    #[inline]
    pub(crate) fn end_line(&mut self, line: u32, is_complete: bool) {
        if !is_complete {
            self.incomplete.push(self.rows);
        }
        self.lines.push(line);
        self.rows += 1;
    }

    /// Counts the `rows` rows of a binary file, whose cells have all been added.
    pub(crate) fn end_rows(&mut self, rows: usize, width: usize) {
        (self.rows, self.covered) = (rows, rows as u64);
        self.find_incomplete(width);
    }

    /// Lists the rows that have a missing number.
    pub(crate) fn find_incomplete(&mut self, width: usize) {
        let has_gap = |values: &[f64]| values.iter().fold(false, |gap, x| gap | x.is_nan());
        let Self { rows, numbers, entries, incomplete, .. } = self;
        incomplete.clear();
        if has_gap(&numbers[..*rows * width]) || has_gap(&entries.values) {
            incomplete.extend((0..*rows).filter(|&row| {
                has_gap(&numbers[row * width..][..width])
                    || has_gap(&entries.values[entries.of_row(row)])
            }));
        }
    }

    /// Drops all that follows the last row that was ended.
    pub(crate) fn drop_open_row(&mut self, width: usize) {
        self.numbers.truncate(self.rows * width);
        self.texts.iter_mut().for_each(|texts| texts.truncate(self.rows));
        let end = self.entries.offsets.last().copied().unwrap_or(0);
        self.entries.ids.truncate(end);
        self.entries.values.truncate(end);
    }
}

impl Entries {
    /// Which entries belong to row `row`: none, unless the input is svmlight.
    #[inline]
    pub fn of_row(&self, row: usize) -> Range<usize> {
        self.offsets.get(row..row + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }
}

/// The text that a table would have for a number, which may have been stored in single precision.
pub fn level_of_number(value: f64) -> String {
    match value as f32 {
        single if single.is_nan() => String::new(),
        single if f64::from(single) == value && single.fract() != 0.0 => single.to_string(),
        _ => value.to_string(),
    }
}

/// A name or a level in the one spelling that stands for all that look the same.
///
/// # Errors
/// If it is not UTF-8.
pub fn normalised(cell: &[u8]) -> Result<String> {
    normal_form(cell).map(Cow::into_owned)
}

pub(crate) fn normal_form(cell: &[u8]) -> Result<Cow<'_, str>> {
    let text = std::str::from_utf8(cell).map_err(|_| {
        let advice = "name the file's encoding, as in --encoding windows-1252";
        Error::new(format!("{} is not UTF-8 text; {advice}", quoted(cell)))
    })?;
    let text = text
        .trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\0' | '\u{feff}'));
    if text.bytes().fold(true, |is_plain, byte| is_plain & byte.is_ascii() & (byte != b'\r')) {
        return Ok(text.into());
    }
    Ok(text.replace("\r\n", "\n").replace('\u{a0}', " ").nfc().collect())
}
