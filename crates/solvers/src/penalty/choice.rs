//! Choosing a ridge penalty from two halves of the rows, and telling when least squares fails.
//!
//! The damage comes from a few rows of huge leverage, which `X'X` cannot see and held-out rows can.
//! The halves in turn miss the peak where the rows are as many as the columns, which generalised
//! cross-validation (GCV) on all the rows does see.

use std::sync::OnceLock;

use super::folds::Folds;
use super::held_out::HeldOut;
use super::ridge::RidgePath;
use super::{Scaling, rounded};
use crate::exact::{Factor, Sums, WarmStart, at_numerical_rank};

/// Least squares fails if its error is this many times that of the best penalty,
const FAILURE: f64 = 2.0;
/// or this many times the variance of the target.
const WORSE_THAN_MEAN: f64 = 1.1;
/// Residuals below this share of the target's squares are an exact fit.
const EXACT_FIT: f64 = 1e-20;
/// The guard widens a tie between penalties by this share of the squared relative gap between the halves' errors.
/// A wide gap shows that a few rows decide them, and too large a penalty is then the safer mistake.
const CAUTION: f64 = 0.5;
/// Where the columns' spreads are unreliable, standardising must lower the error by this factor.
const STANDARDISING_GAIN: f64 = 1.03;
const FEWEST_ROWS: u64 = 16;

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
pub(super) struct Known {
    least_squares: OnceLock<Vec<f64>>,
    /// The best penalty and its error, on standardised columns and on raw ones.
    standard: OnceLock<Vec<[f64; 2]>>,
    raw: OnceLock<Option<Vec<[f64; 2]>>>,
}

pub(super) struct Validation<'a> {
    pub folds: &'a Folds,
    pub earlier: Option<&'a Sums>,
    pub start: &'a WarmStart,
    pub errors: &'a Known,
}

impl<'a> Validation<'a> {
    /// If not, the rows mostly came before the halves did, and GCV must do alone.
    pub fn has_enough_rows(&self) -> bool {
        self.folds.rows() >= FEWEST_ROWS.max(self.earlier.map_or(0, Sums::rows))
            && (0..2).all(|fold| self.folds.sums(fold).moments.weight > 0.0)
    }

    pub fn held_out(&self) -> HeldOut<'a> {
        let halves = [0, 1].map(|fold| self.folds.sums(fold));
        HeldOut::new(self.folds.settings(), self.start, halves, self.earlier)
    }

    /// By the spreads of all the rows.
    fn standard_scaling(&self) -> Scaling {
        let mut moments = self.folds.sums(0).moments.clone();
        let mut gaps = self.folds.sums(0).factor.blank_row();
        for other in [self.folds.sums(1)].into_iter().chain(self.earlier) {
            moments.merge(&other.moments, &mut gaps);
        }
        Scaling::standard(&moments, self.folds.shape()[0])
    }

    /// The penalty that the halves choose. Only the guard may leave the columns as they are.
    fn best_ridge(&self, target: usize, is_guard: bool) -> Choice {
        let caution = if is_guard { CAUTION } else { 0.0 };
        let standard = self
            .errors
            .standard
            .get_or_init(|| self.held_out().best_penalties(&self.standard_scaling(), caution));
        let raw = || {
            let (scaling, halves) =
                (self.standard_scaling(), [0, 1].map(|it| &self.folds.sums(it).moments));
            scaling
                .raw()
                .filter(|_| scaling.is_unreliable(halves))
                .map(|raw| self.held_out().best_penalties(&raw, caution))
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
        let rank = ranked.independent().count() as f64;
        let varying = (0..all.columns()).filter(|&j| moments.varies(j)).count() as f64;
        // With more columns than rows, a few spare rows only repeat others, and tell nothing of the noise.
        let interpolates = rows - of_mean < varying.min(2.0 * rank);
        let residual_df = if interpolates { 0.0 } else { rows - of_mean - rank };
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
            let held_out = || {
                self.errors.least_squares.get_or_init(|| self.held_out().least_squares_errors())
                    [target]
            };
            let hopeless = WORSE_THAN_MEAN * per_row(total, rows - of_mean);
            // Least squares on halves that are short of full rank takes long, so it is spared if it can be.
            let is_open = is_guard && has_halves && gcv <= hopeless;
            let least_squares_error = if is_open { gcv.max(held_out()) } else { gcv };
            let is_hopeless = least_squares_error > hopeless;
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
