//! Arrays and dicts as the library's rows.

use ksgd::faer::MatRef;
use ksgd::{Batch, Element, Key, Naming, Regression, Rows, Solver, SparseRows};
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyFloat, PyString};

use crate::errors::raise;

type Csr<'py> =
    (PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f64>);

/// Some rows of a table, as `_tables.py` prepares them.
pub enum Chunk<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
    Sparse(Csr<'py>),
}

impl<'py> Chunk<'py> {
    pub fn new(chunk: &Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = chunk.cast::<PyArray2<f64>>() {
            Ok(Self::F64(array.try_readonly()?))
        } else if let Ok(array) = chunk.cast::<PyArray2<f32>>() {
            Ok(Self::F32(array.try_readonly()?))
        } else {
            chunk.extract().map(Self::Sparse)
        }
    }

    pub fn batch<'a>(
        &'a self,
        targets: &'a PyReadonlyArray2<'_, f64>,
        weights: Option<&'a PyReadonlyArray1<'_, f64>>,
    ) -> PyResult<Batch<'a>> {
        let mut batch = Batch::new(self.rows()?, targets.as_slice()?);
        batch.weights = weights.map(PyReadonlyArray1::as_slice).transpose()?;
        Ok(batch)
    }

    pub fn entries_per_row(&self) -> usize {
        match self {
            Self::F64(array) => array.shape()[1],
            Self::F32(array) => array.shape()[1],
            Self::Sparse((offsets, _, values)) => values.len() / offsets.len().max(1),
        }
    }

    pub fn rows(&self) -> PyResult<Rows<'_>> {
        match self {
            Self::F64(array) => dense(array),
            Self::F32(array) => dense(array),
            Self::Sparse((offsets, indices, values)) => {
                SparseRows::new(offsets.as_slice()?, indices.as_slice()?, values.as_slice()?)
                    .map(Rows::Sparse)
                    .map_err(raise)
            }
        }
    }
}

fn dense<'a, T: Element + numpy::Element>(
    array: &'a PyReadonlyArray2<'_, T>,
) -> PyResult<Rows<'a>> {
    let shape = array.shape();
    if array.is_c_contiguous() {
        return Ok(MatRef::from_row_major_slice(array.as_slice()?, shape[0], shape[1]).into());
    }
    Ok(crate::strided::matrix(array.as_array()).into())
}

enum OwnedKey {
    Name(PyBackedStr),
    /// A whole number from 0, and its text.
    Id(u64, PyBackedStr),
}

/// A dict's items. Reading them may run Python code, so that happens before the model is locked.
pub struct Entries(Vec<(OwnedKey, f64)>);

impl Entries {
    pub fn new(row: &Bound<'_, PyAny>) -> PyResult<Self> {
        let Ok(row) = row.cast::<PyDict>() else {
            // A row of a pandas frame has items, and is no mapping.
            let items = row.call_method0("items").map_err(|_| {
                let kind = row.get_type();
                PyTypeError::new_err(format!("x must be a dict of features, not {kind}"))
            })?;
            let copy = PyDict::from_sequence(&items)?;
            return Self::new(&copy);
        };
        let mut entries = Vec::with_capacity(row.len());
        for (key, value) in row {
            let number = match value.cast_exact::<PyFloat>() {
                Ok(float) => float.value(),
                Err(_) => value.extract().map_err(|_| {
                    PyTypeError::new_err(format!("feature {key:?} is {value:?}, not a number"))
                })?,
            };
            let key = match key.cast_into::<PyString>() {
                Ok(name) => OwnedKey::Name(name.try_into()?),
                Err(other) => {
                    let other = other.into_inner();
                    let text = other.str()?.try_into()?;
                    match other.extract() {
                        Ok(id) => OwnedKey::Id(id, text),
                        Err(_) => OwnedKey::Name(text),
                    }
                }
            };
            entries.push((key, number));
        }
        Ok(Self(entries))
    }

    /// Keys are names, except that whole numbers address the columns of a model that has none.
    pub fn keyed<'a>(
        &'a self,
        model: &Regression,
    ) -> impl Iterator<Item = (Key<'a>, f64)> + use<'a> {
        let by_number = model.columns() > 0 && model.naming() != Naming::Names;
        self.0.iter().map(move |(key, value)| match key {
            OwnedKey::Id(id, _) if by_number => (Key::Id(*id), *value),
            OwnedKey::Id(_, name) | OwnedKey::Name(name) => (Key::Name(name), *value),
        })
    }
}
