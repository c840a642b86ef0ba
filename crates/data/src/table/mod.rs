//! Delimited text: CSV, TSV and their relatives, as people save them.

mod fields;
mod layout;
mod rows;

use std::borrow::Cow;

use self::fields::{Fields, whole_rows};
use self::layout::Layout;
use self::rows::{Dialect, Parser};
use crate::batch::normalised;
use crate::column::Tally;
use crate::feed::{End, Feed};
use crate::input::{Opened, sample_of};
use crate::lines::{Lines, Text};
use crate::number::plain;
use crate::scan::{is_line_end, whole_lines};
use crate::{Columns, Decimal, Error, Format, Kind, Place, ReadOptions, Result};

const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
/// How many cells with a point or a comma decide the decimal mark.
const DECIMAL_VOTES: usize = 500;

/// Whether whole lines hold a row of data, and not only a title or a header.
pub(crate) fn has_a_row(lines: &[u8], options: &ReadOptions) -> bool {
    layout::find(lines, options).map_or(true, |layout| layout.has_a_row)
}

pub(crate) fn open(mut feed: Feed, head: Vec<u8>, options: &ReadOptions) -> Result<Opened> {
    let sample = sample_of(&feed, &head);
    let is_whole_input = feed.end() == Some(End::Complete);
    let layout = layout::find(&sample, options)?;
    let Layout { delimiter, earlier_lines, title_lines, .. } = layout;
    let rows = &sample[layout.start..];
    if layout.width == 0 && whole_rows(rows, delimiter) < rows.len() {
        let line = Place::Line(u64::from(earlier_lines) + 1);
        return Err(Error::new("a quote is opened and never closed").at(line));
    }
    let totals = totals_row(rows, delimiter).filter(|_| is_whole_input);
    let rows = &rows[..totals.unwrap_or_else(|| whole_rows(rows, delimiter))];
    let header = layout.header(&sample)?;
    let survey = Survey::of(rows, delimiter, layout.width.max(header.as_ref().map_or(0, Vec::len)));
    let columns = (survey.columns(header.as_deref(), is_whole_input))
        .map_err(|error| error.at(Place::Line(earlier_lines.into())))?;
    let dialect = Dialect {
        delimiter,
        decimal: options.decimal.or(survey.decimal()),
        header: header.as_ref().map(|header| header[..columns.len()].join(&b'\n')),
        may_have_totals: !survey.has_total_as_level && columns.len() > 1,
        every_row: options.every_row,
    };
    // A totals row is held back until it is known whether it is the last.
    let holds_back = dialect.may_have_totals && (is_whole_input || !options.live);
    let ready_rows = move |text: &[u8]| {
        let whole = whole_rows(text, delimiter);
        holds_back.then(|| totals_row(&text[..whole], delimiter)).flatten().unwrap_or(whole)
    };
    // The header's "\r\n" may have been cut in two by a pause.
    let start = layout.start.min(head.len());
    feed.unread(&head[start..]);
    let lines = Lines::new(feed, ready_rows, rows, 8 * columns.len());
    let lines = lines.after_return(start == head.len() && head.ends_with(b"\r"));
    Ok(Opened {
        format: Format::Table,
        columns: Columns::new(columns),
        has_names: header.is_some(),
        title_lines,
        start: Box::new(move |job, columns| {
            let parser = Parser::new(dialect, columns, &job.selection);
            job.start(lines, earlier_lines.into(), move |text: &mut Text, x| parser.parse(text, x))
        }),
    })
}

fn is_totals_label(cell: &[u8]) -> bool {
    let cell = cell.strip_suffix(b":").unwrap_or(cell);
    TOTALS.iter().any(|label| cell.eq_ignore_ascii_case(label.as_bytes()))
}

/// Where the last row of `text` that is not blank starts, if it is labelled as the totals.
fn totals_row(text: &[u8], delimiter: u8) -> Option<usize> {
    let is_content = |&byte: &u8| byte != delimiter && !byte.is_ascii_whitespace();
    let start = whole_lines(&text[..text.iter().rposition(is_content)?]);
    let mut cells = text[start..].split(|&byte| byte == delimiter || is_line_end(byte));
    let label = cells.find(|cell| !cell.trim_ascii().is_empty())?.trim_ascii();
    let unquoted = label.strip_prefix(b"\"").and_then(|label| label.strip_suffix(b"\""));
    (is_totals_label(unquoted.unwrap_or(label)) && whole_rows(&text[..start], delimiter) == start)
        .then_some(start)
}

/// What the sampled rows hold.
struct Survey<'a> {
    tallies: Vec<Tally<'a>>,
    /// How many columns there are up to the last that has anything in it.
    used_width: usize,
    points: usize,
    commas: usize,
    votes: usize,
    has_total_as_level: bool,
}

impl<'a> Survey<'a> {
    fn of(rows: &'a [u8], delimiter: u8, width: usize) -> Self {
        let mut survey = Self {
            tallies: vec![Tally::default(); width],
            used_width: 0,
            points: 0,
            commas: 0,
            votes: 0,
            has_total_as_level: false,
        };
        let mut fields = Fields::new(rows, delimiter);
        while fields.begin_row() && survey.add_row(&mut fields).is_ok() {}
        survey
    }

    fn add_row(&mut self, fields: &mut Fields<'a>) -> Result<()> {
        for column in 0.. {
            let mut span = fields.span();
            let is_plain = plain(fields.text, span.clone(), b'.').is_some();
            let cell = fields.cell(&mut span)?;
            if !cell.is_empty() && column < self.tallies.len() {
                self.used_width = self.used_width.max(column + 1);
                // Plain cells such as 1.234 could use up the votes and settle nothing.
                if self.votes < DECIMAL_VOTES || (self.points + self.commas == 0 && !is_plain) {
                    self.vote(&cell);
                }
                if is_plain {
                    self.tallies[column].numbers += 1;
                } else {
                    self.has_total_as_level |= is_totals_label(&cell);
                    self.tallies[column].add(cell);
                }
            }
            if fields.close(span.end) {
                break;
            }
        }
        Ok(())
    }

    fn vote(&mut self, cell: &[u8]) {
        if cell.len() <= 40 && cell.iter().any(|byte| b".,".contains(byte)) {
            self.votes += 1;
            match Decimal::shown_by(cell) {
                Some(Decimal::Point) => self.points += 1,
                Some(Decimal::Comma) => self.commas += 1,
                None => {}
            }
        }
    }

    fn decimal(&self) -> Option<Decimal> {
        let mark = if self.commas > self.points { Decimal::Comma } else { Decimal::Point };
        (self.commas + self.points > 0).then_some(mark)
    }

    /// The columns, less those at the end with neither a name nor a value.
    fn columns(
        &self,
        header: Option<&[Cow<'_, [u8]>]>,
        is_whole_input: bool,
    ) -> Result<Vec<(String, Kind)>> {
        let width = header.map_or(self.used_width, |header| {
            let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |x| x + 1);
            named.max(self.used_width.min(header.len()))
        });
        let name = |column: usize| {
            let name = header.map_or(&[][..], |header| &header[column]);
            // NumPy's savetxt puts "# " before the header.
            normalised(name.strip_prefix(b"# ").filter(|_| column == 0).unwrap_or(name))
        };
        let kind = |column: usize| match (self.tallies[column].kind(is_whole_input), header) {
            // pandas gives the second name to labels that it has read back.
            (Kind::Number, Some([first, second, ..]))
                if column == 0 && matches!(&**first, b"" | b"Unnamed: 0") && !second.is_empty() =>
            {
                Kind::RowLabels
            }
            (kind, _) => kind,
        };
        (0..width).map(|column| Ok((name(column)?, kind(column)))).collect()
    }
}
