//! Formulas in the program, and through Rust's frames, against statsmodels' recorded fits.

use std::fs::File;

use flate2::read::GzDecoder;
use ksgd::faer::Mat;
use ksgd::{Frame, Kind, ModelFrame, Options, Purpose, Regression, Roles, Save, Schema, Text};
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
    fn read(file: File) -> Self {
        let mut reader = csv::Reader::from_reader(GzDecoder::new(file));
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
    let table = Table::read(File::open(dir.path(&file)).unwrap());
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
        ("ids --formula target~.", 2, "it needs a table"),
        ("data --formula y~log(area)", 1, "data line 3, column \"log(area)\": log(-2) is not"),
    ] {
        dir.fails(&format!("fit {call}"), status, message);
    }
}
