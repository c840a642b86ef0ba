//! Cutting long work into stints, between which Python can handle Ctrl-C.

use std::ops::Range;
use std::time::{Duration, Instant};

use ksgd::{Method, Regression, Solver};
use pyo3::prelude::*;

const STINT: Duration = Duration::from_millis(50);
/// `full` learns parts of about this many operations, and at least [`BLOCK_ROWS`] rows.
const BLOCK_OPERATIONS: usize = 1 << 31;
const BLOCK_ROWS: usize = 1024;
/// `sketch` reads all its directions for each part, so even the widest rows come several at a time.
const SKETCH_NUMBERS: usize = 1 << 20;
const SKETCH_ROWS: usize = 64;

/// How many rows go into each part of the work.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Always this many, for rows that wait in blocks, whose time says little about the next ones.
    Fixed(usize),
    /// This many at first, and more for as long as the parts are quick.
    Rising(usize),
}

impl Pace {
    /// For work that may be as slow as `columns²` operations a row, or slower.
    pub fn cautious(columns: usize) -> Self {
        Self::Rising((1 << 20) / (columns + 1).saturating_pow(3) + 1)
    }

    /// For learning rows, with or without their `predictions`.
    pub fn of_learning(model: &Regression, predictions: bool) -> Self {
        match model.method() {
            Method::Sketch => {
                Self::Fixed((SKETCH_NUMBERS / (model.columns() + 1)).max(SKETCH_ROWS))
            }
            Method::Auto | Method::Full if !predictions => {
                let operations = (model.columns() + 8).saturating_pow(2);
                Self::Fixed((BLOCK_OPERATIONS / operations).max(BLOCK_ROWS))
            }
            _ => Self::cautious(model.columns()),
        }
    }

    /// Calls `work` on consecutive parts of `0..rows`, without the GIL.
    pub fn run(
        mut self,
        py: Python<'_>,
        rows: usize,
        mut work: impl FnMut(Range<usize>) -> PyResult<()> + Send,
    ) -> PyResult<()> {
        let mut done = 0;
        while done < rows {
            py.detach(|| {
                let stint = Instant::now();
                while done < rows {
                    let (Self::Fixed(length) | Self::Rising(length)) = self;
                    let part = done..rows.min(done.saturating_add(length));
                    let before = stint.elapsed();
                    done = part.end;
                    work(part)?;
                    let after = stint.elapsed();
                    if let Self::Rising(length) = &mut self
                        && after - before < STINT / 8
                    {
                        *length = length.saturating_mul(8);
                    }
                    if after > STINT {
                        break;
                    }
                }
                PyResult::Ok(())
            })?;
            py.check_signals()?;
        }
        Ok(())
    }
}
