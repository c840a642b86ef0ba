//! Columns whose peak misleads the sketch's scaled prior.

use ksgd::{FullKsgd, FullOptions, Precision, Prior, SketchOptions, SketchedKsgd, Solver};
use ksgd_testdata::{Table, gaussian, normals, permutation};

use super::sketch::{fitted, predictions, small};
use super::{assert_close, fit, unexplained};
use crate::tables::batch;

/// The target of the first column is raised by twice that column, which `change` may set.
fn with_first_column(rows: usize, change: impl Fn(usize, f64) -> f64) -> Table {
    let (mut table, slopes) = gaussian(rows, 12, 0.01, 5);
    for (row, (x, y)) in table.x.chunks_mut(12).zip(&mut table.y).enumerate() {
        let value = change(row, x[0]);
        *y += 2.0 * value - slopes[0] * std::mem::replace(&mut x[0], value);
    }
    table
}

fn forgetful(precision: Precision) -> SketchOptions {
    SketchOptions { forgetting: 0.98, precision, ..small() }
}

#[test]
fn forgetting_outlives_a_wild_value_about_as_soon_as_least_squares_does() {
    for (at, wild, precision) in [
        (300, 1e3, Precision::F64),
        (300, -1e9, Precision::F64),
        (300, 1e30, Precision::F64),
        (0, 1e30, Precision::F64),
        (300, 1e9, Precision::F32),
    ] {
        // By then the wild row's square has faded to 1, and the horizon is 50 rows.
        let faded = at + (2.0 * f64::ln(f64::abs(wild)) / -f64::ln(0.98)) as usize;
        let mut table = with_first_column(faded + 200, |_, x| x);
        table.x[12 * at] = wild;
        let slope = fitted(&table, forgetful(precision)).coefficients().slopes[0];
        assert!((slope - 2.0).abs() < 0.1, "{slope} after {wild} in row {at}");

        let before = table.select(0..faded - 400);
        let mut exact =
            FullKsgd::new(12, FullOptions { forgetting: 0.98, ..Default::default() }).unwrap();
        exact.learn_batch(batch(&before)).unwrap();
        assert!(exact.coefficients().slopes[0].abs() < 0.2);
    }
}

#[test]
fn a_column_that_rests_keeps_its_slope_and_does_not_wind_up() {
    for (rest, jitter) in [(0.0, 0.0), (0.7, 0.0), (0.7, 1e-16)] {
        let resting = |row, x| if (500..9000).contains(&row) { rest + jitter * x } else { x };
        let table = with_first_column(9002, resting);
        for rows in [9000, 9002] {
            let model = fitted(&table.select(0..rows), forgetful(Precision::F64));
            assert_close(&model.coefficients().slopes[..1], &[2.0], 0.05);
        }
    }
}

#[test]
fn an_indicator_rarer_than_the_horizon_is_learned() {
    let table = with_first_column(4000, |row, _| f64::from(row % 400 == 7));
    assert_close(
        &fitted(&table, forgetful(Precision::F64)).coefficients().slopes[..1],
        &[2.0],
        0.05,
    );
}

/// Gaussian bumps of this `width` at 150 places in the unit cube, and a smooth target.
fn bumps(rows: usize, dimensions: usize, width: f64) -> Table {
    let points = |count: usize, seed: u64| {
        let axes: Vec<_> =
            (0..dimensions as u64).map(|axis| permutation(count, seed + axis)).collect();
        let point = move |i: usize| axes.iter().map(|axis| axis[i] as f64 / count as f64).collect();
        (0..count).map(point).collect::<Vec<Vec<f64>>>()
    };
    let (centres, inputs) = (points(150, 10), points(rows, 20));
    let bump = |z: &[f64], centre: &[f64]| {
        let distance: f64 = z.iter().zip(centre).map(|(z, c)| (z - c).powi(2)).sum();
        (-distance / (2.0 * width * width)).exp()
    };
    let x = inputs.iter().flat_map(|z| centres.iter().map(|centre| bump(z, centre))).collect();
    let y = inputs.iter().zip(normals(rows, 3)).map(|(z, noise)| (6.0 * z[0]).sin() + 0.1 * noise);
    Table { columns: 150, x, y: y.collect() }
}

#[test]
fn the_first_row_near_a_narrow_bump_gets_no_wild_prediction() {
    for (dimensions, width) in [(1, 0.004), (2, 0.003), (2, 0.01), (2, 0.04), (5, 0.1), (20, 0.25)]
    {
        let table = bumps(400, dimensions, width);
        for precision in [Precision::F64, Precision::F32] {
            let options = SketchOptions { precision, ..small() };
            for rows in [2, 3, 10, 60, 300] {
                let worst = predictions(&fitted(&table.select(0..rows), options), &table)
                    .into_iter()
                    .fold(0.0, |worst: f64, prediction| worst.max(prediction.abs()));
                assert!(
                    worst < 10.0,
                    "{worst}: {rows} rows, {dimensions} dimensions, {precision:?}"
                );
            }
        }
    }
}

#[test]
fn bumps_are_learned_as_quickly_as_in_their_own_units() {
    let table = bumps(500, 2, 0.04);
    let (train, test) = (table.select(0..200), table.select(200..500));
    let [scaled, identity] = [Prior::Scaled, Prior::Identity].map(|prior| {
        let model = fitted(&train, SketchOptions { prior, ..small() });
        unexplained(&predictions(&model, &test), &test.y)
    });
    assert!(scaled < 1.1 * identity, "{scaled} against {identity}");
}

#[test]
fn bumps_are_learned_beside_a_column_in_small_units_in_batches_of_any_size() {
    let mut table = bumps(900, 2, 0.06);
    for ((x, y), z) in table.x.chunks_mut(150).zip(&mut table.y).zip(normals(900, 4)) {
        (x[0], *y) = (1e-9 * z, *y + z);
    }
    let (train, test) = (table.select(0..700), table.select(700..900));
    let (model, mut by_row) = (fitted(&train, small()), SketchedKsgd::new(150, small()).unwrap());
    // The small column is two thirds of the variance, and the bumps the rest.
    assert!(unexplained(&predictions(&model, &test), &test.y) < 0.08);
    (0..700).for_each(|row| by_row.learn_batch(batch(&train).slice(row..row + 1)).unwrap());
    assert_eq!(fit(&by_row), fit(&model));
}

#[test]
fn small_units_and_their_squares_are_not_taken_for_bumps() {
    let (mut table, _) = gaussian(600, 300, 0.1, 6);
    table.x.iter_mut().step_by(30).for_each(|x| *x *= *x);
    let mut shrunk = table.clone();
    shrunk
        .x
        .iter_mut()
        .enumerate()
        .for_each(|(at, x)| *x *= 1e-3_f64.powi(1 + (at % 300 % 7) as i32));
    let expected = predictions(&fitted(&table, small()), &table);
    assert_close(&predictions(&fitted(&shrunk, small()), &shrunk), &expected, 1e-6);
}
