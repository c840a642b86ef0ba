//! `--group`, `--time` and `ksgd rolling`.

use std::fmt::Write;

use crate::{Dir, assert_close};

/// A column of CSV with no quoted commas.
fn column<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    let mut lines = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let index = lines.next().unwrap().iter().position(|field| *field == name).expect(name);
    lines.map(|fields| fields[index]).collect()
}

/// With -99 for an empty field.
fn numbers(csv: &str, name: &str) -> Vec<f64> {
    column(csv, name)
        .iter()
        .map(|field| if field.is_empty() { -99.0 } else { field.parse().unwrap() })
        .collect()
}

/// Interleaved shops and years, with a slope for each pair, a text feature and noise.
fn shops(rows: impl Iterator<Item = u32>) -> String {
    let mut text = String::from("shop,year,x,kind,y\n");
    for i in rows {
        let (shop, year, x, kind) = (i * i % 11, 2020 + i % 2, f64::from(i % 13), i / 7 % 3);
        let y = f64::from(shop + year % 2) * x + f64::from(10 * kind) + f64::from(i).sin();
        writeln!(text, "s{shop},{year},{x},{},{y}", ["z", "a", "m"][kind as usize]).unwrap();
    }
    text
}

#[test]
fn empty_and_na_are_groups_and_a_short_one_has_nulls() {
    let data = "g,x,y\nNA,1,2\n,1,3\nNA,2,4\n,2,6\none,1,1\nNA,3,6\ngone,,5\n=1+1,1,1\n";
    let dir = Dir::with(&[("data.csv", data), ("new.csv", "x,g\n10,\n10,NA\n10,one\n10,new\n")]);
    let table = dir.ok("fit data.csv --group g -o model");
    assert_eq!(column(&table, "g"), ["", "'=1+1", "gone", "NA", "one"]);
    assert_close(&numbers(&table, "x"), &[3.0, -99.0, -99.0, 2.0, -99.0]);
    assert_eq!(column(&table, "rows"), ["2", "1", "0", "3", "1"]);
    assert_eq!(dir.ok("summary model"), table);
    assert!(dir.json("summary model")["groups"][4]["x"].is_null());
    let (predictions, notes) = dir.run("predict model new.csv", 0);
    assert_close(&numbers(&predictions, "prediction")[..2], &[30.0, 20.0]);
    assert_eq!(column(&predictions, "prediction")[2..], ["NaN", "NaN"]);
    assert!(notes.contains("no prediction for 2 rows"), "{notes}");
    assert_eq!(dir.json("score model data.csv")["rows"], 7);
}

#[test]
fn each_group_has_its_own_fit_also_after_resuming_and_merging() {
    let all = shops(0..1500);
    let one: String = all
        .lines()
        .enumerate()
        .filter(|(i, line)| *i == 0 || line.starts_with("s4,2021"))
        .map(|(_, line)| format!("{line}\n"))
        .collect();
    let (first, second) = (shops(0..5), shops((5..1500).rev()));
    let dir = Dir::with(&[("all", &all), ("one", &one), ("first", &first), ("second", &second)]);
    let expected = dir.ok("fit all --group shop,year");
    let alone = dir.json("fit one --use x,kind");
    let line = (column(&expected, "shop").into_iter().zip(column(&expected, "year")))
        .position(|key| key == ("s4", "2021"));
    for name in ["x", "kind=m", "kind=z"] {
        let found =
            [name, &format!("se_{name}")].map(|name| numbers(&expected, name)[line.unwrap()]);
        assert_close(
            &found,
            &["coefficients", "std_errors"].map(|part| crate::number(&alone[part][name])),
        );
    }

    dir.ok("fit first --group shop,year -o a");
    dir.ok("fit second --group shop,year -o b");
    dir.ok("merge a b -o ab");
    for table in [dir.ok("summary ab"), dir.ok("fit second --resume a")] {
        assert_eq!(column(&table, "shop"), column(&expected, "shop"));
        for name in ["intercept", "x", "kind=z", "rows", "r2"] {
            assert_close(&numbers(&table, name), &numbers(&expected, name));
        }
    }
}

#[test]
fn a_rolling_line_is_the_fit_of_its_window() {
    let dir = Dir::with(&[("all", &shops(0..40_000))]);
    for memory in ["--window 50", "--half-life 30 --min-rows 50"] {
        let lines = dir.ok(&format!("rolling all --group shop,year {memory} --statistics"));
        let last = dir.ok(&format!("fit all --group shop,year {memory} --predictions before.csv"));
        assert_eq!(lines.lines().count(), 40_001);
        let keys =
            |csv| column(csv, "shop").into_iter().zip(column(csv, "year")).collect::<Vec<_>>();
        let all_keys = keys(&lines);
        let ends: Vec<_> = keys(&last)
            .iter()
            .map(|key| all_keys.iter().rposition(|x| x == key).unwrap())
            .collect();
        for name in ["intercept", "x", "kind=m", "r2"] {
            let all = numbers(&lines, name);
            assert_close(
                &ends.iter().map(|&row| all[row]).collect::<Vec<_>>(),
                &numbers(&last, name),
            );
            assert_eq!(all.iter().filter(|&&value| value == -99.0).count(), 49 * ends.len());
        }
        let before = numbers(&dir.text("before.csv"), "prediction");
        for (found, expected) in numbers(&lines, "prediction").into_iter().zip(before) {
            assert!((found - expected).abs() < 1e-9 || found == -99.0 && expected.is_nan());
        }
    }
}

#[test]
fn ties_count_as_they_arrive_and_a_skipped_row_keeps_its_line() {
    let dir = Dir::with(&[("data", "t,y\n1,1\n2,3\n2,8\n3,\n4,6\n9,10\n")]);
    let output = dir.shell("cat data | ksgd rolling - --formula 'y ~ 1' --time t --window 2");
    let lines = String::from_utf8(output.stdout).unwrap();
    assert_eq!(lines, "t,intercept,prediction\n1,1,\n2,2,1\n2,4,2\n,,\n4,6,4\n9,10,6\n");
}

#[test]
fn times_must_not_go_back_and_lengths_must_suit_them() {
    let data =
        "g,day,n,y\na,2024-01-05,1,1\nb,2024-01-01,2,2\na,2024-01-06,3,5\nb,2023-12-31,4,4\n";
    let dir = Dir::with(&[("data", data)]);
    let (lines, error) = dir.run("rolling data --ignore n --group g --time day --window 2d", 1);
    assert_eq!(
        lines,
        "g,day,intercept,prediction\na,2024-01-05,1,\nb,2024-01-01,2,\na,2024-01-06,3,1\n"
    );
    assert!(
        error.contains("line 5") && error.contains("\"day\"") && error.contains("goes back"),
        "{error}"
    );
    dir.fails("fit data --group g --time day --half-life 6h", 1, "line 5");
    dir.fails("rolling data --time day --window 30", 2, "30d");
    dir.fails("rolling data --time n --window 1h", 2, "3600");
    dir.fails("rolling data --window 1h", 2, "time");
    dir.fails("fit data --group g --alpha 1", 2, "alpha");
}
