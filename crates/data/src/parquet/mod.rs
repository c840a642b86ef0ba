//! Parquet files, decoded a stretch of rows at a time.

mod column;
mod group;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use self::column::{Cells, Meaning, meaning, read};
use self::group::Group;
use crate::column::{Tally, check_width};
use crate::input::Opened;
use crate::pipeline::Cut;
use crate::positioned::Positioned;
use crate::{Batch, Columns, Error, Format, Kind, Place, ReadOptions, Result, Texts, number};

const SAMPLE_ROWS: usize = 8192;
/// Enough for the header of most pages.
const HEADER_BYTES: usize = 256;
/// So many rows of the batch stay in the first-level cache while each column is written to them.
const TILE_ROWS: usize = 64;

/// A group, and which of its stretches.
type Stretch = (Arc<Group>, usize);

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

pub(crate) fn open(path: Option<&Path>, options: &ReadOptions) -> Result<Opened> {
    let path = path.ok_or_else(|| {
        Error::new("Parquet keeps its index at the end, so it must be a file and not a pipe")
    })?;
    let file = Positioned::new(File::open(path)?);
    let size = file.remaining()?;
    let file = SerializedFileReader::new(file)?;
    let schema = file.metadata().file_metadata().schema_descr_ptr();
    check_width(schema.num_columns() as u64)?;
    let meanings: Vec<_> = schema.columns().iter().map(|column| meaning(column)).collect();
    let labels = pandas_index(file.metadata().file_metadata()).unwrap_or_default();
    let describe = |(index, column): (usize, &Arc<ColumnDescriptor>)| {
        let is_list = column.max_rep_level() > 0;
        let name = if is_list { column.path().parts()[0].clone() } else { column.path().string() };
        let is_labels = labels.contains(&name) || name.starts_with("__index_level_");
        let kind = if is_labels { Kind::RowLabels } else { kind(&file, index, meanings[index])? };
        Ok((name, kind))
    };
    let columns: Result<Vec<_>> = schema.columns().iter().enumerate().map(describe).collect();
    let stop = Arc::clone(&options.stop);
    Ok(Opened {
        format: Format::Parquet,
        columns: Columns::new(columns?),
        has_names: true,
        title_lines: 0,
        start: Box::new(move |job, columns| {
            let selected = [&job.selection.numbers[..], &job.selection.texts].concat();
            let groups = Groups {
                bytes_per_row: size as f64 / file.metadata().file_metadata().num_rows() as f64,
                file,
                selected: selected.iter().map(|&index| (index, meanings[index])).collect(),
                next: None,
                groups_begun: 0,
                rows_done: 0,
                stop,
            };
            job.start(groups, 0, move |stretch: &mut Option<Stretch>, batch| {
                let Some((group, index)) = stretch.take() else { return Ok(()) };
                let names = selected.iter().map(|&column| columns[column].name.as_str());
                fill(batch, names.zip(group.take(index)), group.rows_in(index))
            })
        }),
    })
}

/// The columns that were the index of a pandas frame.
fn pandas_index(metadata: &FileMetaData) -> Option<Vec<String>> {
    let note = metadata.key_value_metadata()?.iter().find(|note| note.key == "pandas")?;
    let note: serde_json::Value = serde_json::from_str(note.value.as_ref()?).ok()?;
    let names = note.get("index_columns")?.as_array()?.iter().filter_map(|name| name.as_str());
    Some(names.map(String::from).collect())
}

fn kind(file: &SerializedFileReader<Positioned>, column: usize, meaning: Meaning) -> Result<Kind> {
    let groups = file.metadata().row_groups();
    let is_all_null = groups.iter().all(|group| {
        let nulls = group.column(column).statistics().and_then(|known| known.null_count_opt());
        nulls == u64::try_from(group.num_rows()).ok()
    });
    Ok(match meaning {
        Meaning::Other => Kind::Unreadable,
        _ if is_all_null => Kind::Empty,
        Meaning::Time => Kind::Date,
        Meaning::Text => {
            let rows = usize::try_from(groups[0].num_rows()).unwrap_or(0).min(SAMPLE_ROWS);
            let cells =
                read(&mut file.get_row_group(0)?.get_column_reader(column)?, meaning, rows)?;
            let mut tally = Tally::default();
            if let Cells::Texts(texts) = &cells {
                texts.iter().for_each(|text| tally.add(text.data().trim_ascii().into()));
            }
            tally.kind(groups.len() == 1 && rows < SAMPLE_ROWS)
        }
        _ => Kind::Number,
    })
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

/// Fills a batch from the named columns: first those that are read as numbers, then the texts.
fn fill<'a>(
    batch: &mut Batch,
    columns: impl ExactSizeIterator<Item = (&'a str, Result<Cells>)>,
    rows: usize,
) -> Result<()> {
    let width = columns.len() - batch.texts.len();
    let mut numbers = Vec::with_capacity(width);
    for (slot, (name, cells)) in columns.enumerate() {
        let outcome = cells.and_then(|cells| match slot.checked_sub(width) {
            Some(text) => add_texts(cells, &mut batch.texts[text]),
            None => as_numbers(cells).map(|column| numbers.push(column)),
        });
        outcome.map_err(|error| error.in_column(name))?;
    }
    let tiles = batch.slots(rows, width).chunks_mut(TILE_ROWS * width.max(1));
    for (first, tile) in (0..).step_by(TILE_ROWS).zip(tiles) {
        for (slot, column) in numbers.iter().enumerate() {
            let rows = tile.chunks_exact_mut(width);
            rows.zip(&column[first..]).for_each(|(row, &value)| row[slot] = value);
        }
    }
    batch.end_rows(rows, width);
    Ok(())
}

fn as_numbers(cells: Cells) -> Result<Vec<f64>> {
    match cells {
        Cells::Numbers(values) => Ok(values),
        Cells::Texts(cells) => each_text(&cells, |cell| number::read(cell, None)).collect(),
    }
}

fn add_texts(cells: Cells, texts: &mut Texts) -> Result<()> {
    match cells {
        Cells::Numbers(values) => values.into_iter().try_for_each(|value| texts.push_number(value)),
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
