//! The three approximate Kalman solvers on streams with the flaws of real ones.

use std::ops::Range;

use ksgd::{
    Batch, ReducedKsgd, ReducedOptions, Rows, SketchOptions, SketchedKsgd, Solver,
    SparseReducedKsgd, SparseRows,
};
use ksgd_testdata::{
    SparseTable, Table, Untidy, gaussian, noisy_plane, normals, permutation, seeds,
};

use super::{assert_close, fit, unexplained};
use crate::tables::batch;

#[cfg(feature = "save")]
use ksgd::Save as Saved;
#[cfg(not(feature = "save"))]
use std::any::Any as Saved;

trait Subject: Solver + Saved + Clone {
    fn with(columns: usize, forgetting: f64) -> Self;

    fn fitted(table: &Table) -> Self {
        let mut model = Self::with(table.columns, 1.0);
        model.learn_batch(batch(table)).unwrap();
        model
    }
}

impl Subject for ReducedKsgd {
    fn with(columns: usize, forgetting: f64) -> Self {
        Self::new(columns, ReducedOptions { forgetting, ..Default::default() }).unwrap()
    }
}

impl Subject for SparseReducedKsgd {
    fn with(columns: usize, forgetting: f64) -> Self {
        Self::new(columns, ReducedOptions { forgetting, ..ReducedOptions::sparse() }).unwrap()
    }
}

impl Subject for SketchedKsgd {
    /// It keeps fewer directions than most of the streams have columns.
    fn with(columns: usize, forgetting: f64) -> Self {
        Self::new(columns, SketchOptions { memory: 8, forgetting, ..Default::default() }).unwrap()
    }
}

macro_rules! for_each_solver {
    ($($test:ident)*) => {
        for_each_solver!(@ reduced ReducedKsgd [$($test)*]);
        for_each_solver!(@ sparse SparseReducedKsgd [$($test)*]);
        for_each_solver!(@ sketch SketchedKsgd [$($test)*]);
    };
    (@ $module:ident $Solver:ident [$($test:ident)*]) => {
        mod $module {$(
            #[test]
            fn $test() {
                super::$test::<ksgd::$Solver>();
            }
        )*}
    };
}
for_each_solver!(
    a_column_that_varies_only_by_rounding_is_constant
    a_late_column_equals_one_of_zeros
    one_wild_row_on_the_line_harms_no_slope
    a_wild_target_that_keeps_coming_is_learned
    a_code_for_missing_values_gets_no_wild_prediction
    wild_values_of_rising_size_harm_no_slope
    every_path_keeps_a_loss_bound
);

fn with_column(table: &Table, value: impl Fn(usize) -> f64) -> Table {
    let row = |row: usize| [table.row(row), &[value(row)]].concat();
    Table {
        columns: table.columns + 1,
        x: (0..table.rows()).flat_map(row).collect(),
        y: table.y.clone(),
    }
}

fn a_column_that_varies_only_by_rounding_is_constant<S: Subject>() {
    let sum_of_shares = |row: usize| (1..=row % 9 + 1).map(|_| 7e5 / (row % 9 + 1) as f64).sum();
    let cases: [(&dyn Fn(usize) -> f64, f64); 2] =
        [(&|row| [0.3, 0.1 + 0.2][row % 2], 0.31), (&sum_of_shares, 7.1e5)];
    for (value, probe) in cases {
        let mut model = S::fitted(&with_column(&noisy_plane(200), value));
        assert_close(&[model.predict(&[4.0, 1.0, probe]).unwrap()], &[6.0], 0.02);

        // It gets its slope once it does vary.
        let mut later = with_column(&noisy_plane(20_000), |row| value(0) + (row % 3) as f64);
        later.y.iter_mut().enumerate().for_each(|(row, y)| *y += (row % 3) as f64);
        model.learn_batch(batch(&later)).unwrap();
        assert_close(&model.coefficients().slopes, &[2.0, -3.0, 1.0], 0.01);
    }
}

fn a_late_column_equals_one_of_zeros<S: Subject>() {
    let (mut table, _) = gaussian(400, 40, 0.1, 9);
    table.x.chunks_mut(40).take(200).for_each(|row| row[10..].fill(0.0));
    // A drift makes the stream an ordered one.
    table.y.iter_mut().enumerate().for_each(|(row, y)| *y += row as f64 / 10.0);
    let x = table.x.chunks(40).take(200).flat_map(|row| &row[..10]).copied().collect();
    let mut model = S::fitted(&Table { columns: 10, x, y: table.y[..200].to_vec() });
    model.grow(40).unwrap();
    model.learn_batch(batch(&table).slice(200..400)).unwrap();
    assert_close(&fit(&model), &fit(&S::fitted(&table)), 1e-9);
}

/// A normal x beside one of 100 ids, which is `wild` in row `at`. The best fit misses a fifth.
fn ids_and_x(rows: usize, at: usize, wild: f64) -> Table {
    let (effects, z, mut table) = (normals(100, 1), normals(2 * rows, 2), SparseTable::new(101));
    for (row, id) in permutation(rows, 3).into_iter().map(|draw| draw % 100).enumerate() {
        let x = if row == at { wild } else { z[2 * row] };
        table.push([(100, x), (id as u32, 1.0)], x + effects[id] + 0.7 * z[2 * row + 1]);
    }
    table.to_dense()
}

fn one_wild_row_on_the_line_harms_no_slope<S: Subject>() {
    let tame = ids_and_x(1500, usize::MAX, 0.0);
    let missed = |model: &S| unexplained(&model.predict_batch(batch(&tame).rows).unwrap(), &tame.y);
    let bound = missed(&S::fitted(&tame)) + 0.02;
    for at in [0, 1, 2, 5, 40, 700, 1499] {
        for wild in [300.0, 1e4, -1e9] {
            let table = ids_and_x(1500, at, wild);
            let model = S::fitted(&table);
            assert!(missed(&model) < bound, "{} after {wild} in row {at}", missed(&model));
            assert_eq!(model.rows(), 1500);
            if wild == 1e4 {
                let mut by_row = S::with(101, 1.0);
                (0..1500).for_each(|row| _ = by_row.learn(table.row(row), table.y[row]).unwrap());
                assert_eq!(fit(&by_row), fit(&model));
            }
        }
    }
}

/// None is wild beside the one before. A resumed model meets the largest in its first row.
fn wild_values_of_rising_size_harm_no_slope<S: Subject>() {
    let tame = ids_and_x(1500, usize::MAX, 0.0);
    let mut table = tame.clone();
    for (row, wild) in (500..).step_by(100).zip([40.0, -200.0, 1e3, -5e3, 3e4, 2e5]) {
        table.y[row] += wild - std::mem::replace(&mut table.x[101 * row + 100], wild);
    }
    let missed = |model: &S| unexplained(&model.predict_batch(batch(&tame).rows).unwrap(), &tame.y);
    let mut model = S::fitted(&table.select(0..1000));
    #[cfg(feature = "save")]
    {
        model = S::from_bytes(&model.to_bytes()).unwrap();
    }
    model.learn_batch(batch(&table).slice(1000..1500)).unwrap();
    assert!(missed(&model) < missed(&S::fitted(&tame)) + 0.02, "{}", missed(&model));
}

fn a_wild_target_that_keeps_coming_is_learned<S: Subject>() {
    let mut table = with_column(&noisy_plane(20_000), |row| f64::from(row % 100 == 99));
    table.y.iter_mut().skip(99).step_by(100).for_each(|y| *y += 1e5);
    assert_close(&S::fitted(&table).coefficients().slopes[2..], &[1e5], 0.05);
}

fn a_code_for_missing_values_gets_no_wild_prediction<S: Subject>() {
    let mut table = ids_and_x(9000, usize::MAX, 0.0);
    table.x.chunks_mut(101).skip(300).step_by(1100).for_each(|row| row[100] = 99_999.0);
    let (mut model, test) = (S::fitted(&table.select(0..3000)), table.select(6500..9000));
    #[cfg(feature = "save")]
    {
        model = S::from_bytes(&model.to_bytes()).unwrap();
    }
    model.learn_batch(batch(&table).slice(3000..6500)).unwrap();
    // The ids explain two fifths.
    let missed = unexplained(&model.predict_batch(batch(&test).rows).unwrap(), &test.y);
    assert!(missed < 0.75, "{missed}");
}

/// The mean squared distance from the noiseless targets, and their variance. Wild rows are left out.
fn loss_and_variance(model: &impl Solver, stream: &Untidy, weights: &[f64]) -> [f64; 2] {
    let predictions = model.predict_batch(batch(&stream.table).rows).unwrap();
    let rows = (0..weights.len()).filter(|&row| (stream.signal[row] - 10.0).abs() < 20.0);
    let total: f64 = rows.clone().map(|row| weights[row]).sum();
    let mean = |term: &dyn Fn(usize) -> f64| {
        rows.clone().map(|i| weights[i] * term(i)).sum::<f64>() / total
    };
    let level = mean(&|i| stream.signal[i]);
    [
        mean(&|i| (predictions[i] - stream.signal[i]).powi(2)),
        mean(&|i| (stream.signal[i] - level).powi(2)),
    ]
}

fn every_path_keeps_a_loss_bound<S: Subject>() {
    let mut misses = Vec::new();
    // In the last, a wild value is borne out by a slope of nearly 0.
    for seed in seeds(20).chain([268]) {
        let stream = Untidy::new(seed);
        let (table, rows) = (&stream.table, stream.table.rows());
        let dense = batch(table).weighted(&stream.weights);
        let (offsets, indices, values) = stream.compressed();
        let compressed = Rows::from(SparseRows::new(&offsets, &indices, &values).unwrap());
        let learned =
            |batch: Batch<'_>, forgetting, parts: &mut dyn Iterator<Item = Range<usize>>| {
                let mut model = S::with(table.columns, forgetting);
                parts.for_each(|part| model.learn_batch(batch.slice(part)).unwrap());
                model
            };
        let whole = || std::iter::once(0..rows);
        let mut check = |path: &str, model: &S, forgetting| {
            let [loss, variance] =
                loss_and_variance(model, &stream, &stream.final_weights(forgetting, None));
            // The noise has a variance of 1.
            if loss > 0.5 * variance + 0.25 {
                misses.push(format!("seed {seed}, {path}: {loss} of {variance}"));
            }
        };

        let model = learned(dense, 1.0, &mut whole());
        check("a batch", &model, 1.0);
        assert_eq!(fit(&learned(dense, 1.0, &mut (0..rows).map(|row| row..row + 1))), fit(&model));
        let sparse = Batch::new(compressed, &table.y).weighted(&stream.weights);
        assert_eq!(fit(&learned(sparse, 1.0, &mut whole())), fit(&model));
        check("forgetting", &learned(dense, 0.998, &mut whole()), 0.998);

        let shard =
            |first| learned(dense, 1.0, &mut (first..rows).step_by(2).map(|row| row..row + 1));
        let mut merged = shard(0);
        merged.merge(&shard(1)).unwrap();
        check("merging", &merged, 1.0);

        #[cfg(feature = "save")]
        for forgetting in [1.0, 0.998] {
            let mut resumed = S::with(table.columns, forgetting);
            for part in [0..50, 50..rows / 2, rows / 2..rows - 7, rows - 7..rows] {
                resumed.learn_batch(dense.slice(part)).unwrap();
                let before = resumed.predict_batch(dense.rows).unwrap();
                resumed = S::from_bytes(&resumed.to_bytes()).unwrap();
                assert_close(&resumed.predict_batch(dense.rows).unwrap(), &before, 1e-9);
            }
            check("resuming", &resumed, forgetting);
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn columns_that_start_small_leave_room_to_hold_a_code_for_missing_values() {
    const SMALL_STARTS: usize = 1500;
    let mut coded = ids_and_x(9000, usize::MAX, 0.0);
    coded.x.chunks_mut(101).skip(3300).step_by(1100).for_each(|row| row[100] = 99_999.0);
    let mut table = SparseTable::new(101 + SMALL_STARTS);
    for row in 0..9000 {
        let entries = (0..).zip(coded.row(row).iter().copied()).filter(|entry| entry.1 != 0.0);
        let start = (row < 2 * SMALL_STARTS).then(|| (101 + row as u32 / 2, [1e-3, 1.0][row % 2]));
        table.push(entries.chain(start), coded.y[row]);
    }
    let rows = Rows::from(SparseRows::new(&table.offsets, &table.indices, &table.values).unwrap());
    let mut model = SparseReducedKsgd::new(table.columns, ReducedOptions::sparse()).unwrap();
    model.learn_batch(Batch::new(rows, &table.y).slice(0..6500)).unwrap();
    let missed =
        unexplained(&model.predict_batch(rows.slice(6500..9000)).unwrap(), &table.y[6500..]);
    assert!(missed < 0.75, "{missed}");
}
