//! The native model.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;

use ksgd::{Naming, Regression, Save, Solver};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PyDict};

use crate::entries::Entries;
use crate::errors::{contain, detached, raise, raise_in_table};
use crate::input::Chunk;
use crate::interruptible::in_parts;
use crate::shared::Shared;
use crate::{options, statistics};

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// A summary's text, by the name of its format.
type Forms = BTreeMap<&'static str, String>;

/// A `Regression`. `_core.pyi` lists its methods.
#[pyclass(frozen, module = "ksgd._core")]
pub struct Model(Shared);

impl From<Regression> for Model {
    fn from(model: Regression) -> Self {
        Self(model.into())
    }
}

impl Model {
    pub fn shared(&self) -> &Shared {
        &self.0
    }
}

#[pymethods]
impl Model {
    #[new]
    fn new(parameters: Vec<(String, String)>, targets: Vec<String>) -> PyResult<Self> {
        let parsed = options::parse(&parameters).map_err(raise)?;
        contain(|| Regression::with_targets(parsed, targets).map(Self::from).map_err(raise))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || Regression::load(path).map(Self::from).map_err(raise))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || Regression::from_bytes(bytes).map(Self::from).map_err(raise))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.0.read_detached(py, |model| model.save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.0.read_detached(py, |model| Ok(model.to_bytes()))?))
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.0.copy(py).map(Self)
    }

    fn commit(&self, py: Python<'_>, copy: &Self) -> bool {
        self.0.commit(py, &copy.0)
    }

    fn parameters(&self, py: Python<'_>) -> PyResult<BTreeMap<&'static str, Py<PyAny>>> {
        options::values(py, &self.0.read_attached(py, |model| model.options().clone()))
    }

    fn set_threads(&self, py: Python<'_>, threads: usize) -> PyResult<()> {
        self.0.write_attached(py, |model| model.set_threads(threads)).map_err(raise)
    }

    fn metadata(&self, py: Python<'_>, key: &str) -> Option<String> {
        self.0.read_attached(py, |model| model.metadata(key).map(String::from))
    }

    fn set_metadata(&self, py: Python<'_>, key: &str, value: &str) {
        self.0.write_attached(py, |model| model.set_metadata(key, value));
    }

    fn method(&self, py: Python<'_>) -> &'static str {
        self.0.read_attached(py, |model| model.method().name())
    }

    fn passes(&self, py: Python<'_>) -> usize {
        self.0.read_attached(py, Regression::passes)
    }

    fn rows(&self, py: Python<'_>) -> u64 {
        self.0.read_attached(py, Regression::rows)
    }

    /// The numbers of columns and of targets.
    fn shape(&self, py: Python<'_>) -> (usize, usize) {
        self.0.read_attached(py, |model| (model.columns(), model.targets()))
    }

    fn has_ids(&self, py: Python<'_>) -> bool {
        self.0.read_attached(py, |model| model.naming() == Naming::Ids)
    }

    /// Whether a table has just the model's columns. Any will do for one with sparse ids.
    fn takes(&self, py: Python<'_>, columns: usize, names: Option<Vec<PyBackedStr>>) -> bool {
        self.0.read_attached(py, |model| match (model.naming(), &names) {
            (Naming::Ids, _) => true,
            _ if columns != model.columns() => false,
            (Naming::Names, Some(names)) => {
                names.iter().enumerate().all(|(column, name)| model.column_name(column) == **name)
            }
            (naming, names) => naming == Naming::Positions && names.is_none(),
        })
    }

    /// Whether it has a formula or the like, or has learned from a table.
    fn has_design(&self, py: Python<'_>) -> bool {
        self.needs_frames(py) || self.knows_fields(py)
    }

    fn needs_frames(&self, py: Python<'_>) -> bool {
        self.0.read_attached(py, Regression::needs_frames)
    }

    fn knows_fields(&self, py: Python<'_>) -> bool {
        self.0.read_attached(py, |model| {
            model.known_fields().len() > 0 && model.naming() != Naming::Ids
        })
    }

    /// Whether the tables that it has learned from had all these fields.
    fn knows(&self, py: Python<'_>, fields: Vec<PyBackedStr>) -> bool {
        self.0.read_attached(py, |model| {
            let known: HashSet<_> = model.known_fields().map(String::as_str).collect();
            fields.iter().all(|field| known.contains(&**field))
        })
    }

    fn variables(&self, py: Python<'_>) -> Vec<String> {
        self.0.read_attached(py, Regression::variables)
    }

    fn target_variables(&self, py: Python<'_>) -> Vec<String> {
        self.0.read_attached(py, Regression::target_variables)
    }

    fn weight_variable(&self, py: Python<'_>) -> Option<String> {
        self.0.read_attached(py, |model| model.weight_variable().map(String::from))
    }

    fn design_notes(&self, py: Python<'_>) -> Vec<String> {
        self.0.read_attached(py, Regression::design_notes)
    }

    fn convergence_notes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.0.read_detached(py, statistics::convergence_notes)
    }

    fn term_names(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.0.read_detached(py, |model| match model.needs_frames() {
            true => Ok(model.summary()?.columns),
            false => Ok((0..model.columns()).map(|x| model.column_name(x).into()).collect()),
        })
    }

    fn column_names(&self, py: Python<'_>) -> Option<Vec<String>> {
        self.0.read_attached(py, |model| {
            let names = (0..model.columns()).map(|column| model.column_name(column).into_owned());
            (model.naming() != Naming::Positions).then(|| names.collect())
        })
    }

    fn target_names(&self, py: Python<'_>) -> Vec<String> {
        self.0.read_attached(py, |model| model.target_names().to_vec())
    }

    fn add_columns(&self, py: Python<'_>, names: Vec<String>) -> PyResult<()> {
        self.0.write_attached(py, |model| model.add_columns(names)).map_err(raise)
    }

    fn grow(&self, py: Python<'_>, columns: usize) -> PyResult<()> {
        self.0.write_attached(py, |model| model.grow(columns)).map_err(raise)
    }

    /// The column of each sparse id; -1 for a new one, unless it is to be added.
    fn columns_of<'py>(
        &self,
        py: Python<'py>,
        ids: PyReadonlyArray1<'py, u64>,
        add: bool,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let ids = ids.as_slice()?;
        let columns: ksgd::Result<Vec<i64>> = self.0.write_attached(py, |model| {
            let column = |&id: &u64| match add {
                true => model.add_column(id).map(i64::from),
                false => Ok(model.id_index(id).map_or(-1, i64::from)),
            };
            ids.iter().map(column).collect()
        });
        Ok(PyArray1::from_vec(py, columns.map_err(raise)?))
    }

    /// Raises what [`learn`](Self::learn) would for a bad value, and changes nothing.
    fn check(
        &self,
        chunk: &Bound<'_, PyAny>,
        targets: PyReadonlyArray2<'_, f64>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        first: usize,
    ) -> PyResult<()> {
        let (py, chunk) = (chunk.py(), Chunk::new(chunk)?);
        let batch = chunk.batch(&targets, weights.as_ref())?;
        detached(py, || {
            self.0.read(|model| model.check(batch).map_err(|e| raise_in_table(e, model, first)))
        })
    }

    /// Learns a chunk that starts at row `first` of the user's table. `path` receives, for each
    /// row and target, the intercept and then the slopes from after that row.
    #[pyo3(signature = (chunk, targets, weights, first, predictions=None, path=None))]
    fn learn(
        &self,
        chunk: &Bound<'_, PyAny>,
        targets: PyReadonlyArray2<'_, f64>,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        first: usize,
        mut predictions: Option<PyReadwriteArray2<'_, f64>>,
        mut path: Option<PyReadwriteArray2<'_, f64>>,
    ) -> PyResult<()> {
        let (py, chunk) = (chunk.py(), Chunk::new(chunk)?);
        let batch = chunk.batch(&targets, weights.as_ref())?;
        let mut predictions = predictions.as_mut().map(|out| out.as_slice_mut()).transpose()?;
        let mut path = path.as_mut().map(|out| out.as_slice_mut()).transpose()?;
        let (rows, entries) = (batch.rows.len(), chunk.entries_per_row());
        let part_rows = self.0.read_attached(py, |model| match path {
            None => model.rows_per_call(entries, predictions.is_some()),
            // Each row's coefficients may take a new solution.
            Some(_) => model.rows_per_call(entries, true) / (model.columns() + 1) + 1,
        });
        in_parts(py, rows, part_rows, |part| {
            let (start, batch) = (first + part.start, batch.slice(part.clone()));
            let predictions = predictions.as_deref_mut().map(|all| rows_of(all, rows, &part));
            let path = path.as_deref_mut().map(|all| rows_of(all, rows, &part));
            self.0.write(|model| {
                match (predictions, path) {
                    (Some(predictions), Some(path)) => model.learn_path(batch, predictions, path),
                    (predictions, _) => model.learn_into(batch, predictions),
                }
                .map_err(|error| raise_in_table(error, model, start))
            })
        })
    }

    fn begin_fit(&self, py: Python<'_>) {
        self.0.write_attached(py, Regression::begin_fit);
    }

    fn cache_rows(&self, py: Python<'_>) {
        self.0.write_attached(py, Regression::cache_rows);
    }

    fn replay(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.write_detached(py, Regression::replay)
    }

    fn end_pass(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.write_detached(py, Regression::end_pass)
    }

    fn predict(
        &self,
        chunk: &Bound<'_, PyAny>,
        first: usize,
        mut predictions: PyReadwriteArray2<'_, f64>,
        linear: bool,
    ) -> PyResult<()> {
        let (py, chunk) = (chunk.py(), Chunk::new(chunk)?);
        let (rows, predictions) = (chunk.rows()?, predictions.as_slice_mut()?);
        detached(py, || {
            self.0.read(|model| {
                match linear {
                    true => model.predict_linear_into(rows, predictions),
                    false => model.predict_into(rows, predictions),
                }
                .map_err(|e| raise_in_table(e, model, first))
            })
        })
    }

    fn learn_one(&self, x: &Bound<'_, PyAny>, y: f64, w: f64) -> PyResult<()> {
        contain(|| {
            let entries = Entries::new(x)?;
            self.0.write_attached(x.py(), |model| {
                check_one_target(model)?;
                entries.learn(model, y, w)
            })
        })
    }

    fn predict_one(&self, x: &Bound<'_, PyAny>) -> PyResult<f64> {
        contain(|| {
            let entries = Entries::new(x)?;
            self.0.read_attached(x.py(), |model| {
                check_one_target(model)?;
                entries.predict(model)
            })
        })
    }

    fn learn_label(&self, x: &Bound<'_, PyAny>, label: &str, w: f64) -> PyResult<bool> {
        contain(|| {
            let entries = Entries::new(x)?;
            self.0.write_attached(x.py(), |model| entries.learn_label(model, label, w))
        })
    }

    fn predict_record(&self, x: &Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
        contain(|| {
            let entries = Entries::new(x)?;
            self.0.read_attached(x.py(), |model| entries.predict_all(model))
        })
    }

    fn classes(&self, py: Python<'_>) -> Option<Vec<String>> {
        self.0.read_attached(py, Regression::classes)
    }

    fn class_index(&self, py: Python<'_>, label: &str) -> Option<usize> {
        self.0.read_attached(py, |model| model.class_index(label))
    }

    /// The intercepts and the slopes, as the summary has them.
    fn coefficients<'py>(&self, py: Python<'py>) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let (intercepts, slopes) = self.0.read_detached(py, statistics::coefficients)?;
        Ok((PyArray1::from_vec(py, intercepts), PyArray1::from_vec(py, slopes)))
    }

    /// The summary in each written form, and the fields of each target.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<(Forms, Vec<Bound<'py, PyDict>>)> {
        let summary = self.0.read_detached(py, Regression::summary)?;
        let targets = summary.targets.iter().map(|target| statistics::target(py, &summary, target));
        let forms = [
            ("text", summary.to_string()),
            ("json", summary.to_json()),
            ("csv", summary.to_csv()),
            ("markdown", summary.to_markdown()),
            ("latex", summary.to_latex()),
        ];
        Ok((forms.into(), targets.collect::<PyResult<_>>()?))
    }

    fn alphas<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        let tables = self.0.read_detached(py, |model| model.statistics(0.95))?;
        Ok(PyArray1::from_iter(py, tables.iter().map(|table| table.alpha)))
    }

    /// A row for each point: its penalty, error, standard error, degrees of freedom, intercept and slopes.
    fn penalty_path<'py>(
        &self,
        py: Python<'py>,
        target: usize,
        alphas: Option<Vec<f64>>,
    ) -> PyResult<Vector<'py>> {
        let path =
            self.0.read_detached(py, |model| model.penalty_path(target, alphas.as_deref()))?;
        let rows = path.points.into_iter().flat_map(|point| {
            let [error, std_error] =
                [point.cv_error, point.cv_std_error].map(|x| x.unwrap_or(f64::NAN));
            [point.alpha, error, std_error, point.degrees_of_freedom, point.intercept]
                .into_iter()
                .chain(point.slopes)
        });
        Ok(PyArray1::from_iter(py, rows))
    }

    fn statistics<'py>(&self, py: Python<'py>, level: f64) -> PyResult<Vector<'py>> {
        let figures = self.0.read_detached(py, |model| statistics::slopes(model, level))?;
        Ok(PyArray1::from_vec(py, figures))
    }

    /// The matrix's size, and its entries.
    fn covariance<'py>(&self, py: Python<'py>, target: usize) -> PyResult<(usize, Vector<'py>)> {
        let matrix = self.0.read_detached(py, |model| model.covariance(target))?.matrix;
        let entries = matrix.col_iter().flat_map(|column| column.iter().copied());
        Ok((matrix.nrows(), PyArray1::from_iter(py, entries)))
    }

    /// The fields of the Python class `WaldTest`.
    fn wald_test(
        &self,
        py: Python<'_>,
        target: usize,
        terms: Vec<String>,
    ) -> PyResult<(f64, usize, f64, f64)> {
        let test = self.0.read_detached(py, |model| model.wald_test(target, &terms))?;
        Ok((test.f_statistic, test.numerator_df, test.denominator_df, test.p_value))
    }

    fn effects(&self, py: Python<'_>, target: usize) -> PyResult<Vec<(String, f64)>> {
        self.0.read_detached(py, |model| model.effects(target))
    }

    fn intervals<'py>(
        &self,
        chunk: &Bound<'py, PyAny>,
        first: usize,
        level: f64,
    ) -> PyResult<Vector<'py>> {
        let (py, chunk) = (chunk.py(), Chunk::new(chunk)?);
        let rows = chunk.rows()?;
        let intervals = detached(py, || {
            self.0.read(|model| {
                model.predict_intervals(rows, level).map_err(|e| raise_in_table(e, model, first))
            })
        })?;
        Ok(PyArray1::from_vec(py, statistics::intervals(&intervals)))
    }

    fn stopped(&self, py: Python<'_>) -> bool {
        self.0.read_attached(py, Regression::stopped)
    }

    /// Each target's running mean squared error; NaN where no row was measured.
    fn running_mse(&self, py: Python<'_>) -> Vec<f64> {
        self.0.read_attached(py, |model| {
            let errors = (0..model.targets()).map(|target| model.running_error(target));
            errors.map(|error| error.map_or(f64::NAN, |error| error.mse)).collect()
        })
    }

    fn merge(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        // Holding both locks could deadlock, and `other` may be this model.
        let other = other.0.read_detached(py, |other| Ok(other.clone()))?;
        self.0.write_detached(py, |model| model.merge(&other))
    }

    /// Dask places and spills results by their size.
    fn __sizeof__(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.read_detached(py, |model| Ok(model.to_bytes().len()))
    }

    fn __deepcopy__(&self, memo: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.copy(memo.py())
    }

    fn __reduce__<'py>(
        this: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((this.get_type().getattr("from_bytes")?, (this.get().to_bytes(this.py())?,)))
    }
}

fn check_one_target(model: &Regression) -> PyResult<()> {
    match model.targets() {
        1 => Ok(()),
        count => Err(PyValueError::new_err(format!(
            "learn_one and predict_one are for one target, and this model has {count}"
        ))),
    }
}

/// The `part` of a matrix of `rows` rows.
fn rows_of<'a>(matrix: &'a mut [f64], rows: usize, part: &Range<usize>) -> &'a mut [f64] {
    let width = matrix.len() / rows;
    &mut matrix[part.start * width..part.end * width]
}
