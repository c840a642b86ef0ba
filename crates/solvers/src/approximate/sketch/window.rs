//! The Kalman filter in the coordinates of the stored rows.
//!
//! With `W` the stored rows, `C` the diagonal covariance and `r` the residuals under the settled slopes,
//! the current slopes are the settled ones plus `C W' (noise + W C W')⁻¹ r`. The factors `L D L'` of
//! that small matrix gain a row for each new row, and yield its prediction on the way.

use ksgd_kernels::sketch::{self, Stack};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Level, Real, blas};

use crate::Result;
use crate::numeric::aligned::{Aligned, padded};

/// No row's noise is taken to be below this many rounding errors of its own `u'Cu`. That keeps
/// the pivots positive when rows are dependent and far outweigh the prior.
const NOISE_FLOOR: f64 = 128.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// Each row's noise variance: 1, but for forgetting.
    pub noise: Vec<f64>,
    /// `W C W'`, as a packed lower triangle.
    pub gram: Vec<f64>,
    /// `r`, with the targets of one row together.
    residuals: Vec<f64>,
    factors: Factors,
}

#[derive(Clone, Debug, Default)]
struct Factors {
    level: Level,
    /// The share of a row's `u'Cu` that its noise is at least.
    floor: f64,
    stride: usize,
    /// `L`, column after column. Only what lies below the diagonal means anything.
    columns: Aligned<f64>,
    /// `1 / D`.
    reciprocals: Vec<f64>,
    /// `L⁻¹ r`, target after target.
    innovations: Vec<f64>,
    /// Two rows.
    scratch: Aligned<f64>,
}

impl Factors {
    /// Leaves `D⁻¹L⁻¹ products` and `L⁻¹ products` in the two rows of scratch.
    #[inline]
    fn eliminate(&mut self, products: &[f64]) {
        let (n, stride) = (products.len(), self.stride);
        let (row, solved) = self.scratch.split_at_mut(stride);
        row[..n].copy_from_slice(products);
        row[n..padded::<f64>(n)].fill(0.0);
        sketch::eliminate(
            self.level,
            Stack { values: &self.columns, stride },
            row,
            &mut solved[..n],
        );
        for ((entry, solved), reciprocal) in
            row[..n].iter_mut().zip(&*solved).zip(&self.reciprocals)
        {
            *entry = solved * reciprocal;
        }
    }
}

impl Window {
    /// An empty window for rows of `T`.
    pub fn new<T: Real>(level: Level, capacity: usize, targets: usize) -> Result<Self> {
        // An odd number of cache lines spreads a row of `L` over the cache's sets.
        let stride = padded::<f64>(capacity) | padded::<f64>(1);
        let factors = Factors {
            level,
            floor: NOISE_FLOOR * T::EPSILON,
            stride,
            columns: Aligned::zeros(capacity * stride)?,
            reciprocals: vec![0.0; capacity],
            innovations: vec![0.0; targets * stride],
            scratch: Aligned::zeros(2 * stride)?,
        };
        Ok(Self {
            noise: Vec::with_capacity(capacity),
            gram: Vec::with_capacity(packed_row(capacity)),
            residuals: Vec::with_capacity(capacity * targets),
            factors,
        })
    }

    /// The same rows, now held in `T`.
    pub fn held_in<T: Real>(&self) -> Self {
        let mut window = self.clone();
        window.factors.floor = NOISE_FLOOR * T::EPSILON;
        window
    }

    pub fn len(&self) -> usize {
        self.noise.len()
    }

    /// Keeps the rows, and leaves no step waiting.
    pub fn clear_residuals(&mut self) {
        self.residuals.fill(0.0);
        self.factors.innovations.fill(0.0);
    }

    pub fn clear(&mut self) {
        [&mut self.noise, &mut self.gram, &mut self.residuals].into_iter().for_each(Vec::clear);
    }

    /// Adds a row, given the packed `gram` that holds its products. Each of `residuals` becomes the
    /// part of it that the earlier rows predicted.
    pub fn push(&mut self, gram: &[f64], noise: f64, residuals: &mut [f64]) {
        let n = self.len();
        let products = &gram[packed_row(n)..][..=n];
        self.noise.push(noise);
        self.gram.extend_from_slice(products);
        self.residuals.extend_from_slice(residuals);

        let Factors { level, floor, stride, .. } = self.factors;
        self.factors.eliminate(&products[..n]);
        let Factors { columns, reciprocals, innovations, scratch, .. } = &mut self.factors;
        let (row, solved) = (&scratch[..n], &scratch[stride..][..n]);
        columns.chunks_exact_mut(stride).zip(row).for_each(|(column, entry)| column[n] = *entry);
        let unexplained = products[n] - blas::dot(level, row, solved);
        reciprocals[n] = 1.0 / (noise.max(floor * products[n]) + unexplained.max(0.0));
        for (innovations, residual) in innovations.chunks_exact_mut(stride).zip(residuals) {
            let predicted = blas::dot(level, row, &innovations[..n]);
            innovations[n] = std::mem::replace(residual, predicted) - predicted;
        }
    }

    /// What the stored rows add to the first target's prediction for a row that has these products
    /// with them, and what they take from its variance.
    pub fn forecast(&mut self, products: &[f64]) -> [f64; 2] {
        self.factors.eliminate(products);
        let (n, Factors { level, stride, innovations, scratch, .. }) = (self.len(), &self.factors);
        [&innovations[..n], &scratch[*stride..][..n]]
            .map(|other| blas::dot(*level, &scratch[..n], other))
    }

    /// Writes `(noise + W C W')⁻¹ r`, target after target: each stored row's share of the step.
    pub fn shares<'a>(&self, room: &'a mut [f64]) -> &'a [f64] {
        let (n, Factors { level, stride, .. }) = (self.len(), &self.factors);
        let Factors { columns, reciprocals, innovations, .. } = &self.factors;
        let shares = &mut room[..self.residuals.len()];
        for (innovations, shares) in innovations.chunks(*stride).zip(shares.chunks_mut(n.max(1))) {
            for k in (0..n).rev() {
                let later = blas::dot(*level, &columns[k * stride..][k + 1..n], &shares[k + 1..]);
                shares[k] = innovations[k] * reciprocals[k] - later;
            }
        }
        shares
    }
}
