//! Penalties, applied to [`Sums`](crate::exact::Sums) that hold none.

mod ridge;
mod running;
mod tridiagonal;

pub(crate) use ridge::RidgePath;
pub use ridge::RidgePoint;
pub(crate) use running::{Penalty, RunningRidge};
