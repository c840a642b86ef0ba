//! The `sketch` method: a diagonal plus the strongest directions.

mod combine;
mod directions;
mod forecast;
mod learn;
mod matrix;
mod panel;
mod prior;
mod renew;
#[cfg(feature = "save")]
mod snapshot;
mod stage;
mod state;
mod survey;
mod tails;
mod view;
mod window;

use self::state::State;
use crate::approximate::handover::Handover;
use crate::approximate::refined::WideSolver;
use crate::approximate::settings::Settings;
use crate::learner::{Learner, Shape};
use crate::numeric::precision::{ByPrecision, either_precision, in_precision, merge_in_precision};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Coefficients, Level, LinearModel, Method, Options, Precision, Prior, Result, Rows,
    Solver,
};

/// The options of [`SketchedKsgd`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SketchOptions {
    /// The most directions to keep, up to 1,024. Time and memory grow in proportion.
    pub memory: usize,
    /// The prior.
    pub prior: Prior,
    /// Multiplies the prior's precision. Under [`Prior::Identity`] it is the ridge penalty.
    pub gamma: f64,
    /// Whether to fit an intercept.
    pub fit_intercept: bool,
    /// What each row multiplies the weights of the earlier ones by: above 0, at most 1.
    pub forgetting: f64,
    /// How many targets a row has.
    pub targets: usize,
    /// How many threads to use at most; 0 is one for each core. It changes no result.
    pub threads: usize,
    /// The type of the directions, which are nearly all of the state and of the work. The slopes and
    /// sums are always `f64`, so either type takes values of any size.
    pub precision: Precision,
    /// The instruction set.
    pub level: Level,
}

impl Default for SketchOptions {
    fn default() -> Self {
        Self {
            memory: 64,
            prior: Prior::Scaled,
            gamma: 1.0,
            fit_intercept: true,
            forgetting: 1.0,
            targets: 1,
            threads: 1,
            precision: Precision::F64,
            level: Level::detect(),
        }
    }
}

impl From<Settings> for SketchOptions {
    fn from(settings: Settings) -> Self {
        let Settings {
            memory, prior, gamma, fit_intercept, forgetting, targets, precision, ..
        } = settings;
        Self {
            memory,
            prior,
            gamma,
            fit_intercept,
            forgetting,
            targets,
            precision,
            ..Self::default()
        }
    }
}

/// Kalman-based SGD for wide dense rows. Its precision matrix is a diagonal plus the `memory`
/// strongest directions of the rows so far; with `memory` at least the number of columns, it is
/// ridge regression.
///
/// Every row counts as soon as it is learned, and the bits of a result depend neither on how the
/// rows are cut into batches nor on the threads. A row costs O(`memory` · columns) on average, and
/// batches run several times faster than single rows. The row that ends a block, about one in
/// `memory`, costs O(`memory`² · columns + `memory`³). Merging is approximate.
///
/// ```
/// use ksgd::{SketchOptions, SketchedKsgd, Solver};
///
/// let mut model = SketchedKsgd::new(5000, SketchOptions::default())?;
/// let wave = |t: f64| (0..5000).map(|j| (t * f64::from(j) / 1000.0).cos()).collect::<Vec<_>>();
/// for i in 0..200 {
///     let t = f64::from(i * 37 % 100) / 50.0;
///     model.learn(&wave(t), t * t)?;
/// }
/// assert!((model.predict(&wave(1.5))? - 2.25).abs() < 0.05);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SketchedKsgd(ByPrecision<State<f64>, State<f32>>);

impl SketchedKsgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is invalid, or the model would be too large.
    pub fn new(columns: usize, options: SketchOptions) -> Result<Self> {
        Ok(Self(in_precision!(options.precision, State::new(columns, &options)?)))
    }

    /// A copy whose directions have this type, with each column `j` at `position(j)` of `columns`.
    fn rearranged(
        &self,
        precision: Precision,
        columns: usize,
        position: &dyn Fn(usize) -> usize,
    ) -> Result<Self> {
        either_precision!(&self.0, state => {
            Ok(Self(in_precision!(precision, state.remapped(columns, position)?)))
        })
    }

    /// A copy that can merge with `other`, as far as the type of the directions goes.
    pub(crate) fn in_precision_of(&self, other: &Self) -> Result<Self> {
        self.rearranged(other.settings().precision, self.columns(), &|column| column)
    }

    /// What the sparse method needs to go on from it.
    pub(crate) fn handover(&self) -> Result<Handover> {
        either_precision!(&self.0, state => state.handover())
    }
}

impl WideSolver for SketchedKsgd {
    fn settings(&self) -> Settings {
        either_precision!(&self.0, state => state.settings())
    }

    fn is_warm(&self) -> bool {
        either_precision!(&self.0, state => state.matrices.slopes.rows > state.targets() || state.prior.base.pass > 1.0)
    }

    fn prior_precisions(&self) -> Vec<f64> {
        either_precision!(&self.0, state => state.prior_precisions())
    }

    fn adopt(&mut self, model: &LinearModel) -> Result<()> {
        either_precision!(&mut self.0, state => state.adopt(model))
    }

    fn take_over(&mut self, handover: &Handover) {
        either_precision!(&mut self.0, state => state.take_over(handover));
    }
}

impl Solver for SketchedKsgd {
    fn method(&self) -> Method {
        Method::Sketch
    }

    fn columns(&self) -> usize {
        either_precision!(&self.0, state => state.columns())
    }

    fn targets(&self) -> usize {
        either_precision!(&self.0, state => state.targets())
    }

    fn rows(&self) -> u64 {
        either_precision!(&self.0, state => state.centre.totals.rows)
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        either_precision!(&mut self.0, state => state.learn(batch, predictions))
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        either_precision!(&self.0, state => state.predict_into(rows, predictions))
    }

    fn coefficients(&self) -> Coefficients {
        either_precision!(&self.0, state => state.coefficients())
    }

    fn reset(&mut self) {
        either_precision!(&mut self.0, state => state.reset());
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        either_precision!(&mut self.0, state => state.start_from(slopes))
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        either_precision!(&mut self.0, state => state.grow(columns))
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        either_precision!(&self.0, state => state.shape_for(columns).map(drop))
    }

    fn next_pass(&mut self) -> Result<()> {
        either_precision!(&mut self.0, state => {
            state.prior.base.pass += 1.0;
            state.finish_block();
        });
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        merge_in_precision!((&mut self.0, &other.0), (ours, theirs) => ours.merge(theirs))
    }
}

impl Learner for SketchedKsgd {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        let defaults = SketchOptions::default();
        let chosen = SketchOptions {
            memory: options.memory.unwrap_or(defaults.memory),
            prior: options.prior.unwrap_or(defaults.prior),
            gamma: options.gamma.unwrap_or(defaults.gamma),
            fit_intercept: options.fit_intercept,
            forgetting: options.forgetting_factor()?,
            targets,
            threads: options.threads,
            precision: options.precision.unwrap_or(defaults.precision),
            ..defaults
        };
        let mut model = Self::new(columns, chosen)?;
        either_precision!(&mut model.0, state => state.prior.base.set_alpha(options));
        Ok(model)
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        either_precision!(&self.0, state => state.snapshot(out));
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        let (settings, slopes) = Settings::read(state)?;
        Ok(Self(in_precision!(settings.precision, State::restore(settings, &slopes, state)?)))
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        either_precision!(&self.0, state => state.check(batch))
    }

    fn model(&self) -> Result<LinearModel> {
        either_precision!(&self.0, state => state.model())
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        self.rearranged(self.settings().precision, columns, &|column| positions[column] as usize)
    }

    fn set_threads(&mut self, threads: Threads) {
        either_precision!(&mut self.0, state => state.threads = threads);
    }
}
