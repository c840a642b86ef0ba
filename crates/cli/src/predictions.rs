//! Predictions as CSV.

use std::io;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use ksgd::csv_field;

use crate::kept::Starts;
use crate::output::Output;
use crate::signals;

/// How long after a signal the program waits for a reader that has stalled.
const PATIENCE: Duration = Duration::from_secs(1);

/// For each of some lines, the text that it starts with (if any has some), and the numbers.
type Part = (Starts, Vec<f64>);
type Writer = (SyncSender<Part>, JoinHandle<Result<Output>>);

/// CSV with one line for each row of the input. A skipped row has `NaN`, since readers of CSV drop
/// empty lines. A thread writes them, since printing a number takes longer than predicting it.
pub struct Predictions {
    /// Until the thread has ended. Dropping this waits for the lines that it has been given.
    writer: Option<Writer>,
}

impl Predictions {
    /// Writes the header: the `kept` columns, and then each of `kinds` for each target.
    pub fn new(
        output: Output,
        kept: &[String],
        targets: &[String],
        kinds: &[&str],
    ) -> Result<Self> {
        Self::with_header(output, kept, field_names(targets, kinds).collect())
    }

    /// `texts` name the cells that a line starts with, and `numbers` the rest.
    pub fn with_header(mut output: Output, texts: &[String], numbers: Vec<String>) -> Result<Self> {
        let header: Vec<_> =
            texts.iter().chain(&numbers).map(|name| csv_field(name).into_owned()).collect();
        let (fields, (sender, parts)) = (numbers.len(), sync_channel(2));
        let thread = thread::Builder::new().spawn(move || {
            output.write((header.join(",") + "\n").as_bytes())?;
            write_lines(output, &parts, fields)
        })?;
        Ok(Self { writer: Some((sender, thread)) })
    }

    /// Writes the fields of some lines. An error may be that of an earlier call, and nothing is
    /// written after it.
    pub fn write(&mut self, starts: Starts, values: Vec<f64>) -> Result<()> {
        let Some((sender, _)) = &self.writer else { return Ok(()) };
        let mut unsent = Some((starts, values));
        let sent = wait_for(|| match sender.try_send(unsent.take()?) {
            Err(TrySendError::Full(lines)) => {
                unsent = Some(lines);
                None
            }
            sent => Some(sent.is_ok()),
        });
        if sent.inspect_err(|_| self.writer = None)? { Ok(()) } else { self.join().map(drop) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.join()?.map_or(Ok(()), Output::finish)
    }

    fn join(&mut self) -> Result<Option<Output>> {
        let Some((sender, thread)) = self.writer.take() else { return Ok(None) };
        drop(sender);
        wait_for(|| thread.is_finished().then_some(()))?;
        thread.join().expect("writing does not panic").map(Some)
    }
}

impl Drop for Predictions {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

/// Each of `kinds` for each target.
pub fn field_names<'a>(
    targets: &'a [String],
    kinds: &'a [&str],
) -> impl Iterator<Item = String> + 'a {
    let field = |kind: &str, target| {
        if targets.len() == 1 { kind.into() } else { format!("{kind}_{target}") }
    };
    kinds.iter().flat_map(move |kind| targets.iter().map(move |target| field(kind, target)))
}

/// Tries until there is an outcome. After a signal, a reader that has stalled counts as gone.
fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        if let Some(outcome) = attempt() {
            return Ok(outcome);
        }
        if signals::received().is_some() && start.elapsed() > PATIENCE {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        thread::sleep((start.elapsed() / 4).min(PATIENCE / 20));
    }
}

fn write_lines(mut output: Output, parts: &Receiver<Part>, fields: usize) -> Result<Output> {
    let (mut buffer, mut text) = (zmij::Buffer::new(), Vec::new());
    for (starts, part) in parts {
        text.clear();
        for (index, line) in part.chunks(fields).enumerate() {
            text.extend_from_slice(starts.of_line(index));
            for (field, &value) in (1..).zip(line) {
                text.extend_from_slice(buffer.format(value).as_bytes());
                text.push(if field == fields { b'\n' } else { b',' });
            }
        }
        output.write(&text)?;
    }
    Ok(output)
}
