//! How the values of a data set are written, so that all its files are read in one way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::number::{self, Style};
use crate::tally::Tally;
use crate::{Columns, Decimal, Error, Kind, ReadOptions, Result};

/// What earlier files have settled and a later one may not show. A model keeps it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notation {
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// The delimiter of the table that had that mark.
    pub delimiter: Option<char>,
    /// The columns that have a mark of their own.
    pub column_decimals: BTreeMap<String, Decimal>,
    /// Read Parquet's moments and durations as the stored integers, as 0.1.0 did, and not as seconds.
    pub stored_times: bool,
    /// Further spellings of a missing value. One that is a number matches by value, in any format.
    pub na: Vec<String>,
}

impl Notation {
    /// Adds what `other` settles and this leaves open.
    pub fn extend(&mut self, other: &Self) {
        if self.decimal.is_none() {
            (self.decimal, self.delimiter) = (other.decimal, other.delimiter);
        }
        for (name, &mark) in &other.column_decimals {
            self.column_decimals.entry(name.clone()).or_insert(mark);
        }
        self.stored_times |= other.stored_times;
        for word in &other.na {
            if !self.na.contains(word) {
                self.na.push(word.clone());
            }
        }
    }
}

/// The entry for a column, in any letter case.
fn entry(entries: &BTreeMap<String, Decimal>, column: &str) -> Option<Decimal> {
    let alike = || entries.iter().find(|(name, _)| name.eq_ignore_ascii_case(column));
    entries.get(column).or_else(|| alike().map(|(_, value)| value)).copied()
}

/// The user's own spellings of a missing value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Na {
    words: Vec<String>,
    /// Each number, and what it becomes in single precision.
    pub values: Vec<f64>,
}

impl Na {
    pub fn new(options: &ReadOptions) -> Self {
        let words: Vec<_> = options.notation.na.iter().map(|x| x.trim().to_owned()).collect();
        let values = words.iter().filter_map(|word| as_number(word.as_bytes()));
        Self { values: values.flat_map(|x| [x, f64::from(x as f32)]).collect(), words }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Whether the user has named this cell.
    pub fn names(&self, cell: &[u8]) -> bool {
        self.words.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
            || (!self.values.is_empty()
                && as_number(cell).is_some_and(|x| self.values.contains(&x)))
    }

    pub fn is_missing(&self, cell: &[u8]) -> bool {
        ksgd::spells_missing(cell) || self.names(cell)
    }
}

fn as_number(cell: &[u8]) -> Option<f64> {
    number::plain(cell, 0..cell.len(), b'.')
}

/// How each column's numbers are read, and what that settles for later files.
///
/// A file has one decimal mark, so that a stray `1,2` is reported and does not change its column's
/// reading. Only the user gives a column another.
pub(crate) fn number_styles(
    columns: &Columns,
    tallies: &[Tally<'_>],
    delimiter: Option<u8>,
    options: &ReadOptions,
) -> Result<(Vec<Style>, Notation)> {
    let (kept, delimiter) = (&options.notation, delimiter.map(char::from));
    let is_absent = |name: &&String| !columns.iter().any(|x| x.name.eq_ignore_ascii_case(name));
    if let Some(name) = options.column_decimals.keys().find(is_absent)
        && !columns.is_empty()
    {
        return Err(Error::new(format!("--decimal names {name:?}, and there is no such column")));
    }
    let own_mark = |(column, tally): (&crate::Column, &Tally<'_>)| {
        let still_holds = |&mark: &Decimal| {
            options.decimal.is_none() && tally.marks.shown().is_none_or(|shown| shown == mark)
        };
        entry(&options.column_decimals, &column.name)
            .or_else(|| entry(&kept.column_decimals, &column.name).filter(still_holds))
    };
    let own: Vec<_> = columns.iter().zip(tallies).map(own_mark).collect();
    let voters = (0..own.len()).filter(|&x| own[x].is_none() && columns[x].kind == Kind::Number);
    let voters = voters.map(|column| tallies[column].marks);
    let all = voters.clone().reduce(|a, b| a + b).unwrap_or_default();
    let is_same_dialect = delimiter.zip(kept.delimiter).is_none_or(|(ours, theirs)| ours == theirs);
    let known = options.decimal.or(all.shown()).or(kept.decimal.filter(|_| is_same_dialect));
    let may_group_by_points = match delimiter {
        Some(';') => true,
        Some(',') => false,
        _ => voters.clone().any(|marks| marks.none > 0 && marks.either > 0),
    };
    let style = match known {
        Some(mark) => Style::Known(mark),
        None if may_group_by_points || kept.decimal == Some(Decimal::Comma) => Style::Unknown,
        None => Style::PresumedPoint,
    };
    let presumed = (style == Style::PresumedPoint && all.either > 0).then_some(Decimal::Point);
    let named = columns.iter().zip(&own).filter_map(|(x, &mark)| mark.map(|y| (x.name.clone(), y)));
    let settled = Notation {
        decimal: known.or(presumed),
        delimiter,
        column_decimals: named.collect(),
        ..Notation::default()
    };
    Ok((own.iter().map(|mark| mark.map_or(style, Style::Known)).collect(), settled))
}
