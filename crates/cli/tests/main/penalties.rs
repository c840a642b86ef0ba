//! The default's guard, the lasso and their paths.

use crate::{Dir, assert_close, number, plane, terms};

/// 70 rows of 60 columns, of which the first alone matters.
fn crowded() -> String {
    let (table, noise) = (ksgd_testdata::gaussian(70, 60, 0.0, 1).0, ksgd_testdata::normals(70, 2));
    let header = (0..60).map(|j| format!("x{j},")).collect::<String>() + "y\n";
    let line = |(x, noise): (&[f64], f64)| {
        x.iter().map(|x| format!("{x},")).collect::<String>() + &format!("{}\n", x[0] + noise)
    };
    header + &table.x.chunks(60).zip(noise).map(line).collect::<String>()
}

#[test]
fn the_default_says_when_it_leaves_least_squares_and_the_way_back_needs_no_refit() {
    let dir = Dir::with(&[("data", &crowded())]);
    let (_, notes) = dir.run("fit data -o model", 0);
    assert!(notes.contains("least squares overfits") && notes.contains("alpha=0"), "{notes}");
    let guarded = dir.json("summary model");
    assert!(number(&guarded["least_squares_error"]) > number(&guarded["cv_error"]));
    let again = dir.json(&format!("fit data --alpha {} --standardize true", guarded["alpha"]));
    assert_close(&terms(&again), &terms(&guarded));

    let (plain, shown) = (dir.json("fit data --alpha 0"), dir.json("summary model --alpha 0"));
    assert_close(&terms(&shown), &terms(&plain));
    assert_close(&[number(&shown["std_errors"]["x0"])], &[number(&plain["std_errors"]["x0"])]);
}

#[test]
fn the_lasso_spares_the_named_columns_and_its_path_holds_the_fit() {
    let dir = Dir::with(&[("data", &crowded())]);
    let fit = dir.json("fit data --l1-ratio 1 --unpenalized x5,x6 --one-se true -o model");
    let kept = fit["coefficients"].as_object().unwrap().iter().filter(|(_, slope)| **slope != 0.0);
    let kept: serde_json::Map<_, _> =
        kept.map(|(name, slope)| (name.clone(), slope.clone())).collect();
    assert!(kept.len() < 10 && ["x0", "x5", "x6"].iter().all(|name| kept.contains_key(*name)));

    let path = dir.json("path model --plot path.svg");
    let own = path["points"]
        .as_array()
        .unwrap()
        .iter()
        .find(|point| point["alpha"] == fit["alpha"])
        .unwrap();
    assert_close(&terms(own)[1..], &kept.values().map(number).collect::<Vec<_>>());
    assert!(dir.text("path.svg").contains("one standard error above"));
    assert_eq!(dir.ok("path model").matches("(the model's)").count(), 1);
    dir.fails("fit data --l1-ratio 1 --unpenalized age", 2, "no column \"age\"");
}

#[test]
fn any_exact_model_has_a_ridge_path() {
    let dir = Dir::with(&[("data", &plane(1..=35, 0.1))]);
    dir.ok("fit data -o model");
    let point = &dir.json("path model --alphas 7")["points"][0];
    assert_close(&terms(point), &terms(&dir.json("fit data --alpha 7 --standardize true")));
    dir.ok("fit data --method sgd -o model");
    dir.fails("path model", 1, "path of penalties");
}

#[test]
fn the_figure_of_a_path_does_not_depend_on_the_units_of_a_column() {
    for penalty in ["--l1-ratio 1", "--alpha auto"] {
        let [plain, wide] = [1.0, 1024.0].map(|unit| {
            let row = |i: f64| [unit * (i % 7.0), i % 5.0, 2.0 * (i % 7.0) - i % 5.0 + i.sin()];
            let dir = Dir::with(&[("data", &crate::table("a,b,y", 1..=200, row))]);
            dir.ok(&format!("fit data {penalty} -o model"));
            dir.ok("path model --plot -")
        });
        assert!(plain.contains("Slopes for y") && plain == wide, "{penalty}");
    }
}
