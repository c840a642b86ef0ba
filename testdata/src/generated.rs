//! Problems with known answers.

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand_distr::{Distribution, StandardNormal};

use crate::Table;

/// `count` seeded standard normal numbers.
pub fn normals(count: usize, seed: u64) -> Vec<f64> {
    StandardNormal.sample_iter(Xoshiro256PlusPlus::seed_from_u64(seed)).take(count).collect()
}

/// Standard normal columns, with `y = x'slopes + noise · N(0, 1)`. Returns the slopes too.
pub fn gaussian(rows: usize, columns: usize, noise: f64, seed: u64) -> (Table, Vec<f64>) {
    let mut x = normals((rows + 1) * columns + rows, seed);
    let mut y = x.split_off((rows + 1) * columns);
    let slopes = x.split_off(rows * columns);
    for (row, y) in y.iter_mut().enumerate() {
        let products = x[row * columns..].iter().zip(&slopes).map(|(x, slope)| x * slope);
        *y = products.sum::<f64>() + noise * *y;
    }
    (Table { columns, x, y }, slopes)
}

/// `y = 1 + 2x` at x = 1 to 5.
pub fn line() -> Table {
    let x = vec![1.0, 2.0, 3.0, 4.0, 5.0];
    Table { columns: 1, y: x.iter().map(|x| 1.0 + 2.0 * x).collect(), x }
}

/// `y = 1 + 2a − 3b` with `a = i mod 7` and `b = i mod 5`, for i from 1.
pub fn plane(rows: usize) -> Table {
    let x: Vec<f64> = (1..=rows).flat_map(|i| [(i % 7) as f64, (i % 5) as f64]).collect();
    Table { columns: 2, y: x.chunks(2).map(|x| 1.0 + 2.0 * x[0] - 3.0 * x[1]).collect(), x }
}

/// [`plane`] with `0.1 sin(i)` added to y.
pub fn noisy_plane(rows: usize) -> Table {
    let mut table = plane(rows);
    table.y.iter_mut().zip(1..).for_each(|(y, i)| *y += 0.1 * f64::from(i).sin());
    table
}
