//! What a fit found, as plain values.

use std::fmt;

use super::{Regression, RunningError};
use crate::{Method, Result, Solver};

/// What a fit found. It displays as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The method that ran.
    pub method: Method,
    /// How many rows of non-zero weight were learned.
    pub rows: u64,
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The fit of each target.
    pub targets: Vec<TargetSummary>,
}

/// The fit of one target.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetSummary {
    /// The target's name.
    pub name: String,
    /// The intercept; 0 if none was fitted.
    pub intercept: f64,
    /// One slope for each column.
    pub slopes: Vec<f64>,
    /// The error of predictions made before their rows were learned, if any were measured.
    pub running_error: Option<RunningError>,
}

impl Regression {
    /// What the fit has found so far.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn summary(&self) -> Result<Summary> {
        let fit = self.coefficients();
        let target = |(target, name): (usize, &String)| TargetSummary {
            name: name.clone(),
            intercept: fit.intercepts[target],
            slopes: fit.slopes_of(target).to_vec(),
            running_error: self.running_error(target),
        };
        Ok(Summary {
            method: self.method(),
            rows: self.rows(),
            columns: (0..self.columns()).map(|j| self.column_name(j).into_owned()).collect(),
            targets: self.target_names().iter().enumerate().map(target).collect(),
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for target in &self.targets {
            writeln!(formatter, "{}: method {}, {} rows", target.name, self.method, self.rows)?;
            writeln!(formatter, "(intercept) {}", target.intercept)?;
            for (name, slope) in self.columns.iter().zip(&target.slopes) {
                writeln!(formatter, "{name} {slope}")?;
            }
        }
        Ok(())
    }
}
