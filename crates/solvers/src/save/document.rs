//! The body of a file: a JSON header, and the arrays that it names.

use std::borrow::Cow;
use std::cell::Cell;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::numeric::aligned::ask_for_huge_pages;
use crate::{Error, Result};

/// A type of number that an array can hold.
pub(crate) trait Number: bytemuck::Pod {
    /// NumPy's name for it.
    const DTYPE: &str;

    fn is_finite(self) -> bool {
        true
    }
}

macro_rules! numbers {
    ($($T:ty: $dtype:literal $(, $check:ident)?;)*) => {$(
        impl Number for $T {
            const DTYPE: &str = $dtype;
            $(fn $check(self) -> bool {
                <$T>::$check(self)
            })?
        }
    )*};
}
numbers! { f64: "<f8", is_finite; f32: "<f4", is_finite; u64: "<u8"; u32: "<u4"; u8: "|u1"; }

/// Each array starts at a multiple of this many bytes into the data.
const ALIGNMENT: usize = 8;
/// The data may be read this many times over. Arrays that overlap could otherwise multiply it.
const MOST_COPIES: usize = 4;
/// An array that is empty along one axis can claim any length along another. This is allowed.
const LONGEST_EMPTY_AXIS: usize = 1 << 17;

#[derive(Debug)]
pub(crate) struct Document<'a> {
    header: Map<String, Value>,
    data: Cow<'a, [u8]>,
    /// How many bytes of arrays have been read.
    copied: Cell<usize>,
}

impl<'a> Document<'a> {
    pub fn write(fill: impl FnOnce(&mut Writer<'_>)) -> Self {
        let mut data = Vec::new();
        let mut writer = Writer { object: Map::new(), data: &mut data };
        fill(&mut writer);
        Self { header: writer.object, data: data.into(), copied: Cell::new(0) }
    }

    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let parts = body.split_first_chunk().and_then(|(&length, rest)| {
            rest.split_at_checked(usize::try_from(u64::from_le_bytes(length)).ok()?)
        });
        let (header, data) = parts.ok_or_else(|| invalid("header"))?;
        let header = serde_json::from_slice(header).map_err(|_| invalid("header"))?;
        Ok(Self { header, data: data.into(), copied: Cell::new(0) })
    }

    /// The start of a `file` and then the body, in the memory of the arrays.
    pub fn after(self, mut file: Vec<u8>) -> Vec<u8> {
        let mut header = serde_json::to_vec(&self.header).expect("JSON with text for keys");
        let start = file.len() + size_of::<u64>();
        header.resize((start + header.len()).next_multiple_of(ALIGNMENT) - start, b' ');
        file.extend((header.len() as u64).to_le_bytes());
        file.extend(header);
        let mut whole = self.data.into_owned();
        whole.splice(..0, file);
        whole
    }

    pub fn root(&self) -> Reader<'_> {
        Reader { object: &self.header, data: &self.data, copied: &self.copied }
    }
}

/// Fills one object of the header.
pub(crate) struct Writer<'a> {
    object: Map<String, Value>,
    data: &'a mut Vec<u8>,
}

impl Writer<'_> {
    /// JSON has no infinity or NaN, so a number here must be finite.
    pub fn value(&mut self, name: &str, value: impl Serialize) {
        self.object.insert(name.into(), serde_json::to_value(value).expect("text for keys"));
    }

    pub fn array<T: Number>(&mut self, name: &str, shape: &[usize], numbers: &[T]) {
        self.rows(name, shape, [numbers]);
    }

    /// An array that is these pieces, one after another.
    pub fn rows<T: Number>(
        &mut self,
        name: &str,
        shape: &[usize],
        rows: impl IntoIterator<Item = impl AsRef<[T]>>,
    ) {
        let offset = self.data.len().next_multiple_of(ALIGNMENT);
        let length = shape.iter().product::<usize>() * size_of::<T>();
        self.data.resize(offset, 0);
        if length > self.data.capacity() - offset {
            // More arrays of this size will follow, and room that is never touched costs nothing.
            let _ = self.data.try_reserve(length.saturating_mul(8));
            self.data.reserve(length);
            ask_for_huge_pages(self.data);
        }
        rows.into_iter().for_each(|row| self.data.extend(bytemuck::cast_slice(row.as_ref())));
        assert_eq!(self.data.len() - offset, length, "array {name} does not have its shape");
        swap_if_big_endian::<T>(&mut self.data[offset..]);
        self.value(name, json!({"dtype": T::DTYPE, "shape": shape, "offset": offset}));
    }

    /// Writes an inner object, and returns what `fill` does.
    pub fn section<R>(&mut self, name: &str, fill: impl FnOnce(&mut Writer<'_>) -> R) -> R {
        let mut inner = Writer { object: Map::new(), data: self.data };
        let result = fill(&mut inner);
        self.object.insert(name.into(), inner.object.into());
        result
    }
}

/// Reads one object of the header. Whatever is absent or of the wrong kind is an error.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    object: &'a Map<String, Value>,
    data: &'a [u8],
    copied: &'a Cell<usize>,
}

impl<'a> Reader<'a> {
    pub fn has(self, name: &str) -> bool {
        self.object.get(name).is_some_and(|value| !value.is_null())
    }

    /// An absent value reads as `null`, so that an `Option` may be left out.
    pub fn value<T: Deserialize<'a>>(self, name: &str) -> Result<T> {
        T::deserialize(self.object.get(name).unwrap_or(&Value::Null)).map_err(|_| invalid(name))
    }

    pub fn section(self, name: &str) -> Result<Self> {
        let object = self.object.get(name).and_then(Value::as_object);
        Ok(Self { object: object.ok_or_else(|| invalid(name))?, ..self })
    }

    /// The shape that an array claims. No axis is out of proportion to the file, but their product
    /// is not to be trusted until the array has been read.
    pub fn shape<const N: usize>(self, name: &str) -> Result<[usize; N]> {
        let shape = self.section(name)?.value::<Vec<usize>>("shape").ok();
        let longest = self.data.len().max(LONGEST_EMPTY_AXIS);
        let shape = shape.filter(|shape| shape.iter().all(|&length| length <= longest));
        shape.and_then(|shape| shape.try_into().ok()).ok_or_else(|| invalid(name))
    }

    /// An array of just this type and shape, whose numbers are all finite.
    pub fn array<T: Number>(self, name: &str, shape: &[usize]) -> Result<Vec<T>> {
        let array = self.section(name)?;
        let read = || {
            let is_expected = array.value::<&str>("dtype").ok()? == T::DTYPE
                && array.value::<Vec<usize>>("shape").ok()? == shape;
            let length = shape.iter().try_fold(size_of::<T>(), |all, &n| all.checked_mul(n))?;
            let bytes = self.data.get(array.value::<usize>("offset").ok()?..)?.get(..length)?;
            self.copied.set(self.copied.get() + length);
            if !is_expected || self.copied.get() > MOST_COPIES * self.data.len() {
                return None;
            }
            let mut numbers = vec![T::zeroed(); length / size_of::<T>()];
            let out = bytemuck::cast_slice_mut(&mut numbers);
            out.copy_from_slice(bytes);
            swap_if_big_endian::<T>(out);
            // With no early exit, this loop is vectorised.
            let is_finite = numbers.iter().fold(true, |all, x| all & x.is_finite());
            is_finite.then_some(numbers)
        };
        read().ok_or_else(|| invalid(name))
    }

    /// An array of numbers that cannot be negative, such as weights or sums of squares.
    pub fn sizes(self, name: &str, shape: &[usize]) -> Result<Vec<f64>> {
        let sizes = self.array::<f64>(name, shape)?;
        if sizes.iter().all(|&size| size >= 0.0) { Ok(sizes) } else { Err(invalid(name)) }
    }

    /// A count that is far from overflowing.
    pub fn count(self, name: &str) -> Result<u64> {
        Some(self.value(name)?).filter(|&count| count < 1 << 60).ok_or_else(|| invalid(name))
    }
}

fn swap_if_big_endian<T>(bytes: &mut [u8]) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
}

fn invalid(name: &str) -> Error {
    Error::BadModel(format!("the model file is damaged: its {name} is missing or not valid"))
}
