//! One row as a dict.

use ksgd::{Key, Naming, Regression, Solver, Value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyFloat, PyString};

use crate::errors::raise_in_row;

struct Entry {
    name: PyBackedStr,
    /// The key, if it is a whole number from 0.
    id: Option<u64>,
    /// NaN for a value that is missing or text.
    number: f64,
}

/// A dict's items. Reading them may run Python code, so that happens before the model is locked.
pub struct Entries {
    entries: Vec<Entry>,
    /// The values that are text, each with the index of its entry.
    texts: Vec<(usize, PyBackedStr)>,
}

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
        let (mut entries, mut texts) = (Vec::with_capacity(row.len()), Vec::new());
        for (key, value) in row {
            let number = match value.cast_exact::<PyFloat>() {
                Ok(float) => float.value(),
                Err(_) => {
                    if let Ok(text) = value.cast::<PyString>() {
                        texts.push((entries.len(), text.clone().try_into()?));
                    }
                    match value.is_none() || value.is_instance_of::<PyString>() {
                        true => f64::NAN,
                        false => value.extract().map_err(|_| {
                            PyTypeError::new_err(format!(
                                "feature {key:?} is {value:?}, which is neither a number nor text"
                            ))
                        })?,
                    }
                }
            };
            let (name, id) = match key.cast_into::<PyString>() {
                Ok(name) => (name, None),
                Err(other) => {
                    let other = other.into_inner();
                    (other.str()?, other.extract().ok())
                }
            };
            entries.push(Entry { name: name.try_into()?, id, number });
        }
        Ok(Self { entries, texts })
    }

    pub fn learn(&self, model: &mut Regression, target: f64, weight: f64) -> PyResult<()> {
        let learned = match self.are_columns_of(model) {
            true => model.learn_keyed(self.keyed(model), target, weight),
            false => {
                model.learn_record(&self.record(&self.column_numbers(model)), Some(target), weight)
            }
        };
        learned.map(drop).map_err(raise_in_row)
    }

    pub fn predict(&self, model: &Regression) -> PyResult<f64> {
        let prediction = match self.are_columns_of(model) {
            true => model.predict_keyed(self.keyed(model)),
            false => model.predict_record(&self.record(&self.column_numbers(model))),
        };
        prediction.map_err(raise_in_row)
    }

    /// Learns a row of a class, and says whether that class is new.
    pub fn learn_label(&self, model: &mut Regression, label: &str, weight: f64) -> PyResult<bool> {
        let (is_new, numbers) = (model.class_index(label).is_none(), self.column_numbers(model));
        model.learn_labelled(&self.record(&numbers), label, weight).map_err(raise_in_row)?;
        Ok(is_new)
    }

    /// The prediction for each target or class.
    pub fn predict_all(&self, model: &Regression) -> PyResult<Vec<f64>> {
        let (mut predictions, numbers) = (vec![0.0; model.targets()], self.column_numbers(model));
        model
            .predict_record_into(&self.record(&numbers), &mut predictions)
            .map_err(raise_in_row)?;
        Ok(predictions)
    }

    /// Columns without names answer to their numbers from 1, while the keys count them from 0.
    fn column_numbers(&self, model: &Regression) -> Vec<Option<String>> {
        let is_unnamed = is_numbered(model) && model.naming() == Naming::Positions;
        let entries = self.entries.iter().filter(|_| is_unnamed);
        entries.map(|entry| entry.id.map(|id| id.saturating_add(1).to_string())).collect()
    }

    /// Whether the entries need nothing of the model's design.
    fn are_columns_of(&self, model: &Regression) -> bool {
        let is_plain = model.known_fields().len() == 0 && model.options().missing.is_none();
        self.texts.is_empty() && (is_plain || is_numbered(model)) && !model.needs_frames()
    }

    /// Keys are names, except that whole numbers address the columns of a model that has none.
    fn keyed<'a>(&'a self, model: &Regression) -> impl Iterator<Item = (Key<'a>, f64)> + use<'a> {
        let by_number = is_numbered(model);
        self.entries.iter().map(move |entry| match entry.id {
            Some(id) if by_number => (Key::Id(id), entry.number),
            _ => (Key::Name(&entry.name), entry.number),
        })
    }

    fn record<'a>(&'a self, column_numbers: &'a [Option<String>]) -> Vec<(&'a str, Value<'a>)> {
        let mut record: Vec<_> =
            self.entries.iter().map(|entry| (&*entry.name, Value::Number(entry.number))).collect();
        for (cell, number) in record.iter_mut().zip(column_numbers) {
            cell.0 = number.as_deref().unwrap_or(cell.0);
        }
        self.texts.iter().for_each(|(index, text)| record[*index].1 = Value::Text(text));
        record
    }
}

fn is_numbered(model: &Regression) -> bool {
    model.columns() > 0 && model.naming() != Naming::Names
}
