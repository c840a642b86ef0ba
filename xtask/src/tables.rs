//! Test tables as the library takes them.

use anyhow::Result;
use ksgd::{Batch, Rows};
use ksgd_testdata::Table;

pub fn batch(table: &Table) -> Result<Batch<'_>> {
    Ok(Batch::new(Rows::dense(&table.x, table.columns)?, &table.y))
}
