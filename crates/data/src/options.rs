//! How to read, and the limits on what is read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use crate::Notation;

/// The most bytes in one row of a text file.
pub const LONGEST_LINE: usize = 64 << 20;

/// The most columns in a table or an array. Sparse rows have no such limit.
pub const MOST_COLUMNS: usize = 2_000_000;

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Delimited text: CSV, TSV and their relatives.
    Table,
    /// Sparse rows, as `target id:value id:value ...`.
    Svmlight,
    /// Apache Parquet.
    Parquet,
    /// A NumPy array.
    Npy,
}

/// What separates a number's whole part from its fraction. The other mark may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// How to read an input. What is `None` is worked out from the input's start.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The kind of file.
    pub format: Option<Format>,
    /// What separates a table's fields. A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// A table's decimal mark.
    pub decimal: Option<Decimal>,
    /// The columns that have another decimal mark.
    pub column_decimals: BTreeMap<String, Decimal>,
    /// Whether quotes enclose fields. If this is not given they do, but a field that seems to have
    /// swallowed whole rows is an error.
    pub quotes: Option<bool>,
    /// Whether a table has a header.
    pub header: Option<bool>,
    /// How many rows the header has. The first holds the names.
    pub header_rows: Option<usize>,
    /// Each row starts with a label that the header has no field for.
    pub row_labels: bool,
    /// What earlier files have settled, and further spellings of a missing value.
    pub notation: Notation,
    /// Keep the checksums that [`Batch::mark`](crate::Batch::mark) and
    /// [`Input::signature`](crate::Input::signature) need.
    pub marks: bool,
    /// How many lines come before a table and its header.
    pub skip: Option<usize>,
    /// The label of the text's encoding, such as `windows-1252`. A byte-order mark overrides it.
    pub encoding: Option<String>,
    /// Column names that the caller expects, which help to tell a header from data.
    pub names: Vec<String>,
    /// Hand over a pipe's first rows as soon as it pauses, in place of waiting for a full sample.
    pub live: bool,
    /// Keep rows of bare separators and a totals row, with every value missing.
    pub every_row: bool,
    /// How many threads may parse; 0 is one for each core.
    pub threads: usize,
    /// Once this is set, the input ends after the whole rows that have been read.
    pub stop: Arc<AtomicBool>,
}
