//! The products of terms, kept as a triangular factor so that no digits are lost.

use faer::{Mat, MatRef};

use crate::exact::{Accumulator, Settings, Sums, scaled_rows};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result};

/// How many terms are added at a time.
const PART_ROWS: usize = 1024;

/// `Σ v v'` over terms `v`.
#[derive(Clone, Debug)]
pub(super) struct Squares {
    sums: Accumulator,
    waiting: Vec<f64>,
}

impl Squares {
    /// A term has `size` numbers.
    pub fn new(size: usize, settings: Settings) -> Self {
        // Sums must have a target, which stays 0.
        Self { sums: Accumulator::new(Sums::new(size, 1, false), settings), waiting: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, term: &[f64]) -> Result<()> {
        self.waiting.extend(term.iter().copied());
        if self.waiting.len() < PART_ROWS * term.len() { Ok(()) } else { self.drain() }
    }

    /// Adds the terms that wait. It must come before a merge or a snapshot.
    pub fn drain(&mut self) -> Result<()> {
        let rows = self.waiting.len() / self.sums.columns();
        let terms = MatRef::from_row_major_slice(&self.waiting, rows, self.sums.columns());
        let added = self.sums.add(Batch::new(terms, &[0.0; PART_ROWS][..rows]));
        self.waiting.clear();
        added.map_err(|_| {
            Error::TooLarge("the sums for the standard errors overflow; rescale the columns".into())
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.sums.flush().merge(&other.sums.settings, &other.sums.flushed());
    }

    /// An `S` with `S S' = Σ v v'`.
    pub fn into_root(mut self) -> Result<Mat<f64>> {
        self.drain()?;
        let factor = &self.sums.flush().factor;
        Ok(scaled_rows(
            factor,
            &factor.independent().collect::<Vec<_>>(),
            &vec![1.0; factor.columns()],
        ))
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.section("squares", |out| self.sums.flushed().write(out));
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        let sums = Sums::read(state.section("squares")?)?;
        if (sums.columns(), sums.targets(), sums.moments.centred) != (self.sums.columns(), 1, false)
        {
            return Err(damaged());
        }
        self.sums = Accumulator::new(sums, self.sums.settings);
        Ok(())
    }
}
