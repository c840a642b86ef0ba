//! What is kept of each level.

use std::ops::Range;

use crate::numeric::records::{add_multiple, prefetch_record, try_grow};
use crate::{Error, Result};

/// A level's record starts with these two, and a pair of levels has only them.
pub(super) const ROWS: usize = 0;
pub(super) const WEIGHT: usize = 1;
const MEANS: usize = 2;

/// For each level, its count of rows, their weight, and the means of their regressors and targets.
#[derive(Clone, Debug)]
pub(super) struct Levels {
    /// The means are measured from here, so that an offset such as a timestamp's costs no digits.
    pub origin: Vec<f64>,
    pub table: Vec<f64>,
}

/// The count and the weight of some rows.
pub(super) type Size = [f64; MEANS];

impl Levels {
    pub fn new(width: usize) -> Self {
        Self { origin: vec![0.0; width], table: Vec::new() }
    }

    #[inline]
    pub fn stride(&self) -> usize {
        MEANS + self.origin.len()
    }

    pub fn len(&self) -> usize {
        self.table.len() / self.stride()
    }

    #[inline]
    pub fn rows(&self, level: usize) -> u64 {
        self.table[level * self.stride() + ROWS] as u64
    }

    #[inline]
    pub fn weight(&self, level: usize) -> f64 {
        self.table[level * self.stride() + WEIGHT]
    }

    #[inline]
    pub fn means(&self, level: usize) -> &[f64] {
        &self.table[level * self.stride()..][MEANS..self.stride()]
    }

    /// The levels that have rows.
    pub fn occurring(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len()).filter(|&level| self.weight(level) > 0.0)
    }

    #[inline(always)]
    pub fn prefetch(&self, level: usize) {
        prefetch_record(&self.table, level, self.stride());
    }

    /// Adds rows with the mean `point` to a level, and writes its distance from the earlier mean.
    /// Returns the weight with which that completes the sums within the levels (Welford).
    #[inline(always)]
    pub fn add(&mut self, level: usize, added: Size, point: &[f64], distance: &mut [f64]) -> f64 {
        let stride = MEANS + point.len();
        let (totals, means) = self.table[level * stride..][..stride].split_at_mut(MEANS);
        let earlier = totals[WEIGHT];
        totals[ROWS] += added[ROWS];
        totals[WEIGHT] += added[WEIGHT];
        let share = added[WEIGHT] / totals[WEIGHT];
        let distance = &mut distance[..point.len()];
        for (j, x) in point.iter().enumerate() {
            distance[j] = x - means[j];
        }
        add_multiple(share, distance, means);
        earlier * share
    }

    /// Makes room for so many levels, and adds regressors that have been 0 so far.
    pub fn extend(&mut self, levels: usize, regressors: Range<usize>) -> Result<()> {
        let (old, stride) = (self.stride(), self.stride() + regressors.len());
        let (count, length) = (self.len(), levels.saturating_mul(stride));
        if !try_grow(&mut self.table, length) {
            return Err(Error::TooLarge(format!(
                "could not get {:.1} GB for the means of {} columns in {levels} levels (the limit is 8.6)",
                length as f64 * 8e-9,
                stride - MEANS,
            )));
        }
        let at = MEANS + regressors.start;
        for level in (0..if regressors.is_empty() { 0 } else { count }).rev() {
            let (from, to) = (level * old, level * stride);
            self.table.copy_within(from + at..from + old, to + at + regressors.len());
            self.table.copy_within(from..from + at, to);
            self.table[to + at..][..regressors.len()].fill(0.0);
        }
        self.origin.splice(regressors.start..regressors.start, regressors.map(|_| 0.0));
        Ok(())
    }

    /// Measures the same means from another origin.
    #[cfg(feature = "save")]
    pub fn move_origin(&mut self, origin: &[f64]) {
        let stride = self.stride();
        for level in self.table.chunks_exact_mut(stride).filter(|level| level[WEIGHT] > 0.0) {
            let moves = self.origin.iter().zip(origin).map(|(old, new)| old - new);
            level[MEANS..].iter_mut().zip(moves).for_each(|(mean, step)| *mean += step);
        }
        self.origin.copy_from_slice(origin);
    }
}
