//! Many fits, as the columns of a table.

use ksgd_kernels::lanes::{Fit, Layout};

use super::tile::Outputs;
use crate::numeric::aligned::ask_for_huge_pages;

/// One fit for each group or for each row, a column for each result. NaN is a value that the rows
/// do not determine, and a column that was not asked for is empty.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fits {
    /// The intercepts; 0 without `fit_intercept`.
    pub intercepts: Vec<f64>,
    /// A column for each feature.
    pub slopes: Vec<Vec<f64>>,
    /// For the fits of rows: each row's prediction from before it was learned.
    pub predictions: Vec<f64>,
    /// For the fits of groups: how many rows each holds.
    pub rows: Vec<f64>,
    /// The standard errors of the intercept and then of each slope. The usual ones would be wrong
    /// under decay, so there are none then.
    pub errors: Vec<Vec<f64>>,
    /// R², uncentred without an intercept.
    pub r_squared: Vec<f64>,
    /// The residual standard deviation, where there are errors.
    pub residual_sd: Vec<f64>,
    pub(crate) has_statistics: bool,
}

/// Which columns to fill, besides the coefficients.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub predictions: bool,
    pub r_squared: bool,
    pub errors: bool,
}

impl Fits {
    pub(super) fn zeros(length: usize, columns: usize, wanted: Wanted) -> Self {
        let column = |is_wanted| {
            let mut column = vec![0.0; if is_wanted { length } else { 0 }];
            ask_for_huge_pages(&mut column);
            column
        };
        Self {
            intercepts: column(true),
            slopes: (0..columns).map(|_| column(true)).collect(),
            predictions: column(wanted.predictions),
            rows: column(!wanted.predictions),
            errors: (0..=columns).filter(|_| wanted.errors).map(|_| column(true)).collect(),
            r_squared: column(wanted.r_squared),
            residual_sd: column(wanted.errors),
            has_statistics: wanted.r_squared,
        }
    }

    /// The columns in use that the kernels fill, each with the place of its result.
    fn results(&mut self, layout: Layout) -> (Vec<(usize, &mut Vec<f64>)>, &mut Vec<f64>) {
        let (has_errors, errors) = (!self.errors.is_empty(), Fit(layout).errors());
        let coefficients = [&mut self.intercepts].into_iter().chain(&mut self.slopes);
        let results = (Fit::COEFFICIENTS..)
            .zip(coefficients)
            .chain((errors..).zip(&mut self.errors))
            .chain(self.has_statistics.then_some((Fit::R_SQUARED, &mut self.r_squared)))
            .chain(has_errors.then_some((Fit::RESIDUAL_SD, &mut self.residual_sd)));
        (results.collect(), &mut self.predictions)
    }

    pub(super) fn outputs(&mut self, layout: Layout) -> Outputs<'_> {
        let statistics = self.has_statistics;
        let (results, predictions) = self.results(layout);
        let results =
            results.into_iter().map(|(result, column)| (result, &mut column[..])).collect();
        Outputs { predictions, results, statistics }
    }

    /// The columns in use, with the predictions last.
    fn columns(&mut self) -> Vec<&mut Vec<f64>> {
        let (results, predictions) =
            self.results(Layout { columns: self.slopes.len(), intercept: true });
        results.into_iter().map(|(_, column)| column).chain([predictions]).collect()
    }

    /// For the fits of rows. New ones are NaN.
    pub(crate) fn resize(&mut self, length: usize) {
        self.columns().into_iter().for_each(|column| column.resize(length, f64::NAN));
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        for column in self.columns() {
            column.reserve_exact(more);
            ask_for_huge_pages(column);
        }
    }

    /// For the fits of groups: those of these codes. One past the last has had no rows.
    pub(crate) fn picked(mut self, groups: &[u32]) -> Self {
        let pick = |column: &mut Vec<f64>, absent: f64| {
            *column = groups
                .iter()
                .map(|&group| column.get(group as usize).copied().unwrap_or(absent))
                .collect();
        };
        self.columns().into_iter().rev().skip(1).for_each(|column| pick(column, f64::NAN));
        pick(&mut self.rows, 0.0);
        self
    }
}
