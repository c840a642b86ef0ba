//! How a sample of cells decides what a column holds.

use std::borrow::Cow;
use std::ops::Add;

use foldhash::{HashMap, HashSet};

use crate::notation::Na;
use crate::number::{looks_numeric, may_be_thousands, plain};
use crate::{Decimal, Kind};

/// More different numbers than this, beside at most so many different words, are measurements
/// with marks for the missing ones.
const FEW_NUMBERS: usize = 5;
const FEW_WORDS: usize = 3;

/// Counts what the sampled cells of one column look like.
#[derive(Clone, Default)]
pub(crate) struct Tally<'a> {
    numbers: u32,
    words: u32,
    pub marks: Marks,
    /// How many numbers are bare digits, as many as the first has, and whether any starts with 0.
    same_width: u32,
    width: u32,
    is_padded: bool,
    keeps_numbers: bool,
    distinct: Option<Box<Distinct<'a>>>,
}

#[derive(Clone, Default)]
struct Distinct<'a> {
    words: HashMap<Cow<'a, [u8]>, usize>,
    numbers: HashSet<Cow<'a, [u8]>>,
}

/// How many numbers show each decimal mark.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    point: u32,
    comma: u32,
    /// As in `1.200`.
    pub either: u32,
    pub none: u32,
}

impl Marks {
    pub fn shown(self) -> Option<Decimal> {
        let mark = if self.comma > self.point { Decimal::Comma } else { Decimal::Point };
        (self.comma + self.point > 0).then_some(mark)
    }
}

impl Add for Marks {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            point: self.point.saturating_add(other.point),
            comma: self.comma.saturating_add(other.comma),
            either: self.either.saturating_add(other.either),
            none: self.none.saturating_add(other.none),
        }
    }
}

impl<'a> Tally<'a> {
    /// One that also tells the numbers apart, which is slower.
    pub fn thorough() -> Self {
        Self { keeps_numbers: true, ..Self::default() }
    }

    pub fn of(cells: impl IntoIterator<Item = &'a [u8]>, na: &Na) -> Self {
        let mut tally = Self::thorough();
        for cell in cells {
            tally.add(cell.into(), plain(cell, 0..cell.len(), b'.').is_some(), na);
        }
        tally
    }

    /// Whether only a [`thorough`](Self::thorough) tally can say what the column holds.
    pub fn is_in_doubt(&self) -> bool {
        self.has_codes() || (self.words > self.numbers && self.numbers as usize > FEW_NUMBERS)
    }

    /// `is_plain` says that the cell is a number with at most a decimal point.
    #[inline]
    pub fn add(&mut self, cell: Cow<'a, [u8]>, is_plain: bool, na: &Na) {
        if is_plain {
            if !na.names(&cell) {
                self.count_plain(&cell);
                self.count_number(cell);
            }
        } else if let Some(count) = self.distinct.as_mut().and_then(|x| x.words.get_mut(&cell)) {
            *count += 1;
            self.words += 1;
        } else if na.is_missing(&cell) {
        } else if let Some(mark) = Decimal::shown_by(&cell) {
            *if mark == Decimal::Point { &mut self.marks.point } else { &mut self.marks.comma } +=
                1;
            self.count_number(cell);
        } else if looks_numeric(&cell) {
            self.marks.either += u32::from(cell.contains(&b'.'));
            self.count_number(cell);
        } else {
            self.distinct.get_or_insert_default().words.insert(cell, 1);
            self.words += 1;
        }
    }

    #[inline]
    fn count_plain(&mut self, cell: &[u8]) {
        if may_be_thousands(cell) {
            self.marks.either += 1;
        } else if cell.contains(&b'.') {
            self.marks.point += 1;
        } else {
            self.marks.none += 1;
            if self.numbers == 0 {
                self.width = cell.len() as u32;
            }
            if cell.len() == self.width as usize && cell.iter().all(u8::is_ascii_digit) {
                self.same_width += 1;
                self.is_padded |= matches!(cell, [b'0', _, ..]);
            }
        }
    }

    #[inline]
    fn count_number(&mut self, cell: Cow<'a, [u8]>) {
        self.numbers += 1;
        if self.keeps_numbers {
            self.distinct.get_or_insert_default().numbers.insert(cell);
        }
    }

    /// Whether the numbers are padded with zeros to one width, as postal codes are.
    fn has_codes(&self) -> bool {
        self.is_padded && self.same_width == self.numbers
    }

    /// A column that is at least half numbers is numeric, so that a bad cell is reported and does
    /// not turn it into text.
    pub fn kind(&self, is_whole_input: bool) -> Kind {
        let is_text = self.words > self.numbers || self.has_codes();
        let Some(Distinct { words, numbers }) = self.distinct.as_deref().filter(|_| is_text) else {
            return if self.numbers == 0 { Kind::Empty } else { Kind::Number };
        };
        let (cells, different) = match self.has_codes() {
            true => ((self.words + self.numbers) as usize, words.len() + numbers.len()),
            false => (self.words as usize, words.len()),
        };
        let nearly_all = |part: usize| part * 10 >= cells * 9;
        let dates = words.iter().filter(|(cell, _)| is_date(cell)).map(|(_, count)| count).sum();
        let has_few_words = words.len() <= FEW_WORDS && numbers.len() > FEW_NUMBERS;
        let all_differ = is_whole_input && cells >= 5 && different == cells;
        if nearly_all(dates) {
            Kind::Date
        } else if !self.has_codes() && (has_few_words || are_measurements(words.keys())) {
            Kind::Number
        } else if all_differ || (cells >= 20 && nearly_all(different)) {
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
    let (mut shape, mut length) = ([0; 5], 0);
    for (letter, run) in shape.iter_mut().zip(cell.chunk_by(|a, b| class(a) == class(b))) {
        length += 1;
        *letter = match (class(&run[0]), run) {
            ((true, _), [_] | [_, _]) => b'd',
            ((true, _), [b'1' | b'2', _, _, _]) => b'y',
            ((_, true), _) if is_month(run) => b'm',
            (_, b"-" | b"/" | b".") => b'-',
            (_, b" " | b", " | b". ") => b' ',
            _ => b'?',
        };
    }
    const SHAPES: [&str; 12] = [
        "y-d-d", "d-d-y", "d-d-d", "y-d", "d-y", "d m y", "d-m-y", "d-m-d", "y-m-d", "m d y",
        "m y", "m-y",
    ];
    SHAPES.iter().any(|known| known.as_bytes() == &shape[..length])
}
