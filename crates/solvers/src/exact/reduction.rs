//! Whole blocks into the sums of products. Threads take a block each and add their results in the
//! blocks' order, which gives the bits of one thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ksgd_kernels::triangle::{self, Ahead, BLOCK_ROWS, LINE};

use super::block::{Block, weight_range};
use super::gram::Gram;
use super::moments::Moments;
use super::offer::Offer;
use super::packed::{Coordinates, FEW_FEATURES, Packed, Source};
use super::settings::Settings;
use crate::numeric::matrix::Matrix;
use crate::{Batch, Rows};

/// Past this many columns, threads share each block instead, and need no sums of their own.
const MOST_COLUMNS: usize = 1024;
/// A thread is woken for no less than this many products of two lines: about 50 µs.
const LEAST_WORK: usize = 32_000;

/// The blocks on offer: the waiting one if it is full, and then the whole ones of a batch.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    pub waiting: Option<&'a Block>,
    pub offer: Offer<'a>,
}

impl<'a> Blocks<'a> {
    fn len(self) -> usize {
        let whole = self.offer.len() / BLOCK_ROWS;
        let is_plain = match self.offer {
            Offer::Whole(Batch { rows, weights, .. }) => {
                whole > 0
                    && !matches!(rows, Rows::Sparse(_))
                    && weight_range(weights.map(|weights| &weights[..BLOCK_ROWS])).is_some()
            }
            Offer::Picked(_) => true,
        };
        usize::from(self.waiting.is_some()) + if is_plain { whole } else { 0 }
    }

    /// How many rows of the offer come before block `index`.
    fn start(self, index: usize) -> usize {
        index.saturating_sub(usize::from(self.waiting.is_some())) * BLOCK_ROWS
    }

    fn get(self, index: usize) -> Source<'a> {
        match (self.waiting, self.offer.slice(self.start(index)..self.start(index + 1))) {
            (Some(block), _) if index == 0 => Source::Checked(block),
            (_, Offer::Whole(batch)) => Source::Unchecked(batch),
            (_, Offer::Picked(picked)) => Source::Picked(picked),
        }
    }

    fn ahead(self, index: usize) -> Ahead {
        self.offer.ahead(self.start(index))
    }
}

/// Scratch for each thread: its block, and if there are several threads, that block's products.
#[derive(Debug, Default)]
pub(super) struct OrderedReduction {
    workers: Vec<(Packed, Matrix)>,
}

impl Clone for OrderedReduction {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl OrderedReduction {
    /// Adds blocks until one needs a closer look or would pass a budget, and returns their count.
    pub fn run(
        &mut self,
        settings: &Settings,
        moments: &Moments,
        gram: &mut Gram,
        blocks: Blocks<'_>,
    ) -> usize {
        let count = self.add_products(settings, moments, gram, blocks);
        gram.rows += (count * BLOCK_ROWS) as u64;
        // The budgets keep a column that has only been 0 at 0.
        let is_seen = |column: &usize| settings.forgets() && moments.recency()[*column] > 0.0;
        for column in (0..gram.recency.len()).filter(is_seen) {
            let mut latest_first = (0..count).rev().zip((0..).step_by(BLOCK_ROWS));
            let age = latest_first
                .find_map(|(at, later)| Some(later + blocks.get(at).zeros_at_end(column)?));
            let earlier = || gram.recency[column] * settings.decay(count * BLOCK_ROWS);
            gram.recency[column] = age.map_or_else(earlier, |age| settings.decay(age));
        }
        count
    }

    fn add_products(
        &mut self,
        settings: &Settings,
        moments: &Moments,
        gram: &mut Gram,
        blocks: Blocks<'_>,
    ) -> usize {
        let Gram { basis, products, totals, .. } = gram;
        let (level, count) = (settings.level, blocks.len());
        let (coordinates, decay) =
            (Coordinates { level, moments, basis }, settings.decay(BLOCK_ROWS));
        let workers = self.ready(settings, coordinates, count);
        if let [(packed, _)] = workers {
            let try_add = |&index: &usize| {
                let fits = packed.try_fill(coordinates, blocks.get(index), blocks.ahead(index + 1))
                    && totals.try_add(level, decay, packed);
                if fits {
                    let threads = Some(settings.threads);
                    packed.add_products(level, (products, decay), threads);
                }
                fits
            };
            return (0..count).take_while(try_add).count();
        }
        let (turns, shared) = (Turns::default(), Mutex::new((products, totals)));
        let stride = workers.len();
        settings.threads.for_each(workers.iter_mut(), |_, (packed, own)| {
            while let Some(turn) = turns.next_turn(count) {
                let ahead = blocks.ahead(turn.index + stride);
                let is_plain = packed.try_fill(coordinates, blocks.get(turn.index), ahead);
                if is_plain {
                    packed.add_products(level, (own, 0.0), None);
                }
                turn.take(|| {
                    let (products, totals) = &mut *shared.lock().expect("no turn follows a panic");
                    let fits = is_plain && totals.try_add(level, decay, packed);
                    for i in 0..if fits { own.rows() } else { 0 } {
                        let first = i / LINE * LINE;
                        let sums = &mut products.row_mut(i)[first..];
                        triangle::decay_and_add(level, decay, &own.row(i)[first..], sums);
                    }
                    fits
                });
            }
        });
        let done = turns.done.into_inner();
        if done < count {
            // The products of a block that was turned down may be infinite, which no factor of 0 clears.
            workers.iter_mut().for_each(|(_, own)| own.clear());
        }
        done
    }

    /// The scratch of as many threads as this many blocks are worth.
    fn ready(
        &mut self,
        settings: &Settings,
        coordinates: Coordinates<'_>,
        blocks: usize,
    ) -> &mut [(Packed, Matrix)] {
        let (columns, targets) = (coordinates.features(), coordinates.targets());
        let lines = (columns + targets).div_ceil(LINE);
        let work = blocks * BLOCK_ROWS * lines * (lines + 3) / 2;
        let mut count = settings.threads.count().min(blocks).min(work / LEAST_WORK).max(1);
        if columns <= FEW_FEATURES || columns + targets > MOST_COLUMNS {
            count = 1;
        }
        self.workers.retain(|(packed, _)| packed.suits(coordinates));
        let new = || (Packed::new(settings, coordinates), Matrix::default());
        self.workers.resize_with(count.max(self.workers.len()), new);
        for (_, own) in &mut self.workers[..count] {
            if count > 1 && own.rows() == 0 {
                *own = Matrix::zeros(columns, columns + targets);
            }
        }
        &mut self.workers[..count]
    }
}

/// Hands out the blocks, and lets their results through in order until one is turned down.
#[derive(Default)]
struct Turns {
    next: AtomicUsize,
    done: AtomicUsize,
    ended: AtomicBool,
}

/// The right to add one block. Letting go of it unused, as a panic does, ends the reduction.
struct Turn<'a> {
    turns: &'a Turns,
    index: usize,
}

impl Turns {
    fn next_turn(&self, count: usize) -> Option<Turn<'_>> {
        let index = self.next.fetch_add(1, Ordering::Relaxed);
        let is_wanted = index < count && !self.ended.load(Ordering::Relaxed);
        is_wanted.then(|| Turn { turns: self, index })
    }
}

impl Turn<'_> {
    /// Waits for the earlier blocks. They are under way, and sooner done than a sleeping thread
    /// would wake; with a condition variable the benchmarks `full/threads` lose 5 to 10%.
    fn take(self, add: impl FnOnce() -> bool) {
        while self.turns.done.load(Ordering::Acquire) < self.index {
            if self.turns.ended.load(Ordering::Relaxed) {
                return;
            }
            std::thread::yield_now();
        }
        if add() {
            self.turns.done.store(self.index + 1, Ordering::Release);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.turns.done.load(Ordering::Acquire) <= self.index {
            self.turns.ended.store(true, Ordering::Relaxed);
        }
    }
}
