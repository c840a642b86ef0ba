//! The first files of format version 1, which every later release must open.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use ksgd::{Alpha, Method, Regression, Save, Solver};
use ksgd_testdata::Table;

use super::{Mode, assert_close, fit_of};

const SAVED_ROWS: usize = 333;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1")
}

/// Rows that depend on no generator of random numbers.
fn table() -> Table {
    let mut table = ksgd_testdata::noisy_plane(SAVED_ROWS + 100);
    table.x.iter_mut().for_each(|x| *x /= 4.0);
    table
}

fn numbers(text: Option<&str>) -> Vec<f64> {
    text.unwrap().split(' ').map(|number| number.parse().unwrap()).collect()
}

/// The mean squared error of an intercept and two slopes.
fn loss(fit: &[f64]) -> f64 {
    let table = table();
    let predictions = table.x.chunks(2).map(|x| fit[0] + fit[1] * x[0] + fit[2] * x[1]);
    table.mse(&predictions.collect::<Vec<_>>())
}

#[test]
fn the_line_still_predicts_21() {
    let model = Regression::load(folder().join("line.ksgd")).unwrap();
    assert_close(&[model.predict(&[10.0]).unwrap()], &[21.0], 1e-12);
}

#[test]
fn every_method_has_a_file_that_opens_and_goes_on_learning() {
    let mut methods = BTreeSet::new();
    for path in fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        let mut model = Regression::load(&path).unwrap();
        let Some(sparse) = model.metadata("sparse") else { continue };
        eprintln!("{}", path.display());
        let mode = Mode { options: model.options().clone(), sparse: sparse == "true" };
        // Another processor rounds differently.
        let tolerance = if mode.options.precision.is_some() { 1e-3 } else { 1e-6 };
        assert_close(&fit_of(&model), &numbers(model.metadata("fit")), tolerance);
        mode.learn(&mut model, &table(), SAVED_ROWS..SAVED_ROWS + 100).unwrap();
        let (later, recorded) = (fit_of(&model), numbers(model.metadata("later fit")));
        if model.method() == Method::Full && mode.options.alpha != Some(Alpha::Auto) {
            assert_close(&later, &recorded, tolerance);
        } else {
            assert!(loss(&later) <= 1.5 * loss(&recorded), "{later:?} against {recorded:?}");
        }
        methods.insert(mode.options.method.name());
    }
    assert_eq!(methods.len(), 12);
}
