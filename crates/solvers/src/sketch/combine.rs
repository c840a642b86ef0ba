//! Sketches made from other models: merged, rearranged, or taken over from the exact method.

use ksgd_kernels::{Level, blas};

use super::panel::{Panel, ranges, reciprocal, widest};
use super::state::{State, sum_over_panels};
use crate::centre::Centre;
use crate::error::check_mergeable;
use crate::{Element, Result};

impl<T: Element> State<T> {
    /// Goes on, from an empty state, where a fit with these means, slopes and sums of squares was.
    pub fn take_over(&mut self, centre: &Centre<f64>, slopes: &[f64], squares: &[f64]) {
        self.centre.totals = centre.totals.clone();
        if centre.totals.fit_intercept {
            for j in 0..centre.columns {
                self.centre.origin[j] = T::from_f64(centre.origin[j]);
                let rounding = centre.origin[j] - self.centre.origin[j].to_f64();
                self.centre.offset[j] = T::from_f64(centre.offset[j] + rounding);
            }
        }
        self.set_slopes(slopes);
        self.belief.count = centre.totals.effective_rows();
        for panel in &mut self.panels {
            for (j, &squares) in squares[panel.range()].iter().enumerate() {
                panel.columns[j].squares = squares;
                panel.running.peaks[j] = T::from_f64(squares / centre.totals.weight.max(T::TINY));
            }
        }
        self.finish_block(false);
    }

    /// A copy `columns` wide in which column `j` has become column `positions[j]`.
    pub fn rearranged(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        self.check_size(columns)?;
        let panels =
            ranges::<T>(columns).map(|range| Panel::new(range, self.shape(), &self.belief));
        let mut moved = Self {
            centre: Centre::new(columns, self.centre.totals.clone())?,
            panels: panels.collect::<Result<_>>()?,
            window: self.window.clone(),
            scratch: self.new_scratch(columns)?,
            ..*self
        };
        let step = widest::<T>();
        for (from, to) in positions.iter().map(|&to| to as usize).enumerate() {
            let source = &self.panels[from / step];
            moved.panels[to / step].copy_columns(to % step, source, from % step, 1);
            if self.centre.totals.fit_intercept {
                moved.centre.origin[to] = self.centre.origin[from];
                moved.centre.offset[to] = self.centre.offset[from];
            }
        }
        Ok(moved)
    }

    /// Adds the two precisions, and weighs each model's slopes by its own. The directions of both
    /// and the distance between their means are then compressed like any block.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.check_mergeable(other)?;
        if other.centre.totals.rows == 0 {
            return Ok(());
        }
        let mut other = Self { threads: self.threads, ..other.clone() };
        if self.centre.totals.rows == 0 {
            *self = other;
            return Ok(());
        }
        self.finish_and_settle();
        other.finish_and_settle();
        let (mut gap, mut target_gaps) = (vec![T::ZERO; self.columns()], vec![0.0; self.targets()]);
        self.centre.merge(&other.centre, &mut gap, &mut target_gaps);
        self.belief.count += other.belief.count;
        self.belief.pass = self.belief.pass.max(other.belief.pass);
        if self.columns() > self.memory {
            // Shards repeat each other in the directions that neither kept. More prior allows for it.
            self.belief.shards += other.belief.shards;
        }
        let (stored, targets) = (self.window.len() + other.window.len() + 1, self.targets());
        let weight = self.centre.totals.weight;
        let (wanted, workspaces) = (self.belief.wanted(weight), &mut self.scratch.workspaces);
        let sums = (0..stored, targets);
        sum_over_panels(self.threads, &mut self.panels, workspaces, sums, |panel, work| {
            let (theirs, gap) = (&other.panels[panel.start / widest::<T>()], &gap[panel.range()]);
            let own_slopes = panel.slopes.clone();
            panel.pool_diagonals(theirs, gap, weight, wanted);
            panel.stack_rows(theirs, gap, &own_slopes, work.level, &mut work.dots);
            panel.add_gram(work);
        });
        let misses = &mut workspaces[0].dots[(stored - 1) * (1 + targets) + 1..];
        misses.iter_mut().zip(target_gaps).for_each(|(miss, gap)| *miss -= gap);
        self.refill_window(stored);
        self.finish_block(false);
        Ok(())
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        let settings = |state: &Self| {
            let (belief, totals) = (state.belief, &state.centre.totals);
            (state.memory, belief.prior, belief.gamma, totals.fit_intercept, totals.forgetting)
        };
        let shapes = [self, other].map(|state| (state.columns(), state.targets()));
        check_mergeable(shapes, settings(self) == settings(other))
    }

    /// Leaves only directions on the stack, and the current slopes in the panels.
    fn finish_and_settle(&mut self) {
        self.finish_block(false);
        self.window.shares(self.scratch.level, &mut self.scratch.shares);
        for panel in &mut self.panels {
            panel.settle(&self.scratch.shares, &mut self.scratch.workspaces[0]);
        }
    }
}

impl<T: Element> Panel<T> {
    /// The diagonal part of a column's precision.
    fn diagonal(&self, column: usize) -> f64 {
        let metric = self.running.metric[column].to_f64();
        if metric > 0.0 { 1.0 / metric } else { 0.0 }
    }

    /// Merges the columns as if there were no stored rows.
    fn pool_diagonals(
        &mut self,
        other: &Self,
        gap: &[T],
        weight: f64,
        [fixed, per_peak]: [f64; 2],
    ) {
        for (j, theirs) in other.columns.iter().enumerate() {
            let (weights, gap) = ([self.diagonal(j), other.diagonal(j)], gap[j].to_f64().powi(2));
            let ours = &mut self.columns[j];
            let folded = (weights[0] - ours.prior + weights[1] - theirs.prior).max(0.0);
            let peak = self.running.peaks[j].to_f64().max(other.running.peaks[j].to_f64());
            let peak = peak.max(gap / weight);
            ours.squares += theirs.squares + gap;
            ours.prior = (fixed + per_peak * peak).max(ours.prior).max(theirs.prior);
            self.running.peaks[j] = T::from_f64(peak);
            self.running.metric[j] = reciprocal(folded + ours.prior);
            let metric = self.running.metric[j].to_f64();
            for at in (j..self.slopes.len()).step_by(self.stack.width) {
                let anchor = self.anchor.get(at).map_or(0.0, |anchor| anchor.to_f64());
                let moves = [self.slopes[at], other.slopes[at]].map(|b| b.to_f64() - anchor);
                let pooled = metric * weights[0] * moves[0] + metric * weights[1] * moves[1];
                self.slopes[at] = T::from_f64(anchor + pooled);
            }
        }
    }

    /// Stacks the directions of `other` and then `gap`. Adds to `dots` how far the pooled slopes
    /// move each row's prediction from that of its own model.
    fn stack_rows(&mut self, other: &Self, gap: &[T], own: &[T], level: Level, dots: &mut [f64]) {
        let (ours, width) = (self.stack.len, self.stack.width);
        for (i, row) in other.stack.rows().chain([gap]).enumerate() {
            self.stack.row_mut(ours + i)[..row.len()].copy_from_slice(row);
        }
        self.stack.len += other.stack.len + 1;
        let dots = dots.chunks_exact_mut(1 + self.slopes.len() / width);
        for ((i, row), dots) in self.stack.rows().enumerate().zip(dots) {
            for (target, dot) in dots[1..].iter_mut().enumerate() {
                let predict =
                    |slopes: &[T]| blas::dot(level, row, &slopes[target * width..][..width]);
                *dot += predict(&self.slopes).to_f64();
                if i + 1 < self.stack.len {
                    *dot -= predict(if i < ours { own } else { &other.slopes }).to_f64();
                }
            }
        }
    }
}
