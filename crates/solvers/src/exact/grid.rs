//! A row-major matrix whose rows start on cache lines, with room to grow.

use std::ops::Range;

use faer::{MatMut, MatRef};

use crate::numeric::aligned::{Aligned, padded};
#[cfg(feature = "save")]
use crate::save::numbers::{Numbers, copy_numbers};

/// Every number outside `rows × width` is 0. If `UPPER`, so is every one below the diagonal, and
/// files leave those out.
#[derive(Clone, Debug, Default)]
pub(super) struct Grid<const UPPER: bool = false> {
    rows: usize,
    width: usize,
    stride: usize,
    numbers: Aligned<f64>,
}

/// Zeros for a small size, or one that has just passed [`check_memory`](super::memory::check_memory).
pub(super) fn zeros(length: usize) -> Aligned<f64> {
    Aligned::zeros(length).expect("memory that was there a moment ago")
}

/// Rows a multiple of 1 kB apart would compete for a few cache sets.
fn stride_for(width: usize) -> usize {
    padded::<f64>(width + usize::from(padded::<f64>(width).is_multiple_of(128)) * 8)
}

impl<const UPPER: bool> Grid<UPPER> {
    pub fn zeros(rows: usize, width: usize) -> Self {
        let stride = stride_for(width);
        Self { rows, width, stride, numbers: zeros(rows * stride) }
    }

    pub fn try_zeros(rows: usize, width: usize) -> crate::Result<Self> {
        let stride = stride_for(width);
        Ok(Self { rows, width, stride, numbers: Aligned::zeros(rows * stride)? })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn has_shape(&self, rows: usize, width: usize) -> bool {
        (self.rows, self.width) == (rows, width)
    }

    /// A row, padded with zeros to whole lines.
    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.numbers[row * self.stride..][..padded::<f64>(self.width)]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.numbers[row * self.stride..][..padded::<f64>(self.width)]
    }

    /// The first `N` rows.
    #[inline]
    pub fn first_rows_mut<const N: usize>(&mut self) -> [&mut [f64]; N] {
        let (length, mut rest) = (padded::<f64>(self.width), &mut self.numbers[..]);
        std::array::from_fn(|_| &mut rest.split_off_mut(..self.stride).expect("N rows")[..length])
    }

    /// All the numbers, and the distance between rows.
    #[inline]
    pub fn strided(&self) -> (&[f64], usize) {
        (&self.numbers[..self.rows * self.stride], self.stride)
    }

    #[inline]
    pub fn strided_mut(&mut self) -> (&mut [f64], usize) {
        (&mut self.numbers[..self.rows * self.stride], self.stride)
    }

    /// The leading square.
    pub fn square(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(self.strided().0, self.rows, self.stride).subcols(0, self.rows)
    }

    /// The transpose, with the padding; see [`tile_rows`].
    pub fn transposed_mut(&mut self) -> MatMut<'_, f64> {
        let (rows, length) = (self.rows, padded::<f64>(self.width));
        let (numbers, stride) = self.strided_mut();
        MatMut::from_column_major_slice_mut(numbers, stride, rows).subrows_mut(0, length)
    }

    pub fn clear(&mut self) {
        self.strided_mut().0.fill(0.0);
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

    /// Takes the numbers of a grid of the same shape.
    pub fn copy_from(&mut self, other: &Self) {
        (0..self.rows).for_each(|row| self.row_mut(row).copy_from_slice(other.row(row)));
    }

    /// A copy whose column `j` is our column `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Grid {
        let mut chosen = Grid::zeros(self.rows, sources.len());
        (0..self.rows).for_each(|row| select(self.row(row), sources, chosen.row_mut(row)));
        chosen
    }
}

/// Writes `out[j] = row[sources[j]]`, or 0.
pub(super) fn select(row: &[f64], sources: &[Option<usize>], out: &mut [f64]) {
    out.iter_mut().zip(sources).for_each(|(out, source)| *out = source.map_or(0.0, |j| row[j]));
}

/// Calls `work` with up to eight rows of a grid, given as the columns of its transpose.
#[inline]
pub(super) fn tile_rows<R>(tile: MatMut<'_, f64>, work: impl FnOnce(&mut [&mut [f64]]) -> R) -> R {
    let count = tile.ncols();
    let mut rows: [&mut [f64]; 8] = Default::default();
    for (slot, row) in rows.iter_mut().zip(tile.col_iter_mut()) {
        *slot = row.try_as_col_major_mut().expect("a contiguous row").as_slice_mut();
    }
    work(&mut rows[..count])
}

/// A file holds the width and then each row, with no padding or spare room.
#[cfg(feature = "save")]
impl<const UPPER: bool> serde::Serialize for Grid<UPPER> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rows = (0..self.rows).map(|i| &self.row(i)[usize::from(UPPER) * i..self.width]);
        (self.width, rows.map(Numbers).collect::<Vec<_>>()).serialize(serializer)
    }
}

#[cfg(feature = "save")]
impl<'de, const UPPER: bool> serde::Deserialize<'de> for Grid<UPPER> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (width, rows) = <(usize, Vec<&[u8]>)>::deserialize(deserializer)?;
        let first = |i| usize::from(UPPER) * i;
        let fits = |(i, row): (usize, &&[u8])| 8 * first(i) + row.len() == width.saturating_mul(8);
        if width > u32::MAX as usize || !rows.iter().enumerate().all(fits) {
            return Err(serde::de::Error::custom("a row of the wrong length"));
        }
        let mut grid = Self::try_zeros(rows.len(), width).map_err(serde::de::Error::custom)?;
        for (i, row) in rows.iter().enumerate() {
            copy_numbers(row, &mut grid.row_mut(i)[first(i)..width]);
        }
        Ok(grid)
    }
}
