//! What is kept of each level, and of each pair of levels that occurs.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::FixedState;

use crate::{Error, Result};

/// The most numbers for the levels: 8 GB.
pub(super) const MOST_NUMBERS: usize = 1 << 30;

const ROWS: usize = 0;
const WEIGHT: usize = 1;
const MEANS: usize = 2;

/// For each level, its count of rows, their weight, and the means of their regressors and targets.
#[derive(Clone, Debug)]
pub(super) struct Levels {
    /// The means are measured from here, so that an offset such as a timestamp's costs no digits.
    pub origin: Vec<f64>,
    pub table: Vec<f64>,
}

/// The rows that two levels of different factors share.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shared {
    pub rows: u64,
    pub weight: f64,
}

/// The level of the earlier factor comes first.
pub(super) type Pairs = HashMap<[u32; 2], Shared, FixedState>;

impl Shared {
    #[inline]
    pub fn add(&mut self, other: Self) {
        *self = Self { rows: self.rows + other.rows, weight: self.weight + other.weight };
    }
}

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

    /// Adds rows with the mean `point` to a level, and turns `point` into its distance from the
    /// earlier mean. Returns the weight with which that completes the sums within the levels (Welford).
    #[inline]
    pub fn add(&mut self, level: usize, added: Shared, point: &mut [f64]) -> f64 {
        let stride = self.stride();
        let (totals, means) = self.table[level * stride..][..stride].split_at_mut(MEANS);
        let earlier = totals[WEIGHT];
        totals[ROWS] += added.rows as f64;
        totals[WEIGHT] += added.weight;
        let share = added.weight / totals[WEIGHT];
        for (mean, x) in means.iter_mut().zip(point) {
            *x -= *mean;
            *mean += share * *x;
        }
        earlier * share
    }

    /// Makes room for so many levels, and adds regressors that have been 0 so far.
    pub fn extend(&mut self, levels: usize, regressors: Range<usize>) -> Result<()> {
        let (old, stride) = (self.stride(), self.stride() + regressors.len());
        let length = levels.saturating_mul(stride);
        if length > MOST_NUMBERS || self.table.try_reserve(length - self.table.len()).is_err() {
            return Err(Error::TooLarge(format!(
                "could not get {:.1} GB for the means of {} columns in {levels} levels (the limit is 8.6)",
                length as f64 * 8e-9,
                stride - MEANS,
            )));
        }
        let (count, at) = (self.len(), MEANS + regressors.start);
        self.table.resize(length, 0.0);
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
