//! The step of reduced-memory k-SGD (Wang and Patel, "Reduced-Memory Kalman Based Stochastic
//! Gradient Descent").
//!
//! Let the `m + 1` rows of `U` be the stored rows, oldest first, and then the new row `x`; let `C`
//! be the diagonal that stands for all earlier rows. The step is `η r (γ C⁻¹ + U'U)⁻¹ x`, where `r`
//! is the residual. Two kernels compute it:
//!
//! - [`two_loop`] applies the paper's Sherman-Morrison factors to vectors of length `p`.
//! - [`fused`] applies the same factors in the window's coordinates. One sweep over the columns
//!   gathers `G = γ I + U C U'`, [`system`] solves `G w = e_last`, and the step is `η r C U'w`.
//!
//! New rows may have any length `p`. The slices of the state need not be aligned, but are
//! [`padded`](crate::padded) with zeros. Until `m` rows have come, the stored ones are zeros too.

pub mod fused;
mod gram;
mod operands;
pub mod prior;
mod step;
pub mod system;
pub mod two_loop;
mod update;
mod window;

pub use window::{Stored, Window};
