//! The files of a call, opened one after another.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use ksgd_data::{Batch, Dataset, Fault, Input, Notation, ReadOptions, Selection};

use crate::args::{Reading, Roles, Running};
use crate::failure::wrong_call;
use crate::output::check_standard_output;
use crate::progress::Console;

pub struct Sources {
    pub files: Dataset,
    pub options: ReadOptions,
    pub console: Console,
    /// Whether the files have been read once, so that nothing need be noted about them again.
    is_repeat: bool,
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

impl Sources {
    pub fn new(
        paths: &[PathBuf],
        reading: &Reading,
        running: &Running,
        roles: &Roles,
    ) -> Result<Self> {
        if paths.iter().filter(|path| is_standard_stream(path)).count() > 1 {
            return Err(wrong_call("standard input can be read only once"));
        }
        let marks = || reading.decimal.iter().cloned();
        let given = roles.target.iter().chain(&roles.weight).chain(&roles.ignore);
        let options = ReadOptions {
            format: reading.format,
            delimiter: reading.delimiter,
            decimal: marks().rfind(|(name, _)| name.is_none()).map(|(_, mark)| mark),
            column_decimals: marks().filter_map(|(name, mark)| Some((name?, mark))).collect(),
            notation: Notation { na: reading.na.clone(), ..Notation::default() },
            quotes: (reading.quotes || reading.no_quotes).then_some(reading.quotes),
            header_rows: reading.header_rows.map(usize::from),
            row_labels: reading.row_labels,
            header: (reading.header || reading.no_header).then_some(reading.header),
            skip: reading.skip,
            encoding: reading.encoding.clone(),
            names: given.flat_map(|names| names.split(',')).map(String::from).collect(),
            threads: running.threads.unwrap_or(0),
            ..ReadOptions::default()
        };
        let files = Dataset::new(paths, &options)?;
        check_standard_output(files.paths())?;
        let console = Console::new(running.quiet, files.size());
        Ok(Self { files, options, console, is_repeat: false })
    }

    /// The files, with each folder replaced by those in it.
    pub fn paths(&self) -> &[PathBuf] {
        self.files.paths()
    }

    pub fn has_a_pipe(&self) -> bool {
        self.console.total_bytes().is_none()
    }

    /// Refuses pipes, because `what` has to read the rows again.
    pub fn require_files(&self, what: &str) -> Result<()> {
        if self.has_a_pipe() {
            return Err(wrong_call(format!("a pipe can be read only once, and {what}")));
        }
        Ok(())
    }

    /// Ends the rows after those that have already been read.
    pub fn stop(&self) {
        self.options.stop.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.options.stop.load(Relaxed)
    }

    /// Opens each file that is not empty, in order.
    pub fn for_each(&mut self, mut read: impl FnMut(&Self, Input) -> Result<()>) -> Result<()> {
        self.console.restart();
        for index in 0..self.paths().len() {
            if self.is_stopped() {
                break;
            }
            let input = match self.files.open(index, &mut self.options) {
                // A pipe that is stopped early may have sent only a part of its header.
                Err(_) if self.is_stopped() => break,
                input => input?,
            };
            let (name, size) = (input.name(), input.fingerprint().map_or(0, |(size, _)| size));
            match input.title_lines() {
                0 => {}
                1 => self.note_once(format!("{name}: passed over line 1, above the table")),
                lines => {
                    self.note_once(format!("{name}: passed over {lines} lines above the table"))
                }
            }
            if !input.columns().is_empty() {
                read(self, input)?;
            }
            self.console.end_file(size);
        }
        self.is_repeat = true;
        Ok(())
    }

    /// Reads an input's batches, showing the progress.
    pub fn read(
        &self,
        input: Input,
        selection: &Selection,
        mut take: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let (name, has_columns) =
            (input.name().to_owned(), input.format() != ksgd_data::Format::Svmlight);
        let mut batches = input.read(selection)?;
        while let Some(batch) = batches.next_batch().map_err(|error| advised(error, has_columns))? {
            take(batch)?;
            self.console.advance(batch.rows(), batch.position());
            if let Some(place) = batch.totals_row() {
                self.note_once(format!("{name} {place}: left out the totals row"));
            }
        }
        Ok(())
    }

    pub fn note_once(&self, note: String) {
        if !self.is_repeat {
            self.console.note(note);
        }
    }
}

fn advised(mut error: ksgd_data::Error, has_columns: bool) -> ksgd_data::Error {
    if error.fault == Fault::NotANumber {
        let as_text = if has_columns { "; to fit a column as text, name it in --text" } else { "" };
        error.reason += &format!(" (if it marks a missing value, name it in --na{as_text})");
    }
    error
}
