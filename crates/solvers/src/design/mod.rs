//! What the model's columns mean.

pub(crate) mod columns;
mod haar;

pub use columns::{Key, Naming};
pub use haar::Haar;
