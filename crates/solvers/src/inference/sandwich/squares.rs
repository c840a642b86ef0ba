//! The products of terms, kept as a triangular factor so that no digits are lost.

use faer::{Mat, MatRef};

use crate::exact::{Accumulator, Settings, Sums, scaled_rows};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result};

/// Sums must have a target, which stays 0. So many terms are added at a time.
static TARGETS: [f64; 4096] = [0.0; _];

/// `Σ v v'` over terms `v`.
#[derive(Clone, Debug)]
pub(super) struct Squares {
    sums: Accumulator,
}

impl Squares {
    /// A term has `size` numbers.
    pub fn new(size: usize, settings: Settings) -> Self {
        Self { sums: Accumulator::new(Sums::new(size, 1, false), settings) }
    }

    /// Adds terms that lie one after another.
    pub fn add(&mut self, terms: &[f64]) -> Result<()> {
        let size = self.sums.columns();
        let added = terms.chunks(TARGETS.len() * size).try_for_each(|terms| {
            let terms = MatRef::from_row_major_slice(terms, terms.len() / size, size);
            self.sums.add(Batch::new(terms, &TARGETS[..terms.nrows()]))
        });
        added.map_err(|_| {
            Error::TooLarge("the sums for the standard errors overflow; rescale the columns".into())
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.sums.flush().merge(&other.sums.settings, &other.sums.flushed());
    }

    /// An `S` with `S S' = Σ v v'`.
    pub fn into_root(mut self) -> Mat<f64> {
        let factor = &self.sums.flush().factor;
        scaled_rows(factor, &factor.independent().collect::<Vec<_>>(), &vec![1.0; factor.columns()])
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
