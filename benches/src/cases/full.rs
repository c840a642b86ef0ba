//! Full k-SGD, against faer's batch solutions and Algorithm 1 as printed. The targets that
//! name another tool are measured beside that tool, by `cargo xtask bench --peers`.

use std::hint::black_box;
use std::time::Instant;

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::solvers::{Solve, SolveLstsq};
use faer::{Accum, ColRef, Mat, MatRef, Par, Side};
use ksgd::{Alpha, Batch, FullKsgd, FullOptions, Level, Rows, Solver, SparseRows};
use ksgd_kernels::blas;

use crate::{Case, Contest, Stream, Suite, Target, Workload};

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |name: &str, widths: &[usize], suite, build: fn(usize) -> Workload| {
        let case = |&p: &usize| Case::new(format!("full/{name}/p={p}"), suite, move || build(p));
        cases.extend(widths.iter().map(case));
    };
    for (widths, suite) in [(&[10, 100][..], Suite::Quick), (&[1, 3, 17, 333], Suite::Sweep)] {
        add("fit", widths, suite, |p| whole_fit(p).into());
        add("fit-dependent", widths, suite, |p| dependent_fit(p, 1).into());
        add("predict-then-learn", widths, suite, |p| predict_then_learn(p).into());
    }
    add("fit", &[16], Suite::Sweep, |p| whole_fit(p).into());
    add("fit", &[1960], Suite::Standard, |p| whole_fit(p).into());
    add("fit-dependent", &[280, 1960], Suite::Standard, |p| dependent_fit(p, 1).into());
    add("fit-ill-conditioned", &[10, 100], Suite::Standard, |p| dependent_fit(p, p - 1).into());
    add("fit-options", &[17, 333], Suite::Sweep, |p| fit_options(p).into());
    add("fit-sparse", &[100, 1000], Suite::Sweep, |p| sparse_fit(p).into());
    add("intervals", &[17, 333], Suite::Sweep, |p| intervals(p).into());
    add("predict-then-learn", &[1960], Suite::Sweep, |p| predict_then_learn(p).into());
    add("blocks", &[1960], Suite::Standard, |p| blocks(p).into());
    add("threads", &[333, 1960], Suite::Standard, |p| threads(p, 1024).into());
    add("threads", &[100], Suite::Sweep, |p| threads(p, 1024).into());
    add("threads-long", &[10, 30, 100, 333, 800], Suite::Sweep, |p| threads(p, 16_384).into());
    add("latency", &[16, 128], Suite::Quick, latency);
    add("latency-control", &[16, 128], Suite::Sweep, latency_control);
    add("batch-sizes", &[10, 100], Suite::Sweep, |p| batch_sizes(p).into());
    add("modes", &[10, 100], Suite::Sweep, |p| modes(p).into());
    cases
}

fn model(columns: usize, options: FullOptions) -> FullKsgd {
    FullKsgd::new(columns, options).expect("valid options")
}

/// A data set that is worth a solve: a million numbers, and at least ten rows a column.
fn data_set(columns: usize) -> Stream<f64> {
    let stream = Stream::new(columns);
    stream.with_rows(stream.rows.max(10 * columns))
}

fn fit(x: &[f64], y: &[f64]) -> usize {
    fit_with(x, y, FullOptions::default())
}

fn fit_with(x: &[f64], y: &[f64], options: FullOptions) -> usize {
    let columns = x.len() / y.len();
    fit_batch(Batch::new(Rows::dense(x, columns).expect("whole rows"), y), columns, options)
}

fn fit_batch(batch: Batch<'_>, columns: usize, options: FullOptions) -> usize {
    let mut model = model(columns, options);
    model.learn_batch(batch).expect("finite rows");
    black_box(model.coefficients());
    batch.rows.len()
}

fn centred(x: &[f64], columns: usize) -> Vec<f64> {
    let (level, mut means) = (Level::detect(), vec![0.0; columns]);
    let share = columns as f64 / x.len() as f64;
    x.chunks(columns).for_each(|row| blas::axpy(level, share, row, &mut means));
    let mut centred = Vec::with_capacity(x.len());
    x.chunks(columns)
        .for_each(|row| centred.extend(row.iter().zip(&means).map(|(x, mean)| x - mean)));
    centred
}

fn add_gram(sums: &mut Mat<f64>, x: MatRef<'_, f64>) {
    let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(sums, lower, Accum::Add, x.transpose(), whole, x, whole, 1.0, Par::Seq);
}

/// From nothing to the coefficients, beside centring, `X'X` and Cholesky.
fn whole_fit(columns: usize) -> Contest {
    let stream = data_set(columns);
    let ours = move || {
        let (x, y) = stream.slices();
        fit(x, y)
    };
    let contest = Contest::new(stream.row_bytes(), ours).against("faer-xtx", None, move || {
        let (x, y) = stream.slices();
        let (x, mut sums) = (centred(x, columns), Mat::zeros(columns, columns));
        let x = MatRef::from_row_major_slice(&x, y.len(), columns);
        add_gram(&mut sums, x);
        black_box(
            sums.llt(Side::Lower).expect("full rank").solve(x.transpose() * ColRef::from_slice(y)),
        );
        y.len()
    });
    contest.against("read", None, stream.reader())
}

/// The same with `twins` columns too close to the first for `X'X`, beside centring and a QR factorisation.
fn dependent_fit(columns: usize, twins: usize) -> Contest {
    let stream =
        data_set(columns).with_rows(data_set(columns).rows.min(8192.max(1_000_000 / columns)));
    let (x, y) = stream.slices();
    let mut x = x.to_vec();
    for row in x.chunks_mut(columns) {
        (columns - twins..columns).for_each(|j| row[j] = row[0] + 1e-6 * row[j]);
    }
    let copy = x.clone();
    Contest::new(stream.row_bytes(), move || fit(&x, y)).against("faer-qr", None, move || {
        let x = centred(&copy, columns);
        black_box(
            MatRef::from_row_major_slice(&x, y.len(), columns)
                .qr()
                .solve_lstsq(ColRef::from_slice(y)),
        );
        y.len()
    })
}

/// A plain fit, beside the same under each option that adds work to a batch.
fn fit_options(columns: usize) -> Contest {
    let (stream, plain) = (data_set(columns).with_rows(2_500_000 / columns), FullOptions::default);
    let with = |options: FullOptions| {
        move || {
            let (x, y) = stream.slices();
            fit_with(x, y, options.clone())
        }
    };
    Contest::new(stream.row_bytes(), with(plain()))
        .against("forgetting", None, with(FullOptions { forgetting: 0.9999, ..plain() }))
        .against("forgetting-0.98", None, with(FullOptions { forgetting: 0.98, ..plain() }))
        .against("window", None, with(FullOptions { window: Some(1000), ..plain() }))
        .against("alpha-auto", None, with(FullOptions { alpha: Alpha::Auto, ..plain() }))
}

/// A long stream with five entries in a row, beside a model under way on dense rows.
fn sparse_fit(columns: usize) -> Contest {
    let (values, y) = Stream::<f64>::new(5).with_rows(200_000).slices();
    let indices: Vec<u32> =
        values.iter().map(|x| (x.to_bits() / 2 % columns as u64) as u32).collect();
    let offsets: Vec<usize> = (0..=y.len()).map(|row| 5 * row).collect();
    let ours = move || {
        let rows = SparseRows::new(&offsets, &indices, values).expect("whole rows");
        fit_batch(Batch::new(rows, y), columns, FullOptions::default())
    };
    let mut dense = Stream::<f64>::new(columns).learner(model(columns, FullOptions::default()));
    (0..3).for_each(|_| _ = dense());
    Contest::new(60, ours).against("dense", None, dense)
}

/// Prediction intervals, beside the one matrix product that gives the leverages.
fn intervals(columns: usize) -> Contest {
    let (stream, mut model) = (data_set(columns), model(columns, FullOptions::default()));
    model.learn_batch(stream.batch()).expect("finite rows");
    let ours =
        move || model.predict_intervals(stream.batch().rows, 0.95).expect("finite rows").len();
    let root = Mat::full(columns, columns, 0.5);
    Contest::new(stream.row_bytes(), ours).against("faer-matmul", None, move || {
        black_box(&root * MatRef::from_column_major_slice(stream.slices().0, columns, stream.rows));
        stream.rows
    })
}

/// A model under way, beside faer's matrix product doing the same arithmetic.
fn blocks(columns: usize) -> Contest {
    let stream = Stream::<f64>::new(columns).with_rows(1024);
    let mut ours = stream.learner(model(columns, FullOptions::default()));
    (0..3).for_each(|_| _ = ours());
    let mut sums = Mat::zeros(columns, columns / 2);
    let target = Target { number: 7, at_least: 0.7 };
    Contest::new(stream.row_bytes(), ours).against("faer-matmul", Some(target), move || {
        let x = MatRef::from_row_major_slice(stream.slices().0, stream.rows, columns);
        faer::linalg::matmul::matmul(
            &mut sums,
            Accum::Add,
            x.transpose(),
            x.subcols(0, columns / 2),
            1.0,
            Par::Seq,
        );
        stream.rows
    })
}

fn threads(columns: usize, rows: usize) -> Contest {
    let stream = Stream::<f64>::new(columns).with_rows(rows);
    let [ours, one] = [2, 1].map(|threads| {
        let mut learner =
            stream.learner(model(columns, FullOptions { threads, ..Default::default() }));
        (0..3).for_each(|_| _ = learner());
        learner
    });
    Contest::new(stream.row_bytes(), ours).against(
        "one-thread",
        Some(Target { number: 15, at_least: 1.7 }),
        one,
    )
}

fn short_stream(columns: usize) -> Stream<f64> {
    Stream::new(columns).with_rows((20_000_000 / (columns + 20).pow(2)).max(32))
}

fn predictor(columns: usize, options: FullOptions) -> impl FnMut() -> usize {
    let (stream, mut model) = (short_stream(columns), model(columns, options));
    model.learn_batch(stream.with_rows(2 * columns).batch()).expect("finite rows");
    let mut predictions = vec![0.0; stream.rows];
    move || {
        model.learn_into(stream.batch(), Some(&mut predictions)).expect("finite rows");
        stream.rows
    }
}

fn predict_then_learn(columns: usize) -> Contest {
    let (stream, level) = (short_stream(columns), Level::detect());
    let (mut slopes, mut direction) = (vec![0.0; columns], vec![0.0; columns]);
    let mut covariance: Vec<f64> =
        (0..columns * columns).map(|at| f64::from(at % (columns + 1) == 0)).collect();
    let ours = predictor(columns, FullOptions::default());
    Contest::new(stream.row_bytes(), ours).against("printed", None, move || {
        let (x, y) = stream.slices();
        for (x, y) in x.chunks(columns).zip(y) {
            direction
                .iter_mut()
                .zip(covariance.chunks(columns))
                .for_each(|(d, row)| *d = blas::dot(level, row, x));
            let scale = 1.0 / (1.0 + blas::dot(level, x, &direction));
            let residual = y - black_box(blas::dot(level, x, &slopes));
            blas::axpy(level, residual * scale, &direction, &mut slopes);
            for (row, d) in covariance.chunks_mut(columns).zip(&direction) {
                blas::axpy(level, -d * scale, &direction, row);
            }
        }
        stream.rows
    })
}

fn latency(columns: usize) -> Workload {
    let (x, y) = Stream::<f64>::new(columns).with_rows(509).slices();
    let (mut rows, mut model) =
        (x.chunks(columns).zip(y).cycle(), model(columns, FullOptions::default()));
    Workload::Latency(Box::new(move || {
        let (x, &y) = rows.next().expect("a cycle");
        black_box(model.learn(x, y).expect("a finite row"));
    }))
}

/// Waiting for as long as a row takes. Its tail is the machine's own: interrupts and other guests.
fn latency_control(columns: usize) -> Workload {
    let mut learn = predictor(columns, FullOptions::default());
    let start = Instant::now();
    let rows: usize = (0..20).map(|_| learn()).sum();
    let length = start.elapsed() / rows as u32;
    Workload::Latency(Box::new(move || {
        let start = Instant::now();
        while start.elapsed() < length {}
    }))
}

/// Long batches, beside the same rows sent a few at a time.
fn batch_sizes(columns: usize) -> Contest {
    let stream = Stream::<f64>::new(columns);
    let in_batches_of = |size: usize| {
        let mut model = model(columns, FullOptions::default());
        move || {
            let (x, y) = stream.slices();
            for (x, y) in x.chunks(size * columns).zip(y.chunks(size)) {
                let rows = MatRef::from_row_major_slice(x, y.len(), columns);
                model.learn_batch(Batch::new(rows, y)).expect("finite rows");
            }
            stream.rows
        }
    };
    let mut by_columns = model(columns, FullOptions::default());
    Contest::new(stream.row_bytes(), in_batches_of(stream.rows))
        .against("of-256", None, in_batches_of(256))
        .against("of-7", None, in_batches_of(7))
        .against("of-1", None, in_batches_of(1))
        .against("column-major", None, move || {
            let (x, y) = stream.slices();
            let rows = MatRef::from_column_major_slice(x, y.len(), columns);
            by_columns.learn_batch(Batch::new(rows, y)).expect("finite rows");
            stream.rows
        })
}

/// Predicting every row, beside the same under each option that adds work to a row.
fn modes(columns: usize) -> Contest {
    let (stream, plain) = (short_stream(columns), FullOptions::default);
    let (mut recursive, mut path) =
        (model(columns, plain()), vec![0.0; stream.rows * (columns + 1)]);
    Contest::new(stream.row_bytes(), predictor(columns, plain()))
        .against(
            "ridge",
            None,
            predictor(columns, FullOptions { alpha: Alpha::Fixed(1.0), ..plain() }),
        )
        .against(
            "forgetting",
            None,
            predictor(columns, FullOptions { forgetting: 0.999, ..plain() }),
        )
        .against("window", None, predictor(columns, FullOptions { window: Some(500), ..plain() }))
        .against("path", None, move || {
            recursive.learn_path(stream.batch(), None, &mut path).expect("finite rows");
            stream.rows
        })
}
