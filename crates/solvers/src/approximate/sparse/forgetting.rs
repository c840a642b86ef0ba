//! Forgetting, which reaches a column only when a row holds it.

use ksgd_kernels::Real;

use crate::Prior;

/// Under the scaled prior, forgetting is saved up until it comes to this factor.
const STEP: f64 = 0.97;
const TABLED_EPOCHS: u32 = 512;

#[derive(Clone, Debug, Default)]
pub(super) struct Forgetting {
    /// How many steps of forgetting there have been, and how many each column has had, modulo 2³².
    pub epoch: u32,
    pub epochs: Vec<u32>,
    /// How many rows there are from one step to the next; 0 without forgetting.
    rows: u64,
    /// One step multiplies the weights by `exp(−rate)`.
    rate: f64,
    factors: Vec<f64>,
}

impl Forgetting {
    pub fn new(prior: Prior, forgetting: f64) -> Self {
        let mut steps = Self::default();
        if forgetting < 1.0 {
            steps.rows = match prior {
                Prior::Identity => 1,
                Prior::Scaled => (((1.0 - STEP) / (1.0 - forgetting)) as u64).max(1),
            };
            steps.rate = -forgetting.ln() * steps.rows as f64;
            steps.factors = (0..TABLED_EPOCHS).map(|missed| steps.factor(missed)).collect();
        }
        steps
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
