//! Cuts an input into pieces in order, parses them on several threads, and hands them over in order.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use crate::finish::Finish;
use crate::mark::Digest;
use crate::{Batch, Error, Result, Selection};

/// More threads than this outrun any solver, and each needs memory.
const MOST_THREADS: usize = 8;

/// The part of reading that must be done in order.
pub(crate) trait Cut: Send + 'static {
    type Piece: Default + Send;

    /// Reads the next piece and returns the position after it, or `None` at the end.
    fn cut(&mut self, piece: &mut Self::Piece) -> Result<Option<u64>>;

    /// Whether it is known that no piece is left.
    fn is_finished(&self) -> bool;
}

/// How many rows of `row_bytes` a piece should have: few enough to stay in the cache, unless that
/// would be too few for the solvers' matrix products.
pub(crate) fn piece_rows(row_bytes: usize) -> usize {
    let bytes = row_bytes.saturating_mul(256).clamp(512 << 10, 2 << 20);
    (bytes / row_bytes.max(32)).max(1)
}

/// A batch, and the error that ended it early.
type Parsed = (Batch, Result<()>);
type Spares = Arc<Mutex<Vec<Batch>>>;

/// The rows of an input, a batch at a time.
pub struct Batches {
    file: String,
    /// Each piece has a channel of its own, queued in file order when the piece is cut.
    queue: Option<Receiver<Receiver<Parsed>>>,
    spares: Spares,
    current: Batch,
    error: Option<Error>,
}

/// What every format needs to start reading.
pub(crate) struct Job {
    pub file: String,
    pub selection: Selection,
    pub threads: usize,
    pub finish: Finish,
    /// That of the text before the first piece, or of a whole binary file.
    pub digest: Digest,
}

struct Shared<C, P> {
    cutter: Mutex<Option<(C, SyncSender<Receiver<Parsed>>)>>,
    parse: P,
    selection: Selection,
    finish: Finish,
    spares: Spares,
}

impl Job {
    /// Starts the threads. `earlier` lines of the file come before the first piece.
    pub fn start<C: Cut>(
        self,
        cutter: C,
        earlier: u64,
        parse: impl Fn(&mut C::Piece, &mut Batch) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Batches> {
        let threads = match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads,
        }
        .min(MOST_THREADS);
        let (sender, queue) = sync_channel(threads.max(4));
        let spares = Spares::default();
        let cutter = Mutex::new(Some((cutter, sender)));
        let Self { selection, finish, .. } = self;
        let shared =
            Arc::new(Shared { cutter, parse, selection, finish, spares: Arc::clone(&spares) });
        for _ in 0..threads {
            let shared = Arc::clone(&shared);
            std::thread::Builder::new().spawn(move || {
                let mut piece = C::Piece::default();
                while shared.work(&mut piece).is_some() {}
            })?;
        }
        let mut current = Batch { earlier, ..Batch::default() };
        current.trail.before = self.digest;
        Ok(Batches { file: self.file, queue: Some(queue), spares, current, error: None })
    }
}

impl<C: Cut, P: Fn(&mut C::Piece, &mut Batch) -> Result<()>> Shared<C, P> {
    /// Cuts and parses one piece; `None` when there is no more to do.
    fn work(&self, piece: &mut C::Piece) -> Option<()> {
        let (sender, receiver) = sync_channel(1);
        let cut = {
            let mut guard = self.cutter.lock().ok()?;
            let (cutter, queue) = guard.as_mut()?;
            // Queued first, so that a panic in a decoder is seen as a failure and not as the end.
            queue.send(receiver).ok()?;
            let cut = cutter.cut(piece);
            if !matches!(cut, Ok(Some(_))) || cutter.is_finished() {
                *guard = None;
            }
            cut
        };
        let mut batch = self.spares.lock().ok()?.pop().unwrap_or_default();
        batch.clear(&self.selection);
        let outcome = cut.and_then(|position| {
            let Some(position) = position else { return Ok(()) };
            batch.position = position;
            (self.parse)(piece, &mut batch)
        });
        batch.drop_open_row(self.selection.numbers.len());
        self.finish.apply(&mut batch, self.selection.numbers.len());
        sender.send((batch, outcome)).ok()
    }
}

impl Batches {
    /// The next rows, or `None` at the end. On a pipe it waits for one row at most.
    ///
    /// # Errors
    /// At the first row that cannot be read, after all the rows before it have been returned.
    pub fn next_batch(&mut self) -> Result<Option<&Batch>> {
        loop {
            if let Some(error) = self.error.take() {
                self.queue = None;
                return Err(error.in_file(&self.file));
            }
            let Some(slot) = self.queue.as_ref().and_then(|queue| queue.recv().ok()) else {
                return Ok(None);
            };
            let (mut batch, outcome) =
                slot.recv().unwrap_or_else(|_| (Batch::default(), Err(Error::damaged())));
            batch.earlier = self.current.earlier + self.current.covered;
            batch.rows_before = self.current.rows_before + self.current.rows as u64;
            batch.trail.follow(&self.current.trail);
            self.error = outcome.err().map(|error| Error {
                place: error.place.map(|place| place.after(batch.earlier)),
                ..error
            });
            let used = std::mem::replace(&mut self.current, batch);
            if let Ok(mut spares) = self.spares.lock() {
                spares.push(used);
            }
            if self.current.rows > 0 || self.current.totals_line.is_some() {
                return Ok(Some(&self.current));
            }
        }
    }
}
