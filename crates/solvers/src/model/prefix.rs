//! The first rows of a sparse stream, kept while `auto` does not know how wide it will get.

use crate::{Batch, Rows, SparseRows};

const MOST_ROWS: usize = 1 << 14;
const MOST_NUMBERS: usize = 1 << 21;
/// The width counts as known once no column has been new for this many rows plus half the stream.
const QUIET_ROWS: usize = 32;
/// Below this width, or after fewer rows that widened the stream, there is no sign of a wide one.
const FEW_COLUMNS: usize = 512;
const FEW_ROWS: usize = 16;
/// No solver refuses numbers below this, so a row of them can be accepted now and learned later.
const TAME: f64 = 1e30;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Prefix {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    growth: Growth,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Growth {
    /// One past the largest index so far.
    width: usize,
    /// How many rows there were when the width last rose.
    last_rise: usize,
}

impl Prefix {
    pub fn new() -> Self {
        Self {
            offsets: vec![0],
            indices: Vec::new(),
            values: Vec::new(),
            targets: Vec::new(),
            weights: Vec::new(),
            growth: Growth::default(),
        }
    }

    /// The rows, or `None` if they do not fit together, as they may not in a file.
    pub fn batch(&self) -> Option<Batch<'_>> {
        let rows = SparseRows::new(&self.offsets, &self.indices, &self.values).ok()?;
        Some(Batch::new(rows, &self.targets).weighted(&self.weights))
    }

    /// How many rows of non-zero weight it holds.
    pub fn rows(&self) -> u64 {
        self.weights.iter().filter(|&&weight| weight > 0.0).count() as u64
    }

    /// What [`push`](Self::push) needs, if the width is still in doubt after `batch` and the rows
    /// can be kept.
    pub fn admit(&self, batch: Batch<'_>, columns: usize) -> Option<Growth> {
        let Rows::Sparse(sparse) = batch.rows else { return None };
        let mut growth = self.growth;
        let mut numbers = self.values.len() + self.targets.len() + batch.targets.len();
        for row in 0..batch.rows.len() {
            let count = self.weights.len() + row + 1;
            let (indices, _) = sparse.row(row);
            let width = indices.iter().max().map_or(0, |&largest| largest as usize + 1);
            if width > growth.width {
                growth = Growth { width, last_rise: count };
            }
            numbers += indices.len();
            let is_quiet = count.saturating_sub(QUIET_ROWS) / 2 > growth.last_rise;
            if is_quiet || count > MOST_ROWS || numbers > MOST_NUMBERS {
                return None;
            }
        }
        is_tame(batch, columns).then_some(growth)
    }

    /// Whether `reduced` should stand in for now. A stream that keeps gaining columns faster than
    /// rows will probably outgrow `full`, which meanwhile could determine no slope and would pay
    /// O(p³) for each prediction. The bar is lower once `reduced` `is_trying`, so as not to dither.
    pub fn looks_wide(&self, columns: usize, is_trying: bool) -> bool {
        let rows = self.weights.len();
        let bar = if is_trying { rows } else { rows + rows / 4 };
        columns > bar.max(FEW_COLUMNS) && self.growth.last_rise >= FEW_ROWS
    }

    pub fn push(&mut self, batch: Batch<'_>, growth: Growth) {
        let Rows::Sparse(sparse) = batch.rows else { return };
        for row in 0..batch.rows.len() {
            let (indices, values) = sparse.row(row);
            self.indices.extend_from_slice(indices);
            self.values.extend_from_slice(values);
            self.offsets.push(self.indices.len());
            self.weights.push(batch.weights.map_or(1.0, |weights| weights[row]));
        }
        self.targets.extend_from_slice(batch.targets);
        self.growth = growth;
    }

    #[cfg(feature = "save")]
    pub fn is_consistent(&self, columns: usize, targets: usize) -> bool {
        self.batch().is_some_and(|batch| {
            batch.check_shape(columns, targets, None).is_ok() && is_tame(batch, columns)
        })
    }
}

fn is_tame(batch: Batch<'_>, columns: usize) -> bool {
    let Rows::Sparse(sparse) = batch.rows else { return false };
    let small = |values: &[f64]| values.iter().all(|value| value.abs() < TAME);
    let row_is_tame = |row| sparse.checked_row(row, columns).is_ok_and(|(_, values)| small(values));
    small(batch.targets)
        && batch.weights.unwrap_or(&[]).iter().all(|weight| (0.0..TAME).contains(weight))
        && (0..batch.rows.len()).all(row_is_tame)
}
