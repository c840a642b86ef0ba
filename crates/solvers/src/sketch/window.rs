//! The Kalman filter in the coordinates of the stored rows.
//!
//! With `W` the stored rows, `C` the diagonal metric and `r` the residuals under the settled slopes,
//! the current slopes are the settled ones plus `C W' (noise + W C W')⁻¹ r`. The Cholesky factor of
//! that small matrix gains a row for each new row, and yields its prediction on the way.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::{Mat, Par};
use ksgd_kernels::sketch::{TILE_ROWS, weight_index};
use ksgd_kernels::{Level, Real, blas};

/// No row's noise is taken to be below this many rounding errors of its own `u'Cu`. That keeps
/// the pivots positive when rows are dependent and far outweigh the prior.
const NOISE_FLOOR: f64 = 128.0;

/// How many numbers the first `rows` rows of a packed lower triangle hold.
pub(super) fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Window {
    /// Each row's noise variance: 1, but for forgetting.
    noise: Vec<f64>,
    /// `W C W'`, as a packed lower triangle.
    gram: Vec<f64>,
    /// `L`, with `L L' = noise + W C W'`, packed alike.
    factor: Vec<f64>,
    /// `L⁻¹ r` for each target.
    whitened: Vec<Vec<f64>>,
}

impl Window {
    pub fn new(targets: usize) -> Self {
        Self { whitened: vec![Vec::new(); targets], ..Self::default() }
    }

    pub fn reserve(&mut self, capacity: usize) {
        let reserve = |values: &mut Vec<f64>, total| values.reserve_exact(total - values.len());
        reserve(&mut self.gram, triangle(capacity));
        reserve(&mut self.factor, triangle(capacity));
        self.whitened.iter_mut().chain([&mut self.noise]).for_each(|v| reserve(v, capacity));
    }

    pub fn len(&self) -> usize {
        self.noise.len()
    }

    pub fn clear(&mut self) {
        let all = [&mut self.noise, &mut self.gram, &mut self.factor];
        self.whitened.iter_mut().chain(all).for_each(Vec::clear);
    }

    /// Adds a row, given the packed `gram` that holds its products. Each of `residuals` becomes the
    /// part of it that the earlier rows foretold.
    pub fn push<T: Real>(&mut self, level: Level, gram: &[f64], noise: f64, residuals: &mut [f64]) {
        let n = self.len();
        let products = &gram[triangle(n)..][..=n];
        self.noise.push(noise);
        self.gram.extend_from_slice(products);
        self.factor.extend_from_slice(products);
        let (earlier, row) = self.factor.split_at_mut(triangle(n));
        for i in 0..n {
            let above = &earlier[triangle(i)..][..=i];
            row[i] = (row[i] - blas::dot(level, &above[..i], &row[..i])) / above[i];
        }
        let unexplained = products[n] - blas::dot(level, &row[..n], &row[..n]);
        let noise = noise.max(NOISE_FLOOR * T::EPSILON * products[n]);
        row[n] = (noise + unexplained.max(0.0)).sqrt();
        for (whitened, residual) in self.whitened.iter_mut().zip(residuals) {
            let foretold = blas::dot(level, &row[..n], whitened);
            whitened.push((*residual - foretold) / row[n]);
            *residual = foretold;
        }
    }

    /// Writes `(noise + W C W')⁻¹ r`, target after target: each stored row's share of the step.
    pub fn shares(&self, level: Level, shares: &mut [f64]) {
        for (whitened, shares) in self.whitened.iter().zip(shares.chunks_mut(self.len().max(1))) {
            shares[..self.len()].copy_from_slice(whitened);
            for i in (0..self.len()).rev() {
                let row = &self.factor[triangle(i)..][..=i];
                shares[i] /= row[i];
                blas::axpy(level, -shares[i], &row[..i], &mut shares[..i]);
            }
        }
    }

    pub fn is_consistent(&self, targets: usize) -> bool {
        [&self.gram, &self.factor].iter().all(|packed| packed.len() == triangle(self.len()))
            && self.whitened.len() == targets
            && self.whitened.iter().all(|whitened| whitened.len() == self.len())
    }
}

/// Finds the mixtures of the stored rows that hold the most information.
pub(super) struct Rotation<T> {
    /// Laid out for [`ksgd_kernels::sketch::rotate`].
    pub weights: Vec<T>,
    matrix: Mat<f64>,
    vectors: Mat<f64>,
    values: Diag<f64>,
    scales: Vec<f64>,
    workspace: MemBuffer,
}

impl<T: Real> Rotation<T> {
    pub fn new(capacity: usize) -> Self {
        let wanted = ComputeEigenvectors::Yes;
        let workspace =
            self_adjoint_evd_scratch::<f64>(capacity, wanted, Par::Seq, Default::default());
        Self {
            weights: vec![T::ZERO; capacity * capacity.next_multiple_of(TILE_ROWS)],
            matrix: Mat::zeros(capacity, capacity),
            vectors: Mat::zeros(capacity, capacity),
            values: Diag::zeros(capacity),
            scales: vec![0.0; capacity],
            workspace: MemBuffer::new(workspace),
        }
    }

    /// Sets the weights to at most `most` leading eigenvectors of `W C W'`, and returns how many.
    /// A row counts `decay / noise` times.
    pub fn choose(&mut self, window: &Window, decay: f64, most: usize) -> usize {
        let n = window.len();
        for (scale, noise) in self.scales.iter_mut().zip(&window.noise) {
            *scale = (decay / noise).sqrt();
        }
        let largest = (0..n).map(|i| window.gram[triangle(i) + i]).fold(0.0, f64::max);
        let negligible = T::EPSILON * T::EPSILON;
        if largest <= negligible {
            return 0;
        }
        for i in 0..n {
            for (j, product) in window.gram[triangle(i)..][..=i].iter().enumerate() {
                self.matrix[(i, j)] = product * (self.scales[i] / largest) * self.scales[j];
            }
        }
        let mut values = self.values.column_vector_mut().subrows_mut(0, n);
        let solved = self_adjoint_evd(
            self.matrix.submatrix(0, 0, n, n),
            values.as_mut().as_diagonal_mut(),
            Some(self.vectors.submatrix_mut(0, 0, n, n)),
            Par::Seq,
            MemStack::new(&mut self.workspace),
            Default::default(),
        );
        // Directions that are not kept go to the diagonal, so keeping none is safe if that failed.
        let strong = |&rank: &usize| solved.is_ok() && values[n - 1 - rank] * largest > negligible;
        let kept = (0..most.min(n)).take_while(strong).count();
        self.weights[..n * kept.next_multiple_of(TILE_ROWS)].fill(T::ZERO);
        for output in 0..kept {
            for (input, scale) in self.scales[..n].iter().enumerate() {
                let weight = scale * self.vectors[(input, n - 1 - output)];
                // Tiny weights would only make subnormal products, which are slow.
                if weight.abs() > negligible {
                    self.weights[weight_index(n, input, output)] = T::from_f64(weight);
                }
            }
        }
        kept
    }
}

impl<T: Real> Default for Rotation<T> {
    fn default() -> Self {
        Self::new(1)
    }
}

impl<T: Real> Clone for Rotation<T> {
    fn clone(&self) -> Self {
        Self::new(self.scales.len())
    }
}

impl<T> std::fmt::Debug for Rotation<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Rotation").finish_non_exhaustive()
    }
}
