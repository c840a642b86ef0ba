//! Reduced k-SGD on sparse rows.

use std::hint::black_box;
use std::rc::Rc;

use ksgd::{Batch, Options, ReducedOptions, Regression, Solver, SparseReducedKsgd, SparseRows};
use ksgd_testdata::{SparseTable, load_reviews, normals, shared_dir, sparse_text};

use crate::{Case, Contest, Suite};

const SPARSE_ROUND: usize = 4096;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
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
    let rows = || sparse_text(30_000, 100_000, 100, 1);
    cases.push(sparse("paper".into(), ReducedOptions::paper(1), Suite::Sweep, rows));
    cases.push(sparse("table".into(), default, Suite::Sweep, table_with_ids));
    cases.extend([3, 700].map(|words| text(1_000_000, words, memory, Suite::Sweep)));
    cases.extend([3, 100].map(under_auto));
    cases
}

/// What watching the predictions and the order adds to the bare solver.
fn under_auto(words: usize) -> Case {
    Case::new(format!("layer-batches/auto/words={words}"), Suite::Sweep, move || {
        let table = Rc::new(sparse_text((3 << 20) / words, 100_000, words, 1));
        let mut auto = Regression::new(Options::default()).expect("valid options");
        auto.grow(table.columns).expect("a width within the limit");
        let bare = SparseReducedKsgd::new(table.columns, ReducedOptions::sparse());
        let side = |mut model: Box<dyn Solver>| {
            in_rounds(table.clone(), move |rows, y| {
                model.learn_batch(Batch::new(rows, y)).expect("finite rows")
            })
        };
        Contest::new(12 * words, side(Box::new(auto))).against(
            "bare",
            None,
            side(Box::new(bare.expect("valid options"))),
        )
    })
}

/// Twelve columns far from 0, beside an id out of 100,000.
fn table_with_ids() -> SparseTable {
    const NUMBERS: u32 = 12;
    let ids = sparse_text(100_000, 100_000, 1, 1);
    let mut table = SparseTable::new(ids.columns + NUMBERS as usize);
    let numbers = normals(ids.rows() * NUMBERS as usize, 2);
    for ((z, id), y) in numbers.chunks_exact(NUMBERS as usize).zip(ids.indices).zip(ids.y) {
        table.push((0..).zip(z.iter().map(|z| 100.0 + z)).chain([(NUMBERS + id, 1.0)]), y + z[0]);
    }
    table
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
