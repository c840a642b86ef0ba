//! `U C U'` in register-sized tiles, for windows too large to accumulate all at once.

use super::Window;
use super::system::stride;
use crate::{Real, Simd, Vector};

/// Whether the level has 32 registers. The emulated 512-bit level must take AVX-512's paths.
#[inline(always)]
pub(super) const fn has_many_registers<S: Simd>() -> bool {
    S::REGISTER_COUNT >= 32 || size_of::<S::f64s>() == 64
}

/// How many columns to take at a time, so that all of their rows stay in the first-level cache.
#[inline(always)]
pub(super) fn chunk_columns<T>(rows: usize) -> usize {
    const CACHE_BYTES: usize = 24 << 10;
    const GRAIN_BYTES: usize = 512;
    (CACHE_BYTES / GRAIN_BYTES / (rows + 2)).max(2) * GRAIN_BYTES / size_of::<T>()
}

/// One chunk of columns, with the sums that pass from chunk to chunk.
pub(super) struct Chunk<'a, T> {
    pub window: Window<'a, T>,
    /// Where the chunk starts in the window's rows.
    pub start: usize,
    pub is_first: bool,
    /// `C` in these columns.
    pub covariance: &'a [T],
    /// One register for each entry of the triangle, in the order of the tiles.
    pub carried: &'a mut [T],
    /// Where the last chunk leaves the upper triangle.
    pub gram: Option<&'a mut [f64]>,
}

#[inline(always)]
pub(super) fn accumulate<T: Real, S: Simd>(simd: S, mut chunk: Chunk<'_, T>) {
    // A tile needs side² sums, `side` scaled rows and one register to load into.
    if const { has_many_registers::<S>() } {
        tiles::<T, S, 5>(simd, &mut chunk);
    } else {
        tiles::<T, S, 3>(simd, &mut chunk);
    }
}

/// The first band of tiles takes the rows left over, so that no work is spent on padding.
#[inline(always)]
fn tiles<T: Real, S: Simd, const SIDE: usize>(simd: S, chunk: &mut Chunk<'_, T>) {
    let rows = chunk.window.rows();
    let mut cursor = 0;
    match rows % SIDE {
        1 => band::<T, S, 1, SIDE>(simd, chunk, 0, &mut cursor),
        2 => band::<T, S, 2, SIDE>(simd, chunk, 0, &mut cursor),
        3 if const { SIDE > 3 } => band::<T, S, 3, SIDE>(simd, chunk, 0, &mut cursor),
        4 if const { SIDE > 4 } => band::<T, S, 4, SIDE>(simd, chunk, 0, &mut cursor),
        _ => {}
    }
    for top in (rows % SIDE..rows).step_by(SIDE) {
        band::<T, S, SIDE, SIDE>(simd, chunk, top, &mut cursor);
    }
}

#[inline(always)]
fn band<T: Real, S: Simd, const HEIGHT: usize, const SIDE: usize>(
    simd: S,
    chunk: &mut Chunk<'_, T>,
    top: usize,
    cursor: &mut usize,
) {
    let band_rows = rows_from::<T, HEIGHT>(chunk, top);
    tile::<T, S, HEIGHT, HEIGHT, true>(simd, chunk, (top, band_rows), (top, band_rows), cursor);
    for left in (top + HEIGHT..chunk.window.rows()).step_by(SIDE) {
        let others = (left, rows_from::<T, SIDE>(chunk, left));
        tile::<T, S, HEIGHT, SIDE, false>(simd, chunk, (top, band_rows), others, cursor);
    }
}

#[inline(always)]
fn rows_from<'a, T: Real, const COUNT: usize>(
    chunk: &Chunk<'a, T>,
    first: usize,
) -> [&'a [T]; COUNT] {
    let (mut rows, length) = ([chunk.covariance; COUNT], chunk.covariance.len());
    for (index, row) in rows.iter_mut().enumerate() {
        *row = &chunk.window.row(first + index, chunk.start..chunk.start + length)[..length];
    }
    rows
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn tile<T: Real, S: Simd, const HEIGHT: usize, const WIDTH: usize, const DIAGONAL: bool>(
    simd: S,
    chunk: &mut Chunk<'_, T>,
    (top, band_rows): (usize, [&[T]; HEIGHT]),
    (left, other_rows): (usize, [&[T]; WIDTH]),
    cursor: &mut usize,
) {
    let lanes = Vector::<T, S>::LANES;
    let entries = if DIAGONAL { HEIGHT * (HEIGHT + 1) / 2 } else { HEIGHT * WIDTH };
    let carried = &mut chunk.carried[*cursor * lanes..][..entries * lanes];
    *cursor += entries;

    let mut sums = [[Vector::zero(simd); WIDTH]; HEIGHT];
    if !chunk.is_first {
        for_each_entry::<HEIGHT, WIDTH, DIAGONAL>(
            #[inline(always)]
            |i, j, entry| sums[i][j] = Vector::load(simd, carried, entry),
        );
    }
    for register in 0..chunk.covariance.len() / lanes {
        let mut scaled = [Vector::load(simd, chunk.covariance, register); HEIGHT];
        for i in 0..HEIGHT {
            scaled[i] = scaled[i] * Vector::load(simd, band_rows[i], register);
        }
        for_each_entry::<HEIGHT, WIDTH, DIAGONAL>(
            #[inline(always)]
            |i, j, _| {
                sums[i][j] =
                    scaled[i].mul_add(Vector::load(simd, other_rows[j], register), sums[i][j])
            },
        );
    }
    let stride = stride(chunk.window.rows());
    match &mut chunk.gram {
        Some(gram) => for_each_entry::<HEIGHT, WIDTH, DIAGONAL>(
            #[inline(always)]
            |i, j, _| gram[(top + i) * stride + left..][..WIDTH][j] = sums[i][j].sum().to_f64(),
        ),
        None => for_each_entry::<HEIGHT, WIDTH, DIAGONAL>(
            #[inline(always)]
            |i, j, entry| sums[i][j].store(carried, entry),
        ),
    }
}

/// Calls `body(row, column, count so far)`. The bounds are constants, so the loops unroll.
#[inline(always)]
pub(super) fn for_each_entry<const HEIGHT: usize, const WIDTH: usize, const UPPER: bool>(
    mut body: impl FnMut(usize, usize, usize),
) {
    for j in 0..WIDTH {
        for i in 0..HEIGHT {
            if !UPPER || i <= j {
                body(i, j, i + if UPPER { j * (j + 1) / 2 } else { j * HEIGHT });
            }
        }
    }
}
