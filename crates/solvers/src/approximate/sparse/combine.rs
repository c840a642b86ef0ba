//! Sparse models made from others: merged, remapped, or taken over from another method.

use std::collections::HashMap;

use ksgd_kernels::Real;

use super::SparseReducedKsgd;
use super::common::{Common, MOST_COMMON};
use super::diagonal::{Column, Diagonal};

use super::window::Link;
use crate::approximate::handover::Handover;
use crate::approximate::prior::{BasePrior, Pooling};
use crate::approximate::refined::WideSolver;
use crate::approximate::settings::Settings;
use crate::numeric::centre::Totals;
use crate::numeric::common_columns::RARE_SHARE;
use crate::{Error, LinearModel, Precision, Result, Rows, Solver};

impl WideSolver for SparseReducedKsgd {
    fn settings(&self) -> Settings {
        let Totals { fit_intercept, forgetting, .. } = self.totals;
        let BasePrior { kind: prior, gamma, alpha, .. } = self.prior.base;
        Settings {
            columns: self.columns(),
            targets: self.targets(),
            memory: self.window.slots.len() - 1,
            prior,
            gamma,
            alpha,
            eta: self.eta,
            fit_intercept,
            forgetting,
            precision: Precision::F64,
        }
    }

    fn is_warm(&self) -> bool {
        !self.warm_start.is_empty() || self.prior.base.pass > 1.0
    }

    fn prior_precisions(&self) -> Vec<f64> {
        let prior = self.prior.for_batch(self.totals.rows);
        let of = |column: &Column| {
            if column.scale > 0.0 { column.precision(1, 0.0, &prior) } else { 0.0 }
        };
        self.diagonal.columns[1..].iter().map(of).collect()
    }

    fn adopt(&mut self, model: &LinearModel) -> Result<()> {
        let mut at_centres = vec![0.0; self.targets()];
        model.predict_into(Rows::from(&self.centres()), &mut at_centres)?;
        self.empty_window();
        self.set_fit(&at_centres, &model.coefficients().slopes);
        self.wild_targets.may_start_again = false;
        Ok(())
    }

    fn take_over(&mut self, handover: &Handover) {
        let totals = &handover.centre.totals;
        (self.totals.rows, self.totals.weight) = (totals.rows, totals.weight);
        self.diagonal.columns[0].count = totals.weight;
        (0..self.columns()).for_each(|j| self.inherit(j, handover));
        let held: f64 = self.diagonal.columns[1..].iter().map(|column| column.count).sum();
        self.prior.take_over(
            totals.rows,
            handover.usual_weight(),
            held / totals.weight.max(f64::TINY),
        );
        self.diagonal.prior = self.prior.precision(totals.rows);
    }
}

impl SparseReducedKsgd {
    /// Gives a feature its count and scale.
    fn inherit(&mut self, feature: usize, handover: &Handover) {
        let (weight, column) = (self.totals.weight, &mut self.diagonal.columns[feature + 1]);
        let (mean, raw_squares) =
            (handover.centre.column_mean(feature), handover.raw_squares(feature));
        let least_held = handover.least_held(feature, mean);
        if !self.prior.base.is_scaled() || raw_squares == 0.0 {
            column.count = raw_squares;
        } else if least_held > RARE_SHARE * weight && self.commons.len() < MOST_COMMON {
            (column.count, column.scale) = (weight, handover.squares[feature] / weight);
            self.commons.push(Common::new(feature + 1, mean, least_held));
        } else {
            (column.count, column.scale) =
                (handover.held[feature], raw_squares / handover.held[feature]);
        }
    }

    /// A copy `columns` wide in which column `j` has become column `positions[j]`.
    pub(super) fn moved(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let (targets, forgetting) = (self.targets(), self.totals.forgetting);
        let place = |from: usize| from.checked_sub(1).map_or(0, |j| positions[j] as usize + 1);
        let mut moved = Self {
            totals: self.totals.clone(),
            diagonal: Diagonal::new(columns, targets, &self.prior, forgetting)?,
            window: self.window.clone(),
            commons: self.commons.clone(),
            outliers: self.outliers.moved(place),
            warm_start: vec![
                0.0;
                if self.warm_start.is_empty() { 0 } else { (columns + 1) * targets }
            ],
            scratch: self.scratch.clone(),
            wild_targets: self.wild_targets.clone(),
            ..*self
        };
        moved.diagonal.prior = self.diagonal.prior;
        for (from, &column) in self.diagonal.columns.iter().enumerate() {
            let count = self.diagonal.count(from);
            moved.diagonal.columns[place(from)] =
                Column { count, mark: 0, newest: Link::NONE, ..column };
            for target in 0..targets {
                *moved.diagonal.slope_mut(place(from), target) = self.diagonal.slope(from, target);
                if let Some(&warm_start) = self.warm_start.get(from * targets + target) {
                    moved.warm_start[place(from) * targets + target] = warm_start;
                }
            }
        }
        moved.commons.iter_mut().for_each(|common| common.column = place(common.column));
        for entry in moved.window.slots.iter_mut().flat_map(|slot| &mut slot.entries) {
            entry.column = place(entry.column as usize) as u32;
        }
        let linked = moved.window.relink(&mut moved.diagonal);
        linked.map(|()| moved).ok_or_else(|| Error::Incompatible("columns coincide".into()))
    }

    /// Weighs each model's slope by its diagonal precision.
    pub(super) fn pool(&mut self, other: &Self) -> Result<()> {
        self.settings().check_mergeable(other.settings())?;
        if other.totals.rows == 0 {
            return Ok(());
        }
        let mut other = Self { threads: self.threads, ..other.clone() };
        if self.totals.rows == 0 {
            *self = other;
            return Ok(());
        }
        self.wild_targets.may_start_again = false;
        self.fold_everything();
        other.fold_everything();
        self.share_centres(&mut other);
        other.measure_from(&self.warm_start);
        let priors = [self.diagonal.prior, other.diagonal.prior];
        self.pool_totals(&mut other);
        let (diagonal, weight) = (&mut self.diagonal, self.prior.pooling_weight());
        diagonal.prior = self.prior.precision(self.totals.rows);
        for (j, theirs) in other.diagonal.columns.iter().enumerate() {
            let ours = diagonal.columns[j];
            let count = ours.count + theirs.count;
            if count == 0.0 {
                continue;
            }
            let scale = ours.count / count * ours.scale + theirs.count / count * theirs.scale;
            diagonal.columns[j] = Column { count, scale, ..ours };
            let pooled = diagonal.columns[j].precision(j, weight * count, &diagonal.prior);
            // A column's own scale may be only a guess, if it comes from an exact fit.
            let precision = |column: &Column, prior| {
                weight * column.count * column.scale + diagonal.columns[j].precision(j, 0.0, prior)
            };
            let pooling =
                Pooling::new([precision(&ours, &priors[0]), precision(theirs, &priors[1])], pooled);
            for target in 0..diagonal.targets() {
                let slope = diagonal.slope_mut(j, target);
                *slope = pooling.mean([*slope, other.diagonal.slope(j, target)]);
            }
        }
        Ok(())
    }

    /// Centres in both models, and on the same value, the columns that are common in both.
    fn share_centres(&mut self, other: &mut Self) {
        let by_column = |model: &Self| -> HashMap<usize, Common> {
            model.commons.iter().map(|common| (common.column, *common)).collect()
        };
        let (ours, theirs) = (by_column(self), by_column(other));
        self.keep_commons(|common| theirs.contains_key(&common.column));
        other.keep_commons(|common| ours.contains_key(&common.column));
        let their_share = other.totals.weight / (self.totals.weight + other.totals.weight);
        for index in 0..self.commons.len() {
            let (ours, theirs) = (self.commons[index], theirs[&self.commons[index].column]);
            let centre = ours.centre + their_share * (theirs.centre - ours.centre);
            self.shift_centre(ours.column, centre - ours.centre);
            other.shift_centre(ours.column, centre - theirs.centre);
            self.commons[index] = Common::new(ours.column, centre, ours.present + theirs.present);
        }
    }

    /// Makes the diagonal's slopes distances from another model's `warm_start`, as merging needs.
    fn measure_from(&mut self, warm_start: &[f64]) {
        let targets = self.targets();
        let of = |warm_start: &[f64], index: usize| warm_start.get(index).copied().unwrap_or(0.0);
        for index in 0..warm_start
            .len()
            .max(self.warm_start.len())
            .min(self.diagonal.columns.len() * targets)
        {
            *self.diagonal.slope_mut(index / targets, index % targets) +=
                of(&self.warm_start, index) - of(warm_start, index);
        }
    }

    /// Adds up the counts, and moves `other` to our targets' origins.
    fn pool_totals(&mut self, other: &mut Self) {
        let origins = self.totals.target_means.iter().zip(&other.totals.target_means);
        for (target, ([ours, _], [theirs, _])) in origins.enumerate() {
            *other.diagonal.slope_mut(0, target) += theirs - ours;
        }
        self.totals.rows += other.totals.rows;
        self.totals.weight += other.totals.weight;
        self.prior.merge(&other.prior);
        self.outliers.merge(&other.outliers);
    }

    /// Empties the window, and brings every column up to date with forgetting.
    fn fold_everything(&mut self) {
        self.empty_window();
        if self.diagonal.forgetting.is_on() {
            (0..self.diagonal.columns.len()).for_each(|column| self.diagonal.age(column));
        }
    }
}
