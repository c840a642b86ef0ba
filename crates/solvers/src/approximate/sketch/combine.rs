//! Sketches made from other models: merged, remapped, or taken over from another method.

use ksgd_kernels::blas;

use super::panel::running::{COVARIANCE, LEAST, PEAKS};
use super::panel::{ColumnState, Panel, Workspace, reciprocal, totals};
use super::prior::PriorPrecision;
use super::state::{Scratch, State};
use super::tails::{Column, Tails};
use crate::approximate::handover::Handover;
use crate::approximate::prior::{BasePrior, Pooling};
use crate::numeric::centre::Centre;
use crate::{Element, LinearModel, Result, Rows};

impl<T: Element> State<T> {
    /// Goes on, from an empty state, with a diagonal and no slopes.
    pub fn take_over(&mut self, handover: &Handover) {
        let Handover { centre, squares, held } = handover;
        self.centre.totals = centre.totals.clone();
        if centre.totals.fit_intercept {
            for j in 0..centre.columns {
                self.centre.origin[j] = T::from_f64(centre.origin[j]);
                let rounding = centre.origin[j] - self.centre.origin[j].to_f64();
                self.centre.offset[j] = T::from_f64(centre.offset[j] + rounding);
            }
        }
        self.prior.count = centre.totals.effective_rows();
        self.matrices.totals.set_row(totals::SQUARES, |j| squares[j]);
        // The root mean square of the non-zeros stands for the peak.
        self.matrices
            .running
            .set_row(PEAKS, |j| T::from_f64((squares[j] / held[j].max(T::TINY)).sqrt()));
        self.finish_block();
    }

    pub fn handover(&self) -> Result<Handover> {
        let mut state = self.clone();
        state.finish_block();
        let (squares, peaks) =
            (state.matrices.totals.to_vec(totals::SQUARES), state.matrices.running.to_vec(PEAKS));
        Handover::of_dense(&self.centre, squares, |j, of| {
            of.squares[j] / peaks[j].powi(2).max(T::TINY)
        })
    }

    pub fn prior_precisions(&self) -> Vec<f64> {
        let per_shard = self.prior.base.shards.sqrt().recip();
        self.priors().into_iter().map(|prior| per_shard * prior).collect()
    }

    /// Each column's prior precision. One that first varied in this block has it in its covariance.
    pub fn priors(&self) -> Vec<f64> {
        let pairs = self
            .matrices
            .totals
            .to_vec(totals::PRIOR)
            .into_iter()
            .zip(self.matrices.running.to_vec(COVARIANCE));
        pairs
            .map(|(prior, covariance)| if prior > 0.0 { prior } else { reciprocal(covariance) })
            .collect()
    }

    pub fn adopt(&mut self, model: &LinearModel) -> Result<()> {
        let means: Vec<f64> = (0..self.columns()).map(|j| self.centre.column_mean(j)).collect();
        let mut at_means = vec![0.0; self.targets()];
        model.predict_into(Rows::from(&means), &mut at_means)?;
        self.centre
            .totals
            .target_means
            .iter_mut()
            .zip(at_means)
            .for_each(|(mean, y)| *mean = [y, 0.0]);
        self.set_slopes(0, &model.coefficients().slopes);
        self.window.clear_residuals();
        self.scratch.view.expire();
        self.wild_targets.may_start_again = false;
        Ok(())
    }

    /// A copy `columns` wide in which column `j` has become column `positions[j]`.
    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let shape = self.shape_for(columns)?;
        let mut moved = Self {
            centre: Centre::new(columns, self.centre.totals.clone())?,
            matrices: self.matrices.moved(shape, &self.prior, |j| positions[j] as usize)?,
            window: self.window.clone(),
            wild_targets: self.wild_targets.clone(),
            scratch: Scratch::new(self.scratch.level, shape, self.memory)?,
            ..*self
        };
        if self.centre.totals.fit_intercept {
            for (from, to) in positions.iter().map(|&to| to as usize).enumerate() {
                moved.centre.origin[to] = self.centre.origin[from];
                moved.centre.offset[to] = self.centre.offset[from];
            }
        }
        Ok(moved)
    }

    /// Adds the two precisions, and weighs each model's slopes by its own. The directions of both
    /// and the distance between their means are then compressed like any block.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.settings().check_mergeable(other.settings())?;
        if other.centre.totals.rows == 0 {
            return Ok(());
        }
        let mut other = Self { threads: self.threads, ..other.clone() };
        if self.centre.totals.rows == 0 {
            *self = other;
            return Ok(());
        }
        self.wild_targets.may_start_again = false;
        self.finish_and_apply();
        other.finish_and_apply();
        let (mut gap, mut target_gaps) = (vec![T::ZERO; self.columns()], vec![0.0; self.targets()]);
        self.centre.merge(&other.centre, &mut gap, &mut target_gaps);
        let precision = self.merge_prior(&other);
        let (ours, weight) = (self.window.len(), self.centre.totals.weight);
        let stored = ours + other.window.len() + 1;
        self.matrices.stack.deepen(stored);
        self.scratch.sweeper.sum(self.threads, &mut self.matrices, 0..stored, |panel, work| {
            let gap = &gap[panel.columns.clone()];
            panel.stack_rows(ours, &other.matrices, gap, work);
            panel.pool_diagonals(&other.matrices, gap, weight, precision, work.targets);
            panel.add_predictions(stored, work);
            panel.trial.values.copy_from_slice(panel.running.values);
            panel.add_products(0..stored, work);
        });
        let errors = &mut self.scratch.sweeper.sums().dots_of(stored - 1)[1..];
        errors.iter_mut().zip(target_gaps).for_each(|(error, gap)| *error -= gap);
        self.refill_window(stored);
        self.finish_block();
        Ok(())
    }

    /// Leaves only directions on the stack, and the current slopes in the panels.
    fn finish_and_apply(&mut self) {
        self.finish_block();
        let shares = self.window.shares(&mut self.scratch.shares);
        self.scratch
            .sweeper
            .each(&mut self.matrices, |panel, work| panel.apply_steps(shares, work));
    }

    fn merge_prior(&mut self, other: &Self) -> PriorPrecision {
        let (ours, theirs) = (&mut self.prior, &other.prior);
        ours.count += theirs.count;
        ours.strongest = ours.strongest.max(theirs.strongest);
        // Shards repeat each other only in the directions that neither kept.
        let shards = if self.centre.columns > self.memory { theirs.base.shards } else { 0.0 };
        ours.base.merge(&BasePrior { shards, ..theirs.base });
        let totals = &self.centre.totals;
        ours.precision(totals.weight, Tails::new(totals.rows, ours.mean_weight(totals.weight)))
    }
}

impl<T: Element> Panel<'_, T> {
    /// Stacks the directions of `other` and then `gap` under `ours` rows. Takes from the dots of
    /// each direction what its own model predicts for it.
    fn stack_rows(
        &mut self,
        ours: usize,
        other: &ColumnState<T>,
        gap: &[T],
        work: &mut Workspace<T>,
    ) {
        let (level, width, stride) = (work.level, self.width(), self.stack.stride());
        let theirs = (0..other.stack.rows).map(|row| other.stack.part(row, &self.columns));
        for (row, values) in (ours..).zip(theirs.chain([gap])) {
            let (to, padding) = self.stack.values[row * stride..][..width].split_at_mut(gap.len());
            to.copy_from_slice(values);
            padding.fill(T::ZERO);
        }
        for row in 0..ours + other.stack.rows {
            for (target, dot) in work.dots_of(row)[1..].iter_mut().enumerate() {
                let theirs = other.slopes.part(target, &self.columns);
                let slopes = if row < ours { self.slopes.row(target) } else { theirs };
                *dot -= blas::dot(level, self.stack.row(row), slopes).to_f64();
            }
        }
    }

    /// Adds to the dots of the `stored` rows what the settled slopes predict for them.
    fn add_predictions(&self, stored: usize, work: &mut Workspace<T>) {
        let level = work.level;
        for row in 0..stored {
            for (target, dot) in work.dots_of(row)[1..].iter_mut().enumerate() {
                *dot += blas::dot(level, self.stack.row(row), self.slopes.row(target)).to_f64();
            }
        }
    }

    /// Merges the columns as if there were no stored rows.
    fn pool_diagonals(
        &mut self,
        other: &ColumnState<T>,
        gap: &[T],
        weight: f64,
        precision: PriorPrecision,
        targets: usize,
    ) {
        let [their_covariance, their_peaks, their_least] =
            [COVARIANCE, PEAKS, LEAST].map(|row| other.running.part(row, &self.columns));
        let [their_squares, their_priors] =
            [totals::SQUARES, totals::PRIOR].map(|row| other.totals.part(row, &self.columns));
        let ([covariance, _, peaks, least], [squares, priors]) =
            (self.running.rows_mut(), self.totals.rows_mut());
        for (j, gap) in gap.iter().map(|gap| gap.to_f64().powi(2)).enumerate() {
            let diagonals =
                [covariance[j], their_covariance[j]].map(|c| reciprocal::<f64>(c.to_f64()));
            let folded = (diagonals[0] - priors[j] + diagonals[1] - their_priors[j]).max(0.0);
            let peak = peaks[j].to_f64().max(their_peaks[j].to_f64()).max((gap / weight).sqrt());
            peaks[j] = T::from_f64(peak);
            least[j] = T::from_f64(least[j].to_f64().min(their_least[j].to_f64()));
            squares[j] += their_squares[j] + gap;
            let before = priors[j].max(their_priors[j]);
            let renewed =
                precision.renew(Column::new(squares[j], peaks[j], least[j]), before, T::TINY);
            priors[j] = renewed.max(before);
            covariance[j] = reciprocal(if priors[j] > 0.0 { folded + priors[j] } else { 0.0 });
            let pooling = Pooling::new(diagonals, reciprocal(covariance[j].to_f64()));
            for target in 0..targets {
                let warm_start =
                    if self.is_warm { self.slopes.row(targets + target)[j] } else { T::ZERO };
                let theirs = other.slopes.part(target, &self.columns)[j];
                let ours = &mut self.slopes.row_mut(target)[j];
                let moves = [*ours, theirs].map(|slope| slope.to_f64() - warm_start.to_f64());
                *ours = T::from_f64(warm_start.to_f64() + pooling.mean(moves));
            }
        }
    }
}
