use ksgd::faer::Mat;
use ksgd::{Alpha, Batch, Error, SparseRows};
use ksgd_testdata::{SparseTable, assert_close, gaussian, load_reviews, normals, shared_dir};

use super::*;
use crate::tables::fit_of;

/// Rows to fit and 1,000 more, on which the best possible R² is about a half.
fn noisy(rows: usize, columns: usize, seed: u64) -> [Table; 2] {
    let (mut all, slopes) = gaussian(rows + 1000, columns, 0.0, seed);
    let spread = slopes.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
    all.y.iter_mut().zip(normals(rows + 1000, !seed)).for_each(|(y, noise)| *y += spread * noise);
    [all.select(0..rows), all.select(rows..rows + 1000)]
}

fn sparse(table: &SparseTable) -> Batch<'_> {
    Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values).unwrap(), &table.y)
}

#[test]
fn the_default_is_never_worse_than_the_mean_around_as_many_rows_as_columns() {
    for (seed, rows) in
        (0..3).flat_map(|seed| [40, 78, 81, 82, 90, 120, 160, 240].map(|n| (seed, n)))
    {
        let [training, test] = noisy(rows, 80, seed);
        let found = r2(&fit(&training, ""), &test);
        assert!(found > -0.02, "R² {found} with {rows} rows, seed {seed}");
    }
    let [training, test] = noisy(82, 80, 0);
    assert!(r2(&fit(&training, "alpha=0"), &test) < -2.0);
}

#[test]
fn a_few_repeated_rows_do_not_pass_for_an_exact_fit() {
    for repeated in [1, 3, 10] {
        let [distinct, test] = noisy(66, 80, repeated as u64);
        let training = distinct.select((0..66).chain(0..repeated));
        let [guarded, plain] = ["", "alpha=0"].map(|options| r2(&fit(&training, options), &test));
        assert!(guarded > -0.02 && plain < -0.3, "{repeated} repeated: {guarded}, {plain}");
    }
}

#[test]
fn a_target_of_pure_noise_is_predicted_by_its_mean() {
    let [mut training, mut test] = noisy(320, 80, 1);
    (training.y, test.y) = (normals(320, 7), normals(1000, 8));
    assert!(r2(&fit(&training, ""), &test) > -0.03);
    assert!(r2(&fit(&training, "alpha=0"), &test) < -0.2);
}

#[test]
fn rows_of_huge_leverage_are_seen_though_the_rows_are_many() {
    // Each of the last columns is nearly 0 but in one row of 400.
    let [mut training, mut test] = noisy(1200, 60, 2);
    for (table, seed) in [(&mut training, 3), (&mut test, 4)] {
        let spikes = ksgd_testdata::permutation(table.rows() * 60, seed);
        let rare = table.x.iter_mut().enumerate().filter(|(at, _)| at % 60 >= 30);
        rare.for_each(|(at, x)| *x *= if spikes[at].is_multiple_of(800) { 1.0 } else { 1e-4 });
    }
    let guarded = fit(&training, "");
    assert!(r2(&fit(&training, "alpha=0"), &test) < -1.0);
    assert!(statistics(&guarded).least_squares_error.is_some());
}

#[test]
fn a_column_that_one_tiny_value_holds_up_is_not_inflated() {
    let [mut training, test] = noisy(120, 100, 14);
    let rare = training.x.iter_mut().enumerate().filter(|(at, _)| at % 100 >= 90);
    rare.for_each(|(at, x)| *x *= if at / 100 == at % 100 { 1e-3 } else { 0.0 });
    let guarded = fit(&training, "");
    assert!(r2(&fit(&training, "alpha=auto"), &test) < -10.0 && r2(&guarded, &test) > 0.1);
    assert_close(&fit_of(&fit(&training, &printed_options(&guarded))), &fit_of(&guarded), 1e-9);

    let path = guarded.penalty_path(0, None).unwrap();
    let chosen = path.points.iter().find(|point| Some(point.alpha) == path.alpha).unwrap();
    assert_close(&chosen.slopes, &guarded.coefficients().slopes, 1e-9);
    let refitted = refitted_error(&training, 2, &printed_options(&guarded));
    assert_close(&[chosen.cv_error.unwrap()], &[refitted], 1e-9);
    #[cfg(feature = "save")]
    {
        use ksgd::Save;
        let loaded = Regression::from_bytes(&guarded.to_bytes()).unwrap();
        assert_close(&fit_of(&loaded), &fit_of(&guarded), 1e-9);
    }
}

#[test]
fn the_units_of_columns_that_many_rows_hold_change_no_prediction() {
    let [training, _] = noisy(100, 80, 15);
    let mut rescaled = training.clone();
    rescaled.x.iter_mut().enumerate().for_each(|(at, x)| *x *= 10_f64.powi(at as i32 % 5 - 2));
    let [ours, theirs] =
        [&training, &rescaled].map(|it| fit(it, "").predict_batch(rows(it)).unwrap());
    assert_close(&ours, &theirs, 1e-9);
}

#[test]
fn a_few_far_rows_do_not_leave_only_the_mean() {
    let Some(dir) = shared_dir("the guard's test on gas") else { return };
    let gas = ksgd_testdata::load(&dir, "gas").unwrap();
    let mut scores = [1, 2, 3, 4, 5].map(|seed| {
        let (all, cut) = (gas.shuffled(seed), gas.rows() / 5);
        r2(&fit(&all.select(cut..all.rows()), ""), &all.select(0..cut))
    });
    scores.sort_by(f64::total_cmp);
    assert!(scores[2] > 0.7, "{scores:?}");
}

#[test]
fn where_least_squares_is_sound_the_default_is_least_squares_with_its_table() {
    let [training, test] = noisy(1500, 60, 3);
    let (guarded, plain) = (fit(&training, ""), fit(&training, "alpha=0"));
    assert_close(&fit_of(&guarded), &fit_of(&plain), 1e-11);
    let errors = |model| {
        statistics(model).terms.iter().map(|term| term.std_error.unwrap()).collect::<Vec<_>>()
    };
    assert_close(&errors(&guarded), &errors(&plain), 1e-10);
    assert!(guarded.summary().unwrap().notes.is_empty());
    assert!(guarded.predict_intervals(rows(&test), 0.9).is_ok());
    let exact = gaussian(70, 60, 0.0, 3).0;
    assert_eq!(statistics(&fit(&exact, "")).alpha, 0.0);
}

#[test]
fn few_columns_any_alpha_and_method_full_are_left_alone() {
    let (narrow, wide) = (&noisy(52, 50, 4)[0], &noisy(53, 51, 4)[0]);
    for (table, options) in
        [(narrow, ""), (wide, "alpha=0"), (wide, "method=full"), (wide, "half_life=500")]
    {
        assert_eq!(statistics(&fit(table, options)).alpha, 0.0, "{options}");
    }
    assert!(statistics(&fit(wide, "")).alpha > 0.0);
}

#[test]
fn the_summary_says_why_and_its_options_reproduce_the_fit() {
    let [mut training, test] = noisy(100, 80, 5);
    training.x.iter_mut().enumerate().for_each(|(at, x)| *x *= 1.0 + (at % 80) as f64);
    let mut guarded = fit(&training, "");
    let note = &guarded.summary().unwrap().notes[0];
    assert!(note.contains("least squares overfits") && note.contains("alpha=0"), "{note}");
    assert!(matches!(guarded.predict_intervals(rows(&test), 0.9), Err(Error::Unsupported { .. })));
    let narrow = noisy(30, 20, 5)[0].clone();
    for (table, options) in [(&training, ""), (&training, "alpha=auto"), (&narrow, "alpha=auto")] {
        let chosen = fit(table, options);
        assert_close(&fit_of(&fit(table, &printed_options(&chosen))), &fit_of(&chosen), 1e-9);
    }
    guarded.set_penalty(Alpha::Fixed(0.0), None).unwrap();
    assert_close(&fit_of(&guarded), &fit_of(&fit(&training, "alpha=0")), 1e-9);
}

#[test]
fn the_errors_of_the_path_are_those_of_refitting_each_half() {
    let mut table = noisy(301, 55, 6)[0].clone();
    table.x.iter_mut().for_each(|x| *x += 100.0);
    let model = fit(&table, "alpha=auto");
    for point in model.penalty_path(0, Some(&[0.5, 90.0])).unwrap().points {
        let options = format!("alpha={} standardize=true", point.alpha);
        assert_close(&[point.cv_error.unwrap()], &[refitted_error(&table, 2, &options)], 1e-9);
        assert_close(
            &[vec![point.intercept], point.slopes].concat(),
            &fit_of(&fit(&table, &options)),
            1e-9,
        );
    }
    let path = model.penalty_path(0, None).unwrap();
    let least = path.points.iter().filter_map(|point| point.cv_error).fold(f64::MAX, f64::min);
    let chosen = path.points.iter().find(|point| Some(point.alpha) == path.alpha).unwrap();
    assert!(chosen.cv_error.unwrap() <= 1.001 * least);
}

#[test]
fn batches_layout_threads_and_reads_change_no_bit() {
    for rows in [130, 1700] {
        let table = noisy(rows, 70, 7)[0].clone();
        let learn = |options: &str, batch: Batch<'_>, size: usize, reads: bool| {
            let mut model = model(options).unwrap();
            for start in (0..rows).step_by(size) {
                model.learn_batch(batch.slice(start..rows.min(start + size))).unwrap();
                reads.then(|| model.coefficients());
            }
            fit_of(&model)
        };
        let expected = learn("", batch(&table), rows, false);
        let by_columns = Mat::from_fn(rows, 70, |i, j| table.row(i)[j]);
        assert_eq!(learn("", batch(&table), 37, true), expected);
        assert_eq!(learn("", Batch::new(by_columns.as_ref(), &table.y), 700, false), expected);
        if cfg!(feature = "threads") {
            assert_eq!(learn("threads=2", batch(&table), rows, false), expected);
        }
    }
}

#[test]
fn every_way_in_gives_the_fit_of_all_the_rows() {
    for count in [110, 900] {
        let table = noisy(count, 70, 8)[0].clone();
        let (compressed, weights): (_, Vec<f64>) =
            (SparseTable::from_dense(&table), (0..count).map(|row| (row % 4) as f64).collect());
        let mut mixed = model("").unwrap();
        for (part, start) in (0..count).step_by(count / 10).enumerate() {
            let all = if part % 3 == 2 { sparse(&compressed) } else { batch(&table) };
            let rows = all.weighted(&weights).slice(start..start + count / 10);
            let mut predictions = vec![0.0; count / 10];
            mixed.learn_into(rows, (part % 5 == 4).then_some(&mut predictions)).unwrap();
            #[cfg(feature = "save")]
            if part == 5 {
                use ksgd::Save;
                let loaded = Regression::from_bytes(&mixed.to_bytes()).unwrap();
                assert_eq!(statistics(&loaded).alpha, statistics(&mixed).alpha);
                mixed = loaded;
            }
        }
        let mut shards = [0..count / 3, count / 3..count].map(|rows| {
            let mut shard = model("").unwrap();
            shard.fit(batch(&table).weighted(&weights).slice(rows)).map(|()| shard).unwrap()
        });
        let [first, second] = &mut shards;
        first.merge(second).unwrap();
        for found in [&mixed, first] {
            let alpha = statistics(found).alpha;
            assert_eq!(
                (alpha > 0.0, found.rows()),
                (count == 110, weights.iter().filter(|&&w| w > 0.0).count() as u64)
            );
            let mut expected = model(&format!("alpha={alpha} standardize=true")).unwrap();
            expected.fit(batch(&table).weighted(&weights)).unwrap();
            assert_close(&fit_of(found), &fit_of(&expected), 1e-9);
        }
    }
}

#[test]
fn a_bad_row_keeps_just_the_rows_before_it() {
    for bad in [3, 255, 256, 700, 1030] {
        let mut table = noisy(1100, 60, 9)[0].clone();
        let expected = fit(&table.select(0..bad), "alpha=1 standardize=true");
        table.x[60 * bad + 7] = f64::NAN;
        let mut model = model("").unwrap();
        assert!(
            matches!(model.learn_batch(batch(&table)), Err(Error::Row { row, .. }) if row == bad)
        );
        model.set_penalty(Alpha::Fixed(1.0), Some(true)).unwrap();
        assert_close(&fit_of(&model), &fit_of(&expected), 1e-9);
    }
}

#[test]
fn rows_are_predicted_as_they_come_with_no_peak() {
    // With the more columns, a choice of the penalty stands for longer.
    for columns in [80, 300] {
        let table = noisy(5 * columns, columns, 10)[0].clone();
        let loss = |options| {
            let mut predictions = vec![0.0; table.rows()];
            model(options).unwrap().learn_into(batch(&table), Some(&mut predictions)).unwrap();
            table.mse(&predictions) / table.mse(&vec![0.0; table.rows()])
        };
        assert!(loss("") < 1.0 && loss("alpha=0") > 2.0, "{} and {}", loss(""), loss("alpha=0"));
    }
}

#[test]
fn a_keyed_row_is_predicted_alike_before_and_as_it_is_learned() {
    let table = noisy(700, 60, 12)[0].clone();
    let entries = |row| (0_u64..).zip(table.row(row).iter().copied());
    let (mut model, mut alike) = (model("").unwrap(), 0);
    for row in 0..700 {
        let before = model.predict_keyed(entries(row)).unwrap();
        let learned = model.learn_keyed(entries(row), table.y[row], 1.0).unwrap();
        alike += usize::from((before - learned).abs() < 1e-9);
        if row == 150 {
            let mut ended = model.clone();
            ended.end_pass().unwrap();
            assert!(statistics(&ended).alpha > 0.0);
            let expected = ended.predict(table.row(699)).unwrap();
            assert_close(&[ended.predict_keyed(entries(699)).unwrap()], &[expected], 1e-12);
        }
    }
    // The others are the rows at which the penalty is renewed, as a quarter of the rows are new.
    assert!(alike >= 700 - 32, "{alike}");
}

#[test]
fn a_target_that_starts_to_vary_late_meets_no_peak() {
    let mut table = noisy(240, 100, 13)[0].clone();
    table.y[..66].fill(0.0);
    let mut predictions = vec![0.0; 240];
    model("").unwrap().learn_into(batch(&table), Some(&mut predictions)).unwrap();
    let loss = |rows: &[f64]| table.select(90..240).mse(&rows[90..]);
    assert!(loss(&predictions) < 1.1 * loss(&[0.0; 240]));
}

#[test]
fn two_rows_cannot_choose_a_penalty_and_predict_their_mean() {
    for seed in 0..20 {
        let table = noisy(2, 80, seed)[0].clone();
        assert!(statistics(&fit(&table, "")).alpha > 1e5, "seed {seed}");
    }
}

#[test]
fn the_quick_search_finds_the_best_of_the_whole_path() {
    for (seed, rows) in [(1, 40), (2, 90), (3, 170), (4, 600)] {
        let path = fit(&noisy(rows, 70, seed)[0], "alpha=auto").penalty_path(0, None).unwrap();
        let errors = || path.points.iter().map(|point| point.cv_error.unwrap());
        let chosen = path.points.iter().position(|point| Some(point.alpha) == path.alpha).unwrap();
        assert!(errors().nth(chosen).unwrap() <= 1.001 * errors().fold(f64::MAX, f64::min));
    }
}

#[test]
fn the_search_by_lanczos_agrees_with_the_path() {
    let (mut table, noise) = (noisy(1100, 540, 16)[0].clone(), normals(1100, 17));
    table.x.iter_mut().enumerate().for_each(|(at, x)| *x = 5.0 + *x * (1 + at % 540) as f64);
    for y in [table.y.clone(), noise] {
        let model = fit(&Table { y, ..table.clone() }, "alpha=auto");
        let (path, chosen) = (model.penalty_path(0, None).unwrap(), statistics(&model));
        let least = path.points.iter().filter_map(|point| point.cv_error).fold(f64::MAX, f64::min);
        let tie = path.points.iter().find(|point| point.cv_error <= Some(1.001 * least)).unwrap();
        assert_eq!(chosen.alpha, tie.alpha);
        assert_close(&[chosen.cv_error.unwrap()], &[tie.cv_error.unwrap()], 1e-5);
    }
}

#[test]
fn columns_that_come_late_and_several_targets_are_guarded_too() {
    let [training, test] = noisy(100, 90, 11);
    let mut grown = model("").unwrap();
    for row in 0..100 {
        let entries =
            (0_u64..).zip(training.row(row).iter().copied()).take(if row < 5 { 20 } else { 90 });
        grown.learn_keyed(entries, training.y[row], 1.0).unwrap();
    }
    assert!(r2(&grown, &test) > 0.0);

    let y: Vec<f64> = (0..100).flat_map(|row| [training.row(row)[0], training.y[row]]).collect();
    let mut both = Regression::with_targets(Options::default(), ["exact", "noisy"]).unwrap();
    both.fit(Batch::new(rows(&training), &y)).unwrap();
    assert_eq!(both.statistics(0.95).unwrap()[0].alpha, 0.0);
    assert_close(&both.coefficients().slopes[..2], &[1.0, 0.0], 1e-9);
    assert_close(
        &both.coefficients().slopes[90..],
        &fit(&training, "").coefficients().slopes,
        1e-9,
    );
}

/// The rows of `table` in a random order, with only so many of the commonest words.
fn commonest(table: &SparseTable, words: usize, seed: u64) -> SparseTable {
    let mut frequencies = vec![0_usize; table.columns];
    table.indices.iter().for_each(|&word| frequencies[word as usize] += 1);
    let mut common: Vec<usize> = (0..table.columns).collect();
    common.sort_by_key(|&word| std::cmp::Reverse(frequencies[word]));
    let mut places = vec![None; table.columns];
    (0..words).for_each(|place| places[common[place]] = Some(place as u32));
    let mut cut = SparseTable::new(words);
    for row in ksgd_testdata::permutation(table.rows(), seed) {
        let entries = table.entries(row).filter_map(|(j, x)| Some((places[j as usize]?, x)));
        cut.push(entries, table.y[row]);
    }
    cut
}

#[test]
fn the_halves_see_the_errors_on_a_few_very_long_posts() {
    let Some(dir) = shared_dir("the guard's test on news20") else { return };
    let mut posts = ksgd_testdata::load_svmlight(&dir, "news20").unwrap();
    posts.y.iter_mut().for_each(|y| *y = f64::from(matches!(*y as u8, 1..=5 | 11..=14)));
    let mut scores = [1, 2, 3, 4, 5, 6, 7].map(|seed| {
        let cut = commonest(&posts, 800, seed);
        let [training, test] = [0..1600, 1600..5600].map(|rows| cut.select(rows).to_dense());
        r2(&fit(&training, ""), &test)
    });
    // A split can hold out posts far longer than any that it learns, which no fit can foresee.
    scores.sort_by(f64::total_cmp);
    assert!(scores[3] > 0.09, "{scores:?}");
}

/// The R² on other reviews of the default fit to the commonest words of so many, and that of the
/// ridge penalty that is best in hindsight.
fn reviews_r2(words: usize, counts: [usize; 3]) -> Option<[[f64; 2]; 3]> {
    let reviews = load_reviews(&shared_dir("the guard's test on reviews")?).unwrap();
    let cut = commonest(&reviews, words, 1);
    let test = cut.select(cut.rows() - 3000..cut.rows()).to_dense();
    Some(counts.map(|count| {
        let mut model = model("").unwrap();
        model.grow(words).unwrap();
        model.fit(sparse(&cut.select(0..count))).unwrap();
        let found = r2(&model, &test);
        let tuned = [0.03, 0.1, 0.3, 1.0, 3.0, 10.0].map(|share| {
            model.set_penalty(Alpha::Fixed(share * count as f64), Some(true)).unwrap();
            r2(&model, &test)
        });
        [found, tuned.into_iter().fold(f64::MIN, f64::max)]
    }))
}

#[test]
fn the_commonest_words_of_reviews_are_fitted_nearly_as_by_tuned_ridge() {
    let Some(found) = reviews_r2(512, [256, 512, 1024]) else { return };
    assert!(found.iter().all(|[r2, tuned]| *r2 > tuned - 0.03 && *tuned > 0.1), "{found:?}");
}

#[test]
#[ignore = "it takes two minutes"]
fn so_are_the_4096_commonest_words() {
    let Some(found) = reviews_r2(4096, [2048, 4096, 8192]) else { return };
    println!("{found:?}");
    assert!(found.iter().all(|[r2, tuned]| *r2 > tuned - 0.03 && *tuned > 0.3), "{found:?}");
}
