//! The loss and its gradient, from one reading of each row.
//!
//! A block of rows is predicted, scored in SIMD lanes, and added to the gradient while it is still
//! in the cache. Meanwhile the next block is fetched.

// Counted loops unroll and keep a group's sums in registers.
#![allow(clippy::needless_range_loop)]

use faer::MatRef;
use ksgd_kernels::{Level, Simd, Vector, blas, dispatch, for_each_vector, padded, prefetch};

use crate::glm::row_of;
use crate::{Batch, Family, Result, Rows, SparseRows};

/// A block has about this many numbers, and a number of rows within these limits.
const BLOCK_NUMBERS: usize = 1 << 11;
const FEWEST_ROWS: usize = 8;
const MOST_ROWS: usize = 256;
/// How many rows share each load of the slopes.
const GROUP: usize = 4;

/// The function `at_origin + (x − origin)'slopes`, with its family.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub level: Level,
    pub family: Family,
    pub origin: &'a [f64],
    pub at_origin: f64,
    pub slopes: &'a [f64],
}

/// Sums over rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    pub loss: f64,
    pub curvature: f64,
    pub score: f64,
    /// `Σ score · (x − origin)`, padded to whole lines.
    pub gradient: Vec<f64>,
}

/// One row's linear predictor without its offset, and its score and curvature times its weight.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Working {
    pub linear: f64,
    pub score: f64,
    pub curvature: f64,
}

struct Block {
    linear: [f64; MOST_ROWS],
    scores: [f64; MOST_ROWS],
    curvatures: [f64; MOST_ROWS],
}

impl Totals {
    pub fn new(columns: usize) -> Self {
        Self { gradient: vec![0.0; padded::<f64>(columns)], ..Self::default() }
    }

    pub fn merge(&mut self, level: Level, other: &Self) {
        self.loss += other.loss;
        self.curvature += other.curvature;
        self.score += other.score;
        blas::axpy(level, 1.0, &other.gradient, &mut self.gradient);
    }

    /// Adds the rows, and describes each in `working` unless that is empty.
    pub fn add(
        &mut self,
        trial: Trial<'_>,
        batch: Batch<'_>,
        working: &mut [Working],
    ) -> Result<()> {
        match batch.rows {
            Rows::Sparse(rows) => {
                return add_sparse(trial.level, self, trial, rows, batch, working);
            }
            Rows::F64(matrix) if matrix.row_stride() == 1 && matrix.col_stride() != 1 => {
                add_by_columns(trial.level, self, trial, matrix, batch, working);
                return Ok(());
            }
            _ => {}
        }
        batch.rows.for_each_contiguous::<f64>(trial.level, |first, rows| {
            let mut add = |start: usize, matrix: MatRef<'_, f64>| {
                let range = first + start..first + start + matrix.nrows();
                let working = working.get_mut(range.clone()).unwrap_or_default();
                add_by_rows(trial.level, self, trial, matrix, batch.slice(range), working);
            };
            let mut scratch = rows.scratch::<f64>(trial.slopes.len());
            match rows {
                Rows::F64(matrix) if scratch.is_empty() => add(0, matrix),
                _ => {
                    for row in 0..rows.len() {
                        let x = rows.dense_row(row, &mut scratch)?;
                        add(row, MatRef::from_row_major_slice(x, 1, x.len()));
                    }
                }
            }
            Ok(())
        })
    }
}

impl Block {
    fn new() -> Self {
        Self { linear: [0.0; MOST_ROWS], scores: [0.0; MOST_ROWS], curvatures: [0.0; MOST_ROWS] }
    }

    /// Scores the predictions of the `count` rows from `first` on, and adds up all but the gradient.
    #[inline(always)]
    fn score<S: Simd>(
        &mut self,
        simd: S,
        family: Family,
        (batch, first, count): (&Batch<'_>, usize, usize),
        totals: &mut Totals,
        working: &mut [Working],
    ) {
        let (targets, linear) = (&batch.targets[first..][..count], &self.linear[..count]);
        let weights = batch.weights.map_or(&[1.0; MOST_ROWS][..], |all| &all[first..]);
        let offsets = batch.offsets.map_or(&[0.0; MOST_ROWS][..], |all| &all[first..]);
        let (weights, offsets) = (&weights[..count], &offsets[..count]);
        let (scores, curvatures) = (&mut self.scores[..count], &mut self.curvatures[..count]);
        let zero = Vector::zero(simd);
        let [mut loss, mut score, mut curvature] = [zero; 3];
        for_each_vector::<f64, S, 1>(
            simd,
            count,
            #[inline(always)]
            |at| {
                // A row of no weight may be predicted wildly, and 0 · ∞ would be NaN.
                let weight = at.load(weights);
                let linear = weight.if_greater(zero, at.load(linear) + at.load(offsets), zero);
                let row = family.derivatives(at.load(targets), linear);
                at.store(scores, weight * row.score);
                at.store(curvatures, weight * row.curvature);
                loss = weight.mul_add(row.loss, loss);
                score = weight.mul_add(row.score, score);
                curvature = weight.mul_add(row.curvature, curvature);
            },
        );
        totals.loss += loss.sum();
        totals.score += score.sum();
        totals.curvature += curvature.sum();
        for (row, out) in working.iter_mut().skip(first).take(count).enumerate() {
            *out = Working { linear: linear[row], score: scores[row], curvature: curvatures[row] };
        }
    }
}

/// The rows from `first` on. The last one of the matrix stands in for those past it.
#[inline(always)]
fn group(matrix: MatRef<'_, f64>, first: usize) -> [&[f64]; GROUP] {
    let last = matrix.nrows() - 1;
    let (second, third, fourth) = (last.min(first + 1), last.min(first + 2), last.min(first + 3));
    [row_of(matrix, first), row_of(matrix, second), row_of(matrix, third), row_of(matrix, fourth)]
}

dispatch! {
    fn add_by_rows<'a>(
        simd, totals: &'a mut Totals, trial: Trial<'a>, matrix: MatRef<'a, f64>, batch: Batch<'a>,
        working: &'a mut [Working]
    ) {
        let (columns, lanes, mut block) = (matrix.ncols(), Vector::<f64, S>::LANES, Block::new());
        let whole = columns / lanes * lanes;
        let (origin, slopes) = (&trial.origin[..whole], &trial.slopes[..whole]);
        // Masked loads are slow, so the last register of a row overlaps the one before it.
        let (tail, mut numbers) = (columns.saturating_sub(lanes), [0.0; padded::<f64>(1)]);
        numbers[whole - tail..columns - tail].copy_from_slice(&trial.slopes[whole..]);
        let (tail_slopes, tail_origin) = (Vector::load(simd, &numbers, 0), Vector::load_up_to(simd, &trial.origin[tail..]));
        let mut tail_gradient = Vector::zero(simd);
        let step = (BLOCK_NUMBERS / columns.max(1)).clamp(FEWEST_ROWS, MOST_ROWS) / FEWEST_ROWS * FEWEST_ROWS;
        let ahead = matrix.row_stride() * step as isize;
        for first in (0..matrix.nrows()).step_by(step) {
            let count = step.min(matrix.nrows() - first);
            for row in (0..count).step_by(GROUP) {
                let (rows, mut sums) = (group(matrix, first + row), [Vector::zero(simd); GROUP]);
                let x = [&rows[0][..whole], &rows[1][..whole], &rows[2][..whole], &rows[3][..whole]];
                for_each_vector::<f64, S, 1>(simd, whole, #[inline(always)] |at| {
                    let (origin, slopes) = (at.load(origin), at.load(slopes));
                    for i in 0..GROUP {
                        sums[i] = (at.load(x[i]) - origin).mul_add(slopes, sums[i]);
                    }
                    at.prefetch(x[0].as_ptr().wrapping_offset(ahead));
                    at.prefetch(x[1].as_ptr().wrapping_offset(ahead));
                });
                if whole < columns {
                    for i in 0..GROUP {
                        sums[i] = (Vector::load_up_to(simd, &rows[i][tail..]) - tail_origin).mul_add(tail_slopes, sums[i]);
                    }
                }
                for (linear, sum) in block.linear[row..][..GROUP].iter_mut().zip(sums) {
                    *linear = trial.at_origin + sum.sum();
                }
            }
            block.score(simd, trial.family, (&batch, first, count), totals, working);
            block.scores[count..count.next_multiple_of(GROUP)].fill(0.0);
            let gradient = &mut totals.gradient[..whole];
            for row in (0..count).step_by(GROUP) {
                let (rows, mut scores) = (group(matrix, first + row), [Vector::zero(simd); GROUP]);
                let x = [&rows[0][..whole], &rows[1][..whole], &rows[2][..whole], &rows[3][..whole]];
                for (lanes, &score) in scores.iter_mut().zip(&block.scores[row..][..GROUP]) {
                    *lanes = Vector::splat(simd, score);
                }
                for_each_vector::<f64, S, 1>(simd, whole, #[inline(always)] |at| {
                    let (origin, mut sum) = (at.load(origin), at.load(gradient));
                    for i in 0..GROUP {
                        sum = (at.load(x[i]) - origin).mul_add(scores[i], sum);
                    }
                    at.store(gradient, sum);
                    at.prefetch(x[2].as_ptr().wrapping_offset(ahead));
                    at.prefetch(x[3].as_ptr().wrapping_offset(ahead));
                });
                if whole < columns {
                    let mut sum = Vector::zero(simd);
                    for i in 0..GROUP {
                        sum = (Vector::load_up_to(simd, &rows[i][tail..]) - tail_origin).mul_add(scores[i], sum);
                    }
                    tail_gradient = tail_gradient + sum;
                }
            }
        }
        tail_gradient.store(&mut numbers, 0);
        totals.gradient[whole..columns].iter_mut().zip(&numbers[whole - tail..]).for_each(|(total, sum)| *total += sum);
    }

    fn add_by_columns<'a>(
        simd, totals: &'a mut Totals, trial: Trial<'a>, matrix: MatRef<'a, f64>, batch: Batch<'a>,
        working: &'a mut [Working]
    ) {
        let mut block = Block::new();
        for first in (0..matrix.nrows()).step_by(MOST_ROWS) {
            let count = MOST_ROWS.min(matrix.nrows() - first);
            let (part, linear) = (matrix.subrows(first, count).transpose(), &mut block.linear[..count]);
            linear.fill(trial.at_origin);
            for (j, (&origin, &slope)) in trial.origin.iter().zip(trial.slopes).enumerate() {
                let x = &row_of(part, j)[..count];
                let (origin, slope) = (Vector::splat(simd, origin), Vector::splat(simd, slope));
                for_each_vector::<f64, S, 2>(simd, count, #[inline(always)] |at| {
                    at.store(linear, (at.load(x) - origin).mul_add(slope, at.load(linear)));
                });
            }
            block.score(simd, trial.family, (&batch, first, count), totals, working);
            let scores = &block.scores[..count];
            for (j, (&origin, total)) in trial.origin.iter().zip(&mut totals.gradient).enumerate() {
                let (x, origin) = (&row_of(part, j)[..count], Vector::splat(simd, origin));
                let mut sums = [Vector::zero(simd); 4];
                for_each_vector::<f64, S, 4>(simd, count, #[inline(always)] |at| {
                    at.prefetch(x.as_ptr().wrapping_add(MOST_ROWS));
                    sums[at.copy] = (at.load(x) - origin).mul_add(at.load(scores), sums[at.copy]);
                });
                *total += Vector::sum_of(sums);
            }
        }
    }

    /// Centring would fill the rows in, so the origin is taken out once for all of them.
    fn add_sparse<'a>(
        simd, totals: &'a mut Totals, trial: Trial<'a>, rows: SparseRows<'a>, batch: Batch<'a>,
        working: &'a mut [Working]
    ) -> Result<()> {
        const BLOCK_ROWS: usize = 32;
        let (columns, mut block, score_before) = (trial.slopes.len(), Block::new(), totals.score);
        let intercept = trial.at_origin - blas::dot(trial.level, trial.origin, trial.slopes);
        for first in (0..batch.rows.len()).step_by(BLOCK_ROWS) {
            let count = BLOCK_ROWS.min(batch.rows.len() - first);
            for (row, linear) in block.linear[..count].iter_mut().enumerate() {
                let (indices, values) = rows.checked_row(first + row, columns)?;
                *linear = intercept;
                for (&index, value) in indices.iter().zip(values) {
                    prefetch(totals.gradient.as_ptr().wrapping_add(index as usize));
                    *linear += value * trial.slopes[index as usize];
                }
            }
            block.score(simd, trial.family, (&batch, first, count), totals, working);
            for (row, score) in block.scores[..count].iter().enumerate() {
                let (indices, values) = rows.row(first + row);
                for (&index, value) in indices.iter().zip(values) {
                    totals.gradient[index as usize] += score * value;
                }
            }
        }
        blas::axpy_in_line(simd, score_before - totals.score, trial.origin, &mut totals.gradient[..columns]);
        Ok(())
    }
}
