//! Reading and atomically replacing files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use super::frame;
use crate::{Error, Result};

pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        // A rename would put a file in the place of a device, a pipe or a link.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return fs::write(path, bytes);
        }
        let mut file = AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.commit()
    };
    replace().map_err(|error| failure("write", path, &error))
}

/// Stops at the header if that is not a model's, and otherwise just past the stated length.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        (&file).take(frame::HEADER_BYTES as u64).read_to_end(&mut bytes)?;
        if let Ok(length) = frame::stated_length(&bytes) {
            bytes.try_reserve(length.min(file.metadata()?.len()) as usize)?;
            file.take(length).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    };
    read().map_err(|error| failure("read", path, &error))
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Error {
    let message = format!("cannot {verb} {}: {error}", path.display());
    Error::File { kind: error.kind(), message }
}
