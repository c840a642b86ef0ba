//! A row group that several threads decode at once.
//!
//! A column can only be decoded in order, and most of the cost falls on the few stretches that
//! start a page. So a thread takes whichever column is free, and first decodes there the stretches
//! that other threads have yet to come for.

use std::sync::Mutex;

use parquet::column::reader::ColumnReader;
use parquet::file::reader::RowGroupReader;

use super::column::{Cells, Meaning, read};
use crate::pipeline::piece_rows;
use crate::{Error, Result};

pub(super) struct Group {
    columns: Vec<Mutex<Column>>,
    rows: usize,
    stretch_rows: usize,
}

struct Column {
    reader: ColumnReader,
    meaning: Meaning,
    /// How many stretches have been decoded, and those of them that wait for their thread.
    decoded: usize,
    waiting: Vec<(usize, Cells)>,
    failure: Option<Error>,
}

impl Group {
    pub fn new(group: &dyn RowGroupReader, selected: &[(usize, Meaning)]) -> Result<Self> {
        let open = |&(index, meaning): &(usize, Meaning)| {
            let reader = group.get_column_reader(index)?;
            Ok(Column { reader, meaning, decoded: 0, waiting: Vec::new(), failure: None }.into())
        };
        Ok(Self {
            columns: selected.iter().map(open).collect::<Result<_>>()?,
            rows: usize::try_from(group.metadata().num_rows()).unwrap_or(0),
            stretch_rows: piece_rows(8 * selected.len()),
        })
    }

    /// How many rows a stretch has; none past the last.
    pub fn rows_in(&self, stretch: usize) -> usize {
        self.rows.saturating_sub(stretch.saturating_mul(self.stretch_rows)).min(self.stretch_rows)
    }

    /// A stretch of each column, which can be taken once.
    pub fn take(&self, stretch: usize) -> Vec<Result<Cells>> {
        let if_free = |column: &Mutex<Column>| Some(column.try_lock().ok()?.take(self, stretch));
        let first_round: Vec<_> = self.columns.iter().map(if_free).collect();
        let wait_for = |column: &Mutex<Column>| {
            column.lock().map_err(|_| Error::damaged())?.take(self, stretch)
        };
        let all = first_round.into_iter().zip(&self.columns);
        all.map(|(cells, column)| cells.unwrap_or_else(|| wait_for(column))).collect()
    }
}

impl Column {
    fn take(&mut self, group: &Group, stretch: usize) -> Result<Cells> {
        while self.decoded <= stretch && self.failure.is_none() {
            match read(&mut self.reader, self.meaning, group.rows_in(self.decoded)) {
                Ok(cells) => self.waiting.push((self.decoded, cells)),
                Err(error) => self.failure = Some(error),
            }
            self.decoded += 1;
        }
        let place = self.waiting.iter().position(|&(index, _)| index == stretch);
        let cells = place.map(|place| self.waiting.swap_remove(place).1);
        cells.ok_or_else(|| self.failure.clone().unwrap_or_else(Error::damaged))
    }
}
