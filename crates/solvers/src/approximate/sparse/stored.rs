//! A row's step when earlier rows are stored.

use ksgd_kernels::sparse::{Changes, Sums};
use ksgd_kernels::{Real, prefetch};

use super::SparseReducedKsgd;
use super::learn::Scratch;
use super::prior::SHARP_CUT;
use super::row::{self, Entries};
use super::window::Link;
use crate::Rows;

impl SparseReducedKsgd {
    /// Lists the overlaps once and with no branch, since they cannot be foreseen.
    pub(super) fn find_overlaps(&mut self) {
        let Scratch { row, overlaps, .. } = &mut self.scratch;
        overlaps.resize(row.length, 0);
        let mut found = 0;
        for (position, (column, value)) in (0..).zip(row.entries()) {
            overlaps[found] = position;
            found +=
                usize::from((self.diagonal.columns[column].newest != Link::NONE) & (value != 0.0));
        }
        overlaps.truncate(found);
    }

    /// The identity prior never rises, so a row needs only its plain sums, gains and overlaps.
    #[inline(never)]
    pub(super) fn weigh_under_identity(&mut self, rows: &Rows<'_>, number: usize) -> Sums {
        let Scratch { row, overlaps, .. } = &mut self.scratch;
        let (Entries { indices, values, changes: Changes { kept, gains, .. } }, diagonal) =
            (row.parts(), &self.diagonal);
        let ahead = row::ahead(rows, number, indices.len()).unwrap_or(indices);
        let (features, forgetting) = (&diagonal.columns[1..], &diagonal.forgetting);
        let (mut squares, mut fitted, mut found) = (0.0, 0.0, 0);
        kept[..indices.len()].fill(1.0);
        overlaps.resize(indices.len(), 0);
        let overlapping = &mut overlaps[..];
        for (i, (&index, &value)) in indices.iter().zip(&*values).enumerate() {
            prefetch(features.as_ptr().wrapping_add(ahead[i] as usize));
            let (column, place) = (&features[index as usize], index as usize + 1);
            let count = if forgetting.is_on() {
                forgetting.faded(place, column.count)
            } else {
                column.count
            };
            gains[i] = value / column.precision(place, count, &diagonal.prior);
            (squares, fitted) = (squares + value * value, fitted + value * column.slope);
            overlapping[found] = i as u32;
            found += usize::from(column.newest != Link::NONE);
        }
        overlaps.truncate(found);
        Sums { squares, fitted, fitted_after_cuts: fitted, ..Sums::default() }
    }

    #[inline(never)]
    pub(super) fn step_with_window(&mut self, weight: f64, is_wild: bool) {
        if self.diagonal.forgetting.is_on() {
            self.scratch.row.entries().for_each(|(column, _)| self.diagonal.age(column));
        }
        if self.diagonal.is_scaled {
            self.raise_priors(is_wild);
        }
        let row = self.scratch.row.parts();
        let least = if self.diagonal.is_scaled { f64::TINY.sqrt() } else { 0.0 };
        self.window.push(&mut self.diagonal, &row, least, self.totals.fit_intercept, weight);
        let Scratch { level, step, residuals, .. } = &mut self.scratch;
        let pushes = residuals.iter().map(|residual| self.eta * residual.value);
        step.take(*level, &mut self.window, &mut self.diagonal, pushes);
        if is_wild {
            self.catch_up_with_wild_values();
        }
        self.window.evict_oldest(&mut self.diagonal);
    }

    /// Cuts the slopes, and gives the row's columns their scales for its step.
    fn raise_priors(&mut self, is_wild: bool) {
        let (diagonal, window) = (&mut self.diagonal, &mut self.window);
        let Scratch { row, residuals, overlaps, .. } = &mut self.scratch;
        let Entries { indices, changes: Changes { kept, step_scales, .. }, .. } = row.parts();
        let overlaps = overlaps.iter().map(|&i| (i as usize, indices[i as usize] as usize + 1));
        if is_wild && overlaps.clone().any(|(i, _)| kept[i] < SHARP_CUT) {
            // The two parts of a huge slope would cancel, and leave their rounding behind.
            window.apply_steps(diagonal);
        }
        for (target, _) in residuals.iter().enumerate().filter(|(_, residual)| residual.cuts) {
            for (&index, kept) in indices.iter().zip(&*kept) {
                *diagonal.slope_mut(index as usize + 1, target) *= kept;
            }
            for (i, column) in overlaps.clone().filter(|&(i, _)| kept[i] < 1.0) {
                let cut = (1.0 - kept[i]) * window.waiting(diagonal, column, target);
                *diagonal.slope_mut(column, target) -= cut;
            }
        }
        for (i, column) in overlaps {
            window.alter(diagonal, column, diagonal.columns[column].count, step_scales[i]);
        }
        // Backwards, so that the first entry of a repeated column has the last word.
        for (&index, &scale) in indices.iter().zip(&*step_scales).rev() {
            diagonal.columns[index as usize + 1].scale = scale;
        }
    }

    fn catch_up_with_wild_values(&mut self) {
        let Entries { indices, values, changes: Changes { counts, scales, .. } } =
            self.scratch.row.parts();
        for (i, &index) in indices.iter().enumerate().filter(|&(i, _)| values[i] != 0.0) {
            self.window.alter(&mut self.diagonal, index as usize + 1, counts[i], scales[i]);
        }
    }

    /// Folds every stored row into the diagonal.
    pub(super) fn empty_window(&mut self) {
        while self.window.slots.iter().any(|slot| !slot.entries.is_empty()) {
            self.window.evict_oldest(&mut self.diagonal);
        }
    }
}
