//! Files of each format version, which every later release must open.

use std::fs;
use std::path::PathBuf;

use ksgd::{Method, Regression, Save, Solver};
use ksgd_testdata::Table;

use super::saving::line_model;
use super::{Mode, assert_close, fit_of, modes};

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

#[test]
fn the_line_still_predicts_21() {
    let model = Regression::load(folder().join("line.ksgd")).unwrap();
    assert_close(&[model.predict(&[10.0]).unwrap()], &[21.0], 1e-12);
}

#[test]
fn every_method_has_a_file_that_opens_and_goes_on_learning() {
    let mut missing = Method::ALL.to_vec();
    for path in fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        let mut model = Regression::load(&path).unwrap();
        let Some(sparse) = model.metadata("sparse") else { continue };
        eprintln!("{}", path.display());
        let mode = Mode { options: model.options().clone(), sparse: sparse == "true" };
        // Another processor rounds differently.
        let tolerance = if mode.options.precision.is_some() { 1e-3 } else { 1e-6 };
        assert_close(&fit_of(&model), &numbers(model.metadata("fit")), tolerance);
        mode.learn(&mut model, &table(), SAVED_ROWS..SAVED_ROWS + 100).unwrap();
        assert_close(&fit_of(&model), &numbers(model.metadata("later fit")), tolerance);
        missing.retain(|&method| method != mode.options.method);
    }
    assert_eq!(missing, [], "run the ignored test write_missing_fixtures");
}

#[test]
#[ignore = "it writes into the source tree"]
fn write_missing_fixtures() {
    let text =
        |model: &Regression| fit_of(model).iter().map(f64::to_string).collect::<Vec<_>>().join(" ");
    let write = |name: &str, model: &Regression| {
        let path = folder().join(format!("{}.ksgd", name.replace('=', "-")));
        if !path.exists() {
            model.save(path).unwrap();
        }
    };
    fs::create_dir_all(folder()).unwrap();
    write("line", &line_model());
    // Each shape of state: both precisions, both kinds of rows, and all that `full` can keep.
    let has_own_shape = |mode: &Mode| match mode.options.method {
        Method::Full => !mode.sparse,
        method => {
            let precision = mode.options.precision;
            mode.options == ksgd::Options { precision, ..ksgd::Options::of(method) }
        }
    };
    for mode in modes().into_iter().filter(has_own_shape) {
        let mut model = mode.model(2);
        // The sparse stream of `auto` is saved while it still keeps its first rows.
        let skipped = if mode.sparse && mode.options.method == Method::Auto { 320 } else { 0 };
        mode.learn(&mut model, &table(), skipped..SAVED_ROWS).unwrap();
        let mut later = model.clone();
        mode.learn(&mut later, &table(), SAVED_ROWS..SAVED_ROWS + 100).unwrap();
        model.set_metadata("sparse", mode.sparse.to_string());
        model.set_metadata("fit", text(&model));
        model.set_metadata("later fit", text(&later));
        write(&mode.to_string(), &model);
    }
}
