//! Least squares with the indicators of large factors absorbed: exact, from one pass, in memory
//! that follows the levels and their pairs.
//!
//! The indicators stay ordinary columns of the model, whose slopes are the effects. Only the way
//! in which they are fitted differs.

mod choice;
mod cholesky;
mod conjugate_gradients;
mod graph;
mod handover;
mod increments;
mod layout;
mod learner;
mod levels;
mod panel;
mod projection;
mod scores;
mod shrinkage;
mod singletons;
#[cfg(feature = "save")]
mod snapshot;
mod solution;
mod system;

pub(crate) use choice::{factor_to_absorb, is_affordable};
pub(crate) use learner::Absorbed;
