//! Forgetting, the window, growth, merging, resuming and the stop rule.

use ksgd::{Alpha, Error};
use ksgd_testdata::{gaussian, line, normals};

use super::*;

fn window(size: usize) -> FullOptions {
    FullOptions { window: Some(size), ..Default::default() }
}

fn modes() -> Vec<FullOptions> {
    let plain = FullOptions::default;
    vec![
        plain(),
        FullOptions { fit_intercept: false, ..plain() },
        FullOptions { forgetting: 0.99, ..plain() },
        FullOptions { alpha: Alpha::Fixed(30.0), ..plain() },
        FullOptions { alpha: Alpha::Fixed(30.0), forgetting: 0.999, ..plain() },
        FullOptions { alpha: Alpha::Auto, ..plain() },
        FullOptions { stop_trace: Some(1e-9), ..plain() },
        FullOptions { alpha: Alpha::Fixed(30.0), ..window(50) },
        window(300),
    ]
}

#[test]
fn forgetting_is_least_squares_with_geometric_weights() {
    let data = gaussian(500, 9, 1.0, 1).0;
    let weights: Vec<f64> = (0..500).map(|row| 0.97_f64.powi(499 - row)).collect();
    for (alpha, penalty) in [(0.0, Penalty::None), (5.0, Penalty::Raw(5.0))] {
        let options =
            FullOptions { forgetting: 0.97, alpha: Alpha::Fixed(alpha), ..Default::default() };
        for mut model in WAYS.map(|way| way.fit(&data, options.clone())) {
            let expected = Reference::new(&data, &weights, penalty);
            assert_close(&line_of(&model), &expected.line, 1e-12);
            assert_close(
                &[model.learn(&[1.0; 9], 0.0).unwrap()],
                &[expected.predict(&[1.0; 9])],
                1e-12,
            );
        }
    }
}

#[test]
fn a_window_expands_and_then_rolls() {
    let mut model = FullKsgd::new(1, FullOptions { fit_intercept: false, ..window(2) }).unwrap();
    let mut path = [0.0; 8];
    model
        .learn_path(batch(&table([1.0, 3.0, 7.0, 15.0].map(|y| ([1.0], y)))), None, &mut path)
        .unwrap();
    assert_close(&path, &[0.0, 1.0, 0.0, 2.0, 0.0, 5.0, 0.0, 11.0], 1e-14);
    assert_close(&line_of(&Way::Blocks.fit(&line(), window(50))), &[1.0, 2.0], 1e-14);
}

#[test]
fn a_window_equals_a_batch_fit_of_its_rows_whatever_has_left() {
    let mut data = gaussian(700, 4, 0.1, 2).0;
    let mut weights: Vec<f64> = normals(700, 3).iter().map(|z| z.exp()).collect();
    for (i, row) in data.x.chunks_mut(4).enumerate() {
        row[1] = f64::from(i % 97 == 5);
        row[3] = if (400..500).contains(&i) { 2.0 * row[0] } else { row[3] + 1e3 };
    }
    (data.x[4 * 100 + 2], data.y[200], weights[300]) = (1e12, 1e15, 1e12);
    for size in [1, 3, 5, 40] {
        let mut model = FullKsgd::new(4, window(size)).unwrap();
        for row in 0..700 {
            Way::Rows.learn(&mut model, batch(&data).weighted(&weights).slice(row..row + 1));
            let held = (row + 1).saturating_sub(size)..row + 1;
            if [100, 200, 300].iter().any(|outlier| held.contains(outlier)) {
                continue;
            }
            let rows_held = data.select(held.clone());
            let reference = Reference::new(&rows_held, &weights[held], Penalty::None);
            let expected: Vec<f64> = rows_held.x.chunks(4).map(|x| reference.predict(x)).collect();
            assert_close(&model.predict_batch(rows(&rows_held)).unwrap(), &expected, 1e-8);
            assert_close(&line_of(&model)[1..], &reference.line[1..], 1e-7);
            assert_eq!(model.statistics(0.95).unwrap()[0].rank, reference.rank, "{size} at {row}");
        }
    }
}

#[test]
fn a_window_has_the_statistics_of_its_rows_after_a_long_run() {
    let data = gaussian(20_000, 5, 1.0, 4).0;
    let found = &Way::Blocks.fit(&data, window(300)).statistics(0.95).unwrap()[0];
    let expected = &fit(&data.select(19_700..20_000)).statistics(0.95).unwrap()[0];
    assert_eq!((found.rows, found.residual_df), (300, Some(294)));
    let figures = |s: &ksgd::Statistics| {
        [s.r2, s.f_statistic, s.intercept.unwrap().t, s.terms[4].t].map(Option::unwrap)
    };
    assert_close(&figures(found), &figures(expected), 1e-11);
}

#[test]
fn new_columns_are_as_if_they_had_been_zero() {
    let mut data = gaussian(1400, 20, 1.0, 5).0;
    let width = |row: usize| (row.saturating_sub(550) / 30 + 3).min(20);
    data.x.chunks_mut(20).enumerate().for_each(|(row, x)| x[width(row)..].fill(0.0));
    for (options, way) in
        modes().into_iter().flat_map(|options| WAYS.map(|way| (options.clone(), way)))
    {
        let mut model = FullKsgd::new(0, options.clone()).unwrap();
        for row in 0..1400 {
            model.grow(width(row)).unwrap();
            way.learn(&mut model, Batch::new(&data.row(row)[..width(row)], &data.y[row..=row]));
        }
        assert_close(&line_of(&model), &line_of(&way.fit(&data, options)), 1e-10);
    }
}

#[test]
fn merged_models_equal_one_pass() {
    let mut data = gaussian(1500, 10, 1.0, 6).0;
    data.x.iter_mut().enumerate().for_each(|(index, x)| *x += (index / 1000) as f64);
    for options in modes().into_iter().filter(|options| options.window.is_none()) {
        let mut all = FullKsgd::new(10, options.clone()).unwrap();
        for cut in [0, 0, 1, 4, 700, 700, 1500].windows(2) {
            all.merge(&Way::Blocks.fit(&data.select(cut[0]..cut[1]), options.clone())).unwrap();
        }
        let whole = Way::Blocks.fit(&data, options);
        assert_close(&line_of(&all), &line_of(&whole), 1e-11);
        let r2 = |model: &FullKsgd| {
            [model.statistics(0.95).unwrap()[0].r2.unwrap(), model.rows() as f64]
        };
        assert_close(&r2(&all), &r2(&whole), 1e-13);
    }
}

#[test]
fn models_that_differ_are_not_merged() {
    let ridge =
        Way::Blocks.fit(&line(), FullOptions { alpha: Alpha::Fixed(1.0), ..Default::default() });
    assert!(matches!(fit(&line()).merge(&ridge), Err(Error::Incompatible(_))));
    let rolling = Way::Blocks.fit(&line(), window(3));
    assert!(matches!(rolling.clone().merge(&rolling), Err(Error::Unsupported { .. })));
}

#[test]
fn selected_columns_go_on_as_if_the_rows_had_been_so() {
    let data = gaussian(900, 4, 1.0, 7).0;
    let chosen = table(data.x.chunks(4).zip(&data.y).map(|(x, &y)| ([x[3], 0.0, x[0]], y)));
    for options in modes() {
        let first = Way::Blocks.fit(&data.select(0..600), options.clone());
        let mut model = first.select_columns(&[Some(3), None, Some(0)]).unwrap();
        model.learn_batch(batch(&chosen).slice(600..900)).unwrap();
        assert_close(&line_of(&model), &line_of(&Way::Blocks.fit(&chosen, options)), 1e-11);
    }
}

#[cfg(feature = "save")]
#[test]
fn a_resumed_model_equals_an_unbroken_run_to_rounding() {
    let data = gaussian(1100, 5, 1.0, 8).0;
    for (options, way) in
        modes().into_iter().flat_map(|options| WAYS.map(|way| (options.clone(), way)))
    {
        let mut model = FullKsgd::new(5, options.clone()).unwrap();
        for cut in [0, 0, 1, 2, 101, 256, 600, 1100].windows(2) {
            way.learn(&mut model, batch(&data).slice(cut[0]..cut[1]));
            model = reloaded(&model);
        }
        let whole = way.fit(&data, options);
        assert_close(&line_of(&model), &line_of(&whole), 1e-12);
        let figures = |model: &FullKsgd| {
            let statistics = model.statistics(0.95).unwrap().remove(0);
            [statistics.r2.unwrap(), statistics.rows as f64, model.rows() as f64]
        };
        assert_close(&figures(&model), &figures(&whole), 1e-12);
    }
}

#[test]
fn the_stop_rule_ends_learning_at_the_first_row_below_the_limit() {
    let data = gaussian(600, 4, 2.0, 9).0;
    for alpha in [0.0, 4.0].map(Alpha::Fixed) {
        let free = FullOptions { alpha, ..Default::default() };
        let model = Way::Blocks.fit(&data, FullOptions { stop_trace: Some(0.1), ..free.clone() });
        let after = |rows: u64| Way::Rows.fit(&data.select(0..rows as usize), free.clone());
        assert!(model.stopped() && model.rows() < 300);
        assert!((0..model.rows()).all(|rows| after(rows).covariance_trace().unwrap() > 0.1));
        assert!(model.covariance_trace().unwrap() <= 0.1);
        assert_close(&line_of(&model), &line_of(&after(model.rows())), 1e-13);
    }
}

#[test]
fn starting_slopes_stand_where_the_rows_say_nothing() {
    let mut model = fit(&gaussian(400, 2, 1.0, 10).0);
    model.start_from(&[5.0, -1.0]).unwrap();
    assert_eq!(model.predict(&[1.0, 2.0]), Ok(3.0));
    assert_eq!(model.clone().learn(&[1.0, 2.0], 0.0), Ok(3.0));
    model.learn_batch(batch(&table((0..900).map(f64::from).map(|x| ([x, 4.0], 2.0 * x))))).unwrap();
    assert_close(&line_of(&model), &[4.0, 2.0, -1.0], 1e-12);
    assert_close(&[model.learn(&[1.0, 5.0], 0.0).unwrap()], &[1.0], 1e-12);
    model.reset();
    assert_eq!((model.rows(), line_of(&model)), (0, vec![0.0; 3]));
}
