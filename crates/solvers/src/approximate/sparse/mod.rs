//! The `reduced` method on sparse rows.

mod combine;
mod common;
mod diagonal;
mod forgetting;
mod learn;
mod outliers;
mod prior;
mod row;
#[cfg(feature = "save")]
mod snapshot;
mod step;
mod stored;
mod tight_loop;
mod window;

use self::common::Common;
use self::diagonal::Diagonal;
use self::learn::Scratch;
use self::outliers::Outliers;
use self::prior::PriorState;
use self::row::{MOST_ENTRIES, for_each_non_zero};
use self::window::Window;
use crate::approximate::prior::BasePrior;

use crate::approximate::watchdog::Watchdog;
use crate::approximate::wild_targets::{self, Guarded, WildTargets};
use crate::coefficients::check_start;
use crate::error::check_growth;
use crate::learner::{Learner, Shape};
use crate::numeric::aligned::ask_for_huge_pages;
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
use crate::predict::predict_in_parts;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Coefficients, Error, Fault, LinearModel, Method, Options, Precision, Prior,
    ReducedKernel, ReducedOptions, Result, Rows, Solver,
};

/// Reduced-memory k-SGD for sparse rows: a diagonal plus the last `memory` rows.
///
/// A row costs O(non-zeros + `memory`³) and at worst `memory`² for each non-zero, whatever the
/// number of columns. A column takes 32 bytes, and 8 more for each further target. Columns
/// that most rows hold are centred, so their offsets do not matter. The model
/// allocates only when it grows, or meets a wild value or a longer row than before. The order of a
/// row's indices changes only the rounding. Merging is approximate.
///
/// ```
/// use ksgd::{Solver, SparseReducedKsgd, ReducedOptions, SparseRows};
///
/// let mut model = SparseReducedKsgd::new(1_000_000, ReducedOptions::sparse())?;
/// let (good, bad) = (SparseRows::one(&[7, 999_999], &[1.0, 1.0])?, SparseRows::one(&[8], &[1.0])?);
/// for _ in 0..500 {
///     model.learn(good, 5.0)?;
///     model.learn(bad, 1.0)?;
/// }
/// assert!((model.predict(good)? - 5.0).abs() < 0.05);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseReducedKsgd {
    eta: f64,
    threads: Threads,
    prior: PriorState,
    /// Only each target's origin is used of the means.
    totals: Totals,
    diagonal: Diagonal,
    window: Window,
    commons: Vec<Common>,
    outliers: Outliers,
    /// The prior's mean for the first columns, the targets of one column together; else 0.
    warm_start: Vec<f64>,
    watchdog: Watchdog,
    wild_targets: WildTargets,
    scratch: Scratch,
}

impl SparseReducedKsgd {
    /// A model of `columns` features that has seen no rows. It learns on one thread, in `f64`.
    ///
    /// # Errors
    /// If an option is invalid or asks for `f32` or the two-loop kernel, or the model would be too
    /// large.
    pub fn new(columns: usize, options: ReducedOptions) -> Result<Self> {
        options.check()?;
        if options.precision != Precision::F64 {
            return Err(Error::option("precision", "method reduced learns sparse rows in f64"));
        }
        if options.kernel != ReducedKernel::default() {
            return Err(Error::option("kernel", "sparse rows have only one"));
        }
        let targets = options.targets;
        let totals = Totals::new(targets, options.fit_intercept, options.forgetting)?;
        let prior = PriorState::new(BasePrior::new(options.prior, options.gamma));
        Ok(Self {
            eta: options.eta,
            threads: Threads::new(options.threads)?,
            prior,
            totals,
            diagonal: Diagonal::new(columns, targets, &prior, options.forgetting)?,
            window: Window::new(options.memory, targets),
            commons: Vec::new(),
            outliers: Outliers::default(),
            warm_start: Vec::new(),
            watchdog: Watchdog::default(),
            wild_targets: WildTargets::for_prior(options.prior, targets),
            scratch: Scratch::new(options.level, options.memory + 1, targets),
        })
    }

    /// The true slope of a column of the diagonal.
    #[inline(always)]
    fn slope(&self, column: usize, target: usize) -> f64 {
        let learned = self.window.slope(&self.diagonal, column, target);
        let start = self.warm_start.get(column * self.diagonal.targets() + target);
        start.map_or(learned, |start| start + learned)
    }

    /// The true slopes of the features, laid out as in [`Coefficients`].
    fn slopes(&self) -> Vec<f64> {
        let mut slopes = Vec::with_capacity(self.columns() * self.targets());
        ask_for_huge_pages(&mut slopes);
        for target in 0..self.targets() {
            match target {
                0 if self.is_plain() => {
                    slopes.extend(self.diagonal.columns[1..].iter().map(|column| column.slope));
                }
                _ => {
                    slopes.extend((1..self.columns() + 1).map(|column| self.slope(column, target)))
                }
            }
        }
        slopes
    }

    /// Whether rows go through the window. Under the identity prior they do even if none stays.
    #[inline(always)]
    fn stores_rows(&self) -> bool {
        self.window.slots.len() > 1 || !self.diagonal.is_scaled
    }

    /// Whether the diagonal holds the true slopes.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        !self.stores_rows() && self.warm_start.is_empty()
    }

    /// The centre of each feature, which is 0 unless it is common.
    fn centres(&self) -> Vec<f64> {
        let mut centres = vec![0.0; self.columns()];
        self.commons.iter().for_each(|common| centres[common.column - 1] = common.centre);
        centres
    }

    /// The prediction where the common columns are at their centres, and the others are 0.
    fn at_centres(&self, target: usize) -> f64 {
        self.totals.target_means[target][0] + self.slope(0, target)
    }

    fn intercept(&self, target: usize) -> f64 {
        self.at_centres(target) - self.sum_over_commons(target, |common| common.centre)
    }

    /// `slopes` are laid out as in [`Coefficients`]. No row may be stored.
    fn set_fit(&mut self, at_centres: &[f64], slopes: &[f64]) {
        let (columns, targets) = (self.columns(), self.targets());
        for (target, &at_centres) in at_centres.iter().enumerate() {
            self.totals.target_means[target] = [at_centres, 0.0];
            *self.diagonal.slope_mut(0, target) = 0.0;
            for (j, slope) in (1..).zip(&slopes[target * columns..][..columns]) {
                let start = self.warm_start.get(j * targets + target).unwrap_or(&0.0);
                *self.diagonal.slope_mut(j, target) = slope - start;
            }
        }
    }

    fn predict_part(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (targets, features) = (self.targets(), &self.diagonal.columns[1..]);
        let is_settled = self.window.slots.len() == 1 && self.warm_start.is_empty();
        for target in 0..targets {
            let intercept = self.intercept(target);
            for (row, out) in predictions.iter_mut().skip(target).step_by(targets).enumerate() {
                if let Rows::Sparse(sparse) = rows {
                    let (indices, values) = sparse.row(row);
                    let ahead = row::ahead(&rows, row, indices.len());
                    let quick = (is_settled && target == 0)
                        .then(|| row::dot(indices, values, ahead, features));
                    if let Some(sum) = quick.flatten() {
                        *out = intercept + sum;
                        continue;
                    }
                    sparse.checked_row(row, features.len())?;
                }
                let mut sum = 0.0;
                for_each_non_zero(rows, row, |index, x| sum += x * self.slope(index + 1, target));
                *out = intercept + sum;
            }
        }
        Ok(())
    }
}

impl Guarded for SparseReducedKsgd {
    #[inline(always)]
    fn wild_targets(&mut self) -> &mut WildTargets {
        &mut self.wild_targets
    }

    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        _: f64,
    ) -> Result<()> {
        self.learn_each(batch, predictions)
    }

    fn start_again(&mut self, row: Batch<'_>) -> Result<()> {
        let (rows, weight) = (self.totals.rows, self.prior.weight);
        self.reset();
        self.learn_each(row, None).map(|()| (self.totals.rows, self.prior.weight) = (rows, weight))
    }
}

impl Solver for SparseReducedKsgd {
    fn method(&self) -> Method {
        Method::Reduced
    }

    fn columns(&self) -> usize {
        self.diagonal.columns.len() - 1
    }

    fn targets(&self) -> usize {
        self.totals.targets()
    }

    fn rows(&self) -> u64 {
        self.totals.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        wild_targets::learn(self, batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let shape = (self.columns(), self.targets());
        predict_in_parts(self.threads, shape, rows, predictions, |rows, out| {
            self.predict_part(rows, out)
        })
    }

    fn coefficients(&self) -> Coefficients {
        let intercepts = (0..self.targets()).map(|target| self.intercept(target)).collect();
        Coefficients { intercepts, slopes: self.slopes() }
    }

    fn reset(&mut self) {
        self.prior = PriorState::new(self.prior.base.fresh());
        self.totals.reset();
        self.diagonal.reset(&self.prior);
        self.commons.clear();
        self.outliers = Outliers::default();
        self.window = Window::new(self.window.slots.len() - 1, self.targets());
        self.warm_start.clear();
        self.watchdog = Watchdog::default();
        self.wild_targets.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let (columns, targets) = (self.columns(), self.targets());
        check_start::<f64>(slopes, columns * targets)?;
        self.reset();
        self.wild_targets.may_start_again = false;
        self.warm_start.resize((columns + 1) * targets, 0.0);
        for (index, &slope) in slopes.iter().enumerate() {
            let (column, target) = (index % columns + 1, index / columns);
            self.warm_start[column * targets + target] = slope;
        }
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns(), columns)?;
        self.diagonal.extend(columns)
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        self.diagonal.reserve(columns)
    }

    fn next_pass(&mut self) -> Result<()> {
        self.prior.base.pass += 1.0;
        self.renew_prior();
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.pool(other)
    }
}

impl Learner for SparseReducedKsgd {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        let mut chosen = ReducedOptions::from_options(targets, options)?;
        // The paper's form must not depend on how the rows are stored.
        if options.memory.is_none() && chosen.prior == Prior::Scaled {
            chosen.memory = ReducedOptions::sparse().memory;
        }
        let mut model = Self::new(columns, chosen)?;
        model.prior.base.set_alpha(options);
        model.diagonal.prior = model.prior.precision(0);
        Ok(model)
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        self.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        Self::read(state)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        batch.check_values::<f64>(self.columns(), self.targets())?;
        let length = |row| match batch.rows {
            Rows::Sparse(sparse) => sparse.row(row).0.len(),
            _ if self.columns() <= MOST_ENTRIES => 0,
            dense => row::count_non_zeros(dense, row),
        };
        let long = (0..batch.rows.len()).find(|&row| length(row) > MOST_ENTRIES);
        long.map_or(Ok(()), |row| Err(Fault::TooManyEntries(MOST_ENTRIES).at(row)))
    }

    fn model(&self) -> Result<LinearModel> {
        let at_origin: Vec<f64> =
            (0..self.targets()).map(|target| self.at_centres(target)).collect();
        LinearModel::new(&self.centres(), &at_origin, &self.slopes())
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        self.moved(columns, positions)
    }

    fn set_threads(&mut self, threads: Threads) {
        self.threads = threads;
    }
}
