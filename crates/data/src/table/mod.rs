//! Delimited text: CSV, TSV and their relatives, as people save them.

mod fields;
mod header;
mod layout;
mod record;
mod rows;
mod survey;

use self::fields::{OPEN_QUOTE, Syntax, whole_rows};
use self::rows::{Dialect, Parser, joined};
use self::survey::{Survey, starts_with_labels};
use crate::feed::{End, Feed};
use crate::input::{Opened, sample_of};
use crate::lines::{Lines, Text};
use crate::mark::Digest;
use crate::notation::{Na, number_styles};
use crate::scan::{is_line_end, whole_lines};
use crate::{Columns, Error, Format, Place, ReadOptions, Result};

const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// Whether whole lines hold a row of data, and not only a title or a header.
pub(crate) fn has_a_row(lines: &[u8], options: &ReadOptions) -> bool {
    layout::find(lines, options).map_or(true, |layout| layout.has_a_row)
}

pub(crate) fn open(mut feed: Feed, head: Vec<u8>, options: &ReadOptions) -> Result<Opened> {
    let sample = sample_of(&feed, &head);
    let is_whole_input = feed.end() == Some(End::Complete);
    let layout = layout::find(&sample, options)?;
    let layout::Layout { syntax, earlier_lines, title_lines, .. } = layout;
    let rows = &sample[layout.start..];
    if layout.width == 0 && whole_rows(rows, syntax) < rows.len() {
        return Err(Error::new(OPEN_QUOTE).at(Place::Line(u64::from(earlier_lines) + 1)));
    }
    let totals = totals_row(rows, syntax).filter(|_| is_whole_input);
    let rows = &rows[..totals.unwrap_or_else(|| whole_rows(rows, syntax))];
    let (mut header, na) = (layout.header(&sample)?, Na::new(options));
    let header_rows = layout.header_rows(&sample)?;
    let names = header.as_ref().map_or(0, Vec::len);
    let width = layout.width.max(names + usize::from(options.row_labels));
    let survey = Survey::of(rows, syntax, width, &header_rows, &na);
    let lacks_a_name = names > 0 && survey.used_width == names + 1;
    let has_labels = options.row_labels || (lacks_a_name && starts_with_labels(rows, syntax));
    if let Some(header) =
        header.as_mut().filter(|x| has_labels && x.first().is_some_and(|x| !x.is_empty()))
    {
        header.insert(0, Default::default());
    }
    let columns = (survey.columns(header.as_deref(), has_labels, is_whole_input))
        .map_err(|error| error.at(Place::Line(earlier_lines.into())))?;
    let columns = Columns::new(columns);
    let delimiter = (columns.len() > 1).then_some(syntax.delimiter);
    let (styles, notation) = number_styles(&columns, &survey.tallies, delimiter, options)?;
    let dialect = Dialect {
        syntax,
        trusts_quotes: options.quotes.is_some(),
        styles,
        na,
        header: header_rows.iter().map(|row| joined(row)).collect(),
        lacks_a_name: lacks_a_name && !has_labels,
        may_have_totals: !survey.has_total_as_level && columns.len() > 1,
        every_row: options.every_row,
    };
    // A totals row is held back until it is known whether it is the last.
    let holds_back = dialect.may_have_totals && (is_whole_input || !options.live);
    let ready_rows = move |text: &[u8]| {
        let whole = whole_rows(text, syntax);
        holds_back.then(|| totals_row(&text[..whole], syntax)).flatten().unwrap_or(whole)
    };
    // The header's "\r\n" may have been cut in two by a pause.
    let start = layout.start.min(head.len());
    feed.unread(&head[start..]);
    let lines = Lines::new(feed, ready_rows, rows, 8 * columns.len());
    let lines = lines.after_return(start == head.len() && head.ends_with(b"\r"));
    let marks = options.marks;
    Ok(Opened {
        format: Format::Table,
        columns,
        has_names: header.is_some(),
        title_lines,
        notation,
        timestamps: Vec::new(),
        digest: Digest::of(&head[..start]),
        start: Box::new(move |job, columns| {
            let parser = Parser::new(dialect, columns, &job.selection);
            job.start(lines, earlier_lines.into(), move |text: &mut Text, batch| {
                let outcome = parser.parse(text, batch);
                if marks {
                    batch.keep_text(text, &outcome);
                }
                outcome
            })
        }),
    })
}

fn is_totals_label(cell: &[u8]) -> bool {
    let cell = cell.strip_suffix(b":").unwrap_or(cell);
    TOTALS.iter().any(|label| cell.eq_ignore_ascii_case(label.as_bytes()))
}

/// Where the last row of `text` that is not blank starts, if it is labelled as the totals.
fn totals_row(text: &[u8], syntax: Syntax) -> Option<usize> {
    let delimiter = syntax.delimiter;
    let is_content = |&byte: &u8| byte != delimiter && !byte.is_ascii_whitespace();
    let start = whole_lines(&text[..text.iter().rposition(is_content)?]);
    let mut cells = text[start..].split(|&byte| byte == delimiter || is_line_end(byte));
    let label = cells.find(|cell| !cell.trim_ascii().is_empty())?.trim_ascii();
    let unquoted = label.strip_prefix(b"\"").and_then(|label| label.strip_suffix(b"\""));
    (is_totals_label(unquoted.unwrap_or(label)) && whole_rows(&text[..start], syntax) == start)
        .then_some(start)
}
