//! Hands an input's columns and batches to the library, as a schema and frames.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use ksgd::faer::{Mat, MatRef};
use ksgd::{Findings, Frame, Ids, ModelFrame, Naming, Regression, Schema, Survey, Text};

use crate::{
    Batch, Column, Dataset, Entries, Error, Fault, Format, Input, Kind, Notation, ReadOptions,
    Selection,
};

const NOTATION_KEY: &str = "notation";
const _: () = assert!(crate::Texts::BLANK == Frame::BLANK);

/// Why a file's rows did not reach a model.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// The file cannot be read.
    #[error(transparent)]
    Read(#[from] Error),
    /// The model has refused the row at this place; with a fault, it is the learner that has.
    #[error("{0}")]
    Refused(Error, Option<ksgd::Fault>),
    /// Any other error of the model.
    #[error(transparent)]
    Model(#[from] ksgd::Error),
}

/// An input that is bound to a model.
pub struct Bound {
    /// Which fields the model reads, and what their rows have lacked so far.
    pub model_frame: ModelFrame,
    /// Where a batch has each of those fields.
    slots: Selection,
    file: String,
    has_ids: bool,
    /// The refusal of the row after those that were last taken.
    refusal: Option<FrameError>,
}

impl From<Kind> for ksgd::Kind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Number => Self::Number,
            Kind::Text => Self::Text,
            Kind::Identifier => Self::Identifier,
            Kind::RowLabels => Self::RowLabels,
            Kind::Date => Self::Date,
            Kind::Empty => Self::Empty,
            Kind::Unreadable => Self::Unreadable,
        }
    }
}

impl Input {
    /// The names and kinds of the columns, for a model to bind.
    pub fn schema(&self) -> Schema<'_> {
        let fields = self.columns().iter().enumerate().map(|(index, Column { name, kind })| {
            (
                name.as_str(),
                if self.is_timestamp(index) { ksgd::Kind::Timestamp } else { (*kind).into() },
            )
        });
        let schema = Schema::new(self.name(), fields);
        let schema = if self.has_names() { schema } else { schema.unnamed() };
        if self.format() == Format::Svmlight { schema.with_ids() } else { schema }
    }
}

impl Notation {
    /// How the files that `model` was fitted on were written.
    ///
    /// # Errors
    /// If the model's note of it is damaged.
    pub fn of(model: &Regression) -> ksgd::Result<Self> {
        let damaged = |_| ksgd::Error::BadModel("the model's notation cannot be read".into());
        let mut kept: Self =
            serde_json::from_str(model.metadata(NOTATION_KEY).unwrap_or("{}")).map_err(damaged)?;
        kept.extend(&Self { na: model.options().na.clone(), ..Self::default() });
        Ok(kept)
    }

    /// Leaves this in a model, to be saved with it.
    pub fn store(&self, model: &mut Regression) {
        model.set_metadata(NOTATION_KEY, serde_json::json!(self).to_string());
    }
}

impl ReadOptions {
    /// Reads files as those that `model` was fitted on were read. Their columns' names help to
    /// find the header.
    ///
    /// # Errors
    /// As [`Notation::of`].
    pub fn follow(&mut self, model: &Regression) -> ksgd::Result<()> {
        const AT_EACH_END: usize = 2048;
        self.notation.extend(&Notation::of(model)?);
        let mut expect = |names: &mut dyn DoubleEndedIterator<Item = &String>| {
            self.names.extend((&mut *names).take(AT_EACH_END).cloned());
            self.names.extend(names.rev().take(AT_EACH_END).cloned());
        };
        match model.known_fields().len() {
            0 if model.naming() == Naming::Names => expect(&mut model.variables().iter()),
            _ => expect(&mut model.known_fields()),
        }
        Ok(())
    }
}

impl Dataset {
    /// Reads as much of the files as the survey needs.
    ///
    /// # Errors
    /// If that part cannot be read, or the survey refuses it.
    pub fn survey(
        &self,
        mut survey: Survey,
        options: &ReadOptions,
    ) -> Result<Findings, FrameError> {
        let mut options = ReadOptions { marks: false, ..options.clone() };
        for index in 0..self.paths().len() {
            if survey.is_done() || options.stop.load(Relaxed) {
                break;
            }
            let input = self.open(index, &mut options)?;
            if input.has_no_values() {
                continue;
            }
            let mut bound = Bound::new(&input, survey.bind(&input.schema())?);
            let mut batches = input.read(&bound.selection())?;
            while !survey.is_done()
                && let Some(batch) = batches.next_batch()?
            {
                bound.give_all(batch, |bound, rows| {
                    bound.give(batch, rows, |bound, frame| survey.add(bound, frame))
                })?;
            }
        }
        Ok(survey.finish())
    }
}

impl Bound {
    /// `model_frame` is a model's binding of the input's [`schema`](Input::schema).
    pub fn new(input: &Input, model_frame: ModelFrame) -> Self {
        let (file, has_ids) = (input.name().into(), input.format() == Format::Svmlight);
        let [numbers, texts] =
            [model_frame.numbers(), model_frame.texts()].map(|x| (0..x.len()).collect());
        Self { model_frame, slots: Selection { numbers, texts }, file, has_ids, refusal: None }
    }

    /// The columns to read. More may be added after them.
    pub fn selection(&self) -> Selection {
        let (numbers, texts) = (self.model_frame.numbers(), self.model_frame.texts());
        Selection { numbers: numbers.into(), texts: texts.into() }
    }

    /// Takes its rows from the batches of another selection, which gains the columns that it lacks.
    #[must_use]
    pub fn within(self, selection: &mut Selection) -> Self {
        let slots = |wanted: &[usize], all: &mut Vec<usize>| {
            let mut known: HashMap<_, _> = all.iter().copied().zip(0..).collect();
            let slot = |&column| {
                *known.entry(column).or_insert_with(|| {
                    all.push(column);
                    all.len() - 1
                })
            };
            wanted.iter().map(slot).collect()
        };
        let numbers = slots(self.model_frame.numbers(), &mut selection.numbers);
        let texts = slots(self.model_frame.texts(), &mut selection.texts);
        Self { slots: Selection { numbers, texts }, ..self }
    }

    /// Gives `take` some rows of a batch, and returns the end of those that it took. If it refuses
    /// a later row than the first, the next call says so, and the rows before it are not lost.
    ///
    /// # Errors
    /// Those of `take`, with the file and the line of a refused row.
    pub fn give(
        &mut self,
        batch: &Batch,
        range: Range<usize>,
        take: impl FnOnce(&mut ModelFrame, &Frame<'_>) -> ksgd::Result<()>,
    ) -> Result<usize, FrameError> {
        self.refusal.take().map_or(Ok(()), Err)?;
        let Selection { numbers: slots, texts } = &self.slots;
        let width = batch.numbers().len() / batch.rows().max(1);
        let (all, gathered) =
            (MatRef::from_row_major_slice(batch.numbers(), batch.rows(), width), OnceCell::new());
        let numbers = match slots.iter().copied().eq(0..slots.len()) {
            true => all.subcols(0, slots.len()),
            false => gathered
                .get_or_init(|| Mat::from_fn(batch.rows(), slots.len(), |i, j| all[(i, slots[j])]))
                .as_ref(),
        };
        let texts = texts.iter().map(|&slot| &batch.texts()[slot]);
        let (texts, wholes): (Vec<_>, Vec<_>) = texts
            .enumerate()
            .map(|(index, x)| match x.wholes().filter(|_| self.model_frame.takes_wholes(index)) {
                None => (Text { codes: x.codes(), levels: x.levels() }, None),
                wholes => (Text { codes: &[], levels: &[] }, wholes),
            })
            .unzip();
        let frame = Frame::new(numbers).with_texts(&texts).with_wholes(&wholes);
        let mut frame = frame.with_incomplete(batch.incomplete());
        if self.has_ids {
            let Entries { offsets, ids, values } = batch.entries();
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
                let place = Error { file, place, column, reason, fault: Fault::Other };
                self.refusal = Some(FrameError::Refused(place, fault));
                self.refusal.take_if(|_| row == range.start).map_or(Ok(row), Err)
            }
            outcome => Ok(outcome.map(|()| range.end)?),
        }
    }

    /// Calls `step` with the rows of a batch that are left, until it has taken them all.
    ///
    /// # Errors
    /// Those of `step`.
    pub fn give_all<E>(
        &mut self,
        batch: &Batch,
        mut step: impl FnMut(&mut Self, Range<usize>) -> Result<usize, E>,
    ) -> Result<(), E> {
        let mut start = 0;
        while start < batch.rows() {
            start = step(self, start..batch.rows())?;
        }
        Ok(())
    }
}
