//! Least squares from one pass: the [`Sums`] of some rows, the ways for rows to join them, and
//! their solution. Nothing here knows a penalty.

mod accumulator;
mod basis;
mod block;
mod check;
mod cholesky;
mod factor;
mod gram;
mod householder;
mod memory;
mod moments;
mod offer;
mod packed;
mod problem;
mod products;
mod rank;
mod reduction;
mod rotation;
mod rounded;
mod settings;
#[cfg(feature = "save")]
mod snapshot;
mod sparse;
mod stop;
mod sums;
mod thresholds;
mod warm_start;
mod window;

pub(crate) use accumulator::Accumulator;
pub(crate) use factor::Factor;
pub(crate) use memory::check_memory;
pub(crate) use moments::Moments;
pub(crate) use offer::Picked;
pub(crate) use problem::{Problem, with_targets};
pub(crate) use rank::{NullSpace, at_numerical_rank, condition, scaled_rows};
pub(crate) use rotation::Run;
pub(crate) use settings::Settings;
pub(crate) use stop::{Stop, covariance_scale};
pub(crate) use sums::{MOST_COLUMNS, Sums, sources_of};
pub(crate) use warm_start::WarmStart;
pub(crate) use window::{Rolling, Window};
