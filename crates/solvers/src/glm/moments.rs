//! The mean and spread of each column under the rows' own weights, which no fit changes.

use faer::MatRef;
use ksgd_kernels::{Level, Real, Vector, dispatch, padded};

use super::blocks::{Fetcher, row_of};
use crate::numeric::rounding::rounding_squares;
use crate::rows::is_safe;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result, Rows};

/// Dense rows are checked and then summed in blocks of about this many numbers.
const BLOCK_NUMBERS: usize = 1 << 9;
/// Two sums of the same weights differ by less than this share.
const WEIGHT_ROUNDING: f64 = 1e-9;

/// The weight, mean and squared deviations of one column's non-zeros.
#[derive(Clone, Copy, Default)]
struct NonZeros {
    weight: f64,
    mean: f64,
    squares: f64,
}

/// Only non-zeros are summed, so that a sparse row costs its entries.
#[derive(Clone, Debug, Default)]
pub(super) struct Moments {
    /// Whether spreads are about the means, or about 0.
    centred: bool,
    columns: usize,
    pub weight: f64,
    /// How many rows of non-zero weight there are, after forgetting.
    pub rows: f64,
    /// For each column, padded: the weight of its non-zeros, a value near them, and their sum and
    /// sum of squares about that value.
    weights: Vec<f64>,
    origins: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    pub fn new(columns: usize, centred: bool) -> Self {
        let mut moments = Self { centred, ..Self::default() };
        moments.grow(columns);
        moments
    }

    pub fn grow(&mut self, columns: usize) {
        self.columns = columns;
        for all in [&mut self.weights, &mut self.origins, &mut self.sums, &mut self.squares] {
            all.resize(padded::<f64>(columns), 0.0);
        }
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// How many columns have had a non-zero.
    pub fn columns_held(&self) -> usize {
        self.weights.iter().filter(|&&weight| weight > 0.0).count()
    }

    /// Checks and adds the features of rows whose weights have been checked. It keeps those before
    /// a bad one.
    pub fn add(&mut self, level: Level, batch: Batch<'_>) -> Result<()> {
        if let Rows::Sparse(sparse) = batch.rows {
            return (0..batch.rows.len()).try_for_each(|row| {
                let weight = batch.weights.map_or(1.0, |weights| weights[row]);
                batch.rows.check_row::<f64>(row, self.columns, weight)?;
                let (indices, values) = sparse.row(row);
                self.add_sparse(indices, values, weight);
                Ok(())
            });
        }
        batch.rows.for_each_contiguous::<f64>(level, |first, rows| {
            let mut scratch = rows.scratch::<f64>(self.columns);
            let step =
                if scratch.is_empty() { (BLOCK_NUMBERS / self.columns.max(1)).max(8) } else { 1 };
            for start in (0..rows.len()).step_by(step) {
                let end = rows.len().min(start + step);
                let block = match rows.slice(start..end) {
                    Rows::F64(matrix) if scratch.is_empty() => matrix,
                    _ if self.columns == 0 => MatRef::from_row_major_slice(&[], end - start, 0),
                    _ => MatRef::from_row_major_slice(
                        rows.dense_row(start, &mut scratch)?,
                        1,
                        self.columns,
                    ),
                };
                let weights = batch.weights.map(|weights| &weights[first + start..first + end]);
                let sound = add_dense(level, self, block, weights);
                if start + sound < end {
                    return Err::<(), Error>(rows.blame(start + sound));
                }
            }
            Ok(())
        })
    }

    /// Adds a dense row that has been checked.
    pub fn add_row(&mut self, level: Level, row: &[f64], weight: f64) {
        add_dense(level, self, MatRef::from_row_major_slice(row, 1, row.len()), Some(&[weight]));
    }

    fn add_sparse(&mut self, indices: &[u32], values: &[f64], weight: f64) {
        if weight > 0.0 {
            (self.weight, self.rows) = (self.weight + weight, self.rows + 1.0);
            for (&index, &value) in indices.iter().zip(values).filter(|(_, value)| **value != 0.0) {
                let j = index as usize;
                if self.weights[j] == 0.0 {
                    self.origins[j] = value;
                }
                let deviation = value - self.origins[j];
                self.weights[j] += weight;
                self.sums[j] += weight * deviation;
                self.squares[j] += weight * deviation * deviation;
            }
        }
    }

    fn get(&self, j: usize) -> NonZeros {
        let weight = self.weights[j];
        let shift = if weight > 0.0 { self.sums[j] / weight } else { 0.0 };
        let squares = (self.squares[j] - shift * self.sums[j]).max(0.0);
        NonZeros { weight, mean: self.origins[j] + shift, squares }
    }

    fn set(&mut self, j: usize, column: NonZeros) {
        (self.weights[j], self.origins[j]) = (column.weight, column.mean);
        (self.sums[j], self.squares[j]) = (0.0, column.squares);
    }

    /// The share of the weight on rows in which column `j` is not 0.
    pub fn share(&self, j: usize) -> f64 {
        let share = self.weights[j] / self.weight.max(f64::MIN_POSITIVE);
        if share < 1.0 - WEIGHT_ROUNDING { share } else { 1.0 }
    }

    /// The mean of column `j`, or 0 without an intercept.
    pub fn centre(&self, j: usize) -> f64 {
        if self.centred { self.share(j) * self.get(j).mean } else { 0.0 }
    }

    /// The squared deviations of column `j` from its centre, over the weight of its non-zeros: the
    /// variance of a dense column, and about 1 for a rare indicator. It is 0 if they are rounding.
    pub fn scale(&self, j: usize) -> f64 {
        let NonZeros { weight, mean, squares } = self.get(j);
        let away = if self.centred { 1.0 - self.share(j) } else { 1.0 };
        let scale = squares / weight.max(f64::MIN_POSITIVE) + away * mean * mean;
        let rounding = rounding_squares::<f64>(mean, 1.0).max(f64::TINY);
        if weight > 0.0 && scale > rounding { scale } else { 0.0 }
    }

    /// The mean squared deviation of column `j` from its centre.
    pub fn variance(&self, j: usize) -> f64 {
        self.scale(j) * self.share(j)
    }

    /// How many columns vary.
    pub fn varying(&self) -> usize {
        (0..self.columns).filter(|&j| self.scale(j) > 0.0).count()
    }

    /// How many non-zeros a usual row has, and at least 1.
    pub fn activity(&self) -> f64 {
        (0..self.columns).map(|j| self.share(j)).sum::<f64>().max(1.0)
    }

    pub fn mean_weight(&self) -> f64 {
        if self.rows > 0.0 { self.weight / self.rows } else { 1.0 }
    }

    /// Multiplies the weight of every row so far by `factor`.
    pub fn forget(&mut self, factor: f64) {
        (self.weight, self.rows) = (self.weight * factor, self.rows * factor);
        for j in 0..self.columns {
            let NonZeros { weight, mean, squares } = self.get(j);
            // A column that has gone quiet keeps its scale.
            let factor = if weight * factor > f64::EPSILON * self.weight { factor } else { 1.0 };
            self.set(j, NonZeros { weight: weight * factor, mean, squares: squares * factor });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.weight, self.rows) = (self.weight + other.weight, self.rows + other.rows);
        for j in (0..self.columns).filter(|&j| other.weights[j] > 0.0) {
            let (ours, theirs) = (self.get(j), other.get(j));
            let (weight, gap) = (ours.weight + theirs.weight, theirs.mean - ours.mean);
            let share = theirs.weight / weight;
            let squares = ours.squares + theirs.squares + ours.weight * share * gap * gap;
            self.set(j, NonZeros { weight, mean: ours.mean + share * gap, squares });
        }
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Self {
        let mut moved =
            Self { weight: self.weight, rows: self.rows, ..Self::new(columns, self.centred) };
        positions.iter().enumerate().for_each(|(j, &to)| moved.set(to as usize, self.get(j)));
        moved
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.array("totals", &[2], &[self.weight, self.rows]);
        let columns = (0..self.columns).map(|j| self.get(j));
        out.rows(
            "non_zeros",
            &[self.columns, 3],
            columns.map(|it| [it.weight, it.mean, it.squares]),
        );
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, columns: usize, centred: bool) -> Result<Self> {
        let totals = state.array::<f64>("totals", &[2])?;
        let numbers = state.array::<f64>("non_zeros", &[columns, 3])?;
        let mut moments =
            Self { weight: totals[0], rows: totals[1], ..Self::new(columns, centred) };
        for (j, &[weight, mean, squares]) in numbers.as_chunks().0.iter().enumerate() {
            if weight < 0.0 || squares < 0.0 {
                return Err(damaged());
            }
            moments.set(j, NonZeros { weight, mean, squares });
        }
        if totals.iter().all(|&total| total >= 0.0) { Ok(moments) } else { Err(damaged()) }
    }
}

dispatch! {
    /// Adds the rows, which lie one by one, up to the first bad one. Returns how many that is.
    fn add_dense<'a>(
        simd, moments: &'a mut Moments, block: MatRef<'a, f64>, weights: Option<&'a [f64]>
    ) -> usize {
        let (lanes, zero) = (Vector::<f64, S>::LANES, Vector::zero(simd));
        let columns = block.ncols();
        let weight_of = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let (mut sound, mut fetcher) = (0, Fetcher::after(block));
        let (mut weight, mut rows) = (moments.weight, moments.rows);
        while sound < block.nrows() {
            let (x, mut squares) = (row_of(block, sound), zero);
            ksgd_kernels::for_each_vector::<f64, S, 1>(simd, columns, #[inline(always)] |at| {
                fetcher.half_of(lanes.min(columns - at.register() * lanes), lanes);
                squares = at.load(x).mul_add(at.load(x), squares);
            });
            if !is_safe::<f64>(squares.sum() * weight_of(sound).max(1.0)) {
                break;
            }
            weight += weight_of(sound);
            rows += f64::from(weight_of(sound) > 0.0);
            sound += 1;
        }
        (moments.weight, moments.rows) = (weight, rows);
        for at in 0..columns.div_ceil(lanes) {
            let mut total = Vector::load(simd, &moments.weights, at);
            let mut origin = Vector::load(simd, &moments.origins, at);
            let mut sum = Vector::load(simd, &moments.sums, at);
            let mut squares = Vector::load(simd, &moments.squares, at);
            for row in 0..sound {
                let x = Vector::load_up_to(simd, &row_of(block, row)[at * lanes..]);
                fetcher.half_of(lanes.min(columns - at * lanes), lanes);
                let weight = x.abs().if_greater(zero, Vector::splat(simd, weight_of(row)), zero);
                origin = total.if_greater(zero, origin, x);
                let weighted = weight * (x - origin);
                (total, sum) = (total + weight, sum + weighted);
                squares = weighted.mul_add(x - origin, squares);
            }
            total.store(&mut moments.weights, at);
            total.if_greater(zero, origin, zero).store(&mut moments.origins, at);
            sum.store(&mut moments.sums, at);
            squares.store(&mut moments.squares, at);
        }
        sound
    }
}
