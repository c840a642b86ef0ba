//! The gradient methods: SGD, the AdaGrad family and the stochastic quasi-Newton methods.
//!
//! The dense ones share a [`frame::Frame`], which checks, centres and scales each row, and differ
//! only in their [`descent::Rule`].

mod adagrad;
mod descent;
mod first_order;
mod frame;
mod lbfgs;
mod matrix_ada;
mod metrics;
mod options;
mod pace;
mod quasi_newton;
mod rada_vr;
mod scales;
mod sgd;
mod sketch;
mod sparse;
mod spectrum;
mod stack;
mod wrapper;

pub use adagrad::AdaGrad;
pub use matrix_ada::{AdaFull, AdaLr, LowRankOptions, RadaGrad};
pub use options::{Schedule, StepOptions};
pub use quasi_newton::{Olbfgs, QuasiNewtonOptions, Sqn};
pub use rada_vr::RadaVr;
pub use sgd::{Sgd, SgdOptions};
pub use sketch::srft;
pub use sparse::{SparseAdaGrad, SparseSgd};
