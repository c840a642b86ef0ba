//! The start of a sparse stream, while `auto` cannot tell how wide it will get.
//!
//! Sparse `reduced` learns every row, so that a stream which turns wide loses nothing. The exact
//! method learns them too, but late while columns outnumber rows: it could determine no slope yet,
//! and would pay O(p³) for each prediction. The benchmark `layer/vocabulary` measures that.

use crate::approximate::refined::RefinedSparse;
use crate::learner::{Learner, Shape};
use crate::numeric::threads::Threads;
use crate::rows::RowBuffer;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, FullKsgd, Options, Result, Rows, Solver};

const MOST_ROWS: u64 = 1 << 14;
const MOST_WAITING_ENTRIES: usize = 1 << 21;
/// The width counts as known once no column has been new for this many rows plus half the stream.
const QUIET_ROWS: u64 = 32;
/// Up to this width the exact method is quick enough for any use.
const FEW_COLUMNS: usize = 512;
/// Columns that all came within this many rows are a wide table, and no growing vocabulary.
const FEW_ROWS: u64 = 16;

#[derive(Clone, Debug)]
pub(super) struct Undecided {
    sparse: RefinedSparse,
    /// While it does not answer, it may lack the `waiting` rows and the latest columns.
    exact: FullKsgd,
    waiting: RowBuffer,
    exact_answers: bool,
    /// Whether this is a fit, whose result is wanted only at its end.
    is_fit: bool,
    growth: Growth,
}

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Growth {
    /// One past the largest index so far.
    width: usize,
    /// How many rows there were when the width last rose.
    last_rise: u64,
}

impl Undecided {
    /// Both have learned the same rows.
    pub fn new(exact: FullKsgd, sparse: RefinedSparse, is_fit: bool) -> Self {
        let growth = Growth { width: exact.columns(), last_rise: sparse.rows() };
        Self { sparse, exact, waiting: RowBuffer::default(), exact_answers: false, is_fit, growth }
    }

    #[inline]
    pub fn active(&self) -> &dyn Learner {
        if self.exact_answers { &self.exact } else { &self.sparse }
    }

    pub fn sparse(&self) -> &RefinedSparse {
        &self.sparse
    }

    pub fn into_sparse(self) -> RefinedSparse {
        self.sparse
    }

    /// The exact fit of every row. Nothing else may be used afterwards, unless it fails.
    pub fn take_exact(&mut self) -> Result<FullKsgd> {
        self.catch_up()?;
        Ok(std::mem::replace(&mut self.exact, FullKsgd::new(0, Default::default())?))
    }

    fn catch_up(&mut self) -> Result<()> {
        self.exact.grow(self.sparse.columns())?;
        self.exact.learn_batch(self.waiting.batch())?;
        self.waiting.clear();
        self.exact_answers = true;
        Ok(())
    }

    pub fn widen(&mut self, shape: Shape, options: &Options) -> Result<()> {
        self.is_fit = shape.replayable;
        if self.exact_answers {
            self.exact.grow(shape.columns)?;
        }
        self.sparse.widen(shape, options)
    }

    /// Learns the batch. `None` means that it has not, and that the time has come to decide.
    pub fn try_learn(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Option<Result<()>> {
        let (columns, targets) = (self.sparse.columns(), self.sparse.targets());
        let checked = batch.check_shape(columns, targets, predictions.as_deref());
        match checked.and_then(|()| batch.check_values::<f64>(columns, targets)) {
            Ok(()) => self.learn_checked(batch, predictions),
            Err(error @ Error::Row { row: kept @ 1.., .. }) => {
                let predictions = predictions.map(|all| &mut all[..kept * targets]);
                Some(self.learn_checked(batch.slice(0..kept), predictions)?.and(Err(error)))
            }
            refusal => Some(refusal),
        }
    }

    fn learn_checked(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Option<Result<()>> {
        let Rows::Sparse(rows) = batch.rows else { return None };
        let (mut growth, mut count) = (self.growth, self.sparse.rows());
        let mut entries = self.waiting.entries();
        for row in 0..batch.rows.len() {
            let (indices, _) = rows.row(row);
            (count, entries) = (count + 1, entries + indices.len());
            let width = indices.iter().max().map_or(0, |&largest| largest as usize + 1);
            if width > growth.width {
                growth = Growth { width, last_rise: count };
            }
            let is_quiet = count.saturating_sub(QUIET_ROWS) / 2 > growth.last_rise;
            if is_quiet || count > MOST_ROWS || entries > MOST_WAITING_ENTRIES {
                return None;
            }
        }
        // The bar is higher for leaving the exact method than for staying away, so as not to dither.
        let bar = if self.exact_answers { count + count / 4 } else { count };
        let columns = self.sparse.columns();
        let looks_wide = columns as u64 > bar && growth.last_rise >= FEW_ROWS;
        self.growth = growth;
        if columns <= FEW_COLUMNS || !(looks_wide || (self.is_fit && predictions.is_none())) {
            self.catch_up().ok()?;
            self.sparse.learn_batch(batch).ok()?;
            return Some(self.exact.learn_into(batch, predictions));
        }
        self.sparse.learn_into(batch, predictions).ok()?;
        self.exact_answers = false;
        for (row, targets) in batch.targets.chunks(self.sparse.targets()).enumerate() {
            self.waiting.push(rows.row(row), targets, batch.weights.map_or(1.0, |all| all[row]));
        }
        Some(Ok(()))
    }

    pub fn reset(&mut self) {
        self.sparse.reset();
        self.exact.reset();
        self.waiting.clear();
        self.growth = Growth::default();
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.sparse.start_from(slopes)?;
        (self.waiting, self.growth) = Default::default();
        self.catch_up().and_then(|()| self.exact.start_from(slopes))
    }

    pub fn set_threads(&mut self, threads: Threads) {
        self.sparse.set_threads(threads);
        self.exact.set_threads(threads);
    }

    /// It writes nothing if there is no memory for the exact fit of every row.
    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) -> Result<()> {
        let exact = self.clone().take_exact()?;
        out.value("exact_answers", self.exact_answers);
        out.value("growth", self.growth);
        out.section("sparse", |out| self.sparse.snapshot(out));
        out.section("exact", |out| exact.snapshot(out));
        Ok(())
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>) -> Result<Self> {
        let exact: FullKsgd = Learner::restore(state.section("exact")?)?;
        let sparse: RefinedSparse = Learner::restore(state.section("sparse")?)?;
        if (exact.columns(), exact.targets()) != (sparse.columns(), sparse.targets()) {
            return Err(damaged());
        }
        let (exact_answers, growth) = (state.value("exact_answers")?, state.value("growth")?);
        Ok(Self { exact_answers, growth, ..Self::new(exact, sparse, false) })
    }
}
