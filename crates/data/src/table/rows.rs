//! Parses the rows of a table into a batch.

use std::borrow::Cow;

use super::fields::{Fields, SPACES, Syntax};
use crate::lines::Text;
use crate::notation::Na;
use crate::number::{self, Style, plain};
use crate::scan::next_line;
use crate::{Batch, Columns, Error, Fault, Kind, Place, Result, Selection};

/// Where a column's cells go.
#[derive(Clone, Copy)]
enum Use {
    /// The `run` columns from this one go to consecutive slots. It is 0 if spaces separate them.
    Number {
        slot: u32,
        run: u32,
        mark: u8,
    },
    Text {
        slot: u32,
        is_date: bool,
    },
    Skip,
}

/// How a table is written.
pub(super) struct Dialect {
    pub syntax: Syntax,
    /// Whether the user has said that quotes enclose fields.
    pub trusts_quotes: bool,
    pub styles: Vec<Style>,
    pub na: Na,
    /// The header's rows, as [`joined`] gives them, to know them where joined files repeat them.
    pub header: Vec<Vec<u8>>,
    /// Whether the first rows all have one field more than the header.
    pub lacks_a_name: bool,
    pub may_have_totals: bool,
    pub every_row: bool,
}

pub(super) struct Parser {
    dialect: Dialect,
    columns: Columns,
    uses: Vec<Use>,
    width: usize,
}

impl Parser {
    pub fn new(dialect: Dialect, columns: Columns, selection: &Selection) -> Self {
        let mut uses = vec![Use::Skip; columns.len()];
        let mut run = 0;
        for (slot, &column) in selection.numbers.iter().enumerate().rev() {
            let mark = dialect.styles[column].mark();
            let goes_on = selection.numbers.get(slot + 1) == Some(&(column + 1))
                && dialect.styles[column + 1].mark() == mark;
            run =
                u32::from(dialect.syntax.delimiter != SPACES) * (1 + if goes_on { run } else { 0 });
            uses[column] = Use::Number { slot: slot as u32, run, mark };
        }
        for (slot, &column) in (0..).zip(&selection.texts) {
            uses[column] = Use::Text { slot, is_date: columns[column].kind == Kind::Date };
        }
        Self { dialect, columns, uses, width: selection.numbers.len() }
    }

    pub fn parse(&self, text: &Text, batch: &mut Batch) -> Result<()> {
        let Dialect { syntax, may_have_totals, every_row, .. } = self.dialect;
        let totals = super::totals_row(&text.bytes, syntax);
        let totals = totals.filter(|_| text.is_last && may_have_totals);
        let end = match text.bytes.iter().rposition(|byte| !b"\r\n ".contains(byte)) {
            // Blank lines at the very end are no rows, even in a table of one column.
            last if text.is_last => last.map_or(0, |last| next_line(&text.bytes, last)),
            _ => text.bytes.len(),
        };
        let mut fields = Fields::new(&text.bytes[..totals.unwrap_or(end)], syntax);
        while fields.begin_row() {
            let (start, line) = (fields.start, fields.line);
            if may_be_blank(&fields.text[start..], syntax.delimiter)
                && self.skip_blank(&mut fields, batch)?
            {
                continue;
            }
            match self.row(&mut fields, batch) {
                Ok(_)
                    if fields.line > line + 1
                        && self.swallows_rows(&fields.text[start..fields.start]) =>
                {
                    let error = Error::new(format!(
                        "a quoted field runs over {} lines that look like rows; give --no-quotes if \
                         the quotes are only text, or else --quotes",
                        fields.line - line
                    ));
                    return Err(error.at(Place::Line(line.into())));
                }
                Ok(is_complete) => batch.end_line(line, is_complete),
                Err(error) => {
                    batch.drop_open_row(self.width);
                    fields.seek(start, line);
                    self.excuse(&mut fields, error).map_err(|x| x.at(Place::Line(line.into())))?;
                }
            }
        }
        batch.covered = u64::from(fields.line - 1);
        batch.totals_line = totals.map(|_| fields.line);
        if totals.is_some() && every_row {
            self.add_empty_row(fields.line, batch)?;
        }
        Ok(())
    }

    /// Adds a row's cells, and says whether all its numbers are there.
    #[inline(always)]
    fn row(&self, fields: &mut Fields<'_>, batch: &mut Batch) -> Result<bool> {
        let text = fields.text;
        batch.slots(1, self.width);
        let numbers = &mut batch.numbers[batch.rows * self.width..];
        let (mut is_complete, mut has_ended) = (true, false);
        let mut column = 0;
        while column < self.uses.len() {
            if has_ended {
                return Err(wrong_width(column, self.uses.len()));
            }
            if let Use::Number { slot, run: run @ 1.., mark } = self.uses[column] {
                let slots = &mut numbers[slot as usize..][..run as usize];
                let (count, is_last) = fields.plain_numbers(slots, mark);
                (has_ended, column) = (is_last, column + count);
                if has_ended || count == slots.len() {
                    continue;
                }
            }
            let mut span = fields.span();
            let locate = |error: Error| error.in_column(&self.columns[column].name);
            match self.uses[column] {
                Use::Number { slot, mark, .. } => {
                    numbers[slot as usize] = match plain(text, span.clone(), mark) {
                        Some(value) => value,
                        None => {
                            let Dialect { styles, na, .. } = &self.dialect;
                            let read = |cell: &[u8]| number::read(cell, styles[column], na);
                            let value = fields.with_cell(&mut span, read).map_err(locate)?;
                            is_complete &= !value.is_nan();
                            value
                        }
                    };
                }
                Use::Text { slot, is_date } => {
                    let texts = &mut batch.texts[slot as usize];
                    let push = |cell: &[u8]| {
                        if is_date { texts.push_date(cell) } else { texts.push(cell) }
                    };
                    fields.with_cell(&mut span, push).map_err(locate)?;
                }
                Use::Skip => fields.with_cell(&mut span, |_| Ok(())).map_err(locate)?,
            }
            (has_ended, column) = (fields.close(span.end), column + 1);
        }
        while !has_ended {
            let (cell, is_last) = fields.next_cell()?;
            if !cell.is_empty() {
                return Err(wrong_width(self.uses.len() + 1, self.uses.len()));
            }
            has_ended = is_last;
        }
        Ok(is_complete)
    }

    /// Whether most lines of a row that has several would be rows themselves, were there no quotes.
    #[cold]
    fn swallows_rows(&self, row: &[u8]) -> bool {
        let Dialect { syntax, trusts_quotes, ref na, .. } = self.dialect;
        let delimiters = || memchr::memchr_iter(syntax.delimiter, row).count();
        if trusts_quotes || self.uses.len() < 2 || delimiters() < 2 * (self.uses.len() - 1) {
            return false;
        }
        let is_row = |cells: &[Cow<'_, [u8]>]| {
            let columns = cells.iter().zip(self.columns.iter());
            let numeric = columns.filter(|(_, x)| x.kind == Kind::Number).map(|(cell, _)| cell);
            let mut given = numeric.clone().filter(|cell| !na.is_missing(cell)).peekable();
            cells.get(self.uses.len()..).is_some_and(|rest| rest.iter().all(|x| x.is_empty()))
                && (given.peek().is_some() || numeric.count() == 0)
                && given.all(|cell| number::looks_numeric(cell))
        };
        let mut fields = Fields::new(row, Syntax { has_quotes: false, ..syntax });
        let (mut lines, mut rows) = (0, 0);
        while fields.begin_row() {
            let Ok(cells) = fields.rest_of_row() else { return false };
            lines += usize::from(cells.iter().any(|cell| !cell.is_empty()));
            rows += usize::from(is_row(&cells));
        }
        rows >= 2 && 2 * rows > lines
    }

    /// Moves past the row if it has nothing in it.
    fn skip_blank(&self, fields: &mut Fields<'_>, batch: &mut Batch) -> Result<bool> {
        let mut ahead = fields.clone();
        for count in 1.. {
            match ahead.next_cell() {
                Ok((cell, false)) if cell.is_empty() => {}
                Ok((cell, true)) if cell.is_empty() => {
                    if self.dialect.every_row && count >= self.uses.len() {
                        self.add_empty_row(fields.line, batch)?;
                    }
                    *fields = ahead;
                    return Ok(true);
                }
                _ => break,
            }
        }
        Ok(false)
    }

    fn add_empty_row(&self, line: u32, batch: &mut Batch) -> Result<()> {
        batch.slots(1, self.width).fill(f64::NAN);
        batch.texts.iter_mut().try_for_each(|texts| texts.push(b""))?;
        batch.end_line(line, self.width == 0);
        Ok(())
    }

    /// Moves past a row that failed if it is a comment or the header again. Otherwise returns the
    /// error, or a wrong number of fields, which would be its cause.
    #[cold]
    fn excuse(&self, fields: &mut Fields<'_>, error: Error) -> Result<()> {
        let (start, line) = (fields.start, fields.line);
        let Ok(mut cells) = fields.rest_of_row() else { return Err(error) };
        while cells.len() > self.uses.len() && cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if self.dialect.header.contains(&joined(&cells)) {
            return Ok(());
        }
        let is_remark = matches!(fields.text[start..], [b'#', b' ', ..] | [b'`', b'`', b'`', ..]);
        if is_remark && (cells.len() == 1 || cells.len() != self.uses.len()) {
            fields.seek(next_line(fields.text, start), line + 1);
            return Ok(());
        }
        if cells.len() != self.uses.len() {
            let mut error = wrong_width(cells.len(), self.uses.len());
            if fields.line > line + 1 {
                error.reason += "; if its quotes are only text, give --no-quotes";
            } else if self.dialect.lacks_a_name {
                error.reason +=
                    "; if each row starts with a label, as R writes it, give --row-labels";
            }
            return Err(error);
        }
        let is_word =
            |cell: &[u8]| !number::looks_numeric(cell) && !self.dialect.na.is_missing(cell);
        let words = cells.iter().filter(|cell| is_word(cell)).count();
        if error.fault == Fault::NotANumber
            && (self.width > 1 || words > 1)
            && !cells.iter().any(|cell| number::looks_numeric(cell))
        {
            let reason = error.reason
                + ", nor is any in its row; for a row of units or names below the header give \
                   --header-rows 2, and for a mark of missing values --na";
            return Err(Error { reason, fault: Fault::Other, ..error });
        }
        Err(error)
    }
}

/// A row's cells, each on a line, less the empty ones at its end.
pub(super) fn joined(cells: &[Cow<'_, [u8]>]) -> Vec<u8> {
    cells.join(&b'\n').trim_ascii_end().to_vec()
}

#[inline(always)]
fn may_be_blank(row: &[u8], delimiter: u8) -> bool {
    let first = row[usize::from(row[0] == b'"')];
    first <= b' ' || first == b'"' || first == delimiter
}

#[cold]
fn wrong_width(found: usize, expected: usize) -> Error {
    let fields = if found == 1 { "field" } else { "fields" };
    Error::new(format!("the row has {found} {fields}, and the table has {expected} columns"))
}
