//! All that the sketch keeps for each column, and sweeps over it a panel at a time.

use std::ops::Range;

use ksgd_kernels::sketch::{STRIP_BYTES, TILE_ROWS};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Level, blas};

use super::belief::Belief;
use super::sheet::{Sheet, Span, ranges, stride, widest, width};
use crate::numeric::aligned::{Aligned, padded};
use crate::numeric::threads::Threads;
use crate::{Element, Result};

/// The panels are shared among at most this many tasks, each with partial sums of its own.
const MOST_TASKS: usize = 32;
const FEWEST_PANELS_IN_TASK: usize = 2;
/// Fewer products of two rows' parts than this take less time than waking a thread.
const FEWEST_SHARED_PRODUCTS: usize = 1024;

/// Rows of another layout are rewritten this many at a time.
pub(super) const CONVERTED_ROWS: usize = 8;

/// The rows of [`Sheets::running`].
pub(super) mod running {
    /// `C`. Within a block it changes only from 0, when a column first varies.
    pub const METRIC: usize = 0;
    /// The sums of squares of the unfinished block.
    pub const SQUARES: usize = 1;
    /// The largest deviations from the mean, with no weights.
    pub const PEAKS: usize = 2;
    /// The smallest size of a value that was not 0, and at most 1.
    pub const LEAST: usize = 3;
    /// The latest row. This and the next are kept only under forgetting.
    pub const LATEST: usize = 4;
    /// Positive if the value has changed within the block.
    pub const MOVES: usize = 5;
}

/// The rows of [`Sheets::totals`].
pub(super) mod totals {
    /// The sums of squares of the finished blocks.
    pub const SQUARES: usize = 0;
    /// The prior precision; 0 until the column has varied.
    pub const PRIOR: usize = 1;
}

/// The sizes of a model.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub columns: usize,
    pub targets: usize,
    /// The most rows that are ever stored.
    pub capacity: usize,
    pub forgets: bool,
}

impl Shape {
    fn running_rows(self) -> usize {
        1 + if self.forgets { running::MOVES } else { running::LEAST }
    }
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Sheets<T: Element> {
    /// What every row changes.
    pub running: Sheet<T>,
    /// What every block changes. A long stream would stall these sums in `f32`.
    pub totals: Sheet<f64, T>,
    /// The settled slopes of each target. If a start was given, as many rows more hold it.
    pub slopes: Sheet<T>,
    /// The kept directions, then the rows of the unfinished block.
    pub stack: Sheet<T>,
}

impl<T: Element> Sheets<T> {
    /// Columns that have been 0 so far.
    pub fn new(shape: Shape, stored: usize, slope_rows: usize, belief: &Belief) -> Result<Self> {
        let (columns, running) = (shape.columns, shape.running_rows());
        let mut sheets = Self {
            running: Sheet::new(columns, running, running)?,
            totals: Sheet::new(columns, 2, 2)?,
            slopes: Sheet::new(columns, slope_rows, 2 * shape.targets)?,
            stack: Sheet::new(columns, stored, shape.capacity)?,
        };
        sheets.begin(0..columns, belief);
        Ok(sheets)
    }

    /// Gives columns of zeros the values with which they start.
    fn begin(&mut self, columns: Range<usize>, belief: &Belief) {
        let prior = belief.fixed();
        self.running.fill(running::LEAST, columns.clone(), T::ONE);
        if prior > 0.0 {
            self.running.fill(running::METRIC, columns.clone(), reciprocal(prior));
            self.totals.fill(totals::PRIOR, columns, prior);
        }
    }

    pub fn reset(&mut self, targets: usize, belief: &Belief) {
        self.running.span().values.fill(T::ZERO);
        self.totals.span().values.fill(0.0);
        self.slopes.span().values.fill(T::ZERO);
        (self.slopes.rows, self.stack.rows) = (targets, 0);
        self.begin(0..self.stack.shape()[1], belief);
    }

    /// A copy of this shape, in which column `j` has become column `positions(j)`.
    pub fn moved(
        &self,
        shape: Shape,
        belief: &Belief,
        positions: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let mut moved = Self::new(shape, self.stack.rows, self.slopes.rows, belief)?;
        moved.running.copy_from(&self.running, &positions);
        moved.totals.copy_from(&self.totals, &positions);
        moved.slopes.copy_from(&self.slopes, &positions);
        moved.stack.copy_from(&self.stack, &positions);
        Ok(moved)
    }

    pub fn grow(&mut self, shape: Shape, belief: &Belief) -> Result<()> {
        let [_, before] = self.stack.shape();
        if width::<T>(shape.columns) != width::<T>(before) {
            *self = self.moved(shape, belief, |column| column)?;
            return Ok(());
        }
        self.totals.widen_in_place(shape.columns);
        for sheet in [&mut self.running, &mut self.slopes, &mut self.stack] {
            sheet.widen_in_place(shape.columns);
        }
        self.begin(before..shape.columns, belief);
        Ok(())
    }

    /// Whether the sheets of a file fit a model of this shape with so many `stored` rows.
    pub fn is_consistent(&self, shape: Shape, stored: usize) -> bool {
        let Shape { columns, targets, .. } = shape;
        self.running.shape() == [shape.running_rows(), columns]
            && self.totals.shape() == [2, columns]
            && [[targets, columns], [2 * targets, columns]].contains(&self.slopes.shape())
            && self.stack.shape() == [stored, columns]
    }
}

/// The metric for a precision: 0 for a column that has none yet.
#[inline(always)]
pub(super) fn reciprocal<T: Element>(precision: f64) -> T {
    T::from_f64(if precision > 0.0 { 1.0 / precision.max(T::TINY) } else { 0.0 })
}

/// A range of columns with all that belongs to them: the unit of caching and of threading.
pub(super) struct Panel<'a, T: Element> {
    pub columns: Range<usize>,
    pub running: Span<'a, T>,
    pub totals: Span<'a, f64, T>,
    pub slopes: Span<'a, T>,
    pub stack: Span<'a, T>,
    pub trial: Span<'a, T>,
    pub trial_offset: &'a mut [T],
    /// Whether the slopes are followed by the prior's mean, which is otherwise 0.
    pub anchored: bool,
    /// Whether the same thread goes on to the next panel.
    pub followed: bool,
}

impl<T: Element> Panel<'_, T> {
    /// Cuts several panels into parts of `step` columns.
    fn split(mut self, step: usize) -> impl ExactSizeIterator<Item = Self> + Send {
        let end = self.columns.end;
        self.columns.clone().step_by(step).map(move |start| {
            let count = step.min(end - start);
            Self {
                columns: start..start + count,
                running: self.running.take(count),
                totals: self.totals.take(count),
                slopes: self.slopes.take(count),
                stack: self.stack.take(count),
                trial: self.trial.take(count),
                trial_offset: self.trial_offset.split_off_mut(..count).expect("a whole row"),
                anchored: self.anchored,
                followed: start + count < end || self.followed,
            }
        })
    }

    pub fn width(&self) -> usize {
        width::<T>(self.columns.len())
    }
}

/// One task's share of the sums over columns, and its scratch.
#[derive(Clone, Debug)]
pub(super) struct Workspace<T: Element> {
    pub level: Level,
    pub targets: usize,
    /// `W C W'` as a packed triangle.
    pub gram: Vec<f64>,
    /// For each stored row, its squared norm and then its product with a vector for each target.
    pub dots: Vec<f64>,
    pub scratch: Aligned<T>,
}

impl<T: Element> Workspace<T> {
    pub fn dots_of(&mut self, row: usize) -> &mut [f64] {
        &mut self.dots[row * (1 + self.targets)..][..=self.targets]
    }
}

/// What a sweep needs besides the sheets.
#[derive(Clone, Debug, Default)]
pub(super) struct Sweeper<T: Element> {
    /// [`Sheets::running`] and the mean's offset, as they would be after the staged rows.
    pub trial: Sheet<T>,
    pub trial_offset: Aligned<T>,
    workspaces: Vec<Workspace<T>>,
}

impl<T: Element> Sweeper<T> {
    pub fn new(level: Level, shape: Shape) -> Result<Self> {
        let Shape { columns, targets, capacity, .. } = shape;
        let tile = TILE_ROWS.max(CONVERTED_ROWS + 1) * stride::<T>(columns.min(widest::<T>()));
        let workspace = Workspace {
            level,
            targets,
            gram: vec![0.0; packed_row(capacity)],
            dots: vec![0.0; capacity * (1 + targets)],
            scratch: Aligned::zeros(tile.max(capacity * STRIP_BYTES / size_of::<T>()))?,
        };
        Ok(Self {
            trial: Sheet::new(columns, shape.running_rows(), shape.running_rows())?,
            trial_offset: Aligned::zeros(padded::<T>(columns))?,
            workspaces: vec![workspace; columns.div_ceil(task_columns::<T>(columns)).max(1)],
        })
    }

    /// The sums of the latest sweep.
    pub fn sums(&mut self) -> &mut Workspace<T> {
        &mut self.workspaces[0]
    }

    /// Calls `work` on each panel in turn, for what is too light to share.
    pub fn each(
        &mut self,
        sheets: &mut Sheets<T>,
        mut work: impl FnMut(&mut Panel<'_, T>, &mut Workspace<T>),
    ) {
        let (whole, workspaces) = self.whole(sheets);
        whole.split(widest::<T>()).for_each(|mut panel| work(&mut panel, &mut workspaces[0]));
    }

    /// Calls `work` on every panel, and adds up the sums for these stored `rows`. The tasks and the
    /// order of the sums depend on the number of columns alone.
    pub fn sum(
        &mut self,
        threads: Threads,
        sheets: &mut Sheets<T>,
        rows: Range<usize>,
        work: impl Fn(&mut Panel<'_, T>, &mut Workspace<T>) + Sync,
    ) {
        let (whole, workspaces) = self.whole(sheets);
        let (columns, per_row) = (whole.columns.len(), 1 + workspaces[0].targets);
        let gram = packed_row(rows.start)..packed_row(rows.end);
        let dots = rows.start * per_row..rows.end * per_row;
        let worth_sharing = gram.len() * ranges::<T>(columns).len() >= FEWEST_SHARED_PRODUCTS;
        let threads = if worth_sharing { threads } else { Threads::saved(1) };
        let clear = |workspace: &mut Workspace<T>| {
            workspace.gram[gram.clone()].fill(0.0);
            workspace.dots[dots.clone()].fill(0.0);
        };
        if columns == 0 {
            return clear(&mut workspaces[0]);
        }
        let tasks = whole.split(task_columns::<T>(columns)).zip(workspaces.iter_mut());
        threads.for_each(tasks, |_, (mut task, workspace)| {
            clear(workspace);
            task.followed &= threads.count() == 1;
            task.split(widest::<T>()).for_each(|mut panel| work(&mut panel, workspace));
        });
        let (total, parts) = workspaces.split_first_mut().expect("at least one task");
        for part in parts {
            blas::axpy(total.level, 1.0, &part.gram[gram.clone()], &mut total.gram[gram.clone()]);
            blas::axpy(total.level, 1.0, &part.dots[dots.clone()], &mut total.dots[dots.clone()]);
        }
    }

    fn whole<'a>(
        &'a mut self,
        sheets: &'a mut Sheets<T>,
    ) -> (Panel<'a, T>, &'a mut [Workspace<T>]) {
        let [slope_rows, columns] = sheets.slopes.shape();
        let whole = Panel {
            columns: 0..columns,
            running: sheets.running.span(),
            totals: sheets.totals.span(),
            slopes: sheets.slopes.span(),
            stack: sheets.stack.span(),
            trial: self.trial.span(),
            trial_offset: &mut self.trial_offset,
            anchored: slope_rows > self.workspaces[0].targets,
            followed: false,
        };
        (whole, &mut self.workspaces)
    }
}

fn task_columns<T>(columns: usize) -> usize {
    ranges::<T>(columns).len().div_ceil(MOST_TASKS).max(FEWEST_PANELS_IN_TASK) * widest::<T>()
}
