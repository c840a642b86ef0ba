//! The kinds of standard error, their covariance and their tests.

use super::*;

/// The variances of the slopes of `a` and `b`, and their covariance.
fn covariance(model: &Regression) -> [f64; 3] {
    let (covariance, terms) = (model.covariance(0).unwrap(), table(model).terms);
    let matrix = covariance.matrix.submatrix(1, 1, 2, 2);
    assert_ratios(
        &[0, 1].map(|j| terms[j].std_error.unwrap().powi(2)),
        &[matrix[(0, 0)], matrix[(1, 1)]],
        1e-12,
    );
    [matrix[(0, 0)], matrix[(1, 1)], matrix[(0, 1)]]
}

#[test]
fn every_kind_matches_its_formula_with_indicators() {
    for seed in seeds(4) {
        let panel = Panel::random(seed);
        for factors in [&[][..], &[0], &[0, 1, 2]] {
            let reference = Reference::new(&panel.without_singletons(factors), factors);
            for se in ["classical", "hc0", "hc1", "hc2", "hc3", "hac:3"] {
                let text = format!("{}; se={se}", formula(factors));
                for model in [panel.fit(&text), panel.fit_in_shards(&text)] {
                    assert_ratios(&covariance(&model), &reference.of_kind(se), 1e-8);
                    assert_eq!(table(&model).se.as_deref(), Some(se));
                }
            }
        }
    }
}

#[test]
fn clusters_follow_their_formula_and_a_nested_factor_counts_once() {
    // The factors, the columns to cluster by, and the factors that are nested in those.
    let cases: [[&[usize]; 3]; 6] = [
        [&[], &[0], &[]],
        [&[], &[0, 1], &[]],
        [&[1], &[0], &[]],
        [&[0, 3], &[3], &[0, 3]],
        [&[0, 1], &[3], &[0]],
        [&[0, 3, 1], &[3], &[0, 3]],
    ];
    for (seed, [factors, ways, nested]) in seeds(4).flat_map(|seed| cases.map(|case| (seed, case)))
    {
        let (panel, names) =
            (Panel::random(seed), ways.iter().map(|&way| TEXTS[way]).collect::<Vec<_>>());
        let rest = panel.without_singletons(factors);
        let reference = Reference::new(&rest, factors);
        let parameters = reference.rank - (Reference::new(&rest, nested).rank - 3);
        let ways: Vec<&[u32]> = ways.iter().map(|&way| &rest.codes[way][..]).collect();
        let (expected, clusters) = reference.clustered(&ways, parameters);
        let text = format!("{}; cluster={}", formula(factors), names.join(","));
        for model in [panel.fit(&text), panel.fit_in_shards(&text)] {
            assert_ratios(&covariance(&model), &expected, 1e-8);
            assert_eq!(table(&model).test_df, Some(clusters - 1.0));

            let ([a, b], [first, second, both]) = (reference.slopes, expected);
            if first * second < both * both {
                // Clustering two ways need not give a positive matrix.
                assert!(ways.len() == 2 && model.wald_test(0, &["a", "b"]).is_err());
                continue;
            }
            let wald = (a * a * second - 2.0 * a * b * both + b * b * first)
                / (first * second - both * both);
            let found = [
                model.wald_test(0, &["b", "a"]).unwrap().f_statistic,
                table(&model).f_statistic.unwrap(),
            ];
            assert_ratios(&found, &[wald / 2.0; 2], 1e-7);
        }
    }
}

fn small_panel() -> Panel {
    Panel::of((1..=24).map(|i: u32| {
        let (x, firm) = (f64::from(i % 7), (i - 1) / 3);
        (
            [x, f64::from(i == 1), 2.0 * x + f64::from(firm + i * i % 5), 1.0],
            [firm, 0, 0, (i - 1) / 6],
        )
    }))
}

#[test]
fn few_clusters_give_few_degrees_of_freedom() {
    let model = small_panel().fit("formula=y ~ a; cluster=state");
    let slope = table(&model).terms[0];
    assert_ratios(
        &[slope.estimate, slope.std_error.unwrap(), slope.p_value.unwrap()],
        &[1.861777, 0.341476, 0.012121],
        5e-5,
    );
    assert!(model.summary().unwrap().to_string().contains("clustered by state (4 clusters)"));

    let one = table(&small_panel().fit("formula=y ~ a; cluster=year"));
    assert!(
        one.terms[0].std_error.is_none() && one.to_string().contains("too few clusters"),
        "{one}"
    );
    assert!(
        small_panel().fit("formula=y ~ a + firm; cluster=state").wald_test(0, &["firm"]).is_err()
    );
}

#[test]
fn a_leverage_of_one_gives_no_nan() {
    for (se, expected) in [("hc1", 0.273087), ("hc3", 0.288308)] {
        let table = table(&small_panel().fit(&format!("formula=y ~ a + b; se={se}")));
        assert_ratios(&[table.terms[0].std_error.unwrap()], &[expected], 5e-6);
        assert!(table.terms[1].std_error.unwrap().is_finite());
    }
}

#[test]
fn the_test_of_a_text_column_is_the_f_test_of_leaving_it_out() {
    let panel = Panel::random(1);
    let [with, without] = [&[2][..], &[]].map(|factors| Reference::new(&panel, factors));
    let count = (with.rank - without.rank) as f64;
    let expected =
        (without.residual_squares / with.residual_squares - 1.0) * with.residual_df() / count;
    let model = panel.fit("formula=y ~ a + job + b");
    let test = model.wald_test(0, &["job"]).unwrap();
    assert_ratios(
        &[test.f_statistic, test.numerator_df as f64, test.denominator_df],
        &[expected, count, with.residual_df()],
        1e-9,
    );
    assert!(model.wald_test(0, &["height"]).unwrap_err().to_string().contains("height"));
}

#[test]
fn a_stream_is_refused_and_more_rows_leave_no_stale_errors() {
    let (panel, text) = (Panel::random(2), "formula=y ~ a + b; cluster=firm");
    let refusal = panel.teach(&mut Panel::model(text), 0..50, None).unwrap_err().to_string();
    assert!(refusal.contains("second pass"), "{refusal}");

    let [mut streamed, mut refitted, mut merged] = [(); 3].map(|()| panel.fit(text));
    panel.teach(&mut streamed, 0..1, None).unwrap();
    refitted.begin_fit();
    panel.teach(&mut refitted, 0..panel.rows(), None).unwrap();
    assert!(!refitted.end_pass().unwrap());
    merged.merge(&panel.fit(text)).unwrap();
    for model in [streamed, refitted, merged].iter().map(reloaded) {
        let table = table(&model);
        assert!(table.se.is_none() && table.f_statistic.is_none() && model.covariance(0).is_err());
        assert!(table.intercept.iter().chain(&table.terms).all(|term| term.std_error.is_none()));
        assert!(
            model.rows() > panel.rows() as u64
                && table.to_string().contains("fit all the rows again")
        );
    }
    for other in ["alpha=1", "half_life=10", "window=10", "method=sketch", "se=hc3"] {
        assert!(Regression::new(options(&format!("cluster=firm; {other}"))).is_err(), "{other}");
    }
}

/// 400 intervals cover 95% of the time to within 3.3 points, which is three standard deviations.
#[test]
fn intervals_cover_as_they_claim_where_classical_ones_do_not() {
    for (robust, is_clustered) in [("se=hc3", false), ("cluster=firm", true)] {
        let mut covered = [0, 0];
        for seed in 0..400 {
            let (z, shared) = (normals(2 * 300, seed), normals(2 * 60, seed + 1000));
            let panel = Panel::of(z.chunks(2).zip(0..).map(|(z, row): (_, usize)| {
                let (a, noise) = match is_clustered {
                    true => (z[0] + shared[row / 5], z[1] + 2.0 * shared[60 + row / 5]),
                    false => (z[0], z[1] * z[0]),
                };
                ([a, 0.0, a + noise, 1.0], [row as u32 / 5, 0, 0, 0])
            }));
            for (count, kind) in covered.iter_mut().zip([robust, "se=classical"]) {
                let [low, high] =
                    table(&panel.fit(&format!("formula=y ~ a; {kind}"))).terms[0].interval.unwrap();
                *count += u32::from(low < 1.0 && 1.0 < high);
            }
        }
        assert!(
            (367..=393).contains(&covered[0]) && covered[1] < 340,
            "{robust}: {covered:?} of 400"
        );
    }
}
