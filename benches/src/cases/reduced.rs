//! Dense reduced k-SGD, beside equation (3) as printed, plain SGD and reading the rows.

use std::hint::black_box;

use ksgd::faer::MatRef;
use ksgd::{Batch, Haar, ReducedKernel, ReducedKsgd, ReducedOptions, Sgd, Solver, StepOptions};

use crate::{Case, Contest, Pooled, PrintedReduced, Stream, Suite, Target, Workload};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for p in [16, 128, 1960, 65_536] {
        for m in [1, 5, 10, 16] {
            let suite = if m == 10 { Suite::Standard } else { Suite::Quick };
            cases.push(paper::<f64>(p, m, suite));
            cases.push(paper::<f32>(p, m, if p == 1960 { suite } else { Suite::Standard }));
        }
    }
    for p in [1, 3, 17, 333, 4097, 50_000, 1_000_000] {
        cases.extend([0, 3, 7, 24, 64].map(|m| paper::<f64>(p, m, Suite::Sweep)));
    }
    let default = ReducedOptions::default();
    cases.extend([10, 100, 1960].map(|p| variant("default", p, Suite::Quick, default)));
    for p in [1, 3, 17, 333, 4097, 50_000] {
        cases.push(variant("default", p, Suite::Sweep, default));
        cases.push(variant("default", p, Suite::Sweep, ReducedOptions { memory: 7, ..default }));
        cases.push(variant(
            "forgetting",
            p,
            Suite::Sweep,
            ReducedOptions { forgetting: 0.999, ..default },
        ));
    }
    // The tight loop's other forms. The second case has the paper's form as a rival.
    let (forgetting, memory) = (0.999, 0);
    cases.push(variant(
        "forgetting",
        10,
        Suite::Standard,
        ReducedOptions { forgetting, ..default },
    ));
    cases.push(variant("default", 10, Suite::Standard, ReducedOptions { memory, ..default }));
    cases.extend([1, 5, 16].into_iter().flat_map(|m| [two_loop::<f64>(m), two_loop::<f32>(m)]));
    cases.extend([1, 5].map(threaded));
    for p in [16, 128] {
        cases.extend([1, 5].map(|m| latency(p, m)));
    }
    cases.extend([10, 1960].map(predict));
    cases.extend([3, 17, 333, 4097].into_iter().flat_map(layouts));
    cases.push(haar());
    cases
}

/// Short enough batches that the slowest rival takes a few milliseconds.
fn stream<T: Pooled>(p: usize, m: usize) -> Stream<T> {
    let stream = Stream::new(p);
    stream.with_rows((stream.rows / (m + 1)).max(if p < 100_000 { 16 } else { 4 }))
}

fn learner<T: Pooled>(
    stream: Stream<T>,
    options: ReducedOptions,
) -> impl FnMut() -> usize + 'static {
    let options = ReducedOptions { precision: T::PRECISION, ..options };
    stream.learner(ReducedKsgd::new(stream.columns, options).expect("valid options"))
}

fn printed<T: Pooled>(p: usize, m: usize) -> impl FnMut() -> usize + 'static {
    let mut model = PrintedReduced::<T>::new(p, m, 1.0);
    let stream = stream::<T>(p, m);
    let stream = stream.with_rows((stream.rows / (m / 2 + 1)).max(if m < 24 { 4 } else { 1 }));
    let mut round = move || {
        let (x, y) = stream.slices();
        x.chunks_exact(p).zip(y).for_each(|(x, &y)| model.learn(x, y));
        stream.rows
    };
    // Until its window is full it does less work.
    (0..m.div_ceil(stream.rows)).for_each(|_| _ = round());
    round
}

fn sgd<T: Pooled>(stream: Stream<T>, options: StepOptions) -> impl FnMut() -> usize + 'static {
    let options = StepOptions { precision: T::PRECISION, ..options };
    stream.learner(Sgd::new(stream.columns, options).expect("valid options"))
}

fn paper<T: Pooled>(p: usize, m: usize, suite: Suite) -> Case {
    let target = move |applies: bool, number, at_least| {
        (applies && suite != Suite::Sweep).then_some(Target { number, at_least })
    };
    Case::new(format!("reduced/{}/p={p}/m={m}", T::NAME), suite, move || {
        let (rows, options) = (stream::<T>(p, m), ReducedOptions::paper(m));
        let over_printed = match p {
            16 => target(true, 2, 2.0),
            128 => target(true, 2, 3.0),
            _ => target(true, 1, if m >= 5 { 5.0 } else { 4.0 }),
        };
        let mut contest = Contest::new(rows.row_bytes(), learner(rows, options));
        // At a million columns a wide window takes the printed recursion many seconds a row.
        if p * m * m < 300_000_000 {
            contest = contest.against("printed", over_printed, printed::<T>(p, m));
        }
        contest = contest
            .against(
                "sgd",
                target(m == 1 && p >= 1960, 3, 1.0 / 1.3),
                sgd(rows, StepOptions::plain()),
            )
            .against("read", target(m == 1 && p == 1960, 1, 0.55), rows.reader());
        if T::NAME == "f32" {
            contest = contest.against(
                "f64",
                target(p >= 1960, 4, 1.7),
                learner(stream::<f64>(p, m), options),
            );
        }
        contest
    })
}

fn variant(name: &str, p: usize, suite: Suite, options: ReducedOptions) -> Case {
    let m = options.memory;
    Case::new(format!("reduced-{name}/f64/p={p}/m={m}"), suite, move || {
        let rows = stream::<f64>(p, m);
        Contest::new(rows.row_bytes(), learner(rows, options))
            .against("paper", None, learner(rows, ReducedOptions::paper(m)))
            .against("sgd", None, sgd(rows, StepOptions::default()))
            .against("read", None, rows.reader())
    })
}

fn two_loop<T: Pooled>(m: usize) -> Case {
    Case::new(format!("reduced-two-loop/{}/p=1960/m={m}", T::NAME), Suite::Standard, move || {
        let rows = stream::<T>(1960, m);
        let options = ReducedOptions { kernel: ReducedKernel::TwoLoop, ..ReducedOptions::paper(m) };
        Contest::new(rows.row_bytes(), learner(rows, options))
            .against("printed", None, printed::<T>(1960, m))
            .against("fused", None, learner(rows, ReducedOptions::paper(m)))
    })
}

const TWO_THREADS: Option<Target> = Some(Target { number: 15, at_least: 1.7 });

fn threaded(m: usize) -> Case {
    Case::new(format!("reduced-threads/f64/p=262144/m={m}"), Suite::Standard, move || {
        let (rows, one) = (Stream::<f64>::new(262_144), ReducedOptions::paper(m));
        Contest::new(rows.row_bytes(), learner(rows, ReducedOptions { threads: 2, ..one })).against(
            "one-thread",
            TWO_THREADS,
            learner(rows, one),
        )
    })
}

fn latency(p: usize, m: usize) -> Case {
    Case::new(format!("reduced-latency/f64/p={p}/m={m}"), Suite::Standard, move || {
        let mut model = ReducedKsgd::new(p, ReducedOptions::paper(m)).expect("valid options");
        // A control loop has just computed its row, so these few stay in the cache.
        let (x, y) = Stream::<f64>::new(p).with_rows(101).slices();
        let mut rows = x.chunks_exact(p).zip(y).cycle();
        Workload::Latency(Box::new(move || {
            let (x, &y) = rows.next().expect("an endless cycle");
            black_box(model.learn(x, y).expect("a finite row"));
        }))
    })
}

fn predict(p: usize) -> Case {
    let predictor = move |threads| {
        let rows = Stream::<f64>::new(p).with_rows((1 << 22) / p);
        let mut model = ReducedKsgd::new(p, ReducedOptions { threads, ..Default::default() })
            .expect("valid options");
        model.learn_batch(rows.with_rows(100).batch()).expect("finite rows");
        let mut predictions = vec![0.0; rows.rows];
        move || {
            model.predict_into(rows.batch().rows, &mut predictions).expect("finite rows");
            rows.rows
        }
    };
    Case::new(format!("predict-threads/f64/p={p}"), Suite::Standard, move || {
        Contest::new(8 * p, predictor(2)).against("one-thread", TWO_THREADS, predictor(1)).against(
            "read",
            None,
            Stream::<f64>::new(p).reader(),
        )
    })
}

/// Rows in Fortran order and in the other precision, beside rows that need no copy.
fn layouts(p: usize) -> Vec<Case> {
    let (rows, narrow) = (Stream::<f64>::new(p), Stream::<f32>::new(p));
    let batch = move |layout: &str| match layout {
        "fortran" => {
            let (x, y) = rows.slices();
            Batch::new(MatRef::from_column_major_slice(x, rows.rows, p), y)
        }
        "f32" => narrow.batch(),
        _ => rows.batch(),
    };
    let runner = move |job: &'static str, layout: &'static str| {
        let mut model = ReducedKsgd::new(p, ReducedOptions::default()).expect("valid options");
        let mut predictions = vec![0.0; rows.rows];
        move || {
            match job {
                "learn" => model.learn_batch(batch(layout)),
                _ => model.predict_into(batch(layout).rows, &mut predictions),
            }
            .expect("finite rows");
            rows.rows
        }
    };
    let case = |(job, layout)| {
        Case::new(format!("layout-{job}/{layout}/p={p}"), Suite::Sweep, move || {
            let contest = Contest::new(rows.row_bytes(), runner(job, layout));
            contest.against("by-rows", None, runner(job, "c")).against("read", None, rows.reader())
        })
    };
    let jobs = ["learn", "predict"].into_iter();
    jobs.flat_map(|job| [(job, "fortran"), (job, "f32")]).map(case).collect()
}

fn haar() -> Case {
    Case::new("haar/f64/p=280".into(), Suite::Standard, || {
        let rows = Stream::<f64>::new(280).with_rows(64);
        let haar = Haar::new(vec![-3.0..=3.0; 280], 2).expect("finite ranges");
        let mut features = vec![0.0; rows.rows * haar.features()];
        let expand = move || {
            haar.expand_into(rows.batch().rows, &mut features).expect("finite rows");
            rows.rows
        };
        Contest::new(rows.row_bytes(), expand).against(
            "learn",
            None,
            learner(stream::<f64>(1960, 1), ReducedOptions::paper(1)),
        )
    })
}
