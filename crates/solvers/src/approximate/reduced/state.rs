//! What reduced k-SGD keeps, and how it is built, rearranged and merged.

use ksgd_kernels::reduced::{Window, fused, system};
use ksgd_kernels::{LINE_BYTES, padded};

use super::miss::{History, Miss, Pace};
use super::wide_step::WideStep;
use super::{ReducedKernel, ReducedOptions};
use crate::coefficients::check_start;
use crate::error::check_mergeable;
use crate::numeric::aligned::Aligned;
use crate::numeric::centre::{Centre, Totals};
use crate::numeric::threads::Threads;
use crate::{Element, Error, Result};

/// Wide rows are swept in panels of this many columns, whose sums are added in order. The panels
/// do not depend on the number of threads, so neither does the result.
pub(super) const PANEL_COLUMNS: usize = 1 << 13;

/// All that is saved. Every vector of columns is padded to [`stride`].
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct State<T: Element> {
    pub options: ReducedOptions,
    pub centre: Centre<T>,
    /// A vector for each target.
    pub slopes: Aligned<T>,
    /// The slopes that a rising prior pulls towards. Empty stands for zeros.
    pub start: Aligned<T>,
    /// The paper's `C`. It is 0 where a scaled prior has not yet seen the column vary.
    pub inverse: Aligned<T>,
    /// The last `memory + 1` rows, centred and weighted.
    pub ring: Aligned<T>,
    /// The slot of the oldest row, which the next row will take.
    pub oldest: usize,
    /// Whether the oldest row is yet to join `inverse`, and the newest `squares`. The next sweep
    /// does both on its way.
    pub owes_fold: bool,
    /// The columns' sums of squares and their prior. Empty under the identity prior.
    pub squares: Aligned<T>,
    pub prior: Aligned<T>,
    /// The number of rows, after forgetting.
    pub effective_rows: f64,
    pub histories: Vec<History>,
}

/// Working memory, and constants that follow from the options.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch<T: Element> {
    pub stride: usize,
    pub fold: T,
    pub pace: Pace,
    /// `γ` for each row of the window, larger for those that forgetting has faded.
    pub noise: Vec<f64>,
    /// The step that waits for the next sweep, and how far the means move with it.
    pub step: Vec<T>,
    pub gain: T,
    pub solution: Vec<f64>,
    pub targets: Vec<Miss>,
    /// A right-hand side for each target.
    pub sides: Vec<f64>,
    /// The first holds the window's `G` once the others are added to it.
    pub panels: Vec<Panel<T>>,
    /// For the two-loop kernel.
    pub vectors: Aligned<T>,
    pub sums: Vec<f64>,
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
    pub fn new(options: &ReducedOptions, columns: usize) -> Result<Self> {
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
            pace: Pace::new(options, columns),
            noise: (0..rows).rev().map(faded).collect(),
            step: vec![T::ZERO; rows],
            gain: T::ZERO,
            solution: vec![0.0; rows],
            targets: vec![Miss::default(); options.targets],
            sides: vec![0.0; options.targets * rows],
            panels: (0..columns.div_ceil(PANEL_COLUMNS).max(1))
                .map(|_| panel())
                .collect::<Result<_>>()?,
            vectors: Aligned::zeros(vectors * padded::<T>(columns))?,
            sums: vec![0.0; 2 * vectors],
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
            start: Aligned::default(),
            inverse: vectors(1)?,
            oldest: 0,
            owes_fold: false,
            squares: vectors(options.is_scaled().into())?,
            prior: vectors(options.is_scaled().into())?,
            effective_rows: 0.0,
            histories: vec![History::default(); options.targets],
        };
        state.reset();
        Ok(state)
    }

    fn first_inverse(&self) -> T {
        if self.options.is_scaled() { T::ZERO } else { T::ONE }
    }

    pub fn stride(&self) -> usize {
        self.inverse.len()
    }

    pub fn newest(&self) -> usize {
        self.oldest.checked_sub(1).unwrap_or(self.options.memory)
    }

    /// The rows of the latest step, beside the `C` of that step and the slopes.
    #[inline(always)]
    pub fn step_parts(&mut self) -> (Window<'_, T>, &[T], &mut [T]) {
        let window = Window::new(&self.ring, self.options.memory + 1, self.stride(), self.newest());
        (window, &self.inverse[..padded::<T>(self.centre.columns)], &mut self.slopes)
    }

    pub fn reset(&mut self) {
        for vectors in [&mut self.slopes, &mut self.ring, &mut self.squares, &mut self.prior] {
            vectors.fill(T::ZERO);
        }
        let first_inverse = self.first_inverse();
        self.inverse.fill(first_inverse);
        self.start = Aligned::default();
        self.centre.reset();
        self.histories.fill(History::default());
        (self.oldest, self.owes_fold, self.effective_rows) = (0, false, 0.0);
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let (columns, stride) = (self.centre.columns, self.stride());
        check_start::<T>(slopes, columns * self.options.targets)?;
        self.reset();
        for (index, &slope) in slopes.iter().enumerate() {
            self.slopes[index / columns * stride + index % columns] = T::from_f64(slope);
        }
        if self.options.is_scaled() {
            self.start = self.slopes.clone();
        }
        Ok(())
    }

    /// A copy with `columns` columns, in which column `j` has become column `position(j)`.
    pub fn rearranged(&self, columns: usize, position: impl Fn(usize) -> usize) -> Result<Self> {
        let mut new = Self::new(columns, self.options)?;
        let (old_stride, new_stride) = (self.stride(), new.stride());
        new.start = Aligned::zeros(self.start.len() / old_stride * new_stride)?;
        for (from, to) in [
            (&self.slopes, &mut new.slopes),
            (&self.start, &mut new.start),
            (&self.inverse, &mut new.inverse),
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
        Ok(Self {
            oldest: self.oldest,
            owes_fold: self.owes_fold,
            effective_rows: self.effective_rows,
            ..new
        })
    }

    /// One column's prior, what its rows add to the diagonal once all are folded, and its sum of squares.
    fn column_totals(&self, column: usize) -> (f64, f64, f64) {
        let square = |slot: usize| self.ring[slot * self.stride() + column].to_f64().powi(2);
        let (prior, squares) = match self.prior.get(column) {
            Some(prior) => (prior.to_f64(), self.squares[column].to_f64()),
            None => (1.0, 0.0),
        };
        let inverse = self.inverse[column].to_f64();
        let folded = if inverse > 0.0 { (1.0 / inverse - prior).max(0.0) } else { 0.0 };
        let waiting: f64 = (0..=self.options.memory).map(square).sum();
        let uncounted = if self.owes_fold { square(self.newest()) } else { 0.0 };
        (prior, folded + self.options.fold() * waiting, squares + uncounted)
    }

    /// Averages the slopes, each weighted by what its model has seen of the column.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let unimportant = ReducedOptions {
            threads: self.options.threads,
            level: self.options.level,
            kernel: self.options.kernel,
            ..other.options
        };
        let shapes = [&*self, other].map(|state| (state.centre.columns, state.options.targets));
        check_mergeable(shapes, self.options == unimportant)?;
        if other.centre.totals.rows == 0 {
            return Ok(());
        }
        let (columns, stride) = (self.centre.columns, self.stride());
        let mut gap = vec![T::ZERO; columns];
        self.centre.merge(&other.centre, &mut gap, &mut vec![0.0; self.options.targets]);
        for (column, gap) in gap.iter().enumerate() {
            let (our_prior, ours, our_squares) = self.column_totals(column);
            let (their_prior, theirs, their_squares) = other.column_totals(column);
            let share = T::from_f64(if theirs > 0.0 { theirs / (ours + theirs) } else { 0.0 });
            for index in (column..self.slopes.len()).step_by(stride) {
                self.slopes[index] =
                    (T::ONE - share) * self.slopes[index] + share * other.slopes[index];
            }
            let prior = our_prior.max(their_prior);
            self.inverse[column] =
                T::from_f64(if prior > 0.0 { 1.0 / (prior + ours + theirs) } else { 0.0 });
            if self.options.is_scaled() {
                self.prior[column] = T::from_f64(prior);
                self.squares[column] = T::from_f64(our_squares + their_squares) + *gap * *gap;
            }
        }
        self.ring.fill(T::ZERO);
        self.owes_fold = false;
        self.effective_rows += other.effective_rows;
        Ok(())
    }

    /// Whether the lengths fit together, as they may not in a file.
    pub fn is_consistent(&self) -> bool {
        let (options, totals) = (&self.options, &self.centre.totals);
        if options.check().is_err() || !self.centre.is_consistent() {
            return false;
        }
        let holds = |vectors: &[T], count: usize| {
            count.checked_mul(stride::<T>(self.centre.columns)) == Some(vectors.len())
        };
        (totals.targets(), totals.fit_intercept) == (options.targets, options.fit_intercept)
            && self.histories.len() == options.targets
            && self.oldest <= options.memory
            && holds(&self.slopes, options.targets)
            && (self.start.is_empty() || holds(&self.start, options.targets))
            && holds(&self.inverse, 1)
            && holds(&self.ring, options.memory + 1)
            && holds(&self.squares, options.is_scaled().into())
            && holds(&self.prior, options.is_scaled().into())
    }
}
