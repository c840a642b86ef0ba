//! `cargo xtask bench`: every case beside its rivals, as one table.

pub mod figure;
mod history;
mod measure;
mod peers;
mod report;

use std::time::Duration;

use anyhow::{Result, ensure};
use ksgd_benches::{Suite, cases};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the cases whose name contains one of these
    filters: Vec<String>,
    /// The main cases, briefly: under a minute
    #[arg(long, conflicts_with = "sweep")]
    quick: bool,
    /// Add the shapes that nothing was tuned to
    #[arg(long)]
    sweep: bool,
    /// Every target, with the Python package and the program beside other tools
    #[arg(long, conflicts_with_all = ["quick", "against"])]
    peers: bool,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Keep this run under a name
    #[arg(long, value_name = "NAME")]
    save: Option<String>,
    /// Fail if a case is slower than in the run kept under this name
    #[arg(long, value_name = "NAME")]
    against: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (suite, budget) = match (arguments.quick, arguments.sweep) {
        (true, _) => (Suite::Quick, Duration::from_millis(400)),
        (_, true) => (Suite::Sweep, Duration::from_millis(500)),
        _ => (Suite::Standard, Duration::from_millis(1500)),
    };
    let wanted = |name: &str| {
        arguments.filters.is_empty() || arguments.filters.iter().any(|filter| name.contains(filter))
    };
    let mut cases = cases::all();
    cases.retain(|case| case.suite <= suite && wanted(&case.name));
    cases.retain(|case| !arguments.peers || case.suite < Suite::Sweep);
    ensure!(arguments.peers || !cases.is_empty(), "no case is named like {:?}", arguments.filters);
    let peers = arguments.peers.then(|| peers::prepare(arguments)).transpose()?;
    let earlier = arguments.against.as_deref().map(history::load).transpose()?;

    if !arguments.json {
        println!("{}", report::heading());
    }
    let mut results = Vec::new();
    let mut report = |result| {
        if !arguments.json {
            println!("{}", report::line(&result));
        }
        results.push(result);
    };
    for case in &cases {
        let workload = (case.build)();
        if !arguments.peers || workload.has_target() {
            report(measure::measure(&case.name, workload, budget));
        }
    }
    if let Some(peers) = peers {
        peers::run(peers, report)?;
    }
    if arguments.json {
        println!(
            "{:#}",
            serde_json::json!({"hardware": crate::shell::hardware(), "cases": results})
        );
    } else {
        print!("{}", report::targets(&results));
    }
    if let Some(name) = &arguments.save {
        history::save(name, &results)?;
    }
    let Some(earlier) = earlier else { return Ok(()) };
    history::check(&earlier, &results, |index| {
        measure::measure(&cases[index].name, (cases[index].build)(), 2 * budget)
    })
}
