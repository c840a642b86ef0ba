//! Borrowed rows, and the checks that every solver makes on them.

mod batch;
mod buffer;
pub(crate) mod layout;
#[cfg(feature = "save")]
pub(crate) mod replay;

use std::ops::Range;

use faer::MatRef;
use ksgd_kernels::{Level, Real, blas};

pub use self::batch::Batch;
pub(crate) use self::buffer::RowBuffer;
use crate::error::check_length;
use crate::rows::layout::convert;
use crate::{Error, Fault, Result};

/// The widest model that sparse indices, names or ids may ask for.
pub(crate) const MOST_COLUMNS: usize = 1 << 30;
pub(crate) const LARGEST_WEIGHT: f64 = 1e100;

/// Borrowed rows of features.
///
/// A slice, array or `Vec` converts to one row, and a faer view of any layout to its rows.
#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    /// Dense, in double precision.
    F64(MatRef<'a, f64>),
    /// Dense, in single precision.
    F32(MatRef<'a, f32>),
    /// Sparse.
    Sparse(SparseRows<'a>),
}

/// `f32` or `f64`, as the numbers of dense [`Rows`].
pub trait Element: Real {
    #[doc(hidden)]
    fn wrap(matrix: MatRef<'_, Self>) -> Rows<'_>;
    #[doc(hidden)]
    fn unwrap(rows: Rows<'_>) -> Option<MatRef<'_, Self>>;
}

macro_rules! element {
    ($($T:ty: $Variant:ident),*) => {$(
        impl Element for $T {
            #[inline(always)]
            fn wrap(matrix: MatRef<'_, Self>) -> Rows<'_> {
                Rows::$Variant(matrix)
            }
            #[inline(always)]
            fn unwrap(rows: Rows<'_>) -> Option<MatRef<'_, Self>> {
                if let Rows::$Variant(matrix) = rows { Some(matrix) } else { None }
            }
        }
    )*};
}
element!(f32: F32, f64: F64);

impl<'a> Rows<'a> {
    /// Rows of `columns` numbers each, stored one after another.
    ///
    /// # Errors
    /// [`Error::Length`] if the last row is incomplete.
    pub fn dense<T: Element>(values: &'a [T], columns: usize) -> Result<Self> {
        let rows = values.len().checked_div(columns).unwrap_or(0);
        if rows * columns != values.len() {
            check_length("values in the last row", columns, values.len() - rows * columns)?;
        }
        Ok(MatRef::from_row_major_slice(values, rows, columns).into())
    }

    /// How many rows there are.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::F64(matrix) => matrix.nrows(),
            Self::F32(matrix) => matrix.nrows(),
            Self::Sparse(sparse) => sparse.offsets.map_or(1, |offsets| offsets.len() - 1),
        }
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The width of dense rows. Sparse rows have none.
    #[inline]
    pub fn columns(&self) -> Option<usize> {
        match self {
            Self::F64(matrix) => Some(matrix.ncols()),
            Self::F32(matrix) => Some(matrix.ncols()),
            Self::Sparse(_) => None,
        }
    }

    /// Some of the rows.
    ///
    /// # Panics
    /// If the range passes the last row.
    #[inline]
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match *self {
            Self::F64(matrix) => Self::F64(matrix.subrows(range.start, range.len())),
            Self::F32(matrix) => Self::F32(matrix.subrows(range.start, range.len())),
            Self::Sparse(sparse) => Self::Sparse(sparse.slice(range)),
        }
    }

    #[inline]
    pub(crate) fn check_columns(&self, columns: usize) -> Result<()> {
        self.columns().map_or(Ok(()), |found| check_length("columns", columns, found))
    }

    /// Row `row` where it lies, if it is a contiguous slice of `T`.
    #[inline(always)]
    pub(crate) fn borrow<T: Element>(&self, row: usize) -> Option<&'a [T]> {
        T::unwrap(*self)?.row(row).try_as_row_major().map(|values| values.as_slice())
    }

    /// The scratch for [`dense_row`](Self::dense_row): empty if every row can be borrowed.
    #[inline(always)]
    pub(crate) fn scratch<T: Element>(&self, columns: usize) -> Vec<T> {
        vec![T::ZERO; if self.is_empty() || self.borrow::<T>(0).is_some() { 0 } else { columns }]
    }

    /// Row `row` as a dense slice of `T`, written to `scratch` (as wide as the model) if need be.
    #[inline(always)]
    pub(crate) fn dense_row<'s, T: Element>(
        &self,
        row: usize,
        scratch: &'s mut [T],
    ) -> Result<&'s [T]>
    where
        'a: 's,
    {
        match self.borrow(row) {
            Some(values) => Ok(values),
            None => self.copy_row(row, scratch).map(|()| &*scratch),
        }
    }

    /// Writes row `row` to `out`, which is as wide as the model.
    pub(crate) fn copy_row<T: Element>(&self, row: usize, out: &mut [T]) -> Result<()> {
        match self {
            Self::F64(matrix) => convert(matrix.row(row), out),
            Self::F32(matrix) => convert(matrix.row(row), out),
            Self::Sparse(sparse) => {
                out.fill(T::ZERO);
                let (indices, values) = sparse.checked_row(row, out.len())?;
                for (&index, &value) in indices.iter().zip(values) {
                    out[index as usize] += T::from_f64(value);
                }
            }
        }
        Ok(())
    }

    /// Calls `read` with only the first `known` of the rows' `columns`, once all are checked.
    pub(crate) fn with_first_columns<T>(
        self,
        [known, columns]: [usize; 2],
        read: impl FnOnce(Rows<'_>) -> Result<T>,
    ) -> Result<T> {
        if known == columns {
            return read(self);
        }
        self.check_columns(columns)?;
        (0..self.len()).try_for_each(|row| self.check_row::<f64>(row, columns, 1.0))?;
        match self {
            Self::F64(matrix) => read(matrix.subcols(0, known).into()),
            Self::F32(matrix) => read(matrix.subcols(0, known).into()),
            Self::Sparse(sparse) => {
                let mut cut = RowBuffer::default();
                for (indices, values) in (0..self.len()).map(|row| sparse.row(row)) {
                    let entries = indices.iter().copied().zip(values.iter().copied());
                    let kept: (Vec<_>, Vec<_>) =
                        entries.filter(|&(j, _)| (j as usize) < known).unzip();
                    cut.push((&kept.0, &kept.1), &[], 1.0);
                }
                read(cut.batch().rows)
            }
        }
    }

    /// Checks that the features of one row are in range, and that `weight` times their squares is
    /// safe in `T`.
    pub(crate) fn check_row<T: Real>(&self, row: usize, columns: usize, weight: f64) -> Result<()> {
        let squares: f64 = match *self {
            Self::F64(matrix) => matrix.row(row).iter().map(|x| x * x).sum(),
            Self::F32(matrix) => matrix.row(row).iter().map(|&x| f64::from(x).powi(2)).sum(),
            Self::Sparse(sparse) => sparse.checked_row(row, columns)?.1.iter().map(|x| x * x).sum(),
        };
        if is_safe::<T>(squares * weight.max(1.0)) { Ok(()) } else { Err(self.blame(row)) }
    }

    /// The sum of every value's square; NaN if a sparse index is not below `columns`.
    pub(crate) fn sum_of_squares(&self, columns: usize) -> f64 {
        let level = Level::detect();
        let squares = |(_, values): (_, &[f64])| blas::dot(level, values, values);
        let Self::Sparse(rows) = self else { return layout::sum_of_squares(level, *self) };
        (0..self.len()).map(|row| rows.checked_row(row, columns).map_or(f64::NAN, squares)).sum()
    }

    /// The error for a row whose sums came out non-finite or huge: it names the first value that
    /// is not finite, or else the largest. Solvers look at single values only then.
    #[cold]
    pub(crate) fn blame(&self, row: usize) -> Error {
        fn worst(entries: impl Iterator<Item = (usize, f64)>) -> Option<(usize, f64)> {
            entries.reduce(|worst, next| {
                let keep = !worst.1.is_finite() || next.1.abs() <= worst.1.abs();
                if keep { worst } else { next }
            })
        }
        let worst = match self {
            Self::F64(matrix) => worst(matrix.row(row).iter().copied().enumerate()),
            Self::F32(matrix) => worst(matrix.row(row).iter().map(|&x| x.into()).enumerate()),
            Self::Sparse(sparse) => {
                let (indices, values) = sparse.row(row);
                worst(indices.iter().map(|&index| index as usize).zip(values.iter().copied()))
            }
        };
        let value = worst.map_or(0.0, |(_, value)| value);
        let fault =
            if value.is_finite() { Fault::Overflow(value) } else { Fault::NotFinite(value) };
        Error::Row { row, column: worst.map(|(column, _)| column), fault }
    }
}

impl<'a, T: Element> From<MatRef<'a, T>> for Rows<'a> {
    #[inline]
    fn from(matrix: MatRef<'a, T>) -> Self {
        T::wrap(matrix)
    }
}

impl<'a, T: Element> From<&'a [T]> for Rows<'a> {
    #[inline]
    fn from(row: &'a [T]) -> Self {
        MatRef::from_row_major_slice(row, 1, row.len()).into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Rows<'a> {
    #[inline]
    fn from(row: &'a [T; N]) -> Self {
        row.as_slice().into()
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Rows<'a> {
    #[inline]
    fn from(row: &'a Vec<T>) -> Self {
        row.as_slice().into()
    }
}

impl<'a> From<SparseRows<'a>> for Rows<'a> {
    fn from(rows: SparseRows<'a>) -> Self {
        Self::Sparse(rows)
    }
}

/// Sparse rows in compressed (CSR) form. Indices may come in any order, and repeated ones add up.
#[derive(Clone, Copy, Debug)]
pub struct SparseRows<'a> {
    /// `None` stands for one row of all the entries.
    offsets: Option<&'a [usize]>,
    indices: &'a [u32],
    values: &'a [f64],
}

impl<'a> SparseRows<'a> {
    /// Row `i` has the entries `offsets[i]..offsets[i + 1]` of `indices` and `values`.
    ///
    /// # Errors
    /// [`Error::Length`] if the three slices do not fit together.
    pub fn new(offsets: &'a [usize], indices: &'a [u32], values: &'a [f64]) -> Result<Self> {
        let Some(&end) = offsets.last() else {
            return Err(Error::Length { what: "or more sparse offsets", expected: 1, found: 0 });
        };
        if let Some(pair) = offsets.windows(2).find(|pair| pair[0] > pair[1]) {
            check_length("or more as the next sparse offset", pair[0], pair[1])?;
        }
        check_length("or more sparse entries", end.max(indices.len()), indices.len())?;
        Ok(Self { offsets: Some(offsets), ..Self::one(indices, values)? })
    }

    /// A single row.
    ///
    /// # Errors
    /// [`Error::Length`] if the slices differ in length.
    pub fn one(indices: &'a [u32], values: &'a [f64]) -> Result<Self> {
        check_length("sparse values", indices.len(), values.len())?;
        Ok(Self { offsets: None, indices, values })
    }

    /// The indices and values of row `row`.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn row(&self, row: usize) -> (&'a [u32], &'a [f64]) {
        let whole = [0, self.indices.len()];
        let offsets = self.offsets.unwrap_or(&whole);
        let entries = offsets[row]..offsets[row + 1];
        (&self.indices[entries.clone()], &self.values[entries])
    }

    /// If all the rows have the same count of entries: that count, and their indices and values.
    pub(crate) fn of_equal_length(&self) -> Option<(usize, &'a [u32], &'a [f64])> {
        let offsets = self.offsets?;
        let (length, entries) =
            (offsets.get(1)? - offsets[0], offsets[0]..offsets[offsets.len() - 1]);
        let differences =
            offsets.windows(2).fold(0, |all, ends| all | (ends[1] - ends[0]) ^ length);
        (differences == 0).then(|| (length, &self.indices[entries.clone()], &self.values[entries]))
    }

    /// The indices of row `row` and of all that follow it.
    #[inline]
    pub(crate) fn indices_from(&self, row: usize) -> &'a [u32] {
        &self.indices[self.offsets.map_or(0, |offsets| offsets[row])..]
    }

    /// [`row`](Self::row), if all its indices are below `columns`.
    #[inline]
    pub(crate) fn checked_row(&self, row: usize, columns: usize) -> Result<(&'a [u32], &'a [f64])> {
        let (indices, values) = self.row(row);
        match indices.iter().copied().max().map(|largest| largest as usize) {
            Some(column) if column >= columns => Err(Error::Row {
                row,
                column: Some(column),
                fault: Fault::ColumnOutOfRange(columns),
            }),
            _ => Ok((indices, values)),
        }
    }

    fn slice(self, range: Range<usize>) -> Self {
        match self.offsets {
            None if range == (0..1) => self,
            offsets => {
                Self { offsets: Some(&offsets.unwrap_or(&[0, 0])[range.start..=range.end]), ..self }
            }
        }
    }
}

/// Whether a sum of squares is neither NaN nor near overflow in `T`.
#[inline(always)]
pub(crate) fn is_safe<T: Real>(squares: f64) -> bool {
    squares < T::HUGE
}

/// Sorts sparse entries by index, adds up those of one index, and returns how many are left.
pub(crate) fn sum_repeats<Index: Ord + Copy>(entries: &mut [(Index, f64)]) -> usize {
    if entries.is_sorted_by(|a, b| a.0 < b.0) {
        return entries.len();
    }
    entries.sort_unstable_by_key(|entry| entry.0);
    let mut last = 0;
    for index in 1..entries.len() {
        if entries[index].0 == entries[last].0 {
            entries[last].1 += entries[index].1;
        } else {
            last += 1;
            entries[last] = entries[index];
        }
    }
    last + 1
}
