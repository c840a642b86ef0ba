//! A stretch of one column of a frame, from Arrow or from NumPy.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use ksgd::Kind;
use ksgd_data::CellReader;
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::cells::{self, Levels};
use crate::model::Vector;

/// A text column's kind is told from so many cells, as in a Parquet file.
pub const SAMPLE_ROWS: usize = 10_000;

#[pyclass(frozen, from_py_object, module = "ksgd._core")]
#[derive(Clone)]
pub struct Column {
    pub array: ArrayRef,
    /// `None` for text, whose kind only its cells can tell.
    kind: Option<Kind>,
}

impl From<ArrayRef> for Column {
    fn from(array: ArrayRef) -> Self {
        Self { kind: kind_of(array.data_type()), array }
    }
}

#[pymethods]
impl Column {
    /// Numbers, with NaN for a missing one. They stay in NumPy's memory.
    #[staticmethod]
    fn of_numbers(values: PyReadonlyArray1<'_, f64>) -> PyResult<Self> {
        let array = Arc::new(Float64Array::new(borrowed(&values)?.into(), None));
        Ok(Self { array, kind: Some(Kind::Number) })
    }

    #[staticmethod]
    fn of_wholes(values: PyReadonlyArray1<'_, i64>) -> PyResult<Self> {
        Ok(Self {
            array: Arc::new(Int64Array::new(borrowed(&values)?.into(), None)),
            kind: Some(Kind::Number),
        })
    }

    /// Seconds since 1970, with NaN for a missing moment.
    #[staticmethod]
    fn of_moments(seconds: PyReadonlyArray1<'_, f64>) -> PyResult<Self> {
        Ok(Self { kind: Some(Kind::Timestamp), ..Self::of_numbers(seconds)? })
    }

    /// Text, as indices into `levels`.
    #[staticmethod]
    fn of_text(codes: PyReadonlyArray1<'_, i32>, levels: Vec<String>) -> PyResult<Self> {
        let (codes, levels) = (Int32Array::from(codes.to_vec()?), StringArray::from(levels));
        let array = DictionaryArray::try_new(codes, Arc::new(levels))
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok(Self { array: Arc::new(array), kind: None })
    }

    /// The kind of a column that starts with these stretches, or consists of them if `is_whole`.
    #[staticmethod]
    fn kind(stretches: Vec<Self>, is_whole: bool, na: Vec<String>) -> &'static str {
        let is_null = |stretch: &Self| stretch.array.logical_null_count() == stretch.array.len();
        super::kind_name(match stretches.first().and_then(|first| first.kind) {
            Some(Kind::Unreadable) => Kind::Unreadable,
            Some(_) if is_whole && stretches.iter().all(is_null) => Kind::Empty,
            Some(kind) => kind,
            None => kind_of_text(&stretches, is_whole, &CellReader::new(&na)),
        })
    }

    pub fn slice(&self, start: usize, stop: usize) -> Self {
        let stop = stop.min(self.array.len());
        let start = start.min(stop);
        Self { array: self.array.slice(start, stop - start), kind: self.kind }
    }

    /// The zone in which moments are to be read, if they have one.
    fn time_zone(&self) -> Option<&str> {
        match self.array.data_type() {
            DataType::Timestamp(_, zone) => zone.as_deref(),
            _ => None,
        }
    }

    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        let mut numbers = vec![0.0; self.array.len()];
        cells::numbers(&self.array, &CellReader::default(), &mut numbers)
            .map_err(|bad| PyValueError::new_err(bad.reason))?;
        Ok(PyArray1::from_vec(py, numbers))
    }
}

impl Column {
    /// Whether it is stored as plain numbers, which may be [`wholes`](Self::wholes).
    pub fn may_be_whole(&self) -> bool {
        let stored = self.array.data_type();
        self.kind == Some(Kind::Number) && (stored.is_integer() || *stored == DataType::Float64)
    }

    pub fn wholes(&self) -> Option<Vec<i64>> {
        self.may_be_whole().then(|| cells::wholes(&self.array)).flatten()
    }

    pub fn levels(&self) -> Result<Levels, cells::BadCell> {
        cells::levels(&self.array, self.kind == Some(Kind::Timestamp))
    }
}

/// A copy of a long column would cost more than a small model's fit.
fn borrowed<T: Element>(values: &PyReadonlyArray1<'_, T>) -> PyResult<Buffer> {
    let (slice, owner) = (values.as_slice()?, values.as_any().clone().unbind());
    let (start, owner) = (NonNull::from(slice).cast(), Arc::new(AssertUnwindSafe(owner)));
    #[allow(unsafe_code)]
    // SAFETY: the buffer holds a reference to the array, and NumPy neither frees nor moves the
    // data of an array that is referred to.
    Ok(unsafe { Buffer::from_custom_allocation(start, size_of_val(slice), owner) })
}

fn kind_of(data_type: &DataType) -> Option<Kind> {
    use DataType as T;
    Some(match data_type {
        T::Null => Kind::Empty,
        T::Date32 | T::Date64 | T::Timestamp(..) => Kind::Timestamp,
        T::Boolean | T::Duration(_) | T::Time32(_) | T::Time64(_) => Kind::Number,
        number if number.is_numeric() => Kind::Number,
        // A dictionary of integers, flags or text is a category; of anything else, only a packing.
        T::Dictionary(_, values) => match kind_of(values) {
            Some(Kind::Number) if values.is_integer() || **values == T::Boolean => Kind::Text,
            kind => kind.unwrap_or(Kind::Text),
        },
        T::Utf8 | T::LargeUtf8 | T::Utf8View | T::Binary | T::LargeBinary | T::BinaryView => {
            return None;
        }
        _ => Kind::Unreadable,
    })
}

/// What a file with these cells would be taken to hold.
fn kind_of_text(stretches: &[Column], is_whole: bool, reader: &CellReader) -> Kind {
    let (mut sample, mut rows) = (Vec::new(), 0);
    for stretch in stretches {
        let Ok(levels) = stretch.slice(0, SAMPLE_ROWS - rows).levels() else {
            return Kind::Unreadable;
        };
        rows += levels.codes.len();
        sample.push(levels);
    }
    let cells = sample.iter().flat_map(|x| x.codes.iter().map(|&code| &*x.levels[code as usize]));
    reader.kind(cells, is_whole && rows < SAMPLE_ROWS).into()
}
