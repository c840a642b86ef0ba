//! Predicting and scoring the frames of a bound input.

use super::Regression;
use crate::error::check_length;
use crate::{
    Batch, Error, Fault, Frame, Groups, Interval, ModelFrame, Purpose, Result, Score, Solver,
};

type Predict<'a> = dyn Fn(Batch<'_>, &mut [f64]) -> Result<()> + 'a;

impl Regression {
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
        self.write_predictions(bound, frame, predictions, &|batch, out| {
            self.predict_rows(batch, out)
        })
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
        self.write_predictions(bound, frame, predictions, &|batch, out| {
            self.predict_linear_into(batch.rows, out)?;
            self.shift(out, batch.offsets.unwrap_or_default(), |x, offset| *x += offset);
            Ok(())
        })
    }

    fn write_predictions(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        predictions: &mut [f64],
        predict: &Predict<'_>,
    ) -> Result<()> {
        let mut out = Spread::new(predictions, frame, self.targets(), f64::NAN)?;
        let mut unpredicted = 0;
        let outcome = self.read_frame(bound, frame, |batch, kept| {
            out.write(kept, |out| {
                let outcome = predict(batch, out);
                if let Err(Error::Row { row, .. }) = outcome {
                    predict(batch.slice(0..row), &mut out[..row * self.targets()])?;
                } else if outcome.is_ok() && self.options.is_grouped() {
                    unpredicted += out.iter().filter(|prediction| prediction.is_nan()).count();
                }
                outcome
            })
        });
        bound.count_unpredicted(unpredicted);
        outcome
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
}

/// Outputs with a place for every row of a frame, of which only the kept rows get a value.
pub(super) struct Spread<'a, T> {
    out: &'a mut [T],
    each: usize,
    skipped: T,
    packed: Vec<T>,
}

impl<'a, T: Copy> Spread<'a, T> {
    pub fn new(out: &'a mut [T], frame: &Frame<'_>, each: usize, skipped: T) -> Result<Self> {
        check_length("prediction slots", frame.rows() * each, out.len())?;
        out.fill(skipped);
        Ok(Self { out, each, skipped, packed: Vec::new() })
    }

    pub fn write(
        &mut self,
        kept: &[usize],
        write: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<()> {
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
