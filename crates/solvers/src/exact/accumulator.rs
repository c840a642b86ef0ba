//! The quick ways for rows that need no prediction to join the sums.

use std::borrow::Cow;

use ksgd_kernels::triangle::{Ahead, BLOCK_ROWS, RUN_ROWS};

use super::block::Block;
use super::check::is_surely_safe;
use super::factor::Factor;
use super::gram::{Backoff, Gram};
use super::offer::{Offer, Picked};
use super::reduction::{Blocks, OrderedReduction};
use super::rotation::Run;
use super::settings::Settings;
use super::sparse::{FEWEST_COLUMNS, Sparse};
use super::sums::Sums;
use crate::{Batch, Result, SparseRows};

/// [`Sums`], and rows on their way there. The result does not depend on how the rows are cut into
/// batches or on the threads, down to the last bit.
#[derive(Clone, Debug)]
pub(crate) struct Accumulator {
    pub settings: Settings,
    /// The rows are those of `sums`, `gram`, `sparse.products`, `waiting` and `sparse.queue`. Those
    /// of the last two are *pending*: they have yet to fill a block.
    sums: Sums,
    gram: Option<Gram>,
    backoff: Backoff,
    waiting: Block,
    sparse: Sparse,
    epoch: u64,
    run: Run,
    reduction: OrderedReduction,
}

impl Accumulator {
    /// Goes on from `sums`.
    pub fn new(sums: Sums, settings: Settings) -> Self {
        let waiting = Block::new(sums.factor.width());
        let (gram, backoff, sparse, run, reduction) = Default::default();
        Self { settings, sums, gram, backoff, waiting, sparse, epoch: 0, run, reduction }
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.sums.columns()
    }

    #[inline]
    pub fn targets(&self) -> usize {
        self.sums.targets()
    }

    pub fn is_centred(&self) -> bool {
        self.sums.moments.centred
    }

    /// How many rows of non-zero weight it holds.
    pub fn rows(&self) -> u64 {
        let in_gram = self.gram.as_ref().map_or(0, |gram| gram.rows);
        self.sums.rows() + in_gram + self.waiting.len() as u64 + self.sparse.rows()
    }

    /// Adds a batch whose shape has been checked. After a bad row it holds those before it.
    #[inline]
    pub fn add(&mut self, batch: Batch<'_>) -> Result<()> {
        self.run.size_for(&self.sums);
        match batch.rows {
            crate::Rows::Sparse(rows)
                if self.columns() >= FEWEST_COLUMNS && !self.settings.forgets() =>
            {
                self.add_to_queue(batch, rows)
            }
            _ => self.pass_queue_on().and_then(|()| self.add_in_blocks(Offer::Whole(batch))),
        }
    }

    /// Adds rows of a batch, with the bits of [`add`](Self::add) on a copy of them.
    pub fn add_picked(&mut self, picked: Picked<'_>) -> Result<()> {
        self.run.size_for(&self.sums);
        self.pass_queue_on().and_then(|()| self.add_in_blocks(Offer::Picked(picked)))
    }

    /// Brings every row into the sums.
    #[inline]
    pub fn flush(&mut self) -> &mut Sums {
        self.flush_with(None)
    }

    /// [`flush`](Self::flush) that gives the pending rows to a `companion` factor too.
    #[inline]
    pub fn flush_with(&mut self, companion: Option<&mut Factor>) -> &mut Sums {
        if self.settled().is_none() {
            self.fold_gram();
            let Self { settings, sums, waiting, sparse, run, .. } = self;
            if let Some(products) = sparse.close() {
                *sums = products.after(settings, sums);
            }
            Pending { settings, waiting, sparse }.rotate_into(0, sums, companion, run);
            waiting.clear();
            sparse.queue.clear();
            self.epoch += 1;
        }
        &mut self.sums
    }

    /// What [`flush`](Self::flush) would give, with the same bits.
    pub fn flushed(&self) -> Cow<'_, Sums> {
        self.settled().map_or_else(
            || {
                let mut sums = self.without_pending();
                self.add_pending(0, &mut sums, None, &mut Run::default());
                Cow::Owned(sums)
            },
            Cow::Borrowed,
        )
    }

    /// The sums of every row, on a copy. It is quicker than [`flushed`](Self::flushed), since the
    /// pending rows are reflected in together, but cannot be carried forward row by row.
    pub fn summed(&self) -> Sums {
        let (settings, mut sums, mut run) =
            (&self.settings, self.without_pending(), Run::default());
        let pending = Pending { settings, waiting: &self.waiting, sparse: &self.sparse };
        if pending.len() < RUN_ROWS {
            pending.rotate_into(0, &mut sums, None, &mut run);
            return sums;
        }
        let mut block = Block::new(sums.factor.width());
        run.size_for(&sums);
        for row in 0..pending.len() {
            let weight = pending.read(row, &sums, &mut run);
            block.push(run.slot(), weight);
            if block.room() == 0 || row + 1 == pending.len() {
                sums.add_block(settings, &mut block, run.scratch(), Ahead::default());
            }
        }
        sums
    }

    /// The sums, if they hold every row.
    #[inline]
    pub fn settled(&self) -> Option<&Sums> {
        (self.gram.is_none() && self.waiting.len() == 0 && self.sparse.rows() == 0)
            .then_some(&self.sums)
    }

    /// The first half of a flush, on a copy: O(p³). It stands for as long as the
    /// [`epoch`](Self::epoch) does, so that reads between single rows cost O(p²).
    pub fn without_pending(&self) -> Sums {
        let Self { settings, sums, gram, sparse, .. } = self;
        let dense = match gram.as_ref().filter(|gram| gram.rows > 0) {
            Some(gram) => Cow::Owned(gram.clone().into_sums(settings, sums)),
            None => Cow::Borrowed(sums),
        };
        match &sparse.products {
            Some(products) => products.after(settings, &dense),
            None => dense.into_owned(),
        }
    }

    /// The second half: adds the pending rows from `first` on, and returns how many there are.
    pub fn add_pending(
        &self,
        first: usize,
        sums: &mut Sums,
        companion: Option<&mut Factor>,
        run: &mut Run,
    ) -> usize {
        let Self { settings, waiting, sparse, .. } = self;
        Pending { settings, waiting, sparse }.rotate_into(first, sums, companion, run)
    }

    /// A count that moves whenever rows stop pending, or pass that stage.
    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Forgets the rows, and keeps the memory.
    pub fn clear(&mut self) {
        self.sums.clear();
        (self.gram, self.backoff, self.sparse) = Default::default();
        self.waiting.clear();
        self.epoch += 1;
    }

    /// Gets the memory to [`widen`](Self::widen) to so many features.
    pub fn reserve(&mut self, columns: usize) -> Result<()> {
        self.sums.reserve(columns)
    }

    /// Adds features that have been 0 so far, up to `columns`.
    pub fn widen(&mut self, columns: usize) -> Result<()> {
        let (new, width) = (self.columns()..columns, columns + self.targets());
        if new.is_empty() {
            return Ok(());
        }
        self.fold_gram();
        self.sums.reserve(columns)?;
        self.sparse.products.iter_mut().try_for_each(|products| products.widen(width))?;
        self.sums.extend(new.clone());
        self.waiting.insert_columns(new);
        self.reduction = OrderedReduction::default();
        Ok(())
    }

    /// Blocks end whenever enough rows have waited, so the result does not depend on the batches.
    #[inline]
    fn add_in_blocks(&mut self, offer: Offer<'_>) -> Result<()> {
        let (rows, block_rows) = (offer.len(), self.settings.block_rows());
        let size = block_rows.unwrap_or(RUN_ROWS);
        let mut next =
            if self.waiting.len() == 0 && rows >= size { self.add_to_gram(offer) } else { 0 };
        while next < rows {
            let piece = next..rows.min(next + size - self.waiting.len());
            let (part, columns) = (offer.slice(piece.clone()), self.sums.columns());
            let appended =
                self.waiting.append(self.settings.level, &part, columns, self.run.slot());
            appended.map_err(|error| error.after_rows(next))?;
            next = piece.end;
            if self.waiting.len() == size {
                next += self.add_to_gram(offer.slice(next..rows));
            }
            if self.waiting.len() == size {
                match block_rows {
                    Some(_) => self.reflect_waiting(offer.ahead(next)),
                    None => _ = self.flush(),
                }
            }
        }
        Ok(())
    }

    /// Checks sparse rows, and keeps them as they are until a block is full.
    fn add_to_queue(&mut self, batch: Batch<'_>, rows: SparseRows<'_>) -> Result<()> {
        for row in 0..batch.rows.len() {
            let (targets, weight) = batch.labels::<f64>(row, self.targets())?;
            let entries = rows.checked_row(row, self.columns())?;
            // Entries of one column add up, so only their sum bounds the row.
            let size: f64 = entries.1.iter().map(|value| value.abs()).sum();
            if !is_surely_safe(size * size, weight) {
                self.run.read(&self.settings, &self.sums, &batch, row, 0)?;
            }
            if weight > 0.0 {
                self.sparse.queue.push(entries, targets, weight);
            }
            if self.sparse.queue.len() == BLOCK_ROWS {
                self.pass_queue_on()?;
            }
        }
        Ok(())
    }

    /// Passes the queued rows to the sparse products, or else to the blocks.
    #[inline]
    fn pass_queue_on(&mut self) -> Result<()> {
        if self.sparse.queue.len() == 0 {
            return Ok(());
        }
        let were_open = self.sparse.products.is_some();
        if self.sparse.try_add(&self.settings, &self.sums) {
            self.epoch += 1;
            if !were_open {
                // Or every read would fold the rows of the trial again.
                self.fold_gram();
            }
            return Ok(());
        }
        let mut queue = std::mem::take(&mut self.sparse.queue);
        let result = self.add_in_blocks(Offer::Whole(queue.batch()));
        queue.clear();
        self.sparse.queue = queue;
        result
    }

    /// Offers the Gram matrix any waiting block and then the whole blocks of `offer`. Returns how
    /// many of its rows were taken.
    fn add_to_gram(&mut self, offer: Offer<'_>) -> usize {
        let Self { settings, sums, gram: Some(gram), waiting, reduction, .. } = self else {
            return 0;
        };
        let blocks = Blocks { waiting: (waiting.len() > 0).then_some(waiting), offer };
        let added = reduction.run(settings, &sums.moments, gram, blocks) * BLOCK_ROWS;
        if added == 0 {
            return 0;
        }
        let taken = added - waiting.len();
        waiting.clear();
        self.epoch += 1;
        taken
    }

    fn reflect_waiting(&mut self, ahead: Ahead) {
        if let Some(gram) = &self.gram {
            self.backoff.judge(gram.rows, self.sums.columns());
        }
        self.fold_gram();
        let Self { settings, sums, waiting, run, .. } = self;
        sums.add_block(settings, waiting, run.scratch(), ahead);
        self.gram = self.backoff.open(settings, sums, run.slot());
        self.epoch += 1;
    }

    fn fold_gram(&mut self) {
        if let Some(gram) = self.gram.take().filter(|gram| gram.rows > 0) {
            self.sums = gram.into_sums(&self.settings, &self.sums);
        }
    }
}

/// The rows that have yet to fill a block: the dense ones, and then the sparse ones.
struct Pending<'a> {
    settings: &'a Settings,
    waiting: &'a Block,
    sparse: &'a Sparse,
}

impl Pending<'_> {
    fn len(&self) -> usize {
        self.waiting.len() + self.sparse.queue.len()
    }

    /// Copies a row to the run's slot, and returns its weight.
    fn read(&self, row: usize, sums: &Sums, run: &mut Run) -> f64 {
        let Some(queued) = row.checked_sub(self.waiting.len()) else {
            return self.waiting.read(row, run.slot());
        };
        run.read(self.settings, sums, &self.sparse.queue.batch(), queued, 0).expect("a checked row")
    }

    fn rotate_into(
        self,
        first: usize,
        sums: &mut Sums,
        mut companion: Option<&mut Factor>,
        run: &mut Run,
    ) -> usize {
        let (settings, count) = (self.settings, self.len());
        run.size_for(sums);
        for row in first..count {
            let weight = self.read(row, sums, run);
            run.stage(settings, sums, weight);
            if run.is_due() || row + 1 == count {
                run.commit(settings, sums, companion.as_deref_mut());
            }
        }
        count
    }
}
