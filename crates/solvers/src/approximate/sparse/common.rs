//! The columns that most rows hold, which are [centred](crate::numeric::common_columns).

use std::hint::select_unpredictable;

use ksgd_kernels::Real;

use super::SparseReducedKsgd;
use super::row::Entries;
use crate::numeric::common_columns::{COMMON_SHARE, RARE_SHARE, Shares, Sighting, first_centre};

pub(super) const MOST_COMMON: usize = 1 << 16;

/// A centred column. Its count and scale in the diagonal are those of its deviations.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Common {
    /// Its place in the diagonal.
    pub column: usize,
    pub centre: f64,
    /// The weight of the rows that held it.
    pub present: f64,
    /// Its entry in the row being learned, and how far that row has moved the centre.
    position: usize,
    sighting: Sighting,
    shift: f64,
}

impl Common {
    pub fn new(column: usize, centre: f64, present: f64) -> Self {
        Self { column, centre, present, ..Self::default() }
    }
}

impl SparseReducedKsgd {
    /// Subtracts the centres from the row, and adds the common columns that it lacks.
    #[inline(always)]
    pub(super) fn centre_row(&mut self) {
        let row = &mut self.scratch.row;
        let (given, mut length) = (row.length, row.length);
        for Common { column, position, .. } in &mut self.commons {
            *position = row.position(given, *column, &self.diagonal.columns[*column]);
        }
        let Entries { indices, values, .. } = row.parts_to(given + self.commons.len());
        for common in &mut self.commons {
            let (column, found) = (&self.diagonal.columns[common.column], common.position);
            let position = select_unpredictable(found < given, found, length);
            (indices[length], values[length]) = (common.column as u32 - 1, 0.0);
            length += usize::from(found >= given);
            common.position = position;
            values[position] =
                common.sighting.deviation(values[position], common.centre, column.scale);
        }
        row.length = length;
    }

    /// Moves the centres towards the row just learned.
    #[inline(always)]
    pub(super) fn follow_row(&mut self, weight: f64) {
        let shares = Shares::new(weight, self.totals.weight);
        for Common { centre, present, sighting, shift, .. } in &mut self.commons {
            *present =
                *present * self.totals.forgetting + weight * f64::from(sighting.value != 0.0);
            *shift = sighting.follow(centre, shares);
        }
        for target in 0..self.diagonal.targets() {
            let change = self.sum_over_commons(target, |common| common.shift);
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
        self.commons.iter().for_each(|common| values[common.position] = 0.0);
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

    fn make_common(&mut self, column: usize, value: f64) {
        self.empty_window();
        let (weight, record) = (self.totals.weight, &mut self.diagonal.columns[column]);
        let present = record.count.min(weight);
        let (centre, scale) = first_centre(present / weight, value, record.scale);
        (record.count, record.scale) = (weight, scale);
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
