//! Files that the program writes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;

use crate::failure::wrong_call;
use crate::sources::is_standard_stream;

/// Refuses, before any work is done, outputs that cannot be written or would replace another file
/// of the call.
pub fn check_outputs<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let mut used: Vec<_> = inputs.into_iter().collect();
    for path in outputs.into_iter().filter(|path| !is_standard_stream(path) && !is_device(path)) {
        let is_same = |other: &&PathBuf| {
            std::path::absolute(other).ok() == std::path::absolute(path).ok()
                || (other.is_file() && same_file::is_same_file(other, path).unwrap_or(false))
        };
        if used.iter().any(is_same) {
            let path = path.display();
            return Err(wrong_call(format!(
                "writing {path} would replace another file of this call"
            )));
        }
        drop(Output::create(path, false)?);
        used.push(path);
    }
    Ok(())
}

/// [`check_outputs`] for a model, which must also not replace a file that is no model. That is
/// what `ksgd fit -o *.csv` would do.
pub fn check_model_output(path: Option<&PathBuf>, data: &[PathBuf]) -> Result<()> {
    const DATA_EXTENSIONS: [&str; 8] = ["csv", "tsv", "txt", "svm", "parquet", "npy", "gz", "zst"];
    let Some(path) = path else { return Ok(()) };
    if is_standard_stream(path) {
        return Err(wrong_call("--output: a model is saved to a file, not to standard output"));
    }
    let extension = path.extension().unwrap_or_default();
    if path.is_file() && DATA_EXTENSIONS.iter().any(|data| extension.eq_ignore_ascii_case(data)) {
        let path = path.display();
        return Err(wrong_call(format!("--output: {path} exists and is named like a data file")));
    }
    check_outputs([path], data)
}

fn is_device(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Standard output or a file. A file replaces an older one only on [`finish`](Self::finish),
/// unless it has to be readable as it grows.
pub struct Output {
    name: String,
    sink: Sink,
}

enum Sink {
    Direct(Box<dyn Write + Send>),
    Atomic(AtomicWriteFile),
}

impl Output {
    pub fn standard() -> Self {
        Self { name: "standard output".into(), sink: Sink::Direct(Box::new(io::stdout())) }
    }

    pub fn create(path: &Path, is_live: bool) -> Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self::standard());
        }
        let sink = if is_live || is_device(path) || path.is_dir() {
            File::create(path).map(|file| Sink::Direct(Box::new(file)))
        } else {
            AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path)).map(Sink::Atomic)
        };
        let name = path.display().to_string();
        Ok(Self { sink: sink.with_context(|| format!("cannot write {name}"))?, name })
    }

    /// Writes the bytes through, leaving none in a buffer.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let writer: &mut dyn Write = match &mut self.sink {
            Sink::Direct(writer) => writer,
            Sink::Atomic(file) => file,
        };
        (writer.write_all(bytes).and_then(|()| writer.flush()))
            .with_context(|| format!("cannot write {}", self.name))
    }

    pub fn finish(self) -> Result<()> {
        let Sink::Atomic(file) = self.sink else { return Ok(()) };
        file.commit().with_context(|| format!("cannot write {}", self.name))
    }
}
