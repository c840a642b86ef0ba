//! The Cholesky factor of a Hessian with a penalty for each column.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par};

/// Shares of the diagonal that are added to it in turn, until rounding lets the factor exist.
const JITTERS: [f64; 4] = [1e-13, 1e-10, 1e-6, 1e-2];

#[derive(Clone, Debug)]
pub(super) struct Ridge {
    lower: Mat<f64>,
    /// The other columns have not varied, and keep a slope of 0.
    is_free: Vec<bool>,
}

impl Ridge {
    /// Factors `scale · gram + diag(added)`. A column with `None` is left out.
    pub fn new(gram: MatRef<'_, f64>, scale: f64, added: impl Fn(usize) -> Option<f64>) -> Self {
        let size = gram.nrows();
        let diagonal = |j| added(j).map(|added| scale * gram[(j, j)] + added);
        let diagonal: Vec<_> = (0..size).map(|j| diagonal(j).filter(|it| it.is_normal())).collect();
        let is_free: Vec<bool> = diagonal.iter().map(Option::is_some).collect();
        let mut lower = Mat::zeros(size, size);
        let scratch = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut memory = MemBuffer::new(scratch);
        for jitter in JITTERS {
            for j in 0..size {
                let column = lower.col_as_slice_mut(j);
                column[j] = diagonal[j].map_or(1.0, |entry| entry * (1.0 + jitter));
                for i in j + 1..size {
                    column[i] = if is_free[i] && is_free[j] { scale * gram[(i, j)] } else { 0.0 };
                }
            }
            let stack = MemStack::new(&mut memory);
            if cholesky_in_place(
                lower.as_mut(),
                Default::default(),
                Par::Seq,
                stack,
                Default::default(),
            )
            .is_ok()
            {
                return Self { lower, is_free };
            }
        }
        Self { lower: Mat::identity(size, size), is_free: vec![false; size] }
    }

    pub fn solve(&self, right: &mut [f64]) {
        right
            .iter_mut()
            .zip(&self.is_free)
            .filter(|(_, is_free)| !**is_free)
            .for_each(|(x, _)| *x = 0.0);
        let mut column = MatMut::from_column_major_slice_mut(right, self.is_free.len(), 1);
        solve_lower_triangular_in_place(self.lower.as_ref(), column.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower.transpose(), column, Par::Seq);
    }

    /// The lower triangular `M` for which the inverse is `M'M`. Columns that are left out get 0.
    pub fn inverse_root(&self) -> Mat<f64> {
        let mut root = Mat::zeros(self.is_free.len(), self.is_free.len());
        invert_lower_triangular(root.as_mut(), self.lower.as_ref(), Par::Seq);
        (0..self.is_free.len()).filter(|&j| !self.is_free[j]).for_each(|j| root[(j, j)] = 0.0);
        root
    }

    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let root = self.inverse_root();
        (0..root.ncols()).map(|j| root.col_as_slice(j)[j..].iter().map(|x| x * x).sum()).collect()
    }
}
