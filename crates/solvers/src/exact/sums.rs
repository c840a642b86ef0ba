//! All that least squares needs to know of some rows.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use ksgd_kernels::triangle::Ahead;
use ksgd_kernels::{Level, Real};

use super::block::Block;
use super::factor::Factor;
use super::moments::Moments;
use super::problem::{Problem, select};
use super::rank::scaled_rows;
use super::settings::Settings;
use super::thresholds::{FADED, OUTWEIGHED};
use super::warm_start::WarmStart;
use crate::{LinearModel, Result};

/// The most features: 2 GB for each copy of the factor.
pub(crate) const MOST_COLUMNS: usize = 1 << 14;

/// The means, the triangular factor and the residual sums of squares of some weighted rows.
#[derive(Clone, Debug)]
pub(crate) struct Sums {
    /// How many rows have been added, and how many of them have been taken out again.
    pub added: u64,
    pub removed: u64,
    pub moments: Moments,
    /// It holds no penalty, so that any can be applied later and a merge counts it once.
    pub factor: Factor,
}

impl Sums {
    /// The sums of no rows. With `centred` they are about the means, which gives an intercept.
    pub fn new(columns: usize, targets: usize, centred: bool) -> Self {
        let moments = Moments::new(columns + targets, centred);
        Self { added: 0, removed: 0, moments, factor: Factor::new(columns, targets) }
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.factor.columns()
    }

    #[inline]
    pub fn targets(&self) -> usize {
        self.factor.targets()
    }

    /// How many rows they hold.
    #[inline]
    pub fn rows(&self) -> u64 {
        self.added - self.removed
    }

    /// Whether the two have the same columns and centring.
    #[cfg(feature = "save")]
    pub fn is_like(&self, other: &Self) -> bool {
        let form = |sums: &Self| (sums.columns(), sums.targets(), sums.moments.centred);
        form(self) == form(other)
    }

    pub fn clear(&mut self) {
        (self.added, self.removed) = (0, 0);
        self.moments.clear();
        self.factor.clear();
    }

    /// Becomes a copy of sums of the same shape, with no allocation.
    pub fn copy_from(&mut self, other: &Self) {
        (self.added, self.removed) = (other.added, other.removed);
        self.moments.weight = other.moments.weight;
        self.moments.table.copy_from(&other.moments.table);
        self.factor.upper.copy_from(&other.factor.upper);
        self.factor.pivots.copy_from_slice(&other.factor.pivots);
        self.factor.residuals.copy_from_slice(&other.factor.residuals);
    }

    /// Multiplies the weight of every row.
    pub fn scale(&mut self, level: Level, decay: f64) {
        self.moments.decay(level, decay);
        self.factor.decay(decay);
    }

    /// Adds the rows of `other`, which come after ours.
    pub fn merge(&mut self, settings: &Settings, other: &Self) {
        if settings.forgets() {
            self.scale(settings.level, settings.forgetting.powf(other.rows() as f64));
            self.note_recency(settings, |column| other.moments.recency()[column]);
        }
        let [mut gaps, mut tolerances, mut scratch] = [(); 3].map(|()| self.factor.blank_row());
        let weight = self.moments.merge(&other.moments, &mut gaps);
        self.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        if self.is_outweighed_by(other.moments.squares()) {
            // A pivot that is negligible only beside their rows still ties our columns together.
            self.factor.rotate_factor(settings.level, &other.factor, &tolerances, &mut scratch);
            self.factor.drop_negligible(settings.level, &tolerances, &mut scratch);
        } else {
            self.factor.drop_negligible(settings.level, &tolerances, &mut scratch);
            self.factor.absorb_factor(settings, (&other.factor, None), &tolerances);
        }
        self.factor.add_row(settings.level, &mut gaps, &tolerances, weight);
        self.added += other.rows();
    }

    /// Adds the rows of `block` by reflections, and empties it. `scratch` holds two padded rows.
    pub(super) fn add_block(
        &mut self,
        settings: &Settings,
        block: &mut Block,
        scratch: [&mut [f64]; 2],
        ahead: Ahead,
    ) {
        let earlier = self.moments.weight;
        if earlier > 0.0 && earlier < OUTWEIGHED * block.weights().iter().sum::<f64>() {
            // The gap between the means would be lost in the heavy rows; a merge gives it a row.
            let mut later = Self::new(self.columns(), self.targets(), self.moments.centred);
            later.add_block(settings, block, scratch, ahead);
            return self.merge(settings, &later);
        }
        let [tolerances, scratch] = scratch;
        self.added += block.len() as u64;
        if settings.forgets() {
            self.scale(settings.level, settings.decay(block.len()));
            let recency =
                |column| block.zeros_at_end(column).map_or(0.0, |age| settings.decay(age));
            self.note_recency(settings, recency);
            block.forget(settings.forgetting);
        }
        self.moments.add_block(settings.level, block, scratch);
        self.moments.write_tolerances(settings.tolerance(), tolerances);
        if self.is_outweighed_by(scratch) {
            for row in 0..block.len() {
                block.read(row, scratch);
                self.factor.add_row(settings.level, scratch, tolerances, 1.0);
            }
            block.clear();
        } else {
            self.factor.absorb(settings, (block, None), tolerances, ahead);
        }
        if settings.forgets() {
            self.factor.drop_negligible(settings.level, tolerances, scratch);
            self.flush_subnormals();
        }
    }

    /// Whether the squares just `added` to the moments are nearly all that some column of the factor
    /// now has. Reflections would then round by `ε` of the heavy rows, and wipe out what only the
    /// light ones know; rotations do not.
    fn is_outweighed_by(&self, added: &[f64]) -> bool {
        let squares = self.moments.squares();
        self.factor.independent().any(|j| squares[j] - added[j] < OUTWEIGHED * added[j])
    }

    /// Takes in each feature's recency among later rows, and forgets those that have faded.
    pub(super) fn note_recency(&mut self, settings: &Settings, among_later: impl Fn(usize) -> f64) {
        if settings.forgets() {
            let recency = self.moments.recency_mut()[..self.factor.columns()].iter_mut();
            recency.enumerate().for_each(|(j, recency)| *recency = among_later(j).max(*recency));
            self.forget_faded(settings);
        }
    }

    /// Takes out each feature that has [`FADED`], with all that it explains of the other columns.
    /// Only zeroing it would leave its rows to break a dependency, such as that of indicators.
    pub(super) fn forget_faded(&mut self, settings: &Settings) {
        let has_faded = |recency: &f64| (f64::MIN_POSITIVE..FADED).contains(recency);
        if !self.moments.recency().iter().any(has_faded) {
            return;
        }
        let [mut slopes, mut tolerances] = [(); 2].map(|()| self.factor.blank_row());
        self.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        for column in 0..self.columns() {
            if !has_faded(&self.moments.recency()[column]) {
                continue;
            }
            if self.moments.squares()[column] <= tolerances[column] {
                // Only rounding is left of it, which could point anywhere.
                self.zero_column(settings, column);
            }
            let squares = self.factor.project_out(column, &mut slopes);
            self.moments.project_out(column, &slopes, squares, tolerances[column]);
            self.factor.write_squares(self.moments.squares_mut());
            self.factor.drop_negligible(settings.level, &tolerances, &mut slopes);
        }
    }

    /// Makes a feature constant, when only rounding is left of it.
    pub fn zero_column(&mut self, settings: &Settings, column: usize) {
        let [mut tolerances, mut scratch] = [(); 2].map(|()| self.factor.blank_row());
        self.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        self.factor.drop_pivot(settings.level, column, &tolerances, &mut scratch);
        (0..column).for_each(|i| self.factor.upper.row_mut(i)[column] = 0.0);
        self.moments.squares_mut()[column] = 0.0;
    }

    /// Adds the sums of deviations that move no mean, such as those within groups of our rows.
    pub fn add_deviations(&mut self, settings: &Settings, deviations: &Self) {
        let squares = self.moments.squares_mut().iter_mut().zip(deviations.moments.squares());
        squares.for_each(|(ours, theirs)| *ours += theirs);
        let mut tolerances = self.factor.blank_row();
        self.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        self.factor.absorb_factor(settings, (&deviations.factor, None), &tolerances);
    }

    /// The uncentred sums of what the means and the first so many features leave of the other columns.
    pub fn after_first(&self, count: usize) -> Self {
        let mut rest = Self::new(self.columns() - count, self.targets(), false);
        for i in 0..rest.columns() {
            let row = &self.factor.upper.row(count + i)[count..self.factor.width()];
            rest.factor.upper.row_mut(i)[..row.len()].copy_from_slice(row);
        }
        rest.factor.pivots.copy_from_slice(&self.factor.pivots[count..]);
        rest.factor.residuals.copy_from_slice(&self.factor.residuals);
        rest.factor.write_squares(rest.moments.squares_mut());
        (rest.added, rest.moments.weight) = (self.rows(), self.moments.weight);
        rest
    }

    /// Forgetting would turn these numbers subnormal, and slow.
    pub(super) fn flush_subnormals(&mut self) {
        flush_subnormals(self.moments.table.strided_mut().0);
        flush_factor(&mut self.factor);
    }

    /// Gets the memory to [`extend`](Self::extend) to so many features.
    pub fn reserve(&mut self, columns: usize) -> Result<()> {
        self.factor.upper.make_room([columns, MOST_COLUMNS], columns + self.factor.targets())
    }

    /// Adds features that have been 0 so far.
    pub fn extend(&mut self, columns: Range<usize>) {
        self.moments.table.extend(self.moments.table.rows(), columns.clone());
        self.factor.extend(columns);
    }

    /// The sums of the same rows with feature `j` taken from `sources[j]`, or zeros.
    pub fn select(&self, settings: &Settings, sources: &[Option<usize>]) -> Self {
        let (moments, factor) = select(settings, &self.moments, &self.factor, sources);
        Self { moments, factor, ..*self }
    }

    /// Moves the origin of a model with the wanted slopes to the means, where it then predicts the
    /// targets' means.
    pub fn centre(&self, model: &mut LinearModel) {
        model.pass_through(self.moments.origin(), self.moments.offset());
    }

    /// The weighted products of `[features targets]` about their means. Those of two different
    /// targets are of their fitted values alone.
    pub fn gram(&self) -> Mat<f64> {
        let (factor, independent) = (&self.factor, self.factor.independent().collect::<Vec<_>>());
        let roots = scaled_rows(factor, &independent, &vec![1.0; factor.width()]);
        let mut gram = column_products(roots.transpose());
        (self.columns()..).zip(&factor.residuals).for_each(|(j, squares)| gram[(j, j)] += squares);
        gram
    }

    /// The intercept that goes with these slopes.
    pub fn intercept(&self, target: usize, slopes: &[f64]) -> f64 {
        let means = self.moments.origin();
        means[self.columns() + target]
            - means.iter().zip(slopes).map(|(mean, slope)| mean * slope).sum::<f64>()
    }

    /// The least-squares fit; of several, that of least norm in standardised columns.
    pub fn solve(&self, settings: &Settings) -> Result<LinearModel> {
        let mut model = LinearModel::zeros(self.columns(), self.targets())?;
        Problem::new(settings, &self.moments, &self.factor)
            .solve(&WarmStart::default(), &mut model);
        self.centre(&mut model);
        Ok(model)
    }
}

/// `R'R`, for an `R` that is 0 below its diagonal.
fn column_products(upper: MatRef<'_, f64>) -> Mat<f64> {
    const PANEL: usize = 128;
    let width = upper.ncols();
    let mut products = Mat::zeros(width, width);
    for first in (0..width).step_by(PANEL) {
        let (count, rest) = (PANEL.min(width - first), width - first);
        let rows = upper.subrows(0, upper.nrows().min(first + count));
        let (below, panel) = (rows.subcols(first, rest).transpose(), rows.subcols(first, count));
        matmul(
            products.submatrix_mut(first, first, rest, count),
            Accum::Replace,
            below,
            panel,
            1.0,
            Par::Seq,
        );
        let (left, right) = products.split_at_col_mut(first + count);
        right
            .subrows_mut(first, count)
            .copy_from(left.submatrix(first + count, first, rest - count, count).transpose());
    }
    products
}

/// The `sources` under which feature `j` becomes feature `positions[j]` of `columns`.
pub(crate) fn sources_of(columns: usize, positions: &[u32]) -> Vec<Option<usize>> {
    let mut sources = vec![None; columns];
    positions.iter().enumerate().for_each(|(j, &position)| sources[position as usize] = Some(j));
    sources
}

pub(super) fn flush_factor(factor: &mut Factor) {
    (0..factor.columns()).for_each(|j| flush_subnormals(&mut factor.upper.row_mut(j)[j..]));
    flush_subnormals(&mut factor.residuals);
}

fn flush_subnormals(numbers: &mut [f64]) {
    numbers.iter_mut().for_each(|x| *x = if x.abs() < f64::TINY { 0.0 } else { *x });
}
