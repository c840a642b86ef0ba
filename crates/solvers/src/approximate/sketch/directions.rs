//! Choosing the mixtures of the stored rows that hold the most information.
//!
//! Any orthonormal mixtures leave a valid precision, and the leading eigenvectors of `W C W'` would
//! leave the most. Its strongest columns are one step of subspace iteration from the rows that were
//! kept before, and any row that outweighs one of those takes its place. They predict about as well,
//! take a tenth of the time to find, and their zeros save a quarter of the mixing.

use ksgd_kernels::sketch::{self, Basis, Rotation, TILE_ROWS, weight_index};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Level, Real};

use super::window::Window;
use crate::Result;
use crate::numeric::aligned::{Aligned, padded};

/// A row is dependent on the chosen ones if they leave this many rounding errors of it.
const DEPENDENT: f64 = 16.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Directions<T: Real> {
    weights: Vec<T>,
    order: Vec<usize>,
    vectors: Aligned<f64>,
    scales: Vec<f64>,
    scratch: Vec<f64>,
}

impl<T: Real> Directions<T> {
    pub fn new(capacity: usize, memory: usize) -> Result<Self> {
        Ok(Self {
            weights: vec![T::ZERO; capacity * memory.next_multiple_of(TILE_ROWS)],
            order: vec![0; capacity],
            vectors: Aligned::zeros(memory * padded::<f64>(capacity))?,
            scales: vec![0.0; capacity],
            scratch: vec![0.0; 3 * capacity],
        })
    }

    /// At most `most` mixtures, in which a row counts `block_forgetting / noise` times; or `None` if the rows
    /// can stay as they are.
    pub fn choose(
        &mut self,
        level: Level,
        window: &Window,
        block_forgetting: f64,
        most: usize,
    ) -> Option<Rotation<'_, T>> {
        let Self { weights, order, vectors, scales, scratch } = self;
        let (n, negligible) = (window.len(), T::EPSILON * T::EPSILON);
        if n <= most && block_forgetting == 1.0 {
            return None;
        }
        let scales = &mut scales[..n];
        scales
            .iter_mut()
            .zip(&window.noise)
            .for_each(|(to, noise)| *to = (block_forgetting / noise).sqrt());
        let (gram, limits) = (&window.gram[..packed_row(n)], [DEPENDENT * T::EPSILON, negligible]);
        let basis = Basis { vectors, order, scratch };
        let outputs = sketch::leading_basis(level, gram, scales, most, limits, basis);
        weights[..n * outputs.next_multiple_of(TILE_ROWS)].fill(T::ZERO);
        for (output, vector) in vectors.chunks(padded::<f64>(n).max(1)).take(outputs).enumerate() {
            for (input, &row) in order[..n].iter().enumerate().skip(output) {
                let weight = scales[row] * vector[row];
                // Tiny weights would only make subnormal products, which are slow.
                let weight = if weight.abs() > negligible { weight } else { 0.0 };
                weights[weight_index(n, input, output)] = T::from_f64(weight);
            }
        }
        Some(Rotation { inputs: &order[..n], outputs, weights })
    }
}
