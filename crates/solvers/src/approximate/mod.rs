//! The Kalman methods for wide rows, which keep a diagonal and a little more in place of the factor.

pub(crate) mod order;
pub(crate) mod reduced;
pub(crate) mod sketch;
pub(crate) mod sparse;
pub(crate) mod watchdog;
