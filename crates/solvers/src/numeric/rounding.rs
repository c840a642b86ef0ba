//! When a column varies only by rounding, as one that holds 0.3 and 0.1 + 0.2 does.
//!
//! A method that scales each column by its spread would give such a column a slope of 1e15, so it
//! must be treated as constant.

use ksgd_kernels::Real;

/// A deviation from the mean of up to this share of the value is rounding, in the precision `T`.
pub(crate) const fn rounding_level<T: Real>() -> f64 {
    16.0 * T::EPSILON
}

/// The sum of squared deviations that rounding explains, in rows of this total `weight` whose
/// values are near `value`.
#[inline(always)]
pub(crate) fn rounding_squares<T: Real>(value: f64, weight: f64) -> f64 {
    (rounding_level::<T>() * value).powi(2) * weight
}
