//! What stays the same from row to row.

use ksgd_kernels::Level;
use ksgd_kernels::triangle::BLOCK_ROWS;

use super::thresholds::{DEPENDENT, DEPENDENT_WITH_FORGETTING};
use crate::numeric::threads::Threads;

/// The weights within a block fall by no more than this. A column that has gone quiet would
/// otherwise be outweighed by the rounding in the others before its own tolerance could tell.
const STEEPEST_BLOCK: f64 = 1e-4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The forgetting factor: what each row multiplies the weights of the earlier ones by.
    pub forgetting: f64,
    pub threads: Threads,
    pub level: Level,
}

impl Default for Settings {
    fn default() -> Self {
        Self { forgetting: 1.0, threads: Threads::saved(1), level: Level::detect() }
    }
}

impl Settings {
    #[inline]
    pub fn forgets(&self) -> bool {
        self.forgetting < 1.0
    }

    /// What forgetting leaves of a row after this many more.
    #[inline]
    pub fn decay(&self, rows: usize) -> f64 {
        match i32::try_from(rows) {
            _ if !self.forgets() => 1.0,
            Ok(rows) => self.forgetting.powi(rows),
            Err(_) => self.forgetting.powf(rows as f64),
        }
    }

    /// How many rows make a block, unless they are forgotten too fast for blocks to pay.
    #[inline]
    pub fn block_rows(&self) -> Option<usize> {
        let mut sizes = (0..5).map(|halvings| BLOCK_ROWS >> halvings);
        sizes.find(|&rows| self.decay(rows) >= STEEPEST_BLOCK)
    }

    /// A column is dependent if the others explain all but this share of its spread.
    #[inline]
    pub fn tolerance(&self) -> f64 {
        if self.forgets() { DEPENDENT_WITH_FORGETTING } else { DEPENDENT }
    }

    /// How many rows of equal weight so many are worth after forgetting (Kish).
    pub fn effective_rows(&self, rows: u64) -> f64 {
        let (rows, half_rate) = (rows as f64, -self.forgetting.ln() / 2.0);
        if self.forgets() { (rows * half_rate).tanh() / half_rate.tanh() } else { rows }
    }
}
