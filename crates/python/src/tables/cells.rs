//! The cells of an Arrow array as numbers or as levels, spelled as a file's would be.

use std::hash::Hash;

use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::timestamp_us_to_datetime;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_integer_array};
use arrow_schema::{DataType, TimeUnit};
use foldhash::HashMap;
use ksgd::Frame;
use ksgd_data::{CellReader, level_of_number, normalised};

/// Why a cell cannot be read.
pub struct BadCell {
    pub row: usize,
    pub reason: String,
}

/// Cells as indices into the levels that occur among them.
#[derive(Default)]
pub struct Levels {
    pub codes: Vec<u32>,
    pub levels: Vec<String>,
}

/// Writes each cell as a number: NaN for a null, and seconds for a moment or a duration.
pub fn numbers(array: &ArrayRef, reader: &CellReader, out: &mut [f64]) -> Result<(), BadCell> {
    use DataType as T;
    macro_rules! fill {
        ($Type:ty, $convert:expr) => {{
            let values = array.as_primitive::<$Type>().values();
            out.iter_mut().zip(values).for_each(|(out, &value)| *out = $convert(value));
        }};
    }
    macro_rules! seconds {
        ($unit:expr, $Second:ty, $Milli:ty, $Micro:ty, $Nano:ty) => {
            match $unit {
                TimeUnit::Second => fill!($Second, |x| x as f64),
                TimeUnit::Millisecond => fill!($Milli, |x| x as f64 / 1e3),
                TimeUnit::Microsecond => fill!($Micro, |x| x as f64 / 1e6),
                TimeUnit::Nanosecond => fill!($Nano, |x| x as f64 / 1e9),
            }
        };
    }
    let ten_to = |scale: &i8| 10_f64.powi((*scale).into());
    match array.data_type() {
        T::Null => out.fill(f64::NAN),
        T::Boolean => {
            let flags = array.as_boolean().values();
            out.iter_mut().zip(flags).for_each(|(out, flag)| *out = u8::from(flag).into());
        }
        T::Float64 => fill!(Float64Type, f64::from),
        T::Float32 => fill!(Float32Type, f64::from),
        T::Float16 => fill!(Float16Type, f64::from),
        T::Int8 => fill!(Int8Type, f64::from),
        T::Int16 => fill!(Int16Type, f64::from),
        T::Int32 => fill!(Int32Type, f64::from),
        T::Int64 => fill!(Int64Type, |x| x as f64),
        T::UInt8 => fill!(UInt8Type, f64::from),
        T::UInt16 => fill!(UInt16Type, f64::from),
        T::UInt32 => fill!(UInt32Type, f64::from),
        T::UInt64 => fill!(UInt64Type, |x| x as f64),
        T::Decimal32(_, scale) => fill!(Decimal32Type, |x| f64::from(x) / ten_to(scale)),
        T::Decimal64(_, scale) => fill!(Decimal64Type, |x| x as f64 / ten_to(scale)),
        T::Decimal128(_, scale) => fill!(Decimal128Type, |x| x as f64 / ten_to(scale)),
        T::Decimal256(..) => {
            let decimals = array.as_primitive::<Decimal256Type>();
            for (row, out) in out.iter_mut().enumerate() {
                *out = decimals.value_as_string(row).parse().unwrap_or(f64::NAN);
            }
        }
        T::Date32 => fill!(Date32Type, |days| f64::from(days) * 86_400.0),
        T::Date64 => fill!(Date64Type, |x| x as f64 / 1e3),
        T::Timestamp(unit, _) => seconds!(
            unit,
            TimestampSecondType,
            TimestampMillisecondType,
            TimestampMicrosecondType,
            TimestampNanosecondType
        ),
        T::Duration(unit) => seconds!(
            unit,
            DurationSecondType,
            DurationMillisecondType,
            DurationMicrosecondType,
            DurationNanosecondType
        ),
        T::Time32(unit) | T::Time64(unit) => seconds!(
            unit,
            Time32SecondType,
            Time32MillisecondType,
            Time64MicrosecondType,
            Time64NanosecondType
        ),
        _ => return parse_numbers(array, reader, out),
    }
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        out.iter_mut().zip(nulls).for_each(|(out, is_valid)| {
            *out = if is_valid { *out } else { f64::NAN };
        });
    }
    Ok(())
}

/// The numbers of text or of a dictionary, whose distinct cells are each read once.
fn parse_numbers(array: &ArrayRef, reader: &CellReader, out: &mut [f64]) -> Result<(), BadCell> {
    let Distinct { codes, first_rows } = distinct(array)?;
    let parse = |&row: &usize| {
        let cell = spelling(array, row, false)?;
        reader.number(&cell).map_err(|error| BadCell { row, reason: error.reason })
    };
    let values = first_rows.iter().map(parse).collect::<Result<Vec<f64>, _>>()?;
    out.iter_mut().zip(codes).for_each(|(out, code)| *out = values[code as usize]);
    Ok(())
}

/// The cells as whole numbers, with [`Frame::BLANK`] for a null, if that is what they all are.
pub fn wholes(array: &dyn Array) -> Option<Vec<i64>> {
    fn all<T: Copy>(values: &[T], whole: impl Fn(T) -> Option<i64>) -> Option<Vec<i64>> {
        let mut are_whole = true;
        let convert = |&value: &T| {
            are_whole &= whole(value).is_some();
            whole(value).unwrap_or(0)
        };
        let wholes = values.iter().map(convert).collect();
        are_whole.then_some(wholes)
    }
    let of_float = |value: f64| match value as i64 {
        _ if value.is_nan() => Some(Frame::BLANK),
        whole => {
            ((whole as f64).to_bits() == value.to_bits() && value.abs() < 1e15).then_some(whole)
        }
    };
    let of_integer = |value: i128| i64::try_from(value).ok().filter(|&x| x != Frame::BLANK);
    let mut wholes = downcast_integer_array!(
        array => all(array.values(), |value| of_integer(value.into()))?,
        DataType::Float64 => all(array.as_primitive::<Float64Type>().values(), of_float)?,
        _ => return None,
    );
    if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
        wholes.iter_mut().zip(nulls).for_each(|(whole, is_valid)| {
            *whole = if is_valid { *whole } else { Frame::BLANK };
        });
    }
    Some(wholes)
}

/// Each cell as a level. A null is the empty one, as in a file.
pub fn levels(array: &ArrayRef, are_moments: bool) -> Result<Levels, BadCell> {
    let Distinct { codes, first_rows } = distinct(array)?;
    let levels = first_rows.into_iter().map(|row| spelling(array, row, are_moments));
    Ok(Levels { codes, levels: levels.collect::<Result<_, _>>()? })
}

/// For each cell, which of the distinct ones it is; and where each of those first occurs.
struct Distinct {
    codes: Vec<u32>,
    first_rows: Vec<usize>,
}

impl<Cell: Hash + Eq> FromIterator<Cell> for Distinct {
    fn from_iter<Cells: IntoIterator<Item = Cell>>(cells: Cells) -> Self {
        let (mut known, mut first_rows) = (HashMap::default(), Vec::new());
        let code = |(row, cell)| {
            *known.entry(cell).or_insert_with(|| {
                first_rows.push(row);
                first_rows.len() as u32 - 1
            })
        };
        let codes = cells.into_iter().enumerate().map(code).collect();
        Self { codes, first_rows }
    }
}

impl Distinct {
    /// The keys are below `size`.
    fn of_keys(keys: impl Iterator<Item = usize>, size: usize) -> Self {
        let (mut known, mut first_rows) = (vec![u32::MAX; size], Vec::new());
        let code = |(row, key): (usize, usize)| {
            if known[key] == u32::MAX {
                known[key] = first_rows.len() as u32;
                first_rows.push(row);
            }
            known[key]
        };
        let codes = keys.enumerate().map(code).collect();
        Self { codes, first_rows }
    }
}

fn distinct(array: &dyn Array) -> Result<Distinct, BadCell> {
    use DataType as T;
    Ok(match array.data_type() {
        T::Null => (0..array.len()).map(|_| ()).collect(),
        T::Boolean => array.as_boolean().iter().collect(),
        T::Utf8 => array.as_string::<i32>().iter().collect(),
        T::LargeUtf8 => array.as_string::<i64>().iter().collect(),
        T::Utf8View => array.as_string_view().iter().collect(),
        T::Binary => array.as_binary::<i32>().iter().collect(),
        T::LargeBinary => array.as_binary::<i64>().iter().collect(),
        T::BinaryView => array.as_binary_view().iter().collect(),
        T::Int32 => array.as_primitive::<Int32Type>().iter().collect(),
        T::Dictionary(..) => {
            let (keys, size) =
                (array.as_any_dictionary().keys(), array.as_any_dictionary().values().len());
            downcast_integer_array!(
                keys => match size / 16 < keys.len() {
                    true => Distinct::of_keys(keys.iter().map(|key| key.map_or(size, |x| x as usize)), size + 1),
                    false => distinct(keys)?,
                },
                _ => unreachable!(),
            )
        }
        other => {
            let width = other.primitive_width().ok_or_else(|| BadCell {
                row: 0,
                reason: format!("{other} is neither a number nor text"),
            })?;
            let data = array.to_data();
            let cells = data.buffers()[0][data.offset() * width..].chunks_exact(width);
            let rows = (0..data.len()).zip(cells);
            rows.map(|(row, cell)| data.is_valid(row).then_some(cell)).collect()
        }
    })
}

/// One cell as text.
fn spelling(array: &ArrayRef, row: usize, is_moment: bool) -> Result<String, BadCell> {
    use DataType as T;
    let bytes = match array.data_type() {
        _ if array.is_null(row) => b"",
        T::Utf8 => array.as_string::<i32>().value(row).as_bytes(),
        T::LargeUtf8 => array.as_string::<i64>().value(row).as_bytes(),
        T::Utf8View => array.as_string_view().value(row).as_bytes(),
        T::Binary => array.as_binary::<i32>().value(row),
        T::LargeBinary => array.as_binary::<i64>().value(row),
        T::BinaryView => array.as_binary_view().value(row),
        T::Int64 => return Ok(array.as_primitive::<Int64Type>().value(row).to_string()),
        T::UInt64 => return Ok(array.as_primitive::<UInt64Type>().value(row).to_string()),
        T::Dictionary(..) => {
            let (keys, values) =
                (array.as_any_dictionary().keys(), array.as_any_dictionary().values());
            let key =
                downcast_integer_array!(keys => keys.value(row) as usize, _ => unreachable!());
            return spelling(values, key, is_moment).map_err(|bad| BadCell { row, ..bad });
        }
        _ => {
            let mut number = [0.0];
            numbers(&array.slice(row, 1), &CellReader::default(), &mut number)?;
            return Ok(spell_number(number[0], is_moment));
        }
    };
    normalised(bytes).map_err(|error| BadCell { row, reason: error.reason })
}

fn spell_number(number: f64, is_moment: bool) -> String {
    match timestamp_us_to_datetime((number * 1e6).round() as i64).filter(|_| is_moment) {
        _ if number.is_nan() => String::new(),
        Some(midnight) if number % 86_400.0 == 0.0 => midnight.date().to_string(),
        Some(moment) => moment.to_string(),
        None => level_of_number(number),
    }
}
