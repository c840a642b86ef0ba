//! The gradient methods: SGD, the AdaGrad family and the stochastic quasi-Newton methods.
//!
//! The dense ones share a [`state::State`], which checks, centres and scales each row, and differ
//! only in their [`descent::Rule`].

mod adagrad;
mod descent;
mod first_order;
mod lbfgs;
mod matrix_ada;
mod options;
mod preconditioners;
mod quasi_newton;
mod rada_vr;
mod scales;
mod sgd;
mod sketch;
#[cfg(feature = "save")]
mod snapshot;
mod sparse;
mod spectrum;
mod state;
mod step_sizes;
mod vectors;
mod wrapper;

pub use adagrad::AdaGrad;
pub use matrix_ada::{AdaFull, AdaLr, LowRankOptions, RadaGrad};
pub use options::{Schedule, StepOptions};
pub use quasi_newton::{Olbfgs, QuasiNewtonOptions, Sqn};
pub use rada_vr::RadaVr;
pub use sgd::{Sgd, SgdOptions};
pub use sketch::srft;
pub use sparse::{SparseAdaGrad, SparseSgd};
