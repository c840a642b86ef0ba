//! A long run of numbers in a file: a string of their little-endian bytes, which is copied in bulk.

use ksgd_kernels::Real;
use serde::{Serialize, Serializer};

/// Numbers to write. They are read back as a borrowed `&[u8]`, and then by [`copy_numbers`].
pub(crate) struct Numbers<'a, T>(pub &'a [T]);

impl<T: Real> Serialize for Numbers<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = std::borrow::Cow::Borrowed(bytemuck::cast_slice::<T, u8>(self.0));
        if cfg!(target_endian = "big") {
            bytes.to_mut().chunks_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        }
        serializer.serialize_bytes(&bytes)
    }
}

/// Fills `numbers` from just as many bytes as they take.
pub(crate) fn copy_numbers<T: Real>(bytes: &[u8], numbers: &mut [T]) {
    let out = bytemuck::cast_slice_mut(numbers);
    out.copy_from_slice(bytes);
    if cfg!(target_endian = "big") {
        out.chunks_mut(size_of::<T>()).for_each(<[u8]>::reverse);
    }
}
