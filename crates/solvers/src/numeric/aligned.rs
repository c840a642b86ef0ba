//! Storage that starts on a cache line, so that no SIMD load straddles two.

use std::ops::{Deref, DerefMut};

pub(crate) use ksgd_kernels::padded;
use ksgd_kernels::{LINE_BYTES, Real};

use crate::{Error, Result};

/// A slice of numbers that starts on a cache line.
pub(crate) struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    /// The length that it can be resized to.
    room: usize,
}

impl<T: Real> Aligned<T> {
    pub fn zeros(length: usize) -> Result<Self> {
        let mut aligned = Self::with_room(length)?;
        aligned.resize(length);
        Ok(aligned)
    }

    /// An empty slice that can be resized to `length`. Its memory is not touched until then.
    pub fn with_room(length: usize) -> Result<Self> {
        let mut storage = Vec::new();
        storage.try_reserve_exact(length.saturating_add(LINE_BYTES / size_of::<T>())).map_err(
            |_| {
                let megabytes = (length as f64 * size_of::<T>() as f64 / 1e6).ceil();
                Error::TooLarge(format!(
                    "could not get another {megabytes} MB of memory for the model"
                ))
            },
        )?;
        Ok(Self::within(storage, length))
    }

    /// Appends zeros, within the room that was asked for.
    pub fn resize(&mut self, length: usize) {
        self.storage.resize(self.start + length, T::ZERO);
    }

    fn within(mut storage: Vec<T>, room: usize) -> Self {
        ask_for_huge_pages(&mut storage);
        let start = storage.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        storage.resize(start, T::ZERO);
        Self { storage, start, room }
    }

    /// A copy with every row of `stride` numbers widened by zeros to `new_stride`.
    pub fn widened(&self, rows: usize, stride: usize, new_stride: usize) -> Result<Self> {
        let mut wider = Self::zeros(rows.saturating_mul(new_stride))?;
        for row in 0..rows {
            wider[row * new_stride..][..stride].copy_from_slice(&self[row * stride..][..stride]);
        }
        Ok(wider)
    }
}

/// First touching 4 kB pages takes a tenth of a whole fit of a few thousand columns.
pub(crate) fn ask_for_huge_pages<T>(storage: &mut Vec<T>) {
    const PAGE: usize = 2 << 20;
    let start = storage.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % PAGE;
    let length = (storage.capacity() * size_of::<T>()).saturating_sub(skipped) / PAGE * PAGE;
    if length > 0 {
        #[cfg(all(target_os = "linux", not(miri)))]
        #[allow(unsafe_code)]
        // SAFETY: the range lies within our allocation, and this advice changes no contents.
        unsafe {
            libc::madvise(start.wrapping_add(skipped).cast(), length, libc::MADV_HUGEPAGE);
        }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

impl<T> Default for Aligned<T> {
    fn default() -> Self {
        Self { storage: Vec::new(), start: 0, room: 0 }
    }
}

impl<T: Real> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        let room = self.len().max(self.room);
        let mut copy = Self::within(Vec::with_capacity(room + LINE_BYTES / size_of::<T>()), room);
        copy.storage.extend_from_slice(self);
        copy
    }
}

impl<T> std::fmt::Debug for Aligned<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "[{} numbers]", self.len())
    }
}
