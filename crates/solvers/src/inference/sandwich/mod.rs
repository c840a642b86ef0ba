//! Sandwich covariances: `(X'WX)⁻¹` on both sides of the products of the rows' scores.
//!
//! A row's *term* is its score times `[1, deviations]`. Each kind of error sums
//! the terms in its own way before it multiplies them out: not at all, over a moving window, or by
//! cluster.

mod clusters;
mod lags;
mod meat;
mod nesting;
mod pass;
mod request;
mod squares;

pub(crate) use meat::Meat;
pub(crate) use pass::MeatPass;
pub(crate) use request::Sandwich;
