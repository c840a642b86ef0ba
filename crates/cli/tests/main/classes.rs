//! Classes and counts.

use super::*;

const ODDS: [(u8, usize); 8] = [(0, 1), (0, 0), (0, 0), (0, 0), (1, 1), (1, 1), (1, 1), (1, 0)];

fn odds(labels: [&str; 2], rows: impl Iterator<Item = usize>) -> String {
    rows.fold("x,y\n".into(), |text, row| {
        text + &format!("{},{}\n", ODDS[row].0, labels[ODDS[row].1])
    })
}

fn errors(fit: &Value) -> [f64; 2] {
    [number(&fit["intercept_std_error"]), number(&fit["std_errors"]["x"])]
}

#[test]
fn any_two_labels_give_the_same_fit_in_either_order() {
    let codings = [["0", "1"], ["-1", "1"], ["1", "2"], ["false", "true"], ["no", "yes"]];
    for (labels, positive) in codings.into_iter().zip(["1", "1", "2", "1", "yes"]) {
        for data in [odds(labels, 0..8), odds(labels, (0..8).rev())] {
            let fit = fit(&data, if positive == "yes" { "" } else { "--family binomial" });
            assert_within(&terms(&fit), &[-1.098612, 2.197225], 1e-6);
            assert_within(&errors(&fit), &[1.154701, 1.632993], 1e-6);
            assert_eq!(
                (&fit["positive_class"], &fit["family"]),
                (&positive.into(), &"binomial".into())
            );
        }
    }
    let turned = fit(&odds(["no", "yes"], 0..8), "--classes yes,no");
    assert_within(&terms(&turned), &[1.098612, -2.197225], 1e-6);
}

#[test]
fn sorted_classes_give_the_exact_fit_from_files_and_pipes() {
    // The first file has one class, which turns out to be the positive one.
    let [first, second] =
        [[0, 4, 5, 6], [1, 2, 3, 7]].map(|rows| odds(["no", "yes"], rows.repeat(1000).into_iter()));
    let dir = Dir::with(&[("a", &first), ("b", &second), ("all", &(second.clone() + &first[4..]))]);
    let piped = serde_json::from_slice(&dir.shell("cat all | ksgd fit - --json").stdout).unwrap();
    for fit in [
        dir.json("fit all"),
        dir.json("fit a b"),
        dir.json("fit a b --checkpoint-every 3000 -o m"),
        piped,
    ] {
        assert_within(&terms(&fit), &[-1.098612, 2.197225], 1e-6);
        assert_within(&errors(&fit), &[0.036515, 0.051640], 1e-4);
        assert_eq!(
            (&fit["exact"], &fit["converged"], &fit["rows"]),
            (&true.into(), &true.into(), &8000.into())
        );
    }
}

#[test]
fn a_classifier_predicts_classes_and_is_scored_as_one() {
    let dir = Dir::with(&[("data", &odds(["no", "yes"], 0..8)), ("new", "x\n0\nNA\n1\n")]);
    assert!(dir.ok("fit data -o m").contains("Positive class: yes"));
    let predicted = dir.ok("predict m new");
    let lines: Vec<Vec<&str>> = predicted.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(lines[0], ["class", "probability_no", "probability_yes"]);
    assert_eq!([lines[1][0], lines[2][0], lines[3][0]], ["no", "", "yes"]);
    assert_close(
        &[lines[1][1], lines[1][2], lines[3][2]].map(|cell| cell.parse().unwrap()),
        &[0.75, 0.25, 0.75],
    );
    assert!(
        dir.ok("predict m new --interval 0.9")
            .starts_with("class,probability_no,probability_yes,lower,upper\n")
    );
    let score = dir.json("score m data");
    let log_loss = -(0.25 * 0.25_f64.ln() + 0.75 * 0.75_f64.ln());
    assert_close(
        &["log_loss", "accuracy", "auc"].map(|name| number(&score[name])),
        &[log_loss, 0.75, 0.75],
    );
    dir.write("odd", "x,y\n0,no\n1,maybe\n");
    dir.fails("score m odd", 1, "line 3");
}

/// Three classes whose shares at x = 0 and 1 are (½, ¼, ¼) and (¼, ¼, ½).
fn three(labels: [&str; 3], classes: &[usize]) -> String {
    let rows = [(0, 0), (0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 2)].repeat(50);
    let chosen = rows.into_iter().filter(|(_, class)| classes.contains(class));
    chosen.fold("x,y\n".into(), |text, (x, class)| text + &format!("{x},{}\n", labels[class]))
}

#[test]
fn more_classes_are_fitted_against_the_rest_whenever_they_appear() {
    for (labels, options) in [(["ant", "bee", "cat"], ""), (["1", "2", "10"], "--text y")] {
        let [all, late, early] =
            [&[0, 1, 2][..], &[0], &[1, 2]].map(|classes| three(labels, classes));
        let dir =
            Dir::with(&[("all", &all), ("early", &early), ("late", &late), ("new", "x\n1\n")]);
        for files in ["all", "early late", "late early"] {
            assert_eq!(
                dir.json(&format!("fit {files} {options} -o m"))["classes"],
                serde_json::json!(labels)
            );
            let predicted = dir.ok("predict m new");
            let line: Vec<&str> = predicted.lines().nth(1).unwrap().split(',').collect();
            assert_eq!(line[0], labels[2]);
            assert_close(&[1, 2, 3].map(|cell| line[cell].parse().unwrap()), &[0.25, 0.25, 0.5]);
            assert_close(&[number(&dir.json("score m all")["accuracy"])], &[0.5]);
        }
    }
}

#[test]
fn a_resumed_or_merged_classifier_takes_new_classes() {
    let labels = ["ant", "bee", "cat"];
    let dir = Dir::with(&[("two", &three(labels, &[1, 2])), ("all", &three(labels, &[0, 1, 2]))]);
    dir.ok("fit two -o first");
    dir.ok("fit all -o second --predictions p");
    assert!(dir.text("p").starts_with("prediction_y=ant,prediction_y=bee,prediction_y=cat\n"));
    let resumed = dir.json("fit all --resume first -o resumed");
    assert_eq!(
        (&resumed["classes"], &resumed["exact"]),
        (&serde_json::json!(labels), &false.into())
    );
    assert_close(&[number(&dir.json("score resumed all")["accuracy"])], &[0.5]);
    dir.ok("merge second resumed -o merged");
    assert_close(&[number(&dir.json("score merged all")["accuracy"])], &[0.5]);
}

#[test]
fn a_target_outside_its_range_names_its_line() {
    let dir = Dir::with(&[("three", "x,y\n1,0\n2,1\n3,2\n"), ("odd", "x,y\n1,1\n2,0\n3,-1.5\n")]);
    dir.fails("fit three --family binomial", 1, "line 4");
    dir.fails("fit odd --family binomial", 1, "line 4");
    dir.fails("fit odd --family poisson", 1, "line 4");
    dir.fails("fit odd --family gamma", 1, "line 3");
}

#[test]
fn separation_is_named() {
    let fit = fit("x,y\n1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n", "--family binomial");
    assert_eq!(
        (&fit["undetermined"]["x"], &fit["p_values"]["x"]),
        (&"separating".into(), &Value::Null)
    );
    assert!(fit["notes"][0].as_str().unwrap().ends_with("by x"));
}

#[test]
fn counts_take_their_exposure_from_a_formula() {
    let dir = Dir::with(&[
        ("data", "x,t,n\n0,1,2\n0,3,6\n1,1,9\n1,2,15\n"),
        ("new", "x,t\n1,5\n"),
        ("bare", "x\n1\n"),
    ]);
    let fit = dir.json("fit data --family poisson --formula n~x+offset(log(t)) -o m");
    assert_close(&terms(&fit), &[2.0_f64.ln(), 4.0_f64.ln()]);
    assert_within(
        &[number(&fit["deviance"]), number(&fit["null_deviance"])],
        &[0.183939, 13.818640],
        1e-5,
    );
    assert_close(&dir.predictions("predict m new --interval 0.9"), &[40.0]);
    assert_within(&[number(&dir.json("score m data")["mean_deviance"])], &[0.183939 / 4.0], 1e-5);
    dir.fails("predict m bare", 1, "\"t\"");
}
