use ksgd::{
    Batch, Error, Fault, Precision, ReducedKsgd, ReducedOptions, Rows, Solver, SparseReducedKsgd,
    SparseRows,
};
use ksgd_testdata::{SparseTable, normals, sparse_text};

use super::{assert_close, assert_two_targets_match, fit, unexplained, with_second_target};

fn variants() -> [ReducedOptions; 6] {
    let default = ReducedOptions::default();
    [
        default,
        ReducedOptions { memory: 0, ..default },
        ReducedOptions { memory: 5, forgetting: 0.995, ..default },
        ReducedOptions { memory: 0, forgetting: 0.995, ..default },
        ReducedOptions::paper(3),
        ReducedOptions { forgetting: 0.9, ..ReducedOptions::paper(2) },
    ]
}

/// Rows of up to 90 entries, a few of which are in common columns.
fn text(rows: usize) -> SparseTable {
    sparse_text(rows, 5000, 110, 1)
}

fn batch(table: &SparseTable) -> Batch<'_> {
    Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values).unwrap(), &table.y)
}

fn fitted(table: &SparseTable, options: ReducedOptions) -> SparseReducedKsgd {
    let mut model = SparseReducedKsgd::new(table.columns, options).unwrap();
    model.learn_batch(batch(table)).unwrap();
    model
}

fn missed(model: &SparseReducedKsgd, table: &SparseTable) -> f64 {
    unexplained(&model.predict_batch(batch(table).rows).unwrap(), &table.y)
}

#[test]
fn batch_cuts_change_no_bit_and_reads_include_every_row() {
    let table = text(150);
    for options in variants() {
        let mut model = SparseReducedKsgd::new(table.columns, options).unwrap();
        for (row, &y) in table.y.iter().enumerate() {
            let x = batch(&table).rows.slice(row..row + 1);
            let read = model.predict(x).unwrap();
            assert!((model.learn(x, y).unwrap() - read).abs() < 1e-10);
        }
        assert_eq!(fit(&model), fit(&fitted(&table, options)));
    }
}

#[test]
fn unsorted_and_repeated_indices_mean_their_sum() {
    let table = text(40);
    let after = |options, indices: &[u32], values: &[f64]| {
        let mut model = fitted(&table, options);
        model.learn(SparseRows::one(indices, values).unwrap(), 7.0).unwrap();
        model.learn_batch(batch(&table)).unwrap();
        fit(&model)
    };
    // The last stored row holds `held`.
    let held = table.indices[table.indices.len() - 1];
    for options in variants() {
        assert_close(
            &after(options, &[9, 4], &[2.0, 1.0]),
            &after(options, &[4, 9], &[1.0, 2.0]),
            1e-12,
        );
        assert_eq!(after(options, &[3, 3], &[1.0, 2.0]), after(options, &[3], &[3.0]));
        let tangled = after(options, &[held, 3, held, 5], &[1.0, 4.0, 2.0, 0.0]);
        assert_close(&tangled, &after(options, &[3, held], &[4.0, 3.0]), 1e-12);
    }
}

#[test]
fn dense_and_sparse_storage_give_one_fit() {
    let table = sparse_text(200, 40, 8, 2);
    let dense = table.to_dense();
    let rows = Batch::new(Rows::dense(&dense.x, 40).unwrap(), &dense.y);
    for options in variants() {
        let mut model = SparseReducedKsgd::new(40, options).unwrap();
        model.learn_batch(rows).unwrap();
        assert_eq!(fit(&model), fit(&fitted(&table, options)));
    }
    for &options in &variants()[4..] {
        let mut model = ReducedKsgd::new(40, options).unwrap();
        model.learn_batch(rows).unwrap();
        assert_close(&fit(&fitted(&table, options)), &fit(&model), 1e-10);
    }
}

#[test]
fn rising_rows_with_no_common_column_give_the_bits_of_dense_ones() {
    let (z, mut table) = (normals(400 * 60, 1), SparseTable::new(60));
    for (row, z) in z.chunks(60).enumerate() {
        // Cubes give wild values, and the rows have from no entries to about 30.
        let held = (0..60).filter(|&j| z[(j as usize + 1) % 60] > (row % 4) as f64);
        table.push(held.map(|j: u32| (j, z[j as usize].powi(3))), z[0] + z[7]);
    }
    let weights: Vec<f64> = (0..400).map(|row| [1.0, 1.0, 0.0, 2.5, 0.3][row % 5]).collect();
    let dense = table.to_dense();
    for fit_intercept in [true, false] {
        let [sparse, dense] = [batch(&table), crate::tables::batch(&dense)].map(|batch| {
            let options = ReducedOptions { fit_intercept, ..ReducedOptions::sparse() };
            let (mut model, mut out) =
                (SparseReducedKsgd::new(60, options).unwrap(), vec![0.0; 400]);
            model.learn_into(batch.weighted(&weights), Some(&mut out)).unwrap();
            let error = model.learn(SparseRows::one(&[3, 4], &[1.0, f64::NAN]).unwrap(), 1.0);
            assert!(matches!(error, Err(Error::Row { column: Some(4), .. })));
            for (y, weight) in [(f64::NAN, 1.0), (1e200, 1.0), (1.0, -1.0), (1.0, f64::NAN)] {
                let row = SparseRows::one(&[3], &[1.0]).unwrap();
                model.learn_batch(Batch::new(row, &[y]).weighted(&[weight])).unwrap_err();
            }
            (fit(&model), out, model.rows())
        });
        assert_eq!(sparse, dense);
    }
}

#[test]
fn rejected_and_weightless_rows_change_nothing() {
    let table = text(60);
    let held = table.indices[table.offsets[30] - 1];
    for options in variants() {
        let mut model = fitted(&table.select(0..30), options);
        for (index, value) in [(5000, 1.0), (u32::MAX, 1.0), (7, f64::NAN), (held, 1e200)] {
            let error = model.learn(SparseRows::one(&[held, index], &[1.0, value]).unwrap(), 1.0);
            let Err(Error::Row { row: 0, column, fault }) = error else { panic!("{error:?}") };
            assert_eq!(column, Some(index as usize));
            assert_eq!(fault == Fault::ColumnOutOfRange(5000), index >= 5000);
        }
        model.learn_batch(batch(&table).weighted(&[0.0; 60])).unwrap();
        model.learn_batch(batch(&table).slice(30..60)).unwrap();
        assert_eq!((fit(&model), model.rows()), (fit(&fitted(&table, options)), 60));
    }
}

#[cfg(feature = "save")]
#[test]
fn a_saved_model_predicts_the_same_and_goes_on_as_well() {
    use ksgd::Save;

    let table = text(120);
    for (options, cut) in variants().into_iter().zip([70, 1, 101, 65, 2, 50]) {
        let saved = fitted(&table.select(0..cut), options);
        let mut resumed = SparseReducedKsgd::from_bytes(&saved.to_bytes()).unwrap();
        assert_close(&fit(&resumed), &fit(&saved), 1e-13);
        resumed.learn_batch(batch(&table).slice(cut..120)).unwrap();
        let unbroken = fitted(&table, options);
        if options.memory == 0 {
            assert_close(&fit(&resumed), &fit(&unbroken), 0.01);
        }
        let held_out = text(400).select(120..400);
        assert!(missed(&resumed, &held_out) < 1.1 * missed(&unbroken, &held_out), "{options:?}");
    }
}

#[test]
fn predictions_do_not_depend_on_the_units_of_columns_targets_or_weights() {
    let table = text(300);
    let mut changed = table.clone();
    for (x, index) in changed.values.iter_mut().zip(&table.indices) {
        *x *= [2_f64.powi(-40), 2_f64.powi(30), -1.0][*index as usize % 3];
    }
    changed.y.iter_mut().for_each(|y| *y += 1e6);
    let mut model = SparseReducedKsgd::new(table.columns, ReducedOptions::default()).unwrap();
    model.learn_batch(batch(&changed).weighted(&[1e-8; 300])).unwrap();
    let found: Vec<f64> = model.predict_batch(batch(&changed).rows).unwrap();
    let expected = fitted(&table, ReducedOptions::default()).predict_batch(batch(&table).rows);
    assert_close(&found.iter().map(|y| y - 1e6).collect::<Vec<_>>(), &expected.unwrap(), 1e-8);
}

#[test]
fn columns_that_start_tiny_keep_no_huge_slope() {
    let mut table = sparse_text(3000, 20, 10, 3);
    let early = table.values.iter_mut().zip(&table.indices).take(table.offsets[50]);
    early.for_each(|(x, index)| *x *= if index % 2 == 0 { 1e-20 } else { 1.0 });
    for options in &variants()[..4] {
        assert!(missed(&fitted(&table, *options), &table.select(2000..3000)) < 0.15, "{options:?}");
    }
}

/// An id out of 300 beside a year, a timestamp and a price, which all matter about equally.
fn sales(rows: usize) -> SparseTable {
    let (ids, mut table) = (sparse_text(rows, 300, 1, 8), SparseTable::new(303));
    for (row, z) in normals(rows, 9).into_iter().enumerate() {
        let (id, year, time) = (ids.indices[row], (row * 7 % 11) as f64, row as f64);
        let entries = [(300, 2010.0 + year), (301, 1.7e12 + time), (302, 100.0 + z), (id, 1.0)];
        table.push(entries, 0.3 * year + 3.0 * time / rows as f64 - z + f64::from(id).sin());
    }
    table
}

#[test]
fn offsets_of_columns_that_most_rows_hold_do_not_matter() {
    let table = sales(6000);
    let mut plain = table.clone();
    for row in plain.values.chunks_exact_mut(4) {
        (row[0], row[1], row[2]) = (row[0] - 2009.0, row[1] - 1.7e12 + 1.0, row[2] - 90.0);
    }
    for &options in &variants()[..2] {
        let [found, expected] = [&table, &plain].map(|rows| missed(&fitted(rows, options), rows));
        assert!(found < 0.01 && (found - expected).abs() < 1e-4, "{found} for {expected}");
    }
}

#[test]
fn shards_with_different_centres_merge() {
    let (table, options) = (sales(6000), ReducedOptions::sparse());
    let mut merged = fitted(&table.select((0..6000).step_by(2)), options);
    merged.merge(&fitted(&table.select((1..6000).step_by(2).rev()), options)).unwrap();
    assert!(missed(&merged, &table) < 0.02);
}

#[test]
fn a_column_is_centred_only_while_most_rows_hold_it() {
    // Column 0 starts late and column 1 ends early.
    let mut table = SparseTable::new(3);
    for (row, z) in normals(3 * 4000, 4).chunks_exact(3).enumerate() {
        let x = [(0_u32, 20.0 + z[0]), (1, 3.0 + z[1]), (2, z[2])];
        let x =
            x.into_iter().filter(|&(j, _)| [row >= 3, row < 200 || row % 9 == 0, true][j as usize]);
        table.push(x.clone(), x.map(|(j, x)| f64::from(j + 1) * x).sum());
    }
    for &options in &variants()[..4] {
        assert_close(&fitted(&table, options).coefficients().slopes, &[1.0, 2.0, 3.0], 0.02);
    }
}

#[test]
fn a_common_column_that_stops_varying_keeps_its_slope() {
    let mut table = SparseTable::new(1);
    for (row, z) in normals(8000, 6).into_iter().enumerate() {
        let x = f64::from(row > 1000 || row % 6 > 0);
        table.push([(0, x)], 2.0 * x + 0.1 * z);
    }
    for forgetting in [1.0, 0.998] {
        let model = fitted(&table, ReducedOptions { forgetting, ..ReducedOptions::sparse() });
        assert_close(&model.coefficients().slopes, &[2.0], 0.15);
    }
}

#[test]
fn a_column_recovers_from_one_wild_value() {
    // Column 0 is common, and column 1 is not.
    let mut table = SparseTable::new(3);
    for (row, z) in normals(3 * 12_000, 5).chunks_exact(3).enumerate() {
        let x = [(0, 100.0 + z[0]), (1 + row as u32 % 2, z[1])];
        table.push(x, 2.0 * z[0] + 3.0 * z[1] + 0.1 * z[2]);
    }
    for (row, entry) in [0, 2, 2000].into_iter().flat_map(|row| [(row, 0), (row, 1)]) {
        let mut spoiled = table.clone();
        spoiled.values[2 * row + entry] = 1e6;
        for options in &variants()[..4] {
            let missed = missed(&fitted(&spoiled, *options), &table);
            assert!(missed < 0.005, "{missed} at row {row}, entry {entry}, {options:?}");
        }
    }
}

#[test]
fn a_wild_value_that_its_target_bears_out_harms_no_slope() {
    let mut table = sales(3000);
    table.values[4 * 2990 + 2] += 1e6;
    table.y[2990] -= 1e6;
    for options in &variants()[..2] {
        assert!(missed(&fitted(&table, *options), &table.select(0..2990)) < 0.02);
    }
}

#[test]
fn forgetting_follows_a_change_and_reaches_columns_that_were_absent() {
    let (a, b) = (SparseRows::one(&[0], &[1.0]).unwrap(), SparseRows::one(&[1], &[1.0]).unwrap());
    let slope_of_a = |forgetting| {
        let options = ReducedOptions { forgetting, fit_intercept: false, ..Default::default() };
        let mut model = SparseReducedKsgd::new(2, options).unwrap();
        for (row, y, count) in [(a, 1.0, 2000), (b, 0.0, 9000), (a, 5.0, 30)] {
            (0..count).for_each(|_| _ = model.learn(row, y).unwrap());
        }
        model.predict(a).unwrap()
    };
    // Without forgetting, 30 rows against 0.3 of 2,000 close a twentieth of the gap.
    assert!(slope_of_a(0.999) > 4.8 && slope_of_a(1.0) < 1.25);
}

#[test]
fn several_targets_equal_one_model_each() {
    let table = text(100);
    for &options in &variants()[..4] {
        let mut both =
            SparseReducedKsgd::new(5000, ReducedOptions { targets: 2, ..options }).unwrap();
        both.learn_batch(Batch::new(batch(&table).rows, &with_second_target(&table.y))).unwrap();
        let mut one = fitted(&table, options);
        assert_two_targets_match(&both, &one);
        both.merge(&both.clone()).unwrap();
        one.merge(&one.clone()).unwrap();
        assert_two_targets_match(&both, &one);
    }
}

#[test]
fn merging_beats_each_shard_and_a_second_pass_beats_the_first() {
    let (table, options) = (sparse_text(9000, 300, 20, 4), ReducedOptions::default());
    let (train, test) = (table.select(0..8000), table.select(8000..9000));
    let mut model = fitted(&train, options);
    let once = missed(&model, &test);
    let mut merged = SparseReducedKsgd::new(300, options).unwrap();
    let shards = [0, 1, 2, 3].map(|first| fitted(&train.select((first..8000).step_by(4)), options));
    shards.iter().for_each(|shard| merged.merge(shard).unwrap());
    let apart = shards.each_ref().map(|shard| missed(shard, &test));
    model.next_pass().unwrap();
    model.learn_batch(batch(&train)).unwrap();
    let (merged, twice) = (missed(&merged, &test), missed(&model, &test));
    assert!(once < 0.1 && twice < once, "{once} then {twice}");
    assert!(apart.iter().all(|&alone| merged < alone), "{merged} from {apart:?}");
}

#[test]
fn a_right_start_is_kept() {
    let mut table = sparse_text(100, 20, 10, 5);
    let slopes: Vec<f64> = (0..20).map(f64::from).collect();
    table.y = (0..100).map(|row| table.entries(row).map(|(j, x)| f64::from(j) * x).sum()).collect();
    let options = ReducedOptions { fit_intercept: false, ..ReducedOptions::default() };
    let mut model = SparseReducedKsgd::new(20, options).unwrap();
    model.start_from(&slopes).unwrap();
    model.learn_batch(batch(&table)).unwrap();
    assert_close(&model.coefficients().slopes, &slopes, 1e-12);
}

#[test]
fn growing_a_column_at_a_time_is_amortised_and_changes_no_bit() {
    let table = sparse_text(50, 100_000, 30, 6);
    for options in variants() {
        let mut model = SparseReducedKsgd::new(0, options).unwrap();
        let mut allocations = 0;
        for (row, &y) in table.y.iter().enumerate() {
            let needed = table.entries(row).map(|(index, _)| index as usize + 1).max().unwrap();
            let grow =
                || (model.columns()..=needed).for_each(|columns| model.grow(columns).unwrap());
            allocations += allocation_counter::measure(grow).count_total;
            model.learn(batch(&table).rows.slice(row..row + 1), y).unwrap();
        }
        model.grow(100_000).unwrap();
        assert_eq!(fit(&model), fit(&fitted(&table, options)));
        // Forgetting keeps a second vector.
        assert!(allocations < if options.forgetting < 1.0 { 40 } else { 20 });
    }
}

#[test]
fn ten_million_columns_take_four_numbers_each_and_rows_allocate_nothing() {
    let (table, options) =
        (sparse_text(2000, 10_000_000, 50, 7), ReducedOptions { memory: 5, ..variants()[0] });
    let mut model = None;
    let built = allocation_counter::measure(|| model = Some(fitted(&table, options)));
    assert!(built.bytes_max < 4 * 8 * 10_000_000 + 100_000);
    let model = model.as_mut().unwrap();
    let used = allocation_counter::measure(|| model.learn_batch(batch(&table)).unwrap());
    assert_eq!(used.count_total, 0);
}

#[test]
fn sizes_and_options_past_the_limits_are_refused() {
    let default = ReducedOptions::default();
    for columns in [1 << 28, usize::MAX] {
        assert!(matches!(SparseReducedKsgd::new(columns, default), Err(Error::TooLarge(_))));
    }
    let single = SparseReducedKsgd::new(3, ReducedOptions { precision: Precision::F32, ..default });
    assert!(matches!(single, Err(Error::InvalidOption { name: "precision", .. })));

    let (indices, values): (Vec<u32>, _) = ((0..=2_000_000).collect(), vec![1.0; 2_000_001]);
    let mut model = SparseReducedKsgd::new(1 << 21, default).unwrap();
    let error = model.learn(SparseRows::one(&indices, &values).unwrap(), 1.0).unwrap_err();
    assert!(matches!(error, Error::Row { fault: Fault::TooManyEntries(_), .. }));
    model.learn(SparseRows::one(&indices[1..], &values[1..]).unwrap(), 1.0).unwrap();
}
