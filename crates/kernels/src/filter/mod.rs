//! Exact recursive least squares for a few columns, with no heap.
//!
//! The weighted sums of products about the means are kept as `U'E⁻¹U`, with `U` unit upper
//! triangular and `E` diagonal, and a row enters by Gentleman's square-root-free Givens rotations:
//!
//! ```text
//! U'z = x − mean         tᵢ = tᵢ₋₁ + eᵢzᵢ²        cᵢ = tᵢ₋₁ / tᵢ        sᵢ = eᵢzᵢ / tᵢ
//! eᵢ ← cᵢeᵢ              uᵢₖ ← cᵢuᵢₖ + sᵢxₖ       xₖ ← xₖ − zᵢuᵢₖ  (with the old uᵢₖ)
//! ```
//!
//! No division waits for another, and the last `t` is the variance of the row's prediction error in
//! units of the noise's.

mod scales;
mod update;

use core::array::from_fn;
use core::fmt;

use self::update::update;
use crate::{Level, Real};

/// Recursive least squares on rows of `N` columns, in `f32` or `f64`.
///
/// After each row it holds the weighted least-squares fit of the rows so far. A row takes a fixed
/// O(N²) operations, and the filter is a plain value of about `N² + 8N` numbers.
///
/// Forgetting cannot wind it up. What is known about a column never fades below the rounding of
/// its values, and a change that is only rounding moves nothing. So a column that goes quiet keeps
/// its slope, for any number of rows. For a column that jitters while it rests, give the size of
/// the jitter to [`with_resolution`](Self::with_resolution).
///
/// ```
/// use ksgd_kernels::filter::Filter;
///
/// let mut filter = Filter::<f32, 2>::new().with_forgetting(0.99)?;
/// for i in 0..50 {
///     let x = [(i % 7) as f32, (i % 5) as f32];
///     filter.learn(&x, 1.0 + 2.0 * x[0] - 3.0 * x[1])?;
/// }
/// assert!((filter.predict(&[4.0, 1.0]) - 6.0).abs() < 1e-4);
/// # Ok::<(), ksgd_kernels::filter::FilterError>(())
/// ```
#[derive(Clone, Debug)]
#[repr(C, align(32))]
pub struct Filter<T, const N: usize> {
    /// `U` by rows. Whole registers are updated, so entries up to the diagonal are scratch.
    factor: [[T; N]; N],
    /// The target's column of `U`.
    projection: [T; N],
    /// `E`.
    variances: [T; N],
    /// The change in each column that is too small to tell from rounding.
    rounding: [T; N],
    /// The least that `rounding` can be.
    resolution: [T; N],
    /// How far a value can be from its mean before the scales must be renewed.
    reach: [T; N],
    /// The furthest that a value has been from its mean since they were renewed.
    peaks: [T; N],
    /// A mean is `origin + offset`, so that a large one does not swallow small steps.
    origins: [T; N],
    offsets: [T; N],
    target_origin: T,
    target_offset: T,
    /// One over the rows' total weight; 0 without an intercept.
    mean_variance: T,
    residual_squares: T,
    residual_rows: T,
    forgetting: T,
    inverse_forgetting: T,
    intercept: bool,
    /// The scales are renewed whenever `rows` has none of these bits.
    renewal_mask: u64,
    rows: u64,
    level: Level,
}

/// Why a [`Filter`] refused a call. It is then as it was before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilterError {
    /// The forgetting factor is not above 0 and at most 1.
    Forgetting,
    /// The resolution of this column, counted from 0, is negative, not finite or too large.
    Resolution(usize),
    /// The value in this column, counted from 0, is not finite or is too large.
    Value(usize),
    /// The target is not finite or is too large.
    Target,
    /// The weight is negative, not finite or too large.
    Weight,
    /// The row is so far from the earlier ones that its prediction or variance overflows.
    Overflow,
}

impl fmt::Display for FilterError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RANGE: &str = "must be finite and below 1e145 (1e15 in f32) in size";
        match self {
            Self::Forgetting => write!(formatter, "forgetting must be above 0 and at most 1"),
            Self::Resolution(column) => {
                write!(formatter, "resolution {} {RANGE}, and not negative", column + 1)
            }
            Self::Value(column) => write!(formatter, "column {} {RANGE}", column + 1),
            Self::Target => write!(formatter, "the target {RANGE}"),
            Self::Weight => write!(formatter, "the weight {RANGE}, and not negative"),
            Self::Overflow => {
                write!(formatter, "the row's prediction overflows; rescale the columns")
            }
        }
    }
}

impl core::error::Error for FilterError {}

/// A prediction with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast<T> {
    /// The prediction.
    pub value: T,
    /// The variance of the prediction as an estimate of the target's mean. It is infinite until the
    /// noise can be estimated, and huge for a row unlike any so far.
    pub variance: T,
    /// The variance of the noise in a row of weight 1. Add it to `variance` for a new target's.
    pub noise: T,
}

impl<T: Real, const N: usize> Default for Filter<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real, const N: usize> Filter<T, N> {
    /// A filter with an intercept, which forgets nothing.
    pub fn new() -> Self {
        Self {
            factor: from_fn(|i| from_fn(|k| if i == k { T::ONE } else { T::ZERO })),
            projection: [T::ZERO; N],
            variances: [T::from_f64(T::HUGE); N],
            rounding: [T::ZERO; N],
            resolution: [T::from_f64(T::ROOT_TINY); N],
            reach: [T::ZERO; N],
            peaks: [T::ZERO; N],
            origins: [T::ZERO; N],
            offsets: [T::ZERO; N],
            target_origin: T::ZERO,
            target_offset: T::ZERO,
            mean_variance: T::ZERO,
            residual_squares: T::ZERO,
            residual_rows: T::ZERO,
            forgetting: T::ONE,
            inverse_forgetting: T::ONE,
            intercept: true,
            renewal_mask: scales::renewal_mask(T::ONE),
            rows: 0,
            level: Level::detect(),
        }
    }

    /// An empty filter whose fit passes through the origin.
    pub fn without_intercept() -> Self {
        Self { intercept: false, ..Self::new() }
    }

    /// Makes each further row multiply the weights of the earlier ones by `factor`.
    ///
    /// # Errors
    /// Unless the factor is above 0 and at most 1.
    pub fn with_forgetting(self, factor: T) -> Result<Self, FilterError> {
        if !(factor.to_f64() > T::ROOT_TINY && factor <= T::ONE) {
            return Err(FilterError::Forgetting);
        }
        let renewal_mask = scales::renewal_mask(factor);
        Ok(Self { forgetting: factor, inverse_forgetting: T::ONE / factor, renewal_mask, ..self })
    }

    /// Takes a change of up to `resolution` in each column for none. Without it, forgetting leaves
    /// the slope of a resting column to be fitted to its sensor's jitter.
    ///
    /// # Errors
    /// If a size is negative, not finite or too large.
    pub fn with_resolution(self, resolution: [T; N]) -> Result<Self, FilterError> {
        if let Some(column) = resolution.iter().position(|&size| size < T::ZERO || !in_range(size))
        {
            return Err(FilterError::Resolution(column));
        }
        Ok(Self { resolution: resolution.map(|size| size + T::from_f64(T::ROOT_TINY)), ..self })
    }

    /// Pins the instruction set.
    #[must_use]
    pub fn with_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Learns a row, and returns its prediction from before it was learned.
    ///
    /// # Errors
    /// If a value is not finite or is too large. Nothing changes then.
    #[inline]
    pub fn learn(&mut self, row: &[T; N], target: T) -> Result<T, FilterError> {
        self.learn_with_noise(row, target, T::ONE)
    }

    /// [`learn`](Self::learn) with a weight, which is an inverse variance. A row of weight 0 is
    /// predicted, but neither learned nor counted.
    ///
    /// # Errors
    /// As `learn`, or if the weight is negative.
    #[inline]
    pub fn learn_weighted(&mut self, row: &[T; N], target: T, weight: T) -> Result<T, FilterError> {
        if !(weight >= T::ZERO && in_range(weight)) {
            return Err(FilterError::Weight);
        }
        if weight.to_f64() < T::TINY {
            return fault(row, target).map_or_else(|| Ok(self.predict(row)), Err);
        }
        self.learn_with_noise(row, target, T::ONE / weight)
    }

    #[inline]
    fn learn_with_noise(&mut self, row: &[T; N], target: T, noise: T) -> Result<T, FilterError> {
        if self.rows & self.renewal_mask == 0 {
            fault(row, target).map_or(Ok(()), Err)?;
            if self.rows == 0 || !self.reaches(row) {
                return self.learn_unusual(row, target, noise);
            }
            self.renew_scales(row);
        }
        let prediction = update(self.level, self, row, target, noise);
        if is_finite(prediction) { Ok(prediction) } else { self.learn_unusual(row, target, noise) }
    }

    /// Learns the first row, or one far from the earlier ones. That could overflow, so it is tried on a copy.
    #[cold]
    fn learn_unusual(&mut self, row: &[T; N], target: T, noise: T) -> Result<T, FilterError> {
        fault(row, target).map_or(Ok(()), Err)?;
        if self.rows == 0 && self.intercept {
            (self.origins, self.target_origin) = (*row, target);
            (self.mean_variance, self.rows) = (noise, 1);
            return Ok(T::ZERO);
        }
        let mut trial = self.clone();
        trial.renew_scales(row);
        let prediction = update(self.level, &mut trial, row, target, noise);
        let mut numbers = trial.factor.as_flattened().iter().chain(&trial.projection);
        if !(is_finite(prediction)
            && numbers.all(|&number| is_finite(number))
            && trial.variances.iter().all(|&variance| variance > T::ZERO))
        {
            return Err(FilterError::Overflow);
        }
        *self = trial;
        Ok(prediction)
    }

    /// The prediction for a row. It is not finite if the row is not.
    #[inline]
    pub fn predict(&self, row: &[T; N]) -> T {
        self.innovation(row).1
    }

    /// The prediction for a row, with its variance.
    pub fn forecast(&self, row: &[T; N]) -> Forecast<T> {
        let (parts, value) = self.innovation(row);
        if self.residual_rows == T::ZERO {
            let unknown = T::from_f64(f64::INFINITY);
            return Forecast { value, variance: unknown, noise: unknown };
        }
        let mut leverage = self.mean_variance;
        for (i, part) in parts.into_iter().enumerate() {
            if part.magnitude() > self.rounding[i] {
                leverage += part * self.variances[i] * part;
            }
        }
        let noise = self.residual_squares / self.residual_rows;
        Forecast { value, variance: noise * leverage, noise }
    }

    /// The slopes. Where the rows do not determine them, they are one of the best fits.
    pub fn slopes(&self) -> [T; N] {
        let mut slopes = self.projection;
        for i in (0..N).rev() {
            let later: T = (i + 1..N).map(|k| self.factor[i][k] * slopes[k]).sum();
            slopes[i] -= later;
        }
        slopes
    }

    /// The intercept, or 0 if there is none.
    pub fn intercept(&self) -> T {
        if self.intercept { self.predict(&[T::ZERO; N]) } else { T::ZERO }
    }

    /// How many rows have been learned.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Forgets every row. The settings stay.
    pub fn reset(&mut self) {
        let Self {
            forgetting, inverse_forgetting, renewal_mask, resolution, intercept, level, ..
        } = *self;
        *self = Self {
            forgetting,
            inverse_forgetting,
            renewal_mask,
            resolution,
            intercept,
            level,
            ..Self::new()
        };
    }

    #[inline(always)]
    fn deviation(&self, row: &[T; N], column: usize) -> T {
        (row[column] - self.origins[column]) - self.offsets[column]
    }

    /// `z`, and the prediction.
    #[inline]
    fn innovation(&self, row: &[T; N]) -> ([T; N], T) {
        let mut parts: [T; N] = from_fn(|k| self.deviation(row, k));
        let mut explained = self.target_offset;
        for i in 0..N {
            let part = parts[i];
            for (later, &entry) in parts.iter_mut().zip(&self.factor[i]).skip(i + 1) {
                *later -= part * entry;
            }
            explained += part * self.projection[i];
        }
        (parts, self.target_origin + explained)
    }
}

#[inline(always)]
fn in_range<T: Real>(value: T) -> bool {
    value.magnitude() < T::from_f64(1.0 / T::ROOT_TINY)
}

#[inline(always)]
fn is_finite<T: Real>(value: T) -> bool {
    value.magnitude() < T::from_f64(f64::INFINITY)
}

#[cold]
fn fault<T: Real>(row: &[T], target: T) -> Option<FilterError> {
    let column = row.iter().position(|&value| !in_range(value));
    column.map(FilterError::Value).or((!in_range(target)).then_some(FilterError::Target))
}
