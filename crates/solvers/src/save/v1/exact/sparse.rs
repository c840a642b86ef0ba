//! Sparse rows: those that waited, and the sums of products of the others.

use serde::Deserialize;

use super::grid::{BLOCK_ROWS, require};
use super::sums::{Sums, two_sum};
use crate::Result;
use crate::save::damaged;

#[derive(Deserialize)]
pub(super) struct Queue {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Queue {
    pub fn add_to(&self, all: &mut Sums) -> Result<()> {
        let (rows, targets) = (self.weights.len(), all.residuals.len());
        require(rows < BLOCK_ROWS && self.offsets.len().saturating_sub(1) == rows)?;
        require(self.targets.len() == rows * targets && self.indices.len() == self.values.len())?;
        for ((ends, targets), &weight) in
            self.offsets.windows(2).zip(self.targets.chunks(targets)).zip(&self.weights)
        {
            let mut row = vec![0.0; all.pivots.len()];
            let indices = self.indices.get(ends[0]..ends[1]).ok_or_else(damaged)?;
            for (&index, value) in indices.iter().zip(&self.values[ends[0]..]) {
                *row.get_mut(index as usize).ok_or_else(damaged)? += value;
            }
            row.extend(targets);
            all.add_row(row, weight);
        }
        Ok(())
    }
}

/// A number as its rounded value and what that rounds away.
type Pair = [f64; 2];

/// `sum − a b`.
fn subtract_product(sum: Pair, a: Pair, b: Pair) -> Pair {
    let product = a[0] * b[0];
    let lost = a[0].mul_add(b[0], -product) + (a[0] * b[1] + a[1] * b[0]);
    let [high, low] = two_sum(sum[0], -product);
    two_sum(high, low + (sum[1] - lost))
}

fn divide(a: Pair, b: Pair) -> Pair {
    let guess = a[0] / b[0];
    two_sum(guess, subtract_product(a, [guess, 0.0], b)[0] / b[0])
}

/// The products of the places `[1 targets features]`, each less its origin.
#[derive(Deserialize)]
pub(super) struct Products {
    rows: u64,
    origin: Vec<f64>,
    /// A packed lower triangle.
    products: Vec<Pair>,
}

impl Products {
    /// Rotates in the rows of their Cholesky factor. The row of the ones is their mean.
    pub fn add_to(&self, all: &mut Sums) -> Result<()> {
        let (columns, targets, size) =
            (all.pivots.len(), all.residuals.len(), 1 + all.origin.len());
        require(
            self.rows < 1 << 62
                && self.origin.len() == size
                && self.products.len() == size * (size + 1) / 2,
        )?;
        let places: Vec<usize> =
            [0..1, 1 + targets..size, 1..1 + targets].into_iter().flatten().collect();
        let at = |i: usize, j: usize| self.products[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)];
        let from_diagonal = |i: usize| places[i..].iter().map(|&j| at(places[i], j)).collect();
        let mut rows: Vec<Vec<Pair>> = (0..size).map(from_diagonal).collect();
        all.weight += if all.centred { 0.0 } else { at(0, 0)[0] };
        // What is left of a column below this share is the rounding of the products.
        let rest = |rows: &[Vec<Pair>], i: usize| {
            Some(rows[i][0]).filter(|rest| rest[0] > 1e-27 * at(places[i], places[i])[0])
        };
        for i in usize::from(!all.centred)..=columns {
            let Some(pivot) = rest(&rows, i) else { continue };
            let row = std::mem::take(&mut rows[i]);
            let unit: Vec<Pair> = row.iter().map(|&entry| divide(entry, pivot)).collect();
            for k in (1..row.len()).filter(|&k| row[k][0] != 0.0) {
                let sums = rows[i + k].iter_mut().zip(&unit[k..]);
                sums.for_each(|(sum, &entry)| *sum = subtract_product(*sum, row[k], entry));
            }
            if i == 0 {
                all.add_point(
                    (1..size).map(|j| two_sum(self.origin[places[j]], unit[j][0])),
                    pivot[0],
                );
            } else {
                all.rotate(
                    std::iter::repeat_n(0.0, i - 1).chain(unit.iter().map(|it| it[0])).collect(),
                    pivot[0],
                );
            }
        }
        for (target, j) in (columns..size - 1).enumerate() {
            let squares = rest(&rows, 1 + j).map_or(0.0, |rest| rest[0]);
            all.residuals[target] += squares;
            all.squares[j] += squares;
        }
        all.rows += self.rows;
        Ok(())
    }
}
