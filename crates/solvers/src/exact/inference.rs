//! Standard errors and intervals from the factor.

use faer::linalg::triangular_inverse::invert_unit_upper_triangular;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::{Mat, Par};

use super::FullKsgd;
use super::factor::Factor;
use super::problem::Problem;
use super::rank::{NullSpace, condition, reveal};
use super::solution::penalised;
use crate::inference::{Spread, check_level, critical_t, f_tail};
use crate::{Alpha, Error, Interval, Result, Rows, Solver, Statistics, Status, Term};

/// Residuals below this share of the target's spread are the rounding of an exact fit.
const EXACT_FIT: f64 = 16.0 * f64::EPSILON;
/// A row that breaks a dependency by this share of the column's spread is outside the data.
const OUTSIDE: f64 = 1e-6;
/// How many rows have their leverage worked out together. At a power of two, the entries of one
/// row would compete for a few cache sets.
const LEVERAGE_ROWS: usize = 264;

/// The diagonal of the inverse of `U'DU` on the independent columns.
pub(super) fn inverse_diagonal(factor: &Factor) -> Vec<f64> {
    let columns = factor.columns();
    let mut inverse = Mat::zeros(columns, columns);
    invert_unit_upper_triangular(inverse.as_mut(), factor.upper.square(), Par::Seq);
    let mut diagonal = vec![0.0; columns];
    for i in factor.independent() {
        let reciprocal = 1.0 / factor.pivots[i];
        let entries = diagonal.iter_mut().zip(&inverse.col_as_slice(i)[..i]);
        entries.for_each(|(sum, entry)| *sum += entry * (entry * reciprocal));
        diagonal[i] = reciprocal;
    }
    diagonal
}

/// The unpenalised problem, with its rank decided.
struct Design<'a> {
    problem: Problem<'a>,
    rows: u64,
    rank: usize,
    /// The residual degrees of freedom, if the usual statistics hold.
    spare: Option<u64>,
}

impl<'a> Design<'a> {
    fn of(model: &'a FullKsgd) -> Self {
        let (settings, fit) = (&model.settings, model.whole_fit());
        let problem = Problem::new(settings, &fit.moments, &fit.factor);
        let (rows, rank) = (settings.rows_held(fit.rows), problem.factor.independent().count());
        let spare = rows.saturating_sub(rank as u64 + u64::from(fit.moments.centred));
        let is_plain = !settings.is_penalised() && !settings.forgets();
        Self { problem, rows, rank, spare: is_plain.then_some(spare) }
    }

    fn rounding_squares(&self, target: usize) -> f64 {
        let Problem { moments, factor, .. } = &self.problem;
        EXACT_FIT * EXACT_FIT * moments.squares()[factor.columns() + target]
    }

    fn residual_squares(&self, target: usize) -> f64 {
        let squares = self.problem.factor.residuals[target];
        if squares > self.rounding_squares(target) { squares } else { 0.0 }
    }

    fn spread(&self, target: usize, level: f64) -> Option<Spread> {
        let df = self.spare.filter(|&spare| spare > 0)? as f64;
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
    fn leverages(&self, points: &mut Mat<f64>) -> Vec<f64> {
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
            let blur = (moments.floor(j, OUTSIDE) / moments.weight).sqrt();
            let parts = points.col_as_slice(j).iter().zip(deviations);
            for (sum, (rest, deviation)) in leverages.iter_mut().zip(parts) {
                let is_inside = rest.abs() <= blur + OUTSIDE * deviation.abs();
                *sum = if is_inside { *sum } else { f64::INFINITY };
            }
        }
        leverages
    }

    /// That of the intercept: the fitted value at 0, with the constant columns left as they are.
    fn intercept_leverage(&self) -> f64 {
        let Problem { moments, factor, .. } = &self.problem;
        let at = |_, j| if moments.varies(j) { 0.0 } else { moments.origin()[j] };
        self.leverages(&mut Mat::from_fn(1, factor.columns(), at))[0]
    }

    /// Copies rows that have been checked to `points`, in the problem's order of columns.
    fn place(&self, rows: Rows<'_>, points: &mut Mat<f64>) -> Result<()> {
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

    /// Each column's status, and the variance of its slope over that of the noise if it has one.
    fn columns(&self) -> Vec<(Status, Option<f64>)> {
        let Problem { moments, factor, .. } = &self.problem;
        let null_space = NullSpace::of(moments, factor);
        let status = |j| match &null_space {
            _ if !moments.varies(j) => Status::Constant,
            Some(space) if factor.pivots[j] == 0.0 || space.involves(j) => Status::Dependent,
            _ => Status::Determined,
        };
        let variances = self.spare.filter(|&spare| spare > 0).map(|_| inverse_diagonal(factor));
        let variance = |j: usize| variances.as_ref().map(|variances| variances[j]);
        let mut columns: Vec<_> = (0..factor.columns()).map(|j| (status(j), variance(j))).collect();
        self.problem.to_columns(&mut columns);
        columns
    }

    /// Fills in what describes the fit as a whole, given its residual sum of squares.
    fn describe(&self, target: usize, residual: f64, statistics: &mut Statistics) {
        let Problem { moments, factor, .. } = &self.problem;
        if !moments.varies(factor.columns() + target) {
            return;
        }
        let parts = factor.independent().map(|i| {
            let theta = factor.theta(i, target);
            factor.pivots[i] * theta * theta
        });
        let explained: f64 = parts.sum();
        let unexplained = residual / (explained + self.residual_squares(target));
        statistics.r2 = Some(1.0 - unexplained).filter(|r2| r2.is_finite());
        let Some(df) = self.spare.filter(|&spare| spare > 0).map(|spare| spare as f64) else {
            return;
        };
        let rank = self.rank as f64;
        statistics.adjusted_r2 = statistics.r2.map(|_| 1.0 - unexplained * (df + rank) / df);
        statistics.f_statistic = Some(explained / rank / (residual / df)).filter(|f| !f.is_nan());
        statistics.f_p_value = statistics.f_statistic.map(|f| f_tail(f, rank, df));
    }
}

impl FullKsgd {
    /// The regression table of each target, with confidence intervals at `level`. It costs O(p³).
    ///
    /// Weights count as inverse variances, as in weighted least squares. Under a penalty or
    /// forgetting the usual standard errors are wrong, so there are none.
    ///
    /// # Errors
    /// Unless `level` is between 0 and 1.
    pub fn statistics(&self, level: f64) -> Result<Vec<Statistics>> {
        check_level(level)?;
        self.check_memory_to_read(1)?;
        let (design, solution, simd) = (Design::of(self), self.solution(), self.settings.level);
        let (columns, intercept_leverage) = (design.columns(), design.intercept_leverage());
        let condition = condition(simd, &design.problem.moments, &design.problem.factor);
        let of_target = |target| {
            let (slopes, spread) = (solution.slopes_of(target), design.spread(target, level));
            let term =
                |j: usize| Term::new(Some(j), slopes[j], columns[j].0, columns[j].1.zip(spread));
            let intercept = design.problem.moments.centred.then(|| {
                let status = if intercept_leverage.is_finite() {
                    Status::Determined
                } else {
                    Status::Dependent
                };
                let estimate = solution.centre.intercept(target, slopes);
                Term::new(None, estimate, status, Some(intercept_leverage).zip(spread))
            });
            let mut statistics = Statistics {
                rows: design.rows,
                rank: design.rank,
                level,
                intercept,
                terms: (0..self.columns()).map(term).collect(),
                residual_df: design.spare,
                residual_sd: spread.map(|spread| spread.sd),
                condition,
                alpha: solution.alphas[target],
                ..Statistics::default()
            };
            let residual = match self.settings.is_penalised() {
                true => self.whole_fit().factor.loss(simd, target, slopes),
                false => design.residual_squares(target),
            };
            design.describe(target, residual, &mut statistics);
            statistics
        };
        Ok((0..self.targets()).map(of_target).collect())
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
        if self.settings.is_penalised() || self.settings.forgets() {
            return Err(Error::Unsupported {
                method: "full",
                what: "intervals under a penalty or forgetting",
            });
        }
        rows.check_columns(self.columns())?;
        self.check_memory_to_read(0)?;
        let (design, mut predictions) = (Design::of(self), Vec::new());
        let spreads: Vec<_> =
            (0..self.targets()).map(|target| design.spread(target, level)).collect();
        let mut intervals = Vec::with_capacity(rows.len() * self.targets());
        let mut points = Mat::zeros(LEVERAGE_ROWS.min(rows.len()), self.columns());
        for first in (0..rows.len()).step_by(LEVERAGE_ROWS) {
            let part = rows.slice(first..rows.len().min(first + LEVERAGE_ROWS));
            points.truncate(part.len(), self.columns());
            predictions.resize(part.len() * self.targets(), 0.0);
            self.predict_into(part, &mut predictions).map_err(|error| error.after_rows(first))?;
            design.place(part, &mut points)?;
            let leverages = design.leverages(&mut points);
            for (row, leverage) in predictions.chunks(self.targets()).zip(leverages) {
                for (&prediction, &spread) in row.iter().zip(&spreads) {
                    intervals.push(Interval::new(prediction, leverage, spread));
                }
            }
        }
        Ok(intervals)
    }

    /// The trace of the slopes' covariance, which the option `stop_trace` watches. It costs O(p³).
    ///
    /// With a penalty `α` it is that of `α (X'X + αI)⁻¹`, the matrix `N` of Algorithm 1. Without
    /// one it is the sum of the squared standard errors, for the noisiest target; that is infinite
    /// until every column is determined and ten rows are to spare. Under forgetting or
    /// `alpha = auto` there is none.
    pub fn covariance_trace(&self) -> Option<f64> {
        let (settings, fit) = (&self.settings, self.whole_fit());
        (!settings.forgets() && settings.alpha != Alpha::Auto).then(|| {
            let factor = penalised(settings, fit);
            let factor = reveal(settings, &fit.moments, &factor);
            super::stop::noise(settings, fit, &factor).map_or(f64::INFINITY, |noise| {
                noise * inverse_diagonal(&factor).iter().sum::<f64>()
            })
        })
    }
}
