//! What the model can say beyond its coefficients.

use std::borrow::Cow;

use super::FullKsgd;
use super::solution::Solution;
use crate::exact::{at_numerical_rank, covariance_scale};
use crate::inference::{Information, LeastSquares, LogWeights, Scored, Scores, check_level};
use crate::penalty::{RidgePath, Scaling, check_path, descending, rounded};
use crate::{
    Alpha, Batch, Error, Interval, PathPoint, PenaltyPath, Result, RidgePoint, Rows, Solver,
    Statistics,
};

impl FullKsgd {
    pub(crate) fn log_weights(&self) -> LogWeights {
        let Some((window, _)) = &self.window else { return self.log_weights };
        let mut held = LogWeights::default();
        held.add(window.held().map(|(_, weight)| weight));
        held
    }

    fn least_squares(&self, is_penalised: bool) -> LeastSquares<'_> {
        LeastSquares::new(&self.sums.settings, self.all_sums(), is_penalised)
    }

    /// Whether it was given a penalty, or its guard has chosen one for any target.
    pub(super) fn is_penalised(&self) -> bool {
        !self.penalty.is_none()
            || self.choosing_halves().is_some() && self.alphas().iter().any(|&alpha| alpha > 0.0)
    }

    /// The regression table of each target, with confidence intervals at `level`. It costs O(p³).
    ///
    /// Weights count as inverse variances, as in weighted least squares. Under a penalty or
    /// forgetting the usual standard errors are wrong, so there are none.
    ///
    /// # Errors
    /// Unless `level` is between 0 and 1.
    pub fn statistics(&self, level: f64) -> Result<Vec<Statistics>> {
        check_level(level)?;
        let Solution { model, alphas, choices, .. } = self.solution();
        let (mut plain, mut penalised) = (None, None);
        let table = |(target, &alpha): (usize, &f64)| {
            let tables = if alpha > 0.0 { &mut penalised } else { &mut plain };
            let (fit, tables) = tables.get_or_insert_with(|| {
                let fit = self.least_squares(alpha > 0.0);
                let tables = fit.tables(model, level);
                (fit, tables)
            });
            tables[target].set_likelihood(fit.residual_squares(target), self.log_weights().sum());
            let choice = choices.get(target).filter(|_| alpha > 0.0);
            Statistics {
                alpha,
                standardize: choice.map_or(self.penalty.is_standardised(), |it| !it.is_raw),
                cv_error: choice.map(|choice| choice.error),
                least_squares_error: choice
                    .filter(|_| self.penalty.is_none())
                    .map(|it| it.least_squares_error),
                ..std::mem::take(&mut tables[target])
            }
        };
        Ok(alphas.iter().enumerate().map(table).collect())
    }

    /// The [`statistics`](Self::statistics) of the fit without some columns. Leave out the
    /// reference level of a set of indicators, and the others become contrasts with it.
    /// The terms keep their columns' numbers.
    ///
    /// # Errors
    /// If there is no such column, or `level` is not between 0 and 1.
    pub fn statistics_without(&self, left_out: &[usize], level: f64) -> Result<Vec<Statistics>> {
        if left_out.is_empty() {
            return self.statistics(level);
        }
        let mut kept: Vec<Option<usize>> = (0..self.columns()).map(Some).collect();
        for &column in left_out {
            self.check_column(column)?;
            kept[column] = None;
        }
        kept.retain(Option::is_some);
        let chosen = if self.is_penalised() {
            self.select_columns(&kept)?
        } else {
            self.without_halves(&kept)
        };
        let mut all = chosen.statistics(level)?;
        for statistics in &mut all {
            statistics.terms.iter_mut().zip(&kept).for_each(|(term, &column)| term.column = column);
        }
        Ok(all)
    }

    /// Predictions with their uncertainty, those of one row together, at O(p²) a row. The interval
    /// holds the target of a new row of weight 1 with probability `level`.
    ///
    /// It is infinite where the rows so far do not bound it: with no residual degrees of freedom,
    /// or for a row that moves a constant column or breaks a dependency between columns.
    ///
    /// # Errors
    /// A bad row or level, or a model with a penalty or forgetting.
    pub fn predict_intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        check_level(level)?;
        if self.is_penalised() || self.sums.settings.forgets() {
            let what = match self.penalty.is_none() && self.is_penalised() {
                true => "intervals under the penalty that it chose; alpha=0 gives least squares",
                false => "intervals under a penalty or forgetting",
            };
            return Err(Error::Unsupported { method: "full", what });
        }
        rows.check_columns(self.columns())?;
        self.least_squares(false).intervals(&self.solution().model, rows, level)
    }

    /// The trace of the slopes' covariance, which the option `stop_trace` watches. It costs O(p³).
    ///
    /// With a penalty `α` it is that of `α (X'X + αI)⁻¹`, the matrix `N` of Algorithm 1. Without
    /// one it is the sum of the squared standard errors, for the noisiest target; that is infinite
    /// until every column is determined and ten rows are to spare. Under forgetting or
    /// a penalty on standardised columns there is none.
    pub fn covariance_trace(&self) -> Option<f64> {
        let (settings, sums) = (&self.sums.settings, self.all_sums());
        let (Alpha::Fixed(alpha), false) =
            (self.penalty.alpha, settings.forgets() || self.penalty.is_standardised())
        else {
            return None;
        };
        let factor = self.penalty.factor(settings, sums, None);
        let factor = at_numerical_rank(settings, &sums.moments, &factor);
        let scale = covariance_scale(sums, &factor, alpha);
        Some(
            scale.map_or(f64::INFINITY, |scale| {
                scale * factor.inverse_diagonal().iter().sum::<f64>()
            }),
        )
    }

    /// The penalty in use for each target: the given one, or the one that `auto` has chosen.
    pub fn alphas(&self) -> &[f64] {
        &self.solution().alphas
    }

    /// The ridge fits of `target` at these penalties, or at those that `alpha = auto` chooses from.
    /// It costs O(p³) and O(p²) a penalty, whatever the model's own penalty is.
    ///
    /// # Errors
    /// If there is no such target, or a penalty is not positive.
    pub fn ridge_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<Vec<RidgePoint>> {
        check_path(target, self.targets(), alphas)?;
        let sums = self.all_sums();
        let scaling = Scaling::standard(&sums.moments, sums.columns());
        let alphas = alphas.map_or_else(|| scaling.alphas().collect(), <[f64]>::to_vec);
        Ok(self.ridge_points(scaling, target, &alphas))
    }

    fn ridge_points(&self, scaling: Scaling, target: usize, alphas: &[f64]) -> Vec<RidgePoint> {
        let sums = self.all_sums();
        let path = RidgePath::scaled(&self.sums.settings, sums, &self.penalty.start, scaling);
        let slopes = path.slopes(target, alphas);
        let point = |(k, &alpha)| RidgePoint {
            alpha,
            gcv: path.gcv(target, alpha),
            deviance: path.deviance(target, alpha),
            degrees_of_freedom: path.degrees_of_freedom(alpha),
            intercept: sums.intercept(target, slopes.col_as_slice(k)),
            slopes: slopes.col_as_slice(k).to_vec(),
        };
        alphas.iter().enumerate().map(point).collect()
    }

    /// The ridge path with the errors of the halves on each other, or else the GCV scores. It is on
    /// standardised columns, unless the guard has left them as they are.
    pub(super) fn validated_path(
        &self,
        target: usize,
        alphas: Option<&[f64]>,
    ) -> Result<PenaltyPath> {
        check_path(target, self.targets(), alphas)?;
        let (halves, sums) = (self.validation.halves.as_ref(), self.all_sums());
        let weight = sums.moments.weight;
        let column_sds =
            (0..sums.columns()).map(|j| sums.moments.spread(j) / weight.sqrt()).collect();
        let standard = Scaling::standard(&sums.moments, sums.columns());
        let is_raw = self.solution().choices.get(target).is_some_and(|choice| choice.is_raw);
        let scaling = standard.raw().filter(|_| is_raw).unwrap_or(standard);
        let usual =
            scaling.alphas().map(|alpha| if halves.is_some() { rounded(alpha) } else { alpha });
        let alphas = alphas.map_or_else(|| usual.collect(), descending);
        let fits = self.ridge_points(scaling.clone(), target, &alphas);
        let held_out = halves.and_then(|halves| {
            halves.errors(&self.penalty.start, scaling.clone(), target, &alphas)
        });
        let point = |(k, fit): (usize, RidgePoint)| PathPoint {
            alpha: fit.alpha,
            cv_error: Some(held_out.as_ref().map_or(fit.gcv, |errors| errors[k]))
                .filter(|x| x.is_finite()),
            cv_std_error: None,
            degrees_of_freedom: fit.degrees_of_freedom,
            intercept: fit.intercept,
            slopes: fit.slopes,
        };
        let is_on_scale = self.penalty.is_none() || self.penalty.is_standardised();
        let alpha = is_on_scale.then(|| self.alphas()[target]);
        let points = fits.into_iter().enumerate().map(point).collect();
        Ok(PenaltyPath { l1_ratio: None, standardize: !scaling.is_raw, alpha, column_sds, points })
    }
}

impl Scored for FullKsgd {
    #[cfg(feature = "save")]
    fn features(&self) -> usize {
        self.columns()
    }

    fn information(&self, _: usize) -> Result<Information<'_>> {
        Ok(Information {
            settings: self.sums.settings,
            sums: Cow::Borrowed(self.all_sums()),
            columns: None,
        })
    }

    fn write_scores(&self, batch: Batch<'_>, target: usize, out: &mut Scores) -> Result<()> {
        batch.check_values::<f64>(self.columns(), self.targets())?;
        let (sums, slopes) = (self.all_sums(), self.solution().model.slopes_of(target));
        let (columns, level) = (self.columns(), self.sums.settings.level);
        let [origin, offset] =
            [sums.moments.origin(), sums.moments.offset()].map(|part| part[columns + target]);
        out.start(batch.rows, sums)?;
        for row in 0..batch.rows.len() {
            let (targets, weight) = batch.labels::<f64>(row, self.targets())?;
            let fitted =
                ksgd_kernels::blas::dot(level, &out.deviations[row * columns..][..columns], slopes);
            out.scores.push(weight * (((targets[target] - origin) - offset) - fitted));
            out.weights.push((weight > 0.0).then_some(weight));
        }
        Ok(())
    }
}
