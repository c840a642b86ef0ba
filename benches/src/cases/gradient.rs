//! The gradient methods, each beside the time to read its rows.

use std::hint::black_box;

use ksgd::{
    AdaFull, AdaGrad, AdaLr, Batch, LowRankOptions, Olbfgs, QuasiNewtonOptions, RadaGrad, RadaVr,
    Result, Sgd, Solver, SparseAdaGrad, SparseRows, SparseSgd, Sqn, StepOptions,
};

use crate::{Case, Contest, Pooled, Stream, Suite};

const SPARSE_ROWS: usize = 1 << 14;
const NON_ZEROS: usize = 80;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for p in [1, 3, 10, 17, 100, 333, 1960, 4097, 50_000] {
        let suite = match p {
            100 => Suite::Quick,
            10 | 1960 => Suite::Standard,
            _ => Suite::Sweep,
        };
        cases.extend(linear_cost::<f64>(p, suite));
        cases.extend(linear_cost::<f32>(p, Suite::Sweep));
        cases.extend(matrix_forms(p, suite));
    }
    for (p, suite) in [(10_000, Suite::Quick), (10_000_000, Suite::Standard)] {
        cases.extend([
            sparse("sgd", p, suite, SparseSgd::new),
            sparse("adagrad", p, suite, SparseAdaGrad::new),
        ]);
    }
    cases
}

fn linear_cost<T: Pooled>(p: usize, suite: Suite) -> [Case; 5] {
    let step = StepOptions { precision: T::PRECISION, ..StepOptions::default() };
    let plain = StepOptions { precision: T::PRECISION, ..StepOptions::plain() };
    let quasi_newton = QuasiNewtonOptions { step, ..Default::default() };
    let stream = Stream::<T>::new(p);
    [
        dense("sgd", stream, suite, move || Sgd::new(p, step)),
        dense("sgd-plain", stream, suite, move || Sgd::new(p, plain)),
        dense("adagrad", stream, suite, move || AdaGrad::new(p, step)),
        dense("sqn", stream, suite, move || Sqn::new(p, quasi_newton)),
        dense("olbfgs", stream, suite, move || Olbfgs::new(p, quasi_newton)),
    ]
}

fn matrix_forms(p: usize, suite: Suite) -> Vec<Case> {
    let (options, stream) = (LowRankOptions::default(), Stream::<f64>::new(p));
    let mut cases = vec![
        dense("radagrad", stream.with_rows(64), suite, move || RadaGrad::new(p, options)),
        rada_vr(stream.with_rows(64), suite),
    ];
    if p <= 4096 {
        cases.push(dense("ada-lr", stream.with_rows(4), suite, move || AdaLr::new(p, options)));
    }
    if p <= 1024 {
        cases.push(dense("ada-full", stream.with_rows(4), suite, move || {
            AdaFull::new(p, options.step)
        }));
    }
    cases
}

fn dense<T: Pooled, S: Solver + 'static>(
    name: &str,
    stream: Stream<T>,
    suite: Suite,
    new: impl Fn() -> Result<S> + 'static,
) -> Case {
    Case::new(format!("{name}/{}/p={}", T::NAME, stream.columns), suite, move || {
        let ours = stream.learner(new().expect("valid options"));
        Contest::new(stream.row_bytes(), ours).against("read", None, stream.reader())
    })
}

/// The time for each row read: the first pass, two gradients, and two steps for each row.
fn rada_vr(stream: Stream<f64>, suite: Suite) -> Case {
    Case::new(format!("rada-vr/f64/p={}", stream.columns), suite, move || {
        let mut model = RadaVr::new(stream.columns, Default::default()).expect("valid options");
        let ours = move || {
            model.reset();
            model.epoch(stream.batch()).expect("finite rows");
            model.rows() as usize
        };
        Contest::new(stream.row_bytes(), ours).against("read", None, stream.reader())
    })
}

/// The floor is a dot product of each row with a plain vector of slopes.
fn sparse<S: Solver + 'static>(
    name: &str,
    p: usize,
    suite: Suite,
    new: fn(usize, StepOptions) -> Result<S>,
) -> Case {
    Case::new(format!("{name}/sparse/p={p}"), suite, move || {
        let (values, targets) = Stream::<f64>::new(NON_ZEROS).with_rows(SPARSE_ROWS).slices();
        let offsets: Vec<usize> = (0..=SPARSE_ROWS).map(|row| row * NON_ZEROS).collect();
        let band = p / NON_ZEROS;
        let index =
            |(i, x): (usize, &f64)| (i % NON_ZEROS * band + x.to_bits() as usize % band) as u32;
        let indices: Vec<u32> = values.iter().enumerate().map(index).collect();
        let (gathered, slopes) = (indices.clone(), vec![1.0; p]);
        let mut solver = new(p, StepOptions::default()).expect("valid options");
        let ours = move || {
            let rows = SparseRows::new(&offsets, &indices, values).expect("matching lengths");
            solver.learn_batch(Batch::new(rows, targets)).expect("finite rows");
            SPARSE_ROWS
        };
        Contest::new(12 * NON_ZEROS, ours).against("gather", None, move || {
            black_box(
                gathered.iter().zip(values).map(|(&j, x)| x * slopes[j as usize]).sum::<f64>(),
            );
            SPARSE_ROWS
        })
    })
}
