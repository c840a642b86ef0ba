//! Three estimates of `G = Σ g g'`: whole, projected on a sketched basis, and the sketch alone.

use std::fmt::Debug;

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use ksgd_kernels::{Level, blas};

use super::sketch::Sketch;
use super::spectrum::{RightVectors, Spectrum};
use crate::numeric::matrix::Matrix;
use crate::{Error, Method, Result};

/// What a matrix form of AdaGrad knows of the gradients so far.
pub(super) trait Preconditioner: Sized + Debug + Send + Sync {
    const METHOD: Method;

    /// Adds the padded gradient `g`. Writes `adapted = G^−½ g` within the directions that are
    /// kept, and the `rest` of `g` outside them.
    fn split(&mut self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]);

    fn reset(&mut self);
    fn widened(&self, columns: usize) -> Result<Self>;
}

/// The matrix `G`, for a method that can afford `MOST` columns.
#[derive(Clone, Debug, Default)]
pub(super) struct Outer<const MOST: usize>(pub Matrix<f64>);

impl<const MOST: usize> Outer<MOST> {
    fn widened(&self, method: Method, columns: usize) -> Result<Self> {
        if columns > MOST {
            return Err(Error::TooLarge(format!(
                "method {} works on a square matrix at every row and takes at most {MOST} columns, \
                 not {columns}; use radagrad, or auto",
                method.name()
            )));
        }
        self.0.enlarged(columns, columns).map(Self)
    }

    fn add(&mut self, level: Level, g: &[f64]) {
        for j in 0..self.0.rows() {
            blas::axpy(level, g[j], g, self.0.row_mut(j));
        }
    }
}

/// ADA-FULL: an eigendecomposition of `G` at every row.
#[derive(Clone, Debug, Default)]
pub(super) struct Whole {
    pub outer: Outer<1024>,
    spectrum: Spectrum,
}

impl Preconditioner for Whole {
    const METHOD: Method = Method::AdaFull;

    fn split(&mut self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]) {
        self.outer.add(level, g);
        self.spectrum.set_to_eigenvectors(self.outer.0.as_columns());
        self.spectrum.split(level, g, adapted, rest);
    }

    fn reset(&mut self) {
        self.outer.0.clear();
    }

    fn widened(&self, columns: usize) -> Result<Self> {
        let outer = self.outer.widened(Self::METHOD, columns)?;
        Ok(Self { outer, spectrum: Spectrum::for_symmetric(columns)? })
    }
}

/// ADA-LR: a singular value decomposition of `G Q`, where `Q` spans `G Π'`.
#[derive(Clone, Debug)]
pub(super) struct Projected {
    pub outer: Outer<4096>,
    pub sketch: Sketch,
    right_vectors: RightVectors,
    product: Matrix<f64>,
    spectrum: Spectrum,
}

impl Projected {
    pub fn new(columns: usize, memory: usize, seed: u64) -> Result<Self> {
        let outer = Outer::default().widened(Self::METHOD, columns)?;
        Self::around(outer, Sketch::new(columns, memory, seed)?, &RightVectors::default())
    }

    fn around(outer: Outer<4096>, sketch: Sketch, right_vectors: &RightVectors) -> Result<Self> {
        let (columns, rank) = (outer.0.rows(), sketch.rank());
        let (product, spectrum) =
            (Matrix::limited(rank, columns)?, Spectrum::for_tall(columns, rank)?);
        Ok(Self { outer, sketch, right_vectors: right_vectors.resized(rank)?, product, spectrum })
    }
}

impl Preconditioner for Projected {
    const METHOD: Method = Method::AdaLr;

    fn split(&mut self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]) {
        self.outer.add(level, g);
        self.sketch.add(level, g, rest);
        let basis = self.sketch.basis.as_columns().subcols(0, self.sketch.rank());
        let outer = self.outer.0.as_columns();
        matmul(self.product.as_columns_mut(), Accum::Replace, outer, basis, 1.0, Par::Seq);
        self.spectrum.set_to_left_singular_vectors(
            level,
            self.product.as_columns(),
            &mut self.right_vectors,
        );
        self.spectrum.split(level, g, adapted, rest);
    }

    fn reset(&mut self) {
        self.outer.0.clear();
        self.sketch.reset();
        self.right_vectors.reset();
    }

    fn widened(&self, columns: usize) -> Result<Self> {
        Self::around(
            self.outer.widened(Self::METHOD, columns)?,
            self.sketch.widened(columns)?,
            &self.right_vectors,
        )
    }
}

/// RadaGrad: a singular value decomposition of the sketch's small triangle `R`.
#[derive(Clone, Debug)]
pub(super) struct Sketched {
    pub sketch: Sketch,
    right_vectors: RightVectors,
    spectrum: Spectrum,
    /// The adapted direction and the rest, in the sketch's basis.
    parts: [Vec<f64>; 2],
}

impl Sketched {
    pub fn new(columns: usize, memory: usize, seed: u64) -> Result<Self> {
        Self::around(Sketch::new(columns, memory, seed)?, &RightVectors::default())
    }

    fn around(sketch: Sketch, right_vectors: &RightVectors) -> Result<Self> {
        let rank = sketch.rank();
        let parts = [vec![0.0; rank], vec![0.0; rank]];
        Ok(Self {
            sketch,
            right_vectors: right_vectors.resized(rank)?,
            spectrum: Spectrum::for_tall(rank, rank)?,
            parts,
        })
    }
}

impl Preconditioner for Sketched {
    const METHOD: Method = Method::RadaGrad;

    fn split(&mut self, level: Level, g: &[f64], adapted: &mut [f64], rest: &mut [f64]) {
        self.sketch.add(level, g, rest);
        let (sketch, [small_adapted, small_rest]) = (&self.sketch, &mut self.parts);
        let triangle = sketch.triangle.as_columns().transpose().subrows(0, sketch.rank());
        self.spectrum.set_to_left_singular_vectors(level, triangle, &mut self.right_vectors);
        // V = Q W is never formed: that would cost rank² · columns.
        self.spectrum.split(level, sketch.coordinates(), small_adapted, small_rest);
        adapted.fill(0.0);
        sketch.basis.add_to(level, 1.0, small_adapted, adapted);
        blas::axpy(level, -1.0, sketch.coordinates(), small_rest);
        rest.copy_from_slice(g);
        sketch.basis.add_to(level, 1.0, small_rest, rest);
    }

    fn reset(&mut self) {
        self.sketch.reset();
        self.right_vectors.reset();
    }

    fn widened(&self, columns: usize) -> Result<Self> {
        Self::around(self.sketch.widened(columns)?, &self.right_vectors)
    }
}
