//! One pass over the rows of one target, by the [implicit] step.

mod diagonal;
mod filter;
mod full;
mod implicit;
mod mixture;
mod sketched;

use self::diagonal::Diagonal;
use self::full::FullStream;
use self::implicit::{Forecast, Observation, Step, TIGHT};
use self::sketched::Sketched;
use super::Settings;
use super::fit::Fitted;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Error, Family, LinearModel, Method, Result, Rows};

/// The most columns for which `auto` starts a stream with `full`, whose step costs their square.
const FULL_COLUMNS: usize = 1024;
/// Rows with fewer non-zeros than the second of these leave `full` once they have held the first so
/// many columns. Such columns seldom meet, so the diagonal loses little.
const FULL_SPARSE_COLUMNS: usize = 256;
const FEW_NON_ZEROS: f64 = 8.0;
/// The variance of the first row's linear predictor, times the row's weight.
const FIRST_VARIANCE: f64 = 4.0;
/// A working weight may be this many times what its row's weight and target suggest.
const HEADROOM: f64 = 1e30;

#[derive(Clone, Debug)]
pub(super) enum Stream {
    Full(Box<FullStream>),
    Diagonal(Box<Diagonal>),
    Sketch(Box<Sketched>),
}

/// Where the intercept starts, given the first row. Under a log link it carries the target's units.
fn starting_level(family: Family, observed: Observation) -> f64 {
    let level =
        if family == Family::Binomial { 0.0 } else { family.starting_link(observed.target, 1.0) };
    level - observed.offset
}

/// The step of the first row of a model with an intercept, which moves only that.
fn first_step(settings: &Settings, observed: Observation) -> Step {
    let mean = starting_level(settings.family, observed);
    let forecast = Forecast { mean, variance: FIRST_VARIANCE / observed.weight };
    implicit::solve(settings.level, settings.family, observed, [forecast], TIGHT)[0]
}

impl Stream {
    pub fn new(settings: &Settings, columns: usize, sparse: bool) -> Result<Self> {
        let method = match settings.method {
            Method::Auto if columns <= FULL_COLUMNS => Method::Full,
            Method::Auto if sparse => Method::Reduced,
            Method::Auto => Method::Sketch,
            method => method,
        };
        if method != Method::Full {
            settings.check_wide_stream()?;
        }
        let stream = match method {
            Method::Full => Self::Full(FullStream::new(settings, columns)?.into()),
            Method::Reduced => {
                Self::Diagonal(Diagonal::new(columns, settings.fit_intercept)?.into())
            }
            _ => Self::Sketch(Sketched::new(settings, columns)?.into()),
        };
        Ok(stream)
    }

    /// Goes on from a fit, whose rows count through the quadratic that approximates their loss.
    pub fn after(settings: &Settings, fit: &Fitted) -> Result<Self> {
        let moments = &fit.survey.moments;
        let stream = match &fit.sums {
            Some(sums) => Self::Full(
                FullStream::around(settings, sums.clone(), moments.clone(), fit.penalty).into(),
            ),
            None => {
                let model = fit.model()?;
                let curvature =
                    settings.family.working_weight(settings.family.mean(model.at_origin()[0]));
                Self::Diagonal(Diagonal::take_over(settings, &model, moments, curvature)?.into())
            }
        };
        Ok(stream)
    }

    pub fn method(&self) -> Method {
        match self {
            Self::Full(_) => Method::Full,
            Self::Diagonal(_) => Method::Reduced,
            Self::Sketch(_) => Method::Sketch,
        }
    }

    /// The model of `1 − target`.
    pub fn complement(mut self) -> Self {
        match &mut self {
            Self::Full(full) => full.complement(),
            Self::Diagonal(diagonal) => diagonal.complement(),
            Self::Sketch(sketch) => sketch.is_complement ^= true,
        }
        self
    }

    /// Learns rows whose labels have been checked, and gives `predicted` the number and the linear
    /// predictor of each.
    pub fn learn(
        &mut self,
        settings: &Settings,
        batch: Batch<'_>,
        mut predicted: impl FnMut(usize, f64),
    ) -> Result<()> {
        let rows = batch.rows;
        for (row, &target) in batch.targets.iter().enumerate() {
            let offset = batch.offsets.map_or(0.0, |offsets| offsets[row]);
            let observed = Observation {
                target,
                weight: batch.weights.map_or(1.0, |weights| weights[row]),
                offset,
            };
            let was_narrow =
                self.sparse_columns(settings).is_some_and(|held| held <= FULL_SPARSE_COLUMNS);
            let linear = match self {
                Self::Full(full) => full.learn(settings, rows, row, observed),
                Self::Diagonal(diagonal) => diagonal.learn(settings, rows, row, observed),
                Self::Sketch(sketch) => sketch
                    .learn(settings, rows.slice(row..row + 1), observed)
                    .map_err(|error| error.after_rows(row)),
            };
            predicted(row, linear? + offset);
            if was_narrow && self.sparse_columns(settings) > Some(FULL_SPARSE_COLUMNS) {
                self.keep_diagonal(settings)?;
            }
        }
        Ok(())
    }

    /// How many columns its rows have held, if they are so sparse that `auto` may leave `full`. It
    /// goes by the rows alone, so the batches do not matter.
    #[inline]
    fn sparse_columns(&self, settings: &Settings) -> Option<usize> {
        let Self::Full(full) = self else { return None };
        let moments = &full.moments;
        let is_default = settings.method == Method::Auto && settings.penalty.is_none();
        let may_leave = is_default && moments.columns() > FULL_SPARSE_COLUMNS;
        (may_leave && moments.activity() < FEW_NON_ZEROS).then(|| moments.columns_held())
    }

    pub fn model(&self) -> Result<LinearModel> {
        match self {
            Self::Full(full) => full.model(),
            Self::Diagonal(diagonal) => diagonal.model(),
            Self::Sketch(sketch) => sketch.model(),
        }
    }

    /// Predicts sparse rows at the cost of their entries, if the method can.
    pub fn predict_sparse<'a>(
        &self,
        rows: Rows<'_>,
        out: impl Iterator<Item = &'a mut f64>,
    ) -> Option<Result<()>> {
        let (Self::Diagonal(diagonal), Rows::Sparse(sparse)) = (self, rows) else {
            return None;
        };
        let intercept = diagonal.intercept();
        Some(out.enumerate().try_for_each(|(row, out)| {
            *out = intercept + diagonal.dot(sparse, row)?;
            if out.is_finite() { Ok(()) } else { Err(rows.blame(row)) }
        }))
    }

    /// Under `auto`, a stream that outgrows `full` goes on with the diagonal.
    pub fn grow(&mut self, settings: &Settings, columns: usize) -> Result<()> {
        if let Self::Full(full) = &*self
            && settings.method == Method::Auto
            && (settings.is_wide(columns)
                || (full.moments.columns()..columns).contains(&FULL_COLUMNS))
        {
            self.keep_diagonal(settings)?;
        }
        match self {
            Self::Full(full) => full.grow(columns),
            Self::Diagonal(diagonal) => diagonal.grow(columns),
            Self::Sketch(sketch) => sketch.grow(columns),
        }
    }

    fn keep_diagonal(&mut self, settings: &Settings) -> Result<()> {
        if let Self::Full(full) = self {
            let diagonal = Diagonal::take_over(
                settings,
                &full.model()?,
                &full.moments,
                full.mean_curvature(),
            )?;
            *self = Self::Diagonal(diagonal.into());
        }
        Ok(())
    }

    pub fn remapped(&self, settings: &Settings, columns: usize, positions: &[u32]) -> Result<Self> {
        let stream = match self {
            Self::Full(full) => Self::Full(full.remapped(settings, columns, positions).into()),
            Self::Diagonal(diagonal) => {
                Self::Diagonal(diagonal.remapped(columns, positions)?.into())
            }
            Self::Sketch(sketch) => Self::Sketch(sketch.remapped(columns, positions)?.into()),
        };
        Ok(stream)
    }

    pub fn merge(&mut self, settings: &Settings, mut other: Self) -> Result<()> {
        if self.method() != other.method() {
            self.keep_diagonal(settings)?;
            other.keep_diagonal(settings)?;
        }
        match (self, &other) {
            (Self::Full(ours), Self::Full(theirs)) => ours.merge(settings, theirs),
            (Self::Diagonal(ours), Self::Diagonal(theirs)) => ours.merge(settings, theirs),
            (Self::Sketch(ours), Self::Sketch(theirs)) => ours.merge(theirs)?,
            _ => {
                return Err(Error::Incompatible(
                    "only one of the models is a sketch; give both the same method".into(),
                ));
            }
        }
        Ok(())
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.section(self.method().name(), |out| match self {
            Self::Full(full) => full.snapshot(out),
            Self::Diagonal(diagonal) => diagonal.snapshot(out),
            Self::Sketch(sketch) => sketch.snapshot(out),
        });
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let stream = if state.has("full") {
            Self::Full(FullStream::restore(state.section("full")?, settings, columns)?.into())
        } else if state.has("reduced") {
            Self::Diagonal(Diagonal::restore(state.section("reduced")?, columns)?.into())
        } else {
            Self::Sketch(Sketched::restore(state.section("sketch")?, columns)?.into())
        };
        Ok(stream)
    }
}
