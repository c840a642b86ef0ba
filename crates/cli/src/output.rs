//! Files that the program writes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ksgd::OutputFile;
use ksgd_data::{Input, ReadOptions};
use same_file::Handle;

use crate::failure::wrong_call;
use crate::sources::is_standard_stream;

/// What an output holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Model,
    Predictions,
    Plot,
    Coefficients,
}

impl Content {
    /// The option that names the output, and what a message calls it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Model => ("--output", "a model"),
            Self::Predictions => ("--predictions", "a file of predictions"),
            Self::Plot => ("--plot", "a plot"),
            Self::Coefficients => ("--plot-coefficients", "a plot"),
        }
    }

    /// Whether replacing the file loses nothing but an earlier output of this kind.
    fn may_replace(self, path: &Path) -> io::Result<bool> {
        let mut start = Vec::new();
        File::open(path)?.take(4096).read_to_end(&mut start)?;
        let is_model = start.starts_with(b"KSGD\r\n");
        let is_ours = match self {
            Self::Model => is_model,
            Self::Predictions => is_header_of_predictions(&start),
            Self::Plot | Self::Coefficients => {
                start.starts_with(b"<svg") || start.starts_with(b"<?xml")
            }
        };
        let is_blank =
            || Input::open(path, &ReadOptions::default()).is_ok_and(|x| x.has_no_values());
        Ok(is_ours || (!is_model && start.len() < 4096 && is_blank()))
    }
}

fn is_header_of_predictions(start: &[u8]) -> bool {
    let Some(end) = start.iter().position(|&byte| byte == b'\n') else {
        return start.starts_with(b"prediction_");
    };
    // A name with a comma is quoted, and so lies in every other stretch between quotes.
    let line = String::from_utf8_lossy(&start[..end]);
    let bare = line.split('"').step_by(2).flat_map(|fields| fields.split(','));
    let is_ours = |field: &str| {
        ["prediction", "lower", "upper", ""].contains(&field.split('_').next().unwrap_or(""))
    };
    line.trim_start_matches('"').starts_with("prediction") && bare.into_iter().all(is_ours)
}

/// Refuses, before any work is done, outputs that cannot be written, or would replace data or
/// another file of the call. A glob after the flag, as in `--plot *.csv`, would do that.
pub fn check_outputs<'a>(
    outputs: impl IntoIterator<Item = (Content, Option<&'a PathBuf>)>,
    inputs: &'a [PathBuf],
) -> Result<()> {
    let mut used: Vec<_> = inputs.iter().collect();
    for (content, path) in outputs.into_iter().filter_map(|(content, path)| Some((content, path?)))
    {
        let ((flag, what), name) = (content.words(), path.display());
        if content == Content::Model && is_standard_stream(path) {
            return Err(wrong_call("--output: a model is saved to a file, not to standard output"));
        }
        if is_standard_stream(path) || (OutputFile::is_stream(path) && !path.is_file()) {
            continue;
        }
        if used.iter().any(|other| is_same_file(other, path)) {
            return Err(wrong_call(format!(
                "writing {name} would replace another file of this call"
            )));
        }
        used.push(path);
        if OutputFile::is_stream(path) || (content != Content::Model && is_standard_output(path)) {
            continue;
        }
        let failure = || format!("cannot write {name}");
        if path.is_file() && !content.may_replace(path).with_context(failure)? {
            return Err(wrong_call(format!(
                "{flag}: {name} exists and is not {what}; to replace it, remove it first"
            )));
        }
        drop(OutputFile::create(path).with_context(failure)?);
    }
    Ok(())
}

/// Refuses to print into a file that is being read, as `predict model data >> data` would.
pub fn check_standard_output(inputs: &[PathBuf]) -> Result<()> {
    match inputs.iter().find(|path| path.is_file() && is_standard_output(path)) {
        Some(path) => Err(wrong_call(format!("{} is both read and printed to", path.display()))),
        None => Ok(()),
    }
}

/// `input` may be `-`, and neither need exist.
pub fn is_same_file(input: &Path, output: &Path) -> bool {
    if is_standard_stream(input) {
        return is_open_as(output, Handle::stdin());
    }
    std::path::absolute(input).ok() == std::path::absolute(output).ok()
        || (input.is_file() && is_open_as(output, Handle::from_path(input)))
}

/// Opening anything but a plain file could wait for ever.
fn is_open_as(path: &Path, handle: io::Result<Handle>) -> bool {
    path.is_file() && handle.is_ok_and(|open| Handle::from_path(path).is_ok_and(|x| x == open))
}

pub fn is_standard_output(path: &Path) -> bool {
    is_standard_stream(path)
        || path == Path::new("/dev/stdout")
        || is_open_as(path, Handle::stdout())
}

/// Standard output or a file. A file replaces an older one only on [`finish`](Self::finish),
/// unless it has to be readable as it grows.
pub struct Output {
    name: String,
    sink: Sink,
}

enum Sink {
    Direct(Box<dyn Write + Send>),
    File(OutputFile),
    /// A named pipe waits for its reader, so the thread that writes opens it.
    Unopened(PathBuf),
}

impl Output {
    pub fn standard() -> Self {
        Self { name: "standard output".into(), sink: Sink::Direct(Box::new(io::stdout())) }
    }

    pub fn create(path: &Path, is_live: bool) -> Result<Self> {
        if is_standard_output(path) {
            return Ok(Self::standard());
        }
        let sink = match () {
            () if is_open_as(path, Handle::stderr()) => Ok(Sink::Direct(Box::new(io::stderr()))),
            () if OutputFile::is_stream(path) => Ok(Sink::Unopened(path.into())),
            () if is_live => File::create(path).map(|file| Sink::Direct(Box::new(file))),
            () => OutputFile::create(path).map(Sink::File),
        };
        let name = path.display().to_string();
        Ok(Self { sink: sink.with_context(|| format!("cannot write {name}"))?, name })
    }

    /// Writes the bytes through, leaving none in a buffer.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.sink.write(bytes).with_context(|| format!("cannot write {}", self.name))
    }

    pub fn finish(self) -> Result<()> {
        let Sink::File(file) = self.sink else { return Ok(()) };
        file.commit().with_context(|| format!("cannot write {}", self.name))
    }
}

impl Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Direct(writer) => writer.write_all(bytes).and_then(|()| writer.flush()),
            Self::File(file) => file.write_all(bytes),
            Self::Unopened(path) => {
                *self = Self::File(OutputFile::create(path)?);
                self.write(bytes)
            }
        }
    }
}
