//! Penalties, applied to [`Sums`](crate::exact::Sums) that hold none.

mod choice;
mod elastic_net;
mod folds;
mod halves;
mod held_out;
mod lanczos;
mod ridge;
mod running;
mod scaling;
mod tridiagonal;

pub(crate) use crate::penalty_path::{check_path, descending};
use crate::{PathPoint, PenaltyPath};
pub(crate) use choice::Choice;
pub(crate) use elastic_net::ElasticNet;
pub(crate) use folds::accepted;
pub(crate) use halves::Halves;
pub(crate) use ridge::RidgePath;
pub use ridge::RidgePoint;
pub(crate) use running::{Penalty, RunningRidge};
pub(crate) use scaling::Scaling;

use crate::{Alpha, Error, Result};

/// A penalty to three digits, so that what is printed of it is all of it.
pub(crate) fn rounded(alpha: f64) -> f64 {
    format!("{alpha:.2e}").parse().unwrap_or(alpha)
}

pub(crate) fn check_alpha(alpha: Alpha) -> Result<()> {
    match alpha {
        Alpha::Fixed(alpha) if !(0.0..=1e200).contains(&alpha) => {
            Err(Error::option("alpha", format!("must be from 0 to 1e200, not {alpha}")))
        }
        _ => Ok(()),
    }
}
