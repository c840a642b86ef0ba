//! What every method's arithmetic rests on: aligned memory, running means, precision and threads.

pub(crate) mod aligned;
pub(crate) mod centre;
pub(crate) mod common_columns;
pub(crate) mod matrix;
pub(crate) mod pairs;
pub(crate) mod precision;
pub(crate) mod records;
pub(crate) mod rounding;
pub(crate) mod threads;
