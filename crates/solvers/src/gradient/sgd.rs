//! Stochastic gradient descent on dense rows.

use ksgd_kernels::descent::{self, Pending, Sums};
use ksgd_kernels::{Simd, WithSimd};

use super::descent::{Descent, Rule, gradient_method, in_precision};
use super::frame::{Frame, Stepper};
use super::pace::Measured;
use super::{Schedule, StepOptions};
use crate::precision::{ByPrecision, either_precision};
use crate::{Batch, Element, Method, Options, Result};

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
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct Sgd(ByPrecision<Descent<f64, Plain>, Descent<f32, Plain>>);

impl Sgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or the memory cannot be had.
    pub fn new(columns: usize, options: SgdOptions) -> Result<Self> {
        Ok(Self(in_precision!(options.precision, Descent::new(columns, &options, Plain)?)))
    }
}

gradient_method!(Sgd, either_precision, Sgd, from_options, ["precision"]);

pub(super) fn from_options(options: &Options) -> SgdOptions {
    StepOptions::from_options(options, SCHEDULE)
}

/// SGD keeps nothing beyond the frame.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Plain;

impl<T: Element> Stepper<T> for Plain {
    #[inline(always)]
    fn step(&mut self, frame: &mut Frame<T>, _: &[T], _: f64, row: Measured) -> f64 {
        frame.pace.gradient_step(SHARE, row.norm) * row.residual()
    }
}

impl<T: Element> Rule<T> for Plain {
    const METHOD: Method = Method::Sgd;
    const SCHEDULE: Schedule = SCHEDULE;

    fn learn(
        &mut self,
        frame: &mut Frame<T>,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        frame.level.run(WholeBatch { frame, batch, predictions })
    }

    fn reset(&mut self) {}

    fn widened(&self, _: usize) -> Result<Self> {
        Ok(Self)
    }

    fn restore(&mut self, _: usize) -> bool {
        true
    }
}

/// Dispatches on the level once for a batch: a narrow row costs little more than a call.
struct WholeBatch<'a, T: Element> {
    frame: &'a mut Frame<T>,
    batch: Batch<'a>,
    predictions: Option<&'a mut [f64]>,
}

impl<T: Element> WithSimd for WholeBatch<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        self.frame.learn(&mut Inlined(simd), self.batch, self.predictions)
    }
}

struct Inlined<S>(S);

impl<T: Element, S: Simd> Stepper<T> for Inlined<S> {
    #[inline(always)]
    fn sweep(&self, frame: &mut Frame<T>, old: &[T], pending: Pending<T>, x: &[T]) -> Sums<T> {
        descent::sweep_with(self.0, frame.columns(), old, pending, x)
    }

    #[inline(always)]
    fn step(&mut self, frame: &mut Frame<T>, x: &[T], scale: f64, row: Measured) -> f64 {
        Plain.step(frame, x, scale, row)
    }
}
