//! The quick way for blocks: sums of products, at half the arithmetic, while that is safe.
//!
//! Rounding in `X'X` is about `ε` of the columns' sums of squares, so it is harmless as long as
//! the smallest eigenvalue of the standardised columns is far above `ε`. More rows only raise the
//! eigenvalues, so the factor that has been gathered gives each column a budget of squares.
//! The targets enter as residuals from the factor's own slopes, so a close fit loses nothing.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::reborrow::ReborrowMut;
use faer::{MatMut, Par};
use ksgd_kernels::triangle::{self, Ahead, BLOCK_ROWS, LINE, TILE_STRIPS};

use super::block::Block;
use super::factor::Factor;
use super::grid::{Grid, tile_rows};
use super::moments::Moments;
use super::options::Settings;
use super::rank::smallest_eigenvalue;

/// Sums of products are used while the smallest eigenvalue is known to be above this, which keeps
/// ten digits in the standard errors.
const SAFE_EIGENVALUE: f64 = 1e-6;
/// How far the squares must be free to grow for the O(p³) of folding the sums in to pay.
const HEADROOM: f64 = 8.0;
/// How many strips make one task's rows of the sums. They stay in the L2 cache.
const TASK_STRIPS: usize = 16;
/// With fewer strips, waking a thread costs more than it saves.
const SHARED_STRIPS: usize = 20;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Gram {
    /// `X'[X E]` of the rows since the factor last changed, for the residuals `E`.
    products: Grid<true>,
    /// The sums of squares of `[X E]`, and then what they may grow to.
    squares: Grid,
    /// For each target, the factor's slopes and then −1 at that target.
    directions: Grid,
}

impl Gram {
    /// Empty sums, if the factor is conditioned well enough. Columns that have not varied at all
    /// are set aside with a budget of 0.
    pub fn open(
        settings: &Settings,
        moments: &Moments,
        factor: &Factor,
        scratch: &mut [f64],
    ) -> Option<Self> {
        let (columns, least) = (factor.columns(), HEADROOM * SAFE_EIGENVALUE);
        let sums = moments.squares();
        // Each pivot bounds the eigenvalue from above, at no cost.
        let is_clear = |j: usize| {
            sums[j] == 0.0
                || factor.pivots[j] > least * sums[j].max(moments.floor(j, 0.0) / least / least)
        };
        if !(0..columns).all(is_clear) {
            return None;
        }
        let eigenvalue = smallest_eigenvalue(settings.level, moments, factor, 3, scratch);
        if eigenvalue.is_nan() || eigenvalue < least {
            return None;
        }
        let mut squares = Grid::zeros(2, factor.width());
        let mut directions = Grid::zeros(factor.targets(), factor.width());
        let budgets = squares.row_mut(1);
        (0..columns).for_each(|j| budgets[j] = sums[j] * (eigenvalue / SAFE_EIGENVALUE - 1.0));
        for (target, residual) in factor.residuals.iter().enumerate() {
            let floor = moments.floor(columns + target, 16.0 * f64::EPSILON);
            budgets[columns + target] = (residual + floor) / SAFE_EIGENVALUE;
            let direction = directions.row_mut(target);
            factor.slopes(settings.level, target, |_| 0.0, direction);
            direction[columns + target] = -1.0;
        }
        Some(Self { products: Grid::zeros(columns, factor.width()), squares, directions })
    }

    pub fn has_shape(&self, columns: usize, targets: usize) -> bool {
        self.products.has_shape(columns, columns + targets)
            && self.squares.has_shape(2, columns + targets)
            && self.directions.has_shape(targets, columns + targets)
    }

    /// Adds a centred block whose columns have the sums of squares `added`, and empties it; unless
    /// that would pass a budget. `residuals` has room for a block of each target.
    pub fn try_add(
        &mut self,
        settings: &Settings,
        block: &mut Block,
        (added, residuals): (&mut [f64], &mut [f64]),
        ahead: Ahead,
    ) -> bool {
        let (columns, rows) = (self.products.rows(), block.len());
        let residuals = &mut residuals.as_chunks_mut::<BLOCK_ROWS>().0[..self.directions.rows()];
        for (target, out) in residuals.iter_mut().enumerate() {
            let direction = self.directions.row(target).as_chunks().0;
            let out = &mut out[..rows];
            triangle::strip_residuals(settings.level, block.strips(), direction, out);
            added[columns + target] = ksgd_kernels::blas::dot(settings.level, out, out);
        }
        let [squares, budgets] = self.squares.first_rows_mut();
        if !squares
            .iter()
            .zip(&*added)
            .zip(&*budgets)
            .all(|((sum, more), most)| sum + more <= *most)
        {
            return false;
        }
        squares.iter_mut().zip(&*added).for_each(|(sum, more)| *sum += more);
        for (target, residuals) in residuals.iter().enumerate() {
            block
                .column_mut(columns + target)
                .zip(residuals)
                .for_each(|(y, &residual)| *y = residual);
        }
        add_products(settings, block, 0, &mut self.products, ahead);
        block.clear();
        true
    }

    pub fn is_empty(&self) -> bool {
        self.squares.row(0).iter().all(|&sum| sum == 0.0)
    }

    /// The factor of the rows of `earlier` and of these sums, in the memory of the sums.
    pub fn into_factor(self, settings: &Settings, earlier: &Factor) -> Factor {
        let Self { products: mut upper, squares, directions } = self;
        let (level, columns, targets) = (settings.level, earlier.columns(), earlier.targets());
        // The earlier rows add nothing to X'E, since their residuals are orthogonal to them.
        let mut gradients = <Grid>::zeros(targets, earlier.width());
        for (target, j) in (0..targets).flat_map(|target| (0..columns).map(move |j| (target, j))) {
            gradients.row_mut(target)[j] = upper.row(j)[columns + target];
        }
        earlier.for_each_block(level, None, |block, first| {
            add_products(settings, block, first / LINE, &mut upper, Ahead::default());
        });
        let pivots = factorise(&mut upper, &earlier.pivots);
        let mut factor = Factor { upper, pivots, residuals: earlier.residuals.clone() };
        for target in 0..targets {
            let step = gradients.row_mut(target);
            factor.solve_transposed(level, step);
            let explained = factor.divide_by_pivots(step);
            factor.residuals[target] += (squares.row(0)[columns + target] - explained).max(0.0);
            for (i, step) in step[..columns].iter().enumerate() {
                factor.upper.row_mut(i)[columns + target] =
                    factor.product(level, i, directions.row(target)) + step;
            }
        }
        factor.seed(settings);
        factor
    }
}

/// Turns the leading square of `sums` into `U` and returns `D`, which is 0 where `earlier` is.
fn factorise(sums: &mut Grid<true>, earlier: &[f64]) -> Vec<f64> {
    let columns = sums.rows();
    for j in (0..columns).filter(|&j| earlier[j] == 0.0) {
        sums.row_mut(j)[j] = 1.0;
    }
    let needs = cholesky_in_place_scratch::<f64>(columns, Par::Seq, Default::default());
    // The budgets keep the matrix far from singular, so this fails only on a forged file.
    let _ = cholesky_in_place(
        sums.transposed_mut().subrows_mut(0, columns),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(needs)),
        Default::default(),
    );
    let pivots = (0..columns).map(|j| {
        let row = sums.row_mut(j);
        let (root, reciprocal) = (row[j], 1.0 / row[j]);
        row[..j].fill(0.0);
        row[j..columns].iter_mut().for_each(|entry| *entry *= reciprocal);
        row[j] = 1.0;
        if earlier[j] == 0.0 { 0.0 } else { root * root }
    });
    pivots.collect()
}

/// `sums += Z'Z` on and above the diagonal tiles, for a block `Z` that is 0 before strip `first`.
fn add_products(
    settings: &Settings,
    block: &Block,
    first: usize,
    sums: &mut Grid<true>,
    ahead: Ahead,
) {
    let strips = block.strips();
    let add_rows = |start: usize, mut sums: MatMut<'_, f64>, mut ahead: Ahead| {
        for end in (start + 1..=strips.len()).rev().step_by(TILE_STRIPS) {
            ahead.then(
                &strips[end.saturating_sub(2 * TILE_STRIPS)..end.saturating_sub(TILE_STRIPS)],
            );
            for panel in start..end.min(start + sums.ncols().div_ceil(LINE)) {
                let (from, row) =
                    (end.saturating_sub(TILE_STRIPS).max(panel), (panel - start) * LINE);
                let (length, count) = ((end - from) * LINE, LINE.min(sums.ncols() - row));
                tile_rows(sums.rb_mut().submatrix_mut(from * LINE, row, length, count), |out| {
                    let panel = &strips[panel][..block.len()];
                    triangle::add_products(
                        settings.level,
                        panel,
                        &strips[from..end],
                        out,
                        &mut ahead,
                    );
                });
            }
        }
    };
    let shared = strips.len() >= SHARED_STRIPS && settings.threads.count() > 1;
    let task_strips = if shared { (strips.len() / 12).clamp(3, TASK_STRIPS) } else { TASK_STRIPS };
    let mut rest = Some(sums.transposed_mut().split_at_col_mut(first * LINE).1);
    let count = rest.as_ref().map_or(0, |rest| rest.ncols().div_ceil(task_strips * LINE));
    let tasks = (0..count).map(move |_| {
        let all = rest.take().expect("it is put back");
        let rows = all.ncols().min(task_strips * LINE);
        let halves = all.split_at_col_mut(rows);
        rest = Some(halves.1);
        halves.0
    });
    let work = |task: usize, sums: MatMut<'_, f64>| {
        add_rows(
            first + task * task_strips,
            sums,
            if task == 0 { ahead } else { Ahead::default() },
        );
    };
    if shared {
        settings.threads.for_each(tasks, work);
    } else {
        tasks.enumerate().for_each(|(task, sums)| work(task, sums));
    }
}
