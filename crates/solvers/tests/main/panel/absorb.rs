//! Fixed effects, and the factor that `auto` absorbs.

use ksgd::{Method, Status};

use super::*;

fn slopes(table: &Statistics) -> Vec<f64> {
    table.terms.iter().map(|term| term.estimate).collect()
}

fn errors(table: &Statistics) -> Vec<f64> {
    table.terms.iter().map(|term| term.std_error.unwrap()).collect()
}

#[track_caller]
fn assert_predictions(found: &[f64], expected: &[f64], tolerance: f64) {
    let gap = found.iter().zip(expected).fold(0.0, |gap, (a, b)| (a - b).abs().max(gap));
    assert!(gap <= tolerance && found.iter().all(|x| x.is_finite()), "{gap:e}");
}

#[test]
fn any_factors_give_the_fit_with_indicators() {
    for seed in seeds(6) {
        let panel = Panel::random(seed);
        for factors in [&[0][..], &[1, 0], &[0, 1, 2], &[3, 2, 0, 1]] {
            let (all, rest) = (Reference::new(&panel, factors), panel.without_singletons(factors));
            let (reference, weights) =
                (Reference::new(&rest, factors), rest.numbers.iter().map(|row| row[3]));
            let (rows, [a, b, _]) = (rest.rows() as f64, reference.of_kind("classical"));
            let [total, within] = [&[][..], factors].map(|factors| {
                let blank = rest.numbers.iter().map(|&[.., y, w]| [0.0, 0.0, y, w]).collect();
                Reference::new(&Panel { numbers: blank, ..rest.clone() }, factors).residual_squares
            });
            let likelihood = weights.map(f64::ln).sum::<f64>() / 2.0
                - rows / 2.0
                    * (1.0 + (std::f64::consts::TAU * reference.residual_squares / rows).ln());
            for model in [panel.fit(&formula(factors)), panel.fit_in_shards(&formula(factors))] {
                let table = table(&model);
                let counts = [table.rows, table.singletons, table.residual_df.unwrap()]
                    .map(|count| count as f64);
                assert_eq!(
                    counts,
                    [rows, panel.rows() as f64 - rows, reference.residual_df()],
                    "{seed} {factors:?}"
                );
                assert_ratios(
                    &[slopes(&table), errors(&table)].concat(),
                    &[reference.slopes, [a.sqrt(), b.sqrt()]].concat(),
                    1e-9,
                );
                assert_ratios(
                    &[table.r2, table.within_r2, table.log_likelihood, table.aic]
                        .map(Option::unwrap),
                    &[
                        1.0 - all.residual_squares / total,
                        1.0 - all.residual_squares / within,
                        likelihood,
                        2.0 * (reference.rank as f64 - likelihood),
                    ],
                    1e-9,
                );
                assert_predictions(&panel.predict(&model), &all.fitted, 1e-8);
            }
        }
    }
}

#[test]
fn a_column_that_the_effects_explain_is_named_and_changes_nothing() {
    for (factor, factors) in [(0, &[0][..]), (0, &[0, 1]), (1, &[0, 1])] {
        let mut panel = Panel::random(1);
        for (row, &code) in panel.numbers.iter_mut().zip(&panel.codes[factor]) {
            // Equal within a level, but for rounding.
            row[1] = (0.1 * f64::from(code) + row[0]) - row[0];
        }
        let (model, alone) =
            (panel.fit(&formula(factors)), panel.fit(&formula(factors).replace("a + b", "a")));
        let (found, expected) = (table(&model), table(&alone));
        assert_eq!((found.terms[1].status, found.terms[1].estimate), (Status::Absorbed, 0.0));
        assert_eq!(found.residual_df, expected.residual_df);
        assert_ratios(&[found.terms[0].t.unwrap()], &[expected.terms[0].t.unwrap()], 1e-9);
        assert!(
            model.summary().unwrap().to_string().contains("effects, so left out of the fit: b")
        );
    }
}

/// Firms in a ring, each joined to the next by one worker. There are too many for Cholesky.
#[test]
fn a_large_and_weakly_connected_panel_gets_its_slopes_and_degrees_of_freedom() {
    const FIRMS: u32 = 3200;
    let draws = normals(3 * 6 * FIRMS as usize, 2);
    let panel = Panel::of(draws.chunks(3).zip(0..).map(|(z, row): (_, u32)| {
        let (worker, home) = (row / 3, row / 6);
        // The second half of the firms has no worker in common with the first.
        let firm = home + u32::from(row % 6 == 5 && home + 1 != FIRMS / 2 && home + 1 != FIRMS);
        let effects = f64::from(worker).sin() + f64::from(firm) / 100.0;
        let (a, b) = (z[0] + effects, z[1] - f64::from(firm).cos());
        ([a, b, 2.0 * a - b + effects, 1.0], [worker, firm, 0, 0])
    }));
    let model = panel.fit(&formula(&[0, 1]));
    let table = table(&model);
    assert_ratios(&slopes(&table), &[2.0, -1.0], 1e-9);
    assert_eq!(table.residual_df, Some(u64::from(6 * FIRMS - (3 * FIRMS - 2) - 2)));
    assert_predictions(
        &panel.predict(&model),
        &panel.numbers.iter().map(|row| row[2]).collect::<Vec<_>>(),
        1e-7,
    );
}

/// A third factor of one level changes nothing, but has the equations solved by Cholesky at once.
#[test]
fn conjugate_gradients_agree_with_cholesky_and_give_way_to_it_on_a_chain() {
    let draws = normals(4 * 3000, 7);
    for is_chain in [false, true] {
        let panel = Panel::of(draws.chunks(4).zip(0..).map(|(z, row): (_, u32)| {
            let firm = if is_chain { (row + 2) / 6 } else { (z[3].abs() * 1e6) as u32 % 500 };
            let (a, b) = (z[0] + f64::from(firm).sin(), z[1] + f64::from(row / 3).cos());
            ([a, b, a - b + z[2], 1.0], [row / 3, firm, 0, 0])
        }));
        let [found, expected] =
            [&[0, 1][..], &[0, 1, 2]].map(|x| panel.fit(&format!("{}; se=hc3", formula(x))));
        assert_predictions(&panel.predict(&found), &panel.predict(&expected), 1e-9);
        let (found, expected) = (table(&found), table(&expected));
        assert_eq!(found.residual_df, expected.residual_df);
        assert_ratios(&slopes(&found), &slopes(&expected), 1e-10);
        assert_ratios(&errors(&found), &errors(&expected), 1e-9);
    }
}

#[test]
fn a_new_level_is_the_average_one_and_the_intercept_is_optional() {
    let panel = Panel::random(4);
    let (model, mut new) = (panel.fit(&formula(&[0, 1])), panel.clone());
    new.codes.iter_mut().for_each(|codes| codes.fill(999));
    let mean = |values: Vec<f64>| [values.iter().sum::<f64>() / values.len() as f64];
    assert_ratios(&mean(new.predict(&model)), &mean(panel.predict(&model)), 1e-12);

    let without = panel.fit(&format!("{}; fit_intercept=false", formula(&[0, 1])));
    assert!(without.coefficients().intercepts[0].abs() < 1e-9);
    assert_predictions(&panel.predict(&without), &panel.predict(&model), 1e-9);
}

/// Customers in order, with a row number and `each` rows apiece.
fn customers(count: u32, each: u32, effect: f64, seed: u64) -> Panel {
    let (effects, draws) = (normals(count as usize, 0), normals((2 * count * each) as usize, seed));
    Panel::of(draws.chunks(2).zip(0..).map(|(z, row): (_, u32)| {
        let y = effect * (effects[(row / each) as usize] + z[0]) + z[1];
        ([z[0], row.into(), y, 1.0], [row / each, row % 3, 0, 0])
    }))
}

fn r2(model: &Regression, panel: &Panel) -> f64 {
    let mut score = ksgd::Score::default();
    panel
        .numbers
        .iter()
        .zip(panel.predict(model))
        .for_each(|(row, found)| score.add(row[2], found, 1.0).unwrap());
    score.r2().unwrap()
}

#[test]
fn auto_stays_exact_with_thousands_of_customers_in_order() {
    let model = customers(8000, 10, 1.0, 1).fit("formula=y ~ a + b + firm");
    let summary = model.summary().unwrap();
    assert!(summary.exact && summary.method == Method::Full && summary.columns == ["a", "b"]);
    assert!(summary.to_string().contains("firm (8000 levels)"), "{summary}");
    assert!((r2(&model, &customers(8000, 10, 1.0, 2)) - 0.63).abs() < 0.02);
}

#[test]
fn auto_gives_the_fit_of_full_whenever_it_starts_to_absorb() {
    let mut panel = customers(560, 4, 1.0, 3);
    panel.numbers.iter_mut().zip(normals(2240, 4)).for_each(|(row, z)| row[3] = z.exp());
    for alpha in ["", "; alpha=2"] {
        let text = format!("formula=y ~ a + b + firm + year{alpha}");
        let full = panel.fit(&format!("{text}; method=full"));
        let (mut streamed, mut running) = (Panel::model(&text), vec![0.0; 140]);
        for first in (0..2240).step_by(140) {
            let is_predicted = first > 2000 && alpha.is_empty();
            let before = is_predicted.then(|| panel.select([first - 1]).predict(&streamed));
            if let Some(before) = before {
                panel
                    .teach(&mut streamed.clone(), first - 1..first + 139, Some(&mut running))
                    .unwrap();
                assert_predictions(&running[..1], &before, 1e-8);
            }
            panel.teach(&mut streamed, first..first + 140, None).unwrap();
        }
        for model in [panel.fit(&text), panel.fit_in_shards(&text), streamed] {
            let (found, expected) = (table(&model), table(&full));
            assert_eq!((found.absorbed.len(), found.residual_df), (1, expected.residual_df));
            assert_predictions(&panel.predict(&model), &panel.predict(&full), 1e-8);
            assert_ratios(&[found.r2.unwrap()], &[expected.r2.unwrap()], 1e-10);
            if alpha.is_empty() {
                let figures = |table: &Statistics| {
                    [table.terms[0].t, table.terms.last().unwrap().t, table.aic].map(Option::unwrap)
                };
                assert_ratios(&figures(&found), &figures(&expected), 1e-8);
            }
        }
    }
}

#[test]
fn auto_keeps_its_effects_when_a_second_large_factor_turns_it_wide() {
    let (early, mut late) =
        (customers(4200, 8, 1.0, 1), customers(4200, 1, 1.0, 2).select(0..1200));
    late.codes[1] = (0..1200).map(|row| row / 2).collect();
    let (mut model, test) = (early.fit("formula=y ~ a + firm + year"), customers(4200, 2, 1.0, 3));
    let before = r2(&model, &test);
    assert!(model.summary().unwrap().exact && before > 0.6);

    late.teach(&mut model, 0..late.rows(), None).unwrap();
    assert_eq!((model.method(), model.rows()), (Method::Reduced, 8 * 4200 + 1200));
    assert!(!model.summary().unwrap().exact);
    // Without the effects it would be 1/3.
    assert!(r2(&reloaded(&model), &test) > before - 0.02);
}

#[test]
fn auto_shrinks_effects_that_are_only_noise() {
    let (train, test) = (customers(3000, 2, 0.0, 5), customers(3000, 2, 0.0, 6));
    let model = train.fit("formula=y ~ a + firm");
    assert!(r2(&model, &test) > -0.02 && table(&model).alpha > 0.0);
    assert!(model.summary().unwrap().to_string().contains("alpha=0"));
    assert!(r2(&train.fit("formula=y ~ a + firm; alpha=0"), &test) < -0.4);
}

#[test]
fn options_that_absorbing_cannot_honour_are_refused() {
    for other in ["half_life=10", "window=10", "alpha=1", "method=sgd", "family=poisson"] {
        assert!(Regression::new(options(&format!("absorb=firm; {other}"))).is_err(), "{other}");
    }
}
