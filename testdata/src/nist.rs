//! NIST's Statistical Reference Datasets for linear regression.

use std::io;
use std::path::Path;

use crate::Table;

/// One problem, with its certified results.
#[derive(Clone, Debug)]
pub struct Certified {
    /// The rows; a polynomial's powers are its columns.
    pub table: Table,
    /// Whether the model has an intercept.
    pub intercept: bool,
    /// Each coefficient and its standard error, the intercept first.
    pub terms: Vec<[f64; 2]>,
    /// R².
    pub r2: f64,
}

/// Reads `nist_strd/NAME.dat`.
pub fn nist(dir: &Path, name: &str) -> io::Result<Certified> {
    let text = std::fs::read_to_string(dir.join(format!("nist_strd/{name}.dat")))?;
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let (header, data) = lines.split_at(60);
    let numbers = |line: &str| -> Vec<f64> {
        line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    };
    let labelled = |label| header[30..].iter().filter(move |line| line.starts_with(label));
    let terms: Vec<[f64; 2]> =
        labelled("B").filter_map(|line| numbers(line).try_into().ok()).collect();
    let intercept = labelled("B0").next().is_some();
    let mut table = Table { columns: terms.len() - usize::from(intercept), ..Table::default() };
    for row in data.iter().map(|line| numbers(line)).filter(|row| !row.is_empty()) {
        table.y.push(row[0]);
        match row[1..] {
            [x] => table.x.extend((1..=table.columns).map(|power| x.powf(power as f64))),
            _ => table.x.extend(&row[1..]),
        }
    }
    let r2 = labelled("R-Squared").flat_map(|line| numbers(line)).sum();
    Ok(Certified { table, intercept, terms, r2 })
}
