//! NumPy's `.npy` files: arrays of one or two dimensions, and arrays of records.

mod header;

use std::cmp::Ordering;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use npyz::Order;

use self::header::{Description, Field, describe, is_native, read_header};
use crate::feed::{End, Feed};
use crate::input::Opened;
use crate::mark::Digest;
use crate::pipeline::{Cut, piece_rows};
use crate::positioned::Positioned;
use crate::{Batch, Columns, Error, Format, Kind, LONGEST_LINE, Notation, ReadOptions, Result};

/// In Fortran order each column of a piece is a read of its own, so wide pieces may be this large.
const MOST_COLUMN_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Rows {
    first: u64,
    count: usize,
    bytes: Vec<u8>,
}

/// Cuts the rows into pieces. Those of a stream are read here, in order; those of a plain file are
/// read by the threads that convert them.
struct Array {
    stream: Option<Feed>,
    shape: Shape,
    done: u64,
    stop: Arc<AtomicBool>,
}

#[derive(Clone, Copy)]
struct Shape {
    rows: u64,
    columns: usize,
    row_bytes: usize,
    /// Fortran order, in which each column is stored whole.
    by_column: bool,
}

/// Where the selected columns are.
struct Layout {
    /// The start of the values, if the input is a plain file.
    file: Option<Positioned>,
    shape: Shape,
    numbers: Vec<Field>,
    texts: Vec<Field>,
    /// Whether the stored values are the batch's numbers in order, and whether they are bit for bit.
    is_whole: bool,
    is_native: bool,
}

pub(crate) fn open(
    mut feed: Feed,
    mut head: Vec<u8>,
    path: Option<&Path>,
    options: &ReadOptions,
) -> Result<Opened> {
    let (header, start) = read_header(&mut feed, &mut head)?;
    feed.unread(&head[start..]);
    let Description { rows, row_bytes, names, fields } = describe(&header)?;
    if !(1..=LONGEST_LINE).contains(&row_bytes) || fields.is_empty() {
        return Err(Error::new(format!("rows of {row_bytes} bytes cannot be read")));
    }
    let by_column = header.order() == Order::Fortran && header.shape().len() == 2;
    let file = reopen(path, &head[..start])?;
    if by_column && file.is_none() {
        let reason = "an array in Fortran order must be an uncompressed file, not a stream";
        return Err(Error::new(reason));
    }
    if let Some(file) = &file {
        match file.remaining()?.cmp(&rows.saturating_mul(row_bytes as u64)) {
            Ordering::Less => return Err(cut_short()),
            Ordering::Greater => return Err(goes_on()),
            Ordering::Equal => {}
        }
    }
    let shape = Shape { rows, columns: fields.len(), row_bytes, by_column };
    let stop = Arc::clone(&options.stop);
    let array = Array { stream: file.is_none().then_some(feed), shape, done: 0, stop };
    let (has_names, is_native) = (!names.is_empty(), is_native(&header));
    let kind = |field: &Field| field.convert.map_or(Kind::Unreadable, |_| Kind::Number);
    let names = names.into_iter().chain(std::iter::repeat(String::new()));
    Ok(Opened {
        format: Format::Npy,
        columns: Columns::new(names.zip(fields.iter().map(kind))),
        has_names,
        title_lines: 0,
        notation: Notation::default(),
        timestamps: Vec::new(),
        digest: Digest::default(),
        start: Box::new(move |job, _| {
            let pick = |columns: &[usize]| columns.iter().map(|&column| fields[column]).collect();
            let (numbers, texts) = (pick(&job.selection.numbers), pick(&job.selection.texts));
            let takes_all = job.selection.numbers.iter().copied().eq(0..fields.len());
            let is_whole = takes_all && !has_names && !by_column;
            let layout = Layout { file, shape, numbers, texts, is_whole, is_native };
            job.start(array, 0, move |rows: &mut Rows, batch| layout.parse(rows, batch))
        }),
    })
}

/// The values that follow `header`, unless compression or a pipe rules out reading them in any order.
fn reopen(path: Option<&Path>, header: &[u8]) -> Result<Option<Positioned>> {
    let Some(path) = path else { return Ok(None) };
    let (file, mut stored) = (Positioned::new(File::open(path)?), [0; 6]);
    file.at(0).read_exact(&mut stored)?;
    Ok(header.starts_with(&stored).then(|| file.at(header.len() as u64)))
}

fn cut_short() -> Error {
    std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()
}

fn goes_on() -> Error {
    Error::new(
        "more data follows the array, as when several are saved into one file; save each to a file of its own",
    )
}

impl Cut for Array {
    type Piece = Rows;

    fn cut(&mut self, piece: &mut Rows) -> Result<Option<u64>> {
        let Shape { rows, row_bytes, columns, by_column } = self.shape;
        let fewest = if by_column { (MOST_COLUMN_BYTES / (8 * columns)).min(256) } else { 0 };
        let left = usize::try_from(rows - self.done).unwrap_or(usize::MAX);
        (piece.first, piece.count) =
            (self.done, piece_rows(row_bytes.max(8 * columns)).max(fewest).min(left));
        match &mut self.stream {
            Some(feed) => piece.count = take_rows(feed, piece, row_bytes)?,
            None if self.stop.load(Relaxed) => return Ok(None),
            None => {}
        }
        self.done += piece.count as u64;
        if let Some(feed) = self.stream.as_mut().filter(|_| self.done == rows) {
            let mut rest = Vec::new();
            feed.fill(&mut rest, 1, Duration::MAX)?;
            if !rest.is_empty() {
                return Err(goes_on());
            }
        }
        let position = self.stream.as_ref().map_or(self.done * row_bytes as u64, Feed::position);
        Ok((piece.count > 0).then_some(position))
    }

    fn is_finished(&self) -> bool {
        self.done == self.shape.rows
    }
}

/// Reads a piece's bytes from a stream, and returns how many rows came before it was stopped.
fn take_rows(feed: &mut Feed, piece: &mut Rows, row_bytes: usize) -> Result<usize> {
    let (wanted, bytes) = (piece.count * row_bytes, &mut piece.bytes);
    bytes.clear();
    feed.fill(bytes, wanted, Duration::MAX)?;
    if bytes.len() < wanted && feed.end() == Some(End::Complete) {
        return Err(cut_short());
    }
    if bytes.len() > wanted {
        feed.unread(&bytes[wanted..]);
    }
    let count = piece.count.min(bytes.len() / row_bytes);
    bytes.truncate(count * row_bytes);
    Ok(count)
}

impl Layout {
    fn parse(&self, piece: &mut Rows, batch: &mut Batch) -> Result<()> {
        let width = self.numbers.len();
        self.read_numbers(piece, batch.slots(piece.count, width))?;
        for (&field, texts) in self.texts.iter().zip(&mut batch.texts) {
            if let Some(whole) = field.whole {
                let (bytes, stride) = self.stored(piece, field)?;
                let mut values = bytes.chunks(stride).filter_map(<[u8]>::first_chunk);
                values.try_for_each(|&value| texts.push_whole(Some(whole(value))))?;
                continue;
            }
            let mut values = vec![0.0; piece.count];
            self.column(piece, field, &mut values, 1)?;
            values.into_iter().try_for_each(|value| texts.push_number(value))?;
        }
        batch.end_rows(piece.count, width);
        Ok(())
    }

    fn read_numbers(&self, piece: &mut Rows, numbers: &mut [f64]) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| !self.shape.by_column) {
            let mut rows = file.at(piece.first * self.shape.row_bytes as u64);
            if self.is_whole && self.is_native {
                return Ok(rows.read_exact(bytemuck::cast_slice_mut(numbers))?);
            }
            piece.bytes.resize(piece.count * self.shape.row_bytes, 0);
            rows.read_exact(&mut piece.bytes)?;
        }
        if self.is_whole
            && let Field { size, convert: Some(convert), .. } = self.numbers[0]
        {
            convert(&piece.bytes, size, numbers, 1);
            return Ok(());
        }
        let (mut fields, width) = (self.numbers.iter().enumerate(), self.numbers.len());
        fields.try_for_each(|(slot, &field)| self.column(piece, field, &mut numbers[slot..], width))
    }

    /// Writes a piece's values of one field to every `step`th number.
    fn column(
        &self,
        piece: &mut Rows,
        field: Field,
        numbers: &mut [f64],
        step: usize,
    ) -> Result<()> {
        let Some(convert) = field.convert else { return Ok(()) };
        let (bytes, stride) = self.stored(piece, field)?;
        convert(bytes, stride, numbers, step);
        Ok(())
    }

    /// The bytes from a piece's first value of one field, and how far apart its values are.
    fn stored<'a>(&self, piece: &'a mut Rows, field: Field) -> Result<(&'a [u8], usize)> {
        let Some(file) = self.file.as_ref().filter(|_| self.shape.by_column) else {
            return Ok((&piece.bytes[field.offset..], self.shape.row_bytes));
        };
        let start = field.offset as u64 * self.shape.rows + piece.first * field.size as u64;
        piece.bytes.resize(piece.count * field.size, 0);
        file.at(start).read_exact(&mut piece.bytes)?;
        Ok((&piece.bytes, field.size))
    }
}
