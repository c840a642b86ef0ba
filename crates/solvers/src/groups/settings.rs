//! What the options ask of the groups.

use crate::error::check_positive;
use crate::numeric::threads::Threads;
use crate::{Error, Level, Options, Result};

/// Which of a group's rows count, and how much.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Memory {
    /// Each row multiplies the earlier weights by this factor, which is 1 to keep them.
    Forgetting(f64),
    /// Weights halve in this much time.
    HalfLife(f64),
    /// This many of the latest rows.
    Rows(usize),
    /// The rows of the times in `(t − length, t]`.
    Span(f64),
}

impl Memory {
    pub fn is_window(self) -> bool {
        matches!(self, Self::Rows(_) | Self::Span(_))
    }

    pub fn fades(self) -> bool {
        !self.is_window() && self != Self::Forgetting(1.0)
    }

    fn of(options: &Options) -> Result<Self> {
        let length = |name, number: Option<f64>, span: Option<crate::Span>| {
            if number.is_some() && span.is_some() {
                return Err(Error::option(name, "give a number or a span of time, not both"));
            }
            if span.is_some() && options.time.is_none() {
                let reason = "is a span of time, so name the column of times with option time";
                return Err(Error::option(name, reason));
            }
            let length = number.or(span.map(|span| span.length()));
            length.map_or(Ok(()), |length| check_positive(name, length)).map(|()| length)
        };
        let window = length("window", options.window.map(|rows| rows as f64), options.window_span)?;
        let half_life = length("half_life", options.half_life, options.half_life_span)?;
        let factor = options.forgetting.unwrap_or(1.0);
        if !(factor > 0.0 && factor <= 1.0) {
            return Err(Error::option("forgetting", format!("must be in (0, 1], not {factor}")));
        }
        match (window, half_life, options.time.is_some()) {
            (None, None, _) => Ok(Self::Forgetting(factor)),
            (Some(length), None, true) if factor == 1.0 => Ok(Self::Span(length)),
            (Some(rows), None, false) if factor == 1.0 => Ok(Self::Rows(rows as usize)),
            (None, Some(length), true) if factor == 1.0 => Ok(Self::HalfLife(length)),
            (None, Some(_), false) => options.forgetting_factor().map(Self::Forgetting),
            _ => Err(Error::option("half_life", "give only one of this, forgetting and window")),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub memory: Memory,
    pub intercept: bool,
    pub min_rows: usize,
    pub has_keys: bool,
    pub has_times: bool,
    pub threads: Threads,
    pub level: Level,
}

impl Settings {
    pub fn new(options: &Options) -> Result<Self> {
        let memory = Memory::of(options)?;
        let window = if let Memory::Rows(rows) = memory { Some(rows) } else { None };
        let min_rows = options.min_rows.or(window).unwrap_or(1);
        if window.is_some_and(|rows| rows < min_rows) {
            return Err(Error::option("min_rows", "is more than the window holds"));
        }
        Ok(Self {
            memory,
            intercept: options.fit_intercept,
            min_rows,
            has_keys: !options.group.is_empty(),
            has_times: options.time.is_some(),
            threads: Threads::new(options.threads)?,
            level: Level::detect(),
        })
    }

    /// Under forgetting, rounding in new rows would swamp what little is left of older ones.
    pub fn rank_tolerance(&self) -> f64 {
        if self.memory.fades() { 1e-7 } else { 1e-12 }
    }
}

/// What weights are multiplied by over a gap in time. A past that has sunk below the rounding of
/// any sum is dropped, so that `min_rows` counts afresh.
pub(super) fn decay(gap: f64, half_life: f64) -> f64 {
    const MOST_HALVINGS: f64 = 106.0;
    let halvings = gap / half_life;
    if halvings < MOST_HALVINGS { (-halvings).exp2() } else { 0.0 }
}
