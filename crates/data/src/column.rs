//! Columns, and how a sample of cells decides what one holds.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use crate::number::{is_missing, looks_numeric};
use crate::{Error, MOST_COLUMNS, Result};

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
    /// Text with values that repeat.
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
    /// What a single cell holds: `Empty`, `Number` or `Text`.
    pub fn of_cell(cell: &str) -> Self {
        match cell.as_bytes() {
            cell if is_missing(cell) => Self::Empty,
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

/// Counts what the sampled cells of one column look like.
#[derive(Clone, Default)]
pub(crate) struct Tally<'a> {
    pub numbers: usize,
    texts: usize,
    distinct: Option<Box<Distinct<'a>>>,
}

#[derive(Clone, Default)]
struct Distinct<'a>(HashMap<Cow<'a, [u8]>, usize>);

impl<'a> Tally<'a> {
    pub fn add(&mut self, cell: Cow<'a, [u8]>) {
        if let Some(count) = self.distinct.as_mut().and_then(|seen| seen.0.get_mut(&cell)) {
            *count += 1;
            self.texts += 1;
        } else if is_missing(&cell) {
        } else if looks_numeric(&cell) {
            self.numbers += 1;
        } else {
            self.distinct.get_or_insert_default().0.insert(cell, 1);
            self.texts += 1;
        }
    }

    /// A column that is at least half numbers is numeric, so that a bad cell is reported and does
    /// not turn it into text.
    pub fn kind(&self, is_whole_input: bool) -> Kind {
        let Some(Distinct(seen)) = self.distinct.as_deref().filter(|_| self.texts > self.numbers)
        else {
            return if self.numbers == 0 { Kind::Empty } else { Kind::Number };
        };
        let nearly_all = |part: usize| part * 10 >= self.texts * 9;
        let dates = seen.iter().filter(|(cell, _)| is_date(cell)).map(|(_, count)| count).sum();
        let all_differ = is_whole_input && self.texts >= 5 && seen.len() == self.texts;
        if nearly_all(dates) {
            Kind::Date
        } else if are_measurements(seen.keys()) {
            Kind::Number
        } else if all_differ || (self.texts >= 20 && nearly_all(seen.len())) {
            Kind::Identifier
        } else {
            Kind::Text
        }
    }
}

/// Whether the cells are numbers with one and the same unit. As levels they would be misread, so
/// the column is taken for numeric and its first cell is reported.
fn are_measurements<'a>(cells: impl ExactSizeIterator<Item = &'a Cow<'a, [u8]>>) -> bool {
    let count = cells.len();
    let unit = |cell: &'a Cow<'a, [u8]>| {
        let length = cell.iter().take_while(|byte| b"0123456789.,-".contains(byte)).count();
        cell[..length].iter().any(u8::is_ascii_digit).then(|| &cell[length..])
    };
    let Some(units) = cells.map(unit).collect::<Option<HashSet<_>>>() else { return false };
    let is_spaced = units.iter().all(|unit| unit.starts_with(b" "));
    units.len() == 1 && count > if is_spaced { 1 } else { 10 }
}

/// Whether the cell starts with a date such as `2024-01-31`, `31.1.24`, `2024-01` or `31 Jan 2024`.
fn is_date(cell: &[u8]) -> bool {
    const MONTHS: [&str; 12] =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let is_month = |word: &[u8]| {
        word.len() >= 3
            && MONTHS.iter().any(|month| word[..3].eq_ignore_ascii_case(month.as_bytes()))
    };
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
    // Each run of the cell becomes a letter: d for a day or month number, y a year, m a month name.
    let shape: Vec<u8> = (cell.chunk_by(|a, b| class(a) == class(b)).take(5))
        .map(|run| match (class(&run[0]), run) {
            ((true, _), [_] | [_, _]) => b'd',
            ((true, _), [b'1' | b'2', _, _, _]) => b'y',
            ((_, true), _) if is_month(run) => b'm',
            (_, b"-" | b"/" | b".") => b'-',
            (_, b" " | b", " | b". ") => b' ',
            _ => b'?',
        })
        .collect();
    const SHAPES: [&str; 12] = [
        "y-d-d", "d-d-y", "d-d-d", "y-d", "d-y", "d m y", "d-m-y", "d-m-d", "y-m-d", "m d y",
        "m y", "m-y",
    ];
    SHAPES.iter().any(|known| known.as_bytes() == shape)
}
