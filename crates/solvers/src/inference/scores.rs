//! What an exact fit gives for its covariance to be worked out.

use std::borrow::Cow;

use super::bread::Bread;
use crate::exact::{Settings, Sums};
use crate::{Batch, Result, Rows, Statistics};

/// The weighted least-squares problem at a fit: for a GLM, with its working weights.
pub(crate) struct Information<'a> {
    pub settings: Settings,
    pub sums: Cow<'a, Sums>,
    /// The model's column of each of the sums' features, in rising order, if those are not all.
    pub columns: Option<&'a [usize]>,
}

/// Some rows at a fit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scores {
    /// Each row's features, less their means or whatever else the intercept and effects explain.
    pub deviations: Vec<f64>,
    /// Each row's derivative of the log likelihood by its linear prediction, up to one factor:
    /// in least squares, its weight times its residual.
    pub scores: Vec<f64>,
    /// Each row's working weight, or `None` if the row does not count.
    pub weights: Vec<Option<f64>>,
    /// With absorbed effects: each row's level of each factor.
    pub levels: Vec<u32>,
}

/// A fit whose estimating equations are `Σ score · x = 0`.
pub(crate) trait Scored {
    /// How many features its [`Information`] has.
    #[cfg(feature = "save")]
    fn features(&self) -> usize;

    /// An error if the usual inference does not hold for this fit.
    fn information(&self, target: usize) -> Result<Information<'_>>;

    /// Fills `out` for rows that have been learned.
    fn write_scores(&self, batch: Batch<'_>, target: usize, out: &mut Scores) -> Result<()>;

    /// How many factors it absorbs.
    fn factors(&self) -> usize {
        0
    }

    /// The leverage that the absorbed effects of these levels give a row of weight 1.
    fn leverage_of_effects(&self, levels: &[u32]) -> Result<f64> {
        let _ = levels;
        Ok(0.0)
    }

    /// The joint rank of the indicators of some absorbed factors.
    fn rank_of_effects(&self, factors: &[usize]) -> usize {
        let _ = factors;
        0
    }
}

impl Information<'_> {
    /// The feature of each of a table's slopes, and the bread of those features.
    pub fn bread_of(&self, table: &Statistics) -> (Vec<usize>, Bread) {
        let feature = |column| {
            self.columns.map_or(Some(column), |columns| columns.binary_search(&column).ok())
        };
        let features: Vec<usize> =
            table.terms.iter().filter_map(|term| feature(term.column?)).collect();
        let bread = match features.iter().copied().eq(0..self.sums.columns()) {
            true => Bread::new(&self.settings, &self.sums),
            false => {
                let sources: Vec<_> = features.iter().copied().map(Some).collect();
                Bread::new(&self.settings, &self.sums.select(&self.settings, &sources))
            }
        };
        (features, bread)
    }
}

impl Scores {
    /// Starts anew, with the deviations of checked rows from the means of `sums`.
    pub fn start(&mut self, rows: Rows<'_>, sums: &Sums) -> Result<()> {
        let (columns, moments) = (sums.columns(), &sums.moments);
        self.scores.clear();
        self.weights.clear();
        self.deviations.resize(rows.len() * columns, 0.0);
        let (origin, offset) = (moments.origin(), moments.offset());
        if let Rows::F64(matrix) = rows
            && columns > 0
            && let Some(matrix) = matrix.try_as_col_major()
        {
            for (j, column) in matrix.col_iter().enumerate() {
                let (out, origin, offset) = (&mut self.deviations[..], origin[j], offset[j]);
                for (row, x) in column.as_slice().iter().enumerate() {
                    out[row * columns + j] = (x - origin) - offset;
                }
            }
            return Ok(());
        }
        for (row, out) in self.deviations.chunks_exact_mut(columns.max(1)).enumerate() {
            rows.copy_row(row, out)?;
            let means = origin.iter().zip(offset);
            out.iter_mut().zip(means).for_each(|(x, (origin, offset))| *x = (*x - origin) - offset);
        }
        Ok(())
    }
}
