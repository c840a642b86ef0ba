//! Generalised linear models: logistic, Poisson and gamma regression.
//!
//! Rows that can be read again get the maximum-likelihood [fit], and a [stream] gets the implicit
//! Kalman step. Each target has a model of its own, and they share the passes.

mod blocks;
mod fit;
mod learn;
mod moments;
mod notes;
mod order;
mod phase;
mod prior;
mod relabel;
mod ridge;
mod score;
mod scored;
mod settings;
#[cfg(feature = "save")]
mod snapshot;
mod stream;
mod working;

use std::sync::OnceLock;

use ksgd_kernels::blas;

use self::fit::Fitted;
use self::order::Order;
use self::phase::Phase;
pub(crate) use self::relabel::Relabel;
pub use self::score::ClassScore;
use self::settings::Settings;
use self::stream::Stream;
use crate::error::{check_growth, check_length, check_mergeable};
use crate::inference::{Scored, check_level};
use crate::learner::{Learner, Pass, Shape};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Coefficients, Error, Interval, LinearModel, Method, Options, Result, Rows, Solver,
    Statistics,
};

/// The learner of every family but the Gaussian. It predicts the linear predictor, but the
/// predictions that it makes while learning are means.
#[derive(Clone, Debug)]
pub(crate) struct Glm {
    settings: Settings,
    columns: usize,
    sparse: bool,
    rows: u64,
    /// One for each target.
    phases: Vec<Phase>,
    /// `None` before the first row.
    has_offsets: Option<bool>,
    order: Order,
    /// Whether the end of this pass may choose between one pass and a search.
    is_undecided: bool,
    model: OnceLock<LinearModel>,
    /// One target's column of a batch that has several.
    targets: Vec<f64>,
}

/// How many rows of a batch were kept by the call that gave `result`.
fn kept_rows(batch: Batch<'_>, result: &Result<()>) -> usize {
    match result {
        Ok(()) => batch.rows.len(),
        Err(Error::Row { row, .. }) => *row,
        Err(_) => 0,
    }
}

impl Glm {
    fn start(&self, replayable: bool) -> Result<Phase> {
        let settings = &self.settings;
        if replayable && (!settings.is_wide(self.columns) || settings.asks_for_search()) {
            return Ok(Phase::survey(settings, self.columns));
        }
        Stream::new(settings, self.columns, self.sparse).map(Phase::Stream)
    }

    fn is_searching(&self) -> bool {
        self.phases.iter().any(|phase| matches!(phase, Phase::Search(_)))
    }

    /// The method that the options name.
    #[cfg(feature = "save")]
    pub fn chosen_method(&self) -> Method {
        self.settings.method
    }

    /// Whether its rows have had offsets, so that a prediction needs one.
    pub fn has_offsets(&self) -> bool {
        self.has_offsets == Some(true)
    }

    fn cached_model(&self) -> Result<&LinearModel> {
        if let Some(model) = self.model.get() {
            return Ok(model);
        }
        let mut model = self.phases[0].model(&self.settings)?;
        if self.phases.len() > 1 {
            let (origin, mut at_origin, mut slopes) = (model.origin(), Vec::new(), Vec::new());
            for phase in &self.phases {
                let own = phase.model(&self.settings)?;
                let shift: Vec<f64> =
                    origin.iter().zip(own.origin()).map(|(to, from)| to - from).collect();
                at_origin.push(
                    own.at_origin()[0] + blas::dot(self.settings.level, &shift, own.slopes_of(0)),
                );
                slopes.extend_from_slice(own.slopes_of(0));
            }
            model = LinearModel::new(origin, &at_origin, &slopes)?;
        }
        Ok(self.model.get_or_init(|| model))
    }

    /// Calls `read` on each target's exact fit.
    fn read_fits<T>(
        &self,
        what: &'static str,
        read: impl Fn(&Fitted) -> Result<T>,
    ) -> Result<Vec<T>> {
        let of_phase = |phase: &Phase| match phase {
            _ if self.settings.is_wide(self.columns) => Err(self.unsupported(what)),
            Phase::Fitted(fit) => read(fit),
            Phase::Search(search) => read(&search.so_far()),
            _ => Err(self.unsupported(what)),
        };
        self.phases.iter().map(of_phase).collect()
    }
}

impl Solver for Glm {
    fn method(&self) -> Method {
        match (self.settings.method, &self.phases[0]) {
            (Method::Auto, Phase::Stream(stream)) => stream.method(),
            (Method::Auto, _) if self.settings.is_wide(self.columns) => Method::Reduced,
            (Method::Auto, _) => Method::Full,
            (method, _) => method,
        }
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn targets(&self) -> usize {
        self.phases.len()
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        self.learn_rows(batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        check_length("prediction slots", rows.len() * self.targets(), predictions.len())?;
        // Between single rows, writing out the slopes of a wide model would cost far more.
        let direct = self.phases.iter().enumerate().map(|(target, phase)| match phase {
            Phase::Stream(stream) => stream
                .predict_sparse(rows, predictions.iter_mut().skip(target).step_by(self.targets())),
            _ => None,
        });
        match direct.collect::<Option<Result<()>>>() {
            Some(result) => result,
            None => self.cached_model()?.predict_on(self.settings.threads, rows, predictions),
        }
    }

    fn coefficients(&self) -> Coefficients {
        self.cached_model().expect("memory for the slopes").coefficients()
    }

    fn reset(&mut self) {
        let start =
            self.start(self.settings.check_wide_stream().is_err()).expect("the memory that it had");
        self.phases.fill(start);
        (self.rows, self.has_offsets, self.order, self.is_undecided, self.model) =
            Default::default();
    }

    fn start_from(&mut self, _slopes: &[f64]) -> Result<()> {
        Err(Error::option("family", "only least squares can start from given slopes"))
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns, columns)?;
        self.phases.iter_mut().try_for_each(|phase| phase.grow(&self.settings, columns))?;
        (self.columns, self.model) = (columns, OnceLock::new());
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        let shapes = [&*self, other].map(|model| (model.columns, model.targets()));
        check_mergeable(shapes, self.settings.family == other.settings.family)?;
        if self.has_offsets.zip(other.has_offsets).is_some_and(|(ours, theirs)| ours != theirs) {
            return Err(Error::Incompatible("only one of the models has offsets".into()));
        }
        let is_searching = self.is_searching();
        let merged = self.phases.iter().zip(&other.phases).map(|pair| match pair {
            (done @ Phase::Fitted(_), _) if is_searching => Ok(done.clone()),
            (ours, theirs) => ours.merged(&self.settings, theirs),
        });
        (self.phases, self.model) = (merged.collect::<Result<_>>()?, OnceLock::new());
        if !is_searching {
            self.rows += other.rows;
            self.order.merge(other.order.sums);
        }
        self.has_offsets = self.has_offsets.or(other.has_offsets);
        self.is_undecided &= other.is_undecided;
        Ok(())
    }
}

impl Learner for Glm {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        crate::numeric::centre::Totals::new(shape.targets, true, 1.0)?;
        let settings = Settings::new(options)?;
        let mut model = Self {
            settings,
            columns: shape.columns,
            sparse: shape.sparse,
            rows: 0,
            phases: Vec::new(),
            has_offsets: None,
            order: Order::default(),
            is_undecided: shape.replayable && settings.allows_search(),
            model: OnceLock::new(),
            targets: Vec::new(),
        };
        if settings.method == Method::Full {
            crate::full::check_size(shape.columns, shape.targets, None)?;
        }
        model.phases = vec![model.start(model.is_undecided)?; shape.targets];
        Ok(model)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        self.check_shape(batch, None)?;
        let labels = self.check_labels(batch);
        batch
            .slice(0..kept_rows(batch, &labels))
            .check_values::<f64>(self.columns, self.targets())
            .and(labels)
    }

    fn model(&self) -> Result<LinearModel> {
        self.cached_model().cloned()
    }

    fn solves_on_read(&self) -> bool {
        !self.phases.iter().any(|phase| matches!(phase, Phase::Stream(_)))
    }

    fn can_measure_error(&self) -> bool {
        !self.phases.iter().any(|phase| matches!(phase, Phase::Survey(..)))
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let phases =
            self.phases.iter().map(|phase| phase.remapped(&self.settings, columns, positions));
        let phases = phases.collect::<Result<_>>()?;
        Ok(Self { columns, phases, model: OnceLock::new(), targets: Vec::new(), ..*self })
    }

    fn end_pass(&mut self) -> Result<Pass> {
        self.finish_pass()
    }

    fn needs_replay(&self) -> bool {
        let is_unfinished = |phase: &Phase| matches!(phase, Phase::Survey(..) | Phase::Search(_));
        self.phases.iter().any(is_unfinished) || self.is_undecided && self.order.is_ordered()
    }

    fn set_threads(&mut self, threads: Threads) {
        self.settings.threads = threads;
    }

    fn notes(&self) -> Vec<String> {
        self.remarks()
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        check_level(level)?;
        self.read_fits("statistics of a one-pass or wide fit", |fit| {
            fit.table(&self.settings, redundant, level)
        })
    }

    fn scored(&self) -> Option<&dyn Scored> {
        let is_fitted = self.phases.iter().all(|phase| matches!(phase, Phase::Fitted(_)));
        (is_fitted && !self.settings.is_wide(self.columns)).then_some(self)
    }

    /// These are of the linear predictor; see [`Family::interval`].
    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        check_level(level)?;
        let all = self.read_fits("intervals of a one-pass or wide fit", |fit| {
            fit.intervals(&self.settings, rows, level)
        })?;
        Ok((0..rows.len()).flat_map(|row| all.iter().map(move |target| target[row])).collect())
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
