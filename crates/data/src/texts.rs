//! The cells of one text column in a batch.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::batch::normal_form;
use crate::notation::Na;
use crate::{Result, level_of_number};

/// So many different dates in a row are taken for those of a log.
const DISTINCT_DATES: usize = 1024;

/// The cells of a text column, each as an index into the batch's own list of levels.
///
/// For as long as they are all whole numbers, as ids often are, they are kept as such and spelled
/// only on demand.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    /// One of these two has the cells.
    wholes: Vec<i64>,
    coded: Coded,
    spelled: OnceLock<Coded>,
}

#[derive(Clone, Debug, Default)]
struct Coded {
    codes: Vec<u32>,
    levels: Vec<String>,
    /// The distinct cells as they were written, end to end, and a table of them.
    cells: Vec<u8>,
    known: HashTable<Known>,
    hasher: RandomState,
    /// The levels of the last batch, whose memory is used again.
    spare: Vec<String>,
}

#[derive(Clone, Debug)]
struct Known {
    cell: Range<usize>,
    code: u32,
}

impl Texts {
    /// Among [`wholes`](Self::wholes), an empty cell.
    pub const BLANK: i64 = i64::MIN;

    pub(crate) fn constant(level: &str, rows: usize) -> Self {
        let coded = Coded { codes: vec![0; rows], levels: vec![level.into()], ..Coded::default() };
        Self { coded, ..Self::default() }
    }

    /// For each row, an index into [`levels`](Self::levels).
    pub fn codes(&self) -> &[u32] {
        &self.coded().codes
    }

    /// The texts of this batch. One text may have several entries.
    pub fn levels(&self) -> &[String] {
        &self.coded().levels
    }

    /// The cells, if each is empty or a whole number with no `+` and no leading zero.
    pub fn wholes(&self) -> Option<&[i64]> {
        (!self.wholes.is_empty()).then_some(&self.wholes)
    }

    #[inline]
    fn coded(&self) -> &Coded {
        self.wholes().map_or(&self.coded, |wholes| self.spelled.get_or_init(|| Coded::of(wholes)))
    }

    pub(crate) fn clear(&mut self) {
        self.truncate(0);
        let Coded { levels, cells, known, spare, .. } = &mut self.coded;
        spare.clear();
        spare.extend(levels.drain(..).rev());
        cells.clear();
        known.clear();
    }

    pub(crate) fn truncate(&mut self, rows: usize) {
        self.wholes.truncate(rows);
        self.coded.codes.truncate(rows);
        self.spelled = OnceLock::new();
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: &[u8]) -> Result<()> {
        if self.coded.levels.is_empty() {
            match whole_of(cell) {
                Some(whole) => {
                    self.wholes.push(whole);
                    return Ok(());
                }
                None => self.spell(),
            }
        }
        self.coded.push(cell)
    }

    /// [`push`](Self::push) for a column of dates. Once they have proved to differ in every row, as
    /// those of a log do, none is looked for among the earlier ones.
    #[inline]
    pub(crate) fn push_date(&mut self, cell: &[u8]) -> Result<()> {
        let Coded { codes, levels, .. } = &self.coded;
        if codes.len() < DISTINCT_DATES || levels.len() < codes.len() {
            return self.push(cell);
        }
        self.coded.add_level(cell).map(|code| self.coded.codes.push(code))
    }

    /// Adds a number of a binary file as the text that a table would have for it.
    #[inline]
    pub(crate) fn push_number(&mut self, value: f64) -> Result<()> {
        let whole = value as i64;
        match value {
            _ if value.is_nan() => self.push(b""),
            -1e15..1e15 if (whole as f64).to_bits() == value.to_bits() => {
                self.push_whole(Some(whole.into()))
            }
            _ => self.push(level_of_number(value).as_bytes()),
        }
    }

    /// The same for a whole number, which may have more digits than a double.
    #[inline]
    pub(crate) fn push_whole(&mut self, value: Option<i128>) -> Result<()> {
        let Some(value) = value else { return self.push(b"") };
        match i64::try_from(value) {
            Ok(whole) if whole != Self::BLANK && self.coded.levels.is_empty() => {
                self.wholes.push(whole);
                Ok(())
            }
            _ => self.push(value.to_string().as_bytes()),
        }
    }

    /// Empties the cells that the user has named as missing.
    pub(crate) fn blank_out(&mut self, na: &Na) {
        if !na.values.is_empty() {
            self.spell();
        }
        self.coded
            .levels
            .iter_mut()
            .filter(|level| na.names(level.as_bytes()))
            .for_each(String::clear);
    }

    #[cold]
    fn spell(&mut self) {
        if !self.wholes.is_empty() {
            self.coded = Coded::of(&self.wholes);
            self.wholes.clear();
        }
    }
}

impl Coded {
    fn of(wholes: &[i64]) -> Self {
        let (mut levels, mut known) = (Vec::new(), HashMap::default());
        let code = |&whole: &i64| {
            *known.entry(whole).or_insert_with(|| {
                levels.push(if whole == Texts::BLANK { String::new() } else { whole.to_string() });
                levels.len() as u32 - 1
            })
        };
        Self { codes: wholes.iter().map(code).collect(), levels, ..Self::default() }
    }

    #[inline]
    fn push(&mut self, cell: &[u8]) -> Result<()> {
        let hash = self.hasher.hash_one(cell);
        let code = match self.known.find(hash, |known| self.cells[known.cell.clone()] == *cell) {
            Some(known) => known.code,
            None => self.add_known(cell, hash)?,
        };
        self.codes.push(code);
        Ok(())
    }

    fn add_level(&mut self, cell: &[u8]) -> Result<u32> {
        let mut level = self.spare.pop().unwrap_or_default();
        normal_form(cell)?.as_ref().clone_into(&mut level);
        self.levels.push(level);
        Ok(self.levels.len() as u32 - 1)
    }

    #[inline(never)]
    fn add_known(&mut self, cell: &[u8], hash: u64) -> Result<u32> {
        let code = self.add_level(cell)?;
        let Self { cells, known, hasher, .. } = self;
        cells.extend_from_slice(cell);
        let entry = Known { cell: cells.len() - cell.len()..cells.len(), code };
        known.insert_unique(hash, entry, |known| hasher.hash_one(&cells[known.cell.clone()]));
        Ok(code)
    }
}

/// The number that would be written just so.
#[inline]
fn whole_of(cell: &[u8]) -> Option<i64> {
    let (sign, digits) = match cell {
        [] => return Some(Texts::BLANK),
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 18 {
        return None;
    }
    let append = |whole: i64, digit: &u8| {
        digit.is_ascii_digit().then(|| 10 * whole + i64::from(digit - b'0'))
    };
    digits.iter().try_fold(0, append).map(|whole| sign * whole)
}
