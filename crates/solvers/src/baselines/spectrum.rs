//! The step that the matrix forms of AdaGrad share: an inverse square root on a few directions.

use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, MatRef, Par};
use ksgd_kernels::{Level, blas, jacobi};

use crate::Result;
use crate::numeric::matrix::Matrix;

/// A value below this share of the largest is rounding, and its direction is left out.
const NEGLIGIBLE: f64 = 1e-12;
/// The warm start is renewed this often, so that rounding cannot pile up in it.
const WARM_STARTS: u32 = 256;

/// The right singular vectors of the last matrix. The next differs by one row's gradient, so they
/// nearly orthogonalise it too.
#[derive(Clone, Debug, Default)]
pub(super) struct RightVectors {
    vectors: Matrix<f64>,
    uses_left: u32,
}

impl RightVectors {
    /// This one if it is for matrices of `columns` columns, and else a fresh one.
    pub fn resized(&self, columns: usize) -> Result<Self> {
        if self.vectors.rows() == columns {
            return Ok(self.clone());
        }
        Ok(Self { vectors: Matrix::limited(columns, columns)?, uses_left: 0 })
    }

    pub fn reset(&mut self) {
        self.uses_left = 0;
    }

    fn next_use(&mut self) -> &mut Matrix<f64> {
        if self.uses_left == 0 {
            self.vectors.clear();
            (0..self.vectors.rows()).for_each(|i| self.vectors.row_mut(i)[i] = 1.0);
            self.uses_left = WARM_STARTS;
        }
        self.uses_left -= 1;
        &mut self.vectors
    }
}

/// Orthonormal vectors `V` with values `s`, and the room to compute them without allocating.
#[derive(Clone, Debug, Default)]
pub(super) struct Spectrum {
    vectors: Matrix<f64>,
    values: Vec<f64>,
    work: Vec<MaybeUninit<u8>>,
}

impl Spectrum {
    fn new(length: usize, count: usize, work: StackReq) -> Result<Self> {
        Ok(Self {
            vectors: Matrix::limited(count, length)?,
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
        Self::new(rows, columns, StackReq::EMPTY)
    }

    /// If the decomposition fails to converge, no direction is kept.
    pub fn set_to_eigenvectors(&mut self, matrix: MatRef<'_, f64>) {
        let values = ColMut::from_slice_mut(&mut self.values).as_diagonal_mut();
        let (vectors, work) = (Some(self.vectors.as_columns_mut()), MemStack::new(&mut self.work));
        if evd::self_adjoint_evd(matrix, values, vectors, Par::Seq, work, Default::default())
            .is_err()
        {
            self.values.fill(0.0);
        }
    }

    /// Improves the `right_vectors`, too.
    pub fn set_to_left_singular_vectors(
        &mut self,
        level: Level,
        matrix: MatRef<'_, f64>,
        right_vectors: &mut RightVectors,
    ) {
        let size = matrix.norm_max();
        if size < f64::MIN_POSITIVE {
            return self.values.fill(0.0);
        }
        let right = right_vectors.next_use();
        matmul(
            self.vectors.as_columns_mut(),
            Accum::Replace,
            matrix,
            right.as_columns(),
            1.0 / size,
            Par::Seq,
        );
        jacobi::orthogonalise(level, self.vectors.rotatable(), right.rotatable(), &mut self.values);
        for (index, value) in self.values.iter_mut().enumerate().filter(|(_, value)| **value > 0.0)
        {
            blas::scale(level, 1.0 / value.sqrt(), self.vectors.row_mut(index));
            *value = size * value.sqrt();
        }
    }

    /// Writes `adapted = V diag(s)^−½ V'g` and `rest = g − V V'g`, all of one length.
    pub fn split(&self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]) {
        let least = NEGLIGIBLE * self.values.iter().copied().fold(0.0, f64::max);
        adapted.fill(0.0);
        rest.copy_from_slice(g);
        for (index, value) in self.values.iter().enumerate().filter(|(_, value)| **value > least) {
            let vector = &self.vectors.row(index)[..g.len()];
            let along = blas::dot(level, vector, g);
            blas::axpy(level, along / value.sqrt(), vector, adapted);
            blas::axpy(level, -along, vector, rest);
        }
    }
}
