//! Every way in for rows against a batch fit, on streams with the flaws of real ones.
//! `KSGD_SEEDS=2000` makes a long run.

use ksgd::SparseRows;
use ksgd_testdata::{BatchFit, Kind, Untidy, normals, seeds};

use super::*;

/// The models of all the rows by each path, with the paths' names.
fn by_every_path(stream: &Untidy, options: &FullOptions) -> Vec<(&'static str, FullKsgd)> {
    let (dense, count) = (batch(&stream.table).weighted(&stream.weights), stream.table.rows());
    let (offsets, indices, values) = stream.compressed();
    let sparse = SparseRows::new(&offsets, &indices, &values).unwrap();
    let sparse = Batch::new(sparse, &stream.table.y).weighted(&stream.weights);
    let fit = |way: Way, batch| {
        let mut model = FullKsgd::new(stream.table.columns, options.clone()).unwrap();
        way.learn(&mut model, batch);
        model
    };
    let mut models = vec![
        ("rows", fit(Way::Rows, dense)),
        ("blocks", fit(Way::Blocks, dense)),
        ("sparse", fit(Way::Blocks, sparse)),
    ];
    let (first, second) = (dense.slice(0..count * 4 / 5), dense.slice(count * 4 / 5..count));
    let mut mixed = fit(Way::Blocks, first);
    if options.window.is_none() {
        let mut merged = mixed.clone();
        merged.merge(&fit(Way::Blocks, second)).unwrap();
        models.push(("merged", merged));
    }
    #[cfg(feature = "save")]
    {
        let mut resumed = reloaded(&mixed);
        resumed.learn_batch(second).unwrap();
        models.push(("resumed", resumed));
    }
    Way::Rows.learn(&mut mixed, second);
    models.push(("blocks and then rows", mixed));
    models
}

fn check(seed: u64, options: FullOptions) {
    let stream = Untidy::new(seed);
    let (table, weights) =
        (&stream.table, stream.final_weights(options.forgetting, options.window));
    let (reference, total) = (BatchFit::new(table, &weights), weights.iter().sum::<f64>());
    let largest = table.y.iter().fold(0.0, |largest, y| y.abs().max(largest));
    for (path, model) in by_every_path(&stream, &options) {
        let context = format!("seed {seed}, {path}, forgetting {}", options.forgetting);
        let found = model.predict_batch(rows(table)).unwrap();
        let gaps = (0..table.rows())
            .map(|row| weights[row] * (found[row] - reference.predict(table.row(row))).powi(2));
        let gap = (gaps.sum::<f64>() / total).sqrt();
        // Under forgetting, rows that have faded to 1e-10 of their weight no longer count.
        let bound = if options.forgetting < 1.0 { 1e-4 } else { 1e-11 } * largest;
        assert!(gap < bound, "{gap:e} from the batch fit: {context}");
        if options.forgetting == 1.0 {
            let statistics = &model.statistics(0.95).unwrap()[0];
            assert_eq!(statistics.rank, reference.rank, "{context}");
            let variance = reference.residual_squares / statistics.residual_df.unwrap() as f64;
            assert_close(&[statistics.residual_sd.unwrap()], &[variance.sqrt()], 1e-9);
        }
        // An old level beside the latest numbers is no extrapolation.
        let latest = table.row(weights.iter().rposition(|&weight| weight > 0.0).unwrap());
        for row in (0..table.rows()).step_by(7) {
            let values = table.row(row).iter().zip(latest).zip(&stream.kinds);
            let pick = |((&old, &new), &kind)| if kind == Kind::Indicator { old } else { new };
            let prediction = model.predict(&values.map(pick).collect::<Vec<f64>>()).unwrap();
            assert!(prediction.abs() < 10.0 * largest, "{prediction:e} at {row}: {context}");
        }
    }
}

#[test]
fn every_path_gives_the_batch_fit() {
    seeds(20).for_each(|seed| check(seed, FullOptions::default()));
}

#[test]
fn every_path_gives_the_batch_fit_under_forgetting() {
    for seed in seeds(30) {
        let half_life = [8.0, 20.0, 60.0][seed as usize % 3];
        check(seed, FullOptions { forgetting: f64::exp2(-1.0 / half_life), ..Default::default() });
    }
}

#[test]
fn every_path_gives_the_batch_fit_of_a_window() {
    for seed in seeds(10) {
        let window = Some([100, 257, 500][seed as usize % 3]);
        check(seed, FullOptions { window, ..Default::default() });
    }
}

#[test]
fn a_level_that_goes_quiet_keeps_its_mean_and_then_gets_that_of_the_others() {
    const LEVELS: usize = 60;
    let one_hot = |level: usize| std::array::from_fn::<_, LEVELS, _>(|j| f64::from(j == level));
    let forgetting = f64::exp2(-1.0 / 20.0);
    for seed in seeds(3) {
        let draws = normals(3 * 16_000, seed);
        // A ratio of normals has a tail of 1 / k².
        let levels: Vec<usize> =
            draws.chunks(3).map(|z| (z[0] / z[1]).abs() as usize % LEVELS).collect();
        let table = table(levels.iter().zip(draws.chunks(3)).map(|(&k, z)| (one_hot(k), z[2])));
        let (kinds, signal) = (vec![Kind::Indicator; LEVELS], Vec::new());
        let stream = Untidy { weights: vec![1.0; table.rows()], table, kinds, signal };
        let mut totals = [[0.0; 2]; LEVELS];
        let weighted = stream.table.y.iter().zip(stream.final_weights(forgetting, None));
        for (&level, (y, weight)) in levels.iter().zip(weighted) {
            totals[level] = [totals[level][0] + weight * y, totals[level][1] + weight];
        }
        let mean = totals.iter().map(|it| it[0]).sum::<f64>() * (1.0 - forgetting);
        let models = by_every_path(&stream, &FullOptions { forgetting, ..Default::default() });
        for (level, [sum, weight]) in totals.into_iter().enumerate() {
            let by_rows = models[0].1.predict(&one_hot(level)).unwrap();
            for (path, model) in &models {
                let found = model.predict(&one_hot(level)).unwrap();
                let is_right = match weight {
                    1e-8.. => (found - sum / weight).abs() < 1e-6,
                    _ => (found - sum / weight).abs() < 1e-4 || (found - mean).abs() < 0.5,
                };
                assert!(
                    is_right,
                    "seed {seed}, {path}, level {level} of weight {weight:e}: {found}"
                );
                assert_close(&[found], &[by_rows], 1e-4);
            }
        }
    }
}

#[test]
fn r2_is_about_the_mean_if_the_columns_hold_a_constant() {
    let row = |i: u32| (f64::from(i % 7), 100.0 + 0.1 * f64::from(i % 7) + f64::from(i).sin());
    let options = FullOptions { fit_intercept: false, ..Default::default() };
    for count in [35, 3500] {
        let rows = || (1..=count).map(row);
        let plain = table(rows().map(|(a, y)| ([a], y)));
        let expected = fit(&plain).statistics(0.95).unwrap().remove(0);
        let ones = table(rows().map(|(a, y)| ([1.0, a], y)));
        let shares = table(rows().map(|(a, y)| ([a, 6.0 - a], y)));
        for (data, way) in [ones, shares].iter().flat_map(|data| WAYS.map(|way| (data, way))) {
            let figures = |s: &ksgd::Statistics| {
                [s.r2, s.adjusted_r2, s.f_statistic, s.f_p_value].map(Option::unwrap)
            };
            let found = way.fit(data, options.clone()).statistics(0.95).unwrap().remove(0);
            assert_close(&figures(&found), &figures(&expected), 1e-9);
            assert!(count > 35 || (found.r2.unwrap() - 0.044015).abs() < 1e-6);
        }
        let about_zero = Way::Blocks.fit(&plain, options.clone()).statistics(0.95).unwrap();
        assert!(about_zero[0].table(|_| "a").to_string().contains("R² (uncentred)"));
    }
}
