//! Files of format version 2, which every later release must open.

use std::path::PathBuf;

use ksgd::{Regression, Save};
use ksgd_testdata::assert_close;

use super::states::{STATES, State, fitted, learn, predict, table};

const PROBE: std::ops::Range<usize> = 700..730;

fn path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/v2/{name}.ksgd"))
}

/// The loss on the probe rows after learning the state's rows once more.
fn later_loss((name, _, columns, rows): State, mut model: Regression) -> f64 {
    learn(name, &mut model, &table(columns, 0..rows)).unwrap();
    let probe = table(columns, PROBE);
    probe.mse(&predict(&model, &probe))
}

#[test]
fn each_state_has_a_file_that_opens_and_goes_on_learning() {
    for &state @ (name, _, columns, _) in STATES {
        println!("{name}");
        let model = Regression::load(path(name)).expect("run the ignored write_missing_fixtures");
        let (predictions, loss): (Vec<f64>, f64) =
            serde_json::from_str(model.metadata("recorded").unwrap()).unwrap();
        let tolerance = if model.options().precision.is_some() { 1e-5 } else { 1e-12 };
        assert_close(&predict(&model, &table(columns, PROBE)), &predictions, tolerance);
        assert!(later_loss(state, model) <= 1.5 * loss);
    }
}

#[test]
#[ignore = "it writes into the source tree"]
fn write_missing_fixtures() {
    std::fs::create_dir_all(path("").parent().unwrap()).unwrap();
    for &state @ (name, _, columns, _) in STATES.iter().filter(|state| !path(state.0).exists()) {
        println!("{name}");
        let mut model = fitted(state);
        let recorded = (predict(&model, &table(columns, PROBE)), later_loss(state, model.clone()));
        model.set_metadata("recorded", serde_json::to_string(&recorded).unwrap());
        model.save(path(name)).unwrap();
    }
}
