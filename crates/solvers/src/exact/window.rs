//! The rolling window: rows are taken out again, and the sums are rebuilt before that loses digits.
//!
//! Rows that need no prediction are only stored. Sums that have fallen behind are rebuilt as of the
//! last checkpoint and then follow row by row, so their bits do not depend on when they are read.

use std::ops::Range;

use ksgd_kernels::Level;
use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS};

use super::block::Block;
use super::factor::Factor;
use super::offer::Offer;
use super::rotation::Run;
use super::settings::Settings;
use super::sums::Sums;
use crate::numeric::matrix::Matrix;
use crate::{Batch, Result};

/// A sum that falls to this share of its peak has lost three digits to cancellation.
const LEAST_SHARE: f64 = 1e-3;
/// Rounding also piles up slowly, so the factor lasts at most this many windows.
const MOST_WINDOWS: u64 = 8;
/// This many checkpoints in a row start from the sums of the rows that their windows share.
const SHARING: u64 = 3;
/// They do so only with this many rows for each column, beside which those take little memory.
const SHARED_ROWS: usize = 4;

/// The distance between checkpoints while this many rows are held. It weighs the rebuilds that
/// frequent reads pay for against the single rows that one read does.
#[inline]
fn spacing(held: usize) -> usize {
    1 << (held / 4).max(32).ilog2()
}

/// The latest rows. Row `i` of those stored is in slot `i % slots`.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub size: usize,
    /// How many rows had left before the first stored one.
    pub earlier: u64,
    count: u64,
    rows: Matrix,
    weights: Vec<f64>,
}

/// What sums that follow a window keep beside them, to bound the error of their downdates.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rolling {
    /// The largest value of each sum in [`watch`] since the last rebuild.
    peaks: Vec<f64>,
    downdates: u64,
    /// The sums of these rows. They only save time: a rebuild gets the same bits without them.
    shared: Option<(Range<u64>, Sums)>,
    scratch: Block,
}

impl Rolling {
    pub fn new(width: usize) -> Self {
        Self {
            peaks: vec![0.0; 2 * width + 1],
            downdates: 0,
            shared: None,
            scratch: Block::new(width),
        }
    }

    /// Adds features that have been 0 so far.
    pub fn extend(&mut self, columns: Range<usize>) {
        for at in [2 * columns.start, columns.start] {
            self.peaks.splice(at..at, columns.clone().map(|_| 0.0));
        }
        self.shared = None;
        self.scratch.insert_columns(columns);
    }
}

/// Calls `visit` on the sums that a downdate subtracts from, a slice at a time, with their peaks.
fn watch(
    settings: &Settings,
    sums: &Sums,
    mut peaks: &mut [f64],
    mut visit: impl FnMut(&mut [f64], &[f64]),
) {
    let Sums { moments, factor, .. } = sums;
    let mut next =
        |sums: &[f64]| visit(peaks.split_off_mut(..sums.len()).expect("a peak a sum"), sums);
    next(&factor.pivots);
    next(&moments.squares()[..factor.width()]);
    for (residual, column) in factor.residuals.iter().zip(factor.columns()..) {
        // The residuals of an exact fit are rounding, which comes and goes.
        next(&[residual + moments.tolerance(column, settings.tolerance())]);
    }
    next(&[moments.weight]);
}

impl Window {
    /// `width` counts the features and the targets.
    pub fn new(size: usize, width: usize) -> Self {
        Self { size, earlier: 0, count: 0, rows: Matrix::zeros(0, width), weights: Vec::new() }
    }

    /// How many rows a window of this size stores.
    #[inline]
    pub fn slots(size: usize) -> usize {
        size.saturating_add(spacing(size))
    }

    /// How many rows have been stored, those that have left included.
    #[inline]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The rows in the window with their weights, the oldest first.
    pub fn held(&self) -> impl Iterator<Item = (&[f64], f64)> + Clone {
        let rows = self.count.saturating_sub(self.size as u64)..self.count;
        let slots = rows.map(|row| self.slot_of(row));
        slots.map(|slot| (&self.rows.row(slot)[..self.rows.width()], self.weights[slot]))
    }

    /// A copy whose column `j` is our column `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        Self { rows: self.rows.select(sources), weights: self.weights.clone(), ..*self }
    }

    /// Adds features that have been 0 so far.
    pub fn extend(&mut self, columns: Range<usize>) {
        self.rows.extend(self.weights.len(), columns);
    }

    /// Gets the memory for this many more rows, of this width.
    #[inline]
    pub fn reserve(&mut self, rows: usize, width: usize) -> Result<()> {
        let most = Self::slots(self.size);
        self.rows.make_room([most.min(self.weights.len() + rows), most], width)
    }

    #[inline]
    fn slot_of(&self, row: u64) -> usize {
        (row % Self::slots(self.size) as u64) as usize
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

    /// Checks the rows of a batch and stores them, up to the first bad one.
    pub fn store(
        &mut self,
        level: Level,
        batch: Batch<'_>,
        features: usize,
        rolling: &mut Rolling,
        run: &mut Run,
    ) -> Result<()> {
        let (rows, block) = (batch.rows.len(), &mut rolling.scratch);
        for first in (0..rows).step_by(BLOCK_ROWS) {
            let part = batch.slice(first..rows.min(first + BLOCK_ROWS));
            let checked = block.append(level, &Offer::Whole(part), features, run.slot());
            for (row, &weight) in block.weights().iter().enumerate() {
                block.read(row, self.next_slot(weight));
            }
            block.clear();
            checked.map_err(|error| error.after_rows(first))?;
        }
        Ok(())
    }

    /// Brings `sums` to the latest row. A `companion` factor follows them; a rebuild discards it,
    /// and `renew` then gives the next.
    pub fn catch_up(
        &self,
        settings: &Settings,
        (sums, rolling): (&mut Sums, &mut Rolling),
        run: &mut Run,
        companion: &mut Option<Factor>,
        renew: impl Fn(&Sums) -> Option<Factor>,
    ) {
        run.size_for(sums);
        let spacing = spacing(self.count.min(self.size as u64) as usize) as u64;
        let checkpoint = self.count - self.count % spacing;
        if sums.added < checkpoint {
            let first = checkpoint - checkpoint % (SHARING * spacing);
            let start = (first + (SHARING - 1) * spacing).saturating_sub(self.size as u64);
            let shares = start < first && self.size >= SHARED_ROWS * sums.factor.width();
            sums.added = checkpoint;
            self.rebuild(settings, (sums, rolling), shares.then_some(start..first), run);
            *companion = None;
        }
        for row in sums.added..self.count {
            if companion.is_none() {
                *companion = renew(sums);
            }
            self.stage(settings, sums, run, row, 1.0);
            run.commit(settings, sums, companion.as_mut());
            self.slide(settings, (sums, rolling), run, companion);
        }
    }

    /// Stages a stored row; with a `sign` of −1, to be taken out.
    fn stage(&self, settings: &Settings, sums: &mut Sums, run: &mut Run, row: u64, sign: f64) {
        let slot = self.slot_of(row);
        run.slot().copy_from_slice(self.rows.row(slot));
        run.stage(settings, sums, sign * self.weights[slot]);
    }

    /// Takes the oldest row out of `sums` if their last one has overflowed the window.
    pub fn slide(
        &self,
        settings: &Settings,
        (sums, rolling): (&mut Sums, &mut Rolling),
        run: &mut Run,
        companion: &mut Option<Factor>,
    ) {
        let Some(oldest) = sums.added.checked_sub(self.size as u64 + 1) else { return };
        watch(settings, sums, &mut rolling.peaks, |peaks, sums| {
            let pairs = peaks.iter_mut().zip(sums);
            pairs.for_each(|(peak, &sum)| *peak = if sum > *peak { sum } else { *peak });
        });
        self.stage(settings, sums, run, oldest, -1.0);
        run.commit(settings, sums, companion.as_mut());
        rolling.downdates += 1;
        let mut holds = rolling.downdates < MOST_WINDOWS * (self.size as u64 + 1).max(32);
        watch(settings, sums, &mut rolling.peaks, |peaks, sums| {
            for (peak, &sum) in peaks.iter().zip(sums) {
                holds &= (sum >= LEAST_SHARE * peak) & (sum < f64::INFINITY);
            }
        });
        if !holds {
            self.rebuild(settings, (sums, rolling), None, run);
            *companion = None;
        }
    }

    /// Sums afresh the window that ends at the last row added, starting with the `shared` rows.
    fn rebuild(
        &self,
        settings: &Settings,
        (sums, rolling): (&mut Sums, &mut Rolling),
        shared: Option<Range<u64>>,
        run: &mut Run,
    ) {
        let held = sums.added.saturating_sub(self.size as u64)..sums.added;
        let (done, block) =
            (shared.clone().unwrap_or(held.start..held.start), &mut rolling.scratch);
        if shared.is_some() {
            let (rows, kept) = rolling.shared.get_or_insert_with(|| (0..0, sums.clone()));
            if *rows != done {
                kept.clear();
                self.add_blocks(settings, kept, done.clone(), run, block);
                rows.clone_from(&done);
            }
            sums.copy_from(kept);
        } else {
            sums.clear();
        }
        self.add_blocks(
            settings,
            sums,
            (held.start..done.start).chain(done.end..held.end),
            run,
            block,
        );
        (sums.removed, sums.added) = (held.start, held.end);
        rolling.peaks.fill(0.0);
        rolling.downdates = 0;
    }

    fn add_blocks(
        &self,
        settings: &Settings,
        sums: &mut Sums,
        rows: impl Iterator<Item = u64>,
        run: &mut Run,
        block: &mut Block,
    ) {
        let mut slots = rows.map(|row| self.slot_of(row)).peekable();
        while let Some(slot) = slots.next() {
            block.push(self.rows.row(slot), self.weights[slot]);
            if block.room() == 0 || slots.peek().is_none() {
                sums.add_block(settings, block, run.scratch(), Ahead::default());
            }
        }
    }
}
