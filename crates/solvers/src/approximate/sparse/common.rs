//! Centring the columns that most rows hold. That adds few entries to a row, and keeps a year or a
//! timestamp from being mistaken for the intercept.
//!
//! The model is `intercept + Σ slope · (x − centre)`. Whenever a centre moves, the intercept makes
//! up for it, so the centres change how the model learns and never what it predicts.

use std::hint::select_unpredictable;

use ksgd_kernels::Real;

use super::SparseReducedKsgd;
use super::prior::WILD;
use super::row::Entries;
use crate::numeric::rounding::rounding_level;

/// A column becomes common once this share of the rows has held it, and rare again below the second.
const COMMON_SHARE: f64 = 0.75;
pub(super) const RARE_SHARE: f64 = 0.65;
pub(super) const MOST_COMMON: usize = 1 << 16;
/// A centre follows the mean. But while a deviation's square is below this share of its scale, it
/// moves [`FAST_RATE`] times as fast, so that a wild first value fades as `rows⁻³`.
const SMALL_DEVIATION: f64 = 1.0 / 16.0;
const FAST_RATE: f64 = 3.0;

/// A centred column. Its count and scale in the diagonal are those of its deviations.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Common {
    /// Its place in the diagonal.
    pub column: usize,
    pub centre: f64,
    /// The weight of the rows that held it.
    pub present: f64,
    sighting: Sighting,
}

/// How the row being learned holds a common column.
#[derive(Clone, Copy, Debug, Default)]
struct Sighting {
    position: usize,
    value: f64,
    deviation: f64,
    pace: Pace,
}

/// How a centre follows a value.
#[derive(Clone, Copy, Debug, Default)]
enum Pace {
    /// A wild value must not drag the centre away.
    #[default]
    Never,
    Mean,
    Fast,
    /// The column has stopped varying. If the centre only crept up on it, the scale would shrink
    /// with the deviations, and the slope would wind up.
    AtOnce,
}

impl Common {
    pub fn new(column: usize, centre: f64, present: f64) -> Self {
        Self { column, centre, present, sighting: Sighting::default() }
    }
}

impl SparseReducedKsgd {
    /// Subtracts the centres from the row, and adds the common columns that it lacks.
    #[inline(always)]
    pub(super) fn centre_row(&mut self) {
        let row = &mut self.scratch.row;
        let (given, first_mark, mut length) = (row.length, row.first_mark, row.length);
        let Entries { indices, values, .. } = row.parts_to(given + self.commons.len());
        for common in &mut self.commons {
            let column = &self.diagonal.columns[common.column];
            let marked = column.mark.wrapping_sub(first_mark) as usize;
            let position = select_unpredictable(marked < given, marked, length);
            (indices[length], values[length]) = (common.column as u32 - 1, 0.0);
            length += usize::from(marked >= given);
            let value = values[position];
            let deviation = value - common.centre;
            let is_rounding = deviation.abs() <= rounding_level::<f64>() * common.centre.abs();
            let deviation = if is_rounding { 0.0 } else { deviation };
            values[position] = deviation;
            let (square, is_repeat) = (deviation * deviation, value == common.sighting.value);
            let pace = if column.scale > 0.0 && square > WILD * column.scale {
                Pace::Never
            } else if is_repeat & (WILD * square < column.scale) {
                Pace::AtOnce
            } else {
                select_unpredictable(
                    square < SMALL_DEVIATION * column.scale,
                    Pace::Fast,
                    Pace::Mean,
                )
            };
            common.sighting = Sighting { position, value, deviation, pace };
        }
        row.length = length;
    }

    /// Moves the centres towards the row just learned.
    #[inline(always)]
    pub(super) fn follow_row(&mut self, weight: f64) {
        let shares = [1.0, FAST_RATE]
            .map(|rate| rate * weight / (self.totals.weight + (rate - 1.0) * weight));
        for common in &mut self.commons {
            let Sighting { value, deviation, pace, .. } = &mut common.sighting;
            common.present =
                common.present * self.totals.forgetting + weight * f64::from(*value != 0.0);
            let moved =
                common.centre + [0.0, shares[0], shares[1], 1.0][*pace as usize] * *deviation;
            *deviation = moved - std::mem::replace(&mut common.centre, moved);
        }
        for target in 0..self.diagonal.targets() {
            let change = self.sum_over_commons(target, |common| common.sighting.deviation);
            *self.diagonal.slope_mut(0, target) += change;
        }
    }

    /// `Σ slope · amount(common)`.
    #[inline(always)]
    pub(super) fn sum_over_commons(&self, target: usize, amount: impl Fn(&Common) -> f64) -> f64 {
        self.commons.iter().map(|common| self.slope(common.column, target) * amount(common)).sum()
    }

    /// Lets the intercepts make up for a centre that has moved by `shift`.
    pub(super) fn shift_centre(&mut self, column: usize, shift: f64) {
        for target in 0..self.diagonal.targets() {
            *self.diagonal.slope_mut(0, target) += self.slope(column, target) * shift;
        }
    }

    /// Drops the common columns that have become rare, and adds those of the row just learned that
    /// have become common. It uses that row up.
    pub(super) fn review_commons(&mut self) {
        let (weight, values) = (self.totals.weight, self.scratch.row.parts().values);
        self.commons.iter().for_each(|common| values[common.sighting.position] = 0.0);
        self.keep_commons(|common| common.present >= RARE_SHARE * weight);
        let row = std::mem::take(&mut self.scratch.row);
        for (column, value) in row.entries().filter(|(_, value)| value * value > f64::TINY) {
            let record = &self.diagonal.columns[column];
            let stored =
                self.window.chain(record.newest).map(|(slot, _)| self.window.slots[slot].weight);
            let is_common = record.count + stored.sum::<f64>() > COMMON_SHARE * weight;
            if is_common && self.commons.len() < MOST_COMMON {
                self.make_common(column, value);
            }
        }
        self.scratch.row = row;
    }

    /// No sum of the column's values has been kept, so its latest `value` stands for them.
    fn make_common(&mut self, column: usize, value: f64) {
        self.empty_window();
        let (weight, record) = (self.totals.weight, &mut self.diagonal.columns[column]);
        let (present, spread) = (record.count.min(weight), record.scale.sqrt());
        let share = present / weight;
        let centre = share * value.abs().min(spread).copysign(value);
        (record.count, record.scale) = (weight, (share * record.scale - centre * centre).max(0.0));
        self.commons.push(Common::new(column, centre, present));
        self.shift_centre(column, centre);
    }

    /// Stops centring the columns that fail the test.
    pub(super) fn keep_commons(&mut self, stays: impl Fn(&Common) -> bool) {
        if self.commons.iter().all(&stays) {
            return;
        }
        self.empty_window();
        let mut commons = std::mem::take(&mut self.commons);
        for Common { column, centre, present, .. } in
            commons.extract_if(.., |common| !stays(common))
        {
            self.shift_centre(column, -centre);
            let record = &mut self.diagonal.columns[column];
            let squares = record.count * record.scale + self.totals.weight * centre * centre;
            (record.count, record.scale) = (present, (squares / present).min(f64::HUGE));
        }
        self.commons = commons;
    }

    /// Whether the common columns are distinct features, as they may not be in a file.
    #[cfg(feature = "save")]
    pub(super) fn commons_are_consistent(&self) -> bool {
        let mut columns: Vec<usize> = self.commons.iter().map(|common| common.column).collect();
        columns.sort_unstable();
        columns.len() <= MOST_COMMON
            && columns.is_sorted_by(|a, b| a < b)
            && columns.iter().all(|column| (1..self.diagonal.columns.len()).contains(column))
    }
}
