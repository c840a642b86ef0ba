//! Batch prediction, once for every method that keeps a [`Centre`] and slopes.

use std::array::from_fn;

use faer::MatRef;
use ksgd_kernels::centre::{CentredDot, Term, add_terms};
use ksgd_kernels::{Level, dispatch};

use crate::error::check_length;
use crate::numeric::centre::Centre;
use crate::numeric::threads::Threads;
use crate::{Element, Result, Rows, SparseRows};

/// About how many numbers one task reads: enough to pay for waking a thread.
const TASK_NUMBERS: usize = 1 << 17;

/// A borrowed linear model.
pub(crate) struct Predictor<'a, T: Element> {
    pub level: Level,
    pub threads: Threads,
    pub centre: &'a Centre<T>,
    /// Each target's slopes, `stride` apart.
    pub slopes: &'a [T],
    pub stride: usize,
}

impl<T: Element> Predictor<'_, T> {
    pub fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let targets =
            if matches!(rows, Rows::Sparse(_)) { self.centre.totals.targets() } else { 0 };
        let intercept = |target| self.centre.intercept(target, self.slopes_of(target));
        self.predict_given(&(0..targets).map(intercept).collect::<Vec<_>>(), rows, predictions)
    }

    /// Sparse rows need each target's intercept, which costs O(p) to work out.
    #[inline]
    pub fn predict_given(
        &self,
        intercepts: &[f64],
        rows: Rows<'_>,
        predictions: &mut [f64],
    ) -> Result<()> {
        let shape = (self.centre.columns, self.centre.totals.targets());
        predict_in_parts(self.threads, shape, rows, predictions, |rows, out| {
            self.predict_part(rows, intercepts, out)
        })
    }

    fn slopes_of(&self, target: usize) -> &[T] {
        &self.slopes[target * self.stride..][..self.centre.columns]
    }

    fn predict_part(
        &self,
        rows: Rows<'_>,
        intercepts: &[f64],
        predictions: &mut [f64],
    ) -> Result<()> {
        let (columns, targets) = (self.centre.columns, self.centre.totals.targets());
        match rows {
            Rows::F64(matrix) if Self::lies_by_columns(matrix) => {
                self.predict_by_columns(matrix, predictions)
            }
            Rows::F32(matrix) if Self::lies_by_columns(matrix) => {
                self.predict_by_columns(matrix, predictions)
            }
            Rows::Sparse(rows) => self.predict_sparse(rows, intercepts, predictions)?,
            Rows::F32(matrix) if targets == 1 && matrix.col_stride() == 1 => {
                predict_dense(self.level, self, &rows, &mut [], predictions)?
            }
            _ => rows.for_each_contiguous::<T>(self.level, |first, rows| {
                let out = &mut predictions[first * targets..][..rows.len() * targets];
                predict_dense(self.level, self, &rows, &mut rows.scratch::<T>(columns), out)
            })?,
        }
        Ok(())
    }

    fn predict_sparse(
        &self,
        rows: SparseRows<'_>,
        intercepts: &[f64],
        predictions: &mut [f64],
    ) -> Result<()> {
        for (row, out) in predictions.chunks_exact_mut(intercepts.len()).enumerate() {
            let (indices, values) = rows.checked_row(row, self.centre.columns)?;
            for (target, (out, intercept)) in out.iter_mut().zip(intercepts).enumerate() {
                let slopes = self.slopes_of(target);
                let products =
                    indices.iter().zip(values).map(|(&j, x)| x * slopes[j as usize].to_f64());
                *out = intercept + products.sum::<f64>();
            }
        }
        Ok(())
    }

    /// A lone column counts too if there are many rows, but only in `f64`: both ways then give the
    /// same bits, so that the number of rows changes nothing.
    fn lies_by_columns<X>(matrix: MatRef<'_, X>) -> bool {
        let is_lone_column = matrix.ncols() == 1 && matrix.nrows() > 16 && size_of::<T>() == 8;
        matrix.row_stride() == 1 && (matrix.col_stride() != 1 || is_lone_column)
    }

    /// Reads a column-major matrix as it lies, since gathering its rows costs three times as much.
    #[inline(never)]
    fn predict_by_columns<X: Element>(&self, matrix: MatRef<'_, X>, predictions: &mut [f64]) {
        const BLOCK_ROWS: usize = 1024;
        let Centre { origin, offset, totals, columns } = self.centre;
        let of = |means: &[T], column: usize| means.get(column).map_or(0.0, |mean| mean.to_f64());
        let mut sums = [0.0; BLOCK_ROWS];
        for (block, out) in predictions.chunks_mut(BLOCK_ROWS * totals.targets()).enumerate() {
            let sums = &mut sums[..out.len() / totals.targets()];
            let block = matrix.subrows(block * BLOCK_ROWS, sums.len());
            for target in 0..totals.targets() {
                let term = |j: usize| Term {
                    values: block
                        .col(j)
                        .try_as_col_major()
                        .expect("a contiguous column")
                        .as_slice(),
                    mean: [of(origin, j), of(offset, j)],
                    slope: self.slopes_of(target)[j].to_f64(),
                };
                sums.fill(0.0);
                // The processor fetches several columns at once faster than one.
                let [eights, twos] = [8, 2].map(|group| columns - columns % group);
                for first in (0..eights).step_by(8) {
                    add_terms::<X, 8>(self.level, &from_fn(|j| term(first + j)), sums);
                }
                for first in (eights..twos).step_by(2) {
                    add_terms(self.level, &[term(first), term(first + 1)], sums);
                }
                (twos..*columns).for_each(|j| add_terms(self.level, &[term(j)], sums));
                for (out, sum) in out[target..].iter_mut().step_by(totals.targets()).zip(&*sums) {
                    *out = totals.target_mean(target) + sum;
                }
            }
        }
    }
}

dispatch! {
    fn predict_dense<'a, T>(
        simd,
        model: &'a Predictor<'a, T>,
        rows: &'a Rows<'a>,
        scratch: &'a mut [T],
        predictions: &'a mut [f64],
    ) -> Result<()> where T: Element {
        let (rows, Centre { origin, offset, totals, .. }) = (*rows, model.centre);
        let means = totals.fit_intercept.then_some((&**origin, &**offset));
        let (first, first_mean) = (CentredDot::new(simd, means, model.slopes_of(0)), totals.target_mean(0));
        if totals.targets() == 1
            && let Some(matrix) = T::unwrap(rows).and_then(MatRef::try_as_row_major)
        {
            for (row, out) in predictions[..matrix.nrows()].iter_mut().enumerate() {
                *out = first_mean + first.of(matrix.row(row).as_slice()).to_f64();
            }
            return Ok(());
        }
        if const { size_of::<T>() == 8 }
            && totals.targets() == 1
            && let Some(matrix) = f32::unwrap(rows).and_then(MatRef::try_as_row_major)
        {
            for (row, out) in predictions[..matrix.nrows()].iter_mut().enumerate() {
                *out = first_mean + first.of_f32(matrix.row(row).as_slice()).to_f64();
            }
            return Ok(());
        }
        for (row, out) in predictions.chunks_exact_mut(totals.targets()).enumerate() {
            let x = rows.dense_row(row, scratch)?;
            out[0] = first_mean + first.of(x).to_f64();
            for (target, out) in out.iter_mut().enumerate().skip(1) {
                *out = model.centre.predict(model.level, x, target, model.slopes_of(target));
            }
        }
        Ok(())
    }
}

/// Checks the lengths, shares the rows among the threads, and checks what `predict` writes.
#[inline]
pub(crate) fn predict_in_parts(
    threads: Threads,
    (columns, targets): (usize, usize),
    rows: Rows<'_>,
    predictions: &mut [f64],
    predict: impl Fn(Rows<'_>, &mut [f64]) -> Result<()> + Sync,
) -> Result<()> {
    rows.check_columns(columns)?;
    check_length("prediction slots", rows.len() * targets, predictions.len())?;
    let checked = |rows: Rows<'_>, out: &mut [f64]| {
        predict(rows, out)?;
        // With no early exit, this loop is vectorised.
        if out.iter().fold(true, |finite, prediction| finite & prediction.is_finite()) {
            return Ok(());
        }
        let faulty = out.iter().position(|prediction| !prediction.is_finite());
        faulty.map_or(Ok(()), |index| Err(rows.blame(index / targets)))
    };
    if threads.count() == 1 {
        return checked(rows, predictions);
    }
    let task_rows = (TASK_NUMBERS / rows.columns().unwrap_or(64).max(1)).max(1);
    threads.try_for_each(predictions.chunks_mut(task_rows * targets), |task, out| {
        let start = task * task_rows;
        checked(rows.slice(start..start + out.len() / targets), out)
            .map_err(|error| error.after_rows(start))
    })
}
