//! Test tables as the library takes them.

use ksgd::faer::MatRef;
use ksgd::{Batch, Rows};
use ksgd_testdata::Table;

pub fn rows(table: &Table) -> Rows<'_> {
    MatRef::from_row_major_slice(&table.x, table.rows(), table.columns).into()
}

pub fn batch(table: &Table) -> Batch<'_> {
    Batch::new(rows(table), &table.y)
}
