//! How far a file has been read, in a form that shows later whether those bytes have changed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::feed::Feed;
use crate::lines::Text;
use crate::positioned::Positioned;
use crate::scan::{is_line_end, next_line};
use crate::{Batch, Error, Format, Place, ReadOptions, Result};

const OPENING_BYTES: usize = 4096;
/// A binary file is known by its size, its start and so much of its end.
const CLOSING_BYTES: u64 = 1 << 20;
const READ_BYTES: usize = 256 << 10;
/// A likeness is so many runs of lines, each of at most so many.
const RUNS: usize = 8;
const LONGEST_RUN: usize = 32;

/// A place between two rows of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// How many lines, or rows of a binary file, come before it.
    pub lines: u64,
    /// The length of those lines once unpacked, or of the whole binary file.
    pub bytes: u64,
    /// The CRC-32 of those bytes, or of the binary file's ends.
    pub checksum: u32,
}

/// The length and checksum of some bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    bytes: u64,
    checksum: u32,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::default().with(bytes)
    }

    fn with(self, more: &[u8]) -> Self {
        let mut hasher = Hasher::new_with_initial(self.checksum);
        hasher.update(more);
        Self { bytes: self.bytes + more.len() as u64, checksum: hasher.finalize() }
    }

    fn then(self, next: Self) -> Self {
        if next.bytes == 0 {
            return self;
        }
        let mut hasher = Hasher::new_with_initial(self.checksum);
        hasher.combine(&Hasher::new_with_initial_len(next.checksum, next.bytes));
        Self { bytes: self.bytes + next.bytes, checksum: hasher.finalize() }
    }

    pub fn mark(self, lines: u64) -> Mark {
        Mark { lines, bytes: self.bytes, checksum: self.checksum }
    }
}

/// The text that a batch was parsed from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trail {
    pub before: Digest,
    text: Vec<u8>,
    lost_newline: bool,
    /// The lines that were parsed, short of any bad row or totals row.
    parsed: Digest,
    parsed_lines: u64,
}

impl Trail {
    pub fn clear(&mut self) {
        (self.lost_newline, self.parsed, self.parsed_lines) = Default::default();
    }

    pub fn follow(&mut self, last: &Self) {
        let before = last.before.then(last.parsed);
        self.before = if self.lost_newline { before.with(b"\n") } else { before };
    }

    /// The mark after `lines` of the batch's own lines, or after all that were parsed.
    pub fn mark(&self, earlier: u64, lines: Option<u32>) -> Mark {
        match lines.map(u64::from) {
            Some(lines) => self.before.with(first_lines(&self.text, lines)).mark(earlier + lines),
            None => self.before.then(self.parsed).mark(earlier + self.parsed_lines),
        }
    }
}

impl Batch {
    /// Takes the text that was just parsed, and gives an old buffer for it.
    pub(crate) fn keep_text(&mut self, text: &mut Text, outcome: &Result<()>) {
        let trail = &mut self.trail;
        std::mem::swap(&mut trail.text, &mut text.bytes);
        let first_left = match outcome {
            Err(Error { place: Some(Place::Line(line)), .. }) => Some(*line),
            _ => self.totals_line.map(u64::from),
        };
        let parsed = first_left.map_or(&trail.text[..], |line| first_lines(&trail.text, line - 1));
        trail.parsed = Digest::of(parsed);
        trail.parsed_lines = first_left.map_or(self.covered, |line| line - 1);
        trail.lost_newline = text.lost_newline;
    }
}

fn first_lines(text: &[u8], lines: u64) -> &[u8] {
    &text[..(0..lines).fold(0, |start, _| next_line(text, start))]
}

/// What the start of a file looks like.
#[derive(Clone, Debug)]
pub struct Signature {
    path: PathBuf,
    opening: Vec<u8>,
    salt: Digest,
    /// The checksum of each of the first lines.
    lines: Vec<u32>,
    pub(crate) binary: Option<Digest>,
}

/// Checksums of runs of a file's first lines, most of which outlast an edit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Likeness {
    run_lines: usize,
    runs: Vec<u32>,
}

impl Signature {
    pub(crate) fn new(path: &Path, format: Format, head: &[u8]) -> Result<Self> {
        let mut binary = None;
        if matches!(format, Format::Parquet | Format::Npy) {
            let (file, mut closing) = (Positioned::new(File::open(path)?), Vec::new());
            let bytes = file.remaining()?;
            file.at(bytes.saturating_sub(CLOSING_BYTES)).read_to_end(&mut closing)?;
            binary = Some(Digest { bytes, ..Digest::of(head).with(&closing) });
        }
        let lines = head.split(|&byte| is_line_end(byte)).filter(|line| !line.is_empty());
        let lines = lines.take(4 * RUNS * LONGEST_RUN).map(crc32fast::hash).collect();
        let mut opening = head[..head.len().min(OPENING_BYTES)].to_vec();
        // As the last line is read, whether it has a line end or not.
        opening.extend((opening.len() < OPENING_BYTES).then_some(b'\n'));
        Ok(Self {
            path: std::path::absolute(path)?,
            opening,
            salt: Digest::default(),
            lines,
            binary,
        })
    }

    /// Sets the file apart from one with the same bytes in another partition.
    pub(crate) fn salt(&mut self, value: &str) {
        self.salt = self.salt.with(value.as_bytes()).with(b"/");
    }

    /// A checksum of where the file is, which does not give the place away.
    pub fn path_checksum(&self) -> u32 {
        crc32fast::hash(self.path.as_os_str().as_encoded_bytes())
    }

    /// A checksum of the first bytes before `mark`, to rule most files out without reading them.
    pub fn opening(&self, mark: &Mark) -> u32 {
        let length = mark.bytes.min(self.opening.len() as u64) as usize;
        self.salt.with(&self.opening[..length]).checksum
    }

    /// What to keep of the file, to ask later whether another [`resembles`](Self::resembles) it.
    pub fn likeness(&self) -> Likeness {
        let run_lines = (self.lines.len() / RUNS).clamp(2, LONGEST_RUN);
        let mut runs: Vec<_> = self.lines.chunks_exact(run_lines).take(RUNS).map(run).collect();
        runs.sort_unstable();
        runs.dedup();
        Likeness { run_lines, runs }
    }

    /// Whether at least half of another file's first lines are among this one's.
    pub fn resembles(&self, other: &Likeness) -> bool {
        let ours: Vec<_> = self.lines.windows(other.run_lines.max(1)).map(run).collect();
        let shared = other.runs.iter().filter(|run| ours.contains(run)).count();
        shared > 0 && 2 * shared >= other.runs.len()
    }
}

fn run(lines: &[u32]) -> u32 {
    lines.iter().fold(0, |hash, line| (hash.rotate_left(5) ^ line).wrapping_mul(0x9e37_79b1))
}

/// See [`Input::furthest`](crate::Input::furthest).
pub(crate) fn furthest(
    signature: &Signature,
    marks: &[Mark],
    options: &ReadOptions,
) -> Result<Option<(usize, bool)>> {
    let mut order: Vec<_> = (0..marks.len()).rev().collect();
    order.sort_by_key(|&index| (marks[index].bytes, marks[index].lines));
    let is_at = |digest: Digest, index: usize| digest.mark(marks[index].lines) == marks[index];
    if signature.binary.is_some() || marks.is_empty() {
        let found = order.into_iter().rfind(|&x| signature.binary.is_some_and(|y| is_at(y, x)));
        return Ok(found.map(|index| (index, false)));
    }
    // A signal must not make a file look shorter than it is.
    let options = ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() };
    let mut feed = Feed::from_file(File::open(&signature.path)?, &options)?;
    let (mut digest, mut buffer, mut found) = (Digest::default(), Vec::new(), None);
    for index in order {
        while digest.bytes < marks[index].bytes && feed.end().is_none() {
            let wanted = (marks[index].bytes - digest.bytes).min(READ_BYTES as u64);
            buffer.clear();
            feed.fill(&mut buffer, wanted as usize, Duration::MAX)?;
            digest = digest.with(&buffer);
        }
        if is_at(digest, index) || (feed.end().is_some() && is_at(digest.with(b"\n"), index)) {
            found = Some(index);
        }
    }
    buffer.clear();
    feed.fill(&mut buffer, 1, Duration::MAX)?;
    Ok(found.map(|x| (x, digest.bytes + buffer.len() as u64 > marks[x].bytes)))
}
