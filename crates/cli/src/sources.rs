//! The files of a call, opened one after another.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use ksgd_data::{Batch, Fault, Input, Kind, ReadOptions, Selection};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::args::{Reading, Roles, Running};
use crate::failure::{INTERRUPTED, wrong_call};
use crate::progress::Console;
use crate::recipe::Recipe;

pub struct Sources<'a> {
    pub paths: &'a [PathBuf],
    pub options: ReadOptions,
    pub console: Console,
    /// Whether the files have been read once, so that nothing need be noted about them again.
    is_repeat: bool,
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

impl<'a> Sources<'a> {
    pub fn new(
        paths: &'a [PathBuf],
        reading: &Reading,
        running: &Running,
        roles: &Roles,
    ) -> Result<Self> {
        if paths.iter().filter(|path| is_standard_stream(path)).count() > 1 {
            return Err(wrong_call("standard input can be read only once"));
        }
        let mut size = Some(0);
        for path in paths {
            let file = match std::fs::metadata(path) {
                _ if is_standard_stream(path) => None,
                Ok(metadata) => metadata.is_file().then_some(metadata.len()),
                Err(error) => anyhow::bail!("cannot read {}: {error}", path.display()),
            };
            size = size.zip(file).map(|(sum, file)| sum + file);
        }
        let given = roles.target.iter().chain(&roles.weight).chain(&roles.ignore);
        let options = ReadOptions {
            format: reading.format,
            delimiter: reading.delimiter,
            decimal: reading.decimal,
            header: (reading.header || reading.no_header).then_some(reading.header),
            skip: reading.skip,
            encoding: reading.encoding.clone(),
            names: given.flat_map(|names| names.split(',')).map(String::from).collect(),
            threads: running.threads.unwrap_or(0),
            ..ReadOptions::default()
        };
        Ok(Self { paths, options, console: Console::new(running.quiet, size), is_repeat: false })
    }

    /// Lets a model's column names help to find the header.
    pub fn expect_columns_of(&mut self, recipe: &Recipe) {
        const AT_EACH_END: usize = 2048;
        let names = recipe.columns.keys();
        let last = names.clone().skip(AT_EACH_END).rev().take(AT_EACH_END);
        self.options.names.extend(names.take(AT_EACH_END).chain(last).cloned());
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

    /// From now on, Ctrl-C ends the rows and not the program. A second one ends the program.
    pub fn stop_on_interrupt(&self) -> Result<()> {
        let is_second = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register_conditional_shutdown(
            SIGINT,
            INTERRUPTED.into(),
            Arc::clone(&is_second),
        )?;
        signal_hook::flag::register(SIGINT, is_second)?;
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&self.options.stop))?;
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
        for path in self.paths.iter() {
            if self.is_stopped() {
                break;
            }
            let input = Input::open(path, &self.options)?;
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
        let (name, is_table) =
            (input.name().to_owned(), input.format() == ksgd_data::Format::Table);
        let mut batches = input.read(selection)?;
        while let Some(batch) = batches.next_batch().map_err(|error| advised(error, is_table))? {
            take(batch)?;
            self.console.advance(batch.rows(), batch.position());
            if let Some(place) = batch.totals_row() {
                self.note_once(format!("{name} {place}: left out the totals row"));
            }
        }
        Ok(())
    }

    fn note_once(&self, note: String) {
        if !self.is_repeat {
            self.console.note(note);
        }
    }
}

/// Whether an input shows nothing but a header or missing values.
pub fn has_no_values(input: &Input) -> bool {
    input.columns().iter().all(|column| column.kind == Kind::Empty)
}

fn advised(mut error: ksgd_data::Error, is_table: bool) -> ksgd_data::Error {
    if is_table && error.fault == Fault::NotANumber {
        error.reason += " (to fit a column as text, name it in --text)";
    }
    error
}
