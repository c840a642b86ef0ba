//! Generated and real data sets for tests, examples and benchmarks.

mod batch_fit;
mod classes;
mod close;
mod generated;
mod nist;
mod real;
mod sparse;
mod untidy;

pub use batch_fit::BatchFit;
pub use classes::{Records, binary_outcomes, count_outcomes, gamma_outcomes};
pub use close::{assert_close, assert_within};
pub use generated::{gaussian, line, noisy_plane, normals, plane};
pub use nist::{Certified, nist};
pub use real::{DENSE_SETS, load, shared_dir};
pub use sparse::{SparseTable, load_reviews, load_svmlight, sparse_text};
pub use untidy::{Kind, Untidy, seeds};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

/// The numbers below `count` in a seeded random order.
pub fn permutation(count: usize, seed: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
    order
}

/// Dense rows with one target.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// How many features a row has.
    pub columns: usize,
    /// The features, row after row.
    pub x: Vec<f64>,
    /// The targets.
    pub y: Vec<f64>,
}

impl Table {
    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.y.len()
    }

    /// The features of one row.
    pub fn row(&self, row: usize) -> &[f64] {
        &self.x[row * self.columns..][..self.columns]
    }

    /// A copy of the given rows, in the given order.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut chosen = Self { columns: self.columns, ..Self::default() };
        for row in rows {
            chosen.x.extend_from_slice(self.row(row));
            chosen.y.push(self.y[row]);
        }
        chosen
    }

    /// A copy with the rows in a seeded random order.
    pub fn shuffled(&self, seed: u64) -> Self {
        self.select(permutation(self.rows(), seed))
    }

    /// The mean squared difference between the targets and `predictions`.
    pub fn mse(&self, predictions: &[f64]) -> f64 {
        assert_eq!(predictions.len(), self.rows());
        self.y.iter().zip(predictions).map(|(y, p)| (y - p).powi(2)).sum::<f64>()
            / self.rows() as f64
    }
}
