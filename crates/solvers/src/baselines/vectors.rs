//! A [`Matrix`] as a list of vectors: its rows.

use faer::{MatMut, MatRef};
use ksgd_kernels::jacobi::Vectors;
use ksgd_kernels::{Level, Real, blas};

use crate::numeric::matrix::Matrix;
use crate::{Error, Result};

const MOST_BYTES: usize = 2 << 30;

impl<T: Real> Matrix<T> {
    /// Zeros, if they are within the gradient methods' limit.
    pub(super) fn limited(count: usize, length: usize) -> Result<Self> {
        let bytes = count.max(1).saturating_mul(length.max(16)).saturating_mul(size_of::<T>());
        if bytes > MOST_BYTES {
            return Err(Error::TooLarge(format!(
                "{count} vectors of {length} columns need {:.1} GB, and the limit is 2 GiB; \
                 lower memory or batch_size, or use the method auto",
                bytes as f64 / 1e9
            )));
        }
        Self::try_zeros(count, length)
    }

    /// A copy with more or longer vectors, filled out with zeros.
    pub(super) fn enlarged(&self, count: usize, length: usize) -> Result<Self> {
        let mut larger = Self::limited(count, length)?;
        for (index, row) in (0..self.rows()).map(|index| (index, self.row(index))) {
            larger.row_mut(index)[..row.len()].copy_from_slice(row);
        }
        Ok(larger)
    }

    /// The vectors as the columns of a matrix.
    pub(super) fn as_columns(&self) -> MatRef<'_, T> {
        let (numbers, stride) = self.strided();
        MatRef::from_column_major_slice(numbers, stride, self.rows()).subrows(0, self.width())
    }

    pub(super) fn as_columns_mut(&mut self) -> MatMut<'_, T> {
        let width = self.width();
        self.transposed_mut().subrows_mut(0, width)
    }

    pub(super) fn rotatable(&mut self) -> Vectors<'_, T> {
        let (numbers, length) = self.strided_mut();
        Vectors { length, numbers }
    }

    /// Fills `out` with the dot products of `x` and the first vectors.
    pub(super) fn dots(&self, level: Level, x: &[T], out: &mut [T]) {
        for (index, out) in out.iter_mut().enumerate() {
            *out = blas::dot(level, &self.row(index)[..x.len()], x);
        }
    }

    /// `y += factor · Σ weights[i] · vector i`.
    pub(super) fn add_to(&self, level: Level, factor: T, weights: &[T], y: &mut [T]) {
        for (index, &weight) in weights.iter().enumerate() {
            blas::axpy(level, factor * weight, &self.row(index)[..y.len()], y);
        }
    }
}
