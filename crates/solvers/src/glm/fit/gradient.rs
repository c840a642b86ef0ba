//! The loss and its gradient, from one reading of each row.
//!
//! A block of rows is predicted, scored in SIMD lanes, and added to the gradient while it is still
//! in the cache. Meanwhile later rows are fetched, at an even pace so that memory is never idle.

// Counted loops unroll and keep a panel's sums in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use faer::{ContiguousFwd, MatRef};
use ksgd_kernels::{Level, Simd, Vector, blas, dispatch, for_each_vector, padded, prefetch};

use crate::glm::blocks::{Fetcher, row_of};
use crate::{Batch, Family, Result, Rows, SparseRows};

/// A block has about this many numbers, and a number of rows within these limits.
const BLOCK_NUMBERS: usize = 1 << 9;
const FEWEST_ROWS: usize = 8;
const MOST_ROWS: usize = 256;
/// How many registers of the slopes, or of the gradient, stay loaded while a block's rows go by.
const PANEL_REGISTERS: usize = 4;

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
        // `Π (1 + odds) − 1` over rows of weight 1, which is below `2^MOST_ROWS`.
        let (mut pooled, is_weighted) = (zero, batch.weights.is_some());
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
                match row.odds {
                    Some(odds) if is_weighted => loss = weight.mul_add(ln_1p(odds), loss),
                    Some(odds) => {
                        pooled = (weight * odds).mul_add(pooled, weight.mul_add(odds, pooled))
                    }
                    None => {}
                }
                score = weight.mul_add(row.score, score);
                curvature = weight.mul_add(row.curvature, curvature);
            },
        );
        totals.loss += (loss + ln_1p(pooled)).sum();
        totals.score += score.sum();
        totals.curvature += curvature.sum();
        for (row, out) in working.iter_mut().skip(first).take(count).enumerate() {
            *out = Working { linear: linear[row], score: scores[row], curvature: curvatures[row] };
        }
    }
}

/// `ln(1 + x)`, with the part of `x` that the sum rounds away put back.
#[inline(always)]
fn ln_1p<S: Simd>(x: Vector<f64, S>) -> Vector<f64, S> {
    let (one, sum) = (x.constant(1.0), x + x.constant(1.0));
    sum.ln() + (x - (sum - one)) / sum
}

/// Some columns of a block. Masked loads are slow, so its last register overlaps the one before.
struct Panel<'a> {
    block: MatRef<'a, f64, usize, usize, isize, ContiguousFwd>,
    columns: Range<usize>,
}

impl<'a> Panel<'a> {
    /// The panel from column `start` on. No panel is left with less than a register.
    #[inline(always)]
    fn at(block: MatRef<'a, f64>, start: usize, lanes: usize) -> Self {
        let (left, widest) = (block.ncols() - start, PANEL_REGISTERS * lanes);
        let width = if left <= widest { left } else { widest.min((left / lanes - 1) * lanes) };
        let block = block.try_as_row_major().expect("contiguous rows").subcols(start, width);
        Self { block, columns: start..start + width }
    }

    #[inline(always)]
    fn load<S: Simd, const R: usize>(simd: S, values: &[f64]) -> [Vector<f64, S>; R] {
        let last = values.len().saturating_sub(Vector::<f64, S>::LANES);
        let mut registers = [Vector::load_up_to(simd, &values[last..]); R];
        for i in 0..R - 1 {
            registers[i] = Vector::load(simd, values, i);
        }
        registers
    }

    /// Adds its terms of each row's prediction to `sums`.
    #[inline(always)]
    fn predict<S: Simd, const R: usize>(
        &self,
        simd: S,
        trial: &Trial<'_>,
        sums: &mut [Vector<f64, S>],
        fetcher: &mut Fetcher,
    ) {
        const COUNTS: [f64; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
        let (lanes, width) = (Vector::<f64, S>::LANES, self.columns.len());
        let origin = Self::load::<S, R>(simd, &trial.origin[self.columns.clone()]);
        let mut slopes = Self::load::<S, R>(simd, &trial.slopes[self.columns.clone()]);
        let overlap = Vector::splat(simd, if R > 1 { (R * lanes - width) as f64 } else { 0.0 });
        slopes[R - 1] =
            Vector::load(simd, &COUNTS, 0).if_greater(overlap, slopes[R - 1], Vector::zero(simd));
        for (row, sum) in (0..self.block.nrows()).zip(sums) {
            let x = Self::load::<S, R>(simd, self.block.row(row).as_slice());
            for i in 0..R {
                *sum = (x[i] - origin[i]).mul_add(slopes[i], *sum);
            }
            fetcher.half_of(width, R * lanes);
        }
    }

    #[inline(always)]
    fn add_to_gradient<S: Simd, const R: usize>(
        &self,
        simd: S,
        origin: &[f64],
        scores: &[f64],
        gradient: &mut [f64],
        fetcher: &mut Fetcher,
    ) {
        let (lanes, width) = (Vector::<f64, S>::LANES, self.columns.len());
        let origin = Self::load::<S, R>(simd, &origin[self.columns.clone()]);
        let mut sums = Self::load::<S, R>(simd, &gradient[self.columns.clone()]);
        for (row, &score) in (0..self.block.nrows()).zip(scores) {
            let x = Self::load::<S, R>(simd, self.block.row(row).as_slice());
            for i in 0..R {
                sums[i] = (x[i] - origin[i]).mul_add(Vector::splat(simd, score), sums[i]);
            }
            fetcher.half_of(width, R * lanes);
        }
        let gradient = &mut gradient[self.columns.start..];
        for i in 0..R - 1 {
            sums[i].store(gradient, i);
        }
        sums[R - 1].store(&mut gradient[width.saturating_sub(lanes)..], 0);
    }
}

/// Calls a method of each panel of a block, with its count of registers.
macro_rules! for_each_panel {
    ($block:ident, $method:ident $arguments:tt) => {{
        let (lanes, mut start) = (Vector::<f64, S>::LANES, 0);
        while start < $block.ncols() {
            let panel = Panel::at($block, start, lanes);
            match panel.columns.len().div_ceil(lanes) {
                1 => panel.$method::<S, 1> $arguments,
                2 => panel.$method::<S, 2> $arguments,
                3 => panel.$method::<S, 3> $arguments,
                _ => panel.$method::<S, PANEL_REGISTERS> $arguments,
            }
            start = panel.columns.end;
        }
    }};
}

dispatch! {
    fn add_by_rows<'a>(
        simd, totals: &'a mut Totals, trial: Trial<'a>, matrix: MatRef<'a, f64>, batch: Batch<'a>,
        working: &'a mut [Working]
    ) {
        let (mut block, mut sums) = (Block::new(), [Vector::zero(simd); MOST_ROWS]);
        let step = (BLOCK_NUMBERS / matrix.ncols().max(1)).clamp(FEWEST_ROWS, MOST_ROWS) / FEWEST_ROWS * FEWEST_ROWS;
        for first in (0..matrix.nrows()).step_by(step) {
            let count = step.min(matrix.nrows() - first);
            let rows = matrix.subrows(first, count);
            let mut fetcher = Fetcher::after(rows);
            for_each_panel!(rows, predict(simd, &trial, &mut sums, &mut fetcher));
            for (linear, sum) in block.linear.iter_mut().zip(&mut sums[..count]) {
                *linear = trial.at_origin + std::mem::replace(sum, Vector::zero(simd)).sum();
            }
            block.score(simd, trial.family, (&batch, first, count), totals, working);
            for_each_panel!(rows, add_to_gradient(simd, trial.origin, &block.scores, &mut totals.gradient, &mut fetcher));
        }
    }

    fn add_by_columns<'a>(
        simd, totals: &'a mut Totals, trial: Trial<'a>, matrix: MatRef<'a, f64>, batch: Batch<'a>,
        working: &'a mut [Working]
    ) {
        let (mut block, lanes) = (Block::new(), Vector::<f64, S>::LANES);
        for first in (0..matrix.nrows()).step_by(MOST_ROWS) {
            let count = MOST_ROWS.min(matrix.nrows() - first);
            let (part, linear) = (matrix.subrows(first, count).transpose(), &mut block.linear[..count]);
            linear.fill(trial.at_origin);
            for (j, (&origin, &slope)) in trial.origin.iter().zip(trial.slopes).enumerate() {
                let x = &row_of(part, j)[..count];
                let (origin, slope) = (Vector::splat(simd, origin), Vector::splat(simd, slope));
                for_each_vector::<f64, S, 2>(simd, count, #[inline(always)] |at| {
                    prefetch(x.as_ptr().wrapping_add(MOST_ROWS + at.register() * lanes / 2));
                    at.store(linear, (at.load(x) - origin).mul_add(slope, at.load(linear)));
                });
            }
            block.score(simd, trial.family, (&batch, first, count), totals, working);
            let scores = &block.scores[..count];
            for (j, (&origin, total)) in trial.origin.iter().zip(&mut totals.gradient).enumerate() {
                let (x, origin) = (&row_of(part, j)[..count], Vector::splat(simd, origin));
                let mut sums = [Vector::zero(simd); 4];
                for_each_vector::<f64, S, 4>(simd, count, #[inline(always)] |at| {
                    prefetch(x.as_ptr().wrapping_add((3 * MOST_ROWS + at.register() * lanes) / 2));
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
