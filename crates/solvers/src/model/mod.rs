//! The model that most users want: any method, with names, growth and a summary.

mod auto;
mod keyed;
mod learn;
mod merge;
mod path;
mod prefix;
#[cfg(feature = "save")]
mod saved;
mod summary;
mod tracker;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use summary::{Summary, TargetSummary};
pub use tracker::{CurvePoint, RunningError};

use self::prefix::Prefix;
use self::tracker::Tracker;
use crate::coefficients::check_start;
use crate::design::columns::Columns;
use crate::error::check_growth;
use crate::method::Engine;
use crate::numeric::threads::Threads;
use crate::{Batch, Coefficients, Error, Method, Naming, Options, Result, Rows, Solver};

/// A linear regression on a stream, by any [`Method`].
///
/// It learns and predicts through [`Solver`], and builds the method's own solver once it has seen
/// the first rows. Plain rows set the width; columns that have names or sparse ids can be added at
/// any time, as if they had been 0 before.
///
/// While sparse rows keep bringing new columns, [`Method::Auto`] holds on to them (up to 16,384),
/// and if they pass 4,096 columns `reduced` learns them from the start. `reduced` also stands in
/// while such a stream has over 512 columns and fewer rows, until [`end_pass`](Self::end_pass).
/// A stream that turns wide later goes on from the coefficients and sums of squares of `full`.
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
    state: State,
    /// Empty until rows are learned or a result is read. It may lack the newest columns.
    solver: OnceLock<Box<dyn Engine>>,
    /// Whether rows can go straight to the solver and the tracker.
    is_direct: bool,
    /// The width that the solver was last asked to set memory aside for.
    reserved: usize,
    /// The indices and values of the row in [`learn_keyed`](Self::learn_keyed).
    entries: (Vec<u32>, Vec<f64>),
}

/// What a file holds besides the options and the solver.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct State {
    targets: Vec<String>,
    columns: Columns,
    /// How many columns there were when rows last came; `None` before any row.
    learned_width: Option<usize>,
    /// Whether the first rows were sparse.
    sparse: bool,
    prefix: Option<Prefix>,
    /// The slopes to start from, until the solver is settled.
    start: Vec<f64>,
    /// How many passes of this fit have ended.
    pass: usize,
    /// After the first pass: how many rows there are.
    distinct_rows: u64,
    /// What to add, with wrapping, to the solver's count of rows to count each row once.
    row_correction: u64,
    tracker: Tracker,
    metadata: BTreeMap<String, String>,
}

impl Regression {
    /// A model of one target, named `y`.
    ///
    /// # Errors
    /// [`Error::InvalidOption`] if an option is out of range or the method cannot honour it.
    pub fn new(options: Options) -> Result<Self> {
        Self::with_targets(options, ["y"])
    }

    /// A model of the named targets.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if there is no target.
    pub fn with_targets(
        options: Options,
        targets: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let state = State {
            targets: targets.into_iter().map(Into::into).collect(),
            columns: Columns::Positions(0),
            learned_width: None,
            sparse: false,
            prefix: None,
            start: Vec::new(),
            pass: 0,
            distinct_rows: 0,
            row_correction: 0,
            tracker: Tracker::default(),
            metadata: BTreeMap::new(),
        };
        auto::check(&options, state.targets.len())?;
        Ok(Self::assemble(options, state, None))
    }

    fn assemble(options: Options, state: State, solver: Option<Box<dyn Engine>>) -> Self {
        let solver = solver.map_or_else(OnceLock::new, OnceLock::from);
        Self { options, state, solver, is_direct: false, reserved: 0, entries: Default::default() }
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
        if let Some(solver) = self.solver.get_mut() {
            solver.use_threads(checked);
        }
        Ok(())
    }

    /// The names of the targets.
    pub fn target_names(&self) -> &[String] {
        &self.state.targets
    }

    /// The solver at work, if it is an `S`, for what only that method can tell. It lacks any
    /// column added since the last row.
    pub fn solver<S: Solver + 'static>(&self) -> Option<&S> {
        self.engine().ok()?.downcast()
    }

    /// How many times the rows must be given. It falls to 1 once `auto` has chosen `full`, which
    /// is exact after one pass.
    pub fn passes(&self) -> usize {
        let method = self.method();
        let default = method.kinds().first().map_or(1, |kind| kind.passes);
        if method == Method::Full { 1 } else { self.options.passes.unwrap_or(default) }
    }

    /// Says that the rows have ended, and returns whether they must all be given again.
    ///
    /// # Errors
    /// If the model has grown past its method's limit.
    pub fn end_pass(&mut self) -> Result<bool> {
        if self.is_fresh() {
            return Ok(false);
        }
        self.settle()?;
        if self.state.pass < self.passes().saturating_sub(1) {
            return self.next_pass().map(|()| true);
        }
        self.state.row_correction = self.rows().wrapping_sub(self.engine()?.rows());
        self.state.pass = 0;
        Ok(false)
    }

    /// Learns rows that are all in memory, in as many passes as the options ask for.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into).
    pub fn fit(&mut self, batch: Batch<'_>) -> Result<()> {
        loop {
            self.learn_into(batch, None)?;
            if !self.end_pass()? {
                return Ok(());
            }
        }
    }

    /// Whether to measure the running error on rows whose predictions are not asked for.
    ///
    /// It is off at first, which costs nothing: then only the predictions handed out are measured.
    /// When on, every row is measured, except that `full` measures runs of rows spread evenly over
    /// each doubling of the stream, so as to learn the rest in blocks.
    pub fn track_error(&mut self, on: bool) {
        self.state.tracker.is_on = on;
    }

    /// The error of one target's predictions from before their rows were learned, in the first
    /// pass; `None` if no row was measured (see [`track_error`](Self::track_error)).
    pub fn running_error(&self, target: usize) -> Option<RunningError> {
        self.learning_curve(target).last().map(|point| point.so_far)
    }

    /// The [running error](Self::running_error) after 1, 2, 4, 8, ... rows, and now.
    pub fn learning_curve(&self, target: usize) -> Vec<CurvePoint> {
        if target >= self.targets() {
            return Vec::new();
        }
        self.state.tracker.curve(target, self.targets(), self.rows())
    }

    /// A note that [`set_metadata`](Self::set_metadata) left.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.state.metadata.get(key).map(String::as_str)
    }

    /// Leaves a note that is saved with the model, such as how its rows were prepared. A merge
    /// keeps this model's notes, and takes those of the other under other keys.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) {
        self.state.metadata.insert(key.into(), value.into());
    }

    fn is_fresh(&self) -> bool {
        self.state.learned_width.is_none()
    }

    /// Calls `read` with `rows` cut to the solver's width. The columns that it lacks have had no
    /// rows, so their slopes are 0.
    fn with_known_columns<T>(
        &self,
        rows: Rows<'_>,
        read: impl FnOnce(&dyn Engine, Rows<'_>) -> Result<T>,
    ) -> Result<T> {
        let solver = self.engine()?;
        let (known, columns) = (solver.columns(), self.width_for(rows));
        if known == columns {
            return read(solver, rows);
        }
        rows.check_columns(columns)?;
        (0..rows.len()).try_for_each(|row| learn::check_features(rows, row, columns))?;
        match rows {
            Rows::F64(matrix) => read(solver, matrix.subcols(0, known).into()),
            Rows::F32(matrix) => read(solver, matrix.subcols(0, known).into()),
            Rows::Sparse(sparse) => {
                let (mut offsets, mut entries) = (vec![0], (Vec::new(), Vec::new()));
                for (indices, values) in (0..rows.len()).map(|row| sparse.row(row)) {
                    let all = indices.iter().copied().zip(values.iter().copied());
                    entries.extend(all.filter(|&(index, _)| (index as usize) < known));
                    offsets.push(entries.0.len());
                }
                read(solver, crate::SparseRows::new(&offsets, &entries.0, &entries.1)?.into())
            }
        }
    }

    /// The model's width, or that of `rows` if it is theirs to set.
    fn width_for(&self, rows: Rows<'_>) -> usize {
        let is_open = self.is_fresh() && self.columns() == 0;
        rows.columns().filter(|_| is_open).unwrap_or(self.columns())
    }
}

impl Solver for Regression {
    /// The method that ran. It is [`Method::Auto`] only before the first row.
    fn method(&self) -> Method {
        match (self.state.learned_width, self.solver.get()) {
            (None, _) => self.options.method,
            (Some(_), Some(solver)) => solver.method(),
            (Some(width), None) => auto::choose(&self.options, width, true),
        }
    }

    #[inline]
    fn columns(&self) -> usize {
        self.state.columns.len()
    }

    #[inline]
    fn targets(&self) -> usize {
        self.state.targets.len()
    }

    /// How many rows of non-zero weight have been learned, not counting later passes.
    fn rows(&self) -> u64 {
        match self.solver.get() {
            _ if self.state.pass > 0 => self.state.distinct_rows,
            Some(solver) => solver.rows().wrapping_add(self.state.row_correction),
            None => self.state.prefix.as_ref().map_or(0, Prefix::rows),
        }
    }

    fn stopped(&self) -> bool {
        !self.is_fresh() && self.solver.get().is_some_and(|solver| solver.stopped())
    }

    #[inline]
    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        match self.solver.get_mut() {
            Some(solver) if self.is_direct => {
                self.state.tracker.learn(solver.as_mut(), batch, predictions)
            }
            _ => self.prepare_and_learn(batch, predictions),
        }
    }

    #[inline]
    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        match self.solver.get() {
            Some(solver) if self.is_direct => solver.predict_into(rows, predictions),
            _ => {
                self.with_known_columns(rows, |solver, rows| solver.predict_into(rows, predictions))
            }
        }
    }

    /// # Panics
    /// If the first rows are still waiting for their solver, and there is no memory for it.
    fn coefficients(&self) -> Coefficients {
        let (intercepts, slopes) = if self.is_fresh() {
            (vec![0.0; self.targets()], self.state.start.clone())
        } else {
            let fit = self.engine().expect("memory for the solver").coefficients();
            (fit.intercepts, fit.slopes)
        };
        Coefficients { intercepts, slopes: padded(slopes, self.targets(), self.columns()) }
    }

    fn reset(&mut self) {
        let state = &mut self.state;
        (state.learned_width, state.prefix, state.start) = (None, None, Vec::new());
        (state.pass, state.distinct_rows, state.row_correction) = (0, 0, 0);
        state.tracker.reset();
        (self.solver, self.is_direct, self.reserved) = (OnceLock::new(), false, 0);
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let mut started = Self::assemble(self.options.clone(), self.state.clone(), None);
        if self.is_fresh() && self.columns() == 0 {
            started.state.columns = Columns::positions(slopes.len() / self.targets())?;
        }
        check_start::<f64>(slopes, started.columns() * self.targets())?;
        started.reset();
        started.state.start = slopes.to_vec();
        started.engine()?;
        *self = started;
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
        let before = std::mem::replace(&mut self.state.columns, Columns::positions(columns)?);
        self.is_direct = false;
        if self.is_fresh() {
            return Ok(());
        }
        self.settle().inspect_err(|_| self.state.columns = before)
    }

    fn next_pass(&mut self) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let rows = self.rows();
        self.settle()?;
        self.solver.get_mut().map_or(Ok(()), |solver| solver.next_pass())?;
        self.state.distinct_rows = rows;
        self.state.pass = self.state.pass.saturating_add(1);
        self.is_direct = false;
        Ok(())
    }

    /// Columns are matched by name or id, and those that only one model has count as 0 in the
    /// other's rows.
    fn merge(&mut self, other: &Self) -> Result<()> {
        *self = self.merged(other)?;
        Ok(())
    }
}

/// Each target's slopes, followed by zeros up to `columns`.
fn padded(slopes: Vec<f64>, targets: usize, columns: usize) -> Vec<f64> {
    let known = slopes.len() / targets;
    if known == columns {
        return slopes;
    }
    let mut wider = vec![0.0; targets * columns];
    for target in 0..targets {
        wider[target * columns..][..known].copy_from_slice(&slopes[target * known..][..known]);
    }
    wider
}
