//! Haar wavelet features, as in Wang and Patel's experiment.

use std::ops::RangeInclusive;

use crate::error::check_length;
use crate::{Element, Error, Result, Rows};

const FINEST_RESOLUTION: u32 = 15;

/// Replaces each column by Haar wavelets over its range, so that a linear model can fit a step
/// function of it.
///
/// A value is scaled to `u` in [0, 1], and values outside the range are clamped. Resolution `J`
/// gives the `2^(J+1) − 1` features `2^(j/2) ψ(2^j u − l)` for `j ≤ J` and `l < 2^j`, where `ψ` is
/// 1 on [0, ½) and −1 on [½, 1]. Of these, `J + 1` are not zero.
///
/// ```
/// use ksgd::{Haar, Rows};
///
/// let haar = Haar::fit(Rows::dense(&[0.0, 8.0], 1)?, 1)?;
/// assert_eq!(haar.expand(&[3.0])?, [1.0, -2f64.sqrt(), 0.0]);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Haar {
    resolution: u32,
    ranges: Vec<RangeInclusive<f64>>,
}

impl Haar {
    /// A map with the given range for each column. An empty range has met no value yet.
    ///
    /// # Errors
    /// If the resolution is above 15, the features would pass 2³² or a range is not finite.
    pub fn new(ranges: Vec<RangeInclusive<f64>>, resolution: u32) -> Result<Self> {
        if resolution > FINEST_RESOLUTION {
            let reason = format!("must be at most {FINEST_RESOLUTION}, not {resolution}");
            return Err(Error::option("haar", reason));
        }
        if ranges.len() > (u32::MAX >> (resolution + 1)) as usize {
            let reason =
                format!("resolution {resolution} is too fine for {} columns", ranges.len());
            return Err(Error::option("haar", reason));
        }
        match ranges
            .iter()
            .position(|range| !(range.start().is_finite() && range.end().is_finite()))
        {
            Some(column) => Err(Error::option(
                "haar",
                format!("the range of column {} is not finite", column + 1),
            )),
            None => Ok(Self { resolution, ranges }),
        }
    }

    /// A map over the ranges of these dense rows.
    ///
    /// # Errors
    /// As [`new`](Self::new) and [`cover`](Self::cover).
    pub fn fit(rows: Rows<'_>, resolution: u32) -> Result<Self> {
        let columns = rows
            .columns()
            .ok_or(Error::Unsupported { method: "haar", what: "ranges from sparse rows" })?;
        let mut haar = Self::new(vec![f64::MAX..=f64::MIN; columns], resolution)?;
        haar.cover(rows).map(|()| haar)
    }

    /// Widens the ranges to hold these rows too. Do so before expanding any.
    ///
    /// # Errors
    /// If the rows have another width, or a value is not finite; the rows before it are covered.
    pub fn cover(&mut self, rows: Rows<'_>) -> Result<()> {
        let columns = self.ranges.len();
        for_each_row(rows, columns, |_, x| {
            for (range, &value) in self.ranges.iter_mut().zip(x) {
                *range = range.start().min(value)..=range.end().max(value);
            }
        })
    }

    /// The finest level.
    pub fn resolution(&self) -> u32 {
        self.resolution
    }

    /// The range of each column.
    pub fn ranges(&self) -> &[RangeInclusive<f64>] {
        &self.ranges
    }

    /// How many features each column gives. Wavelet `l` of level `j` is number `2^j − 1 + l` of them.
    pub fn features_per_column(&self) -> usize {
        (2 << self.resolution) - 1
    }

    /// How many features a row gives.
    pub fn features(&self) -> usize {
        self.ranges.len() * self.features_per_column()
    }

    /// Returns the features of the rows, row after row.
    ///
    /// # Errors
    /// If the rows have another width, or a value is not finite.
    pub fn expand<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Vec<f64>> {
        let rows = rows.into();
        let mut features = vec![0.0; rows.len() * self.features()];
        self.expand_into(rows, &mut features).map(|()| features)
    }

    /// Writes the features of the rows, row after row.
    ///
    /// # Errors
    /// As [`expand`](Self::expand), or if `out` has the wrong length.
    pub fn expand_into<T: Element>(&self, rows: Rows<'_>, out: &mut [T]) -> Result<()> {
        let width = self.features();
        check_length("feature slots", rows.len() * width, out.len())?;
        for_each_row(rows, self.ranges.len(), |row, x| {
            let out = &mut out[row * width..][..width];
            out.fill(T::ZERO);
            self.for_each_non_zero(x, |index, value| out[index] = T::from_f64(value));
        })
    }

    /// Replaces the contents of the three vectors by the features of the rows, in the form that
    /// [`SparseRows::new`](crate::SparseRows::new) takes.
    ///
    /// # Errors
    /// As [`expand`](Self::expand).
    pub fn expand_sparse(
        &self,
        rows: Rows<'_>,
        offsets: &mut Vec<usize>,
        indices: &mut Vec<u32>,
        values: &mut Vec<f64>,
    ) -> Result<()> {
        offsets.splice(.., [0]);
        indices.clear();
        values.clear();
        for_each_row(rows, self.ranges.len(), |_, x| {
            self.for_each_non_zero(x, |index, value| {
                indices.push(index as u32);
                values.push(value);
            });
            offsets.push(indices.len());
        })
    }

    #[inline(always)]
    fn for_each_non_zero(&self, x: &[f64], mut emit: impl FnMut(usize, f64)) {
        let (finest, per_column) = (self.resolution, self.features_per_column());
        let heights: [f64; FINEST_RESOLUTION as usize + 1] =
            std::array::from_fn(|level| f64::from(1 << level).sqrt());
        for (column, (range, &value)) in self.ranges.iter().zip(x).enumerate() {
            // Halves keep the width of a range finite. The cast clamps below, and a constant column is at 0.
            let (low, width) = (0.5 * range.start(), 0.5 * range.end() - 0.5 * range.start());
            let share = if width > 0.0 { (0.5 * value - low) / width } else { 0.0 };
            let bin = ((share * f64::from(2 << finest)) as u32 as usize).min(per_column);
            for level in 0..=finest {
                let half = bin >> (finest - level);
                let height = heights[level as usize];
                emit(
                    column * per_column + (1 << level) - 1 + half / 2,
                    [height, -height][half % 2],
                );
            }
        }
    }
}

fn for_each_row(
    rows: Rows<'_>,
    columns: usize,
    mut visit: impl FnMut(usize, &[f64]),
) -> Result<()> {
    rows.check_columns(columns)?;
    let mut converted = rows.scratch::<f64>(columns);
    for row in 0..rows.len() {
        let x = rows.dense_row(row, &mut converted)?;
        if !x.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return Err(rows.blame(row));
        }
        visit(row, x);
    }
    Ok(())
}
