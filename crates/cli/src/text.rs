//! Numbers, names and small tables as text.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

/// Text from a file, with nothing left in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub fn rounded(value: f64) -> String {
    ksgd::figure(value, 5)
}

pub fn json_text(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn rounded_or_blank(value: Option<f64>) -> String {
    value.map_or_else(|| "-".into(), rounded)
}

/// A table whose first column is names and whose others are numbers.
pub fn aligned<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows = rows.map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let longest = |x: usize| rows.iter().map(|row| row[x].chars().count()).max().unwrap_or(0);
    // Formatting panics on a wider field.
    let widths: [usize; N] = std::array::from_fn(|x| longest(x).min(u16::MAX.into()));
    let mut text = String::new();
    for row in &rows {
        let _ = write!(text, "{:<1$}", row[0], widths[0]);
        (1..N).for_each(|column| _ = write!(text, "  {:>1$}", row[column], widths[column]));
        text.push('\n');
    }
    text
}
