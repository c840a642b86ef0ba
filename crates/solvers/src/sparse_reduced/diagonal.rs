//! What the sparse method keeps for each column.

use ksgd_kernels::Real;

use super::window::Link;
use crate::{Error, Result};

/// The numbers kept for all columns may take this many bytes: 268 million columns of one target.
const MOST_BYTES: usize = 1 << 33;

/// All that a non-zero touches, within one cache line.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
#[repr(align(32))]
pub(super) struct Column {
    /// The first target's slope, without the steps that still wait with the stored rows.
    pub slope: f64,
    /// The weighted squares of the rows that have left the window.
    pub folded: f64,
    /// What the prior is a multiple of: the largest square so far, or 1 under the identity prior.
    pub peak: f64,
    /// How many steps of forgetting `folded` has had, modulo 2³².
    pub epoch: u32,
    /// The latest stored entry in this column.
    #[cfg_attr(feature = "save", serde(skip))]
    pub newest: Link,
}

impl Column {
    /// The diagonal under a prior of this strength. It is never quite 0.
    #[inline(always)]
    pub fn precision(&self, strength: f64) -> f64 {
        (self.folded + f64::TINY) + strength * self.peak
    }

    /// `C`.
    #[inline(always)]
    pub fn metric(&self, strength: f64) -> f64 {
        1.0 / self.precision(strength)
    }

    /// Catches up with forgetting, which multiplies by `exp(−rate)` in each epoch.
    #[inline]
    pub fn age(&mut self, epoch: u32, rate: f64) {
        let missed = epoch.wrapping_sub(std::mem::replace(&mut self.epoch, epoch));
        if missed > 0 {
            // Neither the factor nor the product may be subnormal, which is slow.
            let left = self.folded * (-rate * f64::from(missed)).max(f64::TINY.ln()).exp();
            self.folded = if left > f64::TINY { left } else { 0.0 };
        }
    }
}

/// The intercept's column, then those of the features.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Diagonal {
    pub columns: Vec<Column>,
    /// The slopes of the targets after the first, those of one column together.
    more_slopes: Vec<f64>,
    more_targets: usize,
    /// A column's prior precision over its peak.
    pub strength: f64,
}

impl Diagonal {
    pub fn new(targets: usize) -> Self {
        let more_targets = targets - 1;
        Self { columns: Vec::new(), more_slopes: Vec::new(), more_targets, strength: 1.0 }
    }

    pub fn reserve(&mut self, length: usize) -> Result<()> {
        let bytes =
            length.saturating_mul(size_of::<Column>() + size_of::<f64>() * self.more_targets);
        let too_large = |problem: &str| {
            let (columns, gigabytes) = (length - 1, bytes as f64 / 1e9);
            Error::TooLarge(format!("{columns} sparse columns need {gigabytes:.1} GB, {problem}"))
        };
        if bytes > MOST_BYTES {
            return Err(too_large(&format!("and the limit is {:.1} GB", MOST_BYTES as f64 / 1e9)));
        }
        let added = length.saturating_sub(self.columns.len());
        self.columns
            .try_reserve(added)
            .and_then(|()| self.more_slopes.try_reserve(added * self.more_targets))
            .map_err(|_| too_large("which could not be had"))
    }

    /// Adds columns equal to `blank` up to `length`, in amortised constant time for each.
    pub fn extend(&mut self, length: usize, blank: Column) -> Result<()> {
        self.reserve(length)?;
        self.columns.resize(length, blank);
        self.more_slopes.resize(length * self.more_targets, 0.0);
        Ok(())
    }

    #[inline(always)]
    pub fn targets(&self) -> usize {
        self.more_targets + 1
    }

    pub fn fill(&mut self, blank: Column) {
        self.columns.fill(blank);
        self.more_slopes.fill(0.0);
    }

    #[inline(always)]
    pub fn metric(&self, column: usize) -> f64 {
        self.columns[column].metric(self.strength)
    }

    #[inline(always)]
    pub fn slope(&self, column: usize, target: usize) -> f64 {
        match target {
            0 => self.columns[column].slope,
            _ => self.more_slopes[column * self.more_targets + target - 1],
        }
    }

    #[inline(always)]
    pub fn slope_mut(&mut self, column: usize, target: usize) -> &mut f64 {
        match target {
            0 => &mut self.columns[column].slope,
            _ => &mut self.more_slopes[column * self.more_targets + target - 1],
        }
    }

    pub fn is_consistent(&self, targets: usize) -> bool {
        !self.columns.is_empty()
            && self.more_targets.checked_add(1) == Some(targets)
            && self.more_slopes.len() == self.columns.len() * self.more_targets
    }
}
