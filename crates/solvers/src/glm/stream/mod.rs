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
/// The variance of the first row's linear predictor, times the row's weight.
const FIRST_VARIANCE: f64 = 4.0;
/// A working weight may be this many times what its row's weight and target suggest.
const HEADROOM: f64 = 1e30;

#[derive(Clone, Debug)]
pub(super) struct Stream {
    kind: Kind,
    /// Whether it learns `1 − target`, so that the signs of all its coefficients are turned.
    is_complement: bool,
}

#[derive(Clone, Debug)]
enum Kind {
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
        let kind = match settings.method {
            Method::Auto if columns <= FULL_COLUMNS => Method::Full,
            Method::Auto if sparse => Method::Reduced,
            Method::Auto => Method::Sketch,
            method => method,
        };
        let kind = match kind {
            Method::Full => Kind::Full(FullStream::new(settings, columns)?.into()),
            Method::Reduced => {
                Kind::Diagonal(Diagonal::new(columns, settings.fit_intercept)?.into())
            }
            _ => Kind::Sketch(Sketched::new(settings, columns)?.into()),
        };
        Ok(Self { kind, is_complement: false })
    }

    /// Goes on from a fit, whose rows count through the quadratic that approximates their loss.
    pub fn after(settings: &Settings, fit: &Fitted) -> Result<Self> {
        let moments = &fit.survey.moments;
        let kind = match &fit.sums {
            Some(sums) => Kind::Full(
                FullStream::around(settings, sums.clone(), moments.clone(), fit.penalty).into(),
            ),
            None => {
                let model = fit.model()?;
                let curvature =
                    settings.family.working_weight(settings.family.mean(model.at_origin()[0]));
                Kind::Diagonal(Diagonal::take_over(settings, &model, moments, curvature)?.into())
            }
        };
        Ok(Self { kind, is_complement: false })
    }

    pub fn method(&self) -> Method {
        match self.kind {
            Kind::Full(_) => Method::Full,
            Kind::Diagonal(_) => Method::Reduced,
            Kind::Sketch(_) => Method::Sketch,
        }
    }

    fn sign(&self) -> f64 {
        if self.is_complement { -1.0 } else { 1.0 }
    }

    /// The model of `1 − target`.
    pub fn complement(self) -> Self {
        Self { is_complement: !self.is_complement, ..self }
    }

    /// Learns rows whose labels have been checked, and gives `predicted` the number and the linear
    /// predictor of each.
    pub fn learn(
        &mut self,
        settings: &Settings,
        batch: Batch<'_>,
        mut predicted: impl FnMut(usize, f64),
    ) -> Result<()> {
        let (sign, rows) = (self.sign(), batch.rows);
        for (row, &target) in batch.targets.iter().enumerate() {
            let offset = batch.offsets.map_or(0.0, |offsets| offsets[row]);
            let observed = Observation {
                target: if self.is_complement { 1.0 - target } else { target },
                weight: batch.weights.map_or(1.0, |weights| weights[row]),
                offset: sign * offset,
            };
            let linear = match &mut self.kind {
                Kind::Full(full) => full.learn(settings, rows, row, observed),
                Kind::Diagonal(diagonal) => diagonal.learn(settings, rows, row, observed),
                Kind::Sketch(sketch) => sketch
                    .learn(settings, rows.slice(row..row + 1), observed)
                    .map_err(|error| error.after_rows(row)),
            };
            predicted(row, sign * linear? + offset);
        }
        Ok(())
    }

    pub fn model(&self) -> Result<LinearModel> {
        let model = match &self.kind {
            Kind::Full(full) => full.model(),
            Kind::Diagonal(diagonal) => diagonal.model(),
            Kind::Sketch(sketch) => sketch.model(),
        }?;
        if !self.is_complement {
            return Ok(model);
        }
        let slopes: Vec<f64> = model.slopes_of(0).iter().map(|slope| -slope).collect();
        LinearModel::new(model.origin(), &[-model.at_origin()[0]], &slopes)
    }

    /// Predicts sparse rows at the cost of their entries, if the method can.
    pub fn predict_sparse<'a>(
        &self,
        rows: Rows<'_>,
        out: impl Iterator<Item = &'a mut f64>,
    ) -> Option<Result<()>> {
        let (Kind::Diagonal(diagonal), Rows::Sparse(sparse)) = (&self.kind, rows) else {
            return None;
        };
        let intercept = diagonal.intercept();
        Some(out.enumerate().try_for_each(|(row, out)| {
            *out = self.sign() * (intercept + diagonal.dot(sparse, row)?);
            if out.is_finite() { Ok(()) } else { Err(rows.blame(row)) }
        }))
    }

    /// Under `auto`, a stream that outgrows `full` goes on with the diagonal.
    pub fn grow(&mut self, settings: &Settings, columns: usize) -> Result<()> {
        if let Kind::Full(full) = &self.kind
            && settings.method == Method::Auto
            && (settings.is_wide(columns)
                || (full.moments.columns()..columns).contains(&FULL_COLUMNS))
        {
            self.keep_diagonal(settings)?;
        }
        match &mut self.kind {
            Kind::Full(full) => full.grow(columns),
            Kind::Diagonal(diagonal) => diagonal.grow(columns),
            Kind::Sketch(sketch) => sketch.grow(columns),
        }
    }

    fn keep_diagonal(&mut self, settings: &Settings) -> Result<()> {
        if let Kind::Full(full) = &self.kind {
            let diagonal = Diagonal::take_over(
                settings,
                &full.model()?,
                &full.moments,
                full.mean_curvature(),
            )?;
            self.kind = Kind::Diagonal(diagonal.into());
        }
        Ok(())
    }

    pub fn remapped(&self, settings: &Settings, columns: usize, positions: &[u32]) -> Result<Self> {
        let kind = match &self.kind {
            Kind::Full(full) => Kind::Full(full.remapped(settings, columns, positions).into()),
            Kind::Diagonal(diagonal) => {
                Kind::Diagonal(diagonal.remapped(columns, positions)?.into())
            }
            Kind::Sketch(sketch) => Kind::Sketch(sketch.remapped(columns, positions)?.into()),
        };
        Ok(Self { kind, ..*self })
    }

    pub fn merge(&mut self, settings: &Settings, mut other: Self) -> Result<()> {
        if self.is_complement != other.is_complement {
            return Err(Error::Incompatible(
                "the models met their classes in different orders; fit both with `classes`".into(),
            ));
        }
        if self.method() != other.method() {
            self.keep_diagonal(settings)?;
            other.keep_diagonal(settings)?;
        }
        match (&mut self.kind, &other.kind) {
            (Kind::Full(ours), Kind::Full(theirs)) => ours.merge(settings, theirs),
            (Kind::Diagonal(ours), Kind::Diagonal(theirs)) => ours.merge(settings, theirs),
            (Kind::Sketch(ours), Kind::Sketch(theirs)) => ours.merge(theirs)?,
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
        out.value("complement", self.is_complement);
        out.section(self.method().name(), |out| match &self.kind {
            Kind::Full(full) => full.snapshot(out),
            Kind::Diagonal(diagonal) => diagonal.snapshot(out),
            Kind::Sketch(sketch) => sketch.snapshot(out),
        });
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let kind = if state.has("full") {
            Kind::Full(FullStream::restore(state.section("full")?, settings, columns)?.into())
        } else if state.has("reduced") {
            Kind::Diagonal(Diagonal::restore(state.section("reduced")?, columns)?.into())
        } else {
            Kind::Sketch(Sketched::restore(state.section("sketch")?, columns)?.into())
        };
        Ok(Self { kind, is_complement: state.value("complement")? })
    }
}
