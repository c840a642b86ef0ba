//! The columns in which a wild value has outweighed all the other rows.
//!
//! A scale soon forgets such a value. The slope then wanders by the noise of the usual rows, and the
//! next wild value multiplies that. So the column keeps the precision that least squares would give
//! it, unless the value stays the only one and the later rows contradict it.

use super::SparseReducedKsgd;
use super::diagonal::Column;
use super::prior::PriorPrecision;
use crate::numeric::common_columns::WILD;

/// Each costs a read at every review.
const MOST_OUTLIERS: usize = 1024;
/// A wild value is held to if it has this many times its column's precision.
const DOMINANCE: f64 = 10.0;
/// The rows contradict it once the slope's moves add up to this many times their root sum of squares.
const CONTRADICTION: f64 = 3.5;

/// How one target's slope has moved from review to review.
#[derive(Clone, Copy, Debug)]
struct Drift {
    slope: f64,
    sum: f64,
    squares: f64,
}

#[derive(Clone, Debug)]
struct Outlier {
    /// Its place in the diagonal.
    column: usize,
    /// The least precision: the wild values' weighted squares, or 0 once they are contradicted.
    precision: f64,
    recurs: bool,
    /// One for each target, from the first review on.
    drifts: Vec<Drift>,
}

/// In the order of their columns.
#[derive(Clone, Debug, Default)]
pub(super) struct Outliers(Vec<Outlier>);

impl Outlier {
    fn is_contradicted(&mut self, slopes: impl Iterator<Item = f64>) -> bool {
        if self.drifts.is_empty() {
            self.drifts.extend(slopes.map(|slope| Drift { slope, sum: 0.0, squares: 0.0 }));
            return false;
        }
        for (drift, slope) in self.drifts.iter_mut().zip(slopes) {
            let step = (slope - std::mem::replace(&mut drift.slope, slope)) * self.precision.sqrt();
            (drift.sum, drift.squares) = (drift.sum + step, drift.squares + step * step);
        }
        self.drifts.iter().any(|drift| drift.sum.abs() > CONTRADICTION * drift.squares.sqrt())
    }
}

impl Outliers {
    /// A column that is new to the list joins it only if it `may_join`.
    fn add(&mut self, column: usize, precision: f64, recurs: bool, may_join: bool) {
        match self.0.binary_search_by_key(&column, |outlier| outlier.column) {
            Ok(at) => {
                let precision = self.0[at].precision + precision;
                self.0[at] = Outlier { column, precision, recurs: true, drifts: Vec::new() };
            }
            Err(at) if may_join && self.0.len() < MOST_OUTLIERS => {
                self.0.insert(at, Outlier { column, precision, recurs, drifts: Vec::new() });
            }
            Err(_) => {}
        }
    }

    /// Takes note of a row's wild values before it is learned. Each entry has its column's number,
    /// its value, and the column with its count up to date.
    #[cold]
    pub fn note(
        &mut self,
        entries: impl Iterator<Item = (usize, f64, Column)>,
        weight: f64,
        prior: &PriorPrecision,
    ) {
        for (column, value, Column { count, scale, .. }) in entries {
            let square = value * value;
            if count > prior.settled() && scale > 0.0 && square > WILD * scale {
                let dominates = weight * square > DOMINANCE * scale * prior.rows(count);
                self.add(column, weight * square, false, dominates);
            }
        }
    }

    pub fn forget(&mut self, factor: f64) {
        self.0.iter_mut().for_each(|outlier| outlier.precision *= factor);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|it| self.add(it.column, it.precision, it.recurs, true));
    }

    pub fn moved(&self, place: impl Fn(usize) -> usize) -> Self {
        let mut moved = self.0.clone();
        moved.iter_mut().for_each(|outlier| outlier.column = place(outlier.column));
        moved.sort_by_key(|outlier| outlier.column);
        Self(moved)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut crate::save::Writer<'_>) {
        if self.0.is_empty() {
            return;
        }
        let numbers = |drift: &Drift| [drift.slope, drift.sum, drift.squares];
        let saved = |it: &Outlier| -> Saved {
            (it.column as u32 - 1, it.precision, it.recurs, it.drifts.iter().map(numbers).collect())
        };
        out.value("outliers", self.0.iter().map(saved).collect::<Vec<_>>());
    }

    #[cfg(feature = "save")]
    pub fn read(state: crate::save::Reader<'_>, features: usize) -> crate::Result<Self> {
        let drift = |[slope, sum, squares]: [f64; 3]| Drift { slope, sum, squares };
        let outlier = |(feature, precision, recurs, drifts): Saved| Outlier {
            column: feature as usize + 1,
            precision,
            recurs,
            drifts: drifts.into_iter().map(drift).collect(),
        };
        let saved = state.value::<Option<Vec<Saved>>>("outliers")?.unwrap_or_default();
        let all: Vec<_> = saved.into_iter().map(outlier).collect();
        let is_sound = all.is_sorted_by(|a, b| a.column < b.column)
            && all.iter().all(|it| it.column <= features && it.precision >= 0.0);
        if is_sound { Ok(Self(all)) } else { Err(crate::save::damaged()) }
    }
}

#[cfg(feature = "save")]
type Saved = (u32, f64, bool, Vec<[f64; 3]>);

impl SparseReducedKsgd {
    /// Gives back to their scales what has fallen away since the last review.
    pub(super) fn review_outliers(&mut self) {
        let mut outliers = std::mem::take(&mut self.outliers);
        if !outliers.0.is_empty() {
            self.window.apply_steps(&mut self.diagonal);
        }
        for outlier in outliers.0.iter_mut().filter(|outlier| outlier.precision > 0.0) {
            let column = outlier.column;
            let slopes = (0..self.diagonal.targets()).map(|target| self.slope(column, target));
            if !outlier.recurs && outlier.is_contradicted(slopes) {
                (outlier.precision, outlier.drifts) = Default::default();
            }
            let least = outlier.precision / self.diagonal.prior.rows(self.diagonal.count(column));
            let scale = &mut self.diagonal.columns[column].scale;
            *scale = scale.max(least);
        }
        self.outliers = outliers;
    }
}
