//! How a wide method goes on from rows that another method has learned.
//!
//! Near as many columns as rows, least squares' slopes are mostly noise, and a diagonal would hold
//! them as if they were certain. So the wide method gets the ridge fit under its own prior, which is
//! what it would have come to by itself.

use faer::linalg::solvers::Solve;
use faer::{Mat, Side};

use super::refined::{Refined, RefinedSparse, WideSolver};
use crate::exact::Sums;
use crate::learner::{Learner, Shape};
use crate::numeric::centre::{Centre, Totals};
use crate::{Element, Error, LinearModel, Options, Result, Solver};

/// A column that shares rows with this share of the others is taken to be dense.
const DENSE_OVERLAP: f64 = 0.9;
/// By its mean alone, a dense column of both signs seems to be held by fewer rows than this.
const FEW_ROWS: f64 = 30.0;
/// A product below this share of the columns' sizes is 0, to within the rank tolerance.
const NO_OVERLAP: f64 = 1e-6;

/// What the rows have shown of each column.
pub(crate) struct Handover {
    pub centre: Centre<f64>,
    /// The sums of squares about the means; 0 for a column that has not varied.
    pub squares: Vec<f64>,
    /// About the weight of the rows in which it was not 0.
    pub held: Vec<f64>,
}

impl Handover {
    /// From a dense method's means and `squares`, and what else it knows of the weight that has held a column.
    pub fn of_dense<T: Element>(
        means: &Centre<T>,
        squares: Vec<f64>,
        held_by: impl Fn(usize, &Self) -> f64,
    ) -> Result<Self> {
        let mut centre = Centre::new(means.columns, means.totals.clone())?;
        centre
            .origin
            .iter_mut()
            .zip(0..means.columns)
            .for_each(|(mean, j)| *mean = means.column_mean(j));
        let mut handover = Self { centre, squares, held: Vec::new() };
        let held = |j: usize| {
            let least = handover.least_held(j, means.column_mean(j)).max(held_by(j, &handover));
            least.max(handover.usual_weight()).min(means.totals.weight)
        };
        handover.held = (0..means.columns).map(held).collect();
        Ok(handover)
    }

    pub fn usual_weight(&self) -> f64 {
        self.centre.totals.weight / self.centre.totals.effective_rows().max(1.0)
    }

    /// A column's sum of squares about 0.
    pub fn raw_squares(&self, column: usize) -> f64 {
        self.squares[column] + self.centre.totals.weight * self.centre.column_mean(column).powi(2)
    }

    /// `(Σ x)² / Σ x²`, the least weight that can have held a column with this `mean`. It is exact
    /// if the non-zeros are equal.
    pub fn least_held(&self, column: usize, mean: f64) -> f64 {
        let raw_squares = self.raw_squares(column);
        if raw_squares > 0.0 {
            (self.centre.totals.weight * mean).powi(2) / raw_squares
        } else {
            0.0
        }
    }

    /// `gram` is that of the `sums`.
    fn of_exact(sums: &Sums, gram: &Mat<f64>, forgetting: f64, sparse: bool) -> Result<Self> {
        let (columns, moments) = (sums.columns(), &sums.moments);
        let mut centre =
            Centre::new(columns, Totals::new(sums.targets(), moments.centred, forgetting)?)?;
        (centre.totals.rows, centre.totals.weight) = (sums.rows(), moments.weight);
        if moments.centred {
            centre.origin[..columns].copy_from_slice(&moments.origin()[..columns]);
            centre.offset[..columns].copy_from_slice(&moments.offset()[..columns]);
            for (mean, j) in centre.totals.target_means.iter_mut().zip(columns..) {
                *mean = [moments.origin()[j], moments.offset()[j]];
            }
        }
        let squares = (0..columns).map(|j| moments.spread(j).powi(2)).collect();
        let mut handover = Self { centre, squares, held: Vec::new() };

        let (weight, means) = (moments.weight, moments.origin());
        let sizes: Vec<f64> = (0..columns).map(|j| handover.raw_squares(j).sqrt()).collect();
        let used = sizes.iter().filter(|&&size| size > 0.0).count() as f64;
        let held = |j: usize| {
            let mean = if moments.centred { means[j] } else { moments.totals()[j] / weight };
            let least = handover.least_held(j, mean).max(handover.usual_weight());
            let overlaps = |&i: &usize| {
                (gram[(i, j)] + weight * means[i] * means[j]).abs()
                    > NO_OVERLAP * sizes[i] * sizes[j]
            };
            let is_doubtful = !sparse || least < FEW_ROWS * handover.usual_weight();
            let is_dense =
                is_doubtful && (0..columns).filter(overlaps).count() as f64 >= DENSE_OVERLAP * used;
            if is_dense { weight } else { least.min(weight) }
        };
        handover.held = (0..columns).map(held).collect();
        Ok(handover)
    }
}

/// The wide method that goes on from the `sums` of an exact fit.
pub(crate) fn from_exact<S: WideSolver>(
    sums: &Sums,
    sparse: bool,
    options: &Options,
) -> Result<Refined<S>> {
    let shape = Shape::dense(sums.columns(), sums.targets());
    if sums.rows() == 0 {
        return Refined::build(shape, options);
    }
    let gram = sums.gram();
    let handover = Handover::of_exact(sums, &gram, options.forgetting_factor()?, sparse)?;
    Refined::taking_over(S::build(shape, options)?, &handover, |penalties| {
        ridge(gram, penalties, &handover.centre)
    })
}

/// The merge of a `sparse` model and a dense one with this `handover` and `fit`. Their options must
/// agree. It is sparse, since that method takes rows of both kinds.
pub(crate) fn merge_dense(
    sparse: &RefinedSparse,
    handover: &Handover,
    fit: LinearModel,
) -> Result<RefinedSparse> {
    let mut blank = sparse.solver.clone();
    blank.reset();
    let mut merged = Refined::taking_over(blank, handover, |_| Ok(fit))?;
    merged.merge(sparse).map(|()| merged)
}

/// Solves `(X'X + diag(penalties)) b = X'y`, given the `gram` of the columns and then the targets. A
/// column with no penalty has not varied, and gets no slope.
fn ridge(mut gram: Mat<f64>, penalties: &[f64], centre: &Centre<f64>) -> Result<LinearModel> {
    let (columns, targets) = (penalties.len(), centre.totals.targets());
    let scale = |j: usize| {
        if penalties[j] > 0.0 { (gram[(j, j)] + penalties[j]).sqrt().recip() } else { 0.0 }
    };
    let scales: Vec<f64> = (0..columns).map(scale).collect();
    let sides = Mat::from_fn(columns, targets, |j, target| scales[j] * gram[(j, columns + target)]);
    for j in 0..columns {
        (j + 1..columns).for_each(|i| gram[(i, j)] *= scales[i] * scales[j]);
        // However weak the prior, rounding in the products must not make a pivot negative.
        gram[(j, j)] = 1.0 + columns as f64 * 16.0 * f64::EPSILON;
    }
    let factors = gram.submatrix(0, 0, columns, columns).llt(Side::Lower);
    let too_large =
        |_| Error::TooLarge("the columns are too large for a wide method; rescale them".into());
    let solved = factors.map_err(too_large)?.solve(sides);
    let slopes_of =
        |target: usize| scales.iter().zip(solved.col(target).iter()).map(|(scale, b)| scale * b);
    let slopes: Vec<f64> = (0..targets).flat_map(slopes_of).collect();
    LinearModel::through(centre, &slopes, columns)
}
