//! The sketch in one precision: its parts, and how it is read.

use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use ksgd_kernels::Level;

use super::SketchOptions;
use super::belief::Belief;
use super::panel::{Panel, Shape, Workspace, ranges};
use super::window::{Rotation, Window, triangle};
use crate::aligned::Aligned;
use crate::centre::{Centre, Increment, Totals};
use crate::coefficients::check_start;
use crate::error::check_positive;
use crate::predict::Predictor;
use crate::threads::Threads;
use crate::{Coefficients, Element, Error, Result, Rows};

const MOST_MEMORY: usize = 1024;
/// The stored rows may take this many bytes.
const MOST_BYTES: usize = 1 << 35;
/// Shorter blocks would spend their time on the small eigenproblem.
const SHORTEST_BLOCK: usize = 16;
/// The panels are shared among at most this many tasks, each with partial sums of its own.
const MOST_TASKS: usize = 32;
const FEWEST_PANELS_IN_TASK: usize = 2;
/// Fewer products of two rows' parts than this take less time than waking a thread.
const FEWEST_SHARED_PRODUCTS: usize = 1024;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct State<T: Element> {
    pub memory: usize,
    pub threads: Threads,
    pub belief: Belief,
    pub centre: Centre<T>,
    pub panels: Vec<Panel<T>>,
    pub window: Window,
    /// How many more rows the unfinished block takes.
    pub room: usize,
    /// What forgetting has multiplied the weights by since the block began.
    pub decay: f64,
    #[cfg_attr(feature = "save", serde(skip, default = "Default::default"))]
    pub scratch: Scratch<T>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch<T: Element> {
    pub level: Level,
    /// The first one ends up with the sums of all.
    pub workspaces: Vec<Workspace<T>>,
    pub rotation: Rotation<T>,
    pub increments: Vec<Increment>,
    pub shares: Vec<f64>,
    pub residuals: Vec<f64>,
    /// Two whole rows.
    pub rows: Aligned<T>,
    pub view: View<T>,
}

/// The current slopes, worked out when they are first read. Learning never uses them.
#[derive(Debug, Default)]
pub(super) struct View<T: Element>(RwLock<Slopes<T>>);

#[derive(Clone, Debug, Default)]
struct Slopes<T: Element> {
    fresh: bool,
    values: Aligned<T>,
    shares: Vec<f64>,
}

impl<T: Element> View<T> {
    pub fn expire(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).fresh = false;
    }
}

impl<T: Element> Clone for View<T> {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.0.read().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

impl<T: Element> State<T> {
    pub fn new(columns: usize, options: &SketchOptions) -> Result<Self> {
        let targets = options.targets;
        check_positive("gamma", options.gamma)?;
        if options.memory > MOST_MEMORY {
            return Err(Error::option("memory", format!("must be at most {MOST_MEMORY}")));
        }
        let totals = Totals::new(targets, options.fit_intercept, options.forgetting)?;
        let mut state = Self {
            memory: options.memory,
            threads: Threads::new(options.threads)?,
            belief: Belief::new(options.prior, options.gamma),
            centre: Centre::new(0, totals)?,
            panels: Vec::new(),
            window: Window::new(targets),
            room: 1,
            decay: 1.0,
            scratch: Scratch { level: options.level, ..Scratch::default() },
        };
        state.grow(columns)?;
        Ok(state)
    }

    pub fn columns(&self) -> usize {
        self.centre.columns
    }

    pub fn targets(&self) -> usize {
        self.centre.totals.targets()
    }

    /// The most directions that are kept.
    pub fn directions(&self) -> usize {
        self.memory.min(self.columns())
    }

    /// The rows in a whole block.
    pub fn block(&self) -> usize {
        self.directions().max(SHORTEST_BLOCK)
    }

    pub fn shape(&self) -> Shape {
        Shape {
            targets: self.targets(),
            // A merge stacks the directions of two models and one more row.
            capacity: self.memory + self.memory.max(SHORTEST_BLOCK) + 1,
            stored: self.window.len(),
            anchored: self.panels.first().is_some_and(|panel| !panel.anchor.is_empty()),
        }
    }

    pub fn check_size(&self, columns: usize) -> Result<()> {
        let rows = self.shape().capacity + 2 * self.targets();
        let bytes = columns.saturating_mul(rows * size_of::<T>());
        if bytes <= MOST_BYTES {
            return Ok(());
        }
        Err(Error::TooLarge(format!(
            "method sketch would need {:.0} GB for {columns} columns, and its limit is {:.0} GB; \
             lower memory, or use method reduced",
            bytes as f64 / 1e9,
            MOST_BYTES as f64 / 1e9
        )))
    }

    /// Scratch for a model of this many columns.
    pub fn new_scratch(&self, columns: usize) -> Result<Scratch<T>> {
        let (Shape { targets, capacity, .. }, level) = (self.shape(), self.scratch.level);
        let panels = ranges::<T>(columns).len();
        let tasks = panels.div_ceil(panels_in_task(panels)).max(1);
        let shares = vec![0.0; targets * capacity];
        let values = Aligned::zeros(targets * columns)?;
        Ok(Scratch {
            level,
            workspaces: vec![Workspace::new(level, columns, targets, capacity)?; tasks],
            rotation: Rotation::new(capacity),
            increments: vec![self.centre.totals.increment(1.0); capacity],
            residuals: vec![0.0; targets],
            rows: Aligned::zeros(2 * columns)?,
            view: View(RwLock::new(Slopes { fresh: false, values, shares: shares.clone() })),
            shares,
        })
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        self.check_size(columns)?;
        let (centre, shape) = (self.centre.widened(columns)?, self.shape());
        let same = |(panel, range): &(&Panel<T>, Range<usize>)| panel.range() == *range;
        let unchanged = self.panels.iter().zip(ranges::<T>(columns)).take_while(same).count();
        let added = ranges::<T>(columns).skip(unchanged);
        let mut added = added
            .map(|range| Panel::new(range, shape, &self.belief))
            .collect::<Result<Vec<_>>>()?;
        self.scratch = self.new_scratch(columns)?;
        if let Some(last) = self.panels.drain(unchanged..).next() {
            added[0].copy_columns(0, &last, 0, last.columns.len());
        }
        self.panels.append(&mut added);
        self.window.reserve(shape.capacity);
        self.centre = centre;
        Ok(())
    }

    pub fn reset(&mut self) {
        self.belief = Belief::new(self.belief.prior, self.belief.gamma);
        self.centre.reset();
        self.panels.iter_mut().for_each(|panel| panel.reset(&self.belief));
        self.window.clear();
        self.scratch.view.expire();
        (self.room, self.decay) = (1, 1.0);
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        check_start::<T>(slopes, self.targets() * self.columns())?;
        self.reset();
        self.set_slopes(slopes);
        self.panels.iter_mut().for_each(|panel| panel.anchor = panel.slopes.clone());
        Ok(())
    }

    pub fn set_slopes(&mut self, slopes: &[f64]) {
        for panel in &mut self.panels {
            let range = panel.range();
            let ours = panel.slopes.chunks_exact_mut(panel.stack.width);
            for (ours, given) in ours.zip(slopes.chunks_exact(self.centre.columns)) {
                let pairs = ours.iter_mut().zip(&given[range.clone()]);
                pairs.for_each(|(ours, &given)| *ours = T::from_f64(given));
            }
        }
    }

    /// Calls `read` with the current slopes, target after target.
    fn with_slopes<R>(&self, read: impl FnOnce(&[T]) -> R) -> R {
        let lock = &self.scratch.view.0;
        if !lock.read().unwrap_or_else(PoisonError::into_inner).fresh {
            let slopes = &mut *lock.write().unwrap_or_else(PoisonError::into_inner);
            self.window.shares(self.scratch.level, &mut slopes.shares);
            for panel in &self.panels {
                for (target, out) in slopes.values.chunks_exact_mut(self.columns()).enumerate() {
                    let shares = &slopes.shares[target * self.window.len()..];
                    let out = &mut out[panel.range()];
                    panel.current_slopes(self.scratch.level, target, shares, out);
                }
            }
            slopes.fresh = true;
        }
        read(&lock.read().unwrap_or_else(PoisonError::into_inner).values)
    }

    pub fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (level, threads, stride) = (self.scratch.level, self.threads, self.columns());
        self.with_slopes(|slopes| {
            Predictor { level, threads, centre: &self.centre, slopes, stride }
                .predict_into(rows, predictions)
        })
    }

    /// Predicts one dense row with no allocation.
    pub fn predict_row(&self, x: &[T], predictions: &mut [f64]) {
        self.with_slopes(|slopes| {
            for (target, out) in predictions.iter_mut().enumerate() {
                let slopes = &slopes[target * x.len()..];
                *out = self.centre.predict(self.scratch.level, x, target, slopes);
            }
        });
    }

    pub fn coefficients(&self) -> Coefficients {
        self.with_slopes(|slopes| self.centre.coefficients(slopes, self.columns()))
    }

    pub fn restore(&mut self) -> Option<()> {
        (self.memory <= MOST_MEMORY && self.centre.is_consistent()).then_some(())?;
        let (shape, columns) = (self.shape(), self.columns());
        let fits = self.window.is_consistent(shape.targets)
            && (1..shape.capacity).contains(&self.room)
            && shape.stored + self.room < shape.capacity
            && self.panels.len() == ranges::<T>(columns).len()
            && self.check_size(columns).is_ok();
        fits.then_some(())?;
        for (panel, range) in self.panels.iter_mut().zip(ranges::<T>(columns)) {
            panel.restore(range, shape)?;
        }
        self.window.reserve(shape.capacity);
        self.scratch = self.new_scratch(columns).ok()?;
        Some(())
    }
}

fn panels_in_task(panels: usize) -> usize {
    panels.div_ceil(MOST_TASKS).max(FEWEST_PANELS_IN_TASK)
}

/// Calls `work` on every panel, and leaves the sums for the stored `rows` in the first workspace.
/// The tasks and the order of the sums depend on the number of columns alone.
pub(super) fn sum_over_panels<T: Element>(
    threads: Threads,
    panels: &mut [Panel<T>],
    workspaces: &mut [Workspace<T>],
    (rows, targets): (Range<usize>, usize),
    work: impl Fn(&mut Panel<T>, &mut Workspace<T>) + Sync,
) {
    let gram = triangle(rows.start)..triangle(rows.end);
    let dots = rows.start * (1 + targets)..rows.end * (1 + targets);
    let worth_sharing = gram.len() * panels.len() >= FEWEST_SHARED_PRODUCTS;
    let threads = if worth_sharing { threads } else { Threads::saved(1) };
    let groups = panels.chunks_mut(panels_in_task(panels.len()));
    let clear = |workspace: &mut Workspace<T>| {
        workspace.gram[gram.clone()].fill(0.0);
        workspace.dots[dots.clone()].fill(0.0);
    };
    if groups.len() == 0 {
        return workspaces.iter_mut().for_each(clear);
    }
    threads.for_each(groups.zip(workspaces.iter_mut()), |_, (group, workspace)| {
        clear(workspace);
        group.iter_mut().for_each(|panel| work(panel, workspace));
    });
    let Some((total, parts)) = workspaces.split_first_mut() else { return };
    let add = |total: &mut [f64], part| ksgd_kernels::blas::axpy(Level::detect(), 1.0, part, total);
    for part in parts.iter() {
        add(&mut total.gram[gram.clone()], &part.gram[gram.clone()]);
        add(&mut total.dots[dots.clone()], &part.dots[dots.clone()]);
    }
}
