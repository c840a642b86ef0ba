//! Any object's Arrow stream, as batches of columns.

use std::sync::{Mutex, PoisonError};

use arrow_array::RecordBatchReader;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::column::Column;

/// The stream of an object that has `__arrow_c_stream__`. It iterates over batches, each as its
/// number of rows and its columns, which stay in their owner's memory.
#[pyclass(frozen, module = "ksgd._core")]
pub struct ArrowStream {
    schema: SchemaRef,
    reader: Mutex<RecordBatchStreamReader>,
}

#[pymethods]
impl ArrowStream {
    #[new]
    fn new(table: &Bound<'_, PyAny>) -> PyResult<Self> {
        let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        #[allow(unsafe_code)]
        // SAFETY: by Arrow's PyCapsule protocol, a capsule of this name holds a valid stream. It
        // is moved out and marked as released, so the capsule's destructor leaves it alone.
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
        let reader = reader.map_err(raise)?;
        Ok(Self { schema: reader.schema(), reader: reader.into() })
    }

    fn names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// What pandas has noted about the frame that the stream was made from, as JSON.
    fn pandas_note(&self) -> Option<&str> {
        self.schema.metadata().get("pandas").map(String::as_str)
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<(usize, Vec<Column>)>> {
        // The producer may need the GIL on a thread of its own.
        let batch = py.detach(|| self.reader.lock().unwrap_or_else(PoisonError::into_inner).next());
        Ok(batch.transpose().map_err(raise)?.map(|batch| {
            (batch.num_rows(), batch.columns().iter().cloned().map(Column::from).collect())
        }))
    }
}

fn raise(error: ArrowError) -> PyErr {
    PyValueError::new_err(format!("cannot read the Arrow stream: {error}"))
}
