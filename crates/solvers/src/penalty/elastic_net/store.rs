//! The rows that an elastic net has learned: as they came while they are fewer than the columns,
//! and from then on as sums.

use faer::Mat;

use super::problem::Fold;
use super::scatter::Scatter;
use crate::exact::{MOST_COLUMNS, Settings, Sums, check_memory};
use crate::penalty::folds::{Folds, accepted, fold_of};
use crate::rows::RowBuffer;
use crate::{Batch, Error, Result, Rows};

/// Rows are laid out densely to be solved, in at most this many numbers.
const MOST_NUMBERS: usize = 1 << 28;
/// Learning and solving hold this many square matrices for each fold.
const COPIES: usize = 4;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each model")]
pub(super) enum Kept {
    /// The rows of each fold.
    Rows(Vec<RowBuffer>),
    Sums(Folds),
}

#[derive(Clone, Debug)]
pub(super) struct Store {
    pub columns: usize,
    pub targets: usize,
    pub centred: bool,
    pub settings: Settings,
    pub kept: Kept,
}

fn check_size(columns: usize, rows: u64, count: usize) -> Result<()> {
    if columns <= MOST_COLUMNS {
        return if rows > columns as u64 {
            check_memory(columns, COPIES * count * columns * columns)
        } else {
            Ok(())
        };
    }
    let most = MOST_NUMBERS / columns;
    if rows <= most as u64 {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "with l1_ratio a model of over {MOST_COLUMNS} columns takes few rows and no forgetting: \
         {most} for these {columns}; leave out the rarest columns, or do without l1_ratio"
    )))
}

impl Store {
    pub fn rows(&self) -> u64 {
        match &self.kept {
            Kept::Rows(folds) => folds.iter().map(|rows| rows.len() as u64).sum(),
            Kept::Sums(folds) => folds.rows(),
        }
    }

    pub fn count(&self) -> usize {
        match &self.kept {
            Kept::Rows(folds) => folds.len(),
            Kept::Sums(folds) => folds.count(),
        }
    }

    /// The folds as sums, which they become now if they are still rows.
    fn summed(&mut self) -> Result<&mut Folds> {
        if let Kept::Rows(rows) = &self.kept {
            check_size(self.columns, u64::MAX, rows.len())?;
            let mut folds = Folds::new(
                rows.iter().map(|_| Sums::new(self.columns, self.targets, self.centred)),
                self.settings,
            );
            rows.iter()
                .enumerate()
                .try_for_each(|(fold, rows)| folds.add_to(fold, rows.batch()))?;
            self.kept = Kept::Sums(folds);
        }
        let Kept::Sums(folds) = &mut self.kept else { unreachable!("they were just summed") };
        Ok(folds)
    }

    fn fits_as_rows(&self, more: u64) -> bool {
        let is_few = self.rows() + more <= self.columns as u64 || self.columns > MOST_COLUMNS;
        matches!(self.kept, Kept::Rows(_)) && is_few && !self.settings.forgets()
    }

    /// Adds a batch whose shape has been checked. After a bad row it holds those before it.
    pub fn add(&mut self, batch: Batch<'_>) -> Result<()> {
        if !self.fits_as_rows(batch.rows.len() as u64) {
            return self.summed()?.add(batch);
        }
        let (mut dealt, count) = (self.rows(), self.count());
        check_size(self.columns, dealt + batch.rows.len() as u64, count)?;
        let checked = batch.check_values::<f64>(self.columns, self.targets);
        let Kept::Rows(folds) = &mut self.kept else { unreachable!("they fit as rows") };
        let (mut scratch, mut all) = (Vec::new(), Vec::new());
        for (row, targets) in accepted(batch, &checked).targets.chunks(self.targets).enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            let entries = match batch.rows {
                _ if weight == 0.0 => continue,
                Rows::Sparse(rows) => rows.row(row),
                dense => {
                    scratch.resize(self.columns, 0.0);
                    all.extend(all.len() as u32..self.columns as u32);
                    (&all[..], dense.dense_row(row, &mut scratch)?)
                }
            };
            folds[fold_of(dealt, count)].push(entries, targets, weight);
            dealt += 1;
        }
        checked
    }

    pub fn widen(&mut self, columns: usize) -> Result<()> {
        match &mut self.kept {
            Kept::Rows(folds) => {
                check_size(columns, folds.iter().map(|x| x.len() as u64).sum(), folds.len())?
            }
            Kept::Sums(folds) => {
                check_size(columns, u64::MAX, folds.count()).and_then(|()| folds.widen(columns))?
            }
        }
        self.columns = columns;
        Ok(())
    }

    /// A copy with `columns` columns, in which column `j` has become column `positions[j]`.
    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Self {
        let kept = match &self.kept {
            Kept::Sums(folds) => {
                Kept::Sums(folds.select(&crate::exact::sources_of(columns, positions)))
            }
            Kept::Rows(folds) => {
                let mut moved = vec![RowBuffer::default(); folds.len()];
                moved
                    .iter_mut()
                    .zip(folds)
                    .for_each(|(to, from)| self.append(from, to, |j| positions[j as usize]));
                Kept::Rows(moved)
            }
        };
        Self { columns, kept, ..*self }
    }

    fn append(&self, from: &RowBuffer, to: &mut RowBuffer, position: impl Fn(u32) -> u32) {
        let Batch { targets, weights, .. } = from.batch();
        for (row, (targets, &weight)) in
            targets.chunks(self.targets).zip(weights.unwrap_or_default()).enumerate()
        {
            let (indices, values) = from.row(row);
            to.push(
                (&indices.iter().map(|&j| position(j)).collect::<Vec<_>>(), values),
                targets,
                weight,
            );
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let fits = self.fits_as_rows(other.rows());
        if fits {
            check_size(self.columns, self.rows() + other.rows(), self.count())?;
        }
        match (&mut self.kept, &other.kept) {
            (Kept::Rows(ours), Kept::Rows(theirs)) if fits => {
                ours.iter_mut().zip(theirs).for_each(|(to, from)| other.append(from, to, |j| j));
            }
            (_, Kept::Rows(theirs)) => {
                let ours = self.summed()?;
                theirs
                    .iter()
                    .enumerate()
                    .try_for_each(|(fold, rows)| ours.add_to(fold, rows.batch()))?;
            }
            (_, Kept::Sums(theirs)) => self.summed()?.merge(theirs),
        }
        Ok(())
    }

    /// The folds that have rows, and the origin that their means are measured from.
    pub fn folds(&self) -> (Vec<Fold>, Vec<f64>) {
        let mut origin: Option<Vec<f64>> = None;
        let mut from_origin = |weight, high: &[f64], low: &[f64], scatter| {
            let origin = origin.get_or_insert_with(|| high.to_vec());
            let means =
                high.iter().zip(low).zip(&*origin).map(|((high, low), at)| (high - at) + low);
            Fold { weight, means: means.collect(), scatter }
        };
        let width = self.columns + self.targets;
        let folds = match &self.kept {
            Kept::Sums(folds) => {
                let all = (0..folds.count()).map(|fold| folds.sums(fold));
                let fold = |sums: &Sums| {
                    let Sums { moments, .. } = sums;
                    from_origin(
                        moments.weight,
                        &moments.origin()[..width],
                        moments.offset(),
                        Scatter::Gram(sums.gram()),
                    )
                };
                all.filter(|sums| sums.moments.weight > 0.0).map(fold).collect()
            }
            Kept::Rows(folds) => {
                let fold = |rows: &RowBuffer| {
                    let Centred { weight, first, offsets, rows } = self.centred_rows(rows);
                    from_origin(weight, &first, &offsets, Scatter::Rows(rows))
                };
                folds.iter().filter(|rows| rows.len() > 0).map(fold).collect()
            }
        };
        (folds, origin.unwrap_or_else(|| vec![0.0; width]))
    }

    /// There must be a row.
    pub fn centred_rows(&self, buffer: &RowBuffer) -> Centred {
        let Batch { targets, weights, .. } = buffer.batch();
        let (weights, width) = (weights.unwrap_or_default(), self.columns + self.targets);
        let mut rows = Mat::<f64>::zeros(buffer.len(), width);
        for (i, targets) in targets.chunks(self.targets).enumerate() {
            let (indices, values) = buffer.row(i);
            indices.iter().zip(values).for_each(|(&j, x)| rows[(i, j as usize)] += x);
            (self.columns..).zip(targets).for_each(|(j, &y)| rows[(i, j)] = y);
        }
        let (weight, mut first, mut offsets) =
            (weights.iter().sum(), vec![0.0; width], vec![0.0; width]);
        let roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
        for j in 0..width {
            let column = rows.col_as_slice_mut(j);
            if self.centred {
                first[j] = column[0];
                offsets[j] =
                    column.iter().zip(weights).map(|(x, w)| w * (x - first[j])).sum::<f64>()
                        / weight;
            }
            column
                .iter_mut()
                .zip(&roots)
                .for_each(|(x, root)| *x = root * ((*x - first[j]) - offsets[j]));
        }
        Centred { weight, first, offsets, rows }
    }
}

/// Some rows less their means, `first + offsets`, each times the root of its weight.
pub(super) struct Centred {
    pub weight: f64,
    pub first: Vec<f64>,
    pub offsets: Vec<f64>,
    pub rows: Mat<f64>,
}
