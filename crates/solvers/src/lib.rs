//! Linear regression on streams: one pass, bounded memory, no learning rate to tune.
//!
//! Start with [`Regression`], which picks a [`Method`] and adds names and a summary. To embed one
//! method, use its own type: [`FullKsgd`] is exact, [`SketchedKsgd`] and [`ReducedKsgd`] take wide
//! rows, and [`SparseReducedKsgd`] sparse ones. All of them implement [`Solver`].
//!
//! ```
//! use ksgd::{Batch, Options, Regression, Rows, Solver};
//!
//! let mut model = Regression::new(Options::default())?;
//! let rows = Rows::dense(&[1.0, 0.0, 2.0, 1.0, 3.0, 5.0], 2)?;
//! model.learn_batch(Batch::new(rows, &[3.0, 2.0, -8.0]))?;
//! assert!((model.predict(&[4.0, 1.0])? - 6.0).abs() < 1e-9);
//! # Ok::<(), ksgd::Error>(())
//! ```
//!
//! The feature `save` adds model files, and `threads` lets a model use more than one thread.

mod aligned;
mod centre;
mod coefficients;
mod error;
mod full;
mod gradient;
mod haar;
mod layout;
mod method;
mod options;
mod order;
mod precision;
mod predict;
mod reduced;
mod regression;
mod rows;
#[cfg(feature = "save")]
mod save;
mod score;
mod sketch;
mod solver;
mod sparse_reduced;
mod statistics;
mod threads;
mod watchdog;

pub use coefficients::Coefficients;
pub use error::{Error, Fault, Result};
pub use faer;
pub use full::{FullKsgd, FullOptions, RidgePoint};
pub use gradient::*;
pub use haar::Haar;
pub use ksgd_kernels::Level;
pub use method::Method;
pub use options::{Alpha, OptionInfo, OptionKind, Options, Prior};
pub use precision::Precision;
pub use reduced::{ReducedKernel, ReducedKsgd, ReducedOptions};
pub use regression::{CurvePoint, Key, Naming, Regression, RunningError, Summary, TargetSummary};
pub use rows::{Batch, Element, Rows, SparseRows};
#[cfg(feature = "save")]
pub use save::Save;
pub use score::Score;
pub use sketch::{SketchOptions, SketchedKsgd};
pub use solver::Solver;
pub use sparse_reduced::SparseReducedKsgd;
pub use statistics::{Interval, Statistics, Status, Term, figure};
