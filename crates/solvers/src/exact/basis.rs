//! The columns in which sums of products are taken.
//!
//! A target, and a feature that the earlier ones nearly explain, is replaced by its residual from
//! the factor's own regression on them. That leaves well-conditioned columns even with a full set
//! of indicators or a close fit. In them the factor is the same, but for zeros above those pivots.

use ksgd_kernels::triangle::{LINE, Replaced, Role};
use ksgd_kernels::{Level, blas};

use super::factor::Factor;
use super::moments::Moments;
use super::settings::Settings;
use super::thresholds::{NEAR_ROUNDING, SUBTRACTION_ROUNDING, WEAK_SHARES};
use crate::numeric::matrix::Matrix;

/// With more weak features than this, or than a third of all, reflections are as quick.
const MOST_WEAK: usize = 128;
/// With fewer residual degrees of freedom, features look weak only because the rows are few.
const FEWEST_RESIDUAL_DF: f64 = 32.0;

#[derive(Clone, Debug)]
pub(super) struct Basis {
    /// The weak features in order, and whether each is dependent: its residual is only rounding.
    weak: Vec<(usize, bool)>,
    /// For each weak feature and then each target, the multiples of the earlier new columns that
    /// are taken out of it.
    pub multiples: Matrix,
}

/// The weak features, unless there are too many. It costs O(p).
pub(super) fn weak_features(moments: &Moments, factor: &Factor, rows: f64) -> Option<Vec<usize>> {
    let (columns, sums) = (factor.columns(), moments.squares());
    let residual_df = rows - factor.independent().count() as f64;
    let most = if residual_df < FEWEST_RESIDUAL_DF { 0 } else { (columns / 3).clamp(2, MOST_WEAK) };
    let weak = |share: f64| {
        let bar = move |j: usize| (share * sums[j]).max(NEAR_ROUNDING * moments.tolerance(j, 0.0));
        (0..columns).filter(move |&j| sums[j] != 0.0 && factor.pivots[j] <= bar(j))
    };
    WEAK_SHARES.into_iter().map(weak).find(|it| it.clone().count() <= most).map(Iterator::collect)
}

/// Writes row `i` of the factor, in the new columns.
pub(super) fn rebase_row(
    factor: &Factor,
    weak: impl Iterator<Item = usize>,
    i: usize,
    out: &mut [f64],
) {
    out.copy_from_slice(factor.upper.row(i));
    weak.filter(|&j| j > i).for_each(|j| out[j] = 0.0);
}

impl Basis {
    /// `rebased` is the factor in the new columns. Also returns, for each replaced column, the
    /// squares up to which its residual is rounding.
    pub fn new(
        settings: &Settings,
        (moments, factor): (&Moments, &Factor),
        weak: &[usize],
        rebased: &Factor,
    ) -> (Self, Vec<f64>) {
        let (columns, count) = (factor.columns(), weak.len() + factor.targets());
        let mut basis = Self {
            weak: weak.iter().map(|&j| (j, false)).collect(),
            multiples: Matrix::zeros(count, columns),
        };
        let mut levels: Vec<f64> =
            (0..columns).map(|i| moments.tolerance(i, SUBTRACTION_ROUNDING)).collect();
        weak.iter().for_each(|&j| levels[j] = 0.0);
        let mut roundings = Vec::with_capacity(count);
        for (index, j) in weak.iter().copied().chain(columns..factor.width()).enumerate() {
            let multiples = basis.multiples.row_mut(index);
            let earlier = factor.independent().take_while(|&i| i < j);
            earlier.for_each(|i| multiples[i] = factor.upper.row(i)[j]);
            let length = j.min(columns).next_multiple_of(LINE);
            rebased.solve(settings.level, &mut multiples[..length]);
            let inherited: f64 =
                multiples.iter().zip(&levels).map(|(c, rounding)| c * (c * rounding)).sum();
            roundings.push(moments.tolerance(j, settings.tolerance()) + inherited);
            if let Some((_, is_dependent)) = basis.weak.get_mut(index) {
                *is_dependent = factor.pivots[j] <= roundings[index];
            }
        }
        (basis, roundings)
    }

    pub fn features(&self) -> usize {
        self.multiples.width()
    }

    pub fn targets(&self) -> usize {
        self.multiples.rows() - self.weak.len()
    }

    /// The weak features and then the targets.
    pub fn replaced(&self) -> impl DoubleEndedIterator<Item = Replaced<'_>> + Clone {
        (0..self.multiples.rows()).map(|index| self.get(index))
    }

    pub fn get(&self, index: usize) -> Replaced<'_> {
        let (column, role) = match self.weak.get(index) {
            Some(&(j, true)) => (j, Role::Dependent),
            Some(&(j, false)) => (j, Role::Weak),
            None => (self.features() + index - self.weak.len(), Role::Target),
        };
        Replaced { column, role, multiples: self.multiples.row(index) }
    }

    pub fn weak(&self) -> impl Iterator<Item = usize> {
        self.weak.iter().map(|&(j, _)| j)
    }

    /// Takes row `i` of a factor from the new columns back to the model's own.
    pub fn restore_row(&self, level: Level, i: usize, row: &mut [f64]) {
        for Replaced { column, multiples, .. } in self.replaced().rev() {
            let end = column.min(self.features());
            if i < end {
                row[column] += blas::dot(level, &row[i..end], &multiples[i..end]);
            }
        }
    }
}
