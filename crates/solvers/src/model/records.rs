//! Single rows of named numbers and texts.

use std::borrow::Cow;

use faer::MatRef;

use super::Regression;
use crate::design::ModelFrame;
use crate::{Error, Frame, Kind, Missing, Purpose, Result, Roles, Schema, Solver, Text};

/// A cell of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// A number, which is a level if the model has the variable as text.
    Number(f64),
    /// A level, or a date.
    Text(&'a str),
}

type Record<'a> = [(&'a str, Value<'a>)];

impl<'a> Value<'a> {
    fn text(self) -> Cow<'a, str> {
        match self {
            Self::Number(number) if number.is_nan() => "".into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.into(),
        }
    }
}

impl Regression {
    /// [`learn_keyed`](Self::learn_keyed) for a row that may have text, or a model with a formula.
    /// `target` is before any transformation; without one, it is looked for in the record.
    ///
    /// ```
    /// use ksgd::{Options, Regression, Value::Text};
    ///
    /// let mut model = Regression::new(Options::default())?;
    /// model.learn_record(&[("town", Text("Ames"))], Some(200.0), 1.0)?;
    /// model.learn_record(&[("town", Text("Boone"))], Some(100.0), 1.0)?;
    /// assert!((model.predict_record(&[("town", Text("Colo"))])? - 150.0).abs() < 1e-9);
    /// # Ok::<(), ksgd::Error>(())
    /// ```
    ///
    /// # Errors
    /// As that. A formula needs all its variables, and a NaN is refused unless `missing` is set.
    pub fn learn_record(
        &mut self,
        record: &Record<'_>,
        target: Option<f64>,
        weight: f64,
    ) -> Result<f64> {
        let name = self.design.target_variable(0).unwrap_or_default();
        if self.design.is_computed() {
            return self.learn_as_frame(
                record,
                target.map(|y| (name.as_str(), Value::Number(y))),
                weight,
            );
        }
        let listed = record.iter().position(|cell| target.is_none() && cell.0 == name);
        let target = match (target, listed.map(|index| record[index].1)) {
            (Some(target), _) | (_, Some(Value::Number(target))) => target,
            _ => return Err(Error::Columns(format!("the record has no number {name:?}"))),
        };
        self.learn_cells(record, listed, &[target], weight)
    }

    /// [`learn_record`](Self::learn_record) for a binomial model and the label of the row's class,
    /// which is added to the [`classes`](Self::classes) if it is new.
    ///
    /// # Errors
    /// As that, or if the model cannot take the class.
    pub fn learn_labelled(&mut self, record: &Record<'_>, label: &str, weight: f64) -> Result<()> {
        let Some(targets) = self.design.targets_of_class(label) else {
            // A refused row must not leave its class behind.
            let mut wider = self.clone();
            wider.add_class(label)?;
            return wider.learn_labelled(record, label, weight).map(|()| *self = wider);
        };
        if self.design.is_computed() {
            let name = self.design.target_variable(0).unwrap_or_default();
            let number = label.parse().ok().filter(|_| !self.design.has_text_classes());
            let label = number.map_or(Value::Text(label), Value::Number);
            return self.learn_as_frame(record, Some((&name, label)), weight).map(drop);
        }
        self.learn_cells(record, None, &targets, weight).map(drop)
    }

    /// Learns a record, but for its cell `listed`, and returns the first target's prediction.
    fn learn_cells(
        &mut self,
        record: &Record<'_>,
        listed: Option<usize>,
        targets: &[f64],
        weight: f64,
    ) -> Result<f64> {
        let rule = self.options.missing;
        if self.skips(record) || (targets[0].is_nan() && rule.is_some_and(|x| x != Missing::Error))
        {
            self.design.tally.skipped += u64::from(self.progress.pass == 0);
            return Ok(f64::NAN);
        }
        let extent = self.design.extent();
        let is_new_text = |&(name, value): &(&str, Value<'_>)| {
            matches!(value, Value::Text(_))
                && !self.design.is_factor(name)
                && !self.design.passes_over(name)
        };
        let before = record.iter().any(is_new_text).then(|| self.design.clone());
        let (mut entries, mut indicators) = ((Vec::new(), Vec::new()), Vec::new());
        let mut cells = record.iter().enumerate().filter(|&(index, _)| Some(index) != listed);
        let result = cells.try_for_each(|(_, &(name, value))| {
            match value {
                _ if self.design.passes_over(name) && self.column_index(name).is_none() => {}
                Value::Number(number) if !self.design.is_factor(name) => {
                    entries.extend([(self.add_column(name)?, self.filled(number))]);
                }
                _ => {
                    let indicator = self.design.add_indicator(name, &value.text())?;
                    entries.extend([(indicator.column, 1.0)]);
                    indicators.push(indicator);
                }
            }
            Ok(())
        });
        self.is_direct &= self.learned_columns() == self.columns();
        match result.and_then(|()| self.learn_entries(&entries.0, &entries.1, targets, weight)) {
            Ok(prediction) => {
                let counted =
                    indicators.into_iter().filter(|_| weight > 0.0 && self.progress.pass == 0);
                counted.for_each(|indicator| self.design.count_row(indicator));
                Ok(prediction)
            }
            Err(error) => {
                let error = self.name_column_in(error);
                match before.filter(|design| design.columns.len() >= self.learned_columns()) {
                    Some(design) => self.design = design,
                    None => self.design.shrink_to(&extent, self.learned_columns()),
                }
                Err(error)
            }
        }
    }

    /// [`predict_keyed`](Self::predict_keyed) for a row that may have text, or a model with a
    /// formula. A level that the model has never seen counts as the average level.
    ///
    /// # Errors
    /// As that. A formula needs all its variables.
    pub fn predict_record(&self, record: &Record<'_>) -> Result<f64> {
        let mut prediction = [0.0];
        self.predict_record_into(record, &mut prediction).map(|()| prediction[0])
    }

    /// [`predict_record`](Self::predict_record) with a place for each target or class.
    ///
    /// # Errors
    /// As that.
    pub fn predict_record_into(&self, record: &Record<'_>, predictions: &mut [f64]) -> Result<()> {
        if self.design.is_computed() && self.design.is_blank() {
            predictions.fill(0.0);
            return Ok(());
        }
        if self.design.is_computed() {
            let mut bound =
                self.bind(&schema_of(record), &self.record_roles(), Purpose::Predict)?;
            return with_frame(record, &mut bound, |bound, frame| {
                self.predict_frame(bound, frame, predictions)
            });
        }
        if self.skips(record) {
            predictions.fill(f64::NAN);
            return Ok(());
        }
        let mut entries = (Vec::new(), Vec::new());
        for &(name, value) in record {
            match value {
                Value::Number(number) if !self.design.is_factor(name) => {
                    match self.column_index(name) {
                        Some(column) => entries.extend([(column, self.filled(number))]),
                        None => self.design.columns.check_unknown(name.into())?,
                    }
                }
                _ => {
                    self.design.indicate(name, &value.text(), self.learned(), |column, share| {
                        entries.0.push(column);
                        entries.1.push(share);
                    })?
                }
            }
        }
        self.predict_entries(&entries.0, &entries.1, predictions)
            .map_err(|error| self.name_column_in(error))
    }

    /// Whether the option `missing` passes over this record for a number that it lacks.
    fn skips(&self, record: &Record<'_>) -> bool {
        let is_gap = |&(name, value): &(&str, Value<'_>)| {
            matches!(value, Value::Number(number) if number.is_nan())
                && !self.design.is_factor(name)
                && !self.design.passes_over(name)
        };
        self.options.missing == Some(Missing::Skip) && record.iter().any(is_gap)
    }

    fn filled(&self, number: f64) -> f64 {
        if number.is_nan() && self.options.missing == Some(Missing::Zero) { 0.0 } else { number }
    }

    fn learn_as_frame(
        &mut self,
        record: &Record<'_>,
        target: Option<(&str, Value<'_>)>,
        weight: f64,
    ) -> Result<f64> {
        let weight_name = self.design.weight_variable().unwrap_or("(weight)").to_owned();
        let is_weighed = weight != 1.0 || self.design.weight_variable().is_some();
        let labels = target
            .into_iter()
            .chain(is_weighed.then_some((weight_name.as_str(), Value::Number(weight))));
        let features = record.iter().filter(|cell| labels.clone().all(|label| label.0 != cell.0));
        let record: Vec<_> = features.copied().chain(labels.clone()).collect();
        let roles =
            Roles { weight: is_weighed.then(|| weight_name.clone()), ..self.record_roles() };
        let (missing, mut prediction) = (self.options.missing, vec![0.0; self.targets()]);
        let mut bound = self.bind_to_learn(&schema_of(&record), &roles)?;
        self.options.missing = missing;
        with_frame(&record, &mut bound, |bound, frame| {
            self.learn_frame(bound, frame, Some(&mut prediction))
        })?;
        Ok(prediction[0])
    }

    fn record_roles(&self) -> Roles {
        Roles { missing: self.options.missing.or(Some(Missing::Error)), ..Roles::default() }
    }
}

fn schema_of<'a>(record: &Record<'a>) -> Schema<'a> {
    let kind = |value| if let Value::Number(_) = value { Kind::Number } else { Kind::Text };
    Schema::new("the record", record.iter().map(|&(name, value)| (name, kind(value))))
}

/// Calls `take` with the record as a frame of one row.
fn with_frame(
    record: &Record<'_>,
    bound: &mut ModelFrame,
    take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> Result<()>,
) -> Result<()> {
    let number = |&field: &usize| match record[field] {
        (_, Value::Number(number)) => Ok(number),
        (name, Value::Text(text)) => {
            Err(Error::Columns(format!("column {name:?}: {text:?} is not a number")))
        }
    };
    let numbers = bound.numbers().iter().map(number).collect::<Result<Vec<_>>>()?;
    let levels: Vec<_> =
        bound.texts().iter().map(|&field| record[field].1.text().into_owned()).collect();
    let texts: Vec<_> = levels.chunks(1).map(|levels| Text { codes: &[0], levels }).collect();
    take(
        bound,
        &Frame::new(MatRef::from_row_major_slice(&numbers, 1, numbers.len())).with_texts(&texts),
    )
}
