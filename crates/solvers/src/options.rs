//! The options that Rust, the program and Python share by name.

use crate::{Error, Precision, Result};

/// A way to fit the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Method {
    /// `Full` up to 4,096 columns; beyond, `Sketch` for dense and `Reduced` for sparse rows.
    #[default]
    Auto,
    /// Full k-SGD: exact least squares or ridge, with statistics.
    Full,
    /// Reduced-memory k-SGD: a diagonal plus the last `memory` rows.
    Reduced,
    /// A diagonal plus the `memory` strongest directions.
    Sketch,
    /// Stochastic gradient descent.
    Sgd,
    /// Diagonal AdaGrad.
    AdaGrad,
    /// Full-matrix AdaGrad.
    AdaFull,
    /// Full-matrix AdaGrad with a low-rank step.
    AdaLr,
    /// AdaGrad on a random projection of the gradients.
    RadaGrad,
    /// RadaGrad with variance reduction.
    RadaVr,
    /// The stochastic quasi-Newton method of Byrd, Hansen, Nocedal and Singer.
    Sqn,
    /// Online L-BFGS.
    Olbfgs,
}

impl Method {
    /// The name that the program and Python use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Full => "full",
            Self::Reduced => "reduced",
            Self::Sketch => "sketch",
            Self::Sgd => "sgd",
            Self::AdaGrad => "adagrad",
            Self::AdaFull => "ada-full",
            Self::AdaLr => "ada-lr",
            Self::RadaGrad => "radagrad",
            Self::RadaVr => "rada-vr",
            Self::Sqn => "sqn",
            Self::Olbfgs => "olbfgs",
        }
    }
}

/// What the Kalman methods believe about the slopes before any row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub enum Prior {
    /// In proportion to each column's variance, so that units do not matter.
    #[default]
    Scaled,
    /// Wang and Patel's `C₀ = I`, which suits columns of unit size.
    Identity,
}

/// The ridge penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub enum Alpha {
    /// Adds `alpha · |slopes|²` to the sum of squared residuals, as scikit-learn's `Ridge` does.
    Fixed(f64),
    /// A penalty on standardised columns, chosen by generalised cross-validation.
    Auto,
}

/// Every option of every method. `None` leaves the choice to the method, and a value that the
/// method cannot honour is an error.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct Options {
    /// How to fit.
    pub method: Method,
    /// How many rows, directions or curvature pairs the method keeps.
    pub memory: Option<usize>,
    /// The noise variance of the Kalman methods.
    pub gamma: Option<f64>,
    /// The step size.
    pub eta: Option<f64>,
    /// The prior of the Kalman methods.
    pub prior: Option<Prior>,
    /// The ridge penalty.
    pub alpha: Option<Alpha>,
    /// Whether to fit an intercept.
    pub fit_intercept: bool,
    /// What each row multiplies the weights of the earlier ones by: above 0, at most 1.
    pub forgetting: Option<f64>,
    /// Forgetting, as the number of rows over which a weight halves.
    pub half_life: Option<f64>,
    /// Fit only this many of the latest rows.
    pub window: Option<usize>,
    /// How many times to go over the rows.
    pub passes: Option<usize>,
    /// The seed of the methods that draw random numbers.
    pub seed: Option<u64>,
    /// How many threads to use at most; 0 is one for each core.
    pub threads: usize,
    /// The type of the solver's state.
    pub precision: Option<Precision>,
    /// Whether a gradient method divides each column by its running spread, as it does by default.
    pub rescale: Option<bool>,
    /// After `t` steps, a gradient method's step is `eta · (1 + t / decay_delay)^−decay`.
    pub decay: Option<f64>,
    /// About how many steps pass before the step starts to fall.
    pub decay_delay: Option<f64>,
    /// Report the mean of the iterates that follow this many rows.
    pub average_after: Option<usize>,
    /// How many rows go into each step of a quasi-Newton method.
    pub batch_size: Option<usize>,
    /// The step outside the sketched directions of `ada-lr`, `radagrad` and `rada-vr`; 0 for none.
    pub correction: Option<f64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            memory: None,
            gamma: None,
            eta: None,
            prior: None,
            alpha: None,
            fit_intercept: true,
            forgetting: None,
            half_life: None,
            window: None,
            passes: None,
            seed: None,
            threads: 1,
            precision: None,
            rescale: None,
            decay: None,
            decay_delay: None,
            average_after: None,
            batch_size: None,
            correction: None,
        }
    }
}

impl Options {
    /// The factor that `forgetting` or `half_life` asks for; 1 if neither does.
    pub(crate) fn forgetting_factor(&self) -> Result<f64> {
        match (self.forgetting, self.half_life) {
            (Some(_), Some(_)) => {
                Err(Error::option("half_life", "give this or forgetting, not both"))
            }
            (None, Some(rows)) => {
                crate::error::check_positive("half_life", rows).map(|()| 0.5_f64.powf(1.0 / rows))
            }
            (factor, None) => Ok(factor.unwrap_or(1.0)),
        }
    }
}
