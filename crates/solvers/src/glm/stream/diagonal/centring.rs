//! Centring the columns that most rows hold, which is all those of dense rows. It keeps a year or a
//! timestamp from being mistaken for the intercept.
//!
//! Whenever a centre moves, the intercepts make up for it, so no prediction changes.

use super::step::WILD;
use super::{Diagonal, Entry, lanes};
use crate::numeric::rounding::rounding_level;

/// A column is centred once this share of the rows has held it, until fewer than the second have.
pub(super) const COMMON_SHARE: f64 = 0.75;
const RARE_SHARE: f64 = 0.65;
/// A centre moves this many times as fast as a mean, so a wild first value fades as `rows⁻³`.
const HASTE: f64 = 3.0;
/// Every one of the first rows is reviewed, and then one in this many.
const REVIEW_ROWS: u64 = 61;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Centred {
    pub index: u32,
    /// Its entry in the row being learned.
    position: u32,
    pub centre: f64,
}

impl Centred {
    pub fn new(index: u32, centre: f64) -> Self {
        Self { index, position: 0, centre }
    }
}

impl Diagonal {
    /// Subtracts the centres from the entries, and adds the centred columns that they lack.
    #[inline(always)]
    pub(super) fn centre_entries(&mut self, first_mark: u32) {
        for centred in &mut self.centred {
            centred.position =
                match self.columns[centred.index as usize].mark.checked_sub(first_mark) {
                    Some(position) => position,
                    None => {
                        self.entries.push(Entry { index: centred.index, ..Entry::default() });
                        self.entries.len() as u32 - 1
                    }
                };
            let value = &mut self.entries[centred.position as usize].value;
            *value -= centred.centre;
            if value.abs() <= rounding_level::<f64>() * centred.centre.abs() {
                *value = 0.0;
            }
        }
    }

    #[cold]
    pub(super) fn centre_first_row(&mut self) {
        for (position, entry) in (0..).zip(&mut self.entries) {
            self.centred.push(Centred { index: entry.index, position, centre: entry.value });
            let slopes = self.columns[entry.index as usize].slopes;
            self.intercepts = lanes(|l| self.intercepts[l] + slopes[l] * entry.value);
            *entry = Entry { index: entry.index, count: 1, ..Entry::default() };
        }
    }

    /// Moves the centres towards the row just learned, and now and then reviews which there are.
    #[inline(always)]
    pub(super) fn follow_entries(&mut self) {
        let share = HASTE / (self.totals.rows + HASTE - 1.0);
        for centred in &mut self.centred {
            let (entry, column) =
                (&self.entries[centred.position as usize], &self.columns[centred.index as usize]);
            let is_wild = entry.value * entry.value > WILD * column.scale;
            let moved = centred.centre + if is_wild { 0.0 } else { share * entry.value };
            let shift = moved - std::mem::replace(&mut centred.centre, moved);
            self.intercepts = lanes(
                #[inline(always)]
                |l| self.intercepts[l] + column.slopes[l] * shift,
            );
        }
        if self.rows < REVIEW_ROWS || self.rows.is_multiple_of(REVIEW_ROWS) {
            self.review();
        }
    }

    /// The share of the rows that have held a column.
    fn share(&self, index: u32) -> f64 {
        (f64::from(self.columns[index as usize].count) / self.rows.min(u32::MAX.into()) as f64)
            .min(1.0)
    }

    /// It uses the entries up.
    #[inline(never)]
    fn review(&mut self) {
        self.centred.iter().for_each(|centred| self.entries[centred.position as usize].count = 0);
        for position in (0..self.centred.len()).rev() {
            if self.share(self.centred[position].index) < RARE_SHARE {
                self.uncentre(position);
            }
        }
        for position in 0..self.entries.len() {
            let Entry { index, value, count, .. } = self.entries[position];
            let share = self.share(index);
            if count > 0 && share > COMMON_SHARE {
                // No sum of its values has been kept, so the latest stands for them.
                let column = &mut self.columns[index as usize];
                let centre = share * value.abs().min(column.scale.sqrt()).copysign(value);
                column.scale = (share * column.scale - centre * centre).max(0.0);
                self.centred.push(Centred::new(index, centre));
                self.shift_origin(index, centre);
            }
        }
    }

    pub(super) fn uncentre(&mut self, position: usize) {
        let Centred { index, centre, .. } = self.centred.swap_remove(position);
        self.shift_origin(index, -centre);
        let (share, column) =
            (self.share(index).max(f64::EPSILON), &mut self.columns[index as usize]);
        column.scale = (column.scale + centre * centre) / share;
        column.evidence = column.evidence.map(|evidence| evidence * share as f32);
    }

    /// Lets the intercepts make up for a centre that has moved by `shift`.
    pub(super) fn shift_origin(&mut self, index: u32, shift: f64) {
        let slopes = self.columns[index as usize].slopes;
        self.intercepts = lanes(|l| self.intercepts[l] + slopes[l] * shift);
    }
}
