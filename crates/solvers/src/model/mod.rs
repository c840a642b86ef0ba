//! The model that most users want: any method, with names, growth and a summary.

mod auto;
#[cfg(feature = "save")]
mod cache;
mod classes;
mod cost;
mod details;
mod frame_predictions;
mod frames;
mod grouped;
mod keyed;
mod learn;
mod learners;
mod link;
mod merge;
mod passes;
mod path;
mod penalty;
mod records;
mod robust;
mod rolling;
#[cfg(feature = "save")]
mod saved;
mod summary;
mod tracker;
mod undecided;

use std::collections::BTreeMap;

pub use details::Details;
pub use grouped::FitTable;
pub use records::Value;
pub use rolling::Rolling;
pub use summary::{Summary, TargetSummary, csv_field};
pub use tracker::{CurvePoint, RunningError};

use self::learners::AnyLearner;
use self::passes::Progress;
use self::tracker::Tracker;
use crate::approximate::refined::Refined;
use crate::coefficients::check_start;
use crate::design::Design;
use crate::design::columns::Columns;
use crate::error::check_growth;
use crate::learner::Shape;
use crate::numeric::threads::Threads;
use crate::{
    Batch, Coefficients, Error, Family, LinearModel, Method, Naming, Options, Result, Rows, Solver,
};

/// A linear regression on a stream, by any [`Method`].
///
/// It learns and predicts through [`Solver`], and builds the method's own solver once it has seen
/// the first rows. Plain rows set the width; columns that have names or sparse ids can be added at
/// any time, as if they had been 0 before.
///
/// While sparse rows keep bringing new columns, [`Method::Auto`] gives them to `reduced` as well as
/// to `full`, so that a stream which passes 4,096 columns loses nothing. `reduced` answers while
/// such a stream has over 512 columns and fewer rows, until [`end_pass`](Self::end_pass).
///
/// ```
/// use ksgd::{Options, Regression, Solver};
///
/// let mut model = Regression::new(Options::default())?;
/// for x in [1.0, 2.0, 3.0, 4.0, 5.0] {
///     model.learn(&[x], 1.0 + 2.0 * x)?;
/// }
/// assert!((model.predict(&[10.0])? - 21.0).abs() < 1e-9);
/// println!("{}", model.summary()?);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Regression {
    options: Options,
    design: Design,
    /// `None` before the first row. It lacks the columns added since the last one.
    learner: Option<AnyLearner>,
    /// The slopes to start from, until there is a learner.
    start: Vec<f64>,
    /// The fit that a file held, which saves solving for it until there are more rows.
    loaded: Option<LinearModel>,
    progress: Progress,
    #[cfg(feature = "save")]
    cache: cache::Cache,
    tracker: Tracker,
    metadata: BTreeMap<String, String>,
    /// Whether rows can go straight to the learner and the tracker.
    is_direct: bool,
    /// The width that the learner was last asked to set memory aside for.
    reserved: usize,
    /// The indices and values of the row in [`learn_keyed`](Self::learn_keyed).
    entries: (Vec<u32>, Vec<f64>),
}

impl Regression {
    /// A model of one target, named `y`.
    ///
    /// # Errors
    /// [`Error::InvalidOption`] if an option is out of range or the method cannot honour it.
    pub fn new(options: Options) -> Result<Self> {
        Self::with_targets(options, ["y"])
    }

    /// A model of the named targets, unless the formula has its own.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if there is no target.
    pub fn with_targets(
        mut options: Options,
        targets: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let mut design = Design::new(targets.into_iter().map(Into::into).collect(), &mut options)?;
        design.fix_classes(&mut options)?;
        let model = Self::blank(options, design);
        model.check_options().map(|()| model)
    }

    fn blank(options: Options, design: Design) -> Self {
        Self {
            options,
            design,
            learner: None,
            start: Vec::new(),
            loaded: None,
            progress: Progress::default(),
            #[cfg(feature = "save")]
            cache: cache::Cache::default(),
            tracker: Tracker::default(),
            metadata: BTreeMap::new(),
            is_direct: false,
            reserved: 0,
            entries: Default::default(),
        }
    }

    /// Checks the options, before the width is known, by building a learner of one column.
    fn check_options(&self) -> Result<()> {
        if self.options.passes == Some(0) {
            return Err(Error::option("passes", "must be at least 1"));
        }
        Threads::new(self.options.threads)?;
        learners::choose(Shape::dense(1, self.targets()), &self.options).map(drop)
    }

    /// The options that it was built with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Changes the `threads` option, as for a model loaded on another machine. No result changes.
    ///
    /// # Errors
    /// [`Error::InvalidOption`] if the count is refused.
    pub fn set_threads(&mut self, threads: usize) -> Result<()> {
        let checked = Threads::new(threads)?;
        self.options.threads = threads;
        self.learner.iter_mut().for_each(|learner| learner.set_threads(checked));
        Ok(())
    }

    /// The names of the targets.
    pub fn target_names(&self) -> &[String] {
        self.design.outputs()
    }

    /// The solver at work, if it is an `S`, for what only that method can tell. There is none
    /// before the first row, and it lacks any column added since the last one.
    pub fn solver<S: Solver + 'static>(&self) -> Option<&S> {
        let learner: &dyn std::any::Any = self.learner.as_ref()?.active();
        learner.downcast_ref().or_else(|| Some(&learner.downcast_ref::<Refined<S>>()?.solver))
    }

    /// The current fit, as a value that only predicts.
    ///
    /// # Errors
    /// If there is no memory to solve for it.
    pub fn linear_model(&self) -> Result<LinearModel> {
        match (&self.loaded, &self.learner) {
            (Some(loaded), _) => loaded.clone().widened(self.columns()),
            (None, Some(learner)) => learner.model()?.widened(self.columns()),
            (None, None) => self.coefficients().try_into(),
        }
    }

    /// Whether to measure the running error on rows whose predictions are not asked for.
    ///
    /// It is off at first, which costs nothing: then only the predictions handed out are measured.
    /// When on, every row is measured, except that `full` measures runs of rows spread evenly over
    /// each doubling of the stream, as many as cost a few percent of its time. No result changes.
    pub fn track_error(&mut self, on: bool) {
        self.tracker.is_on = on;
    }

    /// The error of one target's predictions from before their rows were learned, in the first
    /// pass; `None` if no row was measured (see [`track_error`](Self::track_error)).
    pub fn running_error(&self, target: usize) -> Option<RunningError> {
        self.learning_curve(target).last().map(|point| point.so_far)
    }

    /// The [running error](Self::running_error) on the rows since the model was loaded, which shows
    /// a drift that its whole history would hide.
    pub fn running_error_since_load(&self, target: usize) -> Option<RunningError> {
        self.tracker.since_load(target, self.targets()).filter(|_| target < self.targets())
    }

    /// The [running error](Self::running_error) after 1, 2, 4, 8, ... rows, and now.
    pub fn learning_curve(&self, target: usize) -> Vec<CurvePoint> {
        if target >= self.targets() {
            return Vec::new();
        }
        self.tracker.curve(target, self.targets(), self.rows())
    }

    /// A note that [`set_metadata`](Self::set_metadata) left.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// Leaves a note that is saved with the model, such as how its rows were prepared. A merge
    /// keeps this model's notes, and takes those of the other under other keys.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.metadata.insert(key.into(), value.into());
    }

    /// How many columns there were when rows last came.
    fn learned_columns(&self) -> usize {
        self.learner.as_ref().map_or(0, |learner| learner.columns())
    }

    fn shape(&self) -> Shape {
        Shape {
            columns: self.columns(),
            targets: self.targets(),
            sparse: self.progress.sparse,
            may_grow: self.naming() != Naming::Positions || self.columns() == 0,
            replayable: self.progress.is_fit,
        }
    }

    /// The model's width, or that of `rows` if it is theirs to set.
    fn width_for(&self, rows: Rows<'_>) -> usize {
        let is_open = self.learner.is_none() && self.columns() == 0;
        rows.columns().filter(|_| is_open).unwrap_or(self.columns())
    }

    #[inline(never)]
    fn predict_indirectly(&self, rows: Rows<'_>, out: &mut [f64]) -> Result<()> {
        let (columns, threads) = (self.width_for(rows), Threads::saved(self.options.threads));
        match (&self.loaded, &self.learner) {
            (Some(model), _) => rows.with_first_columns([model.columns(), columns], |rows| {
                model.predict_on(threads, rows, out)
            }),
            (None, Some(learner)) => rows
                .with_first_columns([learner.columns(), columns], |rows| {
                    learner.predict_into(rows, out)
                }),
            (None, None) => {
                let start = LinearModel::try_from(self.starting_coefficients())?;
                rows.with_first_columns([start.columns(), columns], |rows| {
                    start.predict_into(rows, out)
                })
            }
        }
    }

    fn starting_coefficients(&self) -> Coefficients {
        Coefficients { intercepts: vec![0.0; self.targets()], slopes: self.start.clone() }
    }
}

impl Solver for Regression {
    /// The method that ran. It is [`Method::Auto`] only before the first row.
    fn method(&self) -> Method {
        self.learner.as_ref().map_or(self.options.method, |learner| learner.method())
    }

    #[inline]
    fn columns(&self) -> usize {
        self.design.columns.len()
    }

    #[inline]
    fn targets(&self) -> usize {
        self.design.outputs().len()
    }

    /// How many rows of non-zero weight have been learned, not counting later passes.
    fn rows(&self) -> u64 {
        self.learner.as_ref().map_or(0, |learner| self.progress.rows(learner.rows()))
    }

    fn stopped(&self) -> bool {
        self.learner.as_ref().is_some_and(|learner| learner.stopped())
    }

    #[inline]
    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        #[cfg(feature = "save")]
        if self.cache.is_on() {
            return self.learn_and_keep(batch, predictions);
        }
        match &mut self.learner {
            Some(learner) if self.is_direct => self.tracker.learn(learner, batch, predictions),
            _ => self.prepare_and_learn(batch, predictions),
        }
    }

    #[inline]
    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        match self.options.family {
            Family::Gaussian => self.predict_linear_into(rows, predictions),
            _ => self.predict_means_into(rows, None, predictions),
        }
    }

    fn coefficients(&self) -> Coefficients {
        let fit = match (&self.loaded, &self.learner) {
            (Some(loaded), _) => loaded.coefficients(),
            (None, Some(learner)) => learner.coefficients(),
            (None, None) => self.starting_coefficients(),
        };
        fit.widened(self.columns())
    }

    fn reset(&mut self) {
        (self.learner, self.start, self.loaded, self.progress) = Default::default();
        (self.is_direct, self.reserved) = (false, 0);
        self.tracker.reset();
        #[cfg(feature = "save")]
        drop(std::mem::take(&mut self.cache));
        self.design.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let is_open = self.learner.is_none() && self.columns() == 0;
        let columns = if is_open { slopes.len() / self.targets() } else { self.columns() };
        check_start::<f64>(slopes, columns * self.targets())?;
        let shape = Shape { columns, sparse: true, may_grow: false, ..self.shape() };
        learners::choose(shape, &self.options)?.start_from(slopes)?;
        if is_open {
            self.design.columns = Columns::positions(columns)?;
        }
        self.reset();
        self.start = slopes.to_vec();
        Ok(())
    }

    /// Widens a model whose columns have no names or ids. Sparse rows need this first, since they
    /// have no width of their own.
    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns(), columns)?;
        if columns == self.columns() {
            return Ok(());
        }
        if self.naming() != Naming::Positions {
            return Err(Error::Columns("a new column of this model needs a name or id".into()));
        }
        let before = std::mem::replace(&mut self.design.columns, Columns::positions(columns)?);
        self.prepare().inspect_err(|_| self.design.columns = before)
    }

    fn next_pass(&mut self) -> Result<()> {
        self.repeat_rows()
    }

    /// Columns are matched by name or id, and those that only one model has count as 0 in the
    /// other's rows.
    fn merge(&mut self, other: &Self) -> Result<()> {
        *self = self.merged(other)?;
        Ok(())
    }
}
