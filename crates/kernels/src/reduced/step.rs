//! Adding a combination of rows to the slopes.

use crate::level::run_apart;
use crate::{Real, Simd, Vector};

/// How many rows one pass runs along. The processor prefetches a few long runs better than strips
/// of many rows.
pub(super) const GROUP: usize = 6;

/// `b += C Σ share · row`, over the `count` rows that `term` gives, a [`GROUP`] at a time.
#[inline(always)]
pub(super) fn add_rows<'a, T: Real, S: Simd>(
    simd: S,
    count: usize,
    term: impl Fn(usize) -> (T, &'a [T]),
    covariance: &[T],
    slopes: &mut [T],
) {
    let mut first = 0;
    while first < count {
        let mut terms = [(T::ZERO, covariance); GROUP];
        let terms = &mut terms[..GROUP.min(count - first)];
        for index in 0..terms.len() {
            terms[index] = term(first + index);
        }
        match terms.len() {
            1 => add_group::<T, S, 1>(simd, terms, covariance, slopes),
            2 => add_group::<T, S, 2>(simd, terms, covariance, slopes),
            3 => add_group::<T, S, 3>(simd, terms, covariance, slopes),
            4 => add_group::<T, S, 4>(simd, terms, covariance, slopes),
            5 => add_group::<T, S, 5>(simd, terms, covariance, slopes),
            _ => add_group::<T, S, GROUP>(simd, terms, covariance, slopes),
        }
        first += GROUP;
    }
}

#[inline(always)]
fn add_group<T: Real, S: Simd, const COUNT: usize>(
    simd: S,
    terms: &[(T, &[T])],
    covariance: &[T],
    slopes: &mut [T],
) {
    run_apart(
        simd,
        #[inline(always)]
        move || {
            let (length, zero) = (covariance.len(), Vector::zero(simd));
            let (mut shares, mut rows, slopes) =
                ([zero; COUNT], [covariance; COUNT], &mut slopes[..length]);
            for i in 0..COUNT {
                let (share, row) = terms[i];
                (shares[i], rows[i]) = (Vector::splat(simd, share), &row[..length]);
            }
            for register in 0..length / Vector::<T, S>::LANES {
                let mut sum = shares[0] * Vector::load(simd, rows[0], register);
                for i in 1..COUNT {
                    sum = shares[i].mul_add(Vector::load(simd, rows[i], register), sum);
                }
                let b = Vector::load(simd, slopes, register);
                Vector::load(simd, covariance, register).mul_add(sum, b).store(slopes, register);
            }
        },
    );
}
