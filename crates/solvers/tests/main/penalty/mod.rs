//! Penalties that the model chooses: the default's guard, ridge on halves, and the elastic net.

mod elastic_net;
mod guard;

use ksgd::{Options, Regression, Solver};
use ksgd_testdata::Table;

use crate::tables::{batch, rows};

/// `options` are `name=value ...`, as a summary prints them.
fn model(options: &str) -> ksgd::Result<Regression> {
    let mut parsed = Options::default();
    for (name, text) in options.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        parsed.set(name, text)?;
    }
    Regression::new(parsed)
}

fn fit(table: &Table, options: &str) -> Regression {
    let mut model = model(options).unwrap();
    model.fit(batch(table)).unwrap();
    model
}

fn statistics(model: &Regression) -> ksgd::Statistics {
    model.statistics(0.95).unwrap().remove(0)
}

/// The options of the penalty in the model's summary.
fn printed_options(model: &Regression) -> String {
    let summary = model.summary().unwrap().to_string();
    summary.split_once("penalty: ").unwrap().1.lines().next().unwrap().into()
}

fn r2(model: &Regression, table: &Table) -> f64 {
    let mean = table.y.iter().sum::<f64>() / table.rows() as f64;
    1.0 - table.mse(&model.predict_batch(rows(table)).unwrap())
        / table.mse(&vec![mean; table.rows()])
}

/// The fold of each row, by the rule in the manual.
fn fold_of(row: usize, count: usize) -> usize {
    let mixed = ((row / count) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (row + ((mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize) % count
}

/// The mean squared error of fits with these options on the folds that they leave out.
fn refitted_error(table: &Table, count: usize, options: &str) -> f64 {
    let squares = (0..count).map(|fold| {
        let [training, test] = [false, true].map(|is_in| {
            table.select((0..table.rows()).filter(|&row| (fold_of(row, count) == fold) == is_in))
        });
        test.mse(&fit(&training, options).predict_batch(rows(&test)).unwrap()) * test.rows() as f64
    });
    squares.sum::<f64>() / table.rows() as f64
}
