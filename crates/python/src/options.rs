//! The library's table of options, under scikit-learn's names.

use std::collections::BTreeMap;

use ksgd::{Method, OptionInfo, OptionKind, Options};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

/// The library's name, and scikit-learn's.
const RENAMED: [(&str, &str); 2] = [("seed", "random_state"), ("threads", "n_jobs")];

pub fn python_name(name: &str) -> &str {
    RENAMED.iter().find(|names| names.0 == name).map_or(name, |names| names.1)
}

/// The options that these names and texts ask for.
pub fn parse(parameters: &[(String, String)]) -> ksgd::Result<Options> {
    let mut options = Options::default();
    for (name, text) in parameters {
        let renamed = RENAMED.iter().find(|names| names.1 == name);
        options.set(renamed.map_or(name.as_str(), |names| names.0), text)?;
    }
    Ok(options)
}

pub fn values(py: Python<'_>, options: &Options) -> PyResult<BTreeMap<&'static str, Py<PyAny>>> {
    let item = |option: &OptionInfo| Ok((python_name(option.name), value(py, options, option)?));
    Options::TABLE.iter().map(item).collect()
}

type Line = (&'static str, Py<PyAny>, String, &'static str);

/// The name, default, kind and help text of every option.
#[pyfunction]
pub fn options(py: Python<'_>) -> PyResult<Vec<Line>> {
    let line = |option: &OptionInfo| {
        let default = value(py, &Options::default(), option)?;
        Ok((python_name(option.name), default, option.kind.to_string(), option.help))
    };
    Options::TABLE.iter().map(line).collect()
}

/// The name and help text of every method.
#[pyfunction]
pub fn methods() -> Vec<(&'static str, &'static str)> {
    Method::ALL.iter().map(|method| (method.name(), method.help())).collect()
}

/// One of the options, as a user would write it.
fn value(py: Python<'_>, options: &Options, option: &OptionInfo) -> PyResult<Py<PyAny>> {
    let Some(text) = options.get(option.name) else { return Ok(py.None()) };
    match (option.kind, text.parse::<u64>(), text.parse::<f64>()) {
        (OptionKind::Flag, ..) => (text == "true").into_py_any(py),
        (OptionKind::Count, Ok(count), _) => count.into_py_any(py),
        (OptionKind::Text | OptionKind::List, ..) => text.into_py_any(py),
        (.., Ok(number)) => number.into_py_any(py),
        _ => text.into_py_any(py),
    }
}
