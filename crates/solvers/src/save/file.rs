//! Reading and atomically replacing files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use super::frame;
use crate::{Error, Result};

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;

/// A file that takes the place of an older one in one step, on [`commit`](Self::commit).
///
/// A link is followed. A device, a pipe or an open descriptor such as `/dev/stdout` is appended to.
pub struct OutputFile(Sink);

enum Sink {
    Appended(File),
    Replaced(AtomicWriteFile),
}

impl OutputFile {
    /// Whether `path` is a stream that would be appended to, and not a file to replace.
    pub fn is_stream(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
            || links(path).any(|step| is_descriptor(&step))
    }

    /// Starts writing.
    ///
    /// # Errors
    /// If the file cannot be written, or cannot be replaced in one step.
    pub fn create(path: &Path) -> io::Result<Self> {
        let target = links(path).last().unwrap_or_default();
        // Opening a folder or a loop of links gives the system's own message.
        if Self::is_stream(path) || target.is_dir() || target.is_symlink() {
            return Ok(Self(Sink::Appended(File::options().append(true).open(path)?)));
        }
        if is_mount_point(&target) {
            let reason =
                "it is mounted by itself and cannot be replaced in one step; mount its folder";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, reason));
        }
        Ok(Self(Sink::Replaced(AtomicWriteFile::open(target)?)))
    }

    /// Ends writing. Without this call the older file stays.
    ///
    /// # Errors
    /// If the bytes cannot be stored.
    pub fn commit(self) -> io::Result<()> {
        if let Sink::Replaced(file) = self.0 { file.commit() } else { Ok(()) }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Sink::Appended(file) => file.write(bytes),
            Sink::Replaced(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The path, and each that it leads to. The last need not exist.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.into()), follow).take(MOST_LINKS)
}

fn is_descriptor(path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.is_some_and(|x| x.ends_with("fd") && (x.starts_with("/proc") || x.starts_with("/dev")))
}

/// Linux lists the mount points in the fifth field, with their spaces escaped.
fn is_mount_point(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let (path, mounts) =
        (path.to_string_lossy().replace(' ', "\\040"), fs::read("/proc/self/mountinfo"));
    let mounts = mounts.unwrap_or_default();
    String::from_utf8_lossy(&mounts).lines().any(|line| line.split(' ').nth(4) == Some(&path))
}

pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let replace = || {
        let mut file = OutputFile::create(path)?;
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
