//! A model's file holds sums over rows, and no row.

use ksgd::{Batch, Method, Options, Regression, Save, Solver, SparseRows};
use ksgd_testdata::{SparseTable, Table, gaussian};

use super::Parts;
use crate::tables::batch;

/// The values of the rows that the file holds, to ten digits and with either sign.
fn leaked(model: &Regression, table: &Table) -> Vec<f64> {
    let parts = Parts::of(&model.to_bytes());
    let in_header =
        parts.pointers().into_iter().filter_map(|at| parts.header.pointer(&at)?.as_f64());
    let in_arrays = parts.data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
    let mut held: Vec<f64> =
        in_header.chain(in_arrays).map(f64::abs).filter(|x| x.is_finite()).collect();
    held.sort_by(f64::total_cmp);
    let is_held = |value: &f64| {
        let next = held.partition_point(|x| *x < value.abs() * (1.0 - 1e-10));
        held.get(next).is_some_and(|x| *x <= value.abs() * (1.0 + 1e-10))
    };
    table.x.iter().chain(&table.y).copied().filter(is_held).collect()
}

fn learned(options: &Options, table: &Table, is_sparse: bool, predicts: bool) -> Regression {
    let (mut model, sparse) =
        (Regression::new(options.clone()).unwrap(), SparseTable::from_dense(table));
    model.add_columns((0..table.columns).map(|j| format!("x{j}"))).unwrap();
    let compressed = SparseRows::new(&sparse.offsets, &sparse.indices, &sparse.values).unwrap();
    let rows = if is_sparse { Batch::new(compressed, &table.y) } else { batch(table) };
    model.learn_into(rows, predicts.then_some(&mut table.y.clone())).unwrap();
    model
}

#[test]
fn no_method_saves_a_value_of_any_row_unless_asked_to_keep_rows() {
    let plain = Method::ALL.iter().map(|&method| Options::of(method));
    let all = plain.chain([Options { l1_ratio: Some(1.0), ..Options::default() }]);
    for options in all.flat_map(|it| [Options { fit_intercept: false, ..it.clone() }, it]) {
        let is_exact = matches!(options.method, Method::Auto | Method::Full);
        for (rows, columns) in
            [(27, 3), (333, 3), (27, 60), (290, 60)].into_iter().take(if is_exact { 4 } else { 2 })
        {
            let table = gaussian(rows, columns, 1.0, 1).0;
            for (is_sparse, predicts) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let found = leaked(&learned(&options, &table, is_sparse, predicts), &table);
                assert!(
                    found.is_empty(),
                    "{found:?} of {:?}, {rows} x {columns}, sparse {is_sparse}",
                    options.changed()
                );
            }
        }
    }
}

#[test]
fn a_window_saves_just_its_own_rows() {
    let table = gaussian(100, 3, 1.0, 1).0;
    let model = learned(&Options { window: Some(30), ..Options::default() }, &table, false, true);
    let latest = table.select(70..100);
    assert_eq!(leaked(&model, &table), [latest.x, latest.y].concat());
}
