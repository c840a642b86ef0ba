//! Fits each line of JSON on standard input through the library's public interface, and answers
//! with a line. The crossing tests hold the answers to the same reference as Python's.

use std::io::{BufRead, stdin};
use std::ops::Range;

use anyhow::{Result, ensure};
use ksgd::faer::MatRef;
use ksgd::{
    Batch, Frame, Kind, ModelFrame, Options, Purpose, Regression, Roles, Rows, Save, Schema,
    Solver, SparseRows, Text,
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    options: Vec<(String, String)>,
    targets: Vec<String>,
    route: Option<String>,
    /// The rows to learn, in one part or two.
    parts: Vec<Range<usize>>,
    input: Input,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    Matrix(Matrix),
    Table(Table),
}

#[derive(Deserialize)]
struct Matrix {
    columns: usize,
    values: Vec<f64>,
    /// The row offsets and column indices, if the rows are sparse.
    pattern: Option<(Vec<usize>, Vec<u32>)>,
    targets: Vec<f64>,
    weights: Option<Vec<f64>>,
    keys: Vec<u32>,
    times: Option<Vec<f64>>,
}

#[derive(Deserialize)]
struct Table {
    fields: Vec<Field>,
    weight: Option<String>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    is_date: bool,
    numbers: Vec<Option<f64>>,
    codes: Vec<u32>,
    levels: Vec<String>,
}

impl Matrix {
    fn batch(&self) -> Result<Batch<'_>> {
        let rows = match &self.pattern {
            Some((offsets, indices)) => SparseRows::new(offsets, indices, &self.values)?.into(),
            None => Rows::dense(&self.values, self.columns)?,
        };
        let batch = Batch::new(rows, &self.targets).in_groups(&self.keys);
        let batch = self.weights.as_ref().map_or(batch, |weights| batch.weighted(weights));
        Ok(self.times.as_ref().map_or(batch, |times| batch.at_times(times)))
    }
}

impl Table {
    fn schema(&self) -> Schema<'_> {
        let kind = |field: &Field| match field.levels.is_empty() {
            true if field.is_date => Kind::Timestamp,
            true => Kind::Number,
            false => Kind::Text,
        };
        Schema::new("the table", self.fields.iter().map(|field| (&*field.name, kind(field))))
    }

    fn with_frame(
        &self,
        mut bound: ModelFrame,
        rows: Range<usize>,
        take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> ksgd::Result<()>,
    ) -> Result<()> {
        let numbers = bound.numbers().iter().flat_map(|&j| &self.fields[j].numbers[rows.clone()]);
        let numbers: Vec<_> = numbers.map(|number| number.unwrap_or(f64::NAN)).collect();
        let numbers = MatRef::from_column_major_slice(&numbers, rows.len(), bound.numbers().len());
        let texts = bound.texts().iter().map(|&j| &self.fields[j]);
        let texts: Vec<_> =
            texts.map(|x| Text { codes: &x.codes[rows.clone()], levels: &x.levels }).collect();
        Ok(take(&mut bound, &Frame::new(numbers).with_texts(&texts))?)
    }
}

impl Request {
    fn roles(&self, table: &Table) -> Roles {
        let has_formula = self.options.iter().any(|option| option.0 == "formula");
        let target = if has_formula { Vec::new() } else { self.targets.clone() };
        Roles { target, weight: table.weight.clone(), ..Roles::default() }
    }

    fn build(&self) -> Result<Regression> {
        let mut options = Options::default();
        self.options.iter().try_for_each(|(name, text)| options.set(name, text))?;
        Ok(match &self.input {
            Input::Matrix(matrix) => {
                let mut model = Regression::with_targets(options, &self.targets)?;
                model.grow(matrix.columns).map(|()| model)?
            }
            Input::Table(table) => {
                Regression::for_schema(options, &table.schema(), &self.roles(table))?
            }
        })
    }

    fn learn(&self, model: &mut Regression, rows: &Range<usize>) -> Result<()> {
        match &self.input {
            Input::Matrix(matrix) => Ok(model.learn_batch(matrix.batch()?.slice(rows.clone()))?),
            Input::Table(table) => {
                let bound = model.bind_to_learn(&table.schema(), &self.roles(table))?;
                table.with_frame(bound, rows.clone(), |x, frame| model.learn_frame(x, frame, None))
            }
        }
    }

    fn fit(&self, mut model: Regression, rows: &Range<usize>) -> Result<Regression> {
        model.begin_fit();
        self.learn(&mut model, rows)?;
        while model.end_pass()? {
            self.learn(&mut model, rows)?;
        }
        Ok(model)
    }

    fn answer(&self) -> Result<Value> {
        let (mut model, parts) = (self.build()?, &self.parts);
        match self.route.as_deref() {
            Some("stream") => {
                parts.iter().try_for_each(|rows| self.learn(&mut model, rows))?;
                ensure!(!model.end_pass()?, "it asks for passes, which only fit can make");
            }
            Some("resume") => {
                let bytes = self.fit(model, &parts[0])?.to_bytes();
                model = self.fit(Regression::from_bytes(&bytes)?, &parts[1])?;
            }
            Some("merge") => {
                model = self.fit(model, &parts[0])?;
                model.merge(&self.fit(self.build()?, &parts[1])?)?;
            }
            _ => model = self.fit(model, &parts[0])?,
        }
        let rows = parts[parts.len() - 1].end;
        let mut predictions = vec![0.0; rows * model.targets()];
        match &self.input {
            Input::Matrix(matrix) => model.predict_rows(matrix.batch()?, &mut predictions)?,
            Input::Table(table) => {
                let bound = model.bind(&table.schema(), &Roles::default(), Purpose::Predict)?;
                table.with_frame(bound, 0..rows, |bound, frame| {
                    model.predict_frame(bound, frame, &mut predictions)
                })?;
            }
        }
        let summary = match model.options().is_grouped() {
            true => "{}".into(),
            false => model.summary()?.to_json(),
        };
        Ok(json!({ "predictions": predictions, "summary": summary }))
    }
}

fn main() -> Result<()> {
    for line in stdin().lock().lines() {
        let answer = serde_json::from_str::<Request>(&line?)?.answer();
        println!("{}", answer.unwrap_or_else(|error| json!({ "error": error.to_string() })));
    }
    Ok(())
}
