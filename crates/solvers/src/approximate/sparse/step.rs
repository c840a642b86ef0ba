//! The small system of one step, solved as the dense method solves it.

use ksgd_kernels::Level;
use ksgd_kernels::reduced::{self, system};

use super::diagonal::Diagonal;
use super::window::{Link, Window};
use crate::approximate::reduced::{WideStep, factor};

/// The noise of an empty slot, or of a row that has been forgotten.
const LARGEST_NOISE: f64 = 1e300;

/// Scratch, by the rows' age with the newest last.
#[derive(Clone, Debug, Default)]
pub(super) struct Step {
    slots: Vec<usize>,
    gram: Vec<f64>,
    noise: Vec<f64>,
    solution: Vec<f64>,
    wide: WideStep,
    /// The stored rows, the covariance and a step, over just the columns that those rows hold.
    compact: Vec<f64>,
}

impl Step {
    pub fn new(rows: usize) -> Self {
        Self {
            slots: vec![0; rows],
            gram: vec![0.0; system::length(rows)],
            noise: vec![0.0; rows],
            solution: vec![0.0; rows],
            wide: WideStep::new(rows),
            compact: Vec::new(),
        }
    }

    /// Adds `C U' (noise + G)⁻¹ e push` to each target's true slopes, where `e` picks the newest row.
    pub fn take(
        &mut self,
        level: Level,
        window: &mut Window,
        diagonal: &mut Diagonal,
        pushes: impl Iterator<Item = f64>,
    ) {
        let n = window.slots.len();
        for (slot, age) in self.slots.iter_mut().zip(window.next + 1..) {
            *slot = if age < n { age } else { age - n };
        }
        for (i, &slot) in self.slots.iter().enumerate() {
            self.noise[i] = (1.0 / window.slots[slot].weight).min(LARGEST_NOISE);
            let row = self.gram[i * system::stride(n)..].iter_mut().zip(&self.slots);
            row.for_each(|(entry, other)| *entry = window.gram[slot * n + other]);
        }
        if !factor(level, &mut self.gram, &self.noise, &mut self.solution, 0.0_f64) {
            return self.take_wide(window, diagonal, pushes);
        }
        for (push, shares) in pushes.zip(window.shares.chunks_exact_mut(n)) {
            self.solution.fill(0.0);
            self.solution[n - 1] = push;
            system::solve(&self.gram, &mut self.solution);
            self.solution.iter().zip(&self.slots).for_each(|(x, &slot)| shares[slot] += x);
        }
    }

    /// The same in double-double arithmetic, for large rows that depend on each other.
    #[cold]
    fn take_wide(
        &mut self,
        window: &mut Window,
        diagonal: &mut Diagonal,
        pushes: impl Iterator<Item = f64>,
    ) {
        window.apply_steps(diagonal);
        // Each column has one oldest entry.
        let entries = window.slots.iter().flat_map(|slot| &slot.entries);
        let held =
            entries.filter(|entry| entry.older == Link::NONE).map(|entry| entry.column as usize);
        let (n, width) = (window.slots.len(), held.clone().count());
        self.compact.clear();
        self.compact.resize((n + 2) * width, 0.0);
        let (rows, rest) = self.compact.split_at_mut(n * width);
        let (covariance, step) = rest.split_at_mut(width);
        for (k, column) in held.clone().enumerate() {
            covariance[k] = diagonal.covariance(column);
            window
                .chain(diagonal.columns[column].newest)
                .for_each(|(slot, x)| rows[slot * width + k] = x);
        }
        let rows = reduced::Window::new(rows, n, width, window.next);
        self.wide.factor(rows, covariance, &self.noise);
        for (target, push) in pushes.enumerate() {
            self.solution.fill(0.0);
            self.solution[n - 1] = push;
            self.wide.step(rows, covariance, &self.solution, step);
            for (column, step) in held.clone().zip(step.iter_mut()) {
                *diagonal.slope_mut(column, target) += std::mem::take(step);
            }
        }
    }
}
