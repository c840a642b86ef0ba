//! A file with every kind of sums in progress, which every later release must open.

use std::path::PathBuf;

use ksgd::{Regression, Save, SparseRows};

use super::*;

const COLUMNS: usize = 48;
const SAVED_ROWS: usize = 1900;

fn path() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1/full-sums.ksgd")
}

/// A full set of indicators, in rows that depend on no generator of random numbers.
fn table() -> Table {
    let one_hot = |i: usize| std::array::from_fn(|j| f64::from(j == i * 7 % COLUMNS));
    super::table::<COLUMNS>((0..2600).map(|i| (one_hot(i), (i * i % 23) as f64)))
}

/// The first 600 rows are dense, and the others sparse.
fn learn(model: &mut Regression, rows: std::ops::Range<usize>) {
    let table = table();
    for i in rows {
        let index = [(i * 7 % COLUMNS) as u32];
        let row: Rows<'_> = match i {
            ..600 => table.row(i).into(),
            _ => SparseRows::one(&index, &[1.0]).unwrap().into(),
        };
        model.learn_batch(Batch::new(row, &table.y[i..=i])).unwrap();
    }
}

#[test]
fn a_file_with_sums_in_progress_opens_and_goes_on_learning() {
    let mut model = Regression::load(path()).unwrap();
    for end in [SAVED_ROWS, table().rows()] {
        let start = model.rows() as usize;
        learn(&mut model, start..end);
        let fit = model.coefficients();
        let expected = Reference::of(&table().select(0..end)).line;
        assert_close(&[fit.intercepts, fit.slopes].concat(), &expected, 1e-11);
    }
}
