//! The batch answer, on hard and on real data.

use ksgd::Status;
use ksgd_testdata::{DENSE_SETS, gaussian, load, nist, normals, shared_dir};

use super::*;

/// Correct digits, or for a certified 0 those of the difference.
fn digits(found: f64, certified: f64) -> f64 {
    -((found - certified).abs() / if certified == 0.0 { 1.0 } else { certified.abs() }).log10()
}

#[test]
fn nist_problems_keep_the_digits_of_a_qr_factorisation() {
    let Some(dir) = shared_dir("the NIST problems") else { return };
    let wanted = [
        ("Norris", 11.1),
        ("Pontius", 10.6),
        ("NoInt1", 13.0),
        ("NoInt2", 13.0),
        ("Filip", 6.5),
        ("Longley", 12.2),
        ("Wampler1", 8.3),
        ("Wampler2", 11.9),
        ("Wampler3", 8.1),
        ("Wampler4", 7.4),
        ("Wampler5", 5.4),
    ];
    let mut misses = Vec::new();
    for (name, least) in wanted {
        let problem = nist(&dir, name).unwrap();
        let options = FullOptions { fit_intercept: problem.intercept, ..Default::default() };
        let statistics = &Way::Blocks.fit(&problem.table, options).statistics(0.95).unwrap()[0];
        let terms = statistics.intercept.iter().chain(&statistics.terms).zip(&problem.terms);
        let (estimates, errors) = terms.fold((16.0_f64, 16.0_f64), |(a, b), (term, certified)| {
            let error = digits(term.std_error.unwrap(), certified[1]);
            (a.min(digits(term.estimate, certified[0])), b.min(error))
        });
        println!("{name}: {estimates:.1} digits, standard errors {errors:.1}");
        if estimates < least || errors < 6.0 || digits(statistics.r2.unwrap(), problem.r2) < 9.0 {
            misses.push(name);
        }
    }
    assert_eq!(misses, [""; 0]);
}

#[test]
fn a_hard_problem_repeated_through_the_blocks_keeps_its_digits() {
    let Some(dir) = shared_dir("Filip in blocks") else { return };
    let problem = nist(&dir, "Filip").unwrap();
    let model = fit(&problem.table.select((0..82 * 40).map(|row| row % 82)));
    for (found, [certified, _]) in line_of(&model).into_iter().zip(problem.terms) {
        assert!(digits(found, certified) > 6.5, "{found} for {certified}");
    }
}

fn merged(table: &Table, shards: usize) -> FullKsgd {
    let cut = |shard: usize| shard * table.rows() / shards;
    let models = (0..shards).map(|shard| fit(&table.select(cut(shard)..cut(shard + 1))));
    models.reduce(|mut all, next| all.merge(&next).map(|()| all).unwrap()).unwrap()
}

#[test]
fn real_sets_match_a_batch_fit_in_any_order_and_merged() {
    let Some(dir) = shared_dir("the real sets") else { return };
    for name in DENSE_SETS {
        let table = load(&dir, name).unwrap();
        let reference = Reference::of(&table);
        let expected: Vec<f64> =
            (0..table.rows()).map(|i| reference.predict(table.row(i))).collect();
        let mean = table.y.iter().sum::<f64>() / table.rows() as f64;
        let spread = table.mse(&vec![mean; table.rows()]).sqrt();
        // The reference adds up uncentred terms, which costs it the digits that they cancel.
        let terms = table.row(0).iter().zip(&reference.line[1..]).map(|(x, b)| (x * b).abs());
        let bound = 100.0 * f64::EPSILON * (reference.condition + terms.sum::<f64>() / spread);
        let by_rows = Way::Rows.fit(&table, FullOptions::default());
        let models = [fit(&table), fit(&table.shuffled(1)), merged(&table, 7), by_rows];
        for (index, model) in models.iter().enumerate() {
            let found = Table { y: model.predict_batch(rows(&table)).unwrap(), ..Table::default() };
            let error = found.mse(&expected).sqrt() / spread;
            let statistics = &model.statistics(0.95).unwrap()[0];
            println!("{name} {index}: {error:.1e} of {bound:.1e}, rank {}", statistics.rank);
            assert!(error <= bound, "{name}, model {index}: {error:e} is past {bound:e}");
            assert_eq!(statistics.rank, reference.rank, "{name}, model {index}");
        }
        if name == "blogfeedback_train" {
            let test = load(&dir, "blogfeedback_test").unwrap();
            for model in &models {
                let mse = test.mse(&model.predict_batch(rows(&test)).unwrap());
                assert!((mse - 647.6).abs() < 0.1, "{mse}");
            }
        }
    }
}

#[test]
fn few_real_rows_give_the_least_norm_fit_although_their_first_columns_are_nearly_dependent() {
    let Some(dir) = shared_dir("few rows of BlogFeedback") else { return };
    let all = load(&dir, "blogfeedback_test").unwrap();
    // The rank, and the prediction of row 7,000, by LAPACK's gelsd on standardised columns.
    #[rustfmt::skip]
    let expected = [
        (110, -118.62430), (93, 122.15507), (116, -981.26561), (111, -4.3472063),
        (126, -412.96415), (122, 436.55710), (140, -52.722736), (153, -367.42401),
        (122, 31949.629), (132, -127.99689), (153, -24268.565), (143, 40.718514),
    ];
    for (first, (rank, prediction)) in (0..).step_by(500).zip(expected) {
        let model = fit(&all.select(first..first + 115 + first / 30));
        assert_eq!(model.statistics(0.95).unwrap()[0].rank, rank, "from {first}");
        assert_close(&[model.predict(all.row(7000)).unwrap()], &[prediction], 1e-5);
    }
}

#[test]
fn a_row_outside_the_span_of_the_earlier_ones_gets_a_tame_prediction() {
    let mut model = fit(&table([
        ([0.0, 0.0, 0.0], 0.0),
        ([1.0, 1.0, 0.0], 1.0),
        ([2.0, 2.0 + 1e-7, 0.0], 3.0),
    ]));
    assert_close(&[model.learn(&[1.0, 2.0, 1.0], 0.0).unwrap()], &[4.0 / 3.0], 1e-12);
}

#[test]
fn running_predictions_stay_near_the_targets_while_real_columns_wake() {
    let Some(dir) = shared_dir("running predictions on BlogFeedback") else { return };
    let table = load(&dir, "blogfeedback_train").unwrap().select(0..2000);
    for window in [None, Some(500)] {
        let mut model = FullKsgd::new(280, FullOptions { window, ..Default::default() }).unwrap();
        let mut predictions = vec![0.0; table.rows()];
        model.learn_into(batch(&table), Some(&mut predictions)).unwrap();
        // The largest target is 1,424.
        assert_eq!(predictions.iter().find(|prediction| prediction.abs() > 1e5), None);
    }
}

#[test]
fn every_shape_matches_a_batch_fit() {
    for (n, p) in
        [(1, 3), (2, 1), (5, 9), (40, 300), (300, 330), (700, 7), (700, 8), (1500, 23), (1300, 140)]
    {
        let table = gaussian(n, p, 0.5, 3).0;
        let reference = Reference::of(&table);
        for way in WAYS {
            let model = way.fit(&table, FullOptions::default());
            assert_close(&line_of(&model), &reference.line, 1e-10);
            assert_eq!(model.statistics(0.9).unwrap()[0].rank, p.min(n - 1));
        }
    }
}

#[test]
fn dependent_and_constant_columns_are_named_and_have_no_standard_errors() {
    let noise = normals(4 * 900, 5);
    let data = table(noise.chunks(4).map(|z| {
        ([z[0], 7.25, 1e3 * z[1], z[2], z[0] - 2.0 * z[2]], z[0] + z[1] + z[2] + 0.1 * z[3])
    }));
    let independent =
        table(noise.chunks(4).zip(&data.y).map(|(z, &y)| ([z[0], 1e3 * z[1], z[2]], y)));
    let expected = fit(&independent).statistics(0.95).unwrap()[0].terms[1].std_error.unwrap();
    for way in WAYS {
        let model = way.fit(&data, FullOptions::default());
        assert_close(&line_of(&model), &Reference::of(&data).line, 1e-11);
        let terms = &model.statistics(0.95).unwrap()[0].terms;
        let statuses: Vec<Status> = terms.iter().map(|term| term.status).collect();
        use Status::*;
        assert_eq!(statuses, [Dependent, Constant, Determined, Dependent, Dependent]);
        assert!(terms.iter().all(|term| term.std_error.is_some() == (term.status == Determined)));
        assert_close(&[terms[2].std_error.unwrap() / expected], &[1.0], 1e-10);
    }
}

#[test]
fn a_duration_between_two_timestamps_is_dependent_on_them() {
    let noise = normals(3 * 2000, 6);
    let data = table(noise.chunks(3).map(|z| {
        let (start, duration) = (1.7e9 + 1e7 * z[0], 30.0 + z[1]);
        ([start, start + duration, duration], duration + 0.1 * z[2])
    }));
    for way in WAYS {
        let model = way.fit(&data, FullOptions::default());
        assert_eq!(model.statistics(0.95).unwrap()[0].rank, 2);
        assert!(data.mse(&model.predict_batch(rows(&data)).unwrap()) < 0.011);
    }
}

#[test]
fn sums_of_products_give_way_when_the_columns_turn_nearly_dependent() {
    let mut data = gaussian(4000, 4, 0.0, 7).0;
    for (i, (row, y)) in data.x.chunks_mut(4).zip(&mut data.y).enumerate() {
        if i >= 1500 {
            let large = (1e8 * row[0]).round();
            (row[0], row[1]) = (large, large + row[1]);
        }
        *y = 2.0 * (row[1] - row[0]) + row[2];
    }
    assert_close(&line_of(&fit(&data)), &[0.0, -2.0, 2.0, 1.0, 0.0], 1e-7);
}

#[test]
fn a_close_fit_keeps_its_residuals_through_the_sums_of_products() {
    let data = gaussian(5000, 6, 1e-9, 8).0;
    let sd = |way: Way| {
        way.fit(&data, FullOptions::default()).statistics(0.95).unwrap()[0].residual_sd.unwrap()
    };
    assert_close(&[sd(Way::Blocks) / sd(Way::Rows)], &[1.0], 1e-6);
    assert_close(&[sd(Way::Blocks) / 1e-9], &[1.0], 0.05);
}

#[test]
fn weights_of_any_size_match_a_weighted_batch_fit() {
    let data = gaussian(900, 5, 1.0, 9).0;
    let mut weights: Vec<f64> = normals(900, 10).iter().map(|z| (3.0 * z).exp()).collect();
    weights[300] = 0.0;
    let expected = Reference::new(&data, &weights, Penalty::None).line;
    let mut spoiled = data.clone();
    (spoiled.x[0], weights[0]) = (1e20, 1e-80);
    let without_first = Reference::new(&data.select(1..900), &weights[1..], Penalty::None).line;
    assert_ne!(expected, without_first);
    for way in WAYS {
        let mut model = FullKsgd::new(5, FullOptions::default()).unwrap();
        way.learn(&mut model, batch(&spoiled).weighted(&weights));
        assert_close(&line_of(&model), &without_first, 1e-11);
        assert_eq!(model.rows(), 899);
    }
}

#[test]
fn several_targets_equal_separate_fits() {
    let (data, y) = (gaussian(800, 6, 1.0, 11).0, normals(800 * 11, 12));
    for way in WAYS {
        let mut model =
            FullKsgd::new(6, FullOptions { targets: 11, ..Default::default() }).unwrap();
        way.learn(&mut model, Batch::new(rows(&data), &y));
        let statistics = model.statistics(0.95).unwrap();
        for (target, line) in line_of(&model).chunks(7).enumerate() {
            let alone = fit(&Table {
                y: y[target..].iter().step_by(11).copied().collect(),
                ..data.clone()
            });
            assert_close(line, &line_of(&alone), 1e-13);
            let expected = alone.statistics(0.95).unwrap()[0].residual_sd.unwrap();
            assert_close(&[statistics[target].residual_sd.unwrap()], &[expected], 1e-13);
        }
    }
}

#[cfg(feature = "threads")]
#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let data = gaussian(1400, 333, 1.0, 13).0;
    let with =
        |threads| line_of(&Way::Blocks.fit(&data, FullOptions { threads, ..Default::default() }));
    assert_eq!(with(1), with(2));
}
