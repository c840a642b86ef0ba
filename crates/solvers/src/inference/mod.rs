//! The statistics of a least-squares fit, as plain values.

mod bread;
mod covariance;
mod distributions;
mod kind;
mod least_squares;
mod likelihood;
mod sandwich;
mod scores;
mod table;

pub(crate) use bread::Bread;
pub use covariance::{Covariance, WaldTest};
pub(crate) use distributions::{critical_t, f_tail};
pub use kind::StandardErrors;
pub(crate) use least_squares::LeastSquares;
pub(crate) use likelihood::LogWeights;
pub(crate) use sandwich::{Meat, MeatPass, Sandwich};
pub(crate) use scores::{Information, Scored, Scores};
pub use table::figure;
pub(crate) use table::printable;

use crate::{Error, Family, Result};

/// The regression table of one target. `None` marks a figure that would not be valid.
///
/// The conventions are those of R's `lm` and of statsmodels.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Statistics {
    /// The distribution of the target. For any but the Gaussian, each `t` is a normal `z`.
    pub family: Family,
    /// How many rows of non-zero weight the fit holds.
    pub rows: u64,
    /// How many columns are independent of each other and of the intercept. For an elastic net,
    /// how many slopes are not 0.
    pub rank: usize,
    /// The confidence level of the intervals.
    pub level: f64,
    /// The intercept, if the model has one.
    pub intercept: Option<Term>,
    /// The slopes.
    pub terms: Vec<Term>,
    /// The rows less the rank, the intercept and any absorbed effects.
    pub residual_df: Option<u64>,
    /// The kind of the standard errors, if there are any: the value of the option `se`, or
    /// `cluster:` and the columns.
    pub se: Option<String>,
    /// How many clusters there are by each of those columns.
    pub clusters: Vec<u64>,
    /// The degrees of freedom of the t and F tests.
    pub test_df: Option<f64>,
    /// The factors whose levels have effects but no terms.
    pub absorbed: Vec<AbsorbedFactor>,
    /// How many rows are left out of these figures because they are alone in an absorbed level.
    pub singletons: u64,
    /// The share that the slopes explain of what the absorbed effects leave.
    pub within_r2: Option<f64>,
    /// The estimated standard deviation of the noise in a row of weight 1.
    pub residual_sd: Option<f64>,
    /// Whether R² and F compare the fit with the mean, as they do if there is an intercept or the
    /// columns add up to a constant. Otherwise they compare it with predicting 0.
    pub centred: bool,
    /// The rank, less 1 if a constant among the columns stands for the intercept.
    pub model_df: usize,
    /// The share of the target's weighted sum of squares that the fit explains.
    pub r2: Option<f64>,
    /// R², corrected for the rank.
    pub adjusted_r2: Option<f64>,
    /// The F statistic for all slopes being 0; infinite for an exact fit.
    pub f_statistic: Option<f64>,
    /// Its p value.
    pub f_p_value: Option<f64>,
    /// Twice the log likelihood by which the fit falls short of a perfect one; not for least squares.
    pub deviance: Option<f64>,
    /// The same for an intercept alone, with the offsets.
    pub null_deviance: Option<f64>,
    /// What multiplies the family's variance: 1, or for the gamma family Pearson's estimate.
    pub dispersion: Option<f64>,
    /// The log likelihood.
    pub log_likelihood: Option<f64>,
    /// Akaike's information criterion, counting the coefficients as statsmodels does.
    pub aic: Option<f64>,
    /// Schwarz's.
    pub bic: Option<f64>,
    /// Whether the search for the maximum likelihood has converged, if there was one.
    pub converged: Option<bool>,
    /// How many passes over the rows it has taken.
    pub passes: Option<usize>,
    /// An estimate of the condition number of the independent columns, standardised. It is NaN
    /// for an elastic net.
    pub condition: f64,
    /// The penalty, given or chosen; 0 for none. With the next two, it gives this fit as options.
    pub alpha: f64,
    /// The lasso's share of an elastic net's penalty; `None` for ridge or least squares.
    pub l1_ratio: Option<f64>,
    /// Whether the penalty acts on standardised columns.
    pub standardize: bool,
    /// The cross-validated mean squared error, if folds of the rows chose the penalty.
    pub cv_error: Option<f64>,
    /// That of least squares, if the default left it for that reason. It is infinite with too few
    /// residual degrees of freedom.
    pub least_squares_error: Option<f64>,
}

/// A factor whose levels have effects but no terms.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct AbsorbedFactor {
    /// Its name.
    pub name: String,
    /// How many of its levels have rows, singletons aside.
    pub levels: usize,
    /// The column of one of them, by which the design knows its name.
    #[cfg_attr(feature = "save", serde(skip))]
    pub(crate) column: Option<usize>,
}

/// One coefficient.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Term {
    /// Its column; `None` for the intercept.
    pub column: Option<usize>,
    /// Its value.
    pub estimate: f64,
    /// Its standard error.
    pub std_error: Option<f64>,
    /// The estimate over its standard error; infinite for an exact fit.
    pub t: Option<f64>,
    /// The two-sided p value of `t`.
    pub p_value: Option<f64>,
    /// The two ends of its confidence interval.
    pub interval: Option<[f64; 2]>,
    /// Whether the rows determine it.
    pub status: Status,
}

/// Whether the rows determine a coefficient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize), serde(rename_all = "lowercase"))]
pub enum Status {
    /// They do.
    Determined,
    /// The column has not varied beyond rounding, and its slope is 0.
    Constant,
    /// The absorbed effects explain the column wholly, and its slope is 0.
    Absorbed,
    /// The column is a combination of others, so only combinations of their slopes are known. The
    /// estimates are those of least norm in standardised columns.
    Dependent,
    /// The column predicts some rows perfectly, so the likelihood rises as its slope goes to
    /// infinity. The estimate is a finite stand-in.
    Separating,
}

/// A prediction with its uncertainty. For any [`Family`] but the Gaussian, `low` and `high` bound
/// the mean, and not a new row's target.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Interval {
    /// The prediction.
    pub prediction: f64,
    /// Its standard error as an estimate of the mean target of such rows.
    pub mean_sd: f64,
    /// The standard deviation of a new row's target about it: `mean_sd` and the noise together.
    pub sd: f64,
    /// The lower end of the prediction interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// The estimated noise, with its degrees of freedom and the critical `t` of the intervals.
#[derive(Clone, Copy)]
pub(crate) struct Spread {
    pub sd: f64,
    pub df: f64,
    pub t: f64,
    /// The largest norm of the residuals that counts as an exact fit.
    pub rounding: f64,
}

impl Statistics {
    /// Leaves the estimates alone.
    pub(crate) fn remove_errors(&mut self) {
        for term in self.intercept.iter_mut().chain(&mut self.terms) {
            *term = Term::new(term.column, term.estimate, term.status, None);
        }
        (self.f_statistic, self.f_p_value, self.test_df) = (None, None, None);
    }
}

impl Term {
    /// `uncertainty` holds the estimate's variance over that of the noise.
    pub(crate) fn new(
        column: Option<usize>,
        estimate: f64,
        status: Status,
        uncertainty: Option<(f64, Spread)>,
    ) -> Self {
        let mut term = Self {
            column,
            estimate,
            std_error: None,
            t: None,
            p_value: None,
            interval: None,
            status,
        };
        if let (Some((variance, spread)), Status::Determined) = (uncertainty, status) {
            let error = spread.sd * variance.sqrt();
            term.std_error = Some(error);
            // In an exact fit, an estimate that is only rounding must not look significant.
            let is_rounding = error == 0.0 && estimate.abs() <= spread.rounding * variance.sqrt();
            term.t = Some(estimate / error).filter(|t| !t.is_nan() && !is_rounding);
            term.p_value = term.t.map(|t| f_tail(t * t, 1.0, spread.df));
            term.interval = Some([estimate - spread.t * error, estimate + spread.t * error]);
        }
        term
    }
}

impl Interval {
    pub(crate) fn new(prediction: f64, leverage: f64, spread: Option<Spread>) -> Self {
        let (mean_sd, sd, t) = match spread.filter(|_| leverage.is_finite()) {
            Some(Spread { sd, t, .. }) => (sd * leverage.sqrt(), sd * (1.0 + leverage).sqrt(), t),
            None => (f64::INFINITY, f64::INFINITY, 1.0),
        };
        Self { prediction, mean_sd, sd, low: prediction - t * sd, high: prediction + t * sd }
    }
}

pub(crate) fn check_level(level: f64) -> Result<()> {
    if level > 0.0 && level < 1.0 {
        return Ok(());
    }
    Err(Error::option("level", format!("must be between 0 and 1, such as 0.95, not {level}")))
}
