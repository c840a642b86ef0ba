//! The rolling window: rows are taken out again, and the factor is rebuilt before that loses digits.

use ksgd_kernels::triangle::Ahead;

use super::block::Block;
use super::fit::{Fit, Run};
use super::grid::Grid;
use super::options::Settings;

/// A sum that falls to this share of its peak has lost three digits to cancellation.
const LEAST_SHARE: f64 = 1e-3;
/// Rounding also piles up slowly, so the factor lasts at most this many windows.
const MOST_WINDOWS: u64 = 8;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Window {
    /// A ring that grows to one slot more than the window. A weight of 0 marks the free slot.
    rows: Grid,
    weights: Vec<f64>,
    next: usize,
    /// The largest value of each sum in [`watch`] since the last rebuild.
    peaks: Vec<f64>,
    removals: u64,
}

/// Calls `visit` on the sums that taking a row out subtracts from, a slice at a time, with their peaks.
fn watch(
    settings: &Settings,
    fit: &Fit,
    mut peaks: &mut [f64],
    mut visit: impl FnMut(&mut [f64], &[f64]),
) {
    let Fit { moments, factor, .. } = fit;
    let mut next =
        |sums: &[f64]| visit(peaks.split_off_mut(..sums.len()).expect("a peak a sum"), sums);
    next(&factor.pivots);
    next(&moments.squares()[..factor.width()]);
    for (residual, column) in factor.residuals.iter().zip(factor.columns()..) {
        // The residuals of an exact fit are rounding, which comes and goes.
        next(&[residual + moments.floor(column, settings.tolerance())]);
    }
    next(&[moments.weight]);
}

impl Window {
    pub fn new(width: usize) -> Self {
        let (rows, peaks) = (Grid::zeros(0, width), vec![0.0; 2 * width + 1]);
        Self { rows, weights: Vec::new(), next: 0, peaks, removals: 0 }
    }

    pub fn is_consistent(&self, size: usize, width: usize) -> bool {
        let slots = self.weights.len();
        self.rows.has_shape(slots, width)
            && self.peaks.len() == 2 * width + 1
            && (slots == size + 1 && self.next < slots || slots <= size && self.next == slots)
    }

    /// Keeps a padded row that is about to be learned.
    pub fn store(&mut self, size: usize, row: &[f64], weight: f64) {
        if self.next == self.weights.len() {
            self.rows.extend(self.next + 1, 0..0);
            self.weights.push(0.0);
        }
        self.rows.row_mut(self.next).copy_from_slice(row);
        self.weights[self.next] = weight;
        self.next = if self.next == size { 0 } else { self.next + 1 };
    }

    /// Takes the oldest row out of `fit` if the window has overflowed. `block` is scratch.
    pub fn slide(&mut self, settings: &Settings, fit: &mut Fit, run: &mut Run, block: &mut Block) {
        let Some(weight) = self.weights.get_mut(self.next).map(std::mem::take) else { return };
        watch(settings, fit, &mut self.peaks, |peaks, sums| {
            peaks
                .iter_mut()
                .zip(sums)
                .for_each(|(peak, &sum)| *peak = if sum > *peak { sum } else { *peak });
        });
        run.slot().copy_from_slice(self.rows.row(self.next));
        self.rows.row_mut(self.next).fill(0.0);
        fit.stage(settings, run, -weight);
        fit.commit(settings, run);
        self.removals += 1;
        let mut holds = self.removals < MOST_WINDOWS * (self.weights.len() as u64).max(32);
        watch(settings, fit, &mut self.peaks, |peaks, sums| {
            for (peak, &sum) in peaks.iter().zip(sums) {
                holds &= (sum >= LEAST_SHARE * peak) & (sum < f64::INFINITY);
            }
        });
        if !holds {
            self.rebuild(settings, fit, run, block);
        }
    }

    fn rebuild(&mut self, settings: &Settings, fit: &mut Fit, run: &mut Run, block: &mut Block) {
        fit.clear(settings);
        let mut slots = (self.next + 1..self.weights.len()).chain(0..self.next).peekable();
        while let Some(slot) = slots.next() {
            block.push(self.rows.row(slot), self.weights[slot]);
            if block.room() == 0 || slots.peek().is_none() {
                let scratch = run.slot();
                fit.moments.add_block(settings.level, block, scratch);
                fit.moments.write_floors(settings.tolerance(), scratch);
                fit.factor.absorb(settings, block, scratch, Ahead::default());
            }
        }
        self.peaks.fill(0.0);
        self.removals = 0;
    }

    pub fn width(&self) -> usize {
        self.rows.width()
    }

    /// A copy whose column `j` is our column `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let (rows, weights) = (self.rows.select(sources), self.weights.clone());
        Self { rows, weights, next: self.next, ..Self::new(sources.len()) }
    }

    /// Inserts columns of zeros after the features.
    pub fn insert_columns(&mut self, columns: std::ops::Range<usize>) {
        for at in [2 * columns.start, columns.start] {
            self.peaks.splice(at..at, columns.clone().map(|_| 0.0));
        }
        self.rows.extend(self.weights.len(), columns);
    }
}
