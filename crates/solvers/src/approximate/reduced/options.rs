//! The options of reduced k-SGD.

use ksgd_kernels::Level;

use crate::approximate::settings::Settings;
use crate::{Error, Options, Precision, Prior, Result};

const MOST_MEMORY: usize = 1024;
const SCALARS: std::ops::RangeInclusive<f64> = 1e-15..=1e30;

/// How [`ReducedKsgd`](super::ReducedKsgd) computes its step. The two agree to rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReducedKernel {
    /// One sweep over the columns for each row.
    #[default]
    Fused,
    /// The two-loop product of the paper's equation (3): slower, with `memory + 1` more vectors.
    TwoLoop,
}

/// The options of [`ReducedKsgd`](super::ReducedKsgd).
///
/// By default there is an intercept and a scaled prior, so that predictions do not depend on the
/// columns' units or offsets. [`paper`](Self::paper) gives the published algorithm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReducedOptions {
    /// How many of the latest rows are kept whole: the paper's `m`, at most 1,024. Default 1.
    pub memory: usize,
    /// The noise variance, against which the prior is weighed. Default 1.
    pub gamma: f64,
    /// The step size. Default 1, which never overshoots a row; above 2 the fit can diverge.
    pub eta: f64,
    /// The prior.
    pub prior: Prior,
    /// Whether to fit an intercept.
    pub fit_intercept: bool,
    /// What each row multiplies the weights of the earlier ones by. Default 1. The prior stays.
    pub forgetting: f64,
    /// How many targets a row has. Default 1.
    pub targets: usize,
    /// The type of the state.
    pub precision: Precision,
    /// How the step is computed.
    pub kernel: ReducedKernel,
    /// How many threads to use at most; 0 is one for each core. Default 1. Learning uses them above
    /// 65,536 columns. The result is the same for any number.
    pub threads: usize,
    /// The instruction set. A loaded model uses the widest.
    pub level: Level,
}

impl Default for ReducedOptions {
    fn default() -> Self {
        Self {
            memory: 1,
            gamma: 1.0,
            eta: 1.0,
            prior: Prior::Scaled,
            fit_intercept: true,
            forgetting: 1.0,
            targets: 1,
            precision: Precision::F64,
            kernel: ReducedKernel::Fused,
            threads: 1,
            level: Level::detect(),
        }
    }
}

/// Builds either of [`ReducedOptions`] and [`Settings`] from the fields that the other shares.
macro_rules! from_shared_fields {
    ($from:expr => $To:ident { $($rest:tt)* }) => {{
        let from = $from;
        $To {
            memory: from.memory,
            gamma: from.gamma,
            eta: from.eta,
            prior: from.prior,
            fit_intercept: from.fit_intercept,
            forgetting: from.forgetting,
            targets: from.targets,
            precision: from.precision,
            $($rest)*
        }
    }};
}

impl From<Settings> for ReducedOptions {
    fn from(settings: Settings) -> Self {
        from_shared_fields!(settings => ReducedOptions { ..Self::default() })
    }
}

impl ReducedOptions {
    /// Wang and Patel's Algorithm 2 on the raw rows: the identity prior and no intercept.
    pub fn paper(memory: usize) -> Self {
        Self { memory, prior: Prior::Identity, fit_intercept: false, ..Self::default() }
    }

    /// The defaults for sparse rows. They store no row, since rows that share few columns tell
    /// little about each other.
    pub fn sparse() -> Self {
        Self { memory: 0, ..Self::default() }
    }

    pub(crate) fn from_options(targets: usize, options: &Options) -> Result<Self> {
        let defaults = Self::default();
        Ok(Self {
            memory: options.memory.unwrap_or(defaults.memory),
            gamma: options.gamma.unwrap_or(defaults.gamma),
            eta: options.eta.unwrap_or(defaults.eta),
            prior: options.prior.unwrap_or(defaults.prior),
            fit_intercept: options.fit_intercept,
            forgetting: options.forgetting_factor()?,
            targets,
            precision: options.precision.unwrap_or(defaults.precision),
            threads: options.threads,
            ..defaults
        })
    }

    pub(crate) fn settings(&self, columns: usize) -> Settings {
        from_shared_fields!(self => Settings { columns, alpha: 0.0 })
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.memory > MOST_MEMORY {
            let reason = format!("must be at most {MOST_MEMORY}, not {}", self.memory);
            return Err(Error::option("memory", reason));
        }
        for (name, value) in [("gamma", self.gamma), ("eta", self.eta)] {
            if !SCALARS.contains(&value) {
                return Err(Error::option(
                    name,
                    format!("must be from 1e-15 to 1e30, not {value:?}"),
                ));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn is_scaled(&self) -> bool {
        self.prior == Prior::Scaled
    }

    /// The multiple of its square that a row adds to the diagonal as it leaves the window.
    pub(super) fn fold(&self) -> f64 {
        // Counting 0.3 of the old rows acts like eta = 3.3 in the long run, yet cannot overshoot.
        let share = if self.is_scaled() { 0.3 } else { 1.0 };
        share / self.gamma * self.forgetting.powi(self.memory as i32 + 1)
    }
}
