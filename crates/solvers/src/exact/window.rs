//! The rolling window: rows are taken out again, and the factor is rebuilt before that loses digits.
//!
//! Rows that need no prediction are only stored. A fit that has fallen behind is rebuilt as of the
//! last checkpoint and then follows row by row, so its bits do not depend on when it is asked for.

use std::ops::Range;

use ksgd_kernels::triangle::Ahead;

use super::block::Block;
use super::fit::{Fit, Run};
use super::grid::Grid;
use super::options::Settings;
use crate::Result;

/// A sum that falls to this share of its peak has lost three digits to cancellation.
const LEAST_SHARE: f64 = 1e-3;
/// Rounding also piles up slowly, so the factor lasts at most this many windows.
const MOST_WINDOWS: u64 = 8;
/// This many checkpoints in a row start from one fit of the rows that their windows share.
const SHARING: u64 = 3;
/// They do so only with this many rows for each column, beside which that fit takes little memory.
const SHARED_ROWS: usize = 4;

/// The distance between checkpoints while this many rows are held. It weighs the rebuilds that
/// frequent reads pay for against the single rows that one read does.
#[inline]
fn spacing(held: usize) -> usize {
    1 << (held / 4).max(32).ilog2()
}

/// How many rows a window of this size stores.
#[inline]
pub(super) fn slots(size: usize) -> usize {
    size.saturating_add(spacing(size))
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Window {
    pub ring: Ring,
    pub wear: Wear,
}

/// The latest rows. Row `i` of the stream is in slot `i % slots`.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Ring {
    size: usize,
    count: u64,
    rows: Grid,
    weights: Vec<f64>,
}

/// What taking rows out has done to a fit since it was last rebuilt.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Wear {
    /// The largest value of each sum in [`watch`].
    peaks: Vec<f64>,
    removals: u64,
    /// These rows, fitted afresh. It only saves time: the next rebuild gets the same bits without it.
    #[cfg_attr(feature = "save", serde(skip))]
    shared: Option<(Range<u64>, Fit)>,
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
    pub fn new(size: usize, width: usize) -> Self {
        let ring = Ring { size, count: 0, rows: Grid::zeros(0, width), weights: Vec::new() };
        Self { ring, wear: Wear { peaks: vec![0.0; 2 * width + 1], removals: 0, shared: None } }
    }

    pub fn is_consistent(&self, size: usize, fit: &Fit) -> bool {
        let (Self { ring, wear }, width) = (self, fit.factor.width());
        ring.size == size
            && (fit.rows..1 << 62).contains(&ring.count)
            && ring.weights.len() as u64 == ring.count.min(slots(size) as u64)
            && ring.weights.iter().all(|&weight| weight > 0.0)
            && ring.rows.has_shape(ring.weights.len(), width)
            && wear.peaks.len() == 2 * width + 1
    }

    /// A copy whose column `j` is our column `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let (rows, weights) = (self.ring.rows.select(sources), self.ring.weights.clone());
        Self { ring: Ring { rows, weights, ..self.ring }, ..Self::new(0, sources.len()) }
    }

    /// Inserts columns of zeros after the features.
    pub fn insert_columns(&mut self, columns: Range<usize>) {
        for at in [2 * columns.start, columns.start] {
            self.wear.peaks.splice(at..at, columns.clone().map(|_| 0.0));
        }
        self.wear.shared = None;
        self.ring.rows.extend(self.ring.weights.len(), columns);
    }
}

impl Ring {
    /// How many rows have been stored, those that have left included.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Gets the memory for this many more rows, of this width.
    #[inline]
    pub fn make_room(&mut self, rows: usize, width: usize) -> Result<()> {
        let most = slots(self.size);
        self.rows.make_room([most.min(self.weights.len() + rows), most], width)
    }

    #[inline]
    fn slot_of(&self, row: u64) -> usize {
        (row % slots(self.size) as u64) as usize
    }

    /// Where a padded row of this weight goes.
    #[inline]
    pub fn next_slot(&mut self, weight: f64) -> &mut [f64] {
        let slot = self.slot_of(self.count);
        if slot == self.weights.len() {
            self.rows.extend(slot + 1, 0..0);
            self.weights.push(0.0);
        }
        (self.weights[slot], self.count) = (weight, self.count + 1);
        self.rows.row_mut(slot)
    }

    /// Stores the rows of `block`, and empties it.
    pub fn take_all(&mut self, block: &mut Block) {
        for (row, &weight) in block.weights().iter().enumerate() {
            block.read(row, self.next_slot(weight));
        }
        block.clear();
    }

    /// Brings `fit` to the latest row. `block` is scratch.
    pub fn catch_up(
        &self,
        settings: &Settings,
        (fit, wear): (&mut Fit, &mut Wear),
        run: &mut Run,
        block: &mut Block,
    ) {
        run.size_for(&fit.factor);
        let spacing = spacing(settings.rows_held(self.count) as usize) as u64;
        let checkpoint = self.count - self.count % spacing;
        if fit.rows < checkpoint {
            fit.rows = checkpoint;
            let first = checkpoint - checkpoint % (SHARING * spacing);
            let start = (first + (SHARING - 1) * spacing).saturating_sub(self.size as u64);
            let shares = start < first && self.size >= SHARED_ROWS * fit.factor.width();
            self.rebuild(settings, (fit, wear), shares.then_some(start..first), run, block);
        }
        for row in fit.rows..self.count {
            fit.begin_run(settings, false);
            self.rotate(settings, fit, run, (row, 1.0));
            self.slide(settings, (fit, wear), run, block);
        }
    }

    /// Adds a stored row to `fit`, or with a sign of −1 takes it out.
    fn rotate(&self, settings: &Settings, fit: &mut Fit, run: &mut Run, (row, sign): (u64, f64)) {
        let slot = self.slot_of(row);
        run.slot().copy_from_slice(self.rows.row(slot));
        fit.stage(settings, run, sign * self.weights[slot]);
        fit.commit(settings, run);
    }

    /// Takes the oldest row out of `fit` if its last one has overflowed the window.
    pub fn slide(
        &self,
        settings: &Settings,
        (fit, wear): (&mut Fit, &mut Wear),
        run: &mut Run,
        block: &mut Block,
    ) {
        let Some(oldest) = fit.rows.checked_sub(self.size as u64 + 1) else { return };
        watch(settings, fit, &mut wear.peaks, |peaks, sums| {
            let pairs = peaks.iter_mut().zip(sums);
            pairs.for_each(|(peak, &sum)| *peak = if sum > *peak { sum } else { *peak });
        });
        self.rotate(settings, fit, run, (oldest, -1.0));
        wear.removals = wear.removals.saturating_add(1);
        let mut holds = wear.removals < MOST_WINDOWS * (self.size as u64 + 1).max(32);
        watch(settings, fit, &mut wear.peaks, |peaks, sums| {
            for (peak, &sum) in peaks.iter().zip(sums) {
                holds &= (sum >= LEAST_SHARE * peak) & (sum < f64::INFINITY);
            }
        });
        if !holds {
            self.rebuild(settings, (fit, wear), None, run, block);
        }
    }

    /// Fits afresh the window that ends at the fit's count of rows, starting with the `shared` ones.
    fn rebuild(
        &self,
        settings: &Settings,
        (fit, wear): (&mut Fit, &mut Wear),
        shared: Option<Range<u64>>,
        run: &mut Run,
        block: &mut Block,
    ) {
        let held = fit.rows.saturating_sub(self.size as u64)..fit.rows;
        let done = shared.clone().unwrap_or(held.start..held.start);
        if shared.is_some() {
            let (rows, kept) = wear.shared.get_or_insert_with(|| (0..0, fit.clone()));
            if *rows != done {
                kept.clear(settings);
                self.absorb(settings, kept, done.clone(), run, block);
                rows.clone_from(&done);
            }
            fit.copy_rows(kept);
        } else {
            fit.clear(settings);
        }
        self.absorb(settings, fit, (held.start..done.start).chain(done.end..held.end), run, block);
        wear.peaks.fill(0.0);
        wear.removals = 0;
    }

    /// Adds stored rows to `fit` in blocks, without counting them.
    fn absorb(
        &self,
        settings: &Settings,
        fit: &mut Fit,
        rows: impl Iterator<Item = u64>,
        run: &mut Run,
        block: &mut Block,
    ) {
        let mut slots = rows.map(|row| self.slot_of(row)).peekable();
        while let Some(slot) = slots.next() {
            block.push(self.rows.row(slot), self.weights[slot]);
            if block.room() == 0 || slots.peek().is_none() {
                fit.absorb(settings, block, run, Ahead::default());
            }
        }
    }
}
