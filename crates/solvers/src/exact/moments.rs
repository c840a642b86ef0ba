//! The means and sums of squares of `[features targets]`, and what counts as rounding in each.
//!
//! A mean is kept to twice the usual precision, so that rounding in the mean of a column that has
//! stopped moving never passes for variance, however little of the past is remembered.

use ksgd_kernels::triangle::{self, BLOCK_ROWS, Centring, LINE, two_sum};
use ksgd_kernels::{Level, Real, blas};

use super::block::Block;
use super::grid::Grid;

/// Values within this share of a column's mean differ from it only by rounding.
const ROUNDING: f64 = 4.0 * f64::EPSILON;

const ORIGIN: usize = 0;
const OFFSET: usize = 1;
const SQUARES: usize = 2;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Moments {
    /// Without an intercept the means stay 0.
    pub centred: bool,
    /// The sum of the weights, after forgetting.
    pub weight: f64,
    /// The two parts of the means, and the sums of squares about them.
    pub table: Grid,
}

impl Moments {
    pub fn new(width: usize, centred: bool) -> Self {
        Self { centred, weight: 0.0, table: Grid::zeros(3, width) }
    }

    pub fn origin(&self) -> &[f64] {
        self.table.row(ORIGIN)
    }

    pub fn offset(&self) -> &[f64] {
        self.table.row(OFFSET)
    }

    pub fn squares(&self) -> &[f64] {
        self.table.row(SQUARES)
    }

    /// The sum of squares below which a part of `column` is taken for rounding.
    #[inline]
    pub fn floor(&self, column: usize, tolerance: f64) -> f64 {
        let blur = ROUNDING * self.origin()[column];
        tolerance * tolerance * self.squares()[column] + blur * blur * self.weight + f64::TINY
    }

    pub fn write_floors(&self, tolerance: f64, floors: &mut [f64]) {
        floors.iter_mut().enumerate().for_each(|(j, floor)| *floor = self.floor(j, tolerance));
    }

    pub fn varies(&self, column: usize) -> bool {
        self.squares()[column] > self.floor(column, 0.0)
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
        level: Level,
        (x, floors): (&mut [f64], &mut [f64]),
        row_weight: f64,
        [decay, tolerance]: [f64; 2],
    ) -> f64 {
        let earlier = self.weight * decay;
        self.weight = earlier + row_weight;
        let [origin, offset, squares] = self.table.first_rows_mut();
        let (mut shares, mut weight) = ([1.0, 0.0], row_weight);
        if self.centred && row_weight != 0.0 {
            shares[1] = row_weight / self.weight;
            weight = shares[1] * earlier;
            if row_weight > earlier {
                move_origin(origin, offset, x);
                shares = [earlier / self.weight, 0.0];
            }
        }
        let floor = [tolerance * tolerance, ROUNDING * earlier.sqrt()];
        let centring = Centring { origin, offset, squares, shares, weight, decay, floor };
        triangle::centre_row(level, centring, x, floors);
        weight
    }

    /// Adds the rows of a block, and turns them into unweighted rows on which least squares is
    /// least squares with an intercept. Writes their columns' sums of squares to `added`.
    pub fn add_block(&mut self, level: Level, block: &mut Block, added: &mut [f64]) {
        let (scales, rows) = (block.scales(), block.len());
        let block_weight = blas::dot(level, block.weights(), &[1.0; BLOCK_ROWS][..rows]);
        let shares = Shares::of(self.weight, block_weight);
        let [origin, offset, squares] = self.table.first_rows_mut();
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
            if self.centred {
                let sums =
                    triangle::strip_sums(level, &block.strips()[index], block.weights(), origin);
                for lane in 0..LINE {
                    let mean = sums[lane] / block_weight;
                    shift[lane] =
                        mean - short * shares.mix(&mut origin[lane], &mut offset[lane], mean);
                }
            }
            let strip = &mut block.strips_mut()[index];
            *added = triangle::centre_strip(level, strip, &scales[..rows], &anchor, &shift);
        }
        blas::axpy(level, 1.0, added, squares);
        self.weight += block_weight;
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
        let [origin, offset, squares] = self.table.first_rows_mut();
        for j in 0..width {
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
        let [origin, offset, squares] = self.table.first_rows_mut();
        if shares.theirs > shares.ours {
            move_origin(origin, offset, other.origin());
        }
        for (j, gap) in gaps.iter_mut().enumerate() {
            let mean = (other.origin()[j] - origin[j]) + other.offset()[j];
            *gap = shares.mix(&mut origin[j], &mut offset[j], mean);
            squares[j] += other.squares()[j] + weight * *gap * *gap;
        }
        self.weight += other.weight;
        weight
    }

    pub fn decay(&mut self, level: Level, decay: f64) {
        self.weight *= decay;
        blas::scale(level, decay, self.table.row_mut(SQUARES));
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
        Self { ours: ours / (ours + theirs), theirs: theirs / (ours + theirs) }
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
