//! Tables and formulas.

mod formulas;
mod frames;
#[cfg(feature = "save")]
mod random;

use ksgd::faer::Mat;
use ksgd::{
    Frame, Kind, ModelFrame, Options, Purpose, Regression, Result, Roles, Rows, Schema, Solver,
    Text,
};

/// Cells between commas, under a header. A column is numeric if it has nothing else.
struct Table {
    names: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    fn new(text: &str) -> Self {
        let mut lines = text.lines().map(|line| line.split(',').map(String::from).collect());
        Self { names: lines.next().unwrap(), rows: lines.collect() }
    }

    fn schema(&self) -> Schema<'_> {
        let is_numeric = |x: usize| {
            self.rows.iter().all(|row| row[x].is_empty() || row[x].parse::<f64>().is_ok())
        };
        let kind = |x: usize| if is_numeric(x) { Kind::Number } else { Kind::Text };
        Schema::new("the table", self.names.iter().enumerate().map(|(x, name)| (&**name, kind(x))))
    }

    fn give<T>(
        &self,
        bound: &mut ModelFrame,
        take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> T,
    ) -> T {
        let number =
            |row: usize, x: usize| self.rows[row][bound.numbers()[x]].parse().unwrap_or(f64::NAN);
        let numbers = Mat::from_fn(self.rows.len(), bound.numbers().len(), number);
        let cells = |&x: &usize| self.rows.iter().map(|row| row[x].clone()).collect();
        let levels: Vec<Vec<String>> = bound.texts().iter().map(cells).collect();
        let codes: Vec<u32> = (0..self.rows.len() as u32).collect();
        let texts: Vec<_> = levels.iter().map(|levels| Text { codes: &codes, levels }).collect();
        take(bound, &Frame::new(numbers.as_ref()).with_texts(&texts))
    }

    fn learn(&self, model: &mut Regression) -> Result<()> {
        let mut bound = model.bind_to_learn(&self.schema(), &Roles::default())?;
        self.give(&mut bound, |bound, frame| model.learn_frame(bound, frame, None))
    }

    fn fit_with(&self, options: Options) -> Result<Regression> {
        let mut model = Regression::for_schema(options, &self.schema(), &Roles::default())?;
        self.learn(&mut model).map(|()| model)
    }

    fn fit(&self, formula: &str) -> Result<Regression> {
        self.fit_with(Options { formula: Some(formula.into()), ..Options::default() })
    }

    fn predict(&self, model: &Regression) -> Result<Vec<f64>> {
        let mut bound = model.bind(&self.schema(), &Roles::default(), Purpose::Predict)?;
        let mut out = vec![0.0; self.rows.len() * model.targets()];
        self.give(&mut bound, |bound, frame| model.predict_frame(bound, frame, &mut out))?;
        Ok(out)
    }

    /// The rows of the model matrix.
    fn matrix(&self, model: &Regression) -> Vec<Vec<f64>> {
        let mut bound = model.bind(&self.schema(), &Roles::default(), Purpose::Predict).unwrap();
        let mut all = Vec::new();
        let read = |batch: ksgd::Batch<'_>, _: &[usize]| {
            all.extend(
                (0..batch.rows.len()).map(|row| dense_row(batch.rows, row, model.columns())),
            );
            Ok(())
        };
        self.give(&mut bound, |bound, frame| model.read_frame(bound, frame, read)).unwrap();
        all
    }
}

fn dense_row(rows: Rows<'_>, row: usize, columns: usize) -> Vec<f64> {
    match rows {
        Rows::F64(matrix) => matrix.row(row).iter().copied().collect(),
        Rows::Sparse(sparse) => {
            let (mut out, (indices, values)) = (vec![0.0; columns], sparse.row(row));
            indices.iter().zip(values).for_each(|(&column, value)| out[column as usize] += value);
            out
        }
        Rows::F32(_) => unreachable!(),
    }
}

#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    let is_same =
        |(x, y): (&f64, &f64)| (x - y).abs() <= 1e-8 * y.abs().max(1.0) || x.is_nan() && y.is_nan();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_same),
        "{found:?}, not {expected:?}"
    );
}
