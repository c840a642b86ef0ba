//! The rows that the corpus was fitted on. Its files depend on this rule, so it must never change.

use std::ops::Range;

use ksgd::{Batch, Rows, SparseRows};
use serde_json::Value;

/// An endless stream in which each number is a function of its row and column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    pub columns: usize,
    pub targets: usize,
    /// How many entries a sparse row has, besides column 0; 0 for dense rows.
    pub entries: usize,
    pub weighted: bool,
    /// Dense column 2 is the sum of 0 and 1, column 4 is nearly column 3, and column 5 is constant.
    pub collinear: bool,
    /// The rows before `early_rows` are 0 past `early_columns`.
    pub early_rows: usize,
    pub early_columns: usize,
    /// If not 0, each row brings this many new columns.
    pub growth: usize,
}

/// A multiple of 1/1024 from −1 to 1, so that sums and products of a few are exact.
fn uniform(row: usize, column: usize) -> f64 {
    let mut bits = ((row as u64) << 32 | column as u64).wrapping_add(1);
    for _ in 0..3 {
        bits = bits.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        bits ^= bits >> 29;
    }
    (bits >> 53) as f64 / 1024.0 - 1.0
}

impl Stream {
    pub fn from_json(json: &Value) -> Self {
        let count = |name: &str| json[name].as_u64().unwrap() as usize;
        Self {
            columns: count("columns"),
            targets: count("targets"),
            entries: count("entries"),
            weighted: json["weighted"] == true,
            collinear: json["collinear"] == true,
            early_rows: count("early_rows"),
            early_columns: count("early_columns"),
            growth: count("growth"),
        }
    }

    /// How many columns the stream has reached at this row.
    pub fn width(&self, row: usize) -> usize {
        match self.growth {
            _ if row < self.early_rows => self.early_columns,
            0 => self.columns,
            growth => self.columns.min(2 + growth * row),
        }
    }

    /// The columns and values of a row. A sparse one may repeat a column.
    pub fn features(&self, row: usize) -> Vec<(usize, f64)> {
        let width = self.width(row);
        let plain = |j| uniform(row, j) + uniform(row, 1 << 20) / 2.0 + f64::from(j == 0) * 4.0;
        if self.entries == 0 {
            let value = |j| match j {
                2 if self.collinear => plain(0) + plain(1),
                4 if self.collinear => plain(3) + uniform(row, 4) / 64.0,
                5 if self.collinear => 1.5,
                _ => plain(j),
            };
            return (0..width).map(|j| (j, value(j))).collect();
        }
        let entry = |k| {
            let share = uniform(row, (2 << 20) + k).abs();
            let skewed = share * share * if width > 100 { share * share * share } else { 1.0 };
            let is_new = k == 1 && width > self.width(row.saturating_sub(1));
            let column = if is_new { width } else { 1 + (skewed * (width - 1) as f64) as usize };
            (column.min(width - 1), if k % 2 == 0 { 1.0 } else { 1.0 + uniform(row, k) / 2.0 })
        };
        [(0, plain(0))].into_iter().chain((1..=self.entries).map(entry)).collect()
    }

    pub fn target(&self, row: usize, target: usize) -> f64 {
        let term = |(j, x): (usize, f64)| x * 2.0 * uniform((1 << 24) + target, j);
        let signal: f64 = self.features(row).into_iter().map(term).sum();
        1.0 + target as f64 + signal + uniform(row, (3 << 20) + target) / 4.0
    }

    pub fn weight(&self, row: usize) -> f64 {
        if self.weighted { 1.25 + uniform(row, 4 << 20) } else { 1.0 }
    }

    /// Lends these rows, cut or padded to `columns`.
    pub fn lend<T>(&self, rows: Range<usize>, columns: usize, work: impl FnOnce(Batch) -> T) -> T {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in rows.clone() {
            for (column, value) in self.features(row).into_iter().filter(|e| e.0 < columns) {
                indices.push(column as u32);
                values.push(value);
            }
            offsets.push(values.len());
            if self.entries == 0 {
                values.resize((offsets.len() - 1) * columns, 0.0);
            }
        }
        let features = match self.entries {
            0 => Rows::dense(&values, columns).unwrap(),
            _ => SparseRows::new(&offsets, &indices, &values).unwrap().into(),
        };
        let of_row = |row| (0..self.targets).map(move |target| self.target(row, target));
        let targets: Vec<f64> = rows.clone().flat_map(of_row).collect();
        let weights: Vec<f64> = rows.map(|row| self.weight(row)).collect();
        let batch = Batch::new(features, &targets);
        work(if self.weighted { batch.weighted(&weights) } else { batch })
    }
}
