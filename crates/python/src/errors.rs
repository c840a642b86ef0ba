//! The library's errors as Python's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ksgd::{Error, Naming, Regression, Solver};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::{PyErr, PyResult, Python};

use crate::options::python_name;

pyo3::create_exception!(ksgd._core, Unsupported, PyValueError, "The method cannot do this.");

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::File { kind, message } => std::io::Error::new(kind, message).into(),
        Error::InvalidOption { name, reason } => {
            PyValueError::new_err(format!("option {}: {reason}", python_name(name)))
        }
        Error::Unsupported { .. } => Unsupported::new_err(error.to_string()),
        other => PyValueError::new_err(other.to_string()),
    }
}

/// [`raise`] for rows that start at row `first` of the user's table.
pub fn raise_in_table(error: Error, model: &Regression, first: usize) -> PyErr {
    let Error::Row { row, column, fault } = error else { return raise(error) };
    let row = first + row + 1;
    let place = match column {
        Some(column) if model.naming() != Naming::Positions && column < model.columns() => {
            format!("row {row} (counting from 1), column {:?}", model.column_name(column))
        }
        Some(column) => format!("row {row}, column {} (counting from 1)", column + 1),
        None => format!("row {row} (counting from 1)"),
    };
    PyValueError::new_err(format!("{place}: {fault}"))
}

/// [`raise`] for the rows of a frame.
pub fn raise_in_frame(error: Error) -> PyErr {
    let Error::Cell { row, column, reason, .. } = error else { return raise(error) };
    let column = column.map(|name| format!(", column {name:?}")).unwrap_or_default();
    PyValueError::new_err(format!("row {} (counting from 1){column}: {reason}", row + 1))
}

/// [`raise`] for a row that came alone.
pub fn raise_in_row(error: Error) -> PyErr {
    match error {
        Error::Row { fault, .. } => PyValueError::new_err(fault.to_string()),
        Error::Cell { column: Some(name), reason, .. } => {
            PyValueError::new_err(format!("column {name:?}: {reason}"))
        }
        Error::Cell { reason, .. } => PyValueError::new_err(reason),
        other => raise(other),
    }
}

/// PyO3 would raise a panic as a `BaseException`, which `except Exception` lets end the program.
#[inline]
pub fn contain<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(PyRuntimeError::new_err("a bug in ksgd, described on standard error; please report it"))
    })
}

/// [`contain`] without the GIL.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> PyResult<T> + Send) -> PyResult<T> {
    py.detach(|| contain(work))
}
