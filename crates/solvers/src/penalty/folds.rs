//! Sums kept in folds, so that each fold is held-out data for the others at any penalty.

use std::sync::OnceLock;

use faer::MatRef;
use ksgd_kernels::triangle::BLOCK_ROWS;

use crate::exact::{Accumulator, Settings, Sums};
use crate::numeric::threads::Threads;
use crate::rows::RowBuffer;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result, Rows};

/// With several threads, a fold gets this many blocks at once for each.
const BLOCKS_A_THREAD: usize = 4;

/// The fold of the row that has `row` rows before it. Each `count` rows in turn go one to each
/// fold, from a first fold that a hash picks, so the folds are even and follow no period in the rows.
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
    /// Flushed copies, once they have been read.
    flushed: Vec<OnceLock<Sums>>,
    gathered: Gathered,
}

/// One fold's share of a batch.
#[derive(Debug, Default)]
struct Gathered {
    folds: Vec<u8>,
    sparse: RowBuffer,
    features: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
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
        let flushed = vec![OnceLock::new(); accumulators.len()];
        Self { accumulators, flushed, gathered: Gathered::default() }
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
        let (accumulator, flushed) = (&self.accumulators[fold], &self.flushed[fold]);
        accumulator
            .settled()
            .unwrap_or_else(|| flushed.get_or_init(|| accumulator.flushed().into_owned()))
    }

    fn changing(&mut self) -> impl Iterator<Item = &mut Accumulator> {
        self.flushed.fill_with(OnceLock::new);
        self.accumulators.iter_mut()
    }

    /// Adds a batch whose shape has been checked. After a bad row it holds those before it.
    pub fn add(&mut self, batch: Batch<'_>) -> Result<()> {
        self.flushed.fill_with(OnceLock::new);
        if let [only] = &mut self.accumulators[..] {
            return only.add(batch);
        }
        let (Settings { level, threads, .. }, [columns, targets]) = (self.settings(), self.shape());
        let blocks = if threads.count() > 1 { BLOCKS_A_THREAD * threads.count() } else { 1 };
        let round = (self.count() * blocks * BLOCK_ROWS) as u64;
        batch.for_each_contiguous::<f64>(level, None, |batch, _| {
            let mut start = 0;
            while start < batch.rows.len() {
                // A piece ends where the folds' blocks do, so that the next one's need no waiting.
                let end = batch.rows.len().min(start + (round - self.rows() % round) as usize);
                let piece = batch.slice(start..end);
                let checked = piece.check_values::<f64>(columns, targets);
                self.deal(accepted(piece, &checked))
                    .and(checked)
                    .map_err(|e| e.after_rows(start))?;
                start = end;
            }
            Ok(())
        })
    }

    /// Adds checked rows to one fold.
    pub fn add_to(&mut self, fold: usize, batch: Batch<'_>) -> Result<()> {
        self.flushed[fold] = OnceLock::new();
        self.accumulators[fold].add(batch)
    }

    fn deal(&mut self, batch: Batch<'_>) -> Result<()> {
        let (count, mut dealt, [columns, targets]) = (self.count(), self.rows(), self.shape());
        let Gathered { folds, sparse, features, targets: labels, weights } = &mut self.gathered;
        let weight = |row: usize| batch.weights.map_or(1.0, |weights| weights[row]);
        folds.clear();
        for counts in (0..batch.rows.len()).map(|row| weight(row) > 0.0) {
            folds.push(if counts { fold_of(dealt, count) as u8 } else { u8::MAX });
            dealt += u64::from(counts);
        }
        for (fold, accumulator) in (0..).zip(&mut self.accumulators) {
            let own = (0..folds.len()).filter(|&row| folds[row] == fold);
            let targets_of = |row: usize| &batch.targets[row * targets..][..targets];
            if let Rows::Sparse(rows) = batch.rows {
                sparse.clear();
                own.for_each(|row| sparse.push(rows.row(row), targets_of(row), weight(row)));
                accumulator.add(sparse.batch())?;
                continue;
            }
            features.resize(features.len().max((folds.len() / count + 2) * columns), 0.0);
            labels.clear();
            weights.clear();
            for row in own {
                batch.rows.copy_row(row, &mut features[weights.len() * columns..][..columns])?;
                labels.extend(targets_of(row).iter().copied());
                weights.push(weight(row));
            }
            let rows = MatRef::from_row_major_slice(
                &features[..weights.len() * columns],
                weights.len(),
                columns,
            );
            let share = Batch::new(rows, labels);
            accumulator.add(if batch.weights.is_some() {
                share.weighted(weights)
            } else {
                share
            })?;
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
