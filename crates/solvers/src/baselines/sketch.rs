//! A random projection of the gradients, kept as a thin QR factorisation.

use std::f64::consts::PI;

use faer::Mat;
use ksgd_kernels::{Level, Real, blas, givens};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::numeric::matrix::Matrix;
use crate::{Error, Result};

pub(super) const MOST_DIRECTIONS: usize = 1024;
/// A gradient with less than this share outside the basis lies in it, but for rounding.
const IN_SPAN: f64 = 1e-12;

/// The subsampled randomised Fourier transform `Π = √(columns / rank) · S F D` that the low-rank
/// methods draw from `seed`: `D` holds random signs, `F` is the orthonormal DCT-II, and `S` picks
/// `rank` of its rows, or all of them if there are fewer.
///
/// # Errors
/// If the matrix would pass 2 GiB.
pub fn srft(columns: usize, rank: usize, seed: u64) -> Result<Mat<f64>> {
    Ok(projection(columns, rank.min(columns), seed)?.as_columns().transpose().to_owned())
}

/// Draws only raw bits from the generator: a saved seed must give this matrix in every release.
fn projection(p: usize, rank: usize, seed: u64) -> Result<Matrix<f64>> {
    let mut rows = Matrix::limited(rank, p)?;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let signs: Vec<f64> =
        (0..p).map(|_| if random.next_u64() >> 63 == 0 { 1.0 } else { -1.0 }).collect();
    let mut frequencies: Vec<u64> = (0..p as u64).collect();
    for i in 0..rank {
        frequencies.swap(i, i + (random.next_u64() % (p - i) as u64) as usize);
        let size = (if frequencies[i] == 0 { 1.0 } else { 2.0 } / rank as f64).sqrt();
        for ((value, sign), j) in rows.row_mut(i).iter_mut().zip(&signs).zip(0_u64..) {
            let phase = frequencies[i] * (2 * j + 1) % (4 * p as u64);
            *value = size * sign * (PI * phase as f64 / (2 * p) as f64).cos();
        }
    }
    Ok(rows)
}

/// `Q R = Σ g (Π g)'`, with orthonormal columns in `Q`.
#[derive(Clone, Debug)]
pub(super) struct Sketch {
    /// The rank asked for, which applies once there are that many columns.
    pub memory: usize,
    pub seed: u64,
    /// The columns of `Q` and the rows of `R`, each with a spare for the update.
    pub basis: Matrix<f64>,
    pub triangle: Matrix<f64>,
    scratch: Scratch,
}

#[derive(Clone, Debug, Default)]
struct Scratch {
    projection: Matrix<f64>,
    /// The gradient in the basis, with the spare direction last.
    coordinates: Vec<f64>,
    small: Vec<f64>,
    up: Vec<[f64; 2]>,
    down: Vec<[f64; 2]>,
}

impl Sketch {
    pub fn new(columns: usize, memory: usize, seed: u64) -> Result<Self> {
        if memory == 0 || memory.min(columns) > MOST_DIRECTIONS {
            let reason = format!("must be from 1 to {MOST_DIRECTIONS}, not {memory}");
            return Err(Error::option("memory", reason));
        }
        let (basis, triangle) = (Matrix::limited(1, 0)?, Matrix::limited(1, 0)?);
        Self { memory, seed, basis, triangle, scratch: Scratch::default() }.widened(columns)
    }

    pub fn rank(&self) -> usize {
        self.basis.rows() - 1
    }

    /// `Q'g` for the gradient last added.
    pub fn coordinates(&self) -> &[f64] {
        &self.scratch.coordinates[..self.rank()]
    }

    /// Adds `g (Π g)'` by Givens rotations, in O(rank · columns). `rest` is scratch as long as `g`.
    pub fn add(&mut self, level: Level, g: &[f64], rest: &mut [f64]) {
        let rank = self.rank();
        self.split(level, g, rest);
        let Scratch { projection, coordinates, small, up, down } = &mut self.scratch;
        // Turn the basis so that the gradient lies along its first vector.
        let mut length = coordinates[rank];
        for i in (0..rank).rev() {
            (up[i], length) = rotation(coordinates[i], length);
            rotate_rows(&mut self.triangle, i, up[i]);
        }
        projection.dots(level, g, small);
        blas::axpy(level, length, small, &mut self.triangle.row_mut(0)[..rank]);
        // Restore the triangle.
        for i in 0..rank {
            (down[i], _) = rotation(self.triangle.row(i)[i], self.triangle.row(i + 1)[i]);
            rotate_rows(&mut self.triangle, i, down[i]);
            self.triangle.row_mut(i + 1)[i] = 0.0;
            (coordinates[i], length) = (down[i][0] * length, -down[i][1] * length);
        }
        givens::rotate_up_and_down(level, self.basis.strided_mut().0, up, down);
    }

    /// Writes the coordinates of `g`, and makes the spare vector of the basis what is left of it.
    fn split(&mut self, level: Level, g: &[f64], rest: &mut [f64]) {
        let (rank, Scratch { coordinates, small, .. }) = (self.rank(), &mut self.scratch);
        rest.copy_from_slice(g);
        coordinates.fill(0.0);
        // The second round removes what rounding left of the basis in the first.
        for _ in 0..2 {
            self.basis.dots(level, rest, small);
            self.basis.add_to(level, -1.0, small, rest);
            blas::axpy(level, 1.0, small, &mut coordinates[..rank]);
        }
        let [outside, whole] = [&*rest, g].map(|v| blas::dot(level, v, v).sqrt());
        let spare = self.basis.row_mut(rank);
        spare.fill(0.0);
        if outside > IN_SPAN * whole {
            blas::axpy(level, 1.0 / outside, rest, spare);
            coordinates[rank] = outside;
        }
    }

    pub fn reset(&mut self) {
        self.basis.clear();
        self.triangle.clear();
        (0..self.rank()).for_each(|i| self.basis.row_mut(i)[i] = 1.0);
    }

    /// A copy for more columns. It keeps the factors, and goes on with a wider projection.
    pub fn widened(&self, columns: usize) -> Result<Self> {
        let rank = self.memory.min(columns).min(MOST_DIRECTIONS);
        let mut basis = self.basis.enlarged(rank + 1, columns)?;
        // The rank grows only while it equals the width, so the new axes are outside the basis.
        for i in self.rank()..rank {
            basis.row_mut(i).fill(0.0);
            basis.row_mut(i)[i] = 1.0;
        }
        let triangle = self.triangle.enlarged(rank + 1, rank)?;
        Ok(Self { basis, triangle, scratch: self.scratch_for(columns, rank)?, ..*self })
    }

    fn scratch_for(&self, columns: usize, rank: usize) -> Result<Scratch> {
        Ok(Scratch {
            projection: projection(columns, rank, self.seed)?,
            coordinates: vec![0.0; rank + 1],
            small: vec![0.0; rank],
            up: vec![[0.0; 2]; rank],
            down: vec![[0.0; 2]; rank],
        })
    }
}

/// The rotation that maps `(a, b)` to `(h, 0)`, and `h`.
fn rotation(a: f64, b: f64) -> ([f64; 2], f64) {
    // `hypot` is several times slower, and only needed where a square would leave the range.
    let square = a * a + b * b;
    let h = if (f64::TINY..f64::HUGE).contains(&square) { square.sqrt() } else { a.hypot(b) };
    (if h < f64::MIN_POSITIVE { [1.0, 0.0] } else { [a / h, b / h] }, h)
}

/// Rotates rows `i` and `i + 1`, which are zero before column `i`.
fn rotate_rows(triangle: &mut Matrix<f64>, i: usize, [c, s]: [f64; 2]) {
    let (numbers, stride) = triangle.strided_mut();
    let (upper, lower) = numbers[i * stride..][..2 * stride].split_at_mut(stride);
    for (e, f) in upper[i..].iter_mut().zip(&mut lower[i..]) {
        (*e, *f) = (c * *e + s * *f, c * *f - s * *e);
    }
}
