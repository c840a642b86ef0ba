//! What the sparse method keeps for each column.

use bytemuck_derive::{Pod, Zeroable};
use ksgd_kernels::Real;

use super::forgetting::Forgetting;
use super::prior::{PriorPrecision, PriorState};
use super::window::Link;
use crate::numeric::aligned::ask_for_huge_pages;
use crate::{Error, Result};

/// The numbers kept for all columns may take this many bytes: 268 million columns of one target.
const MOST_BYTES: usize = 1 << 33;
/// Columns that run out of room get this many times as much again.
const GROWTH: usize = 7;
/// The intercept's prior, as a share of that of a column of ones.
const INTERCEPT_PRIOR: f64 = 1e-3;

/// All that a non-zero touches, within one cache line. It is laid out as the kernels' `Record`.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct Column {
    /// The first target's slope, less its start and the steps that wait with the stored rows.
    pub slope: f64,
    /// The weight of the rows that held this column and are not stored. Under the identity prior,
    /// their weighted squares.
    pub count: f64,
    /// The recent mean square of the non-zeros, or 1 under the identity prior.
    pub scale: f64,
    /// The serial number of the latest entry that was read in this column.
    pub mark: u32,
    /// The latest stored entry in this column.
    pub newest: Link,
}

impl Column {
    /// The precision of this column, which is number `index`. It is never quite 0.
    #[inline(always)]
    pub fn precision(&self, index: usize, evidence: f64, prior: &PriorPrecision) -> f64 {
        let (strength, penalty) = match index {
            0 => (INTERCEPT_PRIOR * prior.strength, f64::TINY),
            _ => (prior.strength, prior.penalty),
        };
        self.scale * (evidence + strength) + penalty
    }

    /// One over its precision.
    #[inline(always)]
    pub fn covariance(&self, index: usize, prior: &PriorPrecision) -> f64 {
        1.0 / self.precision(index, prior.evidence(self.count), prior)
    }
}

/// The intercept's column, then those of the features.
#[derive(Clone, Debug)]
pub(super) struct Diagonal {
    pub columns: Vec<Column>,
    /// The slopes of the targets after the first, those of one column together.
    more_slopes: Vec<f64>,
    more_targets: usize,
    pub is_scaled: bool,
    pub prior: PriorPrecision,
    pub forgetting: Forgetting,
    /// No mark is above this.
    serial: u32,
}

impl Diagonal {
    /// The intercept's column and `features` more.
    pub fn new(
        features: usize,
        targets: usize,
        prior: &PriorState,
        forgetting: f64,
    ) -> Result<Self> {
        let mut diagonal = Self {
            columns: Vec::new(),
            more_slopes: Vec::new(),
            more_targets: targets - 1,
            is_scaled: prior.base.is_scaled(),
            prior: prior.precision(0),
            forgetting: Forgetting::new(prior.base.kind, forgetting),
            serial: 0,
        };

        diagonal.extend(features)?;
        diagonal.columns[0].scale = 1.0;
        Ok(diagonal)
    }

    pub fn reserve(&mut self, features: usize) -> Result<()> {
        let (length, epochs) = (features.saturating_add(1), usize::from(self.forgetting.is_on()));
        let each = size_of::<Column>() + size_of::<f64>() * self.more_targets + 4 * epochs;
        let bytes = length.saturating_mul(each);
        let too_large = |problem: &str| {
            let gigabytes = bytes as f64 / 1e9;
            Error::TooLarge(format!("{features} sparse columns need {gigabytes:.1} GB, {problem}"))
        };
        if bytes > MOST_BYTES {
            return Err(too_large(&format!("and the limit is {:.1} GB", MOST_BYTES as f64 / 1e9)));
        }
        let (added, room) = (length.saturating_sub(self.columns.len()), self.columns.capacity());
        if length > room {
            // Aligned memory cannot grow in place, and room that is never touched costs nothing.
            let _ = self.columns.try_reserve((GROWTH * room).min(MOST_BYTES / each).max(added));
        }
        self.columns
            .try_reserve(added)
            .and_then(|()| self.more_slopes.try_reserve(added * self.more_targets))
            .and_then(|()| self.forgetting.epochs.try_reserve(added * epochs))
            .map_err(|_| too_large("which could not be had"))?;
        if self.columns.capacity() > room {
            ask_for_huge_pages(&mut self.columns);
        }
        Ok(())
    }

    /// Adds blank columns up to `features`, in amortised constant time for each.
    pub fn extend(&mut self, features: usize) -> Result<()> {
        self.reserve(features)?;
        let length = features + 1;
        self.columns.resize(length, self.blank());
        self.more_slopes.resize(length * self.more_targets, 0.0);
        self.forgetting.epochs.resize(length * usize::from(self.forgetting.is_on()), 0);
        Ok(())
    }

    fn blank(&self) -> Column {
        Column { scale: f64::from(!self.is_scaled), ..Column::default() }
    }

    pub fn reset(&mut self, prior: &PriorState) {
        let blank = self.blank();
        self.columns.fill(blank);
        self.columns[0].scale = 1.0;
        self.more_slopes.fill(0.0);
        self.forgetting.epochs.fill(0);
        (self.forgetting.epoch, self.prior) = (0, prior.precision(0));
    }

    #[inline(always)]
    pub fn targets(&self) -> usize {
        self.more_targets + 1
    }

    /// The first of `count` serial numbers that no column is marked with.
    #[inline(always)]
    pub fn fresh_marks(&mut self, count: u32) -> u32 {
        if self.serial >= u32::MAX - count {
            self.columns.iter_mut().for_each(|column| column.mark = 0);
            self.serial = 0;
        }
        self.serial += count;
        self.serial - count + 1
    }

    /// `C`.
    #[inline(always)]
    pub fn covariance(&self, index: usize) -> f64 {
        self.columns[index].covariance(index, &self.prior)
    }

    /// A column's count, up to date with forgetting.
    pub fn count(&self, column: usize) -> f64 {
        let count = self.columns[column].count;
        if self.forgetting.is_on() { self.forgetting.faded(column, count) } else { count }
    }

    /// Brings a column up to date with forgetting, which must be on.
    #[inline(always)]
    pub fn age(&mut self, column: usize) {
        self.columns[column].count = self.forgetting.faded(column, self.columns[column].count);
        self.forgetting.epochs[column] = self.forgetting.epoch;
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
}
