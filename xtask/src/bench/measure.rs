//! Timing that survives a noisy machine: short rounds, taken in turns, compared pair by pair.

use std::time::{Duration, Instant};

use ksgd_benches::{Contest, Runner, Workload};
use serde::{Deserialize, Serialize};

const FEWEST_ROUNDS: usize = 3;
const LATENCY_CALLS: usize = 200_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Measurement {
    pub case: String,
    /// The median round.
    pub ns_per_row: f64,
    pub fastest_ns_per_row: f64,
    pub gb_per_s: Option<f64>,
    pub ratios: Vec<Ratio>,
}

/// A rival's time over ours, or for latency the median over the 99.9th percentile: higher is better.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ratio {
    pub against: String,
    pub ratio: f64,
    pub target_number: Option<u32>,
    pub at_least: Option<f64>,
}

pub fn measure(case: &str, workload: Workload, budget: Duration) -> Measurement {
    match workload {
        Workload::Throughput(contest) => throughput(case, contest, budget),
        Workload::Latency(call) => latency(case, call),
    }
}

fn throughput(case: &str, mut contest: Contest, budget: Duration) -> Measurement {
    let mut runners: Vec<&mut Runner> = vec![&mut contest.ours];
    runners.extend(contest.rivals.iter_mut().map(|rival| &mut rival.run));
    let mut round =
        || -> Vec<f64> { runners.iter_mut().map(|runner| ns_per_row(runner)).collect() };
    round();
    let (start, mut rounds) = (Instant::now(), Vec::new());
    while rounds.len() < FEWEST_ROUNDS || start.elapsed() < budget {
        rounds.push(round());
    }
    let ours = sorted(rounds.iter().map(|times| times[0]));
    let ratios = contest.rivals.iter().zip(1..).map(|(rival, index)| Ratio {
        against: rival.name.into(),
        ratio: quantile(&sorted(rounds.iter().map(|times| times[index] / times[0])), 0.5),
        target_number: rival.target.map(|target| target.number),
        at_least: rival.target.map(|target| target.at_least),
    });
    Measurement {
        case: case.into(),
        ns_per_row: quantile(&ours, 0.5),
        fastest_ns_per_row: ours[0],
        gb_per_s: Some(contest.row_bytes as f64 / quantile(&ours, 0.5)),
        ratios: ratios.collect(),
    }
}

fn ns_per_row(runner: &mut Runner) -> f64 {
    let start = Instant::now();
    let rows = runner();
    start.elapsed().as_nanos() as f64 / rows as f64
}

fn latency(case: &str, mut call: Box<dyn FnMut()>) -> Measurement {
    (0..LATENCY_CALLS / 10).for_each(|_| call());
    let times = sorted((0..LATENCY_CALLS).map(|_| {
        let start = Instant::now();
        call();
        start.elapsed().as_nanos() as f64
    }));
    let median = quantile(&times, 0.5);
    let tail = Ratio {
        against: "median/p99.9".into(),
        ratio: median / quantile(&times, 0.999),
        target_number: Some(16),
        at_least: Some(1.0 / 3.0),
    };
    Measurement {
        case: case.into(),
        ns_per_row: median,
        fastest_ns_per_row: times[0],
        gb_per_s: None,
        ratios: vec![tail],
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}
