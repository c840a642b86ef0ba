use ksgd::{Alpha, Batch, Error, SparseRows};
use ksgd_testdata::{
    SparseTable, Untidy, assert_close, gaussian, load, normals, seeds, shared_dir,
};

use super::*;
use crate::tables::fit_of;

/// The first five of the columns make the target.
fn few_matter(rows: usize, columns: usize, seed: u64) -> Table {
    let mut table = gaussian(rows, columns, 0.0, seed).0;
    let signal = |row: &[f64]| {
        3.0 + row.iter().zip([3.0, -2.0, 1.5, 1.0, -1.0]).map(|(x, b)| x * b).sum::<f64>()
    };
    table.y =
        table.x.chunks(columns).zip(normals(rows, !seed)).map(|(x, e)| signal(x) + e).collect();
    table
}

/// Checks the optimality conditions on the rows themselves, to a share of each gradient's scale.
#[track_caller]
fn assert_optimal(
    model: &Regression,
    table: &Table,
    weights: &[f64],
    exempt: &[usize],
    tolerance: f64,
) {
    let (found, slopes) = (statistics(model), model.coefficients().slopes);
    let (predictions, total) =
        (model.predict_batch(rows(table)).unwrap(), weights.iter().sum::<f64>());
    let mean = |of: &dyn Fn(usize) -> f64| {
        (0..table.rows()).map(|i| weights[i] / total * of(i)).sum::<f64>()
    };
    let (residual, mean_y) = (|i: usize| table.y[i] - predictions[i], mean(&|i| table.y[i]));
    let spread_y = mean(&|i| (table.y[i] - mean_y).powi(2)).sqrt();
    assert!(mean(&residual).abs() <= tolerance * spread_y);
    for (j, &slope) in
        slopes.iter().enumerate().filter(|(j, _)| found.terms[*j].status != ksgd::Status::Constant)
    {
        let shifted = |i: usize| table.row(i)[j] - table.row(0)[j];
        let centre = mean(&shifted);
        let spread = mean(&|i| (shifted(i) - centre).powi(2)).sqrt();
        let scale = if exempt.contains(&j) {
            0.0
        } else if found.standardize {
            spread
        } else {
            1.0
        };
        let (l1, l2) =
            (found.alpha * found.l1_ratio.unwrap(), found.alpha * (1.0 - found.l1_ratio.unwrap()));
        let gradient = mean(&|i| (shifted(i) - centre) * residual(i)) - l2 * scale * scale * slope;
        let excess = if slope == 0.0 {
            gradient.abs() - l1 * scale
        } else {
            (gradient - l1 * scale * slope.signum()).abs()
        };
        assert!(excess <= tolerance * spread * spread_y, "column {j} is off by {excess}");
    }
}

#[test]
fn alpha_has_the_scale_of_scikit_learn() {
    let x = vec![1.0, 1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0];
    let square =
        Table { columns: 2, y: x.chunks(2).map(|x| 10.0 + 3.0 * x[0] + 0.5 * x[1]).collect(), x };
    for (options, expected) in [
        ("alpha=1 l1_ratio=1", [10.0, 2.0, 0.0]),
        ("alpha=1 l1_ratio=0.5", [10.0, 5.0 / 3.0, 0.0]),
        ("alpha=1 l1_ratio=0", [10.0, 1.5, 0.25]),
        ("alpha=1", [10.0, 2.4, 0.4]),
        ("alpha=0 l1_ratio=1", [10.0, 3.0, 0.5]),
    ] {
        assert_close(&fit_of(&fit(&square, options)), &expected, 1e-12);
    }
}

#[test]
fn nearly_equal_columns_do_not_stall_it() {
    let row = |i: f64| [i.sin(), i.sin() + 0.01 * (3.0 * i).cos()];
    let x: Vec<f64> = (1..=200).flat_map(|i| row(i.into())).collect();
    let table = Table { columns: 2, y: x.chunks(2).map(|x| 3.0 * x[0] - 2.0 * x[1]).collect(), x };
    assert_close(
        &fit(&table, "alpha=1e-6 l1_ratio=1").coefficients().slopes,
        &[2.96006, -1.96006],
        3e-6,
    );
}

#[test]
fn untidy_streams_meet_the_optimality_conditions() {
    for seed in seeds(12) {
        let (rows, columns) = [(300, 12), (25, 60), (70, 60)][seed as usize % 3];
        let Untidy { table, weights, .. } = Untidy::of_shape(rows, columns, seed);
        for options in [
            "l1_ratio=1",
            "l1_ratio=0.5",
            "l1_ratio=1 alpha=0.001 standardize=true",
            "l1_ratio=0 alpha=0.1",
        ] {
            eprintln!("seed {seed}, {options}");
            let mut model = model(&format!("{options} unpenalized=2")).unwrap();
            model.fit(batch(&table).weighted(&weights)).unwrap();
            assert_optimal(&model, &table, &weights, &[1], 1e-7);
        }
    }
}

#[test]
fn spectra_and_genes_meet_the_optimality_conditions() {
    let Some(dir) = shared_dir("the lasso's test on tecator and khan") else { return };
    for (name, least_r2) in [("tecator", 0.94), ("khan", 0.8)] {
        let table = load(&dir, name).unwrap();
        for options in
            ["l1_ratio=1", "l1_ratio=0.5", "l1_ratio=1 alpha=1e-3", "l1_ratio=1 alpha=1e-6"]
        {
            assert_optimal(&fit(&table, options), &table, &vec![1.0; table.rows()], &[], 1e-8);
        }
        let error = statistics(&fit(&table, "l1_ratio=1")).cv_error.unwrap();
        let variance =
            table.mse(&vec![table.y.iter().sum::<f64>() / table.rows() as f64; table.rows()]);
        assert!(1.0 - error / variance > least_r2, "{name}: {error} of {variance}");
    }
}

#[test]
fn the_errors_of_the_path_are_those_of_refitting_each_fold() {
    for table in [few_matter(203, 20, 1), few_matter(42, 90, 2)] {
        let model = fit(&table, "l1_ratio=0.8 standardize=false");
        let path = model.penalty_path(0, None).unwrap();
        assert!(path.points.len() >= 100 && path.points[0].degrees_of_freedom == 0.0);
        for point in path.points.iter().step_by(23) {
            let options = format!("l1_ratio=0.8 alpha={}", point.alpha);
            assert_close(&[point.cv_error.unwrap()], &[refitted_error(&table, 5, &options)], 1e-9);
            assert_close(&point.slopes, &fit(&table, &options).coefficients().slopes, 1e-9);
        }
        let best = path
            .points
            .iter()
            .min_by(|a, b| a.cv_error.unwrap().total_cmp(&b.cv_error.unwrap()))
            .unwrap();
        assert_eq!(path.alpha, Some(best.alpha));
        assert_close(&fit_of(&fit(&table, &printed_options(&model))), &fit_of(&model), 1e-9);

        let bound = best.cv_error.unwrap() + best.cv_std_error.unwrap();
        let simplest = path.points.iter().find(|point| point.cv_error.unwrap() <= bound).unwrap();
        assert!(simplest.alpha > best.alpha);
        assert_eq!(
            statistics(&fit(&table, "l1_ratio=0.8 standardize=false one_se=true")).alpha,
            simplest.alpha
        );
    }
}

#[test]
fn weights_are_repeated_rows_and_forgetting_is_weights() {
    for table in [few_matter(60, 8, 3), few_matter(20, 70, 4)] {
        let weights: Vec<f64> = (0..table.rows()).map(|row| (row % 3) as f64).collect();
        let repeated = table.select((0..table.rows()).flat_map(|row| vec![row; row % 3]));
        for options in [
            "l1_ratio=0.7 alpha=0.2",
            "l1_ratio=1 alpha=0.1 standardize=true",
            "alpha=2 standardize=true",
        ] {
            let mut weighted = model(options).unwrap();
            weighted.fit(batch(&table).weighted(&weights)).unwrap();
            assert_close(&fit_of(&weighted), &fit_of(&fit(&repeated, options)), 1e-9);
        }
        let faded: Vec<f64> =
            (0..table.rows() as i32).rev().map(|age| 0.97_f64.powi(age)).collect();
        assert_optimal(
            &fit(&table, "l1_ratio=1 alpha=0.1 forgetting=0.97"),
            &table,
            &faded,
            &[],
            1e-9,
        );
    }
}

#[test]
fn sparse_rows_merges_and_files_give_the_fit_of_all_the_rows() {
    for (table, intercept) in [
        (few_matter(700, 30, 5), true),
        (few_matter(45, 30, 6), true),
        (few_matter(24, 60, 7), false),
    ] {
        let options = format!("l1_ratio=0.9 unpenalized=x7 fit_intercept={intercept}");
        let shard = |rows: std::ops::Range<usize>, reversed: bool| {
            let (mut model, p) = (model(&options).unwrap(), table.columns as u32);
            let place = |j: u32| if reversed { p - 1 - j } else { j };
            model.add_columns((0..p).map(|j| format!("x{}", place(j)))).unwrap();
            let own = SparseTable::from_dense(&table.select(rows));
            let indices: Vec<u32> = own.indices.iter().map(|&j| place(j)).collect();
            let rows = SparseRows::new(&own.offsets, &indices, &own.values).unwrap();
            model
                .learn_into(Batch::new(rows, &own.y), reversed.then_some(&mut own.y.clone()))
                .unwrap();
            model
        };
        let (mut merged, other) = (shard(0..20, false), shard(20..table.rows(), true));
        #[cfg(feature = "save")]
        let other = <Regression as ksgd::Save>::from_bytes(&ksgd::Save::to_bytes(&other)).unwrap();
        merged.merge(&other).unwrap();
        let mut whole = shard(0..table.rows(), false);
        whole.set_penalty(Alpha::Fixed(statistics(&merged).alpha), Some(true)).unwrap();
        assert_close(&fit_of(&merged), &fit_of(&whole), 1e-9);
        assert!(merged.coefficients().slopes[7] != 0.0 && merged.rows() == table.rows() as u64);
    }
}

#[test]
fn a_row_is_predicted_before_it_is_learned_and_a_bad_one_is_refused() {
    let mut table = few_matter(300, 10, 8);
    table.x[10 * 280] = f64::INFINITY;
    let (mut model, mut predictions) = (model("l1_ratio=1").unwrap(), vec![0.0; 300]);
    let outcome = model.learn_into(batch(&table), Some(&mut predictions));
    assert!(matches!(outcome, Err(Error::Row { row: 280, .. })) && model.rows() == 280);
    assert_eq!(predictions[..2], [0.0, table.y[0]]);
    assert!((0.8..1.4).contains(&table.select(100..280).mse(&predictions[100..280])));
}

#[test]
fn what_it_cannot_honour_is_refused_by_name() {
    for (options, name) in [
        ("l1_ratio=1.5", "l1_ratio"),
        ("l1_ratio=1 method=sgd", "l1_ratio"),
        ("l1_ratio=1 window=50", "window"),
        ("l1_ratio=1 half_life=50", "alpha"),
        ("l1_ratio=1 alpha=1 one_se=true", "one_se"),
        ("unpenalized=a", "unpenalized"),
        ("standardize=true", "standardize"),
        ("alpha=auto standardize=false", "standardize"),
    ] {
        assert!(
            matches!(model(options), Err(Error::InvalidOption { name: found, .. }) if found == name),
            "{options}"
        );
    }
    let error =
        model("l1_ratio=1 unpenalized=age").unwrap().fit(batch(&few_matter(9, 5, 9))).unwrap_err();
    assert!(error.to_string().contains("no column \"age\""), "{error}");
}
