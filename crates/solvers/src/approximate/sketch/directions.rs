//! Choosing the mixtures of the stored rows that hold the most information.
//!
//! Any orthonormal mixtures leave a valid precision, and the leading eigenvectors of `W C W'` would
//! leave the most. Its strongest columns are one step of subspace iteration from the rows that were
//! kept before, and any row that outweighs one of those takes its place. They predict about as well,
//! take a tenth of the time to find, and their zeros save a quarter of the mixing.
//!
//! A direction is worth its cost only if later rows have a part along it. Where the spectrum is flat
//! they have no more than chance gives them, and the diagonal does as well.

use ksgd_kernels::sketch::{self, Basis, Found, Rotation, Selection, TILE_ROWS, weight_index};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Level, Real};

use super::window::Window;
use crate::Result;
use crate::numeric::aligned::{Aligned, padded};

/// A row is dependent on the chosen ones if they leave this many rounding errors of it.
const DEPENDENT: f64 = 16.0;
/// A direction must explain `1 / (FLAT · memory)` of what the stronger ones leave of the new rows.
/// If single rows explain less of each other, no `memory` directions hold over `1 / √FLAT` of them.
const FLAT: usize = 32;

/// What is known of the rows' rank.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rank {
    /// How many directions the block began with.
    pub kept: usize,
    /// Whether it has passed `memory` among columns enough to tell a flat spectrum. Until then
    /// every direction is kept, so that rows of low rank get ridge regression.
    pub is_high: bool,
}

/// A block that is to be compressed.
pub(super) struct Block<'a> {
    pub window: &'a Window,
    /// A row counts `forgetting / noise` times.
    pub forgetting: f64,
    /// The most directions to keep.
    pub most: usize,
    /// How many columns have varied.
    pub varied: usize,
}

#[derive(Clone, Debug)]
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

    /// The mixtures to keep, or `None` if the rows can stay as they are.
    pub fn choose(
        &mut self,
        level: Level,
        Block { window, forgetting, most, varied }: Block<'_>,
        rank: &mut Rank,
    ) -> Option<Rotation<'_, T>> {
        let Self { weights, order, vectors, scales, scratch } = self;
        let (n, negligible) = (window.len(), T::EPSILON * T::EPSILON);
        if n <= most && forgetting == 1.0 && !rank.is_high {
            return None;
        }
        let scales = &mut scales[..n];
        scales
            .iter_mut()
            .zip(&window.noise)
            .for_each(|(to, noise)| *to = (forgetting / noise).sqrt());
        let selection = Selection {
            most,
            relative: DEPENDENT * T::EPSILON,
            absolute: negligible,
            first_witness: if rank.is_high { rank.kept } else { n },
            cost: 1.0 / (FLAT * most) as f64,
        };
        let (gram, basis) = (&window.gram[..packed_row(n)], Basis { vectors, order, scratch });
        let Found { count: outputs, left_out } =
            sketch::leading_basis(level, gram, scales, selection, basis);
        rank.is_high |= varied > FLAT * most && left_out > T::ROOT_EPSILON;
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
