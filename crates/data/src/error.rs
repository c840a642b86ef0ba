//! What is wrong with an input, and where.

use std::fmt;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Where a row is in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In a text file.
    Line(u64),
    /// In a binary file.
    Row(u64),
}

/// Why an input cannot be read: `sales.csv line 812, column "price": "12..5" is not a number`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The input's name.
    pub file: String,
    /// The row at fault, if it is one row.
    pub place: Option<Place>,
    /// The column at fault, if it is one column.
    pub column: Option<String>,
    /// What is wrong.
    pub reason: String,
    /// Which kind of fault that is.
    pub fault: Fault,
}

/// The kinds of [`Error`] that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A cell of a column that is read as numbers holds text.
    NotANumber,
    /// Anything else.
    Other,
}

impl Error {
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        let reason = reason.to_string();
        Self { file: String::new(), place: None, column: None, reason, fault: Fault::Other }
    }

    /// What a decoder's panic means.
    pub(crate) fn damaged() -> Self {
        Self::new("the file is damaged and cannot be decoded")
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(crate) fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { file: file.to_owned(), ..self }
    }
}

impl Place {
    /// This place in a part of a file that follows `earlier` lines or rows.
    pub(crate) fn after(self, earlier: u64) -> Self {
        match self {
            Self::Line(line) => Self::Line(earlier + line),
            Self::Row(row) => Self::Row(earlier + row),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::UnexpectedEof => Self::new("the file is cut short"),
            _ => Self::new(error),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(formatter, "line {line}"),
            Self::Row(row) => write!(formatter, "row {row}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.file)?;
        if let Some(place) = self.place {
            write!(formatter, " {place}")?;
        }
        if let Some(column) = &self.column {
            write!(formatter, ", column {column:?}")?;
        }
        write!(formatter, ": {}", self.reason)
    }
}

impl std::error::Error for Error {}

/// A cell for a message: quoted, with control characters escaped, and cut short if long.
pub(crate) fn quoted(cell: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = String::from_utf8_lossy(&cell[..cell.len().min(SHOWN)]);
    format!("{text:?}{}", if cell.len() > SHOWN { "..." } else { "" })
}
