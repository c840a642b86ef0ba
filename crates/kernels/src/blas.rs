//! Level-1 operations on vectors.

use crate::{Real, Simd, Vector, dispatch, for_each_vector};

dispatch! {
    /// Returns `Σ x[i]·y[i]`.
    ///
    /// # Panics
    /// If the slices differ in length.
    pub fn dot<'a, T>(simd, x: &'a [T], y: &'a [T]) -> T {
        dot_in_line(simd, x, y)
    }

    /// `y += factor · x`.
    ///
    /// # Panics
    /// If the slices differ in length.
    pub fn axpy<'a, T>(simd, factor: T, x: &'a [T], y: &'a mut [T]) {
        axpy_in_line(simd, factor, x, y);
    }

    /// `x *= factor`.
    pub fn scale<'a, T>(simd, factor: T, x: &'a mut [T]) {
        let factor = Vector::splat(simd, factor);
        for_each_vector::<T, S, 4>(simd, x.len(), #[inline(always)] |at| {
            at.store(x, at.load(x) * factor);
        });
    }
}

/// [`dot`] to inline into another kernel.
#[inline(always)]
pub(crate) fn dot_in_line<T: Real, S: Simd>(simd: S, x: &[T], y: &[T]) -> T {
    assert_eq!(x.len(), y.len());
    let mut sums = [Vector::zero(simd); 4];
    for_each_vector::<T, S, 4>(
        simd,
        x.len(),
        #[inline(always)]
        |at| {
            sums[at.copy] = at.load(x).mul_add(at.load(y), sums[at.copy]);
        },
    );
    Vector::sum_of(sums)
}

/// [`axpy`] to inline into another kernel.
#[inline(always)]
pub fn axpy_in_line<T: Real, S: Simd>(simd: S, factor: T, x: &[T], y: &mut [T]) {
    assert_eq!(x.len(), y.len());
    let factor = Vector::splat(simd, factor);
    for_each_vector::<T, S, 4>(
        simd,
        x.len(),
        #[inline(always)]
        |at| {
            at.store(y, at.load(x).mul_add(factor, at.load(y)));
        },
    );
}
