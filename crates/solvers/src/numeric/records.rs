//! Tables that have a record of numbers for each level or cluster, and are visited in any order.

use ksgd_kernels::{LINE_BYTES, prefetch};

use super::aligned::ask_for_huge_pages;

/// The most numbers in such a table: 8.6 GB.
pub(crate) const MOST_NUMBERS: usize = 1 << 30;
/// A loop that jumps about in a table asks for the memory of the row this far ahead.
pub(crate) const AHEAD: usize = 24;

/// Starts fetching a record. The processor follows a long one by itself.
#[inline(always)]
pub(crate) fn prefetch_record(table: &[f64], record: usize, length: usize) {
    let start = table.as_ptr().wrapping_add(record * length);
    prefetch(start);
    prefetch(start.wrapping_add((length - 1).min(LINE_BYTES / size_of::<f64>())));
}

/// Adds a multiple of some numbers to the first of others. They are too few for a kernel.
#[inline(always)]
pub(crate) fn add_multiple(multiple: f64, from: &[f64], to: &mut [f64]) {
    for (j, to) in to[..from.len()].iter_mut().enumerate() {
        *to += multiple * from[j];
    }
}

/// An empty list that is about to get so many items.
pub(crate) fn with_room<T>(count: usize) -> Vec<T> {
    let mut list = Vec::with_capacity(count);
    ask_for_huge_pages(&mut list);
    list
}

/// A list of so many copies of a value.
pub(crate) fn filled<T: Clone>(value: T, count: usize) -> Vec<T> {
    let mut list = with_room(count);
    list.resize(count, value);
    list
}

/// Appends zeros up to `length`. Returns false if that is past the limit or the memory.
#[must_use]
pub(crate) fn try_grow(table: &mut Vec<f64>, length: usize) -> bool {
    if length > table.capacity() {
        let (mut larger, room) = (Vec::new(), length.max(2 * table.capacity()).min(MOST_NUMBERS));
        if length > room || larger.try_reserve_exact(room).is_err() {
            return false;
        }
        ask_for_huge_pages(&mut larger);
        larger.extend_from_slice(table);
        *table = larger;
    }
    table.resize(length.max(table.len()), 0.0);
    true
}

/// Compiles `body` for each small `width` as a constant, and once for any other. A loop over a few
/// numbers otherwise spends most of its time in starting and ending.
macro_rules! for_width {
    ($width:ident, $body:expr) => {
        for_width!($width, $body, 2 3 4 5 6)
    };
    ($width:ident, $body:expr, $($small:literal)*) => {
        match $width {
            $($small => {
                let $width: usize = $small;
                $body
            })*
            _ => $body,
        }
    };
}
pub(crate) use for_width;
