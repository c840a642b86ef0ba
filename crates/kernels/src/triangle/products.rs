//! Products of the columns of a block.

use super::tiles::{Tile, for_each_tile};
use super::{LINE, Lanes, Line, Strip, parts};
use crate::Ahead;
use crate::{Simd, prefetch};

/// About what memory delivers while a tile takes its turn.
const LINES_A_TURN: usize = 16;

/// Adds the products of one tile to its part of `out`.
#[inline(always)]
fn multiply<S: Simd, const M: usize, const N: usize>(
    simd: S,
    (panel, strips): (&[Line], &[Strip; N]),
    tile: &Tile,
    out: &mut [[Line; N]; LINE],
    ahead: &mut Ahead,
) {
    let (first, part) = (tile.first.min(LINE - M), tile.part % parts::<S>());
    let mut sums = [[Lanes::zero(simd); N]; M];
    for m in 0..M {
        for n in 0..N {
            sums[m][n] = Lanes::load(simd, &out[first + m][n], part);
        }
    }
    let mut cursor = *ahead;
    // Narrower registers take many short turns. A line for each row would ask for all the memory
    // in the first few of them, which would then wait for it.
    if parts::<S>() > 1 {
        (0..LINES_A_TURN).for_each(|_| cursor.step());
    }
    for row in tile.rows.start..tile.rows.end.min(panel.len()).min(strips[0].len()) {
        if parts::<S>() == 1 {
            cursor.step();
        }
        tile.prefetch::<S, N>(panel, strips, row);
        let mut right = [Lanes::zero(simd); N];
        for n in 0..N {
            right[n] = Lanes::load(simd, &strips[n][row], part);
        }
        for m in 0..M {
            let left = Lanes::splat(simd, panel[row][first + m]);
            for n in 0..N {
                sums[m][n] = left.mul_add(right[n], sums[m][n]);
            }
        }
    }
    *ahead = cursor;
    for m in 0..M {
        for n in 0..N {
            sums[m][n].store(&mut out[first + m][n], part);
        }
    }
}

/// Fills the first `count` rows of the result with `panel' · strips`.
#[inline(always)]
pub(super) fn products<S: Simd, const N: usize>(
    simd: S,
    panel: &[Line],
    count: usize,
    strips: &[Strip; N],
    ahead: &mut Ahead,
) -> [[Line; N]; LINE] {
    let mut out = [[[0.0; LINE]; N]; LINE];
    for_each_tile::<S, N>(
        (panel, count),
        strips.as_ptr(),
        #[inline(always)]
        |tile| match tile.is_tall {
            true => multiply::<S, 8, N>(simd, (panel, strips), &tile, &mut out, ahead),
            false => multiply::<S, 4, N>(simd, (panel, strips), &tile, &mut out, ahead),
        },
    );
    out
}

/// Starts fetching `strips` lines of each row of a result, while its sums are being formed.
#[inline(always)]
pub(super) fn prefetch_rows(rows: &[&mut [f64]], strips: usize) {
    for row in rows {
        (0..strips).for_each(|strip| prefetch(row.as_ptr().wrapping_add(strip * LINE)));
    }
}

#[inline(always)]
fn add<S: Simd, const N: usize>(
    simd: S,
    panel: &[Line],
    strips: &[Strip; N],
    (decay, out): (f64, &mut [&mut [f64]]),
    ahead: &mut Ahead,
) {
    prefetch_rows(out, N);
    let sums = products(simd, panel, out.len(), strips, ahead);
    for (out, sums) in out.iter_mut().zip(&sums) {
        fade(simd, decay, sums.as_flattened(), out);
    }
}

#[inline(always)]
fn fade<S: Simd>(simd: S, decay: f64, added: &[f64], sums: &mut [f64]) {
    let (decay, sums) = (Lanes::splat(simd, decay), &mut sums[..added.len()]);
    for index in 0..added.len() / Lanes::<S>::LANES {
        let added = Lanes::load(simd, added, index);
        Lanes::load(simd, sums, index).mul_add(decay, added).store(sums, index);
    }
}

crate::dispatch! {
    /// `out[i][j] = decay · out[i][j] + Σ panel[k][i] · strips[j / 8][k][j % 8]`, for the factors
    /// `(panel, strips)` and up to eight rows of `out`.
    ///
    /// # Panics
    /// Unless there are 1 to [`TILE_STRIPS`](super::TILE_STRIPS) strips, and each row holds them.
    #[inline]
    pub fn add_products<'a, 'b>(
        simd, factors: (&'a [Line], &'a [Strip]), decay: f64, out: &'a mut [&'b mut [f64]],
        ahead: &'a mut Ahead
    ) {
        let ((panel, strips), out) = (factors, (decay, out));
        match strips.len() {
            1 => add::<S, 1>(simd, panel, &strips.as_chunks().0[0], out, ahead),
            2 => add::<S, 2>(simd, panel, &strips.as_chunks().0[0], out, ahead),
            _ => add::<S, 3>(simd, panel, strips.try_into().expect("1 to 3 strips"), out, ahead),
        }
    }

    /// `sums = decay · sums + added` on whole lines, rounded as in [`add_products`].
    ///
    /// # Panics
    /// If `sums` is the shorter.
    pub fn decay_and_add<'a>(simd, decay: f64, added: &'a [f64], sums: &'a mut [f64]) {
        fade(simd, decay, added, sums);
    }
}
