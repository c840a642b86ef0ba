//! Stochastic gradient descent on dense rows.

use super::descent::Descent;
use super::first_order::FirstOrder;
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::numeric::precision::{ByPrecision, either_precision, in_precision};
use crate::{Options, Result};

/// The default first step, over the mean of `|x|²`.
pub(super) const SHARE: f64 = 0.5;
pub(super) const SCHEDULE: Schedule = Schedule { power: 0.5, delay: 100.0 };

/// The options of [`Sgd`]: it has only those that all gradient methods share.
pub type SgdOptions = StepOptions;

/// Stochastic gradient descent: `b += step · (y − x'b) · x`.
///
/// A row costs one pass over the columns, and the bits do not depend on how rows are batched.
///
/// ```
/// use ksgd::{Sgd, SgdOptions, Solver};
///
/// let mut model = Sgd::new(1, SgdOptions::default())?;
/// for x in (0..500).map(|i| f64::from(i % 7)) {
///     model.learn(&[x], 1.0 + 2.0 * x)?;
/// }
/// assert!((model.predict(&[10.0])? - 21.0).abs() < 1e-6);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sgd(ByPrecision<Descent<f64, FirstOrder<false>>, Descent<f32, FirstOrder<false>>>);

impl Sgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or the memory cannot be had.
    pub fn new(columns: usize, options: SgdOptions) -> Result<Self> {
        Ok(Self(in_precision!(options.precision, Descent::new(columns, &options, FirstOrder)?)))
    }
}

gradient_method!(Sgd, either_precision, Sgd, from_options);

pub(super) fn from_options(options: &Options) -> Result<SgdOptions> {
    StepOptions::from_options(options, SCHEDULE)
}
