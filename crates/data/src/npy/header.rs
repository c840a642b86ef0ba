//! What the header of a `.npy` file says about its rows.

use std::time::Duration;

use npyz::{DType, Endianness, NpyHeader, TypeChar};

use super::cut_short;
use crate::column::check_width;
use crate::feed::Feed;
use crate::{Error, LONGEST_LINE, Result};

const LONGEST_HEADER: usize = 1 << 20;
const DEEPEST_HEADER: i32 = 5;

/// Converts values that are `stride` bytes apart to every `step`th number.
type Convert = fn(bytes: &[u8], stride: usize, numbers: &mut [f64], step: usize);

#[derive(Clone, Copy)]
pub(super) struct Field {
    /// Where the value is in its row, and its length.
    pub offset: usize,
    pub size: usize,
    pub convert: Option<Convert>,
    /// Reads an integer that a double may not hold.
    pub whole: Option<fn([u8; 8]) -> i128>,
}

/// The header and its length in bytes.
pub(super) fn read_header(feed: &mut Feed, head: &mut Vec<u8>) -> Result<(NpyHeader, usize)> {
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
    let header = NpyHeader::from_reader(&in_utf8(&head[..length])[..]).map_err(|error| {
        let reason = error.to_string();
        let reason = reason.lines().next().unwrap_or_default();
        Error::new(format!("the array's header cannot be read: {}", reason.escape_debug()))
    })?;
    Ok((header, length))
}

/// The header as version 3 has it. The earlier ones are in Latin-1, which the parser does not read.
fn in_utf8(header: &[u8]) -> Vec<u8> {
    let text = match header[6] {
        1 => &header[10..],
        2 => &header[12..],
        _ => return header.to_vec(),
    };
    let text = encoding_rs::mem::decode_latin1(text);
    [b"\x93NUMPY\x03\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

pub(super) struct Description {
    pub rows: u64,
    pub row_bytes: usize,
    /// None, unless the rows are records.
    pub names: Vec<String>,
    pub fields: Vec<Field>,
}

pub(super) fn describe(header: &NpyHeader) -> Result<Description> {
    if header.uses_pickled_array() {
        return Err(Error::new("the array holds pickled Python objects; save it as numbers"));
    }
    let dtype = header.dtype();
    let (rows, mut names, types) = match (&dtype, header.shape()) {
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
        Some(Field { offset: *end - size, size, convert: converter(dtype), whole: whole(dtype) })
    });
    let mut fields: Vec<_> = fields.collect();
    let row_bytes = fields.last().map_or(0, |field| field.offset + field.size);
    // The padding of aligned records is listed as fields without a name.
    let mut is_named = names.iter().map(|name: &String| !name.is_empty());
    fields.retain(|_| is_named.next().unwrap_or(true));
    names.retain(|name| !name.is_empty());
    Ok(Description { rows, row_bytes, names, fields })
}

fn whole(dtype: &DType) -> Option<fn([u8; 8]) -> i128> {
    let DType::Plain(plain) = dtype else { return None };
    Some(match (plain.type_char(), plain.size_field(), plain.endianness() == Endianness::Big) {
        (TypeChar::Int, 8, false) => |x| i64::from_le_bytes(x).into(),
        (TypeChar::Int, 8, true) => |x| i64::from_be_bytes(x).into(),
        (TypeChar::Uint, 8, false) => |x| u64::from_le_bytes(x).into(),
        (TypeChar::Uint, 8, true) => |x| u64::from_be_bytes(x).into(),
        _ => return None,
    })
}

/// Whether the array holds `f64` as this machine stores it.
pub(super) fn is_native(header: &NpyHeader) -> bool {
    matches!(header.dtype(), DType::Plain(plain)
        if (plain.type_char(), plain.size_field()) == (TypeChar::Float, 8)
            && plain.endianness() == Endianness::of_machine())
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
    if stride == N {
        let slots = numbers.chunks_mut(step);
        return slots.zip(bytes.as_chunks().0).for_each(|(x, &y)| x[0] = to_f64(y));
    }
    let values = bytes.chunks(stride).filter_map(<[u8]>::first_chunk);
    numbers.iter_mut().step_by(step).zip(values).for_each(|(x, &y)| *x = to_f64(y));
}
