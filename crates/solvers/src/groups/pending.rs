//! Rows that wait until there are enough of each group to be worth fitting.
//!
//! Under a window, fitting a group's new rows starts by summing its stored ones. With many
//! interleaved groups, a batch has too few rows of each to pay for that.

use faer::MatRef;

use super::learn::as_dense;
use super::stored::held;
use super::wave::{Checked, Wave};
use super::{Fits, Groups};
use crate::{Batch, Result, Rows};

/// Rows wait until they are this many times those that must be summed again.
const PATIENCE: usize = 4;
/// Fetching a group's sums and putting them back costs about as much as this many rows.
const FETCH_ROWS: usize = 2;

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
        self.features.resize(start + rows.places.len() * p, 0.0);
        faer::MatMut::from_row_major_slice_mut(&mut self.features[start..], rows.places.len(), p)
            .copy_from(rows.features);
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

    fn clear(&mut self, keys: &[u32]) {
        let first = [0];
        let keys = if keys.is_empty() { &first } else { keys };
        keys.iter().for_each(|&key| self.is_touched[key as usize] = false);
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
            if !std::mem::replace(&mut pending.is_touched[group], true) && group < known {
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
            pending.clear(batch.keys);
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
        let (rows, mut keys) = (pending.places.len(), std::mem::take(&mut pending.keys));
        let features = MatRef::from_row_major_slice(&pending.features, rows, self.columns);
        let mut batch = Batch::new(Rows::F64(features), &pending.targets).in_groups(&keys);
        if !pending.weights.is_empty() {
            pending.weights.resize(rows, 1.0);
            batch.weights = Some(&pending.weights);
        }
        batch.times = self.settings.has_times.then_some(&pending.times);
        let rows = Checked { features, batch, decays: &pending.decays, places: &pending.places };
        self.learn_checked(rows, Some(fits.outputs(self.layout())));
        pending.clear(&keys);
        keys.clear();
        pending.keys = keys;
    }
}
