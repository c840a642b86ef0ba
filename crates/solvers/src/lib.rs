//! Linear regression on streams: one pass, bounded memory, no learning rate to tune.

mod aligned;
mod centre;
mod coefficients;
mod error;
mod gradient;
mod method;
mod options;
mod precision;
mod predict;
mod rows;
mod solver;
mod threads;
mod watchdog;

pub use coefficients::Coefficients;
pub use error::{Error, Fault, Result};
pub use faer;
pub use gradient::*;
pub use ksgd_kernels::Level;
pub use options::{Alpha, Method, Options, Prior};
pub use precision::Precision;
pub use rows::{Batch, Element, Rows, SparseRows};
pub use solver::Solver;
