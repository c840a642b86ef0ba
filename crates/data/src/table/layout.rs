//! Finds a table in the first lines of a text: its delimiter, its header and its first row.
//!
//! Only lines that cannot be data are passed over. Whatever follows the header is taken for data,
//! so that a wrong guess ends in an error that names a line and never in a quiet misreading.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;

use super::fields::{Fields, SPACES, Syntax};
use super::header::Table;
use super::record::{Look, Record, records};
use crate::notation::Na;
use crate::scan::next_line;
use crate::{Error, Place, ReadOptions, Result};

/// In order of preference.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];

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

fn with_syntax(
    records: &[Record<'_>],
    syntax: Syntax,
    names: &HashSet<String>,
    options: &ReadOptions,
) -> Layout {
    let table = Table::new(records, names);
    let width = table.width;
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
