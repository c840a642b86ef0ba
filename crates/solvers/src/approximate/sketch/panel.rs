//! All that the sketch keeps for each column, and sweeps over it a panel at a time.

use std::ops::Range;

use ksgd_kernels::sketch::{self, STRIP_BYTES};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Level, Real, blas};

use super::matrix::{PANEL_COLUMNS, PanelMatrix, Span, ranges, width};
use super::prior::PriorState;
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
/// Rows are centred this many at a time.
pub(super) const CENTRED_ROWS: usize = 4;

/// The rows of [`ColumnState::running`].
pub(super) mod running {
    /// `√C`. Within a block it changes only from 0, when a column first varies.
    pub const ROOTS: usize = 0;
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

/// The rows of [`ColumnState::totals`].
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
pub(super) struct ColumnState<T: Element> {
    /// What every row changes.
    pub running: PanelMatrix,
    /// What every block changes.
    pub totals: PanelMatrix,
    /// The settled slopes of each target. If a start was given, as many rows more hold it.
    pub slopes: PanelMatrix,
    /// `W √C`: the kept directions, then the rows of the unfinished block. So whitened, they have no
    /// units, and `f32` can hold them whatever the data's range.
    pub stack: PanelMatrix<T>,
}

impl<T: Element> ColumnState<T> {
    /// Columns that have been 0 so far.
    pub fn new(shape: Shape, prior: &PriorState) -> Result<Self> {
        let (columns, running) = (shape.columns, shape.running_rows());
        let mut matrices = Self {
            running: PanelMatrix::new(columns, running, running)?,
            totals: PanelMatrix::new(columns, 2, 2)?,
            slopes: PanelMatrix::new(columns, shape.targets, 2 * shape.targets)?,
            stack: PanelMatrix::new(columns, 0, shape.capacity)?,
        };
        matrices.begin(0, prior);
        Ok(matrices)
    }

    /// Gives the columns of zeros from `first` on the values with which they start.
    fn begin(&mut self, first: usize, prior: &PriorState) {
        let prior = prior.fixed();
        self.running.fill_from(running::LEAST, first, 1.0);
        if prior > 0.0 {
            self.running.fill_from(running::ROOTS, first, root_of(prior));
            self.totals.fill_from(totals::PRIOR, first, prior);
        }
    }

    pub fn reset(&mut self, targets: usize, prior: &PriorState) {
        for matrix in [&mut self.running, &mut self.totals, &mut self.slopes] {
            matrix.span().values.fill(0.0);
        }
        (self.slopes.rows, self.stack.rows) = (targets, 0);
        self.begin(0, prior);
    }

    /// A copy of this shape, in which column `j` has become column `position(j)`.
    pub fn moved<U: Element>(
        &self,
        shape: Shape,
        prior: &PriorState,
        position: &dyn Fn(usize) -> usize,
    ) -> Result<ColumnState<U>> {
        let mut moved = ColumnState::new(shape, prior)?;
        moved.running.copy_from(&self.running, position);
        moved.totals.copy_from(&self.totals, position);
        moved.slopes.copy_from(&self.slopes, position);
        moved.stack.copy_from(&self.stack, position);
        Ok(moved)
    }

    pub fn grow(&mut self, shape: Shape, prior: &PriorState) -> Result<()> {
        let before = self.stack.columns();
        if !(self.running.can_widen(shape.columns) && self.stack.can_widen(shape.columns)) {
            *self = self.moved(shape, prior, &|column| column)?;
            return Ok(());
        }
        for matrix in [&mut self.running, &mut self.totals, &mut self.slopes] {
            matrix.widen(shape.columns);
        }
        self.stack.widen(shape.columns);
        self.begin(before, prior);
        Ok(())
    }
}

/// `1 / value`, or 0 for a column that has no precision yet.
#[inline(always)]
pub(super) fn reciprocal(value: f64) -> f64 {
    if value > 0.0 { 1.0 / value } else { 0.0 }
}

/// `√C` for a precision.
#[inline(always)]
pub(super) fn root_of(precision: f64) -> f64 {
    if precision > 0.0 { 1.0 / precision.max(f64::TINY).sqrt() } else { 0.0 }
}

/// A range of columns with all that belongs to them: the unit of caching and of threading.
pub(super) struct Panel<'a, T: Element> {
    pub columns: Range<usize>,
    pub running: Span<'a>,
    pub totals: Span<'a>,
    pub slopes: Span<'a>,
    pub stack: Span<'a, T>,
    pub trial: Span<'a>,
    pub trial_offset: &'a mut [f64],
    /// Whether the slopes are followed by the prior's mean, which is otherwise 0.
    pub is_warm: bool,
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
                is_warm: self.is_warm,
                followed: start + count < end || self.followed,
            }
        })
    }

    pub fn width(&self) -> usize {
        width::<T>(self.columns.len())
    }

    /// Adds the products of the stored `rows` with `vector`, which has been divided by their roots,
    /// to every `step`th of `dots`.
    pub fn add_dots(
        &self,
        level: Level,
        rows: Range<usize>,
        vector: &[f64],
        dots: &mut [f64],
        step: usize,
    ) {
        for row in rows {
            dots[row * step] += sketch::dot(level, self.stack.row(row), vector);
        }
    }

    /// Multiplies each column of the stored `rows` by its factor.
    pub fn scale_columns(&mut self, level: Level, rows: Range<usize>, factors: &[T]) {
        let stride = self.stack.stride;
        let rows = &mut self.stack.values[rows.start * stride..rows.end * stride];
        sketch::scale_columns(level, rows, stride, factors);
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
    /// Scratch in the precision of the stack, and for some rows of a panel.
    pub strips: Aligned<T>,
    pub vectors: Aligned<f64>,
}

impl<T: Element> Workspace<T> {
    pub fn dots_of(&mut self, row: usize) -> &mut [f64] {
        &mut self.dots[row * (1 + self.targets)..][..=self.targets]
    }
}

/// What a sweep needs besides the matrices.
#[derive(Clone, Debug)]
pub(super) struct Sweeper<T: Element> {
    /// [`ColumnState::running`] and the mean's offset, as they would be after the staged rows.
    pub trial: PanelMatrix,
    pub trial_offset: Aligned<f64>,
    workspaces: Vec<Workspace<T>>,
}

impl<T: Element> Sweeper<T> {
    pub fn new(level: Level, shape: Shape) -> Result<Self> {
        let Shape { columns, targets, capacity, .. } = shape;
        let workspace = Workspace {
            level,
            targets,
            gram: vec![0.0; packed_row(capacity)],
            dots: vec![0.0; capacity * (1 + targets)],
            strips: Aligned::zeros(
                width::<T>(columns).max(capacity * STRIP_BYTES / size_of::<T>()),
            )?,
            vectors: Aligned::zeros((CONVERTED_ROWS + CENTRED_ROWS + 1) * width::<f64>(columns))?,
        };
        Ok(Self {
            trial: PanelMatrix::new(columns, shape.running_rows(), shape.running_rows())?,
            trial_offset: Aligned::zeros(padded::<f64>(columns))?,
            workspaces: vec![workspace; columns.div_ceil(task_columns(columns)).max(1)],
        })
    }

    /// The sums of the latest sweep.
    pub fn sums(&mut self) -> &mut Workspace<T> {
        &mut self.workspaces[0]
    }

    /// Calls `work` on each panel in turn, for what is too light to share.
    pub fn each(
        &mut self,
        matrices: &mut ColumnState<T>,
        mut work: impl FnMut(&mut Panel<'_, T>, &mut Workspace<T>),
    ) {
        let (whole, workspaces) = self.whole(matrices);
        whole.split(PANEL_COLUMNS).for_each(|mut panel| work(&mut panel, &mut workspaces[0]));
    }

    /// Calls `work` on every panel, and adds up the sums for these stored `rows`. The tasks and the
    /// order of the sums depend on the number of columns alone.
    pub fn sum(
        &mut self,
        threads: Threads,
        matrices: &mut ColumnState<T>,
        rows: Range<usize>,
        work: impl Fn(&mut Panel<'_, T>, &mut Workspace<T>) + Sync,
    ) {
        let (whole, workspaces) = self.whole(matrices);
        let (columns, per_row) = (whole.columns.len(), 1 + workspaces[0].targets);
        let gram = packed_row(rows.start)..packed_row(rows.end);
        let dots = rows.start * per_row..rows.end * per_row;
        let worth_sharing = gram.len() * ranges(columns).len() >= FEWEST_SHARED_PRODUCTS;
        let threads = if worth_sharing { threads } else { Threads::saved(1) };
        let clear = |workspace: &mut Workspace<T>| {
            workspace.gram[gram.clone()].fill(0.0);
            workspace.dots[dots.clone()].fill(0.0);
        };
        if columns == 0 {
            return clear(&mut workspaces[0]);
        }
        let tasks = whole.split(task_columns(columns)).zip(workspaces.iter_mut());
        threads.for_each(tasks, |_, (mut task, workspace)| {
            clear(workspace);
            task.followed &= threads.count() == 1;
            task.split(PANEL_COLUMNS).for_each(|mut panel| work(&mut panel, workspace));
        });
        let (total, parts) = workspaces.split_first_mut().expect("at least one task");
        for part in parts {
            blas::axpy(total.level, 1.0, &part.gram[gram.clone()], &mut total.gram[gram.clone()]);
            blas::axpy(total.level, 1.0, &part.dots[dots.clone()], &mut total.dots[dots.clone()]);
        }
    }

    fn whole<'a>(
        &'a mut self,
        matrices: &'a mut ColumnState<T>,
    ) -> (Panel<'a, T>, &'a mut [Workspace<T>]) {
        let (slope_rows, columns) = (matrices.slopes.rows, matrices.slopes.columns());
        let whole = Panel {
            columns: 0..columns,
            running: matrices.running.span(),
            totals: matrices.totals.span(),
            slopes: matrices.slopes.span(),
            stack: matrices.stack.span(),
            trial: self.trial.span(),
            trial_offset: &mut self.trial_offset,
            is_warm: slope_rows > self.workspaces[0].targets,
            followed: false,
        };
        (whole, &mut self.workspaces)
    }
}

fn task_columns(columns: usize) -> usize {
    ranges(columns).len().div_ceil(MOST_TASKS).max(FEWEST_PANELS_IN_TASK) * PANEL_COLUMNS
}
