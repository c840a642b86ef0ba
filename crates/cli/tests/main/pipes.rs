//! Standard input and output.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::mpsc::channel;
use std::time::Duration;

use crate::{Dir, LINE, assert_close, plane, terms};

/// Reads the child's lines, and fails if one does not come. It would never come if the program
/// waited for more input, so the limit can be generous.
fn lines_of(child: &mut Child) -> impl Fn() -> String + use<> {
    let (sender, receiver) = channel();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    std::thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| sender.send(line)));
    move || receiver.recv_timeout(Duration::from_secs(30)).expect("an answer")
}

#[test]
fn predict_answers_each_line_while_the_pipe_stays_open() {
    let dir = Dir::with(&[("line", LINE), ("sparse", "3 1:1\n5 1:2\n")]);
    for (data, header, prefix) in [("line", "x\n", ""), ("line", "", ""), ("sparse", "", "0 1:")] {
        dir.ok(&format!("fit {data} -o model"));
        let mut child = dir.spawn("predict model -");
        let (next_line, mut input) = (lines_of(&mut child), child.stdin.take().unwrap());
        assert_eq!(next_line(), "prediction");
        input.write_all(header.as_bytes()).unwrap();
        for x in [1.0, 10.0, -4.0] {
            writeln!(input, "{prefix}{x}").unwrap();
            assert_close(&[next_line().parse().unwrap()], &[1.0 + 2.0 * x]);
        }
        drop(input);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn fit_answers_each_line_before_learning_it() {
    let dir = Dir::with(&[]);
    let mut child = dir.spawn("fit - --predictions -");
    let (next_line, mut input) = (lines_of(&mut child), child.stdin.take().unwrap());
    input.write_all(b"x,y\n1,3\n2,5\n").unwrap();
    assert_eq!([(); 3].map(|()| next_line())[0], "prediction");
    input.write_all(b"10,0\n").unwrap();
    assert_close(&[next_line().parse().unwrap()], &[21.0]);
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_compressed_pipe_gives_the_files_fit() {
    let data = plane(1..=60_000, 0.1);
    let dir = Dir::with(&[("data", &data)]);
    let mut child = dir.spawn("fit - --json");
    let input = child.stdin.take().unwrap();
    flate2::write::GzEncoder::new(input, flate2::Compression::fast())
        .write_all(data.as_bytes())
        .unwrap();
    let piped = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(terms(&piped), terms(&dir.json("fit data")));
}

#[test]
fn what_needs_the_rows_twice_refuses_a_pipe() {
    let dir = Dir::with(&[("line", LINE)]);
    for (options, message) in [
        ("--haar 1", "--haar-range"),
        ("--method sgd --passes 2 -o m --checkpoint-every 9", "needs files"),
    ] {
        let mut command = dir.command(&format!("fit - {options}"));
        let output =
            command.stdin(std::fs::File::open(dir.path("line")).unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message));
    }
}

#[test]
fn a_pipe_has_its_further_passes_from_a_cache() {
    let rows: String =
        (1..=3000).map(|i| format!("{},g{},{}\n", i % 7, i / 500, i % 7 + i / 500)).collect();
    let dir = Dir::with(&[("data", &format!("x,g,y\n{rows}"))]);
    let options = "--method sgd --passes 3";
    let mut command = dir.command(&format!("fit - --json {options}"));
    let output = command.stdin(std::fs::File::open(dir.path("data")).unwrap()).output().unwrap();
    let piped = terms(&serde_json::from_slice(&output.stdout).unwrap());
    // With checkpoints, the file is read each time.
    assert_close(
        &piped,
        &terms(&dir.json(&format!("fit data {options} -o m --checkpoint-every 1h"))),
    );
    assert_close(&piped, &terms(&dir.json(&format!("fit data {options} -o m"))));
    assert_ne!(piped, terms(&dir.json("fit data --method sgd")));
    assert!(dir.run("fit data --resume m", 0).1.contains("passing over all 3000 rows"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let dir = Dir::with(&[("data", &plane(1..=50_000, 0.1))]);
    for call in ["fit data -o model --predictions -", "predict model data"] {
        let mut child = dir.spawn(call);
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{call}");
    }
}

#[test]
fn a_column_that_repeats_only_after_the_sample_of_a_pipe_is_not_lost() {
    let rows = |ids: usize| -> String {
        let row = |i: usize| format!("{:x>200},{},{}\n", i % ids, i % 7, i % 7 + i % ids % 2);
        std::iter::once("id,x,y\n".into()).chain((0..8000).map(row)).collect()
    };
    let dir = Dir::with(&[("panel", &rows(6000)), ("unique", &rows(8000))]);
    let refused = dir.shell("cat panel | ksgd fit - -o model");
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("its values repeat; name it in --text")
    );
    assert!(!refused.status.success() && !dir.path("model").exists());
    for call in
        ["panel | ksgd fit - --text id", "panel | ksgd fit - --ignore id", "unique | ksgd fit -"]
    {
        assert!(dir.shell(&format!("cat {call}")).status.success(), "{call}");
    }
}
