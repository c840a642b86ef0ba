//! A fit for each group or each row of a frame.

use ksgd::{
    FitTable, Frame, ModelFrame, Options, Purpose, Regression, Result, Roles, Rolling, Schema,
};
use numpy::PyArray1;
use pyo3::prelude::*;

use super::source::Progress;
use super::{Source, Task};
use crate::errors::{detached, raise};
use crate::model::Vector;
use crate::options;

type Columns<'py> = Vec<(String, Vector<'py>)>;

fn columns(py: Python<'_>, table: FitTable) -> Columns<'_> {
    table.columns.into_iter().map(|(name, values)| (name, PyArray1::from_vec(py, values))).collect()
}

/// The table's columns, the frame's first row of each line's group, and notes.
#[pyfunction]
pub fn by_group<'py>(
    py: Python<'py>,
    source: &Source,
    parameters: Vec<(String, String)>,
    statistics: bool,
) -> PyResult<(Columns<'py>, Vec<usize>, Vec<String>)> {
    let options = options::parse(&parameters).map_err(raise)?;
    let mut task = ByGroup {
        options: &options,
        roles: &source.roles,
        model: None,
        rows: 0,
        first_rows: Vec::new(),
    };
    let read = source.read(py, &options, &mut task, Progress::default())?;
    let model = task.model.expect("a frame is always bound");
    let table = detached(py, || model.group_table(statistics).map_err(raise))?;
    let first_rows = table.groups.iter().map(|&group| task.first_rows[group as usize]).collect();
    let notes = [model.table_notes(), read.tally.notes(Purpose::Learn)].concat();
    Ok((columns(py, table), first_rows, notes))
}

/// The table's columns for a frame of `rows` rows, and notes.
#[pyfunction]
pub fn rolling<'py>(
    py: Python<'py>,
    source: &Source,
    parameters: Vec<(String, String)>,
    statistics: bool,
    rows: usize,
) -> PyResult<(Columns<'py>, Vec<String>)> {
    let options = options::parse(&parameters).map_err(raise)?;
    let mut task = Roll {
        options: &options,
        roles: &source.roles,
        statistics,
        rows,
        rolling: None,
        surveys: true,
    };
    source.read(py, &options, &mut task, Progress::default())?;
    task.surveys = false;
    let read = source.read(py, &options, &mut task, Progress::default())?;
    let mut rolling = task.rolling.expect("a frame is always bound");
    let notes = [rolling.model().table_notes(), read.tally.notes(Purpose::Learn)].concat();
    Ok((columns(py, detached(py, || Ok(rolling.take()))?), notes))
}

struct ByGroup<'a> {
    options: &'a Options,
    roles: &'a Roles,
    model: Option<Regression>,
    rows: usize,
    /// By code; `usize::MAX` for a group that has had none.
    first_rows: Vec<usize>,
}

impl Task for ByGroup<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        let model = Regression::for_schema(self.options.clone(), schema, self.roles)?;
        self.model.insert(model).bind_to_learn(schema, self.roles).map(Some)
    }

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        self.model.as_mut().map_or(Ok(()), |model| model.learn_frame(bound, frame, None))?;
        let mut previous = None;
        for (row, &group) in (self.rows..).zip(bound.groups()) {
            if previous.replace(group) == Some(group) {
                continue;
            }
            if group as usize >= self.first_rows.len() {
                self.first_rows.resize(group as usize + 1, usize::MAX);
            }
            if self.first_rows[group as usize] == usize::MAX {
                self.first_rows[group as usize] = row;
            }
        }
        self.rows += frame.rows();
        Ok(())
    }

    fn wants_whole_chunks(&self) -> bool {
        true
    }
}

struct Roll<'a> {
    options: &'a Options,
    roles: &'a Roles,
    statistics: bool,
    rows: usize,
    rolling: Option<Rolling>,
    /// Whether this reading is the one for the levels.
    surveys: bool,
}

impl Task for Roll<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        let rolling = match &mut self.rolling {
            Some(rolling) => rolling,
            None => {
                let rolling = Rolling::for_schema(self.options.clone(), schema, self.roles)?;
                self.rolling.insert(rolling.with_statistics(self.statistics).without_labels())
            }
        };
        let bound = rolling.bind(schema, self.roles)?;
        if self.surveys {
            return Ok(rolling.needs_survey().then_some(bound));
        }
        rolling.reserve(self.rows).map(|()| Some(bound))
    }

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        match &mut self.rolling {
            Some(rolling) if self.surveys => rolling.survey(bound, frame),
            Some(rolling) => rolling.add(bound, frame),
            None => Ok(()),
        }
    }

    fn wants_whole_chunks(&self) -> bool {
        !self.options.group.is_empty()
    }
}
