//! The Kalman methods for wide rows, which keep a diagonal and a little more in place of the factor.

pub(crate) mod handover;
pub(crate) mod order;
mod prior;
pub(crate) mod reduced;
pub(crate) mod refined;
mod settings;
pub(crate) mod sketch;
#[cfg(feature = "save")]
pub(crate) mod snapshot;
pub(crate) mod sparse;
pub(crate) mod watchdog;
pub(crate) mod wild_targets;
