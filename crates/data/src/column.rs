//! The columns of an input.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::notation::Na;
use crate::number::looks_numeric;
use crate::tally::Tally;
use crate::{Error, MOST_COLUMNS, ReadOptions, Result};

/// A column of an input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Its name, unique in the input. One that has none is named by its position, from 1.
    pub name: String,
    /// What it holds, going by the input's start.
    pub kind: Kind,
}

/// The columns of an input, in order and by name. A clone shares them.
#[derive(Clone, Debug)]
pub struct Columns(Arc<Indexed>);

#[derive(Debug)]
struct Indexed {
    list: Vec<Column>,
    places: HashTable<u32>,
    hasher: RandomState,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Numbers, or true and false.
    Number,
    /// Text with values that repeat, or codes such as `00501`.
    Text,
    /// Text that differs in nearly every row.
    Identifier,
    /// The labels that pandas and R save beside the rows.
    RowLabels,
    /// Dates or moments.
    Date,
    /// Missing values only.
    Empty,
    /// Lists, records or other values that are neither numbers nor text.
    Unreadable,
}

/// The columns to read, as indices into [`Input::columns`](crate::Input::columns). No column may
/// be given twice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Those to read as numbers, in the order that a batch's rows will have them.
    pub numbers: Vec<usize>,
    /// Those to read as text.
    pub texts: Vec<usize>,
}

impl Kind {
    /// What a column of text holds, going by a sample of its trimmed cells, which may be all of them.
    pub fn of_cells<'a>(
        cells: impl IntoIterator<Item = &'a [u8]>,
        is_whole: bool,
        options: &ReadOptions,
    ) -> Self {
        Tally::of(cells, &Na::new(options)).kind(is_whole)
    }

    /// What a single cell holds: `Empty`, `Number` or `Text`.
    pub fn of_cell(cell: &str) -> Self {
        match cell.as_bytes() {
            cell if ksgd::spells_missing(cell) => Self::Empty,
            cell if looks_numeric(cell) => Self::Number,
            _ => Self::Text,
        }
    }
}

impl Columns {
    /// Names the columns: by position where a name is empty, and `x.1`, `x.2` where `x` is repeated.
    pub(crate) fn new(columns: impl IntoIterator<Item = (String, Kind)>) -> Self {
        let columns = columns.into_iter();
        let (count, hasher) = (columns.size_hint().0, RandomState::default());
        let (list, places) = (Vec::with_capacity(count), HashTable::with_capacity(count));
        let (mut all, mut repeats) = (Indexed { list, places, hasher }, HashMap::default());
        for (index, (given, kind)) in (0_u32..).zip(columns) {
            let mut name = if given.is_empty() { (index + 1).to_string() } else { given };
            while let Some(earlier) = all.find(&name) {
                let count: &mut usize = repeats.entry(earlier).or_default();
                *count += 1;
                name = format!("{name}.{count}");
            }
            let Indexed { list, places, hasher } = &mut all;
            list.push(Column { name, kind });
            let hash = |&index: &u32| hasher.hash_one(&list[index as usize].name);
            places.insert_unique(hash(&index), index, hash);
        }
        Self(Arc::new(all))
    }

    /// Where the column with exactly this name is.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.find(name)
    }
}

impl Indexed {
    fn find(&self, name: &str) -> Option<usize> {
        let is_it = |&index: &u32| self.list[index as usize].name == name;
        self.places.find(self.hasher.hash_one(name), is_it).map(|&index| index as usize)
    }
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0.list
    }
}

pub(crate) fn check_width(columns: u64) -> Result<usize> {
    match usize::try_from(columns) {
        Ok(columns) if columns <= MOST_COLUMNS => Ok(columns),
        _ => Err(Error::new(format!("a row has more than {MOST_COLUMNS} columns, the limit"))),
    }
}
