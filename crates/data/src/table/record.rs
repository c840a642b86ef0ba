//! The first lines of a text, split at one delimiter, and how their cells look.

use std::borrow::Cow;

use super::fields::{Fields, Syntax};
use crate::Result;
use crate::notation::Na;
use crate::number::{looks_numeric, whole};

const MOST_RECORDS: usize = 200;
const ENOUGH_BYTES: usize = 16 << 10;
const FEWEST_RECORDS: usize = 8;
/// A wide record is judged by this many cells at each end.
pub(super) const JUDGED_CELLS: usize = 2048;

/// A line, or several joined by quotes, that is not blank.
pub(super) struct Record<'a> {
    pub width: usize,
    /// The cells that it is judged by, and how each looks.
    pub cells: Vec<Cow<'a, [u8]>>,
    pub looks: Vec<Look>,
    /// Its start and its end, each as a position with the count of lines before it.
    pub start: (usize, u32),
    pub end: (usize, u32),
    pub follows_blank: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Missing,
    Number,
    Word,
}

pub(super) fn records<'a>(text: &'a [u8], syntax: Syntax, na: &Na) -> Result<Vec<Record<'a>>> {
    let mut fields = Fields::new(text, syntax);
    let (mut records, mut follows_blank) = (Vec::new(), false);
    while records.len() < MOST_RECORDS
        && (records.len() < FEWEST_RECORDS || fields.start < ENOUGH_BYTES)
    {
        let start = (fields.start, fields.line - 1);
        if !fields.begin_row() {
            break;
        }
        let (cells, width) = match fields.ends_of_row(JUDGED_CELLS) {
            Ok(row) => row,
            Err(error) if fields.start - start.0 >= crate::MOST_COLUMNS => return Err(error),
            // A stray quote: reading the rows will say where.
            Err(_) => break,
        };
        if cells.len() == width && cells.iter().all(|cell| cell.is_empty()) {
            follows_blank = true;
            continue;
        }
        let look = |cell: &Cow<'_, [u8]>| match cell {
            // A mark that the user names stands for a number, and speaks against a header as one does.
            _ if !cell.is_empty() && na.names(cell) => Look::Number,
            _ if na.is_missing(cell) => Look::Missing,
            _ if looks_numeric(cell) => Look::Number,
            _ => Look::Word,
        };
        let (looks, end) = (cells.iter().map(look).collect(), (fields.start, fields.line - 1));
        records.push(Record { width, cells, looks, start, end, follows_blank });
        follows_blank = false;
    }
    Ok(records)
}

impl Record<'_> {
    pub fn share_of_numbers(&self) -> f64 {
        self.looks.iter().filter(|&&look| look == Look::Number).count() as f64
            / self.looks.len() as f64
    }

    /// A title as a spreadsheet saves it, with an empty field for each other column.
    pub fn is_padded_title(&self) -> bool {
        let (first, rest) = (self.looks[0], &self.cells[1..]);
        first == Look::Word && rest.len() > 1 && rest.iter().all(|cell| cell.is_empty())
    }

    pub fn is_remark(&self) -> bool {
        self.cells[0].starts_with(b"#") || self.is_padded_title()
    }

    /// How many empty cells come first, if the others are 0, 1, 2 and so on.
    pub fn positions_after(&self) -> Option<usize> {
        let empty = self.cells.iter().position(|cell| !cell.is_empty())?;
        let mut names =
            self.cells[empty..].iter().take(JUDGED_CELLS.saturating_sub(empty)).enumerate();
        names.all(|(index, name)| **name == *index.to_string().as_bytes()).then_some(empty)
    }

    /// The first value, if the numbers are three or more integers that count up by one.
    pub fn counts_from(&self) -> Option<u64> {
        let cells = self.cells.iter().zip(&self.looks).take(JUDGED_CELLS);
        let numbers = cells.filter(|(_, look)| **look == Look::Number);
        let values: Vec<_> = numbers.map(|(x, _)| whole(x, 0..x.len())).collect::<Option<_>>()?;
        let rises = values.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        (values.len() >= 3 && rises).then(|| values[0])
    }
}
