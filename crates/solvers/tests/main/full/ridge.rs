//! Penalties.

use ksgd::Alpha;
use ksgd_testdata::gaussian;

use super::*;

fn with(alpha: Alpha) -> FullOptions {
    FullOptions { alpha, ..Default::default() }
}

fn in_mixed_units(rows: usize, columns: usize) -> Table {
    let mut data = gaussian(rows, columns, 3.0, 1).0;
    data.x
        .iter_mut()
        .enumerate()
        .for_each(|(index, x)| *x = (*x + 2.0) * (1 + index % columns) as f64);
    data
}

#[test]
fn a_fixed_penalty_is_ridge_with_a_free_intercept_and_no_standard_errors() {
    for (n, way) in [(8, Way::Blocks), (700, Way::Blocks), (700, Way::Rows)] {
        let data = in_mixed_units(n, 12);
        let mut model = way.fit(&data, with(Alpha::Fixed(50.0)));
        let expected = Reference::new(&data, &vec![1.0; n], Penalty::Raw(50.0));
        assert_close(&line_of(&model), &expected.line, 1e-11);

        let statistics = &model.statistics(0.95).unwrap()[0];
        let mean = data.y.iter().sum::<f64>() / n as f64;
        let r2 =
            1.0 - data.mse(&model.predict_batch(rows(&data)).unwrap()) / data.mse(&vec![mean; n]);
        assert_close(&[statistics.r2.unwrap(), statistics.alpha], &[r2, 50.0], 1e-12);
        assert!(statistics.terms.iter().all(|term| term.std_error.is_none()));
        assert!(model.predict_intervals(rows(&data), 0.95).is_err());
        assert_close(
            &[model.learn(&[1.0; 12], 0.0).unwrap()],
            &[expected.predict(&[1.0; 12])],
            1e-11,
        );
    }
}

#[test]
fn the_path_holds_the_ridge_fits_and_their_scores() {
    for (n, p) in [(60, 25), (20, 25)] {
        let data = in_mixed_units(n, p);
        let solve =
            |data: &Table, alpha| Reference::new(data, &vec![1.0; n], Penalty::Standardised(alpha));
        for point in fit(&data).ridge_path(0, Some(&[0.1, 30.0])).unwrap() {
            let expected = solve(&data, point.alpha);
            assert_close(&[vec![point.intercept], point.slopes].concat(), &expected.line, 1e-10);
            let influence = |row: usize| {
                let unit =
                    Table { y: (0..n).map(|i| f64::from(i == row)).collect(), ..data.clone() };
                let fit = solve(&unit, point.alpha);
                (0..n).map(|other| fit.predict(data.row(other))).collect()
            };
            let hat: Vec<Vec<f64>> = (0..n).map(influence).collect();
            let trace: f64 = (0..n).map(|row| hat[row][row]).sum();
            let fitted: Vec<f64> = (0..n).map(|row| expected.predict(data.row(row))).collect();
            let gcv = data.mse(&fitted) / (1.0 - trace / n as f64).powi(2);
            assert_close(&[point.degrees_of_freedom + 1.0, point.gcv], &[trace, gcv], 1e-9);

            // One minus the hat matrix is the inverse of the targets' covariance, but for the mean.
            let precision = Mat::from_fn(n, n, |i, j| f64::from(i == j) - hat[j][i]);
            let y = Col::from_fn(n, |i| data.y[i]);
            let values = precision.self_adjoint_eigenvalues(ksgd::faer::Side::Lower).unwrap();
            let deviance = (n - 1) as f64 * (y.transpose() * &precision * &y).ln()
                - values[1..].iter().map(|value| value.ln()).sum::<f64>();
            assert_close(&[point.deviance], &[deviance], 1e-9);
        }
    }
}

#[test]
fn auto_takes_the_best_point_of_the_path_and_beats_least_squares_on_few_rows() {
    let all = in_mixed_units(2050, 40);
    let (train, test) = (all.select(0..50), all.select(50..2050));
    let model = Way::Rows.fit(&train, with(Alpha::Auto));
    let path = model.ridge_path(0, None).unwrap();
    let best = path.iter().min_by(|a, b| a.gcv.total_cmp(&b.gcv)).unwrap();
    assert_eq!(model.alphas(), [best.alpha]);
    assert_close(&model.coefficients().slopes, &best.slopes, 1e-14);
    let mse = |model: &FullKsgd| test.mse(&model.predict_batch(rows(&test)).unwrap());
    assert!(mse(&model) < 0.8 * mse(&fit(&train)), "{} and {}", mse(&model), mse(&fit(&train)));
}

#[test]
fn auto_takes_the_likeliest_penalty_where_cross_validation_collapses() {
    let mut guarded = 0;
    for seed in 0..40 {
        // With fewer rows than columns, cross-validation often prefers to interpolate.
        let model = Way::Blocks.fit(&gaussian(12, 14, 3.0, seed).0, with(Alpha::Auto));
        let path = model.ridge_path(0, None).unwrap();
        let likeliest = path.iter().min_by(|a, b| a.deviance.total_cmp(&b.deviance)).unwrap();
        let validated = path.iter().min_by(|a, b| a.gcv.total_cmp(&b.gcv)).unwrap();
        if validated.alpha > 0.099 * likeliest.alpha {
            assert_eq!(model.alphas(), [validated.alpha]);
        } else {
            assert_eq!(model.alphas(), [likeliest.alpha]);
            guarded += 1;
        }
    }
    assert!((1..40).contains(&guarded), "{guarded}");
}

#[test]
fn a_penalty_pulls_towards_the_starting_slopes() {
    let mut model =
        FullKsgd::new(1, FullOptions { fit_intercept: false, ..with(Alpha::Fixed(3.0)) }).unwrap();
    model.start_from(&[4.0]).unwrap();
    assert_eq!(model.learn(&[1.0], 0.0), Ok(4.0));
    assert_close(&line_of(&model), &[0.0, 3.0], 1e-15);
}
