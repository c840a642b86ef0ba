//! The default method: exact while the rows are narrow enough, and then a wide method.

mod merge;
#[cfg(feature = "save")]
mod snapshot;

use std::borrow::Cow;

use super::learners::{AnyLearner, Kind, different_kinds};
use super::undecided::Undecided;
use crate::absorb::{Absorbed, factor_to_absorb, is_affordable};
use crate::approximate::handover::from_exact;
use crate::approximate::refined::{RefinedSketch, RefinedSparse};
use crate::exact::Sums;
use crate::inference::{LogWeights, Scored};
use crate::learner::{Indicators, Learner, Pass, Shape};
use crate::numeric::threads::Threads;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Batch, Coefficients, Error, FullKsgd, Interval, LinearModel, Method, Options, PenaltyPath,
    Precision, Result, Rows, Solver, Statistics,
};

/// The most columns for which `auto` is exact.
pub(super) const EXACT_COLUMNS: usize = 4096;

/// It only ever moves down this list.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each model, in a box")]
pub(super) enum Auto {
    /// A sparse stream that is still gaining columns.
    Undecided(Box<Undecided>),
    Exact(FullKsgd),
    /// Exact, with one large factor absorbed.
    Absorbed(Absorbed),
    Sketch(RefinedSketch),
    Sparse(RefinedSparse),
}

/// The options for `kind`, if it can honour them.
fn options_for(kind: Kind, options: &Options) -> Result<Options> {
    let mut options = Options { method: kind.method(), ..options.clone() };
    let range = if kind == Kind::Full { "up to" } else { "beyond" };
    if kind == Kind::Full {
        options.passes = None;
    }
    let refuser = format!("auto is {} {range} {EXACT_COLUMNS} columns, which", options.method);
    // A wide method takes `alpha` from `auto` alone, so that a fit goes on when it gains a column.
    let alpha = options.alpha.filter(|_| kind == Kind::Full);
    kind.check(&Options { alpha, ..options.clone() }, &refuser)?;
    // The default prior keeps the sketch's small matrix well enough conditioned for `f32`.
    if kind == Kind::Sketch && options.prior.is_none() && options.gamma.is_none() {
        options.precision.get_or_insert(Precision::F32);
    }
    Ok(options)
}

impl Auto {
    /// The learner that answers reads.
    #[inline(always)]
    pub fn active(&self) -> &dyn Learner {
        match self {
            Self::Undecided(both) => both.active(),
            Self::Exact(exact) => exact,
            Self::Absorbed(absorbed) => absorbed,
            Self::Sketch(sketch) => sketch,
            Self::Sparse(sparse) => sparse,
        }
    }

    /// The one learner that is left once it stops waiting for more columns.
    fn decide(&mut self) -> Result<&mut dyn Learner> {
        if let Self::Undecided(both) = self {
            *self = Self::Exact(both.take_exact()?);
        }
        Ok(match self {
            Self::Undecided(_) => unreachable!("it was just decided"),
            Self::Exact(exact) => exact,
            Self::Absorbed(absorbed) => absorbed,
            Self::Sketch(sketch) => sketch,
            Self::Sparse(sparse) => sparse,
        })
    }

    /// As it would be after [`decide`](Self::decide).
    pub fn decided(&self) -> Result<Cow<'_, Self>> {
        let mut decided = Cow::Borrowed(self);
        if let Self::Undecided(_) = self {
            decided.to_mut().decide()?;
        }
        Ok(decided)
    }

    /// The learner that it has become, on its own.
    pub fn into_chosen(self) -> AnyLearner {
        match self {
            Self::Undecided(both) => both.into_sparse().into(),
            Self::Exact(exact) => exact.into(),
            Self::Absorbed(absorbed) => absorbed.into(),
            Self::Sketch(sketch) => sketch.into(),
            Self::Sparse(sparse) => sparse.into(),
        }
    }

    /// Absorbs these levels from now on, unless it has already learned rows by a wide method.
    fn absorb(&mut self, shape: Shape, levels: &[u32], options: &Options) -> Result<()> {
        if self.rows() > 0 && matches!(self, Self::Sketch(_) | Self::Sparse(_)) {
            return Ok(());
        }
        let mut is_level = vec![false; shape.columns];
        levels
            .iter()
            .filter(|&&column| (column as usize) < shape.columns)
            .for_each(|&column| is_level[column as usize] = true);
        let of_sums = |sums: &Sums, log_weights| {
            Absorbed::of_sums(sums, log_weights, options, |column| is_level[column])
        };
        if self.rows() > 0 {
            self.decide()?;
        }
        let mut absorbed = match &*self {
            Self::Exact(exact) if exact.rows() > 0 => {
                of_sums(exact.all_sums(), exact.log_weights())?
            }
            _ => of_sums(&Sums::new(0, shape.targets, true), LogWeights::default())?,
        };
        absorbed.extend(shape.columns, &[levels]).map(|()| *self = Self::Absorbed(absorbed))
    }

    /// The sparse method that goes on from what `absorbed` has learned.
    fn absorbed_turned_wide(absorbed: &Absorbed, options: &Options) -> Result<Self> {
        let shape = Shape::dense(absorbed.columns(), absorbed.targets());
        let sparse = RefinedSparse::build(shape, &options_for(Kind::SparseReduced, options)?)?;
        if absorbed.rows() == 0 {
            return Ok(Self::Sparse(sparse));
        }
        let (handover, model) = absorbed.handover()?;
        RefinedSparse::taking_over(sparse.solver, &handover, |_| Ok(model)).map(Self::Sparse)
    }

    /// The wide method that goes on from what `exact` has learned.
    fn turned_wide(exact: &FullKsgd, sparse: bool, options: &Options) -> Result<Self> {
        let options =
            options_for(if sparse { Kind::SparseReduced } else { Kind::Sketch }, options)?;
        if sparse {
            from_exact(exact.all_sums(), sparse, &options).map(Self::Sparse)
        } else {
            from_exact(exact.all_sums(), sparse, &options).map(Self::Sketch)
        }
    }
}

impl TryFrom<AnyLearner> for Auto {
    type Error = Error;

    fn try_from(learner: AnyLearner) -> Result<Self> {
        match learner {
            AnyLearner::Auto(auto) => Ok(*auto),
            AnyLearner::Full(exact) => Ok(Self::Exact(*exact)),
            AnyLearner::Sketch(sketch) => Ok(Self::Sketch(*sketch)),
            AnyLearner::SparseReduced(sparse) => Ok(Self::Sparse(*sparse)),
            _ => Err(different_kinds()),
        }
    }
}

impl Solver for Auto {
    fn method(&self) -> Method {
        self.active().method()
    }

    fn columns(&self) -> usize {
        self.active().columns()
    }

    fn targets(&self) -> usize {
        self.active().targets()
    }

    #[inline]
    fn rows(&self) -> u64 {
        self.active().rows()
    }

    fn stopped(&self) -> bool {
        self.active().stopped()
    }

    #[inline]
    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        match self {
            Self::Exact(exact) => exact.learn_into(batch, predictions),
            Self::Absorbed(absorbed) => absorbed.learn_into(batch, predictions),
            Self::Sketch(sketch) => sketch.learn_into(batch, predictions),
            Self::Sparse(sparse) => sparse.learn_into(batch, predictions),
            Self::Undecided(both) => {
                let mut predictions = predictions;
                match both.try_learn(batch, predictions.as_deref_mut()) {
                    Some(result) => result,
                    None => self.decide()?.learn_into(batch, predictions),
                }
            }
        }
    }

    #[inline]
    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.active().predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.active().coefficients()
    }

    fn reset(&mut self) {
        match self {
            Self::Undecided(both) => both.reset(),
            decided => decided.decide().map_or((), |learner| learner.reset()),
        }
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        match self {
            Self::Undecided(both) => both.start_from(slopes),
            decided => decided.decide()?.start_from(slopes),
        }
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        match self {
            Self::Undecided(_) => Ok(()),
            Self::Exact(exact) => exact.reserve(columns.min(EXACT_COLUMNS)),
            decided => decided.decide()?.reserve(columns),
        }
    }

    fn next_pass(&mut self) -> Result<()> {
        self.decide()?.next_pass()
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        self.add_model(other)
    }
}

impl Learner for Auto {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        let sparse = || RefinedSparse::build(shape, &options_for(Kind::SparseReduced, options)?);
        if shape.columns > EXACT_COLUMNS {
            let sketch = || RefinedSketch::build(shape, &options_for(Kind::Sketch, options)?);
            return if shape.sparse {
                sparse().map(Self::Sparse)
            } else {
                sketch().map(Self::Sketch)
            };
        }
        let exact = options_for(Kind::Full, options)?;
        let exact = |shape| {
            FullKsgd::build(shape, &exact)
                .map(|full| if options.wants_guard() { full.guarded() } else { full })
        };
        if shape.sparse
            && shape.may_grow
            && let Ok(sparse) = sparse()
        {
            // The exact method gets its columns with its first rows, which it may never need.
            let exact = exact(Shape { columns: 0, ..shape })?;
            return Ok(Self::Undecided(Undecided::new(exact, sparse, shape.replayable).into()));
        }
        exact(shape).map(Self::Exact)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        self.active().check(batch)
    }

    fn model(&self) -> Result<LinearModel> {
        self.active().model()
    }

    fn predict_next(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.active().predict_next(rows, predictions)
    }

    fn solves_on_read(&self) -> bool {
        matches!(self, Self::Undecided(_)) || self.active().solves_on_read()
    }

    fn note_factors(
        &mut self,
        shape: Shape,
        factors: &[Indicators<'_>],
        options: &Options,
    ) -> Result<()> {
        let levels = match self {
            Self::Absorbed(absorbed) => absorbed.own_factor(factors),
            _ => factor_to_absorb(shape, factors, options),
        };
        match (&mut *self, levels) {
            (Self::Absorbed(absorbed), Some(levels))
                if shape.columns <= EXACT_COLUMNS || is_affordable(shape, levels.len()) =>
            {
                absorbed.extend(shape.columns, &[levels])
            }
            (Self::Absorbed(absorbed), _) if shape.columns > absorbed.columns() => {
                Self::absorbed_turned_wide(absorbed, options).map(|wide| *self = wide)
            }
            (_, Some(levels)) => self.absorb(shape, levels, options),
            (_, None) => Ok(()),
        }
    }

    fn absorbs(&self, column: usize) -> bool {
        self.active().absorbs(column)
    }

    fn widen(&mut self, shape: Shape, options: &Options) -> Result<()> {
        match self {
            Self::Undecided(both) if shape.columns <= EXACT_COLUMNS => {
                return both.widen(shape, options);
            }
            Self::Undecided(both) if shape.sparse => *self = Self::Sparse(both.sparse().clone()),
            _ => _ = self.decide()?,
        }
        if let Self::Exact(exact) = self
            && shape.columns > EXACT_COLUMNS
        {
            let mut wide = Self::turned_wide(exact, shape.sparse, options)?;
            return wide.widen(shape, options).map(|()| *self = wide);
        }
        self.decide()?.widen(shape, options)
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        match self {
            Self::Undecided(_) => self.decided()?.remapped(columns, positions),
            Self::Exact(exact) => exact.remapped(columns, positions).map(Self::Exact),
            Self::Absorbed(absorbed) => absorbed.remapped(columns, positions).map(Self::Absorbed),
            Self::Sketch(sketch) => sketch.remapped(columns, positions).map(Self::Sketch),
            Self::Sparse(sparse) => sparse.remapped(columns, positions).map(Self::Sparse),
        }
    }

    fn end_pass(&mut self) -> Result<Pass> {
        self.decide()?.end_pass()
    }

    fn needs_replay(&self) -> bool {
        match self {
            Self::Undecided(both) => both.sparse().needs_replay(),
            decided => decided.active().needs_replay(),
        }
    }

    fn set_threads(&mut self, threads: Threads) {
        match self {
            Self::Undecided(both) => both.set_threads(threads),
            decided => decided.decide().map_or((), |learner| learner.set_threads(threads)),
        }
    }

    fn write_coefficients(&self, out: &mut [f64]) -> Result<()> {
        self.active().write_coefficients(out)
    }

    fn notes(&self) -> Vec<String> {
        let why = match self {
            Self::Exact(_) | Self::Absorbed(_) => None,
            Self::Undecided(_) if self.method() == Method::Full => None,
            Self::Undecided(_) => Some("the stream still has more columns than rows".into()),
            Self::Sketch(_) | Self::Sparse(_) => {
                Some(format!("there are over {EXACT_COLUMNS} columns"))
            }
        };
        let why = why.map(|why: String| format!("the fit is approximate, because {why}"));
        why.into_iter().chain(self.active().notes()).collect()
    }

    fn tables(&self, redundant: &[usize], level: f64) -> Result<Vec<Statistics>> {
        self.active().tables(redundant, level)
    }

    fn scored(&self) -> Option<&dyn Scored> {
        self.active().scored()
    }

    fn intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        self.active().intervals(rows, level)
    }

    fn penalty_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<PenaltyPath> {
        self.decided()?.active().penalty_path(target, alphas)
    }

    fn set_penalty(&mut self, options: &Options) -> Result<()> {
        self.decide()?.set_penalty(options)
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
