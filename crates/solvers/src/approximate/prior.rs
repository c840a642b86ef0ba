//! What the wide methods' priors have in common, and how two posteriors are pooled.

use crate::{Alpha, Options, Prior};

/// The part of a prior that does not depend on the rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct BasePrior {
    pub kind: Prior,
    pub gamma: f64,
    /// The ridge penalty, which each column's precision has besides.
    pub alpha: f64,
    /// The pass under way, from 1. The prior grows with it, or repeated rows would be overfitted.
    pub pass: f64,
    /// How many separately fitted models have been merged into this one.
    pub shards: f64,
}

impl BasePrior {
    pub fn new(kind: Prior, gamma: f64) -> Self {
        Self { kind, gamma, alpha: 0.0, pass: 1.0, shards: 1.0 }
    }

    /// The same prior before any row.
    pub fn fresh(self) -> Self {
        Self { pass: 1.0, shards: 1.0, ..self }
    }

    pub fn set_alpha(&mut self, options: &Options) {
        self.alpha = if let Some(Alpha::Fixed(alpha)) = options.alpha { alpha } else { 0.0 };
    }

    #[inline(always)]
    pub fn is_scaled(&self) -> bool {
        self.kind == Prior::Scaled
    }

    /// What multiplies the precision in the first pass.
    ///
    /// The prior of K shards counts √K times: between once, which suits shards that learn unrelated
    /// things, and K times, which suits shards that learn the same.
    pub fn multiple(&self) -> f64 {
        self.gamma * self.shards.sqrt()
    }

    pub fn merge(&mut self, other: &Self) {
        self.pass = self.pass.max(other.pass);
        self.shards += other.shards;
    }
}

/// The precision-weighted mean of two models' estimates of one slope.
#[derive(Clone, Copy)]
pub(super) struct Pooling([f64; 2]);

impl Pooling {
    /// `pooled` is the merged model's precision. If it is 0, our estimate stays.
    #[inline(always)]
    pub fn new(precisions: [f64; 2], pooled: f64) -> Self {
        Self(if pooled > 0.0 { precisions.map(|precision| precision / pooled) } else { [1.0, 0.0] })
    }

    /// Each slope is taken as its distance from the prior's mean.
    #[inline(always)]
    pub fn mean(self, [ours, theirs]: [f64; 2]) -> f64 {
        self.0[0] * ours + self.0[1] * theirs
    }
}
