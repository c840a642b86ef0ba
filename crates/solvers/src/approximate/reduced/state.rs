//! What reduced k-SGD keeps, and how it is built, remapped and merged.

use ksgd_kernels::reduced::{Window, fused, system, two_loop};
use ksgd_kernels::{LINE_BYTES, padded};

use super::residual::{History, Residual, StepRule};
use super::wide_step::WideStep;
use super::{ReducedKernel, ReducedOptions};
use crate::approximate::handover::Handover;
use crate::approximate::prior::Pooling;
use crate::approximate::settings::Settings;
use crate::coefficients::check_start;
use crate::numeric::aligned::Aligned;
use crate::numeric::centre::{Centre, Totals};
use crate::numeric::threads::Threads;
use crate::{Element, Error, Result};

/// Wide rows are swept in panels of this many columns, whose sums are added in order. The panels
/// do not depend on the number of threads, so neither does the result.
pub(super) const PANEL_COLUMNS: usize = 1 << 13;

/// Every vector of columns is padded to [`stride`].
#[derive(Clone, Debug)]
pub(super) struct State<T: Element> {
    pub options: ReducedOptions,
    pub centre: Centre<T>,
    /// A vector for each target.
    pub slopes: Aligned<T>,
    /// The slopes that a rising prior pulls towards. Empty stands for zeros.
    pub warm_start: Aligned<T>,
    /// The paper's `C`. It is 0 where a scaled prior has not yet seen the column vary.
    pub covariance: Aligned<T>,
    /// The last `memory + 1` rows, centred and weighted.
    pub ring: Aligned<T>,
    /// The slot of the oldest row, which the next row will take.
    pub oldest: usize,
    /// Whether the oldest row is yet to join `covariance`, and the newest `squares`. The next sweep
    /// does both on its way.
    pub owes_fold: bool,
    /// The columns' sums of squares and their prior. Empty under the identity prior.
    pub squares: Aligned<T>,
    pub prior: Aligned<T>,
    /// How many columns have a `C` above 0.
    pub varied: usize,
    /// The number of rows, after forgetting.
    pub effective_rows: f64,
    pub histories: Vec<History>,
}

/// One column once all the stored rows are folded.
#[derive(Clone, Copy)]
pub(super) struct ColumnTotals {
    /// The prior precision, which is 0 until the column has varied.
    pub prior: f64,
    /// What the rows add to the precision.
    pub folded: f64,
    /// The sum of squares, under the scaled prior.
    pub squares: f64,
}

/// Working memory, and constants that follow from the options.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch<T: Element> {
    pub stride: usize,
    pub fold: T,
    pub rule: StepRule,
    /// `γ` for each row of the window, larger for those that forgetting has faded.
    pub noise: Vec<f64>,
    /// The step that waits for the next sweep, and how far the means move with it.
    pub step: Vec<T>,
    pub gain: T,
    pub solution: Vec<f64>,
    pub targets: Vec<Residual>,
    /// A right-hand side for each target.
    pub sides: Vec<f64>,
    /// The first holds the window's `G` once the others are added to it.
    pub panels: Vec<Panel<T>>,
    /// For the two-loop kernel.
    pub vectors: Aligned<T>,
    pub sums: Vec<two_loop::Sums>,
    pub wide: WideStep,
}

#[derive(Clone, Debug)]
pub(super) struct Panel<T: Element> {
    pub gram: Aligned<f64>,
    pub carried: Aligned<T>,
    pub measured: fused::Measured,
}

/// The distance between vectors: an odd number of cache lines, so that they use different cache sets.
pub(super) fn stride<T>(columns: usize) -> usize {
    let line = LINE_BYTES / size_of::<T>();
    (columns.div_ceil(line) | 1) * line
}

impl<T: Element> Scratch<T> {
    pub fn new(state: &State<T>) -> Result<Self> {
        let (options, columns) = (&state.options, state.centre.columns);
        let rows = options.memory + 1;
        let faded = |age: usize| options.gamma / options.forgetting.powi(age as i32).max(1e-100);
        let panel = || {
            Ok(Panel {
                gram: Aligned::zeros(system::length(rows))?,
                carried: Aligned::zeros(fused::carried_length::<T>(rows))?,
                measured: fused::Measured::default(),
            })
        };
        let vectors = if options.kernel == ReducedKernel::TwoLoop { rows } else { 0 };
        Ok(Self {
            stride: stride::<T>(columns),
            fold: T::from_f64(options.fold()),
            rule: StepRule::new(options, state.varied),
            noise: (0..rows).rev().map(faded).collect(),
            step: vec![T::ZERO; rows],
            gain: T::ZERO,
            solution: vec![0.0; rows],
            targets: vec![Residual::default(); options.targets],
            sides: vec![0.0; options.targets * rows],
            panels: (0..columns.div_ceil(PANEL_COLUMNS).max(1))
                .map(|_| panel())
                .collect::<Result<_>>()?,
            vectors: Aligned::zeros(vectors * padded::<T>(columns))?,
            sums: vec![two_loop::Sums::default(); vectors],
            wide: WideStep::new(rows),
        })
    }
}

impl<T: Element> State<T> {
    pub fn new(columns: usize, options: ReducedOptions) -> Result<Self> {
        options.check()?;
        Threads::new(options.threads)?;
        let totals = Totals::new(options.targets, options.fit_intercept, options.forgetting)?;
        if columns > u32::MAX as usize {
            return Err(Error::TooLarge(format!(
                "{columns} columns are more than the limit of {}",
                u32::MAX
            )));
        }
        let vectors = |count: usize| Aligned::zeros(count.saturating_mul(stride::<T>(columns)));
        let mut state = Self {
            options,
            ring: vectors(options.memory + 1)?,
            slopes: vectors(options.targets)?,
            centre: Centre::new(columns, totals)?,
            warm_start: Aligned::default(),
            covariance: vectors(1)?,
            oldest: 0,
            owes_fold: false,
            squares: vectors(options.is_scaled().into())?,
            prior: vectors(options.is_scaled().into())?,
            varied: 0,
            effective_rows: 0.0,
            histories: vec![History::default(); options.targets],
        };
        if !options.is_scaled() {
            state.covariance.fill(T::ONE);
            state.varied = columns;
        }
        Ok(state)
    }

    pub fn stride(&self) -> usize {
        self.covariance.len()
    }

    pub fn newest(&self) -> usize {
        self.oldest.checked_sub(1).unwrap_or(self.options.memory)
    }

    /// The rows of the latest step, beside the `C` of that step and the slopes.
    #[inline(always)]
    pub fn step_parts(&mut self) -> (Window<'_, T>, &[T], &mut [T]) {
        let window = Window::new(&self.ring, self.options.memory + 1, self.stride(), self.newest());
        (window, &self.covariance[..padded::<T>(self.centre.columns)], &mut self.slopes)
    }

    pub fn reset(&mut self) {
        for vectors in [&mut self.slopes, &mut self.ring, &mut self.squares, &mut self.prior] {
            vectors.fill(T::ZERO);
        }
        self.covariance.fill(if self.options.is_scaled() { T::ZERO } else { T::ONE });
        self.warm_start = Aligned::default();
        self.centre.reset();
        self.histories.fill(History::default());
        (self.oldest, self.owes_fold, self.effective_rows) = (0, false, 0.0);
        self.count_varied();
    }

    pub fn count_varied(&mut self) {
        self.varied =
            self.covariance[..self.centre.columns].iter().filter(|&&c| c > T::ZERO).count();
    }

    pub fn settings(&self) -> Settings {
        self.options.settings(self.centre.columns)
    }

    /// `slopes` are laid out as in [`Coefficients`](crate::Coefficients).
    pub fn set_slopes(&mut self, slopes: &[f64]) {
        let (columns, stride) = (self.centre.columns, self.stride());
        for (index, &slope) in slopes.iter().enumerate() {
            self.slopes[index / columns * stride + index % columns] = T::from_f64(slope);
        }
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        check_start::<T>(slopes, self.centre.columns * self.options.targets)?;
        self.reset();
        self.set_slopes(slopes);
        if self.options.is_scaled() {
            self.warm_start = self.slopes.clone();
        }
        Ok(())
    }

    /// A copy with `columns` columns, in which column `j` has become column `position(j)`.
    pub fn remapped(&self, columns: usize, position: impl Fn(usize) -> usize) -> Result<Self> {
        let mut new = Self::new(columns, self.options)?;
        let (old_stride, new_stride) = (self.stride(), new.stride());
        new.warm_start = Aligned::zeros(self.warm_start.len() / old_stride * new_stride)?;
        for (from, to) in [
            (&self.slopes, &mut new.slopes),
            (&self.warm_start, &mut new.warm_start),
            (&self.covariance, &mut new.covariance),
            (&self.ring, &mut new.ring),
            (&self.squares, &mut new.squares),
            (&self.prior, &mut new.prior),
            (&self.centre.origin, &mut new.centre.origin),
            (&self.centre.offset, &mut new.centre.offset),
        ] {
            for (from, to) in from.chunks(old_stride).zip(to.chunks_mut(new_stride)) {
                (0..self.centre.columns).for_each(|column| to[position(column)] = from[column]);
            }
        }
        new.centre.totals.clone_from(&self.centre.totals);
        new.histories.clone_from(&self.histories);
        new.count_varied();
        Ok(Self {
            oldest: self.oldest,
            owes_fold: self.owes_fold,
            effective_rows: self.effective_rows,
            ..new
        })
    }

    pub fn column_totals(&self, column: usize) -> ColumnTotals {
        let square = |slot: usize| self.ring[slot * self.stride() + column].to_f64().powi(2);
        let (prior, squares) = match self.prior.get(column) {
            Some(prior) => (prior.to_f64(), self.squares[column].to_f64()),
            None => (1.0, 0.0),
        };
        let squares = squares + if self.owes_fold { square(self.newest()) } else { 0.0 };
        let covariance = self.covariance[column].to_f64();
        if covariance == 0.0 {
            return ColumnTotals { prior: 0.0, folded: 0.0, squares };
        }
        let stored: f64 = (0..=self.options.memory).map(square).sum();
        let folded = (1.0 / covariance - prior).max(0.0) + self.options.fold() * stored;
        ColumnTotals { prior, folded, squares }
    }

    pub fn handover(&self) -> Result<Handover> {
        let squares = (0..self.centre.columns).map(|j| match self.column_totals(j) {
            ColumnTotals { prior: 0.0, .. } => 0.0,
            column if self.options.is_scaled() => column.squares,
            column => column.folded * self.options.gamma,
        });
        // Only a column of both signs has a mean too small for one row, and that is most likely dense.
        let held_by = |j, of: &Handover| {
            let is_signed = of.least_held(j, self.centre.column_mean(j)) < of.usual_weight() / 2.0;
            if is_signed { self.centre.totals.weight } else { 0.0 }
        };
        Handover::of_dense(&self.centre, squares.collect(), held_by)
    }

    /// No stored row may hold the column afterwards.
    pub fn set_column(
        &mut self,
        column: usize,
        ColumnTotals { prior, folded, squares }: ColumnTotals,
    ) {
        self.covariance[column] =
            T::from_f64(if prior > 0.0 { 1.0 / (prior + folded) } else { 0.0 });
        if self.options.is_scaled() {
            (self.prior[column], self.squares[column]) = (T::from_f64(prior), T::from_f64(squares));
        }
    }

    /// Averages the slopes, each weighted by what its model has seen of the column.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.settings().check_mergeable(other.settings())?;
        if other.centre.totals.rows == 0 {
            return Ok(());
        }
        let (columns, stride) = (self.centre.columns, self.stride());
        let mut gap = vec![T::ZERO; columns];
        self.centre.merge(&other.centre, &mut gap, &mut vec![0.0; self.options.targets]);
        for (column, gap) in gap.iter().enumerate() {
            let (ours, theirs) = (self.column_totals(column), other.column_totals(column));
            let folded = ours.folded + theirs.folded;
            let pooling = Pooling::new([ours.folded, theirs.folded], folded);
            for index in (column..self.slopes.len()).step_by(stride) {
                let slopes = [self.slopes[index], other.slopes[index]].map(T::to_f64);
                self.slopes[index] = T::from_f64(pooling.mean(slopes));
            }
            let squares = ours.squares + theirs.squares + gap.to_f64().powi(2);
            self.set_column(
                column,
                ColumnTotals { prior: ours.prior.max(theirs.prior), folded, squares },
            );
        }
        self.ring.fill(T::ZERO);
        self.owes_fold = false;
        self.effective_rows += other.effective_rows;
        self.count_varied();
        Ok(())
    }
}
