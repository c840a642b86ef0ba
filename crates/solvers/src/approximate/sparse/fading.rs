//! Forgetting, which reaches a column only when a row holds it.

use ksgd_kernels::Real;

use crate::Prior;

/// Under the scaled prior, forgetting is saved up until it comes to this factor.
const STEP: f64 = 0.97;
const TABLED_EPOCHS: u32 = 512;

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Fading {
    /// How many steps of forgetting there have been, and how many each column has had, modulo 2³².
    pub epoch: u32,
    pub epochs: Vec<u32>,
    /// How many rows there are from one step to the next; 0 without forgetting.
    #[cfg_attr(feature = "save", serde(skip))]
    rows: u64,
    /// One step multiplies the weights by `exp(−rate)`.
    #[cfg_attr(feature = "save", serde(skip))]
    rate: f64,
    #[cfg_attr(feature = "save", serde(skip))]
    factors: Vec<f64>,
}

impl Fading {
    /// Works out what a file leaves out.
    pub fn prepare(&mut self, prior: Prior, forgetting: f64) {
        if forgetting < 1.0 {
            self.rows = match prior {
                Prior::Identity => 1,
                Prior::Scaled => (((1.0 - STEP) / (1.0 - forgetting)) as u64).max(1),
            };
            self.rate = -forgetting.ln() * self.rows as f64;
            self.factors = (0..TABLED_EPOCHS).map(|missed| self.factor(missed)).collect();
        }
    }

    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.rows > 0
    }

    /// Whether a step follows this many rows.
    #[inline(always)]
    pub fn is_due(&self, rows: u64) -> bool {
        self.is_on() && rows.is_multiple_of(self.rows)
    }

    /// What this many steps multiply a weight by. It is never subnormal, which would be slow.
    pub fn factor(&self, steps: u32) -> f64 {
        let exponent = -self.rate * f64::from(steps);
        if exponent > f64::TINY.ln() { exponent.exp() } else { 0.0 }
    }

    /// The factor that a column has yet to get.
    #[inline(always)]
    pub fn owed(&self, column: usize) -> f64 {
        let missed = self.epoch.wrapping_sub(self.epochs[column]);
        self.factors.get(missed as usize).copied().unwrap_or_else(|| self.factor(missed))
    }

    /// What is left of a column's `count` by now.
    #[inline(always)]
    pub fn faded(&self, column: usize, count: f64) -> f64 {
        let left = count * self.owed(column);
        if left > f64::TINY { left } else { 0.0 }
    }
}
