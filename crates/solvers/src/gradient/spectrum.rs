//! The step that the matrix forms of AdaGrad share: an inverse square root on a few directions.

use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::{ColMut, MatRef, Par};
use ksgd_kernels::{Level, blas};

use super::stack::Stack;
use crate::Result;

/// A value below this share of the largest is rounding, and its direction is left out.
const NEGLIGIBLE: f64 = 1e-12;

/// Orthonormal vectors `V` with values `s`, and the room to compute them without allocating.
#[derive(Clone, Debug, Default)]
pub(super) struct Spectrum {
    vectors: Stack<f64>,
    values: Vec<f64>,
    work: Vec<MaybeUninit<u8>>,
}

impl Spectrum {
    fn new(length: usize, count: usize, work: StackReq) -> Result<Self> {
        Ok(Self {
            vectors: Stack::zeros(count, length)?,
            values: vec![0.0; count],
            work: vec![MaybeUninit::uninit(); work.unaligned_bytes_required()],
        })
    }

    /// Room for [`set_to_eigenvectors`](Self::set_to_eigenvectors).
    pub fn for_symmetric(size: usize) -> Result<Self> {
        let (vectors, tuning) = (ComputeEigenvectors::Yes, Default::default());
        Self::new(size, size, evd::self_adjoint_evd_scratch::<f64>(size, vectors, Par::Seq, tuning))
    }

    /// Room for [`set_to_left_singular_vectors`](Self::set_to_left_singular_vectors).
    pub fn for_tall(rows: usize, columns: usize) -> Result<Self> {
        let (left, right) = (ComputeSvdVectors::Thin, ComputeSvdVectors::No);
        let work =
            svd::svd_scratch::<f64>(rows, columns, left, right, Par::Seq, Default::default());
        Self::new(rows, columns, work)
    }

    /// If the decomposition fails to converge, no direction is kept.
    pub fn set_to_eigenvectors(&mut self, matrix: MatRef<'_, f64>) {
        let values = ColMut::from_slice_mut(&mut self.values).as_diagonal_mut();
        let (vectors, work) = (Some(self.vectors.matrix_mut()), MemStack::new(&mut self.work));
        if evd::self_adjoint_evd(matrix, values, vectors, Par::Seq, work, Default::default())
            .is_err()
        {
            self.values.fill(0.0);
        }
    }

    /// If the decomposition fails to converge, no direction is kept.
    pub fn set_to_left_singular_vectors(&mut self, matrix: MatRef<'_, f64>) {
        let values = ColMut::from_slice_mut(&mut self.values).as_diagonal_mut();
        let (left, work) = (Some(self.vectors.matrix_mut()), MemStack::new(&mut self.work));
        if svd::svd(matrix, values, left, None, Par::Seq, work, Default::default()).is_err() {
            self.values.fill(0.0);
        }
    }

    /// Writes `adapted = V diag(s)^−½ V'g` and `rest = g − V V'g`, all of one length.
    pub fn split(&self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]) {
        let least = NEGLIGIBLE * self.values.iter().copied().fold(0.0, f64::max);
        adapted.fill(0.0);
        rest.copy_from_slice(g);
        for (index, value) in self.values.iter().enumerate().filter(|(_, value)| **value > least) {
            let vector = &self.vectors.get(index)[..g.len()];
            let along = blas::dot(level, vector, g);
            blas::axpy(level, along / value.sqrt(), vector, adapted);
            blas::axpy(level, -along, vector, rest);
        }
    }
}
