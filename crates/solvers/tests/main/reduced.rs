//! Dense reduced k-SGD and Haar features. `cargo xtask verify` checks the step itself.

use ksgd::faer::Mat;
use ksgd::{
    Batch, Coefficients, Error, Fault, Haar, Precision, ReducedKernel, ReducedKsgd, ReducedOptions,
    Rows, Solver, SparseRows,
};
use ksgd_testdata::{Table, gaussian, load, noisy_plane, shared_dir};

use crate::tables::rows;

/// The model after one batch, and its prediction for each row before learning it.
fn fit(table: &Table, options: ReducedOptions) -> (ReducedKsgd, Vec<f64>) {
    let mut model = ReducedKsgd::new(table.columns, options).unwrap();
    let mut predictions = vec![0.0; table.rows()];
    model.learn_into(Batch::new(rows(table), &table.y), Some(&mut predictions)).unwrap();
    (model, predictions)
}

fn variants() -> impl Iterator<Item = ReducedOptions> {
    let forms = [ReducedOptions::paper(1), ReducedOptions::default()];
    forms
        .into_iter()
        .flat_map(|form| [0, 1, 3, 5, 9].map(|memory| ReducedOptions { memory, ..form }))
        .flat_map(|options| {
            [
                options,
                ReducedOptions { precision: Precision::F32, ..options },
                ReducedOptions { kernel: ReducedKernel::TwoLoop, ..options },
                ReducedOptions { forgetting: 0.95, ..options },
            ]
        })
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    ksgd_testdata::assert_within(found, expected, |_| tolerance);
}

#[test]
fn single_rows_give_the_bits_of_a_batch_and_allocate_nothing() {
    // At the second width, every other sweep goes backwards.
    let tables = [(200, 21), (20, 2603)].map(|(rows, columns)| gaussian(rows, columns, 0.1, 1).0);
    for (table, options) in tables.iter().flat_map(|table| variants().map(move |it| (table, it))) {
        let (batched, predictions) = fit(table, options);
        let mut model = ReducedKsgd::new(table.columns, options).unwrap();
        let allocations = allocation_counter::measure(|| {
            for (row, &y) in table.y.iter().enumerate() {
                assert_eq!(
                    model.learn(table.row(row), y).unwrap(),
                    predictions[row],
                    "{options:?}"
                );
            }
        });
        assert_eq!(allocations.count_total, 0);
        assert_eq!(model.coefficients(), batched.coefficients());
    }
}

#[test]
fn learning_returns_the_prediction_from_before_the_row() {
    let (table, _) = gaussian(50, 5, 0.1, 2);
    for options in variants() {
        let mut model = ReducedKsgd::new(table.columns, options).unwrap();
        for (row, &y) in table.y.iter().enumerate() {
            let before = model.predict(table.row(row)).unwrap();
            assert_close(&[model.learn(table.row(row), y).unwrap()], &[before], 1e-5);
        }
    }
}

#[test]
fn rows_that_lie_by_columns_are_predicted_by_the_coefficients() {
    for columns in [1, 2, 7, 8, 19] {
        let (table, _) = gaussian(1100, columns, 0.1, 2);
        let model = fit(&table, ReducedOptions::default()).0;
        let singles = Mat::from_fn(1100, columns, |i, j| table.row(i)[j] as f32);
        let doubles = Mat::from_fn(1100, columns, |i, j| f64::from(singles[(i, j)]));
        let Coefficients { intercepts, slopes } = model.coefficients();
        let terms = |i| slopes.iter().zip(doubles.row(i).iter()).map(|(slope, x)| slope * x);
        let expected: Vec<_> = (0..1100).map(|i| intercepts[0] + terms(i).sum::<f64>()).collect();
        for rows in [Rows::from(singles.as_ref()), doubles.as_ref().into()] {
            assert_close(&model.predict_batch(rows).unwrap(), &expected, 1e-12);
        }
    }
}

#[test]
fn a_bad_value_is_named_and_leaves_no_trace() {
    let (table, _) = gaussian(40, 11, 0.1, 3);
    for options in variants() {
        let (clean, _) = fit(&table, options);
        for (bad_row, value) in
            [(0, f64::NAN), (1, 1e200), (17, f64::NAN), (17, f64::NEG_INFINITY), (17, -1e200)]
        {
            let mut spoiled = table.clone();
            spoiled.x[bad_row * 11 + 9] = value;
            let mut model = ReducedKsgd::new(11, options).unwrap();
            let error = model.learn_batch(Batch::new(rows(&spoiled), &table.y)).unwrap_err();
            let Error::Row { row, column: Some(9), fault } = error else { panic!("{error}") };
            assert_eq!((row, model.rows()), (bad_row, bad_row as u64));
            assert_eq!(matches!(fault, Fault::Overflow(_)), value.is_finite());
            model.learn_batch(Batch::new(rows(&table), &table.y).slice(row..40)).unwrap();
            assert_eq!(model.coefficients(), clean.coefficients(), "{options:?}");
        }
    }
}

#[test]
fn wrong_lengths_targets_and_options_are_typed_errors() {
    let mut model = ReducedKsgd::new(2, ReducedOptions::default()).unwrap();
    assert!(matches!(model.learn(&[1.0], 1.0), Err(Error::Length { expected: 2, found: 1, .. })));
    assert!(matches!(
        model.learn(&[1.0, 2.0], f64::NAN),
        Err(Error::Row { fault: Fault::Target(_), .. })
    ));
    assert_eq!(
        model.learn(&[1.0, f64::NAN], 1.0).unwrap_err().to_string(),
        "row 1, column 2: the value is NaN"
    );
    let default = ReducedOptions::default();
    for (option, options) in [
        ("gamma", ReducedOptions { gamma: 0.0, ..default }),
        ("eta", ReducedOptions { eta: f64::NAN, ..default }),
        ("memory", ReducedOptions { memory: usize::MAX, ..default }),
        ("forgetting", ReducedOptions { forgetting: 1.5, ..default }),
    ] {
        assert!(
            matches!(ReducedKsgd::new(2, options), Err(Error::InvalidOption { name, .. }) if name == option)
        );
    }
}

#[test]
fn divergence_is_an_error() {
    let (table, _) = gaussian(2000, 50, 0.1, 4);
    for options in variants() {
        let mut model = ReducedKsgd::new(50, ReducedOptions { eta: 500.0, ..options }).unwrap();
        let error = model.learn_batch(Batch::new(rows(&table), &table.y)).unwrap_err();
        assert!(matches!(error, Error::Row { fault: Fault::Diverged, .. }), "{error}");
        assert!(model.coefficients().slopes.iter().all(|slope| slope.is_finite()));
    }
}

#[test]
fn default_predictions_do_not_depend_on_units_or_offsets() {
    let table = noisy_plane(500);
    let x = table.x.chunks(2).flat_map(|row| [1e-12 * row[0], 1.7e12 + 1024.0 * row[1]]).collect();
    let moved = Table { x, ..table.clone() };
    for memory in [0, 1, 5] {
        let options = ReducedOptions { memory, ..Default::default() };
        assert_close(&fit(&moved, options).1, &fit(&table, options).1, 1e-11);
    }
}

#[test]
fn a_column_that_is_nearly_constant_at_first_keeps_no_huge_slope() {
    let (mut table, slopes) = gaussian(4000, 3, 0.1, 5);
    for row in 0..500 {
        table.y[row] -= slopes[0] * table.x[3 * row];
        table.x[3 * row] *= 1e-9;
    }
    assert_close(&fit(&table, ReducedOptions::default()).0.coefficients().slopes, &slopes, 0.02);
}

#[test]
fn a_late_column_does_not_take_the_whole_residual_of_its_first_row() {
    let (mut table, _) = gaussian(2000, 3, 0.1, 11);
    (0..2000).for_each(|row| table.x[3 * row + 2] = 0.0);
    let mut model = fit(&table, ReducedOptions::default()).0;
    let row = [0.0, 0.0, 1e-4];
    let residual = 2.0 - model.learn(&row, 2.0).unwrap();
    // A prior of three times the value's square leaves the column a quarter.
    assert_close(&[model.coefficients().slopes[2] * row[2] / residual], &[0.25], 0.001);
}

#[test]
fn each_of_several_targets_is_fitted_as_if_alone() {
    let (first, _) = gaussian(100, 7, 0.1, 6);
    let second = Table { y: first.y.iter().map(|y| y.sin() + 5.0).collect(), ..first.clone() };
    let both: Vec<f64> = first.y.iter().zip(&second.y).flat_map(|(&a, &b)| [a, b]).collect();
    for options in variants().filter(|options| options.precision == Precision::F64) {
        let mut model = ReducedKsgd::new(7, ReducedOptions { targets: 2, ..options }).unwrap();
        model.learn_batch(Batch::new(rows(&first), &both)).unwrap();
        for (target, table) in [&first, &second].into_iter().enumerate() {
            let (together, alone) = (model.coefficients(), fit(table, options).0.coefficients());
            assert_close(together.slopes_of(target), &alone.slopes, 1e-12);
            assert_close(&together.intercepts[target..=target], &alone.intercepts, 1e-12);
        }
    }
}

#[test]
fn panels_and_threads_change_nothing_but_rounding() {
    // Columns of zeros spread the same problem over many panels.
    let ((table, _), width, gap) = (gaussian(12, 70, 0.1, 7), 70_003, 1000);
    let mut wide = Table { columns: width, x: vec![0.0; 12 * width], y: table.y.clone() };
    table
        .x
        .iter()
        .enumerate()
        .for_each(|(index, &x)| wide.x[index / 70 * width + index % 70 * gap] = x);
    for memory in [1, 7] {
        let options = ReducedOptions { fit_intercept: true, ..ReducedOptions::paper(memory) };
        let (model, predictions) = fit(&wide, options);
        assert_close(&predictions, &fit(&table, options).1, 1e-12);
        if cfg!(feature = "threads") {
            assert_eq!(
                fit(&wide, ReducedOptions { threads: 2, ..options }).0.coefficients(),
                model.coefficients()
            );
        }
    }
}

#[test]
fn memory_stays_within_its_stated_bound() {
    let p = 1 << 20;
    for (options, vectors) in
        [(ReducedOptions::paper(5), 5 + 4), (ReducedOptions::default(), 1 + 8)]
    {
        let used =
            allocation_counter::measure(|| drop(ReducedKsgd::new(p, options))).bytes_max as usize;
        // The allowance is for padding and the window's small matrices.
        assert!(used <= 8 * vectors * p + (p / 2), "{used} bytes");
    }
}

#[test]
fn a_start_at_the_answer_stays_there() {
    let (table, slopes) = gaussian(100, 4, 0.0, 8);
    for options in variants() {
        let mut model = ReducedKsgd::new(4, options).unwrap();
        model.start_from(&slopes).unwrap();
        model.learn_batch(Batch::new(rows(&table), &table.y)).unwrap();
        assert_close(&model.coefficients().slopes, &slopes, 1e-5);
    }
}

#[test]
fn a_grown_model_is_one_whose_new_column_was_zero() {
    let (mut table, _) = gaussian(60, 9, 0.1, 9);
    (0..30).for_each(|row| table.x[9 * row + 8] = 0.0);
    let narrow = Table {
        columns: 8,
        x: (0..30).flat_map(|row| &table.row(row)[..8]).copied().collect(),
        y: table.y[..30].into(),
    };
    let options = ReducedOptions { fit_intercept: true, ..ReducedOptions::paper(3) };
    let mut model = fit(&narrow, options).0;
    model.grow(9).unwrap();
    model.learn_batch(Batch::new(rows(&table), &table.y).slice(30..60)).unwrap();
    assert_close(
        &model.coefficients().slopes,
        &fit(&table, options).0.coefficients().slopes,
        1e-13,
    );
}

#[test]
fn merged_halves_are_near_the_truth() {
    let (table, slopes) = gaussian(6000, 5, 0.1, 10);
    let [mut merged, other] =
        [0..3000, 3000..6000].map(|half| fit(&table.select(half), ReducedOptions::default()).0);
    merged.merge(&other).unwrap();
    assert_eq!(merged.rows(), 6000);
    assert_close(&merged.coefficients().slopes, &slopes, 0.01);
    assert_close(&merged.coefficients().intercepts, &[0.0], 0.01);
}

#[test]
fn forgetting_follows_a_change_after_a_long_silence() {
    let options = ReducedOptions { forgetting: 0.98, ..Default::default() };
    let mut model = fit(&noisy_plane(300), options).0;
    (0..50_000).for_each(|_| _ = model.learn(&[0.0, 0.0], 0.0).unwrap());
    let mut table = noisy_plane(1000);
    table.y.iter_mut().for_each(|y| *y = -*y);
    model.learn_batch(Batch::new(rows(&table), &table.y)).unwrap();
    assert_close(&model.coefficients().slopes, &[-2.0, 3.0], 0.05);
}

#[test]
fn haar_features_are_orthonormal() {
    let grid: Vec<f64> = (0..64).map(|i| (f64::from(i) + 0.5) / 64.0).collect();
    let (haar, grid) = (Haar::new(vec![0.0..=1.0], 3).unwrap(), Rows::dense(&grid, 1).unwrap());
    let dense = haar.expand(grid).unwrap();
    for (a, b) in (0..15).flat_map(|a| (0..15).map(move |b| (a, b))) {
        let product: f64 = dense.chunks(15).map(|row| row[a] * row[b] / 64.0).sum();
        assert_close(&[product], &[f64::from(a == b)], 1e-15);
    }
}

#[test]
fn haar_features_are_the_same_when_sparse() {
    let (table, _) = gaussian(40, 11, 0.1, 5);
    for resolution in 0..5 {
        let haar = Haar::fit(rows(&table), resolution).unwrap();
        let mut dense = vec![f64::NAN; 40 * haar.features()];
        haar.expand_into(rows(&table), &mut dense).unwrap();
        let (mut offsets, mut indices, mut values) = (Vec::new(), Vec::new(), Vec::new());
        haar.expand_sparse(rows(&table), &mut offsets, &mut indices, &mut values).unwrap();
        let sparse = SparseRows::new(&offsets, &indices, &values).unwrap();
        for (row, dense) in dense.chunks(haar.features()).enumerate() {
            let non_zero = (0..).zip(dense.iter().copied()).filter(|&(_, value)| value != 0.0);
            let (indices, values): (Vec<u32>, Vec<f64>) = non_zero.unzip();
            assert_eq!(sparse.row(row), (&indices[..], &values[..]));
        }
    }
}

#[test]
fn haar_clamps_values_and_refuses_nan() {
    let haar = Haar::new(vec![0.0..=8.0, 3.0..=3.0], 1).unwrap();
    let root = 2_f64.sqrt();
    assert_eq!(haar.expand(&[8.0, 3.0]).unwrap(), [-1.0, 0.0, -root, 1.0, root, 0.0]);
    assert_eq!(haar.expand(&[1e300, 9.0]).unwrap(), haar.expand(&[8.0, 3.0]).unwrap());
    assert_eq!(haar.expand(&[-5.0, 3.0]).unwrap(), haar.expand(&[0.0, 3.0]).unwrap());
    assert!(matches!(
        haar.expand(&[1.0, f64::NAN]),
        Err(Error::Row { row: 0, column: Some(1), .. })
    ));
}

#[test]
fn blog_feedback_losses_match_an_independent_implementation() {
    let Some(dir) = shared_dir("reduced k-SGD on BlogFeedback") else { return };
    let raw = load(&dir, "blogfeedback_train").unwrap();
    let haar = Haar::fit(rows(&raw), 2).unwrap();
    let (mut offsets, mut indices, mut values) = (Vec::new(), Vec::new(), Vec::new());
    haar.expand_sparse(rows(&raw), &mut offsets, &mut indices, &mut values).unwrap();
    let features = Rows::from(SparseRows::new(&offsets, &indices, &values).unwrap());
    for (memory, expected) in [(1, 1316.16), (5, 1414.66)] {
        let mut model = ReducedKsgd::new(1960, ReducedOptions::paper(memory)).unwrap();
        model.learn_batch(Batch::new(features, &raw.y)).unwrap();
        assert_close(&[raw.mse(&model.predict_batch(features).unwrap())], &[expected], 0.005);
    }
}
