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

    /// Appends terms, which are overwritten, and adds to `squares` the whole windows that they end.
    pub fn push(&mut self, terms: &mut [f64], squares: &mut Squares) -> Result<()> {
        let size = self.sum.len();
        let (early, terms) =
            terms.split_at_mut(terms.len().min(self.lags * size - self.latest.len()));
        self.first.extend_from_slice(early);
        self.latest.extend_from_slice(early);
        for term in early.chunks_exact(size) {
            self.sum.iter_mut().zip(term).for_each(|(sum, x)| *sum += x);
        }
        for term in terms.chunks_exact_mut(size) {
            let places = self.sum.iter_mut().zip(&mut self.latest[self.oldest..]);
            for ((sum, old), new) in places.zip(term) {
                let window = *sum + *new;
                (*sum, *old, *new) = (window - *old, *new, window);
            }
            self.oldest =
                if self.oldest + size < self.latest.len() { self.oldest + size } else { 0 };
        }
        squares.add(terms)
    }

    /// Appends the stretch that follows, and adds the windows that span the two.
    pub fn merge(&mut self, later: &Self, squares: &mut Squares) -> Result<()> {
        self.push(&mut later.first.clone(), squares)?;
        if later.latest.len() == self.lags * self.sum.len() {
            *self = Self { first: std::mem::take(&mut self.first), ..later.clone() };
        }
        Ok(())
    }

    /// Adds the windows that reach past the ends of all the rows.
    pub fn finish(&self, squares: &mut Squares) -> Result<()> {
        let mut padded = Self::new(self.lags, self.sum.len());
        let zeros = || vec![0.0; self.lags * self.sum.len()];
        padded.push(&mut zeros(), squares)?;
        padded.merge(self, squares)?;
        padded.push(&mut zeros(), squares)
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
