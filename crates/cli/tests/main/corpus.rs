//! The models that the program of release 0.1.0 saved: each opens as it was, resumes and merges.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Dir, number};

/// Runs `check` on the name and the record of each model, in a copy of their folder.
fn check_each(check: impl Fn(&Dir, &str, &Value)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/v1-corpus");
    let (dir, mut names) = (Dir::with(&[]), Vec::new());
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        dir.write(&name, fs::read(entry.path()).unwrap());
        names.extend(name.strip_suffix(".ksgd").map(String::from));
    }
    assert_eq!(names.len(), 15);
    for name in names {
        eprintln!("{name}");
        let record = serde_json::from_slice(&dir.read(&format!("{name}.json"))).unwrap();
        check(&dir, &format!("{name}.ksgd"), &record);
    }
}

fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap()
}

/// A list for each probe row, with `null` where there is no prediction.
fn predictions(dir: &Dir, model: &str, record: &Value) -> Value {
    let csv = dir.ok(&format!("predict {model} probe-{}", text(record, "table")));
    let row = |line: &str| line.split(',').map(|x| x.parse::<f64>().ok()).collect::<Value>();
    csv.lines().skip(1).map(row).collect()
}

/// Compares all that was recorded, so that a later release is free to report more.
fn assert_agrees(found: &Value, recorded: &Value, tolerance: f64, place: &str) {
    match (found, recorded) {
        (_, Value::Object(fields)) => {
            // The condition number is only an estimate.
            for (name, recorded) in fields.iter().filter(|(name, _)| *name != "condition") {
                assert_agrees(&found[name], recorded, tolerance, name);
            }
        }
        (Value::Array(found), Value::Array(recorded)) => {
            assert_eq!(found.len(), recorded.len(), "{place}");
            found.iter().zip(recorded).for_each(|(a, b)| assert_agrees(a, b, tolerance, place));
        }
        (Value::Number(_), Value::Number(_)) => {
            let (a, b) = (number(found), number(recorded));
            assert!((a - b).abs() <= tolerance * b.abs().max(1.0), "{place}: {a} against {b}");
        }
        _ => assert_eq!(found, recorded, "{place}"),
    }
}

/// An exact model must predict as 0.1.0 did after the later rows, and another nearly as well.
fn check_later(dir: &Dir, record: &Value) {
    assert_eq!(dir.json("summary next")["rows"], record["later_rows"]);
    let (found, recorded) = (predictions(dir, "next", record), &record["later_predictions"]);
    if record["summary"]["method"] == "full" {
        return assert_agrees(&found, recorded, 1e-9, "later predictions");
    }
    let probe = dir.text(&format!("probe-{}", text(record, "table")));
    let loss = |predictions: &Value| -> f64 {
        let targets = probe.lines().skip(1).map(|line| line.rsplit(',').next().unwrap());
        let pairs = predictions.as_array().unwrap().iter().zip(targets);
        pairs.filter_map(|(p, y)| Some((p[0].as_f64()? - y.parse::<f64>().unwrap()).powi(2))).sum()
    };
    assert!(loss(&found) <= 1.5 * loss(recorded), "{found} against {recorded}");
}

#[test]
fn each_model_predicts_and_reports_as_it_did() {
    check_each(|dir, model, record| {
        let found = predictions(dir, model, record);
        assert_agrees(&found, &record["predictions"], 1e-12, "predictions");
        assert_agrees(&dir.json(&format!("summary {model}")), &record["summary"], 1e-9, "summary");
    });
}

#[test]
fn each_model_resumes() {
    check_each(|dir, model, record| {
        dir.ok(&format!("fit {} --resume {model} -o next", text(record, "resume")));
        check_later(dir, record);
    });
}

#[test]
fn each_model_merges_with_a_new_one() {
    check_each(|dir, model, record| {
        if record["merges"] == true {
            dir.ok(&format!("fit {} {} -o new", text(record, "resume"), text(record, "options")));
            dir.ok(&format!("merge {model} new -o next"));
            match record["summary"]["method"].as_str() {
                Some("full") => check_later(dir, record),
                _ => assert_eq!(dir.json("summary next")["rows"], record["later_rows"]),
            }
        }
    });
}
