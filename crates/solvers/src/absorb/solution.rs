//! The slopes and effects of a panel, and their table.

use super::graph::redundant_levels;
use super::panel::Panel;
use super::projection::Projection;
use super::shrinkage::{likeliest_penalty, mean_residual, share_left, sums_under};
use super::singletons::Singletons;
use crate::exact::{Sums, WarmStart};
use crate::inference::{AbsorbedFactor, LeastSquares};
use crate::penalty::Penalty;
use crate::{Alpha, LinearModel, Result, Statistics, Status, Term};

/// `auto` leaves least squares if its generalised cross-validation score is this many times the
/// variance of the target.
const WORSE_THAN_MEAN: f64 = 1.1;

/// Why a factor is absorbed, which decides what is fitted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    /// The option `absorb` asks for it. Singletons are left out of the statistics.
    FixedEffects { fit_intercept: bool },
    /// It only saves time and memory: the fit is that with the indicators as columns, under this
    /// penalty. Without one it is least squares, unless that fails.
    Speed(Option<Alpha>),
}

#[derive(Clone, Debug)]
pub(super) struct Solution {
    pub projection: Projection,
    pub singletons: Singletons,
    factors: Vec<AbsorbedFactor>,
    /// The fit of the regressors alone.
    pub slopes: LinearModel,
    pub model: LinearModel,
    /// Under a penalty, each target's penalty on the effects and its residual sum of squares.
    pub penalised: Vec<[f64; 2]>,
}

impl Solution {
    pub fn new(panel: &Panel, purpose: Purpose) -> Result<Self> {
        let pairs = panel.pairs.table();
        let projection = Projection::new(panel, &pairs);
        let is_asked = matches!(purpose, Purpose::FixedEffects { .. });
        let singletons =
            if is_asked { Singletons::find(panel, &pairs) } else { Singletons::default() };
        let describe = |factor: usize| AbsorbedFactor {
            name: String::new(),
            column: (0..panel.layout.columns())
                .find(|&x| panel.layout.factor_of_column(x) == Some(factor)),
            levels: panel.levels_of(factor).filter(|&level| !singletons.empty(level)).count(),
        };
        let mut solution = Self {
            factors: (0..panel.layout.factors).map(describe).collect(),
            singletons,

            slopes: projection.sums.solve(&panel.within.settings)?,
            model: LinearModel::zeros(panel.layout.columns(), panel.layout.targets)?,
            penalised: Vec::new(),
            projection,
        };
        let alpha = match purpose {
            Purpose::Speed(None) if solution.is_worse_than_mean(panel) => Alpha::Auto,
            Purpose::Speed(Some(alpha)) => alpha,
            _ => Alpha::Fixed(0.0),
        };
        // The origin is the means, but 0 for the indicators.
        let (centre, mut origin) = (panel.centre(), vec![0.0; panel.layout.columns()]);
        panel
            .layout
            .regressors
            .iter()
            .zip(&centre)
            .for_each(|(&column, &mean)| origin[column] = mean);
        for target in 0..if panel.rows > 0 { panel.layout.targets } else { 0 } {
            let intercept = match alpha {
                Alpha::Fixed(0.0) => solution.write_effects(panel, target, purpose),
                _ => solution.write_shrunk_effects(panel, target, alpha)?,
            };
            let slopes = solution.slopes.slopes_of(target);
            let out = solution.model.padded_slopes_mut(target);
            panel
                .layout
                .regressors
                .iter()
                .zip(slopes)
                .for_each(|(&column, &slope)| out[column] = slope);
            let moves =
                centre.iter().zip(&panel.levels.origin).map(|(centre, origin)| centre - origin);
            let rise: f64 = moves.zip(slopes).map(|(step, slope)| step * slope).sum();
            origin.push(panel.levels.origin[panel.regressors() + target] + intercept + rise);
        }
        origin.resize(panel.layout.columns() + panel.layout.targets, 0.0);
        solution.model.pass_through(&origin, &vec![0.0; origin.len()]);
        Ok(solution)
    }

    fn is_worse_than_mean(&self, panel: &Panel) -> bool {
        let Sums { moments, factor, .. } = &self.projection.sums;
        let parameters = self.projection.rank + factor.independent().count();
        let share = 1.0 - parameters as f64 / panel.rows as f64;
        let totals = &moments.squares()[factor.columns()..];
        let fails =
            |(residual, total): (&f64, &f64)| *residual > WORSE_THAN_MEAN * total * share * share;
        share <= 0.0 || factor.residuals.iter().zip(totals).any(fails)
    }

    /// Writes a target's effects to the model, and returns its intercept from the levels' origin.
    ///
    /// A factor's effects have a weighted mean of 0, so that a new level is predicted as the average
    /// one. If some rows have no level, their effect is 0 instead.
    fn write_effects(&mut self, panel: &Panel, target: usize, purpose: Purpose) -> f64 {
        let Self { projection, slopes, model, .. } = self;
        let effect = |level| mean_residual(projection.effects(panel, level), slopes, target, 0.0);
        let (factors, out, mut intercept) =
            (panel.layout.factors, model.padded_slopes_mut(target), 0.0);
        for factor in (0..factors).rev() {
            let levels = panel.levels_of(factor);
            let base = if panel.levels.weight(factor) > 0.0 {
                effect(factor)
            } else if factor == 0 && purpose == (Purpose::FixedEffects { fit_intercept: false }) {
                -mean_residual(&panel.levels.origin, slopes, target, -intercept)
            } else {
                levels.clone().map(|level| panel.levels.weight(level) * effect(level)).sum::<f64>()
                    / panel.weight
            };
            levels
                .filter(|&level| level >= factors)
                .for_each(|level| out[level - factors] = effect(level) - base);
            intercept += base;
        }
        intercept
    }

    /// The same under a penalty, for which it finds the slopes too.
    fn write_shrunk_effects(&mut self, panel: &Panel, target: usize, alpha: Alpha) -> Result<f64> {
        let (settings, mut fit) = (&panel.within.settings, self.slopes.clone());
        let mut solve = |on_effects: f64| -> Result<LinearModel> {
            let (penalty, sums) = (
                Penalty { alpha, standardize: false, start: WarmStart::default() },
                sums_under(panel, on_effects)?,
            );
            penalty.solve(settings, &sums, None, &mut fit, &mut vec![0.0; panel.layout.targets]);
            Ok(fit.clone())
        };
        let penalty = match alpha {
            Alpha::Fixed(alpha) => alpha,
            Alpha::Auto => likeliest_penalty(panel, &solve(f64::INFINITY)?, target),
        };
        let fit = solve(penalty)?;
        let (intercept, slopes) = (fit.intercept(target), fit.slopes_of(target));
        self.slopes.padded_slopes_mut(target)[..slopes.len()].copy_from_slice(slopes);
        let mut squares = panel.within.flushed().factor.loss(settings.level, target, slopes);
        for level in panel.levels.occurring() {
            let residual = mean_residual(panel.levels.means(level), &fit, target, intercept);
            let left = share_left(panel, level, penalty) * residual;
            squares += panel.levels.weight(level) * left * left;
            if let Some(column) = level.checked_sub(1) {
                self.model.padded_slopes_mut(target)[column] = residual - left;
            }
        }
        self.penalised.push([penalty, squares]);
        Ok(intercept)
    }

    /// The rank of the effects of some factors, in the rows that are no singletons.
    pub fn rank_of(&self, panel: &Panel, factors: &[usize]) -> usize {
        if factors.len() == panel.layout.factors {
            // Each singleton has an effect to itself.
            return self.projection.rank.saturating_sub(self.singletons.count as usize);
        }
        let (pairs, counted) = (panel.pairs.table(), |level| !self.singletons.empty(level));
        let levels: usize = factors.iter().map(|&factor| self.factors[factor].levels).sum();
        levels - redundant_levels(panel, &pairs, factors, &counted).len()
    }

    /// Least squares on `sums`, which are those of the projection or of some of its regressors.
    pub fn least_squares<'a>(&self, panel: &Panel, sums: &'a Sums) -> LeastSquares<'a> {
        let mut fit = LeastSquares::new(&panel.within.settings, sums, !self.penalised.is_empty());
        fit.rows = panel.rows.saturating_sub(self.singletons.count);
        fit.residual_df = fit
            .residual_df
            .map(|_| panel.rows.saturating_sub((self.projection.rank + fit.rank) as u64));
        fit
    }

    /// Each target's table of the `kept` regressors.
    pub fn tables(&self, panel: &Panel, kept: &[usize], level: f64) -> Result<Vec<Statistics>> {
        let (layout, settings) = (&panel.layout, &panel.within.settings);
        let (all, sources) =
            (&self.projection.sums, kept.iter().copied().map(Some).collect::<Vec<_>>());
        let chosen = (kept.len() < all.columns()).then(|| all.select(settings, &sources));
        let refitted = chosen.as_ref().map(|sums| sums.solve(settings)).transpose()?;
        let (sums, slopes) =
            (chosen.as_ref().unwrap_or(all), refitted.as_ref().unwrap_or(&self.slopes));
        let fit = self.least_squares(panel, sums);
        let mut tables = fit.tables(slopes, level);

        for (target, table) in tables.iter_mut().enumerate() {
            for (term, &regressor) in table.terms.iter_mut().zip(kept) {
                term.column = Some(layout.regressors[regressor]);
                if self.projection.is_explained[regressor] && self.penalised.is_empty() {
                    term.status = Status::Absorbed;
                }
            }
            // It only says where the effects are measured from, so it gets no error. Leaving out
            // reference levels has moved some of it.
            let moved = slopes.intercept(target) - self.slopes.intercept(target);
            let intercept = self.model.intercept(target) + moved;
            table.intercept = Some(Term::new(None, intercept, Status::Determined, None));
            let [alpha, residual] =
                self.penalised.get(target).copied().unwrap_or([0.0, fit.residual_squares(target)]);
            let total = all.moments.squares()[all.columns() + target]
                - self.singletons.squares.get(target).unwrap_or(&0.0);
            table.within_r2 = table.r2.filter(|_| alpha == 0.0);
            table.r2 = Some(1.0 - residual / total)
                .filter(|r2| r2.is_finite() && all.moments.varies(all.columns() + target));
            let df = table.residual_df.filter(|&df| df > 0).map(|df| df as f64);
            table.adjusted_r2 =
                table.r2.zip(df).map(|(r2, df)| 1.0 - (1.0 - r2) * (table.rows as f64 - 1.0) / df);
            (table.alpha, table.singletons, table.absorbed) =
                (alpha, self.singletons.count, self.factors.clone());
            table.set_likelihood(
                residual,
                panel.log_weights.sum().map(|sum| sum - self.singletons.log_weights),
            );
        }
        Ok(tables)
    }
}
