//! The two methods for wide rows. `cargo xtask verify` checks their steps against dense references.

mod default;
mod shrinkage;
mod sketch;
mod sketch_prior;
mod sparse;
mod untidy;

use ksgd::Solver;

use crate::tables::fit_of as fit;

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    let size = expected.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
    ksgd_testdata::assert_within(found, expected, |_| tolerance * size);
}

/// The share of the targets' variance that the predictions miss.
fn unexplained(predictions: &[f64], y: &[f64]) -> f64 {
    let mean = y.iter().sum::<f64>() / y.len() as f64;
    let errors: f64 = y.iter().zip(predictions).map(|(y, guess)| (y - guess).powi(2)).sum();
    errors / y.iter().map(|y| (y - mean).powi(2)).sum::<f64>()
}

/// `y` and a second target, `5 − 2y`, side by side.
fn with_second_target(y: &[f64]) -> Vec<f64> {
    y.iter().flat_map(|&y| [y, 5.0 - 2.0 * y]).collect()
}

/// Checks a model of [`with_second_target`] against one of the first target alone.
#[track_caller]
fn assert_two_targets_match(both: &impl Solver, one: &impl Solver) {
    let (both, one) = (both.coefficients(), one.coefficients());
    assert_close(&both.intercepts, &with_second_target(&one.intercepts), 1e-9);
    assert_close(both.slopes_of(0), &one.slopes, 1e-9);
    assert_close(both.slopes_of(1), &one.slopes.iter().map(|b| -2.0 * b).collect::<Vec<_>>(), 1e-9);
}
