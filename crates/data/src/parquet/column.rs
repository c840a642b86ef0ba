//! Decodes a stretch of one Parquet column.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::schema::types::ColumnDescriptor;

use crate::{Error, Result};

const NULL: f64 = f64::NAN;

/// What a column's stored values mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Plain,
    Unsigned,
    /// A decimal: the stored integer over this power of ten.
    Scaled(f64),
    Half,
    Text,
    Time,
    Other,
}

/// A stretch of one column. A null is NaN, or an empty text.
pub(super) enum Cells {
    Numbers(Vec<f64>),
    Texts(Vec<ByteArray>),
}

pub(super) fn meaning(column: &ColumnDescriptor) -> Meaning {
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

/// The next `rows` cells of a column.
pub(super) fn read(reader: &mut ColumnReader, meaning: Meaning, rows: usize) -> Result<Cells> {
    use ColumnReader as R;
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
            return values(r, rows, ByteArray::from(""), |x| x).map(Cells::Texts);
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
