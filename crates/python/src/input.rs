//! Arrays as the library's rows.

use ksgd::faer::MatRef;
use ksgd::{Batch, Element, Rows, SparseRows};
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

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
