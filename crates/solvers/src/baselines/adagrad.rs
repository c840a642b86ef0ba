//! Diagonal AdaGrad on dense rows.

use super::descent::Descent;
use super::first_order::FirstOrder;
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::numeric::precision::{ByPrecision, either_precision, in_precision};
use crate::{Options, Result};

/// The default step, in the units of [`StepSizes::adaptive_step`](super::step_sizes::StepSizes::adaptive_step).
pub(super) const SHARE: f64 = 0.5;

/// Diagonal AdaGrad (Duchi, Hazan and Singer): `b −= eta · g / √(Σ g²)`, column by column.
///
/// ```
/// use ksgd::{AdaGrad, Solver, StepOptions};
///
/// let mut model = AdaGrad::new(1, StepOptions::default())?;
/// for x in (0..500).map(|i| f64::from(i % 7)) {
///     model.learn(&[x], 1.0 + 2.0 * x)?;
/// }
/// assert!((model.predict(&[10.0])? - 21.0).abs() < 1e-6);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AdaGrad(ByPrecision<Descent<f64, FirstOrder<true>>, Descent<f32, FirstOrder<true>>>);

impl AdaGrad {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or the memory cannot be had.
    pub fn new(columns: usize, options: StepOptions) -> Result<Self> {
        let precision = options.precision;
        Ok(Self(in_precision!(precision, Descent::new(columns, &options, FirstOrder)?)))
    }
}

gradient_method!(AdaGrad, either_precision, AdaGrad, from_options);

pub(super) fn from_options(options: &Options) -> Result<StepOptions> {
    StepOptions::from_options(options, Schedule::CONSTANT)
}
