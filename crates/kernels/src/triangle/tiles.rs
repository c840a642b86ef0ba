//! The order in which registers cover a panel and a few strips, and the prefetches that feed them.
//!
//! A tile is some columns of the panel by one register of each strip. Where a register holds a whole
//! line, one tile covers everything. Narrower registers need several tiles, each of which reads
//! every line, so they take turns on a chunk of rows that stays in the L1 cache.

use std::ops::Range;

use super::{BLOCK_ROWS, LINE, Line, Strip, parts};
use crate::Simd;
use crate::vector::prefetch_into;

/// A chunk of a panel and three strips takes 16 kB.
const CHUNK_ROWS: usize = 64;

/// One tile's turn on some rows.
pub(super) struct Tile {
    pub rows: Range<usize>,
    /// Its first column of the panel.
    pub first: usize,
    /// Whether it has all eight columns of the panel, or four.
    pub is_tall: bool,
    /// Its register of each strip's line.
    pub part: usize,
    /// The line that it fetches at row 0. Each turn fetches the next chunk of another strip.
    next: *const Line,
}

impl Tile {
    /// Starts moving a later row from the L2 cache to L1.
    #[inline(always)]
    pub fn prefetch<S: Simd, const N: usize>(
        &self,
        panel: &[Line],
        strips: &[Strip; N],
        row: usize,
    ) {
        if parts::<S>() > 1 {
            prefetch_into::<_, 1>(self.next.wrapping_add(row));
        } else if N > 1 {
            prefetch_into::<_, 1>(panel.as_ptr().wrapping_add(row + LINE));
            for n in 0..N {
                prefetch_into::<_, 1>(strips[n].as_ptr().wrapping_add(row + LINE));
            }
        }
    }
}

/// Calls `body` with tiles that cover the first `count` columns of `panel` by the `N` strips that
/// start at `strips`. Each tile meets the rows in order.
#[inline(always)]
pub(super) fn for_each_tile<S: Simd, const N: usize>(
    (panel, count): (&[Line], usize),
    strips: *const Strip,
    mut body: impl FnMut(Tile),
) {
    // A tall tile takes 8 N registers for its sums, and N + 1 for its operands.
    let is_tall = count > LINE / 2 && (LINE + 1) * N < S::REGISTER_COUNT;
    let height = if is_tall { LINE } else { LINE / 2 };
    let halves = count.min(LINE).div_ceil(height);
    let rows = panel.len().min(BLOCK_ROWS);
    let chunk = if parts::<S>() == 1 { BLOCK_ROWS } else { CHUNK_ROWS };
    for start in (0..rows).step_by(chunk) {
        let end = rows.min(start + chunk);
        // The strips are used again from their start, and the panel is followed by the next.
        let following = if end < rows { end } else { 0 };
        // If the turns were unrolled, the compiler would spill one tile's sums to keep another's.
        for turn in 0..std::hint::black_box(parts::<S>() * halves) {
            let (part, first) = if halves == 1 { (turn, 0) } else { (turn / 2, turn % 2 * height) };
            let next = match strips.wrapping_add(turn).cast::<Line>() {
                strip if turn < N => strip.wrapping_add(following).wrapping_sub(start),
                _ => panel.as_ptr().wrapping_add(chunk),
            };
            body(Tile { rows: start..end, first, is_tall, part, next });
        }
    }
}
