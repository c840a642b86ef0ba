//! Splits delimited text into fields.
//!
//! A field is quoted if its first byte after any padding is `"`, and `""` inside it is one quote.
//! Anywhere else a quote is an ordinary byte.

use std::borrow::Cow;
use std::ops::Range;

use crate::column::check_width;
use crate::number::plain;
use crate::scan::{Separators, count_lines, is_line_end, whole_lines};
use crate::{Error, MOST_COLUMNS, Result};

/// As a delimiter, this stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

pub(super) const OPEN_QUOTE: &str =
    "a quote is opened and not closed at the end of a field; if it is only text, give --no-quotes";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What separates and encloses fields.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub has_quotes: bool,
}

/// A position in a text that ends with a line end.
#[derive(Clone)]
pub(super) struct Fields<'a> {
    pub text: &'a [u8],
    delimiter: u8,
    has_quotes: bool,
    separators: Separators<'a>,
    #[cfg(target_arch = "x86_64")]
    vector_reader: Option<crate::number::avx2::Reader>,
    /// Where the next field starts, and on which line (from 1).
    pub start: usize,
    pub line: u32,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a [u8], Syntax { delimiter, has_quotes }: Syntax) -> Self {
        let other = if delimiter == SPACES { b'\t' } else { delimiter };
        let separators = Separators::new(text, [delimiter, other, other]);
        Self {
            text,
            delimiter,
            has_quotes,
            separators,
            #[cfg(target_arch = "x86_64")]
            vector_reader: crate::number::avx2::Reader::new(delimiter),
            start: 0,
            line: 1,
        }
    }

    pub fn seek(&mut self, start: usize, line: u32) {
        (self.start, self.line) = (start, line);
        self.separators.seek(start);
    }

    /// Moves to the first field of the next row, and says whether there is one.
    #[inline(always)]
    pub fn begin_row(&mut self) -> bool {
        // Each of several joined files may start with one.
        if self.text.get(self.start) == Some(&0xef)
            && self.text[self.start..].starts_with(BYTE_ORDER_MARK)
        {
            self.start += BYTE_ORDER_MARK.len();
        }
        while self.delimiter == SPACES && self.text.get(self.start).is_some_and(|&x| is_blank(x)) {
            self.start = self.separators.next() + 1;
        }
        self.start < self.text.len()
    }

    /// The bytes up to the next separator. They are a whole field unless it is quoted.
    #[inline(always)]
    pub fn span(&mut self) -> Range<usize> {
        self.start..self.separators.next()
    }

    /// Reads fields into `numbers` while they are plain numbers, unless spaces separate them.
    /// Returns how many it has read, which may be fewer, and whether the last one ended the row.
    #[inline(always)]
    pub fn plain_numbers(&mut self, numbers: &mut [f64], mark: u8) -> (usize, bool) {
        #[cfg(target_arch = "x86_64")]
        if let Some(reader) = self.vector_reader {
            let (count, next) = reader.read(self.text, self.start, mark, numbers);
            if count == 0 {
                return (0, false);
            }
            self.separators.skip_to(next);
            return (count, self.close(next - 1));
        }
        (if numbers.len() > 1 { self.delimited_numbers(numbers, mark) } else { 0 }, false)
    }

    /// The same on any processor, for the fields that a delimiter follows. Most of a table passes
    /// through this loop, so it keeps its state in registers.
    #[inline(never)]
    fn delimited_numbers(&mut self, numbers: &mut [f64], mark: u8) -> usize {
        let Self { text, delimiter, mut start, .. } = *self;
        let (mut separators, mut count) = (self.separators.clone(), 0);
        while count < numbers.len() {
            let end = separators.peek();
            if text[end] != delimiter {
                break;
            }
            let Some(value) = plain(text, start..end, mark) else { break };
            numbers[count] = value;
            (start, count) = (separators.next() + 1, count + 1);
        }
        (self.separators, self.start) = (separators, start);
        count
    }

    /// The trimmed and unquoted field that starts with `span`, which is widened to all of it.
    #[inline(always)]
    pub fn cell(&mut self, span: &mut Range<usize>) -> Result<Cow<'a, [u8]>> {
        self.simple_cell(span).map_or_else(|| self.quoted_cell(span), |cell| Ok(cell.into()))
    }

    /// Calls `read` on the [`cell`](Self::cell), which then need not pass through memory.
    #[inline(always)]
    pub fn with_cell<T>(
        &mut self,
        span: &mut Range<usize>,
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        match self.simple_cell(span) {
            Some(cell) => read(cell),
            None => read(&self.quoted_cell(span)?),
        }
    }

    /// The field, unless it is quoted and holds a separator or another quote.
    #[inline(always)]
    fn simple_cell(&self, span: &Range<usize>) -> Option<&'a [u8]> {
        match self.text[span.clone()].trim_ascii() {
            cell @ [b'"', ..] if !self.has_quotes => Some(cell),
            [b'"', inside @ .., b'"'] if inside.iter().all(|&byte| byte != b'"') => {
                Some(inside.trim_ascii())
            }
            [b'"', ..] => None,
            cell => Some(cell),
        }
    }

    fn quoted_cell(&mut self, span: &mut Range<usize>) -> Result<Cow<'a, [u8]>> {
        let open = span.end - self.text[span.clone()].trim_ascii_start().len();
        let close = closing_quote(self.text, open).ok_or_else(|| Error::new(OPEN_QUOTE))?;
        let inside = &self.text[open + 1..close];
        let mut lines = 0;
        if close > span.end {
            self.separators.seek(close);
            span.end = self.separators.next();
            lines = count_lines(inside);
        }
        if !self.text[close + 1..span.end].trim_ascii().is_empty() {
            if lines > 0 {
                return Err(Error::new(OPEN_QUOTE));
            }
            return Ok(Cow::Borrowed(self.text[span.clone()].trim_ascii()));
        }
        self.line += lines;
        Ok(unescaped(inside.trim_ascii()))
    }

    /// Moves past the separator at `end`, and says whether it ended the row.
    #[inline(always)]
    pub fn close(&mut self, mut end: usize) -> bool {
        if self.text[end] == self.delimiter && self.delimiter != SPACES {
            self.start = end + 1;
            return false;
        }
        while self.delimiter == SPACES
            && is_blank(self.text[end])
            && (is_blank(self.text[end + 1]) || is_line_end(self.text[end + 1]))
        {
            end = self.separators.next();
        }
        if self.text[end] == b'\r' && self.text.get(end + 1) == Some(&b'\n') {
            end = self.separators.next();
        }
        self.start = end + 1;
        let has_ended = is_line_end(self.text[end]);
        self.line += u32::from(has_ended);
        has_ended
    }

    /// The next field, and whether it is the last of its row.
    pub fn next_cell(&mut self) -> Result<(Cow<'a, [u8]>, bool)> {
        let mut span = self.span();
        let cell = self.cell(&mut span)?;
        Ok((cell, self.close(span.end)))
    }

    /// The fields that are left of this row.
    pub fn rest_of_row(&mut self) -> Result<Vec<Cow<'a, [u8]>>> {
        self.ends_of_row(MOST_COLUMNS).map(|(cells, _)| cells)
    }

    /// The first `kept` and the last `kept` of those fields, and how many there are in all.
    pub fn ends_of_row(&mut self, kept: usize) -> Result<(Vec<Cow<'a, [u8]>>, usize)> {
        let (mut cells, mut count) = (Vec::new(), 0);
        loop {
            let (cell, is_last) = self.next_cell()?;
            cells.push(cell);
            count = check_width(count as u64 + 1)?;
            if cells.len() > 2 * kept && (is_last || cells.len() == 8 * kept) {
                cells.drain(kept..cells.len() - kept);
            }
            if is_last {
                return Ok((cells, count));
            }
        }
    }
}

#[inline(always)]
fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let mut from = open + 1;
    loop {
        let quote = from + memchr::memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

fn unescaped(inside: &[u8]) -> Cow<'_, [u8]> {
    if !inside.contains(&b'"') {
        return Cow::Borrowed(inside);
    }
    let mut is_repeat = true;
    let is_kept = |&byte: &u8| {
        is_repeat ^= byte == b'"';
        byte != b'"' || !is_repeat
    };
    Cow::Owned(inside.iter().copied().filter(is_kept).collect())
}

/// The length of the whole rows at the start of `text`, which a line end inside quotes does not end.
pub(super) fn whole_rows(text: &[u8], Syntax { delimiter, has_quotes }: Syntax) -> usize {
    let is_separator =
        |byte| byte == delimiter || is_line_end(byte) || (delimiter == SPACES && byte == b'\t');
    let opens_field = |quote: usize| {
        let mut before = text[..quote].iter().rev().copied();
        before
            .find(|&byte| is_separator(byte) || !byte.is_ascii_whitespace())
            .is_none_or(is_separator)
    };
    if !has_quotes || memchr::memchr(b'"', text).is_none() {
        return whole_lines(text);
    }
    let mut marks = Separators::new(text, [b'"'; 3]);
    let (mut whole, mut is_inside, mut after_close) = (0, false, usize::MAX);
    while let Some((position, &byte)) = Some(marks.next()).and_then(|x| Some((x, text.get(x)?))) {
        match (byte, is_inside) {
            (b'"', true) => (is_inside, after_close) = (false, position + 1),
            (b'"', false) => is_inside = position == after_close || opens_field(position),
            (_, false) => whole = position + 1,
            (_, true) => {}
        }
    }
    whole
}
