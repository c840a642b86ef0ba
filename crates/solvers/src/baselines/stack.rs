//! Vectors of one length, each starting on a cache line.

use faer::{MatMut, MatRef};
use ksgd_kernels::jacobi::Vectors;
use ksgd_kernels::{Level, Real, blas};

use crate::numeric::aligned::{Aligned, padded};
use crate::{Error, Result};

const MOST_BYTES: usize = 2 << 30;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Stack<T: Real> {
    count: usize,
    length: usize,
    /// Each vector is padded with zeros.
    pub numbers: Aligned<T>,
}

impl<T: Real> Stack<T> {
    pub fn zeros(count: usize, length: usize) -> Result<Self> {
        let numbers = Aligned::zeros(Self::checked_size(count, length)?)?;
        Ok(Self { count, length, numbers })
    }

    fn checked_size(count: usize, length: usize) -> Result<usize> {
        let bytes = count.max(1).saturating_mul(length.max(16)).saturating_mul(size_of::<T>());
        if bytes > MOST_BYTES {
            return Err(Error::TooLarge(format!(
                "{count} vectors of {length} columns need {:.1} GB, and the limit is 2 GiB; \
                 lower memory or batch_size, or use the method auto",
                bytes as f64 / 1e9
            )));
        }
        Ok(count * padded::<T>(length))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    fn stride(&self) -> usize {
        padded::<T>(self.length)
    }

    /// One vector, with its padding.
    pub fn get(&self, index: usize) -> &[T] {
        &self.numbers[index * self.stride()..][..self.stride()]
    }

    pub fn get_mut(&mut self, index: usize) -> &mut [T] {
        let stride = self.stride();
        &mut self.numbers[index * stride..][..stride]
    }

    /// The vectors as the columns of a matrix.
    pub fn matrix(&self) -> MatRef<'_, T> {
        let (length, stride) = (self.length, self.stride());
        MatRef::from_column_major_slice(&self.numbers, stride, self.count).subrows(0, length)
    }

    pub fn matrix_mut(&mut self) -> MatMut<'_, T> {
        let (length, stride, count) = (self.length, self.stride(), self.count);
        MatMut::from_column_major_slice_mut(&mut self.numbers, stride, count).subrows_mut(0, length)
    }

    pub fn rotatable(&mut self) -> Vectors<'_, T> {
        Vectors { length: self.stride(), numbers: &mut self.numbers }
    }

    /// Fills `out` with the dot products of `x` and the first vectors.
    pub fn dots(&self, level: Level, x: &[T], out: &mut [T]) {
        for (index, out) in out.iter_mut().enumerate() {
            *out = blas::dot(level, &self.get(index)[..x.len()], x);
        }
    }

    /// `y += factor · Σ weights[i] · vector i`.
    pub fn add_to(&self, level: Level, factor: T, weights: &[T], y: &mut [T]) {
        for (index, &weight) in weights.iter().enumerate() {
            blas::axpy(level, factor * weight, &self.get(index)[..y.len()], y);
        }
    }

    /// A copy with more or longer vectors, filled out with zeros.
    pub fn enlarged(&self, count: usize, length: usize) -> Result<Self> {
        let mut larger = Self::zeros(count, length)?;
        for index in 0..self.count {
            larger.get_mut(index)[..self.stride()].copy_from_slice(self.get(index));
        }
        Ok(larger)
    }

    pub fn clear(&mut self) {
        self.numbers.fill(T::ZERO);
    }

    /// Whether this is `count` vectors of `length`, as it may not be in a file.
    pub fn has_shape(&self, count: usize, length: usize) -> bool {
        (self.count, self.length) == (count, length)
            && Self::checked_size(count, length) == Ok(self.numbers.len())
    }
}
