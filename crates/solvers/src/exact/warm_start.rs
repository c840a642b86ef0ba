//! The slopes that stand where the rows say nothing, and that a penalty pulls towards.

use std::ops::Range;

use super::factor::Factor;
use crate::numeric::matrix::Matrix;

/// A row of slopes for each target. The default is all zeros, for any shape.
#[derive(Clone, Debug, Default)]
pub(crate) struct WarmStart(Matrix);

impl WarmStart {
    /// `slopes` are those of one target after another.
    pub fn new(slopes: &[f64], columns: usize) -> Self {
        let mut start = Matrix::zeros(slopes.len() / columns.max(1), columns);
        for (target, slopes) in slopes.chunks(columns.max(1)).enumerate() {
            start.row_mut(target)[..columns].copy_from_slice(slopes);
        }
        Self(start)
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.rows() == 0
    }

    #[inline]
    pub fn slope(&self, target: usize, column: usize) -> f64 {
        if self.is_zero() { 0.0 } else { self.0.row(target)[column] }
    }

    /// Writes the slopes into the rows of `Θ` whose pivot is 0.
    #[inline]
    pub fn write_to(&self, factor: &mut Factor) {
        let columns = factor.columns();
        for target in 0..self.0.rows() {
            for j in (0..columns).filter(|&j| factor.pivots[j] == 0.0) {
                factor.upper.row_mut(j)[columns + target] = self.slope(target, j);
            }
        }
    }

    /// Adds features whose slopes are 0.
    pub fn extend(&mut self, columns: Range<usize>) {
        if !self.is_zero() {
            self.0.extend(self.0.rows(), columns);
        }
    }

    /// A copy whose feature `j` is our `sources[j]`, or has a slope of 0.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        Self(self.0.select(sources))
    }
}
