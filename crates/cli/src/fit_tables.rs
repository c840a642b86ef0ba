//! Tables of many fits, as CSV and JSON.

use anyhow::Result;
use ksgd::{FitTable, Purpose, Regression, Solver, csv_field};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::text::json_text;

/// A model's table of groups, and the notes on it.
pub fn of_groups(model: &Regression, as_json: bool) -> Result<(String, Vec<String>)> {
    let table = model.group_table(true)?;
    let mut notes = model.table_notes();
    notes.extend(model.tally().notes(Purpose::Learn));
    if as_json {
        let groups = (0..table.lines()).map(|index| Line { model, table: &table, index }).collect();
        let (method, rows, skipped) =
            (model.method().name(), model.rows(), model.tally().skipped());
        let target = &model.target_names()[0];
        let text = json_text(&Report {
            method,
            exact: true,
            rows,
            skipped,
            target,
            groups,
            notes: &notes,
        })?;
        return Ok((text, notes));
    }
    let mut text = header(&model.options().group, &table);
    for index in 0..table.lines() {
        write_line(model, &table, index, None, &mut text);
    }
    Ok((text, notes))
}

pub fn header<'a>(labels: impl IntoIterator<Item = &'a String>, table: &'a FitTable) -> String {
    let names = labels.into_iter().chain(table.columns.iter().map(|(name, _)| name));
    names.map(|name| csv_field(name)).collect::<Vec<_>>().join(",") + "\n"
}

/// Appends a line's key, its `time` and its numbers. What the rows do not determine is left empty.
pub fn write_line(
    model: &Regression,
    table: &FitTable,
    index: usize,
    time: Option<&str>,
    out: &mut String,
) {
    let key = table.groups.get(index).into_iter().flat_map(|&group| model.group_key(group));
    for label in key.chain(time) {
        out.push_str(&csv_field(label));
        out.push(',');
    }
    let mut buffer = zmij::Buffer::new();
    for (_, values) in &table.columns {
        if !values[index].is_nan() {
            let number = buffer.format(values[index]);
            out.push_str(number.strip_suffix(".0").unwrap_or(number));
        }
        out.push(',');
    }
    out.pop();
    out.push('\n');
}

#[derive(Serialize)]
struct Report<'a> {
    method: &'static str,
    exact: bool,
    rows: u64,
    skipped: u64,
    target: &'a str,
    groups: Vec<Line<'a>>,
    notes: &'a [String],
}

/// An object with the fields of a line of the CSV.
struct Line<'a> {
    model: &'a Regression,
    table: &'a FitTable,
    index: usize,
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { model, table, index } = *self;
        let mut object = serializer.serialize_map(None)?;
        let key = table.groups.get(index).into_iter().flat_map(|&group| model.group_key(group));
        for (name, level) in model.options().group.iter().zip(key) {
            object.serialize_entry(name, level)?;
        }
        for (name, values) in &table.columns {
            object.serialize_entry(name, &values[index])?;
        }
        object.end()
    }
}
