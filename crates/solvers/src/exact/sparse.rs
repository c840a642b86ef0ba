//! Sparse rows, at a cost in the square of their non-zeros.
//!
//! Their products are summed in twice the usual precision, which is safe for any conditioning and
//! any rank. Turning those sums into a factor can cost as much as learning a few times `p` rows
//! in blocks, so they are opened only once the stream has shown that it could save a part of that.

use ksgd_kernels::blas;
use ksgd_kernels::triangle::{self, BLOCK_ROWS, Pair, packed_row};

use super::cholesky::Triangle;
use super::factor::Factor;
use super::memory::no_memory;
use super::moments::Moments;
use super::rounded::try_factorise;
use super::settings::Settings;
use super::sums::Sums;
use crate::Result;
use crate::numeric::matrix::Matrix;
use crate::rows::{RowBuffer, sum_repeats};

/// With fewer columns, a block is as quick for any row.
pub(super) const FEWEST_COLUMNS: usize = 48;
/// A product of two entries takes as long as this many in a block.
const PAIR_COST: usize = 64;
/// The sums are opened when they would have saved the cost of this many rows for each column.
const TRIAL_ROWS: f64 = 0.5;

/// How many rows of a dense block these rows would save in the products, or cost if it is negative.
/// Every row there has an entry for the ones, for each target and for each shifted feature.
fn saving(queue: &RowBuffer, factor: &Factor, is_shifted: impl Fn(usize) -> bool) -> f64 {
    let shifted = (0..factor.columns()).filter(|&j| is_shifted(j)).count();
    let entries = (0..queue.len()).map(|row| {
        let others = queue.row(row).0.iter().filter(|&&j| shifted == 0 || !is_shifted(j as usize));
        1 + factor.targets() + shifted + others.count()
    });
    let pairs: f64 = entries.map(|count| (count as f64).powi(2)).sum();
    queue.len() as f64 - pairs * PAIR_COST as f64 / (factor.width() as f64 + 23.0).powi(2)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sparse {
    /// Checked rows that wait for a block to fill.
    pub queue: RowBuffer,
    /// What sums would have saved so far, in rows of a dense block.
    saving: f64,
    pub products: Option<SparseProducts>,
}

impl Sparse {
    #[inline]
    pub fn rows(&self) -> u64 {
        self.queue.len() as u64 + self.products.as_ref().map_or(0, |sums| sums.rows)
    }

    /// Adds the queue to the sums and empties it, if that pays.
    pub fn try_add(&mut self, settings: &Settings, fit: &Sums) -> bool {
        let Sums { moments, factor, .. } = fit;
        if self.queue.len() < BLOCK_ROWS {
            return false;
        }
        let saving = match &self.products {
            Some(sums) => {
                saving(&self.queue, factor, |j| sums.origin[1 + factor.targets() + j] != 0.0)
            }
            None => saving(&self.queue, factor, |j| origin_for(moments, j) != 0.0),
        };
        if saving <= 0.0 {
            return false;
        }
        if self.products.is_none() && self.saving >= TRIAL_ROWS * factor.columns() as f64 {
            self.products = SparseProducts::open(fit);
        }
        let Some(sums) = &mut self.products else {
            self.saving += saving;
            return false;
        };
        sums.add(settings, &self.queue, factor.targets());
        self.queue.clear();
        true
    }

    /// Hands over the sums, and starts the trial anew.
    pub fn close(&mut self) -> Option<SparseProducts> {
        self.saving = 0.0;
        self.products.take()
    }
}

/// The products of the places `[1 targets features]`, an order in which new features come last.
#[derive(Clone, Debug)]
pub(super) struct SparseProducts {
    rows: u64,
    /// What is subtracted at each place.
    origin: Vec<f64>,
    /// A packed lower triangle.
    products: Vec<Pair>,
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

impl SparseProducts {
    /// `None` if there is no memory for them.
    fn open(Sums { moments, factor, .. }: &Sums) -> Option<Self> {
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

    fn add(&mut self, settings: &Settings, queue: &RowBuffer, targets: usize) {
        let Self { origin, entries, .. } = self;
        entries.clear();
        let shifted = (1 + targets..origin.len()).filter(|&place| origin[place] != 0.0);
        entries.extend(shifted.map(|place| (place, 0.0)));
        let (always, mut ends, batch) = (0..entries.len(), [0; BLOCK_ROWS], queue.batch());
        for (row, end) in ends.iter_mut().enumerate() {
            let (start, (indices, values)) = (entries.len(), queue.row(row));
            entries.push((0, 1.0));
            entries.extend((1..).zip(batch.targets[row * targets..][..targets].iter().copied()));
            let features = indices.iter().zip(values);
            entries.extend(features.map(|(&j, &value)| (1 + targets + j as usize, value)));
            entries.extend_from_within(always.clone());
            let length = sum_repeats(&mut entries[start..]);
            entries.truncate(start + length);
            let scale = batch.weights.map_or(1.0, |weights| weights[row].sqrt());
            entries[start..].iter_mut().for_each(|(at, x)| *x = scale * (*x - origin[*at]));
            *end = entries.len() - always.end;
        }
        let entries = &entries[always.end..];
        triangle::add_sparse_products(settings.level, entries, &ends, &mut self.products);
        self.rows += BLOCK_ROWS as u64;
    }

    /// The rows of `earlier` and these.
    pub fn after(&self, settings: &Settings, earlier: &Sums) -> Sums {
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
            fit.merge(settings, &Sums { added: self.rows, removed: 0, moments, factor });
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
        (earlier, ours): (&Sums, &Moments),
        places: &[usize],
        sums: &[f64],
    ) -> Option<Sums> {
        let (columns, width) = (earlier.factor.columns(), places.len());
        let (mut moments, mut gaps) = (earlier.moments.clone(), earlier.factor.blank_row());
        let gap_weight = moments.merge(ours, &mut gaps);
        let shift = |j: usize| if ours.centred { sums[j] / ours.weight } else { 0.0 };
        let mut upper = Matrix::zeros(columns, width);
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
        Some(Sums { added: earlier.added + self.rows, moments, factor, ..*earlier })
    }

    /// The factor of these rows alone, for any conditioning.
    fn precise_factor(&self, settings: &Settings, moments: &Moments, columns: usize) -> Factor {
        let targets = self.origin.len() - 1 - columns;
        let mut factor = Factor::new(columns, targets);
        // Eliminating the column of ones centres the others.
        let order: Vec<usize> = std::iter::once(0).chain(places(columns, targets)).collect();
        let mut tolerances = vec![if moments.centred { 0.0 } else { f64::INFINITY }; 1 + columns];
        moments.write_tolerances(settings.tolerance(), &mut tolerances[1..]);
        let mut triangle = Triangle::new(&self.products, &order);
        triangle.factorise(settings, &tolerances);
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
