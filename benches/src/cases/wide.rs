//! The sketch. Its columns are correlated, so that it keeps every direction, unless a case says `flat`.

use std::hint::black_box;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use ksgd::{Batch, Level, SketchOptions, SketchedKsgd, Solver};
use ksgd_kernels::blas;

use crate::{Case, Contest, Pooled, Stream, Suite, Target};

const TWO_THREADS: Target = Target { number: 15, at_least: 1.7 };

pub(super) fn cases() -> Vec<Case> {
    let memory = SketchOptions::default().memory;
    let mut cases = vec![
        sketch::<f64>(8192, memory, Suite::Quick),
        sketch::<f32>(8192, memory, Suite::Standard),
        sketch_flat(8192),
        sketch_by_row(8192),
        sketch_predicting(8192),
        sketch_by_columns(4097),
        sketch_from_new(100_000, 64, Suite::Standard),
        sketch_from_new(1_000_000, 10, Suite::Sweep),
        sketch_from_new(50_000, 200, Suite::Sweep),
        sketch_threads(8192),
        sketch_threads(65_536),
    ];
    cases.extend([17, 333, 4097, 50_000].map(|p| sketch::<f64>(p, memory, Suite::Sweep)));
    cases.extend([0, 7, 24, 128].map(|memory| sketch::<f64>(4097, memory, Suite::Sweep)));
    cases
}

/// A model that is past the short blocks with which a stream begins.
fn warm<T: Pooled>(stream: Stream<T>, options: SketchOptions) -> SketchedKsgd {
    let options = SketchOptions { precision: T::PRECISION, ..options };
    let mut model = SketchedKsgd::new(stream.columns, options).expect("valid options");
    (0..3).for_each(|_| model.learn_batch(stream.batch()).expect("finite rows"));
    model
}

/// The yardstick is 4 · memory · p products a row at the rate of faer's `f64` matrix product. The
/// sketch needs seven eighths of them. With no memory it is the time to read the rows.
fn sketch<T: Pooled>(p: usize, memory: usize, suite: Suite) -> Case {
    Case::new(format!("sketch/{}/p={p}/m={memory}", T::NAME), suite, move || {
        let stream = Stream::<T>::new(p).correlated().with_rows(128);
        let ours = stream.learner(warm(stream, SketchOptions { memory, ..Default::default() }));
        if memory == 0 {
            return Contest::new(stream.row_bytes(), ours).against("read", None, stream.reader());
        }
        let (right, mut product) = (Mat::<f64>::ones(p, 4 * memory), Mat::zeros(128, 4 * memory));
        let floor = move || {
            let rows = Stream::<f64>::new(p).with_rows(128).slices().0;
            let rows = MatRef::from_row_major_slice(rows, 128, p);
            matmul(&mut product, Accum::Replace, rows, &right, 1.0, Par::Seq);
            128
        };
        Contest::new(stream.row_bytes(), ours).against("matmul", None, floor)
    })
}

/// Independent columns, for which no direction is worth keeping, beside correlated ones.
fn sketch_flat(p: usize) -> Case {
    Case::new(format!("sketch/flat/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).with_rows(128);
        let [flat, correlated] = [stream, stream.correlated()]
            .map(|stream| stream.learner(warm(stream, SketchOptions::default())));
        let contest =
            Contest::new(stream.row_bytes(), flat).against("correlated", None, correlated);
        contest.against("read", None, stream.reader())
    })
}

/// A whole fit of a short stream, from making the model to reading its slopes.
fn sketch_from_new(p: usize, rows: usize, suite: Suite) -> Case {
    Case::new(format!("sketch/new/rows={rows}/p={p}"), suite, move || {
        let stream = Stream::<f64>::new(p).correlated().with_rows(rows);
        let ours = move || {
            let mut model = SketchedKsgd::new(p, SketchOptions::default()).expect("valid options");
            model.learn_batch(stream.batch()).expect("finite rows");
            black_box(model.coefficients());
            rows
        };
        Contest::new(stream.row_bytes(), ours).against("read", None, stream.reader())
    })
}

/// Batches with the prediction of every row, beside batches without.
fn sketch_predicting(p: usize) -> Case {
    Case::new(format!("sketch/predicting/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).correlated().with_rows(128);
        let (mut model, mut predictions) = (warm(stream, SketchOptions::default()), [0.0; 128]);
        let blind = stream.learner(model.clone());
        let ours = move || {
            model.learn_into(stream.batch(), Some(&mut predictions)).expect("finite rows");
            stream.rows
        };
        Contest::new(stream.row_bytes(), ours).against("blind", None, blind)
    })
}

/// Rows that are stored column after column, beside rows that lie ready.
fn sketch_by_columns(p: usize) -> Case {
    Case::new(format!("sketch/fortran/p={p}"), Suite::Sweep, move || {
        let stream = Stream::<f64>::new(p).correlated().with_rows(1000);
        let mut model = warm(stream, SketchOptions::default());
        let ready = stream.learner(model.clone());
        let ours = move || {
            let (x, y) = stream.slices();
            let rows = MatRef::from_column_major_slice(x, y.len(), p);
            model.learn_batch(Batch::new(rows, y)).expect("finite rows");
            y.len()
        };
        Contest::new(stream.row_bytes(), ours).against("row-major", None, ready)
    })
}

/// One row at a time, with its prediction, beside whole batches. Each prediction needs every stored
/// row, of which there are 1.5 · memory on average, so the floor is to read that many from the cache.
fn sketch_by_row(p: usize) -> Case {
    Case::new(format!("sketch/by-row/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).correlated().with_rows(64);
        let mut model = warm(stream, SketchOptions::default());
        let batches = stream.learner(model.clone());
        let ours = move || {
            let (x, y) = stream.slices();
            for (x, &y) in x.chunks_exact(p).zip(y) {
                black_box(model.learn(x, y).expect("finite rows"));
            }
            y.len()
        };
        let stored = vec![1.0; 3 * SketchOptions::default().memory / 2 * p];
        let floor = move || {
            for _ in 0..stream.rows {
                black_box(blas::dot(Level::detect(), black_box(&stored), &stored));
            }
            stream.rows
        };
        let contest = Contest::new(stream.row_bytes(), ours).against("batches", None, batches);
        contest.against("read-stored", None, floor)
    })
}

fn sketch_threads(p: usize) -> Case {
    Case::new(format!("sketch/threads=2/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).correlated().with_rows(64);
        let on =
            |threads| stream.learner(warm(stream, SketchOptions { threads, ..Default::default() }));
        Contest::new(stream.row_bytes(), on(2)).against("one-thread", Some(TWO_THREADS), on(1))
    })
}
