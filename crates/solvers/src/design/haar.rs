//! Haar wavelet features, as in Wang and Patel's experiment.

use std::f64::consts::SQRT_2;
use std::ops::RangeInclusive;

use crate::error::check_length;
use crate::{Element, Error, Result, Rows};

const FINEST_RESOLUTION: u32 = 15;
/// Room for the features of one column, up to resolution 2.
const PATTERN: usize = 8;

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
        let per_column = self.features_per_column();
        // At coarse resolutions, copying a column's features beats placing them one by one.
        let mut patterns = [[T::ZERO; PATTERN]; PATTERN];
        for (bin, pattern) in patterns.iter_mut().enumerate() {
            if per_column < PATTERN && bin <= per_column {
                self.wavelets(bin).for_each(|(place, value)| pattern[place] = T::from_f64(value));
            }
        }
        for_each_row(rows, self.ranges.len(), |row, x| {
            let out = &mut out[row * width..][..width];
            for (column, bin) in self.bins(x).enumerate() {
                let out = &mut out[column * per_column..];
                match out.first_chunk_mut() {
                    // The next column overwrites what reaches into it.
                    Some(out) if per_column < PATTERN => *out = patterns[bin],
                    _ => {
                        out[..per_column].fill(T::ZERO);
                        self.wavelets(bin)
                            .for_each(|(place, value)| out[place] = T::from_f64(value));
                    }
                }
            }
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
            for (column, bin) in self.bins(x).enumerate() {
                for (place, value) in self.wavelets(bin) {
                    indices.push((column * self.features_per_column() + place) as u32);
                    values.push(value);
                }
            }
            offsets.push(indices.len());
        })
    }

    /// For each value, which half of which of the finest wavelets it lies in.
    #[inline(always)]
    fn bins(&self, x: &[f64]) -> impl Iterator<Item = usize> {
        let (bins, last) = (f64::from(2 << self.resolution), self.features_per_column());
        self.ranges.iter().zip(x).map(move |(range, &value)| {
            // Halves keep the width of a range finite. The cast clamps below, and a constant column is at 0.
            let (low, width) = (0.5 * range.start(), 0.5 * range.end() - 0.5 * range.start());
            let share = if width > 0.0 { (0.5 * value - low) / width } else { 0.0 };
            ((share * bins) as u32 as usize).min(last)
        })
    }

    /// The features of a column that are not 0 in `bin`: their places and values.
    #[inline(always)]
    fn wavelets(&self, bin: usize) -> impl Iterator<Item = (usize, f64)> {
        (0..self.resolution + 1).map(move |level| {
            let half = bin >> (self.resolution - level);
            let height = f64::from(1 << (level / 2)) * [1.0, SQRT_2][level as usize % 2];
            ((1 << level) - 1 + half / 2, [height, -height][half % 2])
        })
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
