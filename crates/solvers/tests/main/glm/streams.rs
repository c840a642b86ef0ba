//! One pass, by the implicit step.

use ksgd::{ClassScore, Error, Method, SparseRows};
use ksgd_testdata::{SparseTable, normals, seeds, sparse_text};

use super::*;

const METHODS: [&str; 3] = ["method=full", "method=reduced", "method=sketch"];

fn cases() -> impl Iterator<Item = (Family, &'static str)> {
    FAMILIES.into_iter().flat_map(|family| METHODS.map(|method| (family, method)))
}

fn streamed(options: Options, batch: Batch<'_>) -> Regression {
    let mut model = Regression::new(options).unwrap();
    model.learn_batch(batch).unwrap();
    model
}

fn sparse_batch(table: &SparseTable) -> Batch<'_> {
    Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values).unwrap(), &table.y)
}

/// 0 for the exact fit of `train`, and 1 for its mean.
fn excess(model: &Regression, train: &Table, test: &Table) -> f64 {
    let family = model.options().family;
    let best = deviance(&fitted(options(family, ""), batch(train)), batch(test));
    (deviance(model, batch(test)) - best) / (base_deviance(family, &train.y, &test.y) - best)
}

/// Training and test rows, in units far apart and with an offset like a timestamp's.
fn raw(family: Family, rows: usize) -> [Table; 2] {
    raw_from(family, rows, 1)
}

fn raw_from(family: Family, rows: usize, seed: u64) -> [Table; 2] {
    let mut all = generated(family, rows + 2000, 8, 1.0, seed);
    for row in all.x.chunks_mut(8) {
        (row[0], row[1], row[2]) = (1.7e9 + 1e3 * row[0], 1e-6 * row[1], 1e7 * row[2]);
    }
    if family == Family::Gamma {
        all.y.iter_mut().for_each(|y| *y *= 1e-7);
    }
    [all.select(0..rows), all.select(rows..rows + 2000)]
}

#[test]
fn one_pass_comes_close_to_the_exact_fit_in_raw_units() {
    for (family, method) in cases() {
        let [train, test] = raw(family, 3000);
        let excess = excess(&streamed(options(family, method), batch(&train)), &train, &test);
        assert!(excess < 0.02, "{family}, {method}: {excess}");
    }
}

#[test]
fn batches_and_reads_change_no_bit() {
    for (family, method) in cases() {
        let [train, _] = raw(family, 300);
        let mut model = Regression::new(options(family, method)).unwrap();
        for (row, &y) in train.y.iter().enumerate() {
            let read = model.predict(train.row(row)).unwrap();
            assert_close(&[model.learn(train.row(row), y).unwrap()], &[read], 1e-9);
        }
        assert_eq!(
            model.coefficients(),
            streamed(options(family, method), batch(&train)).coefficients()
        );
    }
}

#[test]
fn resumed_and_merged_streams_lose_little() {
    for (family, method) in cases() {
        // On one draw of the rows, an excess has a standard deviation of about 0.02.
        let mut mean_excess = [0.0; 2];
        for seed in 1..=5 {
            let [train, test] = raw_from(family, 3000, seed);
            let [first, second] = [0..1000, 1000..3000]
                .map(|part| streamed(options(family, method), batch(&train).slice(part)));
            let (mut resumed, mut merged) = (reloaded(&first), first.clone());
            let [before, after] =
                [&first, &resumed].map(|model| model.predict_batch(batch(&test).rows).unwrap());
            assert_close(&after, &before, 1e-8);
            resumed.learn_batch(batch(&train).slice(1000..3000)).unwrap();
            merged.merge(&second).unwrap();
            assert_eq!([resumed.rows(), merged.rows()], [3000; 2]);
            for (mean, model) in mean_excess.iter_mut().zip([resumed, merged]) {
                *mean += excess(&model, &train, &test) / 5.0;
            }
        }
        assert!(mean_excess.iter().all(|&mean| mean < 0.02), "{family}, {method}: {mean_excess:?}");
    }
}

#[test]
fn an_exact_fit_goes_on_as_a_stream() {
    for family in FAMILIES {
        // Ten rows of eight columns are separated.
        for first in [10, 1500] {
            let [train, test] = raw(family, 3000);
            let mut model = reloaded(&fitted(options(family, ""), batch(&train).slice(0..first)));
            model.learn_batch(batch(&train).slice(first..3000)).unwrap();
            let excess = excess(&model, &train, &test);
            assert!(excess < 0.01 && model.rows() == 3000, "{family} after {first}: {excess}");
            assert!(matches!(model.statistics(0.95), Err(Error::Unsupported { .. })));
        }
    }
}

#[test]
fn forgetting_follows_a_change() {
    for (family, method) in cases() {
        let (before, after) =
            (generated(family, 3000, 4, 1.0, 2), generated(family, 5000, 4, 1.0, 3));
        let (train, test) = (after.select(0..3000), after.select(3000..5000));
        let mut model =
            streamed(options(family, &format!("{method} half_life=300")), batch(&before));
        model.learn_batch(batch(&train)).unwrap();
        let excess = excess(&model, &train, &test);
        assert!(excess < 0.1, "{family}, {method}: {excess}");
    }
}

#[test]
fn noise_is_hardly_worse_than_the_base_rate() {
    for (family, method) in cases() {
        let all = generated(family, 2600, 150, 0.0, 4);
        let (train, test) = (all.select(0..600), all.select(600..2600));
        let ratio = deviance(&streamed(options(family, method), batch(&train)), batch(&test))
            / base_deviance(family, &train.y, &test.y);
        assert!(ratio < 1.1, "{family}, {method}: {ratio}");
    }
}

#[test]
fn untidy_streams_predict_their_later_rows() {
    // The last seeds have rare events, a timestamp and wild values.
    for seed in seeds(12).chain([328, 397, 743, 756, 1048, 1357]) {
        let (family, table, weights) = untidy(seed);
        for settings in METHODS
            .iter()
            .flat_map(|method| [method.to_string(), format!("{method} half_life=200")])
        {
            let (mut model, mut means) =
                (Regression::new(options(family, &settings)).unwrap(), vec![0.0; table.rows()]);
            model.learn_into(batch(&table).weighted(&weights), Some(&mut means)).unwrap();
            // A wild value gets a wild prediction from any linear model, so the worst rows are left out.
            let level = table.y.iter().sum::<f64>() / table.rows() as f64;
            let trimmed = |mean: &dyn Fn(usize) -> f64| {
                let mut losses: Vec<f64> = (table.rows() / 2..table.rows())
                    .map(|i| family.deviance(table.y[i], mean(i)))
                    .collect();
                losses.sort_by(f64::total_cmp);
                losses[..losses.len() * 19 / 20].iter().sum::<f64>()
            };
            let ratio = trimmed(&|i| means[i]) / trimmed(&|_| level);
            assert!(
                ratio < 1.25 && means.iter().all(|mean| mean.is_finite()),
                "seed {seed}, {settings}: {ratio}"
            );
        }
    }
}

#[test]
fn a_bad_row_leaves_the_rows_before_it() {
    for (family, method) in cases() {
        let [mut train, _] = raw(family, 100);
        let expected = streamed(options(family, method), batch(&train).slice(0..50));
        train.x[50 * 8 + 3] = f64::NAN;
        let mut model = Regression::new(options(family, method)).unwrap();
        let refusal = model.learn_batch(batch(&train)).unwrap_err();
        assert!(matches!(refusal, Error::Row { row: 50, column: Some(3), .. }), "{refusal}");
        assert_eq!((model.rows(), model.coefficients()), (50, expected.coefficients()));
    }
}

/// Words, whose sum of effects gives the log odds.
fn text(rows: usize) -> [SparseTable; 2] {
    let mut all = sparse_text(rows + 2000, 20_000, 20, 1);
    let mean = all.y.iter().sum::<f64>() / all.rows() as f64;
    let sd = (all.y.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / all.rows() as f64).sqrt();
    all.y = binary_outcomes(&all.y.iter().map(|y| 3.0 * (y - mean) / sd).collect::<Vec<_>>(), 1);
    [all.select(0..rows), all.select(rows..rows + 2000)]
}

fn text_model(settings: &str) -> Regression {
    let mut model = Regression::new(options(Family::Binomial, settings)).unwrap();
    model.grow(20_000).map(|()| model).unwrap()
}

#[test]
fn a_wide_fit_does_not_depend_on_the_order_of_the_classes() {
    let [train, test] = text(6000);
    let mut order: Vec<usize> = (0..train.rows()).collect();
    order.sort_by(|&a, &b| train.y[a].total_cmp(&train.y[b]));
    let loss = |settings: &str, rows: &SparseTable| {
        let mut model = text_model(settings);
        model.fit(sparse_batch(rows)).unwrap();
        assert_eq!((model.method(), model.rows()), (Method::Reduced, 6000));
        deviance(&reloaded(&model), sparse_batch(&test))
    };
    let best = ["alpha=1", "alpha=3", "alpha=10"]
        .map(|alpha| loss(alpha, &train))
        .into_iter()
        .fold(f64::MAX, f64::min);
    let base = base_deviance(Family::Binomial, &train.y, &test.y);
    for found in [loss("", &train), loss("", &train.select(order)), loss("passes=5", &train)] {
        assert!((found - best) / (base - best) < 0.1, "{found} between {best} and {base}");
    }
}

#[test]
fn sparse_rows_allocate_nothing() {
    let [train, _] = text(2000);
    let mut model = text_model("");
    model.learn_batch(sparse_batch(&train)).unwrap();
    let learned = allocation_counter::measure(|| {
        for row in 0..500 {
            model.learn_batch(sparse_batch(&train).slice(row..row + 1)).unwrap();
            model.predict(sparse_batch(&train).rows.slice(row..row + 1)).unwrap();
        }
    });
    assert_eq!(learned.count_total, 0);
}

#[test]
fn repeated_indices_add_up() {
    let fit = |indices: &[u32], values: &[f64]| {
        let mut model = text_model("");
        for row in 0..50 {
            model.learn(SparseRows::one(indices, values).unwrap(), 1.0).unwrap();
            model.learn(SparseRows::one(&[row], &[1.0]).unwrap(), 0.0).unwrap();
        }
        model.coefficients()
    };
    assert_eq!(fit(&[3, 70, 3], &[1.0, 1.0, 2.0]), fit(&[3, 70], &[3.0, 1.0]));
}

#[test]
fn a_growing_vocabulary_has_no_cliff() {
    let [train, test] = text(3000);
    let mut wide = text_model("");
    wide.learn_batch(sparse_batch(&train)).unwrap();
    let mut growing = Regression::new(options(Family::Binomial, "")).unwrap();
    let entries = |table: &SparseTable, row| {
        table.entries(row).map(|(id, x)| (u64::from(id), x)).collect::<Vec<_>>()
    };
    (0..train.rows())
        .for_each(|row| _ = growing.learn_keyed(entries(&train, row), train.y[row], 1.0).unwrap());
    let loss = |row| {
        Family::Binomial.deviance(test.y[row], growing.predict_keyed(entries(&test, row)).unwrap())
    };
    let (found, expected) =
        ((0..2000).map(loss).sum::<f64>() / 2000.0, deviance(&wide, sparse_batch(&test)));
    assert!(
        growing.method() == Method::Reduced && found < 1.03 * expected,
        "{found} for {expected}"
    );
}

#[test]
fn a_stream_of_ids_leaves_full_early_and_loses_nothing_by_it() {
    let (effects, draws) = (normals(1000, 1), ksgd_testdata::permutation(12_000, 2));
    let ids = |row: usize| [draws[row] % 500, 500 + draws[row] / 24].map(|id| (id as u64, 1.0));
    let noise = normals(12_000, 3);
    let y = |row| {
        f64::from(
            ids(row).iter().map(|&(id, _)| effects[id as usize]).sum::<f64>() > 1.7 * noise[row],
        )
    };
    let [(auto, found), (_, expected)] = ["", "method=full"].map(|settings| {
        let mut model = Regression::new(options(Family::Binomial, settings)).unwrap();
        let loss = |row| {
            Family::Binomial.deviance(y(row), model.learn_keyed(ids(row), y(row), 1.0).unwrap())
        };
        let loss: f64 = (0..5000).map(loss).sum();
        (model.method(), loss)
    });
    assert!(auto == Method::Reduced && found < 1.01 * expected, "{found} for {expected}");

    let mut table = SparseTable::new(1000);
    (0..5000).for_each(|row| table.push(ids(row).map(|(id, x)| (id as u32, x)), y(row)));
    let mut at_once = Regression::new(options(Family::Binomial, "")).unwrap();
    at_once.grow(1000).and_then(|()| at_once.learn_batch(sparse_batch(&table))).unwrap();
    assert_eq!(at_once.method(), Method::Reduced);
}

#[test]
fn the_auc_is_the_share_of_pairs_in_order() {
    for (rows, tolerance) in [(500, 1e-14), (150_000, 1e-5)] {
        let linear: Vec<f64> = ksgd_testdata::normals(rows, 1);
        let (y, mut score) = (binary_outcomes(&linear, 2), ClassScore::default());
        (0..rows)
            .for_each(|i| score.add(&y[i..=i], &[Family::Binomial.mean(linear[i])], 1.0).unwrap());
        let mut negatives: Vec<f64> =
            (0..rows).filter(|&i| y[i] == 0.0).map(|i| linear[i]).collect();
        negatives.sort_by(f64::total_cmp);
        let below = (0..rows)
            .filter(|&i| y[i] == 1.0)
            .map(|i| negatives.partition_point(|&other| other < linear[i]));
        let expected =
            below.sum::<usize>() as f64 / (negatives.len() * (rows - negatives.len())) as f64;
        assert_close(&[score.auc().unwrap()], &[expected], tolerance);
    }
}

#[test]
fn a_tiny_first_value_leaves_no_wild_slope() {
    for (seed, intercept) in seeds(6).flat_map(|seed| [(seed, true), (seed, false)]) {
        let mut table = generated(Family::Binomial, 1000, 3, 1.5, seed);
        table.x[0] = 1e-3;
        table.x[3] = if intercept { 2e-3 } else { table.x[3] };
        let settings = format!("method=reduced fit_intercept={intercept}");
        let model = streamed(options(Family::Binomial, &settings), batch(&table));
        let lost = excess(&model, &table, &table);
        assert!(lost < 0.15, "seed {seed}, {settings}: {lost}");
    }
}
