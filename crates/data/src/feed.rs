//! The bytes of a file or a pipe, decompressed and in UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, ReadOptions, Result};

type Reader = Box<dyn Read + Send>;

const PIPE_READ: usize = 64 << 10;
/// How often a wait for a pipe looks whether it should stop.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Feed {
    source: Source,
    /// `ahead[served..]` has been read and not yet handed out.
    ahead: Vec<u8>,
    served: usize,
    end: Option<End>,
    stop: Arc<AtomicBool>,
    stored_bytes: Arc<AtomicU64>,
    plain_bytes: u64,
}

enum Source {
    File(Reader),
    /// A thread does the blocking reads, so that a pause can be seen and a wait given up.
    Pipe(Receiver<io::Result<Vec<u8>>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Complete,
    /// The last bytes may be a part of a row.
    Stopped,
}

impl Feed {
    pub fn from_file(file: File, options: &ReadOptions) -> Result<Self> {
        let count = Arc::default();
        let reader = decoded(Counted(file, Arc::clone(&count)), encoding(options)?)?;
        Ok(Self::new(Source::File(reader), count, options))
    }

    /// Opening a named pipe waits for its writer, so the thread does that too.
    pub fn from_pipe<R: Read + Send + 'static>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        options: &ReadOptions,
    ) -> Result<Self> {
        let (count, encoding) = (Arc::default(), encoding(options)?);
        let counted = Arc::clone(&count);
        let (sender, receiver) = sync_channel(16);
        std::thread::Builder::new().spawn(move || {
            let reader = open().and_then(|pipe| decoded(Counted(pipe, counted), encoding));
            if let Err(error) = reader.and_then(|reader| pump(reader, &sender)) {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self::new(Source::Pipe(receiver), count, options))
    }

    fn new(source: Source, stored_bytes: Arc<AtomicU64>, options: &ReadOptions) -> Self {
        let stop = Arc::clone(&options.stop);
        Self { source, ahead: Vec::new(), served: 0, end: None, stop, stored_bytes, plain_bytes: 0 }
    }

    /// How the input ended, once every byte has been handed out.
    pub fn end(&self) -> Option<End> {
        self.end.filter(|_| self.served == self.ahead.len())
    }

    /// About how many bytes of the stored file have been handed out.
    pub fn position(&self) -> u64 {
        let share = 1.0 - (self.ahead.len() - self.served) as f64 / self.plain_bytes.max(1) as f64;
        (self.stored_bytes.load(Relaxed) as f64 * share) as u64
    }

    /// Adds at least one byte to `buffer` unless the input has ended, and goes on until it holds
    /// `wanted` bytes or a pipe pauses for longer than `patience`.
    pub fn fill(&mut self, buffer: &mut Vec<u8>, wanted: usize, patience: Duration) -> Result<()> {
        let start = buffer.len();
        let waiting = &self.ahead[self.served..];
        let taken = waiting.len().min(wanted - start);
        buffer.extend_from_slice(&waiting[..taken]);
        self.served += taken;
        let mut waited = Duration::ZERO;
        while buffer.len() < wanted && self.end.is_none() {
            let before = buffer.len();
            let is_over = match &mut self.source {
                Source::File(reader) => !read_up_to(reader, buffer, wanted)?,
                Source::Pipe(pipe) => {
                    let wait = if before == start { POLL } else { POLL.min(patience) };
                    match pipe.recv_timeout(wait) {
                        Ok(Err(_)) if is_stopped_soon(&self.stop) => true,
                        Ok(bytes) => {
                            buffer.extend_from_slice(&bytes?);
                            waited = Duration::ZERO;
                            false
                        }
                        Err(RecvTimeoutError::Disconnected) => true,
                        Err(RecvTimeoutError::Timeout) => {
                            waited += wait;
                            if before > start && waited >= patience {
                                break;
                            }
                            false
                        }
                    }
                }
            };
            self.plain_bytes += (buffer.len() - before) as u64;
            // The signal that stops us may also have ended a pipe's writer in mid-row.
            let stopped = self.stop.load(Relaxed).then_some(End::Stopped);
            self.end = stopped.or(is_over.then_some(End::Complete));
        }
        Ok(())
    }

    /// Takes back the last bytes handed out.
    pub fn unread(&mut self, bytes: &[u8]) {
        if self.served < self.ahead.len() {
            self.served -= bytes.len();
        } else {
            self.ahead.clear();
            self.ahead.extend_from_slice(bytes);
            self.served = 0;
        }
    }
}

/// The signal that cut a compressed pipe short by ending its writer may reach us a moment later.
fn is_stopped_soon(stop: &AtomicBool) -> bool {
    if !stop.load(Relaxed) {
        std::thread::sleep(POLL);
    }
    stop.load(Relaxed)
}

/// Whether the reader had enough to fill `buffer` up to `wanted` bytes.
fn read_up_to(reader: &mut Reader, buffer: &mut Vec<u8>, wanted: usize) -> io::Result<bool> {
    let mut filled = buffer.len();
    buffer.reserve(wanted - filled);
    while filled < wanted {
        // Zeroing all the room at once would take a small file a fifth of its whole fit.
        buffer.resize(wanted.min(2 * filled + PIPE_READ), 0);
        match read_some(reader, &mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    buffer.truncate(filled);
    Ok(filled == wanted)
}

fn read_some(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

fn pump(mut reader: Reader, sender: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut buffer = vec![0; PIPE_READ];
    loop {
        let count = read_some(&mut reader, &mut buffer)?;
        if count == 0 || sender.send(Ok(buffer[..count].to_vec())).is_err() {
            return Ok(());
        }
    }
}

fn encoding(options: &ReadOptions) -> Result<Option<&'static Encoding>> {
    let named = |label: &String| {
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| Error::new(format!("no encoding is called {label:?}")))
    };
    options.encoding.as_ref().map(named).transpose()
}

/// Decompresses and decodes. Waiting for a signature of fixed length would leave a pipe's short
/// first line unanswered, so only bytes that could still become one are waited for.
fn decoded(
    stored: impl Read + Send + 'static,
    encoding: Option<&'static Encoding>,
) -> io::Result<Reader> {
    const GZIP: &[u8] = b"\x1f\x8b";
    const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
    // pzstd starts with a frame that decoders skip.
    const PZSTD: &[u8] = b"\x50\x2a\x4d\x18";
    const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
    let plain: Reader = match signed(Box::new(stored), &[GZIP, ZSTD, PZSTD])? {
        (reader, Some(GZIP)) => Box::new(flate2::read::MultiGzDecoder::new(reader)),
        (reader, Some(_)) => Box::new(zstd::Decoder::new(reader)?),
        (reader, None) => reader,
    };
    let (plain, mark) = signed(plain, &BYTE_ORDER_MARKS)?;
    if mark.is_none() && encoding.is_none() {
        return Ok(plain);
    }
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
    Ok(Box::new(builder.build(plain)))
}

/// The reader, unspoilt, and the signature that it starts with.
fn signed(
    mut reader: Reader,
    signatures: &[&'static [u8]],
) -> io::Result<(Reader, Option<&'static [u8]>)> {
    let (mut start, mut byte) = (Vec::new(), [0]);
    while signatures.iter().any(|known| known.len() > start.len() && known.starts_with(&start))
        && read_some(&mut reader, &mut byte)? == 1
    {
        start.push(byte[0]);
    }
    let found = signatures.iter().copied().find(|&known| known == start);
    Ok((Box::new(Cursor::new(start).chain(reader)), found))
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
