//! Full k-SGD at every SIMD level, against Algorithm 1 as printed and faer's batch QR.

use anyhow::Result;
use faer::Mat;
use faer::linalg::solvers::SolveLstsq;
use ksgd::{Alpha, Batch, FullKsgd, FullOptions, Level, Solver, SparseRows};
use ksgd_testdata::{Table, gaussian};

use super::algorithm1::Algorithm1;
use super::check::{Check, worse};
use crate::tables::batch;

pub fn checks() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for level in Level::all() {
        let mut check = |case: &str, errors: Vec<f64>| {
            let error = errors.into_iter().reduce(worse).unwrap_or(f64::NAN);
            checks.push(Check { case: format!("{case}, {}", level.name()), error, bound: 1e-10 });
        };
        let mut errors = Vec::new();
        for (columns, gamma) in [(1, 1.0), (7, 0.3), (8, 4.0), (37, 1.0)] {
            errors.extend(against_algorithm_1(level, &gaussian(600, columns, 1.0, 1).0, gamma)?);
        }
        check("Algorithm 1: predictions, slopes and trace", errors);
        for (case, twins) in [
            ("sums of products", 0),
            ("sums of products with a weak column", 1),
            ("Householder blocks", usize::MAX),
        ] {
            let widths = (2..=18).chain([31, 110]);
            check(
                case,
                widths.map(|columns| against_qr(level, columns, twins)).collect::<Result<_>>()?,
            );
        }
        check("sparse sums", vec![sparse_against_qr(level)?]);
    }
    Ok(checks)
}

/// The length of the difference, over that of `expected`.
fn distance(found: &[f64], expected: &[f64]) -> f64 {
    let (found, expected) = (faer::ColRef::from_slice(found), faer::ColRef::from_slice(expected));
    (found - expected).norm_l2() / expected.norm_l2()
}

fn against_algorithm_1(level: Level, table: &Table, gamma: f64) -> Result<[f64; 4]> {
    let p = table.columns;
    let mut reference = Algorithm1::new(p, gamma);
    let expected: Vec<f64> =
        (0..table.rows()).map(|row| reference.learn(table.row(row), table.y[row])).collect();
    let slopes: Vec<f64> = reference.slopes.iter().copied().collect();

    let options = FullOptions {
        alpha: Alpha::Fixed(gamma),
        fit_intercept: false,
        level,
        ..Default::default()
    };
    let (mut by_rows, mut in_blocks) =
        (FullKsgd::new(p, options.clone())?, FullKsgd::new(p, options)?);
    let (batch, mut predictions) = (batch(table)?, vec![0.0; table.rows()]);
    by_rows.learn_into(batch, Some(&mut predictions))?;
    in_blocks.learn_batch(batch)?;
    Ok([
        distance(&predictions, &expected),
        distance(&by_rows.coefficients().slopes, &slopes),
        distance(&in_blocks.coefficients().slopes, &slopes),
        distance(
            by_rows.covariance_trace().as_slice(),
            &[reference.covariance.diagonal().column_vector().sum()],
        ),
    ])
}

/// Up to `twins` columns after the first are too near it for `X'X`.
fn against_qr(level: Level, columns: usize, twins: usize) -> Result<f64> {
    let mut table = gaussian(1100, columns, 1.0, 2).0;
    for x in table.x.chunks_mut(columns) {
        (1..columns).take(twins).for_each(|j| x[j] = x[0] + 1e-3 * x[j]);
    }
    distance_from_qr(level, &table, batch(&table)?)
}

/// Three entries in each row of 100 columns.
fn sparse_against_qr(level: Level) -> Result<f64> {
    let (rows, columns) = (3000, 100);
    let Table { x: values, y, .. } = gaussian(rows, 3, 1.0, 3).0;
    let indices: Vec<u32> = values.iter().map(|x| (x.to_bits() / 2 % 100) as u32).collect();
    let mut table = Table { columns, x: vec![0.0; rows * columns], y };
    for (entry, (&j, value)) in indices.iter().zip(&values).enumerate() {
        table.x[entry / 3 * columns + j as usize] += value;
    }
    let offsets: Vec<usize> = (0..=rows).map(|row| 3 * row).collect();
    let batch = Batch::new(SparseRows::new(&offsets, &indices, &values)?, &table.y);
    distance_from_qr(level, &table, batch)
}

fn distance_from_qr(level: Level, table: &Table, batch: Batch<'_>) -> Result<f64> {
    let with_ones =
        Mat::from_fn(table.rows(), table.columns + 1, |i, j| *table.row(i).get(j).unwrap_or(&1.0));
    let expected = with_ones.qr().solve_lstsq(faer::ColRef::from_slice(&table.y));
    let mut model = FullKsgd::new(table.columns, FullOptions { level, ..Default::default() })?;
    model.learn_batch(batch)?;
    let fit = model.coefficients();
    Ok(distance(
        &[fit.slopes, fit.intercepts].concat(),
        &expected.iter().copied().collect::<Vec<_>>(),
    ))
}
