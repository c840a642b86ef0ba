//! A ridge penalty on the effects of one factor.
//!
//! With the penalty `λ`, a level of weight `W` keeps the share `W / (W + λ)` of its mean residual as
//! its effect. What is left for the slopes is the sums within the levels, and each level's mean as
//! a row of weight `W λ / (W + λ)`.

use super::increments::Increments;
use super::layout::PART_ROWS;
use super::panel::Panel;
use crate::exact::{Accumulator, Sums};
use crate::{LinearModel, Result};

/// The share of a level's mean residual that its effect leaves. The rows with no level have none.
pub(super) fn share_left(panel: &Panel, level: usize, penalty: f64) -> f64 {
    if level == 0 { 1.0 } else { 1.0 / (1.0 + panel.levels.weight(level) / penalty) }
}

/// The sums from which the slopes and the intercept follow, measured from the levels' origin.
pub(super) fn sums_under(panel: &Panel, penalty: f64) -> Result<Sums> {
    let (regressors, settings) = (panel.regressors(), panel.within.settings);
    let mut between = Accumulator::new(Sums::new(regressors, panel.layout.targets, true), settings);
    let mut increments = Increments::default();
    increments.reserve(PART_ROWS, panel.layout.width());
    for level in panel.levels.occurring() {
        let weight = panel.levels.weight(level) * share_left(panel, level, penalty);
        increments.slot(panel.layout.width()).copy_from_slice(panel.levels.means(level));
        increments.keep(weight.min(crate::rows::LARGEST_WEIGHT));
        if increments.is_full() {
            increments.drain_into(&mut between)?;
        }
    }
    increments.drain_into(&mut between)?;
    let mut sums = between.flush().clone();
    sums.add_deviations(&settings, &panel.within.flushed());
    sums.added = panel.rows;
    Ok(sums)
}

/// A level's mean residual under a model of rows that are measured from the levels' origin.
#[inline]
pub(super) fn mean_residual(
    means: &[f64],
    model: &LinearModel,
    target: usize,
    intercept: f64,
) -> f64 {
    let fitted: f64 =
        means.iter().zip(model.slopes_of(target)).map(|(mean, slope)| mean * slope).sum();
    means[model.columns() + target] - intercept - fitted
}

/// The penalty of greatest marginal likelihood, if the effects are normal about the `pooled` fit,
/// which has none.
pub(super) fn likeliest_penalty(panel: &Panel, pooled: &LinearModel, target: usize) -> f64 {
    let (intercept, simd) = (pooled.intercept(target), panel.within.settings.level);
    let within = panel.within.flushed().factor.loss(simd, target, pooled.slopes_of(target));
    let residual = |level| mean_residual(panel.levels.means(level), pooled, target, intercept);
    let levels: Vec<_> =
        panel.levels.occurring().map(|level| (level, residual(level).powi(2))).collect();
    let deviance = |penalty: f64| {
        let (mut squares, mut log_determinant) = (within, 0.0);
        for &(level, square) in &levels {
            let left = share_left(panel, level, penalty);
            squares += panel.levels.weight(level) * left * square;
            log_determinant -= left.ln();
        }
        panel.rows as f64 * squares.ln() + log_determinant
    };
    let typical = panel.weight / panel.rows.max(1) as f64;
    let mut best = (f64::INFINITY, 1e4 * typical);
    for penalty in (-6..=12).rev().map(|step| typical * 10_f64.powf(f64::from(step) / 3.0)) {
        // Where levels have one row each, the likelihood is flat, and the largest penalty stands.
        let deviance = deviance(penalty);
        if deviance < best.0 - 0.1 {
            best = (deviance, penalty);
        }
    }
    best.1
}
