//! What every gradient method promises, and what is particular to some.

use ksgd::faer::{Mat, MatRef};
use ksgd::{
    AdaFull, AdaGrad, AdaLr, Batch, Error, Fault, LowRankOptions, Method, Olbfgs, Options,
    Precision, QuasiNewtonOptions, RadaGrad, RadaVr, Regression, Rows, Schedule, Sgd, Solver,
    SparseAdaGrad, SparseRows, SparseSgd, Sqn, StepOptions,
};
use ksgd_testdata::{Table, gaussian, load, noisy_plane, normals, plane, shared_dir};

use crate::tables::batch;

const METHODS: [Method; 8] = [
    Method::Sgd,
    Method::AdaGrad,
    Method::AdaFull,
    Method::AdaLr,
    Method::RadaGrad,
    Method::RadaVr,
    Method::Sqn,
    Method::Olbfgs,
];

/// The methods whose cost is linear in the columns, then the others if `p` is small.
fn solvers_with(p: usize, step: StepOptions) -> Vec<Box<dyn Solver>> {
    let low_rank = LowRankOptions { step, memory: 3, ..Default::default() };
    let quasi_newton = QuasiNewtonOptions { step, ..Default::default() };
    let mut solvers: Vec<Box<dyn Solver>> = vec![
        Box::new(Sgd::new(p, step).unwrap()),
        Box::new(Sgd::new(p, StepOptions { average_after: Some(100), ..step }).unwrap()),
        Box::new(AdaGrad::new(p, step).unwrap()),
        Box::new(Sqn::new(p, quasi_newton).unwrap()),
        Box::new(Olbfgs::new(p, quasi_newton).unwrap()),
    ];
    if step.precision == Precision::F64 {
        solvers.push(Box::new(SparseSgd::new(p, step).unwrap()));
        solvers.push(Box::new(SparseAdaGrad::new(p, step).unwrap()));
        solvers.push(Box::new(RadaGrad::new(p, low_rank).unwrap()));
        if p <= 20 {
            solvers.push(Box::new(AdaFull::new(p, step).unwrap()));
            solvers.push(Box::new(AdaLr::new(p, low_rank).unwrap()));
            solvers.push(Box::new(RadaVr::new(p, low_rank).unwrap()));
        }
    }
    solvers
}

fn solvers(p: usize) -> Vec<Box<dyn Solver>> {
    let single = StepOptions { precision: Precision::F32, ..Default::default() };
    [StepOptions::default(), single].into_iter().flat_map(|step| solvers_with(p, step)).collect()
}

/// The share of the targets' variance that the fit leaves.
fn unexplained(solver: &dyn Solver, table: &Table) -> f64 {
    let mean = table.y.iter().sum::<f64>() / table.rows() as f64;
    table.mse(&solver.predict_batch(batch(table).rows).unwrap())
        / table.mse(&vec![mean; table.rows()])
}

fn predictions(solver: &mut dyn Solver, batch: Batch<'_>) -> Vec<f64> {
    let mut predictions = vec![0.0; batch.rows.len()];
    solver.learn_into(batch, Some(&mut predictions)).unwrap();
    predictions
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, solver: &dyn Solver) {
    println!("{}", solver.method());
    ksgd_testdata::assert_within(found, expected, |expected| tolerance * (1.0 + expected.abs()));
}

#[test]
fn defaults_learn_at_any_width_and_correlation() {
    for (p, correlation) in [(1, 0.0), (20, 0.0), (20, 0.9), (300, 0.0), (300, 0.9_f64)] {
        let (mut table, slopes) = gaussian(2000, p, 0.0, 1);
        for ((x, y), common) in table.x.chunks_mut(p).zip(&mut table.y).zip(normals(2000, 2)) {
            x.iter_mut()
                .for_each(|x| *x = *x * (1.0 - correlation).sqrt() + common * correlation.sqrt());
            *y = 5.0 + x.iter().zip(&slopes).map(|(x, slope)| x * slope).sum::<f64>();
        }
        let most = if p == 300 { 0.7 } else { 0.2 };
        for mut solver in solvers(p) {
            solver.learn_batch(batch(&table)).unwrap();
            let left = unexplained(&*solver, &table);
            assert!(left < most, "p = {p}, correlation {correlation}: {left} for {solver:?}");
        }
    }
}

#[test]
fn defaults_do_not_depend_on_the_units_of_columns_target_or_weights() {
    let table = noisy_plane(700);
    let mut scaled = table.clone();
    scaled.x.iter_mut().zip([1e-12, 1e9].iter().cycle()).for_each(|(x, unit)| *x *= unit);
    scaled.y.iter_mut().for_each(|y| *y *= 1e7);
    let both = || solvers_with(2, StepOptions::default());
    for (mut solver, mut other) in both().into_iter().zip(both()) {
        let expected = predictions(&mut *solver, batch(&table));
        let found = predictions(&mut *other, batch(&scaled).weighted(&[1e4; 700]));
        assert_close(&found.iter().map(|y| y / 1e7).collect::<Vec<_>>(), &expected, 1e-6, &*solver);
    }
}

#[test]
fn default_steps_beat_the_mean_on_rows_in_time_order() {
    let Some(dir) = shared_dir("the test on five years of air pollution") else { return };
    let table = load(&dir, "beijing_pm25").unwrap();
    for method in [Method::Sgd, Method::AdaGrad, Method::Sqn, Method::Olbfgs] {
        let mut model = Regression::new(Options::of(method)).unwrap();
        model.learn_batch(batch(&table)).unwrap();
        let left = unexplained(&model, &table);
        assert!(left < 1.0, "{left} for {method}, where least squares leaves 0.74");
    }
}

#[test]
fn a_timestamp_gets_its_slope() {
    let x: Vec<f64> = (1..=3000).map(|i| 1.7e12 + f64::from(i)).collect();
    let table = Table { columns: 1, y: x.iter().map(|x| 5.0 + 0.25 * (x - 1.7e12)).collect(), x };
    for method in METHODS {
        let mut model = Regression::new(Options { method, ..Options::default() }).unwrap();
        model.learn_batch(batch(&table)).unwrap();
        assert_close(&model.coefficients().slopes, &[0.25], 1e-3, &model);
    }
}

#[test]
fn a_column_that_wakes_late_does_no_harm_and_a_constant_one_keeps_slope_zero() {
    let mut table = Table { columns: 3, ..Table::default() };
    for (i, noise) in normals(3000, 3).into_iter().enumerate() {
        let (a, b) = ((i % 7) as f64, if i < 500 { 1e-9 * noise } else { noise });
        table.x.extend([a, b, 0.0]);
        table.y.push(1.0 + 2.0 * a - 3.0 * b + 0.1 * (i as f64).sin());
    }
    for mut solver in solvers(3) {
        solver.learn_batch(batch(&table)).unwrap();
        assert!(unexplained(&*solver, &table) < 0.02, "{solver:?}");
        assert_eq!(solver.coefficients().slopes[2], 0.0);
    }
}

#[test]
fn a_column_that_varies_only_by_rounding_gets_no_slope_until_it_really_varies() {
    let mut table = Table { columns: 3, ..Table::default() };
    for (i, noise) in normals(4000, 3).into_iter().enumerate() {
        let c = if i < 1000 { [0.3, 0.1 + 0.2][i % 2] } else { 0.3 + noise };
        let (a, b) = ((i % 7) as f64, (i % 5) as f64);
        table.x.extend([a, b, c]);
        table.y.push(1.0 + 2.0 * a - 3.0 * b + 4.0 * (c - 0.3) + 0.1 * (i as f64).sin());
    }
    for mut solver in solvers(3) {
        solver.learn_batch(batch(&table).slice(0..1000)).unwrap();
        let rows = Rows::dense(&[4.0, 1.0, 0.31], 3).unwrap();
        assert_close(&solver.predict_batch(rows).unwrap(), &[6.0], 0.1, &*solver);
        solver.learn_batch(batch(&table).slice(1000..4000)).unwrap();
        assert!(unexplained(&*solver, &table) < 0.02, "{solver:?}");
    }
}

#[test]
fn a_wild_early_row_that_lies_on_the_line_does_no_lasting_harm() {
    let (mut table, slopes) = gaussian(6000, 8, 0.5, 12);
    let clean = table.select(10..6000);
    for row in [0, 1, 5] {
        table.y[row] += slopes[0] * (1e4 - table.x[8 * row]);
        let usual = std::mem::replace(&mut table.x[8 * row], 1e4);
        for mut solver in solvers(8) {
            solver.learn_batch(batch(&table)).unwrap();
            let left = unexplained(&*solver, &clean);
            assert!(left < 0.2, "{left} after row {row}, for {solver:?}");
        }
        table.x[8 * row] = usual;
        table.y[row] -= slopes[0] * (1e4 - usual);
    }
}

#[cfg(feature = "save")]
#[test]
fn a_resumed_adagrad_still_knows_a_wild_target() {
    fn check<S: Solver + ksgd::Save>(mut solver: S) {
        let (mut table, slopes) = gaussian(6000, 8, 0.5, 12);
        let clean = table.select(1000..6000);
        table.y[200] += slopes[0] * (1e6 - std::mem::replace(&mut table.x[8 * 200], 1e6));
        solver.learn_batch(batch(&table).slice(0..200)).unwrap();
        let mut resumed = S::from_bytes(&solver.to_bytes()).unwrap();
        let [whole, found] = [&mut solver, &mut resumed].map(|solver| {
            solver.learn_batch(batch(&table).slice(200..6000)).unwrap();
            unexplained(solver, &clean)
        });
        assert!(found < whole + 0.005, "{found} for {whole}");
    }
    check(AdaGrad::new(8, StepOptions::default()).unwrap());
    check(SparseAdaGrad::new(8, StepOptions::default()).unwrap());
}

#[test]
fn batch_cuts_and_layout_change_no_bit() {
    let table = gaussian(650, 11, 0.5, 4).0;
    let by_columns = Mat::from_fn(650, 11, |i, j| table.row(i)[j]);
    for (mut whole, mut cut) in solvers(11).into_iter().zip(solvers(11)) {
        let expected = predictions(&mut *whole, batch(&table));
        let parts = [0..1, 1..2, 2..9, 9..9, 9..340, 340..650];
        let part =
            |rows| predictions(&mut *cut, Batch::new(by_columns.as_ref(), &table.y).slice(rows));
        assert_eq!(parts.map(part).concat(), expected, "{whole:?}");
        assert_eq!(cut.coefficients(), whole.coefficients());
    }
}

#[test]
fn rejected_and_weightless_rows_change_nothing() {
    let table = noisy_plane(90);
    let bad = [
        ([f64::NAN, 1.0], 1.0),
        ([1.0, f64::INFINITY], 1.0),
        ([1e200, 1.0], 1.0),
        ([1.0, 1.0], f64::NAN),
    ];
    for step in [StepOptions::default(), StepOptions::plain()] {
        for (mut clean, mut tried) in solvers_with(2, step).into_iter().zip(solvers_with(2, step)) {
            clean.learn_batch(batch(&table)).unwrap();
            for row in 0..table.rows() {
                let (x, y) = bad[row % bad.len()];
                let (x, y) =
                    ([[9.0, 9.0].as_slice(), table.row(row), &x].concat(), [1e6, table.y[row], y]);
                let rows = MatRef::from_row_major_slice(&x, 3, 2);
                let error = tried.learn_batch(Batch::new(rows, &y).weighted(&[0.0, 1.0, 1.0]));
                assert!(
                    matches!(error, Err(Error::Row { row: 2, fault, .. }) if fault != Fault::Diverged)
                );
            }
            assert_eq!(
                (tried.rows(), tried.coefficients()),
                (90, clean.coefficients()),
                "{clean:?}"
            );
        }
    }
}

#[test]
fn a_batch_that_fails_far_in_keeps_the_rows_before() {
    for (x, y) in [(f64::NAN, 1.0), (1e200, 1.0), (1.0, f64::INFINITY)] {
        let mut table = noisy_plane(200);
        (table.x[300], table.y[150]) = (x, y);
        for (mut clean, mut tried) in solvers(2).into_iter().zip(solvers(2)) {
            clean.learn_batch(batch(&table).slice(0..150)).unwrap();
            assert!(matches!(tried.learn_batch(batch(&table)), Err(Error::Row { row: 150, .. })));
            let [found, expected] = [&mut tried, &mut clean]
                .map(|solver| predictions(&mut **solver, batch(&table).slice(151..200)));
            assert_eq!(found, expected, "{clean:?}");
        }
    }
}

#[test]
fn a_huge_step_is_an_error_and_leaves_finite_slopes() {
    let table = gaussian(2000, 5, 0.1, 5).0;
    for eta in [1e6, 1e13, 1e200] {
        for precision in [Precision::F64, Precision::F32] {
            let step = StepOptions { eta: Some(eta), precision, ..Default::default() };
            for mut solver in solvers_with(5, step) {
                let error = solver.learn_batch(batch(&table));
                assert!(
                    matches!(error, Err(Error::Row { fault: Fault::Diverged, .. })),
                    "{solver:?}"
                );
                assert!(
                    solver.coefficients().slopes.iter().all(|slope| slope.is_finite()),
                    "{solver:?}"
                );
            }
        }
    }
}

#[test]
fn divergence_within_a_few_rows_is_an_error() {
    let mut sgd = Sgd::new(2, StepOptions { eta: Some(100.0), ..Default::default() }).unwrap();
    let error = sgd.learn_batch(batch(&plane(8)));
    assert!(matches!(error, Err(Error::Row { fault: Fault::Diverged, .. })));
}

#[test]
fn extreme_scales_give_an_error_or_a_finite_fit() {
    let exponents = normals(400, 6);
    for (seed, exponents) in exponents.chunks(10).enumerate() {
        let mut table = gaussian(80, 4, 1.0, seed as u64).0;
        let unit =
            |i: usize| 10_f64.powf((exponents[i] * [5.0, 70.0][seed % 2]).clamp(-300.0, 300.0));
        table.x.iter_mut().enumerate().for_each(|(i, x)| *x *= unit(i % 4 + i / 160 * 4));
        table.y.iter_mut().enumerate().for_each(|(i, y)| *y *= unit(8 + i / 40));
        for mut solver in solvers(4).into_iter().chain(solvers_with(4, StepOptions::plain())) {
            (0..80).for_each(|row| drop(solver.learn_batch(batch(&table).slice(row..row + 1))));
            let fit = solver.coefficients();
            assert!(
                fit.slopes.iter().chain(&fit.intercepts).all(|x| x.is_finite()),
                "{seed}: {solver:?}"
            );
        }
    }
}

#[test]
fn a_right_start_is_kept_and_reset_forgets_it() {
    let table = plane(200);
    for (mut solver, mut fresh) in solvers(2).into_iter().zip(solvers(2)) {
        solver.start_from(&[2.0, -3.0]).unwrap();
        assert_eq!(solver.coefficients().slopes, [2.0, -3.0]);
        let mut through_zero = table.clone();
        through_zero.x[..2].fill(0.0);
        through_zero.y[0] = 1.0;
        solver.learn_batch(batch(&through_zero)).unwrap();
        assert!(unexplained(&*solver, &table) < 0.02, "{solver:?}");
        solver.reset();
        assert_eq!(
            predictions(&mut *solver, batch(&table)),
            predictions(&mut *fresh, batch(&table))
        );
    }
}

#[test]
fn new_columns_act_as_if_they_had_been_zero() {
    let late = gaussian(1500, 13, 0.1, 7).0;
    let early = gaussian(30, 2, 0.1, 8).0;
    let padded: Vec<f64> = early.x.chunks(2).flat_map(|x| [x, &[0.0; 11]].concat()).collect();
    let of = |p| solvers_with(p, StepOptions::default());
    for (mut grown, mut wide) in of(2).into_iter().zip(of(13)) {
        grown.learn_batch(batch(&early)).unwrap();
        assert!(grown.grow(1).is_err());
        grown.grow(13).unwrap();
        wide.learn_batch(Batch::new(Rows::dense(&padded, 13).unwrap(), &early.y)).unwrap();
        let [found, expected] =
            [&mut grown, &mut wide].map(|solver| predictions(&mut **solver, batch(&late)));
        assert!(unexplained(&*grown, &late) < 0.1, "{grown:?}");
        // A projection depends on the width.
        if !matches!(grown.method(), Method::AdaLr | Method::RadaGrad | Method::RadaVr) {
            assert_close(&found, &expected, 1e-8, &*grown);
        }
    }
}

#[test]
fn without_columns_the_fit_is_the_mean() {
    for mut solver in solvers(0) {
        let rows = MatRef::<f64>::from_row_major_slice(&[], 100, 0);
        solver.learn_batch(Batch::new(rows, &[3.0; 100])).unwrap();
        assert_eq!(solver.coefficients().intercepts, [3.0]);
    }
}

#[test]
fn rows_allocate_nothing() {
    let table = gaussian(700, 20, 0.1, 9).0;
    for mut solver in solvers(20) {
        solver.learn_batch(batch(&table).slice(0..3)).unwrap();
        let counted = allocation_counter::measure(|| solver.learn_batch(batch(&table)).unwrap());
        assert_eq!(counted.count_total, 0, "{solver:?}");
    }
}

#[cfg(feature = "save")]
#[test]
fn a_model_resumed_in_any_pass_has_the_loss_of_an_unbroken_run() {
    use ksgd::Save;

    let table = gaussian(560, 12, 0.5, 10).0;
    for method in METHODS {
        let mut whole =
            Regression::new(Options { method, passes: Some(4), ..Options::default() }).unwrap();
        let mut resumed = whole.clone();
        whole.fit(batch(&table)).unwrap();
        for _ in 0..4 {
            for rows in [0..1, 1..2, 2..451, 451..560] {
                resumed.learn_batch(batch(&table).slice(rows)).unwrap();
                resumed = Regression::from_bytes(&resumed.to_bytes()).unwrap();
            }
            resumed.end_pass().unwrap();
        }
        let [ours, theirs] = [&resumed, &whole].map(|model| unexplained(model, &table));
        assert!((ours / theirs - 1.0).abs() < 0.02, "{method}: {ours} against {theirs}");
    }
}

#[test]
fn unreasonable_sizes_and_options_are_refused() {
    let (step, low_rank) = (StepOptions::default(), LowRankOptions::default());
    assert!(matches!(AdaFull::new(1_000_000, step), Err(Error::TooLarge(_))));
    assert!(matches!(AdaLr::new(1_000_000, low_rank), Err(Error::TooLarge(_))));
    assert!(matches!(AdaFull::new(3, step).unwrap().grow(2000), Err(Error::TooLarge(_))));
    assert!(matches!(Sqn::new(1 << 30, Default::default()), Err(Error::TooLarge(_))));
    for (method, name, value) in [
        (Method::Sgd, "eta", "0"),
        (Method::Sgd, "decay", "2"),
        (Method::Sgd, "decay_delay", "-1"),
        (Method::AdaGrad, "decay_delay", "10"),
        (Method::RadaGrad, "memory", "0"),
        (Method::AdaLr, "correction", "-1"),
        (Method::RadaVr, "passes", "3"),
        (Method::Olbfgs, "batch_size", "0"),
    ] {
        let mut options = Options { method, ..Options::default() };
        let error = options.set(name, value).and_then(|()| Regression::new(options)).unwrap_err();
        assert!(
            matches!(error, Error::InvalidOption { name: named, .. } if named == name),
            "{error}"
        );
    }
}

#[test]
fn sgd_with_steps_of_one_over_k_on_a_constant_is_the_running_mean() {
    let schedule = Some(Schedule { power: 1.0, delay: 1.0 });
    let mut sgd =
        Sgd::new(1, StepOptions { eta: Some(1.0), schedule, ..StepOptions::plain() }).unwrap();
    let found = predictions(
        &mut sgd,
        Batch::new(Rows::dense(&[1.0; 4], 1).unwrap(), &[2.0, 4.0, 9.0, 0.0]),
    );
    assert_close(&found, &[0.0, 2.0, 3.0, 5.0], 1e-15, &sgd);
}

#[test]
fn rada_vr_never_raises_the_loss_on_sorted_rows_and_refuses_other_rows() {
    let mut table = gaussian(900, 15, 0.5, 11).0;
    for (i, (x, y)) in table.x.chunks_mut(15).zip(&mut table.y).enumerate() {
        x[0] = f64::from(i < 100);
        *y += 20.0 * x[0];
    }
    let mut model = RadaVr::new(15, LowRankOptions { memory: 2, ..Default::default() }).unwrap();
    let mut losses = Vec::new();
    for _ in 0..30 {
        model.next_pass().unwrap();
        model.learn_batch(batch(&table)).unwrap();
        losses.push(unexplained(&model, &table));
    }
    assert!(
        losses.is_sorted_by(|a, b| *b <= a * (1.0 + 1e-12)) && losses[29] < losses[0],
        "{losses:?}"
    );
    assert!(matches!(model.learn(table.row(0), 1.0), Err(Error::Unsupported { .. })));
    (0..2).for_each(|_| model.next_pass().unwrap());
    model.learn_batch(batch(&table).slice(0..10)).unwrap();
    assert!(matches!(model.next_pass(), Err(Error::Length { expected: 900, found: 10, .. })));
}

#[test]
fn sparse_indices_may_be_unsorted_repeated_and_among_ten_million() {
    fn fit(solver: &mut dyn Solver, indices: &[u32], values: &[f64]) -> Vec<f64> {
        let row = SparseRows::one(indices, values).unwrap();
        let error = solver.learn_batch(Batch::new(row, &[1.0]));
        assert!(matches!(error, Err(Error::Row { fault: Fault::ColumnOutOfRange(5), .. })));
        solver.grow(10_000_000).unwrap();
        let other = SparseRows::one(&[3], &[1.0]).unwrap();
        let rounds = (0..2000).flat_map(|_| [(row, 7.0), (other, -1.0)]);
        rounds.flat_map(|(row, y)| predictions(solver, Batch::new(row, &[y]))).collect()
    }
    let step = StepOptions::default();
    let makers: [&dyn Fn() -> Box<dyn Solver>; 2] =
        [&|| Box::new(SparseSgd::new(5, step).unwrap()), &|| {
            Box::new(SparseAdaGrad::new(5, step).unwrap())
        }];
    for make in makers {
        let tidy = fit(&mut *make(), &[3, 9_999_999], &[3.0, 2.0]);
        assert_eq!(fit(&mut *make(), &[3, 9_999_999, 3], &[1.0, 2.0, 2.0]), tidy);
        assert_close(&tidy[3998..], &[7.0, -1.0], 1e-2, &*make());
    }
}
