//! `ksgd._core`: a thin binding of [`ksgd::Regression`]. The conventions of scikit-learn, and the
//! conversion of every kind of table to the few that arrive here, are in the Python source.

mod errors;
mod input;
mod model;
mod pace;
mod statistics;

use ksgd::{Method, OptionKind, Options};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

type OptionLine = (&'static str, Py<PyAny>, String, &'static str);

/// The name, default, kind and help text of every option.
#[pyfunction]
fn options(py: Python<'_>) -> PyResult<Vec<OptionLine>> {
    let defaults = Options::default();
    let line = |option: &ksgd::OptionInfo| {
        let default = option_value(py, option.kind, defaults.get(option.name))?;
        Ok((option.name, default, option.kind.to_string(), option.help))
    };
    Options::TABLE.iter().map(line).collect()
}

/// The name and help text of every method.
#[pyfunction]
fn methods() -> Vec<(&'static str, &'static str)> {
    Method::ALL.iter().map(|method| (method.name(), method.help())).collect()
}

/// An option's text as the value that a user would write.
fn option_value(py: Python<'_>, kind: OptionKind, text: Option<String>) -> PyResult<Py<PyAny>> {
    let Some(text) = text else { return Ok(py.None()) };
    match (kind, text.parse::<u64>(), text.parse::<f64>()) {
        (OptionKind::Flag, ..) => (text == "true").into_py_any(py),
        (OptionKind::Count, Ok(count), _) => count.into_py_any(py),
        (.., Ok(number)) => number.into_py_any(py),
        _ => text.into_py_any(py),
    }
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<model::Model>()?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(methods, module)?)
}
