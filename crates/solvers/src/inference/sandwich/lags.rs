//! Newey and West's weights, as moving sums.
//!
//! Two rows that lie `l` apart share `L + 1 − l` of the windows of `L + 1` rows. So the products of
//! the windows' sums, over `L + 1`, give each lag Bartlett's weight.

use super::squares::Squares;
use crate::Result;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};

/// The terms at both ends of a stretch of rows, whose windows reach past it.
#[derive(Clone, Debug)]
pub(super) struct Lags {
    lags: usize,
    /// The first terms, and the latest ones in a ring: up to `lags` of each.
    first: Vec<f64>,
    latest: Vec<f64>,
    oldest: usize,
    /// The sum of the latest terms.
    sum: Vec<f64>,
}

impl Lags {
    /// A term has `size` numbers.
    pub fn new(lags: usize, size: usize) -> Self {
        Self { lags, first: Vec::new(), latest: Vec::new(), oldest: 0, sum: vec![0.0; size] }
    }

    /// How many rows a window has.
    pub fn window(&self) -> usize {
        self.lags + 1
    }

    /// Appends a term, and adds to `squares` the window that it ends, if that is whole.
    #[inline]
    pub fn push(&mut self, term: &[f64], squares: &mut Squares) -> Result<()> {
        self.sum.iter_mut().zip(term).for_each(|(sum, x)| *sum += x);
        if self.latest.len() < self.lags * term.len() {
            self.first.extend_from_slice(term);
            self.latest.extend_from_slice(term);
            return Ok(());
        }
        squares.add(&self.sum)?;
        for ((sum, old), new) in self.sum.iter_mut().zip(&mut self.latest[self.oldest..]).zip(term)
        {
            *sum -= std::mem::replace(old, *new);
        }
        self.oldest = (self.oldest + term.len()) % self.latest.len();
        Ok(())
    }

    /// Appends the stretch that follows, and adds the windows that span the two.
    pub fn merge(&mut self, later: &Self, squares: &mut Squares) -> Result<()> {
        later.first.chunks(self.sum.len()).try_for_each(|term| self.push(term, squares))?;
        if later.latest.len() == self.lags * self.sum.len() {
            *self = Self { first: std::mem::take(&mut self.first), ..later.clone() };
        }
        Ok(())
    }

    /// Adds the windows that reach past the ends of all the rows.
    pub fn finish(&self, squares: &mut Squares) -> Result<()> {
        let (mut padded, zeros) = (Self::new(self.lags, self.sum.len()), vec![0.0; self.sum.len()]);
        (0..self.lags).try_for_each(|_| padded.push(&zeros, squares))?;
        padded.merge(self, squares)?;
        (0..self.lags).try_for_each(|_| padded.push(&zeros, squares))
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        let (shape, (newer, older)) = (
            [self.first.len() / self.sum.len(), self.sum.len()],
            self.latest.split_at(self.oldest),
        );
        out.array("first", &shape, &self.first);
        out.rows("latest", &shape, [older, newer]);
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        let shape = [state.shape::<2>("first")?[0], self.sum.len()];
        (self.first, self.latest) = (state.array("first", &shape)?, state.array("latest", &shape)?);
        for term in self.latest.chunks(shape[1]) {
            self.sum.iter_mut().zip(term).for_each(|(sum, x)| *sum += x);
        }
        if shape[0] <= self.lags { Ok(()) } else { Err(damaged()) }
    }
}
