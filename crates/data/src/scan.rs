//! Finds the separators of a text, 64 bytes at a time.

use wide::u8x16;

/// The positions of line ends and of three other bytes, in order.
#[derive(Clone)]
pub(crate) struct Separators<'a> {
    text: &'a [u8],
    wanted: [u8; 3],
    /// Bit `i` of `mask` is a separator at `block + i` that has not been returned yet.
    block: usize,
    mask: u64,
}

impl<'a> Separators<'a> {
    pub fn new(text: &'a [u8], wanted: [u8; 3]) -> Self {
        Self { text, wanted, block: 0, mask: mask_at(text, 0, wanted) }
    }

    /// Goes on from `position`.
    #[inline]
    pub fn seek(&mut self, position: usize) {
        (self.block, self.mask) = (position, mask_at(self.text, position, self.wanted));
    }

    /// [`seek`](Self::seek) forwards. Nothing is searched until a separator is asked for.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn skip_to(&mut self, position: usize) {
        match position.wrapping_sub(self.block) {
            passed @ ..64 => self.mask &= u64::MAX << passed,
            _ => (self.block, self.mask) = (position.wrapping_sub(64), 0),
        }
    }

    /// The next separator. Everything past the text's end counts as one.
    #[inline(always)]
    pub fn peek(&mut self) -> usize {
        while self.mask == 0 {
            self.block = self.block.wrapping_add(64);
            self.mask = mask_at(self.text, self.block, self.wanted);
        }
        self.block + self.mask.trailing_zeros() as usize
    }

    /// [`peek`](Self::peek), and moves past it.
    #[inline(always)]
    pub fn next(&mut self) -> usize {
        let position = self.peek();
        self.mask &= self.mask - 1;
        position
    }
}

#[inline]
fn mask_at(text: &[u8], start: usize, wanted: [u8; 3]) -> u64 {
    let rest = text.get(start..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| last_mask(rest, wanted), |block| mask_of(block, wanted))
}

#[cold]
fn last_mask(rest: &[u8], wanted: [u8; 3]) -> u64 {
    let mut block = [b'\n'; 64];
    block[..rest.len()].copy_from_slice(rest);
    mask_of(&block, wanted)
}

#[inline(always)]
fn mask_of(block: &[u8; 64], wanted: [u8; 3]) -> u64 {
    block.as_chunks::<16>().0.iter().enumerate().fold(0, |mask, (index, &bytes)| {
        let is = |byte| u8x16::from_array(bytes).simd_eq(u8x16::splat(byte));
        let found = is(b'\n') | is(b'\r') | is(wanted[0]) | is(wanted[1]) | is(wanted[2]);
        mask | u64::from(found.to_bitmask()) << (16 * index)
    })
}

#[inline(always)]
pub(crate) fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The length of the whole lines at the start of `text`.
pub(crate) fn whole_lines(text: &[u8]) -> usize {
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1)
}

/// Where the line after the one that holds `position` starts.
pub(crate) fn next_line(text: &[u8], position: usize) -> usize {
    match memchr::memchr2(b'\n', b'\r', &text[position..]).map(|found| position + found) {
        Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
        Some(end) => end + 1,
        None => text.len(),
    }
}

/// How many line ends `text` has.
pub(crate) fn count_lines(text: &[u8]) -> u32 {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text);
    ends.filter(|&end| !text[end..].starts_with(b"\r\n")).count() as u32
}
