//! Our side of every standard case under criterion; the times are per row.

use std::time::Instant;

use criterion::Criterion;
use ksgd_benches::{Runner, Suite, Workload, cases};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for case in cases::all().into_iter().filter(|case| case.suite <= Suite::Standard) {
        let mut runner: Option<Runner> = None;
        criterion.bench_function(&case.name, |bencher| {
            let run = runner.get_or_insert_with(|| match (case.build)() {
                Workload::Throughput(contest) => contest.ours,
                Workload::Latency(mut call) => Box::new(move || {
                    call();
                    1
                }),
            });
            bencher.iter_custom(|wanted| {
                let (start, mut rows) = (Instant::now(), 0);
                while rows < wanted {
                    rows += run() as u64;
                }
                start.elapsed().mul_f64(wanted as f64 / rows as f64)
            });
        });
    }
    criterion.final_summary();
}
