//! Stochastic quasi-Newton and online L-BFGS. They differ in where their curvature pairs come from.

use ksgd_kernels::{Level, Real, blas};

use super::descent::{Descent, Rule};
use super::lbfgs::{Curvature, FromAverages, FromSteps, Pairs};
use super::state::{State, Stepper};
use super::step_sizes::Measured;
use super::wrapper::gradient_method;
use super::{Schedule, StepOptions};
use crate::numeric::aligned::{Aligned, padded};
use crate::numeric::matrix::Matrix;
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

type Model<T, C> = Descent<T, QuasiNewton<T, C>>;

/// The stochastic quasi-Newton method of Byrd, Hansen, Nocedal and Singer.
///
/// Every ten mini-batches give a mean iterate. The change in that mean, times the Hessian of the
/// next six mini-batches, is a curvature pair.
#[derive(Clone, Debug)]
pub struct Sqn(ByPrecision<Model<f64, FromAverages<f64>>, Model<f32, FromAverages<f32>>>);

/// Online L-BFGS (Schraudolph, Yu and Günter).
///
/// Each step, with the change that it makes to the gradient of its own mini-batch, is a curvature pair.
#[derive(Clone, Debug)]
pub struct Olbfgs(ByPrecision<Model<f64, FromSteps>, Model<f32, FromSteps>>);

macro_rules! quasi_newton {
    ($($Wrapper:ident),*) => {$(
        impl $Wrapper {
            /// A model of `columns` features that has seen no rows.
            ///
            /// # Errors
            /// If an option is out of range, or the model would pass 2 GiB of rows or pairs.
            pub fn new(columns: usize, options: QuasiNewtonOptions) -> Result<Self> {
                Ok(Self(in_precision!(options.step.precision, Descent::new(
                    columns,
                    &options.step,
                    QuasiNewton::new(columns, options.memory, options.batch_size)?
                )?)))
            }
        }

        gradient_method!(
            $Wrapper, either_precision, $Wrapper, from_options);
    )*};
}
quasi_newton!(Sqn, Olbfgs);

/// The rows `Z` of a mini-batch.
#[derive(Clone, Debug)]
pub(super) struct MiniBatch<T: Real> {
    pub rows: Matrix<T>,
    /// How many of the first rows a file has left out. They are zeros, and do not count.
    pub missing: usize,
    /// `Z v` for the latest `v`.
    products: Vec<T>,
}

impl<T: Real> MiniBatch<T> {
    /// Returns the mean square of `Z v`.
    pub fn multiply(&mut self, level: Level, v: &[T]) -> f64 {
        self.rows.dots(level, v, &mut self.products);
        self.products.iter().map(|product| product.to_f64().powi(2)).sum::<f64>() / self.len()
    }

    fn len(&self) -> f64 {
        (self.rows.rows() - self.missing) as f64
    }

    /// Adds `factor` times the mean Hessian times the `v` last multiplied.
    pub fn add_hessian_product(&self, level: Level, factor: f64, out: &mut [T]) {
        let factor = T::from_f64(factor / self.len());
        self.rows.add_to(level, factor, &self.products, out);
    }
}

#[derive(Clone, Debug)]
pub(super) struct QuasiNewton<T: Real, C> {
    pub batch: MiniBatch<T>,
    pub filled: usize,
    pub steps: u64,
    /// Minus the mean gradient, as far as it is gathered; during a step, `H` times that.
    pub direction: Aligned<T>,
    pub pairs: Pairs<T>,
    pub curvature: C,
    /// Minus the mean gradient, during a step.
    descent: Aligned<T>,
}

impl<T: Element, C: Curvature<T>> QuasiNewton<T, C> {
    pub fn new(columns: usize, memory: usize, batch_size: usize) -> Result<Self> {
        for (name, count) in [("memory", memory), ("batch_size", batch_size)] {
            if !(1..=MOST_PAIRS_OR_ROWS).contains(&count) {
                let reason = format!("must be from 1 to {MOST_PAIRS_OR_ROWS}, not {count}");
                return Err(Error::option(name, reason));
            }
        }
        let rows = Matrix::limited(batch_size, columns)?;
        let mut rule = Self {
            batch: MiniBatch { rows, missing: 0, products: Vec::new() },
            filled: 0,
            steps: 0,
            direction: Aligned::zeros(padded::<T>(columns))?,
            pairs: Pairs::new(memory, columns)?,
            curvature: C::new(columns)?,
            descent: Aligned::default(),
        };
        rule.make_scratch().map(|()| rule)
    }

    fn make_scratch(&mut self) -> Result<()> {
        self.batch.products = vec![T::ZERO; self.batch.rows.rows()];
        self.descent = Aligned::zeros(self.direction.len())?;
        Ok(())
    }

    fn finish_batch(&mut self, state: &mut State<T>) {
        let (level, step_sizes) = (state.level, &state.step_sizes);
        self.descent.copy_from_slice(&self.direction);
        // A mini-batch already pools neighbouring rows, so their order damps no step here.
        let initial = C::initial_scale(&self.pairs)
            .unwrap_or(step_sizes.safe_step(1.0 / step_sizes.damping, 0.0));
        self.pairs.apply(level, initial, &mut self.direction);
        let curvature = (C::NEEDS_PRODUCTS || step_sizes.eta.is_none())
            .then(|| self.batch.multiply(level, &self.direction));
        let step = step_sizes.schedule.after(self.steps)
            * step_sizes.eta.unwrap_or_else(|| {
                // slope / curvature would minimise the mini-batch's loss along the direction.
                let slope = blas::dot(level, &self.descent, &self.direction).to_f64();
                curvature.map_or(1.0, |curvature| (slope / curvature).clamp(0.0, 1.0))
            });
        blas::scale(level, T::from_f64(step), &mut self.direction);
        // Only a fit that the watchdog is about to stop, or a zero gradient, fails this.
        if is_safe::<T>(blas::dot(level, &self.direction, &self.direction).to_f64()) {
            self.curvature.observe(state, &mut self.batch, &self.direction, step, &mut self.pairs);
            blas::axpy(level, T::ONE, &self.direction, &mut state.iterate);
        }
        self.direction.fill(T::ZERO);
        (self.filled, self.batch.missing, self.steps) = (0, 0, self.steps + 1);
    }
}

impl<T: Element, C: Curvature<T>> Stepper<T> for QuasiNewton<T, C> {
    fn step(&mut self, state: &mut State<T>, x: &[T], scale: f64, row: Measured) -> f64 {
        let size = self.batch.rows.rows();
        let z = self.batch.rows.row_mut(self.filled);
        state.standardise_into(x, scale, z);
        blas::axpy(state.level, T::from_f64(row.residual() / size as f64), z, &mut self.direction);
        self.filled += 1;
        if self.filled == size {
            self.finish_batch(state);
        }
        0.0
    }
}

impl<T: Element, C: Curvature<T>> Rule<T> for QuasiNewton<T, C> {
    const METHOD: Method = C::METHOD;
    const SCHEDULE: Schedule = SCHEDULE;

    fn reset(&mut self) {
        (self.filled, self.batch.missing, self.steps) = (0, 0, 0);
        self.batch.rows.clear();
        self.direction.fill(T::ZERO);
        self.pairs.reset();
        self.curvature.reset();
    }

    fn widened(&self, wider: usize) -> Result<Self> {
        let rows = self.batch.rows.enlarged(self.batch.rows.rows(), wider)?;
        let mut rule = Self {
            batch: MiniBatch { rows, missing: self.batch.missing, products: Vec::new() },
            direction: self.direction.widened(1, self.direction.len(), padded::<T>(wider))?,
            pairs: self.pairs.widened(wider)?,
            curvature: self.curvature.widened(wider)?,
            descent: Aligned::default(),
            ..*self
        };
        rule.make_scratch().map(|()| rule)
    }
}
