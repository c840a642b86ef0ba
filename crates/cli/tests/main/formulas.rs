//! Formulas in the program, and through Rust's frames, against statsmodels' recorded fits and
//! patsy's recorded model matrices.

use std::fs::File;
use std::io::Read;

use flate2::read::GzDecoder;
use ksgd::faer::Mat;
use ksgd::{
    Frame, Kind, ModelFrame, Options, Purpose, Regression, Roles, Rows, Save, Schema, Text,
};
use serde_json::Value;

use crate::real_data::shared;
use crate::{Dir, assert_close, assert_within, number, terms};

/// A table that is read without the program's reader, by columns.
struct Table {
    names: csv::StringRecord,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    codes: Vec<u32>,
    levels: Vec<String>,
    /// Each level as a number.
    numbers: Vec<f64>,
}

impl Table {
    fn read(text: impl Read) -> Self {
        let mut reader = csv::Reader::from_reader(text);
        let names = reader.headers().unwrap().clone();
        let mut columns: Vec<_> = names.iter().map(|_| Column::default()).collect();
        let mut known = vec![std::collections::HashMap::new(); names.len()];
        let mut row = csv::StringRecord::new();
        while reader.read_record(&mut row).unwrap() {
            for ((column, known), cell) in columns.iter_mut().zip(&mut known).zip(&row) {
                column.codes.push(known.get(cell).copied().unwrap_or_else(|| {
                    column.levels.push(cell.into());
                    column.numbers.push(cell.parse().unwrap_or(f64::NAN));
                    *known.entry(cell.to_owned()).or_insert(column.levels.len() as u32 - 1)
                }));
            }
        }
        Self { names, columns }
    }

    fn schema(&self) -> Schema<'_> {
        let kind = |x: &Column| {
            if x.numbers.iter().all(|x| x.is_nan()) { Kind::Text } else { Kind::Number }
        };
        Schema::new("the table", self.names.iter().zip(self.columns.iter().map(kind)))
    }

    fn give(
        &self,
        mut bound: ModelFrame,
        take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> ksgd::Result<()>,
    ) {
        let numbers =
            Mat::from_fn(self.columns[0].codes.len(), bound.numbers().len(), |row, index| {
                let column = &self.columns[bound.numbers()[index]];
                column.numbers[column.codes[row] as usize]
            });
        let texts = bound.texts().iter().map(|&field| &self.columns[field]);
        let texts: Vec<_> = texts.map(|x| Text { codes: &x.codes, levels: &x.levels }).collect();
        take(&mut bound, &Frame::new(numbers.as_ref()).with_texts(&texts)).unwrap();
    }
}

fn check_table(fit: &Value, case: &Value) {
    let expected = case["terms"].as_object().unwrap();
    let intercepts = usize::from(expected.contains_key("(intercept)"));
    assert_eq!(fit["rows"], case["rows"]);
    assert_eq!(fit["coefficients"].as_object().unwrap().len() + intercepts, expected.len());
    for (name, figures) in expected {
        let found = match name.as_str() {
            "(intercept)" => [&fit["intercept"], &fit["intercept_std_error"]],
            name => [&fit["coefficients"][name], &fit["std_errors"][name]],
        };
        assert_within(&found.map(number), &[&figures[0], &figures[1]].map(number), 1e-8);
    }
}

/// A row that lacks only its target has a prediction, though statsmodels gives none.
fn check_predictions(found: &[f64], case: &Value) {
    for (&found, expected) in found.iter().zip(case["predictions"].as_array().unwrap()) {
        expected
            .as_f64()
            .into_iter()
            .for_each(|expected| assert_within(&[found], &[expected], 1e-8));
    }
}

fn check_formulas_on(data: &str) {
    let Some(dir) = shared("formulas against statsmodels") else { return };
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../../testdata/formulas.json")).unwrap();
    let (file, roles) = (format!("data/{data}.csv.gz"), Roles::default());
    let table = Table::read(GzDecoder::new(File::open(dir.path(&file)).unwrap()));
    let cases: Vec<_> = cases.iter().filter(|case| case["data"] == data).collect();
    assert_eq!(cases.len(), 4);
    for case in cases {
        let formula = case["formula"].as_str().unwrap();
        eprintln!("{formula}");
        let output =
            dir.command(&format!("fit {file} -o program --json --formula")).arg(formula).output();
        check_table(&serde_json::from_slice(&output.unwrap().stdout).unwrap(), case);

        let mut model =
            Regression::new(Options { formula: Some(formula.into()), ..Options::default() })
                .unwrap();
        let bound = model.bind_to_learn(&table.schema(), &roles).unwrap();
        table.give(bound, |bound, frame| model.learn_frame(bound, frame, None));
        check_table(&serde_json::from_str(&model.summary().unwrap().to_json()).unwrap(), case);

        // Each serves the other's model.
        model.save(dir.path("rust")).unwrap();
        check_predictions(&dir.predictions(&format!("predict rust {file}")), case);
        let (model, mut found) = (Regression::load(dir.path("program")).unwrap(), [0.0; 5]);
        let bound = model.bind(&table.schema(), &roles, Purpose::Predict).unwrap();
        table
            .give(bound, |bound, frame| model.predict_frame(bound, &frame.slice(0..5), &mut found));
        check_predictions(&found, case);
    }
}

#[test]
fn formulas_on_flights_match_statsmodels() {
    check_formulas_on("flights");
}

#[test]
fn formulas_on_ames_match_statsmodels() {
    check_formulas_on("ames");
}

#[test]
fn formulas_on_nlswork_match_statsmodels() {
    check_formulas_on("nlswork");
}

/// patsy's columns by name.
type Matrix = std::collections::BTreeMap<String, Vec<f64>>;

/// The recorded table as CSV, and each case's terms with their matrix.
fn model_matrices() -> (String, Vec<(String, Matrix)>) {
    let all: Value =
        serde_json::from_str(include_str!("../../../../testdata/model_matrix.json")).unwrap();
    let case = |x: &Value| {
        (x["terms"].as_str().unwrap().into(), serde_json::from_value(x["columns"].clone()).unwrap())
    };
    (
        all["table"].as_str().unwrap().into(),
        all["cases"].as_array().unwrap().iter().map(case).collect(),
    )
}

#[test]
fn the_model_matrix_in_rust_is_that_of_patsy() {
    let (text, cases) = model_matrices();
    let (table, roles) = (Table::read(text.as_bytes()), Roles::default());
    for (terms, theirs) in cases {
        let formula = Some(format!("I(x * z) ~ {terms}"));
        let mut model = Regression::new(Options { formula, ..Options::default() }).unwrap();
        let bound = model.bind_to_learn(&table.schema(), &roles).unwrap();
        table.give(bound, |bound, frame| model.learn_frame(bound, frame, None));
        let (summary, mut ours) = (model.summary().unwrap(), Matrix::new());
        table.give(
            model.bind(&table.schema(), &roles, Purpose::Predict).unwrap(),
            |bound, frame| {
                model.read_frame(bound, frame, |batch, _| {
                    let Rows::F64(rows) = batch.rows else { panic!("so few columns are dense") };
                    for (name, &column) in summary.columns.iter().zip(&summary.positions) {
                        ours.entry(name.clone()).or_default().extend(rows.col(column).iter());
                    }
                    Ok(())
                })
            },
        );
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
        ours.values().zip(theirs.values()).for_each(|(x, y)| assert_within(x, y, 1e-15));
    }
}

/// Fitted to patsy's columns, the coefficients are the identity, so the program predicts its own.
#[test]
fn the_model_matrix_in_the_program_is_that_of_patsy() {
    let (text, cases) = model_matrices();
    for (terms, theirs) in cases {
        let targets: Vec<_> = (0..theirs.len()).map(|column| format!("m{column}")).collect();
        let row = |row: usize| theirs.values().map(move |column| column[row]);
        let cells = |index| row(index).map(|x| x.to_string()).collect::<Vec<_>>().join(",");
        let added = std::iter::once(targets.join(",")).chain((0..).map(cells));
        let both: String = text.lines().zip(added).map(|(x, y)| format!("{x},{y}\n")).collect();
        let dir = Dir::with(&[("table", &text), ("both", &both)]);
        let formula = format!("{} ~ {terms}", targets.join(" + "));
        let output = dir.command("fit both -o model --json --formula").arg(formula).output();
        let fit: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        for (target, own) in targets.iter().zip(theirs.keys()) {
            let fit = &fit["targets"][target];
            assert_eq!(fit["coefficients"].as_object().unwrap().len(), theirs.len());
            assert_close(&[fit["intercept"].as_f64().unwrap_or(0.0)], &[0.0]);
            for name in theirs.keys() {
                assert_close(&[number(&fit["coefficients"][name])], &[f64::from(name == own)]);
            }
        }
        let predicted = dir.ok("predict model table");
        assert_eq!(predicted.lines().count(), text.lines().count());
        for (index, line) in predicted.lines().skip(1).enumerate() {
            let ours: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
            assert_close(&ours, &Vec::from_iter(row(index)));
        }
    }
}

#[test]
fn the_moments_of_a_log_are_read_whether_or_not_they_repeat() {
    let row = |i: usize| {
        let (hour, minute) = (i % 1400 / 60, i % 1400 % 60);
        format!("2024-03-05 {hour:02}:{minute:02}:00,{}\n", 1 + 2 * hour)
    };
    let log: String = (0..3000).map(row).collect();
    let dir = Dir::with(&[("log", &format!("t,y\n{log}NA,7\n"))]);
    let fit = dir.json("fit log --formula y~hour(t)");
    assert_close(&terms(&fit), &[1.0, 2.0]);
    assert_eq!(fit["rows"], 3000);
}

#[test]
fn a_spreadsheets_serial_dates_are_refused_where_dates_are_needed() {
    let dir = Dir::with(&[
        ("dates", "day,y\n2024-01-30,1\n2024-02-01,3\n2024-02-01,5\n"),
        ("days", "day,y\n1,1\n3,3\n"),
        ("serial", "day,y\n,2\n45321,1\n45323.5,3\n"),
    ]);
    dir.fails("fit serial --formula y~month(day)", 2, "saves a date as a serial number");
    for formula in ["y~month(day)", "y~C(day)"] {
        dir.ok(&format!("fit dates -o model --formula {formula}"));
        for call in ["predict model serial", "fit serial --resume model"] {
            dir.fails(
                call,
                1,
                "line 3, column \"day\": 45321 is a number, and the model has dates",
            );
        }
    }
    let as_numbers = dir.json("fit serial");
    assert_close(&terms(&as_numbers)[1..], &[0.8]);
    assert!(as_numbers["notes"].to_string().contains("saves a date as a serial number"));
    for call in ["fit serial --formula y~day", "fit days"] {
        assert!(!dir.json(call)["notes"].to_string().contains("serial"));
    }
}

#[test]
fn a_formula_reads_only_its_columns_and_is_kept_in_the_model() {
    let dir = Dir::with(&[
        ("data", "day,junk,x,y\n2024-01-01,1,1,3\n2024-01-08,,2,5\n2024-01-02,oops,3,17\n,2,9,9\n"),
        ("more", "y,x,day,new\n19,4,2024-03-05,1\n"),
        ("new", "x,day\n0,2025-01-07\n"),
    ]);
    let fit = dir.json("fit data --formula y~x+C(weekday(day)) -o model");
    assert_eq!((&fit["rows"], &fit["missing"]), (&3.into(), &serde_json::json!({"day": 1})));
    assert_close(&terms(&fit), &[1.0, 2.0, 10.0]);
    assert_close(&terms(&dir.json("fit more --resume model")), &[1.0, 2.0, 10.0]);
    assert_close(&dir.predictions("predict model new"), &[11.0]);
    dir.fails("fit more --resume model --formula y~x", 2, "--formula differs");
    dir.ok("fit data --formula y~1 -o mean");
    assert_close(&dir.predictions("predict mean new"), &[8.5]);
}

#[test]
fn a_mistake_in_a_formula_is_a_wrong_call_and_a_bad_value_names_its_line() {
    let dir =
        Dir::with(&[("data", "day,area,y\n2024-01-01,1,3\n2024-01-02,-2,5\n"), ("ids", "1 1:2\n")]);
    for (call, status, message) in [
        ("data --formula y~aera", 2, "did you mean \"area\"?\n  y~aera\n    ^^^^"),
        ("data --formula y~day", 2, "a date can go in C(), year()"),
        ("data --formula y~area --use area", 2, "give this or a formula"),
        ("data --formula y~1 --target area", 2, "the formula has another"),
        ("data --formula y~1+area --no-intercept", 2, "it has an intercept"),
        ("data --formula y~C(area,ref=7)", 2, "has the reference level \"7\"; its levels are"),
        ("ids --formula target~.", 2, "it needs a table"),
        ("data --formula y~log(area)", 1, "data line 3, column \"log(area)\": log(-2) is not"),
    ] {
        dir.fails(&format!("fit {call}"), status, message);
    }
}
