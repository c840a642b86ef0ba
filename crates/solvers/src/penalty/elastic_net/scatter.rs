//! The products of the centred columns `[features targets]`, as a Gram matrix or as rows.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use ksgd_kernels::{Level, blas};

/// A sparse combination of the columns. That of a fit gives its residuals: the target, less each
/// feature times its slope.
pub(super) type Combination = Vec<(usize, f64)>;

/// The matrix `S = Z'Z`.
pub(super) enum Scatter {
    /// `S`, whole.
    Gram(Mat<f64>),
    /// `Z`, which is smaller while there are fewer rows than columns.
    Rows(Mat<f64>),
}

impl Scatter {
    pub fn diagonal(&self, level: Level, j: usize) -> f64 {
        match self {
            Self::Gram(gram) => gram[(j, j)],
            Self::Rows(rows) => blas::dot(level, rows.col_as_slice(j), rows.col_as_slice(j)),
        }
    }

    /// `out += S[left, right]`.
    pub fn add_block(&self, left: &[usize], right: &[usize], out: &mut Mat<f64>) {
        match self {
            Self::Gram(gram) => {
                for (k, column) in right.iter().map(|&j| gram.col_as_slice(j)).enumerate() {
                    out.col_as_slice_mut(k)
                        .iter_mut()
                        .zip(left)
                        .for_each(|(x, &i)| *x += column[i]);
                }
            }
            Self::Rows(rows) => {
                let [left, right] = [left, right].map(|columns| {
                    let mut chosen = Mat::zeros(rows.nrows(), columns.len());
                    for (k, &j) in columns.iter().enumerate() {
                        chosen.col_as_slice_mut(k).copy_from_slice(rows.col_as_slice(j));
                    }
                    chosen
                });
                matmul(out, Accum::Add, left.transpose(), right, 1.0, Par::Seq);
            }
        }
    }

    /// Adds `S v` to the column of `out` of each `v` that is given.
    pub fn add_products(&self, level: Level, vectors: &[Option<&Combination>], out: &mut Mat<f64>) {
        let combine_into = |matrix: &Mat<f64>, out: &mut Mat<f64>| {
            for (k, vector) in vectors.iter().enumerate() {
                vector.inspect(|vector| combine(level, matrix, vector, out.col_as_slice_mut(k)));
            }
        };
        match self {
            Self::Gram(gram) => combine_into(gram, out),
            Self::Rows(rows) => {
                let mut residuals = Mat::zeros(rows.nrows(), vectors.len());
                combine_into(rows, &mut residuals);
                matmul(out, Accum::Add, rows.transpose(), residuals, 1.0, Par::Seq);
            }
        }
    }

    /// `v'S v`.
    pub fn squares(&self, level: Level, vector: &Combination) -> f64 {
        let (Self::Gram(matrix) | Self::Rows(matrix)) = self;
        let mut sum = vec![0.0; matrix.nrows()];
        combine(level, matrix, vector, &mut sum);
        match self {
            Self::Gram(_) => vector.iter().map(|&(j, x)| x * sum[j]).sum::<f64>().max(0.0),
            Self::Rows(_) => blas::dot(level, &sum, &sum),
        }
    }
}

fn combine(level: Level, matrix: &Mat<f64>, vector: &Combination, out: &mut [f64]) {
    vector.iter().for_each(|&(j, x)| blas::axpy(level, x, matrix.col_as_slice(j), out));
}
