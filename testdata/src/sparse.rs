//! Sparse problems, real and generated.

use std::io;
use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::Table;
use crate::real::unzip;

/// Sparse rows in compressed form, with one target.
#[derive(Clone, Debug)]
pub struct SparseTable {
    /// How many features there are.
    pub columns: usize,
    /// Where each row's entries start, and where the last row's end.
    pub offsets: Vec<usize>,
    /// Each entry's column.
    pub indices: Vec<u32>,
    /// Each entry's value.
    pub values: Vec<f64>,
    /// The targets.
    pub y: Vec<f64>,
}

impl SparseTable {
    /// A table with no rows.
    pub fn new(columns: usize) -> Self {
        Self { columns, offsets: vec![0], indices: Vec::new(), values: Vec::new(), y: Vec::new() }
    }

    /// Appends a row of indices and values, and its target.
    pub fn push(&mut self, entries: impl IntoIterator<Item = (u32, f64)>, y: f64) {
        for (index, value) in entries {
            self.indices.push(index);
            self.values.push(value);
        }
        self.offsets.push(self.indices.len());
        self.y.push(y);
    }

    /// The non-zeros of `table`.
    pub fn from_dense(table: &Table) -> Self {
        let mut sparse = Self::new(table.columns);
        for (row, &y) in table.y.iter().enumerate() {
            sparse.push((0..).zip(table.row(row).iter().copied()).filter(|&(_, x)| x != 0.0), y);
        }
        sparse
    }

    /// The same rows with their zeros.
    pub fn to_dense(&self) -> Table {
        let mut x = vec![0.0; self.rows() * self.columns];
        for (row, x) in x.chunks_exact_mut(self.columns).enumerate() {
            self.entries(row).for_each(|(index, value)| x[index as usize] += value);
        }
        Table { columns: self.columns, x, y: self.y.clone() }
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.y.len()
    }

    /// The column and value of each entry of a row.
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        let entries = self.offsets[row]..self.offsets[row + 1];
        self.indices[entries.clone()].iter().copied().zip(self.values[entries].iter().copied())
    }

    /// A copy of the given rows, in the given order.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut chosen = Self::new(self.columns);
        rows.into_iter().for_each(|row| chosen.push(self.entries(row), self.y[row]));
        chosen
    }
}

/// The word and word-pair counts of `clothing_reviews.svm.gz`, with each review's rating.
pub fn load_reviews(dir: &Path) -> io::Result<SparseTable> {
    load_svmlight(dir, "clothing_reviews")
}

/// The rows of `NAME.svm.gz`.
pub fn load_svmlight(dir: &Path, name: &str) -> io::Result<SparseTable> {
    let mut table = SparseTable::new(0);
    let entry = |field: &str| {
        let (id, count) = field.split_once(':')?;
        Some((id.parse::<u32>().ok()?.checked_sub(1)?, count.parse().ok()?))
    };
    for line in unzip(&dir.join(format!("{name}.svm.gz")))?.lines() {
        let mut fields = line.split_ascii_whitespace();
        let rating = fields.next().and_then(|field| field.parse().ok());
        let row = rating.zip(fields.map(entry).collect::<Option<Vec<_>>>());
        let (rating, entries) =
            row.ok_or_else(|| io::Error::other(format!("bad line {line:?}")))?;
        table.push(entries, rating);
    }
    table.columns = table.indices.iter().max().map_or(0, |&largest| largest as usize + 1);
    Ok(table)
}

/// Counts of `words` words a row, drawn by Zipf's law from `columns` words that lie scattered over
/// the columns. The target is linear in them, with a little noise.
pub fn sparse_text(rows: usize, columns: usize, words: usize, seed: u64) -> SparseTable {
    const LARGE_PRIME: u64 = 2_654_435_761;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut table = SparseTable::new(columns);
    for _ in 0..rows {
        let mut rank = || (columns as f64 + 1.0).powf(random.random()) as u64;
        let mut drawn: Vec<u32> =
            (0..words).map(|_| (rank() * LARGE_PRIME % columns as u64) as u32).collect();
        drawn.sort_unstable();
        let signal: f64 = drawn.iter().map(|&word| f64::from(word).sin()).sum();
        let counts = drawn.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64));
        table.push(counts, 3.0 + signal + random.random_range(-0.5..0.5));
    }
    table
}
