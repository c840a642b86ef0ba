//! Sparse rows as `target [qid:n] id:value id:value ... [# comment]`.

use std::ops::Range;

use crate::error::quoted;
use crate::feed::Feed;
use crate::input::Opened;
use crate::lines::{Lines, Text};
use crate::mark::Digest;
use crate::notation::Na;
use crate::number::{self, Style, plain, whole};
use crate::scan::{Separators, next_line, whole_lines};
use crate::{Batch, Columns, Decimal, Entries, Error, Format, Kind, Notation, Place};
use crate::{ReadOptions, Result};

const TARGET: &str = "target";
const STYLE: Style = Style::Known(Decimal::Point);

/// Whether most of the first rows that have more than a target are `id:value` pairs.
pub(crate) fn looks_like(head: &[u8]) -> bool {
    let is_pair = |word: &[u8]| {
        let Some(colon) = word.iter().position(|&byte| byte == b':') else { return false };
        (whole(word, 0..colon).is_some() || word.starts_with(b"qid:"))
            && plain(word, colon + 1..word.len(), b'.').is_some()
    };
    let votes = line_starts(head).take(200).filter_map(|line| {
        let data = line.split(|&byte| byte == b'#').next()?;
        let mut words = data.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let first = words.next()?;
        // A column of times of day is not a sparse row without its target.
        let second = words.next().or_else(|| data.starts_with(b" ").then_some(first));
        let is_lone_value = || is_pair(first) || plain(first, 0..first.len(), b'.').is_some();
        second.map(is_pair).or_else(|| (!is_lone_value()).then_some(false))
    });
    votes.take(20).map(|is_sparse| if is_sparse { 2 } else { -1 }).sum::<i32>() > 0
        && !starts_with_header(head)
}

/// Whether the first row is `label ... |namespace name:value ...`.
pub(crate) fn looks_like_vowpal_wabbit(head: &[u8]) -> bool {
    let is_number = |word: &[u8]| plain(word, 0..word.len(), b'.').is_some();
    let Some(line) = line_starts(head).next() else { return false };
    let Some(bar) = memchr::memchr(b'|', line) else { return false };
    let (label, features) = (&line[..bar], &line[bar + 1..]);
    let has_value = |word: &[u8]| {
        memchr::memchr(b':', word).is_some_and(|colon| colon > 0 && is_number(&word[colon + 1..]))
    };
    // A later bar that does not start a namespace is that of a table.
    let words = || features.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
    label.split(|&byte| byte == b' ').next().is_some_and(is_number)
        && !label.contains(&b'#')
        && words().any(has_value)
        && !words().any(|word| word == b"|" || word[1..].contains(&b'|'))
}

/// Enough of each line to tell its format by.
fn line_starts(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    ends.scan(0, |next, end| {
        let start = std::mem::replace(next, end + 1);
        Some(&text[start..end.min(start + 4096)])
    })
}

/// Whether the first row has two or more words and no colon, as a table's header has.
fn starts_with_header(head: &[u8]) -> bool {
    let mut lines = line_starts(head).map(<[u8]>::trim_ascii);
    lines.find(|line| !line.is_empty() && !line.starts_with(b"#")).is_some_and(|line| {
        !line.contains(&b':') && !line.contains(&b'#') && line.iter().any(u8::is_ascii_whitespace)
    })
}

pub(crate) fn open(mut feed: Feed, head: Vec<u8>, options: &ReadOptions) -> Opened {
    let (na, marks) = (Na::new(options), options.marks);
    feed.unread(&head);
    let weighted_label = weighted_label(&head);
    let lines = Lines::new(feed, whole_lines, &head, 0);
    Opened {
        format: Format::Svmlight,
        columns: Columns::new([(TARGET.into(), Kind::Number)]),
        has_names: false,
        title_lines: 0,
        notation: Notation::default(),
        timestamps: Vec::new(),
        digest: Digest::default(),
        start: Box::new(move |job, _| {
            weighted_label.map_or(Ok(()), Err)?;
            let wants_target = !job.selection.numbers.is_empty();
            job.start(lines, 0, move |text: &mut Text, batch| {
                let outcome = parse(&text.bytes, wants_target, &na, batch);
                if marks {
                    batch.keep_text(text, &outcome);
                }
                outcome
            })
        }),
    }
}

fn parse(text: &[u8], wants_target: bool, na: &Na, batch: &mut Batch) -> Result<()> {
    let mut separators = Separators::new(text, [b' ', b'\t', b':']);
    let (mut start, mut line) = (0, 0);
    batch.numbers.clear();
    while start < text.len() {
        line += 1;
        let locate = |error: Error| error.at(Place::Line(line.into()));
        let row = read_row(text, start, &mut separators, na, &mut batch.entries);
        if !row.as_ref().is_ok_and(|row| !row.target.is_empty()) {
            refuse_weighted_label(&text[start..next_line(text, start)], wants_target)
                .map_err(locate)?;
        }
        let row = row.map_err(locate)?;
        if !row.is_blank {
            let mut is_complete = row.is_complete;
            if wants_target {
                let target = read_target(text, row.target, na)
                    .map_err(|error| error.in_column(TARGET).at(Place::Line(line.into())))?;
                batch.numbers.push(target);
                is_complete &= !target.is_nan();
            }
            batch.entries.offsets.push(batch.entries.ids.len());
            batch.end_line(line, is_complete);
        }
        start = row.end + 1;
        if text[row.end] != b'\n' {
            start = next_line(text, row.end);
            separators.seek(start);
        }
    }
    batch.covered = line.into();
    Ok(())
}

/// XGBoost's `label:weight` looks like the first pair of a row without a target. It is taken for
/// such a pair only where no target is needed and the next id is larger.
#[cold]
fn refuse_weighted_label(line: &[u8], wants_target: bool) -> Result<()> {
    let mut words = line.split(u8::is_ascii_whitespace);
    let first = words.next().unwrap_or_default();
    let key = |word: &[u8]| plain(word, 0..memchr::memchr(b':', word)?, b'.');
    let Some(label) = key(first) else { return Ok(()) };
    let is_id = label >= 0.0 && label.fract() == 0.0;
    if !wants_target && is_id && words.find_map(key).is_none_or(|next| next > label) {
        return Ok(());
    }
    Err(no_target(first))
}

/// The refusal of rows that each could lack their target, but all start with `0:` or `1:` as
/// weighted classes do. Were those ids, some row would have both.
fn weighted_label(head: &[u8]) -> Option<Error> {
    let mut seen = [false; 2];
    for line in line_starts(&head[..whole_lines(head)]).filter(|line| !line.is_empty()).take(200) {
        let [label @ (b'0' | b'1'), b':', ..] = line else { return None };
        if line.split(u8::is_ascii_whitespace).nth(1).is_some_and(|word| word.starts_with(b"1:")) {
            return None;
        }
        seen[usize::from(label - b'0')] = true;
    }
    let first = head.split(u8::is_ascii_whitespace).next()?;
    (seen == [true; 2]).then(|| no_target(first).at(Place::Line(1)))
}

fn no_target(first: &[u8]) -> Error {
    Error::new(format!(
        "{} stands where the target should, and XGBoost's label:weight is not read; take the \
         weights out, or start a row that has no target with a space",
        quoted(first)
    ))
}

struct Row {
    target: Range<usize>,
    is_blank: bool,
    is_complete: bool,
    /// The line end, or the start of a comment.
    end: usize,
}

/// Adds the entries of the line at `start`. The text ends with a line end.
#[inline(always)]
fn read_row(
    text: &[u8],
    mut start: usize,
    separators: &mut Separators<'_>,
    na: &Na,
    entries: &mut Entries,
) -> Result<Row> {
    let first = entries.ids.len();
    let mut row = Row { target: 0..0, is_blank: true, is_complete: true, end: 0 };
    row.end = loop {
        start = plain_pairs(text, start, separators, entries);
        row.is_blank &= entries.ids.len() == first;
        let mut end = separators.next();
        while text[end] == b':' {
            end = separators.next();
        }
        end = text[start..end].iter().position(|&byte| byte == b'#').map_or(end, |x| start + x);
        if let Some((id, value)) = other_word(text, start..end, na, &mut row)? {
            entries.ids.push(id);
            entries.values.push(value);
        }
        if text[end] != b' ' && text[end] != b'\t' {
            break end;
        }
        start = end + 1;
    };
    if !entries.ids[first..].is_sorted_by(|a, b| a < b) {
        sort_and_add_repeats(entries, first);
    }
    Ok(row)
}

/// Adds entries while each is a plain `id:value` and a space, and returns where the next word
/// starts. Most of a file passes through this loop, so it keeps its state in registers.
#[inline(never)]
fn plain_pairs(
    text: &[u8],
    mut start: usize,
    separators: &mut Separators<'_>,
    entries: &mut Entries,
) -> usize {
    let mut ahead = separators.clone();
    loop {
        let (colon, end) = (ahead.next(), ahead.next());
        if text.get(colon) != Some(&b':') || text.get(end) != Some(&b' ') {
            break;
        }
        let Some(id) = whole(text, start..colon) else { break };
        let Some(value) = plain(text, colon + 1..end, b'.') else { break };
        entries.ids.push(id);
        entries.values.push(value);
        start = end + 1;
    }
    separators.seek(start);
    start
}

/// Reads any word: the target, a `qid`, or a pair.
fn other_word(
    text: &[u8],
    span: Range<usize>,
    na: &Na,
    row: &mut Row,
) -> Result<Option<(u64, f64)>> {
    let word = &text[span.clone()];
    let is_first = row.is_blank;
    row.is_blank &= word.is_empty();
    let not_a_pair = || Error::new(format!("{} is not id:value", quoted(word)));
    match word.iter().position(|&byte| byte == b':') {
        None if word.is_empty() => {}
        None if is_first => row.target = span,
        None => return Err(not_a_pair()),
        Some(_) if word.starts_with(b"qid:") => {}
        Some(colon) if colon + 1 == word.len() => return Err(not_a_pair()),
        Some(colon) => {
            let id = whole(word, 0..colon).ok_or_else(|| {
                let id = quoted(&word[..colon]);
                Error::new(format!("the id {id} is not a whole number from 0 to 2^64 - 1"))
            })?;
            let value = plain(text, span.start + colon + 1..span.end, b'.')
                .map_or_else(|| number::read(&word[colon + 1..], STYLE, na), Ok)
                .map_err(|error| error.in_column(&id.to_string()))?;
            row.is_complete &= !value.is_nan();
            return Ok(Some((id, value)));
        }
    }
    Ok(None)
}

fn read_target(text: &[u8], span: Range<usize>, na: &Na) -> Result<f64> {
    match (plain(text, span.clone(), b'.'), &text[span]) {
        (Some(target), _) => Ok(target),
        (None, word) if word.contains(&b',') => Err(Error::new(format!(
            "{} is a list of class labels, and a regression needs one number",
            quoted(word)
        ))),
        (None, word) => number::read(word, STYLE, na),
    }
}

fn sort_and_add_repeats(entries: &mut Entries, first: usize) {
    let mut pairs: Vec<_> = entries.ids.drain(first..).zip(entries.values.drain(first..)).collect();
    pairs.sort_by_key(|&(id, _)| id);
    for repeats in pairs.chunk_by(|a, b| a.0 == b.0) {
        entries.ids.push(repeats[0].0);
        entries.values.push(repeats.iter().map(|&(_, value)| value).sum());
    }
}
