//! Standard errors, intervals and the table. The figures are from NumPy and SciPy.

use ksgd_testdata::{line, normals, plane};

use super::*;

#[test]
fn weighted_statistics_match_the_textbook_formulas() {
    let mut data = plane(30);
    for ((y, x), i) in data.y.iter_mut().zip(data.x.chunks(2)).zip(1..) {
        *y = 1.0 + 0.02 * x[0] - 0.03 * x[1] + 0.1 * f64::from(i).sin();
    }
    let weights: Vec<f64> = (1..=30).map(|i| f64::from(1 + i % 3)).collect();
    #[rustfmt::skip]
    let cases = [
        (true, [-0.0317519643183, 0.0107972062571, 0.00664039895201, -0.0501427209821, 0.110624225419,
            0.379290002777, 0.333311484464, 8.24928720401, 0.0015995506373, 0.0498808383924,
            1.28113428492, 0.0387207588726]),
        (false, [0.186018780234, 0.0358506231858, 1.6556827426e-05, 0.12503217612, 0.565270737988,
            0.851883189661, 0.841303417494, 80.5199938341, 2.44602513054e-12, 0.197623282098,
            2.92898939491, 0.0253678414421]),
    ];
    for (fit_intercept, expected) in cases {
        let mut model =
            FullKsgd::new(2, FullOptions { fit_intercept, ..Default::default() }).unwrap();
        model.learn_batch(batch(&data).weighted(&weights)).unwrap();
        let s = &model.statistics(0.9).unwrap()[0];
        let (term, new) =
            (s.terms[1], model.predict_intervals((&[9.0, 2.0]).into(), 0.9).unwrap()[0]);
        #[rustfmt::skip]
        let found = [
            Some(term.estimate), term.std_error, term.p_value, term.interval.map(|ends| ends[0]),
            s.residual_sd, s.r2, s.adjusted_r2, s.f_statistic, s.f_p_value, Some(new.mean_sd),
            Some(new.high), s.intercept.unwrap_or(s.terms[0]).std_error,
        ];
        let ratios: Vec<f64> = found.iter().zip(expected).map(|(a, b)| a.unwrap() / b).collect();
        assert_close(&ratios, &[1.0; 12], 1e-9);
    }
}

#[test]
fn the_noise_the_mean_and_a_new_row_have_their_own_spreads() {
    let model = fit(&table([([], 0.0), ([], 10.0), ([], 20.0)]));
    let statistics = &model.statistics(0.95).unwrap()[0];
    let new = model.predict_intervals((&[0.0; 0]).into(), 0.95).unwrap()[0];
    let found =
        [statistics.residual_sd.unwrap(), statistics.intercept.unwrap().std_error.unwrap(), new.sd];
    assert_close(&found, &[10.0, 5.7735, 11.547], 1e-5);
    assert!(model.statistics(95.0).is_err());
}

#[test]
fn intervals_and_p_values_stay_right_up_to_a_billion_rows() {
    #[rustfmt::skip]
    let critical = [
        (0, 4.302652729749462), (7, 1.9646263676375346), (8, 1.9622878939521027),
        (17, 1.9599685093158707), (18, 1.9599662469210797), (28, 1.9599639867494036),
    ];
    for (doublings, t) in critical {
        // The slope that puts the t statistic at its critical value.
        let slope = t / f64::from((4 << doublings) - 2).sqrt();
        let corners = [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)];
        let mut model = fit(&table(corners.map(|(x, noise)| ([x], slope * x + noise))));
        (0..doublings).for_each(|_| model.merge(&model.clone()).unwrap());
        let statistics = &model.statistics(0.95).unwrap()[0];
        let term = statistics.terms[0];
        let found = [
            term.p_value.unwrap(),
            statistics.f_p_value.unwrap(),
            term.interval.unwrap()[1] / slope,
        ];
        assert_close(&found, &[0.05, 0.05, 2.0], 1e-9);
    }
}

#[test]
fn leaving_out_a_reference_level_gives_contrasts_and_the_same_intervals() {
    let noise = normals(2 * 600, 1);
    let levels = |row: usize| [0, 1, 2].map(|level| f64::from(row % 3 == level));
    let y = |row: usize| noise[2 * row] + (row % 3) as f64 + noise[2 * row + 1];
    let all = table(
        (0..600)
            .map(|row| (levels(row), noise[2 * row], y(row)))
            .map(|([a, b, c], x, y)| ([a, b, c, x], y)),
    );
    let contrasts =
        table((0..600).map(|row| ([all.row(row)[1], all.row(row)[2], all.row(row)[3]], y(row))));
    let (model, expected) = (fit(&all), fit(&contrasts));
    assert_eq!(model.statistics(0.95).unwrap()[0].intercept.unwrap().std_error, None);

    let found = &model.statistics_without(&[0], 0.95).unwrap()[0];
    assert_eq!(found.terms.iter().map(|term| term.column).collect::<Vec<_>>(), [1, 2, 3].map(Some));
    let ts = |s: &ksgd::Statistics| -> Vec<f64> {
        s.intercept.iter().chain(&s.terms).map(|term| term.t.unwrap()).collect()
    };
    assert_close(&ts(found), &ts(&expected.statistics(0.95).unwrap()[0]), 1e-11);

    let highs = |model: &FullKsgd, data| -> Vec<f64> {
        model
            .predict_intervals(rows(data), 0.95)
            .unwrap()
            .iter()
            .map(|interval| interval.high)
            .collect()
    };
    assert_close(&highs(&model, &all), &highs(&expected, &contrasts), 1e-11);
    let of_no_level = model.predict_intervals((&[0.0; 4]).into(), 0.95).unwrap()[0];
    assert!(of_no_level.prediction.is_finite() && of_no_level.sd == f64::INFINITY);
}

#[test]
fn the_condition_estimate_is_near_the_true_one() {
    let noise = normals(3 * 500, 2);
    let data = table(noise.chunks(3).map(|z| ([z[0], 1e6 * (z[0] + 1e-4 * z[1]), z[2]], z[1])));
    let found = fit(&data).statistics(0.95).unwrap()[0].condition;
    assert_close(&[found], &[Reference::of(&data).condition], 0.05);
}

#[test]
fn an_exact_fit_has_errors_of_zero() {
    let statistics = &fit(&line()).statistics(0.95).unwrap()[0];
    assert_eq!((statistics.terms[0].std_error, statistics.r2), (Some(0.0), Some(1.0)));
}

#[test]
fn a_slope_that_is_only_rounding_has_no_p_value() {
    let noise = normals(2000, 1);
    let exact = table(noise.chunks(2).map(|x| ([x[0], x[1]], 3.0 * x[0])));
    let terms = fit(&exact).statistics(0.95).unwrap().remove(0).terms;
    assert_eq!([terms[0].p_value, terms[1].p_value], [Some(0.0), None]);
}

#[test]
fn the_table_names_and_aligns_its_terms() {
    let data = table(
        [(1.0, 3.1), (2.0, 4.9), (3.0, 7.0), (4.0, 9.1), (5.0, 10.9)].map(|(x, y)| ([x, 1.0], y)),
    );
    let text = fit(&data).statistics(0.95).unwrap()[0]
        .table(|column| ["dose", "site"][column])
        .to_string();
    let expected = "             estimate  std error      t        p      2.5%    97.5%
(intercept)   1.06000     0.1149  9.226  0.00269  0.694365  1.42564
dose          1.98000    0.03464  57.16  1.18e-5   1.86976  2.09024
site                0  (constant)

Rows 5, rank 1 of 2, condition 1.00
Residual sd 0.109545 on 3 degrees of freedom
R² 0.999083, adjusted 0.998777
F(1, 3) 3267.0, p 1.18e-5
Log likelihood 5.239493, AIC -6.478986, BIC -7.260110
Standard errors: classical
Constant, so left out of the fit: site";
    assert_eq!(text, expected, "\n{text}");
}
