//! The regressors and targets with all the effects taken out (Frisch, Waugh and Lovell).

use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::{Mat, MatMut, MatRef, Par};

use super::cholesky::{Cholesky, LOST};
use super::levels::WEIGHT;
use super::panel::Panel;
use super::system::System;
use crate::exact::{Factor, Sums, at_numerical_rank};
use crate::numeric::pairs::PairTable;
use crate::numeric::records::{add_multiple, for_width, prefetch_record};

#[derive(Clone, Debug)]
pub(super) struct Projection {
    /// The factor is of what the effects leave; the means and squares are those of all the rows. A
    /// regressor that the effects explain wholly counts as constant.
    pub sums: Sums,
    /// Which regressors those are, and the squares that they had.
    pub is_explained: Vec<bool>,
    pub total_squares: Vec<f64>,
    /// With several factors, each level's effects on the regressors and targets, and their equations.
    several: Option<(Vec<f64>, System)>,
    /// The rank of the indicators.
    pub rank: usize,
    pub has_converged: bool,
}

impl Projection {
    pub fn new(panel: &Panel, pairs: &PairTable) -> Self {
        let settings = &panel.within.settings;
        let mut sums = about_all_means(panel);
        sums.factor = at_numerical_rank(settings, &sums.moments, &sums.factor).into_owned();
        let [mut before, mut after] = [(); 2].map(|()| sums.factor.blank_row());
        sums.factor.write_squares(&mut before);

        let (mut several, mut has_converged) = (None, true);
        if panel.layout.factors > 1 {
            let system = System::new(panel, pairs);
            let (effects, is_solved) =
                take_out_other_factors(panel, pairs, &system, &mut sums.factor);
            (several, has_converged) = (Some((effects, system)), is_solved);
        }
        sums.factor.write_squares(&mut after);
        let is_gone = |j: usize| {
            after[j] <= LOST * before[j] + sums.moments.tolerance(j, settings.tolerance())
        };
        let is_explained: Vec<bool> =
            (0..sums.columns()).map(|j| is_gone(j) && sums.moments.varies(j)).collect();
        let total_squares = (0..sums.columns()).map(|j| sums.moments.spread(j).powi(2)).collect();
        for j in (0..sums.columns()).filter(|&j| is_explained[j]) {
            sums.zero_column(settings, j);
        }
        let rank = several
            .as_ref()
            .map_or_else(|| panel.levels.occurring().count(), |(_, system)| system.rank);
        Self { sums, is_explained, total_squares, several, rank, has_converged }
    }

    /// A level's effects on the regressors and targets, from the levels' origin.
    #[inline(always)]
    pub fn effects<'a>(&'a self, panel: &'a Panel, level: usize) -> &'a [f64] {
        match &self.several {
            Some((effects, _)) => &effects[level * panel.layout.width()..][..panel.layout.width()],
            None => panel.levels.means(level),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, panel: &Panel, level: usize) {
        match &self.several {
            Some((effects, _)) => prefetch_record(effects, level, panel.layout.width()),
            None => panel.levels.prefetch(level),
        }
    }

    /// The variance of the sum of these levels' effects over that of the noise, if it is known.
    pub fn leverage(&self, panel: &Panel, levels: &[u32]) -> Option<f64> {
        match &self.several {
            Some((_, system)) => system.leverage(levels),
            None => Some(panel.levels.weight(levels[0] as usize).recip()),
        }
    }
}

/// The factor within the first factor's levels, with the means and squares of all the rows.
fn about_all_means(panel: &Panel) -> Sums {
    let mut sums = panel.within.flushed().into_owned();
    let mut squares = sums.moments.squares().to_vec();
    for level in panel.levels_of(0) {
        let gaps = panel.levels.means(level).iter().zip(&panel.means).map(|(mean, all)| mean - all);
        squares
            .iter_mut()
            .zip(gaps)
            .for_each(|(sum, gap)| *sum += panel.levels.weight(level) * gap * gap);
    }
    sums.moments.set(panel.weight, [&panel.levels.origin, &panel.means], &squares);
    (sums.added, sums.removed) = (panel.rows, 0);
    sums
}

/// Takes the other factors out of `factor`, which is within the first one. Returns all the effects,
/// and whether they have converged.
///
/// The subtraction is done on the orthonormal columns `Z` of the factor, so that it squares no
/// condition number: `Z'Z − Z'PZ = I − H`.
fn take_out_other_factors(
    panel: &Panel,
    pairs: &PairTable,
    system: &System,
    factor: &mut Factor,
) -> (Vec<f64>, bool) {
    let (levels, columns, width) = (&panel.levels, factor.columns(), factor.width());
    let at = |level: usize| level * width..(level + 1) * width;
    // Each level's sums of the rows' distances from their means in the first factor.
    let mut sums = vec![0.0; levels.len() * width];
    for_width!(
        width,
        for first in panel.levels_of(0) {
            let theirs = &levels.means(first)[..width];
            for (level, size) in pairs.with_first(first) {
                let ours = &levels.means(level)[..width];
                for (j, sum) in sums[level * width..][..width].iter_mut().enumerate() {
                    *sum += size[WEIGHT] * (ours[j] - theirs[j]);
                }
            }
        }
    );
    let entry = |i: usize, j: usize| {
        if i < columns && i < j { factor.upper.row(i)[j] } else { f64::from(i == j) }
    };
    let upper = Mat::from_fn(width, width, entry);
    let roots: Vec<f64> = factor
        .pivots
        .iter()
        .chain(&factor.residuals)
        .map(|squares| squares.max(0.0).sqrt())
        .collect();
    let by_level = MatMut::from_column_major_slice_mut(&mut sums, width, levels.len());
    solve_unit_lower_triangular_in_place(upper.transpose(), by_level, Par::Seq);
    let scales: Vec<f64> =
        roots.iter().map(|&root| if root > 0.0 { root.recip() } else { 0.0 }).collect();
    sums.chunks_exact_mut(width)
        .for_each(|sums| sums.iter_mut().zip(&scales).for_each(|(sum, scale)| *sum *= scale));

    let mut effects = sums.clone();
    let has_converged = system.solve(&mut effects, width, panel.within.settings.threads);
    let solved = MatRef::from_row_major_slice(&effects, levels.len(), width);
    let explained = MatRef::from_column_major_slice(&sums, width, levels.len()) * solved;
    let root = Mat::from_fn(width, width, |i, j| roots[i] * upper[(i, j)]);
    let by_level = MatMut::from_row_major_slice_mut(&mut sums, levels.len(), width);
    faer::linalg::matmul::matmul(by_level, faer::Accum::Replace, solved, &root, 1.0, Par::Seq);
    panel
        .levels_of(0)
        .for_each(|level| add_multiple(1.0, levels.means(level), &mut sums[at(level)]));

    let left = |i: usize, j: usize| f64::from(i == j && roots[i] > 0.0) - explained[(i, j)];
    let cholesky = Cholesky::new(Mat::from_fn(columns, columns, left));
    let mut of_targets =
        Mat::from_fn(columns, factor.targets(), |i, target| left(i, columns + target));
    cholesky.solve_lower(of_targets.as_mut());
    let rows = Mat::from_fn(columns, width, |i, j| match j.checked_sub(columns) {
        _ if j < i || cholesky.is_dependent(i) => 0.0,
        None => cholesky.lower[(j, i)],
        Some(target) => of_targets[(i, target)],
    }) * &root;
    factor.clear();
    for i in (0..columns).filter(|&i| !cholesky.is_dependent(i)) {
        factor.pivots[i] = rows[(i, i)] * rows[(i, i)];
        (i + 1..width).for_each(|j| factor.upper.row_mut(i)[j] = rows[(i, j)] / rows[(i, i)]);
    }
    for (residual, j) in factor.residuals.iter_mut().zip(columns..) {
        let share = left(j, j) - of_targets.col(j - columns).squared_norm_l2();
        *residual = if share > 64.0 * f64::EPSILON { share * roots[j] * roots[j] } else { 0.0 };
    }
    (sums, has_converged)
}
