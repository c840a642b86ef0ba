//! Turning a lack of memory into an error, before anything has changed.

use ksgd_kernels::triangle::BLOCK_ROWS;

use super::FullKsgd;
use crate::{Alpha, Batch, Error, Result};

/// Up to this many columns a copy of the factor takes 8 MB, and is allocated with no check.
const FEW_COLUMNS: usize = 1024;
/// How many blocks of scratch learning may take at once.
const SCRATCH_BLOCKS: usize = 4;

/// Fails if the system will not promise this many more numbers to a model of many columns. It is
/// asked before work that could not be undone, or that allocates inside another library.
pub(super) fn check_memory(columns: usize, numbers: usize) -> Result<()> {
    if columns <= FEW_COLUMNS {
        return Ok(());
    }
    let mut probe = Vec::<f64>::new();
    probe.try_reserve_exact(numbers).map_err(|_| no_memory(columns))?;
    // An allocation that is never used may be optimised away.
    std::hint::black_box(probe);
    Ok(())
}

pub(super) fn no_memory(columns: usize) -> Error {
    Error::TooLarge(format!(
        "method full could not get the memory for {columns} columns; use sketch for dense rows or \
         reduced for sparse ones"
    ))
}

impl FullKsgd {
    /// Gets, or makes sure of, the memory to learn `batch`.
    #[inline]
    pub(super) fn make_room_for(&mut self, batch: Batch<'_>, by_rows: bool) -> Result<()> {
        let (rows, width) = (batch.rows.len(), self.fit.factor.width());
        if self.fit.factor.columns() > FEW_COLUMNS {
            let fills = self.waiting.len() + self.sparse.queue.len() + rows >= BLOCK_ROWS;
            let lasts = |until| until >= self.fit.rows + rows as u64;
            let is_tracked = self.fit.tracker.as_ref().is_some_and(|tracker| lasts(tracker.until));
            let is_ready = is_tracked && self.is_settled();
            let copies = if by_rows && !is_ready { self.copies_to_solve() } else { 0 };
            let blocks =
                if by_rows { !self.is_settled() } else { fills || !self.waiting.has_memory() };
            self.check_copies(copies, blocks)?;
        }
        self.run.size_for(&self.fit.factor);
        self.window.iter_mut().try_for_each(|window| window.ring.make_room(rows, width))
    }

    /// Makes sure of the memory to solve, and for `more` copies of the factor.
    #[inline]
    pub(crate) fn check_memory_to_read(&self, more: usize) -> Result<()> {
        if self.fit.factor.columns() <= FEW_COLUMNS {
            return Ok(());
        }
        let to_view = || usize::from(!self.is_settled() && !self.cache.has_view());
        let to_solve = if self.cache.is_current() { 0 } else { to_view() + self.copies_to_solve() };
        self.check_copies(more + to_solve, false)
    }

    /// How many copies of the factor it takes to bring in the sparse sums and the penalty.
    fn copies_to_solve(&self) -> usize {
        let is_tracked = self.settings.has_steady_penalty() && self.fit.tracker.is_some();
        let for_penalty = match self.settings.alpha {
            Alpha::Auto => 3,
            _ => usize::from(self.settings.is_penalised() && !is_tracked),
        };
        for_penalty.max(2 * usize::from(self.sparse.sums.is_some()))
    }

    fn check_copies(&self, copies: usize, needs_blocks: bool) -> Result<()> {
        let (columns, width) = (self.fit.factor.columns(), self.fit.factor.width());
        let blocks = if copies > 0 || needs_blocks { SCRATCH_BLOCKS } else { 0 };
        check_memory(columns, (copies * columns + blocks * BLOCK_ROWS) * width)
    }
}
