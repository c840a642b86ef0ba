//! Benchmark cases and their fixed baselines.
//!
//! `cargo xtask bench` times each case in turns with its rivals and prints ratios;
//! `cargo bench` runs the same cases under criterion.

mod case;
pub mod cases;
mod printed;
mod stream;

pub use case::{Case, Contest, Rival, Runner, Suite, Target, Workload};
pub use printed::PrintedReduced;
pub use stream::{Pooled, Stream};

/// Runs the Rust examples of the manual. This crate is never packaged, so it can reach the pages.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/rust.md")]
#[doc = include_str!("../../docs/filter.md")]
#[doc = include_str!("../../docs/guides/filter.md")]
#[doc = include_str!("../../docs/groups.md")]
#[doc = include_str!("../../docs/glm.md")]
struct Manual;
