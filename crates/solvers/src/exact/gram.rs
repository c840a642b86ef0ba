//! The quick way for blocks: sums of products, at half the arithmetic, while that is safe.
//!
//! Rounding in `X'X` is about `ε` of the columns' sums of squares, so it is harmless as long as
//! the smallest eigenvalue of the standardised columns is far above `ε`. More rows only raise the
//! eigenvalues, so the factor that has been gathered gives each column a budget of squares, which
//! fades as the factor does. Rows enter as deviations from the factor's own means, and in the
//! columns of a [`Basis`], so that offsets, dependent columns and a close fit lose nothing.

use faer::Par;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use ksgd_kernels::triangle::{self, Ahead, BLOCK_ROWS, LINE, Role};
use ksgd_kernels::{Level, blas};

use super::basis::{Basis, rebase_row, weak_features};
use super::factor::Factor;
use super::memory::check_memory;
use super::packed::Packed;
use super::products::Products;
use super::rank::smallest_eigenvalue;
use super::settings::Settings;
use super::sums::Sums;
use super::thresholds::{SAFE_EIGENVALUE, SUBTRACTION_ROUNDING};
use crate::numeric::matrix::Matrix;

/// How far the squares must be free to grow for the O(p³) of folding the sums in to pay.
pub(super) const HEADROOM: f64 = 8.0;
/// Under forgetting, the budgets must also last for this many rows, and one for each column.
const SHORTEST_LIFE: usize = 3 * BLOCK_ROWS;

const SUMS: usize = 0;
const SQUARES: usize = 1;
const BUDGETS: usize = 2;

#[derive(Clone, Debug)]
pub(super) struct Gram {
    pub rows: u64,
    /// See [`Moments::recency`](super::moments::Moments::recency); of these rows alone.
    pub recency: Vec<f64>,
    pub basis: Basis,
    /// `X'[X Y]` in that basis, of the rows since the factor last changed.
    pub products: Matrix,
    pub totals: Totals,
}

#[derive(Clone, Debug)]
pub(super) struct Totals {
    weight: f64,
    /// What forgetting has left of the factor's rows.
    decay: f64,
    /// The sums and squares of `[features targets residuals]`, and what the squares may grow to before any decay.
    table: Matrix,
}

impl Totals {
    /// Multiplies the totals by `decay` and adds a block's, unless that would pass a budget.
    pub fn try_add(&mut self, level: Level, decay: f64, block: &Packed) -> bool {
        let ([sums, squares, budgets], added) = (self.table.first_rows_mut(), block.totals());
        let left = decay * self.decay;
        let grown = squares.iter().zip(added[SQUARES]).map(|(sum, more)| decay * sum + more);
        let fits = grown.zip(&*budgets).fold(true, |all, (sum, most)| all & (sum <= left * most));
        if !fits || left < SAFE_EIGENVALUE {
            return false;
        }
        triangle::decay_and_add(level, decay, added[SUMS], sums);
        triangle::decay_and_add(level, decay, added[SQUARES], squares);
        (self.weight, self.decay) = (decay * self.weight + block.weight(), left);
        true
    }
}

/// Keeps the O(p³) of opening and folding sums rare in a stream that lets none of them last.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    /// The pause after the next try that does not pay.
    next_pause: u16,
    /// The blocks to let pass before the next try.
    pause: u16,
}

impl Backoff {
    /// Takes note of a try that ended after this many rows.
    pub fn judge(&mut self, rows: u64, columns: usize) {
        if rows > columns as u64 {
            self.next_pause /= 4;
        } else {
            // A try costs about a block for every 256 columns: an eighth of the longest pause.
            let longest = (4 + columns / 32) as u16;
            self.pause = self.next_pause.min(longest);
            self.next_pause = 2 * self.pause + 1;
        }
    }

    /// Empty sums, if it is time for a try and it succeeds.
    pub fn open(&mut self, settings: &Settings, sums: &Sums, scratch: &mut [f64]) -> Option<Gram> {
        let (moments, factor) = (&sums.moments, &sums.factor);
        let least = HEADROOM * SAFE_EIGENVALUE / settings.decay(SHORTEST_LIFE + factor.columns());
        if self.pause > 0 || least > 1.0 {
            self.pause = self.pause.saturating_sub(1);
            return None;
        }
        let weak = weak_features(moments, factor, settings.effective_rows(sums.rows()))?;
        let gram = Gram::open(settings, sums, (&weak, least), scratch);
        if gram.is_none() {
            self.judge(0, factor.columns());
        }
        gram
    }
}

impl Gram {
    /// Empty sums, if the smallest eigenvalue in the new columns is at least `least` and there is
    /// memory. Columns that have not varied at all are set aside with a budget of 0.
    fn open(
        settings: &Settings,
        Sums { moments, factor, .. }: &Sums,
        (weak, least): (&[usize], f64),
        scratch: &mut [f64],
    ) -> Option<Self> {
        let (columns, width) = (factor.columns(), factor.width());
        // The sums, and the copy of them that a read takes.
        check_memory(columns, 2 * columns * width).ok()?;
        let mut copy = None;
        if !weak.is_empty() {
            let copy = copy.insert(Factor::try_new(columns, factor.targets()).ok()?);
            copy.pivots.copy_from_slice(&factor.pivots);
            let write = |i| rebase_row(factor, weak.iter().copied(), i, copy.upper.row_mut(i));
            (0..columns).for_each(write);
        }
        let rebased = copy.as_ref().unwrap_or(factor);
        let (basis, roundings) = Basis::new(settings, (moments, factor), weak, rebased);
        let mut sums = moments.squares().to_vec();
        weak.iter().for_each(|&j| sums[j] = factor.pivots[j]);
        let eigenvalue = smallest_eigenvalue(settings.level, &sums, rebased, 3, scratch);
        if eigenvalue.is_nan() || eigenvalue < least {
            return None;
        }
        let mut table = Matrix::zeros(3, width + roundings.len());
        let (budgets, growth) = (table.row_mut(BUDGETS), eigenvalue / SAFE_EIGENVALUE - 1.0);
        (0..columns).for_each(|j| budgets[j] = growth * sums[j]);
        for (index, replaced) in basis.replaced().enumerate() {
            let j = replaced.column;
            budgets[width + index] = match replaced.role {
                Role::Weak => budgets[j],
                Role::Dependent => roundings[index],
                Role::Target => {
                    (factor.residuals[j - columns] + moments.tolerance(j, SUBTRACTION_ROUNDING))
                        / SAFE_EIGENVALUE
                }
            };
            budgets[j] = f64::MAX;
        }
        drop(copy);
        let products = Matrix::try_zeros(columns, width).ok()?;
        let totals = Totals { weight: 0.0, decay: 1.0, table };
        Some(Self { rows: 0, recency: vec![0.0; columns], basis, products, totals })
    }

    /// The rows of `earlier` and then these, in the memory of the products.
    pub fn into_sums(self, settings: &Settings, earlier: &Sums) -> Sums {
        let Self { basis, products: mut upper, totals, rows, recency } = self;
        let Totals { weight, decay, mut table } = totals;
        let (level, columns, width) = (settings.level, upper.rows(), upper.width());
        let [sums, squares] = table.first_rows_mut();
        let mut moments = earlier.moments.clone();
        moments.decay(level, decay);
        moments.add_deviations(weight, sums, squares);

        // From here on the columns are those of the basis, about their new means.
        for (at, replaced) in (width..).zip(basis.replaced()) {
            sums[replaced.column] = replaced.role.kept(sums[at]);
            squares[replaced.column] = squares[at];
        }
        let shift = |sum: f64| if moments.centred { sum / moments.weight } else { 0.0 };
        for i in 0..columns {
            blas::axpy(level, -shift(sums[i]), &sums[i..width], &mut upper.row_mut(i)[i..width]);
        }
        // The earlier rows add nothing to X'Y, since their residuals are orthogonal to them.
        let mut gradients = <Matrix>::zeros(basis.targets(), width);
        for (target, j) in (0..basis.targets()).flat_map(|t| (0..columns).map(move |j| (t, j))) {
            gradients.row_mut(target)[j] = upper.row(j)[columns + target];
        }
        let weak: Vec<usize> = basis.weak().collect();
        add_factor(settings, (&earlier.factor, decay), &weak, &mut upper);
        let pivots = factorise(&mut upper, &earlier.factor.pivots);
        let mut factor = Factor { upper, pivots, residuals: earlier.factor.residuals.clone() };
        for (target, j) in (columns..width).enumerate() {
            let step = gradients.row_mut(target);
            factor.solve_transposed(level, step);
            let added = squares[j] - shift(sums[j]) * sums[j] - factor.divide_by_pivots(step);
            factor.residuals[target] = decay * factor.residuals[target] + added.max(0.0);
            (0..columns).for_each(|i| factor.upper.row_mut(i)[j] = step[i]);
        }
        (0..columns).for_each(|i| basis.restore_row(level, i, factor.upper.row_mut(i)));
        let mut all =
            Sums { added: earlier.added + rows, removed: earlier.removed, moments, factor };
        all.note_recency(settings, |column| recency[column]);
        all
    }
}

/// Adds the products of the rows that `factor` stands for, with these features as their residuals.
pub(super) fn add_factor(
    settings: &Settings,
    (factor, weight): (&Factor, f64),
    weak: &[usize],
    sums: &mut Matrix,
) {
    let level = settings.level;
    let rebased = |i, row: &mut [f64]| rebase_row(factor, weak.iter().copied(), i, row);
    factor.for_each_block((level, weight), (factor.width(), rebased), |block, first| {
        let products = Products { level, block, decay: 1.0, ahead: Ahead::default() };
        products.add_to(sums, first / LINE, Some(settings.threads));
    });
}

/// Turns the leading square of `sums` into `U` and returns `D`, which is 0 where `earlier` is.
fn factorise(sums: &mut Matrix, earlier: &[f64]) -> Vec<f64> {
    let columns = sums.rows();
    for j in (0..columns).filter(|&j| earlier[j] == 0.0) {
        sums.row_mut(j)[j] = 1.0;
    }
    let needs = cholesky_in_place_scratch::<f64>(columns, Par::Seq, Default::default());
    // The budgets keep the matrix far from singular, so this cannot fail.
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
