//! `U C U'` in register-sized tiles, for windows too large to accumulate all at once.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::Window;
use super::system::stride;
use crate::level::run_apart;
use crate::{LINE_BYTES, Real, Simd, Vector};

/// Whether the level has 32 registers. The emulated 512-bit level must take AVX-512's paths.
#[inline(always)]
pub(super) const fn has_many_registers<S: Simd>() -> bool {
    S::REGISTER_COUNT >= 32 || size_of::<S::f64s>() == 64
}

/// How many rows a band of tiles has. A tile needs up to 12 registers for its sums with 3, and 22
/// with 4; and `side + 1` more for its rows.
#[inline(always)]
pub(super) const fn side<S: Simd>() -> usize {
    if has_many_registers::<S>() { 4 } else { 3 }
}

/// How many columns are taken at a time. Fewer would not pay for starting a tile, and with more the
/// rows would not stay in the first-level cache.
#[inline(always)]
fn chunk_columns<T: Real, S: Simd>() -> usize {
    (MOST_REGISTERS * Vector::<T, S>::LANES).min(MOST_BYTES / size_of::<T>())
}

const MOST_REGISTERS: usize = 96;
pub(super) const MOST_BYTES: usize = 3072;

/// At least one chunk, so that even a row of no columns has its `U C U'` written.
#[inline(always)]
pub(super) fn chunks<T: Real, S: Simd>(length: usize) -> impl Iterator<Item = Range<usize>> {
    let size = chunk_columns::<T, S>();
    (0..length.div_ceil(size).max(1)).map(move |index| index * size..length.min((index + 1) * size))
}

/// How many numbers of scratch a window of `rows` rows needs for its tiles.
pub const fn carried_length<T>(rows: usize) -> usize {
    rows * (rows + 1) / 2 * LINE_BYTES / size_of::<T>()
}

/// One chunk of columns, with the sums that pass from chunk to chunk.
pub(super) struct Chunk<'a, T> {
    /// The rows, from the chunk's first column on.
    pub window: Window<'a, T>,
    pub is_first: bool,
    /// `C` in these columns.
    pub covariance: &'a [T],
    /// Scratch of [`carried_length`]: a register for each entry, in the order of the tiles.
    pub carried: &'a mut [T],
    /// Where the last chunk leaves the upper triangle.
    pub gram: Option<&'a mut [f64]>,
}

/// With `CORNERED`, it leaves out the entries among the last [`side`] rows.
///
/// A band's first tile has its triangle and the columns that tiles of four would leave over. It
/// keeps the band's rows times `C` for the tiles that follow.
#[inline(always)]
pub(super) fn accumulate<T: Real, S: Simd, const CORNERED: bool>(simd: S, mut chunk: Chunk<'_, T>) {
    let (rows, side) = (chunk.window.rows(), side::<S>());
    let bottom = if CORNERED { rows - side } else { rows };
    let mut scaled = [const { MaybeUninit::uninit() }; 4 * MOST_REGISTERS];
    let mut top = 0;
    while top < bottom {
        let height = side.min(bottom - top);
        let spare = (rows - top - height) % 4 % side;
        let mut width = if height < side { rows - top } else { side + spare };
        let mut left = top;
        while left < rows {
            let (tile, chunk) = (Tile { top, left, scaled: &mut scaled }, &mut chunk);
            macro_rules! by_shape {
                ($($first:literal $height:literal: $($width:literal)*),*) => {
                    match (left == top, height, width) {
                        $($(($first, $height, $width) if const { occurs::<S>($height, $width, CORNERED) } => {
                            tile.run::<$height, $width, $first>(simd, chunk)
                        })*)*
                        _ => unreachable!("a tile of every shape"),
                    }
                };
            }
            by_shape!(true 1: 1 4 5, true 2: 2 5 6, true 3: 3 4 5 7, true 4: 4 5 6 7, false 3: 3 4, false 4: 4);
            left += width;
            width = (rows - left).min(4);
        }
        top += side;
    }
}

/// Whether a tile can have this shape. No other is compiled.
const fn occurs<S: Simd>(height: usize, width: usize, cornered: bool) -> bool {
    let side = side::<S>();
    (height == side && width < 2 * side)
        || (height < side && width == height + if cornered { side } else { 0 })
}

/// The entries from row `top` and column `left`.
struct Tile<'a, T: Real, S: Simd> {
    top: usize,
    left: usize,
    /// The band's rows times `C`, register by register. Clearing it would cost more than a narrow row.
    scaled: &'a mut [MaybeUninit<Vector<T, S>>],
}

impl<T: Real, S: Simd> Tile<'_, T, S> {
    /// A function for each shape, since in one large function the sums and addresses spill.
    #[inline(always)]
    fn run<const HEIGHT: usize, const WIDTH: usize, const FIRST: bool>(
        self,
        simd: S,
        chunk: &mut Chunk<'_, T>,
    ) {
        run_apart(
            simd,
            #[inline(always)]
            move || self.sum::<HEIGHT, WIDTH, FIRST>(simd, chunk),
        );
    }

    #[inline(always)]
    fn sum<const HEIGHT: usize, const WIDTH: usize, const FIRST: bool>(
        self,
        simd: S,
        chunk: &mut Chunk<'_, T>,
    ) {
        let (lanes, covariance, zero) =
            (Vector::<T, S>::LANES, chunk.covariance, Vector::zero(simd));
        let entries = HEIGHT * WIDTH - if FIRST { HEIGHT * (HEIGHT - 1) / 2 } else { 0 };
        let carried = chunk.carried.split_off_mut(..entries * lanes).expect("enough scratch");
        let (length, mut rows) = (covariance.len(), [covariance; WIDTH]);
        for j in 0..WIDTH {
            rows[j] = &chunk.window.row(self.left + j, 0..length)[..length];
        }
        let mut sums = [[zero; WIDTH]; HEIGHT];
        if !chunk.is_first {
            for_each_entry::<HEIGHT, WIDTH, FIRST>(
                #[inline(always)]
                |i, j, entry| sums[i][j] = Vector::load(simd, carried, entry),
            );
        }
        let kept = &mut self.scaled.as_chunks_mut::<HEIGHT>().0[..length / lanes];
        for register in 0..length / lanes {
            let mut scaled = [zero; HEIGHT];
            for i in 0..if FIRST { 0 } else { HEIGHT } {
                #[allow(unsafe_code)]
                // SAFETY: the band's first tile, of the same height and columns, has written them.
                unsafe {
                    scaled[i] = kept[register][i].assume_init();
                }
            }
            for_each_entry::<HEIGHT, WIDTH, FIRST>(
                #[inline(always)]
                |i, j, _| {
                    let row = Vector::load(simd, rows[j], register);
                    if FIRST && i == j {
                        scaled[i] = Vector::load(simd, covariance, register) * row;
                    }
                    sums[i][j] = scaled[i].mul_add(row, sums[i][j]);
                },
            );
            for i in 0..if FIRST && HEIGHT == side::<S>() { HEIGHT } else { 0 } {
                kept[register][i] = MaybeUninit::new(scaled[i]);
            }
        }
        let stride = stride(chunk.window.rows());
        match &mut chunk.gram {
            Some(gram) => for_each_entry::<HEIGHT, WIDTH, FIRST>(
                #[inline(always)]
                |i, j, _| {
                    gram[(self.top + i) * stride + self.left..][..WIDTH][j] =
                        sums[i][j].sum().to_f64()
                },
            ),
            None => for_each_entry::<HEIGHT, WIDTH, FIRST>(
                #[inline(always)]
                |i, j, entry| sums[i][j].store(carried, entry),
            ),
        }
    }
}

/// Calls `body(row, column, count so far)`. The bounds are constants, so the loops unroll.
#[inline(always)]
pub(super) fn for_each_entry<const HEIGHT: usize, const WIDTH: usize, const UPPER: bool>(
    mut body: impl FnMut(usize, usize, usize),
) {
    let mut count = 0;
    for j in 0..WIDTH {
        for i in 0..HEIGHT {
            if !UPPER || i <= j {
                body(i, j, count);
                count += 1;
            }
        }
    }
}
