//! Text cells that come from no file, read as a file's are.

use crate::notation::Na;
use crate::number::{self, Style};
use crate::tally::Tally;
use crate::{Kind, Notation, ReadOptions, Result};

/// Reads the cells of a text column that is in memory.
#[derive(Clone, Debug, Default)]
pub struct CellReader(Na);

impl CellReader {
    /// `na` are further spellings of a missing value.
    pub fn new(na: &[String]) -> Self {
        let notation = Notation { na: na.to_vec(), ..Notation::default() };
        Self(Na::new(&ReadOptions { notation, ..ReadOptions::default() }))
    }

    /// What a column with these cells holds. `is_whole` says that it has no others.
    pub fn kind<'a>(&self, cells: impl IntoIterator<Item = &'a str>, is_whole: bool) -> Kind {
        Tally::of(cells.into_iter().map(str::as_bytes), &self.0).kind(is_whole)
    }

    /// A cell's number, or NaN if it is missing.
    ///
    /// # Errors
    /// If it is neither.
    pub fn number(&self, cell: &str) -> Result<f64> {
        number::read(cell.as_bytes(), Style::PresumedPoint, &self.0)
    }
}
