//! The maximum-likelihood fit of rows that can be read again.

mod convergence;
mod direction;
mod gradient;
mod guard;
mod low_rank;
mod pass;
mod search;
#[cfg(feature = "save")]
mod snapshot;
mod step;
mod survey;
mod table;

pub(super) use self::search::Search;
pub(super) use self::survey::Survey;
use super::prior::Penalty;
use super::working::WorkingSums;
use crate::{LinearModel, Result};

/// How a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Converged,
    /// The likelihood has no maximum. The slopes that it does determine have converged.
    Separated,
    Unconverged,
}

#[derive(Clone, Debug)]
pub(super) struct Fitted {
    pub survey: Survey,
    origin: Vec<f64>,
    /// The linear predictor at the origin, and then the slopes.
    coefficients: Vec<f64>,
    pub penalty: Penalty,
    pub outcome: Outcome,
    pub passes: usize,
    /// The least loss that was found, and that of an intercept alone.
    loss: Option<f64>,
    null_loss: Option<f64>,
    pub is_wide: bool,
    /// The working problem at the fit, unless it is wide or has not converged.
    pub sums: Option<WorkingSums>,
    /// Under separation, the same where the separated rows weigh nothing.
    limit: Option<WorkingSums>,
}

impl Fitted {
    pub fn model(&self) -> Result<LinearModel> {
        LinearModel::new(&self.origin, &self.coefficients[..1], &self.coefficients[1..])
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        if self.sums.is_some() {
            crate::full::check_size(columns, 2, None)?;
        }
        let (mut origin, mut coefficients) = (vec![0.0; columns], vec![0.0; 1 + columns]);
        coefficients[0] = self.coefficients[0];
        for (j, &to) in positions.iter().enumerate() {
            (origin[to as usize], coefficients[1 + to as usize]) =
                (self.origin[j], self.coefficients[1 + j]);
        }
        let [sums, limit] = [&self.sums, &self.limit].map(|sums| {
            sums.as_ref().filter(|_| !self.is_wide).map(|sums| sums.remapped(columns, positions))
        });
        Ok(Self {
            survey: self.survey.remapped(columns, positions),
            origin,
            coefficients,
            sums,
            limit,
            ..*self
        })
    }
}
