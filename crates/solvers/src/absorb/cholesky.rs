//! The Cholesky factor of a matrix that may be singular, and whose diagonal is at most 1.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, Par};

/// These matrices are differences of sums of squares, so a pivot below this is their rounding.
pub(super) const LOST: f64 = 1e-10;
/// It replaces a pivot that is lost, which holds that unknown at 0.
const HUGE: f64 = 1e100;
/// How many columns are finished before the later ones are touched.
const PANEL: usize = 48;

#[derive(Clone, Debug)]
pub(super) struct Cholesky {
    /// `L`, on and below the diagonal.
    pub lower: Mat<f64>,
}

impl Cholesky {
    /// Only the lower triangle is read.
    pub fn new(mut lower: Mat<f64>) -> Self {
        let size = lower.nrows();
        for first in (0..size).step_by(PANEL) {
            let count = PANEL.min(size - first);
            let (mut panel, later) = lower
                .submatrix_mut(first, first, size - first, size - first)
                .split_at_col_mut(count);
            for j in 0..count {
                let (done, rest) =
                    panel.as_mut().subrows_mut(j, size - first - j).split_at_col_mut(j);
                let (done, mut column) = (done.as_ref(), rest.col_mut(0));
                column -= done * done.row(0).transpose();
                column[0] = if column[0] > LOST { column[0] } else { HUGE };
                let scale = column[0].sqrt().recip();
                column *= faer::Scale(scale);
            }
            let (below, rest) =
                (panel.as_ref().split_at_row(count).1, later.split_at_row_mut(count).1);
            let (triangle, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            matmul(
                rest,
                triangle,
                Accum::Add,
                below,
                whole,
                below.transpose(),
                whole,
                -1.0,
                Par::Seq,
            );
        }
        Self { lower }
    }

    pub fn is_dependent(&self, unknown: usize) -> bool {
        self.lower[(unknown, unknown)] > 2.0
    }

    pub fn rank(&self) -> usize {
        (0..self.lower.nrows()).filter(|&unknown| !self.is_dependent(unknown)).count()
    }

    /// `x = L⁻¹x`.
    pub fn solve_lower(&self, x: MatMut<'_, f64>) {
        solve_lower_triangular_in_place(self.lower.as_ref(), x, Par::Seq);
    }

    /// `x = (L L')⁻¹x`.
    pub fn solve(&self, mut x: MatMut<'_, f64>) {
        self.solve_lower(x.as_mut());
        solve_upper_triangular_in_place(self.lower.transpose(), x, Par::Seq);
    }
}
