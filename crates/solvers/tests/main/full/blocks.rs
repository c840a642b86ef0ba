//! The quick ways in for rows, against the slow way and against batch fits.

use ksgd::{Alpha, SparseRows, Status};
use ksgd_testdata::{gaussian, normals};

use super::*;

fn forgetting(forgetting: f64) -> FullOptions {
    FullOptions { forgetting, ..Default::default() }
}

fn errors_of(model: &FullKsgd) -> Vec<f64> {
    let statistics = &model.statistics(0.95).unwrap()[0];
    let logs = statistics.terms.iter().map(|term| term.std_error.map_or(0.0, f64::ln));
    logs.chain([statistics.residual_sd.unwrap().ln(), statistics.rank as f64]).collect()
}

/// Learns in batches of `size` rows, with a read after each.
fn fit_in_pieces(batch: Batch<'_>, columns: usize, options: &FullOptions, size: usize) -> FullKsgd {
    let mut model = FullKsgd::new(columns, options.clone()).unwrap();
    for start in (0..batch.rows.len()).step_by(size) {
        model.learn_batch(batch.slice(start..batch.rows.len().min(start + size))).unwrap();
        model.coefficients();
    }
    model
}

/// Columns 1 to `levels` become a full set of indicators, and the last a near twin of the first.
fn with_indicators(rows: usize, columns: usize, levels: usize) -> Table {
    let mut data = gaussian(rows, columns, 1.0, 2).0;
    for row in data.x.chunks_mut(columns) {
        let level = row[1].to_bits() as usize / 2 % levels;
        (0..levels).for_each(|k| row[1 + k] = f64::from(k == level));
        row[columns - 1] = row[0] + 1e-4 * row[columns - 1];
    }
    data
}

#[test]
fn blocks_forget_as_a_weighted_batch_fit_does_through_drift_and_a_jump() {
    for columns in [3, 12] {
        let mut data = gaussian(6000, columns, 1.0, 1).0;
        for (i, (row, y)) in data.x.chunks_mut(columns).zip(&mut data.y).enumerate() {
            (row[0], row[1]) =
                (1e6 + i as f64 + row[0], row[1] + if i > 4000 { 30.0 } else { 0.0 });
            *y += row[2] * i as f64 / 1000.0;
        }
        let weights: Vec<f64> = normals(6000, 2).iter().map(|z| z.exp()).collect();
        for factor in [0.7, 0.9, 0.98, 0.995, 0.9999] {
            let faded =
                weights.iter().zip((0..6000).rev()).map(|(w, age)| w * f64::powi(factor, age));
            let expected = Reference::new(&data, &faded.collect::<Vec<_>>(), Penalty::None);
            let model =
                fit_in_pieces(batch(&data).weighted(&weights), columns, &forgetting(factor), 6000);
            assert_close(&line_of(&model)[1..], &expected.line[1..], 1e-10);
        }
    }
}

#[test]
fn quiet_columns_keep_their_slopes_in_blocks_as_they_do_row_by_row() {
    for (factor, level) in [(0.9, 0.0), (0.9, 0.7), (0.99, 0.0), (0.995, 0.7), (0.995, 0.0)] {
        let [mut blocks, mut by_rows] =
            [(); 2].map(|()| FullKsgd::new(7, forgetting(factor)).unwrap());
        for part in 0..60 {
            let mut data = gaussian(500, 7, 0.01, 10 + part).0;
            for (row, y) in data.x.chunks_mut(7).zip(&mut data.y) {
                if (2..55).contains(&part) {
                    (row[1], row[3]) = (level, 3.0 * row[0] + 0.1);
                }
                *y = row.iter().sum::<f64>() + 0.01 * y.sin();
            }
            Way::Blocks.learn(&mut blocks, batch(&data));
            Way::Rows.learn(&mut by_rows, batch(&data));
            let [found, expected] =
                [&blocks, &by_rows].map(|it| it.predict_batch(rows(&data)).unwrap());
            assert_close(&found, &expected, 1e-6);
            assert!(
                line_of(&blocks).iter().all(|b| b.abs() < 3.0),
                "{factor} {part}: {:?}",
                line_of(&blocks)
            );
        }
        assert_close(&line_of(&blocks), &line_of(&by_rows), 1e-9);
    }
}

#[test]
fn indicators_and_twins_keep_their_digits_until_and_after_a_dependency_breaks() {
    for (columns, levels) in [(4, 2), (5, 3), (20, 9)] {
        let mut data = with_indicators(6000, columns, levels);
        data.x[5000 * columns + 1] += 1.0;
        for (count, rank) in [(4900, columns - 1), (6000, columns)] {
            let data = data.select(0..count);
            let (model, by_rows) = (fit(&data), Way::Rows.fit(&data, FullOptions::default()));
            assert_eq!(model.statistics(0.95).unwrap()[0].rank, rank);
            // The reference's own error is ε times the square of the twins' condition.
            assert_close(&line_of(&model), &Reference::of(&data).line, 1e-7);
            assert_close(&errors_of(&model), &errors_of(&by_rows), 1e-11);
        }
    }
}

#[test]
fn long_streams_have_the_same_bits_in_any_batches_and_on_any_threads() {
    let window = FullOptions { window: Some(700), alpha: Alpha::Fixed(1.0), ..Default::default() };
    let mut weights: Vec<f64> = normals(9000, 3).iter().map(|z| z.exp()).collect();
    weights[3000] = 0.0;
    for columns in [4, 45] {
        let mut data = with_indicators(9000, columns, 2);
        data.x[6000 * columns] = 1e7;
        let batch = batch(&data).weighted(&weights);
        for options in [FullOptions::default(), forgetting(0.998), forgetting(0.9), window.clone()]
        {
            let threads = 1 + usize::from(cfg!(feature = "threads"));
            let whole = fit_in_pieces(batch, columns, &options, 9000).statistics(0.95);
            for size in [77, 2500, 9000] {
                let options = FullOptions { threads, ..options.clone() };
                assert_eq!(fit_in_pieces(batch, columns, &options, size).statistics(0.95), whole);
            }
        }
    }
}

#[cfg(feature = "threads")]
#[test]
fn blocks_of_every_narrow_width_give_the_fit_of_single_rows_in_any_layout() {
    for columns in 1..=26 {
        let data = gaussian(900, columns, 1.0, columns as u64).0;
        let expected = line_of(&fit(&data));
        assert_close(&expected, &line_of(&Way::Rows.fit(&data, FullOptions::default())), 1e-12);
        let by_columns = Mat::from_fn(900, columns, |i, j| data.row(i)[j]);
        for (batch, size) in [(Batch::new(by_columns.as_ref(), &data.y), 900), (batch(&data), 7)] {
            let found = fit_in_pieces(batch, columns, &FullOptions::default(), size);
            assert_eq!(line_of(&found), expected);
        }
    }
}

#[test]
fn a_block_whose_products_overflow_leaves_no_trace_in_its_thread() {
    let mut data = gaussian(20_000, 40, 1.0, 11).0;
    for (i, row) in data.x.chunks_mut(40).enumerate() {
        row[3] *= if i < 5000 { 1e-100 } else { 1e140 };
    }
    let [one, two] = [1, 2].map(|threads| FullOptions { threads, ..Default::default() });
    let [one, two] = [one, two].map(|options| line_of(&Way::Blocks.fit(&data, options)));
    assert_eq!(one, two);
}

#[test]
fn a_bad_row_deep_in_a_long_batch_is_named_however_light() {
    let threads = 1 + usize::from(cfg!(feature = "threads"));
    for (columns, bad) in [(2, f64::NAN), (2, 1e150), (40, f64::INFINITY), (40, 1e150)] {
        let (mut data, mut weights) = (gaussian(9000, columns, 1.0, 4).0, vec![1.0; 9000]);
        (data.x[7000 * columns + 1], weights[7000]) = (bad, 1e-300);
        let mut model =
            FullKsgd::new(columns, FullOptions { threads, ..Default::default() }).unwrap();
        let error = model.learn_batch(batch(&data).weighted(&weights)).unwrap_err();
        assert!(error.to_string().starts_with("row 7001"), "{error}");
        assert_eq!(line_of(&model), line_of(&fit(&data.select(0..7000))));
    }
}

#[test]
fn a_window_that_only_stores_rows_fits_the_latest_whenever_it_is_asked() {
    let mut data = gaussian(3000, 4, 1.0, 5).0;
    (data.x[4 * 1000], data.y[2000]) = (1e12, 1e15);
    for size in [10, 300] {
        let options = FullOptions { window: Some(size), ..Default::default() };
        let mut model = FullKsgd::new(4, options).unwrap();
        for (piece, end) in (23..3000).step_by(23).enumerate() {
            let way = if piece % 9 == 8 { Way::Rows } else { Way::Blocks };
            way.learn(&mut model, batch(&data).slice(end - 23..end));
            let held = end.saturating_sub(size)..end;
            if !held.contains(&1000) && !held.contains(&2000) {
                assert_close(&line_of(&model), &Reference::of(&data.select(held)).line, 1e-10);
            }
        }
    }
}

/// A timestamp, a full set of 20 indicators, rare columns, a near twin and a column of zeros; with
/// a stretch of rows that are not sparse at all.
fn thin_table(rows: usize, noise: f64) -> Table {
    let (mut data, slopes) = gaussian(rows, 110, 1.0, 6);
    for (i, (row, y)) in data.x.chunks_mut(110).zip(&mut data.y).enumerate() {
        let level = row[1].to_bits() / 2 % 20;
        if !(2000..2300).contains(&i) {
            row.iter_mut().filter(|x| x.to_bits() / 2 % 40 > 0).for_each(|x| *x = 0.0);
        }
        (0..20).for_each(|k| row[1 + k] = f64::from(k as u64 == level));
        (row[0], row[30], row[109]) = (i as f64 / 64.0, 0.0, row[50] * (1.0 + 1e-6 * y.sin()));
        *y = noise * y.cos() + row.iter().zip(&slopes).map(|(x, b)| x * b).sum::<f64>();
        row[0] += 1.7e9;
    }
    data
}

/// Calls `work` on the rows of `data` in sparse form, backwards, and some with each entry in halves.
fn with_sparse<R>(data: &Table, work: impl FnOnce(Batch<'_>) -> R) -> R {
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for (i, row) in data.x.chunks(data.columns).enumerate() {
        let copies = if i % 16 == 0 { 2 } else { 1 };
        for (j, x) in row.iter().enumerate().rev().filter(|(_, x)| **x != 0.0) {
            indices.extend(vec![j as u32; copies]);
            values.extend(vec![x / copies as f64; copies]);
        }
        offsets.push(indices.len());
    }
    work(Batch::new(SparseRows::new(&offsets, &indices, &values).unwrap(), &data.y))
}

#[test]
fn very_sparse_rows_give_the_dense_fit_with_the_same_bits_in_any_batches() {
    let weights: Vec<f64> = normals(5000, 7).iter().map(|z| z.exp()).collect();
    for (noise, fit_intercept) in [(1.0, true), (1e-9, true), (1.0, false)] {
        let mut data = thin_table(5000, noise);
        if !fit_intercept {
            data.x.iter_mut().step_by(110).for_each(|time| *time -= 1.7e9);
        }
        let options = FullOptions { fit_intercept, ..Default::default() };
        let mut dense = FullKsgd::new(110, options.clone()).unwrap();
        Way::Rows.learn(&mut dense, batch(&data).weighted(&weights));
        let [mut sparse, in_pieces] = [5000, 700].map(|size| {
            with_sparse(&data, |batch| fit_in_pieces(batch.weighted(&weights), 110, &options, size))
        });
        assert_eq!(sparse.statistics(0.95), in_pieces.statistics(0.95));
        assert_eq!(sparse.statistics(0.95).unwrap()[0].terms[30].status, Status::Constant);
        let [found, expected] = [&sparse, &dense].map(|it| it.predict_batch(rows(&data)).unwrap());
        assert_close(&found, &expected, 1e-9);
        assert_close(
            &errors_of(&sparse),
            &errors_of(&dense),
            if noise < 1.0 { 1e-6 } else { 1e-7 },
        );
        assert_close(&[sparse.learn(data.row(9), 0.0).unwrap()], &[expected[9]], 1e-9);
        assert_eq!(sparse.rows(), 5001);
    }
}

#[test]
fn sparse_sums_take_new_columns_and_several_targets() {
    let mut data = thin_table(4000, 1.0);
    data.x.chunks_mut(110).take(1500).for_each(|row| row[100..].fill(0.0));
    let (targets, options) = (normals(8000, 8), FullOptions { targets: 2, ..Default::default() });
    let mut dense = FullKsgd::new(110, options.clone()).unwrap();
    dense.learn_batch(Batch::new(rows(&data), &targets)).unwrap();
    let mut sparse = FullKsgd::new(100, options).unwrap();
    with_sparse(&data, |batch| {
        let batch = Batch::new(batch.rows, &targets);
        sparse.learn_batch(batch.slice(0..1500)).unwrap();
        sparse.grow(110).unwrap();
        sparse.learn_batch(batch.slice(1500..4000)).unwrap();
    });
    let [found, expected] = [&sparse, &dense].map(|it| it.predict_batch(rows(&data)).unwrap());
    assert_close(&found, &expected, 1e-9);
}

/// The sparse sums round differently from blocks, so the bits show which way the rows took.
#[test]
fn sparse_rows_go_in_blocks_if_targets_or_offsets_would_fill_them_in_the_sums() {
    for (targets, offset, in_blocks) in [(1, 0.0, false), (40, 0.0, true), (1, 50.0, true)] {
        let mut data = gaussian(2048, 64, 1.0, 9).0;
        let (early, later) = data.x.split_at_mut(1024 * 64);
        early.iter_mut().for_each(|x| *x += offset);
        later.iter_mut().filter(|x| x.to_bits() / 2 % 32 > 0).for_each(|x| *x = 0.0);
        let y = normals(2048 * targets, 10);
        let learn = |rows: Rows<'_>| {
            let options = FullOptions { targets, ..Default::default() };
            line_of(&fit_in_pieces(Batch::new(rows, &y), 64, &options, 2048))
        };
        let (sparse, dense) = (with_sparse(&data, |batch| learn(batch.rows)), learn(rows(&data)));
        assert_close(&sparse, &dense, 1e-9);
        assert_eq!(sparse == dense, in_blocks, "{targets} targets, offset {offset}");
    }
}

#[test]
fn well_conditioned_sparse_rows_keep_ten_digits_whenever_they_are_read() {
    for (noise, fit_intercept) in [(1.0, true), (1.0, false), (1e-2, true), (1e-4, true)] {
        let (mut data, slopes) = gaussian(3000, 70, 1.0, 11);
        for (row, y) in data.x.chunks_mut(70).zip(&mut data.y) {
            row[1..].iter_mut().filter(|x| x.to_bits() / 2 % 32 > 0).for_each(|x| *x = 0.0);
            *y = noise * y.cos() + row.iter().zip(&slopes).map(|(x, b)| x * b).sum::<f64>();
            row[0] += if fit_intercept { 1e3 } else { 0.0 };
        }
        let options = FullOptions { fit_intercept, ..Default::default() };
        let [mut dense, mut read] = [(); 2].map(|()| FullKsgd::new(70, options.clone()).unwrap());
        for first in (0..3000).step_by(1000) {
            Way::Rows.learn(&mut dense, batch(&data).slice(first..first + 1000));
            with_sparse(&data, |batch| read.learn_batch(batch.slice(first..first + 1000))).unwrap();
            assert_close(&line_of(&read), &line_of(&dense), 1e-10);
            assert_close(&errors_of(&read), &errors_of(&dense), 1e-10);
        }
        let unread = with_sparse(&data, |batch| fit_in_pieces(batch, 70, &options, 3000));
        assert_eq!(line_of(&read), line_of(&unread));
    }
}

#[test]
fn a_window_has_the_same_bits_however_often_it_was_read() {
    let data = gaussian(1500, 4, 1.0, 12).0;
    for size in [40, 100, 300, 512] {
        let options = FullOptions { window: Some(size), ..Default::default() };
        let mut read = FullKsgd::new(4, options.clone()).unwrap();
        for end in (30..1500).step_by(30) {
            read.learn_batch(batch(&data).slice(end - 30..end)).unwrap();
            let unread = fit_in_pieces(batch(&data).slice(0..end), 4, &options, end);
            assert_eq!(line_of(&read), line_of(&unread), "{end} rows, window {size}");
        }
    }
}

/// In rounded products, a set of indicators looks the same whether or not one row is slightly off.
#[test]
fn sparse_sums_tell_a_dependent_column_from_a_nearly_dependent_one() {
    for (row, slip) in [(0, 0.0), (100, 1e-7), (2000, 1e-7)] {
        let mut data = gaussian(3072, 60, 1.0, 13).0;
        for group in data.x.chunks_mut(30) {
            let level = (group[0].to_bits() / 2 % 30) as usize;
            group.fill(0.0);
            group[level] = 1.0;
        }
        data.x[60 * row + 59] += slip;
        let mut dense = FullKsgd::new(60, FullOptions::default()).unwrap();
        Way::Rows.learn(&mut dense, batch(&data));
        let options = FullOptions::default();
        let sparse = with_sparse(&data, |batch| fit_in_pieces(batch, 60, &options, 3072));
        let [found, expected] = [&sparse, &dense].map(|it| it.predict_batch(rows(&data)).unwrap());
        assert_close(&found, &expected, if slip == 0.0 { 1e-11 } else { 1e-6 });
    }
}
