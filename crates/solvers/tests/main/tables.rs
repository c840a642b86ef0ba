//! Test tables as the library takes them, and its fits as lists.

use ksgd::faer::MatRef;
use ksgd::{Batch, Rows, Solver};
use ksgd_testdata::Table;

pub fn rows(table: &Table) -> Rows<'_> {
    MatRef::from_row_major_slice(&table.x, table.rows(), table.columns).into()
}

pub fn batch(table: &Table) -> Batch<'_> {
    Batch::new(rows(table), &table.y)
}

/// The intercepts, then the slopes.
pub fn fit_of(model: &impl Solver) -> Vec<f64> {
    let fit = model.coefficients();
    [fit.intercepts, fit.slopes].concat()
}
