//! A model in each kind of state. The fixtures depend on this list and its rows, so only add to it.

use ksgd::{Batch, Options, Regression, Solver, SparseRows, Value};
use ksgd_testdata::{SparseTable, Table};

use crate::tables::batch;

/// The name of a state, its options, its width and its count of rows. A name that starts with
/// `sparse` gets sparse rows, and its end may say how far a fit of several passes has come.
pub type State = (&'static str, &'static str, usize, usize);

pub const STATES: &[State] = &[
    ("full", "", 4, 80),
    ("full-window", "window=30 fit_intercept=false", 4, 80),
    ("full-stop", "stop_trace=1e-9 alpha=1", 4, 80),
    ("reduced", "method=reduced half_life=90", 4, 80),
    ("sparse-reduced", "method=reduced", 4, 80),
    ("sketch", "method=sketch memory=2 precision=f32", 4, 80),
    ("sgd", "method=sgd average_after=9", 4, 80),
    ("sparse-sgd", "method=sgd average_after=9", 4, 80),
    ("adagrad", "method=adagrad", 4, 80),
    ("sparse-adagrad", "method=adagrad", 4, 80),
    ("ada-full", "method=ada-full", 4, 80),
    ("ada-lr", "method=ada-lr memory=2", 4, 80),
    ("radagrad", "method=radagrad memory=2", 4, 80),
    ("rada-vr-between-passes", "method=rada-vr", 4, 80),
    ("sqn", "method=sqn", 4, 450),
    ("olbfgs", "method=olbfgs", 4, 450),
    ("guard-passed", "", 51, 600),
    ("guard-fired", "", 51, 40),
    ("sparse-guard", "", 51, 40),
    ("ridge-halves", "alpha=auto", 51, 80),
    ("ridge-standardized", "alpha=2 standardize=true half_life=50", 4, 80),
    ("lasso-sums", "l1_ratio=1 unpenalized=x1 one_se=true", 4, 80),
    ("lasso-rows", "l1_ratio=0.5", 20, 16),
    ("lasso-forgetting", "l1_ratio=1 alpha=0.01 half_life=50 fit_intercept=false", 4, 80),
    ("formula", "formula=y~a*g+g:h+I(b^2)", 3, 80),
    ("poisson-stream", "family=poisson", 4, 80),
    ("poisson-between-passes", "family=poisson", 4, 80),
    ("gamma-finished", "family=gamma", 4, 80),
    ("sparse-poisson", "family=poisson method=reduced", 4, 80),
    ("sketch-between-passes", "method=sketch memory=2 passes=9", 6, 80),
    ("sparse-reduced-finished", "method=reduced passes=4", 6, 80),
    ("absorbed", "formula=y~a+b|g+h", 3, 80),
    ("sandwich-finished", "se=hc3", 4, 80),
    ("clusters-between-passes", "formula=y~a+b|h cluster=g", 3, 80),
    ("absorbed-one", "formula=y~a+b|g", 3, 80),
    ("clusters-midway", "formula=y~a+b|g+h cluster=g", 3, 80),
    ("clusters-two-way-midway", "formula=y~a+b|h cluster=g,h", 3, 80),
    ("clusters-two-way-finished", "formula=y~a+b|h cluster=g,h", 3, 80),
    ("leverages-midway", "formula=y~a+b|g+h se=hc3", 3, 80),
    ("lags-midway", "se=hac:3", 4, 80),
    ("groups", "formula=y~a+b group=g", 3, 80),
    ("groups-window", "formula=y~a+b group=g window=9", 3, 80),
];

/// Rows that depend on no generator of random numbers. Column 1 has three values.
pub fn table(columns: usize, rows: std::ops::Range<usize>) -> Table {
    let number = |i: usize, j: usize| match (i * i * (2 * j + 3) + 31 * i * (j * j + 7) + j) % 1009
    {
        code if j == 1 => (code % 3) as f64,
        code => code as f64 / 512.0 - 1.0,
    };
    let x = rows.clone().flat_map(|i| (0..columns).map(move |j| number(i, j))).collect();
    let y = rows.map(|i| 5.0 + 2.0 * number(i, 0) - number(i, 1) + number(i, 99) / 4.0).collect();
    Table { columns, x, y }
}

/// A row of three columns, with two factors made of it.
fn record(x: &[f64]) -> [(&'static str, Value<'static>); 4] {
    let (g, h) = (["low", "mid", "top"][x[1] as usize], if x[2] < 0.0 { "left" } else { "right" });
    [
        ("a", Value::Number(x[0])),
        ("b", Value::Number(x[2])),
        ("g", Value::Text(g)),
        ("h", Value::Text(h)),
    ]
}

pub fn learn(name: &str, model: &mut Regression, table: &Table) -> ksgd::Result<()> {
    if model.options().formula.is_some() {
        let learn =
            |row| model.learn_record(&record(table.row(row)), Some(table.y[row]), 1.0).map(drop);
        return (0..table.rows()).try_for_each(learn);
    }
    if !name.starts_with("sparse") {
        return model.learn_batch(batch(table));
    }
    let SparseTable { offsets, indices, values, y, .. } = &SparseTable::from_dense(table);
    model.learn_batch(Batch::new(SparseRows::new(offsets, indices, values)?, y))
}

pub fn predict(model: &Regression, table: &Table) -> Vec<f64> {
    if model.options().formula.is_none() {
        return model.predict_batch(batch(table).rows).unwrap();
    }
    (0..table.rows()).map(|row| model.predict_record(&record(table.row(row))).unwrap()).collect()
}

pub fn fitted((name, options, columns, rows): State) -> Regression {
    let mut parsed = Options::default();
    for (name, text) in options.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        parsed.set(name, text).unwrap();
    }
    let mut model = Regression::new(parsed).unwrap();
    if model.options().formula.is_none() {
        model.add_columns((0..columns).map(|j| format!("x{j}"))).unwrap();
    }
    let (table, is_finished) = (table(columns, 0..rows), name.ends_with("finished"));
    let is_fit = is_finished || name.ends_with("between-passes") || name.ends_with("midway");
    if is_fit {
        model.begin_fit();
    }
    learn(name, &mut model, &table).unwrap();
    while is_fit && model.end_pass().unwrap() && is_finished {
        learn(name, &mut model, &table).unwrap();
    }
    if name.ends_with("midway") {
        learn(name, &mut model, &self::table(columns, 0..rows / 2)).unwrap();
    }
    model
}
