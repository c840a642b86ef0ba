//! What holds for every method, in every mode.

use ksgd::{Batch, Error, Method, Options, Regression, Rows, Solver};
use ksgd_testdata::{Table, gaussian, noisy_plane};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Mode, assert_close, check_each, default_modes, fit_of, modes};

#[test]
fn every_method_learns_with_default_options() {
    let (table, slopes) = gaussian(2000, 3, 0.1, 1);
    check_each(default_modes(), |mode| {
        let mut model = mode.model(3);
        mode.with_batch(&table, 0..2000, |batch| model.fit(batch)).unwrap();
        assert_close(&model.coefficients().slopes, &slopes, 0.1);
        assert_eq!(model.rows(), 2000);
    });
}

#[test]
fn batches_equal_single_rows() {
    let table = noisy_plane(700);
    check_each(modes(), |mode| {
        let [by_rows, by_sevens, at_once] = [1, 7, 700].map(|size| {
            let (mut model, mut blind) = (mode.model(2), mode.model(2));
            let mut results = Vec::new();
            for start in (0..700).step_by(size) {
                results.extend(mode.learn(&mut model, &table, start..start + size).unwrap());
                mode.learn_blind(&mut blind, &table, start..start + size).unwrap();
            }
            [results, fit_of(&model), fit_of(&blind)].concat()
        });
        assert_close(&by_sevens, &by_rows, 0.0);
        assert_close(&at_once, &by_rows, 0.0);
        // Only `full` takes another path when no predictions are asked for.
        let is_full = matches!(mode.options.method, Method::Auto | Method::Full);
        let tolerance = if is_full { 1e-9 } else { 0.0 };
        assert_close(&at_once[703..], &at_once[700..703], tolerance);
    });
}

#[test]
fn the_prediction_from_learning_is_the_one_from_before() {
    let table = noisy_plane(150);
    // With `alpha = auto`, the penalty is not chosen anew for each row.
    let fixed = modes().into_iter().filter(|mode| mode.options.alpha != Some(ksgd::Alpha::Auto));
    check_each(fixed, |mode| {
        let mut model = mode.model(2);
        mode.learn(&mut model, &table, 0..10).unwrap();
        for row in 10..150 {
            let before = model.predict(table.row(row)).unwrap();
            let fit = fit_of(&model);
            let by_hand = fit[0] + fit[1] * table.row(row)[0] + fit[2] * table.row(row)[1];
            let learned = mode.learn(&mut model, &table, row..row + 1).unwrap()[0];
            let tolerance = if mode.options.precision.is_some() { 1e-4 } else { 1e-9 };
            assert_close(&[learned, by_hand], &[before; 2], tolerance);
        }
    });
}

#[test]
fn a_rejected_row_changes_nothing() {
    let table = noisy_plane(120);
    let bad_rows = [
        ([f64::NAN, 1.0], 1.0, 1.0),
        ([1.0, f64::INFINITY], 1.0, 1.0),
        ([1e200, 1.0], 1.0, 1.0),
        ([1.0, 1.0], f64::NAN, 1.0),
        ([1.0, 1.0], -1e200, 1.0),
        ([1.0, 1.0], 1.0, -1.0),
        ([1.0, 1.0], 1.0, f64::NAN),
        ([f64::NAN, 1.0], 1.0, 0.0),
    ];
    check_each(modes(), |mode| {
        let (mut clean, mut tested) = (mode.model(2), mode.model(2));
        for rows in [0..1, 1..2, 2..77, 77..120] {
            for (x, y, weight) in bad_rows {
                let bad = Table { columns: 2, x: x.to_vec(), y: vec![y] };
                let error = mode.with_batch(&bad, 0..1, |batch| {
                    tested.learn_batch(batch.weighted(&[weight])).unwrap_err()
                });
                assert!(matches!(error, Error::Row { row: 0, .. }), "{error}");
            }
            assert!(matches!(tested.learn(&[1.0; 3], 1.0), Err(Error::Length { .. })));
            let predictions = mode.learn(&mut tested, &table, rows.clone());
            assert_eq!(predictions, mode.learn(&mut clean, &table, rows));
        }
        assert_eq!((fit_of(&tested), tested.rows()), (fit_of(&clean), 120));
    });
}

#[test]
fn a_failed_batch_keeps_the_rows_before_the_bad_one() {
    let mut table = noisy_plane(400);
    table.x[2 * 333 + 1] = f64::NAN;
    check_each(modes(), |mode| {
        let (mut clean, mut tested) = (mode.model(2), mode.model(2));
        let error = mode.learn_blind(&mut tested, &table, 0..400).unwrap_err();
        assert!(matches!(error, Error::Row { row: 333, column: Some(1), .. }), "{error}");
        assert_eq!(tested.rows(), 333);
        mode.learn_blind(&mut clean, &table, 0..333).unwrap();
        for model in [&mut clean, &mut tested] {
            mode.learn_blind(model, &table, 334..400).unwrap();
        }
        assert_close(&fit_of(&tested), &fit_of(&clean), 1e-9);
    });
}

#[test]
fn rows_in_fortran_order_give_the_same_fit_and_the_same_error() {
    let (table, _) = gaussian(700, 11, 0.1, 9);
    let mut by_columns: Vec<f64> = (0..700 * 11).map(|at| table.row(at % 700)[at / 700]).collect();
    by_columns[9 * 700 + 650] = f64::NAN;
    let rows = Rows::from(ksgd::faer::MatRef::from_column_major_slice(&by_columns, 700, 11));
    check_each(modes().into_iter().filter(|mode| !mode.sparse), |mode| {
        let (mut usual, mut model) = (mode.model(11), mode.model(11));
        let (expected, mut found) = (mode.learn(&mut usual, &table, 0..650).unwrap(), [0.0; 700]);
        let error = model.learn_into(Batch::new(rows, &table.y), Some(&mut found)).unwrap_err();
        assert!(matches!(error, Error::Row { row: 650, column: Some(9), .. }), "{error}");
        assert_eq!(found[..650], expected);
        assert_eq!(fit_of(&model), fit_of(&usual));
    });
}

#[test]
fn rows_of_weight_zero_change_nothing() {
    let table = noisy_plane(100);
    let wild = Table { columns: 2, x: vec![9.0; 6], y: vec![1e6; 3] };
    check_each(modes(), |mode| {
        let (mut clean, mut tested) = (mode.model(2), mode.model(2));
        for rows in [0..50, 50..100] {
            mode.with_batch(&wild, 0..3, |batch| tested.learn_batch(batch.weighted(&[0.0; 3])))
                .unwrap();
            mode.learn(&mut tested, &table, rows.clone()).unwrap();
            mode.learn(&mut clean, &table, rows).unwrap();
        }
        assert_eq!((fit_of(&tested), tested.rows()), (fit_of(&clean), 100));
    });
}

#[test]
fn a_reset_model_learns_like_a_new_one() {
    let table = noisy_plane(200);
    check_each(default_modes(), |mode| {
        let mut model = mode.model(2);
        let first = mode.learn(&mut model, &table, 0..200).unwrap();
        model.reset();
        assert_eq!((model.rows(), fit_of(&model)), (0, vec![0.0; 3]));
        assert_eq!(mode.learn(&mut model, &table, 0..200).unwrap(), first);
    });
}

#[test]
fn a_model_with_no_columns_predicts_the_weighted_mean() {
    for method in [Method::Auto, Method::Full, Method::Reduced, Method::Sketch] {
        let mut model = Regression::new(Options::of(method)).unwrap();
        let rows = Rows::from(ksgd::faer::MatRef::<f64>::from_row_major_slice(&[], 2, 0));
        model.learn_batch(Batch::new(rows, &[0.0, 10.0]).weighted(&[1.0, 3.0])).unwrap();
        assert_close(&fit_of(&model), &[7.5], 1e-12);
    }
}

/// Rows with columns of wild scales and offsets, constant and copied columns, repeated rows and
/// long runs of zeros.
fn awkward_table(seed: u64) -> Table {
    const SCALES: [f64; 11] = [0.0, 1e-300, 1e-160, 1e-30, 1e-9, 1.0, 1.0, 1e6, 1e12, 1e60, 1e140];
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let columns = random.random_range(1..7);
    let mut scale = || *SCALES.choose(&mut random).unwrap();
    let shapes: Vec<_> = (0..=columns).map(|_| (scale(), scale().min(1e12))).collect();
    let (mut table, mut row) = (Table { columns, ..Table::default() }, vec![0.0; columns + 1]);
    while table.rows() < 300 {
        let (stretch, length) = (random.random_range(0..6), random.random_range(1..120));
        for _ in 0..length {
            for (value, (scale, offset)) in row.iter_mut().zip(&shapes) {
                match stretch {
                    0 => *value = 0.0,
                    1 => {}
                    _ => *value = offset + scale * random.random_range(-1.0..1.0),
                }
            }
            if seed.is_multiple_of(3) {
                row[0] = row[columns - 1];
            }
            table.x.extend(&row[..columns]);
            table.y.push(row[columns]);
        }
    }
    table
}

/// Learns what it can of `table`. A row may be refused, but no result may be silently lost.
fn assert_finite_or_refused(mode: &Mode, table: &Table, seed: u64) {
    let mut model = mode.model(table.columns);
    for start in (0..table.rows()).step_by(25) {
        let rows = start..table.rows().min(start + 25);
        let learned = match seed % 2 {
            0 => mode.learn(&mut model, table, rows),
            _ => mode.learn_blind(&mut model, table, rows).map(|()| Vec::new()),
        };
        let predictions = match learned {
            Err(Error::Row { .. }) => Vec::new(),
            other => other.unwrap(),
        };
        let results = [predictions, fit_of(&model)].concat();
        assert!(results.iter().all(|x| x.is_finite()), "seed {seed}, row {start}: {results:?}");
    }
    model.summary().unwrap();
}

#[test]
fn no_finite_input_yields_a_silent_nan() {
    let tables: Vec<_> = (0..40).map(awkward_table).collect();
    check_each(modes(), |mode| {
        (0..).zip(&tables).for_each(|(seed, table)| assert_finite_or_refused(mode, table, seed));
    });
}

#[test]
fn a_long_run_of_zeros_under_forgetting_leaves_a_model_that_learns() {
    let zeros = Table { columns: 2, x: vec![0.0; 2 * 50_000], y: vec![0.0; 50_000] };
    let (table, slopes) = gaussian(600, 2, 0.0, 3);
    check_each(modes().into_iter().filter(|mode| mode.options.forgetting.is_some()), |mode| {
        let mut model = mode.model(2);
        mode.learn(&mut model, &noisy_plane(50), 0..50).unwrap();
        mode.learn_blind(&mut model, &zeros, 0..50_000).unwrap();
        mode.learn(&mut model, &table, 0..600).unwrap();
        assert_close(&model.coefficients().slopes, &slopes, 0.1);
    });
}

#[test]
fn learning_a_row_allocates_nothing() {
    let (table, _) = gaussian(1000, 6, 0.1, 5);
    check_each(default_modes().filter(|mode| !mode.sparse), |mode| {
        let mut model = mode.model(6);
        mode.learn(&mut model, &table, 0..600).unwrap();
        let allocations = allocation_counter::measure(|| {
            (600..1000).for_each(|row| _ = model.learn(table.row(row), table.y[row]).unwrap());
        });
        assert_eq!(allocations.count_total, 0);
    });
}
