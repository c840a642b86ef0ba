//! The program, run as a user would run it.

mod analysis;
mod calls;
mod classes;
mod columns;
mod corpus;
mod designs;
mod faults;
mod files;
mod formulas;
mod groups;
mod inference;
mod lost_work;
mod manual;
mod models;
mod penalties;
mod pipes;
mod real_data;
mod survival;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

const LINE: &str = "x,y\n1,3\n2,5\n3,7\n4,9\n5,11\n";

/// Rows `rows` (from 1) of `y = 1 + 2a - 3b + noise · sin(i)`, with a header.
fn plane(rows: std::ops::RangeInclusive<u32>, noise: f64) -> String {
    table("a,b,y", rows, |i| {
        let (a, b) = (i % 7.0, i % 5.0);
        [a, b, 1.0 + 2.0 * a - 3.0 * b + noise * i.sin()]
    })
}

fn table<const N: usize>(
    header: &str,
    rows: std::ops::RangeInclusive<u32>,
    row: impl Fn(f64) -> [f64; N],
) -> String {
    let mut text = format!("{header}\n");
    for i in rows {
        writeln!(text, "{}", row(i.into()).map(|x| format!("{x:?}")).join(",")).unwrap();
    }
    text
}

/// A temporary folder to run the program in.
struct Dir(tempfile::TempDir);

impl Dir {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| dir.write(name, content));
        dir
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn command(&self, call: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ksgd"));
        command.args(call.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs a script in which `ksgd` is the program.
    fn shell(&self, script: &str) -> std::process::Output {
        let program = PathBuf::from(env!("CARGO_BIN_EXE_ksgd"));
        let path =
            format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
        Command::new("sh")
            .args(["-c", script])
            .env("PATH", path)
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    /// Starts the program with pipes for all three streams.
    fn spawn(&self, call: &str) -> Child {
        let mut command = self.command(call);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Standard output and standard error of a call that must end with `status`.
    #[track_caller]
    fn run(&self, call: &str, status: i32) -> (String, String) {
        let output = self.command(call).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|x| String::from_utf8(x).unwrap());
        assert_eq!(output.status.code(), Some(status), "ksgd {call}\n{err}");
        (out, err)
    }

    #[track_caller]
    fn ok(&self, call: &str) -> String {
        self.run(call, 0).0
    }

    #[track_caller]
    fn json(&self, call: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{call} --json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, call: &str, status: i32, message: &str) {
        let (_, err) = self.run(call, status);
        assert!(err.contains(message), "ksgd {call}\n{err}");
    }

    /// The first field of each line of predictions.
    #[track_caller]
    fn predictions(&self, call: &str) -> Vec<f64> {
        first_fields(&self.ok(call))
    }
}

fn first_fields(csv: &str) -> Vec<f64> {
    csv.lines().skip(1).map(|line| line.split(',').next().unwrap().parse().unwrap()).collect()
}

/// The JSON of a fit of one file.
#[track_caller]
fn fit(data: &str, options: &str) -> Value {
    Dir::with(&[("data", data)]).json(&format!("fit data {options}"))
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The intercept, then the coefficients.
fn terms(fit: &Value) -> Vec<f64> {
    let slopes = fit["coefficients"].as_object().unwrap().values();
    [&fit["intercept"]].into_iter().chain(slopes).map(number).collect()
}

/// Equal to a relative 1e-9, or an absolute one where 0 is expected. NaN equals NaN.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64]) {
    assert_within(found, expected, 1e-9);
}

#[track_caller]
fn assert_within(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = |(x, y): (&f64, &f64)| {
        (x - y).abs() <= tolerance * if *y == 0.0 { 1.0 } else { y.abs() }
            || x.is_nan() && y.is_nan()
    };
    let are_close = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(are_close, "found {found:?}, expected {expected:?}");
}
