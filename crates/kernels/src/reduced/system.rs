//! The small system `G w = rhs` of a window, always in `f64`.
//!
//! The `L D L'` elimination of `G` is the paper's product of Sherman-Morrison factors: its pivots
//! are their denominators. Matrices hold their upper triangle, with rows [`stride`] apart.

use crate::{Real, Simd, Vector, padded};

/// The distance between the rows of a matrix for a window of `rows` rows.
#[inline(always)]
pub const fn stride(rows: usize) -> usize {
    padded::<f64>(rows)
}

/// How many numbers the matrix for a window of `rows` rows takes, with room for its diagonal and
/// its pivots.
pub const fn length(rows: usize) -> usize {
    (rows + 2) * stride(rows)
}

/// The most that cancellation may magnify rounding errors: a third of the digits of `T`.
#[inline(always)]
pub(super) const fn most_growth<T: Real>() -> f64 {
    if size_of::<T>() == 4 { 2e2 } else { 1.6e5 }
}

/// Adds `noise` (`γ` for each row) to the diagonal of `U C U'` and factors the sum in place.
///
/// Returns `false` if a pivot has lost too many digits to cancellation, as it does when large rows
/// depend on each other. The step must then be taken in wider arithmetic.
///
/// # Panics
/// If `gram` is shorter than [`length`].
#[inline(always)]
#[must_use]
pub fn factor<T: Real, S: Simd>(simd: S, gram: &mut [f64], noise: &[f64]) -> bool {
    let (rows, stride) = (noise.len(), stride(noise.len()));
    let (gram, rest) = gram[..length(rows)].split_at_mut(rows * stride);
    let (sizes, reciprocals) = rest.split_at_mut(stride);
    for k in 0..rows {
        sizes[k] = gram[k * stride + k];
    }
    let lanes = Vector::<f64, S>::LANES;
    let mut sound = true;
    for k in 0..rows {
        let (pivot_row, below) = gram[k * stride..].split_at_mut(stride);
        let pivot = pivot_row[k] + noise[k];
        sound &= pivot * most_growth::<T>() > sizes[k] + noise[k];
        reciprocals[k] = 1.0 / pivot;
        for i in k + 1..rows {
            let row = &mut below[(i - k - 1) * stride..][..stride];
            let multiplier = pivot_row[i] * reciprocals[k];
            if rows <= 6 {
                (i..rows).for_each(|j| row[j] -= multiplier * pivot_row[j]);
                continue;
            }
            // Whole registers also touch entries below the diagonal, which nothing reads.
            let multiplier = Vector::splat(simd, multiplier);
            for register in i / lanes..rows.div_ceil(lanes) {
                let above = Vector::load(simd, pivot_row, register);
                multiplier
                    .neg_mul_add(above, Vector::load(simd, row, register))
                    .store(row, register);
            }
        }
    }
    sound
}

/// Writes the solution of `G w = e_last`. Returns `false` if `C U'w` would cancel too many digits.
///
/// # Panics
/// If `factored` is shorter than [`length`].
#[inline(always)]
#[must_use]
pub fn solve_last<T: Real>(factored: &[f64], noise: &[f64], w: &mut [f64]) -> bool {
    let (rows, stride) = (noise.len(), stride(noise.len()));
    let (w, last) = (&mut w[..rows], rows - 1);
    for (k, w) in w.iter_mut().enumerate() {
        *w = if k == last { 1.0 } else { 0.0 };
    }
    substitute_back(factored, w);
    // The squared sizes of the step's terms and of their sum, w'(G − noise) w, with w'G w = w_last.
    let sizes = &factored[rows * stride..][..rows];
    let mut terms = w[last] * sizes[last] * w[last];
    let mut sum = w[last] * factored[last * stride + last] * w[last];
    for k in 0..last {
        terms += w[k] * sizes[k] * w[k];
        sum -= w[k] * noise[k] * w[k];
    }
    let most = most_growth::<T>();
    (terms <= most * w[last]) & (terms <= most * most * sum)
}

/// Replaces `rhs` by the solution of `G w = rhs`.
///
/// # Panics
/// If `factored` is shorter than [`length`].
pub fn solve(factored: &[f64], rhs: &mut [f64]) {
    let (rows, stride) = (rhs.len(), stride(rhs.len()));
    for k in 0..rows {
        let share = rhs[k] * factored[(rows + 1) * stride + k];
        (k + 1..rows).for_each(|i| rhs[i] -= factored[k * stride + i] * share);
    }
    substitute_back(factored, rhs);
}

#[inline(always)]
fn substitute_back(factored: &[f64], w: &mut [f64]) {
    let (rows, stride) = (w.len(), stride(w.len()));
    let factored = &factored[..length(rows)];
    for k in (0..rows).rev() {
        w[k] *= factored[(rows + 1) * stride + k];
        for i in 0..k {
            w[i] -= factored[i * stride + k] * w[k];
        }
    }
}
