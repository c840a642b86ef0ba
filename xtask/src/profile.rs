//! `cargo xtask profile CASE`: the hot spots of one benchmark case.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ksgd_benches::{Workload, cases};

use crate::shell;

const LINES: usize = 25;

#[derive(clap::Args)]
pub struct Arguments {
    /// A case's name, as `bench` prints it
    case: String,
    /// How long to run it
    #[arg(long, default_value_t = 4)]
    seconds: u64,
    /// Use callgrind even if perf works
    #[arg(long)]
    callgrind: bool,
    /// Only run the case: this is what the profiler starts
    #[arg(long, hide = true)]
    bare: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let case = cases::all().into_iter().find(|case| case.name == arguments.case);
    let case = case.with_context(|| {
        format!("no case is named {:?}; `cargo xtask bench` lists them", arguments.case)
    })?;
    if arguments.bare {
        let mut round = match (case.build)() {
            Workload::Throughput(mut contest) => Box::new(move || _ = (contest.ours)()),
            Workload::Latency(call) => call,
        };
        round();
        measured_rounds(&mut round, Duration::from_secs(arguments.seconds));
        return Ok(());
    }
    let folder = shell::root().join("target/profile");
    std::fs::create_dir_all(&folder)?;
    let perf_works = || shell::output(perf_record(&folder.join("perf.data")).arg("true")).is_ok();
    let (report, data) = if !arguments.callgrind && perf_works() {
        let data = folder.join("perf.data");
        shell::output(bare(&mut perf_record(&data), arguments)?)?;
        let mut report = Command::new("perf");
        report.args(["report", "--stdio", "--quiet", "--sort=symbol", "--percent-limit=0.5", "-i"]);
        (report, data)
    } else {
        eprintln!("counting instructions with callgrind, which runs AVX2 at most");
        let data = folder.join("callgrind.out");
        let mut record = Command::new("valgrind");
        record.args(["--tool=callgrind", "--toggle-collect=*measured_rounds*"]);
        record.arg(format!("--callgrind-out-file={}", data.display()));
        shell::output(bare(&mut record, arguments)?).context("profiling needs perf or valgrind")?;
        (Command::new("callgrind_annotate"), data)
    };
    let report = shell::output({ report }.arg(&data))?;
    report
        .lines()
        .filter(|line| line.contains('%'))
        .take(LINES)
        .for_each(|line| println!("{}", line.trim_end()));
    println!("the whole profile is in {}", data.display());
    Ok(())
}

/// Out of line, so that callgrind can leave out the set-up.
#[inline(never)]
fn measured_rounds(round: &mut dyn FnMut(), duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {
        round();
    }
}

fn perf_record(data: &Path) -> Command {
    let mut command = Command::new("perf");
    command.args(["record", "--quiet", "-o"]).arg(data).arg("--");
    command
}

fn bare<'a>(profiler: &'a mut Command, arguments: &Arguments) -> Result<&'a mut Command> {
    let seconds = format!("--seconds={}", arguments.seconds);
    Ok(profiler.arg(std::env::current_exe()?).args([
        "profile",
        "--bare",
        &seconds,
        &arguments.case,
    ]))
}
