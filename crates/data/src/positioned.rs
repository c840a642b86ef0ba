//! Reading one file at several places at once.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

/// A reader that has its own place in a shared file.
#[derive(Clone)]
pub(crate) struct Positioned {
    file: Arc<File>,
    position: u64,
}

impl Positioned {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(file), position: 0 }
    }

    /// Another reader, which starts `offset` bytes further on.
    pub fn at(&self, offset: u64) -> Self {
        Self { file: Arc::clone(&self.file), position: self.position.saturating_add(offset) }
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len().saturating_sub(self.position))
    }
}

impl Read for Positioned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.position)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
