//! The distributions of a target, each with its link. No other file knows their formulas.

use ksgd_kernels::{Real, Simd, Vector};
use statrs::function::gamma::ln_gamma;

/// No count or amount may be larger, since it is also a row's working weight.
const LARGEST_TARGET: f64 = 1e30;

/// The distribution of the target, given the linear predictor `η = intercept + x'slopes + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize), serde(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Family {
    /// Least squares: the mean is `η`.
    #[default]
    Gaussian,
    /// Logistic regression: a target from 0 to 1, whose mean is `1 / (1 + e^−η)`.
    Binomial,
    /// Counts, whose mean and variance are `e^η`.
    Poisson,
    /// Positive amounts, whose mean is `e^η` and whose spread is in proportion to it.
    Gamma,
}

/// What rows of weight 1 contribute at their linear predictors, a row in each lane.
pub(crate) struct Derivatives<S: Simd> {
    /// The negative log likelihood, less [`Family::loss_at_target`] and `ln(1 + odds)`.
    pub loss: Vector<f64, S>,
    /// At most 1. They are kept apart since many rows can share one logarithm.
    pub odds: Option<Vector<f64, S>>,
    /// The first derivative of the log likelihood.
    pub score: Vector<f64, S>,
    /// The second derivative of the loss.
    pub curvature: Vector<f64, S>,
}

impl Family {
    /// Its name as an option's value.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gaussian => "gaussian",
            Self::Binomial => "binomial",
            Self::Poisson => "poisson",
            Self::Gamma => "gamma",
        }
    }

    /// The mean at this linear predictor: the inverse link. It stays finite.
    pub fn mean(self, linear: f64) -> f64 {
        match self {
            Self::Gaussian => linear,
            Self::Binomial => 1.0 / (1.0 + (-linear).exp()),
            Self::Poisson | Self::Gamma => linear.clamp(-708.0, 708.0).exp(),
        }
    }

    /// The linear predictor that gives this mean; infinite at an end of the range.
    pub fn link(self, mean: f64) -> f64 {
        match self {
            Self::Gaussian => mean,
            Self::Binomial if mean == 0.0 || mean == 1.0 => (mean - 0.5) * f64::INFINITY,
            Self::Binomial => (mean / (1.0 - mean)).ln(),
            Self::Poisson | Self::Gamma => mean.ln(),
        }
    }

    /// The deviance of one row of weight 1, which is the squared error under least squares.
    pub fn deviance(self, target: f64, mean: f64) -> f64 {
        // A mean that has rounded to an end of its range stands for the nearest one inside.
        let entropy = |y: f64, mean: f64| if y > 0.0 { y * (y / mean).ln() } else { 0.0 };
        let positive = mean.max(f64::TINY);
        match self {
            Self::Gaussian => (target - mean).powi(2),
            Self::Binomial => {
                let rest = (1.0 - mean).max(f64::EPSILON / 4.0);
                2.0 * (entropy(target, positive) + entropy(1.0 - target, rest))
            }
            Self::Poisson => 2.0 * (entropy(target, positive) - (target - mean)),
            Self::Gamma => 2.0 * ((target - mean) / positive - (target / positive).ln()),
        }
    }

    /// The derivative of a row's log likelihood by its linear predictor, at this mean. Times the
    /// row's weight and features, it is what a sandwich covariance sums.
    pub fn score(self, target: f64, mean: f64) -> f64 {
        if self == Self::Gamma { target / mean - 1.0 } else { target - mean }
    }

    /// The working weight of a row of weight 1: its Fisher information about its linear predictor.
    pub fn working_weight(self, mean: f64) -> f64 {
        match self {
            Self::Gaussian | Self::Gamma => 1.0,
            Self::Binomial => mean * (1.0 - mean),
            Self::Poisson => mean,
        }
    }

    /// Whether `target` is in the family's range.
    #[inline]
    pub(crate) fn allows(self, target: f64) -> bool {
        match self {
            Self::Gaussian => target.is_finite(),
            Self::Binomial => (0.0..=1.0).contains(&target),
            Self::Poisson => (0.0..=LARGEST_TARGET).contains(&target),
            Self::Gamma => (1.0 / LARGEST_TARGET..=LARGEST_TARGET).contains(&target),
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Gaussian => "Regression",
            Self::Binomial => "Logistic regression",
            Self::Poisson => "Poisson regression",
            Self::Gamma => "Gamma regression",
        }
    }

    pub(crate) fn range(self) -> &'static str {
        match self {
            Self::Gaussian => "any number",
            Self::Binomial => "0, 1 or a share between them",
            Self::Poisson => "a count from 0 (to 1e30)",
            Self::Gamma => "an amount above 0 (from 1e-30 to 1e30)",
        }
    }

    /// Whether the curvature is the working weight, whatever the target, and the mean fixes the
    /// variance. Otherwise a dispersion is estimated.
    pub(crate) fn is_canonical(self) -> bool {
        self != Self::Gamma
    }

    /// A finite linear predictor for rows of this mean target and total weight. A mean at an end of
    /// the range is moved in by half a row.
    pub(crate) fn starting_link(self, mean: f64, rows: f64) -> f64 {
        match self.link(mean) {
            link if link.is_finite() => link,
            _ => self.link((mean * rows + 0.5) / (rows + 1.0)),
        }
    }

    /// The [loss](Derivatives::loss) of a row whose mean is its target.
    #[inline]
    pub(crate) fn loss_at_target(self, y: f64) -> f64 {
        match self {
            // One comparison, since two would be mispredicted on classes.
            Self::Binomial if y * (1.0 - y) > 0.0 => -(y * y.ln() + (1.0 - y) * (-y).ln_1p()),
            _ => 0.0,
        }
    }

    /// The part of a row's log likelihood that depends on neither the fit nor the dispersion.
    #[inline]
    pub(crate) fn log_likelihood_constant(self, y: f64) -> f64 {
        let of_count = |y: f64| if y > 0.0 { y * y.ln() - y - ln_gamma(y + 1.0) } else { 0.0 };
        static SMALL: std::sync::OnceLock<[f64; 256]> = std::sync::OnceLock::new();
        match self {
            Self::Poisson if f64::from(y as u8) == y => {
                SMALL.get_or_init(|| std::array::from_fn(|y| of_count(y as f64)))[y as usize]
            }
            Self::Poisson => of_count(y),
            Self::Gamma => -y.ln(),
            Self::Gaussian | Self::Binomial => 0.0,
        }
    }

    /// The rest of the log likelihood of `rows` rows of weight 1 with this total loss.
    pub(crate) fn log_likelihood_of_fit(self, loss: f64, rows: f64, dispersion: f64) -> f64 {
        let shape = 1.0 / dispersion;
        match self {
            Self::Gamma => rows * (shape * (shape.ln() - 1.0) - ln_gamma(shape)) - shape * loss,
            _ => -loss,
        }
    }

    #[inline(always)]
    pub(crate) fn derivatives<S: Simd>(
        self,
        y: Vector<f64, S>,
        linear: Vector<f64, S>,
    ) -> Derivatives<S> {
        let (zero, one) = (y.constant(0.0), y.constant(1.0));
        match self {
            Self::Gaussian => {
                let score = y - linear;
                Derivatives {
                    loss: y.constant(0.5) * score * score,
                    odds: None,
                    score,
                    curvature: one,
                }
            }
            // Both probabilities come from the smaller odds, so that neither tail cancels.
            Self::Binomial => {
                let odds = (zero - linear.abs()).exp();
                let larger = one / (one + odds);
                let smaller = odds * larger;
                let mean = linear.if_greater(zero, larger, smaller);
                let rest = linear.if_greater(zero, smaller, larger);
                Derivatives {
                    loss: y.neg_mul_add(linear, linear.max(zero)),
                    odds: Some(odds),
                    score: (one - y).neg_mul_add(mean, y * rest),
                    curvature: smaller * larger,
                }
            }
            Self::Poisson => {
                let (mean, ln_y) = (linear.exp(), y.max(y.constant(f64::TINY)).ln());
                let loss = y.mul_add(ln_y - linear, mean - y);
                Derivatives { loss, odds: None, score: y - mean, curvature: mean }
            }
            Self::Gamma => {
                let ln_ratio = y.max(y.constant(f64::TINY)).ln() - linear;
                let ratio = ln_ratio.exp();
                Derivatives {
                    loss: ratio - one - ln_ratio,
                    odds: None,
                    score: ratio - one,
                    curvature: ratio,
                }
            }
        }
    }
}

impl std::fmt::Display for Family {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}
