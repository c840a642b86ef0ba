//! What a model keeps of how its files were written, and the options that cure a file.

use crate::{Dir, LINE, assert_close, fit, terms};

#[test]
fn the_model_keeps_the_decimal_mark_and_the_marks_for_missing() {
    let dir = Dir::with(&[
        ("data", "x;y\n0,5;2\n-9999;4\nn.d.;1\n1.000;2.001\n2;5\n"),
        ("new", "x\n1.200\n-9999\nn.d.\n1,200\n"),
    ]);
    dir.fails("fit data", 1, "name it in --na");
    assert_close(&terms(&dir.json("fit data --na -9999,n.d. -o model")), &[1.0, 2.0]);
    dir.ok("merge model model -o merged");
    for model in ["model", "merged"] {
        let found = dir.predictions(&format!("predict {model} new"));
        assert_close(&found, &[2401.0, f64::NAN, f64::NAN, 3.4]);
    }
}

#[test]
fn each_refusal_names_the_option_that_cures_it() {
    for (data, advice, cure) in [
        ("x;y\n1;3\n2;5\n1.000;2.001\n", "--decimal comma", "--decimal comma"),
        ("x;y\n1.000;2001.0\n1.000.000;2000001.0\n2;5.0\n", "NAME=comma", "--decimal x=comma"),
        (
            "n\tx\ty\n\"a\t1\t3\nb\t2\t5\nc\"\t3\t7\nd\t4\t9\n",
            "--no-quotes",
            "--no-quotes --ignore n",
        ),
        ("0,1,2\n5,1,3\n5,2,5\n5,3,7\n", "--header", "--header --ignore 0"),
        ("x,y\n7,1,3\n9,2,5\n8,3,7\n", "--row-labels", "--row-labels"),
        ("x,y\nkg,m\n1,3\n2,5\n3,7\n", "--header-rows 2", "--header-rows 2"),
    ] {
        Dir::with(&[("data", data)]).fails("fit data", 1, advice);
        assert_close(&terms(&fit(data, cure)), &[1.0, 2.0]);
    }
}

#[test]
fn a_folder_is_fitted_with_its_partition_columns() {
    let dir = Dir::with(&[]);
    let add = |shop: &str, rows: &str| {
        std::fs::create_dir_all(dir.path(&format!("sales/shop={shop}"))).unwrap();
        dir.write(&format!("sales/shop={shop}/part"), rows);
    };
    add("none", "x,y\n");
    add("east", LINE);
    add("west", "x,y\n1,13\n2,15\n");
    dir.write("sales/_SUCCESS", "");
    let fit = dir.json("fit sales -o model");
    assert_close(
        &["x", "shop=west"].map(|name| crate::number(&fit["coefficients"][name])),
        &[2.0, 10.0],
    );
    assert_close(&dir.predictions("predict model sales")[4..], &[11.0, 13.0, 15.0]);
    add("centre", LINE);
    assert_eq!(dir.json("fit sales --resume model")["rows"], 12);
    assert_eq!(dir.json("fit sales --resume model")["reference_levels"]["shop"], "centre");
}

#[test]
fn a_terminal_escape_in_a_name_does_not_reach_the_header_of_predictions() {
    let dir = Dir::with(&[("data", "x,u,v\u{1b}[2J\n1,3,0\n2,5,1\n")]);
    dir.ok("fit data --target u,v\u{1b}[2J -o model");
    assert!(dir.ok("predict model data").starts_with("prediction_u,prediction_v\\u{1b}[2J\n"));
}
