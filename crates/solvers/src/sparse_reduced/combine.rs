//! Sparse models made from others: merged, rearranged, or taken over from the exact method.

use super::SparseReducedKsgd;
use super::diagonal::{Column, Diagonal};
use super::window::Link;
use crate::centre::Centre;
use crate::error::check_mergeable;
use crate::method::Build;
use crate::{Error, Options, Prior, Result, Solver};

impl SparseReducedKsgd {
    /// Goes on from an exact fit: its means, its slopes (target after target) and each column's
    /// sum of squares about its mean.
    pub(crate) fn take_over(
        options: &Options,
        centre: &Centre<f64>,
        slopes: &[f64],
        squares: &[f64],
    ) -> Result<Self> {
        let (columns, totals) = (centre.columns, &centre.totals);
        let mut model = Self::from_options(columns, totals.targets(), options)?;
        model.totals = totals.clone();
        for (target, [origin, _]) in totals.target_means.iter().enumerate() {
            let slopes = &slopes[target * columns..][..columns];
            let intercept = centre.intercept(target, slopes) - origin;
            for (column, &slope) in [intercept].iter().chain(slopes).enumerate() {
                *model.diagonal.slope_mut(column, target) = slope;
            }
        }
        let count = totals.effective_rows();
        model.belief.weight = totals.weight / count.max(1.0) * totals.rows as f64;
        model.diagonal.columns[0].folded = totals.weight;
        for (j, column) in model.diagonal.columns[1..].iter_mut().enumerate() {
            column.folded = squares[j] + totals.weight * centre.column_mean(j).powi(2);
            if model.belief.prior == Prior::Scaled && column.folded > 0.0 {
                // The least that the peak can be. Its rise will shrink a slope that few rows set.
                column.peak = column.folded / totals.weight;
            }
        }
        Ok(model)
    }

    /// A copy `columns` wide in which column `j` has become column `positions[j]`.
    pub(super) fn moved(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let targets = self.targets();
        let mut moved = Self {
            totals: self.totals.clone(),
            diagonal: Diagonal::new(targets),
            window: self.window.clone(),
            anchor: vec![0.0; if self.anchor.is_empty() { 0 } else { (columns + 1) * targets }],
            scratch: self.scratch.clone(),
            ..*self
        };
        moved.diagonal.strength = self.diagonal.strength;
        moved.diagonal.extend(columns + 1, self.blank_column())?;
        let place = |from: usize| from.checked_sub(1).map_or(0, |j| positions[j] as usize + 1);
        for (from, column) in self.diagonal.columns.iter().enumerate() {
            moved.diagonal.columns[place(from)] = Column { newest: Link::NONE, ..*column };
            for target in 0..targets {
                *moved.diagonal.slope_mut(place(from), target) = self.diagonal.slope(from, target);
                if let Some(&anchor) = self.anchor.get(from * targets + target) {
                    moved.anchor[place(from) * targets + target] = anchor;
                }
            }
        }
        for entry in moved.window.slots.iter_mut().flat_map(|slot| &mut slot.entries) {
            entry.column = place(entry.column as usize) as u32;
        }
        let linked = moved.window.relink(&mut moved.diagonal, targets);
        linked.map(|()| moved).ok_or_else(|| Error::Incompatible("columns coincide".into()))
    }

    /// Weighs each model's slope by its diagonal precision. The merged prior is √shards times a
    /// shard's: between counting it once, which suits shards that learn unrelated things, and
    /// once for each, which suits shards that learn the same.
    pub(super) fn pool(&mut self, other: &Self) -> Result<()> {
        self.check_mergeable(other)?;
        if other.totals.rows == 0 {
            return Ok(());
        }
        let mut other = Self { threads: self.threads, ..other.clone() };
        if self.totals.rows == 0 {
            *self = other;
            return Ok(());
        }
        self.fold_everything();
        other.fold_everything();
        let strengths = [self.diagonal.strength, other.diagonal.strength];
        self.pool_totals(&mut other);
        self.diagonal.strength = self.belief.strength(self.totals.rows);
        let targets = self.targets();
        for (j, theirs) in other.diagonal.columns.iter().enumerate() {
            let ours = &mut self.diagonal.columns[j];
            let precisions = [ours.precision(strengths[0]), theirs.precision(strengths[1])];
            if ours.folded + theirs.folded + ours.peak + theirs.peak == 0.0 {
                continue;
            }
            (ours.folded, ours.peak) = (ours.folded + theirs.folded, ours.peak.max(theirs.peak));
            let shares = precisions.map(|precision| precision * self.diagonal.metric(j));
            for target in 0..targets {
                let anchor = self.anchor.get(j * targets + target).copied().unwrap_or(0.0);
                let (ours, theirs) =
                    (self.diagonal.slope_mut(j, target), other.diagonal.slope(j, target));
                *ours = anchor + shares[0] * (*ours - anchor) + shares[1] * (theirs - anchor);
            }
        }
        Ok(())
    }

    /// Adds up the counts, and moves `other` to our targets' origins.
    fn pool_totals(&mut self, other: &mut Self) {
        let origins = self.totals.target_means.iter().zip(&other.totals.target_means);
        for (target, ([ours, _], [theirs, _])) in origins.enumerate() {
            *other.diagonal.slope_mut(0, target) += theirs - ours;
        }
        self.totals.rows += other.totals.rows;
        self.totals.weight += other.totals.weight;
        let (ours, theirs) = (&mut self.belief, other.belief);
        ours.pass = ours.pass.max(theirs.pass);
        ours.shards += theirs.shards;
        ours.activity += theirs.activity;
        ours.measured += theirs.measured;
        ours.weight += theirs.weight;
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        let settings = |model: &Self| {
            let (belief, totals, slots) = (model.belief, &model.totals, model.window.slots.len());
            (slots, model.eta, belief.prior, belief.gamma, totals.fit_intercept, totals.forgetting)
        };
        let shapes = [self, other].map(|model| (model.columns(), model.targets()));
        check_mergeable(shapes, settings(self) == settings(other))
    }

    /// Empties the window, and brings every column up to date with forgetting.
    fn fold_everything(&mut self) {
        (0..self.window.slots.len()).for_each(|_| self.evict_oldest());
        let (epoch, rate) = (self.epoch, self.epoch_rate());
        self.diagonal.columns.iter_mut().for_each(|column| column.age(epoch, rate));
    }
}
