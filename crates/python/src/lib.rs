//! `ksgd._core`: a thin binding of [`ksgd::Regression`]. The conventions of scikit-learn, and the
//! conversion of every kind of table to the few that arrive here, are in the Python source.

mod entries;
mod errors;
mod input;
mod interruptible;
mod model;
mod options;
mod shared;
mod statistics;
mod strided;
mod tables;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Unsupported", module.py().get_type::<errors::Unsupported>())?;
    module.add_class::<model::Model>()?;
    module.add_class::<tables::ArrowStream>()?;
    module.add_class::<tables::Column>()?;
    module.add_class::<tables::Source>()?;
    module.add("SAMPLE_ROWS", tables::SAMPLE_ROWS)?;
    module.add_function(wrap_pyfunction!(tables::groups::by_group, module)?)?;
    module.add_function(wrap_pyfunction!(tables::groups::rolling, module)?)?;
    module.add_function(wrap_pyfunction!(options::options, module)?)?;
    module.add_function(wrap_pyfunction!(options::methods, module)?)
}
