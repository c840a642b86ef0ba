//! The errors of two halves of the rows on each other, and the search for the best ridge penalty.

use std::borrow::Cow;

use faer::Mat;
use ksgd_kernels::blas;

use super::lanczos::Lanczos;
use super::ridge::RidgePath;
use super::{Scaling, rounded};
use crate::exact::{Settings, Sums, WarmStart, scaled_rows};

/// Of the penalties within this factor of the least error, the largest is chosen. Halves with fewer
/// rows than columns cannot tell the small ones apart.
const TIE: f64 = 1.001;
/// The search first tries one candidate in this many, and then those around the best.
const COARSE_STEP: usize = 4;
/// Above this rank it first goes by [`Lanczos`], with a step for each so many independent columns.
/// The benchmark `python/guard/words` pays for that.
const LANCZOS_RANK: usize = 512;
const COLUMNS_A_STEP: usize = 4;
/// It then stops at a penalty whose error is above the least by this factor, or which is so many
/// candidates past the best, unless a few rows decide the errors and set the halves this far apart.
const RISE: f64 = 1.05;
const MOST_PAST_BEST: usize = 16;
const WIDE_GAP: f64 = 0.2;

/// What each half adds to the mean squared error.
type Errors = [f64; 2];

/// One half as the rows to fit, and the other as the rows to judge by.
struct Split<'a> {
    training: Cow<'a, Sums>,
    test: &'a Sums,
    /// The row by which the distance from the means of `training` adds to the squares of `test`.
    gaps: Vec<f64>,
}

pub(super) struct HeldOut<'a> {
    settings: Settings,
    start: &'a WarmStart,
    splits: [Split<'a>; 2],
    weight: f64,
}

impl<'a> Split<'a> {
    fn new(training: Cow<'a, Sums>, test: &'a Sums) -> Self {
        let (ours, theirs, root) = (&training.moments, &test.moments, test.moments.weight.sqrt());
        let gap = |j: usize| {
            (theirs.origin()[j] - ours.origin()[j]) + (theirs.offset()[j] - ours.offset()[j])
        };
        Self { gaps: (0..test.factor.width()).map(|j| root * gap(j)).collect(), training, test }
    }

    /// Its columns are rows of `[features targets]` on which any fit has the held-out half's sum
    /// of squared errors, less the residuals of that half's own least squares.
    fn test_rows(&self) -> Mat<f64> {
        let factor = &self.test.factor;
        let independent: Vec<usize> = factor.independent().collect();
        let mut rows = scaled_rows(factor, &independent, &vec![1.0; factor.width()]);
        rows.resize_with(factor.width(), independent.len() + 1, |j, _| self.gaps[j]);
        rows
    }
}

impl<'a> HeldOut<'a> {
    /// Both `halves` are fitted with any `earlier` rows.
    pub fn new(
        settings: Settings,
        start: &'a WarmStart,
        halves: [&'a Sums; 2],
        earlier: Option<&Sums>,
    ) -> Self {
        let splits = [0, 1].map(|half| {
            let mut training = Cow::Borrowed(halves[half]);
            earlier.inspect(|earlier| training.to_mut().merge(&settings, earlier));
            Split::new(training, halves[1 - half])
        });
        Self { settings, start, splits, weight: halves.iter().map(|it| it.moments.weight).sum() }
    }

    fn targets(&self) -> std::ops::Range<usize> {
        0..self.splits[0].test.targets()
    }

    fn error(&self, Split { test, gaps, .. }: &Split<'_>, target: usize, slopes: &[f64]) -> f64 {
        let level = self.settings.level;
        let bias = gaps[slopes.len() + target] - blas::dot(level, slopes, &gaps[..slopes.len()]);
        (test.factor.loss(level, target, slopes) + bias * bias) / self.weight
    }

    /// Each target's error under least squares.
    pub fn least_squares_errors(&self) -> Vec<f64> {
        let mut errors = vec![0.0; self.targets().len()];
        for split in &self.splits {
            let model =
                split.training.solve(&self.settings).expect("less memory than the sums have");
            for (target, error) in errors.iter_mut().enumerate() {
                *error += self.error(split, target, model.slopes_of(target));
            }
        }
        errors
    }

    /// A target's errors at any ridge penalties, after one reduction of each half.
    pub fn ridge_errors(&self, scaling: &Scaling) -> impl Fn(usize, &[f64]) -> Vec<Errors> {
        let parts = self.splits.each_ref().map(|split| {
            let scaling = scaling.for_rows(&split.training.moments);
            let path = RidgePath::scaled(&self.settings, &split.training, self.start, scaling);
            (path, split.test_rows(), &split.test.factor.residuals)
        });
        move |target, alphas| {
            let mut errors = vec![[0.0; 2]; alphas.len()];
            for (half, (path, rows, residuals)) in parts.iter().enumerate() {
                let (features, targets) = rows.split_at_row(rows.nrows() - residuals.len());
                let fitted = features.transpose() * path.slopes(target, alphas);
                for (error, fitted) in errors.iter_mut().zip(fitted.col_iter()) {
                    let misses = fitted.iter().zip(targets.row(target).iter());
                    let squares: f64 = misses.map(|(fitted, y)| (y - fitted).powi(2)).sum();
                    error[half] = (residuals[target] + squares) / self.weight;
                }
            }
            errors
        }
    }

    /// Each target's penalty and its error. `caution` widens a tie by that share of the squared gap.
    pub fn best_penalties(&self, scaling: &Scaling, caution: f64) -> Vec<[f64; 2]> {
        let candidates: Vec<f64> = scaling.alphas().map(rounded).collect();
        let search =
            || Search { candidates: &candidates, caution, errors: vec![None; candidates.len()] };
        let rank = self.splits[0].training.factor.independent().count();
        let mut steps = 2 * rank / COLUMNS_A_STEP;
        let by_lanczos = |target: usize| {
            let mut spaces = self.splits.each_ref().map(|split| {
                Lanczos::new(
                    self.settings.level,
                    &split.training.factor,
                    &scaling.for_rows(&split.training.moments),
                    self.start,
                    target,
                )
            });
            let mut errors = |alpha: f64| {
                let [first, second] =
                    spaces.each_mut().map(|space| space.slopes(alpha, &mut steps));
                let slopes = [first?, second?];
                Some([0, 1].map(|half| self.error(&self.splits[half], target, &slopes[half])))
            };
            search().run(1, |alphas| alphas.iter().map(|&alpha| errors(alpha)).collect())
        };
        let quick = (rank > LANCZOS_RANK).then(|| self.targets().map(by_lanczos).collect());
        quick.flatten().unwrap_or_else(|| {
            let errors = self.ridge_errors(scaling);
            let best =
                |target| search().run(candidates.len(), |alphas| Some(errors(target, alphas)));
            self.targets().filter_map(best).collect()
        })
    }
}

struct Search<'a> {
    /// From the largest down.
    candidates: &'a [f64],
    caution: f64,
    errors: Vec<Option<Errors>>,
}

impl Search<'_> {
    /// The largest candidate that ties with the best, and its error. The coarse search has `measure`
    /// take so many penalties `at_once`, and may stop after any of those.
    fn run(
        mut self,
        at_once: usize,
        mut measure: impl FnMut(&[f64]) -> Option<Vec<Errors>>,
    ) -> Option<[f64; 2]> {
        let mut measure = |search: &mut Self, places: &[usize]| {
            let alphas: Vec<f64> = places.iter().map(|&at| search.candidates[at]).collect();
            let measured = places.iter().zip(measure(&alphas)?);
            measured.for_each(|(&at, errors)| search.errors[at] = Some(errors));
            Some(search.best_and_tie())
        };
        let (places, mut found) = (0..self.candidates.len(), [0; 2]);
        for coarse in places.clone().step_by(COARSE_STEP).collect::<Vec<_>>().chunks(at_once) {
            found = measure(&mut self, coarse)?;
            let (best, last) = (found[0], coarse[coarse.len() - 1]);
            // Among the largest penalties, which all leave the mean, the best says nothing yet.
            let is_flat = self.error(0) <= RISE * self.error(best);
            let is_past = self.error(last) > RISE * self.error(best)
                || !is_flat && last >= best + MOST_PAST_BEST;
            if is_past && self.gap(last) < WIDE_GAP {
                break;
            }
        }
        let is_near = |at: &usize| found.iter().any(|place| at.abs_diff(*place) < COARSE_STEP);
        let [_, tie] = measure(&mut self, &places.filter(is_near).collect::<Vec<_>>())?;
        Some([self.candidates[tie], self.error(tie)])
    }

    fn error(&self, at: usize) -> f64 {
        self.errors[at].map_or(f64::INFINITY, |[first, second]| first + second)
    }

    /// How far apart the halves' errors are, as a share of their sum.
    fn gap(&self, at: usize) -> f64 {
        let errors = self.errors[at].filter(|_| self.error(at).is_normal());
        errors.map_or(0.0, |[first, second]| (first - second).abs() / (first + second))
    }

    fn best_and_tie(&self) -> [usize; 2] {
        let errors = (0..self.errors.len()).map(|at| self.error(at));
        let least = errors.clone().fold(f64::INFINITY, f64::min);
        let first_within =
            |factor: f64| errors.clone().position(|error| error <= factor * least).unwrap_or(0);
        let best = first_within(1.0);
        [best, first_within(TIE + self.caution * self.gap(best).powi(2))]
    }
}
