//! Kills, interruptions, full disks and long inputs.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use ksgd::{Regression, Save, Solver};
use rand::{RngExt, SeedableRng};

use crate::{Dir, LINE, assert_close, assert_within, plane, terms};

fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_ready() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn saved_rows(dir: &Dir) -> u64 {
    if dir.path("model").exists() { Regression::load(dir.path("model")).unwrap().rows() } else { 0 }
}

fn signal(child: &Child, name: &str) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status();
    assert!(kill.unwrap().success());
}

#[test]
fn after_a_hundred_kills_the_model_opens_and_ends_as_an_unbroken_fit() {
    let dir = Dir::with(&[("data", &plane(1..=200_000, 0.1))]);
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(5);
    for kill in 0..100 {
        let (before, resume) = (saved_rows(&dir), if kill > 0 { "--resume model" } else { "" });
        let mut child = dir.spawn(&format!("fit data -o model --checkpoint-every 1 {resume}"));
        wait_until(|| saved_rows(&dir) > before);
        std::thread::sleep(Duration::from_micros(rng.random_range(0..2000)));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().code(), None, "the fit ended before it was killed");
    }
    assert!(saved_rows(&dir) >= 100);
    let resumed = dir.json("fit data --resume model");
    assert_eq!(resumed["rows"], 200_000);
    assert_close(&terms(&resumed), &terms(&dir.json("fit data")));
}

#[test]
fn ctrl_c_on_a_silent_pipe_saves_every_whole_row() {
    let dir = Dir::with(&[("rest", &plane(151..=200, 0.1)), ("all", &plane(1..=200, 0.1))]);
    let mut child = dir.spawn("fit - -o model --checkpoint-every 100");
    let mut input = child.stdin.take().unwrap();
    input.write_all((plane(1..=150, 0.1) + "4,1,6").as_bytes()).unwrap();
    wait_until(|| saved_rows(&dir) == 100);
    signal(&child, "INT");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.signal(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("stopped after 150 rows"));
    assert_close(&terms(&dir.json("fit rest --resume model")), &terms(&dir.json("fit all")));
}

/// Whether the child has set its handlers, going by the last of them.
fn catches(child: &Child, signal: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let mask = status.split_once("SigCgt:").unwrap().1.split_whitespace().next().unwrap();
    u64::from_str_radix(mask, 16).unwrap() >> (signal - 1) & 1 == 1
}

#[test]
fn each_signal_saves_a_compressed_pipe_whose_writer_dies_and_then_ends_the_program() {
    for (name, number) in [("HUP", 1), ("INT", 2), ("TERM", 15)] {
        let dir = Dir::with(&[]);
        let mut child = dir.spawn("fit - -o model --checkpoint-every 100");
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(plane(1..=150, 0.1).as_bytes()).and_then(|()| packer.flush()).unwrap();
        child.stdin.as_mut().unwrap().write_all(packer.get_ref()).unwrap();
        wait_until(|| saved_rows(&dir) == 100);
        // Under nohup, the tests' own children ignore a hangup too.
        if catches(&child, number) {
            signal(&child, name);
            assert_eq!(child.wait().unwrap().signal(), Some(number as i32));
            assert_eq!(saved_rows(&dir), 150);
        } else {
            assert_eq!((name, child.wait().unwrap().code()), ("HUP", Some(1)));
        }
    }
}

#[test]
fn a_hangup_is_ignored_under_nohup() {
    let dir = Dir::with(&[("line", LINE)]);
    let script = "mkfifo pipe; nohup ksgd fit pipe -o model & exec 3>pipe; kill -HUP $!; cat line >&3; exec 3>&-; wait $!";
    assert!(dir.shell(script).status.success());
    assert_eq!(saved_rows(&dir), 5);
}

#[test]
fn a_signal_ends_the_wait_for_a_named_pipe() {
    for (call, rows) in [("fit pipe -o model", 0), ("fit line -o model --predictions pipe", 5)] {
        let dir = Dir::with(&[("line", LINE)]);
        assert!(dir.shell("mkfifo pipe").status.success());
        let mut child = dir.spawn(call);
        wait_until(|| catches(&child, 15) && saved_rows(&dir) == rows);
        signal(&child, "TERM");
        wait_until(|| child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().signal(), Some(15));
    }
}

#[test]
fn a_signal_saves_the_model_while_the_reader_of_predictions_has_stalled() {
    let dir = Dir::with(&[("data", &plane(1..=100_000, 0.1))]);
    let mut child = dir.spawn("fit data -o model --predictions - --checkpoint-every 5000");
    wait_until(|| saved_rows(&dir) >= 10_000);
    signal(&child, "TERM");
    wait_until(|| child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert_eq!(dir.json("fit data --resume model")["rows"], 100_000);
}

#[test]
fn a_fit_killed_in_a_later_file_and_pass_resumes_there() {
    let dir = Dir::with(&[("a", &plane(1..=10, 0.1)), ("b", &plane(11..=40, 0.1))]);
    let fit = "fit a b a --method reduced --passes 40";
    let mut child = dir.spawn(&format!("{fit} -o model --checkpoint-every 7"));
    let is_later = |model: Regression| !model.metadata("files").unwrap().contains("\"pass\":0");
    wait_until(|| Regression::load(dir.path("model")).is_ok_and(is_later));
    child.kill().unwrap();
    // A fit that has ended has nothing to resume.
    let finish =
        if child.wait().unwrap().success() { "summary model" } else { "fit a b a --resume model" };
    let resumed = dir.json(finish);
    assert_eq!(resumed["rows"], 50);
    assert_within(&terms(&resumed), &terms(&dir.json(fit)), 1e-7);
}

#[test]
fn a_write_that_fails_leaves_the_old_model() {
    let dir = Dir::with(&[("line", LINE), ("plane", &plane(1..=35, 0.0))]);
    dir.ok("fit line -o model");
    let before = dir.read("model");
    // A limit of 0 on the size of files fails every write, as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" fit plane -o model";
    let mut shell = Command::new("sh");
    let output =
        shell.args(["-c", script, env!("CARGO_BIN_EXE_ksgd")]).current_dir(dir.path("")).output();
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write model"));
    assert_eq!(dir.read("model"), before);
    assert_eq!(std::fs::read_dir(dir.path("")).unwrap().count(), 3);
}

#[test]
fn a_model_that_the_memory_cannot_hold_is_refused_before_it_learns() {
    let dir = Dir::with(&[("wide", &(vec!["1"; 8001].join(",") + "\n").repeat(2))]);
    // One copy of the factor would fit, but not the three that learning and reading take.
    let script = "ulimit -v 1200000; exec \"$0\" fit wide --method full --no-header";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_ksgd")]).current_dir(dir.path(""));
    let output = shell.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("could not get the memory"));
}

#[test]
fn peak_memory_is_the_same_after_ten_times_the_rows() {
    let dir = Dir::with(&[]);
    let mut child = dir.spawn("fit -");
    let (mut input, rows) =
        (child.stdin.take().unwrap(), "1.5,red,2\n0.25,blue,7\n3,red,1\n".repeat(100_000));
    let mut peak_kib_after = |repeats| {
        (0..repeats).for_each(|_| input.write_all(rows.as_bytes()).unwrap());
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next();
        peak.unwrap().parse::<u64>().unwrap()
    };
    let (short, long) = (peak_kib_after(3), peak_kib_after(27));
    drop(input);
    assert!(child.wait().unwrap().success());
    // Keeping two bytes of each row would add more than this.
    assert!(long < short + 15_000 && long < 100_000, "{short} KiB, then {long} KiB");
}

#[test]
fn a_model_too_wide_for_its_method_is_refused_with_advice() {
    let row = vec!["1"; 200_000].join(",") + "\n";
    Dir::with(&[("wide", &row.repeat(2))]).fails("fit wide --method full", 1, "sketch");
}
