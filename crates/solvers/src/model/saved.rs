//! A [`Regression`] in a file.

use super::Regression;
use super::auto::Auto;
use super::learners::AnyLearner;
use super::tracker::Tracker;
use super::undecided::Undecided;
use crate::coefficients::check_start;
use crate::design::Design;
use crate::learner::{Learner, Shape};
use crate::numeric::threads::Threads;
use crate::save::v1::FirstRows;
use crate::save::{self, Holds, Opened, Reader, Writer, damaged};
use crate::{
    Batch, FullKsgd, LinearModel, Method, Naming, Options, Result, Save, Solver, SparseRows,
};

impl Save for Regression {
    fn to_bytes(&self) -> Vec<u8> {
        save::write(Holds::Regression, |out| {
            out.section("model", |out| self.write_model(out));
            out.section("state", |out| self.write_state(out));
            out.value("metadata", &self.metadata);
        })
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let Opened { document, first_rows } = save::open(bytes, Holds::Regression)?;
        let root = document.root();
        let (model, state) = (root.section("model")?, root.section("state")?);
        let mut options = read_options(model)?;
        let design = Design::read(model.section("design")?, &mut options)?;
        let mut loaded = Self::blank(options, design);
        loaded.metadata = root.value("metadata")?;
        loaded.read_state(state)?;
        if let Some(rows) = first_rows {
            loaded.learn_version_1_rows(&rows).or(Err(damaged()))?;
        }
        if !loaded.is_consistent() {
            return Err(damaged());
        }
        let Some(learner) = &mut loaded.learner else { return Ok(loaded) };
        learner.set_threads(Threads::saved(loaded.options.threads));
        if learner.active().solves_on_read() && model.has("slopes") {
            loaded.loaded = Some(LinearModel::read(model, loaded.columns(), loaded.targets())?);
        }
        Ok(loaded)
    }
}

/// An unset option is `null`, which even a release that lacks the option can pass over.
fn read_options(model: Reader<'_>) -> Result<Options> {
    let mut options = Options::default();
    for (name, text) in model.value::<indexmap::IndexMap<&str, Option<&str>>>("options")? {
        let Some(text) = text else { continue };
        options.set(name, text).map_err(|_| save::needs_later_release(name, text))?;
    }
    Ok(options)
}

impl Regression {
    fn write_model(&self, out: &mut Writer<'_>) {
        out.section("design", |out| self.design.write(out));
        out.section("options", |out| {
            Options::TABLE
                .iter()
                .for_each(|option| out.value(option.name, self.options.get(option.name)));
        });
        // With no memory to solve for the slopes, the state is still worth keeping.
        if let Ok(model) = self.linear_model() {
            model.write(out);
        }
    }

    fn write_state(&self, out: &mut Writer<'_>) {
        out.value("progress", self.progress);
        out.section("running_error", |out| self.tracker.write(out, self.targets()));
        match &self.learner {
            Some(learner) => out.section("learner", |out| learner.write(out)),
            None => out.array("start", &[self.start.len()], &self.start),
        }
    }

    fn read_state(&mut self, state: Reader<'_>) -> Result<()> {
        self.progress = state.value("progress")?;
        self.tracker = Tracker::read(state.section("running_error")?)?;
        if state.has("learner") {
            self.learner = Some(AnyLearner::read(state.section("learner")?)?);
        }
        if state.has("start") {
            self.start = state.array("start", &state.shape::<1>("start")?)?;
        }
        Ok(())
    }

    /// Version 1 saved the first rows of a sparse stream in place of their exact fit.
    fn learn_version_1_rows(&mut self, first: &FirstRows) -> Result<()> {
        if first.columns > super::auto::EXACT_COLUMNS || !self.has_sound_start(first.columns) {
            return Err(damaged());
        }
        let options = Options { method: Method::Full, ..self.options.clone() };
        let mut exact = FullKsgd::build(Shape::dense(first.columns, self.targets()), &options)?;
        if !self.start.is_empty() {
            exact.start_from(&self.starting_coefficients().widened(first.columns).slopes)?;
        }
        let rows = SparseRows::new(&first.offsets, &first.indices, &first.values)?;
        exact.learn_batch(Batch::new(rows, &first.targets).weighted(&first.weights))?;
        let auto = match self.learner.take().map(Auto::try_from).transpose()? {
            Some(Auto::Sparse(sparse))
                if (sparse.columns(), sparse.targets()) == (exact.columns(), exact.targets()) =>
            {
                Auto::Undecided(Undecided::new(exact, sparse, false).into())
            }
            Some(_) => return Err(damaged()),
            None => Auto::Exact(exact),
        };
        (self.learner, self.start) = (Some(auto.into()), Vec::new());
        Ok(())
    }

    fn has_sound_start(&self, columns: usize) -> bool {
        self.start.len().checked_div(self.targets()).is_some_and(|started| {
            started <= columns && check_start::<f64>(&self.start, started * self.targets()).is_ok()
        })
    }

    fn is_consistent(&self) -> bool {
        let Some(learner) = self.learner.as_ref().map(AnyLearner::fitter) else {
            return self.progress.pass == 0 && self.has_sound_start(self.columns());
        };
        let missing = self.columns().checked_sub(learner.columns());
        let method = match learner {
            AnyLearner::Auto(_) => Method::Auto,
            AnyLearner::Absorbed(_) if self.options.method == Method::Auto => Method::Auto,
            AnyLearner::Glm(glm) => glm.chosen_method(),
            AnyLearner::Groups(_) | AnyLearner::ElasticNet(_) => self.options.method,
            _ => learner.method(),
        };
        learner.targets() == self.targets()
            && method == self.options.method
            && matches!(learner, AnyLearner::Glm(_))
                == (self.options.family != crate::Family::Gaussian)
            && matches!(learner, AnyLearner::Groups(_)) == self.options.is_grouped()
            && missing.is_some_and(|missing| missing == 0 || self.naming() != Naming::Positions)
    }
}
