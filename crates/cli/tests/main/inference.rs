//! Standard errors and fixed effects. The figures on real data are those of fixest 0.14.2.

use super::*;

fn real(test: &str, name: &str, arguments: &[&str]) -> Option<Value> {
    let path = ksgd_testdata::shared_dir(test)?.join(format!("{name}.csv.gz"));
    let output = Dir::with(&[]).command("fit --json").arg(path).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).ok()
}

#[test]
fn clustered_errors_equal_those_of_fixest() {
    let flights = "arr_delay ~ dep_delay + air_time + distance | tailnum + dest + day_of_year";
    let wages = "ln_wage ~ ttl_exp + tenure + not_smsa + south | idcode + year";
    for (name, formula, cluster, first, expected) in [
        (
            "flights",
            flights,
            "tailnum",
            "dep_delay",
            [327_177.0, 3868.0, 0.9944969173, 0.0008842871617],
        ),
        ("nlswork", wages, "idcode", "ttl_exp", [27_473.0, 4141.0, 0.03224470236, 0.002430108397]),
        ("petersen", "y ~ x", "firm", "x", [5000.0, 499.0, 1.034833439, 0.05059572588]),
        ("petersen", "y ~ x", "firm,year", "x", [5000.0, 9.0, 1.034833439, 0.05529739064]),
    ] {
        let Some(fit) =
            real("clustered errors", name, &["--formula", formula, "--cluster", cluster])
        else {
            return;
        };
        let rows = number(&fit["rows"]) - number(&fit["singletons"]);
        let found = [
            rows,
            number(&fit["test_df"]),
            number(&fit["coefficients"][first]),
            number(&fit["std_errors"][first]),
        ];
        // fixest iterates to a tolerance, which leaves its errors about eight digits.
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-8),
            "{name}: {found:?}"
        );
        assert_eq!(fit["se"], format!("cluster:{cluster}"));
    }
}

#[test]
fn thousands_of_people_as_text_give_the_fixed_effects_fit() {
    let fit = |formula| real("people as text", "nlswork", &["--formula", formula]);
    let Some(text) = fit("ln_wage ~ ttl_exp + tenure + not_smsa + south + C(idcode)") else {
        return;
    };
    let absorbed = fit("ln_wage ~ ttl_exp + tenure + not_smsa + south | idcode").unwrap();
    assert_eq!(
        (&text["exact"], text["coefficients"].as_object().unwrap().len()),
        (&Value::Bool(true), 4)
    );
    for figure in ["coefficients", "std_errors"] {
        let ratio = number(&text[figure]["not_smsa"]) / number(&absorbed[figure]["not_smsa"]);
        assert!((ratio - 1.0).abs() < 1e-10, "{figure}: {ratio}");
    }
}

fn panel() -> String {
    table("x,firm,state,y", 1..=24, |i| {
        let firm = ((i - 1.0) / 3.0).floor();
        [i % 7.0, firm, (firm / 2.0).floor(), 2.0 * (i % 7.0) + firm + i * i % 5.0]
    })
}

#[test]
fn a_pipe_gets_the_errors_of_a_file_and_a_saved_model_keeps_them() {
    let dir = Dir::with(&[("panel", &panel())]);
    let piped =
        dir.shell("cat panel | ksgd fit - --formula 'y ~ x' --cluster state --json -o model");
    let piped: Value = serde_json::from_slice(&piped.stdout).unwrap();
    for fit in
        [piped, dir.json("fit panel --formula y~x --cluster state"), dir.json("summary model")]
    {
        assert!((number(&fit["std_errors"]["x"]) - 0.341476).abs() < 1e-6, "{fit}");
    }
    assert!(
        dir.ok("summary model").contains("clustered by state (4 clusters), with t on 3 degrees")
    );
    dir.write("more", "x,firm,state,y\n1,9,4,7\n");
    assert_eq!(dir.json("fit more --resume model")["std_errors"]["x"], Value::Null);
}

#[test]
fn tests_the_covariance_and_the_effects_are_printed_when_asked_for() {
    let dir = Dir::with(&[("panel", &panel())]);
    let fit = dir.json("fit panel --formula y~x|firm -o model --test x --covariance --effects");
    let (t, error) = (number(&fit["t_values"]["x"]), number(&fit["std_errors"]["x"]));
    assert!((number(&fit["tests"]["x"]["f_statistic"]) / (t * t) - 1.0).abs() < 1e-12);
    assert!((number(&fit["covariance"][1][1]) / (error * error) - 1.0).abs() < 1e-12);
    let effects: Vec<f64> = fit["effects"].as_object().unwrap().values().map(number).collect();
    let first = number(&fit["intercept"]) + number(&fit["coefficients"]["x"]) + effects[0];
    assert!(effects.len() == 8 && (dir.predictions("predict model panel")[0] - first).abs() < 1e-9);

    let text = dir.ok("summary model --test x --covariance --effects");
    for part in
        ["Absorbed: firm (8 levels)", "Wald test of x: F(1, 15)", "\ncovariance ", "\nfirm=7 "]
    {
        assert!(text.contains(part), "{part}\n{text}");
    }
    assert!(
        dir.ok("fit panel --formula y~x+C(firm) --test C(firm)").contains("of C(firm): F(7, 15)")
    );
}
