//! The public data sets in `../shared/data`, read with no help from the code under test.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::Table;

/// The names that [`load`] takes, besides `blogfeedback_test`.
pub const DENSE_SETS: [&str; 14] = [
    "ames",
    "appliances",
    "beijing_pm25",
    "bike_hourly",
    "blogfeedback_train",
    "california",
    "casp",
    "cpu_act",
    "elevators",
    "gas",
    "naval",
    "pol",
    "sarcos_test",
    "trump_approval",
];

/// The folder of shared data. If it is missing, says that `what` is skipped, or panics in CI.
pub fn shared_dir(what: &str) -> Option<PathBuf> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    if dir.is_dir() {
        return Some(dir);
    }
    assert!(std::env::var_os("CI").is_none(), "CI needs ../shared/data for {what}");
    // Unlike eprintln, this is not captured by the test harness.
    let _ = writeln!(io::stderr(), "SKIPPED {what}: ../shared/data is missing");
    None
}

/// The numeric columns and complete rows of `NAME.csv.gz`, in file order. The target is the last
/// column; other targets, and columns that add up to the target, are left out.
pub fn load(dir: &Path, name: &str) -> io::Result<Table> {
    let text = unzip(&dir.join(format!("{name}.csv.gz")))?;
    let header = usize::from(!name.starts_with("blogfeedback"));
    let width = text.lines().next().unwrap_or_default().split(',').count();
    let left_out = match name {
        "sarcos_test" => 6,
        "bike_hourly" => 2,
        "naval" => 1,
        _ => 0,
    };
    let mut numeric = vec![true; width];
    let mut cells = Vec::new();
    for line in text.lines().skip(header) {
        for (column, cell) in line.split(',').enumerate() {
            let value = cell.parse::<f64>();
            numeric[column] &= value.is_ok() || matches!(cell, "" | "NA");
            cells.push(value.unwrap_or(f64::NAN));
        }
    }
    let kept: Vec<usize> = (0..width - 1 - left_out).filter(|&column| numeric[column]).collect();
    let mut table = Table { columns: kept.len(), ..Table::default() };
    for row in cells.chunks_exact(width) {
        if kept.iter().chain([&(width - 1)]).all(|&column| !row[column].is_nan()) {
            table.x.extend(kept.iter().map(|&column| row[column]));
            table.y.push(row[width - 1]);
        }
    }
    Ok(table)
}

pub(crate) fn unzip(path: &Path) -> io::Result<String> {
    File::open(path)
        .and_then(|file| io::read_to_string(MultiGzDecoder::new(file)))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}
