use ksgd::{Batch, Error, Fault, Method, Naming, Options, Regression, Rows, Solver};
use ksgd_testdata::{Table, gaussian, line, noisy_plane, plane};

use super::{assert_close, batch, check_each, default_modes, fit_of};

fn model() -> Regression {
    Regression::new(Options::default()).unwrap()
}

fn named(options: Options, names: &[&str], table: &Table) -> Regression {
    let mut model = Regression::new(options).unwrap();
    model.add_columns(names).unwrap();
    model.fit(batch(table)).unwrap();
    model
}

#[test]
fn the_first_rows_set_the_width_and_a_rejected_one_does_not() {
    let mut model = model();
    assert_eq!((model.predict(&[1.0; 7]), model.method()), (Ok(0.0), Method::Auto));
    assert!(model.predict(&[f64::NAN]).is_err());
    assert!(model.learn(&[1.0, f64::NAN, 3.0], 1.0).is_err());
    model.fit(batch(&line())).unwrap();
    assert_eq!((model.columns(), model.method()), (1, Method::Full));
    assert!(matches!(model.learn(&[1.0, 2.0], 1.0), Err(Error::Length { .. })));
    assert_close(&fit_of(&model), &[1.0, 2.0], 1e-12);
}

#[test]
fn keys_match_columns_in_any_order() {
    let model = named(Options::default(), &["a", "b"], &plane(35));
    let prediction = model.predict_keyed([("b", 1.0), ("unseen", 5.0), ("a", 4.0)]).unwrap();
    assert_close(&[prediction], &[6.0], 1e-12);
}

#[test]
fn a_new_column_was_zero_in_the_earlier_rows() {
    let (mut table, _) = gaussian(300, 3, 0.1, 1);
    (0..35).for_each(|row| table.x[3 * row + 2] = 0.0);
    let mut grown = model();
    for row in 0..300 {
        let entries = ["a", "b", "c"].into_iter().zip(table.row(row).iter().copied());
        grown.learn_keyed(entries.filter(|entry| entry.1 != 0.0), table.y[row], 1.0).unwrap();
    }
    assert_close(
        &fit_of(&grown),
        &fit_of(&named(Options::default(), &["a", "b", "c"], &table)),
        1e-10,
    );
}

#[test]
fn a_column_with_no_rows_yet_has_no_effect() {
    check_each(default_modes(), |mode| {
        let mut model = mode.model(2);
        mode.learn(&mut model, &plane(100), 0..100).unwrap();
        let (before, fit) = (model.predict(&[4.0, 1.0]).unwrap(), fit_of(&model));
        assert_eq!(model.add_column("new"), Ok(2));
        assert_eq!(model.predict(&[4.0, 1.0, 9.0]), Ok(before));
        let keyed = model.predict_keyed([("new", 9.0), ("x0", 4.0), ("x1", 1.0)]).unwrap();
        assert_close(&[keyed], &[before], 1e-12);
        assert_eq!(fit_of(&model), [fit, vec![0.0]].concat());
    });
}

#[test]
fn a_rejected_keyed_row_adds_no_column_and_names_the_one_at_fault() {
    let mut model = named(Options::default(), &["a", "b"], &plane(35));
    let error = model.learn_keyed([("c", 1.0), ("d", f64::INFINITY)], 1.0, 1.0).unwrap_err();
    assert_eq!(error, Error::Value { column: "d".into(), fault: Fault::NotFinite(f64::INFINITY) });
    assert_eq!(model.columns(), 2);
    assert!(model.add_columns(["c", "a"]).is_err());
    assert_close(&[model.learn(&[4.0, 1.0], 6.0).unwrap()], &[6.0], 1e-12);
}

#[test]
fn too_many_names_for_full_are_refused_before_any_is_read() {
    let mut model = Regression::new(Options::of(Method::Full)).unwrap();
    let names = (0..1_000_000).map(|_| -> &str { panic!("a name was read") });
    let error = model.add_columns(names).unwrap_err();
    assert!(matches!(error, Error::TooLarge(_)) && error.to_string().contains("use sketch"));
    assert_eq!(model.columns(), 0);
}

#[test]
fn huge_ids_neither_wrap_nor_size_an_allocation() {
    let ids = [u64::MAX, u64::from(u32::MAX)];
    let (table, mut model) = (plane(35), model());
    let allocations = allocation_counter::measure(|| {
        for row in 0..35 {
            let entries = ids.into_iter().zip(table.row(row).iter().copied());
            model.learn_keyed(entries, table.y[row], 1.0).unwrap();
        }
    });
    assert!(allocations.bytes_max < 1 << 22, "{}", allocations.bytes_max);
    assert_close(&fit_of(&model), &[1.0, 2.0, -3.0], 1e-12);
    assert_eq!((model.naming(), &*model.column_name(0)), (Naming::Ids, "18446744073709551615"));
}

#[test]
fn unsorted_and_repeated_ids_mean_their_sum() {
    check_each(default_modes().filter(|mode| mode.sparse), |mode| {
        let [mut tidy, mut messy] =
            [(); 2].map(|()| Regression::new(mode.options.clone()).unwrap());
        // The first id to come gets the first column.
        messy.add_column(4).unwrap();
        let table = noisy_plane(200);
        for (x, &y) in table.x.chunks(2).zip(&table.y) {
            tidy.learn_keyed([(4, x[0]), (9, x[1])], y, 1.0).unwrap();
            messy.learn_keyed([(9, 2.0), (4, x[0]), (9, x[1] - 2.0)], y, 1.0).unwrap();
        }
        assert_close(&fit_of(&messy), &fit_of(&tidy), 1e-9);
    });
}

#[test]
fn unnamed_columns_answer_to_numbers_and_refuse_names() {
    let mut model = model();
    model.fit(batch(&plane(35))).unwrap();
    assert_eq!(
        (model.column_index("2"), model.id_index(1), model.id_index(2)),
        (Some(1), Some(1), None)
    );
    assert!(matches!(model.predict_keyed([("a", 4.0)]), Err(Error::Columns(_))));
    assert!(matches!(model.add_column("a"), Err(Error::Columns(_))));
}

#[test]
fn several_targets_equal_one_model_each() {
    let (table, other) = (noisy_plane(100), plane(100));
    let targets: Vec<f64> = table.y.iter().zip(&other.y).flat_map(|(&a, &b)| [a, -b]).collect();
    let mut both = Regression::with_targets(Options::default(), ["noisy", "negated"]).unwrap();
    let rows = Rows::dense(&table.x, 2).unwrap();
    both.learn_into(Batch::new(rows, &targets), Some(&mut [0.0; 200])).unwrap();
    let mut one = model();
    one.learn_into(batch(&table), Some(&mut [0.0; 100])).unwrap();
    assert_close(both.coefficients().slopes_of(0), &one.coefficients().slopes, 1e-10);
    assert_close(both.coefficients().slopes_of(1), &[-2.0, 3.0], 1e-10);
    assert_close(
        &[both.running_error(0).unwrap().mse],
        &[one.running_error(0).unwrap().mse],
        1e-10,
    );
}

#[test]
fn merging_matches_columns_by_name() {
    let (mut table, _) = gaussian(4000, 3, 0.1, 4);
    (0..4000).for_each(|row| table.x[3 * row + if row < 2000 { 2 } else { 0 }] = 0.0);
    let shard = |rows: std::ops::Range<usize>, columns: [usize; 2]| Table {
        columns: 2,
        x: rows.clone().flat_map(|row| columns.map(|column| table.row(row)[column])).collect(),
        y: table.y[rows].to_vec(),
    };
    let exact = fit_of(&named(Options::default(), &["x0", "x1", "x2"], &table));
    let merging = [Method::Auto, Method::Full, Method::Reduced, Method::Sketch];
    check_each(default_modes().filter(|mode| merging.contains(&mode.options.method)), |mode| {
        let [first, second] = [(0..2000, [0, 1]), (2000..4000, [2, 1])].map(|(rows, columns)| {
            let mut model = Regression::new(mode.options.clone()).unwrap();
            model.add_columns(columns.map(|column| format!("x{column}"))).unwrap();
            mode.learn_blind(&mut model, &shard(rows, columns), 0..2000).unwrap();
            model
        });
        let mut merged = mode.model(0);
        [first, mode.model(0), second].iter().for_each(|other| merged.merge(other).unwrap());
        assert_eq!((merged.rows(), merged.column_index("x2")), (4000, Some(2)));
        let tolerance = if merged.method() == Method::Full { 1e-10 } else { 0.15 };
        assert_close(&fit_of(&merged), &exact, tolerance);
    });
}

#[test]
fn a_refused_merge_says_why_and_changes_nothing() {
    let mut ours = named(Options::default(), &["a", "b"], &plane(35));
    let mut unnamed = model();
    unnamed.fit(batch(&plane(35))).unwrap();
    let plain = Options { fit_intercept: false, ..Options::default() };
    let others = [
        (unnamed, "one model has named columns, the other 2 unnamed columns"),
        (named(plain, &["c"], &line()), "option fit_intercept is true in one model and false"),
        (Regression::with_targets(Options::default(), ["z"]).unwrap(), "the targets are"),
    ];
    for (other, reason) in others {
        let message = ours.merge(&other).unwrap_err().to_string();
        assert!(message.contains(reason), "{message}");
        assert_eq!((ours.rows(), ours.columns()), (35, 2));
    }
    let mut sgd = named(Options::of(Method::Sgd), &["x"], &line());
    assert!(matches!(sgd.merge(&sgd.clone()), Err(Error::Unsupported { .. })));
}

#[test]
fn later_passes_improve_the_fit_and_count_no_rows() {
    let (table, slopes) = gaussian(200, 20, 0.0, 6);
    let miss = |passes| {
        let mut model = Regression::new(Options { passes, ..Options::of(Method::Sgd) }).unwrap();
        model.track_error(true);
        model.fit(batch(&table)).unwrap();
        assert_eq!((model.rows(), model.running_error(0).unwrap().measured), (200, 200));
        model.learn(table.row(0), table.y[0]).unwrap();
        assert_eq!(model.rows(), 201);
        model.coefficients().slopes.iter().zip(&slopes).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
    };
    assert!(miss(Some(8)) < miss(None) / 4.0);
}

#[test]
fn a_summary_without_the_reference_level_shows_contrasts() {
    let x = (0..30).flat_map(|row| [0, 1, 2].map(|level| f64::from(row % 3 == level))).collect();
    let table = Table { columns: 3, x, y: (0..30).map(|row| [5.0, 7.0, 4.0][row % 3]).collect() };
    let names = ["town=a", "town=b", "town=c"];
    let summary = named(Options::default(), &names, &table).summary_without(&[0]).unwrap();
    let fit = &summary.targets[0];
    assert_eq!(summary.columns, names[1..]);
    assert_close(&[&[fit.intercept], &fit.slopes[..]].concat(), &[5.0, 2.0, -1.0], 1e-12);
    let text = summary.to_string();
    assert!(
        text.lines().any(|line| line.starts_with("town=c") && line.contains("-1.0000")),
        "{text}"
    );

    let ridge = Options { alpha: Some(ksgd::Alpha::Fixed(1.0)), ..Options::default() };
    for options in [ridge, Options::of(Method::Reduced)] {
        assert_eq!(named(options, &names, &table).summary_without(&[0]).unwrap().columns, names);
    }
}

#[test]
fn starting_slopes_predict_before_any_row() {
    let mut model = Regression::new(Options::of(Method::Reduced)).unwrap();
    model.start_from(&[2.0, -3.0]).unwrap();
    assert_eq!(model.predict(&[4.0, 1.0]), Ok(5.0));
    assert!(model.start_from(&[1.0]).is_err());
    model.learn(&[4.0, 1.0], 6.0).unwrap();
    assert_eq!(fit_of(&model), [1.0, 2.0, -3.0]);
}

#[test]
fn the_running_error_is_that_of_the_predictions() {
    let table = noisy_plane(3000);
    let weights: Vec<f64> = (0..3000).map(|row| f64::from(row % 3)).collect();
    let batch = batch(&table).weighted(&weights);
    let [mut asked, mut tracked, mut idle] =
        [(); 3].map(|()| Regression::new(Options::of(Method::Reduced)).unwrap());
    let mut predictions = vec![0.0; 3000];
    asked.learn_into(batch, Some(&mut predictions)).unwrap();
    tracked.track_error(true);
    tracked.learn_batch(batch).unwrap();
    idle.learn_batch(batch).unwrap();

    let misses = || table.y.iter().zip(&predictions).map(|(y, p)| (y - p).abs()).zip(&weights);
    let mean = |power| misses().map(|(miss, w)| w * miss.powi(power)).sum::<f64>() / 3000.0;
    let error = asked.running_error(0).unwrap();
    assert_close(&[error.mse, error.mae], &[mean(2), mean(1)], 1e-12);
    assert_eq!((tracked.running_error(0), idle.running_error(0)), (Some(error), None));
    let rows: Vec<u64> = asked.learning_curve(0).iter().map(|point| point.rows).collect();
    assert_eq!(rows, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2000]);
}

#[test]
fn full_estimates_its_running_error_from_a_sample() {
    let (table, _) = gaussian(1 << 16, 40, 1.0, 8);
    let mut model = model();
    model.track_error(true);
    model.fit(batch(&table)).unwrap();
    let recent = model.learning_curve(0).last().unwrap().recent;
    assert!((1000..10_000).contains(&recent.measured), "{recent:?}");
    assert_close(&[recent.mse], &[1.0], 0.1);
}

#[test]
fn measuring_the_error_changes_no_bit_of_the_fit() {
    let (table, _) = gaussian(5000, 30, 1.0, 3);
    super::check_each(super::default_modes(), |mode| {
        let fit = |is_tracked| {
            let mut model = mode.model(30);
            model.track_error(is_tracked);
            mode.learn_blind(&mut model, &table, 0..700).unwrap();
            mode.learn_blind(&mut model, &table, 700..5000).unwrap();
            assert_eq!(model.running_error(0).is_some(), is_tracked);
            super::fit_of(&model)
        };
        assert_eq!(fit(true), fit(false));
    });
}

#[test]
fn checking_a_batch_finds_its_bad_row_and_changes_nothing() {
    let mut model = model();
    let rows = |x| Batch::new(Rows::dense(x, 1).unwrap(), &[1.0, 2.0, 3.0]);
    for _ in 0..2 {
        let (error, before) = (model.check(rows(&[1.0, 2.0, f64::NAN])).unwrap_err(), model.rows());
        assert!(matches!(error, Error::Row { row: 2, .. }), "{error}");
        assert_eq!((model.check(rows(&[1.0, 2.0, 4.0])), model.rows()), (Ok(()), before));
        model.learn_batch(rows(&[1.0, 2.0, 4.0])).unwrap();
    }
}

#[test]
fn the_linear_model_predicts_as_the_model_does() {
    let mut model = model();
    model.fit(batch(&noisy_plane(100))).unwrap();
    let (function, mut prediction) = (model.linear_model().unwrap(), [0.0]);
    function.predict_into((&[4.0, 1.0]).into(), &mut prediction).unwrap();
    assert_close(&prediction, &[model.predict(&[4.0, 1.0]).unwrap()], 1e-14);
}
