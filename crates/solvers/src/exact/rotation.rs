//! Single rows into the sums by Givens rotations, which also give each row's prediction.

use ksgd_kernels::triangle::{LINE, RUN_ROWS, Weight};

use super::check::read_row;
use super::factor::Factor;
use super::settings::Settings;
use super::sums::{Sums, flush_factor};
use super::thresholds::FADED;
use crate::numeric::aligned::Aligned;
use crate::numeric::matrix::zeros;
use crate::{Batch, Result};

/// A few rows that meet each part of the factor together, while it is in the cache. They are
/// staged one by one and then committed; the bits are the same however the rows are cut into runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    len: usize,
    /// The length of a row with its padding.
    stride: usize,
    rows: Aligned<f64>,
    copy: Aligned<f64>,
    tolerances: Aligned<f64>,
    weights: [Weight; RUN_ROWS],
    /// The targets' means before each row, and once it is committed, its predictions.
    pub predictions: Vec<f64>,
    fallbacks: Vec<f64>,
    /// Whether the last row has brought the count to a multiple of [`RUN_ROWS`], when pivots that
    /// have sunk to rounding are dropped.
    checks_rank: bool,
    /// Whether a feature has faded with the last row.
    has_faded: bool,
}

impl Run {
    /// Makes the run fit `sums`.
    #[inline]
    pub fn size_for(&mut self, sums: &Sums) {
        self.stride = sums.factor.width().next_multiple_of(LINE);
        if self.rows.len() < RUN_ROWS * self.stride {
            [self.rows, self.copy, self.tolerances] =
                [(); 3].map(|()| zeros(RUN_ROWS * self.stride));
            self.predictions.resize(RUN_ROWS * sums.targets(), 0.0);
            self.fallbacks.resize(RUN_ROWS * sums.targets(), 0.0);
        }
    }

    /// Where the next row goes.
    #[inline]
    pub fn slot(&mut self) -> &mut [f64] {
        &mut self.rows[self.len * self.stride..][..self.stride]
    }

    /// Two rows of scratch, while none is staged.
    pub(super) fn scratch(&mut self) -> [&mut [f64]; 2] {
        [&mut self.tolerances[..self.stride], &mut self.rows[..self.stride]]
    }

    /// The row that was staged last, centred, and a row of scratch.
    pub(super) fn last_and_scratch(&mut self) -> (&[f64], &mut [f64]) {
        (&self.rows[(self.len - 1) * self.stride..][..self.stride], &mut self.copy[..self.stride])
    }

    /// Checks a row of a batch, and copies it to the slot that is `ahead` of the next one. Returns
    /// its weight.
    #[inline(always)]
    pub fn read(
        &mut self,
        settings: &Settings,
        sums: &Sums,
        batch: &Batch<'_>,
        row: usize,
        ahead: usize,
    ) -> Result<f64> {
        let slot = &mut self.rows[(self.len + ahead) * self.stride..][..self.stride];
        read_row(settings.level, batch, row, [sums.columns(), sums.targets()], slot)
    }

    /// Adds the row in the slot to the moments and to the run. A weight of 0 only predicts it, and
    /// a negative one takes it out. Returns the weight of the centred row.
    #[inline]
    pub fn stage(&mut self, settings: &Settings, sums: &mut Sums, weight: f64) -> f64 {
        let (columns, targets, moments) = (sums.columns(), sums.targets(), &mut sums.moments);
        let means = moments.origin()[columns..].iter().zip(&moments.offset()[columns..]);
        for (mean, (origin, offset)) in
            self.predictions[self.len * targets..][..targets].iter_mut().zip(means)
        {
            *mean = origin + offset;
        }
        let decay = if weight > 0.0 { settings.forgetting } else { 1.0 };
        let at = self.len * self.stride..(self.len + 1) * self.stride;
        let (x, tolerances) = (&mut self.rows[at.clone()], &mut self.tolerances[at]);
        if decay < 1.0 {
            // With no branches, this loop is vectorised.
            let mut has_faded = false;
            for (recency, &x) in moments.recency_mut().iter_mut().zip(&x[..columns]) {
                let was_seen = *recency > 0.0;
                *recency = if x == 0.0 { *recency * decay } else { 1.0 };
                has_faded |= was_seen & (*recency < FADED);
            }
            self.has_faded = has_faded;
        }
        let centred = moments.add_row(settings, x, tolerances, weight, decay);
        self.weights[self.len] = Weight::new(centred, decay);
        self.len += 1;
        sums.added += u64::from(weight > 0.0);
        sums.removed += u64::from(weight < 0.0);
        self.checks_rank = weight > 0.0 && sums.added.is_multiple_of(RUN_ROWS as u64);
        centred
    }

    /// Whether the run must be committed before another row is staged.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.checks_rank || self.has_faded || self.len == RUN_ROWS
    }

    /// Rotates the staged rows in, leaves their predictions in the run, and returns their count.
    /// A `companion` is a factor that takes the same rows, and then gives the predictions.
    #[inline]
    pub fn commit(
        &mut self,
        settings: &Settings,
        sums: &mut Sums,
        mut companion: Option<&mut Factor>,
    ) -> usize {
        let (count, level) = (std::mem::take(&mut self.len), settings.level);
        let (numbers, slots) = (count * self.stride, count * sums.targets());
        let mut predictions = [&mut self.predictions[..slots], &mut self.fallbacks[..slots]];
        if let Some(factor) = &mut companion {
            self.copy[..numbers].copy_from_slice(&self.rows[..numbers]);
            let (weights, predictions) =
                (&mut { self.weights }[..count], std::mem::take(&mut predictions));
            factor.rotate(level, (&mut self.copy, &self.tolerances), weights, predictions);
        }
        let weights = &mut self.weights[..count];
        sums.factor.rotate(level, (&mut self.rows, &self.tolerances), weights, predictions);
        if std::mem::take(&mut self.checks_rank) {
            let tolerances = &self.tolerances[(count - 1) * self.stride..][..self.stride];
            for factor in companion.as_deref_mut().into_iter().chain([&mut sums.factor]) {
                factor.drop_negligible(level, tolerances, &mut self.rows);
            }
            if settings.forgets() {
                companion.into_iter().for_each(flush_factor);
                sums.flush_subnormals();
            }
        }
        if std::mem::take(&mut self.has_faded) {
            sums.forget_faded(settings);
        }
        count
    }
}
