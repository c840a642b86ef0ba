//! The stored rows of one panel.

use ksgd_kernels::Real;

use crate::Result;
use crate::aligned::{Aligned, padded};

/// Aligned rows of one width. Those from `len` on are scratch, and are not saved.
#[derive(Clone, Debug)]
pub(super) struct Stack<T: Real> {
    pub values: Aligned<T>,
    pub width: usize,
    pub stride: usize,
    pub len: usize,
}

impl<T: Real> Stack<T> {
    pub fn new(width: usize, capacity: usize) -> Result<Self> {
        // One spare cache line keeps the rows from competing for the same cache sets.
        let stride = padded::<T>(width + 1);
        Ok(Self { values: Aligned::zeros(capacity * stride)?, width, stride, len: 0 })
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.stride..][..self.width]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.stride..][..self.width]
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.len).map(|row| self.row(row))
    }

    /// A copy with room for `capacity` rows.
    pub fn with_capacity(&self, capacity: usize) -> Result<Self> {
        let mut copy = Self { len: self.len, ..Self::new(self.width, capacity)? };
        self.rows().enumerate().for_each(|(row, values)| copy.row_mut(row).copy_from_slice(values));
        Ok(copy)
    }
}

#[cfg(feature = "save")]
impl<T: Real + serde::Serialize> serde::Serialize for Stack<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.width, self.rows().collect::<Vec<_>>()).serialize(serializer)
    }
}

#[cfg(feature = "save")]
impl<'de, T: Real + serde::Deserialize<'de>> serde::Deserialize<'de> for Stack<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (width, rows) = <(usize, Vec<Vec<T>>)>::deserialize(deserializer)?;
        if rows.iter().any(|row| row.len() != width) {
            return Err(serde::de::Error::custom("the stored rows differ in length"));
        }
        let values = Aligned::from_slice(&rows.concat());
        Ok(Self { values, width, stride: width, len: rows.len() })
    }
}
