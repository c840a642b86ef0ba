//! Stochastic quasi-Newton and online L-BFGS. They differ in where their curvature pairs come from.

use ksgd_kernels::{Level, Real, blas};

use super::descent::{Descent, Rule};
use super::frame::{Frame, Stepper};
use super::lbfgs::{Curvature, FromAverages, FromSteps, Pairs};
use super::pace::Measured;
use super::stack::Stack;
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::numeric::aligned::{Aligned, padded};
use crate::numeric::precision::{ByPrecision, either_precision, in_precision};
use crate::rows::is_safe;
use crate::{Element, Error, Method, Options, Result};

const SCHEDULE: Schedule = Schedule { power: 1.0, delay: 20.0 };
const MOST_PAIRS_OR_ROWS: usize = 1 << 16;

/// The options of [`Sqn`] and [`Olbfgs`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuasiNewtonOptions {
    /// The shared options. The schedule counts mini-batches.
    pub step: StepOptions,
    /// How many curvature pairs to keep.
    pub memory: usize,
    /// How many rows go into each step. They wait in the model until there are that many.
    pub batch_size: usize,
}

impl Default for QuasiNewtonOptions {
    fn default() -> Self {
        Self { step: StepOptions::default(), memory: 10, batch_size: 20 }
    }
}

fn from_options(options: &Options) -> Result<QuasiNewtonOptions> {
    let default = QuasiNewtonOptions::default();
    Ok(QuasiNewtonOptions {
        step: StepOptions::from_options(options, SCHEDULE)?,
        memory: options.memory.unwrap_or(default.memory),
        batch_size: options.batch_size.unwrap_or(default.batch_size),
    })
}

type State<T, C> = Descent<T, QuasiNewton<T, C>>;

/// The stochastic quasi-Newton method of Byrd, Hansen, Nocedal and Singer.
///
/// Every ten mini-batches give a mean iterate. The change in that mean, times the Hessian of the
/// next six mini-batches, is a curvature pair.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct Sqn(ByPrecision<State<f64, FromAverages<f64>>, State<f32, FromAverages<f32>>>);

/// Online L-BFGS (Schraudolph, Yu and Günter).
///
/// Each step, with the change that it makes to the gradient of its own mini-batch, is a curvature pair.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct Olbfgs(ByPrecision<State<f64, FromSteps>, State<f32, FromSteps>>);

macro_rules! quasi_newton {
    ($($Wrapper:ident),*) => {$(
        impl $Wrapper {
            /// A model of `columns` features that has seen no rows.
            ///
            /// # Errors
            /// If an option is out of range, or the model would pass 2 GiB of rows or pairs.
            pub fn new(columns: usize, options: QuasiNewtonOptions) -> Result<Self> {
                Ok(Self(in_precision!(options.step.precision, state(columns, &options)?)))
            }
        }

        gradient_method!(
            $Wrapper, either_precision, $Wrapper, from_options);
    )*};
}
quasi_newton!(Sqn, Olbfgs);

fn state<T: Element, C: Curvature<T>>(
    columns: usize,
    options: &QuasiNewtonOptions,
) -> Result<State<T, C>> {
    for (name, count) in [("memory", options.memory), ("batch_size", options.batch_size)] {
        if !(1..=MOST_PAIRS_OR_ROWS).contains(&count) {
            let reason = format!("must be from 1 to {MOST_PAIRS_OR_ROWS}, not {count}");
            return Err(Error::option(name, reason));
        }
    }
    let mut rule = QuasiNewton {
        batch: MiniBatch { rows: Stack::zeros(options.batch_size, columns)?, products: Vec::new() },
        filled: 0,
        steps: 0,
        direction: Aligned::zeros(padded::<T>(columns))?,
        pairs: Pairs::new(options.memory, columns)?,
        curvature: C::new(columns)?,
        descent: Aligned::default(),
    };
    rule.make_scratch()?;
    Descent::new(columns, &options.step, rule)
}

/// The rows `Z` of a mini-batch.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct MiniBatch<T: Real> {
    rows: Stack<T>,
    /// `Z v` for the latest `v`.
    #[cfg_attr(feature = "save", serde(skip))]
    products: Vec<T>,
}

impl<T: Real> MiniBatch<T> {
    /// Returns `|Z v|²`.
    pub fn multiply(&mut self, level: Level, v: &[T]) -> f64 {
        self.rows.dots(level, v, &mut self.products);
        self.products.iter().map(|product| product.to_f64().powi(2)).sum()
    }

    /// Adds `factor` times the mean Hessian times the `v` last multiplied.
    pub fn add_hessian_product(&self, level: Level, factor: f64, out: &mut [T]) {
        let factor = T::from_f64(factor / self.rows.count() as f64);
        self.rows.add_to(level, factor, &self.products, out);
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct QuasiNewton<T: Real, C> {
    batch: MiniBatch<T>,
    filled: usize,
    steps: u64,
    /// Minus the mean gradient, as far as it is gathered; during a step, `H` times that.
    direction: Aligned<T>,
    pairs: Pairs<T>,
    curvature: C,
    /// Minus the mean gradient, during a step.
    #[cfg_attr(feature = "save", serde(skip))]
    descent: Aligned<T>,
}

impl<T: Element, C: Curvature<T>> QuasiNewton<T, C> {
    fn make_scratch(&mut self) -> Result<()> {
        self.batch.products = vec![T::ZERO; self.batch.rows.count()];
        self.descent = Aligned::zeros(self.direction.len())?;
        Ok(())
    }

    fn finish_batch(&mut self, frame: &mut Frame<T>) {
        let (level, pace) = (frame.level, &frame.pace);
        self.descent.copy_from_slice(&self.direction);
        // A mini-batch already pools neighbouring rows, so their order damps no step here.
        let initial =
            C::initial_scale(&self.pairs).unwrap_or(pace.safe_step(1.0 / pace.damping, 0.0));
        self.pairs.apply(level, initial, &mut self.direction);
        let bend = (C::NEEDS_PRODUCTS || pace.eta.is_none())
            .then(|| self.batch.multiply(level, &self.direction) / self.filled as f64);
        let step = pace.schedule.after(self.steps)
            * pace.eta.unwrap_or_else(|| {
                // slope / bend would minimise the mini-batch's loss along the direction.
                let slope = blas::dot(level, &self.descent, &self.direction).to_f64();
                bend.map_or(1.0, |bend| (slope / bend).clamp(0.0, 1.0))
            });
        blas::scale(level, T::from_f64(step), &mut self.direction);
        // Only a fit that the watchdog is about to stop, or a zero gradient, fails this.
        if is_safe::<T>(blas::dot(level, &self.direction, &self.direction).to_f64()) {
            self.curvature.observe(frame, &mut self.batch, &self.direction, step, &mut self.pairs);
            blas::axpy(level, T::ONE, &self.direction, &mut frame.iterate);
        }
        self.direction.fill(T::ZERO);
        (self.filled, self.steps) = (0, self.steps + 1);
    }
}

impl<T: Element, C: Curvature<T>> Stepper<T> for QuasiNewton<T, C> {
    fn step(&mut self, frame: &mut Frame<T>, x: &[T], scale: f64, row: Measured) -> f64 {
        let size = self.batch.rows.count();
        let z = self.batch.rows.get_mut(self.filled);
        frame.standardise_into(x, scale, z);
        blas::axpy(frame.level, T::from_f64(row.residual() / size as f64), z, &mut self.direction);
        self.filled += 1;
        if self.filled == size {
            self.finish_batch(frame);
        }
        0.0
    }
}

impl<T: Element, C: Curvature<T>> Rule<T> for QuasiNewton<T, C> {
    const METHOD: Method = C::METHOD;
    const SCHEDULE: Schedule = SCHEDULE;

    fn reset(&mut self) {
        (self.filled, self.steps) = (0, 0);
        self.batch.rows.clear();
        self.direction.fill(T::ZERO);
        self.pairs.reset();
        self.curvature.reset();
    }

    fn widened(&self, wider: usize) -> Result<Self> {
        let rows = self.batch.rows.enlarged(self.batch.rows.count(), wider)?;
        let mut rule = Self {
            batch: MiniBatch { rows, products: Vec::new() },
            direction: self.direction.widened(1, self.direction.len(), padded::<T>(wider))?,
            pairs: self.pairs.widened(wider)?,
            curvature: self.curvature.widened(wider)?,
            descent: Aligned::default(),
            ..*self
        };
        rule.make_scratch().map(|()| rule)
    }

    fn restore(&mut self, columns: usize) -> bool {
        let size = self.batch.rows.count();
        (self.filled < size && size <= MOST_PAIRS_OR_ROWS)
            && self.batch.rows.has_shape(size, columns)
            && self.direction.len() == padded::<T>(columns)
            && self.pairs.restore(columns)
            && self.curvature.is_consistent(columns)
            && self.make_scratch().is_ok()
    }
}
