//! Diagonal AdaGrad on dense rows.

use ksgd_kernels::{Real, blas, descent};

use super::descent::{Descent, Rule};
use super::frame::{Frame, Stepper};
use super::pace::Measured;
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::aligned::{Aligned, padded};
use crate::precision::{ByPrecision, either_precision, in_precision};
use crate::{Element, Method, Options, Result};

/// The default step, in the units of [`Pace::adaptive_step`](super::pace::Pace::adaptive_step).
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
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct AdaGrad(ByPrecision<Descent<f64, Diagonal<f64>>, Descent<f32, Diagonal<f32>>>);

impl AdaGrad {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or the memory cannot be had.
    pub fn new(columns: usize, options: StepOptions) -> Result<Self> {
        let precision = options.precision;
        Ok(Self(in_precision!(
            precision,
            Descent::new(columns, &options, Diagonal::new(columns)?)?
        )))
    }
}

gradient_method!(AdaGrad, either_precision, AdaGrad, from_options, ["precision"]);

pub(super) fn from_options(options: &Options) -> Result<StepOptions> {
    StepOptions::from_options(options, Schedule::CONSTANT)
}

/// Each column's sum of squared gradients, padded.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Diagonal<T: Real>(Aligned<T>);

impl<T: Real> Diagonal<T> {
    fn new(columns: usize) -> Result<Self> {
        Aligned::zeros(padded::<T>(columns)).map(Self)
    }
}

impl<T: Element> Stepper<T> for Diagonal<T> {
    fn step(&mut self, frame: &mut Frame<T>, x: &[T], scale: f64, row: Measured) -> f64 {
        frame.standardise(x, scale);
        let residual = T::from_f64(row.residual());
        let along = descent::adagrad_direction(frame.level, &mut frame.z, residual, &mut self.0);
        let step = frame.pace.adaptive_step(SHARE, along.to_f64() / row.residual());
        blas::axpy(frame.level, T::from_f64(step), &frame.z, &mut frame.iterate);
        0.0
    }
}

impl<T: Element> Rule<T> for Diagonal<T> {
    const METHOD: Method = Method::AdaGrad;
    const SCHEDULE: Schedule = Schedule::CONSTANT;

    fn reset(&mut self) {
        self.0.fill(T::ZERO);
    }

    fn widened(&self, wider: usize) -> Result<Self> {
        self.0.widened(1, self.0.len(), padded::<T>(wider)).map(Self)
    }

    fn restore(&mut self, columns: usize) -> bool {
        self.0.len() == padded::<T>(columns)
    }
}
