//! `cargo xtask profile CASE`: the hot spots of one benchmark case.

mod sources;

use std::path::{Path, PathBuf};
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
        println!("{}", load_address().unwrap_or_default());
        round();
        measured_rounds(&mut round, Duration::from_secs(arguments.seconds));
        return Ok(());
    }
    let folder = shell::root().join("target/profile");
    std::fs::create_dir_all(&folder)?;
    let (program, data) = (build_with_line_tables()?, folder.join("perf.data"));
    let mut bare = vec![program.clone().into_os_string()];
    let seconds = format!("--seconds={}", arguments.seconds);
    bare.extend(["profile", "--bare", &seconds, &arguments.case].map(Into::into));
    if !arguments.callgrind && shell::output(perf_record(&data).arg("true")).is_ok() {
        let base = shell::output(perf_record(&data).args(bare))?;
        let base = u64::from_str_radix(base.trim(), 16).context("the load address is unknown")?;
        print!("{}", sources::report(&data, &program, base, arguments.seconds as f64)?);
        println!("\nthe whole profile is in {}", data.display());
        return Ok(());
    }
    eprintln!("counting instructions with callgrind, which runs AVX2 at most");
    let (mut record, data) = (Command::new("valgrind"), folder.join("callgrind.out"));
    record.args(["--tool=callgrind", "--toggle-collect=*measured_rounds*"]);
    record.arg(format!("--callgrind-out-file={}", data.display()));
    shell::output(record.args(bare)).context("profiling needs perf or valgrind")?;
    let report = shell::output(Command::new("callgrind_annotate").arg(&data))?;
    for line in report.lines().filter(|line| line.contains('%')).take(LINES) {
        println!("{}", line.trim_end());
    }
    println!("\nthe whole profile is in {}", data.display());
    Ok(())
}

/// This program again, as a release build that knows its source lines.
fn build_with_line_tables() -> Result<PathBuf> {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--profile=profiling", "--bin=xtask"]).current_dir(shell::root());
    shell::run(&mut build)?;
    let running = std::env::current_exe()?;
    let target = running.ancestors().nth(2).context("xtask runs from the target folder")?;
    Ok(target.join("profiling").join(running.file_name().context("xtask has a name")?))
}

/// Where Linux has loaded this program, in hexadecimal.
fn load_address() -> Option<String> {
    Some(std::fs::read_to_string("/proc/self/maps").ok()?.split_once('-')?.0.into())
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
