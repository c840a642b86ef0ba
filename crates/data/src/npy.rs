//! NumPy's `.npy` files: arrays of one or two dimensions, and arrays of records.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::column::{check_width, named};
use crate::feed::{End, Feed};
use crate::input::Opened;
use crate::pipeline::{Cut, piece_rows};
use crate::{Batch, Error, Format, Kind, LONGEST_LINE, ReadOptions, Result, Selection};

const LONGEST_HEADER: usize = 1 << 20;
const DEEPEST_HEADER: i32 = 5;

/// Converts values that are `stride` bytes apart to every `step`th number.
type Convert = fn(bytes: &[u8], stride: usize, numbers: &mut [f64], step: usize);

#[derive(Clone, Copy)]
struct Field {
    /// Where the value is in its row, and its length.
    offset: usize,
    size: usize,
    convert: Option<Convert>,
}

#[derive(Default)]
struct Rows {
    bytes: Vec<u8>,
    count: usize,
}

struct Array {
    source: Source,
    row_bytes: usize,
    rows: u64,
    done: u64,
}

enum Source {
    ByRow(Feed),
    /// Fortran order: a piece holds a stretch of each column in turn.
    ByColumn {
        file: File,
        start: u64,
        size: usize,
        stop: Arc<AtomicBool>,
    },
}

pub(crate) fn open(
    mut feed: Feed,
    mut head: Vec<u8>,
    path: Option<&Path>,
    options: &ReadOptions,
) -> Result<Opened> {
    let (header, start) = read_header(&mut feed, &mut head)?;
    feed.unread(&head[start..]);
    let (rows, names, fields) = describe(&header)?;
    let row_bytes = fields.last().map_or(0, |field| field.offset + field.size);
    if !(1..=LONGEST_LINE).contains(&row_bytes) {
        return Err(Error::new(format!("rows of {row_bytes} bytes cannot be read")));
    }
    let by_column = header.order() == Order::Fortran && header.shape().len() == 2;
    let source = if by_column {
        let (file, stop) = (reopen(path, &head[..start])?, Arc::clone(&options.stop));
        Source::ByColumn { file, start: start as u64, size: fields[0].size, stop }
    } else {
        Source::ByRow(feed)
    };
    let has_names = !names.is_empty();
    let kind = |field: &Field| field.convert.map_or(Kind::Unreadable, |_| Kind::Number);
    let names = names.into_iter().chain(std::iter::repeat(String::new()));
    Ok(Opened {
        format: Format::Npy,
        columns: named(names.zip(fields.iter().map(kind))),
        has_names,
        title_lines: 0,
        start: Box::new(move |job, _| {
            let layout = Layout::new(fields, &job.selection, by_column, !has_names);
            let array = Array { source, row_bytes, rows, done: 0 };
            job.start(array, 0, move |rows: &Rows, batch| layout.parse(rows, batch))
        }),
    })
}

/// The header and its length in bytes.
fn read_header(feed: &mut Feed, head: &mut Vec<u8>) -> Result<(NpyHeader, usize)> {
    let mut fill = |head: &mut Vec<u8>, wanted| {
        if head.len() < wanted {
            feed.fill(head, wanted, Duration::MAX)?;
        }
        if head.len() < wanted { Err(cut_short()) } else { Ok(()) }
    };
    fill(head, 12)?;
    let length = match head[6] {
        1 => 10 + usize::from(u16::from_le_bytes([head[8], head[9]])),
        _ => 12 + u32::from_le_bytes([head[8], head[9], head[10], head[11]]) as usize,
    };
    if length > LONGEST_HEADER {
        return Err(Error::new("the array's header is longer than 1 MiB, the limit"));
    }
    fill(head, length)?;
    // The header's parser takes exponential time on deeply nested brackets.
    let mut depths = head[..length].iter().skip(10).scan(0, |depth, byte| {
        *depth += i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST_HEADER) {
        return Err(Error::new("the array's records are nested too deeply"));
    }
    let header = NpyHeader::from_reader(&head[..length]).map_err(|error| {
        let reason = error.to_string();
        let reason = reason.lines().next().unwrap_or_default();
        Error::new(format!("the array's header cannot be read: {}", reason.escape_debug()))
    })?;
    Ok((header, length))
}

/// The number of rows, the names of the columns (if any), and where they are in a row.
fn describe(header: &NpyHeader) -> Result<(u64, Vec<String>, Vec<Field>)> {
    if header.uses_pickled_array() {
        return Err(Error::new("the array holds pickled Python objects; save it as numbers"));
    }
    let dtype = header.dtype();
    let (rows, names, types) = match (&dtype, header.shape()) {
        (DType::Record(fields), &[rows]) => {
            let (names, types) = fields.iter().map(|x| (x.name.clone(), &x.dtype)).unzip();
            (rows, names, types)
        }
        _ if converter(&dtype).is_none() => {
            return Err(Error::new(format!("the array holds {}, not real numbers", dtype.descr())));
        }
        (_, &[rows]) => (rows, Vec::new(), vec![&dtype]),
        (_, &[rows, columns]) => (rows, Vec::new(), vec![&dtype; check_width(columns)?]),
        (_, shape) => {
            return Err(Error::new(format!("the array has {} dimensions, not 2", shape.len())));
        }
    };
    let fields = types.into_iter().scan(0, |end, dtype: &DType| {
        let size = dtype.num_bytes().unwrap_or(usize::MAX).min(LONGEST_LINE + 1);
        *end += size;
        Some(Field { offset: *end - size, size, convert: converter(dtype) })
    });
    Ok((rows, names, fields.collect()))
}

fn converter(dtype: &DType) -> Option<Convert> {
    let DType::Plain(plain) = dtype else { return None };
    macro_rules! from {
        ($T:ty, $to_f64:expr) => {
            if plain.endianness() == Endianness::Big {
                |b, s, n, step| convert(b, s, n, step, |x| $to_f64(<$T>::from_be_bytes(x)))
            } else {
                |b, s, n, step| convert(b, s, n, step, |x| $to_f64(<$T>::from_le_bytes(x)))
            }
        };
    }
    Some(match (plain.type_char(), plain.size_field()) {
        (TypeChar::Float, 8) => from!(f64, f64::from),
        (TypeChar::Float, 4) => from!(f32, f64::from),
        (TypeChar::Float, 2) => from!(half::f16, f64::from),
        (TypeChar::Int, 8) => from!(i64, |x| x as f64),
        (TypeChar::Int, 4) => from!(i32, f64::from),
        (TypeChar::Int, 2) => from!(i16, f64::from),
        (TypeChar::Int, 1) => from!(i8, f64::from),
        (TypeChar::Uint, 8) => from!(u64, |x| x as f64),
        (TypeChar::Uint, 4) => from!(u32, f64::from),
        (TypeChar::Uint, 2) => from!(u16, f64::from),
        (TypeChar::Uint | TypeChar::Bool, 1) => from!(u8, f64::from),
        _ => return None,
    })
}

#[inline(always)]
fn convert<const N: usize>(
    bytes: &[u8],
    stride: usize,
    numbers: &mut [f64],
    step: usize,
    to_f64: impl Fn([u8; N]) -> f64,
) {
    if (stride, step) == (N, 1) {
        return numbers.iter_mut().zip(bytes.as_chunks().0).for_each(|(x, &y)| *x = to_f64(y));
    }
    let values = bytes.chunks(stride).filter_map(<[u8]>::first_chunk);
    numbers.iter_mut().step_by(step).zip(values).for_each(|(x, &y)| *x = to_f64(y));
}

/// Opens the file again to read it out of order, which compression or a pipe would rule out.
fn reopen(path: Option<&Path>, header: &[u8]) -> Result<File> {
    if let Some(path) = path {
        let (mut file, mut stored) = (File::open(path)?, [0; 6]);
        file.read_exact(&mut stored)?;
        if header.starts_with(&stored) {
            return Ok(file);
        }
    }
    Err(Error::new("an array in Fortran order must be an uncompressed file, not a stream"))
}

fn cut_short() -> Error {
    std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into()
}

impl Cut for Array {
    type Piece = Rows;

    fn cut(&mut self, piece: &mut Rows) -> Result<Option<u64>> {
        let left = usize::try_from(self.rows - self.done).unwrap_or(usize::MAX);
        piece.count = piece_rows(self.row_bytes).min(left);
        let wanted = piece.count * self.row_bytes;
        let position = match &mut self.source {
            Source::ByRow(feed) => {
                piece.bytes.clear();
                feed.fill(&mut piece.bytes, wanted, Duration::MAX)?;
                if piece.bytes.len() < wanted && feed.end() == Some(End::Complete) {
                    return Err(cut_short());
                }
                piece.count = piece.count.min(piece.bytes.len() / self.row_bytes);
                if piece.bytes.len() > wanted {
                    feed.unread(&piece.bytes[wanted..]);
                }
                piece.bytes.truncate(piece.count * self.row_bytes);
                feed.position()
            }
            Source::ByColumn { stop, .. } if wanted == 0 || stop.load(Relaxed) => return Ok(None),
            Source::ByColumn { file, start, size, .. } => {
                piece.bytes.resize(wanted, 0);
                for (column, part) in (0..).zip(piece.bytes.chunks_mut(piece.count * *size)) {
                    let value = self.rows.saturating_mul(column).saturating_add(self.done);
                    let offset = value.saturating_mul(*size as u64).saturating_add(*start);
                    file.seek(SeekFrom::Start(offset)).map_err(|_| cut_short())?;
                    file.read_exact(part)?;
                }
                (self.done + piece.count as u64) * self.row_bytes as u64
            }
        };
        self.done += piece.count as u64;
        Ok((piece.count > 0).then_some(position))
    }

    fn is_finished(&self) -> bool {
        self.done == self.rows
    }
}

/// Where the selected columns are in a piece.
struct Layout {
    numbers: Vec<Field>,
    texts: Vec<Field>,
    by_column: bool,
    /// Whether a piece's values are just the batch's numbers, in order.
    is_whole: bool,
}

impl Layout {
    fn new(fields: Vec<Field>, selection: &Selection, by_column: bool, one_type: bool) -> Self {
        let pick = |columns: &[usize]| columns.iter().map(|&column| fields[column]).collect();
        let is_whole =
            one_type && !by_column && selection.numbers.iter().copied().eq(0..fields.len());
        Self {
            numbers: pick(&selection.numbers),
            texts: pick(&selection.texts),
            by_column,
            is_whole,
        }
    }

    fn parse(&self, piece: &Rows, batch: &mut Batch) -> Result<()> {
        let width = self.numbers.len();
        batch.numbers.resize(piece.count * width, 0.0);
        match self.numbers.first() {
            Some(&Field { size, convert: Some(convert), .. }) if self.is_whole => {
                convert(&piece.bytes, size, &mut batch.numbers, 1);
            }
            _ => (self.numbers.iter().enumerate())
                .for_each(|(slot, &x)| self.column(piece, x, &mut batch.numbers[slot..], width)),
        }
        for (&field, texts) in self.texts.iter().zip(&mut batch.texts) {
            let mut values = vec![0.0; piece.count];
            self.column(piece, field, &mut values, 1);
            values.into_iter().try_for_each(|value| texts.push_number(value))?;
        }
        batch.end_rows(piece.count);
        Ok(())
    }

    fn column(&self, piece: &Rows, field: Field, numbers: &mut [f64], step: usize) {
        let (start, stride) = if self.by_column {
            (field.offset * piece.count, field.size)
        } else {
            (field.offset, piece.bytes.len() / piece.count)
        };
        if let Some(convert) = field.convert {
            convert(&piece.bytes[start..], stride, numbers, step);
        }
    }
}
