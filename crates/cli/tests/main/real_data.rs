//! Public data sets, fitted with no option but the target.

use crate::{Dir, assert_within, number};

pub fn shared(what: &str) -> Option<Dir> {
    let (data, dir) = (ksgd_testdata::shared_dir(what)?, Dir::with(&[]));
    #[cfg(unix)]
    std::os::unix::fs::symlink(data, dir.path("data")).unwrap();
    #[cfg(windows)]
    std::os::windows::fs::symlink_dir(data, dir.path("data")).unwrap();
    Some(dir)
}

/// The expected values are from pandas, with indicators for text, and NumPy's `lstsq`.
#[test]
fn every_table_has_the_batch_fit() {
    let Some(dir) = shared("the program on real tables") else { return };
    for (file, options, rows, skipped, r2) in [
        ("ames.csv.gz", "", 2274, 656, 0.939199455),
        ("appliances.csv.gz", "", 19735, 0, 0.164906309),
        ("beijing_pm25.csv.gz", "", 41757, 2067, 0.276035237),
        ("blogfeedback_train.csv.gz", "", 52397, 0, 0.364760323),
        ("california.csv.gz", "", 20433, 207, 0.646463832),
        ("casp.csv.gz", "", 45730, 0, 0.282307348),
        ("cpu_act.csv.gz", "", 8192, 0, 0.728923937),
        ("elevators.csv.gz", "", 16599, 0, 0.813475902),
        // Least squares overfits this one, so the default would take a penalty.
        ("gas.csv.gz", "--alpha 0", 2565, 0, 0.943627437),
        ("pol.csv.gz", "", 15000, 0, 0.467676598),
        ("trump_approval.csv.gz", "", 1001, 0, 0.889648855),
        ("bike_hourly.csv.gz", "--ignore casual,registered", 17379, 0, 0.388891778),
        ("naval.csv.gz", "--ignore compressor_decay", 11934, 0, 0.910998476),
        (
            "sarcos_test.csv.gz",
            "--ignore torque1,torque2,torque3,torque4,torque5,torque6",
            4449,
            0,
            0.935374522,
        ),
    ] {
        let fit = dir.json(&format!("fit data/{file} {options} -o model"));
        assert_eq!((&fit["rows"], &fit["skipped"]), (&rows.into(), &skipped.into()), "{file}");
        let score = dir.json(&format!("score model data/{file}"));
        assert_within(&[number(&fit["r2"]), number(&score["r2"])], &[r2; 2], 1e-6);
    }
}

#[test]
fn longley_has_nists_certified_values() {
    let Some(dir) = shared("the program on NIST's Longley") else { return };
    let fit = dir.json("fit data/nist_strd/Longley.dat --target y");
    let found =
        [&fit["intercept"], &fit["coefficients"]["x6"], &fit["std_errors"]["x1"]].map(number);
    assert_within(&found, &[-3482258.63459582, 1829.15146461355, 84.9149257747669], 1e-9);
}

#[test]
fn sparse_text_is_fitted_by_a_wide_method() {
    let Some(dir) = shared("the program on sparse text") else { return };
    let fit = dir.json("fit data/clothing_reviews.svm.gz -o model");
    assert_eq!((&fit["method"], &fit["rows"]), (&"reduced".into(), &22_641.into()));
    assert_eq!(fit["coefficients"].as_object().unwrap().len(), 57_106);
    assert!(number(&dir.json("score model data/clothing_reviews.svm.gz")["r2"]) > 0.55);
}

#[test]
fn svmlight_files_are_read_or_refused_for_the_true_reason() {
    let Some(dir) = shared("the program on scikit-learn's svmlight files") else { return };
    let fit = |name| format!("fit data/formats/svmlight/svmlight_{name}.txt");
    assert_eq!(dir.json(&fit("classification"))["rows"], 6);
    assert_eq!(dir.json(&fit("invalid_order"))["rows"], 1);
    dir.fails(&fit("invalid"), 1, "line 1, column \"target\": \"python\" is not a number");
    dir.fails(
        &fit("multilabel"),
        1,
        "line 2, column \"target\": \"1,0\" is a list of class labels",
    );
}

#[test]
#[cfg_attr(not(feature = "parquet"), ignore = "needs the parquet feature")]
fn a_parquet_file_with_a_list_column_is_fitted_without_it() {
    let Some(dir) = shared("the program on Parquet") else { return };
    let fit = dir.json("fit data/formats/parquet/datapage_v2.snappy.parquet --target c");
    assert_eq!(
        (&fit["rows"], &fit["left_out"]["e"]),
        (&5.into(), &"neither numbers nor text".into())
    );
}
