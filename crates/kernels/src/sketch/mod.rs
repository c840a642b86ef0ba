//! The arithmetic of the sketch: products on a panel of stored rows, the tallies that a new row
//! adds to, and the factors of the small matrix.

mod ahead;
mod factors;
mod products;
mod tallies;

pub use ahead::Ahead;
pub use factors::{Basis, eliminate, leading_basis};
pub use products::{
    Rotation, STRIP_BYTES, Stack, TILE_ROWS, add_rows, add_squares, gram, rotate, weight_index,
};
pub use tallies::{NewRow, Tallies, TallyRule, note_moves, tally};
