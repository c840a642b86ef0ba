//! A matrix with the model's columns, stored panel after panel.
//!
//! A panel is a range of columns whose rows fit in the second-level cache together.

use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;

use ksgd_kernels::Real;
use ksgd_kernels::sketch::{STRIP_BYTES, Stack};

use crate::Result;
use crate::numeric::aligned::{Aligned, padded};

const PANEL_BYTES: usize = 4096;

/// The columns in a whole panel of a model that works in `T`.
pub(super) const fn widest<T>() -> usize {
    PANEL_BYTES / size_of::<T>()
}

/// The columns of each panel of a model.
pub(super) fn ranges<T>(columns: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..columns).step_by(widest::<T>()).map(move |start| start..columns.min(start + widest::<T>()))
}

/// A panel's columns and the zeros that pad them for the kernels.
pub(super) fn width<T>(columns: usize) -> usize {
    columns.next_multiple_of(STRIP_BYTES / size_of::<T>())
}

/// One spare cache line keeps a panel's rows from competing for the same cache sets.
pub(super) fn stride<T>(columns: usize) -> usize {
    if columns == 0 { 0 } else { padded::<T>(width::<T>(columns) + 1) }
}

/// The numbers that one row of any number of columns takes.
fn row_length<T>(columns: usize) -> usize {
    columns / widest::<T>() * stride::<T>(widest::<T>()) + stride::<T>(columns % widest::<T>())
}

/// Rows of `N`, cut into the panels of a model that works in `T`.
#[derive(Debug, Default)]
pub(super) struct PanelMatrix<N, T = N> {
    values: Aligned<N>,
    columns: usize,
    /// The rows that count. Any further ones are scratch.
    pub rows: usize,
    /// The rows that each panel has so far. Memory for the rest of `capacity` is not touched yet.
    depth: usize,
    capacity: usize,
    element: PhantomData<T>,
}

impl<N: Real, T> PanelMatrix<N, T> {
    /// `rows` rows of zeros, with room for `capacity`.
    pub fn new(columns: usize, rows: usize, capacity: usize) -> Result<Self> {
        let values = Aligned::with_room(capacity.saturating_mul(row_length::<T>(columns)))?;
        let mut matrix =
            Self { values, columns, rows: 0, depth: 0, capacity, element: PhantomData };
        matrix.deepen(rows);
        matrix.rows = rows;
        Ok(matrix)
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    /// Makes `rows` rows usable, or as many as there is room for.
    pub fn deepen(&mut self, rows: usize) {
        if rows.min(self.capacity) <= self.depth {
            return;
        }
        let depth = rows.max(2 * self.depth).min(self.capacity);
        self.values.resize(depth * row_length::<T>(self.columns));
        for panel in (1..ranges::<T>(self.columns).len()).rev() {
            let before = row_length::<T>(panel * widest::<T>());
            let length = self.rows * self.stride_at(panel * widest::<T>());
            let from = before * self.depth;
            self.values.copy_within(from..from + length, before * depth);
        }
        self.depth = depth;
    }

    /// The stride of the panel that holds this column.
    fn stride_at(&self, column: usize) -> usize {
        stride::<T>(widest::<T>().min(self.columns - column + column % widest::<T>()))
    }

    fn index(&self, row: usize, column: usize) -> usize {
        let start = column - column % widest::<T>();
        self.depth * row_length::<T>(start) + row * self.stride_at(start) + (column - start)
    }

    /// The rows of the panel that starts at this column.
    pub fn panel(&self, start: usize) -> Stack<'_, N> {
        Stack { values: &self.values[self.index(0, start)..], stride: self.stride_at(start) }
    }

    /// The part of a row that lies in the panel with these columns.
    pub fn part(&self, row: usize, columns: &Range<usize>) -> &[N] {
        self.panel(columns.start).row(row, columns.len())
    }

    pub fn span(&mut self) -> Span<'_, N, T> {
        let (columns, depth) = (self.columns, self.depth);
        Span { values: &mut self.values, columns, depth, element: PhantomData }
    }

    /// A whole row.
    pub fn to_vec(&self, row: usize) -> Vec<f64> {
        let parts = ranges::<T>(self.columns).flat_map(|columns| self.part(row, &columns));
        parts.map(|value| value.to_f64()).collect()
    }

    /// Sets a whole row.
    pub fn set_row(&mut self, row: usize, mut value: impl FnMut(usize) -> N) {
        for columns in ranges::<T>(self.columns) {
            let start = self.index(row, columns.start);
            self.values[start..].iter_mut().zip(columns).for_each(|(to, j)| *to = value(j));
        }
    }

    /// Sets some columns of a row to one value.
    pub fn fill(&mut self, row: usize, columns: Range<usize>, value: N) {
        let mut start = columns.start;
        while start < columns.end {
            let (at, end) = (self.index(row, start), (start + 1).next_multiple_of(widest::<T>()));
            self.values[at..][..end.min(columns.end) - start].fill(value);
            start = end;
        }
    }

    /// Copies each column `j` of `other` to the column `positions(j)`.
    pub fn copy_from(&mut self, other: &Self, positions: &impl Fn(usize) -> usize) {
        for column in 0..other.columns {
            let to = positions(column);
            let strides = [other.stride_at(column), self.stride_at(to)];
            let (from, to) = (other.index(0, column), self.index(0, to));
            for row in 0..other.rows {
                self.values[to + row * strides[1]] = other.values[from + row * strides[0]];
            }
        }
    }

    /// Turns some of the last panel's padding into columns.
    pub fn widen_in_place(&mut self, columns: usize) {
        assert_eq!(width::<T>(columns), width::<T>(self.columns));
        self.columns = columns;
    }
}

impl<N: Real, T> Clone for PanelMatrix<N, T> {
    fn clone(&self) -> Self {
        let room = self.capacity * row_length::<T>(self.columns);
        Self { values: Aligned::copy_with_room(&self.values, room), ..*self }
    }
}

/// Some whole panels of a matrix. Its rows can be used once it is down to one.
pub(super) struct Span<'a, N, T = N> {
    pub values: &'a mut [N],
    columns: usize,
    depth: usize,
    element: PhantomData<T>,
}

impl<N, T> Span<'_, N, T> {
    /// Splits off the first `columns`.
    pub fn take(&mut self, columns: usize) -> Self {
        let values = self.values.split_off_mut(..self.depth * row_length::<T>(columns));
        self.columns -= columns;
        Self { values: values.expect("whole panels"), columns, ..*self }
    }

    pub fn stride(&self) -> usize {
        stride::<T>(self.columns)
    }

    pub fn stack(&self) -> Stack<'_, N> {
        Stack { values: self.values, stride: self.stride() }
    }

    pub fn row(&self, row: usize) -> &[N] {
        self.stack().row(row, self.columns)
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [N] {
        let start = row * self.stride();
        &mut self.values[start..][..self.columns]
    }

    /// The first `K` rows.
    pub fn rows_mut<const K: usize>(&mut self) -> [&mut [N]; K] {
        let (columns, stride) = (self.columns, self.stride());
        let mut rows = self.values.chunks_exact_mut(stride);
        from_fn(|_| &mut rows.next().expect("enough rows")[..columns])
    }
}
