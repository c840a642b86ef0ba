//! Options, help, exit statuses and plots.

use ksgd::{Method, Options};

use crate::{Dir, LINE, fit, number, plane};

#[test]
fn the_json_of_a_fit_has_its_documented_fields() {
    let fit = fit(LINE, "");
    assert_eq!(
        (&fit["method"], &fit["rows"], &fit["skipped"]),
        (&"full".into(), &5.into(), &0.into())
    );
    let found = [&fit["intercept"], &fit["coefficients"]["x"], &fit["r2"]].map(number);
    crate::assert_close(&found, &[1.0, 2.0, 1.0]);
    assert!(number(&fit["std_errors"]["x"]) < 1e-7);
}

#[test]
fn every_method_fits_saves_and_scores() {
    let dir = Dir::with(&[("data", &plane(1..=3000, 0.1))]);
    for method in Method::ALL {
        let fit = dir.json(&format!("fit data --method {method} -o model"));
        assert_eq!(fit["method"], method.name().replace("auto", "full"));
        assert_eq!(fit["rows"], 3000);
        assert!(number(&dir.json("score model data")["r2"]) > 0.9, "{method}");
    }
}

#[test]
fn every_option_of_the_library_is_in_the_help_and_the_manual() {
    let help = Dir::with(&[]).ok("fit --help");
    let manual = include_str!("../../../../docs/command-line.md");
    for option in Options::TABLE.iter().filter(|option| option.kind != ksgd::OptionKind::Span) {
        let flag = format!("--{}", option.name.replace("fit_", "no_").replace('_', "-"));
        assert!(help.contains(&flag), "{flag}");
        assert!(manual.contains(&flag), "{flag}");
    }
    assert!(help.contains("Examples:"));
}

#[test]
fn a_wrong_call_has_status_2_and_bad_data_has_1() {
    let dir = Dir::with(&[
        ("line.csv", LINE),
        ("empty", ""),
        ("header", "x,y\n"),
        ("words", "x,y\n1,a\n2,a\n"),
    ]);
    dir.ok("fit line.csv -o model");
    for (call, status, message) in [
        ("fit", 2, "required"),
        ("fit line.csv --target z", 2, "no column \"z\"; its columns are \"x\", \"y\""),
        ("fit line.csv --ignore x,z", 2, "--ignore: line.csv has no column \"z\""),
        ("fit line.csv --method newton", 2, "possible values"),
        ("fit line.csv --half-life -1", 2, "--half-life: must be positive"),
        ("fit line.csv --method sgd --window 5", 2, "--window"),
        ("fit line.csv --checkpoint-every 5", 2, "--output"),
        ("fit line.csv --resume model --alpha 3", 2, "--alpha differs"),
        ("fit line.csv --resume model --ignore x", 2, "in the model, \"x\" is numeric"),
        ("fit line.csv -o ./line.csv", 2, "would replace another file"),
        ("fit line.csv --predictions line.csv", 2, "would replace another file"),
        ("predict model line.csv --interval 95", 2, "between 0 and 1"),
        ("fit absent.csv", 1, "cannot read absent.csv"),
        ("fit line.csv -o absent/model", 1, "cannot write absent/model"),
        ("fit empty", 1, "no rows"),
        ("fit header", 1, "no rows"),
        ("fit words --family poisson", 1, "the target \"y\" is text"),
        ("summary line.csv", 1, "line.csv"),
    ] {
        dir.fails(call, status, message);
    }
    assert_eq!(dir.text("line.csv"), LINE);
    assert_eq!(dir.json("fit empty header line.csv header")["rows"], 5);
    assert_eq!(dir.ok("predict model header"), "prediction\n");
}

#[test]
fn the_result_does_not_depend_on_the_threads() {
    let dir = Dir::with(&[("data", &plane(1..=100_000, 0.1))]);
    assert_eq!(dir.json("fit data --threads 1"), dir.json("fit data --threads 4"));
}

#[test]
fn the_stop_rule_ends_the_fit_early() {
    let dir = Dir::with(&[("data", &plane(1..=300_000, 0.1))]);
    let (_, notes) = dir.run("fit data --stop-trace 1e-4 -o model", 0);
    let rows = number(&dir.json("summary model")["rows"]);
    assert!(rows < 10_000.0 && notes.contains(&format!("met after {rows} rows")), "{notes}");
}

#[test]
fn later_passes_count_no_row_twice() {
    let fit = fit(&(plane(1..=50, 0.1) + "1,,2\n"), "--method reduced --passes 3");
    assert_eq!((&fit["rows"], &fit["skipped"]), (&50.into(), &1.into()));
}

#[test]
fn the_learning_curve_keeps_a_name_as_text() {
    let dir = Dir::with(&[("data", &plane(1..=500, 0.1).replacen(",y", ",<b>&", 1))]);
    dir.ok("fit data --plot curve.svg");
    let svg = dir.text("curve.svg");
    assert!(svg.contains("predicting &lt;b&gt;&amp;") && !svg.contains("<b>"));
}

#[test]
fn a_comparison_reports_each_methods_own_running_error_and_survives_divergence() {
    let data = plane(1..=500, 0.1);
    let dir = Dir::with(&[("data", &data)]);
    let methods = "full,reduced:memory=2,sgd:eta=50:rescale=false";
    let results = dir.json(&format!("compare data --methods {methods} --plot both.svg"));
    dir.ok("fit data --method reduced --memory 2 --predictions before");
    let targets =
        data.lines().skip(1).map(|x| x.rsplit(',').next().unwrap().parse::<f64>().unwrap());
    let before = crate::first_fields(&dir.text("before"));
    let mse = targets.zip(before).map(|(y, before)| (y - before).powi(2) / 500.0).sum();
    crate::assert_close(&[number(&results[1]["mse"])], &[mse]);
    assert_eq!((&results[0]["rows"], &results[2]["diverged"]), (&500.into(), &true.into()));
    let svg = dir.text("both.svg");
    assert!(svg.contains("by rows") && svg.contains("by time") && svg.contains("reduced:memory=2"));
}

#[test]
fn a_saved_model_refuses_one_column_for_two_labels() {
    let dir = Dir::with(&[("data", &plane(1..=30, 0.1))]);
    dir.ok("fit data --target b,y -o two");
    dir.ok("fit data -o one");
    for call in [
        "fit data --target y,y",
        "score two data --target y,y",
        "fit data --resume two --target y,y",
        "fit data --resume one --target y --weight y",
    ] {
        dir.fails(call, 2, "twice");
    }
    dir.fails("score one data --weight a,b", 2, "give one column");
}

#[test]
fn too_fine_a_resolution_is_refused_with_the_limit() {
    Dir::with(&[("data", LINE)]).fails("fit data --haar 16", 2, "--haar: must be at most 15");
}

#[test]
fn a_target_with_a_very_long_name_is_scored() {
    let name = "y".repeat(70_000);
    let dir = Dir::with(&[("data", &LINE.replace('y', &name))]);
    dir.ok("fit data -o model");
    assert!(dir.ok("score model data").contains(&name));
}
