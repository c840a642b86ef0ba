//! Sums kept in folds, so that each fold is held-out data for the others at any penalty.

use std::sync::OnceLock;

use faer::MatRef;
use ksgd_kernels::triangle::BLOCK_ROWS;

use crate::exact::{Accumulator, Picked, Settings, Sums};
use crate::numeric::threads::Threads;
use crate::rows::RowBuffer;
use crate::rows::layout::rewrite;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result, Rows};

/// With several threads, a fold gets this many blocks at once for each, or as many as hold so many
/// numbers: threads share each block of wider rows.
const BLOCKS_A_THREAD: usize = 4;
const MOST_NUMBERS: usize = 1 << 21;

/// The fold of the row that has `row` rows before it. Each `count` rows in turn go one to each
/// fold, from a first fold that a hash picks, so the folds are even and follow no period in the rows.
#[inline(always)]
pub(super) fn fold_of(row: u64, count: usize) -> usize {
    let count = count as u64;
    let mixed = (row / count).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    ((row % count + hash) % count) as usize
}

/// The rows of `batch` that were learned, if learning it ended in this way.
pub(crate) fn accepted<'a>(batch: Batch<'a>, outcome: &Result<()>) -> Batch<'a> {
    match outcome {
        Ok(()) => batch,
        Err(Error::Row { row, .. }) => batch.slice(0..*row),
        Err(_) => batch.slice(0..0),
    }
}

#[derive(Debug)]
pub(super) struct Folds {
    accumulators: Vec<Accumulator>,
    /// The sums of each fold's rows, once they have been read.
    summed: Vec<OnceLock<Sums>>,
    scratch: Scratch,
}

#[derive(Debug, Default)]
struct Scratch {
    /// The numbers of each fold's rows in a round.
    picks: Vec<Vec<u32>>,
    /// One fold's sparse rows.
    sparse: RowBuffer,
    /// A round of dense rows that had another layout.
    features: Vec<f64>,
}

impl Clone for Folds {
    fn clone(&self) -> Self {
        Self::of(self.accumulators.clone())
    }
}

impl Folds {
    pub fn new(sums: impl IntoIterator<Item = Sums>, settings: Settings) -> Self {
        Self::of(sums.into_iter().map(|sums| Accumulator::new(sums, settings)).collect())
    }

    fn of(accumulators: Vec<Accumulator>) -> Self {
        let summed = vec![OnceLock::new(); accumulators.len()];
        Self { accumulators, summed, scratch: Scratch::default() }
    }

    pub fn count(&self) -> usize {
        self.accumulators.len()
    }

    pub fn rows(&self) -> u64 {
        self.accumulators.iter().map(Accumulator::rows).sum()
    }

    pub fn settings(&self) -> Settings {
        self.accumulators[0].settings
    }

    /// How many features and targets a row has.
    pub fn shape(&self) -> [usize; 2] {
        [self.accumulators[0].columns(), self.accumulators[0].targets()]
    }

    pub fn sums(&self, fold: usize) -> &Sums {
        let accumulator = &self.accumulators[fold];
        accumulator
            .settled()
            .unwrap_or_else(|| self.summed[fold].get_or_init(|| accumulator.summed()))
    }

    fn changing(&mut self) -> impl Iterator<Item = &mut Accumulator> {
        self.summed.fill_with(OnceLock::new);
        self.accumulators.iter_mut()
    }

    /// Adds a batch whose shape has been checked. After a bad row it holds those before it.
    pub fn add(&mut self, batch: Batch<'_>) -> Result<()> {
        self.summed.fill_with(OnceLock::new);
        if let [only] = &mut self.accumulators[..] {
            return only.add(batch);
        }
        let (threads, [columns, _]) = (self.settings().threads.count(), self.shape());
        let most = (MOST_NUMBERS / (BLOCK_ROWS * columns.max(1))).max(1);
        let blocks = if threads > 1 { most.min(BLOCKS_A_THREAD * threads) } else { 1 };
        let round = (self.count() * blocks * BLOCK_ROWS) as u64;
        let (mut start, rows) = (0, batch.rows.len());
        while start < rows {
            // A round ends where the folds' blocks do, so that the next one's need no waiting.
            let length = (rows - start).min((round - self.rows() % round) as usize);
            let added = self.add_round(batch.slice(start..rows), length);
            added.map_err(|error| error.after_rows(start))?;
            start += length;
        }
        Ok(())
    }

    /// Checks and deals the first `length` rows.
    fn add_round(&mut self, batch: Batch<'_>, length: usize) -> Result<()> {
        let (level, [columns, targets]) = (self.settings().level, self.shape());
        let (mut batch, mut features) = (batch, std::mem::take(&mut self.scratch.features));
        if batch.rows.columns() > Some(0) && batch.rows.borrow::<f64>(0).is_none() {
            features.resize(length * columns, 0.0);
            for (block, out) in features.chunks_mut(BLOCK_ROWS * columns).enumerate() {
                let first = block * BLOCK_ROWS;
                rewrite(level, batch.rows.slice(first..first + out.len() / columns), out);
            }
            batch = batch.slice(0..length);
            batch.rows = MatRef::from_row_major_slice(&features, length, columns).into();
        }
        let round = batch.slice(0..length);
        let checked = round.check_values::<f64>(columns, targets);
        let dealt = self.deal(batch, accepted(round, &checked).rows.len());
        self.scratch.features = features;
        dealt.and(checked)
    }

    /// Adds checked rows to one fold.
    pub fn add_to(&mut self, fold: usize, batch: Batch<'_>) -> Result<()> {
        self.summed[fold] = OnceLock::new();
        self.accumulators[fold].add(batch)
    }

    /// Deals the first `length` rows, which have been checked, and fetches as many more from memory.
    fn deal(&mut self, batch: Batch<'_>, length: usize) -> Result<()> {
        let (count, dealt, [_, targets]) = (self.count(), self.rows(), self.shape());
        let Scratch { picks, sparse, .. } = &mut self.scratch;
        let weight = |row: usize| batch.weights.map_or(1.0, |weights| weights[row]);
        picks.resize_with(count, Vec::new);
        picks.iter_mut().for_each(Vec::clear);
        for (row, number) in (0..length).filter(|&row| weight(row) > 0.0).zip(dealt..) {
            // A constant count turns the divisions into shifts.
            let fold = if count == 2 { fold_of(number, 2) } else { fold_of(number, count) };
            picks[fold].push(row as u32);
        }
        let mut ahead = length;
        for (accumulator, picks) in self.accumulators.iter_mut().zip(&*picks) {
            if let Rows::Sparse(rows) = batch.rows {
                sparse.clear();
                for row in picks.iter().map(|&row| row as usize) {
                    sparse.push(
                        rows.row(row),
                        &batch.targets[row * targets..][..targets],
                        weight(row),
                    );
                }
                accumulator.add(sparse.batch())?;
            } else {
                accumulator.add_picked(Picked { batch, rows: picks, ahead })?;
            }
            ahead += picks.len();
        }
        Ok(())
    }

    pub fn widen(&mut self, columns: usize) -> Result<()> {
        self.reserve(columns)?;
        self.changing().try_for_each(|accumulator| accumulator.widen(columns))
    }

    pub fn reserve(&mut self, columns: usize) -> Result<()> {
        self.accumulators.iter_mut().try_for_each(|accumulator| accumulator.reserve(columns))
    }

    pub fn set_threads(&mut self, threads: Threads) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.settings.threads = threads);
    }

    /// A copy that has checked `rows` too.
    pub fn with_rows(&self, rows: Batch<'_>) -> Self {
        let mut copy =
            Self::new((0..self.count()).map(|it| self.sums(it).clone()), self.settings());
        copy.add(rows).expect("checked rows");
        copy
    }

    /// A copy whose feature `j` is our `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let settings = self.settings();
        Self::new(
            (0..self.count()).map(|fold| self.sums(fold).select(&settings, sources)),
            settings,
        )
    }

    /// Adds each of as many other folds to one of ours.
    pub fn merge(&mut self, other: &Self) {
        let settings = self.settings();
        for (fold, ours) in self.changing().enumerate() {
            ours.flush().merge(&settings, other.sums(fold));
        }
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        for fold in 0..self.count() {
            out.section(&fold.to_string(), |out| self.sums(fold).write(out));
        }
    }

    /// Also returns whether the sums are about the means.
    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, count: usize, settings: Settings) -> Result<(Self, bool)> {
        let read = |fold: usize| Sums::read(state.section(&fold.to_string())?);
        let all = (0..count).map(read).collect::<Result<Vec<_>>>()?;
        let centred = all[0].moments.centred;
        let is_alike = all.iter().all(|sums| sums.is_like(&all[0]) && sums.rows() < 1 << 58);
        if is_alike { Ok((Self::new(all, settings), centred)) } else { Err(damaged()) }
    }
}
