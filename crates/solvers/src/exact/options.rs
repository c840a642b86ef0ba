//! The options of the exact method, and its limits.

use ksgd_kernels::Level;
use ksgd_kernels::triangle::BLOCK_ROWS;

use super::memory::check_memory;
use crate::error::check_positive;
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
use crate::{Alpha, Error, Options, Prior, Result};

/// The widest model: 2 GB for each copy of its factor.
pub(super) const MOST_COLUMNS: usize = 1 << 14;
/// How many numbers the factor may have, and how many a window may store.
const MOST_NUMBERS: f64 = 1e9;
const MOST_STORED: f64 = 1.25e9;
/// Learning in blocks and reading the result hold up to this many copies of the factor.
const COPIES: usize = 3;
/// The weights within a block fall by no more than this. A column that has gone quiet would
/// otherwise be outweighed by the rounding in the others before its own floor could tell.
const STEEPEST_BLOCK: f64 = 1e-4;

/// How to build a [`FullKsgd`](crate::FullKsgd). The default is least squares with an intercept.
#[derive(Clone, Debug, PartialEq)]
pub struct FullOptions {
    /// How many targets a row has.
    pub targets: usize,
    /// Whether to fit an intercept. It is never penalised.
    pub fit_intercept: bool,
    /// The ridge penalty. With no intercept, `Fixed(γ)` is Algorithm 1 of Wang and Patel.
    pub alpha: Alpha,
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
        Ok(Self {
            targets,
            fit_intercept: options.fit_intercept,
            alpha,
            forgetting: options.forgetting_factor()?,
            window: options.window,
            stop_trace: options.stop_trace,
            threads: options.threads,
            level: Level::detect(),
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        Totals::new(self.targets, self.fit_intercept, self.forgetting)?;
        if let Alpha::Fixed(alpha) = self.alpha
            && !(0.0..=1e200).contains(&alpha)
        {
            return Err(Error::option("alpha", format!("must be from 0 to 1e200, not {alpha}")));
        }
        if self.window == Some(0) {
            return Err(Error::option("window", "must be at least 1"));
        }
        let forgets = self.forgetting < 1.0;
        if self.window.is_some() && forgets {
            return Err(Error::option("window", "give this or forgetting, not both"));
        }
        if let Some(trace) = self.stop_trace {
            check_positive("stop_trace", trace)?;
            if forgets || self.window.is_some() || self.alpha == Alpha::Auto {
                let reason = "cannot be combined with forgetting, a window or alpha=auto";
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
    let stored = |rows: usize| super::window::slots(rows) as f64 * (width + 8.0);
    match window {
        Some(rows) if stored(rows) > MOST_STORED => Err(Error::TooLarge(format!(
            "a window of {rows} rows would need {:.1} GB (the limit is 10); use half_life, which \
             stores no rows",
            stored(rows) * 8e-9
        ))),
        _ => check_memory(columns, COPIES * numbers as usize),
    }
}

/// What stays the same from row to row.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Settings {
    pub alpha: Alpha,
    pub forgetting: f64,
    pub window: Option<usize>,
    pub threads: Threads,
    /// The slopes that stand where the rows say nothing, a row for each target; or no rows.
    pub start: super::grid::Grid,
    #[cfg_attr(feature = "save", serde(skip))]
    pub level: Level,
}

impl Settings {
    #[inline]
    pub fn forgets(&self) -> bool {
        self.forgetting < 1.0
    }

    /// What forgetting leaves of a row after this many more.
    #[inline]
    pub fn decay(&self, rows: usize) -> f64 {
        if self.forgets() { self.forgetting.powi(rows as i32) } else { 1.0 }
    }

    /// How many rows make a block, unless they are forgotten too fast for blocks to pay.
    #[inline]
    pub fn block_rows(&self) -> Option<usize> {
        let mut sizes = (0..5).map(|halvings| BLOCK_ROWS >> halvings);
        sizes.find(|&rows| self.decay(rows) >= STEEPEST_BLOCK)
    }

    pub fn is_penalised(&self) -> bool {
        self.alpha != Alpha::Fixed(0.0)
    }

    /// Whether a factor that starts from the penalty stays equal to the penalised problem.
    pub fn has_steady_penalty(&self) -> bool {
        self.is_penalised() && self.alpha != Alpha::Auto && !self.forgets()
    }

    /// A column is dependent if the others explain all but this share of its spread.
    ///
    /// Under forgetting a share `s` can fade while rounding goes on at `ε`, and the coefficient
    /// then wanders by `ε / s²`.
    pub fn tolerance(&self) -> f64 {
        if self.forgets() { 1e-7 } else { 1e-12 }
    }

    /// How many of `rows` learned rows are in the fit.
    pub fn rows_held(&self, rows: u64) -> u64 {
        self.window.map_or(rows, |size| rows.min(size as u64))
    }

    /// How many rows of equal weight they are worth (Kish).
    pub fn effective_rows(&self, rows: u64) -> f64 {
        let (rows, factor) = (self.rows_held(rows) as f64, self.forgetting);
        let half_rate = -factor.ln() / 2.0;
        if self.forgets() { (rows * half_rate).tanh() / half_rate.tanh() } else { rows }
    }

    pub fn start(&self, target: usize, column: usize) -> f64 {
        if self.start.rows() == 0 { 0.0 } else { self.start.row(target)[column] }
    }
}
