//! Stochastic gradient descent on dense rows.

use ksgd_kernels::descent::Sweeper;
use ksgd_kernels::{Simd, WithSimd};

use super::descent::{Descent, Rule};
use super::frame::{Cursor, Frame, Stepper, measured, pending};
use super::pace::{Measured, Pace};
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::precision::{ByPrecision, either_precision, in_precision};
use crate::rows::is_safe;
use crate::{Element, Method, Options, Result};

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

pub(super) fn from_options(options: &Options) -> Result<SgdOptions> {
    StepOptions::from_options(options, SCHEDULE)
}

/// SGD keeps nothing beyond the frame.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Plain;

#[inline(always)]
fn step(pace: &Pace, row: Measured) -> f64 {
    pace.gradient_step(SHARE, row.norm) * row.residual()
}

impl<T: Element> Stepper<T> for Plain {
    fn step(&mut self, frame: &mut Frame<T>, _: &[T], _: f64, row: Measured) -> f64 {
        step(&frame.pace, row)
    }

    fn run_ahead(&self, frame: &mut Frame<T>, cursor: &mut Cursor<'_, '_, T>) {
        if cursor.batch.weights.is_none() {
            frame.level.run(OrdinaryRows { frame, cursor });
        }
    }
}

impl<T: Element> Rule<T> for Plain {
    const METHOD: Method = Method::Sgd;
    const SCHEDULE: Schedule = SCHEDULE;

    fn reset(&mut self) {}

    fn widened(&self, _: usize) -> Result<Self> {
        Ok(Self)
    }

    fn restore(&mut self, _: usize) -> bool {
        true
    }
}

/// Learns rows until one needs the frame's attention. A narrow row costs less than setting up a
/// sweep does, so this sets up once.
struct OrdinaryRows<'f, 'a, 'b, T: Element> {
    frame: &'f mut Frame<T>,
    cursor: &'f mut Cursor<'a, 'b, T>,
}

impl<T: Element> WithSimd for OrdinaryRows<'_, '_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (p, stretch) = (self.frame.centre.columns, self.frame.scales.stretch);
        let (columns, totals, pace) = self.frame.parts();
        let (mut at, mut own_pace) =
            (Cursor { predictions: self.cursor.predictions.take(), ..*self.cursor }, *pace);
        Sweeper::with(
            simd,
            columns,
            p,
            #[inline(always)]
            |mut sweeper| {
                while let Some(&y) = at.batch.targets.get(at.index)
                    && let (Some(previous), Some(x)) = (at.previous, at.batch.rows.borrow(at.index))
                {
                    let sums = sweeper.sweep(previous, std::mem::take(&mut at.pending), x);
                    let increment = totals.increment(1.0);
                    let row = measured(sums, totals.target_deviation(0, y), increment.scale);
                    let is_ordinary = is_safe::<T>(y * y) && stretch.suits(row.norm, own_pace.rows);
                    if !(is_ordinary && own_pace.admits::<T>(row)) {
                        break;
                    }
                    let prediction = totals.target_mean(0) + sums.average_dot.to_f64();
                    own_pace.count(row);
                    totals.accept(&[y], increment);
                    at.advance(
                        prediction,
                        Some(x),
                        pending(step(&own_pace, row), increment, &own_pace),
                    );
                }
            },
        );
        (*self.cursor, *pace) = (at, own_pace);
    }
}
