//! A row-major matrix whose rows start on cache lines, with room to grow.

use std::ops::Range;

use faer::{MatMut, MatRef};
use ksgd_kernels::Real;

use crate::numeric::aligned::{Aligned, padded};

/// Every number outside `rows × width` is 0.
#[derive(Clone, Debug)]
pub(crate) struct Matrix<T: Real = f64> {
    rows: usize,
    width: usize,
    stride: usize,
    numbers: Aligned<T>,
}

impl<T: Real> Default for Matrix<T> {
    fn default() -> Self {
        Self { rows: 0, width: 0, stride: 0, numbers: Aligned::default() }
    }
}

/// Zeros for scratch. Like a `Vec`, it panics if there is no memory.
pub(crate) fn zeros<T: Real>(length: usize) -> Aligned<T> {
    Aligned::zeros(length).expect("memory for scratch")
}

/// Rows a multiple of 1 kB apart would compete for a few cache sets.
fn stride_for<T: Real>(width: usize) -> usize {
    let length = padded::<T>(width);
    padded::<T>(length + usize::from((length * size_of::<T>()).is_multiple_of(1024)))
}

impl<T: Real> Matrix<T> {
    pub fn zeros(rows: usize, width: usize) -> Self {
        let stride = stride_for::<T>(width);
        Self { rows, width, stride, numbers: zeros(rows * stride) }
    }

    pub fn try_zeros(rows: usize, width: usize) -> crate::Result<Self> {
        let stride = stride_for::<T>(width);
        Ok(Self { rows, width, stride, numbers: Aligned::zeros(rows * stride)? })
    }

    /// No rows yet, and room for [`push_rows`](Self::push_rows) to add so many.
    pub fn with_room(rows: usize, width: usize) -> crate::Result<Self> {
        let stride = stride_for::<T>(width);
        Ok(Self {
            rows: 0,
            width,
            stride,
            numbers: Aligned::with_room(rows.saturating_mul(stride))?,
        })
    }

    /// Adds rows of zeros. Their memory is not touched before.
    pub fn push_rows(&mut self, count: usize) {
        self.rows += count;
        self.numbers.resize(self.rows * self.stride);
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// A row, padded with zeros to whole lines.
    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.numbers[row * self.stride..][..padded::<T>(self.width)]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.numbers[row * self.stride..][..padded::<T>(self.width)]
    }

    /// The first `N` rows.
    #[inline]
    pub fn first_rows_mut<const N: usize>(&mut self) -> [&mut [T]; N] {
        let (length, mut rest) = (padded::<T>(self.width), &mut self.numbers[..]);
        std::array::from_fn(|_| &mut rest.split_off_mut(..self.stride).expect("N rows")[..length])
    }

    /// All the numbers, and the distance between rows.
    #[inline]
    pub fn strided(&self) -> (&[T], usize) {
        (&self.numbers[..self.rows * self.stride], self.stride)
    }

    #[inline]
    pub fn strided_mut(&mut self) -> (&mut [T], usize) {
        (&mut self.numbers[..self.rows * self.stride], self.stride)
    }

    /// The leading square.
    pub fn square(&self) -> MatRef<'_, T> {
        MatRef::from_row_major_slice(self.strided().0, self.rows, self.stride).subcols(0, self.rows)
    }

    /// The transpose, with the padding; see [`tile_rows`].
    pub fn transposed_mut(&mut self) -> MatMut<'_, T> {
        let (rows, length) = (self.rows, padded::<T>(self.width));
        let (numbers, stride) = self.strided_mut();
        MatMut::from_column_major_slice_mut(numbers, stride, rows).subrows_mut(0, length)
    }

    pub fn clear(&mut self) {
        self.strided_mut().0.fill(T::ZERO);
    }

    /// Adds rows of zeros at the end, and columns of zeros at `columns`. It allocates only if
    /// [`make_room`](Self::make_room) has not.
    pub fn extend(&mut self, rows: usize, columns: Range<usize>) {
        let width = self.width + columns.len();
        if let Some([rows, width]) = self.larger_shape([rows, usize::MAX], width) {
            self.move_into(Self::zeros(rows, width));
        }
        let moved = if columns.is_empty() { 0 } else { self.rows };
        for row in self.numbers.chunks_exact_mut(self.stride.max(1)).take(moved) {
            row[columns.start..width].rotate_right(columns.len());
        }
        (self.rows, self.width) = (rows, width);
    }

    /// Gets the memory to grow to `rows[0]` rows of this width, and some to spare if more is
    /// needed; but not for more than `rows[1]`.
    #[inline]
    pub fn make_room(&mut self, rows: [usize; 2], width: usize) -> crate::Result<()> {
        if let Some([rows, width]) = self.larger_shape(rows, width) {
            self.move_into(Self::try_zeros(rows, width)?);
        }
        Ok(())
    }

    #[inline]
    fn larger_shape(&self, [rows, most]: [usize; 2], width: usize) -> Option<[usize; 2]> {
        (width > self.stride || rows * self.stride > self.numbers.len()).then(|| {
            let roomy = |old: usize, new| if new > old { (old + old / 3).max(new) } else { old };
            let capacity = self.numbers.len() / self.stride.max(1);
            [roomy(capacity, rows).min(most.max(capacity)), roomy(self.stride, width)]
        })
    }

    fn move_into(&mut self, mut larger: Self) {
        (larger.rows, larger.width) = (self.rows, self.width);
        larger.copy_from(self);
        *self = larger;
    }

    /// Takes the numbers of a matrix of the same shape.
    pub fn copy_from(&mut self, other: &Self) {
        (0..self.rows).for_each(|row| self.row_mut(row).copy_from_slice(other.row(row)));
    }

    /// A copy whose column `j` is our column `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let mut chosen = Self::zeros(self.rows, sources.len());
        (0..self.rows).for_each(|row| select(self.row(row), sources, chosen.row_mut(row)));
        chosen
    }
}

/// Writes `out[j] = row[sources[j]]`, or 0.
pub(crate) fn select<T: Real>(row: &[T], sources: &[Option<usize>], out: &mut [T]) {
    out.iter_mut().zip(sources).for_each(|(out, source)| *out = source.map_or(T::ZERO, |j| row[j]));
}

/// Calls `work` with up to eight rows of a matrix, given as the columns of its transpose.
#[inline]
pub(crate) fn tile_rows<R>(tile: MatMut<'_, f64>, work: impl FnOnce(&mut [&mut [f64]]) -> R) -> R {
    let count = tile.ncols();
    let mut rows: [&mut [f64]; 8] = Default::default();
    for (slot, row) in rows.iter_mut().zip(tile.col_iter_mut()) {
        *slot = row.try_as_col_major_mut().expect("a contiguous row").as_slice_mut();
    }
    work(&mut rows[..count])
}
