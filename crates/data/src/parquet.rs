//! Parquet files, decoded a stretch of each selected column at a time.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use crate::column::{Tally, check_width, named};
use crate::input::Opened;
use crate::pipeline::{Cut, piece_rows};
use crate::{Batch, Error, Format, Kind, Place, ReadOptions, Result, number};

const SAMPLE_ROWS: usize = 8192;

/// What a column's stored values mean.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Plain,
    Unsigned,
    /// A decimal: the stored integer over this power of ten.
    Scaled(f64),
    Half,
    Text,
    Time,
    Other,
}

/// A stretch of one column.
enum Cells {
    Numbers(Vec<f64>),
    Texts(Vec<Option<ByteArray>>),
}

#[derive(Default)]
struct Stretch {
    columns: Vec<Cells>,
    rows: usize,
}

struct Groups {
    file: SerializedFileReader<File>,
    columns: Vec<(usize, Meaning)>,
    readers: Vec<ColumnReader>,
    next_group: usize,
    left_in_group: usize,
    rows_done: u64,
    bytes_per_row: f64,
    stop: Arc<AtomicBool>,
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::new(error)
    }
}

pub(crate) fn open(path: Option<&Path>, options: &ReadOptions) -> Result<Opened> {
    let path = path.ok_or_else(|| {
        Error::new("Parquet keeps its index at the end, so it must be a file and not a pipe")
    })?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let file = SerializedFileReader::new(file)?;
    let schema = file.metadata().file_metadata().schema_descr_ptr();
    check_width(schema.num_columns() as u64)?;
    let meanings: Vec<_> = schema.columns().iter().map(|column| meaning(column)).collect();
    let describe = |(index, column): (usize, &Arc<ColumnDescriptor>)| {
        let is_list = column.max_rep_level() > 0;
        let name = if is_list { column.path().parts()[0].clone() } else { column.path().string() };
        // This is where pandas keeps its row labels.
        let is_index = name.starts_with("__index_level_");
        let kind = if is_index { Kind::Identifier } else { kind(&file, index, meanings[index])? };
        Ok((name, kind))
    };
    let columns: Result<Vec<_>> = schema.columns().iter().enumerate().map(describe).collect();
    let stop = Arc::clone(&options.stop);
    Ok(Opened {
        format: Format::Parquet,
        columns: named(columns?),
        has_names: true,
        title_lines: 0,
        start: Box::new(move |job, columns| {
            let selected = || job.selection.numbers.iter().chain(&job.selection.texts);
            let names: Vec<_> = selected().map(|&index| columns[index].name.clone()).collect();
            let groups = Groups {
                bytes_per_row: size as f64 / file.metadata().file_metadata().num_rows() as f64,
                file,
                columns: selected().map(|&index| (index, meanings[index])).collect(),
                readers: Vec::new(),
                next_group: 0,
                left_in_group: 0,
                rows_done: 0,
                stop,
            };
            job.start(groups, 0, move |stretch: &Stretch, batch| transpose(stretch, &names, batch))
        }),
    })
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType as C;
    match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
        _ if column.max_rep_level() > 0 => Meaning::Other,
        (Some(LogicalType::Float16), ..) => Meaning::Half,
        (_, C::DECIMAL, _) => Meaning::Scaled(10_f64.powi(column.type_scale())),
        (_, C::UINT_32 | C::UINT_64, _) => Meaning::Unsigned,
        (Some(LogicalType::Time { .. } | LogicalType::Timestamp { .. }), ..)
        | (_, C::DATE | C::TIME_MILLIS | C::TIME_MICROS, _)
        | (_, C::TIMESTAMP_MILLIS | C::TIMESTAMP_MICROS, _) => Meaning::Time,
        (_, _, Type::BYTE_ARRAY) => Meaning::Text,
        (_, _, Type::INT96) => Meaning::Time,
        (_, _, Type::FIXED_LEN_BYTE_ARRAY) => Meaning::Other,
        _ => Meaning::Plain,
    }
}

fn kind(file: &SerializedFileReader<File>, column: usize, meaning: Meaning) -> Result<Kind> {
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
            let mut reader = file.get_row_group(0)?.get_column_reader(column)?;
            let mut tally = Tally::default();
            let cells = read(&mut reader, meaning, rows)?;
            if let Cells::Texts(texts) = &cells {
                texts
                    .iter()
                    .flatten()
                    .for_each(|x| tally.add(Cow::Borrowed(x.data().trim_ascii())));
            }
            tally.kind(groups.len() == 1 && rows < SAMPLE_ROWS)
        }
        _ => Kind::Number,
    })
}

/// The next `rows` values of a column, with `null` where there is none.
fn values<T: DataType, V: Clone>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    null: V,
    convert: impl Fn(T::T) -> V,
) -> Result<Vec<V>> {
    let (mut levels, mut stored) = (Vec::new(), Vec::with_capacity(rows));
    let (found, ..) = reader.read_records(rows, Some(&mut levels), None, &mut stored)?;
    if found < rows {
        return Err(Error::new("a column has fewer rows than the file says"));
    }
    if stored.len() == rows {
        return Ok(stored.into_iter().map(convert).collect());
    }
    // A value is present at the deepest level, which is the deepest seen if there is any value.
    let present = levels.iter().copied().max();
    let mut stored = stored.into_iter().map(convert);
    let mut next = |level| if Some(level) == present { stored.next() } else { None };
    Ok(levels.into_iter().map(|level| next(level).unwrap_or_else(|| null.clone())).collect())
}

fn read(reader: &mut ColumnReader, meaning: Meaning, rows: usize) -> Result<Cells> {
    use ColumnReader as R;
    const NULL: f64 = f64::NAN;
    let scale = if let Meaning::Scaled(scale) = meaning { scale } else { 1.0 };
    let from_bytes = |bytes: &[u8]| match *bytes {
        [low, high] if meaning == Meaning::Half => half::f16::from_le_bytes([low, high]).into(),
        [first, ref rest @ ..] if rest.len() < 16 => {
            let append = |value: i128, &byte: &u8| value << 8 | i128::from(byte);
            rest.iter().fold((first as i8).into(), append) as f64 / scale
        }
        [first, ref rest @ ..] => {
            let append = |value: f64, &byte: &u8| value * 256.0 + f64::from(byte);
            rest.iter().fold((first as i8).into(), append) / scale
        }
        [] => NULL,
    };
    Ok(Cells::Numbers(match (reader, meaning) {
        (R::ByteArrayColumnReader(r), Meaning::Text) => {
            return values(r, rows, None, Some).map(Cells::Texts);
        }
        (R::BoolColumnReader(r), _) => values(r, rows, NULL, |x| u8::from(x).into()),
        (R::Int32ColumnReader(r), Meaning::Unsigned) => {
            values(r, rows, NULL, |x| (x as u32).into())
        }
        (R::Int64ColumnReader(r), Meaning::Unsigned) => values(r, rows, NULL, |x| x as u64 as f64),
        (R::Int32ColumnReader(r), _) => values(r, rows, NULL, |x| f64::from(x) / scale),
        (R::Int64ColumnReader(r), _) => values(r, rows, NULL, |x| x as f64 / scale),
        (R::Int96ColumnReader(r), _) => values(r, rows, NULL, |x| x.to_nanos() as f64),
        (R::FloatColumnReader(r), _) => values(r, rows, NULL, f64::from),
        (R::DoubleColumnReader(r), _) => values(r, rows, NULL, |x| x),
        (R::ByteArrayColumnReader(r), _) => values(r, rows, NULL, |x| from_bytes(x.data())),
        (R::FixedLenByteArrayColumnReader(r), _) => values(r, rows, NULL, |x| from_bytes(x.data())),
    }?))
}

impl Cut for Groups {
    type Piece = Stretch;

    fn cut(&mut self, stretch: &mut Stretch) -> Result<Option<u64>> {
        while self.left_in_group == 0 && self.next_group < self.file.num_row_groups() {
            let group = self.file.get_row_group(self.next_group)?;
            let readers = self.columns.iter().map(|&(column, _)| group.get_column_reader(column));
            self.readers = readers.collect::<Result<_, _>>()?;
            self.left_in_group = usize::try_from(group.metadata().num_rows()).unwrap_or(0);
            self.next_group += 1;
        }
        if self.is_finished() {
            return Ok(None);
        }
        stretch.rows = piece_rows(8 * self.columns.len()).min(self.left_in_group);
        stretch.columns.clear();
        for (reader, &(_, meaning)) in self.readers.iter_mut().zip(&self.columns) {
            stretch.columns.push(read(reader, meaning, stretch.rows)?);
        }
        self.left_in_group -= stretch.rows;
        self.rows_done += stretch.rows as u64;
        Ok(Some((self.rows_done as f64 * self.bytes_per_row) as u64))
    }

    fn is_finished(&self) -> bool {
        self.stop.load(Relaxed)
            || (self.left_in_group == 0 && self.next_group == self.file.num_row_groups())
    }
}

fn transpose(stretch: &Stretch, names: &[String], batch: &mut Batch) -> Result<()> {
    let width = names.len() - batch.texts.len();
    batch.numbers.resize(stretch.rows * width, 0.0);
    for (slot, cells) in stretch.columns.iter().enumerate() {
        let locate =
            |row: usize, error: Error| error.in_column(&names[slot]).at(Place::Row(row as u64 + 1));
        let mut texts = slot.checked_sub(width).map(|slot| &mut batch.texts[slot]);
        match (cells, &mut texts) {
            (Cells::Numbers(values), None) => {
                let column = batch.numbers[slot..].iter_mut().step_by(width);
                column.zip(values).for_each(|(number, &value)| *number = value);
            }
            (Cells::Numbers(values), Some(texts)) => {
                values.iter().try_for_each(|&value| texts.push_number(value))?;
            }
            (Cells::Texts(cells), texts) => {
                for (row, cell) in cells.iter().enumerate() {
                    let cell = cell.as_ref().map_or(&[][..], |cell| cell.data().trim_ascii());
                    match texts {
                        Some(texts) => texts.push(cell),
                        None => {
                            number::read(cell, None).map(|x| batch.numbers[row * width + slot] = x)
                        }
                    }
                    .map_err(|error| locate(row, error))?;
                }
            }
        }
    }
    batch.end_rows(stretch.rows);
    Ok(())
}
