//! The lasso and the elastic net, at a given penalty or cross-validated, from one pass.
//!
//! The objective is scikit-learn's: half the weighted mean of the squared residuals, plus
//! `alpha · (l1_ratio · ‖b‖₁ + (1 − l1_ratio) · ‖b‖² / 2)`.

mod active_set;
mod cholesky;
mod problem;
mod scatter;
#[cfg(feature = "save")]
mod snapshot;
mod solution;
mod store;
mod validation;
mod walk;

use std::sync::OnceLock;

use self::solution::Solution;
use self::store::{Kept, Store};
use super::{PenaltyPath, accepted, check_alpha, check_path};
use crate::error::{check_growth, check_mergeable};
use crate::exact::Settings;
use crate::inference::check_level;
use crate::learner::{Learner, Shape};
use crate::numeric::centre::Totals;
use crate::numeric::threads::Threads;
use crate::rows::RowBuffer;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{
    Alpha, Batch, Coefficients, Error, LinearModel, Method, Options, Result, Rows, Solver,
    Statistics,
};

const FOLDS: usize = 5;
/// Rows are predicted, as they are learned, by a fit that lacks up to one in this many.
const STALE_SHARE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
struct NetOptions {
    alpha: Alpha,
    l1_ratio: f64,
    standardize: bool,
    one_se: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ElasticNet {
    options: NetOptions,
    /// The columns with no penalty, in order.
    exempt: Vec<usize>,
    store: Store,
    solution: OnceLock<Solution>,
    /// The fit that predicts rows as they are learned, and the count of rows at which it goes stale.
    running: Option<(LinearModel, u64)>,
}

impl NetOptions {
    fn of(options: &Options) -> Result<Self> {
        let (alpha, l1_ratio) =
            (options.alpha.unwrap_or(Alpha::Auto), options.l1_ratio.unwrap_or(1.0));
        check_alpha(alpha)?;
        if !(0.0..=1.0).contains(&l1_ratio) {
            return Err(Error::option("l1_ratio", format!("must be from 0 to 1, not {l1_ratio}")));
        }
        if options.one_se && alpha != Alpha::Auto {
            return Err(Error::option("one_se", "chooses the penalty, so it needs alpha=auto"));
        }
        if alpha == Alpha::Auto && options.forgetting_factor()? < 1.0 {
            return Err(Error::option("alpha", "must be a number, with l1_ratio and forgetting"));
        }
        let standardize = options.standardize.unwrap_or(alpha == Alpha::Auto);
        Ok(Self { alpha, l1_ratio, standardize, one_se: options.one_se })
    }
}

impl ElasticNet {
    fn changing(&mut self) -> &mut Store {
        self.solution = OnceLock::new();
        &mut self.store
    }

    fn learn_predicted(&mut self, batch: Batch<'_>, predictions: &mut [f64]) -> Result<()> {
        let (targets, mut next) = (self.targets(), 0);
        while next < batch.rows.len() {
            let rows = self.rows();
            let renewed = || (self.solution().model.clone(), rows + 1 + rows / STALE_SHARE);
            let (model, until) =
                self.running.clone().filter(|it| rows < it.1).unwrap_or_else(renewed);
            let part = batch.slice(next..batch.rows.len().min(next + (until - rows) as usize));
            let checked = self.check(part);
            let (good, out) = (accepted(part, &checked), &mut predictions[next * targets..]);
            let predicted = model.predict_into(good.rows, &mut out[..good.targets.len()]);
            self.running = Some((model, until));
            let learned = self.changing().add(accepted(good, &predicted));
            learned.and(predicted).and(checked).map_err(|error| error.after_rows(next))?;
            next += part.rows.len();
        }
        Ok(())
    }
}

impl Solver for ElasticNet {
    fn method(&self) -> Method {
        Method::Full
    }

    fn columns(&self) -> usize {
        self.store.columns
    }

    fn targets(&self) -> usize {
        self.store.targets
    }

    fn rows(&self) -> u64 {
        self.store.rows()
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), self.targets(), predictions.as_deref())?;
        match predictions {
            Some(predictions) => self.learn_predicted(batch, predictions),
            None => self.changing().add(batch),
        }
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.solution().model.predict_on(self.store.settings.threads, rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.solution().model.coefficients()
    }

    fn reset(&mut self) {
        self.changing().kept = Kept::Rows(vec![RowBuffer::default(); self.store.count()]);
        self.running = None;
    }

    fn start_from(&mut self, _: &[f64]) -> Result<()> {
        Err(self.unsupported("starting slopes with l1_ratio"))
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns(), columns)?;
        self.changing().widen(columns)?;
        if let Some((model, until)) = self.running.take() {
            self.running = Some((model.widened(columns)?, until));
        }
        Ok(())
    }

    fn next_pass(&mut self) -> Result<()> {
        Err(self.unsupported("a second pass; one is already exact"))
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        let options = |it: &Self| {
            (it.options, it.store.centred, it.store.settings.forgetting, it.store.count())
        };
        let shapes = [&*self, other].map(|model| (model.columns(), model.targets()));
        check_mergeable(shapes, options(self) == options(other))?;
        self.running = None;
        self.changing().merge(&other.store)
    }
}

impl Learner for ElasticNet {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        let (own, forgetting) = (NetOptions::of(options)?, options.forgetting_factor()?);
        Totals::new(targets, options.fit_intercept, forgetting)?;
        let settings =
            Settings { forgetting, threads: Threads::new(options.threads)?, ..Settings::default() };
        let kept = Kept::Rows(vec![
            RowBuffer::default();
            if own.alpha == Alpha::Auto { FOLDS } else { 1 }
        ]);
        let store = Store { columns, targets, centred: options.fit_intercept, settings, kept };
        Ok(Self {
            options: own,
            exempt: Vec::new(),
            store,
            solution: OnceLock::new(),
            running: None,
        })
    }

    fn model(&self) -> Result<LinearModel> {
        Ok(self.solution().model.clone())
    }

    fn solves_on_read(&self) -> bool {
        true
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let mut exempt: Vec<usize> = self.exempt.iter().map(|&j| positions[j] as usize).collect();
        exempt.sort_unstable();
        let store = self.store.remapped(columns, positions);
        Ok(Self { options: self.options, exempt, store, solution: OnceLock::new(), running: None })
    }

    fn set_threads(&mut self, threads: Threads) {
        self.store.settings.threads = threads;
        if let Kept::Sums(folds) = &mut self.store.kept {
            folds.set_threads(threads);
        }
    }

    fn tables(&self, _: &[usize], level: f64) -> Result<Vec<Statistics>> {
        check_level(level)?;
        Ok((0..self.targets()).map(|target| self.table(target, level)).collect())
    }

    fn intervals(&self, _: Rows<'_>, _: f64) -> Result<Vec<crate::Interval>> {
        Err(self.unsupported("intervals under a penalty"))
    }

    fn penalty_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<PenaltyPath> {
        check_path(target, self.targets(), alphas).map(|()| self.path(target, alphas))
    }

    fn set_penalty(&mut self, options: &Options) -> Result<()> {
        let options = NetOptions::of(options)?;
        if options.alpha == Alpha::Auto && self.store.count() < FOLDS {
            return Err(Error::option(
                "alpha",
                "auto needs folds, and a fit at a given alpha keeps none",
            ));
        }
        (self.options, self.solution, self.running) = (options, OnceLock::new(), None);
        Ok(())
    }

    fn exempt(&mut self, columns: Vec<usize>) {
        if columns != self.exempt {
            (self.exempt, self.solution) = (columns, OnceLock::new());
        }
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
