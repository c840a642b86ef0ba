//! Products of the columns of a block.

use super::{BLOCK_ROWS, LINE, Lanes, Line, Strip, parts};
use crate::vector::prefetch_into;
use crate::{Simd, prefetch};

/// Memory that will be read next, fetched a line at a time behind the arithmetic.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ahead {
    address: usize,
    end: usize,
}

impl Ahead {
    /// The `bytes` from `start`, which need not be valid.
    pub fn new<T>(start: *const T, bytes: usize) -> Self {
        Self { address: start.addr(), end: start.addr().saturating_add(bytes) }
    }

    /// Fetches `values` next, unless something else is still under way.
    pub fn then<T>(&mut self, values: &[T]) {
        if self.address >= self.end {
            *self = Self::new(values.as_ptr(), size_of_val(values));
        }
    }

    #[inline(always)]
    pub(super) fn step(&mut self) {
        if self.address < self.end {
            prefetch(std::ptr::without_provenance::<u8>(self.address));
            self.address += size_of::<Line>();
        }
    }
}

/// Starts moving a later row of a tile's strips from the L2 cache to L1.
#[inline(always)]
pub(super) fn prefetch_tile<S: Simd, const N: usize>(
    panel: &[Line],
    strips: &[Strip; N],
    row: usize,
) {
    // Narrower registers use each line several times, and have no loads to spare.
    if parts::<S>() == 1 && N > 1 {
        prefetch_into::<_, 1>(panel.as_ptr().wrapping_add(row + LINE));
        for n in 0..N {
            prefetch_into::<_, 1>(strips[n].as_ptr().wrapping_add(row + LINE));
        }
    }
}

/// The products of the columns `first..first + M` of `panel` with one register of each strip.
#[inline(always)]
fn tile<S: Simd, const M: usize, const N: usize>(
    simd: S,
    (panel, first): (&[Line], usize),
    (strips, part): (&[Strip; N], usize),
    ahead: &mut Ahead,
) -> [[Lanes<S>; N]; M] {
    let mut sums = [[Lanes::zero(simd); N]; M];
    let mut cursor = *ahead;
    for row in 0..panel.len().min(BLOCK_ROWS) {
        cursor.step();
        prefetch_tile::<S, N>(panel, strips, row);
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
    sums
}

/// Fills the first `count` rows of `out` with `panel' · strips`.
#[inline(always)]
pub(super) fn products<S: Simd, const N: usize>(
    simd: S,
    panel: &[Line],
    count: usize,
    strips: &[Strip; N],
    ahead: &mut Ahead,
) -> [[Line; N]; LINE] {
    #[inline(always)]
    fn store<S: Simd, const N: usize>(sums: &[[Lanes<S>; N]], part: usize, out: &mut [[Line; N]]) {
        for m in 0..sums.len() {
            for n in 0..N {
                sums[m][n].store(&mut out[m][n], part);
            }
        }
    }
    let mut out = [[[0.0; LINE]; N]; LINE];
    for part in 0..parts::<S>() {
        if count > 4 && (S::REGISTER_COUNT >= 32 || N == 1) {
            store(&tile::<S, 8, N>(simd, (panel, 0), (strips, part), ahead), part, &mut out);
            continue;
        }
        store(&tile::<S, 4, N>(simd, (panel, 0), (strips, part), ahead), part, &mut out);
        if count > 4 {
            store(&tile::<S, 4, N>(simd, (panel, 4), (strips, part), ahead), part, &mut out[4..]);
        }
    }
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
