//! Tables: binding an input to a model, and learning and predicting its frames.

use super::Regression;
use crate::design::{Design, Layout};
use crate::error::check_length;
use crate::{
    Batch, Error, Family, Fault, Frame, Groups, Interval, Method, ModelFrame, Options, Precision,
    Purpose, Result, Roles, Schema, Score, Solver,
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
            let (batch, kept) = bound.batch(&self.design, &frame, layout, self.rows());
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
            let (batch, kept) = bound.batch(&self.design, &frame, layout, self.rows());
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

    /// Writes the predictions for a frame's rows, with NaN for a row that is skipped.
    ///
    /// # Errors
    /// After [`Error::Cell`], the predictions for the rows before the bad one are written.
    pub fn predict_frame(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        predictions: &mut [f64],
    ) -> Result<()> {
        let mut out = Spread::new(predictions, frame, self.targets(), f64::NAN)?;
        let mut unpredicted = 0;
        let outcome = self.read_frame(bound, frame, |batch, kept| {
            out.write(kept, |out| {
                self.up_to_fault(batch, out, |batch, out| self.predict_rows(batch, out))?;
                if self.options.is_grouped() {
                    unpredicted += out.iter().filter(|prediction| prediction.is_nan()).count();
                }
                Ok(())
            })
        });
        bound.count_unpredicted(unpredicted);
        outcome
    }

    /// [`predict_frame`](Self::predict_frame) without the link, as
    /// [`predict_linear_into`](Self::predict_linear_into), but with any offsets.
    ///
    /// # Errors
    /// As that.
    pub fn predict_frame_linear(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        predictions: &mut [f64],
    ) -> Result<()> {
        let mut out = Spread::new(predictions, frame, self.targets(), f64::NAN)?;
        self.read_frame(bound, frame, |batch, kept| {
            out.write(kept, |out| {
                self.predict_linear_into(batch.rows, out)?;
                self.shift(out, batch.offsets.unwrap_or_default(), |x, offset| *x += offset);
                Ok(())
            })
        })
    }

    /// [`predict_intervals`](Self::predict_intervals) for a frame. A skipped row's are all NaN.
    ///
    /// # Errors
    /// As that and [`predict_frame`](Self::predict_frame).
    pub fn predict_frame_intervals(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        level: f64,
    ) -> Result<Vec<Interval>> {
        let none = Interval {
            prediction: f64::NAN,
            mean_sd: f64::NAN,
            sd: f64::NAN,
            low: f64::NAN,
            high: f64::NAN,
        };
        let mut intervals = vec![none; frame.rows() * self.targets()];
        let mut out = Spread::new(&mut intervals, frame, self.targets(), none)?;
        self.read_frame(bound, frame, |batch, kept| {
            out.write(kept, |out| {
                self.predict_intervals_with_offsets(batch.rows, batch.offsets, level)
                    .map(|x| out.copy_from_slice(&x))
            })
        })?;
        Ok(intervals)
    }

    /// Adds a frame's rows to the score of each target.
    ///
    /// # Errors
    /// As [`predict_frame`](Self::predict_frame), or if a target or weight is refused.
    pub fn score_frame(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        scores: &mut [Score],
    ) -> Result<()> {
        bound.require(&[Purpose::Score, Purpose::Learn])?;
        check_length("scores", self.targets(), scores.len())?;
        let family = self.options.family;
        let mut unpredicted = 0;
        let outcome = self.for_each_outcome(bound, frame, |targets, means, weight| {
            if means[0].is_nan() && self.options.is_grouped() {
                unpredicted += 1;
                return Ok(());
            }
            let mut all = scores.iter_mut().zip(targets).zip(means);
            all.try_for_each(|((score, &target), &mean)| score.add_in(family, target, mean, weight))
        });
        bound.count_unpredicted(unpredicted);
        outcome
    }

    /// Gives `take` the targets, the predictions and the weight of each of a frame's rows.
    pub(super) fn for_each_outcome(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        mut take: impl FnMut(&[f64], &[f64], f64) -> Result<(), Fault>,
    ) -> Result<()> {
        let (mut predictions, each) = (Vec::new(), self.targets());
        self.read_frame(bound, frame, |batch, _| {
            predictions.resize(batch.targets.len(), 0.0);
            self.predict_rows(batch, &mut predictions)?;
            let mut rows = batch.targets.chunks(each).zip(predictions.chunks(each)).enumerate();
            rows.try_for_each(|(row, (targets, predictions))| {
                let weight = batch.weights.map_or(1.0, |weights| weights[row]);
                take(targets, predictions, weight).map_err(|fault| fault.at(row))
            })
        })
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

    /// [`predict_into`](Solver::predict_into) for a frame's batch, which may have offsets.
    ///
    /// # Errors
    /// As that.
    pub fn predict_rows(&self, batch: Batch<'_>, predictions: &mut [f64]) -> Result<()> {
        match self.solver::<Groups>() {
            _ if self.options.group.is_empty() => {
                return self.predict_means_into(batch.rows, batch.offsets, predictions);
            }
            Some(groups) => {
                batch.rows.with_first_columns([groups.columns(), self.columns()], |rows| {
                    groups.predict_in_groups(rows, batch.keys, predictions)
                })?
            }
            None => predictions.fill(f64::NAN),
        }
        self.shift(predictions, batch.offsets.unwrap_or_default(), |prediction, offset| {
            *prediction += offset
        });
        Ok(())
    }

    /// Applies each row's offset to its value for each target.
    fn shift<T>(&self, values: &mut [T], offsets: &[f64], apply: impl Fn(&mut T, f64)) {
        for (row, &offset) in values.chunks_mut(self.targets()).zip(offsets) {
            row.iter_mut().for_each(|value| apply(value, offset));
        }
    }

    /// Calls `write`, and if it refuses a row, again on the rows before that.
    fn up_to_fault(
        &self,
        batch: Batch<'_>,
        out: &mut [f64],
        write: impl Fn(Batch<'_>, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let outcome = write(batch, out);
        if let Err(Error::Row { row, .. }) = outcome {
            write(batch.slice(0..row), &mut out[..row * self.targets()])?;
        }
        outcome
    }

    fn layout(&self) -> Layout {
        match self.options.method {
            Method::Auto | Method::Full => Layout::Quickest,
            // The learners of sparse rows work in double precision only.
            _ => Layout::Fixed { may_be_sparse: self.options.precision != Some(Precision::F32) },
        }
    }
}

/// Outputs with a place for every row of a frame, of which only the kept rows get a value.
struct Spread<'a, T> {
    out: &'a mut [T],
    each: usize,
    skipped: T,
    packed: Vec<T>,
}

impl<'a, T: Copy> Spread<'a, T> {
    fn new(out: &'a mut [T], frame: &Frame<'_>, each: usize, skipped: T) -> Result<Self> {
        check_length("prediction slots", frame.rows() * each, out.len())?;
        out.fill(skipped);
        Ok(Self { out, each, skipped, packed: Vec::new() })
    }

    fn write(&mut self, kept: &[usize], write: impl FnOnce(&mut [T]) -> Result<()>) -> Result<()> {
        let (each, first) = (self.each, kept[0]);
        if kept[kept.len() - 1] - first < kept.len() {
            return write(&mut self.out[first * each..][..kept.len() * each]);
        }
        self.packed.resize(kept.len() * each, self.skipped);
        let outcome = write(&mut self.packed);
        for (&row, values) in kept.iter().zip(self.packed.chunks(each)) {
            self.out[row * each..][..each].copy_from_slice(values);
        }
        outcome
    }
}
