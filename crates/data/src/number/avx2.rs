//! Runs of plain decimals, each read in one vector with no branch on its shape.

use std::arch::x86_64::{__m128i, __m256i};

use bytemuck::cast;
use pulp::x86::V3;

use super::{long_quotient, quotient};
use crate::scan::is_line_end;

const LANES: usize = 32;
/// How many cells of one digit are read at once.
const FLAGS: usize = 8;

/// The vector at offset `n` has its last `n` bytes set.
static TAILS: [u8; 2 * LANES] = {
    let mut bytes = [0; 2 * LANES];
    *bytes.last_chunk_mut().unwrap() = [0xff; LANES];
    bytes
};

/// A vector's length on each side of a cell's start, and one byte more.
type Window = [u8; 2 * LANES + 1];

/// Reads the cells of one table.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    simd: V3,
    delimiter: u8,
}

impl Reader {
    /// `None` without AVX2, or if the delimiter could be taken for a sign.
    pub fn new(delimiter: u8) -> Option<Self> {
        Some(Self { simd: V3::try_new().filter(|_| delimiter != b'-')?, delimiter })
    }

    /// Reads the cells from `start` into `numbers` for as long as they are plain decimals, to the
    /// line's end at most. Returns how many were, and the position after the last one's separator.
    #[inline]
    pub fn read(self, text: &[u8], start: usize, mark: u8, numbers: &mut [f64]) -> (usize, usize) {
        self.simd.vectorize(
            #[inline(always)]
            || self.read_run(text, start, mark, numbers),
        )
    }

    #[inline(always)]
    fn read_run(
        self,
        text: &[u8],
        mut start: usize,
        mark: u8,
        numbers: &mut [f64],
    ) -> (usize, usize) {
        // A digit is never taken for the mark.
        let mark = if mark == self.delimiter || is_line_end(mark) { b'0' } else { mark };
        let mut count = 0;
        while count < numbers.len()
            && let Some(window) =
                text.get(start.wrapping_sub(LANES)..).and_then(|x| x.first_chunk())
        {
            if let Some(out) = numbers[count..].first_chunk_mut()
                && let Some(length) = self.flags(window, mark, out)
            {
                (start, count) = (start + length, count + FLAGS);
                continue;
            }
            let Some((value, length)) = self.decimal(window, mark) else { break };
            let separator = window[LANES + length];
            if separator != self.delimiter && !is_line_end(separator) {
                break;
            }
            numbers[count] = value;
            (start, count) = (start + length + 1, count + 1);
            if separator != self.delimiter {
                break;
            }
        }
        (count, start)
    }

    /// Counts, indicators and zeros fill many tables. This reads eight cells that are all written
    /// as `7` or all as `7.0`, and returns their length.
    #[inline(always)]
    fn flags(self, window: &Window, mark: u8, out: &mut [f64; FLAGS]) -> Option<usize> {
        let (V3 { avx, avx2, .. }, bytes) = (self.simd, load(window, LANES));
        let (cells, zero, length) = match self.find(bytes, self.delimiter) {
            0x8888_8888 if mark != b'0' => (bytes, [b'0', mark, b'0', self.delimiter], 4 * FLAGS),
            delimiters if delimiters as u16 == 0xaaaa => {
                let cells = avx2._mm256_cvtepu16_epi32(avx._mm256_castsi256_si128(bytes));
                (cells, [b'0', self.delimiter, 0, 0], 2 * FLAGS)
            }
            _ => return None,
        };
        let digits = avx2._mm256_xor_si256(cells, cast([zero; FLAGS]));
        let excess = avx2._mm256_subs_epu8(digits, cast([9_u32; FLAGS]));
        if avx._mm256_testz_si256(excess, excess) == 0 {
            return None;
        }
        let [low, high]: [__m128i; 2] = cast(digits);
        *out = cast([avx._mm256_cvtepi32_pd(low), avx._mm256_cvtepi32_pd(high)]);
        Some(length)
    }

    /// The decimal of up to 24 digits that a cell starts with, and its length.
    #[inline(always)]
    fn decimal(self, window: &Window, mark: u8) -> Option<(f64, usize)> {
        let (avx2, bytes) = (self.simd.avx2, load(window, LANES));
        // This moves the digits to the lowest signed values.
        let moved = avx2._mm256_add_epi8(bytes, cast([0x80 - b'0'; LANES]));
        let others = avx2._mm256_cmpgt_epi8(moved, cast([i8::MIN + 9; LANES]));
        let others = avx2._mm256_movemask_epi8(others) as u32;
        let (marks, is_negative) = (self.find(bytes, mark) & others, window[LANES] == b'-');
        let length = (others & !marks & !u32::from(is_negative)).trailing_zeros() as usize;
        let mark_at = marks.trailing_zeros() as usize;
        let has_mark = mark_at < length;
        let count = length.wrapping_sub(usize::from(is_negative) + usize::from(has_mark));
        let second_mark_at = (marks & marks.wrapping_sub(1)).trailing_zeros() as usize;
        if !(1..=24).contains(&count) || second_mark_at < length {
            return None;
        }
        let places = length.saturating_sub(mark_at + 1);

        // The cell's end is put at the vector's, and the digits before the mark move up over it.
        let unmoved = load(&TAILS, if has_mark { places } else { count });
        let (shifted, aligned) = (load(window, length.checked_sub(1)?), load(window, length));
        let digits = avx2._mm256_blendv_epi8(shifted, aligned, unmoved);
        let digits = avx2._mm256_and_si256(digits, load(&TAILS, count));
        let digits = avx2._mm256_and_si256(digits, cast([0x0f_u8; LANES]));
        let twos = avx2._mm256_maddubs_epi16(digits, cast([[10_u8, 1]; 16]));
        let fours = avx2._mm256_madd_epi16(twos, cast([[100_u16, 1]; 8]));
        let fours = avx2._mm256_packus_epi32(fours, fours);
        let eights = avx2._mm256_madd_epi16(fours, cast([[10_000_u16, 1]; 8]));
        let [_, high, _, _, middle, low, _, _]: [u32; 8] = cast(eights);
        let value = u64::from(middle) * 10_u64.pow(8) + u64::from(low);
        if count <= 15 {
            return Some((quotient(value, places, is_negative), length));
        }
        let value = u64::from(high).checked_mul(10_u64.pow(16))?.checked_add(value)?;
        Some((long_quotient(value, places, is_negative)?, length))
    }

    /// A bit for each of the bytes that is `wanted`.
    #[inline(always)]
    fn find(self, bytes: __m256i, wanted: u8) -> u32 {
        let avx2 = self.simd.avx2;
        avx2._mm256_movemask_epi8(avx2._mm256_cmpeq_epi8(bytes, cast([wanted; LANES]))) as u32
    }
}

#[inline(always)]
fn load(bytes: &[u8], start: usize) -> __m256i {
    bytemuck::pod_read_unaligned(&bytes[start..start + LANES])
}
