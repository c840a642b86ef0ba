//! Logistic, Poisson and gamma regression.

mod exact;
mod streams;

use ksgd::{Batch, Family, Options, Regression, Rows, Solver};
use ksgd_testdata::{
    Table, Untidy, assert_close, binary_outcomes, count_outcomes, gamma_outcomes, gaussian,
};

const FAMILIES: [Family; 3] = [Family::Binomial, Family::Poisson, Family::Gamma];

fn options(family: Family, settings: &str) -> Options {
    let mut options = Options { family, ..Options::default() };
    for (name, value) in settings.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        options.set(name, value).unwrap();
    }
    options
}

fn batch(table: &Table) -> Batch<'_> {
    Batch::new(Rows::dense(&table.x, table.columns).unwrap(), &table.y)
}

fn fitted(options: Options, batch: Batch<'_>) -> Regression {
    let mut model = Regression::new(options).unwrap();
    model.fit(batch).unwrap();
    model
}

fn outcomes(family: Family, linear: &[f64], seed: u64) -> Vec<f64> {
    match family {
        Family::Binomial => binary_outcomes(linear, seed),
        Family::Poisson => count_outcomes(linear, seed),
        _ => gamma_outcomes(linear, seed),
    }
}

/// Normal columns, and a linear predictor whose standard deviation is `spread`.
fn generated(family: Family, rows: usize, columns: usize, spread: f64, seed: u64) -> Table {
    let (mut table, slopes) = gaussian(rows, columns, 0.0, seed);
    let norm = slopes.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
    let linear = |row| table.row(row).iter().zip(&slopes).map(|(x, b)| x * b * spread / norm).sum();
    table.y = outcomes(family, &(0..rows).map(linear).collect::<Vec<f64>>(), seed);
    table
}

/// Untidy rows with their weights, and targets of one of the families.
fn untidy(seed: u64) -> (Family, Table, Vec<f64>) {
    let Untidy { mut table, weights, signal, .. } = Untidy::new(seed);
    let (family, mean) =
        (FAMILIES[seed as usize % 3], signal.iter().sum::<f64>() / signal.len() as f64);
    let linear: Vec<_> = signal.iter().map(|s| ((s - mean) / 4.0).clamp(-3.0, 3.0)).collect();
    table.y = outcomes(family, &linear, seed);
    (family, table, weights)
}

/// The mean deviance of a model's predictions.
fn deviance(model: &Regression, batch: Batch<'_>) -> f64 {
    let (family, means) = (model.options().family, model.predict_batch(batch.rows).unwrap());
    batch.targets.iter().zip(&means).map(|(&y, &mean)| family.deviance(y, mean)).sum::<f64>()
        / means.len() as f64
}

/// That of predicting the mean of `train`.
fn base_deviance(family: Family, train: &[f64], test: &[f64]) -> f64 {
    let mean = train.iter().sum::<f64>() / train.len() as f64;
    test.iter().map(|&y| family.deviance(y, mean)).sum::<f64>() / test.len() as f64
}

fn coefficients(model: &Regression) -> Vec<f64> {
    let fit = model.coefficients();
    [fit.intercepts, fit.slopes].concat()
}

/// A copy that has been through a file, where there are files.
fn reloaded(model: &Regression) -> Regression {
    #[cfg(feature = "save")]
    return ksgd::Save::from_bytes(&ksgd::Save::to_bytes(model)).unwrap();
    #[cfg(not(feature = "save"))]
    model.clone()
}
