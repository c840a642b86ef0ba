//! One module for each command.

mod apply;
pub mod compare;
pub mod fit;
pub mod merge;
pub mod path;
pub mod predict;
pub mod rolling;
pub mod score;
pub mod summary;
