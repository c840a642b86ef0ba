//! A Cholesky factor that gains and loses columns at O(k²) each.

use faer::{Mat, Side};
use ksgd_kernels::{Level, blas};

/// No pivot is below this share of its diagonal entry, so that a singular matrix has a factor too.
const LEAST_PIVOT: f64 = 1e-13;

/// The rows of the lower triangle `L`.
#[derive(Default)]
pub(super) struct Cholesky(Vec<Vec<f64>>);

impl Cholesky {
    /// The factor of the matrix with these entries, which are asked for on and below the diagonal.
    pub fn new(level: Level, size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let matrix = Mat::from_fn(size, size, |i, j| if i < j { 0.0 } else { entry(i, j) });
        if let Ok(blocked) = matrix.llt(Side::Lower) {
            let row = |i| blocked.L().row(i).iter().take(i + 1).copied().collect();
            return Self((0..size).map(row).collect());
        }
        let mut factor = Self::default();
        (0..size).for_each(|i| _ = factor.push(level, (0..=i).map(|j| entry(i, j)).collect()));
        factor
    }

    /// Appends a row of the matrix, which ends on the diagonal. Says whether it is independent of
    /// the earlier ones.
    pub fn push(&mut self, level: Level, mut row: Vec<f64>) -> bool {
        let (diagonal, earlier) = row.split_last_mut().expect("a diagonal entry");
        self.solve_lower(level, earlier);
        let (pivot, least) =
            (*diagonal - blas::dot(level, earlier, earlier), LEAST_PIVOT * *diagonal);
        *diagonal = pivot.max(least).sqrt();
        self.0.push(row);
        pivot > least
    }

    /// Removes a row and column of the matrix, and restores the triangle by Givens rotations.
    pub fn remove(&mut self, index: usize) {
        self.0.remove(index);
        let mut rotations: Vec<[f64; 2]> = Vec::with_capacity(self.0.len() - index);
        for row in &mut self.0[index..] {
            let mut carried = row[index];
            for (j, [cos, sin]) in (index..).zip(&rotations) {
                (row[j], carried) =
                    (cos * carried + sin * row[j + 1], cos * row[j + 1] - sin * carried);
            }
            let last = row.pop().expect("an entry past the diagonal");
            let length = carried.hypot(last);
            row[index + rotations.len()] = length;
            rotations.push([carried / length, last / length]);
        }
    }

    fn solve_lower(&self, level: Level, x: &mut [f64]) {
        for (i, row) in self.0.iter().enumerate() {
            x[i] = (x[i] - blas::dot(level, &row[..i], &x[..i])) / row[i];
        }
    }

    /// `x = (L L')⁻¹ x`.
    pub fn solve(&self, level: Level, x: &mut [f64]) {
        self.solve_lower(level, x);
        for (i, row) in self.0.iter().enumerate().rev() {
            x[i] /= row[i];
            blas::axpy(level, -x[i], &row[..i], &mut x[..i]);
        }
    }
}
