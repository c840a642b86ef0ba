//! Rows in memory or in files, and the calls that give them to a model.

use std::path::PathBuf;

use ksgd::{Kind, Missing, Options, Purpose, Roles, Schema, Solver};
use ksgd_data::CellReader;
use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::files::{Files, Reading};
use super::memory::MemoryFrame;
use super::tasks::{Define, Learn, Look, Read, Reader, append_outcomes, appended};
use super::{Notes, Task, kind_named};
use crate::errors::raise;
use crate::model::{Model, Vector};
use crate::{options, statistics};

/// `_core.pyi` lists its methods. Those that read rows also return notes for the user.
#[pyclass(frozen, module = "ksgd._core")]
pub struct Source {
    rows: Rows,
    pub(super) roles: Roles,
    /// The rule for missing values, in the place of the model's.
    missing: Option<Missing>,
}

enum Rows {
    Memory(MemoryFrame),
    Files(Box<Files>),
}

/// The names of the columns that play each part.
#[derive(FromPyObject)]
struct NamedRoles {
    target: Vec<String>,
    weight: Option<String>,
    ignore: Vec<String>,
    #[pyo3(attribute("use"))]
    only: Vec<String>,
    text: Vec<String>,
    numeric: Vec<String>,
    refuses_missing: bool,
}

impl From<NamedRoles> for Roles {
    fn from(NamedRoles { target, weight, ignore, only, text, numeric, .. }: NamedRoles) -> Self {
        Self { target, weight, ignore, only, text, numeric, ..Self::default() }
    }
}

/// A Python function of how much has been read, if there is one.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a, 'py>(Option<&'a Bound<'py, PyAny>>);

impl Progress<'_, '_> {
    pub fn report(self, done: u64) -> PyResult<()> {
        self.0.map_or(Ok(()), |report| report.call1((done,)).map(drop))
    }
}

type Noted<T> = PyResult<(T, Vec<String>)>;

#[pymethods]
impl Source {
    #[staticmethod]
    fn of_frame(
        fields: Vec<(String, String)>,
        is_named: bool,
        is_stream: bool,
        chunks: Py<PyAny>,
        roles: NamedRoles,
    ) -> PyResult<Self> {
        let fields = fields.into_iter().map(|(name, kind)| Ok((name, kind_named(&kind)?)));
        let fields = fields.collect::<PyResult<_>>()?;
        Ok(Self::new(Rows::Memory(MemoryFrame { fields, is_named, is_stream, chunks }), roles))
    }

    #[staticmethod]
    fn of_files(paths: Vec<PathBuf>, reading: Reading, roles: NamedRoles) -> PyResult<Self> {
        let names = roles.target.iter().chain(&roles.weight).chain(&roles.ignore).cloned();
        Ok(Self::new(Rows::Files(Files::new(&paths, reading, names.collect())?.into()), roles))
    }

    /// The fields with these names whose kinds matter to a new model.
    #[staticmethod]
    fn fields_in_use(
        names: Vec<String>,
        parameters: Vec<(String, String)>,
        roles: NamedRoles,
    ) -> PyResult<Vec<usize>> {
        let schema = Schema::new("the frame", names.iter().map(|name| (&**name, Kind::Number)));
        Ok(schema.fields_in_use(&options::parse(&parameters).map_err(raise)?, &roles.into()))
    }

    /// How many bytes the files have, unless one is a pipe.
    fn bytes(&self) -> Option<u64> {
        match &self.rows {
            Rows::Memory(_) => None,
            Rows::Files(files) => files.size(),
        }
    }

    /// A model with these rows' columns. `surveys` lets it read them first.
    fn new_model(
        &self,
        py: Python<'_>,
        parameters: Vec<(String, String)>,
        surveys: bool,
    ) -> PyResult<Model> {
        let (options, mut roles) =
            (options::parse(&parameters).map_err(raise)?, self.roles.clone());
        if surveys {
            let mut look = Look { options: &options, roles: &self.roles, survey: None };
            self.read(py, &options, &mut look, Progress::default())?;
            roles.findings = look.findings();
        }
        let mut define = Define { options: &options, roles: &roles, model: None };
        self.read(py, &options, &mut define, Progress::default())?;
        let model = define.model.ok_or_else(|| PyValueError::new_err("there are no rows"))?;
        Ok(model.into())
    }

    /// One pass. Returns the predictions from before each row was learned, if it `predicts`; notes
    /// on the missing values; and other remarks.
    fn learn<'py>(
        &self,
        model: &Bound<'py, Model>,
        predicts: bool,
        progress: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Vector<'py>, Vec<String>, Vec<String>)> {
        let (py, model) = (model.py(), model.get().shared());
        let predictions = predicts.then(Vec::new);
        let (options, roles) =
            (model.read_attached(py, |model| model.options().clone()), &self.roles);
        let is_stream = matches!(&self.rows, Rows::Memory(frame) if frame.is_stream);
        let look = is_stream.then_some(Look { options: &options, roles, survey: None });
        let mut learn = Learn { model, roles, missing: self.missing, predictions, look };
        let notes = self.read(py, &options, &mut learn, Progress(progress.as_ref()))?;
        if let Some(objection) = learn.look.and_then(|look| look.objection()) {
            return Err(PyValueError::new_err(objection));
        }
        let predictions = PyArray1::from_vec(py, learn.predictions.unwrap_or_default());
        if let Rows::Files(files) = &self.rows {
            model.write_attached(py, |model| files.store_notation(model));
        }
        Ok((predictions, notes.tally.notes(Purpose::Learn), notes.remarks))
    }

    /// Raises what [`learn`](Self::learn) would for a bad value, and changes nothing.
    fn check(&self, model: &Bound<'_, Model>) -> PyResult<()> {
        self.collect(model, Purpose::Learn, &|model, bound, frame, _| {
            model.check_frame(bound, frame)
        })
        .map(drop)
    }

    fn predict<'py>(&self, model: &Bound<'py, Model>, linear: bool) -> Noted<Vector<'py>> {
        self.collect(model, Purpose::Predict, &|model, bound, frame, out| {
            let out = appended(out, frame.rows() * model.targets());
            match linear {
                true => model.predict_frame_linear(bound, frame, out),
                false => model.predict_frame(bound, frame, out),
            }
        })
    }

    fn intervals<'py>(&self, model: &Bound<'py, Model>, level: f64) -> Noted<Vector<'py>> {
        self.collect(model, Purpose::Predict, &|model, bound, frame, out| {
            let intervals = model.predict_frame_intervals(bound, frame, level)?;
            out.extend(statistics::intervals(&intervals));
            Ok(())
        })
    }

    /// For each row that is not skipped: its weight, its targets as the formula makes them, and
    /// its predictions.
    fn outcomes<'py>(&self, model: &Bound<'py, Model>) -> Noted<Vector<'py>> {
        self.collect(model, Purpose::Score, &|model, bound, frame, out| {
            model.read_frame(bound, frame, |batch, _| append_outcomes(model, batch, out))
        })
    }
}

impl Source {
    fn new(rows: Rows, roles: NamedRoles) -> Self {
        Self { rows, missing: roles.refuses_missing.then_some(Missing::Error), roles: roles.into() }
    }

    pub(super) fn read(
        &self,
        py: Python<'_>,
        options: &Options,
        task: &mut dyn Task,
        progress: Progress<'_, '_>,
    ) -> PyResult<Notes> {
        match &self.rows {
            Rows::Memory(frame) => frame.read(py, &CellReader::new(&options.na), task, progress),
            Rows::Files(files) => files.read(py, options, task, progress),
        }
    }

    fn collect<'py>(
        &self,
        model: &Bound<'py, Model>,
        purpose: Purpose,
        read: &Reader<'_>,
    ) -> Noted<Vector<'py>> {
        let (py, model) = (model.py(), model.get().shared());
        let roles = Roles { missing: self.missing, ..self.roles.clone() };
        let mut task = Read { model, roles, purpose, read, out: Vec::new() };
        let options = model.read_attached(py, |model| model.options().clone());
        let notes = self.read(py, &options, &mut task, Progress::default())?;
        Ok((PyArray1::from_vec(py, task.out), notes.tally.notes(purpose)))
    }
}
