//! The columns that most rows hold, which are [centred](crate::numeric::common_columns).

use super::step::Priors;
use super::{Diagonal, Entry, PRIORS, lanes};
use crate::numeric::common_columns::{COMMON_SHARE, RARE_SHARE, Shares, Sighting, first_centre};

/// Every one of the first rows is reviewed, and then one in this many.
const REVIEW_ROWS: u64 = 61;
/// A square adds at most this many times as much evidence as a usual one.
const MOST_EVIDENCE: f64 = 20.0;
/// The evidence of a column whose scale keeps falling stays within `f32`.
const LARGEST_SUM: f64 = 1e36;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Centred {
    pub index: u32,
    /// Its entry in the row being learned.
    position: u32,
    pub centre: f64,
    sighting: Sighting,
}

impl Centred {
    pub fn new(index: u32, centre: f64) -> Self {
        Self { index, centre, ..Self::default() }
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
            let scale = self.columns[centred.index as usize].scale;
            *value = centred.sighting.deviation(*value, centred.centre, scale);
        }
    }

    #[cold]
    pub(super) fn centre_first_row(&mut self) {
        for (position, entry) in (0..).zip(&mut self.entries) {
            self.centred.push(Centred { position, ..Centred::new(entry.index, entry.value) });
            let slopes = self.columns[entry.index as usize].slopes;
            self.intercepts = lanes(|l| self.intercepts[l] + slopes[l] * entry.value);
            *entry = Entry { index: entry.index, count: 1, ..Entry::default() };
        }
    }

    /// The scale of a column with a trend grows without end, and the earlier rows do not grow with
    /// it. So a centred column's evidence is `Σ weight · square / scale`, and a rise of its prior is
    /// an observation that the slope is 0. The evidence of a usual square is yet to be `added`.
    #[inline(always)]
    pub(super) fn rescale_centred(&mut self, added: [f32; PRIORS], priors: &Priors) {
        for centred in &self.centred {
            let entry = &self.entries[centred.position as usize];
            let column = &mut self.columns[entry.index as usize];
            if !(entry.scale > 0.0 && column.scale > 0.0) {
                continue;
            }
            let (kept, evidence) = (column.scale / entry.scale, column.evidence.map(f64::from));
            let (rise, own) = (1.0 - kept.min(1.0), entry.value * entry.value / entry.scale);
            let (unit, ridge) = (self.unit * kept, priors.ridge / entry.scale);
            let cuts = lanes(
                #[inline(always)]
                |l| rise * priors.strengths[l] / (unit * evidence[l] + priors.strengths[l] + ridge),
            );
            column.slopes = lanes(
                #[inline(always)]
                |l| column.slopes[l] * (1.0 - cuts[l]),
            );
            let more = own.min(MOST_EVIDENCE) - 1.0;
            column.evidence = lanes(
                #[inline(always)]
                |l| (kept * evidence[l] + more * f64::from(added[l])).min(LARGEST_SUM) as f32,
            );
        }
    }

    /// Moves the centres towards the row just learned, and now and then reviews which there are.
    #[inline(always)]
    pub(super) fn follow_entries(&mut self) {
        let shares = Shares::new(1.0, self.totals.rows);
        for centred in &mut self.centred {
            let column = &self.columns[centred.index as usize];
            let shift = centred.sighting.follow(&mut centred.centre, shares);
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
                let column = &mut self.columns[index as usize];
                let (centre, scale) = first_centre(share, value, column.scale);
                column.scale = scale;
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
