//! What the columns are called.

use std::borrow::Cow;

use super::ids::Ids;
use super::names::Names;
use crate::rows::MOST_COLUMNS;
use crate::{Error, Result};

/// What identifies a column in a row of key and value pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// A name. Columns that have none answer to their number from 1, or to their id.
    Name(&'a str),
    /// A sparse id of any size. Columns that have no names or ids answer to their index from 0.
    Id(u64),
}

impl<'a> From<&'a str> for Key<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<u64> for Key<'_> {
    fn from(id: u64) -> Self {
        Self::Id(id)
    }
}

/// How a model's columns are identified. The first column added decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    /// By position alone.
    Positions,
    /// By name.
    Names,
    /// By sparse id.
    Ids,
}

#[derive(Clone, Debug)]
pub(crate) enum Columns {
    Positions(usize),
    Names(Names),
    Ids(Ids),
}

impl Columns {
    pub fn positions(count: usize) -> Result<Self> {
        check_count(count).map(|()| Self::Positions(count))
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Positions(count) => *count,
            Self::Names(names) => names.len(),
            Self::Ids(ids) => ids.all().len(),
        }
    }

    pub fn naming(&self) -> Naming {
        match self {
            Self::Positions(_) => Naming::Positions,
            Self::Names(_) => Naming::Names,
            Self::Ids(_) => Naming::Ids,
        }
    }

    pub fn key(&self, column: usize) -> Key<'_> {
        match self {
            Self::Positions(_) => Key::Id(column as u64),
            Self::Names(names) => Key::Name(&names[column]),
            Self::Ids(ids) => Key::Id(ids.all()[column]),
        }
    }

    pub fn name(&self, column: usize) -> Cow<'_, str> {
        match self {
            Self::Positions(_) => (column + 1).to_string().into(),
            Self::Names(names) => Cow::Borrowed(&names[column]),
            Self::Ids(ids) => ids.all()[column].to_string().into(),
        }
    }

    #[inline]
    pub fn find(&self, key: Key<'_>) -> Option<u32> {
        let column = match (self, key) {
            (Self::Names(names), Key::Name(name)) => names.find(name)?,
            (Self::Ids(ids), Key::Id(id)) => ids.column(id) as usize,
            (Self::Positions(_), Key::Id(id)) => usize::try_from(id).ok()?,
            (Self::Names(names), Key::Id(id)) => names.find(&id.to_string())?,
            (Self::Ids(ids), Key::Name(name)) => ids.column(name.parse().ok()?) as usize,
            (Self::Positions(_), Key::Name(name)) => name.parse::<usize>().ok()?.checked_sub(1)?,
        };
        (column < self.len()).then_some(column as u32)
    }

    /// The column after the last of `found`, if it has this name. Rows mostly name their columns
    /// in the same order, and comparing is quicker than hashing.
    #[inline]
    pub fn following(&self, found: &[u32], key: Key<'_>) -> Option<u32> {
        let (Self::Names(names), Key::Name(name)) = (self, key) else { return None };
        let next = found.last().map_or(0, |last| last + 1);
        (names.get(next as usize)? == name).then_some(next)
    }

    #[inline]
    pub fn find_or_add(&mut self, key: Key<'_>) -> Result<u32> {
        self.find(key).map_or_else(|| self.add(key), Ok)
    }

    fn add(&mut self, key: Key<'_>) -> Result<u32> {
        let column = self.len();
        check_count(column + 1)?;
        if column == 0 {
            *self = match key {
                Key::Name(_) => Self::Names(Names::default()),
                Key::Id(_) => Self::Ids(Ids::default()),
            };
        }
        match (self, key) {
            (Self::Names(names), Key::Name(name)) => _ = names.insert(name),
            (Self::Names(names), Key::Id(id)) => _ = names.insert(&id.to_string()),
            (Self::Ids(ids), Key::Id(id)) => _ = ids.insert(id),
            (columns, key) => return Err(columns.refusal(key)),
        }
        Ok(column as u32)
    }

    /// Only a hint, which a lack of memory leaves to the names as they come.
    pub fn reserve(&mut self, more: usize) {
        if let Self::Names(names) = self {
            names.reserve(more);
        }
    }

    /// Refuses a key that is not a column's, unless it could have become one.
    pub fn check_unknown(&self, key: Key<'_>) -> Result<()> {
        match (self, key) {
            (Self::Positions(0) | Self::Names(_), _) | (Self::Ids(_), Key::Id(_)) => Ok(()),
            _ => Err(self.refusal(key)),
        }
    }

    fn refusal(&self, key: Key<'_>) -> Error {
        let key = match key {
            Key::Name(name) => format!("{name:?}"),
            Key::Id(id) => id.to_string(),
        };
        Error::Columns(format!("a model with {} has no place for column {key}", self.description()))
    }

    fn description(&self) -> String {
        match self {
            Self::Positions(count) => format!("{count} unnamed columns"),
            Self::Names(_) => "named columns".into(),
            Self::Ids(_) => "sparse ids for columns".into(),
        }
    }

    /// Drops the columns after the first `count`.
    pub fn truncate(&mut self, count: usize) {
        match self {
            Self::Names(names) if count > 0 => names.truncate(count),
            Self::Ids(ids) if count > 0 => ids.truncate(count),
            _ => *self = Self::Positions(count.min(self.len())),
        }
    }

    /// Adds those of `other`'s columns that are new, and returns where each of its columns is.
    pub fn absorb(&mut self, other: &Self) -> Result<Vec<u32>> {
        if self.len() == 0 {
            self.clone_from(other);
        }
        let fits = match (&*self, other) {
            (Self::Positions(ours), Self::Positions(theirs)) => ours == theirs,
            _ => self.naming() == other.naming(),
        };
        if !fits && other.len() > 0 {
            let (ours, theirs) = (self.description(), other.description());
            return Err(Error::Incompatible(format!("one model has {ours}, the other {theirs}")));
        }
        (0..other.len()).map(|column| self.find_or_add(other.key(column))).collect()
    }
}

pub(crate) fn check_count(columns: usize) -> Result<()> {
    if columns <= MOST_COLUMNS {
        return Ok(());
    }
    Err(Error::TooLarge(format!("a model has at most {MOST_COLUMNS} columns, not {columns}")))
}
