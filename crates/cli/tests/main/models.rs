//! Saved models: scoring, merging, and those that Rust or Python fitted.

use ksgd::{Options, Regression, Save, Solver};

use crate::{Dir, LINE, assert_close, number, plane, terms};

#[test]
fn the_summary_of_a_saved_model_is_what_the_fit_printed() {
    let dir = Dir::with(&[("data", "g,x,y\na,1,2\nb,2,\nb,3,1\na,5,9\nb,4,4\na,0,1\n")]);
    assert_eq!(dir.ok("fit data -o model"), dir.ok("summary model"));
    assert_eq!(dir.json("fit data -o model"), dir.json("summary model"));
}

#[test]
fn a_score_is_the_weighted_error_of_the_complete_rows() {
    let dir = Dir::with(&[("line", LINE), ("test", "y,x,w\n4,1,1\n2,2,3\n,3,1\n")]);
    dir.ok("fit line -o model");
    let measures =
        |call| ["rows", "skipped", "mse", "mae", "r2"].map(|x| number(&dir.json(call)[x]));
    assert_close(&measures("score model test"), &[2.0, 1.0, 5.0, 2.0, -4.0]);
    assert_close(&measures("score model test --weight w"), &[2.0, 1.0, 7.0, 2.5, 1.0 - 28.0 / 3.0]);
}

#[test]
fn merged_shards_with_other_levels_and_column_orders_match_one_pass() {
    let dir = Dir::with(&[
        ("north", "g,x,y\nb,1,2\nc,2,7\nb,3,1\nc,,4\nc,5,9\n"),
        ("south", "x,g,y\n4,a,4\n1,c,3\n7,a,2\n2,c,8\n"),
    ]);
    dir.ok("fit north -o n");
    dir.ok("fit south -o s");
    dir.ok("merge n s -o both");
    let (merged, whole) = (dir.json("summary both"), dir.json("fit north south"));
    assert_close(&terms(&merged), &terms(&whole));
    for key in ["rows", "skipped", "missing", "reference_levels"] {
        assert_eq!(merged[key], whole[key]);
    }
    dir.ok("fit south --text x -o s");
    dir.fails("merge n s -o both", 1, "column \"x\" is numeric in one model and text in the other");
}

fn save_plane(dir: &Dir, names: &[&str]) {
    let mut model = Regression::new(Options::default()).unwrap();
    model.add_columns(names).unwrap();
    for [a, b] in (1..=35).map(|i| [i % 7, i % 5].map(f64::from)) {
        model.learn(&[a, b], 1.0 + 2.0 * a - 3.0 * b).unwrap();
    }
    model.save(dir.path("model")).unwrap();
}

#[test]
fn a_model_with_only_names_predicts_scores_and_resumes() {
    let dir = Dir::with(&[("new", "b,price,a\n1,6,4\n0,1,0\n"), ("bare", "4,1\n")]);
    save_plane(&dir, &["a", "b"]);
    assert_close(&dir.predictions("predict model new"), &[6.0, 1.0]);
    assert_close(&dir.predictions("predict model bare"), &[6.0]);
    assert_close(&[number(&dir.json("score model new --target price")["mse"])], &[0.0]);
    assert_eq!(dir.json("fit new --resume model --target price")["rows"], 37);
}

#[test]
fn a_model_without_names_is_matched_by_position() {
    let dir = Dir::with(&[
        ("features", "p,q\n4,1\n"),
        ("last", "4,1,6\n"),
        ("first", "z,p,q\n6,4,1\n"),
        ("sparse", "6 0:4 1:1\n"),
        ("shifted", "6 1:4 2:1\n"),
        ("wide", "1,2,3,4\n"),
    ]);
    save_plane(&dir, &[]);
    for data in ["features", "last", "first --target z", "first --ignore z", "sparse"] {
        assert_close(&dir.predictions(&format!("predict model {data}")), &[6.0]);
    }
    assert_close(&terms(&dir.json("fit last --resume model")), &[1.0, 2.0, -3.0]);
    dir.fails("predict model wide", 1, "wide has 4 columns and the model has 2");
    dir.fails("predict model shifted", 1, "the ids 0 to 1");
}

#[test]
fn the_library_opens_the_programs_model_with_one_thread() {
    let dir = Dir::with(&[("data", &plane(1..=35, 0.0))]);
    dir.ok("fit data -o model");
    let model = Regression::load(dir.path("model")).unwrap();
    assert_close(&[model.predict_keyed([("b", 1.0), ("a", 4.0)]).unwrap()], &[6.0]);
    assert_eq!(model.options().threads, 1);
}
