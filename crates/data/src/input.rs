//! Opens a file or a pipe, and finds its format and its columns.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use crate::feed::{End, Feed};
use crate::lines::{longer, too_long};
use crate::pipeline::Job;
use crate::scan::{count_lines, whole_lines};
use crate::{Batches, Columns, Error, Format, LONGEST_LINE, ReadOptions, Result, Selection};
use crate::{npy, svmlight, table};

/// How much of a text decides its layout and the kinds of its columns.
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_LINES: u32 = 4;
/// The pause after which a live pipe is judged by what it has sent so far.
const LIVE_PATIENCE: Duration = Duration::from_millis(30);

const JSON: &str = "JSON; save it as CSV or Parquet";
const OTHER_FORMATS: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive (as .xlsx and .npz files are); unpack it, or save it as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel file; save it as CSV"),
    (b"\xfd7zXZ\0", "compressed with xz; pipe it through xzcat"),
    (b"BZh91AY", "compressed with bzip2; pipe it through bzcat"),
    (b"{\"", JSON),
    (b"[{", JSON),
    (b"[\n ", JSON),
    (b"ARROW1\0", "an Arrow file; save it as Parquet"),
];

/// A file or a pipe whose columns are known and whose rows are still to be read.
pub struct Input {
    name: String,
    opened: Opened,
    size: Option<u64>,
    checksum: u32,
    threads: usize,
}

/// What a format finds at the start of an input.
pub(crate) struct Opened {
    pub format: Format,
    pub columns: Columns,
    pub has_names: bool,
    pub title_lines: u32,
    pub start: Start,
}

type Start = Box<dyn FnOnce(Job, Columns) -> Result<Batches> + Send>;

impl Input {
    /// Opens a file, or standard input if `path` is `-`. The content decides the format and the
    /// compression (gzip or zstd).
    ///
    /// # Errors
    /// If the file cannot be opened, or its start shows that it cannot be read.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self> {
        if path == Path::new("-") {
            return Self::from_reader("standard input", std::io::stdin(), options);
        }
        let name = path.display().to_string();
        let open = || {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_dir() {
                return Err(Error::new("this is a folder; give the files that are in it"));
            }
            if !metadata.is_file() {
                return Self::new(&name, Feed::from_pipe(file, options)?, None, options);
            }
            let input = Self::new(&name, Feed::from_file(file, options)?, Some(path), options)?;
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
        Feed::from_pipe(reader, options)
            .and_then(|feed| Self::new(name, feed, None, options))
            .map_err(|error| error.in_file(name))
    }

    fn new(name: &str, mut feed: Feed, path: Option<&Path>, options: &ReadOptions) -> Result<Self> {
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
        let opened = match format {
            Format::Table => table::open(feed, head, options)?,
            Format::Svmlight => svmlight::open(feed, head),
            Format::Npy => npy::open(feed, head, path, options)?,
            #[cfg(feature = "parquet")]
            Format::Parquet => std::panic::catch_unwind(|| crate::parquet::open(path, options))
                .unwrap_or_else(|_| Err(Error::damaged()))?,
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => return Err(Error::new("this build leaves out the Parquet reader")),
        };
        Ok(Self { name: name.to_owned(), opened, size: None, checksum, threads: options.threads })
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
        &self.opened.columns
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

    /// Starts reading the selected columns in the background.
    ///
    /// # Errors
    /// If a selected column is [`Unreadable`](crate::Kind::Unreadable), or no thread can be started.
    ///
    /// # Panics
    /// If the selection names a column that does not exist.
    pub fn read(self, selection: &Selection) -> Result<Batches> {
        let Opened { columns, start, .. } = self.opened;
        let mut selected = selection.numbers.iter().chain(&selection.texts).map(|&i| &columns[i]);
        if let Some(column) = selected.find(|column| column.kind == crate::Kind::Unreadable) {
            let error = Error::new("it holds neither numbers nor text").in_column(&column.name);
            return Err(error.in_file(&self.name));
        }
        let selection = selection.clone();
        let job = Job { file: self.name.clone(), selection, threads: self.threads };
        start(job, columns).map_err(|error| error.in_file(&self.name))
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

fn format_of(name: &str, head: &[u8], options: &ReadOptions) -> Result<Format> {
    if let Some(format) = options.format {
        return Ok(format);
    }
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Err(Error::new(format!("the file is {what}")));
    }
    let has_extension = |extension| name.to_lowercase().split('.').skip(1).any(|x| x == extension);
    let zeros = head.iter().take(1024).filter(|&&byte| byte == 0).count();
    Ok(match head {
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] if head[4] != b'\t' => Format::Parquet,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
        _ if 4 * zeros > head.len().min(1024) => {
            return Err(Error::new("the file is not text, or needs --encoding utf-16le"));
        }
        _ if options.delimiter.is_none() && svmlight::looks_like_vowpal_wabbit(head) => {
            return Err(Error::new(
                "the file is in Vowpal Wabbit's format; save it as svmlight (target id:value ...) \
                 or as CSV. If it is a table, give --delimiter '|'",
            ));
        }
        _ if svmlight::looks_like(head) => Format::Svmlight,
        _ if ["svm", "svmlight", "libsvm"].into_iter().any(has_extension) => Format::Svmlight,
        _ => Format::Table,
    })
}

/// The part of `head` that a text's layout is judged by, ending with a line end.
pub(crate) fn sample_of<'a>(feed: &Feed, head: &'a [u8]) -> Cow<'a, [u8]> {
    match feed.end() {
        Some(End::Complete) if whole_lines(head) < head.len() => [head, b"\n"].concat().into(),
        _ => head[..whole_lines(head)].into(),
    }
}
