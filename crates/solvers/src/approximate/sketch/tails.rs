//! Columns such as radial basis features, whose peaks say nothing of their scale.
//!
//! Such a column is the tail of a function with no units: it stays within ±1, and its values span
//! many powers of ten, so the next may be as many above its peak. Where there are many tails, they
//! and the columns that have not yet shown otherwise all take the largest peak among them.
//!
//! Without this, the first row near a narrow bump gets a wild prediction, and the excess loss in
//! `cargo xtask accuracy ames --methods sketch --features bumps` is 0.66 in place of 0.04.

use crate::approximate::watchdog::larger;

/// After n rows, a column is a tail if a value was below its peak by this times n³. The smallest
/// of n ordinary values is about 1/n of the largest, and 1/n² for squares.
const DEPTH: f64 = 32.0;
/// Chance makes fewer tails than this, and less than this share of the columns within ±1.
const FEWEST: (usize, f64) = (8, 1.0 / 32.0);
/// A value below this, while most columns are still constant, shows that they have underflowed.
const FAINT: f64 = 1e-18;
/// A peak shows a column's scale once the column's squares are worth this many peaks.
const PROVEN: f64 = 4.0;
/// Among about this many rows, none may have come near any centre.
const FEW_ROWS: f64 = 8.0;

/// What the prior is told of one column.
#[derive(Clone, Copy)]
pub(super) struct Column {
    pub squares: f64,
    pub peak: f64,
    pub least: f64,
}

/// How many columns there are of each kind.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub varied: usize,
    /// Those that have varied within ±1.
    small: usize,
    tails: usize,
    faint: usize,
}

impl Counts {
    pub fn show_tails(&self, columns: usize) -> bool {
        (self.tails >= FEWEST.0 && self.tails as f64 >= FEWEST.1 * self.small as f64)
            || (self.faint > 0 && columns >= FEWEST.0.max(2 * self.varied))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tails {
    rows: f64,
    mean_weight: f64,
    /// The peak that they share, or 0.
    shared: f64,
}

impl Tails {
    pub fn new(rows: u64, mean_weight: f64) -> Self {
        Self { rows: rows as f64, mean_weight, shared: 0.0 }
    }

    #[inline(always)]
    pub fn count(&self, column: Column, counts: &mut Counts) {
        let small = (column.peak > 0.0) & (column.peak <= 1.0);
        counts.varied += usize::from(column.peak > 0.0);
        counts.small += usize::from(small);
        counts.tails += usize::from(small & self.is_deep(column));
        counts.faint += usize::from(small & (column.least < FAINT) & self.is_unproven(column));
    }

    /// Sets the shared peak, which starts from 1.
    pub fn share(&mut self, columns: impl Iterator<Item = Column>) {
        let included = columns.filter(|&column| self.includes(column));
        let largest = included.fold(0.0, |peak, column| column.peak.max(peak));
        self.shared = largest.powf(self.rows / (self.rows + FEW_ROWS));
    }

    /// The peak that the column's prior goes by.
    #[inline(always)]
    pub fn peak_of(&self, column: Column) -> f64 {
        larger(column.peak, if self.includes(column) { self.shared } else { 0.0 })
    }

    #[inline(always)]
    fn includes(&self, column: Column) -> bool {
        (column.peak <= 1.0) & (self.is_deep(column) | self.is_unproven(column))
    }

    #[inline(always)]
    fn is_deep(&self, column: Column) -> bool {
        DEPTH * self.rows.powi(3) * column.least < column.peak
    }

    #[inline(always)]
    fn is_unproven(&self, column: Column) -> bool {
        column.squares <= PROVEN * self.mean_weight * column.peak.powi(2)
    }
}
