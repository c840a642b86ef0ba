//! One design, however the rows come.

use ksgd::{Regression, Save};

use crate::{Dir, assert_close, assert_within, fit, number, terms};

fn names(fit: &serde_json::Value) -> Vec<&str> {
    fit["coefficients"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn the_table_is_the_model_when_some_rows_lack_a_text_column() {
    let dir = Dir::with(&[
        ("first", "x,y\n1,2\n2,4\n3,6\n"),
        ("later", "x,g,y\n1,a,12\n2,b,24\n3,a,16\n4,b,28\n"),
    ]);
    dir.ok("fit first -o one");
    dir.ok("fit later -o two");
    dir.ok("merge one two -o both");
    for fit in [dir.json("fit first later"), dir.json("summary both")] {
        assert_eq!(names(&fit), ["x", "g=a", "g=b"]);
        assert_close(&terms(&fit), &[0.0, 2.0, 10.0, 20.0]);
        assert!(fit["reference_levels"].as_object().unwrap().is_empty());
    }
}

#[test]
fn the_first_batch_does_not_pick_the_algorithm() {
    let row = |i: u64| {
        let levels = [301, 307, 311, 313, 317, 331].map(|count| i * i * 7 / 3 % count);
        let x = (i as f64).sin();
        let y = 3.0 * x + levels.iter().map(|&level| (level as f64).cos()).sum::<f64>();
        format!("k{},{x},{y}\n", levels.map(|level| level.to_string()).join(",k"))
    };
    let data = "a,b,c,d,e,f,x,y\n".to_owned() + &(0..3000).map(row).collect::<String>();
    let dir = Dir::with(&[("data", &data)]);
    for method in ["reduced", "sgd", "adagrad"] {
        let call = format!("fit data --method {method} --text a,b,c,d,e,f");
        let cut = dir.json(&format!("{call} -o {method} --checkpoint-every 100"));
        assert_within(&terms(&cut), &terms(&dir.json(&call)), 1e-6);
    }
}

#[test]
fn the_library_prints_the_programs_table() {
    let data = "g,id,x,y\nb,u1,1,2\na,u2,2,\nb,u3,3,1\na,u4,5,9\nc,u5,4,4\na,u6,0,1\nc,u7,1,1\n";
    let dir = Dir::with(&[("data", data)]);
    let (text, json) = (dir.ok("fit data -o model"), dir.ok("fit data --json"));
    let summary = Regression::load(dir.path("model")).unwrap().summary().unwrap();
    assert_eq!((format!("{summary}\n"), summary.to_json() + "\n"), (text, json));
    let terms = &summary.targets[0].statistics.as_ref().unwrap().terms;
    assert!(terms.len() == 3 && terms.iter().all(|term| term.std_error.is_some()));
}

#[test]
fn another_column_never_becomes_a_missing_target() {
    let dir = Dir::with(&[("data", "a,b,y\n1,0,1\n0,1,2\n1,1,4\n"), ("later", "id,a,b\n7,1,1\n")]);
    dir.ok("fit data -o model");
    for call in ["fit data later", "fit later --resume model", "score model later"] {
        dir.fails(call, 1, "later has no column \"y\"");
    }
}

#[test]
fn levels_are_in_natural_order_and_a_whole_number_is_one_level() {
    let numbers = fit("g,y\n10,1\n2,2\n5.0,3\n5,5\n-1.5,0\n-3,7\n", "--text g");
    assert_eq!(numbers["reference_levels"]["g"], "-3");
    assert_eq!(names(&numbers), ["g=-1.5", "g=2", "g=5", "g=10"]);
    assert_close(&terms(&numbers), &[7.0, -7.0, -5.0, -3.0, -6.0]);
    let words = fit("g,y\nb10,1\nB2,2\nb02x,3\na,5\na,1\nb10,2\n", "");
    assert_eq!(names(&words), ["g=B2", "g=b02x", "g=b10"]);
}

#[test]
fn what_is_lost_is_noted_on_standard_error() {
    let row =
        |i: u32| format!("u{i},{},{i},{i}\n", if i < 3 { i.to_string() } else { "NA".into() });
    let data = "user,x,z,y\n".to_owned() + &(0..300).map(row).collect::<String>();
    let dir = Dir::with(&[("data", &data)]);
    for call in ["fit data --ignore z", "fit data --ignore z --json"] {
        let expected =
            ["left out: user (an identifier)\n", "skipped 297 rows with missing values: x 297"];
        let (_, notes) = dir.run(call, 0);
        assert!(expected.iter().all(|note| notes.contains(note)), "{notes}");
        assert_eq!(dir.run(&format!("{call} --quiet"), 0).1, "");
    }
}

#[test]
fn an_identifier_is_a_column_whose_levels_do_not_repeat_over_all_the_files() {
    let month = |month: u32| {
        let row = |i: u32| format!("c{i},r{month}x{i},{month},{}\n", i % 10 + 2 * month);
        "customer,receipt,month,y\n".to_owned() + &(0..40).map(row).collect::<String>()
    };
    let dir = Dir::with(&[("1", &month(1)), ("2", &month(2)), ("3", &month(3))]);
    assert_eq!(dir.json("fit 1")["left_out"]["customer"], "an identifier");
    let panel = dir.json("fit 1 2 3");
    assert_eq!(panel["left_out"], serde_json::json!({"receipt": "an identifier"}));
    assert_close(&[&panel["coefficients"]["month"], &panel["r2"]].map(number), &[2.0, 1.0]);
}

#[test]
fn only_the_columns_in_use_are_read() {
    let dir = Dir::with(&[
        ("data", "a,junk,g,y\n1,1,u,3\n2,,u,5\n3,2,v,8\n4,oops,v,10\n"),
        ("more", "y,g,a,new\n11,u,5,1\n"),
        ("new", "g,a\nv,0\n"),
    ]);
    let fit = dir.json("fit data --use a,g -o model");
    assert_eq!((&fit["rows"], &fit["left_out"]), (&4.into(), &serde_json::json!({})));
    assert_close(&terms(&fit), &[1.0, 2.0, 1.0]);
    assert_close(&terms(&dir.json("fit more --resume model")), &[1.0, 2.0, 1.0]);
    assert_close(&dir.predictions("predict model new"), &[2.0]);
    dir.fails("fit data --use a,gg", 2, "--use: data has no column \"gg\"; did you mean \"g\"?");
    dir.fails("fit more --resume model --use a", 2, "the model also uses \"g\"");
}
