//! Kinds of fault that users of similar tools report, each with the right result.

use crate::{Dir, LINE, assert_close, first_fields, fit, number, plane, table, terms};

const PLANE: [f64; 3] = [1.0, 2.0, -3.0];

#[test]
fn a_column_that_wakes_late_costs_one_miss() {
    let row = |i: f64| {
        let b = f64::from(i > 500.0);
        [i % 7.0, b, 1.0 + 2.0 * (i % 7.0) - 3.0 * b]
    };
    let dir = Dir::with(&[("data", &table("a,b,y", 1..=600, row))]);
    assert_close(&terms(&dir.json("fit data --predictions before")), &PLANE);
    let before = first_fields(&dir.text("before"));
    let misses: Vec<_> = (501..=600).map(|i| before[i - 1] - row(i as f64)[2]).collect();
    assert_close(&misses, &[[3.0].as_slice(), &[0.0; 99]].concat());
}

#[test]
fn units_do_not_matter() {
    let row = |i: f64| [i % 7.0 * 1e-12, i % 5.0 * 1e9, 1.0 + 2.0 * (i % 7.0) - 3.0 * (i % 5.0)];
    assert_close(&terms(&fit(&table("a,b,y", 1..=100, row), "")), &[1.0, 2e12, -3e-9]);
}

#[test]
fn forgetting_does_not_wind_up_on_quiet_rows() {
    let data = format!("x,y\n{}1,2\n2,4\n3,6\n4,8\n5,10\n", "0,0\n".repeat(50_000));
    assert_close(&terms(&fit(&data, "--forgetting 0.98 --no-intercept")), &[0.0, 2.0]);
}

#[test]
fn a_timestamp_is_a_number_like_any_other() {
    let data = table("t,y", 1..=1000, |i| [1.7e12 + i, 5.0 + 0.25 * i]);
    let dir = Dir::with(&[("data", &data), ("next", "t\n1700000001001\n")]);
    assert_close(&terms(&dir.json("fit data -o model"))[1..], &[0.25]);
    assert_close(&dir.predictions("predict model next"), &[255.25]);
}

#[test]
fn a_huge_value_is_learned_or_refused_by_its_line() {
    let data = |huge| format!("x,z,y\n0,{huge},1\n1,0,3\n2,0,5\n3,0,7\n4,0,9\n5,0,11\n");
    assert_close(&terms(&fit(&data("3e25"), ""))[1..2], &[2.0]);
    Dir::with(&[("data", &data("1e200"))]).fails("fit data", 1, "data line 2, column \"z\"");
}

#[test]
fn single_precision_arrays_are_summed_in_double() {
    let dir = Dir::with(&[]);
    let row = |i: u32| [5000 + i % 7, 5000 + i % 5, 13 + 2 * (i % 7) - 3 * (i % 5)].map(f64::from);
    let values: Vec<_> = (1..=1_000_000).flat_map(row).collect();
    let array = |descr, data: Vec<u8>| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1000000, 3)}}\n");
        [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &data].concat()
    };
    dir.write("f32", array("<f4", values.iter().flat_map(|&x| (x as f32).to_le_bytes()).collect()));
    dir.write("f64", array("<f8", values.iter().flat_map(|x| x.to_le_bytes()).collect()));
    let [single, double] = ["fit f32", "fit f64"].map(|call| terms(&dir.json(call)));
    assert_eq!(single, double);
    assert_close(&single, &[5013.0, 2.0, -3.0]);
}

#[test]
fn a_singular_start_is_flagged_and_then_forgotten() {
    let dir = Dir::with(&[("same", &format!("x,y\n{}", "1,3\n".repeat(10))), ("line", LINE)]);
    let singular = dir.json("fit same");
    assert_eq!(singular["undetermined"]["x"], "constant");
    assert!(singular["std_errors"]["x"].is_null());
    assert_close(&terms(&dir.json("fit same line")), &[1.0, 2.0]);
}

#[test]
fn a_window_holds_exactly_its_rows() {
    let dir = Dir::with(&[("data", "x,y\n1,1\n1,3\n1,7\n1,15\n")]);
    let last = dir.json("fit data --window 2 --no-intercept --predictions before");
    assert_close(&first_fields(&dir.text("before"))[2..], &[2.0, 5.0]);
    assert_close(&terms(&last), &[0.0, 11.0]);
    assert_close(&terms(&fit(LINE, "--window 50")), &[1.0, 2.0]);
}

#[test]
fn the_cuts_between_batches_do_not_matter() {
    let dir = Dir::with(&[("data", &plane(1..=1000, 0.1))]);
    for forgetting in ["", "--forgetting 0.99"] {
        let cut = dir.json(&format!("fit data -o model --checkpoint-every 97 {forgetting}"));
        assert_close(&terms(&cut), &terms(&dir.json(&format!("fit data {forgetting}"))));
    }
}

#[test]
fn rows_of_no_weight_change_nothing() {
    let rows = "1,3.5,1\n2,5,1\n3,7,1\n4,9,1\n5,11,1\n";
    let padded = fit(&format!("x,y,w\n9,1e6,0\n{rows}9,1e6,0\n"), "--weight w");
    assert_eq!(padded, fit(&format!("x,y,w\n{rows}"), "--weight w"));
    assert_eq!(padded["residual_df"], 3.0);
}

#[test]
fn a_negative_or_missing_weight_is_refused_by_its_row() {
    for weight in ["-1", "NaN"] {
        let dir = Dir::with(&[("data", &format!("x,y,w\n1,3,1\n2,5,1\n3,7,{weight}\n4,9,1\n"))]);
        dir.fails("fit data --weight w", 1, "data line 4, column \"w\": row 3 is refused");
    }
}

#[test]
fn weights_weigh() {
    assert_close(&terms(&fit("y,w\n0,1\n10,3\n", "--weight w")), &[7.5]);
}

#[test]
fn a_row_with_a_missing_value_is_skipped_counted_and_keeps_its_line() {
    for missing in ["", "NaN"] {
        let data = LINE.replace("3,7", &format!("3,{missing}"));
        let dir = Dir::with(&[("data", &data), ("new", &format!("x,z\n1,0\n{missing},0\n3,0\n"))]);
        let fit = dir.json("fit data -o model --predictions before");
        assert_eq!(
            (&fit["rows"], &fit["skipped"], &fit["missing"]["y"]),
            (&4.into(), &1.into(), &1.into())
        );
        assert_close(&terms(&fit), &[1.0, 2.0]);
        assert_close(&first_fields(&dir.text("before"))[2..], &[f64::NAN, 9.0, 11.0]);
        assert_close(&dir.predictions("predict model new"), &[3.0, f64::NAN, 7.0]);
    }
}

#[test]
fn columns_are_matched_by_name() {
    let dir =
        Dir::with(&[("data", &plane(1..=35, 0.0)), ("new", "b,a\n1,4\n"), ("other", "b,c\n1,4\n")]);
    dir.ok("fit data -o model");
    assert_close(&dir.predictions("predict model new"), &[6.0]);
    dir.fails("predict model other", 1, "other has no column \"a\"");
}

#[test]
fn a_new_column_counts_as_zero_before() {
    let row = |i: f64| {
        [i % 3.0, i % 5.0, i % 7.0, 1.0 + 2.0 * (i % 7.0) - 3.0 * (i % 5.0) + 4.0 * (i % 3.0)]
    };
    let wider = table("c,b,a,y", 1..=35, row);
    let unnamed = wider.split_once('\n').unwrap().1;
    let dir = Dir::with(&[("first", &plane(1..=35, 0.0)), ("wider", &wider), ("unnamed", unnamed)]);
    dir.ok("fit first -o model");
    for call in ["fit first wider", "fit wider --resume model"] {
        assert_close(&terms(&dir.json(call)), &[1.0, 2.0, -3.0, 4.0]);
    }
    let before = dir.read("model");
    dir.fails("fit unnamed --resume model -o model", 1, "matched by position");
    assert_eq!(dir.read("model"), before);
}

#[test]
fn predictions_are_not_clipped() {
    let dir = Dir::with(&[("line", LINE), ("far", "x\n-100\n100\n")]);
    dir.ok("fit line -o model");
    assert_close(&dir.predictions("predict model far"), &[-199.0, 201.0]);
}

#[test]
fn a_resumed_fit_is_an_unbroken_one_to_rounding_or_if_approximate_in_loss() {
    let dir = Dir::with(&[("all", &plane(1..=200, 0.1))]);
    let modes = [
        "",
        "--half-life 30",
        "--window 40",
        "--alpha auto",
        "--method reduced",
        "--method sketch",
        "--method sgd",
    ];
    for (mode, cut) in modes.into_iter().flat_map(|mode| [(mode, 1), (mode, 2), (mode, 101)]) {
        dir.write("head", plane(1..=cut, 0.1));
        dir.write("tail", plane(cut + 1..=200, 0.1));
        dir.ok(&format!("fit head -o half {mode}"));
        let resumed = dir.json("fit tail --resume half -o resumed");
        let whole = dir.json(&format!("fit all -o whole {mode}"));
        assert_eq!(resumed["rows"], whole["rows"], "{mode} after {cut}");
        let [ours, theirs] =
            ["resumed", "whole"].map(|x| number(&dir.json(&format!("score {x} all"))["mse"]));
        assert!(ours < 1.05 * theirs, "{mode} after {cut}: {ours} for {theirs}");
        if whole["exact"] == true {
            assert_close(&terms(&resumed), &terms(&whole));
        }
    }
}

#[test]
fn a_cut_model_is_refused() {
    let dir = Dir::with(&[("line", LINE)]);
    dir.ok("fit line -o model");
    let model = dir.read("model");
    for length in
        (0..40).chain((40..model.len()).step_by(model.len() / 20)).chain([model.len() - 1])
    {
        dir.write("cut", &model[..length]);
        dir.fails("predict cut line", 1, "error: ");
    }
}

#[test]
fn sparse_ids_may_be_unsorted_repeated_or_huge() {
    assert_eq!(fit("7 9:2 4:1\n1 4:3\n", ""), fit("7 4:1 9:2\n1 4:3\n", ""));
    assert_eq!(fit("6 3:1 3:2\n1 3:1\n", ""), fit("6 3:3\n1 3:1\n", ""));
    let huge = fit("3 1:1\n4 4294967297:1\n6 18446744073709551615:1\n1\n", "");
    assert_close(&terms(&huge), &[1.0, 2.0, 3.0, 5.0]);
    assert_close(&[number(&huge["coefficients"]["18446744073709551615"])], &[5.0]);
}

#[test]
fn sparse_ids_are_never_shifted() {
    let dir = Dir::with(&[("data", "3 0:1\n6 1:1\n1\n"), ("new", "0 1:2\n0 1:1 8:1\n")]);
    dir.ok("fit data -o model");
    let (predictions, notes) = dir.run("predict model new", 0);
    assert_close(&first_fields(&predictions), &[11.0, 6.0]);
    assert!(notes.contains("1 value whose id the model never saw"), "{notes}");
}

#[test]
fn dense_and_sparse_files_of_the_same_rows_give_the_same_fit() {
    let dense = plane(1..=100, 0.1);
    let sparse = |line: &str| match line.split(',').collect::<Vec<_>>()[..] {
        [a, b, y] => format!("{y} 1:{a} 2:{b}\n").replace(" 1:0.0", "").replace(" 2:0.0", ""),
        _ => unreachable!(),
    };
    let sparse: String = dense.lines().skip(1).map(sparse).collect();
    for options in ["", "--method reduced --prior identity --no-intercept"] {
        assert_close(&terms(&fit(&sparse, options)), &terms(&fit(&dense, options)));
    }
}

#[test]
fn the_uncertainty_of_a_mean_is_the_textbook_one() {
    let dir = Dir::with(&[("data", "y\n0\n10\n20\n")]);
    let fit = dir.json("fit data -o model");
    let found = ["residual_sd", "intercept_std_error"].map(|key| number(&fit[key]));
    assert_close(&found, &[10.0, 10.0 / 3_f64.sqrt()]);
    // Student's t with 2 degrees of freedom has this quantile in closed form.
    let reach = 0.95 * (2.0 / (1.0 - 0.95_f64 * 0.95)).sqrt() * (100.0 + 100.0 / 3.0_f64).sqrt();
    let csv = dir.ok("predict model data --interval 0.95");
    let lines: Vec<_> = csv.lines().collect();
    let fields: Vec<_> = lines[3].split(',').map(|field| field.parse().unwrap()).collect();
    assert_eq!(lines[0], "prediction,lower,upper");
    assert_close(&fields, &[10.0, 10.0 - reach, 10.0 + reach]);
}
