//! What must happen before rows can go straight to the learner: building it and widening it.

use super::Regression;
use super::learners::{AnyLearner, choose};
use super::penalty::exempt;
use crate::design::columns::Columns;
use crate::learner::Shape;
use crate::{Batch, Error, Method, Naming, Precision, Prior, Result, Rows, Solver};

impl Regression {
    /// The error that learning `batch` would give for a wrong length or a bad value. Nothing
    /// changes, so a caller can learn all of its rows or none. Divergence is not foreseen.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into).
    pub fn check(&self, batch: Batch<'_>) -> Result<()> {
        let (columns, sparse) = (self.width_for(batch.rows), matches!(batch.rows, Rows::Sparse(_)));
        let shape = Shape { columns, sparse, ..self.shape() };
        if self.options.precision == Some(Precision::F32) && self.method() != Method::Sketch {
            batch.check_values::<f32>(columns, self.targets())?;
        }
        match &self.learner {
            // Whether a row swamps this prior depends on the rows before it.
            _ if self.method() == Method::Sketch && self.options.prior == Some(Prior::Identity) => {
                self.clone().learn_into(batch, None)
            }
            Some(learner) if learner.columns() == columns => learner.check(batch),
            Some(learner) if learner.solves_on_read() => {
                batch.check_values::<f64>(columns, self.targets())
            }
            Some(learner) => {
                let mut wider = learner.clone();
                wider.widen(shape, &self.options).and_then(|()| wider.check(batch))
            }
            None => self.new_learner(shape)?.check(batch),
        }
    }

    #[inline(never)]
    pub(super) fn prepare_and_learn(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let columns = self.width_for(batch.rows);
        batch.plain().check_shape(columns, self.targets(), predictions.as_deref())?;
        if batch.rows.is_empty() {
            return Ok(());
        }
        if self.learned_columns() != columns {
            // A batch of which nothing is kept must not widen the model or change its method.
            batch.slice(0..1).check_values::<f64>(columns, self.targets())?;
        }
        if self.learner.is_none() || self.method() == Method::Full {
            self.progress.sparse = matches!(batch.rows, Rows::Sparse(_));
        }
        if self.learner.is_none() {
            return self.learn_first_rows(batch, predictions);
        }
        self.prepare()?;
        match &mut self.learner {
            Some(learner) if self.progress.pass > 0 => learner.learn_into(batch, predictions),
            _ => self.learn_into(batch, predictions),
        }
    }

    /// The first rows decide the width and the kind of learner, unless none of them is kept.
    fn learn_first_rows(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        if let Some(option) = self.design.unbound_option() {
            return Err(Error::option(
                option,
                "needs a table with names, and these rows have none",
            ));
        }
        let columns = self.width_for(batch.rows);
        let numbered =
            (columns != self.columns()).then(|| Columns::positions(columns)).transpose()?;
        let mut learner = self.new_learner(Shape { columns, ..self.shape() })?;
        let result = self.tracker.learn(&mut learner, batch, predictions);
        if matches!(result, Ok(()) | Err(Error::Row { row: 1.., .. })) {
            numbered.into_iter().for_each(|columns| self.design.columns = columns);
            (self.learner, self.start, self.is_direct) = (Some(learner), Vec::new(), true);
        }
        result
    }

    /// A learner that has seen no rows, and has the starting slopes.
    pub(super) fn new_learner(&self, shape: Shape) -> Result<AnyLearner> {
        let mut learner = choose(shape, &self.options)?;
        learner.note_factors(shape, &self.design.indicators(), &self.options)?;
        exempt(&mut *learner, &self.design.columns, &self.options.unpenalized);
        if !self.start.is_empty() {
            learner.start_from(&self.starting_coefficients().widened(shape.columns).slopes)?;
        }
        Ok(learner)
    }

    /// Makes the learner, if there is one, as wide as the model and ready to change.
    pub(super) fn prepare(&mut self) -> Result<()> {
        let (shape, rows, is_named) =
            (self.shape(), self.rows(), self.naming() != Naming::Positions);
        let Some(learner) = &mut self.learner else { return Ok(()) };
        if is_named && shape.columns > self.reserved.max(learner.columns()) {
            self.reserved = shape.columns + shape.columns / 4;
            // Only a hint: it fails near a limit that the columns may still be within.
            let _ = learner.reserve(self.reserved);
        }
        learner.widen_to(shape, &self.design.indicators(), &self.options)?;
        exempt(&mut **learner, &self.design.columns, &self.options.unpenalized);
        self.progress.set_rows(rows, learner.rows());
        (self.loaded, self.is_direct) = (None, self.progress.pass == 0);
        Ok(())
    }
}
