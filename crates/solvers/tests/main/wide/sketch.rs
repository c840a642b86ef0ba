use ksgd::faer::Mat;
use ksgd::{
    Batch, Error, FullKsgd, FullOptions, Precision, Prior, Rows, SketchOptions, SketchedKsgd,
    Solver, SparseRows,
};
use ksgd_testdata::{SparseTable, Table, gaussian, normals, plane};

use super::{assert_close, assert_two_targets_match, fit, unexplained, with_second_target};
use crate::tables::batch;

/// Several panels and tasks in either precision, the last panel part-filled.
const WIDE: usize = 2100;

pub(super) fn small() -> SketchOptions {
    SketchOptions { memory: 8, ..SketchOptions::default() }
}

fn variants() -> [SketchOptions; 4] {
    [
        small(),
        SketchOptions { precision: Precision::F32, ..small() },
        SketchOptions { forgetting: 0.95, ..small() },
        SketchOptions { prior: Prior::Identity, fit_intercept: false, ..small() },
    ]
}

/// Columns that mix five sources, on which the target depends. Some wake late or jump in scale.
fn latent(rows: usize, columns: usize) -> Table {
    let (sources, _) = gaussian(rows, 5, 0.1, 1);
    let (mixing, noise) = (normals(5 * columns, 2), normals(rows * columns, 3));
    let entry = |(index, noise): (usize, &f64)| {
        let (row, column) = (index / columns, index % columns);
        let mixed: f64 =
            sources.row(row).iter().zip(&mixing[5 * column..]).map(|(z, a)| z * a).sum();
        let asleep = [0.0, 1e-6, 1.0][(column % 50).min(2)];
        (mixed + 0.3 * noise) * if row < 30 + column % 7 { asleep } else { 1.0 }
    };
    Table { columns, x: noise.iter().enumerate().map(entry).collect(), y: sources.y }
}

pub(super) fn fitted(table: &Table, options: SketchOptions) -> SketchedKsgd {
    let mut model = SketchedKsgd::new(table.columns, options).unwrap();
    model.learn_batch(batch(table)).unwrap();
    model
}

pub(super) fn predictions(model: &SketchedKsgd, table: &Table) -> Vec<f64> {
    model.predict_batch(batch(table).rows).unwrap()
}

#[test]
fn batch_cuts_and_reads_change_no_bit_and_reads_include_every_row() {
    let table = latent(90, WIDE);
    for options in variants() {
        let mut whole = SketchedKsgd::new(WIDE, options).unwrap();
        let (mut by_row, mut by_seven) = (whole.clone(), whole.clone());
        let mut expected = vec![0.0; 90];
        whole.learn_into(batch(&table), Some(&mut expected)).unwrap();
        let tolerance = if options.precision == Precision::F32 { 1e-3 } else { 1e-9 };
        for (row, expected) in expected.into_iter().enumerate() {
            let read = by_row.predict(table.row(row)).unwrap();
            assert_eq!(by_row.learn(table.row(row), table.y[row]).unwrap(), expected);
            assert!((read - expected).abs() <= tolerance * expected.abs().max(1.0), "row {row}");
        }
        for start in (0..90).step_by(7) {
            by_seven.learn_batch(batch(&table).slice(start..90.min(start + 7))).unwrap();
        }
        assert_eq!(fit(&by_row), fit(&whole));
        assert_eq!(fit(&by_seven), fit(&whole));
    }
}

#[test]
fn the_layout_of_the_rows_changes_no_bit() {
    let mut table = latent(50, 600);
    table.x.iter_mut().for_each(|x| *x = f64::from(*x as f32));
    let by_columns = Mat::from_fn(50, 600, |row, column| table.row(row)[column]);
    let single: Vec<f32> = table.x.iter().map(|&x| x as f32).collect();
    let SparseTable { offsets, indices, values, .. } = SparseTable::from_dense(&table);
    let sparse = SparseRows::new(&offsets, &indices, &values).unwrap();
    for rows in [by_columns.as_ref().into(), Rows::dense(&single, 600).unwrap(), sparse.into()] {
        let mut model = SketchedKsgd::new(600, small()).unwrap();
        model.learn_batch(Batch::new(rows, &table.y)).unwrap();
        assert_eq!(fit(&model), fit(&fitted(&table, small())));
    }
}

#[cfg(feature = "threads")]
#[test]
fn threads_change_no_bit() {
    let table = latent(60, 2 * WIDE);
    for options in variants() {
        let threaded = fitted(&table, SketchOptions { threads: 2, ..options });
        assert_eq!(fit(&threaded), fit(&fitted(&table, options)));
    }
}

#[cfg(feature = "save")]
#[test]
fn a_model_saved_within_a_block_predicts_the_same_and_goes_on_as_well() {
    use ksgd::Save;

    let table = latent(70, WIDE);
    for (options, cut) in variants().into_iter().zip([45, 1, 33, 50]) {
        let saved = fitted(&table.select(0..cut), options);
        let mut resumed = SketchedKsgd::from_bytes(&saved.to_bytes()).unwrap();
        let rounding = if options.precision == Precision::F32 { 1e-5 } else { 1e-12 };
        assert_close(&predictions(&resumed, &table), &predictions(&saved, &table), rounding);
        resumed.learn_batch(batch(&table).slice(cut..70)).unwrap();
        let [found, unbroken] = [&resumed, &fitted(&table, options)]
            .map(|model| unexplained(&predictions(model, &table), &table.y));
        assert!(found < unbroken + 0.005, "{found} against {unbroken}");
    }
}

#[cfg(feature = "save")]
#[test]
fn where_nothing_is_lost_a_resumed_model_equals_an_unbroken_one() {
    use ksgd::Save;

    let (table, options) = (latent(150, 8), SketchOptions { prior: Prior::Identity, ..small() });
    let mut resumed = SketchedKsgd::new(8, options).unwrap();
    for rows in [0..1, 1..5, 5..41, 41..150] {
        resumed.learn_batch(batch(&table).slice(rows)).unwrap();
        resumed = SketchedKsgd::from_bytes(&resumed.to_bytes()).unwrap();
    }
    assert_close(&fit(&resumed), &fit(&fitted(&table, options)), 1e-10);
}

#[test]
fn a_bad_value_in_any_panel_is_named_and_leaves_the_rows_before_it() {
    let table = latent(60, WIDE);
    for (options, (column, value)) in variants().into_iter().zip([
        (0, f64::NAN),
        (1500, 1e160),
        (2099, f64::INFINITY),
        (700, 1e200),
    ]) {
        let mut spoilt = table.clone();
        spoilt.x[43 * WIDE + column] = value;
        let mut model = SketchedKsgd::new(WIDE, options).unwrap();
        let error = model.learn_batch(batch(&spoilt)).unwrap_err();
        assert!(matches!(error, Error::Row { row: 43, column: Some(at), .. } if at == column));
        model.learn_batch(batch(&table).slice(43..60)).unwrap();
        assert_eq!(fit(&model), fit(&fitted(&table, options)));
    }
}

#[test]
fn predictions_do_not_depend_on_the_units_of_columns_or_weights() {
    let table = latent(200, 60);
    let mut changed = table.clone();
    for (index, x) in changed.x.iter_mut().enumerate() {
        *x = [1e-12 * *x, 1e9 * *x, *x + 1e3][index % 3];
    }
    let mut model = SketchedKsgd::new(60, small()).unwrap();
    model.learn_batch(batch(&changed).weighted(&[1e-8; 200])).unwrap();
    assert_close(
        &predictions(&model, &changed),
        &predictions(&fitted(&table, small()), &table),
        1e-6,
    );
}

#[test]
fn directions_in_single_precision_take_any_units_and_offsets() {
    let table = latent(300, 600);
    let mut changed = table.clone();
    for (index, x) in changed.x.iter_mut().enumerate() {
        *x = [1e-100 * *x, 1e100 * *x, *x + if index % 50 > 1 { 1.7e9 } else { 0.0 }][index % 3];
    }
    changed.y.iter_mut().for_each(|y| *y *= 1e80);
    let found = predictions(&fitted(&changed, variants()[1]), &changed);
    let found: Vec<f64> = found.iter().map(|prediction| prediction / 1e80).collect();
    assert_close(&found, &predictions(&fitted(&table, small()), &table), 1e-4);
}

#[cfg(feature = "save")]
#[test]
fn directions_are_dropped_while_the_spectrum_is_flat_and_found_again_when_it_is_not() {
    use ksgd::Save;

    let (flat, later) = (gaussian(100, 1000, 0.1, 1).0, latent(500, 1000).select(100..500));
    let flat = Table { y: normals(100, 2), ..flat };
    let (train, test) = (later.select(0..300), later.select(300..400));
    let mut model = fitted(&flat, small());
    let saved_rows = |model: &SketchedKsgd| {
        let mut between_blocks = model.clone();
        between_blocks.next_pass().unwrap();
        between_blocks.to_bytes().len() / 8000
    };
    let without_any = saved_rows(&fitted(&flat, SketchOptions { memory: 0, ..small() }));
    assert!(saved_rows(&model) <= without_any + 1);
    model.learn_batch(batch(&train)).unwrap();
    assert!(saved_rows(&model) >= without_any + 5);
    assert!(unexplained(&predictions(&model, &test), &test.y) < 0.02);
}

#[test]
fn wide_rows_of_low_rank_get_ridge_although_they_have_nothing_in_common() {
    // Each of eight kinds of row has columns of its own, and comes in one stretch.
    let (p, z) = (400, normals(400, 1));
    let entry = |index: usize| if index % 8 == index / p / 12 { z[index % p] } else { 0.0 };
    let table = Table { columns: p, x: (0..96 * p).map(entry).collect(), y: normals(96, 2) };
    let options = SketchOptions { prior: Prior::Identity, fit_intercept: false, ..small() };
    let ridge =
        FullOptions { alpha: ksgd::Alpha::Fixed(1.0), fit_intercept: false, ..Default::default() };
    let mut exact = FullKsgd::new(p, ridge).unwrap();
    exact.learn_batch(batch(&table)).unwrap();
    assert_close(&fit(&fitted(&table, options)), &fit(&exact), 1e-9);
}

#[test]
fn a_timestamp_gets_its_slope() {
    let x = (1..=1000).map(|i| 1.7e12 + f64::from(i)).collect();
    let table = Table { columns: 1, x, y: (1..=1000).map(|i| 5.0 + 0.25 * f64::from(i)).collect() };
    assert_close(&fitted(&table, small()).coefficients().slopes, &[0.25], 1e-3);
}

#[test]
fn columns_that_start_tiny_keep_no_huge_slope() {
    let mut table = latent(600, 60);
    for (index, x) in table.x[..300 * 60].iter_mut().enumerate() {
        *x *= if index % 2 == 0 { 1e-7 } else { 1.0 };
    }
    for options in &variants()[..3] {
        let (model, later) = (fitted(&table.select(0..330), *options), table.select(330..600));
        assert!(unexplained(&predictions(&model, &later), &later.y) < 0.1, "{options:?}");
    }
}

#[test]
fn forgetting_follows_a_change() {
    let mut table = latent(800, 60);
    table.y[400..].iter_mut().for_each(|y| *y = 3.0 - *y);
    let later = table.select(700..800);
    let missed = |forgetting| {
        let model = fitted(&table.select(0..700), SketchOptions { forgetting, ..small() });
        unexplained(&predictions(&model, &later), &later.y)
    };
    assert!(missed(0.98) < 0.02 && missed(1.0) > 0.5);
}

#[test]
fn several_targets_equal_one_model_each() {
    let table = latent(70, 600);
    let mut both = SketchedKsgd::new(600, SketchOptions { targets: 2, ..small() }).unwrap();
    both.learn_batch(Batch::new(batch(&table).rows, &with_second_target(&table.y))).unwrap();
    let mut one = fitted(&table, small());
    assert_two_targets_match(&both, &one);
    both.merge(&both.clone()).unwrap();
    one.merge(&one.clone()).unwrap();
    assert_two_targets_match(&both, &one);
}

#[test]
fn new_columns_act_as_if_they_had_been_zero() {
    let mut table = latent(80, 1100);
    table.x.chunks_mut(1100).take(45).for_each(|row| row[500..].fill(0.0));
    let x = table.x.chunks(1100).take(45).flat_map(|row| &row[..500]).copied().collect();
    let narrow = Table { columns: 500, x, y: table.y[..45].to_vec() };
    for options in [variants()[0], variants()[3]] {
        let mut model = fitted(&narrow, options);
        [501, 512, 1100].into_iter().for_each(|columns| model.grow(columns).unwrap());
        model.learn_batch(batch(&table).slice(45..80)).unwrap();
        assert_close(&fit(&model), &fit(&fitted(&table, options)), 1e-9);
        assert!(model.grow(1099).is_err());
    }
}

#[test]
fn where_nothing_is_lost_merged_shards_and_further_passes_equal_one_pass() {
    let options = SketchOptions { prior: Prior::Identity, gamma: 30.0, ..small() };
    let table = latent(150, 8);
    let expected = fit(&fitted(&table, options));
    let mut merged = SketchedKsgd::new(8, options).unwrap();
    for rows in [0..1, 1..40, 40..40, 40..150] {
        merged.merge(&fitted(&table.select(rows), options)).unwrap();
    }
    assert_close(&fit(&merged), &expected, 1e-10);
    merged.next_pass().unwrap();
    merged.learn_batch(batch(&table)).unwrap();
    assert_close(&fit(&merged), &expected, 1e-10);
}

#[test]
fn merged_wide_shards_predict_about_as_well_as_one_pass() {
    let table = latent(1000, 600);
    let (train, test) = (table.select(40..840), table.select(840..1000));
    let mut merged = SketchedKsgd::new(600, small()).unwrap();
    for shard in 0..8 {
        merged.merge(&fitted(&train.select(100 * shard..100 * (shard + 1)), small())).unwrap();
    }
    let missed = |model| unexplained(&predictions(model, &test), &test.y);
    assert!(missed(&merged) < missed(&fitted(&train, small())) + 0.005);
    let other = SketchedKsgd::new(600, SketchOptions::default()).unwrap();
    assert!(matches!(merged.merge(&other), Err(Error::Incompatible(_))));
}

#[test]
fn a_right_start_is_kept() {
    let mut model = SketchedKsgd::new(2, small()).unwrap();
    model.start_from(&[2.0, -3.0]).unwrap();
    model.learn_batch(batch(&plane(40))).unwrap();
    assert_close(&fit(&model), &[1.0, 2.0, -3.0], 1e-12);
}

#[test]
fn memory_is_a_small_multiple_of_the_directions_and_rows_allocate_nothing() {
    let (p, options) = (8192, SketchOptions::default());
    let built = allocation_counter::measure(|| drop(SketchedKsgd::new(p, options)));
    assert!(built.bytes_max as usize <= 3 * options.memory * p * size_of::<f64>());

    let table = latent(300, 600);
    // faer sets a buffer aside for each thread when it first multiplies large matrices.
    let mut model = fitted(&table, options);
    model.reset();
    let used = allocation_counter::measure(|| {
        model.learn_batch(batch(&table).slice(0..200)).unwrap();
        for row in 200..300 {
            model.predict(table.row(row)).unwrap();
            model.learn(table.row(row), table.y[row]).unwrap();
        }
    });
    assert_eq!(used.count_total, 0);
}

#[test]
fn sizes_past_the_limits_are_refused() {
    assert!(matches!(SketchedKsgd::new(1 << 40, small()), Err(Error::TooLarge(_))));
    let greedy = SketchOptions { memory: 1025, ..small() };
    assert!(matches!(
        SketchedKsgd::new(3, greedy),
        Err(Error::InvalidOption { name: "memory", .. })
    ));
}

#[test]
fn a_row_whose_rounding_would_drown_the_identity_prior_is_refused() {
    let (mut table, _) = gaussian(100, 20, 0.1, 6);
    table.x[50 * 20..].iter_mut().step_by(20).for_each(|x| *x = 1e6);
    let double = SketchOptions { prior: Prior::Identity, ..small() };
    assert_eq!(fitted(&table, double).rows(), 100);

    let single = SketchOptions { precision: Precision::F32, ..double };
    let mut model = SketchedKsgd::new(20, single).unwrap();
    let error = model.learn_batch(batch(&table)).unwrap_err();
    assert_eq!(error, Error::Row { row: 50, column: None, fault: ksgd::Fault::SwampsPrior });
    assert_eq!(fit(&model), fit(&fitted(&table.select(0..50), single)));
}
