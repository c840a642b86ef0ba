//! The means and sums of squares of `[features targets]`, and what counts as rounding in each.
//!
//! A mean is kept to twice the usual precision, so that rounding in the mean of a column that has
//! stopped moving never passes for variance, however little of the past is remembered.

use ksgd_kernels::triangle::{self, BLOCK_ROWS, Centring, LINE, two_sum};
use ksgd_kernels::{Level, Real, blas};

use super::block::Block;
use super::settings::Settings;
use super::thresholds::VALUE_ROUNDING;
use crate::numeric::matrix::Matrix;

const ORIGIN: usize = 0;
const OFFSET: usize = 1;
const SQUARES: usize = 2;
const TOTALS: usize = 3;
const RECENCY: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Moments {
    /// Without an intercept the means stay 0.
    pub centred: bool,
    /// The sum of the weights, after forgetting.
    pub weight: f64,
    /// A row for each of the accessors below.
    pub table: Matrix,
}

impl Moments {
    pub fn new(width: usize, centred: bool) -> Self {
        Self { centred, weight: 0.0, table: Matrix::zeros(RECENCY + 1, width) }
    }

    /// The means are `origin + offset`.
    pub fn origin(&self) -> &[f64] {
        self.table.row(ORIGIN)
    }

    pub fn offset(&self) -> &[f64] {
        self.table.row(OFFSET)
    }

    /// The sums of squares about the means.
    pub fn squares(&self) -> &[f64] {
        self.table.row(SQUARES)
    }

    /// Without an intercept, the weighted sums of the values.
    pub fn totals(&self) -> &[f64] {
        self.table.row(TOTALS)
    }

    /// Turns the sign of one column's values.
    pub fn negate(&mut self, column: usize) {
        [ORIGIN, OFFSET, TOTALS]
            .into_iter()
            .for_each(|row| self.table.row_mut(row)[column] *= -1.0);
    }

    /// Under forgetting, what is left of the weight of the last row in which each feature was not
    /// 0, as a share of that row's own weight; 0 if there is no such row.
    pub fn recency(&self) -> &[f64] {
        self.table.row(RECENCY)
    }

    pub fn recency_mut(&mut self) -> &mut [f64] {
        self.table.row_mut(RECENCY)
    }

    pub fn squares_mut(&mut self) -> &mut [f64] {
        self.table.row_mut(SQUARES)
    }

    /// The rank tolerance: the sum of squares below which a part of `column` counts as nothing. It
    /// is this `share` of the column's spread, and the rounding of its values.
    #[inline]
    pub fn tolerance(&self, column: usize, share: f64) -> f64 {
        let rounding = VALUE_ROUNDING * self.origin()[column];
        share * share * self.squares()[column] + rounding * rounding * self.weight + f64::TINY
    }

    pub fn write_tolerances(&self, share: f64, tolerances: &mut [f64]) {
        tolerances.iter_mut().enumerate().for_each(|(j, out)| *out = self.tolerance(j, share));
    }

    pub fn varies(&self, column: usize) -> bool {
        self.squares()[column] > self.tolerance(column, 0.0)
    }

    /// The root of the sum of squares of a column that varies, or 0.
    pub fn spread(&self, column: usize) -> f64 {
        if self.varies(column) { self.squares()[column].sqrt() } else { 0.0 }
    }

    /// Adds the row `x`, and turns it into its deviation from the earlier means. Least squares on
    /// such rows, with the weight returned, is least squares with an intercept (Welford).
    #[inline]
    pub fn add_row(
        &mut self,
        settings: &Settings,
        x: &mut [f64],
        tolerances: &mut [f64],
        row_weight: f64,
        decay: f64,
    ) -> f64 {
        let earlier = self.weight * decay;
        self.weight = earlier + row_weight;
        let [origin, offset, squares, totals] = self.table.first_rows_mut();
        if !self.centred {
            totals.iter_mut().zip(&*x).for_each(|(sum, x)| *sum = decay * *sum + row_weight * x);
        }
        let (mut shares, mut weight) = ([1.0, 0.0], row_weight);
        if self.centred && row_weight != 0.0 {
            shares[1] = row_weight / self.weight;
            weight = shares[1] * earlier;
            if row_weight > earlier {
                move_origin(origin, offset, x);
                shares = [earlier / self.weight, 0.0];
            }
        }
        let tolerance = [settings.tolerance().powi(2), VALUE_ROUNDING * earlier.sqrt()];
        let centring = Centring { origin, offset, squares, shares, weight, decay, tolerance };
        triangle::centre_row(settings.level, centring, x, tolerances);
        weight
    }

    /// Adds the rows of a block, and turns them into unweighted rows on which least squares is
    /// least squares with an intercept. Writes their columns' sums of squares to `added`.
    pub fn add_block(&mut self, level: Level, block: &mut Block, added: &mut [f64]) {
        let (scales, rows) = (block.scales(), block.len());
        let block_weight = blas::dot(level, block.weights(), &[1.0; BLOCK_ROWS][..rows]);
        let shares = Shares::of(self.weight, block_weight);
        let [origin, offset, squares, totals] = self.table.first_rows_mut();
        if self.centred && shares.theirs > shares.ours {
            let weights = block.weights();
            let heaviest = (0..rows).max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
            block.read(heaviest.unwrap_or(0), added);
            move_origin(origin, offset, added);
        }
        // A shift that stops this share of the gap short of the block's mean leaves in the rows
        // what the gap adds to the sums of squares.
        let short = shares.ours.sqrt();
        let lines = origin.as_chunks_mut().0.iter_mut().zip(offset.as_chunks_mut::<LINE>().0);
        for (index, ((origin, offset), added)) in lines.zip(added.as_chunks_mut().0).enumerate() {
            let (anchor, mut shift) = (*origin, [0.0; LINE]);
            let sums = triangle::strip_sums(level, &block.strips()[index], block.weights(), origin);
            if self.centred {
                for lane in 0..LINE {
                    let mean = sums[lane] / block_weight;
                    shift[lane] =
                        mean - short * shares.mix(&mut origin[lane], &mut offset[lane], mean);
                }
            } else {
                totals[index * LINE..].iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            }
            let strip = &mut block.strips_mut()[index];
            *added = triangle::centre_strip(level, strip, &scales[..rows], &anchor, &shift);
        }
        blas::axpy(level, 1.0, added, squares);
        self.weight += block_weight;
    }

    /// Becomes the moments of centred rows with this weight, these means in two parts, and these squares.
    pub fn set(&mut self, weight: f64, [high, low]: [&[f64]; 2], squares: &[f64]) {
        self.table.clear();
        (self.centred, self.weight) = (true, weight);
        let [origin, offset, ours] = self.table.first_rows_mut();
        for (j, (&high, &low)) in high.iter().zip(low).enumerate() {
            ([origin[j], offset[j]], ours[j]) = (two_sum(high, low), squares[j]);
        }
    }

    /// Sets the means of no rows, from which deviations are then measured.
    pub fn start_at(&mut self, origin: &[f64]) {
        self.table.row_mut(ORIGIN)[..origin.len()].copy_from_slice(origin);
    }

    /// Adds rows of this weight, given the weighted sums and squares of their deviations from our
    /// means.
    pub fn add_deviations(&mut self, weight: f64, sums: &[f64], added: &[f64]) {
        self.weight += weight;
        let width = self.table.width();
        let [origin, offset, squares, totals] = self.table.first_rows_mut();
        for j in 0..width {
            totals[j] += if self.centred { 0.0 } else { sums[j] };
            let shift = if self.centred { sums[j] / self.weight } else { 0.0 };
            squares[j] += (added[j] - shift * sums[j]).max(0.0);
            let [high, low] = two_sum(origin[j], shift);
            [origin[j], offset[j]] = two_sum(high, low + offset[j]);
        }
    }

    /// Adds the rows of `other`. Writes the gap between the two means, and returns the weight with
    /// which that row completes the sum of the two factors.
    pub fn merge(&mut self, other: &Self, gaps: &mut [f64]) -> f64 {
        let shares = Shares::of(self.weight, other.weight);
        let weight = if self.centred { self.weight * shares.theirs } else { 0.0 };
        let [origin, offset, squares, totals] = self.table.first_rows_mut();
        if shares.theirs > shares.ours {
            move_origin(origin, offset, other.origin());
        }
        for (j, gap) in gaps.iter_mut().enumerate() {
            let mean = (other.origin()[j] - origin[j]) + other.offset()[j];
            *gap = shares.mix(&mut origin[j], &mut offset[j], mean);
            squares[j] += other.squares()[j] + weight * *gap * *gap;
            totals[j] += other.totals()[j];
        }
        self.weight += other.weight;
        weight
    }

    pub fn decay(&mut self, level: Level, decay: f64) {
        self.weight *= decay;
        [SQUARES, TOTALS]
            .into_iter()
            .for_each(|row| blas::scale(level, decay, self.table.row_mut(row)));
        let seen = self.recency_mut().iter_mut().filter(|recency| **recency > 0.0);
        seen.for_each(|recency| *recency = (*recency * decay).max(f64::TINY));
    }

    /// Moves the means to where `column` is 0, along the `slopes` of the other columns on it, given
    /// its own `squares`. For an indicator this takes its rows out.
    pub fn project_out(&mut self, column: usize, slopes: &[f64], squares: f64, tolerance: f64) {
        let mean = self.origin()[column];
        let of_mean = self.weight * mean * mean;
        if of_mean > tolerance {
            self.weight *= squares / (squares + of_mean);
        }
        let [origin, offset] = self.table.first_rows_mut();
        for ((origin, offset), slope) in origin.iter_mut().zip(offset).zip(slopes) {
            [*origin, *offset] = two_sum(*origin, *offset - mean * slope);
        }
        (ORIGIN..=RECENCY).for_each(|row| self.table.row_mut(row)[column] = 0.0);
    }

    pub fn clear(&mut self) {
        self.weight = 0.0;
        self.table.clear();
    }
}

/// Measures the same means from a row that they are about to move close to.
fn move_origin(origin: &mut [f64], offset: &mut [f64], row: &[f64]) {
    for ((origin, offset), &x) in origin.iter_mut().zip(offset).zip(row) {
        (*origin, *offset) = (x, (*origin - x) + *offset);
    }
}

/// The shares of two sets of rows in their joint weight.
#[derive(Clone, Copy)]
struct Shares {
    ours: f64,
    theirs: f64,
}

impl Shares {
    fn of(ours: f64, theirs: f64) -> Self {
        let both = (ours + theirs).max(f64::MIN_POSITIVE);
        Self { ours: ours / both, theirs: theirs / both }
    }

    /// Moves our mean to the joint one, given theirs as `origin + mean`. Returns the gap.
    #[inline]
    fn mix(self, origin: &mut f64, offset: &mut f64, mean: f64) -> f64 {
        let gap = mean - *offset;
        let low = if self.theirs > self.ours {
            mean - self.ours * gap
        } else {
            *offset + self.theirs * gap
        };
        let joint = *origin + low;
        (*origin, *offset) = (joint, low - (joint - *origin));
        gap
    }
}
