//! `reduced` on a stream: the implicit step under a diagonal, with four priors at once.
//!
//! The best strength of the prior varies a thousandfold between data sets, and a step is bound by
//! memory. So a column keeps a slope for each of four strengths in one cache line, and the model is
//! the [`Mixture`] of them that has predicted best.

mod centring;
mod combine;
#[cfg(feature = "save")]
mod snapshot;
mod step;

use self::centring::Centred;
use super::mixture::Mixture;
use crate::numeric::aligned::ask_for_huge_pages;
use crate::{Error, LinearModel, Result, SparseRows};

const PRIORS: usize = 4;
/// The prior precision of a usual row's linear predictor, under each prior.
const STRENGTHS: Lanes = [1.0 / 512.0, 1.0 / 64.0, 1.0 / 8.0, 1.0];
/// The columns of one target may take this many bytes.
const MOST_BYTES: usize = 1 << 33;

/// A number for each prior.
type Lanes = [f64; PRIORS];

/// A column's precision is `scale · (unit · evidence + strength)`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct Column {
    slopes: Lanes,
    /// The sum of the working weights of the rows that held it.
    evidence: [f32; PRIORS],
    /// The recent mean square of its non-zeros, or of its deviations if it is centred.
    scale: f64,
    /// How many rows have held it.
    count: u32,
    /// The serial number of the latest entry that was read in it.
    mark: u32,
}

/// One column of the row being learned.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct Entry {
    /// The value over the precision.
    gains: Lanes,
    value: f64,
    /// The column's scale after the row.
    scale: f64,
    index: u32,
    /// 0 for a centred column that the row lacks.
    count: u32,
}

/// Sums over the rows, after forgetting.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    rows: f64,
    weight: f64,
    non_zeros: f64,
    /// The weighted sum of the targets.
    targets: f64,
}

#[derive(Clone, Debug, Default)]
pub(in crate::glm) struct Diagonal {
    columns: Vec<Column>,
    /// The linear predictor at the centres, and the sum of all the working weights.
    intercepts: Lanes,
    curvatures: Lanes,
    centred: Vec<Centred>,
    mixture: Mixture<PRIORS>,
    totals: Totals,
    /// How many rows have been learned.
    rows: u64,
    /// The working weight that an evidence of 1 stands for. Forgetting shrinks only this.
    unit: f64,
    /// How many separately fitted models have been merged into this one.
    shards: f64,
    /// No mark is above this.
    serial: u32,
    entries: Vec<Entry>,
}

impl Diagonal {
    pub fn new(columns: usize, fit_intercept: bool) -> Result<Self> {
        let mut diagonal =
            Self { mixture: Mixture::new(fit_intercept), shards: 1.0, ..Self::default() };
        diagonal.grow(columns).map(|()| diagonal)
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        let (bytes, room) = (columns.saturating_mul(size_of::<Column>()), self.columns.capacity());
        if bytes > MOST_BYTES || self.columns.try_reserve(columns - self.columns.len()).is_err() {
            let [needed, limit] = [bytes, MOST_BYTES].map(|bytes| bytes as f64 / 1e9);
            return Err(Error::TooLarge(format!(
                "{columns} columns need {needed:.1} GB, which could not be had (the limit is {limit:.1} GB)"
            )));
        }
        if self.columns.capacity() > room {
            ask_for_huge_pages(&mut self.columns);
        }
        self.columns.resize(columns, Column::default());
        Ok(())
    }

    pub fn model(&self) -> Result<LinearModel> {
        let mut origin = vec![0.0; self.columns.len()];
        self.centred.iter().for_each(|centred| origin[centred.index as usize] = centred.centre);
        let slopes: Vec<f64> =
            self.columns.iter().map(|column| self.mixture.slope(column.slopes)).collect();
        LinearModel::new(&origin, &[self.mixture.predict(self.intercepts)], &slopes)
    }

    /// The linear predictor at 0.
    pub fn intercept(&self) -> f64 {
        let slope =
            |centred: &Centred| self.mixture.slope(self.columns[centred.index as usize].slopes);
        self.mixture.predict(self.intercepts)
            - self.centred.iter().map(|it| it.centre * slope(it)).sum::<f64>()
    }

    /// A row's product with the slopes, at the cost of its entries.
    pub fn dot(&self, rows: SparseRows<'_>, row: usize) -> Result<f64> {
        let (indices, values) = rows.checked_row(row, self.columns.len())?;
        let slopes =
            indices.iter().map(|&index| self.mixture.slope(self.columns[index as usize].slopes));
        Ok(slopes.zip(values).map(|(slope, value)| slope * value).sum())
    }
}

/// Applies `operation` to the number of each prior.
#[inline(always)]
fn lanes<T>(operation: impl Fn(usize) -> T) -> [T; PRIORS] {
    [operation(0), operation(1), operation(2), operation(3)]
}
