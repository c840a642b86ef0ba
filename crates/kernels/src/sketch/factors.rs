//! Factors of the small matrix of the stored rows' products.

use std::array::from_fn;

use super::Stack;
use crate::triangle::packed_row;
use crate::{Real, Simd, Vector, dispatch, for_each_vector, padded};

/// What [`leading_basis`] writes, for a matrix of `n` rows.
pub struct Basis<'a, T> {
    /// The vectors, each [`padded`] to whole cache lines.
    pub vectors: &'a mut [T],
    /// The `n` rows, those that were pivots first. Vector `k` is 0 in the first `k` of them.
    pub order: &'a mut [usize],
    /// Room for `3 n` numbers.
    pub scratch: &'a mut [f64],
}

/// Which columns [`leading_basis`] takes.
#[derive(Clone, Copy)]
pub struct Selection {
    /// At most so many.
    pub most: usize,
    /// A column is passed over if the earlier ones leave at most this share of its diagonal.
    pub relative: f64,
    /// Or at most this much.
    pub absolute: f64,
    /// The rows from this one on show what each column is worth: the share that it explains of what
    /// the earlier columns leave of them.
    pub first_witness: usize,
    /// What a column costs, as such a share. The basis has twice as many as give the greatest net
    /// worth, since a weak direction takes several blocks to emerge.
    pub cost: f64,
}

/// What [`leading_basis`] returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    /// How many vectors there are.
    pub count: usize,
    /// The largest share of a row's diagonal that the `most` strongest columns leave.
    pub left_out: f64,
}

dispatch! {
    /// Solves `L a = v` for a unit lower triangle of `a.len()` rows, whose columns are the rows of
    /// `columns`. `v` is spoilt. It and the columns are read as far as whole cache lines go.
    ///
    /// # Panics
    /// If a slice is too short for that.
    pub fn eliminate<'a, T>(simd, columns: Stack<'a, T>, v: &'a mut [T], a: &'a mut [T]) {
        let (length, lanes) = (padded::<T>(a.len()), Vector::<T, S>::LANES);
        // Four unknowns at a time, so that `v` is stored a quarter as often.
        let (fours, rest) = a.as_chunks_mut::<4>();
        for (index, a) in fours.iter_mut().enumerate() {
            let (first, from) = (4 * index, (4 * index + 4) / lanes * lanes);
            substitute(columns, first, v, a);
            let weights = [-a[0].to_f64(), -a[1].to_f64(), -a[2].to_f64(), -a[3].to_f64()];
            let later = Stack { values: &columns.values[from..], ..columns };
            add_tile(simd, later, first, &weights, &mut v[from..length]);
        }
        substitute(columns, 4 * fours.len(), v, rest);
    }

    /// Finds orthonormal vectors that span the strongest columns of the packed triangle `gram`,
    /// scaled on both sides by `scales`. Those are the pivots of a Cholesky factorisation.
    ///
    /// # Panics
    /// If a slice is too short.
    pub fn leading_basis<'a, T>(
        simd, gram: &'a [f64], scales: &'a [f64], selection: Selection, basis: Basis<'a, T>
    ) -> Found {
        let Basis { vectors, order, scratch } = basis;
        let found = factorise(simd, gram, scales, selection, Basis { vectors, order, scratch });
        orthonormalise(simd, vectors, padded::<T>(scales.len()), found.count);
        found
    }
}

/// `sum += Σᵢ weights[i] · row_i`, over the `R` rows from `first` on.
#[inline(always)]
fn add_tile<T: Real, S: Simd, const R: usize>(
    simd: S,
    rows: Stack<'_, T>,
    first: usize,
    weights: &[f64; R],
    sum: &mut [T],
) {
    let length = sum.len();
    let mut terms: [(&[T], _); R] = [(&[], Vector::zero(simd)); R];
    for (r, term) in terms.iter_mut().enumerate() {
        *term = (rows.row(first + r, length), Vector::splat(simd, T::from_f64(weights[r])));
    }
    for_each_vector::<T, S, 1>(
        simd,
        length,
        #[inline(always)]
        |at| {
            let mut total = at.load(sum);
            for (row, weight) in terms {
                total = at.load(row).mul_add(weight, total);
            }
            at.store(sum, total);
        },
    );
}

/// Solves for the few unknowns `a` from `first` on, once the earlier ones have been taken from `v`.
#[inline(always)]
fn substitute<T: Real>(columns: Stack<'_, T>, first: usize, v: &[T], a: &mut [T]) {
    a.copy_from_slice(&v[first..][..a.len()]);
    for j in 0..a.len() {
        let column = &columns.row(first + j, first + a.len())[first..];
        for k in j + 1..a.len() {
            a[k] -= a[j] * column[k];
        }
    }
}

/// Writes the columns of `L`, in `L D L'` with pivoting.
#[inline(always)]
fn factorise<T: Real, S: Simd>(
    simd: S,
    gram: &[f64],
    scales: &[f64],
    Selection { most, relative, absolute, first_witness, cost }: Selection,
    Basis { vectors, order, scratch }: Basis<'_, T>,
) -> Found {
    let (n, stride) = (scales.len(), padded::<T>(scales.len()));
    let (order, (left, scratch)) = (&mut order[..n], scratch.split_at_mut(n));
    let (floors, weights) = scratch.split_at_mut(n);
    let diagonal = |i: usize| gram[packed_row(i) + i] * scales[i] * scales[i];
    for i in 0..n {
        (order[i], left[i], floors[i]) = (i, diagonal(i), absolute.max(relative * diagonal(i)));
    }
    // The net worth of the columns after the first `count`.
    let (mut count, mut worth) = (0, 0.0);
    for k in 0..most.min(n) {
        let mut best = (k, 0.0);
        for (place, &row) in order.iter().enumerate().skip(k) {
            if left[row] > best.1 && left[row] > floors[row] {
                best = (place, left[row]);
            }
        }
        if best.1 == 0.0 {
            return Found { count: k.min(2 * count), left_out: 0.0 };
        }
        order.swap(k, best.0);
        let (pivot, reciprocal) = (order[k], 1.0 / best.1);
        let (earlier, column) = vectors[..(k + 1) * stride].split_at_mut(k * stride);
        column.fill(T::ZERO);
        for &row in &order[k + 1..] {
            let product = gram[packed_row(row.max(pivot)) + row.min(pivot)];
            column[row] = T::from_f64(product * scales[row] * scales[pivot]);
        }
        // `left` keeps the value that each pivot had.
        for (j, weight) in weights[..k].iter_mut().enumerate() {
            *weight = -left[order[j]] * earlier[j * stride + pivot].to_f64();
        }
        let (earlier, (fours, rest)) =
            (Stack { values: earlier, stride }, weights[..k].as_chunks::<4>());
        for (index, weights) in fours.iter().enumerate() {
            add_tile(simd, earlier, 4 * index, weights, column);
        }
        for (index, &weight) in rest.iter().enumerate() {
            add_tile(simd, earlier, 4 * fours.len() + index, &[weight], column);
        }
        order[..=k].iter().for_each(|&row| column[row] = T::ZERO);
        if first_witness < n {
            for &row in order[k + 1..].iter().filter(|&&row| row >= first_witness) {
                if left[row] > floors[row] {
                    worth += column[row].to_f64().powi(2) * reciprocal / left[row] - cost;
                }
            }
        }
        if worth >= 0.0 {
            (count, worth) = (k + 1, 0.0);
        }
        for (entry, left) in column.iter_mut().zip(left.iter_mut()) {
            // Only rounding can pass 1, and the bound keeps the columns well conditioned.
            let multiplier = (entry.to_f64() * reciprocal).clamp(-1.0, 1.0);
            *left -= best.1 * multiplier * multiplier;
            *entry = T::from_f64(multiplier);
        }
        column[pivot] = T::ONE;
    }
    let shares = order[most.min(n)..].iter().map(|&row| left[row] / diagonal(row));
    Found { count: most.min(n).min(2 * count), left_out: shares.fold(0.0, f64::max) }
}

/// Modified Gram-Schmidt from the last vector to the first, which keeps each one's zeros.
#[inline(always)]
fn orthonormalise<T: Real, S: Simd>(simd: S, vectors: &mut [T], stride: usize, count: usize) {
    for k in (0..count).rev() {
        let (earlier, last) = vectors[..(k + 1) * stride].split_at_mut(k * stride);
        let mut squares = Vector::zero(simd);
        for at in 0..stride / Vector::<T, S>::LANES {
            let entries = Vector::load(simd, last, at);
            squares = entries.mul_add(entries, squares);
        }
        let scale = T::from_f64(squares.sum().to_f64().sqrt().recip());
        last.iter_mut().for_each(|entry| *entry *= scale);
        let (groups, rest) = earlier.split_at_mut(k / 4 * 4 * stride);
        for group in groups.chunks_exact_mut(4 * stride) {
            project_out::<T, S, 4>(simd, last, group);
        }
        for vector in rest.chunks_exact_mut(stride) {
            project_out::<T, S, 1>(simd, last, vector);
        }
    }
}

/// Takes from each of `R` vectors its part along `unit`.
#[inline(always)]
fn project_out<T: Real, S: Simd, const R: usize>(simd: S, unit: &[T], mut vectors: &mut [T]) {
    let (length, registers) = (unit.len(), unit.len() / Vector::<T, S>::LANES);
    let vectors: [_; R] = from_fn(|_| vectors.split_off_mut(..length).expect("R vectors"));
    let mut along = [Vector::zero(simd); R];
    for at in 0..registers {
        let unit = Vector::load(simd, unit, at);
        for r in 0..R {
            along[r] = Vector::load(simd, &vectors[r][..length], at).mul_add(unit, along[r]);
        }
    }
    for along in &mut along {
        *along = Vector::splat(simd, along.sum());
    }
    for at in 0..registers {
        let unit = Vector::load(simd, unit, at);
        for r in 0..R {
            let vector = &mut vectors[r][..length];
            along[r].neg_mul_add(unit, Vector::load(simd, vector, at)).store(vector, at);
        }
    }
}
