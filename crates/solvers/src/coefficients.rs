//! A fitted linear function, as plain values.

use crate::error::check_length;
use crate::{Error, Result};

/// The intercept and slopes of each target.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients {
    /// One for each target; 0 without an intercept.
    pub intercepts: Vec<f64>,
    /// One for each column of the first target, then those of the second, and so on.
    pub slopes: Vec<f64>,
}

impl Coefficients {
    /// The slopes of one target.
    ///
    /// # Panics
    /// If there is no such target.
    pub fn slopes_of(&self, target: usize) -> &[f64] {
        let columns = self.slopes.len() / self.intercepts.len();
        &self.slopes[target * columns..][..columns]
    }

    /// The same with slopes of 0 for further columns, up to `columns`.
    pub(crate) fn widened(self, columns: usize) -> Self {
        let targets = self.intercepts.len();
        if self.slopes.len() == targets * columns {
            return self;
        }
        let mut slopes = vec![0.0; targets * columns];
        for target in 0..targets {
            let known = self.slopes_of(target);
            slopes[target * columns..][..known.len()].copy_from_slice(known);
        }
        Self { slopes, ..self }
    }
}

/// Checks slopes that a solver is to start from.
pub(crate) fn check_start<T: ksgd_kernels::Real>(slopes: &[f64], expected: usize) -> Result<()> {
    check_length("starting slopes", expected, slopes.len())?;
    match slopes.iter().position(|slope| !crate::rows::is_safe::<T>(slope * slope)) {
        Some(index) => {
            Err(Error::option("start", format!("slope {} is {:?}", index + 1, slopes[index])))
        }
        None => Ok(()),
    }
}
