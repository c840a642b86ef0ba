//! Rewrites dense rows of another layout or precision, a block at a time, for solvers that read
//! one row after another.

use faer::MatRef;
use ksgd_kernels::{LINE_BYTES, Level, Real, dispatch, prefetch};

use crate::{Batch, Element, Error, Result, Rows};

/// Fewer rows are not worth a block.
const FEWEST_ROWS: usize = 16;
/// How many numbers fit the first-level cache, and the second.
const NEAR: usize = 1 << 11;
const FAR: usize = 1 << 15;
const LARGEST_BLOCK: usize = 1 << 21;
/// How many columns are transposed together.
const TILE: usize = 8;

impl Rows<'_> {
    /// Calls `work` on consecutive parts, with the number of each part's first row. Their rows can
    /// be borrowed as slices of `T`, unless they are sparse, or too few or wide to gain from that.
    #[inline(always)]
    pub(crate) fn for_each_contiguous<T: Element>(
        self,
        level: Level,
        mut work: impl FnMut(usize, Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        match self.block_rows::<T>() {
            Some(block_rows) => self.in_blocks::<T>(level, block_rows, &mut work),
            None => work(0, self),
        }
    }

    #[inline(always)]
    fn block_rows<T: Element>(&self) -> Option<usize> {
        if self.len() < FEWEST_ROWS || self.borrow::<T>(0).is_some() {
            return None;
        }
        let columns = self.columns().filter(|&columns| columns > 0)?;
        let rows = if self.borrow::<f32>(0).is_some() || self.borrow::<f64>(0).is_some() {
            NEAR / columns
        } else {
            // Long runs of each column let the processor fetch ahead.
            (FAR / columns).clamp(FEWEST_ROWS, 256).min(LARGEST_BLOCK / columns)
        };
        (rows > 1).then(|| rows.min(self.len()))
    }

    #[inline(never)]
    fn in_blocks<T: Element>(
        self,
        level: Level,
        block_rows: usize,
        work: &mut dyn FnMut(usize, Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns().expect("dense rows");
        let (mut near, mut far) = ([T::ZERO; NEAR], Vec::new());
        let block = near.get_mut(..block_rows * columns).unwrap_or_else(|| {
            far.resize(block_rows * columns, T::ZERO);
            &mut far
        });
        for first in (0..self.len()).step_by(block_rows) {
            let part = self.slice(first..self.len().min(first + block_rows));
            let block = &mut block[..part.len() * columns];
            rewrite(level, part, block);
            work(first, Rows::dense(block, columns)?).map_err(|error| {
                // The caller's own value is named, not what it was rounded to.
                match error {
                    Error::Row { row, column: Some(_), .. } => self.blame(first + row),
                    error => error.after_rows(first),
                }
            })?;
        }
        Ok(())
    }
}

impl Batch<'_> {
    /// [`Rows::for_each_contiguous`] for a batch whose shape has been checked.
    #[inline(always)]
    pub(crate) fn for_each_contiguous<T: Element>(
        &self,
        level: Level,
        mut predictions: Option<&mut [f64]>,
        mut learn: impl FnMut(&Batch<'_>, Option<&mut [f64]>) -> Result<()>,
    ) -> Result<()> {
        let Some(block_rows) = self.rows.block_rows::<T>() else { return learn(self, predictions) };
        let targets = self.targets.len() / self.rows.len();
        self.rows.in_blocks::<T>(level, block_rows, &mut |first, rows| {
            let part = Batch { rows, ..self.slice(first..first + rows.len()) };
            let out = predictions.as_deref_mut();
            learn(&part, out.map(|out| &mut out[first * targets..][..part.targets.len()]))
        })
    }
}

dispatch! {
    pub(crate) fn rewrite<'a, T>(_simd, rows: Rows<'a>, out: &'a mut [T]) {
        match rows {
            Rows::F64(matrix) => rewrite_matrix(matrix, out),
            Rows::F32(matrix) => rewrite_matrix(matrix, out),
            Rows::Sparse(_) => unreachable!("sparse rows are never rewritten"),
        }
    }

    /// The sum of the squares of dense rows, in `f64`.
    pub(super) fn sum_of_squares<'a>(_simd, rows: Rows<'a>) -> f64 {
        match rows {
            Rows::F64(matrix) => matrix_squares(matrix),
            Rows::F32(matrix) => matrix_squares(matrix),
            Rows::Sparse(_) => unreachable!("sparse rows are summed one by one"),
        }
    }
}

#[inline(always)]
fn matrix_squares<T: Real>(matrix: MatRef<'_, T>) -> f64 {
    #[inline(always)]
    fn add<'a, T: Real, const N: usize>(sums: &mut [f64; N], values: &'a [T]) -> &'a [T] {
        let (chunks, rest) = values.as_chunks::<N>();
        for chunk in chunks {
            (0..N).for_each(|lane| sums[lane] += chunk[lane].to_f64().powi(2));
        }
        rest
    }
    let lines = if matrix.col_stride() == 1 { matrix.transpose() } else { matrix };
    let (mut wide, mut narrow, mut last) = ([0.0; 16], [0.0; 4], [0.0]);
    for index in 0..lines.ncols() {
        match lines.col(index).try_as_col_major() {
            Some(line) => _ = add(&mut last, add(&mut narrow, add(&mut wide, line.as_slice()))),
            None => lines.col(index).iter().for_each(|x| last[0] += x.to_f64().powi(2)),
        }
    }
    wide.iter().chain(&narrow).chain(&last).sum()
}

#[inline(always)]
fn rewrite_matrix<From: Real, To: Real>(matrix: MatRef<'_, From>, out: &mut [To]) {
    let (rows, columns) = matrix.shape();
    let mut done = 0;
    if let Some(matrix) = matrix.try_as_col_major() {
        while done + TILE <= columns {
            let tile: [_; TILE] = std::array::from_fn(|j| &matrix.col(done + j).as_slice()[..rows]);
            for (row, out) in out.chunks_exact_mut(columns).enumerate().take(rows) {
                // The same columns of the next block.
                let line = LINE_BYTES / size_of::<From>();
                prefetch(tile[row % TILE].as_ptr().wrapping_add(rows + row / TILE * line));
                let out = &mut out[done..][..TILE];
                (0..TILE).for_each(|j| out[j] = To::from_f64(tile[j][row].to_f64()));
            }
            done += TILE;
        }
        for column in done..columns {
            for (out, value) in out.chunks_exact_mut(columns).zip(matrix.col(column).as_slice()) {
                out[column] = To::from_f64(value.to_f64());
            }
        }
        return;
    }
    for (row, out) in matrix.row_iter().zip(out.chunks_exact_mut(columns)) {
        convert(row, out);
    }
}

/// Copies one row, in the precision of `out`.
#[inline(always)]
pub(crate) fn convert<From: Real, To: Real>(values: faer::RowRef<'_, From>, out: &mut [To]) {
    let write = |(out, value): (&mut To, &From)| *out = To::from_f64(value.to_f64());
    match values.try_as_row_major() {
        Some(values) => out.iter_mut().zip(values.as_slice()).for_each(write),
        None => out.iter_mut().zip(values.iter()).for_each(write),
    }
}
