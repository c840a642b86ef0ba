//! Up to 256 weighted rows of `[features targets]`, laid out for the kernels.

use std::ops::Range;

use faer::MatRef;
use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS, LINE, Strip, strip_squares};
use ksgd_kernels::{Level, Real};

use super::check::{is_surely_safe, read_row};
use super::offer::Offer;
use crate::numeric::aligned::Aligned;
use crate::numeric::matrix::zeros;
use crate::{Batch, Result, Rows};

pub(super) const STRIP_NUMBERS: usize = size_of::<Strip>() / size_of::<f64>();
/// A block is fetched ahead only if it leaves the L2 cache room for the one being worked on.
const MOST_BYTES_AHEAD: usize = 400 << 10;

/// The columns past `width` are 0. Memory is taken when the first row arrives.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    width: usize,
    weights: Vec<f64>,
    numbers: Aligned<f64>,
}

impl Block {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// A whole block, to be filled through its strips.
    pub fn of_zeros(width: usize) -> Self {
        let mut block = Self { width, weights: vec![1.0; BLOCK_ROWS], ..Self::default() };
        block.make_room();
        block
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn room(&self) -> usize {
        BLOCK_ROWS - self.len()
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The roots of the weights, followed by ones.
    pub fn scales(&self) -> [f64; BLOCK_ROWS] {
        let mut scales = [1.0; BLOCK_ROWS];
        if self.weights != scales[..self.len()] {
            scales.iter_mut().zip(&self.weights).for_each(|(scale, weight)| *scale = weight.sqrt());
        }
        scales
    }

    /// Multiplies each weight by `forgetting` once for each later row.
    pub fn forget(&mut self, forgetting: f64) {
        let mut decay = 1.0;
        for weight in self.weights.iter_mut().rev() {
            *weight *= decay;
            decay *= forgetting;
        }
    }

    pub fn clear(&mut self) {
        self.weights.clear();
    }

    pub fn strips(&self) -> &[Strip] {
        &self.numbers.as_chunks().0.as_chunks().0[..self.width.div_ceil(LINE)]
    }

    pub fn strips_mut(&mut self) -> &mut [Strip] {
        &mut self.numbers.as_chunks_mut().0.as_chunks_mut().0[..self.width.div_ceil(LINE)]
    }

    #[inline]
    fn make_room(&mut self) {
        let needed = self.width.div_ceil(LINE) * STRIP_NUMBERS;
        if self.numbers.len() < needed {
            let mut numbers = zeros(needed.max(self.numbers.len() / 3 * 4));
            numbers[..self.numbers.len()].copy_from_slice(&self.numbers);
            self.numbers = numbers;
            self.weights.reserve(self.room());
        }
    }

    /// Appends a row that is padded to whole lines.
    #[inline]
    pub fn push(&mut self, row: &[f64], weight: f64) {
        self.make_room();
        let index = self.len();
        self.strips_mut()
            .iter_mut()
            .zip(row.as_chunks().0)
            .for_each(|(to, from)| to[index] = *from);
        self.weights.push(weight);
    }

    /// Copies a row to `out`, with its padding, and returns its weight.
    pub fn read(&self, row: usize, out: &mut [f64]) -> f64 {
        out.as_chunks_mut().0.iter_mut().zip(self.strips()).for_each(|(to, from)| *to = from[row]);
        self.weights[row]
    }

    /// Checks rows that fit, and appends those that have a weight, up to the first bad one.
    /// `scratch` holds a padded row.
    #[inline]
    pub(super) fn append(
        &mut self,
        level: Level,
        offer: &Offer<'_>,
        features: usize,
        scratch: &mut [f64],
    ) -> Result<()> {
        let (batch, picks) = match offer {
            Offer::Whole(batch) if offer.len() > 1 && self.try_append(level, *batch, features) => {
                return Ok(());
            }
            Offer::Whole(batch) => (batch, None),
            Offer::Picked(picked) => (&picked.batch, Some(picked.rows)),
        };
        for index in 0..offer.len() {
            let row = picks.map_or(index, |rows| rows[index] as usize);
            let weight = read_row(level, batch, row, [features, self.width - features], scratch)?;
            if weight > 0.0 {
                self.push(scratch, weight);
            }
        }
        Ok(())
    }

    /// How many rows follow the last one in which `column` is not 0.
    pub fn zeros_at_end(&self, column: usize) -> Option<usize> {
        let lines = &self.strips()[column / LINE][..self.len()];
        lines.iter().rev().position(|line| line[column % LINE] != 0.0)
    }

    /// Appends all the rows of a batch that fits, or none if it is sparse or any row needs a closer
    /// look: one that may be refused, or has no weight.
    fn try_append(&mut self, level: Level, batch: Batch<'_>, features: usize) -> bool {
        let Some([_, heaviest]) = weight_range(batch.weights) else { return false };
        self.make_room();
        let (rows, targets) = (self.len()..self.len() + batch.rows.len(), self.width - features);
        let strips = self.strips_mut();
        match batch.rows {
            Rows::F64(matrix) => copy_features(matrix, strips, rows.clone()),
            Rows::F32(matrix) => copy_features(matrix, strips, rows.clone()),
            Rows::Sparse(_) => return false,
        }
        for (target, column) in (features..features + targets).enumerate() {
            let lines = strips[column / LINE][rows.clone()].iter_mut();
            let values = batch.targets[target..].iter().step_by(targets);
            lines.zip(values).for_each(|(line, &y)| line[column % LINE] = y);
        }
        let squares: f64 = strip_squares(level, strips, rows.clone()).iter().sum();
        if !is_surely_safe(squares, heaviest) {
            return false;
        }
        match batch.weights {
            Some(weights) => self.weights.extend_from_slice(weights),
            None => self.weights.resize(rows.end, 1.0),
        }
        true
    }

    /// Inserts columns of zeros.
    pub fn insert_columns(&mut self, columns: Range<usize>) {
        let moved = columns.start..self.width;
        self.width += columns.len();
        if self.numbers.is_empty() {
            return;
        }
        self.make_room();
        let strips = self.strips_mut();
        for (from, to) in moved.rev().map(|from| (from, from + columns.len())) {
            let values =
                strips[from / LINE].each_mut().map(|line| std::mem::take(&mut line[from % LINE]));
            strips[to / LINE]
                .iter_mut()
                .zip(values)
                .for_each(|(line, value)| line[to % LINE] = value);
        }
    }
}

/// The least and the greatest of the weights and 1, if all are valid and above 0.
#[inline]
pub(super) fn weight_range(weights: Option<&[f64]>) -> Option<[f64; 2]> {
    let (mut lightest, mut heaviest) = (1.0, 1.0);
    for &weight in weights.unwrap_or_default() {
        if !(weight >= lightest && weight <= heaviest) {
            if !(weight > 0.0 && weight <= crate::rows::LARGEST_WEIGHT) {
                return None;
            }
            (lightest, heaviest) = (weight.min(lightest), weight.max(heaviest));
        }
    }
    Some([lightest, heaviest])
}

/// The block of rows from `first` on, if it lies in one piece.
pub(super) fn ahead(rows: Rows<'_>, first: usize) -> Ahead {
    fn of<T>(matrix: MatRef<'_, T>, first: usize) -> Ahead {
        let stride = usize::try_from(matrix.row_stride()).unwrap_or(0);
        let bytes = matrix.nrows().saturating_sub(first).min(BLOCK_ROWS) * stride * size_of::<T>();
        let wanted = matrix.col_stride() == 1 && bytes <= MOST_BYTES_AHEAD;
        Ahead::new(matrix.as_ptr().wrapping_add(first * stride), if wanted { bytes } else { 0 })
    }
    match rows {
        Rows::F64(matrix) => of(matrix, first),
        Rows::F32(matrix) => of(matrix, first),
        Rows::Sparse(_) => Ahead::default(),
    }
}

#[inline]
fn copy_features<T: Real>(matrix: MatRef<'_, T>, strips: &mut [Strip], rows: Range<usize>) {
    /// The last `N` features of each row; a constant count makes this a few moves and not a call.
    fn copy_tail<T: Real, const N: usize>(matrix: MatRef<'_, T>, lines: &mut [[f64; LINE]]) {
        for (line, row) in lines.iter_mut().zip(contiguous_rows(matrix)) {
            let tail: &[T; N] = row.last_chunk().expect("N features");
            (0..N).for_each(|j| line[j] = tail[j].to_f64());
        }
    }
    fn contiguous_rows<T>(matrix: MatRef<'_, T>) -> impl Iterator<Item = &[T]> {
        matrix.row_iter().filter_map(|row| Some(row.try_as_row_major()?.as_slice()))
    }

    if matrix.col_stride() != 1 {
        for (j, column) in matrix.col_iter().enumerate() {
            let lines = strips[j / LINE][rows.clone()].iter_mut();
            lines.zip(column.iter()).for_each(|(line, x)| line[j % LINE] = x.to_f64());
        }
        return;
    }
    let whole = matrix.ncols() / LINE;
    if whole > 0 {
        for (index, row) in rows.clone().zip(contiguous_rows(matrix)) {
            for (strip, line) in strips.iter_mut().zip(row.as_chunks::<LINE>().0) {
                (0..LINE).for_each(|j| strip[index][j] = line[j].to_f64());
            }
        }
    }
    let lines = &mut strips[whole][rows];
    match matrix.ncols() % LINE {
        1 => copy_tail::<T, 1>(matrix, lines),
        2 => copy_tail::<T, 2>(matrix, lines),
        3 => copy_tail::<T, 3>(matrix, lines),
        4 => copy_tail::<T, 4>(matrix, lines),
        5 => copy_tail::<T, 5>(matrix, lines),
        6 => copy_tail::<T, 6>(matrix, lines),
        7 => copy_tail::<T, 7>(matrix, lines),
        _ => {}
    }
}
