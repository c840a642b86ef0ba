//! A symmetric matrix as `Q T Q'`, in which a solve with any shift of the diagonal costs O(p).

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect,
    apply_block_householder_sequence_transpose_on_the_left_in_place_with_conj as reflect_back,
};
use faer::{Col, Conj, Mat, MatMut, Par};

/// How many reflections are applied together.
const BLOCK: usize = 4;

pub(super) struct Tridiagonal {
    /// `T` on and just below the diagonal, and the reflections of `Q` below that.
    packed: Mat<f64>,
    factors: Mat<f64>,
    /// Each diagonal entry of `T`, with the one before it in its row.
    band: Vec<[f64; 2]>,
}

/// `T + αI = L D L'`.
pub(super) struct Shifted {
    /// Each entry of `D`, with the one before the diagonal in its row of `L`.
    steps: Vec<[f64; 2]>,
    /// The trace of `α (T + αI)⁻¹`.
    pub shrinkage: f64,
}

impl Tridiagonal {
    /// Only the lower triangle is read.
    pub fn new(mut packed: Mat<f64>) -> Self {
        let size = packed.nrows();
        let mut factors = Mat::zeros(BLOCK, size.saturating_sub(1));
        let needs = tridiag_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let (matrix, scratch) = (packed.as_mut(), &mut MemBuffer::new(needs));
        tridiag_in_place(
            matrix,
            factors.as_mut(),
            Par::Seq,
            MemStack::new(scratch),
            Default::default(),
        );
        let before = |i: usize| if i > 0 { packed[(i, i - 1)] } else { 0.0 };
        let band = (0..size).map(|i| [packed[(i, i)], before(i)]).collect();
        Self { packed, factors, band }
    }

    pub fn size(&self) -> usize {
        self.band.len()
    }

    /// `Q x`, or with `transposed`, `Q'x`.
    pub fn rotate(&self, x: MatMut<'_, f64>, transposed: bool) {
        let Some(count @ 1..) = self.size().checked_sub(1) else { return };
        let scratch = &mut MemBuffer::new(reflect_scratch::<f64>(count, BLOCK, x.ncols()));
        let (basis, rest) = (self.packed.submatrix(1, 0, count, count), x.subrows_mut(1, count));
        let apply = if transposed { reflect_back::<f64> } else { reflect::<f64> };
        apply(basis, self.factors.as_ref(), Conj::No, rest, Par::Seq, MemStack::new(scratch));
    }

    pub fn shifted(&self, alpha: f64) -> Shifted {
        Shifted::new(&self.band, alpha)
    }
}

impl Shifted {
    /// For a `T` with no negative eigenvalue, given each entry of its diagonal with the one before it
    /// in its row. The trace is the derivative of `log det (T + αI)`.
    pub fn new(band: &[[f64; 2]], alpha: f64) -> Self {
        let (mut pivot, mut slope, mut trace) = (1.0, 0.0, 0.0);
        let steps = band.iter().map(|&[diagonal, before]| {
            let multiple = before / pivot;
            pivot = (diagonal - multiple * before).max(0.0) + alpha;
            slope = 1.0 + multiple * multiple * slope;
            trace += alpha * slope / pivot;
            [pivot, multiple]
        });
        Self { steps: steps.collect(), shrinkage: trace }
    }

    /// The log of the determinant of `(T + αI) / α`.
    pub fn log_determinant(&self, alpha: f64) -> f64 {
        self.steps.iter().map(|[pivot, _]| (pivot / alpha).ln()).sum()
    }

    /// `x'(T + αI)⁻¹ x`.
    pub fn inverse_form(&self, x: &Col<f64>) -> f64 {
        let mut last = 0.0;
        let terms = x.iter().zip(&self.steps).map(|(x, [pivot, multiple])| {
            last = x - multiple * last;
            last * (last / pivot)
        });
        terms.sum()
    }

    /// `(T + αI)⁻¹ x`.
    pub fn solve(&self, x: &Col<f64>) -> Col<f64> {
        let (mut x, mut last) = (x.clone(), 0.0);
        for (x, [pivot, multiple]) in x.iter_mut().zip(&self.steps) {
            last = *x - multiple * last;
            *x = last / pivot;
        }
        let mut carried = 0.0;
        for (x, [_, multiple]) in x.iter_mut().zip(&self.steps).rev() {
            *x -= carried;
            carried = multiple * *x;
        }
        x
    }
}
