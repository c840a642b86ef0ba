//! The files that release 0.1.0 saved: each opens as it was, and goes on learning and merging.
//!
//! `corpus::sketch` runs one method's files, and `KSGD_CASE=window` those with that in their name.

pub mod case;
mod reference;
mod stream;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::case::{Case, Model, with_type};
use self::stream::Stream;

/// An approximate method may end with this many times the held-out loss that 0.1.0 reached.
const LOSS_BOUND: f64 = 1.5;

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1-corpus")
}

/// A file, and what was recorded beside it.
struct Entry {
    bytes: Vec<u8>,
    record: Value,
    case: Case,
}

impl Entry {
    fn read(path: &Path) -> Self {
        let record: Value =
            serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
        let case = Case {
            stream: Stream::from_json(&record["stream"]),
            naming: record["naming"].as_str().unwrap().into(),
            rows: record["rows"].as_u64().unwrap() as usize,
            repeated: record["repeated"].as_u64().map(|rows| rows as usize),
        };
        Self { bytes: fs::read(path).unwrap(), record, case }
    }

    fn check_readings(&self, model: &impl Model) {
        let (found, recorded) = (self.case.readings(model), &self.record["readings"]);
        let is_single = self.record["options"]["precision"] == "f32";
        let [predictions, rest] = if is_single { [1e-5; 2] } else { [1e-12, 1e-9] };
        assert_agrees(&found["predictions"], &recorded["predictions"], predictions, "predictions");
        assert_agrees(&found, recorded, rest, "readings");
    }

    /// `recorded` is what 0.1.0 reached by the same steps.
    fn check_outcome(&self, model: &impl Model, recorded: &Value) {
        assert_eq!(model.rows(), recorded["rows"]);
        if recorded["is_batch_fit"] == true {
            let rows = model.rows() as usize;
            let batch = reference::batch_fit(&self.case.stream, rows, &self.record["options"]);
            let found = self.case.predict(model, rows - 50..rows);
            assert_agrees(&found.into(), &batch.into(), 1e-9, "the batch fit");
        } else {
            let (loss, earlier) = (self.case.loss(model), recorded["loss"].as_f64().unwrap());
            assert!(loss <= LOSS_BOUND * earlier, "a loss of {loss}, where 0.1.0 had {earlier}");
        }
    }
}

/// Compares all that was recorded, so that a later release is free to report more.
fn assert_agrees(found: &Value, recorded: &Value, tolerance: f64, place: &str) {
    match (found, recorded) {
        (_, Value::Object(fields)) => {
            // The condition number is only an estimate.
            for (name, recorded) in fields.iter().filter(|(name, _)| *name != "condition") {
                assert_agrees(&found[name], recorded, tolerance, &format!("{place}.{name}"));
            }
        }
        (Value::Array(found), Value::Array(recorded)) => {
            assert_eq!(found.len(), recorded.len(), "{place}");
            for (index, (found, recorded)) in found.iter().zip(recorded).enumerate() {
                assert_agrees(found, recorded, tolerance, &format!("{place}[{index}]"));
            }
        }
        (Value::Number(found), Value::Number(recorded)) => {
            let [a, b] = [found, recorded].map(|number| number.as_f64().unwrap());
            assert!((a - b).abs() <= tolerance * b.abs().max(1.0), "{place}: {a} against {b}");
        }
        _ => assert_eq!(found, recorded, "{place}"),
    }
}

fn opens<M: Model>(entry: &Entry) {
    let model = M::from_bytes(&entry.bytes).unwrap();
    let saved_again = model.to_bytes();
    entry.check_readings(&model);
    entry.check_readings(&M::from_bytes(&saved_again).unwrap());
}

fn goes_on<M: Model>(entry: &Entry) {
    let mut model = M::from_bytes(&entry.bytes).unwrap();
    entry.case.go_on(&mut model);
    entry.check_outcome(&model, &entry.record["later"]);
}

fn merges<M: Model>(entry: &Entry) {
    if !entry.record["merged"].is_null() {
        let mut model = M::from_bytes(&entry.bytes).unwrap();
        entry.case.merge(&mut model).unwrap();
        entry.check_outcome(&model, &entry.record["merged"]);
    }
}

/// Checks each file of a method, and reports all that fail.
fn check_each(method: &str, check: fn(&Entry)) {
    let filter = std::env::var("KSGD_CASE").unwrap_or_default();
    let files = fs::read_dir(folder().join(method)).unwrap().map(|entry| entry.unwrap().path());
    let models: Vec<_> = files.filter(|path| path.extension().unwrap() == "ksgd").collect();
    assert!(!models.is_empty());
    let mut failed = Vec::new();
    for path in &models {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name.contains(&filter) && std::panic::catch_unwind(|| check(&Entry::read(path))).is_err()
        {
            eprintln!("    in {method}/{name}");
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "{method} fails for {failed:?}");
}

macro_rules! tests {
    ($($method:ident)*: $checks:tt) => {$(
        mod $method {
            tests!(@ $method $checks);
        }
    )*};
    (@ $method:ident [$($check:ident)*]) => {$(
        #[test]
        fn $check() {
            use super::{$check, with_type};
            super::check_each(&stringify!($method).replace('_', "-"), |entry| {
                with_type!(entry.record["type"].as_str().unwrap(), $check(entry));
            });
        }
    )*};
}
tests!(auto full reduced sketch: [opens goes_on merges]);
tests!(sgd adagrad ada_full ada_lr radagrad rada_vr sqn olbfgs: [opens goes_on]);
