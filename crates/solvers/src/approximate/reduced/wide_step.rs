//! The step in double-double arithmetic, for windows whose large rows depend on each other.
//!
//! There a pivot is the difference of huge numbers, and so is each entry of the step. With 31
//! digits both stay accurate until `x'C x / γ` nears 1e22; past that, the older of two dependent
//! rows is left out of the step.

use faer::fx128;
use ksgd_kernels::Real;
use ksgd_kernels::reduced::Window;
use ksgd_kernels::triangle::packed_row;

const SMALLEST_PIVOT_SHARE: f64 = 1e-24;

#[derive(Clone, Debug, Default)]
pub(crate) struct WideStep {
    /// The factors of `G` in a lower triangle, with the newest row first so that it is never left
    /// out. The diagonal holds the pivots' reciprocals, or 0 for a row that is left out.
    factors: Vec<fx128>,
    vector: Vec<fx128>,
}

fn packed(row: usize, column: usize) -> usize {
    packed_row(row) + column
}

fn wide<T: Real>(value: T) -> fx128 {
    fx128::from_f64(value.to_f64())
}

impl WideStep {
    pub fn new(rows: usize) -> Self {
        Self { factors: vec![fx128::ZERO; packed(rows, 0)], vector: vec![fx128::ZERO; rows] }
    }

    pub fn factor<T: Real>(&mut self, window: Window<'_, T>, covariance: &[T], noise: &[f64]) {
        let rows = window.rows();
        let row_of = |index: usize| window.row(rows - 1 - index, 0..covariance.len());
        for i in 0..rows {
            for j in 0..=i {
                let mut entry = if i == j { wide(noise[rows - 1 - i]) } else { fx128::ZERO };
                for ((&a, &b), &c) in row_of(i).iter().zip(row_of(j)).zip(covariance) {
                    if a != T::ZERO && b != T::ZERO {
                        entry += wide(a) * wide(c) * wide(b);
                    }
                }
                let whole = entry.0;
                // `vector` holds this row's entries before their division by the pivots.
                (0..j).for_each(|k| entry -= self.vector[k] * self.factors[packed(j, k)]);
                self.vector[j] = entry;
                self.factors[packed(i, j)] = match j < i {
                    true => entry * self.factors[packed(j, j)],
                    false if entry.0 > SMALLEST_PIVOT_SHARE * whole => entry.recip(),
                    false => fx128::ZERO,
                };
            }
        }
    }

    /// `slopes += C U' G⁻¹ side`.
    pub fn step<T: Real>(
        &mut self,
        window: Window<'_, T>,
        covariance: &[T],
        side: &[f64],
        slopes: &mut [T],
    ) {
        let (rows, w) = (window.rows(), &mut self.vector);
        for i in 0..rows {
            w[i] = (0..i)
                .fold(wide(side[rows - 1 - i]), |sum, k| sum - self.factors[packed(i, k)] * w[k]);
        }
        for i in (0..rows).rev() {
            let scaled = w[i] * self.factors[packed(i, i)];
            w[i] = (i + 1..rows).fold(scaled, |sum, k| sum - self.factors[packed(k, i)] * w[k]);
        }
        for (column, (slope, &c)) in slopes.iter_mut().zip(covariance).enumerate() {
            let terms =
                (0..rows).map(|i| w[i] * wide(window.row(rows - 1 - i, column..column + 1)[0]));
            let direction = terms.fold(fx128::ZERO, |sum, term| sum + term);
            *slope = T::from_f64(slope.to_f64() + c.to_f64() * direction.0);
        }
    }
}
