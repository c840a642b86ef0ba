//! The maximum-likelihood fit.

use ksgd::faer::Mat;
use ksgd::{Error, Fault, SparseRows, Statistics, Status};
use ksgd_testdata::{Records, SparseTable, normals, seeds, shared_dir};

use super::*;

fn line(x: &[f64], y: &[f64]) -> Table {
    Table { columns: 1, x: x.to_vec(), y: y.to_vec() }
}

fn odds() -> Table {
    line(&[0., 0., 0., 0., 1., 1., 1., 1.], &[1., 0., 0., 0., 1., 1., 1., 0.])
}

fn table_of(model: &Regression) -> Statistics {
    model.statistics(0.95).unwrap().remove(0)
}

fn errors(table: &Statistics) -> Vec<f64> {
    table.intercept.iter().chain(&table.terms).map(|term| term.std_error.unwrap()).collect()
}

#[test]
fn a_two_by_two_table_has_its_closed_form() {
    for table in [odds(), odds().select((0..8).rev())] {
        let model = fitted(options(Family::Binomial, ""), batch(&table));
        let (statistics, ln_3) = (table_of(&model), 3.0_f64.ln());
        assert_close(&coefficients(&model), &[-ln_3, 2.0 * ln_3], 1e-12);
        assert_close(&errors(&statistics), &[(4.0_f64 / 3.0).sqrt(), (8.0_f64 / 3.0).sqrt()], 1e-7);
        let deviance = -4.0 * (0.25_f64.ln() + 3.0 * 0.75_f64.ln());
        let found = [
            statistics.deviance,
            statistics.null_deviance,
            statistics.aic,
            statistics.terms[0].p_value,
        ];
        assert_close(
            &found.map(Option::unwrap)[..3],
            &[deviance, 16.0 * 2.0_f64.ln(), deviance + 4.0],
            1e-12,
        );
        assert_close(&[found[3].unwrap()], &[0.178457], 1e-6);
        let interval = model.predict_intervals((&[0.0]).into(), 0.95).unwrap()[0];
        let end = |sign: f64| 1.0 / (1.0 + (ln_3 - sign * 1.959964 * (4.0_f64 / 3.0).sqrt()).exp());
        assert_close(
            &[interval.prediction, interval.low, interval.high],
            &[0.25, end(-1.0), end(1.0)],
            1e-6,
        );
    }
}

#[test]
fn sorted_classes_give_the_same_fit() {
    let rows = [1, 2, 3, 7, 0, 4, 5, 6].into_iter().flat_map(|row| [row; 1000]);
    let model = fitted(options(Family::Binomial, ""), batch(&odds().select(rows)));
    assert_close(&coefficients(&model), &[-1.098612, 2.197225], 1e-6);
    assert_close(&errors(&table_of(&model)), &[0.036515, 0.051640], 1e-6);
}

#[test]
fn separation_is_named_and_predictions_stay_moderate() {
    let complete = line(&[1., 2., 3., 4., 5., 6.], &[0., 0., 0., 1., 1., 1.]);
    let tied = line(&[1., 2., 3., 4., 5., 6., 3.], &[0., 0., 0., 1., 1., 1., 1.]);
    for table in [complete, tied] {
        let model = reloaded(&fitted(options(Family::Binomial, ""), batch(&table)));
        let term = table_of(&model).terms[0];
        assert_eq!((term.status, term.p_value), (Status::Separating, None));
        assert!(model.summary().unwrap().to_string().contains("Separating"));
        let [low, high] = [2.0, 4.0].map(|x| model.predict(&[x]).unwrap());
        assert!((0.001..0.4).contains(&low) && (0.6..0.999).contains(&high), "{low} {high}");
    }
}

#[test]
fn a_level_whose_counts_are_all_zero_leaves_the_others_exact() {
    // Three indicators and a slope. The last level has no counts.
    let mut table = generated(Family::Poisson, 300, 1, 0.5, 1);
    let row = |i: usize| {
        [f64::from(i.is_multiple_of(3)), f64::from(i % 3 == 1), f64::from(i % 3 == 2), table.x[i]]
    };
    (table.x, table.columns) = ((0..300).flat_map(row).collect(), 4);
    table.y.iter_mut().skip(2).step_by(3).for_each(|y| *y = 0.0);
    let model = fitted(options(Family::Poisson, ""), batch(&table));
    let rest =
        fitted(options(Family::Poisson, ""), batch(&table.select((0..300).filter(|i| i % 3 != 2))));
    let [found, expected] = [&model, &rest]
        .map(|model| model.summary_without(&[0]).unwrap().targets.remove(0).statistics.unwrap());
    assert_eq!(found.terms[1].status, Status::Separating);
    let known = |table: &Statistics| {
        let terms = [table.intercept.unwrap(), table.terms[0], table.terms[2]];
        terms
            .into_iter()
            .flat_map(|term| [term.estimate, term.std_error.unwrap()])
            .chain(table.deviance)
            .collect::<Vec<_>>()
    };
    assert_close(&known(&found), &known(&expected), 1e-7);
    let means = model.predict_batch(batch(&table).rows).unwrap();
    let expected_counts: f64 = means.iter().skip(2).step_by(3).sum();
    assert!((0.1..=1.0).contains(&expected_counts), "{expected_counts}");
    let from_table = found.intercept.unwrap().estimate + found.terms[1].estimate;
    assert_close(&[from_table], &[model.predict(&[0.0, 0.0, 1.0, 0.0]).unwrap().ln()], 1e-7);
}

#[test]
fn targets_that_are_all_zero_give_a_small_mean() {
    for family in [Family::Binomial, Family::Poisson] {
        let model = fitted(options(family, ""), batch(&line(&normals(50, 1), &[0.0; 50])));
        assert!((1e-3..0.03).contains(&model.predict(&[1.0]).unwrap()));
        assert_eq!(table_of(&model).intercept.unwrap().status, Status::Separating);
    }
}

#[test]
fn an_outlier_on_the_right_side_is_not_separation() {
    let mut table = generated(Family::Binomial, 200, 1, 1.0, 3);
    let plain = fitted(options(Family::Binomial, ""), batch(&table));
    table.x.push(1e8);
    table.y.push(f64::from(coefficients(&plain)[1] > 0.0));
    let model = fitted(options(Family::Binomial, ""), batch(&table));
    assert_close(&coefficients(&model), &coefficients(&plain), 1e-9);
    assert_eq!(table_of(&model).terms[0].status, Status::Determined);
}

#[test]
fn exposures_are_offsets() {
    let (table, offsets) =
        (line(&[0., 0., 1., 1.], &[2., 6., 9., 15.]), [1.0, 3.0, 1.0, 2.0].map(f64::ln));
    let model =
        reloaded(&fitted(options(Family::Poisson, ""), batch(&table).with_offsets(&offsets)));
    let statistics = table_of(&model);
    assert_close(&coefficients(&model), &[2.0_f64.ln(), 4.0_f64.ln()], 1e-12);
    assert_close(
        &[statistics.deviance.unwrap(), statistics.null_deviance.unwrap()],
        &[0.183939, 13.818640],
        1e-6,
    );
    assert!(model.predict(&[1.0]).unwrap_err().to_string().contains("offset"));
    let mut mean = [0.0];
    model.predict_means_into((&[1.0]).into(), Some(&[5.0_f64.ln()]), &mut mean).unwrap();
    assert_close(&mean, &[40.0], 1e-12);
}

#[test]
fn large_counts_in_raw_units_do_not_overflow() {
    let table = line(&[1e3, 2e3, 3e3, 4e3, 5e3], &[1e1, 1e2, 1e3, 1e4, 1e5]);
    for family in [Family::Poisson, Family::Gamma] {
        for settings in ["", "fit_intercept=false"] {
            let model = fitted(options(family, settings), batch(&table));
            assert_close(&coefficients(&model), &[0.0, 10.0_f64.ln() / 1e3], 1e-11);
            assert_eq!(table_of(&model).converged, Some(true));
        }
    }
}

#[test]
fn very_rare_positives_have_their_closed_form() {
    let mut table =
        line(&(0..100_000).map(|i| f64::from(i % 2)).collect::<Vec<_>>(), &vec![0.0; 100_000]);
    [10, 11, 501, 99_999].into_iter().for_each(|row| table.y[row] = 1.0);
    let (zero, one) = ((1.0_f64 / 49_999.0).ln(), (3.0_f64 / 49_997.0).ln());
    assert_close(
        &coefficients(&fitted(options(Family::Binomial, ""), batch(&table))),
        &[zero, one - zero],
        1e-10,
    );
}

#[test]
fn weights_equal_repeated_rows_under_a_penalty() {
    for family in FAMILIES {
        let table = generated(family, 60, 4, 1.0, 2);
        let weights: Vec<f64> = (0..60).map(|row| f64::from(row % 4)).collect();
        let repeated = table.select((0..60).flat_map(|row| vec![row; row % 4]));
        let found = fitted(options(family, "alpha=3"), batch(&table).weighted(&weights));
        assert_close(
            &coefficients(&found),
            &coefficients(&fitted(options(family, "alpha=3"), batch(&repeated))),
            1e-11,
        );
    }
}

/// At the maximum, the scores are orthogonal to every column.
#[test]
fn untidy_rows_meet_the_likelihood_equations() {
    for seed in seeds(30) {
        let (family, table, weights) = untidy(seed);
        let model = fitted(options(family, "alpha=0"), batch(&table).weighted(&weights));
        let (statistics, means) =
            (table_of(&model), model.predict_batch(batch(&table).rows).unwrap());
        assert_eq!(statistics.converged, Some(true), "seed {seed}");
        let deviance: f64 =
            (0..table.rows()).map(|i| weights[i] * family.deviance(table.y[i], means[i])).sum();
        let excess = deviance - statistics.deviance.unwrap();
        assert!((-1e-6..=2.0).contains(&excess), "seed {seed}: {excess}");
        for j in (0..table.columns)
            .filter(|&j| excess < 1e-6 && statistics.terms[j].status != Status::Constant)
        {
            let terms = (0..table.rows()).map(|i| {
                weights[i]
                    * (table.row(i)[j] - table.row(0)[j])
                    * family.score(table.y[i], means[i])
            });
            let size: f64 = (0..table.rows())
                .map(|i| weights[i] * (table.row(i)[j] - table.row(0)[j]).abs())
                .sum();
            assert!(terms.sum::<f64>().abs() <= 1e-7 * size, "seed {seed}, column {j}");
        }
    }
}

/// Rows that lie one by one are swept in panels of registers, and columns in another way.
#[test]
fn rows_of_every_width_give_the_fit_of_their_columns() {
    for columns in (1..=21).chain([33, 36, 39]) {
        let table = generated(Family::Poisson, 300, columns, 0.5, columns as u64);
        let by_columns = Mat::from_fn(table.rows(), columns, |i, j| table.row(i)[j]);
        let [found, expected] = [batch(&table), Batch::new(by_columns.as_ref(), &table.y)]
            .map(|batch| fitted(options(Family::Poisson, "alpha=1"), batch));
        assert_close(&coefficients(&found), &coefficients(&expected), 1e-11);
    }
}

#[test]
fn layouts_batches_and_threads_give_one_fit() {
    for family in FAMILIES {
        let mut table = generated(family, 9000, 13, 1.0, 4);
        table.x.iter_mut().for_each(|x| *x = f64::from(*x as f32));
        let expected = fitted(options(family, ""), batch(&table));
        let by_columns = Mat::from_fn(9000, 13, |i, j| table.row(i)[j]);
        let (singles, sparse): (Vec<f32>, _) =
            (table.x.iter().map(|&x| x as f32).collect(), SparseTable::from_dense(&table));
        let sparse = SparseRows::new(&sparse.offsets, &sparse.indices, &sparse.values).unwrap();
        for rows in [by_columns.as_ref().into(), Rows::dense(&singles, 13).unwrap(), sparse.into()]
        {
            let mut model = Regression::new(options(family, "")).unwrap();
            model.grow(13).unwrap();
            model.begin_fit();
            while {
                [0..1, 1..2000, 2000..9000].into_iter().for_each(|part| {
                    model.learn_batch(Batch::new(rows, &table.y).slice(part)).unwrap()
                });
                model.end_pass().unwrap()
            } {}
            assert_close(&coefficients(&model), &coefficients(&expected), 1e-11);
            assert_close(&errors(&table_of(&model)), &errors(&table_of(&expected)), 1e-8);
            assert_eq!(model.rows(), 9000);
        }
        #[cfg(feature = "threads")]
        assert_eq!(
            fitted(options(family, "threads=2"), batch(&table)).coefficients(),
            expected.coefficients()
        );
    }
}

#[test]
fn shards_merged_after_each_pass_give_the_exact_fit() {
    for (family, settings) in
        FAMILIES.into_iter().flat_map(|family| [(family, ""), (family, "method=reduced alpha=2")])
    {
        let table = generated(family, 900, 5, 1.0, 5);
        let mut model = Regression::new(options(family, settings)).unwrap();
        model.begin_fit();
        loop {
            let shard = |part| {
                let mut copy = reloaded(&model);
                copy.learn_batch(batch(&table).slice(part)).map(|()| reloaded(&copy)).unwrap()
            };
            let [first, second] = [0..100, 100..900].map(shard);
            model = first;
            model.merge(&second).unwrap();
            if !model.end_pass().unwrap() {
                break;
            }
        }
        let exact =
            fitted(options(family, settings.trim_start_matches("method=reduced")), batch(&table));
        assert_close(
            &coefficients(&model),
            &coefficients(&exact),
            if settings.is_empty() { 1e-11 } else { 1e-6 },
        );
        assert_eq!(model.rows(), 900);
    }
}

#[test]
fn targets_share_the_passes_and_nothing_else() {
    let (table, other) =
        (generated(Family::Binomial, 200, 3, 1.0, 6), generated(Family::Binomial, 200, 3, 50.0, 6));
    let both: Vec<f64> = table.y.iter().zip(&other.y).flat_map(|(&a, &b)| [a, b]).collect();
    let mut model = Regression::with_targets(options(Family::Binomial, ""), ["a", "b"]).unwrap();
    model.fit(Batch::new(batch(&table).rows, &both)).unwrap();
    for (target, table) in [table, other].iter().enumerate() {
        let alone = fitted(options(Family::Binomial, ""), batch(table));
        assert_close(model.coefficients().slopes_of(target), &alone.coefficients().slopes, 1e-12);
    }
}

#[test]
fn too_few_rows_for_many_columns_get_a_penalty() {
    for (family, rows, columns, spread) in [
        (Family::Binomial, 80, 100, 3.0),
        (Family::Binomial, 250, 100, 3.0),
        (Family::Binomial, 250, 100, 0.0),
        (Family::Binomial, 140, 400, 3.0),
        (Family::Poisson, 150, 100, 1.0),
        (Family::Poisson, 140, 400, 1.0),
        (Family::Gamma, 150, 100, 1.0),
    ] {
        let all = generated(family, rows + 3000, columns, spread, 7);
        let (train, test) = (all.select(0..rows), all.select(rows..rows + 3000));
        let model = fitted(options(family, ""), batch(&train));
        let best = ["1", "3", "10", "30", "100", "1000"].map(|alpha| {
            deviance(
                &fitted(options(family, &format!("alpha={alpha}")), batch(&train)),
                batch(&test),
            )
        });
        let (found, best) =
            (deviance(&model, batch(&test)), best.into_iter().fold(f64::MAX, f64::min));
        assert!(
            table_of(&model).alpha > 0.0 && found < 1.1 * best,
            "{family}, {rows} rows: {found} for {best}"
        );
    }
    let plenty = generated(Family::Binomial, 1500, 100, 1.0, 7);
    assert_eq!(table_of(&fitted(options(Family::Binomial, ""), batch(&plenty))).alpha, 0.0);
}

/// At the maximum, a column's score is `alpha` times its slope. The Hessian of the fewer rows is
/// inverted by Woodbury's identity.
#[test]
fn hundreds_of_columns_meet_the_penalised_likelihood_equations() {
    for (family, rows) in FAMILIES.into_iter().flat_map(|family| [(family, 40), (family, 300)]) {
        let mut table = generated(family, rows, 400, 1.0, 9);
        table.x.iter_mut().for_each(|x| *x = (*x - 1.0).max(0.0));
        let sparse = SparseTable::from_dense(&table);
        let sparse = SparseRows::new(&sparse.offsets, &sparse.indices, &sparse.values).unwrap();
        for batch in [batch(&table), Batch::new(sparse, &table.y)] {
            let mut model = Regression::new(options(family, "alpha=2")).unwrap();
            model.grow(400).unwrap();
            model.fit(batch).unwrap();
            let means = model.predict_batch(batch.rows).unwrap();
            let score = |j: usize| -> f64 {
                (0..rows).map(|i| table.row(i)[j] * family.score(table.y[i], means[i])).sum()
            };
            let halved: Vec<f64> = (0..400).map(|j| score(j) / 2.0).collect();
            assert_close(&model.coefficients().slopes, &halved, 1e-8);
        }
    }
}

#[test]
fn the_chosen_penalty_given_back_reproduces_the_fit() {
    for family in FAMILIES {
        let mut table = generated(family, 100, 6, 1.0, 8);
        table.x.iter_mut().step_by(6).for_each(|x| *x = x.max(0.0) * 1e3);
        let chosen = fitted(options(family, "alpha=auto"), batch(&table));
        let Statistics { alpha, standardize, .. } = table_of(&chosen);
        let given = options(family, &format!("alpha={alpha} standardize={standardize}"));
        assert_close(&coefficients(&fitted(given, batch(&table))), &coefficients(&chosen), 1e-10);
    }
}

#[test]
fn running_out_of_passes_is_said() {
    let model = fitted(options(Family::Binomial, "passes=3"), batch(&odds()));
    assert_eq!(table_of(&model).converged, Some(false));
    assert!(model.summary().unwrap().to_string().contains("not converged"));
}

#[test]
fn other_rows_in_a_later_pass_are_refused() {
    let mut model = Regression::new(options(Family::Binomial, "")).unwrap();
    model.begin_fit();
    model.learn_batch(batch(&odds())).unwrap();
    assert!(model.end_pass().unwrap());
    model.learn_batch(batch(&odds()).slice(0..7)).unwrap();
    assert_eq!(model.end_pass(), Err(Error::RowsChanged));
}

#[test]
fn a_target_out_of_range_names_its_row() {
    for (family, bad) in [(Family::Binomial, 2.0), (Family::Poisson, -1.0), (Family::Gamma, 0.0)] {
        let mut model = Regression::new(options(family, "")).unwrap();
        let error = model.fit(batch(&line(&[1., 2., 3.], &[1., 1., bad]))).unwrap_err();
        assert_eq!(
            error,
            Error::Row { row: 2, column: None, fault: Fault::OutOfRange(bad, family) }
        );
        assert_eq!(model.rows(), 2);
    }
}

#[test]
fn options_that_a_family_cannot_honour_are_refused() {
    for settings in ["method=sgd", "window=10", "precision=f32", "memory=3", "eta=2", "alpha=-1"] {
        let refusal = Regression::new(options(Family::Binomial, settings)).unwrap_err();
        assert!(matches!(refusal, Error::InvalidOption { .. }), "{settings}");
    }
}

#[test]
fn raw_adult_reaches_the_deviance_of_statsmodels() {
    let Some(dir) = shared_dir("logistic regression on adult") else { return };
    let mut records = Records::load(&dir, "adult").unwrap();
    let y = records.take_numbers("over_50k");
    let statistics = table_of(&fitted(options(Family::Binomial, ""), batch(&records.table(y))));
    assert_eq!((statistics.converged, statistics.alpha), (Some(true), 0.0));
    assert!((statistics.deviance.unwrap() - 30_871.28).abs() < 0.005, "{statistics}");
}
