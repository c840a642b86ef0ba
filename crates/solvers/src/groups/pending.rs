//! Rows that wait until there are enough of each group to be worth fitting.
//!
//! Under a window, fitting a group's new rows starts by summing its stored ones. With many
//! interleaved groups, a batch has too few rows of each to pay for that.

use faer::MatRef;

use super::learn::as_dense;
use super::stored::held;
use super::wave::{Checked, Wave};
use super::{Fits, Groups};
use crate::numeric::aligned::ask_for_huge_pages;
use crate::{Batch, Result, Rows};

/// Rows wait until they are this many times those that must be summed again.
const PATIENCE: usize = 4;
/// Fetching a group's sums and putting them back costs about as much as this many rows.
const FETCH_ROWS: usize = 2;
/// So many rows stay in the cache while their columns are copied.
const COPIED_ROWS: usize = 512;

/// Rows that are checked, and whose times have moved their groups' clocks.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    /// Row after row.
    features: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
    times: Vec<f64>,
    decays: Vec<f64>,
    keys: Vec<u32>,
    /// Each row's place in the outputs.
    places: Vec<u32>,
    /// The groups that have rows here, and how many rows it costs to take them up.
    touched: Vec<u32>,
    is_touched: Vec<bool>,
    overhead: usize,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    fn push(&mut self, rows: Checked<'_>) {
        let (batch, start) = (rows.batch, self.features.len());
        let p = rows.features.ncols();
        let expected =
            (PATIENCE * self.overhead).saturating_sub(self.places.len()) + rows.places.len();
        self.features.reserve(expected * p);
        self.targets.reserve(expected);
        [&mut self.features, &mut self.targets].into_iter().for_each(ask_for_huge_pages);
        for first in (0..rows.places.len()).step_by(COPIED_ROWS) {
            let count = COPIED_ROWS.min(rows.places.len() - first);
            self.features.resize(start + (first + count) * p, 0.0);
            let out = &mut self.features[start + first * p..];
            for (k, column) in rows.features.subrows(first, count).col_iter().enumerate() {
                out.chunks_exact_mut(p).zip(column.iter()).for_each(|(row, &x)| row[k] = x);
            }
        }
        if let Some(weights) = batch.weights {
            self.weights.resize(self.targets.len(), 1.0);
            self.weights.extend(weights);
        }
        self.targets.extend(batch.targets);
        self.times.extend(batch.times.unwrap_or_default());
        self.decays.extend(&rows.decays[..rows.decays.len().min(rows.places.len())]);
        self.keys.extend(batch.keys);
        self.places.extend(rows.places);
    }

    fn clear(&mut self) {
        self.touched.drain(..).for_each(|key| self.is_touched[key as usize] = false);
        self.keys.clear();
        let Self { features, targets, weights, times, decays, .. } = self;
        [features, targets, weights, times, decays].into_iter().for_each(Vec::clear);
        self.places.clear();
        self.overhead = 0;
    }
}

impl Groups {
    /// [`roll`](Self::roll) into the rows `places` of `fits`, now or at a later call.
    pub(crate) fn roll_later(
        &mut self,
        batch: Batch<'_>,
        places: &[u32],
        pending: &mut Pending,
        fits: &mut Fits,
    ) -> Result<()> {
        let (known, mut decays, mut dense) = (self.count, Vec::new(), Vec::new());
        self.check_lengths(batch, None)?;
        let (batch, verdict) = self.admit(batch, &mut decays);
        if batch.rows.is_empty() {
            return verdict;
        }
        pending.is_touched.resize(self.count, false);
        for &key in if batch.keys.is_empty() { &[0] } else { batch.keys } {
            let group = key as usize;
            if pending.is_touched[group] {
                continue;
            }
            pending.is_touched[group] = true;
            pending.touched.push(key);
            if group < known {
                let width = Wave::stored_width(self.columns);
                let stored = self
                    .windows
                    .get(group)
                    .map(|rows| held(rows, width, self.settings.memory).len() / width);
                pending.overhead += FETCH_ROWS + stored.unwrap_or(0);
            }
        }
        let (features, places) =
            (as_dense(batch.rows, self.columns, &mut dense)?, &places[..batch.rows.len()]);
        let rows = Checked { features, batch, decays: &decays, places };
        let is_due = pending.places.len() + places.len() >= PATIENCE * pending.overhead;
        if is_due && pending.is_empty() {
            self.learn_checked(rows, Some(fits.outputs(self.layout())));
            pending.clear();
        } else {
            pending.push(rows);
            if is_due {
                self.flush(pending, fits);
            }
        }
        verdict
    }

    /// Fits the rows that are waiting.
    pub(crate) fn flush(&mut self, pending: &mut Pending, fits: &mut Fits) {
        if pending.is_empty() {
            return;
        }
        let rows = pending.places.len();
        let features = MatRef::from_row_major_slice(&pending.features, rows, self.columns);
        let mut batch = Batch::new(Rows::F64(features), &pending.targets).in_groups(&pending.keys);
        if !pending.weights.is_empty() {
            pending.weights.resize(rows, 1.0);
            batch.weights = Some(&pending.weights);
        }
        batch.times = self.settings.has_times.then_some(&pending.times);
        let rows = Checked { features, batch, decays: &pending.decays, places: &pending.places };
        self.learn_checked(rows, Some(fits.outputs(self.layout())));
        pending.clear();
    }
}
