//! The gradient methods: SGD, the AdaGrad family and the stochastic quasi-Newton methods.
//!
//! The dense ones share a [`frame::Frame`], which checks, centres and scales each row, and differ
//! only in their [`descent::Rule`].

mod descent;
mod frame;
mod options;
mod pace;
mod scales;
mod sgd;

pub use options::{Schedule, StepOptions};
pub use sgd::{Sgd, SgdOptions};
