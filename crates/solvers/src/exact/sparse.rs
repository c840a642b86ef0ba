//! Sparse rows, at a cost in the square of their non-zeros.
//!
//! Their products are summed in twice the usual precision, which is safe for any conditioning and
//! any rank. Turning those sums into a factor can cost as much as learning a few times `p` rows
//! in blocks, so they are opened only once the stream has shown that it could save a part of that.

use ksgd_kernels::blas;
use ksgd_kernels::triangle::{self, BLOCK_ROWS, Pair, packed_row};

use super::cholesky::Triangle;
use super::factor::Factor;
use super::fit::Fit;
use super::grid::Grid;
use super::memory::no_memory;
use super::moments::Moments;
use super::options::Settings;
use super::rounded::try_factorise;
use crate::{Batch, Result, SparseRows};

/// With fewer columns, a block is as quick for any row.
pub(super) const FEWEST_COLUMNS: usize = 48;
/// A product of two entries takes as long as this many in a block.
const PAIR_COST: usize = 64;
/// The sums are opened when they would have saved the cost of this many rows for each column.
const TRIAL_ROWS: f64 = 0.5;

/// Checked rows that wait for a block to fill.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Queue {
    /// Empty if there are no rows.
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Queue {
    #[inline]
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn push(&mut self, (indices, values): (&[u32], &[f64]), targets: &[f64], weight: f64) {
        self.offsets.resize(self.len() + 1, 0);
        self.indices.extend_from_slice(indices);
        self.values.extend_from_slice(values);
        self.offsets.push(self.indices.len());
        self.targets.extend_from_slice(targets);
        self.weights.push(weight);
    }

    /// It fails only on a forged file.
    fn rows(&self) -> Result<SparseRows<'_>> {
        let offsets = if self.offsets.is_empty() { &[0] } else { &self.offsets[..] };
        SparseRows::new(offsets, &self.indices, &self.values)
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch::new(self.rows().expect("a consistent queue"), &self.targets).weighted(&self.weights)
    }

    pub fn clear(&mut self) {
        self.offsets.clear();
        self.indices.clear();
        [&mut self.values, &mut self.targets, &mut self.weights].into_iter().for_each(Vec::clear);
    }

    /// How many rows of a dense block these rows would save in the sums, or cost if it is negative.
    /// Every row there has an entry for the ones, for each target and for each shifted feature.
    fn saving(&self, factor: &Factor, is_shifted: impl Fn(usize) -> bool) -> f64 {
        let shifted = (0..factor.columns()).filter(|&j| is_shifted(j)).count();
        let entries = self.offsets.windows(2).map(|ends| {
            let stored = self.indices[ends[0]..ends[1]].iter();
            let others = stored.filter(|&&j| shifted == 0 || !is_shifted(j as usize));
            1 + factor.targets() + shifted + others.count()
        });
        let pairs: f64 = entries.map(|count| (count as f64).powi(2)).sum();
        self.len() as f64 - pairs * PAIR_COST as f64 / (factor.width() as f64 + 23.0).powi(2)
    }
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Sparse {
    pub queue: Queue,
    /// What sums would have saved so far, in rows of a dense block.
    saving: f64,
    pub sums: Option<Sums>,
}

impl Sparse {
    #[inline]
    pub fn rows(&self) -> u64 {
        self.queue.len() as u64 + self.sums.as_ref().map_or(0, |sums| sums.rows)
    }

    /// Adds the queue to the sums and empties it, if that pays.
    pub fn try_add(&mut self, settings: &Settings, fit: &Fit) -> bool {
        let Fit { moments, factor, .. } = fit;
        if self.queue.len() < BLOCK_ROWS {
            return false;
        }
        let saving = match &self.sums {
            Some(sums) => {
                self.queue.saving(factor, |j| sums.origin[1 + factor.targets() + j] != 0.0)
            }
            None => self.queue.saving(factor, |j| origin_for(moments, j) != 0.0),
        };
        if saving <= 0.0 {
            return false;
        }
        if self.sums.is_none() && self.saving >= TRIAL_ROWS * factor.columns() as f64 {
            self.sums = Sums::open(fit);
        }
        let Some(sums) = &mut self.sums else {
            self.saving += saving;
            return false;
        };
        sums.add(settings, &self.queue, factor.targets());
        self.queue.clear();
        true
    }

    /// Hands over the sums, and starts the trial anew.
    pub fn close(&mut self) -> Option<Sums> {
        self.saving = 0.0;
        self.sums.take()
    }

    pub fn is_consistent(&self, columns: usize, targets: usize) -> bool {
        let Self { queue, sums, .. } = self;
        let fits = |sums: &Sums| {
            sums.rows < 1 << 62
                && sums.origin.len() == 1 + targets + columns
                && sums.products.len() == packed_row(sums.origin.len())
        };
        queue.len() < BLOCK_ROWS
            && queue.rows().is_ok()
            && queue.offsets.last().copied().unwrap_or(0) == queue.indices.len()
            && queue.batch().check_shape(columns, targets, None).is_ok()
            && queue.indices.iter().all(|&index| (index as usize) < columns)
            && sums.iter().all(fits)
    }
}

/// The products of the places `[1 targets features]`, an order in which new features come last.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Sums {
    rows: u64,
    /// What is subtracted at each place.
    origin: Vec<f64>,
    /// A packed lower triangle.
    products: Vec<Pair>,
    #[cfg_attr(feature = "save", serde(skip))]
    entries: Vec<(usize, f64)>,
}

/// The place of each column of `[features targets]`.
fn places(columns: usize, targets: usize) -> impl Iterator<Item = usize> + Clone {
    (1 + targets..1 + targets + columns).chain(1..=targets)
}

/// What new sums subtract from a column: 0, unless its mean is far from 0 and few values are.
fn origin_for(moments: &Moments, column: usize) -> f64 {
    let mean = moments.origin()[column];
    if mean * mean * moments.weight > 4.0 * moments.squares()[column] { mean } else { 0.0 }
}

impl Sums {
    /// `None` if there is no memory for them.
    fn open(Fit { moments, factor, .. }: &Fit) -> Option<Self> {
        let (origin, products, entries) = Default::default();
        let mut sums = Self { rows: 0, origin, products, entries };
        sums.widen(factor.width()).ok()?;
        for (j, place) in places(factor.columns(), factor.targets()).enumerate() {
            sums.origin[place] = origin_for(moments, j);
        }
        Some(sums)
    }

    /// Makes room for this many features and targets.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        let length = packed_row(1 + width);
        self.products.try_reserve(length - self.products.len()).map_err(|_| no_memory(width))?;
        self.products.resize(length, [0.0; 2]);
        self.origin.resize(1 + width, 0.0);
        Ok(())
    }

    fn add(&mut self, settings: &Settings, queue: &Queue, targets: usize) {
        let Self { origin, entries, .. } = self;
        entries.clear();
        let shifted = (1 + targets..origin.len()).filter(|&place| origin[place] != 0.0);
        entries.extend(shifted.map(|place| (place, 0.0)));
        let (always, mut ends) = (0..entries.len(), [0; BLOCK_ROWS]);
        for (row, end) in ends.iter_mut().enumerate() {
            let (start, stored) = (entries.len(), queue.offsets[row]..queue.offsets[row + 1]);
            entries.push((0, 1.0));
            entries.extend((1..).zip(queue.targets[row * targets..][..targets].iter().copied()));
            let features = queue.indices[stored.clone()].iter().zip(&queue.values[stored]);
            entries.extend(features.map(|(&j, &value)| (1 + targets + j as usize, value)));
            entries.extend_from_within(always.clone());
            let length = merge_repeats(&mut entries[start..]);
            entries.truncate(start + length);
            let scale = queue.weights[row].sqrt();
            entries[start..].iter_mut().for_each(|(at, x)| *x = scale * (*x - origin[*at]));
            *end = entries.len() - always.end;
        }
        let entries = &entries[always.end..];
        triangle::add_sparse_products(settings.level, entries, &ends, &mut self.products);
        self.rows += BLOCK_ROWS as u64;
    }

    /// The fit of the rows of `earlier` and of these.
    pub fn fit_after(&self, settings: &Settings, earlier: &Fit) -> Fit {
        let places: Vec<usize> =
            places(earlier.factor.columns(), earlier.factor.targets()).collect();
        let gather = |at: &dyn Fn(usize) -> f64| places.iter().map(|&i| at(i)).collect::<Vec<_>>();
        let mut moments = Moments::new(places.len(), earlier.moments.centred);
        let (sums, squares) = (gather(&|i| self.sum(i, 0)), gather(&|i| self.sum(i, i)));
        moments.start_at(&gather(&|i| self.origin[i]));
        moments.add_deviations(self.sum(0, 0), &sums, &squares);
        self.try_rounded(settings, (earlier, &moments), &places, &sums).unwrap_or_else(|| {
            let factor = self.precise_factor(settings, &moments, earlier.factor.columns());
            let mut fit = earlier.clone();
            fit.merge(settings, &Fit { rows: self.rows, moments, factor, tracker: None });
            fit
        })
    }

    /// The product of two places, rounded.
    #[inline]
    fn sum(&self, i: usize, j: usize) -> f64 {
        self.products[packed_row(i.max(j)) + i.min(j)][0]
    }

    /// The joint fit from the rounded products, if the conditioning allows that.
    fn try_rounded(
        &self,
        settings: &Settings,
        (earlier, ours): (&Fit, &Moments),
        places: &[usize],
        sums: &[f64],
    ) -> Option<Fit> {
        let (columns, width) = (earlier.factor.columns(), places.len());
        let (mut moments, mut gaps) = (earlier.moments.clone(), earlier.factor.blank_row());
        let gap_weight = moments.merge(ours, &mut gaps);
        let shift = |j: usize| if ours.centred { sums[j] / ours.weight } else { 0.0 };
        let mut upper = Grid::zeros(columns, width);
        for i in 0..columns {
            let row = &mut upper.row_mut(i)[i..width];
            row.iter_mut().zip(&places[i..]).for_each(|(to, &j)| *to = self.sum(places[i], j));
            blas::axpy(settings.level, -shift(i), &sums[i..], row);
            blas::axpy(settings.level, gap_weight * gaps[i], &gaps[i..width], row);
        }
        let sizes: Vec<f64> =
            (0..width).map(|j| moments.squares()[j] + shift(j) * sums[j]).collect();
        let squares_of = |multiples: &[f64]| {
            let terms = multiples.iter().copied().enumerate().filter(|(_, c)| *c != 0.0);
            let mean: f64 = terms.clone().map(|(j, c)| c * shift(j)).sum();
            let gap: f64 = terms.clone().map(|(j, c)| c * gaps[j]).sum();
            let entries: Vec<_> = terms.map(|(j, c)| (places[j], c)).chain([(0, -mean)]).collect();
            let squares = triangle::quadratic_form(settings.level, &entries, &self.products);
            squares.abs() + gap_weight * gap * gap
        };
        let factor =
            try_factorise(settings, (&earlier.factor, upper), (&moments, &sizes), squares_of)?;
        Some(Fit { rows: earlier.rows + self.rows, moments, factor, tracker: None })
    }

    /// The factor of these rows alone, for any conditioning.
    fn precise_factor(&self, settings: &Settings, moments: &Moments, columns: usize) -> Factor {
        let targets = self.origin.len() - 1 - columns;
        let mut factor = Factor::new(columns, targets);
        // Eliminating the column of ones centres the others.
        let order: Vec<usize> = std::iter::once(0).chain(places(columns, targets)).collect();
        let mut floors = vec![if moments.centred { 0.0 } else { f64::INFINITY }; 1 + columns];
        moments.write_floors(settings.tolerance(), &mut floors[1..]);
        let mut triangle = Triangle::new(&self.products, &order);
        triangle.factorise(settings, &floors);
        for i in 0..columns {
            let (root, row) = (triangle.root(1 + i, 1 + i), factor.upper.row_mut(i));
            if root > 0.0 {
                (i + 1..columns + targets)
                    .for_each(|j| row[j] = triangle.root(1 + i, 1 + j) / root);
                factor.pivots[i] = root * root;
            }
        }
        let residuals = factor.residuals.iter_mut().zip(1 + columns..);
        residuals.for_each(|(residual, j)| *residual = triangle.rest(j));
        factor
    }
}

/// Sorts entries by place, adds up those of one place, and returns how many are left.
fn merge_repeats(entries: &mut [(usize, f64)]) -> usize {
    if entries.is_sorted_by(|a, b| a.0 < b.0) {
        return entries.len();
    }
    entries.sort_unstable_by_key(|entry| entry.0);
    let mut last = 0;
    for index in 1..entries.len() {
        if entries[index].0 == entries[last].0 {
            entries[last].1 += entries[index].1;
        } else {
            last += 1;
            entries[last] = entries[index];
        }
    }
    last + 1
}
