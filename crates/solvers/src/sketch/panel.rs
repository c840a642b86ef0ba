//! A range of columns with all that belongs to them: the unit of caching and of threading.

use std::ops::Range;

use ksgd_kernels::sketch::{self, STRIP_BYTES, TILE_ROWS};
use ksgd_kernels::{Level, blas, centre, prefetch};

use super::belief::Belief;
use super::stack::Stack;
use super::window::triangle;
use crate::aligned::{Aligned, padded};
use crate::centre::{Centre, Increment};
use crate::{Element, Result, Rows};

/// A full stack of rows this wide fits in the second-level cache.
const PANEL_BYTES: usize = 4096;

/// The columns of each panel of a model.
pub(super) fn ranges<T>(columns: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let step = widest::<T>();
    (0..columns).step_by(step).map(move |start| start..columns.min(start + step))
}

pub(super) fn widest<T>() -> usize {
    PANEL_BYTES / size_of::<T>()
}

/// What is known of one column as of the last finished block.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Column {
    pub squares: f64,
    /// The prior precision, which never falls; 0 until the column has varied.
    pub prior: f64,
}

/// What every row changes. Like all of a panel's vectors, these are padded to its width.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Running<T: Element> {
    /// `C`. Within a block it changes only from 0, when a column first varies.
    pub metric: Aligned<T>,
    /// The sums of squares of the unfinished block.
    pub squares: Aligned<T>,
    /// The largest squared deviations so far, with no weights.
    pub peaks: Aligned<T>,
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Panel<T: Element> {
    pub start: usize,
    pub columns: Vec<Column>,
    pub running: Running<T>,
    /// The kept directions, then the rows of the unfinished block.
    pub stack: Stack<T>,
    /// The settled slopes, target after target.
    pub slopes: Aligned<T>,
    /// The prior's mean, laid out like the slopes; empty for zeros.
    pub anchor: Aligned<T>,
    /// `running` and the mean's offset as they would be after the staged rows.
    #[cfg_attr(feature = "save", serde(skip, default = "Default::default"))]
    trial: (Running<T>, Aligned<T>),
}

/// Rows that are to join the block.
pub(super) struct Arrivals<'a, T: Element> {
    pub rows: Rows<'a>,
    pub increments: &'a [Increment],
    pub centre: &'a Centre<T>,
    pub belief: Belief,
}

/// One task's share of the sums over columns, and its scratch.
#[derive(Clone, Debug)]
pub(super) struct Workspace<T: Element> {
    pub level: Level,
    /// `W C W'` as a packed triangle.
    pub gram: Vec<f64>,
    /// For each stored row, its squared norm and then its product with a vector for each target.
    pub dots: Vec<f64>,
    scratch: Aligned<T>,
}

impl<T: Element> Workspace<T> {
    pub fn new(level: Level, columns: usize, targets: usize, capacity: usize) -> Result<Self> {
        let stride = padded::<T>(width_for::<T>(columns.min(widest::<T>())) + 1);
        let scratch = (TILE_ROWS * stride).max(capacity * STRIP_BYTES / size_of::<T>());
        Ok(Self {
            level,
            gram: vec![0.0; triangle(capacity)],
            dots: vec![0.0; capacity * (1 + targets)],
            scratch: Aligned::zeros(scratch)?,
        })
    }
}

fn width_for<T>(columns: usize) -> usize {
    columns.next_multiple_of(STRIP_BYTES / size_of::<T>())
}

impl<T: Element> Running<T> {
    fn zeros(width: usize) -> Result<Self> {
        let zeros = || Aligned::zeros(width);
        Ok(Self { metric: zeros()?, squares: zeros()?, peaks: zeros()? })
    }

    fn copy_from(&mut self, other: &Self) {
        self.metric.copy_from_slice(&other.metric);
        self.squares.copy_from_slice(&other.squares);
        self.peaks.copy_from_slice(&other.peaks);
    }

    /// Gives a metric to the columns that first vary in `row`. Values too small for that become 0.
    #[cold]
    fn open(&mut self, row: &mut [T], belief: &Belief) {
        let multiple = belief.opening();
        for (value, metric) in row.iter_mut().zip(self.metric.iter_mut()) {
            if *metric == T::ZERO && *value != T::ZERO {
                let prior = multiple * value.to_f64().powi(2);
                if prior > T::TINY {
                    *metric = T::from_f64(1.0 / prior);
                } else {
                    *value = T::ZERO;
                }
            }
        }
    }
}

impl<T: Element> Panel<T> {
    /// A panel of columns that have been 0 so far, `stored` rows deep.
    pub fn new(range: Range<usize>, shape: Shape, belief: &Belief) -> Result<Self> {
        let width = width_for::<T>(range.len());
        let mut panel = Self {
            start: range.start,
            columns: vec![Column::default(); range.len()],
            running: Running::zeros(width)?,
            stack: Stack::new(width, shape.capacity)?,
            slopes: Aligned::zeros(shape.targets * width)?,
            anchor: Aligned::zeros(if shape.anchored { shape.targets * width } else { 0 })?,
            trial: (Running::zeros(width)?, Aligned::zeros(width)?),
        };
        panel.reset(belief);
        panel.stack.len = shape.stored;
        Ok(panel)
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.columns.len()
    }

    pub fn reset(&mut self, belief: &Belief) {
        let [prior, _] = belief.wanted(0.0);
        self.columns.fill(Column { squares: 0.0, prior });
        self.running.metric[..self.columns.len()].fill(reciprocal(prior));
        self.running.squares.fill(T::ZERO);
        self.running.peaks.fill(T::ZERO);
        self.slopes.fill(T::ZERO);
        self.anchor.fill(T::ZERO);
        self.stack.len = 0;
    }

    /// Centres the rows onto the stack and adds their products to `work`. Nothing that counts has
    /// changed until [`commit`](Self::commit).
    pub fn stage(&mut self, arrivals: &Arrivals<'_, T>, work: &mut Workspace<T>) {
        let (level, range, totals) = (work.level, self.range(), &arrivals.centre.totals);
        let (p, first, targets) = (range.len(), self.stack.len, totals.targets());
        let (trial, offset) = (&mut self.trial.0, &mut self.trial.1[..p]);
        trial.copy_from(&self.running);
        let (spare, zeros) = work.scratch[..2 * self.stack.width].split_at_mut(self.stack.width);
        let origin = if totals.fit_intercept {
            offset.copy_from_slice(&arrivals.centre.offset[range.clone()]);
            &arrivals.centre.origin[range.clone()]
        } else {
            zeros.fill(T::ZERO);
            &zeros[..p]
        };
        let dots = work.dots.chunks_exact_mut(1 + targets).skip(first);
        for ((row, increment), dots) in arrivals.increments.iter().enumerate().zip(dots) {
            fetch_ahead::<T>(arrivals.rows, row + 1, &range);
            let x = part_of_row(arrivals.rows, row, &range, &mut spare[..p]);
            let (u, scale) = (self.stack.row_mut(first + row), T::from_f64(increment.scale));
            dots[0] += centre::deviations(level, x, origin, offset, scale, u).to_f64();
            if totals.fit_intercept {
                blas::axpy(level, T::from_f64(increment.gain), &u[..p], offset);
            }
            let Running { metric, squares, peaks } = trial;
            let unscale = 1.0 / increment.scale.max(T::TINY);
            let factors = [totals.forgetting, unscale].map(T::from_f64);
            if sketch::observe(level, u, metric, factors, squares, peaks) > T::ZERO {
                trial.open(u, &arrivals.belief);
            }
            for (dot, slopes) in dots[1..].iter_mut().zip(self.slopes.chunks_exact(u.len())) {
                *dot += blas::dot(level, u, slopes).to_f64();
            }
        }
        let new = first..first + arrivals.increments.len();
        let Stack { values, stride, .. } = &self.stack;
        sketch::gram(level, values, *stride, new, &trial.metric, &mut work.scratch, &mut work.gram);
    }

    /// Keeps the `count` rows that were staged last.
    pub fn commit(&mut self, count: usize, centre: &mut Centre<T>) {
        std::mem::swap(&mut self.running, &mut self.trial.0);
        if centre.totals.fit_intercept {
            centre.offset[self.range()].copy_from_slice(&self.trial.1[..self.columns.len()]);
        }
        self.stack.len += count;
    }

    /// Writes the current slopes of a target, given each stored row's share of its step.
    pub fn current_slopes(&self, level: Level, target: usize, shares: &[f64], out: &mut [T]) {
        out.fill(T::ZERO);
        for (row, &share) in self.stack.rows().zip(shares) {
            blas::axpy(level, T::from_f64(share), &row[..out.len()], out);
        }
        let settled = &self.slopes[target * self.stack.width..];
        for ((out, &metric), &slope) in out.iter_mut().zip(self.running.metric.iter()).zip(settled)
        {
            *out = slope + metric * *out;
        }
    }

    /// Makes the current slopes the settled ones.
    pub fn settle(&mut self, shares: &[f64], work: &mut Workspace<T>) {
        let (width, stored) = (self.stack.width, self.stack.len);
        for target in 0..self.slopes.len() / width {
            let current = &mut work.scratch[..width];
            self.current_slopes(work.level, target, &shares[target * stored..], current);
            self.slopes[target * width..][..width].copy_from_slice(current);
        }
    }

    /// Adds the block's squares to the columns', and returns `Σ squares / peak`. With `staged`,
    /// the peaks take in the row that waits on the stack.
    pub fn absorb_squares(&mut self, decay: f64, staged: bool) -> f64 {
        if staged {
            self.running.peaks.copy_from_slice(&self.trial.0.peaks);
        }
        let Running { metric, squares, peaks } = &mut self.running;
        let mut activity = 0.0;
        for (j, column) in self.columns.iter_mut().enumerate() {
            column.squares = decay * column.squares + std::mem::take(&mut squares[j]).to_f64();
            if column.prior == 0.0 && metric[j] > T::ZERO {
                column.prior = 1.0 / metric[j].to_f64();
            }
            activity += column.squares / peaks[j].to_f64().max(T::TINY);
        }
        activity
    }

    /// Replaces the stored rows by `kept` mixtures of them.
    pub fn rotate(&mut self, weights: &[T], kept: usize, work: &mut Workspace<T>) {
        let Stack { values, stride, width, len } = &mut self.stack;
        let shape = [std::mem::replace(len, kept), kept];
        sketch::rotate(work.level, values, *stride, *width, shape, weights, &mut work.scratch);
    }

    /// Sets the metric from what the stored rows leave of each column's squares, and raises the
    /// prior where more is wanted. A rise is an observation that the slope is its prior mean:
    /// its diagonal part is applied here, and the stored rows' products with that go to `work`.
    pub fn renew_metric(&mut self, [fixed, per_peak]: [f64; 2], work: &mut Workspace<T>) {
        let (level, width) = (work.level, self.stack.width);
        let (held, rest) = work.scratch[..3 * width].split_at_mut(width);
        let (remaining, pull) = rest.split_at_mut(width);
        held.fill(T::ZERO);
        self.stack.rows().for_each(|row| sketch::add_squares(level, row, held));
        remaining.fill(T::ONE);
        for (j, column) in self.columns.iter_mut().enumerate() {
            if column.squares > 0.0 && column.squares < T::EPSILON.powi(2) * column.prior {
                // Forgotten for good, before it turns subnormal.
                column.squares = 0.0;
                (0..self.stack.len).for_each(|row| self.stack.row_mut(row)[j] = T::ZERO);
            }
            let folded = (column.squares - held[j].to_f64()).max(0.0);
            let (before, peak) = (folded + column.prior, self.running.peaks[j].to_f64());
            let wanted = fixed + per_peak * peak;
            if wanted > column.prior.max(T::TINY) {
                if column.prior > 0.0 {
                    remaining[j] = T::from_f64(before / (folded + wanted));
                }
                column.prior = wanted;
            }
            self.running.metric[j] =
                if column.prior > 0.0 { reciprocal(folded + column.prior) } else { T::ZERO };
        }
        let targets = self.slopes.len() / width;
        for (target, slopes) in self.slopes.chunks_exact_mut(width).enumerate() {
            for (j, slope) in slopes.iter_mut().enumerate() {
                let anchor = self.anchor.get(target * width + j).copied().unwrap_or(T::ZERO);
                let pulled = anchor + remaining[j] * (*slope - anchor);
                pull[j] = pulled - std::mem::replace(slope, pulled);
            }
            for (row, dots) in self.stack.rows().zip(work.dots.chunks_exact_mut(1 + targets)) {
                dots[1 + target] += blas::dot(level, row, pull).to_f64();
            }
        }
    }

    /// Adds the products of all the stored rows to `work`.
    pub fn add_gram(&self, work: &mut Workspace<T>) {
        let (Stack { values, stride, len, .. }, metric) = (&self.stack, &self.running.metric);
        let Workspace { level, scratch, gram, .. } = work;
        sketch::gram(*level, values, *stride, 0..*len, metric, scratch, gram);
    }

    /// Makes `count` columns from `to` on equal to those of `other` from `from` on.
    pub fn copy_columns(&mut self, to: usize, other: &Self, from: usize, count: usize) {
        self.columns[to..][..count].copy_from_slice(&other.columns[from..][..count]);
        let widths = (self.stack.width, other.stack.width);
        let copy = |ours: &mut [T], theirs: &[T]| {
            for (ours, theirs) in ours.chunks_mut(widths.0).zip(theirs.chunks(widths.1)) {
                ours[to..][..count].copy_from_slice(&theirs[from..][..count]);
            }
        };
        copy(&mut self.running.metric, &other.running.metric);
        copy(&mut self.running.squares, &other.running.squares);
        copy(&mut self.running.peaks, &other.running.peaks);
        copy(&mut self.slopes, &other.slopes);
        copy(&mut self.anchor, &other.anchor);
        other.stack.rows().enumerate().for_each(|(i, row)| copy(self.stack.row_mut(i), row));
    }

    /// Rebuilds the scratch after loading, if the panel has these columns and this shape.
    pub fn restore(&mut self, range: Range<usize>, shape: Shape) -> Option<()> {
        let (width, Running { metric, squares, peaks }) =
            (width_for::<T>(range.len()), &self.running);
        let fits = (self.start, self.columns.len()) == (range.start, range.len())
            && [metric.len(), squares.len(), peaks.len(), self.stack.width] == [width; 4]
            && self.stack.len == shape.stored
            && self.slopes.len() == shape.targets * width
            && self.anchor.len() == if shape.anchored { self.slopes.len() } else { 0 };
        fits.then_some(())?;
        self.stack = self.stack.with_capacity(shape.capacity).ok()?;
        self.trial = (Running::zeros(width).ok()?, Aligned::zeros(width).ok()?);
        Some(())
    }
}

/// The sizes that all the panels of a model share.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub targets: usize,
    pub capacity: usize,
    pub stored: usize,
    pub anchored: bool,
}

/// The metric for a precision: 0 for a column that has none yet.
pub(super) fn reciprocal<T: Element>(precision: f64) -> T {
    if precision > 0.0 { T::from_f64(1.0 / precision.max(T::TINY)) } else { T::ZERO }
}

/// The given columns of a row, written to `scratch` if they do not lie ready.
fn part_of_row<'a, T: Element>(
    rows: Rows<'a>,
    row: usize,
    columns: &Range<usize>,
    scratch: &'a mut [T],
) -> &'a [T] {
    let part = match rows {
        Rows::F64(matrix) => Rows::F64(matrix.subcols(columns.start, columns.len())),
        Rows::F32(matrix) => Rows::F32(matrix.subcols(columns.start, columns.len())),
        Rows::Sparse(sparse) => {
            scratch.fill(T::ZERO);
            let (indices, values) = sparse.row(row);
            for (&index, &value) in indices.iter().zip(values) {
                if columns.contains(&(index as usize)) {
                    scratch[index as usize - columns.start] += T::from_f64(value);
                }
            }
            return scratch;
        }
    };
    part.dense_row(row, scratch).expect("only sparse rows can fail")
}

/// The hardware does not foresee the jump from one row's part to the next.
fn fetch_ahead<T: Element>(rows: Rows<'_>, row: usize, columns: &Range<usize>) {
    if let Some(next) = (row < rows.len()).then(|| rows.borrow::<T>(row)).flatten() {
        next[columns.clone()].chunks(padded::<T>(1)).for_each(|line| prefetch(line.as_ptr()));
    }
}
