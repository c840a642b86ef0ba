//! `cargo xtask reproduce`: the experiments and theorems of both papers, for `docs/experiments.md`.

mod blog;
mod cost;
mod ghost;
mod low_rank;
mod report;
mod study;

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use report::Report;

use crate::shell;

/// Its argument says whether the run is quick.
type Experiment = (&'static str, fn(&mut Report, bool) -> Result<()>);

const EXPERIMENTS: &[Experiment] = &[
    ("blog", blog::run),
    ("ghost", ghost::run),
    ("cost", cost::run),
    ("low-rank", low_rank::convergence),
    ("variance", low_rank::variance_reduction),
    ("srft", low_rank::projection_error),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these
    #[arg(value_parser = EXPERIMENTS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    experiments: Vec<String>,
    /// Small sizes, in seconds; writes under target/reproduce and leaves the docs alone
    #[arg(long)]
    quick: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let docs = shell::root().join("docs");
    let folder =
        if arguments.quick { shell::root().join("target/reproduce") } else { docs.clone() };
    let mut report = Report::new(&docs, folder)?;
    let wanted = &arguments.experiments;
    for (name, run) in EXPERIMENTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            let start = ThreadTime::now();
            run(&mut report, arguments.quick)?;
            report.write_claims(name)?;
            println!("{name}: {:.1} s\n", start.elapsed().as_secs_f64());
        }
    }
    report.fill("hardware", &format!("Measured on {}, using one core.\n", shell::hardware()))?;
    let surprises = report.finish()?;
    ensure!(surprises.is_empty(), "not what the page says:\n{}", surprises.join("\n"));
    Ok(())
}
