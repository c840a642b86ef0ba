//! Finds the level of each cell of a factor, and the column of each cell of a term.

use std::borrow::Cow;

use super::codes::Coder;
use super::evaluate::Evaluator;
use super::fields::Slot;
use super::{ABSENT, UNKNOWN};
use crate::Result;
use crate::design::factor::{Blank, Factor};
use crate::design::terms::Term;
use crate::design::{Design, Frame, date};

const NOT_LOOKED_UP: u32 = ABSENT - 1;
/// So many numbers that are no levels may keep their codes from one frame to the next.
const SPARE_CODES: usize = 1 << 16;

/// One factor in the rows of a part.
#[derive(Debug, Default)]
pub(super) struct Levels {
    pub is_read: bool,
    /// Each kept row's level, [`UNKNOWN`] or [`ABSENT`].
    pub of_rows: Vec<u32>,
    /// Each kept row's code, and what kind of cell the codes stand for.
    pub codes: Vec<u32>,
    source: Source,
    /// The level of each of the frame's texts.
    of_texts: Vec<u32>,
    /// Numbers keep their codes and levels from frame to frame, so each is spelled once.
    numbers: Coder,
    of_numbers: Vec<u32>,
    /// Codes below this are their own levels, as all are in a model's first input.
    alike: u32,
    /// The code and the stand-in of each that was no level, and may be one by the next frame.
    unmatched: Vec<(u32, u32)>,
    /// The level after the last that has occurred in order.
    next_level: usize,
}

#[derive(Clone, Copy, Debug, Default)]
enum Source {
    /// A text field.
    Text(usize),
    #[default]
    Wholes,
    /// The bits of floats.
    Floats { are_timestamps: bool },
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
    /// Forgets what held only for the last frame.
    pub fn begin(&mut self, factor: &Factor) {
        self.of_texts.clear();
        for (code, stand_in) in self.unmatched.drain(..) {
            if self.of_numbers[code as usize] == stand_in {
                (self.of_numbers[code as usize], self.alike) =
                    (NOT_LOOKED_UP, self.alike.min(code));
            }
        }
        if self.of_numbers.len() > 2 * factor.levels.len() + SPARE_CODES {
            self.forget();
        }
    }

    /// Forgets the numbers' levels too.
    pub fn forget(&mut self) {
        (self.numbers, self.of_numbers, self.alike, self.unmatched) = Default::default();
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
        let (known, alike) = match self.source {
            Source::Text(_) => (&self.of_texts, 0),
            _ => {
                while self.of_numbers.get(self.alike as usize) == Some(&self.alike) {
                    self.alike += 1;
                }
                (&self.of_numbers, self.alike)
            }
        };
        self.of_rows.clone_from(&self.codes);
        for level in &mut self.of_rows {
            if *level >= alike {
                *level = known[*level as usize];
            }
        }
        let mut next = 0;
        while let Some(index) = find(&self.of_rows, next, NOT_LOOKED_UP) {
            let code = self.codes[index];
            if *self.level_of(code) == NOT_LOOKED_UP {
                let cell = self.cell(rows.frame, code);
                // In a later pass the levels first occur in their own order, which saves a search.
                let is_next = factor.levels.get(self.next_level) == Some(&cell);
                let exact = is_next.then_some(self.next_level).or_else(|| factor.find(&cell));
                self.next_level += usize::from(is_next);
                let exact = exact.map(|level| level as u32);
                let level = exact.unwrap_or_else(|| stand_in(design, factor, &cell, is_lenient));
                if exact.is_none() && !matches!(self.source, Source::Text(_)) {
                    self.unmatched.push((code, level));
                }
                *self.level_of(code) = level;
            }
            next = index + self.codes[index..].iter().take_while(|&&x| x == code).count();
            let level = *self.level_of(code);
            self.of_rows[index..next].fill(level);
        }
    }

    /// Gives each kept row a code, unless the input lacks the variable.
    fn encode(&mut self, factor: &Factor, rows: &mut Evaluator<'_>) -> bool {
        self.codes.clear();
        let slot = factor.source.expression.as_variable().map(|name| rows.fields.slot(name));
        let (mut values, mut are_timestamps) = (Vec::new(), false);
        match slot {
            Some(None) => return false,
            Some(Some(Slot::Text(index))) => {
                self.encode_text(rows.frame, index, &rows.part.kept);
                return true;
            }
            Some(Some(Slot::Number(index))) => {
                are_timestamps = rows.fields.numbers[index].is_timestamp;
                rows.part.gather(rows.frame, index, &mut values);
            }
            None => rows.evaluate(&factor.source.expression, &factor.source.label, &mut values),
        }
        // Adding 0 makes -0 the same level as 0.
        let bits = |row: usize| (values[row] + 0.0).to_bits().cast_signed();
        self.numbers.encode(rows.part.kept.len(), bits, &mut self.codes);
        self.of_numbers.resize(self.numbers.keys.len(), NOT_LOOKED_UP);
        self.source = Source::Floats { are_timestamps };
        true
    }

    fn encode_text(&mut self, frame: &Frame<'_>, index: usize, kept: &[usize]) {
        if let Some(wholes) = frame.wholes(index) {
            self.numbers.encode(kept.len(), |row| wholes[kept[row]], &mut self.codes);
            self.of_numbers.resize(self.numbers.keys.len(), NOT_LOOKED_UP);
            self.source = Source::Wholes;
        } else {
            let text = frame.text(index);
            self.codes.extend(kept.iter().map(|&row| text.codes[row]));
            self.of_texts.resize(text.levels.len(), NOT_LOOKED_UP);
            self.source = Source::Text(index);
        }
    }

    #[inline]
    fn level_of(&mut self, code: u32) -> &mut u32 {
        match self.source {
            Source::Text(_) => &mut self.of_texts[code as usize],
            _ => &mut self.of_numbers[code as usize],
        }
    }

    fn cell<'a>(&self, frame: &Frame<'a>, code: u32) -> Cow<'a, str> {
        let key = || self.numbers.keys[code as usize];
        match self.source {
            Source::Text(index) => frame.text(index).levels[code as usize].as_str().into(),
            Source::Wholes => spell_whole(key()),
            Source::Floats { are_timestamps } => {
                spell(f64::from_bits(key().cast_unsigned()), are_timestamps)
            }
        }
    }

    /// Makes the cell of the kept row `index` a level of the design's factor `factor`.
    pub fn add(
        &mut self,
        design: &mut Design,
        factor: usize,
        frame: &Frame<'_>,
        index: usize,
    ) -> Result<()> {
        let code = self.codes[index];
        if *self.level_of(code) == UNKNOWN {
            *self.level_of(code) = design.add_level(factor, &self.cell(frame, code))?;
            self.next_level = design.factors[factor].levels.len();
        }
        self.of_rows[index] = *self.level_of(code);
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

/// What stands for a cell that is no level.
fn stand_in(design: &Design, factor: &Factor, cell: &str, is_lenient: bool) -> u32 {
    if factor.blank == Blank::NoLevel && design.request.is_missing(cell) {
        return ABSENT;
    }
    let level = (is_lenient && !factor.is_key).then(|| factor.find_respelled(cell)).flatten();
    level.map_or(UNKNOWN, |level| level as u32)
}

/// A number as a level.
pub(crate) fn spell(value: f64, is_timestamp: bool) -> Cow<'static, str> {
    match value {
        value if value.is_nan() => "".into(),
        value if is_timestamp => date::text(value).into(),
        value => value.to_string().into(),
    }
}

pub(super) fn spell_whole(whole: i64) -> Cow<'static, str> {
    if whole == Frame::BLANK { "".into() } else { whole.to_string().into() }
}

/// Replaces `out` by the levels of a term's factors in one kept row.
#[inline]
pub(super) fn levels_in(term: &Term, factors: &[Levels], row: usize, out: &mut Vec<u32>) {
    out.clear();
    out.extend(term.factors.iter().map(|&factor| factors[factor].of_rows[row]));
}

/// The first place of `mark` from `start` on.
#[inline]
pub(super) fn find(codes: &[u32], mut start: usize, mark: u32) -> Option<usize> {
    const STEP: usize = 16;
    while codes[start..].first_chunk::<STEP>().is_some_and(|next| !contains(next, mark)) {
        start += STEP;
    }
    Some(start + codes[start..].iter().position(|&code| code == mark)?)
}

/// With no early exit, this search is vectorised.
#[inline]
pub(super) fn contains(codes: &[u32], mark: u32) -> bool {
    codes.iter().fold(false, |found, &code| found | (code == mark))
}
