//! Text columns, missing values, several targets and wavelets.

use crate::{Dir, assert_close, assert_within, first_fields, fit, number, table, terms};

/// Group means 2, 12 and 7, with a pooled variance of 3 on 4 degrees of freedom.
const GROUPS: &str = "g,y\nc,6\nB,10\na,1\nc,8\na,3\nB,14\nB,12\n";

#[test]
fn levels_are_contrasts_with_the_first_in_the_alphabet() {
    let fit = fit(GROUPS, "");
    assert_eq!(fit["reference_levels"]["g"], "a");
    assert_eq!(fit["coefficients"].as_object().unwrap().keys().collect::<Vec<_>>(), ["g=B", "g=c"]);
    assert_close(&terms(&fit), &[2.0, 10.0, 5.0]);
    let errors = ["g=B", "g=c"].map(|name| number(&fit["std_errors"][name]));
    assert_close(
        &errors,
        &[(3.0_f64 / 3.0 + 3.0 / 2.0).sqrt(), (3.0_f64 / 2.0 + 3.0 / 2.0).sqrt()],
    );
}

#[test]
fn without_an_intercept_the_first_text_column_keeps_every_level() {
    assert_close(&terms(&fit(GROUPS, "--no-intercept")), &[0.0, 2.0, 12.0, 7.0]);
}

#[test]
fn an_unseen_level_is_the_average_level_and_is_counted() {
    let dir = Dir::with(&[("data", GROUPS), ("new", "g\nB\nz\nz\n")]);
    dir.ok("fit data -o model");
    let (predictions, notes) = dir.run("predict model new", 0);
    assert_close(&first_fields(&predictions), &[12.0, 54.0 / 7.0, 54.0 / 7.0]);
    assert!(
        notes.contains("column \"g\" has a level that the model never saw in 2 rows"),
        "{notes}"
    );
    assert_eq!(dir.run("predict model new --quiet", 0), (predictions, String::new()));
}

#[test]
fn intervals_with_levels_are_those_of_the_model_with_contrasts() {
    let contrasts = "b,c,y\n0,1,6\n1,0,10\n0,0,1\n0,1,8\n0,0,3\n1,0,14\n1,0,12\n";
    let dir = Dir::with(&[("levels", GROUPS), ("contrasts", contrasts)]);
    let [levels, contrasts] = ["levels", "contrasts"].map(|data| {
        dir.ok(&format!("fit {data} -o model"));
        let csv = dir.ok(&format!("predict model {data} --interval 0.9"));
        csv.lines()
            .skip(1)
            .flat_map(|x| x.split(','))
            .map(|x| x.parse().unwrap())
            .collect::<Vec<_>>()
    });
    assert_close(&levels, &contrasts);
}

#[test]
fn na_is_a_level_and_a_skipped_row_adds_none() {
    let fit = fit("g,y\nNA,1\nx,5\nNA,3\nlost,\nx,7\n", "");
    assert_eq!((&fit["rows"], &fit["reference_levels"]["g"]), (&4.into(), &"NA".into()));
    assert_close(&terms(&fit), &[2.0, 4.0]);
}

#[test]
fn identifiers_and_dates_are_left_out_and_named_and_numbers_never_are() {
    let row = |i| format!("{i},u{i},2024-01-{:02},,{}\n", i % 5 + 1, 2 * i + 1);
    let dir = Dir::with(&[(
        "data",
        &("n,user,day,none,y\n".to_owned() + &(1..40).map(row).collect::<String>()),
    )]);
    assert_close(&terms(&dir.json("fit data")), &[1.0, 2.0]);
    assert!(
        dir.ok("fit data").contains("Left out: user (an identifier), day (a date), none (empty)")
    );
    assert_eq!(terms(&dir.json("fit data --text day")).len(), 2 + 4);
}

#[test]
fn a_bad_cell_far_into_a_file_is_reported_and_nothing_is_written() {
    let data = format!("x,price\n{}3,12..5\n", "1.25,2.5\n".repeat(200_000));
    let dir = Dir::with(&[("sales.csv", &data), ("before", "kept")]);
    let message = "sales.csv line 200002, column \"price\": \"12..5\" is not a number";
    dir.fails("fit sales.csv -o model --predictions before", 1, message);
    assert_eq!(dir.text("before"), "kept");
    assert_eq!(std::fs::read_dir(dir.path("")).unwrap().count(), 2);
}

#[test]
fn a_column_that_starts_empty_may_become_text_but_is_not_guessed_to_be_numeric() {
    let start = format!("late,y\n{}", ",1.000000000\n".repeat(100_000));
    let dir = Dir::with(&[
        ("text", &format!("{start}on,4\n")),
        ("numbers", &format!("{start}1,4\n2,6\n")),
    ]);
    assert_close(&terms(&dir.json("fit text")), &[1.0, 3.0]);
    dir.fails("fit numbers", 1, "line 100002, column \"late\": the column was empty");
    assert_close(&terms(&dir.json("fit numbers --numeric late")), &[2.0, 2.0]);
}

#[test]
fn missing_values_can_be_zeros_or_errors() {
    let dir = Dir::with(&[
        ("data", "x,y\n1,3\nNA,1\n2,5\n3,NA\n"),
        ("gaps", "x,z,y\n1,,3\n,2,1\n,2,1\n"),
    ]);
    let zeros = dir.json("fit data --missing zero -o model");
    assert_eq!((&zeros["rows"], &zeros["skipped"]), (&3.into(), &1.into()));
    assert_close(&dir.predictions("predict model data"), &[3.0, 1.0, 5.0, 7.0]);
    dir.fails("fit data --missing error", 1, "data line 3, column \"x\": the value is missing");
    dir.fails("fit gaps", 1, "no row is complete: column \"x\" lacks a number in 2 of the 3");
}

#[test]
fn many_levels_stay_exact() {
    let row = |i: u32| format!("k{},{}\n", i * 7919 % 5000, i * 7919 % 5000 % 10);
    let dir =
        Dir::with(&[("data", &("key,y\n".to_owned() + &(0..50_000).map(row).collect::<String>()))]);
    assert_eq!(dir.json("fit data -o model")["absorbed"]["key"], 5000);
    assert_close(&[number(&dir.json("score model data")["r2"])], &[1.0]);
}

#[test]
fn several_targets_are_fitted_in_one_pass() {
    let dir = Dir::with(&[("data", "u,x,\"=v,\"\"\"\n3,1,0\n5,2,-1\n7,3,-2\n")]);
    let fit = dir.json("fit data --target =v,\" --target u -o model");
    assert_close(&terms(&fit["targets"]["u"]), &[1.0, 2.0]);
    assert_close(&terms(&fit["targets"]["=v,\""]), &[1.0, -1.0]);
    let csv = dir.ok("predict model data");
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    assert_eq!(reader.headers().unwrap(), vec!["prediction_=v,\"", "prediction_u"]);
    assert_close(&first_fields(&csv), &[0.0, -1.0, -2.0]);
    assert_close(&[number(&dir.json("score model data")["targets"]["u"]["r2"])], &[1.0]);
}

#[test]
fn a_table_without_a_header_is_matched_by_position_with_or_without_its_target() {
    let dir = Dir::with(&[
        ("data", "0,1,1\n4,2,0\n-1,3,2\n3,1,0.5\n"),
        ("features", "4,1\n"),
        ("whole", "0,4,1\n"),
    ]);
    let fit = dir.json("fit data --target 1 -o model");
    let expected = [terms(&fit).iter().zip([1.0, 4.0, 1.0]).map(|(x, y)| x * y).sum()];
    assert_close(&dir.predictions("predict model features"), &expected);
    assert_close(&dir.predictions("predict model whole"), &expected);
}

#[test]
fn wavelets_fit_a_step_over_a_range_found_or_given() {
    let step = |x: f64| if (2.0..4.0).contains(&x) { 5.0 } else { 1.0 };
    let data = table("x,y", 0..=80, |i| [i / 10.0, step(i / 10.0)]);
    let dir = Dir::with(&[("data", &data), ("new", "x\n-9\n3\n7\n")]);
    let found = dir.json("fit data --haar 1 -o model");
    assert_eq!(found, dir.json("fit data --haar 1 --haar-range x=0:8"));
    assert_eq!(found, dir.json("fit data --haar 1 --haar-range 0:8"));
    assert_within(&dir.predictions("predict model new"), &[1.0, 5.0, 1.0], 1e-9);
    dir.ok("fit data --haar 1 --haar-range -1:9 -o other");
    dir.ok("fit data --haar 1 --haar-range -1:9 --resume other");
    dir.fails("fit data --haar 1 --haar-range 0:8 --resume other", 2, "--haar-range: it differs");
    dir.fails("merge model other -o both", 1, "differ in range");
}

#[test]
fn a_level_in_another_letter_case_is_named_in_a_fit_and_matched_in_a_prediction() {
    let dir = Dir::with(&[("data", GROUPS), ("more", "g,y\nA,2\n"), ("new", "g\nb\nC.\n")]);
    dir.ok("fit data -o model");
    assert_close(&dir.predictions("predict model new"), &[12.0, 7.0]);
    let (_, notes) = dir.run("fit data more", 0);
    assert!(notes.contains("column \"g\" has both \"a\" and \"A\""), "{notes}");
}

#[test]
fn a_long_table_with_hundreds_of_levels_gives_the_means_of_the_groups() {
    let row = |i: u32| format!("g{:03},{}\n", i % 300, f64::from(i % 300) + f64::from(i / 300 % 2));
    let fit = fit(&format!("g,y\n{}", (0..12_000).map(row).collect::<String>()), "");
    let expected: Vec<_> = [0.5].into_iter().chain((1..300).map(f64::from)).collect();
    assert_eq!(fit["method"], "full");
    assert_close(&terms(&fit), &expected);
}

#[test]
fn the_row_labels_of_pandas_and_r_are_left_out_unless_asked_for() {
    for first in ["", "\"\"", "Unnamed: 0"] {
        let data = format!("{first},x,y\n0,1,3\n1,2,5\n2,4,9\n3,9,19\n");
        let plain = fit(&data, "");
        assert_close(&terms(&plain), &[1.0, 2.0]);
        assert_eq!(plain["left_out"].as_object().unwrap().values().next().unwrap(), "row labels");
    }
    assert_close(&terms(&fit(",y\n0,1\n1,3\n2,5\n", "--numeric 1")), &[1.0, 2.0]);
}
