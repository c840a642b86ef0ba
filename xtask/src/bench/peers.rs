//! `--peers`: the Python package and the program beside other tools.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Arguments;
use super::measure::Measurement;
use crate::shell::root;
use crate::test::{build_package, environment, program};

/// Builds and installs what the comparisons need, and returns the command that runs them.
pub fn prepare(arguments: &Arguments) -> Result<Command> {
    let scripts = root().join("benches/peers");
    let mut command = Command::new(environment("peers", &scripts.join("requirements.txt"))?);
    command.env("PYTHONPATH", build_package(&["--release", "--workspace", "--all-features"])?);
    command.arg(scripts.join("run.py")).arg("--program").arg(program());
    if let Some(dir) = ksgd_testdata::shared_dir("targets 10 to 12, and the tools' accuracy") {
        command.arg("--shared").arg(dir);
    }
    command.args(arguments.sweep.then_some("--sweep")).args(&arguments.filters);
    Ok(command)
}

pub fn run(mut command: Command, mut report: impl FnMut(Measurement)) -> Result<()> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stdout.take().context("its output is piped")?).lines() {
        report(serde_json::from_str(&line?)?);
    }
    ensure!(child.wait()?.success(), "the comparisons failed");
    Ok(())
}
