//! What can go wrong.

use std::fmt;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused. Fields count rows and columns from 0; messages count them from 1.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option has a value that makes no sense, or that the method cannot honour.
    #[error("option {name}: {reason}")]
    InvalidOption {
        /// The option, as named in [`Options`](crate::Options).
        name: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// No option has this name.
    #[error("there is no option {0:?}")]
    UnknownOption(String),
    /// The method cannot do what was asked.
    #[error("method {method} does not support {what}")]
    Unsupported {
        /// The method's name.
        method: &'static str,
        /// What was asked.
        what: &'static str,
    },
    /// A slice or a row has the wrong length. Nothing was learned.
    #[error("expected {expected} {what}, found {found}")]
    Length {
        /// What was counted.
        what: &'static str,
        /// The right count.
        expected: usize,
        /// The count given.
        found: usize,
    },
    /// A row was rejected. The model holds the rows before it and nothing of this one.
    #[error("row {}{}: {fault}", row + 1, ColumnSuffix(*column))]
    Row {
        /// The row's index in its batch, which is also how many rows of the batch were kept.
        row: usize,
        /// The column at fault, if it is one column.
        column: Option<usize>,
        /// What is wrong.
        fault: Fault,
    },
    /// A row of a frame was rejected. The model holds the rows before it and nothing of this one.
    #[error("row {}{}: {reason}", row + 1, column.as_ref().map_or_else(String::new, |x| format!(", column {x:?}")))]
    Cell {
        /// The row's index in its frame.
        row: usize,
        /// The name of the variable or term at fault, if it is one.
        column: Option<String>,
        /// What is wrong.
        reason: String,
        /// The same as a value, if it is the learner that refuses the row.
        fault: Option<Fault>,
    },
    /// A row of keys and values was rejected for the value of one column.
    #[error("column {column:?}: {fault}")]
    Value {
        /// The column's name or id.
        column: String,
        /// What is wrong.
        fault: Fault,
    },
    /// A column's name or id does not suit the model.
    #[error("{0}")]
    Columns(String),
    /// A model's file is cut, damaged, from a later release, or no model's file at all.
    #[error("{0}")]
    BadModel(String),
    /// A file could not be read or written.
    #[error("{message}")]
    File {
        /// The system's reason.
        kind: std::io::ErrorKind,
        /// The path and the reason, in words.
        message: String,
    },
    /// A later pass of a fit was given other rows than the first.
    #[error("the rows changed between two passes of the fit")]
    RowsChanged,
    /// Two models cannot be merged.
    #[error("cannot merge: {0}")]
    Incompatible(String),
    /// The model would pass a stated limit, or its memory could not be had.
    #[error("{0}")]
    TooLarge(String),
}

/// What is wrong with a rejected row.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// A value is NaN or infinite.
    #[error("the value is {0}")]
    NotFinite(f64),
    /// A value is finite, but its square or its prediction would overflow.
    #[error("the value {0:e} is too large to learn from; rescale the column")]
    Overflow(f64),
    /// A target is NaN, infinite, or so large that its square would overflow.
    #[error("the target is {0:?}; it must be finite and below 1e145 (1e15 in f32) in size")]
    Target(f64),
    /// A target is outside the range of the model's family.
    #[error("the target is {0:?}; family {1} takes {range}", range = .1.range())]
    OutOfRange(f64, crate::Family),
    /// An offset is NaN or huge.
    #[error(
        "the offset is {0:?}; it must be from -200 to 200, such as the logarithm of an exposure above 0"
    )]
    Offset(f64),
    /// A weight is negative, NaN or huge.
    #[error("the weight is {0:?}; it must be from 0 to 1e100 (1e30 in f32)")]
    Weight(f64),
    /// A time is NaN or infinite.
    #[error("the time is {0}")]
    Time(f64),
    /// A time is before that of an earlier row of the same group.
    #[error("the time goes back: an earlier row of the same group is later; sort the rows by time")]
    TimeGoesBack,
    /// A sparse index is past the model's last column.
    #[error("the model has only {0} columns")]
    ColumnOutOfRange(usize),
    /// A row gives an absorbed factor two levels, or an indicator other than 0 or 1.
    #[error("an absorbed column takes one level in a row, with an indicator of 1")]
    NotOneLevel,
    /// A sparse row has more entries than the method takes.
    #[error("a row can have at most {0} non-zeros")]
    TooManyEntries(usize),
    /// Under the identity prior of `sketch`, rounding in this row would drown the smaller columns.
    #[error(
        "the row is too large for the identity prior; rescale the columns, raise gamma, or use the scaled prior"
    )]
    SwampsPrior,
    /// The predictions have grown far beyond every target.
    #[error("the fit has diverged; lower eta, or use the default options")]
    Diverged,
}

impl Fault {
    /// Checks that `target` is in the family's range.
    #[inline]
    pub(crate) fn check_target(family: crate::Family, target: f64) -> Result<(), Self> {
        match family.allows(target) {
            true => Ok(()),
            false if target.is_finite() => Err(Self::OutOfRange(target, family)),
            false => Err(Self::Target(target)),
        }
    }

    /// This fault as the error of a whole row.
    pub(crate) fn at(self, row: usize) -> Error {
        Error::Row { row, column: None, fault: self }
    }
}

impl Error {
    /// Renumbers a row error from a part of a batch that starts at row `start`.
    #[must_use]
    pub fn after_rows(mut self, start: usize) -> Self {
        if let Self::Row { row, .. } | Self::Cell { row, .. } = &mut self {
            *row += start;
        }
        self
    }

    pub(crate) fn option(name: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidOption { name, reason: reason.into() }
    }
}

#[inline]
pub(crate) fn check_length(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Length { what, expected, found }) }
}

/// Checks that a model of `now` columns is not asked to grow to fewer.
pub(crate) fn check_growth(now: usize, columns: usize) -> Result<()> {
    check_length("or more columns", now.max(columns), columns)
}

/// Checks that two models have the same columns, targets and options.
pub(crate) fn check_mergeable(shapes: [(usize, usize); 2], same_options: bool) -> Result<()> {
    let reason = match shapes {
        [ours, theirs] if ours.0 != theirs.0 => format!("{} and {} columns", ours.0, theirs.0),
        [ours, theirs] if ours.1 != theirs.1 => format!("{} and {} targets", ours.1, theirs.1),
        _ if !same_options => "different options".into(),
        _ => return Ok(()),
    };
    Err(Error::Incompatible(format!("the models have {reason}")))
}

pub(crate) fn check_positive(name: &'static str, value: f64) -> Result<()> {
    if value > 0.0 && value.is_finite() {
        return Ok(());
    }
    Err(Error::option(name, format!("must be positive and finite, not {value}")))
}

struct ColumnSuffix(Option<usize>);

impl fmt::Display for ColumnSuffix {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |column| write!(formatter, ", column {}", column + 1))
    }
}
