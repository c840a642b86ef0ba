//! Decodes a stretch of one Parquet column.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::schema::types::ColumnDescriptor;

use crate::{Error, Result};

const NULL: f64 = f64::NAN;
/// The nanoseconds in a second, and the seconds in a day.
const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400;

/// What a column's stored values mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Plain,
    Unsigned,
    /// The stored integer over this number: a decimal, or a duration in seconds.
    Scaled(f64),
    /// Integers that are wanted with all their digits.
    Digits {
        is_signed: bool,
    },
    Half,
    Text,
    /// A date, a moment or a time of day, in units of so many nanoseconds. It is read as seconds.
    Time {
        unit: i64,
        has_date: bool,
    },
    /// A date or a moment in such units that is wanted as text.
    Calendar {
        unit: i64,
    },
    /// The type of a column of nothing but nulls.
    Null,
    Other,
}

/// A stretch of one column. A null is NaN, or an empty text.
pub(super) enum Cells {
    Numbers(Vec<f64>),
    Texts(Vec<ByteArray>),
    Wholes(Vec<Option<i128>>),
    /// Nanoseconds since 1970.
    Moments(Vec<Option<i128>>),
}

pub(super) fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType as C;
    match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
        _ if column.max_rep_level() > 0 => Meaning::Other,
        (Some(LogicalType::Float16), ..) => Meaning::Half,
        (_, C::DECIMAL, _) => Meaning::Scaled(10_f64.powi(column.type_scale())),
        (_, C::UINT_32 | C::UINT_64, _) => Meaning::Unsigned,
        (Some(LogicalType::Unknown), ..) => Meaning::Null,
        (Some(LogicalType::Time(time)), ..) => in_units(&time.unit, false),
        (Some(LogicalType::Timestamp(time)), ..) => in_units(&time.unit, true),
        (_, C::DATE, _) => Meaning::Time { unit: DAY * SECOND, has_date: true },
        (_, C::TIME_MILLIS, _) => in_units(&TimeUnit::MILLIS, false),
        (_, C::TIME_MICROS, _) => in_units(&TimeUnit::MICROS, false),
        (_, C::TIMESTAMP_MILLIS, _) => in_units(&TimeUnit::MILLIS, true),
        (_, C::TIMESTAMP_MICROS, _) => in_units(&TimeUnit::MICROS, true),
        (_, _, Type::INT96) => in_units(&TimeUnit::NANOS, true),
        (_, _, Type::BYTE_ARRAY) => Meaning::Text,
        (_, _, Type::FIXED_LEN_BYTE_ARRAY) => Meaning::Other,
        _ => Meaning::Plain,
    }
}

fn in_units(unit: &TimeUnit, has_date: bool) -> Meaning {
    let unit = match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    Meaning::Time { unit, has_date }
}

impl Meaning {
    /// How to decode the column as text.
    pub fn as_text(self, stored: Type) -> Self {
        match (self, stored) {
            (Self::Time { unit, has_date: true }, _) => Self::Calendar { unit },
            (Self::Unsigned, Type::INT64) => Self::Digits { is_signed: false },
            (Self::Plain, Type::INT64)
            | (Self::Scaled(1.0), Type::INT64 | Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY) => {
                Self::Digits { is_signed: true }
            }
            _ => self,
        }
    }
}

/// A decimal's integer, which is stored with its highest byte first.
fn big_endian(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    Some(rest.iter().fold((first as i8).into(), |value: i128, &byte| value << 8 | i128::from(byte)))
}

/// The next `rows` cells of a column.
pub(super) fn read(reader: &mut ColumnReader, meaning: Meaning, rows: usize) -> Result<Cells> {
    use ColumnReader as R;
    let scale = match meaning {
        Meaning::Scaled(scale) => scale,
        Meaning::Time { unit, .. } => (SECOND / unit).max(1) as f64,
        _ => 1.0,
    };
    let nanoseconds = |count: i64, unit: i64| Some(i128::from(count) * i128::from(unit));
    let from_bytes = |bytes: &[u8]| match *bytes {
        [low, high] if meaning == Meaning::Half => half::f16::from_le_bytes([low, high]).into(),
        _ if bytes.len() <= 16 => big_endian(bytes).map_or(NULL, |value| value as f64 / scale),
        [first, ref rest @ ..] => {
            let append = |value: f64, &byte: &u8| value * 256.0 + f64::from(byte);
            rest.iter().fold((first as i8).into(), append) / scale
        }
        [] => NULL,
    };
    Ok(Cells::Numbers(match (reader, meaning) {
        (R::ByteArrayColumnReader(r), Meaning::Text) => {
            return values(r, rows, ByteArray::from(""), |x| x).map(Cells::Texts);
        }
        (R::Int64ColumnReader(r), Meaning::Digits { is_signed }) => {
            let whole = |x: i64| Some(if is_signed { x.into() } else { (x as u64).into() });
            return values(r, rows, None, whole).map(Cells::Wholes);
        }
        (R::ByteArrayColumnReader(r), Meaning::Digits { .. }) => {
            return values(r, rows, None, |x| big_endian(x.data())).map(Cells::Wholes);
        }
        (R::FixedLenByteArrayColumnReader(r), Meaning::Digits { .. }) => {
            return values(r, rows, None, |x| big_endian(x.data())).map(Cells::Wholes);
        }
        (R::Int32ColumnReader(r), Meaning::Calendar { unit }) => {
            return values(r, rows, None, |x| nanoseconds(x.into(), unit)).map(Cells::Moments);
        }
        (R::Int64ColumnReader(r), Meaning::Calendar { unit }) => {
            return values(r, rows, None, |x| nanoseconds(x, unit)).map(Cells::Moments);
        }
        (R::Int96ColumnReader(r), Meaning::Calendar { unit }) => {
            return values(r, rows, None, |x| nanoseconds(x.to_nanos(), unit)).map(Cells::Moments);
        }
        (R::Int32ColumnReader(r), Meaning::Time { unit, .. }) if unit > SECOND => {
            values(r, rows, NULL, |days| (i64::from(days) * DAY) as f64)
        }
        (R::BoolColumnReader(r), _) => values(r, rows, NULL, |x| u8::from(x).into()),
        (R::Int32ColumnReader(r), Meaning::Unsigned) => {
            values(r, rows, NULL, |x| (x as u32).into())
        }
        (R::Int64ColumnReader(r), Meaning::Unsigned) => values(r, rows, NULL, |x| x as u64 as f64),
        (R::Int32ColumnReader(r), _) => values(r, rows, NULL, |x| f64::from(x) / scale),
        (R::Int64ColumnReader(r), _) => values(r, rows, NULL, |x| x as f64 / scale),
        (R::Int96ColumnReader(r), _) => values(r, rows, NULL, |x| x.to_nanos() as f64 / scale),
        (R::FloatColumnReader(r), _) => values(r, rows, NULL, f64::from),
        (R::DoubleColumnReader(r), _) => values(r, rows, NULL, |x| x),
        (R::ByteArrayColumnReader(r), _) => values(r, rows, NULL, |x| from_bytes(x.data())),
        (R::FixedLenByteArrayColumnReader(r), _) => values(r, rows, NULL, |x| from_bytes(x.data())),
    }?))
}

/// The next `rows` values of a column, with `null` where there is none.
fn values<T: DataType, V: Clone>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    null: V,
    convert: impl Fn(T::T) -> V,
) -> Result<Vec<V>> {
    let (mut levels, mut stored) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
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
