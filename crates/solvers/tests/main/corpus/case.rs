//! What is done with a model of the corpus. Its records were made by the same steps.

use std::ops::Range;

use ksgd::{FullKsgd, Regression, Save, Solver};
use serde_json::{Value, json};

use super::stream::Stream;

/// How many rows a loaded model goes on to learn.
pub const LATER_ROWS: usize = 400;
/// Rows that no model has learned.
const PROBE: Range<usize> = 100_000..100_008;
pub const HELD_OUT: Range<usize> = 100_000..100_200;
/// Names and slopes are recorded for this many columns, and statistics for a quarter as many.
const RECORDED_COLUMNS: usize = 32;

/// A [`Regression`] or a bare solver.
pub trait Model: Solver + Save + Clone {
    fn widen(&mut self, _naming: &str, columns: usize) {
        if columns > self.columns() {
            self.grow(columns).unwrap();
        }
    }

    /// Ends a pass, and says whether another is due.
    fn wants_pass(&mut self) -> bool {
        false
    }

    /// Makes the calls that only this type has, whether or not they succeed.
    fn use_otherwise(&mut self) {
        let _ = self.grow(self.columns() + 1);
    }

    /// What it reports besides its coefficients.
    fn details(&self) -> Value {
        json!({})
    }
}

fn statistics(all: ksgd::Result<Vec<ksgd::Statistics>>) -> Value {
    let Ok(mut all) = all else { return Value::Null };
    all.iter_mut().for_each(|statistics| statistics.terms.truncate(RECORDED_COLUMNS / 4));
    json!(all)
}

impl Model for FullKsgd {
    fn details(&self) -> Value {
        json!({ "statistics": statistics(self.statistics(0.95)) })
    }
}

impl Model for Regression {
    fn widen(&mut self, naming: &str, columns: usize) {
        let new = self.columns()..columns;
        match naming {
            "names" => new.for_each(|j| _ = self.add_column(&*format!("x{j}")).unwrap()),
            "ids" => new.for_each(|j| _ = self.add_column(7 + j as u64 * (1 << 33)).unwrap()),
            _ if new.is_empty() => {}
            _ => self.grow(columns).unwrap(),
        }
    }

    fn wants_pass(&mut self) -> bool {
        self.end_pass().unwrap()
    }

    fn use_otherwise(&mut self) {
        let _ = (self.end_pass(), self.learn_keyed([("new", 1.0)], 1.0, 1.0));
        let _ = self.summary().map(|summary| (summary.to_string(), summary.to_json()));
    }

    fn details(&self) -> Value {
        let names = (0..self.columns().min(RECORDED_COLUMNS)).map(|j| self.column_name(j));
        let error = |target| self.running_error(target).map(|e| json!([e.measured, e.mse, e.mae]));
        json!({
            "naming": format!("{:?}", self.naming()),
            "names": names.collect::<Vec<_>>(),
            "target_names": self.target_names(),
            "note": self.metadata("note"),
            "running_error": (0..self.targets()).map(error).collect::<Vec<_>>(),
            "statistics": statistics(self.statistics(0.95)),
        })
    }
}

/// How a file came about.
#[derive(Clone, Debug)]
pub struct Case {
    pub stream: Stream,
    /// `positions`, `names` or `ids`.
    pub naming: String,
    /// How many rows of the stream it was given.
    pub rows: usize,
    /// How many of them a later pass had come to, if it was saved in one.
    pub repeated: Option<usize>,
}

impl Case {
    /// Learns rows without predicting them, and adds the columns as the stream reaches them.
    pub fn learn(&self, model: &mut impl Model, mut rows: Range<usize>) {
        while !rows.is_empty() {
            let width = self.stream.width(rows.start);
            let end = rows.clone().find(|&row| self.stream.width(row) != width).unwrap_or(rows.end);
            model.widen(&self.naming, width);
            let columns = model.columns();
            self.stream.lend(rows.start..end, columns, |batch| model.learn_batch(batch)).unwrap();
            rows.start = end;
        }
    }

    /// Learns the later rows, or else finishes the passes.
    pub fn go_on(&self, model: &mut impl Model) {
        let Some(repeated) = self.repeated else {
            return self.learn(model, self.rows..self.rows + LATER_ROWS);
        };
        self.learn(model, repeated..self.rows);
        while model.wants_pass() {
            self.learn(model, 0..self.rows);
        }
    }

    /// Merges in a model of the later rows.
    pub fn merge(&self, model: &mut impl Model) -> ksgd::Result<()> {
        let mut other = model.clone();
        other.reset();
        self.learn(&mut other, self.rows..self.rows + LATER_ROWS);
        model.merge(&other)
    }

    pub fn predict(&self, model: &impl Model, rows: Range<usize>) -> Vec<f64> {
        let columns = if model.columns() == 0 { self.stream.columns } else { model.columns() };
        self.stream.lend(rows, columns, |batch| model.predict_batch(batch.rows)).unwrap()
    }

    /// The mean squared error on the held-out rows.
    pub fn loss(&self, model: &impl Model) -> f64 {
        let predictions = self.predict(model, HELD_OUT);
        let targets = self.stream.lend(HELD_OUT, 1, |batch| batch.targets.to_vec());
        let squares = predictions.iter().zip(&targets).map(|(p, y)| (p - y).powi(2));
        squares.sum::<f64>() / targets.len() as f64
    }

    /// All that can be read from a model.
    pub fn readings(&self, model: &impl Model) -> Value {
        let fit = model.coefficients();
        let slopes = |target| &fit.slopes_of(target)[..model.columns().min(RECORDED_COLUMNS)];
        json!({
            "method": model.method().name(),
            "rows": model.rows(),
            "columns": model.columns(),
            "stopped": model.stopped(),
            "predictions": self.predict(model, PROBE),
            "intercepts": fit.intercepts,
            "slopes": (0..model.targets()).map(slopes).collect::<Vec<_>>(),
            "details": model.details(),
        })
    }
}

/// Calls a function that is generic over [`Model`] with the type of this name.
macro_rules! with_type {
    ($name:expr, $function:ident $arguments:tt) => {
        with_type!($name, $function $arguments, Regression FullKsgd ReducedKsgd SparseReducedKsgd
            SketchedKsgd Sgd SparseSgd AdaGrad SparseAdaGrad AdaFull AdaLr RadaGrad RadaVr Sqn Olbfgs)
    };
    ($name:expr, $function:ident $arguments:tt, $($Type:ident)*) => {
        match $name {
            $(stringify!($Type) => $function::<ksgd::$Type> $arguments,)*
            other => panic!("no type is named {other}"),
        }
    };
}
pub(crate) use with_type;

macro_rules! plain_models {
    ($($Type:ident)*) => { $(impl Model for ksgd::$Type {})* };
}
plain_models!(ReducedKsgd SparseReducedKsgd SketchedKsgd Sgd SparseSgd AdaGrad SparseAdaGrad);
plain_models!(AdaFull AdaLr RadaGrad RadaVr Sqn Olbfgs);
