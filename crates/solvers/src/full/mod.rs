//! Full k-SGD: the batch answer from a stream. It puts a penalty, a window and a stop rule on top
//! of an [`Accumulator`].

mod learn;
mod options;
mod reshape;
#[cfg(feature = "save")]
mod snapshot;
mod solution;
mod statistics;
mod validated;

pub use options::FullOptions;
pub(crate) use options::check_size;

use self::solution::Cache;
use self::validated::Validation;
use crate::coefficients::check_start;
use crate::error::check_length;
use crate::exact::{
    Accumulator, Rolling, Run, Settings, Stop, Sums, WarmStart, Window, sources_of,
};
use crate::inference::{LogWeights, Scored};
use crate::learner::{Learner, Pass, Shape};
use crate::numeric::threads::Threads;
use crate::penalty::{Penalty, RunningRidge};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Alpha, Batch, Coefficients, Error, Interval, LinearModel, Method, Options, PenaltyPath, Result,
    Rows, Solver, Statistics,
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
pub struct FullKsgd {
    /// With a window they lack its latest rows, unless those were predicted.
    sums: Accumulator,
    penalty: Penalty,
    /// It lacks the rows that are pending in `sums`.
    ridge: RunningRidge,
    validation: Validation,
    window: Option<(Window, Rolling)>,
    stop: Option<Stop>,
    /// For the likelihood; not kept with a window.
    log_weights: LogWeights,
    run: Run,
    cache: Cache,
}

impl FullKsgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// An option that makes no sense, or more than 16,384 columns.
    pub fn new(columns: usize, options: FullOptions) -> Result<Self> {
        let mut model = Self::without_validation(columns, options)?;
        model.validation.is_on = model.penalty.alpha == Alpha::Auto && model.keeps_all_rows();
        model.start_halves();
        Ok(model)
    }

    fn without_validation(columns: usize, options: FullOptions) -> Result<Self> {
        options.check()?;
        let FullOptions { targets, alpha, forgetting, window, level, .. } = options;
        check_size(columns, targets, window)?;
        let settings = Settings { forgetting, threads: Threads::new(options.threads)?, level };
        let mut model = Self::from_parts(
            Accumulator::new(Sums::new(columns, targets, options.fit_intercept), settings),
            Penalty { alpha, standardize: options.standardize, start: WarmStart::default() },
            window.map(|size| Window::new(size, columns + targets)),
            options.stop_trace.map(Stop::new),
        );
        model.run.size_for(model.sums.flush());
        Ok(model)
    }

    fn from_parts(
        sums: Accumulator,
        penalty: Penalty,
        window: Option<Window>,
        stop: Option<Stop>,
    ) -> Self {
        let window = window.map(|window| (window, Rolling::new(sums.columns() + sums.targets())));
        let (ridge, validation, log_weights, run, cache) = Default::default();
        Self { sums, penalty, ridge, validation, window, stop, log_weights, run, cache }
    }

    fn window_size(&self) -> Option<usize> {
        self.window.as_ref().map(|(window, _)| window.size)
    }

    /// Writes, for each target, its intercept and then its slopes. Between single rows this costs
    /// O(p²), and allocates nothing while the columns are far from dependent.
    ///
    /// # Errors
    /// If `out` has another length than `targets · (1 + columns)`.
    pub fn coefficients_into(&self, out: &mut [f64]) -> Result<()> {
        check_length("coefficient slots", self.targets() * (1 + self.columns()), out.len())?;
        let model = &self.solution().model;
        for (target, out) in out.chunks_mut(1 + self.columns()).enumerate() {
            out[0] = model.intercept(target);
            out[1..].copy_from_slice(model.slopes_of(target));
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
        let mut unwanted = vec![0.0; if predictions.is_some() { 0 } else { targets }];
        for (row, out) in path.chunks_mut(step).enumerate() {
            let slots = predictions.as_mut().map(|all| &mut all[row * targets..][..targets]);
            self.learn_checked(batch.slice(row..row + 1), Some(slots.unwrap_or(&mut unwanted)))
                .map_err(|error| error.after_rows(row))?;
            self.coefficients_into(out)?;
        }
        Ok(())
    }
}

impl Solver for FullKsgd {
    fn method(&self) -> Method {
        Method::Full
    }

    fn columns(&self) -> usize {
        self.sums.columns()
    }

    fn targets(&self) -> usize {
        self.sums.targets()
    }

    fn rows(&self) -> u64 {
        match (&self.window, self.validation.ahead()) {
            (Some((window, _)), _) => window.earlier + window.count(),
            (None, Some(halves)) => halves.rows(),
            (None, None) => self.sums.rows(),
        }
    }

    fn stopped(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.reached)
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        if batch.rows.is_empty() { Ok(()) } else { self.learn_checked(batch, predictions) }
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let Settings { level, threads, .. } = self.sums.settings;
        self.solution().model.predict_at(level, threads, rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.solution().model.coefficients()
    }

    fn reset(&mut self) {
        let width = self.columns() + self.targets();
        self.cache.discard();
        self.sums.clear();
        (self.penalty.start, self.ridge, self.log_weights) = Default::default();
        self.window =
            self.window_size().map(|size| (Window::new(size, width), Rolling::new(width)));
        self.reopen_stop();
        self.validation.halves = None;
        self.start_halves();
    }

    /// The slopes are the centre of a penalty, and stand wherever the rows say nothing.
    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        check_start::<f64>(slopes, self.columns() * self.targets())?;
        self.reset();
        self.penalty.start = WarmStart::new(slopes, self.columns());
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        self.add_columns(columns)
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        check_size(columns, self.targets(), self.window_size())?;
        self.validation.halves.iter_mut().try_for_each(|halves| halves.reserve(columns))?;
        self.sums.reserve(columns)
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
        Ok(self.solution().model.clone())
    }

    fn predict_next(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let Settings { level, threads, .. } = self.sums.settings;
        let model = self.running_model().unwrap_or_else(|| &self.solution().model);
        model.predict_at(level, threads, rows, predictions)
    }

    fn solves_on_read(&self) -> bool {
        true
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        check_size(columns, self.targets(), self.window_size())?;
        self.select_columns(&sources_of(columns, positions))
    }

    fn set_threads(&mut self, threads: Threads) {
        self.sums.settings.threads = threads;
        self.validation.halves.iter_mut().for_each(|halves| halves.set_threads(threads));
    }

    fn end_pass(&mut self) -> Result<Pass> {
        self.finish_halves().map(|()| Pass::Done)
    }

    fn penalty_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<PenaltyPath> {
        self.validated_path(target, alphas)
    }

    fn set_penalty(&mut self, options: &Options) -> Result<()> {
        let options = FullOptions::from_shared(self.targets(), options)?;
        options.check()?;
        (self.penalty.alpha, self.penalty.standardize) = (options.alpha, options.standardize);
        self.validation.is_on = options.alpha == Alpha::Auto && self.keeps_all_rows();
        self.validation.halves.iter_mut().for_each(|halves| halves.forget_choice());
        (self.ridge, self.cache) = Default::default();
        self.reopen_stop();
        Ok(())
    }

    fn write_coefficients(&self, out: &mut [f64]) -> Result<()> {
        self.coefficients_into(out)
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        self.statistics_without(if self.is_penalised() { &[] } else { redundant }, level)
    }

    fn scored(&self) -> Option<&dyn Scored> {
        Some(self)
    }

    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        self.predict_intervals(rows, level)
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        self.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        Self::read(state)
    }
}
