//! Finds the level of each cell of a factor, and the column of each cell of a term.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::evaluate::Evaluator;
use super::fields::Slot;
use super::{ABSENT, UNKNOWN};
use crate::Result;
use crate::design::factor::{Blank, Factor};
use crate::design::spelling::Spellings;
use crate::design::terms::Term;
use crate::design::{Design, Frame, Set, date};

const NOT_LOOKED_UP: u32 = ABSENT - 1;

/// One factor in the rows of a part.
#[derive(Debug, Default)]
pub(super) struct Levels {
    pub is_read: bool,
    /// Each kept row's level, [`UNKNOWN`] or [`ABSENT`].
    pub of_rows: Vec<u32>,
    /// Each kept row's code, and what each of the frame's codes stands for.
    codes: Vec<u32>,
    meanings: Vec<u32>,
    /// The text field, or else the bits of the numbers that have been given codes.
    text: Option<usize>,
    numbers: Set<u64>,
    is_timestamp: bool,
    spellings: OnceLock<Spellings>,
}

/// One term in the rows of a part.
#[derive(Debug, Default)]
pub(super) struct Cells {
    /// Each kept row's column, [`UNKNOWN`] or [`ABSENT`].
    pub columns: Vec<u32>,
    /// The product of the numeric parts, if there are any.
    pub products: Vec<f64>,
}

impl Levels {
    /// Forgets the last frame's codes.
    pub fn begin(&mut self) {
        self.meanings.clear();
        self.numbers.clear();
    }

    /// With `is_lenient`, a cell that differs from one level only in spelling is taken for it.
    pub fn read(
        &mut self,
        design: &Design,
        factor: &Factor,
        rows: &mut Evaluator<'_>,
        is_lenient: bool,
    ) {
        self.of_rows.clear();
        if !self.is_read || !self.encode(factor, rows) {
            return self.of_rows.resize(rows.part.kept.len(), ABSENT);
        }
        self.of_rows.extend(self.codes.iter().map(|&code| self.meanings[code as usize]));
        if !contains(&self.of_rows, NOT_LOOKED_UP) {
            return;
        }
        for index in 0..self.codes.len() {
            let code = self.codes[index] as usize;
            if self.meanings[code] == NOT_LOOKED_UP {
                self.meanings[code] =
                    self.look_up(design, factor, &self.cell(rows.frame, code), is_lenient);
            }
            self.of_rows[index] = self.meanings[code];
        }
    }

    /// Gives each kept row a code, unless the input lacks the variable.
    fn encode(&mut self, factor: &Factor, rows: &mut Evaluator<'_>) -> bool {
        self.codes.clear();
        let slot = factor.source.expression.as_variable().map(|name| rows.fields.slot(name));
        let mut values = Vec::new();
        match slot {
            Some(None) => return false,
            Some(Some(Slot::Text(index))) => {
                let text = rows.frame.text(index);
                self.text = Some(index);
                self.codes.extend(rows.part.kept.iter().map(|&row| text.codes[row]));
                self.meanings.resize(text.levels.len(), NOT_LOOKED_UP);
                return true;
            }
            Some(Some(Slot::Number(index))) => {
                self.is_timestamp = rows.fields.numbers[index].is_timestamp;
                rows.part.gather(rows.frame, index, &mut values);
            }
            None => rows.evaluate(&factor.source.expression, &factor.source.label, &mut values),
        }
        // Adding 0 makes -0 the same level as 0.
        let code = |value: &f64| self.numbers.insert_full((value + 0.0).to_bits()).0 as u32;
        self.codes.extend(values[..rows.part.kept.len()].iter().map(code));
        self.meanings.resize(self.numbers.len(), NOT_LOOKED_UP);
        true
    }

    fn cell<'a>(&self, frame: &Frame<'a>, code: usize) -> Cow<'a, str> {
        match self.text {
            Some(index) => frame.text(index).levels[code].as_str().into(),
            None => spell(f64::from_bits(self.numbers[code]), self.is_timestamp),
        }
    }

    fn look_up(&self, design: &Design, factor: &Factor, cell: &str, is_lenient: bool) -> u32 {
        let spellings = || Spellings::of(factor.levels.keys().map(String::as_str));
        let level = match factor.find(cell) {
            None if factor.blank == Blank::NoLevel && design.request.is_missing(cell) => {
                return ABSENT;
            }
            None if is_lenient && !factor.is_key => {
                self.spellings.get_or_init(spellings).find(cell)
            }
            level => level,
        };
        level.map_or(UNKNOWN, |level| level as u32)
    }

    /// Makes the cell of the kept row `index` a level of the design's factor `factor`.
    pub fn add(
        &mut self,
        design: &mut Design,
        factor: usize,
        frame: &Frame<'_>,
        index: usize,
    ) -> Result<()> {
        let code = self.codes[index] as usize;
        if self.meanings[code] == UNKNOWN {
            self.meanings[code] = design.add_level(factor, &self.cell(frame, code))?;
        }
        self.of_rows[index] = self.meanings[code];
        Ok(())
    }
}

impl Cells {
    pub fn read(&mut self, term: &Term, factors: &[Levels], values: &[Vec<f64>], rows: usize) {
        self.columns.clear();
        match term.factors[..] {
            [] => self.columns.resize(rows, term.column_of(&[])),
            [factor] => {
                let column = |&level: &u32| match term.columns.get(level as usize) {
                    Some(&column) => column,
                    None if level == ABSENT => ABSENT,
                    None => UNKNOWN,
                };
                self.columns.extend(factors[factor].of_rows[..rows].iter().map(column));
            }
            _ => {
                let mut levels = Vec::new();
                self.columns.extend((0..rows).map(|row| {
                    levels_in(term, factors, row, &mut levels);
                    if levels.contains(&ABSENT) { ABSENT } else { term.column_of(&levels) }
                }));
            }
        }
        self.products.clear();
        if let Some((&first, others)) = term.values.split_first() {
            self.products.extend_from_slice(&values[first][..rows]);
            for &other in others {
                self.products.iter_mut().zip(&values[other]).for_each(|(product, x)| *product *= x);
            }
        }
    }
}

/// A number as a level.
pub(crate) fn spell(value: f64, is_timestamp: bool) -> Cow<'static, str> {
    match value {
        value if value.is_nan() => "".into(),
        value if is_timestamp => date::text(value).into(),
        value => value.to_string().into(),
    }
}

/// Replaces `out` by the levels of a term's factors in one kept row.
#[inline]
pub(super) fn levels_in(term: &Term, factors: &[Levels], row: usize, out: &mut Vec<u32>) {
    out.clear();
    out.extend(term.factors.iter().map(|&factor| factors[factor].of_rows[row]));
}

/// With no early exit, this search is vectorised.
pub(super) fn contains(codes: &[u32], mark: u32) -> bool {
    codes.iter().fold(false, |found, &code| found | (code == mark))
}
