//! The arithmetic of the sketch: products on a panel of stored rows, the tallies that a new row
//! adds to, and the factors of the small matrix.

// Counted loops unroll and keep their tiles in registers; zipped iterators often do not.
#![allow(clippy::needless_range_loop)]

mod factors;
mod products;
mod stack;
mod tallies;

pub use factors::{Basis, Found, Selection, eliminate, leading_basis};
pub use products::{Rotation, STRIP_BYTES, TILE_ROWS, gram, rotate, weight_index};
pub use stack::{Stack, add_rows, add_squares, dot, scale_columns, whiten};
pub use tallies::{NewRow, Tallies, TallyRule, note_moves, tally};
