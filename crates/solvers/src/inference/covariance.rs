//! The covariance of the coefficients, and tests of several at once.

use faer::{Col, Mat, MatRef, Side};

use super::{Statistics, Status, Term, f_tail};
use crate::{Error, Result};

/// A combination of standardised coefficients with less variance than this has none.
const SINGULAR: f64 = 1e-13;

/// The estimated covariance of the coefficients of one target.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Covariance {
    /// The coefficients in the matrix's order: the intercept if there is one, and then the slopes.
    pub terms: Vec<Term>,
    /// It is NaN in the row and the column of a coefficient that has no standard error.
    pub matrix: Mat<f64>,
    /// The degrees of freedom of its t and F tests; infinite for z and χ² tests.
    pub df: f64,
}

/// A test of whether some coefficients are all 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "save", derive(serde::Serialize))]
#[non_exhaustive]
pub struct WaldTest {
    /// Wald's statistic over the count of coefficients.
    pub f_statistic: f64,
    /// The count of coefficients.
    pub numerator_df: usize,
    /// The covariance's degrees of freedom. If they are infinite, Wald's statistic is χ².
    pub denominator_df: f64,
    /// The probability of a larger statistic if all are 0.
    pub p_value: f64,
}

impl Covariance {
    /// The covariance that goes with a table, given a multiple of it for the same terms.
    pub(crate) fn scaled_to(table: &Statistics, unscaled: MatRef<'_, f64>) -> Self {
        let terms: Vec<Term> = table.intercept.iter().chain(&table.terms).copied().collect();
        let scale = |(i, term): (usize, &Term)| match term.std_error {
            Some(0.0) => 0.0,
            error => error.map_or(f64::NAN, |error| error / unscaled[(i, i)].sqrt()),
        };
        let scales: Vec<f64> = terms.iter().enumerate().map(scale).collect();
        let matrix = Mat::from_fn(terms.len(), terms.len(), |i, j| {
            scales[i] * scales[j] * unscaled[(i.max(j), i.min(j))]
        });
        Self { terms, matrix, df: table.test_df.unwrap_or(f64::INFINITY) }
    }

    /// Tests whether the slopes of these columns are all 0.
    ///
    /// # Errors
    /// If a column has no term or no standard error, or their covariance is singular, as it is
    /// with no more clusters than columns.
    pub fn wald_test(&self, columns: &[usize]) -> Result<WaldTest> {
        let refusal = |reason: &str| Error::Columns(format!("there is no Wald test: {reason}"));
        let mut columns = columns.to_vec();
        columns.sort_unstable();
        columns.dedup();
        let is_wanted =
            |term: &Term| term.column.is_some_and(|column| columns.binary_search(&column).is_ok());
        let places: Vec<usize> =
            (0..self.terms.len()).filter(|&i| is_wanted(&self.terms[i])).collect();
        if places.is_empty() || places.len() < columns.len() {
            return Err(refusal("it needs columns that are in the table"));
        }
        let error = |&i: &usize| {
            self.terms[i].std_error.filter(|_| self.terms[i].status == Status::Determined)
        };
        let errors: Option<Vec<f64>> = places.iter().map(error).collect();
        let errors = errors.ok_or_else(|| refusal("a term has no standard error"))?;
        let count = places.len();
        let correlations = Mat::from_fn(count, count, |i, j| {
            self.matrix[(places[i], places[j])] / errors[i] / errors[j]
        });
        let factor = correlations.llt(Side::Lower).ok();
        let factor =
            factor.filter(|factor| (0..count).all(|i| factor.L()[(i, i)].powi(2) > SINGULAR));
        let factor = factor.filter(|_| count as f64 <= self.df).ok_or_else(|| {
            refusal("the terms' covariance is singular, as it is with too few clusters")
        })?;
        let mut t = Col::from_fn(count, |i| self.terms[places[i]].estimate / errors[i]);
        factor.L().solve_lower_triangular_in_place(t.as_mat_mut());
        let f_statistic = t.squared_norm_l2() / count as f64;
        let p_value = f_tail(f_statistic, count as f64, self.df);
        Ok(WaldTest { f_statistic, numerator_df: count, denominator_df: self.df, p_value })
    }
}
