//! Fits a generated stream with reduced k-SGD, and prints the loss and the rate.

use std::time::{Duration, Instant};

use ksgd::{Batch, ReducedKsgd, ReducedOptions, Rows, Solver};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

const COLUMNS: usize = 100;
const BATCH_ROWS: usize = 1000;
const NOISE_SD: f64 = 0.5;

fn main() -> ksgd::Result<()> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut normal = move || random.sample::<f64, _>(StandardNormal);
    // The columns' units span twelve orders of magnitude, and nothing is tuned to them.
    let units: Vec<f64> = (0..COLUMNS).map(|column| 10_f64.powi(column as i32 % 13 - 6)).collect();
    let slopes: Vec<f64> = units.iter().map(|unit| normal() / unit).collect();

    let mut model = ReducedKsgd::new(COLUMNS, ReducedOptions::default())?;
    let (mut x, mut y) = (vec![0.0; BATCH_ROWS * COLUMNS], vec![0.0; BATCH_ROWS]);
    let (mut predictions, mut learning) = (vec![0.0; BATCH_ROWS], Duration::ZERO);
    println!(
        "{:>9}  mean squared error on the next rows (the noise gives {})",
        "rows",
        NOISE_SD.powi(2)
    );
    for batch in 0..=1024_usize {
        for (row, y) in x.chunks_mut(COLUMNS).zip(&mut y) {
            row.iter_mut().zip(&units).for_each(|(x, unit)| *x = unit * (5.0 + normal()));
            *y = 3.0
                + row.iter().zip(&slopes).map(|(x, b)| x * b).sum::<f64>()
                + NOISE_SD * normal();
        }
        let start = Instant::now();
        model.learn_into(Batch::new(Rows::dense(&x, COLUMNS)?, &y), Some(&mut predictions))?;
        learning += start.elapsed();
        if batch.is_power_of_two() {
            let squares: f64 = y.iter().zip(&predictions).map(|(y, p)| (y - p).powi(2)).sum();
            println!("{:>9}  {:.3}", batch * BATCH_ROWS, squares / BATCH_ROWS as f64);
        }
    }
    println!(
        "{:.0} rows per second, {COLUMNS} columns",
        model.rows() as f64 / learning.as_secs_f64()
    );
    Ok(())
}
