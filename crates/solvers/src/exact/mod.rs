//! Full k-SGD in square-root form: the batch answer from a stream.

mod basis;
mod block;
mod cholesky;
mod factor;
mod fit;
mod gram;
mod grid;
mod householder;
mod inference;
mod learn;
mod memory;
mod moments;
mod options;
mod packed;
mod problem;
mod products;
mod rank;
mod relay;
mod reshape;
mod ridge;
mod rounded;
mod solution;
mod sparse;
mod stop;
mod tridiagonal;
mod window;

pub use options::FullOptions;
pub(crate) use options::check_size;
pub use ridge::RidgePoint;

use ksgd_kernels::triangle::BLOCK_ROWS;

use self::block::Block;
use self::fit::{Fit, Run};
use self::gram::{Gram, Patience};
use self::grid::Grid;
use self::options::Settings;
use self::relay::Relay;
use self::solution::Cache;
use self::sparse::Sparse;
use self::stop::Stop;
use self::window::Window;
use crate::coefficients::check_start;
use crate::error::check_length;
use crate::learner::{Learner, Shape, postcard_state};
use crate::numeric::centre::Centre;
use crate::numeric::threads::Threads;
use crate::predict::Predictor;
use crate::{
    Batch, Coefficients, Error, Interval, LinearModel, Method, Options, Result, Rows, Solver,
    Statistics,
};

/// Exact least squares or ridge from one pass, with its statistics, in O(p²) memory.
///
/// This is Algorithm 1 of Wang and Patel, kept as a QR factor so that no digits are lost to units,
/// offsets or nearly dependent columns. The result does not depend on how the rows are cut into
/// batches or on the number of threads, down to the last bit.
///
/// Rows whose predictions are asked for cost O(p²) each and allocate nothing. Other rows are
/// gathered into blocks, which is several times faster; the first read or prediction after a block
/// costs up to O(p³).
///
/// ```
/// use ksgd::{FullKsgd, FullOptions, Solver};
///
/// let mut model = FullKsgd::new(1, FullOptions::default())?;
/// for (x, y) in [(1.0, 3.1), (2.0, 4.9), (3.0, 7.0), (4.0, 9.1), (5.0, 10.9)] {
///     model.learn(&[x], y)?;
/// }
/// assert!((model.predict(&[6.0])? - 12.94).abs() < 1e-12);
///
/// let statistics = &model.statistics(0.95)?[0];
/// assert!(statistics.terms[0].std_error.is_some_and(|error| error < 0.04));
/// println!("{}", statistics.table(|_| "x"));
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct FullKsgd {
    settings: Settings,
    /// The rows are those of `fit`, `gram`, `waiting` and `sparse`; the count of `fit` covers the
    /// first two. With a window, they are those of `fit` and the window's later ones.
    fit: Fit,
    gram: Option<Gram>,
    patience: Patience,
    waiting: Block,
    sparse: Sparse,
    window: Option<Window>,
    stop: Option<Stop>,
    #[cfg_attr(feature = "save", serde(skip))]
    run: Run,
    #[cfg_attr(feature = "save", serde(skip))]
    relay: Relay,
    #[cfg_attr(feature = "save", serde(skip))]
    cache: Cache,
}

impl FullKsgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// An option that makes no sense, or more than 16,384 columns.
    pub fn new(columns: usize, options: FullOptions) -> Result<Self> {
        options.check()?;
        let FullOptions { targets, alpha, forgetting, window, level, .. } = options;
        check_size(columns, targets, window)?;
        let (threads, start) = (Threads::new(options.threads)?, Grid::zeros(0, columns));
        let mut model = Self {
            settings: Settings { alpha, forgetting, window, threads, start, level },
            fit: Fit::new(columns, targets, options.fit_intercept),
            gram: None,
            patience: Patience::default(),
            sparse: Sparse::default(),
            waiting: Block::new(columns + targets),
            window: window.map(|size| Window::new(size, columns + targets)),
            stop: options.stop_trace.map(Stop::new),
            run: Run::default(),
            relay: Relay::default(),
            cache: Cache::default(),
        };
        model.run.size_for(&model.fit.factor);
        Ok(model)
    }

    /// Writes, for each target, its intercept and then its slopes. Between single rows this costs
    /// O(p²), and allocates nothing while the columns are far from dependent.
    ///
    /// # Errors
    /// If `out` has another length than `targets · (1 + columns)`.
    pub fn coefficients_into(&self, out: &mut [f64]) -> Result<()> {
        check_length("coefficient slots", self.targets() * (1 + self.columns()), out.len())?;
        self.check_memory_to_read(0)?;
        let solution = self.solution();
        for (target, out) in out.chunks_mut(1 + self.columns()).enumerate() {
            out[0] = solution.centre.intercept(target, solution.slopes_of(target));
            out[1..].copy_from_slice(solution.slopes_of(target));
        }
        Ok(())
    }

    /// [`learn_into`](Solver::learn_into) that also writes to `path` the coefficients after each
    /// row, as [`coefficients_into`](Self::coefficients_into) lays them out.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into).
    pub fn learn_path(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
        path: &mut [f64],
    ) -> Result<()> {
        let (targets, step) = (self.targets(), self.targets() * (1 + self.columns()));
        batch.check_shape(self.columns(), targets, predictions.as_deref())?;
        check_length("coefficient slots", batch.rows.len() * step, path.len())?;
        self.make_room_for(batch, true)?;
        for (row, out) in path.chunks_mut(step).enumerate() {
            let slots = predictions.as_mut().map(|all| &mut all[row * targets..][..targets]);
            self.cache.expire();
            self.learn_by_rows(batch.slice(row..row + 1), slots)
                .map_err(|error| error.after_rows(row))?;
            self.coefficients_into(out)?;
        }
        Ok(())
    }

    /// What a wider method starts from: the means, each target's slopes, and the columns' sums of
    /// squares about the means.
    pub(crate) fn handover(&self) -> (Centre<f64>, Vec<f64>, Vec<f64>) {
        let mut centre = self.solution().centre.clone();
        centre.totals.forgetting = self.settings.forgetting;
        let squares = self.whole_fit().moments.squares()[..self.columns()].to_vec();
        (centre, self.coefficients().slopes, squares)
    }
}

impl Solver for FullKsgd {
    fn method(&self) -> Method {
        Method::Full
    }

    fn columns(&self) -> usize {
        self.fit.factor.columns()
    }

    fn targets(&self) -> usize {
        self.fit.factor.targets()
    }

    fn rows(&self) -> u64 {
        let waiting = self.waiting.len() as u64 + self.sparse.rows();
        self.window.as_ref().map_or(self.fit.rows + waiting, |window| window.ring.count())
    }

    fn stopped(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.reached)
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        if batch.rows.is_empty() {
            return Ok(());
        }
        self.cache.expire();
        self.make_room_for(batch, predictions.is_some() || self.stop.is_some())?;
        if predictions.is_some() {
            return self.learn_by_rows(batch, predictions);
        }
        match self.block_rows() {
            Some(size) => match batch.rows {
                Rows::Sparse(rows) if self.can_queue() => self.queue(batch, rows),
                _ => self.flush_queue().and_then(|()| self.learn_in_blocks(batch, size)),
            },
            None if self.window.is_some() => self.store_in_window(batch),
            None => self.learn_by_rows(batch, None),
        }
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.check_memory_to_read(0)?;
        let (Settings { level, threads, .. }, solution) = (&self.settings, self.solution());
        let (centre, slopes, stride) = (&solution.centre, &solution.slopes[..], solution.stride);
        Predictor { level: *level, threads: *threads, centre, slopes, stride }
            .predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        let solution = self.solution();
        solution.centre.coefficients(&solution.slopes, solution.stride)
    }

    fn reset(&mut self) {
        self.cache.discard();
        self.settings.start = Grid::zeros(0, self.columns());
        self.fit.clear(&self.settings);
        (self.fit.rows, self.gram, self.patience, self.sparse) = Default::default();
        self.waiting.clear();
        self.window = self.settings.window.map(|size| Window::new(size, self.waiting.width()));
        self.reopen_stop();
    }

    /// The slopes are the centre of a penalty, and stand wherever the rows say nothing.
    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        let (columns, targets) = (self.columns(), self.targets());
        check_start::<f64>(slopes, columns * targets)?;
        self.reset();
        self.settings.start = Grid::zeros(targets, columns);
        for (target, slopes) in slopes.chunks(columns.max(1)).enumerate() {
            self.settings.start.row_mut(target)[..columns].copy_from_slice(slopes);
        }
        self.fit.factor.seed(&self.settings);
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        self.add_columns(columns)
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        check_size(columns, self.targets(), self.settings.window)?;
        self.fit.factor.upper.make_room([columns; 2], columns + self.fit.factor.targets())
    }

    fn next_pass(&mut self) -> Result<()> {
        Err(Error::Unsupported { method: "full", what: "a second pass; one is already exact" })
    }

    /// The result is that of one pass over our rows and then theirs.
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.add_model(other)
    }
}

impl Learner for FullKsgd {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        Self::new(columns, FullOptions::from_shared(targets, options)?)
    }

    fn model(&self) -> Result<LinearModel> {
        self.check_memory_to_read(0)?;
        let solution = self.solution();
        LinearModel::through(&solution.centre, &solution.slopes, solution.stride)
    }

    fn solves_on_read(&self) -> bool {
        true
    }

    fn write_coefficients(&self, out: &mut [f64]) -> Result<()> {
        self.coefficients_into(out)
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        self.check_memory_to_read(0)?;
        let is_penalised = self.alphas().iter().any(|&alpha| alpha > 0.0);
        self.statistics_without(if is_penalised { &[] } else { redundant }, level)
    }

    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        self.predict_intervals(rows, level)
    }

    postcard_state!(solver => {
        let (columns, targets) = (solver.columns(), solver.targets());
        let Settings { alpha, forgetting, window, ref start, .. } = solver.settings;
        let width = columns + targets;
        let stop_trace = solver.stop.as_ref().map(|stop| stop.limit);
        let options =
            FullOptions { targets, alpha, forgetting, window, stop_trace, ..Default::default() };
        options.check().and_then(|()| check_size(columns, targets, window)).is_ok()
            && (start.has_shape(0, columns) || start.has_shape(targets, columns))
            && solver.fit.rows < 1 << 62
            && solver.fit.moments.table.has_shape(3, width)
            && solver.fit.factor.has_shape(columns, targets)
            && solver.fit.tracker.iter().all(|tracker| tracker.factor.has_shape(columns, targets))
            && solver.gram.iter().all(|gram| gram.is_consistent(columns, targets))
            && solver.waiting.width() == width
            && solver.waiting.len() < solver.block_rows().unwrap_or(1)
            && (solver.gram.is_none() || solver.block_rows() == Some(BLOCK_ROWS))
            && solver.sparse.is_consistent(columns, targets)
            && (solver.sparse.rows() == 0 || solver.can_queue())
            && match (&solver.window, window) {
                (Some(window), Some(size)) => window.is_consistent(size, &solver.fit),
                (window, size) => window.is_none() && size.is_none(),
            }
    });

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        check_size(columns, self.targets(), self.settings.window)?;
        let mut sources = vec![None; columns];
        positions
            .iter()
            .enumerate()
            .for_each(|(j, &position)| sources[position as usize] = Some(j));
        self.select_columns(&sources)
    }

    fn set_threads(&mut self, threads: Threads) {
        self.settings.threads = threads;
    }
}
