//! Turning a gradient into a step: a Hessian or its diagonal, corrected by L-BFGS.
//!
//! Vectors hold the intercept and then the slopes, and gradients are of the penalised log
//! likelihood, so that a step goes along them.

use std::cell::LazyCell;
use std::collections::VecDeque;

use ksgd_kernels::{Level, blas};

use super::low_rank::LowRank;
use crate::glm::moments::Moments;
use crate::glm::ridge::Ridge;
use crate::glm::working::{Quadratic, WorkingSums, means};

/// How many steps L-BFGS remembers.
pub(super) const MEMORY: usize = 10;
/// A sample may miss a rare column, so it counts as having at least this share of its spread.
const LEAST_SPREAD: f64 = 0.05;

/// An estimate of the Hessian, ready to solve with.
#[derive(Clone, Debug)]
pub(super) struct Hessian {
    /// The sum of the working weights.
    curvature: f64,
    slopes: Slopes,
}

#[derive(Clone, Debug)]
enum Slopes {
    /// Reciprocals.
    Diagonal(Vec<f64>),
    /// About the working means, which lie `shift` from the origin.
    Dense { inverse: Inverse, shift: Vec<f64> },
}

#[derive(Clone, Debug)]
enum Inverse {
    Whole(Ridge),
    LowRank(LowRank),
}

impl Hessian {
    /// What it would be if the columns were uncorrelated, with each other and with the weights.
    pub fn diagonal(moments: &Moments, precisions: &[f64], curvature: f64) -> Self {
        let reciprocal = |(j, precision): (usize, &f64)| match curvature * moments.variance(j) {
            spread if spread > 0.0 => 1.0 / (spread + precision),
            _ => 0.0,
        };
        let slopes = Slopes::Diagonal(precisions.iter().enumerate().map(reciprocal).collect());
        Self { curvature, slopes }
    }

    /// From all the rows, or from a sample if they have more `curvature` than `quadratic` has.
    pub fn dense(
        quadratic: &Quadratic,
        moments: &Moments,
        precisions: &[f64],
        curvature: f64,
    ) -> Self {
        let (gram, scale) = (quadratic.gram(), curvature / quadratic.weight.max(f64::MIN_POSITIVE));
        let least = if scale > 1.01 { LEAST_SPREAD * curvature } else { 0.0 };
        let ridge = Ridge::new(gram, scale, |j| {
            let missed = (least * moments.variance(j) - scale * gram[(j, j)]).max(0.0);
            (moments.scale(j) > 0.0).then_some(precisions[j] + missed)
        });
        Self::about(&quadratic.means, moments, Inverse::Whole(ridge), curvature)
    }

    fn about(means: &[f64], moments: &Moments, inverse: Inverse, curvature: f64) -> Self {
        let shift = (0..moments.columns()).map(|j| means[j] - moments.centre(j)).collect();
        Self { curvature, slopes: Slopes::Dense { inverse, shift } }
    }

    /// That of these working rows, at any precisions. It costs less where they are few.
    pub fn of_rows<'a>(working: &'a WorkingSums, moments: &'a Moments) -> impl Fn(&[f64]) -> Self {
        let (sums, quadratic) = (working.sums(), LazyCell::new(|| working.quadratic()));
        move |precisions| {
            let curvature = sums.moments.weight;
            let free = |j: usize| (moments.scale(j) > 0.0).then_some(precisions[j]);
            match LowRank::new(&sums.factor, free).map(Inverse::LowRank) {
                Some(inverse) => Self::about(&means(&sums), moments, inverse, curvature),
                None => Self::dense(&quadratic, moments, precisions, curvature),
            }
        }
    }

    pub fn curvature(&self) -> f64 {
        self.curvature
    }

    pub fn solve(&self, level: Level, gradient: &[f64]) -> Vec<f64> {
        let mut step = gradient.to_vec();
        let (intercept, slopes) = step.split_first_mut().expect("an intercept");
        let score =
            std::mem::replace(intercept, gradient[0] / self.curvature.max(f64::MIN_POSITIVE));
        match &self.slopes {
            Slopes::Diagonal(reciprocals) => {
                slopes.iter_mut().zip(reciprocals).for_each(|(x, r)| *x *= r)
            }
            Slopes::Dense { inverse, shift } => {
                blas::axpy(level, -score, shift, slopes);
                match inverse {
                    Inverse::Whole(ridge) => ridge.solve(slopes),
                    Inverse::LowRank(low_rank) => low_rank.solve(slopes),
                }
                *intercept -= blas::dot(level, shift, slopes);
            }
        }
        step
    }

    /// The slopes' part of the diagonal of the inverse.
    pub fn variances(&self) -> Vec<f64> {
        match &self.slopes {
            Slopes::Diagonal(reciprocals) => reciprocals.clone(),
            Slopes::Dense { inverse: Inverse::Whole(ridge), .. } => ridge.inverse_diagonal(),
            Slopes::Dense { inverse: Inverse::LowRank(low_rank), .. } => {
                low_rank.inverse_diagonal()
            }
        }
    }
}

/// The latest steps, each with the fall of the gradient along it.
#[derive(Clone, Debug, Default)]
pub(super) struct Lbfgs {
    pub pairs: VecDeque<[Vec<f64>; 2]>,
}

impl Lbfgs {
    pub fn remember(&mut self, level: Level, step: Vec<f64>, fall: Vec<f64>) {
        if blas::dot(level, &step, &fall) > 0.0 {
            if self.pairs.len() == MEMORY {
                self.pairs.pop_front();
            }
            self.pairs.push_back([step, fall]);
        }
    }

    /// The two-loop recursion, about `hessian`. The latest pair scales a diagonal, which knows
    /// nothing of correlations; scaling a whole Hessian would only cost a pass.
    pub fn direction(&self, level: Level, hessian: &Hessian, gradient: &[f64]) -> Vec<f64> {
        let dot = |x: &[f64], y: &[f64]| blas::dot(level, x, y);
        let (mut rest, mut shares) = (gradient.to_vec(), Vec::new());
        for [step, fall] in self.pairs.iter().rev() {
            let share = dot(step, &rest) / dot(step, fall);
            blas::axpy(level, -share, fall, &mut rest);
            shares.push(share);
        }
        let mut direction = hessian.solve(level, &rest);
        if let (Some([step, fall]), Slopes::Diagonal(_)) = (self.pairs.back(), &hessian.slopes) {
            blas::scale(
                level,
                dot(step, fall) / dot(fall, &hessian.solve(level, fall)),
                &mut direction,
            );
        }
        for ([step, fall], share) in self.pairs.iter().zip(shares.iter().rev()) {
            let correction = share - dot(fall, &direction) / dot(step, fall);
            blas::axpy(level, correction, step, &mut direction);
        }
        direction
    }
}
