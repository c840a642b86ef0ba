//! The options that Rust, the program and Python share by name.

mod span;
mod text;

pub use span::Span;
pub use text::{OptionInfo, OptionKind};

use self::text::{Text, choices, options};
use crate::{Error, Family, Method, Precision, Result, StandardErrors};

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

/// The strength of the penalty.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub enum Alpha {
    /// Adds `alpha · |slopes|²` to the sum of squared residuals, as scikit-learn's `Ridge` does.
    Fixed(f64),
    /// A penalty on standardised columns, chosen by cross-validation.
    Auto,
}

/// What becomes of a row of a [`Frame`](crate::Frame) that lacks a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Missing {
    /// It is skipped and counted.
    #[default]
    Skip,
    /// It is refused.
    Error,
    /// The number is taken for 0. A row without its target is still skipped.
    Zero,
}

choices!(Prior: Scaled = "scaled", Identity = "identity");
choices!(Missing: Skip = "skip", Error = "error", Zero = "zero");
choices!(Family: Gaussian = "gaussian", Binomial = "binomial", Poisson = "poisson", Gamma = "gamma");
choices!(Precision: F64 = "f64", F32 = "f32");

// Each comment is also the option's help text in the program and in Python.
options! {
    /// How to fit.
    method: Method = Method::Auto,
    /// The targets and terms, as in `log(y) ~ a + b*c + C(zip) | firm`.
    formula: Option<String> = None,
    /// Columns whose levels each get a fixed effect, as after a formula's bar.
    absorb: Vec<String> = Vec::new(),
    /// The kind of standard errors: `classical`, `hc0` to `hc3`, or Newey and West's as `hac:LAGS`.
    se: Option<StandardErrors> = None,
    /// One or two columns by which to cluster the standard errors.
    cluster: Vec<String> = Vec::new(),
    /// What to do with a table's row that lacks a number: `skip` it, stop with an `error`, or take `zero`.
    missing: Option<Missing> = None,
    /// Further spellings of a missing value in a table, such as `-9999`.
    na: Vec<String> = Vec::new(),
    /// The distribution of the target: `binomial` for classes, `poisson` for counts, `gamma` for positive amounts.
    family: Family = Family::Gaussian,
    /// The labels of a table's classes, in place of those that its rows bring. Of two, the second is positive.
    classes: Vec<String> = Vec::new(),
    /// How many rows, directions or curvature pairs the method keeps.
    memory: Option<usize> = None,
    /// The noise variance of the Kalman methods.
    gamma: Option<f64> = None,
    /// The step size.
    eta: Option<f64> = None,
    /// The prior of the Kalman methods: `scaled` to each column, or the `identity` matrix.
    prior: Option<Prior> = None,
    /// The penalty: 0 for plain least squares, or `auto` to choose it by cross-validation. Unset, it is 0 unless that overfits.
    alpha: Option<Alpha> = None,
    /// The lasso's share of the penalty, from 0 to 1. With it, `alpha` is as in scikit-learn's `ElasticNet`, and `auto` if unset.
    l1_ratio: Option<f64> = None,
    /// Whether the penalty acts on standardised columns, as it does by default with `alpha=auto`.
    standardize: Option<bool> = None,
    /// Columns that the penalty of `l1_ratio` spares.
    unpenalized: Vec<String> = Vec::new(),
    /// With `l1_ratio`, choose the largest penalty whose error is within a standard error of the least.
    one_se: bool = false,
    /// Whether to fit an intercept.
    fit_intercept: bool = true,
    /// What each row multiplies the weights of the earlier ones by: above 0, at most 1.
    forgetting: Option<f64> = None,
    /// Forgetting, as the number of rows over which a weight halves; with `time`, a span such as `6h`.
    half_life: Option<f64> = None,
    /// Fit only this many of the latest rows; with `time`, a span such as `30d`.
    window: Option<usize> = None,
    /// What `half_life` sets when it is given a unit of time.
    half_life_span: Option<Span> = None,
    /// What `window` sets when it is given a unit of time, or a fraction.
    window_span: Option<Span> = None,
    /// Fit one model for each value of these columns.
    group: Vec<String> = Vec::new(),
    /// The column of dates or numbers that `window` and `half_life` are measured in.
    time: Option<String> = None,
    /// The fewest rows from which a group or window is fitted; by default a whole `window` of rows, or else 1.
    min_rows: Option<usize> = None,
    /// Stop learning once the trace of the slopes' covariance is this low (`full`).
    stop_trace: Option<f64> = None,
    /// How many times to go over the rows.
    passes: Option<usize> = None,
    /// The seed of the methods that draw random numbers.
    seed: Option<u64> = None,
    /// How many threads to use at most; 0 is one for each core.
    threads: usize = 1,
    /// The type of the solver's state.
    precision: Option<Precision> = None,
    /// Whether a gradient method divides each column by its running spread, as it does by default.
    rescale: Option<bool> = None,
    /// After `t` steps, a gradient method's step is `eta · (1 + t / decay_delay)^−decay`.
    decay: Option<f64> = None,
    /// About how many steps pass before the step starts to fall.
    decay_delay: Option<f64> = None,
    /// Report the mean of the iterates that follow this many rows.
    average_after: Option<usize> = None,
    /// How many rows go into each step of a quasi-Newton method.
    batch_size: Option<usize> = None,
    /// The step outside the sketched directions of `ada-lr`, `radagrad` and `rada-vr`; 0 for none.
    correction: Option<f64> = None,
}

/// Options that every method honours, whatever their value. A method that draws no random numbers
/// is as repeatable as a seed could make it.
const UNIVERSAL: [&str; 4] = ["method", "fit_intercept", "seed", "threads"];

/// Options that the design honours, so that a method need not.
const OF_DESIGN: &[&str] = &["formula", "missing", "na", "classes"];

/// Values that ask for what a method without the option does anyway.
const NEUTRAL: &[(&str, &str)] = &[
    ("se", "classical"),
    ("alpha", "0"),
    ("forgetting", "1"),
    ("passes", "1"),
    ("precision", "f64"),
];

impl Options {
    /// The default options of `method`.
    pub fn of(method: Method) -> Self {
        Self { method, ..Self::default() }
    }

    /// The name and text of each option that differs from its default.
    pub fn changed(&self) -> Vec<(&'static str, String)> {
        let defaults = Self::default();
        let text = |name| self.get(name).filter(|text| defaults.get(name).as_ref() != Some(text));
        Self::TABLE.iter().filter_map(|option| Some((option.name, text(option.name)?))).collect()
    }

    /// The option that takes `text` when it is given for `name`. `window` and `half_life` each have
    /// two fields, so this clears the other.
    fn make_way<'a>(&mut self, name: &'a str, text: &str) -> &'a str {
        let span = text.parse::<Span>().ok().filter(|span| span.length() > 0.0);
        match (name, span) {
            ("window", Some(_)) if text.parse::<usize>().is_err() => {
                self.window = None;
                "window_span"
            }
            ("half_life", Some(Span::Seconds(_))) => {
                self.half_life = None;
                "half_life_span"
            }
            ("window", Some(_)) => {
                self.window_span = None;
                name
            }
            ("half_life", Some(_)) => {
                self.half_life_span = None;
                name
            }
            _ => name,
        }
    }

    /// Whether they ask for a model for each group, or one that is measured in time.
    pub fn is_grouped(&self) -> bool {
        let spans = self.window_span.or(self.half_life_span);
        !self.group.is_empty() || self.time.is_some() || spans.is_some()
    }

    /// The first option that asks for something outside `honoured`.
    pub(crate) fn first_outside(&self, honoured: &[&str]) -> Option<&'static str> {
        let names = self.changed().into_iter().map(|(name, _)| name);
        names
            .filter(|name| {
                !honoured.contains(name) && !UNIVERSAL.contains(name) && !OF_DESIGN.contains(name)
            })
            .find(|name| self.asked(name).is_some())
    }

    /// An option's text, unless it is unset or asks for nothing.
    pub(crate) fn asked(&self, name: &str) -> Option<String> {
        self.get(name).filter(|text| !NEUTRAL.contains(&(name, text)))
    }

    /// Whether the default may leave least squares where that fails. Inference rules it out.
    pub(crate) fn wants_guard(&self) -> bool {
        self.method == Method::Auto
            && ["alpha", "se", "cluster", "absorb"].iter().all(|name| self.get(name).is_none())
    }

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

impl std::str::FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut options = Options::default();
        options.set("method", name).map(|()| options.method)
    }
}
