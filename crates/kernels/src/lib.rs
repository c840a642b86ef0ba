//! SIMD arithmetic on borrowed slices, for the `ksgd` solvers.
//!
//! Every kernel is written once over [`Real`] (`f32` or `f64`) and takes the instruction set as a
//! [`Level`] value, so a default build runs AVX-512, AVX2 or NEON with no compiler flags. Kernels
//! never allocate, and accept slices of any length and alignment. Lanes are summed separately, so
//! the last bits of a result depend on the level, and on nothing else.
//!
//! ```
//! use ksgd_kernels::{Level, blas};
//!
//! assert_eq!(blas::dot(Level::detect(), &[1.0, 2.0], &[3.0, 4.0]), 11.0);
//! ```

#![cfg_attr(not(feature = "std"), no_std)]
// Loops over registers use indices: an iterator adapter that is not inlined loses the CPU features.
#![allow(clippy::needless_range_loop)]

#[cfg(feature = "std")]
mod ahead;
pub mod blas;
pub mod centre;
#[cfg(feature = "std")]
pub mod descent;
mod exponential;
pub mod filter;
pub mod givens;
#[cfg(feature = "std")]
pub mod jacobi;
pub mod lanes;
mod level;
mod real;
pub mod reduced;
#[cfg(feature = "std")]
pub mod sketch;
#[cfg(feature = "std")]
pub mod sparse;
#[cfg(feature = "std")]
pub mod triangle;
mod vector;

#[cfg(feature = "std")]
pub use ahead::Ahead;
pub use level::Level;
pub use pulp::{Simd, WithSimd};
pub use real::Real;
pub use vector::{At, LINE_BYTES, Vector, for_each_vector, padded, prefetch};
