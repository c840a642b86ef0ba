//! Standard errors and intervals from the factor.

use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::{Mat, Par};

use super::{Interval, Spread, StandardErrors, Statistics, Status, Term, critical_t, f_tail};
use crate::exact::{NullSpace, Problem, Settings, Sums, condition};
use crate::{LinearModel, Result, Rows};

/// Residuals below this share of the target's spread are the rounding of an exact fit.
const EXACT_FIT: f64 = 16.0 * f64::EPSILON;
/// A row that breaks a dependency by this share of the column's spread is outside the data.
const OUTSIDE: f64 = 1e-6;
/// How many rows have their leverage worked out together. At a power of two, the entries of one
/// row would compete for a few cache sets.
const LEVERAGE_ROWS: usize = 264;

/// Without an intercept, the columns hold a constant if they explain all but this share of one.
const CONSTANT: f64 = 1e-11;

/// The unpenalised problem, with its rank decided.
pub(crate) struct LeastSquares<'a> {
    pub problem: Problem<'a>,
    pub rows: u64,
    pub rank: usize,
    /// The residual degrees of freedom, if the usual statistics hold.
    pub residual_df: Option<u64>,
}

impl<'a> LeastSquares<'a> {
    pub fn new(settings: &Settings, sums: &'a Sums, is_penalised: bool) -> Self {
        let problem = Problem::new(settings, &sums.moments, &sums.factor);
        let (rows, rank) = (sums.rows(), problem.factor.independent().count());
        let residual_df = rows.saturating_sub(rank as u64 + u64::from(sums.moments.centred));
        let is_plain = !is_penalised && !settings.forgets();
        Self { problem, rows, rank, residual_df: is_plain.then_some(residual_df) }
    }

    fn rounding_squares(&self, target: usize) -> f64 {
        let Problem { moments, factor, .. } = &self.problem;
        EXACT_FIT * EXACT_FIT * moments.squares()[factor.columns() + target]
    }

    pub fn residual_squares(&self, target: usize) -> f64 {
        let squares = self.problem.factor.residuals[target];
        if squares > self.rounding_squares(target) { squares } else { 0.0 }
    }

    pub fn spread(&self, target: usize, level: f64) -> Option<Spread> {
        let df = self.residual_df.filter(|&df| df > 0)? as f64;
        Some(Spread {
            sd: (self.residual_squares(target) / df).sqrt(),
            df,
            t: critical_t(level, df),
            rounding: self.rounding_squares(target).sqrt(),
        })
    }

    /// The variance of the fitted value at each row of `points`, over that of the noise. It is
    /// infinite where the rows do not determine the value. The columns are in the problem's order,
    /// and are overwritten.
    pub fn leverages(&self, points: &mut Mat<f64>) -> Vec<f64> {
        let Problem { moments, factor, .. } = &self.problem;
        let mut dependent = Vec::new();
        for j in 0..factor.columns() {
            let (origin, offset) = (moments.origin()[j], moments.offset()[j]);
            let column = points.col_as_slice_mut(j);
            column.iter_mut().for_each(|x| *x = (*x - origin) - offset);
            if factor.pivots[j] == 0.0 {
                dependent.push((j, column.to_vec()));
            }
        }
        let lower = factor.upper.square().transpose();
        solve_unit_lower_triangular_in_place(lower, points.transpose_mut(), Par::Seq);
        let of_mean = if moments.centred { 1.0 / moments.weight } else { 0.0 };
        let mut leverages = vec![of_mean; points.nrows()];
        for j in factor.independent() {
            let reciprocal = 1.0 / factor.pivots[j];
            let parts = leverages.iter_mut().zip(points.col_as_slice(j));
            parts.for_each(|(sum, rest)| *sum += rest * (rest * reciprocal));
        }
        for (j, deviations) in dependent {
            let rounding = (moments.tolerance(j, OUTSIDE) / moments.weight).sqrt();
            let parts = points.col_as_slice(j).iter().zip(deviations);
            for (sum, (rest, deviation)) in leverages.iter_mut().zip(parts) {
                let is_inside = rest.abs() <= rounding + OUTSIDE * deviation.abs();
                *sum = if is_inside { *sum } else { f64::INFINITY };
            }
        }
        leverages
    }

    /// That of the intercept: the fitted value at 0, with the constant columns left as they are.
    pub fn intercept_leverage(&self) -> f64 {
        let Problem { moments, factor, .. } = &self.problem;
        let at = |_, j| if moments.varies(j) { 0.0 } else { moments.origin()[j] };
        self.leverages(&mut Mat::from_fn(1, factor.columns(), at))[0]
    }

    /// Copies rows that have been checked to `points`, in the problem's order of columns.
    pub fn place(&self, rows: Rows<'_>, points: &mut Mat<f64>) -> Result<()> {
        let mut scratch = vec![0.0; points.ncols()];
        for point in 0..rows.len() {
            let row = rows.dense_row(point, &mut scratch)?;
            let places = points.row_mut(point).iter_mut();
            match self.problem.order() {
                None => places.zip(row).for_each(|(place, x)| *place = *x),
                Some(order) => places.zip(order).for_each(|(place, &j)| *place = row[j]),
            }
        }
        Ok(())
    }

    /// Each column's status, and the variance of its slope over that of the noise if asked.
    pub fn columns(&self, with_variances: bool) -> Vec<(Status, Option<f64>)> {
        let Problem { moments, factor, .. } = &self.problem;
        let null_space = NullSpace::of(moments, factor);
        let status = |j| match &null_space {
            _ if !moments.varies(j) => Status::Constant,
            Some(space) if factor.pivots[j] == 0.0 || space.involves(j) => Status::Dependent,
            _ => Status::Determined,
        };
        let variances = with_variances.then(|| factor.inverse_diagonal());
        let variance = |j: usize| variances.as_ref().map(|variances| variances[j]);
        let mut columns: Vec<_> = (0..factor.columns()).map(|j| (status(j), variance(j))).collect();
        self.problem.to_columns(&mut columns);
        columns
    }

    /// Without an intercept, a column of ones along the factor's orthonormal columns, if they span it.
    fn constant_in_span(&self) -> Option<Vec<f64>> {
        let Problem { settings, moments, factor, .. } = &self.problem;
        let mut ones = moments.totals().to_vec();
        factor.solve_transposed(settings.level, &mut ones);
        let ones: Vec<f64> =
            factor.independent().map(|i| ones[i] / factor.pivots[i].sqrt()).collect();
        let unexplained = 1.0 - ones.iter().map(|x| x * x).sum::<f64>() / moments.weight;
        (unexplained.abs() < CONSTANT).then_some(ones)
    }

    /// Fills in what describes the fit as a whole, given its residual sum of squares.
    fn describe(&self, target: usize, residual: f64, statistics: &mut Statistics) {
        let Problem { moments, factor, .. } = &self.problem;
        let constant = if moments.centred { None } else { self.constant_in_span() };
        statistics.centred = moments.centred || constant.is_some();
        statistics.model_df = self.rank - usize::from(constant.is_some());
        let part = |i: usize| factor.pivots[i].sqrt() * factor.theta(i, target);
        let mut fitted: Vec<f64> = factor.independent().map(part).collect();
        if let Some(ones) = constant {
            let dot = |x: &[f64]| x.iter().zip(&ones).map(|(x, one)| x * one).sum::<f64>();
            let mean = dot(&fitted) / dot(&ones);
            fitted.iter_mut().zip(&ones).for_each(|(x, one)| *x -= mean * one);
        }
        let explained: f64 = fitted.iter().map(|x| x * x).sum();
        let total = explained + self.residual_squares(target);
        if !moments.varies(factor.columns() + target) || total <= self.rounding_squares(target) {
            return;
        }
        statistics.r2 = Some(1.0 - residual / total).filter(|r2| r2.is_finite());
        let Some(df) = self.residual_df.filter(|&df| df > 0).map(|df| df as f64) else { return };
        let model_df = statistics.model_df as f64;
        statistics.adjusted_r2 = statistics.r2.map(|r2| 1.0 - (1.0 - r2) * (df + model_df) / df);
        let f = explained / model_df / (residual / df);
        statistics.f_statistic = Some(f).filter(|f| model_df > 0.0 && !f.is_nan());
        statistics.f_p_value = statistics.f_statistic.map(|f| f_tail(f, model_df, df));
    }

    /// The regression table of each target of `model`, with confidence intervals at `level`.
    pub fn tables(&self, model: &LinearModel, level: f64) -> Vec<Statistics> {
        let Problem { settings, moments, factor, .. } = &self.problem;
        let (columns, intercept_leverage) =
            (self.columns(self.residual_df > Some(0)), self.intercept_leverage());
        let condition = self.condition();
        let of_target = |target| {
            let (slopes, spread) = (model.slopes_of(target), self.spread(target, level));
            let term =
                |j: usize| Term::new(Some(j), slopes[j], columns[j].0, columns[j].1.zip(spread));
            let intercept = moments.centred.then(|| {
                let is_known = intercept_leverage.is_finite();
                let status = if is_known { Status::Determined } else { Status::Dependent };
                Term::new(
                    None,
                    model.intercept(target),
                    status,
                    Some(intercept_leverage).zip(spread),
                )
            });
            let mut statistics = Statistics {
                rows: self.rows,
                rank: self.rank,
                level,
                intercept,
                terms: (0..factor.columns()).map(term).collect(),
                residual_df: self.residual_df,
                residual_sd: spread.map(|spread| spread.sd),
                se: spread.map(|_| StandardErrors::Classical.to_string()),
                test_df: spread.map(|spread| spread.df),
                condition,
                ..Statistics::default()
            };
            let residual = match self.residual_df {
                Some(_) => self.residual_squares(target),
                None => factor.loss(settings.level, target, &self.problem.in_order(slopes)),
            };
            self.describe(target, residual, &mut statistics);
            statistics
        };
        (0..factor.targets()).map(of_target).collect()
    }

    /// The predictions of `model` with their uncertainty, those of one row together.
    pub fn intervals(
        &self,
        model: &LinearModel,
        rows: Rows<'_>,
        level: f64,
    ) -> Result<Vec<Interval>> {
        let targets = model.targets();
        let Settings { level: simd, threads, .. } = self.problem.settings;
        let spreads: Vec<_> = (0..targets).map(|target| self.spread(target, level)).collect();
        let mut predictions = vec![0.0; rows.len() * targets];
        model.predict_at(simd, threads, rows, &mut predictions)?;
        let mut intervals = Vec::with_capacity(predictions.len());
        for (row, leverage) in predictions.chunks(targets).zip(self.leverages_of(rows)?) {
            for (&prediction, &spread) in row.iter().zip(&spreads) {
                intervals.push(Interval::new(prediction, leverage, spread));
            }
        }
        Ok(intervals)
    }

    /// The [`leverages`](Self::leverages) of rows that have been checked.
    pub fn leverages_of(&self, rows: Rows<'_>) -> Result<Vec<f64>> {
        let (columns, mut leverages) =
            (self.problem.factor.columns(), Vec::with_capacity(rows.len()));
        let mut points = Mat::zeros(LEVERAGE_ROWS.min(rows.len()), columns);
        for first in (0..rows.len()).step_by(LEVERAGE_ROWS) {
            let part = rows.slice(first..rows.len().min(first + LEVERAGE_ROWS));
            points.truncate(part.len(), columns);
            self.place(part, &mut points)?;
            leverages.extend(self.leverages(&mut points));
        }
        Ok(leverages)
    }

    /// An estimate of the condition number of the independent columns, standardised.
    pub fn condition(&self) -> f64 {
        condition(self.problem.settings.level, &self.problem.moments, &self.problem.factor)
    }
}
