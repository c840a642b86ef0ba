//! A matrix with the model's columns, cut into panels that lie one under another.
//!
//! A panel is a range of columns whose rows fit in the second-level cache together.

use std::array::from_fn;
use std::ops::Range;

use ksgd_kernels::Real;
use ksgd_kernels::sketch::{STRIP_BYTES, Stack};

use crate::Result;
use crate::numeric::matrix::Matrix;

pub(super) const PANEL_COLUMNS: usize = 512;

/// The columns of each panel of a model.
pub(super) fn ranges(columns: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..columns).step_by(PANEL_COLUMNS).map(move |start| start..columns.min(start + PANEL_COLUMNS))
}

/// The first panel's columns, and the zeros that pad them for the kernels.
pub(super) fn width<T>(columns: usize) -> usize {
    columns.min(PANEL_COLUMNS).next_multiple_of(STRIP_BYTES / size_of::<T>())
}

#[derive(Clone, Debug)]
pub(super) struct PanelMatrix<T: Real = f64> {
    /// `depth` rows for each panel.
    panels: Matrix<T>,
    columns: usize,
    /// The rows that count. Any further ones are scratch.
    pub rows: usize,
    /// It rises to `capacity` as it must, so that a short stream touches little memory.
    depth: usize,
    capacity: usize,
}

impl<T: Real> PanelMatrix<T> {
    /// `rows` rows of zeros, with room for `capacity`.
    pub fn new(columns: usize, rows: usize, capacity: usize) -> Result<Self> {
        let room = capacity.saturating_mul(ranges(columns).len());
        let panels = Matrix::with_room(room, width::<T>(columns))?;
        let mut matrix = Self { panels, columns, rows: 0, depth: 0, capacity };
        matrix.deepen(rows);
        Ok(Self { rows, ..matrix })
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Makes `rows` rows usable, or as many as there is room for.
    pub fn deepen(&mut self, rows: usize) {
        if rows.min(self.capacity) <= self.depth {
            return;
        }
        let (depth, count) =
            (rows.max(2 * self.depth).min(self.capacity), ranges(self.columns).len());
        self.panels.push_rows(count * (depth - self.depth));
        let (values, stride) = self.panels.strided_mut();
        for panel in (1..count).rev() {
            let from = panel * self.depth * stride;
            values.copy_within(from..from + self.rows * stride, panel * depth * stride);
        }
        self.depth = depth;
    }

    /// The row of `panels` that has this `row` of the panel with this `column`.
    fn place(&self, row: usize, column: usize) -> usize {
        column / PANEL_COLUMNS * self.depth + row
    }

    /// The rows of the panel that starts at this column.
    pub fn panel(&self, start: usize) -> Stack<'_, T> {
        let (values, stride) = self.panels.strided();
        Stack { values: &values[self.place(0, start) * stride..], stride }
    }

    /// The part of a row that lies in the panel with these columns.
    pub fn part(&self, row: usize, columns: &Range<usize>) -> &[T] {
        self.panel(columns.start).row(row, columns.len())
    }

    /// The same with its padding.
    pub fn padded_part_mut(&mut self, row: usize, columns: &Range<usize>) -> &mut [T] {
        self.panels.row_mut(self.place(row, columns.start))
    }

    pub fn span(&mut self) -> Span<'_, T> {
        let (values, stride) = self.panels.strided_mut();
        Span { values, stride, columns: self.columns, depth: self.depth }
    }

    /// A whole row.
    pub fn to_vec(&self, row: usize) -> Vec<T> {
        ranges(self.columns).map(|columns| self.part(row, &columns)).collect::<Vec<_>>().concat()
    }

    /// Sets a whole row.
    pub fn set_row(&mut self, row: usize, mut value: impl FnMut(usize) -> T) {
        for columns in ranges(self.columns) {
            let part = self.padded_part_mut(row, &columns);
            part.iter_mut().zip(columns).for_each(|(to, j)| *to = value(j));
        }
    }

    /// Sets a row to one value, from the column `first` on.
    pub fn fill_from(&mut self, row: usize, first: usize, value: T) {
        for columns in ranges(self.columns).skip(first / PANEL_COLUMNS) {
            let new = first.saturating_sub(columns.start)..columns.len();
            self.padded_part_mut(row, &columns)[new].fill(value);
        }
    }

    /// Takes the rows of `other`, with each column `j` as our column `position(j)`.
    pub fn copy_from<U: Real>(
        &mut self,
        other: &PanelMatrix<U>,
        position: &dyn Fn(usize) -> usize,
    ) {
        self.deepen(other.rows);
        self.rows = other.rows;
        for (from, to) in (0..other.columns).map(|column| (column, position(column))) {
            for row in 0..other.rows {
                let value = other.panels.row(other.place(row, from))[from % PANEL_COLUMNS];
                self.panels.row_mut(self.place(row, to))[to % PANEL_COLUMNS] =
                    T::from_f64(value.to_f64());
            }
        }
    }

    /// Whether the last panel's padding has room for so many columns in all.
    pub fn can_widen(&self, columns: usize) -> bool {
        columns <= ranges(self.columns).len() * self.panels.width()
    }

    /// Turns some of that padding into columns of zeros.
    pub fn widen(&mut self, columns: usize) {
        assert!(self.can_widen(columns));
        if let Some(last) = ranges(self.columns).last() {
            (0..self.rows)
                .for_each(|row| self.padded_part_mut(row, &last)[last.len()..].fill(T::ZERO));
        }
        self.columns = columns;
    }
}

/// Some whole panels of a matrix. Its rows can be used once it is down to one.
pub(super) struct Span<'a, T = f64> {
    pub values: &'a mut [T],
    pub stride: usize,
    columns: usize,
    depth: usize,
}

impl<T> Span<'_, T> {
    /// Splits off the first `columns`.
    pub fn take(&mut self, columns: usize) -> Self {
        let values = self.values.split_off_mut(..ranges(columns).len() * self.depth * self.stride);
        self.columns -= columns;
        Self { values: values.expect("whole panels"), columns, ..*self }
    }

    pub fn stack(&self) -> Stack<'_, T> {
        Stack { values: self.values, stride: self.stride }
    }

    pub fn row(&self, row: usize) -> &[T] {
        self.stack().row(row, self.columns)
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..self.columns]
    }

    pub fn padded_row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..width::<T>(self.columns)]
    }

    /// The first `K` rows.
    pub fn rows_mut<const K: usize>(&mut self) -> [&mut [T]; K] {
        let mut rows = self.values.chunks_exact_mut(self.stride);
        from_fn(|_| &mut rows.next().expect("enough rows")[..self.columns])
    }
}
