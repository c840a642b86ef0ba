//! The sketch, and reduced k-SGD on sparse rows.

use std::hint::black_box;
use std::rc::Rc;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use ksgd::{
    Batch, ReducedOptions, SketchOptions, SketchedKsgd, Solver, SparseReducedKsgd, SparseRows,
};
use ksgd_testdata::{SparseTable, load_reviews, shared_dir, sparse_text};

use crate::{Case, Contest, Pooled, Stream, Suite, Target};

const TWO_THREADS: Target = Target { number: 15, at_least: 1.7 };
const SPARSE_ROUND: usize = 4096;

pub(super) fn cases() -> Vec<Case> {
    let memory = SketchOptions::default().memory;
    let mut cases = vec![
        sketch::<f64>(8192, memory, Suite::Quick),
        sketch::<f32>(8192, memory, Suite::Standard),
        sketch_by_row(8192),
        sketch_threads(8192),
        sketch_threads(65_536),
    ];
    cases.extend([17, 333, 4097, 50_000].map(|p| sketch::<f64>(p, memory, Suite::Sweep)));
    cases.extend([0, 7, 24, 128].map(|memory| sketch::<f64>(4097, memory, Suite::Sweep)));

    let default = ReducedOptions::sparse();
    let memory = default.memory;
    if let Some(dir) = shared_dir("the benchmark on clothing reviews") {
        let reviews = move || load_reviews(&dir).expect("readable data");
        cases.push(sparse("reviews".into(), default, Suite::Standard, reviews));
    }
    let text = |p: usize, words: usize, memory, suite| {
        let rows = move || sparse_text((3 << 20) / words, p, words, 1);
        sparse(format!("p={p}/words={words}"), ReducedOptions { memory, ..default }, suite, rows)
    };
    cases.push(text(100_000, 100, memory, Suite::Quick));
    cases.push(text(10_000_000, 100, memory, Suite::Standard));
    cases.extend([1, 5, 24].map(|memory| text(100_000, 100, memory, Suite::Sweep)));
    cases.extend([0.9, 0.9999].map(|forgetting| {
        let (name, options) =
            (format!("forgetting={forgetting}"), ReducedOptions { forgetting, ..default });
        sparse(name, options, Suite::Sweep, || sparse_text(30_000, 100_000, 100, 1))
    }));
    cases.extend([3, 700].map(|words| text(1_000_000, words, memory, Suite::Sweep)));
    cases
}

/// A model that is past the short blocks with which a stream begins.
fn warm<T: Pooled>(stream: Stream<T>, options: SketchOptions) -> SketchedKsgd {
    let options = SketchOptions { precision: T::PRECISION, ..options };
    let mut model = SketchedKsgd::new(stream.columns, options).expect("valid options");
    (0..3).for_each(|_| model.learn_batch(stream.batch()).expect("finite rows"));
    model
}

/// The floor is the sketch's 4 · memory · p products a row, at the rate of faer's `f64` matrix product.
fn sketch<T: Pooled>(p: usize, memory: usize, suite: Suite) -> Case {
    Case::new(format!("sketch/{}/p={p}/m={memory}", T::NAME), suite, move || {
        let stream = Stream::<T>::new(p).with_rows(128);
        let ours = stream.learner(warm(stream, SketchOptions { memory, ..Default::default() }));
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

/// One row at a time, with its prediction, beside whole batches.
fn sketch_by_row(p: usize) -> Case {
    Case::new(format!("sketch/by-row/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).with_rows(64);
        let mut model = warm(stream, SketchOptions::default());
        let batches = stream.learner(model.clone());
        let ours = move || {
            let (x, y) = stream.slices();
            for (x, &y) in x.chunks_exact(p).zip(y) {
                black_box(model.learn(x, y).expect("finite rows"));
            }
            y.len()
        };
        Contest::new(stream.row_bytes(), ours).against("batches", None, batches)
    })
}

fn sketch_threads(p: usize) -> Case {
    Case::new(format!("sketch/threads=2/p={p}"), Suite::Standard, move || {
        let stream = Stream::<f64>::new(p).with_rows(64);
        let on =
            |threads| stream.learner(warm(stream, SketchOptions { threads, ..Default::default() }));
        Contest::new(stream.row_bytes(), on(2)).against("one-thread", Some(TWO_THREADS), on(1))
    })
}

/// The floor is a dot product of each row with a plain vector of slopes.
fn sparse(
    name: String,
    options: ReducedOptions,
    suite: Suite,
    rows: impl Fn() -> SparseTable + 'static,
) -> Case {
    Case::new(format!("reduced/sparse/{name}/m={}", options.memory), suite, move || {
        let table = Rc::new(rows());
        let mut model = SparseReducedKsgd::new(table.columns, options).expect("valid options");
        let slopes = vec![1.0; table.columns];
        let ours = in_rounds(table.clone(), move |rows, y| {
            model.learn_batch(Batch::new(rows, y)).expect("finite rows");
        });
        let gather = in_rounds(table.clone(), move |rows, y| {
            for (indices, values) in (0..y.len()).map(|row| rows.row(row)) {
                black_box(
                    indices.iter().zip(values).map(|(&j, x)| x * slopes[j as usize]).sum::<f64>(),
                );
            }
        });
        Contest::new(12 * table.values.len() / table.rows(), ours).against("gather", None, gather)
    })
}

/// A runner that hands the table's rows to `work`, a part at a time and over and over.
fn in_rounds(
    table: Rc<SparseTable>,
    mut work: impl FnMut(SparseRows<'_>, &[f64]),
) -> impl FnMut() -> usize {
    let mut start = 0;
    move || {
        let end = table.rows().min(start + SPARSE_ROUND);
        let rows = SparseRows::new(&table.offsets[start..=end], &table.indices, &table.values);
        work(rows.expect("matching lengths"), &table.y[start..end]);
        end - std::mem::replace(&mut start, end % table.rows())
    }
}
