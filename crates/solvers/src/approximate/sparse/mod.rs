//! The `reduced` method on sparse rows.

mod belief;
mod combine;
mod common;
mod diagonal;
mod fading;
mod learn;
mod row;
mod step;
mod stored;
mod window;

use self::belief::Belief;
use self::common::Common;
use self::diagonal::Diagonal;
use self::learn::Scratch;
use self::row::for_each_non_zero;
use self::window::Window;
use crate::approximate::watchdog::Watchdog;
use crate::coefficients::check_start;
use crate::error::check_growth;
use crate::learner::{Learner, Shape, postcard_state};
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
use crate::predict::predict_in_parts;
use crate::{
    Batch, Coefficients, Error, Level, Method, Options, Precision, Prior, ReducedKernel,
    ReducedOptions, Result, Rows, Solver,
};

/// Reduced-memory k-SGD for sparse rows: a diagonal plus the last `memory` rows.
///
/// A row costs O(non-zeros + `memory`³) and at worst `memory`² for each non-zero, whatever the
/// number of columns. A column takes 32 bytes, and 8 more for each further target. Columns
/// that most rows hold are centred, so their offsets do not matter. The model
/// allocates only when it grows or meets a longer row than before. The order of a row's indices
/// changes only the rounding. Merging is approximate.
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
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct SparseReducedKsgd {
    eta: f64,
    threads: Threads,
    belief: Belief,
    /// Only each target's origin is used of the means.
    totals: Totals,
    diagonal: Diagonal,
    window: Window,
    commons: Vec<Common>,
    /// The prior's mean for the first columns, the targets of one column together; else 0.
    anchor: Vec<f64>,
    watchdog: Watchdog,
    #[cfg_attr(feature = "save", serde(skip))]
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
        let belief = Belief::new(options.prior, options.gamma);
        Ok(Self {
            eta: options.eta,
            threads: Threads::new(options.threads)?,
            belief,
            totals,
            diagonal: Diagonal::new(columns, targets, &belief, options.forgetting)?,
            window: Window::new(options.memory, targets),
            commons: Vec::new(),
            anchor: Vec::new(),
            watchdog: Watchdog::default(),
            scratch: Scratch::new(options.level, options.memory + 1, targets),
        })
    }

    /// The true slope of a column of the diagonal.
    #[inline(always)]
    fn slope(&self, column: usize, target: usize) -> f64 {
        let learned = self.window.slope(&self.diagonal, column, target);
        let start = self.anchor.get(column * self.diagonal.targets() + target);
        start.map_or(learned, |start| start + learned)
    }

    fn intercept(&self, target: usize) -> f64 {
        let at_centres = self.totals.target_means[target][0] + self.slope(0, target);
        at_centres - self.sum_over_commons(target, |common| common.centre)
    }

    fn predict_part(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (targets, features) = (self.targets(), &self.diagonal.columns[1..]);
        let is_settled = self.window.slots.len() == 1 && self.anchor.is_empty();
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
        self.learn_rows(batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let shape = (self.columns(), self.targets());
        predict_in_parts(self.threads, shape, rows, predictions, |rows, out| {
            self.predict_part(rows, out)
        })
    }

    fn coefficients(&self) -> Coefficients {
        let slopes_of = |target| (1..=self.columns()).map(move |column| self.slope(column, target));
        Coefficients {
            intercepts: (0..self.targets()).map(|target| self.intercept(target)).collect(),
            slopes: (0..self.targets()).flat_map(slopes_of).collect(),
        }
    }

    fn reset(&mut self) {
        self.belief = Belief::new(self.belief.prior, self.belief.gamma);
        self.totals.reset();
        self.diagonal.reset(&self.belief);
        self.commons.clear();
        self.window = Window::new(self.window.slots.len() - 1, self.targets());
        self.anchor.clear();
        self.watchdog = Watchdog::default();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let (columns, targets) = (self.columns(), self.targets());
        check_start::<f64>(slopes, columns * targets)?;
        self.reset();
        self.anchor.resize((columns + 1) * targets, 0.0);
        for (index, &slope) in slopes.iter().enumerate() {
            let (column, target) = (index % columns + 1, index / columns);
            self.anchor[column * targets + target] = slope;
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
        self.belief.pass += 1.0;
        self.renew_stiffness();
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
        Self::new(columns, chosen)
    }

    postcard_state!(solver => {
        let targets = solver.targets();
        let fits = solver.diagonal.restore(targets, &solver.belief, solver.totals.forgetting)
            && solver.commons_are_consistent()
            && solver.window.relink(&mut solver.diagonal, targets).is_some();
        if fits {
            solver.scratch = Scratch::new(Level::detect(), solver.window.slots.len(), targets);
        }
        fits
    });

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        self.moved(columns, positions)
    }

    fn set_threads(&mut self, threads: Threads) {
        self.threads = threads;
    }
}
