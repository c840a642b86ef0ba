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
fn codes_are_the_same_levels_from_every_format() {
    let zips = fit("zip,y\n02134,5\n00501,1\n90210,2\n00501,1\n", "");
    assert_eq!(zips["reference_levels"]["zip"], "00501");
    assert_close(&terms(&zips), &[1.0, 4.0, 1.0]);
    let dir = Dir::with(&[("data", "k,y\n10,7\n2,1\n5,3\n5.0,5\n")]);
    let header = b"\x93NUMPY\x01\0\x38\0{'descr': '<f8', 'fortran_order': False, 'shape': (1,)}\n";
    dir.write("array", [&header[..], &5_f64.to_le_bytes()].concat());
    assert_close(&terms(&dir.json("fit data --text k -o model")), &[1.0, 3.0, 6.0]);
    assert_close(&dir.predictions("predict model array"), &[4.0]);
}

#[test]
#[cfg(feature = "parquet")]
fn a_parquet_date_is_the_date_that_a_table_has() {
    let dir = Dir::with(&[(
        "data",
        "day,at_us,y\n2024-02-29,2024-02-29 12:30:00,5\n2024-03-01,2024-03-01 10:00:00,1\n",
    )]);
    dir.write("types", include_bytes!("../../../data/tests/parquet/types.parquet"));
    for options in
        ["--formula y~month(day)", "--formula y~hour(at_us)", "--text day", "--text at_us"]
    {
        dir.ok(&format!("fit data {options} -o model"));
        assert_close(&dir.predictions("predict model types"), &[5.0]);
    }
}

#[test]
fn a_terminal_escape_in_a_name_does_not_reach_the_header_of_predictions() {
    let dir = Dir::with(&[("data", "x,u,v\u{1b}[2J\n1,3,0\n2,5,1\n")]);
    dir.ok("fit data --target u,v\u{1b}[2J -o model");
    assert!(dir.ok("predict model data").starts_with("prediction_u,prediction_v\\u{1b}[2J\n"));
}
