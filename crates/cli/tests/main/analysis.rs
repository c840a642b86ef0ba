//! What follows a fit: kept columns, residuals, the table in other forms, and figures.

use crate::{Dir, LINE, assert_close, number, plane, table};

fn cells(csv: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

fn column(cells: &[Vec<String>], index: usize) -> Vec<f64> {
    cells[1..].iter().map(|row| row[index].parse().unwrap()).collect()
}

#[test]
fn kept_columns_stay_text_and_residuals_need_only_their_own_target() {
    let new = "y,id,x\n4,007,1\n,\"a,\"\"b\",2\n1,=1+1,\n6,18446744073709551615,3\n";
    let dir = Dir::with(&[("line", LINE), ("new", new), ("bare", "x\n1\n")]);
    dir.ok("fit line -o model");
    let found = cells(&dir.ok("predict model new --keep id,x --residuals --interval 0.9"));
    assert_eq!(found[0], ["id", "x", "prediction", "lower", "upper", "residual"]);
    let kept: Vec<_> = found[1..].iter().map(|row| row[..2].join(" ")).collect();
    assert_eq!(kept, ["007 1", "a,\"b 2", "'=1+1 ", "18446744073709551615 3"]);
    assert_close(&column(&found, 2), &[3.0, 5.0, f64::NAN, 7.0]);
    assert_close(&column(&found, 5), &[1.0, f64::NAN, f64::NAN, -1.0]);
    dir.fails("predict model new --keep name", 2, "no column \"name\"");
    dir.fails("predict model bare --residuals", 1, "no column \"y\"");
}

#[test]
fn residuals_are_on_the_scale_of_each_target() {
    let dir = Dir::with(&[
        ("data", &table("u,x,v", 1..=5, |i| [i.exp(), i, 2.0 * i])),
        ("new", "v,x,u\n5,1,1\n"),
        ("sparse", "3 1:1\n5 1:2\n"),
    ]);
    dir.ok("fit data --formula log(u)~x -o log");
    assert_close(&column(&cells(&dir.ok("predict log new --residuals")), 1), &[-1.0]);
    dir.ok("fit data --target v,x --ignore u -o two");
    let two = cells(&dir.ok("predict two new --residuals"));
    assert_eq!(two[0][2..], ["residual_v", "residual_x"]);
    assert_close(&[column(&two, 2), column(&two, 3)].concat(), &[-1.0, -2.0]);
    dir.ok("fit sparse -o ids");
    assert_close(&column(&cells(&dir.ok("predict ids sparse --keep target")), 0), &[3.0, 5.0]);
}

#[test]
fn a_resumed_fit_reports_the_error_on_its_own_rows() {
    let drifted =
        table("a,b,y", 1..=20, |i| [i % 7.0, i % 5.0, 11.0 + 2.0 * (i % 7.0) - 3.0 * (i % 5.0)]);
    let dir = Dir::with(&[("old", &plane(1..=50_000, 0.0)), ("new", &drifted)]);
    assert!(dir.json("fit old -o model --predictions before").get("resumed_mse").is_none());
    let resumed = dir.json("fit new --resume model");
    assert!((number(&resumed["resumed_mse"]) - 100.0).abs() < 0.5, "{resumed}");
    assert!(number(&resumed["running_mse"]) < 1.0);
    assert!(dir.ok("fit new --resume model").contains("since resuming: MSE 99."));
}

#[test]
fn the_table_has_the_same_figures_in_every_form_and_names_stay_text() {
    let dir = Dir::with(&[("data", &plane(1..=50, 0.1).replacen("a,b", "=a|b,c_{%}", 1))]);
    let json = dir.json("fit data -o model");
    let csv = cells(&dir.ok("summary model --table csv"));
    assert_eq!(csv[2][..2], ["y", "'=a|b"]);
    let of = |key: &str| number(&json[key]["c_{%}"]);
    let ends = [0, 1].map(|end| number(&json["intervals"]["c_{%}"][end]));
    let expected =
        [of("coefficients"), of("std_errors"), of("t_values"), of("p_values"), ends[0], ends[1]];
    assert_close(&(2..8).map(|index| column(&csv, index)[2]).collect::<Vec<_>>(), &expected);
    let estimate = ksgd::figure(expected[0], 6);
    let markdown = dir.ok("fit data --table markdown");
    assert!(
        markdown.contains("\n| =a\\|b | ")
            && markdown.contains(&format!("| c\\_{{%}} | {estimate} | ")),
        "{markdown}"
    );
    let latex = dir.ok("summary model --table latex");
    assert!(
        latex.contains(&format!("\n{{c\\_\\{{\\%\\}}}} & ${estimate}$ & "))
            && latex.contains("R$^2$ 0.99"),
        "{latex}"
    );
    assert_eq!(cells(&dir.ok("fit data --method sgd --table csv"))[3][3], "");
}

#[test]
fn the_figures_have_a_dot_for_each_row_or_term_up_to_a_limit() {
    let wide: String = (1..=300).map(|i| format!("g{},{}\n", i % 45, i % 45 + i % 7)).collect();
    let dir = Dir::with(&[
        ("few", &plane(1..=50, 0.1).replacen('a', "<a>", 1)),
        ("many", &plane(1..=120_000, 0.1).replacen('a', "<a>", 1)),
        ("wide", &format!("g,y\n{wide}")),
    ]);
    let dots = |call| {
        dir.ok(call);
        dir.text("figure").matches("<circle").count()
    };
    assert_eq!(dots("fit few -o model --plot-coefficients figure"), 2);
    assert!(dir.text("figure").contains("&lt;a&gt;"));
    assert_eq!(dots("fit wide --plot-coefficients figure"), 40);
    // The legend has one more.
    assert_eq!(dots("score model few --plot figure"), 51);
    assert_eq!(dots("score model many --plot figure"), 2001);
    assert_eq!(dir.ok("score model few --plot figure"), dir.ok("score model few"));
    dir.fails("summary model --plot-coefficients few", 2, "is not a plot");
}

#[test]
fn every_form_of_the_table_names_its_kind_of_errors() {
    let dir = Dir::with(&[("data", &plane(1..=50, 0.1))]);
    for form in ["text", "markdown", "latex"] {
        assert!(
            dir.ok(&format!("fit data --se hc1 --table {form}")).contains("Standard errors: HC1")
        );
    }
}

#[test]
fn a_long_table_without_statistics_shows_the_largest_slopes() {
    let row = |i: u32| format!("{} {}:1\n", if i % 150 == 140 { -9 } else { 0 }, i % 150);
    let dir = Dir::with(&[("data", &(0..1500).map(row).collect::<String>())]);
    let table = dir.ok("fit data --method reduced");
    let mut slopes = table.lines().skip_while(|line| !line.starts_with("(intercept)")).skip(1);
    assert!(slopes.next().unwrap().starts_with("140 "), "{table}");
    assert!(table.contains("and 130 more columns"));
}
