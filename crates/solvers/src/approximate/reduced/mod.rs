//! Reduced-memory k-SGD on dense rows.

mod learn;
mod options;
mod residual;
mod slow_step;
#[cfg(feature = "save")]
mod snapshot;
mod state;
mod sweep;
mod tight_loop;
mod wide_step;

pub use options::{ReducedKernel, ReducedOptions};
pub(crate) use slow_step::factor;
pub(crate) use wide_step::WideStep;

use self::learn::RowLoop;
use self::residual::StepRule;
use self::state::{Scratch, State};
use crate::approximate::handover::Handover;
#[cfg(feature = "save")]
use crate::approximate::settings::Settings;
use crate::approximate::wild_targets::{self, Guarded, WildTargets};
use crate::error::check_growth;
use crate::learner::{Learner, Shape};
use crate::numeric::aligned::Aligned;
use crate::numeric::precision::{ByPrecision, either_precision, in_precision, merge_in_precision};
use crate::numeric::threads::Threads;
use crate::predict::Predictor;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Coefficients, Element, LinearModel, Method, Options, Result, Rows, Solver};

/// Reduced-memory Kalman SGD (Wang and Patel, Algorithm 2), for dense rows.
///
/// It weighs each row against a diagonal that stands for all old rows, plus the last `m` rows in
/// full. A row costs about `m² p / 2` multiplications, and the result is the same to the bit however
/// the rows are cut into batches. It keeps `(m + 4) p` numbers in the paper's form and `(m + 8) p`
/// by default, and `p` more for each further target.
///
/// The worst case for one row: where a scaled prior rises (about 1% of rows, more at the start) it
/// costs about three usual rows. Where large rows of the window depend on each other, the step is
/// redone in double-double arithmetic, which costs up to a few hundred; that needs
/// `x'C x / γ > 1e5` (200 in `f32`), as in the first rows of unscaled data under the identity prior.
///
/// [`merge`](Solver::merge) is approximate: it averages the slopes, each weighted by what its model
/// has seen of the column.
///
/// ```
/// use ksgd::{ReducedKsgd, ReducedOptions, Solver};
///
/// let mut model = ReducedKsgd::new(2, ReducedOptions::default())?;
/// for i in 0..2000 {
///     let (a, b) = (f64::from(i % 7), f64::from(i % 5));
///     model.learn(&[a, b], 1.0 + 2.0 * a - 3.0 * b)?;
/// }
/// assert!((model.predict(&[4.0, 1.0])? - 6.0).abs() < 1e-3);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ReducedKsgd(ByPrecision<Model<f64>, Model<f32>>);

#[derive(Clone, Debug)]
struct Model<T: Element> {
    state: State<T>,
    scratch: Scratch<T>,
    /// Room for one row that does not come as a slice of `T`.
    converted: Aligned<T>,
    wild_targets: WildTargets,
}

impl<T: Element> Model<T> {
    fn around(state: State<T>) -> Result<Self> {
        let mut wild_targets = WildTargets::for_prior(state.options.prior, state.options.targets);
        wild_targets.may_start_again = state.centre.totals.rows == 0 && state.warm_start.is_empty();
        let converted = Aligned::zeros(state.centre.columns)?;
        Ok(Self { scratch: Scratch::new(&state)?, converted, wild_targets, state })
    }

    fn remap(&mut self, columns: usize, position: impl Fn(usize) -> usize) -> Result<()> {
        check_growth(self.state.centre.columns, columns)?;
        let model = Self::around(self.state.remapped(columns, position)?)?;
        *self = Self { wild_targets: std::mem::take(&mut self.wild_targets), ..model };
        Ok(())
    }

    /// Follows a change of the state that no row made.
    fn refresh(&mut self) {
        self.scratch.rule = StepRule::new(&self.state.options, self.state.varied);
        self.wild_targets.may_start_again = false;
    }

    fn reset(&mut self) {
        self.state.reset();
        self.refresh();
        self.wild_targets.reset();
    }
}

impl<T: Element> Guarded for Model<T> {
    #[inline(always)]
    fn wild_targets(&mut self) -> &mut WildTargets {
        &mut self.wild_targets
    }

    #[inline(always)]
    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
        _: f64,
    ) -> Result<()> {
        let rows = RowLoop { state: &mut self.state, scratch: &mut self.scratch };
        rows.learn(&batch, &mut self.converted, predictions)
    }

    fn start_again(&mut self, row: Batch<'_>) -> Result<()> {
        let rows = self.state.centre.totals.rows;
        self.reset();
        self.learn_rows(row, None, 1.0).map(|()| self.state.centre.totals.rows = rows)
    }
}

impl ReducedKsgd {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is invalid, or the memory cannot be had.
    pub fn new(columns: usize, options: ReducedOptions) -> Result<Self> {
        Ok(Self(in_precision!(options.precision, Model::around(State::new(columns, options)?)?)))
    }

    /// What the sparse method needs to go on from it.
    pub(crate) fn handover(&self) -> Result<Handover> {
        either_precision!(&self.0, model => model.state.handover())
    }

    /// The options it was made with.
    pub fn options(&self) -> &ReducedOptions {
        either_precision!(&self.0, model => &model.state.options)
    }
}

impl Solver for ReducedKsgd {
    fn method(&self) -> Method {
        Method::Reduced
    }

    fn columns(&self) -> usize {
        either_precision!(&self.0, model => model.state.centre.columns)
    }

    fn targets(&self) -> usize {
        self.options().targets
    }

    fn rows(&self) -> u64 {
        either_precision!(&self.0, model => model.state.centre.totals.rows)
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        either_precision!(&mut self.0, model => wild_targets::learn(model, batch, predictions))
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (level, threads) = (self.options().level, Threads::saved(self.options().threads));
        either_precision!(&self.0, model => {
            let (centre, slopes) = (&model.state.centre, &model.state.slopes);
            Predictor { level, threads, centre, slopes, stride: model.state.stride() }
                .predict_into(rows, predictions)
        })
    }

    fn coefficients(&self) -> Coefficients {
        either_precision!(&self.0, model => {
            model.state.centre.coefficients(&model.state.slopes, model.state.stride())
        })
    }

    fn reset(&mut self) {
        either_precision!(&mut self.0, model => model.reset());
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        either_precision!(&mut self.0, model => {
            model.state.start_from(slopes)?;
            model.wild_targets.reset();
            model.refresh();
        });
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        if columns == self.columns() {
            return Ok(());
        }
        either_precision!(&mut self.0, model => model.remap(columns, |column| column))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        merge_in_precision!((&mut self.0, &other.0), (ours, theirs) => {
            ours.state.merge(&theirs.state).map(|()| ours.refresh())
        })
    }
}

impl Learner for ReducedKsgd {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        Self::new(columns, ReducedOptions::from_options(targets, options)?)
    }

    fn set_threads(&mut self, threads: Threads) {
        either_precision!(&mut self.0, model => model.state.options.threads = threads.count());
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut Writer<'_>) {
        either_precision!(&self.0, model => model.state.snapshot(out));
        either_precision!(&self.0, model => model.wild_targets.write(out));
    }

    #[cfg(feature = "save")]
    fn restore(state: Reader<'_>) -> Result<Self> {
        let (settings, slopes) = Settings::read(state)?;
        let mut model = Self(in_precision!(
            settings.precision,
            Model::around(State::restore(settings, &slopes, state)?)?
        ));
        either_precision!(&mut model.0, model => model.wild_targets.read(state))?;
        Ok(model)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        match self.0 {
            ByPrecision::F64(_) => batch.check_values::<f64>(self.columns(), self.targets()),
            ByPrecision::F32(_) => batch.check_values::<f32>(self.columns(), self.targets()),
        }
    }

    fn model(&self) -> Result<LinearModel> {
        either_precision!(&self.0, model => {
            LinearModel::through(&model.state.centre, &model.state.slopes, model.state.stride())
        })
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let mut copy = self.clone();
        let position = |column: usize| positions[column] as usize;
        either_precision!(&mut copy.0, model => model.remap(columns, position))?;
        Ok(copy)
    }
}
