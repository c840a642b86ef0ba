//! What the options ask of a generalised linear model.

use ksgd_kernels::Level;

use super::prior::Penalty;
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
use crate::{Alpha, Error, Family, Method, Options, Result};

/// The most columns for which `auto` fits rows that can be read again exactly.
const EXACT_COLUMNS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub family: Family,
    pub method: Method,
    pub fit_intercept: bool,
    pub forgetting: f64,
    /// The penalty, if `alpha` gives one.
    pub penalty: Option<Penalty>,
    /// Whether the rows choose the penalty: always, or only if maximum likelihood overfits them.
    pub chooses_penalty: bool,
    pub is_guarded: bool,
    pub passes: Option<usize>,
    pub memory: Option<usize>,
    pub threads: Threads,
    pub level: Level,
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        let &Options { family, method, fit_intercept, passes, memory, alpha, .. } = options;
        if !matches!(method, Method::Auto | Method::Full | Method::Reduced | Method::Sketch) {
            let reason = format!(
                "method {method} fits only least squares; use auto, full, reduced or sketch"
            );
            return Err(Error::option("family", reason));
        }
        if memory.is_some() && method != Method::Sketch {
            return Err(Error::option(
                "memory",
                format!("family {family} takes it only with method sketch"),
            ));
        }
        if options.standardize == Some(false) && !matches!(alpha, Some(Alpha::Fixed(_))) {
            let reason = format!("family {family} chooses its penalty on standardised columns");
            return Err(Error::option("standardize", reason));
        }
        if options.standardize == Some(true) && alpha.is_none() {
            return Err(Error::option("standardize", "says how a penalty acts, so it needs alpha"));
        }
        let is_standardized = options.standardize == Some(true) && alpha != Some(Alpha::Fixed(0.0));
        let penalty = match alpha {
            Some(Alpha::Fixed(alpha @ 0.0..=1e200)) if is_standardized => {
                Some(Penalty::Standardized(alpha))
            }
            Some(Alpha::Fixed(alpha @ 0.0..=1e200)) => Some(Penalty::Ridge(alpha)),
            Some(Alpha::Fixed(alpha)) => {
                return Err(Error::option(
                    "alpha",
                    format!("must be from 0 to 1e200, not {alpha}"),
                ));
            }
            _ => None,
        };
        let forgetting = options.forgetting_factor()?;
        Totals::new(1, fit_intercept, forgetting)?;
        if forgetting < 1.0 && passes > Some(1) {
            let reason = format!("under forgetting, family {family} takes one pass");
            return Err(Error::option("passes", reason));
        }
        Ok(Self {
            family,
            method,
            fit_intercept,
            forgetting,
            penalty,
            chooses_penalty: alpha == Some(Alpha::Auto),
            is_guarded: alpha.is_none() && method == Method::Auto,
            passes,
            memory,
            threads: Threads::new(options.threads)?,
            level: Level::detect(),
        })
    }

    /// The penalty of a stream, if it is given. A stream cannot start with none.
    pub fn fixed_penalty(&self) -> Option<Penalty> {
        self.penalty.filter(|penalty| penalty.strength() > 0.0)
    }

    /// One pass of a wide method does not know the columns' variances.
    pub fn check_wide_stream(&self) -> Result<()> {
        match self.penalty {
            Some(Penalty::Standardized(_)) => {
                Err(Error::option("standardize", "one pass of a wide method cannot honour it"))
            }
            _ => Ok(()),
        }
    }

    /// Whether the options leave room for more passes than one.
    pub fn allows_search(&self) -> bool {
        self.forgetting == 1.0 && self.passes != Some(1)
    }

    /// Whether they ask for the batch answer, even of a wide model.
    pub fn asks_for_search(&self) -> bool {
        self.fixed_penalty().is_some() || self.passes > Some(1)
    }

    /// Whether a fit of this width does without the Hessian.
    pub fn is_wide(&self, columns: usize) -> bool {
        match self.method {
            Method::Auto => columns > EXACT_COLUMNS,
            method => method != Method::Full,
        }
    }

    /// After how many rows a weight has halved.
    pub fn half_life(&self) -> f64 {
        if self.forgetting < 1.0 { 0.5_f64.ln() / self.forgetting.ln() } else { f64::INFINITY }
    }
}
