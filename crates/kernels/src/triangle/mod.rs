//! Updates of a triangular factor `U'DU`, with `U` unit upper triangular, in double precision.
//!
//! Single rows are rotated in ([`rotate`]). Blocks of rows lie in [`Strip`]s of eight columns, so
//! that every inner loop reads consecutive cache lines. They are reflected in ([`factor_strip`],
//! [`reflect`]), or packed and multiplied out ([`pack`], [`add_products`]); a few columns are kept
//! whole instead ([`add_column_products`]). The products of sparse rows are summed in twice the
//! precision ([`add_sparse_products`]).

// Counted loops unroll and keep their tiles in registers; zipped iterators often do not.
#![allow(clippy::needless_range_loop)]

/// `for $i in 0..$count`, for a count of at most 8, unrolled so that small arrays stay in registers.
macro_rules! unrolled {
    ($i:ident < $count:expr, $body:block) => {
        unrolled!($i < $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($i:ident < $count:expr, $body:block, $($index:literal)*) => {$(
        let $i: usize = $index;
        if $i < $count $body
    )*};
}

mod columns;
mod narrow;
mod pack;
mod precise;
mod products;
mod reflect;
mod rotate;
mod solve;
mod tiles;

pub use columns::{Centring, centre_row, centre_strip, strip_squares, strip_sums};
pub use narrow::{SQUARE, add_column_products, centre_column, subtract_columns, transpose};
pub use pack::{Packing, Replaced, Role, pack};
pub use precise::{
    Pair, TILE, Tile, add_sparse_products, divide_by_root, packed_row, quadratic_form,
    subtract_tiles, two_sum,
};
pub use products::{add_products, decay_and_add};
pub use reflect::{Reflectors, factor_strip, reflect};
pub use rotate::{Extrapolation, RUN_ROWS, Rotation, Weight, rotate};
pub use solve::back_substitute;

pub use crate::Ahead;

/// How many columns a [`Strip`] has.
pub const LINE: usize = 8;
/// How many rows a block has at most.
pub const BLOCK_ROWS: usize = 256;
/// How many strips [`add_products`] and [`reflect`] take at most.
pub const TILE_STRIPS: usize = 3;

/// Eight columns of one row: a cache line.
pub type Line = [f64; LINE];
/// One column of a whole block.
pub type Column = [f64; BLOCK_ROWS];
/// Eight columns of a block. The spare line keeps neighbouring strips in different cache sets.
pub type Strip = [Line; BLOCK_ROWS + 1];

type Lanes<S> = crate::Vector<f64, S>;

/// How many registers a [`Line`] fills.
#[inline(always)]
const fn parts<S: crate::Simd>() -> usize {
    LINE / Lanes::<S>::LANES
}
