//! Choosing a ridge penalty from two halves of the rows, and telling when least squares fails.
//!
//! The damage comes from a few rows of huge leverage, which `X'X` cannot see and held-out rows can.
//! The halves in turn miss the peak where the rows are as many as the columns, which generalised
//! cross-validation (GCV) on all the rows does see.

use std::borrow::Cow;
use std::sync::OnceLock;

use faer::Mat;
use ksgd_kernels::blas;

use super::folds::Folds;
use super::ridge::RidgePath;
use super::{Scaling, rounded};
use crate::exact::{Factor, Sums, WarmStart, at_numerical_rank, scaled_rows};

/// Least squares fails if its error is this many times that of the best penalty,
const FAILURE: f64 = 2.0;
/// or this many times the variance of the target.
const WORSE_THAN_MEAN: f64 = 1.1;
/// Residuals below this share of the target's squares are an exact fit.
const EXACT_FIT: f64 = 1e-20;
/// Of the penalties within this factor of the least error, the largest is chosen. Halves with fewer
/// rows than columns cannot tell the small ones apart.
const TIE: f64 = 1.001;
/// The guard widens that factor by this share of the squared relative gap between the halves' errors.
/// A wide gap shows that a few rows decide them, and too large a penalty is then the safer mistake.
const CAUTION: f64 = 0.5;
/// Where the columns' spreads are unreliable, standardising must lower the error by this factor.
const STANDARDISING_GAIN: f64 = 1.03;
const FEWEST_ROWS: u64 = 16;
/// The search first tries one candidate in this many, and then those around the best.
const COARSE_STEP: usize = 4;

/// The penalty of one target.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Choice {
    /// 0 for least squares.
    pub alpha: f64,
    /// Whether it acts on the columns as they are, and not on standardised ones.
    pub is_raw: bool,
    /// The estimated mean squared error on new rows with that penalty, and with none.
    pub error: f64,
    pub least_squares_error: f64,
}

impl Choice {
    /// A penalty on standardised columns, with no errors.
    pub(super) fn standard(alpha: f64) -> Self {
        Self { alpha, ..Self::default() }
    }

    pub(super) fn is_same_penalty(&self, other: &Self) -> bool {
        (self.alpha, self.is_raw) == (other.alpha, other.is_raw)
    }

    /// A file holds no infinity.
    #[cfg(feature = "save")]
    pub(super) fn numbers(&self) -> [f64; 3] {
        [self.alpha, self.error, self.least_squares_error].map(|x| x.min(f64::MAX))
    }

    #[cfg(feature = "save")]
    pub(super) fn from_numbers(numbers: &[f64; 3], is_raw: bool) -> Self {
        let unbounded = |x: f64| if x == f64::MAX { f64::INFINITY } else { x };
        let [error, least_squares_error] = [numbers[1], numbers[2]].map(unbounded);
        Self { alpha: numbers[0], is_raw, error, least_squares_error }
    }
}

/// Each target's held-out errors, once they have been needed.
#[derive(Clone, Debug, Default)]
pub(super) struct HeldOut {
    least_squares: OnceLock<Vec<f64>>,
    /// The best penalty and its error, on standardised columns and on raw ones.
    standard: OnceLock<Vec<[f64; 2]>>,
    raw: OnceLock<Option<Vec<[f64; 2]>>>,
}

pub(super) struct Validation<'a> {
    pub folds: &'a Folds,
    pub earlier: Option<&'a Sums>,
    pub start: &'a WarmStart,
    pub errors: &'a HeldOut,
}

impl<'a> Validation<'a> {
    /// If not, the rows mostly came before the halves did, and GCV must do alone.
    pub fn has_enough_rows(&self) -> bool {
        self.folds.rows() >= FEWEST_ROWS.max(self.earlier.map_or(0, Sums::rows))
            && (0..2).all(|fold| self.folds.sums(fold).moments.weight > 0.0)
    }

    /// Each half as the rows to fit, with the other as the rows to judge by.
    fn splits(&self) -> impl Iterator<Item = (Cow<'a, Sums>, &'a Sums)> {
        (0..2).map(|fold| {
            let mut training = Cow::Borrowed(self.folds.sums(fold));
            self.earlier
                .inspect(|earlier| training.to_mut().merge(&self.folds.settings(), earlier));
            (training, self.folds.sums(1 - fold))
        })
    }

    fn weight(&self) -> f64 {
        (0..2).map(|fold| self.folds.sums(fold).moments.weight).sum()
    }

    fn least_squares_errors(&self) -> Vec<f64> {
        let (settings, mut errors) = (self.folds.settings(), vec![0.0; self.folds.shape()[1]]);
        for (training, test) in self.splits() {
            let model = training.solve(&settings).expect("less memory than the sums have");
            for (target, error) in errors.iter_mut().enumerate() {
                let slopes = model.slopes_of(target);
                let gaps = gaps(&training, test);
                let bias = gaps[slopes.len() + target]
                    - blas::dot(settings.level, slopes, &gaps[..slopes.len()]);
                let squares = test.factor.loss(settings.level, target, slopes) + bias * bias;
                *error += squares / self.weight();
            }
        }
        errors
    }

    /// By the spreads of all the rows. Under each half's own, a penalty would mean one thing there
    /// and another in the fit, and a far row in the other half would lie further out still.
    fn standard_scaling(&self) -> Scaling {
        let mut moments = self.folds.sums(0).moments.clone();
        let mut gaps = self.folds.sums(0).factor.blank_row();
        for other in [self.folds.sums(1)].into_iter().chain(self.earlier) {
            moments.merge(&other.moments, &mut gaps);
        }
        Scaling::standard(&moments, self.folds.shape()[0])
    }

    pub fn ridge_errors(&self, scaling: Scaling) -> RidgeErrors<'a> {
        let split = |(training, test): (Cow<'_, Sums>, &'a Sums)| {
            let (factor, gaps) = (&test.factor, gaps(&training, test));
            let independent: Vec<usize> = factor.independent().collect();
            let mut rows = scaled_rows(factor, &independent, &vec![1.0; factor.width()]);
            rows.resize_with(factor.width(), independent.len() + 1, |j, _| gaps[j]);
            let path =
                RidgePath::scaled(&self.folds.settings(), &training, self.start, scaling.clone());
            Split { path, rows, residuals: &factor.residuals }
        };
        RidgeErrors { splits: self.splits().map(split).collect(), weight: self.weight() }
    }

    fn best_penalties(&self, scaling: Scaling, caution: f64) -> Vec<[f64; 2]> {
        let candidates: Vec<f64> = scaling.alphas().collect();
        let errors = self.ridge_errors(scaling);
        (0..self.folds.shape()[1]).map(|target| errors.best(target, &candidates, caution)).collect()
    }

    /// The penalty that the halves choose. Only the guard may leave the columns as they are.
    fn best_ridge(&self, target: usize, is_guard: bool) -> Choice {
        let caution = if is_guard { CAUTION } else { 0.0 };
        let standard = self
            .errors
            .standard
            .get_or_init(|| self.best_penalties(self.standard_scaling(), caution));
        let raw = || {
            let (scaling, halves) =
                (self.standard_scaling(), [0, 1].map(|it| &self.folds.sums(it).moments));
            scaling
                .raw()
                .filter(|_| scaling.is_unreliable(halves))
                .map(|raw| self.best_penalties(raw, caution))
        };
        let raw = is_guard.then(|| self.errors.raw.get_or_init(raw).as_ref()).flatten();
        let raw = raw.filter(|raw| raw[target][1] < STANDARDISING_GAIN * standard[target][1]);
        let [alpha, error] = raw.unwrap_or(standard)[target];
        Choice { alpha, is_raw: raw.is_some(), error, ..Choice::default() }
    }

    pub fn choose(&self, all: &Sums, is_guard: bool) -> Vec<Choice> {
        let (settings, moments, has_halves) =
            (self.folds.settings(), &all.moments, self.has_enough_rows());
        let ranked = at_numerical_rank(&settings, moments, &all.factor);
        let (rows, of_mean) = (all.rows() as f64, f64::from(moments.centred));
        let residual_df = rows - of_mean - ranked.independent().count() as f64;
        let mut path = None;
        let choice = |target: usize| {
            let (total, residual) =
                (moments.squares()[all.columns() + target], ranked.residuals[target]);
            let is_exact = residual_df > 0.0 && is_fitted_exactly(all, &ranked, target);
            if is_guard && (is_exact || !moments.varies(all.columns() + target)) {
                return Choice::default();
            }
            let per_row = |squares: f64, df: f64| {
                if df > 0.0 { squares / moments.weight * rows / df } else { f64::INFINITY }
            };
            let noise = per_row(residual, residual_df);
            let gcv = cautious_gcv(noise, rows, residual_df);
            let held_out =
                || self.errors.least_squares.get_or_init(|| self.least_squares_errors())[target];
            let least_squares_error =
                if has_halves && gcv.is_finite() { gcv.max(held_out()) } else { gcv };
            let is_hopeless =
                least_squares_error > WORSE_THAN_MEAN * per_row(total, rows - of_mean);
            // No penalty can take the error below the noise.
            if is_guard && !is_hopeless && least_squares_error < FAILURE * noise {
                return Choice::default();
            }
            let best = if has_halves {
                self.best_ridge(target, is_guard)
            } else {
                let path = path.get_or_insert_with(|| RidgePath::new(&settings, all, self.start));
                let alpha = path.best_alpha(target);
                Choice { error: path.gcv(target, alpha), ..Choice::standard(rounded(alpha)) }
            };
            let fails = is_hopeless || least_squares_error > FAILURE * best.error;
            if is_guard && !fails {
                Choice::default()
            } else {
                Choice { least_squares_error, ..best }
            }
        };
        (0..all.targets()).map(choice).collect()
    }
}

/// Whether `factor`, of the rows of `sums`, leaves no residual of a target.
pub(super) fn is_fitted_exactly(sums: &Sums, factor: &Factor, target: usize) -> bool {
    factor.residuals[target] <= EXACT_FIT * sums.moments.squares()[sums.columns() + target]
}

/// The GCV score: the noise, and the error that it puts into the slopes. A few residuals are often
/// small by luck, so the second part takes the noise at its upper 99% bound (Wilson and Hilferty).
fn cautious_gcv(noise: f64, rows: f64, residual_df: f64) -> f64 {
    let variance = 2.0 / (9.0 * residual_df);
    let share = (1.0 - variance - 2.326 * variance.sqrt()).powi(3);
    if share > 0.0 { noise * (1.0 + (rows / residual_df - 1.0) / share) } else { f64::INFINITY }
}

/// The row by which the distance from the means of `training` adds to the squares of `test`.
fn gaps(training: &Sums, test: &Sums) -> Vec<f64> {
    let (ours, theirs, root) = (&training.moments, &test.moments, test.moments.weight.sqrt());
    let gap = |j: usize| {
        (theirs.origin()[j] - ours.origin()[j]) + (theirs.offset()[j] - ours.offset()[j])
    };
    (0..test.factor.width()).map(|j| root * gap(j)).collect()
}

/// The ridge fits to one half, and the other half to judge them by.
struct Split<'a> {
    path: RidgePath<'a>,
    /// Its columns are rows of `[features targets]` on which any fit has the held-out half's sum
    /// of squared errors, less the `residuals` of that half's own least squares.
    rows: Mat<f64>,
    residuals: &'a [f64],
}

/// The held-out error of ridge at any penalty.
pub(super) struct RidgeErrors<'a> {
    splits: Vec<Split<'a>>,
    weight: f64,
}

impl RidgeErrors<'_> {
    /// What each half adds to the error at each penalty.
    fn of_halves(&self, target: usize, alphas: &[f64]) -> Vec<[f64; 2]> {
        let mut errors = vec![[0.0; 2]; alphas.len()];
        for (half, Split { path, rows, residuals }) in self.splits.iter().enumerate() {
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

    pub fn at(&self, target: usize, alphas: &[f64]) -> Vec<f64> {
        self.of_halves(target, alphas).iter().map(|[first, second]| first + second).collect()
    }

    /// The largest candidate that ties with the best, and its error.
    fn best(&self, target: usize, candidates: &[f64], caution: f64) -> [f64; 2] {
        let (mut errors, mut gaps) =
            (vec![f64::INFINITY; candidates.len()], vec![0.0; candidates.len()]);
        let mut measure = |places: Vec<usize>| {
            let alphas: Vec<f64> = places.iter().map(|&at| rounded(candidates[at])).collect();
            for (&at, [first, second]) in places.iter().zip(self.of_halves(target, &alphas)) {
                errors[at] = first + second;
                gaps[at] = if errors[at].is_normal() { (first - second) / errors[at] } else { 0.0 };
            }
            let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
            let first_within = |factor| errors.iter().position(|&error| error <= factor * least);
            let best = first_within(1.0).unwrap_or(0);
            let tie = first_within(TIE + caution * gaps[best].powi(2)).unwrap_or(0);
            (best, tie, errors[tie])
        };
        let (best, tie, _) = measure((0..candidates.len()).step_by(COARSE_STEP).collect());
        let is_near = |&at: &usize| at.abs_diff(best).min(at.abs_diff(tie)) < COARSE_STEP;
        let (_, tie, error) = measure((0..candidates.len()).filter(is_near).collect());
        [rounded(candidates[tie]), error]
    }
}
