//! Following the elastic net of one target to smaller and smaller penalties.
//!
//! Each training set is solved on the columns that the strong rule of Tibshirani and others does not
//! rule out. One product with all the columns, shared by the training sets, then checks the rest.

use faer::Mat;

use super::active_set::{ActiveSet, Strengths};
use super::problem::{Problem, Training};
use super::scatter::Combination;

/// A penalty under which only the exempt columns have a slope.
const PROHIBITIVE: f64 = 1e200;
/// A ridge penalty never zeroes a slope, so its path starts where this `l1_ratio` would.
const LEAST_RATIO: f64 = 1e-3;
/// On the way to a given penalty, each step multiplies it by this, down to this share of the largest.
const STRIDE: f64 = 0.7;
const LAST_STRIDE: f64 = 1e-7;
/// A working set grows at once by no more than its size plus this.
const MOST_ADDED: usize = 32;

struct Fit {
    training: Training,
    solver: ActiveSet,
    /// The columns that vary and are outside the working set.
    outside: Vec<usize>,
}

pub(super) struct Walk<'a> {
    problem: &'a Problem,
    /// The target's column.
    target: usize,
    fits: Vec<Fit>,
    alpha: f64,
    /// `X'(y − X b)` of each fit.
    gradients: Mat<f64>,
}

impl<'a> Walk<'a> {
    /// Starts with a fit for each fold that is held out, or for `None`, one of all the rows.
    pub fn new(
        problem: &'a Problem,
        target: usize,
        held_out: impl Iterator<Item = Option<usize>>,
    ) -> Self {
        let Problem { level, folds, scales, rounding_levels, .. } = problem;
        let target = scales.len() + target;
        let fits = held_out.map(|held_out| {
            let training = Training::new(*level, folds, held_out);
            let outside = (0..scales.len()).filter(|&j| training.squares[j] > rounding_levels[j]);
            let solver = ActiveSet::new(*level, training.squares[target].sqrt());
            Fit { solver, outside: outside.collect(), training }
        });
        let fits: Vec<Fit> = fits.collect();
        let gradients = Mat::zeros(folds[0].means.len(), fits.len());
        let mut walk = Self { problem, target, alpha: PROHIBITIVE, gradients, fits };
        walk.update_gradients(&vec![true; walk.fits.len()]);
        walk.step_to(PROHIBITIVE);
        walk.alpha = walk.largest_alpha();
        walk
    }

    /// The penalty that it has come to; at first, the least that leaves no penalised slope.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    fn largest_alpha(&self) -> f64 {
        let Problem { scales, l1_ratio, .. } = self.problem;
        let entry = |(fit, gradient): (&Fit, faer::ColRef<'_, f64>)| {
            let penalised = fit.outside.iter().filter(|&&j| scales[j] > 0.0);
            let largest = penalised.map(|&j| gradient[j].abs() / scales[j]).fold(0.0, f64::max);
            largest / fit.training.weight / l1_ratio.max(LEAST_RATIO)
        };
        self.fits.iter().zip(self.gradients.col_iter()).map(entry).fold(0.0, f64::max)
    }

    /// Goes to any penalty, in steps that each change few columns.
    pub fn go_to(&mut self, alpha: f64) {
        let last = (alpha / STRIDE).max(LAST_STRIDE * self.alpha);
        while self.problem.l1_ratio > 0.0 && self.alpha > last {
            self.step_to(STRIDE * self.alpha);
        }
        self.step_to(alpha);
    }

    fn step_to(&mut self, alpha: f64) {
        let mut screen = (2.0 * alpha - self.alpha).clamp(0.9 * alpha, alpha);
        let mut must_solve = true;
        loop {
            let mut moved = vec![false; self.fits.len()];
            for (index, moved) in moved.iter_mut().enumerate() {
                *moved = self.widen_working_set(index, screen) || must_solve;
                if *moved {
                    let (fit, ratio) = (&mut self.fits[index], self.problem.l1_ratio);
                    let total = alpha * fit.training.weight;
                    fit.solver.solve(Strengths { l1: total * ratio, l2: total * (1.0 - ratio) });
                }
            }
            if !moved.contains(&true) {
                break;
            }
            self.update_gradients(&moved);
            (screen, must_solve) = (alpha, false);
        }
        self.alpha = alpha;
    }

    /// Adds the columns that would break the optimality conditions at `alpha`, if there are any.
    fn widen_working_set(&mut self, index: usize, alpha: f64) -> bool {
        let Problem { folds, scales, l1_ratio, .. } = self.problem;
        let Fit { training, solver, outside } = &mut self.fits[index];
        let (gradient, rounding) = (self.gradients.col_as_slice(index), solver.rounding());
        let l1 = alpha * training.weight * l1_ratio;
        let violation =
            |j: usize| (gradient[j].abs() - l1 * scales[j]) / training.squares[j].sqrt();
        let is_new = |&j: &usize| gradient[j].abs() > l1 * scales[j] && violation(j) > rounding;
        let mut new: Vec<usize> = outside.iter().copied().filter(is_new).collect();
        if new.is_empty() {
            return false;
        }
        let mut columns: Vec<usize> = solver.columns().collect();
        new.sort_by(|&i, &j| violation(j).total_cmp(&violation(i)));
        new.truncate(columns.len() + MOST_ADDED);
        new.sort_unstable();
        let mut added = new.iter().peekable();
        outside.retain(|j| added.next_if_eq(&j).is_none());
        columns.extend(new.iter().chain([&self.target]));
        solver.extend(&new, scales, training.block(folds, &columns, &new).as_ref());
        true
    }

    fn update_gradients(&mut self, moved: &[bool]) {
        let (level, count) = (self.problem.level, self.fits.len());
        let residuals: Vec<Combination> = (0..count).map(|index| self.residual(index)).collect();
        let those = |counts: &dyn Fn(usize) -> bool| -> Vec<_> {
            (0..count)
                .map(|index| (moved[index] && counts(index)).then(|| &residuals[index]))
                .collect()
        };
        for index in (0..count).filter(|&index| moved[index]) {
            let gradient = self.gradients.col_as_slice_mut(index);
            self.fits[index].training.write_gap_products(level, &residuals[index], gradient);
        }
        for (number, fold) in self.problem.folds.iter().enumerate() {
            let trained = those(&|index| self.fits[index].training.held_out != Some(number));
            fold.scatter.add_products(level, &trained, &mut self.gradients);
        }
    }

    fn residual(&self, index: usize) -> Combination {
        let features = self.fits[index].solver.slopes().map(|(j, slope)| (j, -slope));
        features.chain([(self.target, 1.0)]).collect()
    }

    /// The weight of each held-out fold, and the mean squared error on it.
    pub fn held_out_errors(&self) -> Vec<(f64, f64)> {
        let errors = self.fits.iter().enumerate().filter_map(|(index, Fit { training, .. })| {
            let fold = &self.problem.folds[training.held_out?];
            Some((fold.weight, training.error_on(self.problem.level, fold, &self.residual(index))))
        });
        errors.collect()
    }

    /// The slopes of the first fit.
    pub fn slopes(&self) -> Vec<f64> {
        let mut slopes = vec![0.0; self.problem.scales.len()];
        self.fits[0].solver.slopes().for_each(|(j, slope)| slopes[j] = slope);
        slopes
    }

    /// The residual sum of squares of the first fit.
    pub fn residual_squares(&self) -> f64 {
        self.fits[0].training.squares_of(self.problem.level, &self.problem.folds, &self.residual(0))
    }
}
