//! Files and folders, through the program's readers.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use ksgd::{Options, Regression};
use ksgd_data::{Bound, Dataset, Decimal, Format, FrameError, Input, ReadOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::source::Progress;
use super::{Notes, Task};
use crate::errors::{contain, raise};
use crate::interruptible::SIGNAL_INTERVAL;

/// How the files are written, where the user says so.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Reading {
    format: Option<String>,
    delimiter: Option<char>,
    decimal: Option<String>,
    header: Option<bool>,
    skip: Option<usize>,
    encoding: Option<String>,
    quotes: Option<bool>,
}

impl Reading {
    fn options(self) -> PyResult<ReadOptions> {
        let refusal = |name, choices| PyValueError::new_err(format!("{name} must be {choices}"));
        let format = self.format.map(|format| match &*format {
            "csv" | "tsv" => Ok(Format::Table),
            "svmlight" | "libsvm" => Ok(Format::Svmlight),
            "parquet" => Ok(Format::Parquet),
            "npy" => Ok(Format::Npy),
            _ => Err(refusal("format", "csv, svmlight, parquet or npy")),
        });
        let delimiter = self.delimiter.map(|mark| match mark {
            '\t' | ' ' => Ok(mark as u8),
            _ if mark.is_ascii_punctuation() && mark != '"' => Ok(mark as u8),
            _ => Err(refusal("delimiter", "a tab, a space, or punctuation other than a quote")),
        });
        let decimal = self.decimal.map(|mark| match &*mark {
            "point" | "." => Ok(Decimal::Point),
            "comma" | "," => Ok(Decimal::Comma),
            _ => Err(refusal("decimal", "point or comma")),
        });
        Ok(ReadOptions {
            format: format.transpose()?,
            delimiter: delimiter.transpose()?,
            decimal: decimal.transpose()?,
            header: self.header,
            skip: self.skip,
            encoding: self.encoding,
            quotes: self.quotes,
            ..ReadOptions::default()
        })
    }
}

pub struct Files {
    dataset: Dataset,
    stop: Arc<AtomicBool>,
    state: Mutex<State>,
}

struct State {
    /// With the notation that the files have settled so far.
    options: ReadOptions,
    /// A file that was opened and not read, with its index. A pipe cannot be opened again.
    unread: Option<(usize, Input)>,
}

impl Files {
    /// `names` are those that the user expects, which help to tell a header from data.
    pub fn new(paths: &[PathBuf], reading: Reading, names: Vec<String>) -> PyResult<Self> {
        // A missing file is an `OSError`, as anywhere in Python.
        for path in paths {
            path.metadata().map_err(|error| {
                std::io::Error::new(
                    error.kind(),
                    format!("cannot read {}: {error}", path.display()),
                )
            })?;
        }
        let options = ReadOptions { names, ..reading.options()? };
        let dataset = Dataset::new(paths, &options).map_err(|error| raise_in_file(error.into()))?;
        let stop = Arc::clone(&options.stop);
        Ok(Self { dataset, stop, state: State { options, unread: None }.into() })
    }

    pub fn size(&self) -> Option<u64> {
        self.dataset.size()
    }

    /// Lets the model read later files as these were read.
    pub fn store_notation(&self, model: &mut Regression) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).options.notation.store(model);
    }

    /// Reads on another thread, so that this one can answer Ctrl-C even while a pipe is silent.
    pub(super) fn read(
        &self,
        py: Python<'_>,
        options: &Options,
        task: &mut dyn Task,
        progress: Progress<'_, '_>,
    ) -> PyResult<Notes> {
        let (done, is_over, waiter) =
            (AtomicU64::new(0), AtomicBool::new(false), thread::current());
        thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let notes = contain(|| self.read_all(options, task, &done).map_err(raise_in_file));
                is_over.store(true, Relaxed);
                waiter.unpark();
                notes
            });
            let mut watched = Ok(());
            while watched.is_ok() && !is_over.load(Relaxed) {
                py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
                watched = py.check_signals().and_then(|()| progress.report(done.load(Relaxed)));
            }
            self.stop.store(watched.is_err(), Relaxed);
            let notes = py.detach(|| reader.join()).expect("panics are contained");
            watched.and_then(|()| progress.report(done.load(Relaxed))).and(notes)
        })
    }

    fn read_all(
        &self,
        options: &Options,
        task: &mut dyn Task,
        done: &AtomicU64,
    ) -> Result<Notes, FrameError> {
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.options.threads = options.threads;
        state.options.notation.na.clone_from(&options.na);
        let (mut notes, first) = (Notes::default(), state.unread.as_ref().map_or(0, |x| x.0));
        for index in first..self.dataset.paths().len() {
            let input = match state.unread.take() {
                Some((_, input)) => input,
                None => self.dataset.open(index, &mut state.options)?,
            };
            let (before, size) = (done.load(Relaxed), input.fingerprint().map_or(0, |x| x.0));
            if !input.has_no_values() || task.takes_empty_inputs() && !input.columns().is_empty() {
                let Some(model_frame) = task.bind(&input.schema())? else {
                    state.unread = Some((index, input));
                    break;
                };
                let advance = |position| done.store(before + position, Relaxed);
                self.read_one(Bound::new(&input, model_frame), input, task, &mut notes, advance)?;
            }
            done.fetch_max(before + size, Relaxed);
            if task.is_done() || self.stop.load(Relaxed) {
                break;
            }
        }
        Ok(notes)
    }

    fn read_one(
        &self,
        mut bound: Bound,
        input: Input,
        task: &mut dyn Task,
        notes: &mut Notes,
        advance: impl Fn(u64),
    ) -> Result<(), FrameError> {
        let file = input.name().to_owned();
        notes.add_new_fields(&file, &bound.model_frame, |field| &input.columns()[field].name);
        if let lines @ 1.. = input.title_lines() {
            notes.remarks.push(format!("{file}: passed over {lines} line(s) above the table"));
        }
        let mut batches = input.read(&bound.selection())?;
        while !task.is_done()
            && let Some(batch) = batches.next_batch()?
        {
            bound.give_all(batch, |bound, rows| {
                if self.stop.load(Relaxed) {
                    return Ok(rows.end);
                }
                let part =
                    rows.start..rows.end.min(rows.start.saturating_add(task.rows_per_call()));
                bound.give(batch, part, |bound, frame| task.take(bound, frame))
            })?;
            let totals = batch.totals_row().map(|x| format!("{file} {x}: left out the totals row"));
            notes.remarks.extend(totals);
            advance(batch.position());
        }
        notes.tally.merge(bound.model_frame.tally());
        Ok(())
    }
}

fn raise_in_file(error: FrameError) -> PyErr {
    match error {
        FrameError::Model(error) => raise(error),
        FrameError::Read(error) if error.fault == ksgd_data::Fault::NotANumber => {
            PyValueError::new_err(format!(
                "{error} (if it marks a missing value, name it in na; to fit the column as text, name \
                 that in text)"
            ))
        }
        other => PyValueError::new_err(other.to_string()),
    }
}
