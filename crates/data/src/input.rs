//! Opens a file or a pipe, and finds its format and its columns.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::dataset::Partition;
use crate::feed::{End, Feed};
use crate::finish::Finish;
use crate::format::format_of;
use crate::lines::{longer, too_long};
use crate::mark::{self, Digest};
use crate::notation::Na;
use crate::pipeline::Job;
use crate::scan::{count_lines, whole_lines};
use crate::{Batches, Columns, Error, Format, LONGEST_LINE, ReadOptions, Result, Selection};
use crate::{Kind, Mark, Notation, Signature, npy, svmlight, table};

/// How much of a text decides its layout and the kinds of its columns.
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_LINES: u32 = 4;
/// The pause after which a live pipe is judged by what it has sent so far.
const LIVE_PATIENCE: Duration = Duration::from_millis(30);

/// A file or a pipe whose columns are known and whose rows are still to be read.
pub struct Input {
    name: String,
    opened: Opened,
    size: Option<u64>,
    checksum: u32,
    threads: usize,
    signature: Option<Signature>,
    /// They come before the file's own columns, whose last so stays the last.
    partitions: Vec<Partition>,
    columns: Columns,
    finish: Finish,
}

/// What a format finds at the start of an input.
pub(crate) struct Opened {
    pub format: Format,
    pub columns: Columns,
    pub has_names: bool,
    pub title_lines: u32,
    pub notation: Notation,
    /// Which columns hold dates as numbers, in order.
    pub timestamps: Vec<usize>,
    /// That of the text above the first row.
    pub digest: Digest,
    pub start: Start,
}

/// A file on disk, and those that will be read after it.
#[derive(Clone, Copy)]
struct Stored<'a> {
    path: &'a Path,
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    later: &'a [PathBuf],
}

type Start = Box<dyn FnOnce(Job, Columns) -> Result<Batches> + Send>;

impl Input {
    /// Opens a file, or standard input if `path` is `-`. The content decides the format and the
    /// compression (gzip or zstd).
    ///
    /// # Errors
    /// If the file cannot be opened, or its start shows that it cannot be read.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        Self::open_before(path, &[], options)
    }

    /// A short Parquet file takes the kinds of its columns from the `later` ones too.
    pub(crate) fn open_before(
        path: &Path,
        later: &[PathBuf],
        options: &ReadOptions,
    ) -> Result<Self> {
        if path == Path::new("-") {
            return Self::from_reader("standard input", std::io::stdin(), options);
        }
        let name = path.display().to_string();
        let open = || {
            let metadata = path.metadata()?;
            if metadata.is_dir() {
                return Err(Error::new("this is a folder, which only a Dataset opens"));
            }
            if !metadata.is_file() {
                let path = path.to_owned();
                return Self::new(
                    &name,
                    Feed::from_pipe(|| File::open(path), options)?,
                    None,
                    options,
                );
            }
            let feed = Feed::from_file(File::open(path)?, options)?;
            let input = Self::new(&name, feed, Some(Stored { path, later }), options)?;
            Ok(Self { size: Some(metadata.len()), ..input })
        };
        open().map_err(|error| error.in_file(&name))
    }

    /// Opens a stream that can be read only once. `name` is for messages.
    ///
    /// # Errors
    /// If the stream's start shows that it cannot be read.
    pub fn from_reader(
        name: &str,
        reader: impl Read + Send + 'static,
        options: &ReadOptions,
    ) -> Result<Self> {
        Feed::from_pipe(|| Ok(reader), options)
            .and_then(|feed| Self::new(name, feed, None, options))
            .map_err(|error| error.in_file(name))
    }

    fn new(
        name: &str,
        mut feed: Feed,
        file: Option<Stored<'_>>,
        options: &ReadOptions,
    ) -> Result<Self> {
        let mut head = Vec::new();
        let format = loop {
            extend_head(&mut feed, &mut head, options)?;
            let is_last_look = feed.end().is_some() || is_full_sample(&head);
            match format_of(name, &head, options)? {
                format @ (Format::Parquet | Format::Npy) => break format,
                format if is_last_look => break format,
                format if options.live && has_a_row(format, &head, options) => break format,
                _ => {}
            }
        };
        let checksum = crc32fast::hash(&head);
        let path = file.map(|file| file.path);
        let signature = path.filter(|_| options.marks).map(|x| Signature::new(x, format, &head));
        let signature = signature.transpose()?;
        let opened = match format {
            Format::Table => table::open(feed, head, options)?,
            Format::Svmlight => svmlight::open(feed, head, options),
            Format::Npy => npy::open(feed, head, path, options)?,
            #[cfg(feature = "parquet")]
            Format::Parquet => {
                let later = file.map_or(&[][..], |file| file.later);
                std::panic::catch_unwind(|| crate::parquet::open(path, later, options))
                    .unwrap_or_else(|_| Err(Error::damaged()))?
            }
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => return Err(Error::new("this build leaves out the Parquet reader")),
        };
        Ok(Self {
            name: name.to_owned(),
            columns: opened.columns.clone(),
            opened,
            size: None,
            checksum,
            threads: options.threads,
            signature,
            partitions: Vec::new(),
            finish: Finish::new(Na::new(options)),
        })
    }

    /// Adds the partition columns that the file does not have itself.
    pub(crate) fn with_partitions(mut self, partitions: &[Partition]) -> Result<Self> {
        let own = &self.opened.columns;
        self.partitions = partitions.to_vec();
        self.partitions.retain(|x| !own.is_empty() && own.find(&x.column.name).is_none());
        if self.partitions.is_empty() {
            return Ok(self);
        }
        if self.format() == Format::Svmlight {
            let reason = "svmlight rows cannot take partition columns; give the files themselves";
            return Err(Error::new(reason).in_file(&self.name));
        }
        let is_empty = own.iter().all(|column| column.kind == Kind::Empty);
        let added = self.partitions.iter().map(|Partition { column, .. }| {
            (column.name.clone(), if is_empty { Kind::Empty } else { column.kind })
        });
        self.columns = Columns::new(added.chain(own.iter().map(|x| (x.name.clone(), x.kind))));
        if let Some(signature) = &mut self.signature {
            self.partitions.iter().for_each(|partition| signature.salt(&partition.value));
        }
        Ok(self)
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The kind of file.
    pub fn format(&self) -> Format {
        self.opened.format
    }

    /// The columns; none if the input is empty. svmlight has just `target`, beside its entries.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Whether the input shows nothing but a header or missing values.
    pub fn has_no_values(&self) -> bool {
        self.columns.iter().all(|column| column.kind == Kind::Empty)
    }

    /// Whether a column of [`Kind::Date`] can be read as numbers: the seconds since 1970.
    pub fn is_timestamp(&self, column: usize) -> bool {
        let own = column.checked_sub(self.partitions.len());
        own.is_some_and(|own| self.opened.timestamps.binary_search(&own).is_ok())
    }

    /// Whether the input names its columns.
    pub fn has_names(&self) -> bool {
        self.opened.has_names
    }

    /// How many lines above a table were taken for a title and passed over.
    pub fn title_lines(&self) -> u32 {
        self.opened.title_lines
    }

    /// A file's size with a checksum of its start, to know it again by. A pipe has none.
    pub fn fingerprint(&self) -> Option<(u64, u32)> {
        self.size.map(|size| (size, self.checksum))
    }

    /// What the input's start settles about how its values are written.
    pub fn notation(&self) -> &Notation {
        &self.opened.notation
    }

    /// What a file is known by after it has grown or changed. It needs [`ReadOptions::marks`], and
    /// a pipe has none.
    pub fn signature(&self) -> Option<&Signature> {
        self.signature.as_ref()
    }

    /// Which of `marks` lies furthest into this file with every byte before it unchanged, and
    /// whether text follows it. Any number of marks cost one reading at most.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn furthest(&self, marks: &[Mark], options: &ReadOptions) -> Result<Option<(usize, bool)>> {
        let Some(signature) = &self.signature else { return Ok(None) };
        mark::furthest(signature, marks, options).map_err(|error| error.in_file(&self.name))
    }

    /// Starts reading the selected columns in the background.
    ///
    /// # Errors
    /// If a selected column is [`Unreadable`](crate::Kind::Unreadable), or no thread can be started.
    ///
    /// # Panics
    /// If the selection names a column that does not exist.
    pub fn read(self, selection: &Selection) -> Result<Batches> {
        let (Opened { columns: own, start, digest, .. }, columns) = (self.opened, self.columns);
        let mut selected = selection.numbers.iter().chain(&selection.texts).map(|&i| &columns[i]);
        if let Some(column) = selected.find(|column| column.kind == Kind::Unreadable) {
            let error = Error::new("it holds neither numbers nor text").in_column(&column.name);
            return Err(error.in_file(&self.name));
        }
        let digest = self.signature.and_then(|signature| signature.binary).unwrap_or(digest);
        let (mut finish, file) = (self.finish, self.name.clone());
        (finish.take_partitions(&self.partitions, selection))
            .and_then(|selection| {
                start(Job { file, selection, threads: self.threads, finish, digest }, own)
            })
            .map_err(|error| error.in_file(&self.name))
    }
}

fn is_full_sample(head: &[u8]) -> bool {
    head.len() >= SAMPLE_BYTES && (head.len() > LONGEST_LINE || count_lines(head) >= SAMPLE_LINES)
}

fn extend_head(feed: &mut Feed, head: &mut Vec<u8>, options: &ReadOptions) -> Result<()> {
    let wanted = if head.len() < SAMPLE_BYTES { SAMPLE_BYTES } else { longer(head.len()) };
    feed.fill(head, wanted, if options.live { LIVE_PATIENCE } else { Duration::MAX })?;
    if head.len() > LONGEST_LINE && whole_lines(head) == 0 {
        return Err(too_long());
    }
    Ok(())
}

fn has_a_row(format: Format, head: &[u8], options: &ReadOptions) -> bool {
    let lines = &head[..whole_lines(head)];
    !lines.is_empty() && (format == Format::Svmlight || table::has_a_row(lines, options))
}

/// The part of `head` that a text's layout is judged by, ending with a line end.
pub(crate) fn sample_of<'a>(feed: &Feed, head: &'a [u8]) -> Cow<'a, [u8]> {
    match feed.end() {
        Some(End::Complete) if whole_lines(head) < head.len() => [head, b"\n"].concat().into(),
        _ => head[..whole_lines(head)].into(),
    }
}
