//! The small system `G w = rhs` of a window, always in `f64`.
//!
//! The `L D L'` elimination of `G` is the paper's product of Sherman-Morrison factors: its pivots
//! are their denominators. Matrices hold their upper triangle, with rows [`stride`] apart.

use super::gram::for_each_entry;
use crate::{Real, Simd, Vector, dispatch, padded};

/// The distance between the rows of a matrix for a window of `rows` rows.
#[inline(always)]
pub const fn stride(rows: usize) -> usize {
    padded::<f64>(rows)
}

/// How many numbers the matrix for a window of `rows` rows takes, with room for its diagonal and
/// its pivots.
#[inline(always)]
pub const fn length(rows: usize) -> usize {
    (rows + 2) * stride(rows)
}

/// `x'C x` for the new row: it is finite only if the row is.
///
/// # Panics
/// If `gram` is too short for `rows` rows.
#[inline(always)]
pub fn last_entry(gram: &[f64], rows: usize) -> f64 {
    gram[(rows - 1) * (stride(rows) + 1)]
}

/// The most that cancellation may magnify rounding errors: a third of the digits of `T`.
#[inline(always)]
pub(super) const fn most_growth<T: Real>() -> f64 {
    if size_of::<T>() == 4 { 2e2 } else { 1.6e5 }
}

dispatch! {
    /// [`factor`] and then [`solve_last`], after which `gram` holds nothing of use. A small window
    /// is solved in registers. The type of `_precision` is that of the rows.
    ///
    /// # Panics
    /// If `gram` is shorter than [`length`], or `w` than `noise`.
    #[must_use]
    pub fn solve_last_clobber<'a, T>(simd, gram: &'a mut [f64], noise: &'a [f64], w: &'a mut [f64], _precision: T) -> bool {
        solve_last_in_line::<T, S>(simd, gram, noise, w)
    }
}

/// [`solve_last_clobber`] to inline into a loop over rows.
#[inline(always)]
#[must_use]
pub fn solve_last_in_line<T: Real, S: Simd>(
    simd: S,
    gram: &mut [f64],
    noise: &[f64],
    w: &mut [f64],
) -> bool {
    match noise.len() {
        1 => in_registers::<T, S, 1>(simd, gram, noise, w),
        2 => by_determinant::<T>(gram, noise, w),
        3 => in_registers::<T, S, 3>(simd, gram, noise, w),
        4 => in_registers::<T, S, 4>(simd, gram, noise, w),
        5 => in_registers::<T, S, 5>(simd, gram, noise, w),
        SMALL => in_registers::<T, S, SMALL>(simd, gram, noise, w),
        _ => factor::<T, S>(simd, gram, noise) && solve_last::<T>(gram, noise, w),
    }
}

/// Two rows, with the same checks but one division. A narrow row's time is this chain's latency.
#[inline(always)]
fn by_determinant<T: Real>(gram: &[f64], noise: &[f64], w: &mut [f64]) -> bool {
    let (old, cross, new) = (gram[0], gram[1], last_entry(gram, 2));
    let (first, second, overlap) = (old + noise[0], new + noise[1], cross * cross);
    let determinant = first * second - overlap;
    let reciprocal = 1.0 / determinant;
    (w[0], w[1]) = (-cross * reciprocal, first * reciprocal);
    // As in `solve_last`, times the squared determinant. An overflow makes `terms` infinite.
    let terms = first * new * first + overlap * old;
    let sum = first * (first * new - overlap) - overlap * noise[0];
    let most = most_growth::<T>();
    (first * second < most * determinant)
        & (terms < most * first * determinant)
        & (terms <= most * most * sum)
}

/// Up to this many rows, scalars beat whole registers.
const SMALL: usize = 6;

#[inline(always)]
fn in_registers<T: Real, S: Simd, const ROWS: usize>(
    simd: S,
    gram: &[f64],
    noise: &[f64],
    w: &mut [f64],
) -> bool {
    let (gram, noise) = (&gram[..ROWS * stride(ROWS)], &noise[..ROWS]);
    let (mut copy, mut solution) = ([0.0; length(SMALL)], [0.0; ROWS]);
    for_each_entry::<ROWS, ROWS, true>(
        #[inline(always)]
        |i, j, _| copy[i * stride(ROWS) + j] = gram[i * stride(ROWS) + j],
    );
    let sound =
        factor::<T, S>(simd, &mut copy, noise) & solve_last::<T>(&copy, noise, &mut solution);
    *w.first_chunk_mut().expect("an entry for each row") = solution;
    sound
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
    let (mut sound, mut latest) = (true, 0.0);
    for k in 0..rows {
        sizes[k] = gram[k * stride + k];
    }
    for k in 0..rows {
        let (above, rest) = gram.split_at_mut(k * stride);
        let (row, below) = rest.split_at_mut(stride);
        let mut pivot = row[k] + noise[k];
        if rows > SMALL {
            let (lanes, above) =
                (Vector::<f64, S>::LANES, Above { rows: above, reciprocals: &reciprocals[..k] });
            let (mut first, end, whole) = (k / lanes, rows.div_ceil(lanes), pivot);
            while first < end {
                pivot = match end - first {
                    1 => above.eliminate::<S, 1>(simd, row, first, whole),
                    2 => above.eliminate::<S, 2>(simd, row, first, whole),
                    3 => above.eliminate::<S, 3>(simd, row, first, whole),
                    _ => above.eliminate::<S, 4>(simd, row, first, whole),
                };
                first += 4;
            }
            // The last share comes from a register, so that one division follows close on another.
            if k > 0 {
                let entry = above.rows[(k - 1) * stride + k];
                pivot -= entry * latest * entry;
            }
        }
        sound &= pivot * most_growth::<T>() > sizes[k] + noise[k];
        latest = 1.0 / pivot;
        reciprocals[k] = latest;
        if rows <= SMALL {
            // Constant bounds let these loops unroll in full.
            for_each_entry::<SMALL, SMALL, true>(
                #[inline(always)]
                |i, j, _| {
                    if k < i && j < rows {
                        below[(i - k - 1) * stride + j] -= row[i] * latest * row[j];
                    }
                },
            );
        }
    }
    sound
}

/// The rows that are factored so far, and their pivots' reciprocals.
struct Above<'a> {
    rows: &'a [f64],
    reciprocals: &'a [f64],
}

impl Above<'_> {
    /// Eliminates them from `N` registers of the next `row`, and all but the last from its `pivot`.
    /// Whole registers also touch entries below the diagonal, which nothing reads.
    #[inline(always)]
    fn eliminate<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: &mut [f64],
        first: usize,
        pivot: f64,
    ) -> f64 {
        let (mut rest, mut above) = (Vector::load_run::<N>(simd, row, first), self.rows);
        let (mut pivot, mut owed) = (pivot, 0.0);
        for &reciprocal in self.reciprocals {
            let earlier = above.split_off(..row.len()).expect("a row for each pivot");
            let entry = earlier[self.reciprocals.len()];
            (pivot, owed) = (pivot - owed, entry * reciprocal * entry);
            let share = Vector::splat(simd, entry * reciprocal);
            let earlier = Vector::load_run::<N>(simd, earlier, first);
            for i in 0..N {
                rest[i] = share.neg_mul_add(earlier[i], rest[i]);
            }
        }
        Vector::store_run(rest, row, first);
        pivot
    }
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
    for k in 0..rows {
        w[k] = if k == last { 1.0 } else { 0.0 };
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
    let mut latest = 0.0;
    for k in (0..rows).rev() {
        let (entries, mut rest) = (&factored[k * stride..][..rows], w[k]);
        for j in (k + 2..rows).rev() {
            rest -= entries[j] * w[j];
        }
        if k + 1 < rows {
            rest -= entries[k + 1] * latest;
        }
        latest = rest * factored[(rows + 1) * stride + k];
        w[k] = latest;
    }
}
