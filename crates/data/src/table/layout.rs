//! Finds a table in the first lines of a text: its delimiter, its header and its first row.
//!
//! Only lines that cannot be data are passed over. Whatever follows the header is taken for data,
//! so that a wrong guess ends in an error that names a line and never in a quiet misreading.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::fields::{Fields, SPACES, Syntax};
use crate::notation::Na;
use crate::number::{looks_numeric, whole};
use crate::scan::next_line;
use crate::{Error, Place, ReadOptions, Result};

/// In order of preference.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];
const MOST_RECORDS: usize = 200;
const ENOUGH_BYTES: usize = 16 << 10;
const FEWEST_RECORDS: usize = 8;
/// A wide record is judged by this many cells at each end.
const JUDGED_CELLS: usize = 2048;
/// A longer cell is more likely a whole line, split at the wrong delimiter.
const LONGEST_NAME: usize = 1024;

pub(super) struct Layout {
    pub syntax: Syntax,
    /// Where the header starts, and which of its fields are names.
    header: Option<(usize, Range<usize>)>,
    /// The line of a first row that could as well be a header.
    doubtful_line: Option<u32>,
    /// How many fields most rows have.
    pub width: usize,
    /// Where the first row starts, and how many lines come before it.
    pub start: usize,
    pub earlier_lines: u32,
    pub title_lines: u32,
    pub has_a_row: bool,
    /// How much this reading looks like a table.
    score: f64,
}

/// A line, or several joined by quotes, that is not blank.
struct Record<'a> {
    width: usize,
    /// The cells that it is judged by, and how each looks.
    cells: Vec<Cow<'a, [u8]>>,
    looks: Vec<Look>,
    /// Its start and its end, each as a position with the count of lines before it.
    start: (usize, u32),
    end: (usize, u32),
    follows_blank: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Missing,
    Number,
    Word,
}

impl Layout {
    /// The names in the header of the sample that this layout was found in.
    pub fn header<'a>(&self, sample: &'a [u8]) -> Result<Option<Vec<Cow<'a, [u8]>>>> {
        let Some((start, names)) = &self.header else { return Ok(None) };
        let mut fields = Fields::new(&sample[*start..], self.syntax);
        fields.begin_row();
        let mut cells = fields.rest_of_row()?;
        cells.truncate(names.end);
        cells.drain(..names.start);
        Ok(Some(cells))
    }

    /// The cells of each row of the header.
    pub fn header_rows<'a>(&self, sample: &'a [u8]) -> Result<Vec<Vec<Cow<'a, [u8]>>>> {
        let start = self.header.as_ref().map_or(self.start, |(start, _)| *start);
        let (mut fields, mut rows) = (Fields::new(&sample[start..self.start], self.syntax), vec![]);
        while fields.begin_row() {
            rows.push(fields.rest_of_row()?);
        }
        Ok(rows)
    }
}

pub(super) fn find(sample: &[u8], options: &ReadOptions) -> Result<Layout> {
    let (mut start, mut skipped) = (0, 0);
    while (skipped as usize) < options.skip.unwrap_or(0) && start < sample.len() {
        (start, skipped) = (next_line(sample, start), skipped + 1);
    }
    let mut given = options.delimiter;
    // Excel's way to name the delimiter.
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = sample[start..]
        && !b"\"\r\n".contains(&delimiter)
    {
        given = given.or(Some(delimiter));
        (start, skipped) = (next_line(sample, start), skipped + 1);
    }
    let text = &sample[start..];
    let occurs =
        |&byte: &u8| byte == b',' || byte == SPACES || memchr::memchr(byte, text).is_some();
    let delimiters =
        given.map_or_else(|| DELIMITERS.into_iter().filter(occurs).collect(), |x| vec![x]);
    let names: HashSet<_> = options.names.iter().map(|name| name.to_lowercase()).collect();
    let mut best: Option<Layout> = None;
    for delimiter in delimiters {
        let syntax = Syntax { delimiter, has_quotes: options.quotes != Some(false) };
        let layout =
            with_syntax(&records(text, syntax, &Na::new(options))?, syntax, &names, options);
        if best.as_ref().is_none_or(|best| layout.score > best.score) {
            best = Some(layout);
        }
    }
    let best = best.expect("a comma is always tried");
    if let Some(line) = best.doubtful_line {
        let reason = "the row counts from 0, as the header that pandas writes for columns without \
                      names does; give --header or --no-header";
        return Err(Error::new(reason).at(Place::Line((skipped + line).into())));
    }
    let header = best.header.map(|(within, names)| (start + within, names));
    let (start, earlier_lines) = (start + best.start, skipped + best.earlier_lines);
    Ok(Layout { header, start, earlier_lines, ..best })
}

fn records<'a>(text: &'a [u8], syntax: Syntax, na: &Na) -> Result<Vec<Record<'a>>> {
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

fn with_syntax(
    records: &[Record<'_>],
    syntax: Syntax,
    names: &HashSet<String>,
    options: &ReadOptions,
) -> Layout {
    let width = usual_width(records);
    let table = Table { records, width, numeric: numeric_columns(records, width), names };
    let first_clean = records.iter().position(|x| table.is_clean_row(x)).unwrap_or(records.len());
    let header = match (options.header.or(options.header_rows.map(|_| true)), options.skip) {
        (Some(false), _) => None,
        (Some(true), Some(_)) => (!records.is_empty()).then_some(0),
        (Some(true), None) => table.header(first_clean).or(table.first_of_full_width()),
        (None, Some(_)) => table.header(first_clean).map(|_| 0),
        (None, None) => table.header(first_clean),
    };
    let header_rows = options.header_rows.unwrap_or(1).max(1);
    let header = match header_rows {
        1 => header,
        rows => header.map(|found| found.min(first_clean.saturating_sub(rows))),
    };
    let is_doubtful =
        header.is_none() && options.header.is_none() && table.may_be_positions(first_clean);
    let first = header.unwrap_or_else(|| match options.skip {
        Some(_) => 0,
        None => records[..first_clean].iter().take_while(|x| table.is_title(x)).count(),
    });
    let first_row = header.map_or(first, |x| x.saturating_add(header_rows).min(records.len()));
    let rows = &records[first_row..];
    let (start, earlier_lines) = first_row.checked_sub(1).map_or((0, 0), |last| records[last].end);
    let is_expected = header.is_some_and(|header| table.merit(&records[header]).0 > 0);
    let header = header.map(|header| (records[header].start.0, table.names_in(&records[header])));
    let fitting = || rows.iter().filter(|row| row.width == width);
    let numbers: f64 = fitting().map(|row| row.share_of_numbers() + 0.01).sum();
    // Any text is a table of one column, so that reading needs more to speak for it.
    let is_named =
        header.as_ref().is_some_and(|(_, x)| x.len() == width && (width > 1 || is_expected));
    // Split at their decimal commas, rows of numbers could otherwise pass for a header.
    let is_all_numbers = |x: &Record<'_>| x.width == width && !x.looks.contains(&Look::Word);
    let is_numeric = width > 1 && records.iter().all(is_all_numbers);
    let score = numbers / rows.len().max(1) as f64 * if width > 1 { 1.0 } else { 0.4 };
    // Words above words say little: any line can be split into some.
    let bonus = match (is_named || is_numeric, is_expected || table.numeric.contains(&true)) {
        (true, true) => 1.0,
        (true, false) => 0.02,
        (false, _) => 0.0,
    };
    Layout {
        syntax,
        header,
        doubtful_line: is_doubtful.then(|| records[first_clean].start.1 + 1),
        width,
        start,
        earlier_lines,
        title_lines: records.get(first).filter(|_| first > 0).map_or(0, |record| record.start.1),
        has_a_row: !rows.is_empty(),
        score: score + bonus,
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

impl Record<'_> {
    fn share_of_numbers(&self) -> f64 {
        self.looks.iter().filter(|&&look| look == Look::Number).count() as f64
            / self.looks.len() as f64
    }

    /// A title as a spreadsheet saves it, with an empty field for each other column.
    fn is_padded_title(&self) -> bool {
        let (first, rest) = (self.looks[0], &self.cells[1..]);
        first == Look::Word && rest.len() > 1 && rest.iter().all(|cell| cell.is_empty())
    }

    fn is_remark(&self) -> bool {
        self.cells[0].starts_with(b"#") || self.is_padded_title()
    }

    /// How many empty cells come first, if the others are 0, 1, 2 and so on.
    fn positions_after(&self) -> Option<usize> {
        let empty = self.cells.iter().position(|cell| !cell.is_empty())?;
        let mut names =
            self.cells[empty..].iter().take(JUDGED_CELLS.saturating_sub(empty)).enumerate();
        names.all(|(index, name)| **name == *index.to_string().as_bytes()).then_some(empty)
    }

    /// The first value, if the numbers are three or more integers that count up by one.
    fn counts_from(&self) -> Option<u64> {
        let cells = self.cells.iter().zip(&self.looks).take(JUDGED_CELLS);
        let numbers = cells.filter(|(_, look)| **look == Look::Number);
        let values: Vec<_> = numbers.map(|(x, _)| whole(x, 0..x.len())).collect::<Option<_>>()?;
        let rises = values.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        (values.len() >= 3 && rises).then(|| values[0])
    }
}

struct Table<'t, 'a> {
    records: &'t [Record<'a>],
    width: usize,
    numeric: Vec<bool>,
    names: &'t HashSet<String>,
}

impl<'a> Table<'_, 'a> {
    /// How many of the numeric columns have this look in `looks`.
    fn count(&self, looks: &[Look], wanted: Look) -> usize {
        looks.iter().zip(&self.numeric).filter(|&(&look, &is)| is && look == wanted).count()
    }

    fn is_clean_row(&self, record: &Record<'_>) -> bool {
        record.width == self.width
            && self.count(&record.looks, Look::Word) == 0
            && self.count(&record.looks, Look::Number) > 0
    }

    /// A line that is no row of the table, not even a damaged one.
    fn is_title(&self, record: &Record<'_>) -> bool {
        let is_misfit = record.width != self.width && record.looks[0] == Look::Word;
        (record.is_remark() || is_misfit) && self.count(&record.looks, Look::Number) == 0
    }

    fn first_of_full_width(&self) -> Option<usize> {
        self.records.iter().position(|record| record.width == self.width)
    }

    /// A record's fields, less a label before them (`#` or `Data:`) and empty ones after them.
    fn names_in(&self, record: &Record<'a>) -> Range<usize> {
        let empty = record.cells.iter().rev().take_while(|cell| cell.is_empty()).count();
        let end = (record.width - empty).max(self.width.min(record.width));
        let is_label = *record.cells[0] == *b"#" || record.cells[0].ends_with(b":");
        usize::from(is_label && end == self.width + 1)..end
    }

    /// How many of a record's cells are expected names, and how many are different words.
    fn merit(&self, record: &Record<'a>) -> (usize, usize) {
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
    fn header(&self, first_clean: usize) -> Option<usize> {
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

    /// Whether a row could be such a header and could be data. Much data starts with `0,1`, so
    /// that is in doubt only above a column in which every other row has a fraction.
    fn may_be_positions(&self, index: usize) -> bool {
        let [record, rest @ ..] = &self.records[index..] else { return false };
        let has_fractions = |column: usize| {
            rest.iter().all(|row| row.cells.get(column).is_some_and(|cell| cell.contains(&b'.')))
        };
        record.positions_after() == Some(0)
            && !rest.is_empty()
            && (self.width > 2 || (rest.len() > 2 && (0..self.width).any(has_fractions)))
    }
}
