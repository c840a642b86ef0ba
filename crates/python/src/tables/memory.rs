//! A frame that Python hands over as chunks of columns.

use std::ops::Range;

use ksgd::faer::MatRef;
use ksgd::{Error, Frame, Kind, ModelFrame, Schema, Text};
use ksgd_data::CellReader;
use pyo3::prelude::*;

use super::cells::{self, BadCell, Levels};
use super::source::Progress;
use super::{Column, Notes, Task};
use crate::errors::{detached, raise, raise_in_frame};
use crate::interruptible::in_parts;

/// A part's numbers stay in the cache, unless that would leave too few rows for matrix products.
/// Text wants longer parts, in each of which its levels are looked up anew.
const PART_CELLS: usize = 1 << 15;
const PART_CELLS_WITH_TEXT: usize = 1 << 17;
const FEWEST_PART_ROWS: usize = 1024;

pub struct MemoryFrame {
    pub fields: Vec<(String, Kind)>,
    pub is_named: bool,
    pub is_stream: bool,
    /// Given the fields to read as numbers and as text, iterates over chunks of their columns.
    pub chunks: Py<PyAny>,
}

impl MemoryFrame {
    pub(super) fn read(
        &self,
        py: Python<'_>,
        reader: &CellReader,
        task: &mut dyn Task,
        progress: Progress<'_, '_>,
    ) -> PyResult<Notes> {
        let schema = Schema::new("the frame", self.fields.iter().map(|x| (x.0.as_str(), x.1)));
        let schema = if self.is_named { schema } else { schema.unnamed() };
        let Some(mut bound) = detached(py, || task.bind(&schema).map_err(raise))? else {
            return Ok(Notes::default());
        };
        let side = task.beside().map(|side| side.bind(&schema));
        let mut side = side.transpose().map_err(raise)?.flatten();
        let texts = [bound.texts(), side.as_ref().map_or(&[], ModelFrame::texts)].concat();
        let (fields, own) =
            ([bound.numbers(), &texts].concat(), bound.numbers().len() + bound.texts().len());
        let names: Vec<_> = fields.iter().map(|&field| self.fields[field].0.as_str()).collect();
        let (mut first, mut numbers) = (0, Vec::new());
        for chunk in self.chunks.bind(py).call1((bound.numbers(), texts))?.try_iter()? {
            let (rows, columns): (usize, Vec<Column>) = chunk?.extract()?;
            let (columns, others) = columns.split_at(own);
            if let Some((bound, task)) = side.as_mut().zip(task.beside()).filter(|x| !x.1.is_done())
            {
                let chunk = Chunk { names: &names[own..], columns: others, reader };
                let given = chunk.give(0..rows, &mut Vec::new(), bound, task);
                given.map_err(|error| raise_in_frame(error.after_rows(first)))?;
            }
            let chunk = Chunk { names: &names, columns, reader };
            let cells = if bound.texts().is_empty() { PART_CELLS } else { PART_CELLS_WITH_TEXT };
            let in_cache = (cells / columns.len().max(1)).max(FEWEST_PART_ROWS);
            // A level that comes as text is looked up once for each part in which it occurs.
            let mut texts = columns[bound.numbers().len()..].iter().enumerate();
            let is_spelled =
                texts.any(|(index, x)| !(bound.takes_wholes(index) && x.may_be_whole()));
            let part_rows = py.detach(|| {
                let is_whole = task.wants_whole_chunks() || is_spelled && task.has_many_levels();
                task.rows_per_call().min(if is_whole { rows } else { in_cache })
            });
            in_parts(py, rows, part_rows, |part| {
                let mut start = part.start;
                while start < part.end {
                    let end = part.end.min(start + bound.rows_for_groups().unwrap_or(rows));
                    let given = chunk.give(start..end, &mut numbers, &mut bound, task);
                    given.map_err(|error| raise_in_frame(error.after_rows(first + start)))?;
                    start = end;
                }
                Ok(())
            })?;
            first += rows;
            progress.report(first as u64)?;
            if task.is_done() {
                break;
            }
        }
        let mut notes = Notes { tally: bound.tally().clone(), remarks: Vec::new() };
        notes.add_new_fields("the frame", &bound, |field| &self.fields[field].0);
        Ok(notes)
    }
}

/// The columns that a model frame asks for: the numeric ones, and then the text.
struct Chunk<'a> {
    names: &'a [&'a str],
    columns: &'a [Column],
    reader: &'a CellReader,
}

impl Chunk<'_> {
    /// Decodes some of the rows, the numbers into `numbers`, and gives them to `task`.
    fn give(
        &self,
        rows: Range<usize>,
        numbers: &mut Vec<f64>,
        bound: &mut ModelFrame,
        task: &mut dyn Task,
    ) -> ksgd::Result<()> {
        let (count, width) = (rows.len(), bound.numbers().len());
        let column = |index: usize| self.columns[index].slice(rows.start, rows.end);
        let refusal = |index: usize, BadCell { row, reason }| Error::Cell {
            row,
            column: Some(self.names[index].into()),
            reason,
            fault: None,
        };
        numbers.resize(count * width, 0.0);
        for (index, out) in numbers.chunks_mut(count).enumerate() {
            let decoded = cells::numbers(&column(index).array, self.reader, out);
            decoded.map_err(|bad| refusal(index, bad))?;
        }
        let wholes = |index| bound.takes_wholes(index - width).then(|| column(index).wholes())?;
        let wholes: Vec<_> = (width..self.columns.len()).map(wholes).collect();
        let wholes: Vec<_> = wholes.iter().map(Option::as_deref).collect();
        let levels = |(index, wholes): (usize, &Option<_>)| match wholes {
            None => column(index).levels().map_err(|bad| refusal(index, bad)),
            Some(_) => Ok(Levels::default()),
        };
        let levels = (width..).zip(&wholes).map(levels).collect::<ksgd::Result<Vec<_>>>()?;
        let texts: Vec<_> =
            levels.iter().map(|x| Text { codes: &x.codes, levels: &x.levels }).collect();
        let numbers = MatRef::from_column_major_slice(numbers, count, width);
        task.take(bound, &Frame::new(numbers).with_texts(&texts).with_wholes(&wholes))
    }
}
