//! What the model can say beyond its coefficients.

use std::borrow::Cow;

use super::FullKsgd;
use crate::error::check_positive;
use crate::exact::{at_numerical_rank, covariance_scale};
use crate::inference::{Information, LeastSquares, LogWeights, Scored, Scores, check_level};
use crate::penalty::RidgePath;
use crate::{Alpha, Batch, Error, Interval, Result, RidgePoint, Rows, Solver, Statistics};

impl FullKsgd {
    pub(crate) fn log_weights(&self) -> LogWeights {
        let Some((window, _)) = &self.window else { return self.log_weights };
        let mut held = LogWeights::default();
        held.add(window.held().map(|(_, weight)| weight));
        held
    }

    fn least_squares(&self) -> LeastSquares<'_> {
        LeastSquares::new(&self.sums.settings, self.all_sums(), !self.penalty.is_none())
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
        let fit = self.least_squares();
        let mut tables = fit.tables(&self.solution().model, level);
        for (target, table) in tables.iter_mut().enumerate() {
            table.alpha = self.alphas()[target];
            table.set_likelihood(fit.residual_squares(target), self.log_weights().sum());
        }
        Ok(tables)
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
        let mut all = self.select_columns(&kept)?.statistics(level)?;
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
        if !self.penalty.is_none() || self.sums.settings.forgets() {
            return Err(Error::Unsupported {
                method: "full",
                what: "intervals under a penalty or forgetting",
            });
        }
        rows.check_columns(self.columns())?;
        self.least_squares().intervals(&self.solution().model, rows, level)
    }

    /// The trace of the slopes' covariance, which the option `stop_trace` watches. It costs O(p³).
    ///
    /// With a penalty `α` it is that of `α (X'X + αI)⁻¹`, the matrix `N` of Algorithm 1. Without
    /// one it is the sum of the squared standard errors, for the noisiest target; that is infinite
    /// until every column is determined and ten rows are to spare. Under forgetting or
    /// `alpha = auto` there is none.
    pub fn covariance_trace(&self) -> Option<f64> {
        let (settings, sums) = (&self.sums.settings, self.all_sums());
        let (Alpha::Fixed(alpha), false) = (self.penalty.alpha, settings.forgets()) else {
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
        if target >= self.targets() {
            let (expected, found) = (target.saturating_add(1), self.targets());
            return Err(Error::Length { what: "or more targets", expected, found });
        }
        alphas.unwrap_or_default().iter().try_for_each(|&alpha| check_positive("alpha", alpha))?;
        let sums = self.all_sums();
        let path = RidgePath::new(&self.sums.settings, sums, &self.penalty.start);
        let point = |alpha| {
            let mut slopes = vec![0.0; self.columns()];
            path.slopes(target, alpha, &mut slopes);
            RidgePoint {
                alpha,
                gcv: path.gcv(target, alpha),
                deviance: path.deviance(target, alpha),
                degrees_of_freedom: path.degrees_of_freedom(alpha),
                intercept: sums.intercept(target, &slopes),
                slopes,
            }
        };
        Ok(alphas
            .map_or_else(|| path.alphas().collect(), <[f64]>::to_vec)
            .into_iter()
            .map(point)
            .collect())
    }
}

impl Scored for FullKsgd {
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
