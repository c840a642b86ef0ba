//! Full-matrix AdaGrad and its low-rank forms, from Krummenacher, McWilliams, Kilcher, Buhmann and
//! Meinshausen, "Scalable Adaptive Stochastic Optimization Using Random Projections".

use ksgd_kernels::{Real, blas};

use super::descent::{Descent, Rule};
use super::preconditioners::{Preconditioner, Projected, Sketched, Whole};
use super::state::{State, Stepper};
use super::step_sizes::Measured;
use super::wrapper::{gradient_method, in_double};
use super::{Schedule, StepOptions, adagrad, sgd};
use crate::numeric::aligned::{Aligned, padded};
use crate::{Error, Method, Options, Precision, Result};

/// Times a gradient that has passed the checks, this stays finite.
const LARGEST_CORRECTION: f64 = 1e100;

/// The options of [`AdaLr`], [`RadaGrad`] and [`RadaVr`](crate::RadaVr).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LowRankOptions {
    /// The shared options. The precision must be double.
    pub step: StepOptions,
    /// How many directions to keep (τ); no more than there are columns.
    pub memory: usize,
    /// The size of the plain gradient step outside those directions. `None` scales it to the data.
    /// As published, it is 0 for ADA-LR and `eta` for the others.
    pub correction: Option<f64>,
    /// The seed of the projection.
    pub seed: u64,
}

impl Default for LowRankOptions {
    fn default() -> Self {
        Self { step: StepOptions::default(), memory: 10, correction: None, seed: 0 }
    }
}

pub(super) fn from_options(options: &Options) -> Result<LowRankOptions> {
    let default = LowRankOptions::default();
    Ok(LowRankOptions {
        step: adagrad::from_options(options)?,
        memory: options.memory.unwrap_or(default.memory),
        correction: options.correction,
        seed: options.seed.unwrap_or(default.seed),
    })
}

/// ADA-FULL: `b −= eta · G^−½ g`, where `G = Σ g g'`. A row costs O(p³), for at most 1,024 columns.
#[derive(Clone, Debug)]
pub struct AdaFull(Descent<f64, Adaptive<Whole>>);

impl AdaFull {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or there are too many columns.
    pub fn new(columns: usize, options: StepOptions) -> Result<Self> {
        Adaptive::start(columns, &options, Some(0.0), Whole::default().widened(columns)?).map(Self)
    }
}

gradient_method!(AdaFull, in_double, AdaFull, adagrad::from_options);

/// ADA-LR: [`AdaFull`] with a randomised rank-τ decomposition of `G`. A row costs O(τ p²), for at
/// most 4,096 columns.
#[derive(Clone, Debug)]
pub struct AdaLr(Descent<f64, Adaptive<Projected>>);

impl AdaLr {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or there are too many columns.
    pub fn new(columns: usize, options: LowRankOptions) -> Result<Self> {
        let preconditioner = Projected::new(columns, options.memory, options.seed)?;
        Adaptive::start(columns, &options.step, options.correction, preconditioner).map(Self)
    }
}

gradient_method!(AdaLr, in_double, AdaLr, from_options);

/// RadaGrad: AdaGrad on a random projection of `G`, which is never formed. A row costs
/// O(τ p + τ³), and the memory is O(τ p).
///
/// ```
/// use ksgd::{LowRankOptions, RadaGrad, Solver};
///
/// let mut model = RadaGrad::new(2, LowRankOptions::default())?;
/// for [a, b] in (0..2000).map(|i| [i % 7, i % 5].map(f64::from)) {
///     model.learn(&[a, b], 1.0 + 2.0 * a - 3.0 * b)?;
/// }
/// assert!((model.predict(&[4.0, 1.0])? - 6.0).abs() < 1e-3);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RadaGrad(pub(super) Descent<f64, Adaptive<Sketched>>);

impl RadaGrad {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range, or the sketch would pass 2 GiB.
    pub fn new(columns: usize, options: LowRankOptions) -> Result<Self> {
        let preconditioner = Sketched::new(columns, options.memory, options.seed)?;
        Adaptive::start(columns, &options.step, options.correction, preconditioner).map(Self)
    }
}

gradient_method!(RadaGrad, in_double, RadaGrad, from_options);

/// The step under a [`Preconditioner`].
#[derive(Clone, Debug)]
pub(super) struct Adaptive<M> {
    pub preconditioner: M,
    pub correction: Option<f64>,
    /// The two parts of the latest direction.
    pub adapted: Aligned<f64>,
    pub rest: Aligned<f64>,
}

impl<M: Preconditioner> Adaptive<M> {
    fn start(
        columns: usize,
        options: &StepOptions,
        correction: Option<f64>,
        preconditioner: M,
    ) -> Result<Descent<f64, Self>> {
        if options.precision != Precision::F64 {
            return Err(Error::Unsupported { method: M::METHOD.name(), what: "single precision" });
        }
        Descent::new(columns, options, Self::new(columns, correction, preconditioner)?)
    }

    pub fn new(columns: usize, correction: Option<f64>, preconditioner: M) -> Result<Self> {
        if let Some(step) = correction.filter(|step| !(0.0..=LARGEST_CORRECTION).contains(step)) {
            return Err(Error::option(
                "correction",
                format!("must be from 0 to 1e100, not {step}"),
            ));
        }
        let part = || Aligned::zeros(padded::<f64>(columns));
        Ok(Self { preconditioner, correction, adapted: part()?, rest: part()? })
    }

    /// Splits the direction of descent in `state.z`, unless it is too small to square.
    pub fn split(&mut self, state: &State<f64>) -> bool {
        let worthwhile = blas::dot(state.level, &state.z, &state.z) > f64::TINY;
        if worthwhile {
            self.preconditioner.split(state.level, &state.z, &mut self.adapted, &mut self.rest);
            state.scales.mask_constant(&mut self.adapted);
            state.scales.mask_constant(&mut self.rest);
        }
        worthwhile
    }
}

impl<M: Preconditioner> Stepper<f64> for Adaptive<M> {
    fn step(&mut self, state: &mut State<f64>, x: &[f64], scale: f64, row: Measured) -> f64 {
        let (level, step_sizes, residual) = (state.level, state.step_sizes, row.residual());
        state.standardise(x, scale * residual);
        if self.split(state) {
            let reach = blas::dot(level, &state.z, &self.adapted) / residual / residual;
            let correction = match self.correction {
                Some(step) => step * step_sizes.decay(),
                None => step_sizes
                    .safe_step(sgd::SHARE * sgd::SCHEDULE.after(step_sizes.rows - 1), row.norm),
            };
            blas::axpy(
                level,
                step_sizes.adaptive_step(adagrad::SHARE, reach),
                &self.adapted,
                &mut state.iterate,
            );
            blas::axpy(level, correction, &self.rest, &mut state.iterate);
        }
        0.0
    }
}

impl<M: Preconditioner> Rule<f64> for Adaptive<M> {
    const METHOD: Method = M::METHOD;
    const SCHEDULE: Schedule = Schedule::CONSTANT;
    const SUMS_GRADIENTS: bool = true;

    fn reset(&mut self) {
        self.preconditioner.reset();
    }

    fn widened(&self, wider: usize) -> Result<Self> {
        Self::new(wider, self.correction, self.preconditioner.widened(wider)?)
    }
}
