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
//! With default features off, the crate is `no_std` and has only the fixed-size [`Filter`].

#![cfg_attr(not(feature = "std"), no_std)]

pub use ksgd_kernels::Level;
pub use ksgd_kernels::filter::{Filter, FilterError, Forecast};

cfg_if::cfg_if! {
    if #[cfg(feature = "std")] {
        mod absorb;
        mod approximate;
        mod baselines;
        mod coefficients;
        mod design;
        mod error;
        mod exact;
        mod family;
        mod full;
        mod glm;
        mod groups;
        mod inference;
        mod learner;
        mod linear_model;
        mod method;
        mod model;
        mod numeric;
        mod options;
        mod penalty;
        mod penalty_path;
        mod predict;
        mod rows;
        #[cfg(feature = "save")]
        mod save;
        mod score;
        mod solver;

        pub use approximate::reduced::{ReducedKernel, ReducedKsgd, ReducedOptions};
        pub use approximate::sketch::{SketchOptions, SketchedKsgd};
        pub use approximate::sparse::SparseReducedKsgd;
        pub use baselines::*;
        pub use coefficients::Coefficients;
        pub use design::{
            Findings, Frame, Haar, Ids, Key, Kind, ModelFrame, Naming, Purpose, Roles, Schema,
            Survey, Tally, Text, spells_missing,
        };
        pub use error::{Error, Fault, Result};
        pub use faer;
        pub use family::Family;
        pub use full::{FullKsgd, FullOptions};
        pub use glm::ClassScore;
        pub use groups::{Fits, Groups};
        pub use inference::{
            AbsorbedFactor, Covariance, Interval, StandardErrors, Statistics, Status, Term,
            WaldTest, figure,
        };
        pub use linear_model::LinearModel;
        pub use method::Method;
        pub use model::{
            CurvePoint, Details, FitTable, Regression, Rolling, RunningError, Summary,
            TargetSummary, Value, csv_field,
        };
        pub use numeric::precision::Precision;
        pub use options::{Alpha, Missing, OptionInfo, OptionKind, Options, Prior, Span};
        pub use penalty::RidgePoint;
        pub use penalty_path::{PathPoint, PenaltyPath};
        pub use rows::{Batch, Element, Rows, SparseRows};
        #[cfg(feature = "save")]
        pub use save::{OutputFile, Save};
        pub use score::Score;
        pub use solver::Solver;
    }
}
