//! The options of the exact method, and its limits.

use ksgd_kernels::Level;

use crate::error::check_positive;
use crate::exact::{MOST_COLUMNS, Window, check_memory};
use crate::numeric::centre::Totals;
use crate::penalty::check_alpha;
use crate::{Alpha, Error, Options, Prior, Result};

/// How many numbers the factor may have, and how many a window may store.
const MOST_NUMBERS: f64 = 1e9;
const MOST_STORED: f64 = 1.25e9;
/// Learning in blocks and reading the result hold up to this many copies of the factor.
const COPIES: usize = 3;

/// How to build a [`FullKsgd`](crate::FullKsgd). The default is least squares with an intercept.
#[derive(Clone, Debug, PartialEq)]
pub struct FullOptions {
    /// How many targets a row has.
    pub targets: usize,
    /// Whether to fit an intercept. It is never penalised.
    pub fit_intercept: bool,
    /// The ridge penalty. With no intercept, `Fixed(γ)` is Algorithm 1 of Wang and Patel.
    pub alpha: Alpha,
    /// Whether a fixed penalty acts on the columns scaled to variance 1, as `Auto`'s always does.
    pub standardize: bool,
    /// What each row multiplies the weights of the earlier ones by: above 0, at most 1.
    pub forgetting: f64,
    /// Fit only this many of the latest rows.
    pub window: Option<usize>,
    /// Stop learning once [`covariance_trace`](crate::FullKsgd::covariance_trace) is this low.
    pub stop_trace: Option<f64>,
    /// How many threads to use at most; 0 is one for each core.
    pub threads: usize,
    /// The instruction set.
    pub level: Level,
}

impl Default for FullOptions {
    fn default() -> Self {
        Self {
            targets: 1,
            fit_intercept: true,
            alpha: Alpha::Fixed(0.0),
            standardize: false,
            forgetting: 1.0,
            window: None,
            stop_trace: None,
            threads: 1,
            level: Level::detect(),
        }
    }
}

impl FullOptions {
    pub(super) fn from_shared(targets: usize, options: &Options) -> Result<Self> {
        let alpha = match (options.prior, options.gamma, options.alpha) {
            (Some(Prior::Identity), gamma, None | Some(Alpha::Fixed(0.0))) => {
                let gamma = gamma.unwrap_or(1.0);
                check_positive("gamma", gamma).map(|()| Alpha::Fixed(gamma))?
            }
            (Some(Prior::Identity), ..) => {
                let reason = "the identity prior is a penalty of gamma; give one or the other";
                return Err(Error::option("alpha", reason));
            }
            (_, Some(_), _) => {
                let reason = "method full uses it only with prior=identity; for ridge, give alpha";
                return Err(Error::option("gamma", reason));
            }
            (_, None, alpha) => alpha.unwrap_or(Alpha::Fixed(0.0)),
        };
        if options.standardize == Some(false) && alpha == Alpha::Auto {
            let reason =
                "a ridge penalty is chosen on standardised columns; give alpha, or l1_ratio=0";
            return Err(Error::option("standardize", reason));
        }
        if options.standardize == Some(true) && options.alpha.is_none() {
            return Err(Error::option("standardize", "says how a penalty acts, so it needs alpha"));
        }
        Ok(Self {
            targets,
            fit_intercept: options.fit_intercept,
            alpha,
            standardize: options.standardize == Some(true),
            forgetting: options.forgetting_factor()?,
            window: options.window,
            stop_trace: options.stop_trace,
            threads: options.threads,
            level: Level::detect(),
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        Totals::new(self.targets, self.fit_intercept, self.forgetting)?;
        check_alpha(self.alpha)?;
        if self.window == Some(0) {
            return Err(Error::option("window", "must be at least 1"));
        }
        let forgets = self.forgetting < 1.0;
        if self.window.is_some() && forgets {
            return Err(Error::option("window", "give this or forgetting, not both"));
        }
        if let Some(trace) = self.stop_trace {
            check_positive("stop_trace", trace)?;
            if forgets || self.window.is_some() || self.alpha == Alpha::Auto || self.standardize {
                let reason =
                    "cannot be combined with forgetting, a window, alpha=auto or standardize";
                return Err(Error::option("stop_trace", reason));
            }
        }
        Ok(())
    }
}

/// Refuses a size that is past the limits, or whose memory the system will not promise.
pub(crate) fn check_size(columns: usize, targets: usize, window: Option<usize>) -> Result<()> {
    let width = columns as f64 + targets as f64;
    let numbers = columns as f64 * width;
    if columns > MOST_COLUMNS || numbers > MOST_NUMBERS {
        return Err(Error::TooLarge(format!(
            "method full would need {:.1} GB for {columns} columns (it takes at most \
             {MOST_COLUMNS}); use sketch for dense rows or reduced for sparse ones",
            COPIES as f64 * numbers * 8e-9
        )));
    }
    let stored = |rows: usize| Window::slots(rows) as f64 * (width + 8.0);
    match window {
        Some(rows) if stored(rows) > MOST_STORED => Err(Error::TooLarge(format!(
            "a window of {rows} rows would need {:.1} GB (the limit is 10); use half_life, which \
             stores no rows",
            stored(rows) * 8e-9
        ))),
        _ => check_memory(columns, COPIES * numbers as usize),
    }
}
