//! Reduced-memory k-SGD on dense rows.

mod learn;
mod miss;
mod options;
mod slow_step;
mod state;
mod sweep;
mod tight_loop;
mod wide_step;

pub use options::{ReducedKernel, ReducedOptions};
pub(crate) use slow_step::factor;
pub(crate) use wide_step::WideStep;

use self::learn::Learner;
use self::state::{Scratch, State};
use crate::error::check_growth;
use crate::learner::{Shape, postcard_state};
use crate::numeric::aligned::Aligned;
use crate::numeric::precision::{ByPrecision, either_precision, in_precision, merge_in_precision};
use crate::numeric::threads::Threads;
use crate::predict::Predictor;
use crate::{Batch, Coefficients, Element, Method, Options, Result, Rows, Solver};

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
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub struct ReducedKsgd(ByPrecision<Model<f64>, Model<f32>>);

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
struct Model<T: Element> {
    state: State<T>,
    #[cfg_attr(feature = "save", serde(skip))]
    scratch: Scratch<T>,
    /// Room for one row that does not come as a slice of `T`.
    #[cfg_attr(feature = "save", serde(skip))]
    converted: Aligned<T>,
}

impl<T: Element> Model<T> {
    fn around(state: State<T>) -> Result<Self> {
        let columns = state.centre.columns;
        Ok(Self {
            scratch: Scratch::new(&state.options, columns)?,
            converted: Aligned::zeros(columns)?,
            state,
        })
    }

    fn rearrange(&mut self, columns: usize, position: impl Fn(usize) -> usize) -> Result<()> {
        check_growth(self.state.centre.columns, columns)?;
        Self::around(self.state.rearranged(columns, position)?).map(|model| *self = model)
    }

    fn restore(&mut self) -> bool {
        self.state.is_consistent()
            && Self::around(self.state.clone()).map(|model| *self = model).is_ok()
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
        either_precision!(&mut self.0, model => {
            let learner = Learner { state: &mut model.state, scratch: &mut model.scratch };
            learner.learn(&batch, &mut model.converted, predictions)
        })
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
        either_precision!(&mut self.0, model => model.state.reset());
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        either_precision!(&mut self.0, model => model.state.start_from(slopes))
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        if columns == self.columns() {
            return Ok(());
        }
        either_precision!(&mut self.0, model => model.rearrange(columns, |column| column))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        merge_in_precision!((&mut self.0, &other.0), (ours, theirs) => {
            ours.state.merge(&theirs.state)
        })
    }
}

impl crate::learner::Learner for ReducedKsgd {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        Self::new(columns, ReducedOptions::from_options(targets, options)?)
    }

    fn set_threads(&mut self, threads: Threads) {
        either_precision!(&mut self.0, model => model.state.options.threads = threads.count());
    }

    postcard_state!(solver => {
        either_precision!(&mut solver.0, model => model.restore())
    });

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let mut copy = self.clone();
        let position = |column: usize| positions[column] as usize;
        either_precision!(&mut copy.0, model => model.rearrange(columns, position))?;
        Ok(copy)
    }
}
