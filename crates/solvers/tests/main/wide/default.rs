//! What a `Regression` makes of wide rows that are sorted, are noise, or turn wide on the way.

use ksgd::faer::linalg::solvers::Solve;
use ksgd::faer::{Col, Mat};
use ksgd::{Alpha, Batch, Method, Options, Regression, Solver, SparseRows};
use ksgd_testdata::{
    SparseTable, Table, gaussian, load_reviews, normals, permutation, shared_dir, sparse_text,
};

use super::{assert_close, fit, unexplained};

/// One more than `auto` fits exactly.
pub(super) const WIDE: usize = 4097;

pub(super) fn batch(table: &SparseTable) -> Batch<'_> {
    Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values).unwrap(), &table.y)
}

pub(super) fn model(options: Options, columns: usize) -> Regression {
    let mut model = Regression::new(options).unwrap();
    model.grow(columns).unwrap();
    model
}

pub(super) fn fitted(options: Options, table: &SparseTable) -> Regression {
    let mut model = model(options, table.columns);
    model.fit(batch(table)).unwrap();
    model
}

pub(super) fn streamed(table: &SparseTable) -> Regression {
    let mut model = model(Options::default(), table.columns);
    for start in (0..table.rows()).step_by(500) {
        model.learn_batch(batch(table).slice(start..table.rows().min(start + 500))).unwrap();
    }
    model
}

pub(super) fn r2(model: &Regression, table: &SparseTable) -> f64 {
    1.0 - unexplained(&model.predict_batch(batch(table).rows).unwrap(), &table.y)
}

pub(super) fn sorted(table: &SparseTable, sign: f64) -> SparseTable {
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.sort_by(|&a, &b| (sign * table.y[a]).total_cmp(&(sign * table.y[b])));
    table.select(order)
}

fn cut(table: &SparseTable, columns: usize) -> SparseTable {
    let mut cut = SparseTable::new(columns);
    for (row, &y) in table.y.iter().enumerate() {
        cut.push(table.entries(row).filter(|&(j, _)| (j as usize) < columns), y);
    }
    cut
}

/// The shuffled reviews with their words in order of frequency: four fifths, and the rest.
fn reviews(test: &str) -> Option<(SparseTable, SparseTable)> {
    let mut all = load_reviews(&shared_dir(test)?).unwrap();
    let mut words: Vec<(i64, usize)> = (0..all.columns).map(|word| (0, word)).collect();
    all.indices.iter().for_each(|&word| words[word as usize].0 -= 1);
    words.sort_unstable();
    let mut ranks = vec![0; all.columns];
    (0..).zip(words).for_each(|(rank, (_, word))| ranks[word] = rank);
    all.indices.iter_mut().for_each(|word| *word = ranks[*word as usize]);
    let order = permutation(all.rows(), 1);
    let (test, train) = order.split_at(all.rows() / 5);
    Some((all.select(train.iter().copied()), all.select(test.iter().copied())))
}

#[test]
fn sorted_reviews_fit_as_shuffled_ones_do_and_beat_the_mean_as_a_stream() {
    let Some((train, test)) = reviews("sorted reviews") else { return };
    let shuffled = r2(&fitted(Options::default(), &train), &test);
    for sign in [1.0, -1.0] {
        let train = sorted(&train, sign);
        let [fit, stream] =
            [fitted(Options::default(), &train), streamed(&train)].map(|model| r2(&model, &test));
        assert!(fit > shuffled - 0.01 && stream > 0.3, "{fit} and {stream} against {shuffled}");
    }
}

#[test]
fn reviews_that_turn_wide_on_resuming_or_merging_lose_little() {
    let Some((train, test)) = reviews("reviews that turn wide") else { return };
    // As many rows as words is where least squares is at its worst.
    let size = 700;
    let (first, rest) =
        (cut(&train.select(0..size), size), cut(&train.select(size..train.rows()), 6000));
    let (test, whole) = (cut(&test, 6000), streamed(&cut(&train, 6000)));
    let go_on = |mut model: Regression, table: &SparseTable| {
        (model.columns()..table.columns)
            .for_each(|word| _ = model.add_column(word as u64).unwrap());
        model.fit(batch(table)).map(|()| model).unwrap()
    };
    let blank = Regression::new(Options::default()).unwrap();
    let mut merged = go_on(blank.clone(), &first);
    assert_eq!(merged.method(), Method::Full);
    let resumed = go_on(merged.clone(), &rest);
    merged.merge(&go_on(blank, &rest)).unwrap();
    let [resumed, merged, whole] = [resumed, merged, whole].map(|model| r2(&model, &test));
    assert!(resumed.min(merged) > whole - 0.015, "{resumed} and {merged} against {whole}");
}

/// Ten rows for each customer in turn, beside the row's number and a normal x.
fn customers(count: usize, seed: u64) -> SparseTable {
    let (effects, z, mut table) =
        (normals(count, 1), normals(20 * count, seed), SparseTable::new(count + 2));
    for (row, z) in z.chunks(2).enumerate() {
        table.push(
            [(0, 1.0 + row as f64), (1, z[0]), (2 + row as u32 / 10, 1.0)],
            effects[row / 10] + z[0] + z[1],
        );
    }
    table
}

#[test]
fn customers_in_order_fit_as_shuffled_ones_do_when_the_model_turns_wide() {
    let (train, test) = (customers(8000, 2), customers(8000, 3));
    let shuffled = r2(&streamed(&train.select(permutation(train.rows(), 4))), &test);
    for is_fit in [false, true] {
        let size = 500;
        let mut model = model(Options::default(), size + 2);
        if is_fit {
            model.begin_fit();
        }
        model.learn_batch(batch(&train).slice(0..10 * size)).unwrap();
        model.grow(8002).unwrap();
        model.learn_batch(batch(&train).slice(10 * size..80_000)).unwrap();
        while model.end_pass().unwrap() {
            model.learn_batch(batch(&train)).unwrap();
        }
        let found = r2(&model, &test);
        assert!(found > shuffled - if is_fit { 0.005 } else { 0.03 }, "{found} against {shuffled}");
    }
}

#[test]
fn a_target_of_pure_noise_is_predicted_by_its_mean() {
    let mut words = sparse_text(8000, WIDE, 20, 1);
    words.y = normals(8000, 2);
    let dense =
        SparseTable::from_dense(&Table { y: normals(2000, 3), ..gaussian(2000, 300, 1.0, 4).0 });
    for (method, table) in [(Method::Auto, words), (Method::Sketch, dense)] {
        let half = table.rows() / 2;
        let model = fitted(Options::of(method), &table.select(0..half));
        let held_out = table.select(half..2 * half);
        assert!(r2(&model, &held_out).abs() < 0.02, "{} for {method}", r2(&model, &held_out));
        let mut from_model = vec![0.0; half];
        model.linear_model().unwrap().predict_into(batch(&held_out).rows, &mut from_model).unwrap();
        assert_close(&from_model, &model.predict_batch(batch(&held_out).rows).unwrap(), 1e-12);
    }
}

/// 60 words and a timestamp in a wide model, with weights. Returns weighted batch ridge too, as the
/// intercept and then the slopes, from the centred normal equations.
fn ridge_problem(alpha: f64) -> (SparseTable, Vec<f64>, Vec<f64>) {
    let (words, mut table) = (sparse_text(400, 60, 8, 5), SparseTable::new(WIDE));
    for (row, y) in words.y.iter().enumerate() {
        table.push(words.entries(row).chain([(60, 1.7e9 + row as f64)]), y + row as f64 / 100.0);
    }
    let (weights, dense): (Vec<f64>, _) =
        (normals(400, 6).into_iter().map(f64::exp).collect(), cut(&table, 61).to_dense());
    let entry = |i: usize, j: usize| if j < 61 { dense.row(i)[j] } else { dense.y[i] };
    let mean =
        |j| (0..400).map(|i| weights[i] * entry(i, j)).sum::<f64>() / weights.iter().sum::<f64>();
    let means = Col::from_fn(62, mean);
    let all = Mat::from_fn(400, 62, |i, j| weights[i].sqrt() * (entry(i, j) - means[j]));
    let (x, y) = (all.subcols(0, 61), all.col(61));
    let penalised = x.transpose() * x + Mat::from_fn(61, 61, |i, j| alpha * f64::from(i == j));
    let slopes = penalised.partial_piv_lu().solve(x.transpose() * y);
    let intercept = means[61] - means.subrows(0, 61).transpose() * &slopes;
    (table, weights, [intercept].into_iter().chain(slopes.iter().copied()).collect())
}

fn with_alpha(alpha: f64) -> Options {
    Options { alpha: Some(Alpha::Fixed(alpha)), ..Options::default() }
}

#[test]
fn a_wide_fit_with_alpha_is_batch_ridge_on_sparse_and_dense_rows() {
    for alpha in [0.5, 300.0] {
        let (table, weights, expected) = ridge_problem(alpha);
        let dense = table.to_dense();
        for batch in [batch(&table), crate::tables::batch(&dense)] {
            let mut model = model(with_alpha(alpha), WIDE);
            model.fit(batch.weighted(&weights)).unwrap();
            assert_eq!(model.rows(), 400);
            assert_close(&fit(&model)[1..62], &expected[1..], 1e-4);
            assert_close(&fit(&model)[..1], &expected[..1], 1e-4);
        }
    }
}

#[test]
fn a_wide_stream_shrinks_about_as_much_as_alpha_asks() {
    let (table, weights, expected) = ridge_problem(1e4);
    let dense = table.to_dense();
    for batch in [batch(&table), crate::tables::batch(&dense)] {
        let mut model = model(with_alpha(1e4), WIDE);
        model.learn_batch(batch.weighted(&weights)).unwrap();
        let size = |fit: &[f64]| fit[1..61].iter().map(|slope| slope * slope).sum::<f64>().sqrt();
        // With no penalty the slopes are about 30 times as large.
        assert_close(&[size(&fit(&model))], &[size(&expected)], 0.4);
    }
}

#[test]
fn more_passes_come_to_one_answer_in_any_order() {
    let (table, _) = gaussian(300, 100, 1.0, 7);
    let (table, identity) = (SparseTable::from_dense(&table), Some(ksgd::Prior::Identity));
    let exact = fit(&fitted(with_alpha(20.0), &table));
    for method in [Method::Sketch, Method::Reduced] {
        let after = |passes| {
            let options = Options {
                passes: Some(passes),
                prior: identity,
                gamma: Some(20.0),
                ..Options::of(method)
            };
            fit(&fitted(options, &sorted(&table, 1.0)))
        };
        let errors = [2, 5, 10, 60].map(|passes| {
            after(passes).iter().zip(&exact).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        });
        assert!(errors.is_sorted_by(|a, b| a > b) && errors[3] < 1e-20, "{method}: {errors:?}");
    }
}

#[cfg(feature = "save")]
#[test]
fn shards_share_the_passes_through_files() {
    use ksgd::Save;

    let (table, weights, expected) = ridge_problem(3.0);
    let mut whole = model(with_alpha(3.0), WIDE);
    whole.begin_fit();
    loop {
        let shards = [0..150, 150..400].map(|rows| {
            let mut shard = Regression::from_bytes(&whole.to_bytes()).unwrap();
            shard.learn_batch(batch(&table).weighted(&weights).slice(rows)).unwrap();
            Regression::from_bytes(&shard.to_bytes()).unwrap()
        });
        shards.iter().for_each(|shard| whole.merge(shard).unwrap());
        if !whole.end_pass().unwrap() {
            break;
        }
    }
    assert_eq!(whole.rows(), 400);
    assert_close(&fit(&whole)[1..62], &expected[1..], 1e-4);
}

#[cfg(feature = "save")]
#[test]
fn a_sorted_stream_goes_on_after_saving() {
    use ksgd::Save;

    let all = sparse_text(7000, WIDE, 30, 8);
    let (train, test) = (sorted(&all.select(0..6000), -1.0), all.select(6000..7000));
    let mut resumed = streamed(&train.select(0..3000));
    let before = fit(&resumed);
    resumed = Regression::from_bytes(&resumed.to_bytes()).unwrap();
    assert_close(&fit(&resumed), &before, 1e-12);
    resumed.learn_batch(batch(&train).slice(3000..6000)).unwrap();
    let (resumed, unbroken) = (r2(&resumed, &test), r2(&streamed(&train), &test));
    assert!(resumed > 0.2 && (resumed - unbroken).abs() < 0.01, "{resumed} against {unbroken}");
}

#[test]
fn a_fit_that_goes_on_with_other_rows_keeps_the_earlier_ones() {
    let table = sparse_text(6000, WIDE, 10, 9);
    let (earlier, later) = (table.select(0..3000), sorted(&table.select(3000..6000), 1.0));
    let [mut refitted, mut stream] = [(); 2].map(|()| streamed(&earlier));
    refitted.begin_fit();
    for model in [&mut refitted, &mut stream] {
        model.learn_batch(batch(&later)).unwrap();
    }
    assert!(refitted.end_pass().unwrap());
    refitted.learn_batch(batch(&later)).unwrap();
    assert!(!refitted.end_pass().unwrap());
    assert_eq!((fit(&refitted), refitted.rows()), (fit(&stream), 6000));
}

#[test]
fn a_dense_and_a_sparse_model_both_count_in_a_merge() {
    // Each half has its own words.
    let mut halves = [1, 2].map(|seed| sparse_text(400, 20, 5, seed));
    halves[1].indices.iter_mut().for_each(|word| *word += 4000);
    halves.iter_mut().for_each(|half| half.columns = WIDE);
    for method in [Method::Auto, Method::Reduced] {
        let (mut dense, sparse) =
            (model(Options::of(method), WIDE), fitted(Options::of(method), &halves[1]));
        dense.learn_batch(crate::tables::batch(&halves[0].to_dense())).unwrap();
        for (mut ours, theirs) in [(dense.clone(), &sparse), (sparse.clone(), &dense)] {
            ours.merge(theirs).unwrap();
            assert_eq!(ours.rows(), 800);
            assert!(halves.iter().all(|half| r2(&ours, half) > 0.8), "{method}");
        }
    }
}

#[test]
fn a_brief_summary_lists_few_columns_and_displays_the_same() {
    let model = streamed(&sparse_text(2000, WIDE, 20, 10));
    let (brief, whole) = (model.brief_summary().unwrap(), model.summary().unwrap());
    assert_eq!((brief.columns.len(), brief.to_string()), (101, whole.to_string()));
}
