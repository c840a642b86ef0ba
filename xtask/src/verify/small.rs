//! The lanes and the fixed-size filter at every SIMD level, against faer's batch QR.

use std::array::from_fn;

use anyhow::Result;
use faer::Mat;
use faer::linalg::solvers::SolveLstsq;
use ksgd::{Element, Filter, Groups, Level, Options};
use ksgd_testdata::{Table, gaussian};

use super::check::{Check, worse};
use crate::tables::batch;

const ROWS: usize = 2000;

/// An option, its value, and the weight of a row that is so many rows and so much time old.
type Memory = (&'static str, &'static str, fn(usize, f64) -> f64);

const MEMORIES: [Memory; 5] = [
    ("forgetting", "1", |_, _| 1.0),
    ("window", "40", |rows, _| f64::from(rows < 40)),
    ("half_life", "25", |rows, _| (-(rows as f64) / 25.0).exp2()),
    ("window", "12min", |_, time| f64::from(time < 720.0)),
    ("half_life", "4min", |_, time| (-time / 240.0).exp2()),
];

pub fn checks() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for level in Level::all() {
        let mut check = |case: String, error, bound| {
            checks.push(Check { case: format!("{case}, {}", level.name()), error, bound });
        };
        for memory in MEMORIES {
            let error = worse(lanes(level, memory, 1)?, lanes(level, memory, 6)?);
            check(format!("lanes, {}={}", memory.0, memory.1), error, 1e-11);
        }
        check(
            "filter, f64".into(),
            worse(filter::<f64, 3>(level)?, filter::<f64, 9>(level)?),
            1e-11,
        );
        check("filter, f32".into(), filter::<f32, 18>(level)?, 1e-4);
    }
    Ok(checks)
}

/// How far the intercept and slopes `found` are from the fit of these rows and weights, relative to its length.
fn distance(found: &[f64], table: &Table, rows: &[(usize, f64)]) -> f64 {
    let entry = |i: usize, j: usize| {
        rows[i].1.sqrt() * if j == 0 { 1.0 } else { table.row(rows[i].0)[j - 1] }
    };
    let y = Mat::from_fn(rows.len(), 1, |i, _| rows[i].1.sqrt() * table.y[rows[i].0]);
    let expected = Mat::from_fn(rows.len(), 1 + table.columns, entry).qr().solve_lstsq(&y);
    (faer::ColRef::from_slice(found) - expected.col(0)).norm_l2() / expected.norm_l2()
}

/// One long series, interleaved with five short ones.
fn lanes(level: Level, (name, value, weight): Memory, columns: usize) -> Result<f64> {
    let table = gaussian(ROWS, columns, 1.0, 1).0;
    let keys: Vec<u32> =
        (0..ROWS as u32).map(|row| if row % 3 == 0 { 1 + row % 5 } else { 0 }).collect();
    let times: Vec<f64> = (0..ROWS).map(|row| (row + row * row / ROWS) as f64).collect();
    let (mut options, mut rows) = (Options::default(), batch(&table)?.in_groups(&keys));
    options.set(name, value)?;
    if options.is_grouped() {
        (options.time, rows) = (Some("t".into()), rows.at_times(&times));
    }
    let fits = Groups::new(columns, &options)?.with_level(level).roll(rows, false)?;
    let errors = (700..ROWS).step_by(41).map(|last| {
        let members = (0..=last).rev().filter(|&row| keys[row] == keys[last]).enumerate();
        let rows: Vec<_> =
            members.map(|(age, row)| (row, weight(age, times[last] - times[row]))).collect();
        let found: Vec<f64> =
            [&fits.intercepts].into_iter().chain(&fits.slopes).map(|column| column[last]).collect();
        distance(&found, &table, &rows)
    });
    Ok(errors.fold(0.0, worse))
}

fn filter<T: Element, const N: usize>(level: Level) -> Result<f64> {
    let (table, forgetting) = (gaussian(ROWS, N, 1.0, 2).0, T::from_f64(0.99));
    let mut filter = Filter::<T, N>::new().with_level(level).with_forgetting(forgetting)?;
    for row in 0..ROWS {
        filter.learn(&from_fn(|k| T::from_f64(table.row(row)[k])), T::from_f64(table.y[row]))?;
    }
    let rows: Vec<_> =
        (0..ROWS).map(|age| (ROWS - 1 - age, forgetting.to_f64().powi(age as i32))).collect();
    let found: Vec<f64> =
        [filter.intercept()].into_iter().chain(filter.slopes()).map(T::to_f64).collect();
    Ok(distance(&found, &table, &rows))
}
