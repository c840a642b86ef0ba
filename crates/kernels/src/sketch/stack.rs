//! Stored rows in either precision, and their products with vectors in `f64`.
//!
//! A stored number too small to square is made 0, since subnormal products are slow.

use crate::{Real, Vector, dispatch, for_each_vector};

/// Rows that lie `stride` apart.
#[derive(Clone, Copy)]
pub struct Stack<'a, T> {
    /// From the first row on.
    pub values: &'a [T],
    /// The distance from one row to the next.
    pub stride: usize,
}

impl<'a, T> Stack<'a, T> {
    /// The first `length` numbers of a row.
    #[inline(always)]
    pub fn row(self, row: usize, length: usize) -> &'a [T] {
        &self.values[row * self.stride..][..length]
    }
}

// The loops that change precision are left to the compiler, since pulp has no conversions.
dispatch! {
    /// Writes `values · roots` to `row`, and zeros to the rest of it.
    ///
    /// # Panics
    /// If a slice is shorter than `values`.
    pub fn whiten<'a, T>(_simd, values: &'a [f64], roots: &'a [f64], row: &'a mut [T]) {
        let (row, padding) = row.split_at_mut(values.len());
        for ((out, value), root) in row.iter_mut().zip(values).zip(&roots[..values.len()]) {
            *out = flushed(T::from_f64(value * root));
        }
        padding.fill(T::ZERO);
    }

    /// Multiplies each column of `rows`, which lie `stride` apart, by its factor.
    ///
    /// # Panics
    /// If a row is shorter than `factors`.
    pub fn scale_columns<'a, T>(_simd, rows: &'a mut [T], stride: usize, factors: &'a [T]) {
        for row in rows.chunks_mut(stride) {
            for (value, &factor) in row[..factors.len()].iter_mut().zip(factors) {
                *value = flushed(*value * factor);
            }
        }
    }

    /// `Σ row[j] · vector[j]`.
    ///
    /// # Panics
    /// If `row` is shorter than `vector`.
    pub fn dot<'a, T>(_simd, row: &'a [T], vector: &'a [f64]) -> f64 {
        let ((row, row_rest), (vector, rest)) = (row[..vector.len()].as_chunks::<16>(), vector.as_chunks::<16>());
        let mut sums = [0.0; 16];
        for (row, vector) in row.iter().zip(vector) {
            for lane in 0..16 {
                sums[lane] += row[lane].to_f64() * vector[lane];
            }
        }
        row_rest.iter().zip(rest).map(|(x, y)| x.to_f64() * y).chain(sums).sum()
    }

    /// `sum += Σᵢ weights[i] · row_i`.
    ///
    /// # Panics
    /// If there are fewer rows than weights, or they are shorter than `sum`.
    pub fn add_rows<'a, T>(_simd, rows: Stack<'a, T>, weights: &'a [f64], sum: &'a mut [f64]) {
        let (fours, rest) = weights.as_chunks::<4>();
        for (index, weights) in fours.iter().enumerate() {
            add_some(rows, 4 * index, weights, sum);
        }
        for (index, &weight) in rest.iter().enumerate() {
            add_some(rows, 4 * fours.len() + index, &[weight], sum);
        }
    }

    /// `sum += Σᵢ row_i²`, over the first `count` rows.
    ///
    /// # Panics
    /// If there are fewer rows, or they are shorter than `sum`.
    pub fn add_squares<'a, T>(simd, rows: Stack<'a, T>, count: usize, sum: &'a mut [T]) {
        for row in 0..count {
            let row = rows.row(row, sum.len());
            for_each_vector::<T, S, 2>(simd, sum.len(), #[inline(always)] |at| {
                let x: Vector<T, S> = at.load(row);
                at.store(sum, x.mul_add(x, at.load(sum)));
            });
        }
    }
}

#[inline(always)]
fn flushed<T: Real>(value: T) -> T {
    if value.magnitude() < T::from_f64(T::ROOT_TINY) { T::ZERO } else { value }
}

/// [`add_rows`] for the `R` rows from `first` on.
#[inline(always)]
fn add_some<T: Real, const R: usize>(
    rows: Stack<'_, T>,
    first: usize,
    weights: &[f64; R],
    sum: &mut [f64],
) {
    let length = sum.len();
    let mut terms: [&[T]; R] = [&[]; R];
    for r in 0..R {
        terms[r] = rows.row(first + r, length);
    }
    for j in 0..length {
        let mut total = sum[j];
        for r in 0..R {
            total += weights[r] * terms[r][j].to_f64();
        }
        sum[j] = total;
    }
}
