//! Tables: binding an input to a model, and learning its frames.

use super::Regression;
use super::frame_predictions::Spread;
use crate::design::{Design, Layout, Learned};
use crate::{
    Batch, Family, Frame, Method, ModelFrame, Options, Precision, Purpose, Result, Roles, Schema,
    Solver,
};

impl Regression {
    /// A model whose targets are those of the formula, or else those of `roles`, or else the last
    /// field that has no other role. [`bind_to_learn`](Self::bind_to_learn) gives it its columns.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if the roles name a field that the input lacks.
    pub fn for_schema(mut options: Options, schema: &Schema<'_>, roles: &Roles) -> Result<Self> {
        let design = Design::with_targets_of(schema, roles, &mut options)?;
        let model = Self::blank(options, design);
        model.check_options().map(|()| model)
    }

    /// Finds the model's variables in an input: by name if both have names, in any order and any
    /// letter case, and otherwise by position.
    ///
    /// # Errors
    /// If the input lacks a variable, or the roles do not suit the model.
    pub fn bind(&self, schema: &Schema<'_>, roles: &Roles, purpose: Purpose) -> Result<ModelFrame> {
        self.design.bind(schema, roles, purpose, self.options.missing.unwrap_or_default())
    }

    /// [`bind`](Self::bind) for rows to be learned. The first input defines the variables. Without a
    /// formula, a later one's new fields are added, as if they had been 0 before.
    ///
    /// # Errors
    /// As [`bind`](Self::bind), or if the formula does not suit the input.
    pub fn bind_to_learn(&mut self, schema: &Schema<'_>, roles: &Roles) -> Result<ModelFrame> {
        super::grouped::check_time_units(&self.options, schema)?;
        let missing = roles.missing.or(self.options.missing);
        let bound = self.design.grow_and_bind(schema, roles, missing.unwrap_or_default())?;
        self.is_direct &= self.learned_columns() == self.columns();
        self.options.missing = missing;
        if self.options.method == Method::Full && self.options.absorb.is_empty() {
            crate::full::check_size(self.columns(), self.targets(), None)?;
        }
        Ok(bound)
    }

    /// The names of the variables that an input must have for predictions.
    pub fn variables(&self) -> Vec<String> {
        self.design.required_variables(Purpose::Predict)
    }

    /// For each target, the variable that it is made from, or its own name if there are several.
    pub fn target_variables(&self) -> Vec<String> {
        let names = self.design.targets.iter().enumerate();
        names
            .map(|(index, name)| self.design.target_variable(index).unwrap_or(name.clone()))
            .collect()
    }

    /// The variable that weighs the rows, if a table has had one.
    pub fn weight_variable(&self) -> Option<&str> {
        self.design.weight_variable()
    }

    /// The names of all the fields of the tables that it has learned from, used or not.
    pub fn known_fields(
        &self,
    ) -> impl DoubleEndedIterator<Item = &String> + ExactSizeIterator + Clone {
        self.design.variable_names()
    }

    /// Whether its columns are other than an input's numbers, through text, a formula or wavelets.
    pub fn needs_frames(&self) -> bool {
        self.design.is_computed() || self.design.has_factors()
    }

    pub(super) fn learned(&self) -> Learned {
        Learned { rows: self.rows(), method: self.method(), family: self.options.family }
    }

    /// What the rows of the frames that it has learned lacked.
    pub fn tally(&self) -> &crate::Tally {
        &self.design.tally
    }

    /// Learns a frame's rows. `predictions` receives those from before each row was learned, with
    /// NaN for a row that is skipped.
    ///
    /// # Errors
    /// After [`Error::Cell`] the model holds the rows before the bad one, whose predictions are written.
    pub fn learn_frame(
        &mut self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        if predictions.is_some() {
            self.add_classes_of(bound, frame)?;
        }
        let mut out =
            predictions.map(|out| Spread::new(out, frame, self.targets(), f64::NAN)).transpose()?;
        self.learn_frame_with(bound, frame, |model, batch, kept| match &mut out {
            Some(out) => out.write(kept, |out| model.learn_rows(batch, Some(out))),
            None => model.learn_rows(batch, None),
        })
    }

    /// Adds a frame's new levels to the model, and has `learn` give it the rows of the model
    /// matrix, a batch at a time. `learn` also gets the frame's index of each row.
    ///
    /// # Errors
    /// Those of `learn`, with a row's error as an [`Error::Cell`] of the frame.
    pub fn learn_frame_with(
        &mut self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        mut learn: impl FnMut(&mut Self, Batch<'_>, &[usize]) -> Result<()>,
    ) -> Result<()> {
        bound.require(&[Purpose::Learn])?;
        self.add_classes_of(bound, frame)?;
        let (mut copy, mut start, layout) = (Vec::new(), 0, self.layout());
        let frame = bound.begin(&self.design, frame, &mut copy)?;
        while start < frame.rows() {
            let (extent, counts) =
                (self.design.extent(), self.progress.pass == 0 && !self.stopped());
            bound.read(&self.design, &frame, start, layout);
            bound.extend(&mut self.design, &frame);
            self.is_direct &= self.learned_columns() == self.columns();
            let (batch, kept) = bound.batch(&self.design, &frame, layout, self.learned());
            let outcome = if kept.is_empty() { Ok(()) } else { learn(self, batch, kept) };
            bound.cut(&self.design, outcome);
            let learned_columns = self.learned_columns();
            bound.retract(&mut self.design, &extent, learned_columns);
            bound.list_groups(&mut self.design, &frame);
            if counts {
                bound.count_in(&mut self.design);
            }
            start = bound.end(&self.design)?;
        }
        Ok(())
    }

    /// Gives `read` a frame's rows of the model matrix, a batch at a time, with the frame's index
    /// of each row. A level that the model has never seen counts as the average level. The batches
    /// have no targets if the frame was bound to be predicted.
    ///
    /// # Errors
    /// As [`learn_frame_with`](Self::learn_frame_with).
    pub fn read_frame(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        mut read: impl FnMut(Batch<'_>, &[usize]) -> Result<()>,
    ) -> Result<()> {
        let (mut copy, mut start) = (Vec::new(), 0);
        let layout =
            if bound.require(&[Purpose::Learn]).is_ok() { self.layout() } else { Layout::Quickest };
        let frame = bound.begin(&self.design, frame, &mut copy)?;
        while start < frame.rows() {
            bound.read(&self.design, &frame, start, layout);
            let (batch, kept) = bound.batch(&self.design, &frame, layout, self.learned());
            let outcome = if kept.is_empty() { Ok(()) } else { read(batch, kept) };
            bound.cut(&self.design, outcome);
            start = bound.end(&self.design)?;
        }
        Ok(())
    }

    /// [`check`](Self::check) for a frame that is bound to be learned.
    ///
    /// # Errors
    /// As [`learn_frame`](Self::learn_frame).
    pub fn check_frame(&self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        bound.require(&[Purpose::Learn])?;
        let tally = bound.tally().clone();
        // Least squares takes a frame's offsets from the targets, so its learners see none.
        let is_gaussian = self.options.family == Family::Gaussian;
        let checked = self.read_frame(bound, frame, |batch, _| {
            self.check(Batch { offsets: batch.offsets.filter(|_| !is_gaussian), ..batch })
        });
        bound.set_tally(tally);
        checked
    }

    /// [`learn_into`](Solver::learn_into) for a frame's batch, which may have offsets.
    ///
    /// # Errors
    /// As that.
    pub fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        if self.options.family != Family::Gaussian {
            let learned = self.learn_into(batch, predictions.as_deref_mut());
            self.normalise(predictions.unwrap_or_default());
            return learned;
        }
        let Some(offsets) = batch.offsets else { return self.learn_into(batch, predictions) };
        let mut targets = batch.targets.to_vec();
        self.shift(&mut targets, offsets, |target, offset| *target -= offset);
        let shifted = Batch { targets: &targets, offsets: None, ..batch };
        let learned = self.learn_into(shifted, predictions.as_deref_mut());
        self.shift(predictions.unwrap_or_default(), offsets, |prediction, offset| {
            *prediction += offset
        });
        learned
    }

    /// Applies each row's offset to its value for each target.
    pub(super) fn shift<T>(&self, values: &mut [T], offsets: &[f64], apply: impl Fn(&mut T, f64)) {
        for (row, &offset) in values.chunks_mut(self.targets()).zip(offsets) {
            row.iter_mut().for_each(|value| apply(value, offset));
        }
    }

    fn layout(&self) -> Layout {
        match self.options.method {
            Method::Auto | Method::Full => Layout::Quickest,
            // The learners of sparse rows work in double precision only.
            _ => Layout::Fixed { may_be_sparse: self.options.precision != Some(Precision::F32) },
        }
    }
}
