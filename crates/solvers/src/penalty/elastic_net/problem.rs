//! The rows, fold by fold, with the scale of each column's penalty.

use faer::Mat;
use ksgd_kernels::{Level, blas};

use super::scatter::{Combination, Scatter};

/// Some rows of `[features targets]`.
pub(super) struct Fold {
    pub weight: f64,
    /// Measured from an origin that all folds share. They are 0 without an intercept.
    pub means: Vec<f64>,
    pub scatter: Scatter,
}

/// The rows of all folds but one, or of all.
pub(super) struct Training {
    pub held_out: Option<usize>,
    pub weight: f64,
    pub means: Vec<f64>,
    /// For each fold, the row by which the distance of its mean adds to the scatter.
    gaps: Vec<Vec<f64>>,
    /// Each column's sum of squares about its mean.
    pub squares: Vec<f64>,
}

pub(super) struct Problem {
    pub level: Level,
    pub folds: Vec<Fold>,
    pub rows: f64,
    pub l1_ratio: f64,
    /// What each slope is multiplied by in the penalty: 1, its column's standard deviation, or 0.
    pub scales: Vec<f64>,
    /// The sum of squares up to which a column counts as constant.
    pub rounding_levels: Vec<f64>,
}

impl Training {
    pub fn new(level: Level, folds: &[Fold], held_out: Option<usize>) -> Self {
        let included = (0..folds.len()).filter(|&fold| Some(fold) != held_out);
        let included: Vec<&Fold> = included.map(|fold| &folds[fold]).collect();
        let (weight, width) = (included.iter().map(|fold| fold.weight).sum(), folds[0].means.len());
        let mean =
            |j: usize| included.iter().map(|fold| fold.weight / weight * fold.means[j]).sum();
        let means: Vec<f64> = (0..width).map(mean).collect();
        let gap = |fold: &&Fold| -> Vec<f64> {
            let root = fold.weight.sqrt();
            fold.means.iter().zip(&means).map(|(own, mean)| root * (own - mean)).collect()
        };
        let gaps: Vec<_> = included.iter().map(gap).collect();
        let squares = (0..width).map(|j| {
            let parts = included.iter().zip(&gaps);
            parts.map(|(fold, gap)| fold.scatter.diagonal(level, j) + gap[j] * gap[j]).sum()
        });
        Self { held_out, weight, means, squares: squares.collect(), gaps }
    }

    fn scatters<'a>(&'a self, folds: &'a [Fold]) -> impl Iterator<Item = &'a Scatter> {
        let included = (0..folds.len()).filter(|&fold| Some(fold) != self.held_out);
        included.map(|fold| &folds[fold].scatter)
    }

    /// The products of the centred columns `left` with those of `right`.
    pub fn block(&self, folds: &[Fold], left: &[usize], right: &[usize]) -> Mat<f64> {
        let [left_gaps, right_gaps] = [left, right].map(|columns| {
            Mat::from_fn(self.gaps.len(), columns.len(), |i, k| self.gaps[i][columns[k]])
        });
        let mut block = left_gaps.transpose() * right_gaps;
        self.scatters(folds).for_each(|scatter| scatter.add_block(left, right, &mut block));
        block
    }

    /// Writes what the gaps add to the products of all the columns with `residual`.
    pub fn write_gap_products(&self, level: Level, residual: &Combination, out: &mut [f64]) {
        out.fill(0.0);
        self.gaps.iter().for_each(|gap| blas::axpy(level, along(gap, residual), gap, out));
    }

    pub fn squares_of(&self, level: Level, folds: &[Fold], residual: &Combination) -> f64 {
        let within = self.scatters(folds).map(|scatter| scatter.squares(level, residual));
        within.chain(self.gaps.iter().map(|gap| along(gap, residual).powi(2))).sum()
    }

    /// The mean squared error on `fold` of a fit to these rows.
    pub fn error_on(&self, level: Level, fold: &Fold, residual: &Combination) -> f64 {
        let gap = |&(j, x): &(usize, f64)| x * (fold.means[j] - self.means[j]);
        fold.scatter.squares(level, residual) / fold.weight
            + residual.iter().map(gap).sum::<f64>().powi(2)
    }
}

fn along(row: &[f64], combination: &Combination) -> f64 {
    combination.iter().map(|&(j, x)| x * row[j]).sum()
}
