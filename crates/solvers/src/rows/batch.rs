//! Rows with their targets, and whatever else goes with each row.

use std::ops::Range;

use ksgd_kernels::Real;

use super::{LARGEST_WEIGHT, Rows, is_safe};
use crate::error::check_length;
use crate::{Error, Fault, Result};

/// Rows with their targets and, optionally, their weights.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The features.
    pub rows: Rows<'a>,
    /// The targets, those of one row together.
    pub targets: &'a [f64],
    /// One weight a row; `None` weighs each as 1. A row of weight 0 is checked and predicted, but
    /// neither learned nor counted.
    pub weights: Option<&'a [f64]>,
    /// One number a row, which is added to its linear prediction.
    pub(crate) offsets: Option<&'a [f64]>,
    /// The codes of the rows' clusters or groups, those of one row together.
    pub(crate) keys: &'a [u32],
    /// One time a row.
    pub(crate) times: Option<&'a [f64]>,
}

impl<'a> Batch<'a> {
    /// A batch with equal weights.
    #[inline]
    pub fn new(rows: impl Into<Rows<'a>>, targets: &'a [f64]) -> Self {
        Self { rows: rows.into(), targets, weights: None, offsets: None, keys: &[], times: None }
    }

    /// The same batch with these weights.
    #[must_use]
    pub fn weighted(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// The same batch with a number for each row that is added to its linear predictor, such as the
    /// logarithm of a count's exposure. Every [`Family`](crate::Family) but the Gaussian takes them.
    #[must_use]
    pub fn with_offsets(self, offsets: &'a [f64]) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// The same batch with each row's group, as a code from 0, for [`Groups`](crate::Groups).
    #[must_use]
    pub fn in_groups(self, codes: &'a [u32]) -> Self {
        Self { keys: codes, ..self }
    }

    /// The same batch with each row's time, for [`Groups`](crate::Groups).
    #[must_use]
    pub fn at_times(self, times: &'a [f64]) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Some of the rows, with their targets and weights.
    ///
    /// # Panics
    /// If the range passes the last row or the last weight.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        fn part<'a, T>(all: &'a [T], rows: usize, range: &Range<usize>) -> &'a [T] {
            let each = if all.len() <= rows { all.len().min(1) } else { all.len() / rows.max(1) };
            &all[range.start * each..range.end * each]
        }
        let rows = self.rows.len();
        Self {
            targets: part(self.targets, rows, &range),
            weights: self.weights.map(|weights| &weights[range.clone()]),
            offsets: self.offsets.map(|offsets| &offsets[range.clone()]),
            keys: part(self.keys, rows, &range),
            times: self.times.map(|times| &times[range.clone()]),
            rows: self.rows.slice(range),
        }
    }

    /// The rows with only their targets and weights, as a solver takes them.
    #[inline]
    pub(crate) fn plain(&self) -> Self {
        Self { weights: self.weights, ..Self::new(self.rows, self.targets) }
    }

    /// Checks every length against a solver's shape, and that there is nothing it would ignore.
    #[inline]
    pub(crate) fn check_shape(
        &self,
        columns: usize,
        targets: usize,
        predictions: Option<&[f64]>,
    ) -> Result<()> {
        if self.offsets.is_some() || self.times.is_some() || !self.keys.is_empty() {
            return Err(Error::Columns("this model takes no offsets, keys or times".into()));
        }
        let rows = self.rows.len();
        self.rows.check_columns(columns)?;
        check_length("targets", rows * targets, self.targets.len())?;
        check_length("weights", rows, self.weights.map_or(rows, <[f64]>::len))?;
        predictions
            .map_or(Ok(()), |out| check_length("prediction slots", rows * targets, out.len()))
    }

    /// Checks the lengths, and that a solver working in `T` can use every row.
    pub(crate) fn check_values<T: Real>(&self, columns: usize, targets: usize) -> Result<()> {
        self.plain().check_shape(columns, targets, None)?;
        // No row's squares exceed those of them all, which are far quicker to sum.
        let all = self.rows.sum_of_squares(columns);
        (0..self.rows.len()).try_for_each(|row| match self.labels::<T>(row, targets)?.1 {
            weight if is_safe::<T>(all * weight.max(1.0)) => Ok(()),
            weight => self.rows.check_row::<T>(row, columns, weight),
        })
    }

    /// The `targets` targets and the weight of row `row`, if a solver working in `T` can use them.
    #[inline(always)]
    pub(crate) fn labels<T: Real>(&self, row: usize, targets: usize) -> Result<(&'a [f64], f64)> {
        let weight = self.weights.map_or(1.0, |weights| weights[row]);
        if !(0.0..=LARGEST_WEIGHT).contains(&weight) {
            return Err(Fault::Weight(weight).at(row));
        }
        let values = &self.targets[row * targets..][..targets];
        match values.iter().find(|&&y| !is_safe::<T>(y * y * weight.max(1.0))) {
            Some(&target) => Err(Fault::Target(target).at(row)),
            None => Ok((values, weight)),
        }
    }
}
