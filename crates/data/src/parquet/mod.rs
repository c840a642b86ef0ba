//! Parquet files, decoded a stretch of rows at a time.

mod arrow;
mod calendar;
mod column;
mod group;
mod survey;

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use tz::TimeZone;

use self::column::{Cells, Meaning};
use self::group::Group;
use self::survey::Survey;
use crate::input::Opened;
use crate::mark::Digest;
use crate::notation::Na;
use crate::number::{self, Style};
use crate::pipeline::Cut;
use crate::positioned::Positioned;
use crate::{Batch, Error, Format, Kind, Place, ReadOptions, Result, Texts};

/// Enough for the header of most pages.
const HEADER_BYTES: usize = 256;
/// So many rows of the batch stay in the first-level cache while each column is written to them.
const TILE_ROWS: usize = 64;

/// A group, and which of its stretches.
type Stretch = (Arc<Group>, usize);

/// How a selected column's cells go into a batch.
struct Field {
    name: String,
    style: Style,
    zone: Option<TimeZone>,
}

struct Groups {
    file: SerializedFileReader<Positioned>,
    selected: Vec<(usize, Meaning)>,
    /// What comes next, unless that is the start of a group.
    next: Option<Stretch>,
    groups_begun: usize,
    rows_done: u64,
    bytes_per_row: f64,
    stop: Arc<AtomicBool>,
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::new(error)
    }
}

impl Length for Positioned {
    fn len(&self) -> u64 {
        self.remaining().unwrap_or(0)
    }
}

impl ChunkReader for Positioned {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut reader = self.at(start);
        if length as u64 > reader.remaining()? {
            return Err(ParquetError::EOF("the file is cut short".into()));
        }
        let mut bytes = vec![0; length];
        reader.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub(crate) fn open(
    path: Option<&Path>,
    later: &[PathBuf],
    options: &ReadOptions,
) -> Result<Opened> {
    let not_stored = || {
        Error::new(
            "Parquet keeps its index at the end, so it must be a file, and not a pipe or compressed as a whole",
        )
    };
    let stored = Positioned::new(File::open(path.ok_or_else(not_stored)?)?);
    if stored.get_bytes(0, 4)? != b"PAR1"[..] {
        return Err(not_stored());
    }
    let (size, file) = (stored.remaining()?, SerializedFileReader::new(stored.clone())?);
    refuse_joined_files(&stored, &file)?;
    let Survey { columns, meanings, styles, zones, notation } = Survey::of(&file, later, options)?;
    let (stop, na) = (Arc::clone(&options.stop), Na::new(options));
    // A moment in a zone is read as text, which holds both its clock time and its offset.
    let is_timestamp = |&x: &usize| {
        columns[x].kind == Kind::Date
            && matches!(meanings[x], Meaning::Time { .. })
            && !zones.contains_key(&x)
    };
    let timestamps = (0..columns.len()).filter(is_timestamp).collect();
    Ok(Opened {
        format: Format::Parquet,
        columns,
        has_names: true,
        title_lines: 0,
        notation,
        timestamps,
        digest: Digest::default(),
        start: Box::new(move |job, columns| {
            let selected = [&job.selection.numbers[..], &job.selection.texts].concat();
            let schema = file.metadata().file_metadata().schema_descr_ptr();
            let decoding =
                |(slot, &index): (usize, &usize)| match slot < job.selection.numbers.len() {
                    true => (index, meanings[index]),
                    false => (index, meanings[index].as_text(schema.column(index).physical_type())),
                };
            let groups = Groups {
                bytes_per_row: size as f64 / file.metadata().file_metadata().num_rows() as f64,
                file,
                selected: selected.iter().enumerate().map(decoding).collect(),
                next: None,
                groups_begun: 0,
                rows_done: 0,
                stop,
            };
            let field = |(slot, &index): (usize, &usize)| {
                let name = columns[index].name.clone();
                let zone = zones.get(&index).filter(|_| slot >= job.selection.numbers.len());
                let zone =
                    zone.map(|zone| calendar::zone_named(zone).map_err(|x| x.in_column(&name)));
                Ok(Field { style: styles[index], zone: zone.transpose()?, name })
            };
            let fields = selected.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
            job.start(groups, 0, move |stretch: &mut Option<Stretch>, batch| {
                let Some((group, index)) = stretch.take() else { return Ok(()) };
                fill(batch, &fields, group.take(index), group.rows_in(index), &na)
            })
        }),
    })
}

/// Of files that `cat` has joined, the last one's index would be used on the first one's pages.
fn refuse_joined_files(stored: &Positioned, file: &SerializedFileReader<Positioned>) -> Result<()> {
    const SEARCHED: u64 = 1 << 20;
    let chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
    let end = chunks.map(|chunk| chunk.byte_range()).map(|(start, length)| start + length).max();
    let mut after = Vec::new();
    stored.at(end.unwrap_or(0)).take(SEARCHED).read_to_end(&mut after)?;
    match memchr::memmem::find(&after, b"\0PAR1PAR1") {
        Some(_) => Err(Error::new("several Parquet files have been joined; give each by itself")),
        None => Ok(()),
    }
}

impl Cut for Groups {
    type Piece = Option<Stretch>;

    fn cut(&mut self, stretch: &mut Option<Stretch>) -> Result<Option<u64>> {
        while !self.is_finished() {
            let Some((group, index)) = self.next.take() else {
                let group =
                    Group::new(&*self.file.get_row_group(self.groups_begun)?, &self.selected)?;
                self.next = (group.rows_in(0) > 0).then(|| (group.into(), 0));
                self.groups_begun += 1;
                continue;
            };
            self.rows_done += group.rows_in(index) as u64;
            self.next = (group.rows_in(index + 1) > 0).then(|| (Arc::clone(&group), index + 1));
            *stretch = Some((group, index));
            return Ok(Some((self.rows_done as f64 * self.bytes_per_row) as u64));
        }
        Ok(None)
    }

    fn is_finished(&self) -> bool {
        self.stop.load(Relaxed)
            || (self.next.is_none() && self.groups_begun == self.file.num_row_groups())
    }
}

/// Fills a batch from the columns: first those that are read as numbers, then the texts.
fn fill(
    batch: &mut Batch,
    fields: &[Field],
    columns: Vec<Result<Cells>>,
    rows: usize,
    na: &Na,
) -> Result<()> {
    let width = fields.len() - batch.texts.len();
    let mut numbers = Vec::with_capacity(width);
    for (slot, (field, cells)) in fields.iter().zip(columns).enumerate() {
        let outcome = cells.and_then(|cells| match slot.checked_sub(width) {
            Some(text) => add_texts(cells, field.zone.as_ref(), &mut batch.texts[text]),
            None => as_numbers(cells, field.style, na).map(|column| numbers.push(column)),
        });
        outcome.map_err(|error| error.in_column(&field.name))?;
    }
    let (fours, rest) = numbers.as_chunks::<4>();
    let tiles = batch.slots(rows, width).chunks_mut(TILE_ROWS * width.max(1));
    for (first, tile) in (0..).step_by(TILE_ROWS).zip(tiles) {
        for (slot, columns) in (0..).step_by(4).zip(fours) {
            interleave(columns, first, tile, slot..width);
        }
        for (slot, column) in (4 * fours.len()..).zip(rest) {
            interleave(std::array::from_ref(column), first, tile, slot..width);
        }
    }
    batch.end_rows(rows, width);
    Ok(())
}

/// Copies the columns, from row `first` on, to the start of `slots` in rows that end with those.
#[inline]
fn interleave<const N: usize>(
    columns: &[Vec<f64>; N],
    first: usize,
    rows: &mut [f64],
    slots: Range<usize>,
) {
    let count = rows.len() / slots.end;
    let columns = columns.each_ref().map(|column| &column[first..][..count]);
    for (index, row) in (0..count).zip(rows.chunks_exact_mut(slots.end)) {
        row[slots.start..][..N].copy_from_slice(&columns.map(|column| column[index]));
    }
}

fn as_numbers(cells: Cells, style: Style, na: &Na) -> Result<Vec<f64>> {
    match cells {
        Cells::Numbers(values) => Ok(values),
        Cells::Texts(cells) => each_text(&cells, |cell| number::read(cell, style, na)).collect(),
        Cells::Wholes(_) | Cells::Moments(_) => unreachable!("only text is decoded so"),
    }
}

fn add_texts(cells: Cells, zone: Option<&TimeZone>, texts: &mut Texts) -> Result<()> {
    match cells {
        Cells::Moments(moments) => {
            let mut cell = Vec::new();
            (1..).zip(moments).try_for_each(|(row, moment)| {
                cell.clear();
                let written = moment.map_or(Ok(()), |x| calendar::write(x, zone, &mut cell));
                written.map_err(|error| error.at(Place::Row(row)))?;
                texts.push(&cell)
            })
        }
        Cells::Numbers(values) => values.into_iter().try_for_each(|value| texts.push_number(value)),
        Cells::Wholes(values) => values.into_iter().try_for_each(|value| texts.push_whole(value)),
        Cells::Texts(cells) => each_text(&cells, |cell| texts.push(cell)).collect(),
    }
}

/// What `read` makes of each trimmed cell, with the row in any error.
fn each_text<T>(
    cells: &[ByteArray],
    mut read: impl FnMut(&[u8]) -> Result<T>,
) -> impl Iterator<Item = Result<T>> {
    (1..).zip(cells).map(move |(row, cell)| {
        read(cell.data().trim_ascii()).map_err(|error| error.at(Place::Row(row)))
    })
}
