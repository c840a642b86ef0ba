//! Predictions as CSV.

use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::Result;

use crate::output::Output;

type Writer = (SyncSender<Vec<f64>>, JoinHandle<Result<Output>>);

/// CSV with one line for each row of the input. A skipped row has `NaN`, since readers of CSV drop
/// empty lines. A thread writes them, since printing a number takes longer than predicting it.
pub struct Predictions {
    fields: usize,
    /// Until the thread has ended. Dropping this waits for the lines that it has been given.
    writer: Option<Writer>,
}

impl Predictions {
    /// Writes the header: each of `kinds` for each target.
    pub fn new(mut output: Output, targets: &[String], kinds: &[&str]) -> Result<Self> {
        // A name follows our own word, so that no spreadsheet can take it for a formula.
        let field = |kind: &str, target: &String| match format!("{kind}_{target}") {
            _ if targets.len() == 1 => kind.to_owned(),
            name if name.contains([',', '"', '\r', '\n']) => {
                format!("\"{}\"", name.replace('"', "\"\""))
            }
            name => name,
        };
        let of_kind = |&kind| targets.iter().map(move |target| field(kind, target));
        let header: Vec<_> = kinds.iter().flat_map(of_kind).collect();
        output.write((header.join(",") + "\n").as_bytes())?;
        let (fields, (sender, parts)) = (header.len(), sync_channel(2));
        let thread = thread::Builder::new().spawn(move || write_lines(output, &parts, fields))?;
        Ok(Self { fields, writer: Some((sender, thread)) })
    }

    /// Writes a line for each row of `range`. `values` has the fields of those that are `kept`.
    /// An error may be that of an earlier call, and nothing is written after it.
    pub fn write(&mut self, (range, kept): (Range<usize>, &[usize]), values: &[f64]) -> Result<()> {
        let mut lines = values.to_vec();
        if kept.len() < range.len() {
            lines = vec![f64::NAN; range.len() * self.fields];
            for (row, values) in kept.iter().zip(values.chunks(self.fields)) {
                lines[(row - range.start) * self.fields..][..self.fields].copy_from_slice(values);
            }
        }
        match &self.writer {
            Some((sender, _)) if sender.send(lines).is_ok() => Ok(()),
            _ => self.join().map(drop),
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.join()?.map_or(Ok(()), Output::finish)
    }

    fn join(&mut self) -> Result<Option<Output>> {
        let Some((sender, thread)) = self.writer.take() else { return Ok(None) };
        drop(sender);
        thread.join().expect("writing does not panic").map(Some)
    }
}

impl Drop for Predictions {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn write_lines(mut output: Output, parts: &Receiver<Vec<f64>>, fields: usize) -> Result<Output> {
    let (mut buffer, mut text) = (zmij::Buffer::new(), Vec::new());
    for part in parts {
        text.clear();
        for line in part.chunks(fields) {
            for (field, &value) in (1..).zip(line) {
                text.extend_from_slice(buffer.format(value).as_bytes());
                text.push(if field == fields { b'\n' } else { b',' });
            }
        }
        output.write(&text)?;
    }
    Ok(output)
}
