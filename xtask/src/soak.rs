//! `cargo xtask soak`: a billion rows, watched for drift, stalls, slowdown and growth in memory.

use std::time::Instant;

use anyhow::{Result, ensure};
use ksgd::{Batch, Method, Options, Precision, Regression, Rows, Solver};
use ksgd_testdata::gaussian;

const COLUMNS: usize = 4;
const BATCH_ROWS: usize = 100_003;
const NOISE_SD: f64 = 0.01;
/// Every column is this far from 0, which the intercept must absorb.
const OFFSET: f64 = 100.0;
/// A tenth of the noise. The rows repeat, so even the exact fit stays about 1e-4 from the truth.
const MOST_ERROR: f64 = 1e-3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cases whose name contains this
    #[arg(default_value = "")]
    filter: String,
    /// How many rows each case learns
    #[arg(long, default_value_t = 1_000_000_000)]
    rows: usize,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    println!(
        "Halfway, every slope rises by 1. `moved` is how much of that the fit has followed at the end."
    );
    println!(
        "{:<24} {:>9} {:>7} {:>22} {:>10}",
        "case", "error", "moved", "ns/row first and last", "memory +kB"
    );
    let mut failed = Vec::new();
    for method in [Method::Full, Method::Reduced] {
        for (precision, kind) in [(Precision::F64, "f64"), (Precision::F32, "f32")] {
            for forgetting in [None, Some(0.9999)] {
                let name = format!(
                    "{method}/{kind}{}",
                    if forgetting.is_some() { "/forgetting" } else { "" }
                );
                if name.contains(&arguments.filter)
                    && !soak(&name, method, precision, forgetting, arguments.rows)?
                {
                    failed.push(name);
                }
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

fn soak(
    name: &str,
    method: Method,
    precision: Precision,
    forgetting: Option<f64>,
    rows: usize,
) -> Result<bool> {
    let (table, slopes) = gaussian(BATCH_ROWS, COLUMNS, NOISE_SD, 1);
    let risen: Vec<f64> =
        (0..BATCH_ROWS).map(|row| table.y[row] + table.row(row).iter().sum::<f64>()).collect();
    let double: Vec<f64> = table.x.iter().map(|x| x + OFFSET).collect();
    let single: Vec<f32> = double.iter().map(|&x| x as f32).collect();
    let x = if precision == Precision::F32 {
        Rows::dense(&single, COLUMNS)?
    } else {
        Rows::dense(&double, COLUMNS)?
    };
    // The exact method takes f32 rows into an f64 state.
    let precision = (method != Method::Full).then_some(precision);
    let mut model =
        Regression::new(Options { method, precision, forgetting, ..Options::default() })?;
    let shifts = |model: &Regression| -> Vec<f64> {
        model
            .coefficients()
            .slopes
            .iter()
            .zip(&slopes)
            .map(|(found, truth)| found - truth)
            .collect()
    };

    let tenth = (rows / BATCH_ROWS).div_ceil(10).max(1);
    let (mut error, mut fastest, mut resident) = (0.0_f64, [f64::INFINITY; 10], [0; 10]);
    for part in 0..10 {
        for _ in 0..tenth {
            let start = Instant::now();
            model.learn_batch(Batch::new(x, if part < 5 { &table.y } else { &risen }))?;
            fastest[part] =
                fastest[part].min(start.elapsed().as_nanos() as f64 / BATCH_ROWS as f64);
        }
        if part < 5 {
            error = shifts(&model).iter().fold(error, |worst, shift| worst.max(shift.abs()));
        }
        resident[part] = resident_kilobytes();
    }

    let moved = shifts(&model);
    let followed = |shift: &f64| match (forgetting, method) {
        (Some(_), _) => (shift - 1.0).abs() < MOST_ERROR,
        (None, Method::Full) => (shift - 0.5).abs() < MOST_ERROR,
        // Its steps favour recent rows, so it goes further than least squares.
        (None, _) => (0.5..1.0 + MOST_ERROR).contains(shift),
    };
    let growth = resident[9].saturating_sub(resident[0]);
    println!(
        "{name:<24} {error:>9.1e} {:>7.4} {:>14.1} {:>7.1} {growth:>10}",
        moved[0], fastest[0], fastest[9]
    );
    Ok(error < MOST_ERROR
        && moved.iter().all(followed)
        && fastest[9] < 1.5 * fastest[0]
        && growth < 1024)
}

/// 0 where the system does not say.
fn resident_kilobytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok()).unwrap_or(0)
}
