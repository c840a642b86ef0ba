//! Sketches made from other models: merged, remapped, or taken over from another method.

use std::ops::Range;

use ksgd_kernels::{Real, sketch};

use super::matrix::PANEL_COLUMNS;
use super::panel::running::{LEAST, PEAKS, ROOTS};
use super::panel::{ColumnState, Panel, Workspace, reciprocal, root_of, totals};
use super::prior::PriorPrecision;
use super::renew::whitening_factor;
use super::state::{Scratch, State, checked_shape};
use super::tails::{Column, Tails};
use crate::approximate::handover::Handover;
use crate::approximate::prior::{BasePrior, Pooling};
use crate::numeric::centre::Centre;
use crate::{Element, LinearModel, Result, Rows};

impl<T: Element> State<T> {
    /// Goes on, from an empty state, with a diagonal and no slopes.
    pub fn take_over(&mut self, handover: &Handover) {
        let Handover { centre, squares, held } = handover;
        self.centre.clone_from(centre);
        self.prior.count = centre.totals.effective_rows();
        self.matrices.totals.set_row(totals::SQUARES, |j| squares[j]);
        // The root mean square of the non-zeros stands for the peak.
        self.matrices.running.set_row(PEAKS, |j| (squares[j] / held[j].max(f64::TINY)).sqrt());
        self.finish_block();
    }

    pub fn handover(&self) -> Result<Handover> {
        let mut state = self.clone();
        state.finish_block();
        let (squares, peaks) =
            (state.matrices.totals.to_vec(totals::SQUARES), state.matrices.running.to_vec(PEAKS));
        Handover::of_dense(&self.centre, squares, |j, of| {
            of.squares[j] / peaks[j].powi(2).max(f64::TINY)
        })
    }

    pub fn prior_precisions(&self) -> Vec<f64> {
        let per_shard = self.prior.base.shards.sqrt().recip();
        self.priors().into_iter().map(|prior| per_shard * prior).collect()
    }

    /// Each column's prior precision. One that first varied in this block has it in its root.
    pub fn priors(&self) -> Vec<f64> {
        let pairs = self
            .matrices
            .totals
            .to_vec(totals::PRIOR)
            .into_iter()
            .zip(self.matrices.running.to_vec(ROOTS));
        pairs
            .map(|(prior, root)| if prior > 0.0 { prior } else { reciprocal(root * root) })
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

    /// A copy `columns` wide, with its rows in `U`, in which column `j` has become column `position(j)`.
    pub fn remapped<U: Element>(
        &self,
        columns: usize,
        position: &dyn Fn(usize) -> usize,
    ) -> Result<State<U>> {
        let Self { memory, threads, prior, rank, room, block_forgetting, varied, .. } = *self;
        let shape = checked_shape::<U>(columns, memory, &self.centre.totals)?;
        let mut centre = Centre::new(columns, self.centre.totals.clone())?;
        if centre.totals.fit_intercept {
            for from in 0..self.columns() {
                centre.origin[position(from)] = self.centre.origin[from];
                centre.offset[position(from)] = self.centre.offset[from];
            }
        }
        Ok(State {
            memory,
            threads,
            prior,
            centre,
            matrices: self.matrices.moved(shape, &prior, position)?,
            window: self.window.held_in::<U>(),
            rank,
            room,
            block_forgetting,
            varied,
            wild_targets: self.wild_targets.clone(),
            scratch: Scratch::new(self.scratch.level, shape, memory)?,
        })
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
        let (mut gap, mut target_gaps) = (vec![0.0; self.columns()], vec![0.0; self.targets()]);
        self.centre.merge(&other.centre, &mut gap, &mut target_gaps);
        let precision = self.merge_prior(&other);
        let (ours, weight) = (self.window.len(), self.centre.totals.weight);
        let stored = ours + other.window.len() + 1;
        self.matrices.stack.deepen(stored);
        self.scratch.sweeper.sum(self.threads, &mut self.matrices, 0..stored, |panel, work| {
            let gap = &gap[panel.columns.clone()];
            let (level, p) = (work.level, panel.columns.len());
            let their_roots = other.matrices.running.part(ROOTS, &panel.columns);
            let mut our_roots = [0.0; PANEL_COLUMNS];
            our_roots[..p].copy_from_slice(panel.running.row(ROOTS));
            let (our_rows, their_rows) = (0..ours, ours..stored - 1);
            for (from, to) in their_rows.clone().enumerate() {
                let padded =
                    other.matrices.stack.panel(panel.columns.start).row(from, panel.width());
                panel.stack.padded_row_mut(to).copy_from_slice(padded);
            }
            // The dots become how far the pooled slopes move each model's predictions.
            for target in 0..work.targets {
                let theirs = other.matrices.slopes.part(target, &panel.columns);
                panel.add_predictions(
                    our_rows.clone(),
                    [panel.slopes.row(target), &our_roots],
                    target,
                    -1.0,
                    work,
                );
                panel.add_predictions(
                    their_rows.clone(),
                    [theirs, their_roots],
                    target,
                    -1.0,
                    work,
                );
            }
            panel.pool_diagonals(&other.matrices, gap, weight, precision, work.targets);
            panel.whiten_anew(our_rows, &our_roots, work);
            panel.whiten_anew(their_rows, their_roots, work);
            sketch::whiten(
                level,
                gap,
                panel.running.row(ROOTS),
                panel.stack.padded_row_mut(stored - 1),
            );
            for target in 0..work.targets {
                let pooled = [panel.slopes.row(target), panel.running.row(ROOTS)];
                panel.add_predictions(0..stored, pooled, target, 1.0, work);
            }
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
    /// Adds `sign` times what the `slopes` predict for the stored `rows`, which are whitened by
    /// `roots`, to their dots for this target.
    fn add_predictions(
        &self,
        rows: Range<usize>,
        [slopes, roots]: [&[f64]; 2],
        target: usize,
        sign: f64,
        work: &mut Workspace<T>,
    ) {
        let vector = &mut work.vectors[..slopes.len()];
        for ((out, slope), &root) in vector.iter_mut().zip(slopes).zip(roots) {
            *out = sign * slope * reciprocal(root);
        }
        self.add_dots(work.level, rows, vector, &mut work.dots[1 + target..], 1 + work.targets);
    }

    /// Brings stored `rows` from their `old_roots` to the panel's.
    fn whiten_anew(&mut self, rows: Range<usize>, old_roots: &[f64], work: &mut Workspace<T>) {
        let factors = &mut work.strips[..self.columns.len()];
        for ((factor, root), &old) in factors.iter_mut().zip(self.running.row(ROOTS)).zip(old_roots)
        {
            *factor = whitening_factor(root * reciprocal(old));
        }
        self.scale_columns(work.level, rows, factors);
    }

    /// Merges the columns as if there were no stored rows.
    fn pool_diagonals(
        &mut self,
        other: &ColumnState<T>,
        gap: &[f64],
        weight: f64,
        precision: PriorPrecision,
        targets: usize,
    ) {
        let [their_roots, their_peaks, their_least] =
            [ROOTS, PEAKS, LEAST].map(|row| other.running.part(row, &self.columns));
        let [their_squares, their_priors] =
            [totals::SQUARES, totals::PRIOR].map(|row| other.totals.part(row, &self.columns));
        let ([roots, _, peaks, least], [squares, priors]) =
            (self.running.rows_mut(), self.totals.rows_mut());
        for (j, gap) in gap.iter().map(|gap| gap * gap).enumerate() {
            let diagonals = [roots[j], their_roots[j]].map(|root| reciprocal(root * root));
            let folded = (diagonals[0] - priors[j] + diagonals[1] - their_priors[j]).max(0.0);
            peaks[j] = peaks[j].max(their_peaks[j]).max((gap / weight).sqrt());
            least[j] = least[j].min(their_least[j]);
            squares[j] += their_squares[j] + gap;
            let before = priors[j].max(their_priors[j]);
            let column = Column { squares: squares[j], peak: peaks[j], least: least[j] };
            priors[j] = precision.renew(column, before).max(before);
            let pooled = if priors[j] > 0.0 { folded + priors[j] } else { 0.0 };
            roots[j] = root_of(pooled);
            let pooling = Pooling::new(diagonals, pooled);
            for target in 0..targets {
                let warm_start =
                    if self.is_warm { self.slopes.row(targets + target)[j] } else { 0.0 };
                let theirs = other.slopes.part(target, &self.columns)[j];
                let ours = &mut self.slopes.row_mut(target)[j];
                *ours = warm_start + pooling.mean([*ours - warm_start, theirs - warm_start]);
            }
        }
    }
}
