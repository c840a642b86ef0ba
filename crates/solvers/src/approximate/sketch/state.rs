//! The parts of the sketch, and how they are made. `T` is the type of the stored rows alone.

use ksgd_kernels::Level;

use super::SketchOptions;
use super::directions::{Directions, Rank};
use super::panel::{ColumnState, Shape, Sweeper};
use super::prior::PriorState;
use super::view::View;
use super::window::Window;
use crate::approximate::prior::BasePrior;
use crate::approximate::settings::{Settings, precision_of};
use crate::approximate::wild_targets::WildTargets;
use crate::coefficients::check_start;
use crate::error::check_positive;
use crate::numeric::aligned::Aligned;
use crate::numeric::centre::{Centre, Increment, Totals};
use crate::numeric::threads::Threads;
use crate::{Element, Error, Result};

const MOST_MEMORY: usize = 1024;
/// The stored rows may take this many bytes.
const MOST_BYTES: usize = 1 << 35;
/// Shorter blocks would spend their time on what ends them.
const SHORTEST_BLOCK: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct State<T: Element> {
    pub memory: usize,
    pub threads: Threads,
    pub prior: PriorState,
    pub centre: Centre<f64>,
    pub matrices: ColumnState<T>,
    pub window: Window,
    pub rank: Rank,
    /// How many more rows the unfinished block takes. Between calls it is never 0.
    pub room: usize,
    /// What forgetting has multiplied the weights by since the block began.
    pub block_forgetting: f64,
    /// How many columns had varied when the block began.
    pub varied: usize,
    pub wild_targets: WildTargets,
    pub scratch: Scratch<T>,
}

#[derive(Clone, Debug)]
pub(super) struct Scratch<T: Element> {
    pub level: Level,
    pub sweeper: Sweeper<T>,
    pub directions: Directions<T>,
    pub increments: Vec<Increment>,
    /// The share of their deviations that the rows being learned add to the peaks.
    pub influence: f64,
    pub shares: Vec<f64>,
    pub residuals: Vec<f64>,
    /// Two whole rows.
    pub rows: Aligned<f64>,
    pub view: View,
}

impl<T: Element> Scratch<T> {
    pub fn new(level: Level, shape: Shape, memory: usize) -> Result<Self> {
        Ok(Self {
            level,
            sweeper: Sweeper::new(level, shape)?,
            directions: Directions::new(shape.capacity, memory.min(shape.columns))?,
            increments: vec![Increment { scale: 1.0, gain: 0.0, weight: 1.0 }; shape.capacity],
            influence: 1.0,
            shares: vec![0.0; shape.targets * shape.capacity],
            residuals: vec![0.0; shape.targets],
            rows: Aligned::zeros(2 * shape.columns)?,
            view: View::new(shape)?,
        })
    }
}

/// The shape of a model, if it is within the limit.
pub(super) fn checked_shape<T>(columns: usize, memory: usize, totals: &Totals) -> Result<Shape> {
    // A merge stacks the directions of two models and one more row.
    let (capacity, targets) = (memory + memory.max(SHORTEST_BLOCK) + 1, totals.targets());
    let bytes = columns.saturating_mul(capacity * size_of::<T>() + 2 * targets * size_of::<f64>());
    if bytes <= MOST_BYTES {
        return Ok(Shape { columns, targets, capacity, forgets: totals.forgetting < 1.0 });
    }
    Err(Error::TooLarge(format!(
        "method sketch would need {:.0} GB for {columns} columns, and its limit is {:.0} GB; \
         lower memory, or use method reduced",
        bytes as f64 / 1e9,
        MOST_BYTES as f64 / 1e9
    )))
}

impl<T: Element> State<T> {
    pub fn new(columns: usize, options: &SketchOptions) -> Result<Self> {
        let SketchOptions { memory, targets, level, .. } = *options;
        check_positive("gamma", options.gamma)?;
        if memory > MOST_MEMORY {
            return Err(Error::option("memory", format!("must be at most {MOST_MEMORY}")));
        }
        let totals = Totals::new(targets, options.fit_intercept, options.forgetting)?;
        let shape = checked_shape::<T>(columns, memory, &totals)?;
        let prior = PriorState::new(BasePrior::new(options.prior, options.gamma));
        Ok(Self {
            memory,
            threads: Threads::new(options.threads)?,
            prior,
            centre: Centre::new(columns, totals)?,
            matrices: ColumnState::new(shape, &prior)?,
            window: Window::new::<T>(level, shape.capacity, targets)?,
            rank: Rank::default(),
            room: 1,
            block_forgetting: 1.0,
            varied: 0,
            wild_targets: WildTargets::for_prior(options.prior, targets),
            scratch: Scratch::new(level, shape, memory)?,
        })
    }

    pub fn columns(&self) -> usize {
        self.centre.columns
    }

    pub fn targets(&self) -> usize {
        self.centre.totals.targets()
    }

    pub fn settings(&self) -> Settings {
        let Totals { fit_intercept, forgetting, .. } = self.centre.totals;
        Settings {
            columns: self.columns(),
            targets: self.targets(),
            memory: self.memory,
            prior: self.prior.base.kind,
            gamma: self.prior.base.gamma,
            alpha: self.prior.base.alpha,
            eta: 1.0,
            fit_intercept,
            forgetting,
            precision: precision_of::<T>(),
        }
    }

    /// The most directions that are kept.
    pub fn directions(&self) -> usize {
        self.memory.min(self.columns())
    }

    /// The rows in a whole block: fewer where few directions are worth keeping. Columns of zeros do not
    /// count, so that a late column acts like one.
    pub fn block(&self) -> usize {
        let wanted = if self.rank.is_high { 2 * self.rank.kept } else { self.varied };
        self.memory.min(wanted).max(SHORTEST_BLOCK)
    }

    /// The shape that this model would have with so many columns.
    pub fn shape_for(&self, columns: usize) -> Result<Shape> {
        checked_shape::<T>(columns, self.memory, &self.centre.totals)
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        let (shape, centre) = (self.shape_for(columns)?, self.centre.widened(columns)?);
        let scratch = Scratch::new(self.scratch.level, shape, self.memory)?;
        self.matrices.grow(shape, &self.prior)?;
        (self.centre, self.scratch) = (centre, scratch);
        Ok(())
    }

    pub fn reset(&mut self) {
        self.prior = PriorState::new(self.prior.base.fresh());
        self.centre.reset();
        self.matrices.reset(self.targets(), &self.prior);
        self.window.clear();
        self.wild_targets.reset();
        self.scratch.view.expire();
        (self.rank, self.room, self.block_forgetting) = (Rank::default(), 1, 1.0);
    }

    pub fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let targets = self.targets();
        check_start::<f64>(slopes, targets * self.columns())?;
        self.matrices.slopes.deepen(2 * targets);
        self.reset();
        self.wild_targets.may_start_again = false;
        self.matrices.slopes.rows = 2 * targets;
        self.set_slopes(0, slopes);
        self.set_slopes(targets, slopes);
        Ok(())
    }

    /// Writes `slopes` to the rows of their matrix from `first` on.
    pub fn set_slopes(&mut self, first: usize, slopes: &[f64]) {
        for (target, given) in slopes.chunks_exact(self.columns().max(1)).enumerate() {
            self.matrices.slopes.set_row(first + target, |column| given[column]);
        }
    }
}
