//! The ridge penalty of a generalised linear model, which is a Gaussian prior on its slopes.

use super::moments::Moments;

/// Before the rows have a say, the linear predictor of a usual row has this prior precision.
const STARTING_PRECISION: f64 = 0.02;

/// The prior of a penalty. It counts as so many `slopes`, of a size that gives a usual row's linear
/// predictor this `variance`.
#[derive(Clone, Copy)]
pub(super) struct Hyperprior {
    pub slopes: f64,
    pub variance: f64,
}

/// Adds `½ Σ precision(j) · slope_j²` to the loss, which is half the deviance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Penalty {
    /// The same precision for every column; 0 is plain maximum likelihood.
    Ridge(f64),
    /// This multiple of each column's variance.
    Standardized(f64),
    /// This multiple of each column's [scale](Moments::scale), so that units do not matter and a
    /// rare indicator needs as much evidence as a common one.
    Scaled(f64),
}

/// What a fit under a penalty says about the size of its slopes.
pub(super) struct Evidence {
    /// The effective number of slopes: `Σ 1 − precision · posterior variance`.
    pub determined: f64,
    /// `Σ precision · slope²`, at a strength of 1.
    size: f64,
    unit: Penalty,
}

impl Penalty {
    pub const NONE: Self = Self::Ridge(0.0);

    /// The scaled penalty that gives a usual row's linear predictor this prior precision.
    pub fn of_precision(precision: f64, moments: &Moments) -> Self {
        Self::Scaled(precision * moments.activity() * moments.mean_weight())
    }

    /// Where a stream starts.
    pub fn starting(moments: &Moments) -> Self {
        Self::of_precision(STARTING_PRECISION, moments)
    }

    /// Where an exact fit starts. It is of the kind that options can give back.
    pub fn starting_standardized(moments: &Moments) -> Self {
        let unit = Self::Standardized(1.0);
        unit.at(STARTING_PRECISION * unit.activity(moments) * moments.mean_weight())
    }

    /// The same kind at another strength.
    fn at(self, strength: f64) -> Self {
        match self {
            Self::Ridge(_) => Self::Ridge(strength),
            Self::Standardized(_) => Self::Standardized(strength),
            Self::Scaled(_) => Self::Scaled(strength),
        }
    }

    /// The prior variance of a usual row's linear predictor, at a strength of 1.
    fn activity(self, moments: &Moments) -> f64 {
        match self {
            Self::Standardized(_) => moments.varying().max(1) as f64,
            _ => moments.activity(),
        }
    }

    pub fn strength(self) -> f64 {
        let (Self::Ridge(strength) | Self::Standardized(strength) | Self::Scaled(strength)) = self;
        strength
    }

    pub fn precision(self, moments: &Moments, column: usize) -> f64 {
        match self {
            Self::Ridge(alpha) => alpha,
            Self::Standardized(alpha) => alpha * moments.variance(column),
            Self::Scaled(strength) => strength * moments.scale(column),
        }
    }

    pub fn precisions(self, moments: &Moments) -> Vec<f64> {
        (0..moments.columns()).map(|column| self.precision(moments, column)).collect()
    }

    #[cfg(feature = "save")]
    pub fn snapshot(self, out: &mut crate::save::Writer<'_>) {
        let kind = match self {
            Self::Ridge(_) => "ridge",
            Self::Standardized(_) => "standardized",
            Self::Scaled(_) => "scaled",
        };
        out.value("penalty", (kind, self.strength()));
    }

    #[cfg(feature = "save")]
    pub fn restore(state: crate::save::Reader<'_>) -> crate::Result<Self> {
        match state.value::<(&str, f64)>("penalty")? {
            ("ridge", alpha @ 0.0..) => Ok(Self::Ridge(alpha)),
            ("standardized", alpha @ 0.0..) => Ok(Self::Standardized(alpha)),
            ("scaled", strength @ 0.0..) => Ok(Self::Scaled(strength)),
            _ => Err(crate::save::damaged()),
        }
    }
}

impl Evidence {
    pub fn new(
        penalty: Penalty,
        moments: &Moments,
        precisions: &[f64],
        slopes: &[f64],
        variances: &[f64],
    ) -> Self {
        let mut evidence = Self { determined: 0.0, size: 0.0, unit: penalty.at(1.0) };
        for j in (0..slopes.len()).filter(|&j| variances[j] > 0.0) {
            evidence.determined += (1.0 - precisions[j] * variances[j]).max(0.0);
            evidence.size += evidence.unit.precision(moments, j) * slopes[j] * slopes[j];
        }
        evidence
    }

    /// MacKay's step towards the penalty of largest marginal likelihood. `dispersion` is in the
    /// units of the rows' weights.
    pub fn penalty(&self, moments: &Moments, dispersion: f64, prior: Hyperprior) -> Penalty {
        let size = self.size + prior.slopes * prior.variance / self.unit.activity(moments);
        self.unit.at(dispersion * (self.determined + prior.slopes) / size)
    }
}
