//! What `Regression` adds to the solver beneath it, and the cost of saving and merging.

use std::hint::black_box;

use ksgd::{Alpha, FullKsgd, Method, Options, ReducedKsgd, Regression, Save, Sgd, Solver};
use ksgd_testdata::sparse_text;

use crate::{Case, Contest, Stream, Suite};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for p in [3, 16, 128] {
        cases.extend(overhead::<FullKsgd>(Method::Full, p));
        cases.extend(overhead::<ReducedKsgd>(Method::Reduced, p));
        cases.extend(overhead::<Sgd>(Method::Sgd, p));
    }
    cases.extend([100, 1000].map(saving));
    cases.extend([10, 100, 1000].map(merging));
    cases.push(vocabulary());
    cases
}

fn started(method: Method, p: usize) -> Regression {
    let mut model = Regression::new(Options::of(method)).expect("valid options");
    model.learn_batch(Stream::<f64>::new(p).with_rows(2 * p + 100).batch()).expect("finite rows");
    model
}

fn row_by_row(stream: Stream<f64>, mut model: impl Solver + 'static) -> impl FnMut() -> usize {
    move || {
        let (x, y) = stream.slices();
        for (x, &y) in x.chunks_exact(stream.columns).zip(y) {
            black_box(model.learn(x, y).expect("a finite row"));
        }
        stream.rows
    }
}

/// Single rows, batches, and batches with the running error, each against the bare solver.
fn overhead<S: Solver + Clone + 'static>(method: Method, p: usize) -> [Case; 3] {
    let stream = Stream::<f64>::new(p);
    let bare = move || started(method, p).solver::<S>().expect("the method's solver").clone();
    let suite = if p == 16 { Suite::Standard } else { Suite::Sweep };
    let batches = move |name: &str, tracks: bool| {
        Case::new(format!("layer-{name}/{method}/p={p}"), suite, move || {
            let mut model = started(method, p);
            model.track_error(tracks);
            let ours = Contest::new(stream.row_bytes(), stream.learner(model));
            ours.against("bare", None, stream.learner(bare()))
        })
    };
    let rows = Case::new(format!("layer-rows/{method}/p={p}"), suite, move || {
        let stream = stream.with_rows(stream.rows / 4);
        let ours = Contest::new(stream.row_bytes(), row_by_row(stream, started(method, p)));
        ours.against("bare", None, row_by_row(stream, bare()))
    });
    [rows, batches("batches", false), batches("tracking", true)]
}

/// A "row" is one model, saved to memory and loaded.
fn saving(p: usize) -> Case {
    Case::new(format!("save-and-load/full/p={p}"), Suite::Sweep, move || {
        let model = started(Method::Full, p);
        let bytes = model.to_bytes();
        let ours = Contest::new(bytes.len(), move || {
            black_box(Regression::from_bytes(&model.to_bytes()).expect("a sound file"));
            1
        });
        ours.against("copy", None, move || {
            black_box(black_box(bytes.clone()).clone());
            1
        })
    })
}

/// A "row" is one merge.
fn merging(p: usize) -> Case {
    Case::new(format!("layer-merge/full/p={p}"), Suite::Sweep, move || {
        let (mut model, other) = (started(Method::Full, p), started(Method::Full, p));
        Contest::new(other.to_bytes().len(), move || {
            model.merge(&other).expect("matching models");
            1
        })
    })
}

/// The first 120 texts of a stream, by id, each predicted and then learned. They bring some 2,000
/// words. Neither side has a penalty to choose, so `auto` differs only by letting `reduced` stand in.
fn vocabulary() -> Case {
    let side = |method| {
        let texts = sparse_text(120, 100_000, 30, 1);
        move || {
            let options = Options { alpha: Some(Alpha::Fixed(0.0)), ..Options::of(method) };
            let mut model = Regression::new(options).expect("valid options");
            for (ends, &y) in texts.offsets.windows(2).zip(&texts.y) {
                let row =
                    (ends[0]..ends[1]).map(|k| (u64::from(texts.indices[k]), texts.values[k]));
                black_box(model.predict_keyed(row.clone()).expect("a finite row"));
                model.learn_keyed(row, y, 1.0).expect("a finite row");
            }
            texts.rows()
        }
    };
    Case::new("layer/vocabulary".into(), Suite::Sweep, move || {
        Contest::new(12 * 30, side(Method::Auto)).against("full", None, side(Method::Full))
    })
}
