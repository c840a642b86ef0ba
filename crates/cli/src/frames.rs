//! Hands an input's columns and batches to the library, as a schema and frames.

use std::ops::Range;

use anyhow::Result;
use ksgd::faer::MatRef;
use ksgd::{Frame, Ids, ModelFrame, Schema, Text};
use ksgd_data::{Batch, Format, Input, Kind, Selection};

/// An input that is bound to a model.
pub struct Bound {
    pub model_frame: ModelFrame,
    file: String,
    has_ids: bool,
    /// The refusal of the row after those that were last taken.
    refusal: Option<Refusal>,
}

/// A row that the model has refused.
#[derive(Debug, thiserror::Error)]
#[error("{place}")]
pub struct Refusal {
    place: ksgd_data::Error,
    pub fault: Option<ksgd::Fault>,
}

pub fn schema_of(input: &Input) -> Schema<'_> {
    let kind = |kind| match kind {
        Kind::Number => ksgd::Kind::Number,
        Kind::Text => ksgd::Kind::Text,
        Kind::Identifier => ksgd::Kind::Identifier,
        Kind::RowLabels => ksgd::Kind::RowLabels,
        Kind::Date => ksgd::Kind::Date,
        Kind::Empty => ksgd::Kind::Empty,
        Kind::Unreadable => ksgd::Kind::Unreadable,
    };
    let fields = input.columns().iter().map(|column| (column.name.as_str(), kind(column.kind)));
    let schema = Schema::new(input.name(), fields);
    let schema = if input.has_names() { schema } else { schema.unnamed() };
    if input.format() == Format::Svmlight { schema.with_ids() } else { schema }
}

impl Bound {
    pub fn new(
        input: &Input,
        bind: impl FnOnce(&Schema<'_>) -> ksgd::Result<ModelFrame>,
    ) -> Result<Self> {
        let (file, has_ids) = (input.name().into(), input.format() == Format::Svmlight);
        Ok(Self { model_frame: bind(&schema_of(input))?, file, has_ids, refusal: None })
    }

    pub fn selection(&self) -> Selection {
        let (numbers, texts) = (self.model_frame.numbers(), self.model_frame.texts());
        Selection { numbers: numbers.into(), texts: texts.into() }
    }

    /// Gives `take` some rows of a batch, and returns the end of those that it took. If it refuses
    /// a later row than the first, the next call says so, and the rows before it are not lost.
    pub fn give(
        &mut self,
        batch: &Batch,
        range: Range<usize>,
        take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> ksgd::Result<()>,
    ) -> Result<usize> {
        self.refusal.take().map_or(Ok(()), Err)?;
        let width = self.model_frame.numbers().len();
        let numbers = MatRef::from_row_major_slice(batch.numbers(), batch.rows(), width);
        let texts: Vec<_> =
            batch.texts().iter().map(|x| Text { codes: x.codes(), levels: x.levels() }).collect();
        let mut frame = Frame::new(numbers).with_texts(&texts).with_incomplete(batch.incomplete());
        if self.has_ids {
            let ksgd_data::Entries { offsets, ids, values } = batch.entries();
            frame = frame.with_ids(Ids { offsets, ids, values });
        }
        match take(&mut self.model_frame, &frame.slice(range.clone())) {
            Err(ksgd::Error::Cell { row, column, mut reason, fault }) => {
                let row = range.start + row;
                if fault.is_some() {
                    reason = format!(
                        "row {} is refused: {reason}",
                        batch.rows_before() + row as u64 + 1
                    );
                }
                let (file, place) = (self.file.clone(), Some(batch.place(row)));
                let place = ksgd_data::Error {
                    file,
                    place,
                    column,
                    reason,
                    fault: ksgd_data::Fault::Other,
                };
                self.refusal = Some(Refusal { place, fault });
                self.refusal
                    .take_if(|_| row == range.start)
                    .map_or(Ok(row), |refusal| Err(refusal.into()))
            }
            outcome => Ok(outcome.map(|()| range.end)?),
        }
    }

    /// Calls `step` with the rows of a batch that are left, until it has taken them all.
    pub fn give_all(
        &mut self,
        batch: &Batch,
        mut step: impl FnMut(&mut Self, Range<usize>) -> Result<usize>,
    ) -> Result<()> {
        let mut start = 0;
        while start < batch.rows() {
            start = step(self, start..batch.rows())?;
        }
        Ok(())
    }
}
