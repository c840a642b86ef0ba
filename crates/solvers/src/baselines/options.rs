//! The options that every gradient method has.

use ksgd_kernels::Level;

use crate::error::check_positive;
use crate::{Error, Options, Precision, Result};

/// How a step size falls: after `t` steps it is `(1 + t / delay)^−power` times the first.
///
/// With `k = t + 1`, a delay of 1 gives the classical `a / k^power`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    /// From 0, for a constant step, to 1.
    pub power: f64,
    /// About how many steps pass before the size starts to fall.
    pub delay: f64,
}

impl Schedule {
    /// Every step has the same size.
    pub const CONSTANT: Self = Self { power: 0.0, delay: 1.0 };

    #[inline(always)]
    pub(super) fn after(self, steps: u64) -> f64 {
        if self.power == 0.0 {
            return 1.0;
        }
        let base = self.delay / (self.delay + steps as f64);
        // A general power costs as much as a whole narrow row.
        match self.power {
            1.0 => base,
            0.5 => base.sqrt(),
            0.25 => base.sqrt().sqrt(),
            power => base.powf(power),
        }
    }

    pub(super) fn check(self) -> Result<()> {
        if !(0.0..=1.0).contains(&self.power) {
            return Err(Error::option("decay", format!("must be from 0 to 1, not {}", self.power)));
        }
        check_positive("decay_delay", self.delay)
    }
}

/// The options that every gradient method has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepOptions {
    /// The first step size, as the method's authors define it. `None` scales it to the data.
    pub eta: Option<f64>,
    /// How the step size falls. `None` is the method's own choice.
    pub schedule: Option<Schedule>,
    /// Report the mean of the iterates that follow this many rows (Polyak and Ruppert).
    pub average_after: Option<u64>,
    /// Divide each column by its running spread, so that its units do not matter.
    pub rescale: bool,
    /// Whether to fit an intercept.
    pub fit_intercept: bool,
    /// The type of the state.
    pub precision: Precision,
    /// The instruction set.
    pub level: Level,
}

impl Default for StepOptions {
    fn default() -> Self {
        Self {
            eta: None,
            schedule: None,
            average_after: None,
            rescale: true,
            fit_intercept: true,
            precision: Precision::F64,
            level: Level::detect(),
        }
    }
}

impl StepOptions {
    /// The method as published, on the raw rows: no intercept and no rescaling.
    pub fn plain() -> Self {
        Self { rescale: false, fit_intercept: false, ..Self::default() }
    }

    /// The shared options, for a method whose own schedule is `schedule`.
    pub(super) fn from_options(options: &Options, schedule: Schedule) -> Result<Self> {
        let power = options.decay.unwrap_or(schedule.power);
        if power == 0.0 && options.decay_delay.is_some() {
            return Err(Error::option("decay_delay", "has no effect while decay is 0"));
        }
        Ok(Self {
            eta: options.eta,
            schedule: Some(Schedule {
                power,
                delay: options.decay_delay.unwrap_or(schedule.delay),
            }),
            average_after: options.average_after.map(|rows| rows as u64),
            rescale: options.rescale.unwrap_or(true),
            fit_intercept: options.fit_intercept,
            precision: options.precision.unwrap_or_default(),
            level: Level::detect(),
        })
    }
}
