//! RadaGrad with variance reduction.

use ksgd_kernels::blas;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::wrapper::check_one_target;
use super::{LowRankOptions, RadaGrad, adagrad, matrix_ada, sgd};
use crate::error::check_length;
use crate::learner::{Learner, Shape};
use crate::numeric::matrix::Matrix;
use crate::rows::is_safe;
use crate::{
    Batch, Coefficients, Error, Fault, LinearModel, Method, Options, Result, Rows, Solver,
};

/// The passes that make one step count: the first, a gradient, the steps, and their check.
const FEWEST_PASSES: usize = 4;

/// The vectors of [`RadaVr`]: how far the steps have moved from the anchor, minus the mean
/// gradient at the anchor, and minus the mean gradient where the steps ended.
const MOVED: usize = 0;
const DESCENT: usize = 1;
const NEXT_DESCENT: usize = 2;

/// RADA-VR: [`RadaGrad`] on gradients whose variance vanishes at the solution, so that it
/// converges linearly to least squares. It must see the same rows several times.
///
/// For rows in memory, call [`epoch`](Self::epoch). For a stream that can be read again, give all
/// rows, call [`next_pass`](Solver::next_pass), and repeat. The first pass is plain RadaGrad. Then
/// passes take turns: one finds the mean gradient, and the next steps through the rows in order.
/// The fit changes at the end of each even pass, and its training loss never rises after the first.
///
/// ```
/// use ksgd::{Batch, LowRankOptions, RadaVr, Rows, Solver};
///
/// let (x, y) = ([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 6.0]);
/// let mut model = RadaVr::new(1, LowRankOptions::default())?;
/// for _ in 0..20 {
///     model.epoch(Batch::new(Rows::dense(&x, 1)?, &y))?;
/// }
/// assert!((model.coefficients().slopes[0] - 1.4).abs() < 1e-6);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RadaVr {
    /// Its iterate is the anchor, and after the first pass its means and scales stay fixed.
    pub(super) inner: RadaGrad,
    seed: u64,
    pub(super) pass: Pass,
    /// Rows learned after the first pass: in this pass, and in all.
    pub(super) pass_rows: u64,
    pub(super) later_rows: u64,
    pub(super) vectors: Matrix<f64>,
    copy: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pass {
    First,
    Gradient,
    Steps,
}

impl RadaVr {
    /// A model of `columns` features that has seen no rows.
    ///
    /// # Errors
    /// If an option is out of range or asks for averaging, or the sketch would pass 2 GiB.
    pub fn new(columns: usize, options: LowRankOptions) -> Result<Self> {
        if options.step.average_after.is_some() {
            return Err(unsupported("averaging"));
        }
        Ok(Self {
            inner: RadaGrad::new(columns, options)?,
            seed: options.seed,
            pass: Pass::First,
            pass_rows: 0,
            later_rows: 0,
            vectors: Matrix::limited(3, columns)?,
            copy: vec![0.0; columns],
        })
    }

    /// One epoch of the published algorithm: twice as many steps as there are rows, on rows drawn
    /// at random. Give every call the same rows; the first call also makes the first pass.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into), or if the count of rows has changed.
    pub fn epoch(&mut self, batch: Batch<'_>) -> Result<()> {
        batch.check_shape(self.columns(), 1, None)?;
        if self.rows() == 0 {
            self.learn_batch(batch)?;
        }
        while self.pass != Pass::Steps {
            self.next_pass()?;
            match self.pass {
                Pass::First => return Ok(()),
                Pass::Gradient => self.learn_batch(batch)?,
                Pass::Steps => {}
            }
        }
        let mut random = Xoshiro256PlusPlus::seed_from_u64(self.seed ^ self.later_rows);
        for _ in 0..2 * batch.rows.len() {
            self.revisit(&batch, random.random_range(0..batch.rows.len()))?;
        }
        self.next_pass()?;
        self.learn_batch(batch)
    }

    /// How many rows the first pass had.
    fn pass_length(&self) -> u64 {
        self.inner.rows()
    }

    /// Learns a row of a later pass, and returns the anchor's prediction of it.
    fn revisit(&mut self, batch: &Batch<'_>, index: usize) -> Result<f64> {
        let state = &mut self.inner.0.state;
        let (targets, weight) = batch.labels::<f64>(index, 1)?;
        let (x, scale) = (batch.rows.dense_row(index, &mut self.copy)?, weight.sqrt());
        state.check_row(&batch.rows, index, x, scale.max(1.0))?;
        let prediction = state.centre.predict(state.level, x, 0, state.slopes());
        if weight == 0.0 {
            return Ok(prediction);
        }
        state.standardise(x, scale);
        let norm = blas::dot(state.level, &state.z, &state.z);
        let drift = blas::dot(state.level, &state.z, self.vectors.row(MOVED));
        let target = scale * state.centre.totals.target_deviation(0, targets[0]);
        let residual = target - blas::dot(state.level, &state.z, &state.iterate) - drift;
        if !is_safe::<f64>(norm) {
            return Err(batch.rows.blame(index));
        }
        if !is_safe::<f64>((residual * residual + drift * drift) * norm) {
            return Err(Fault::Diverged.at(index));
        }
        match self.pass {
            Pass::Gradient => self.gather(residual),
            _ => self.step(drift, norm),
        }
        self.later_rows += 1;
        Ok(prediction)
    }

    fn gather(&mut self, residual: f64) {
        let (state, share) = (&self.inner.0.state, residual / self.pass_length() as f64);
        blas::axpy(state.level, share, &state.z, self.vectors.row_mut(NEXT_DESCENT));
    }

    /// One RadaGrad step against `z z'(b − anchor) + gradient at the anchor`.
    fn step(&mut self, drift: f64, norm: f64) {
        let (state, rule) = (&mut self.inner.0.state, &mut self.inner.0.rule);
        let (level, step_sizes) = (state.level, state.step_sizes);
        blas::scale(level, -drift, &mut state.z);
        blas::axpy(level, 1.0, self.vectors.row(DESCENT), &mut state.z);
        if rule.split(state) {
            let correction = rule.correction.unwrap_or(step_sizes.safe_step(sgd::SHARE, norm));
            let moved = self.vectors.row_mut(MOVED);
            blas::axpy(level, step_sizes.adaptive_step(adagrad::SHARE, 0.0), &rule.adapted, moved);
            blas::axpy(level, correction, &rule.rest, moved);
        }
    }

    /// Makes the end of the steps the anchor. If the loss is higher there, as it can be on sorted
    /// rows, takes the best point on the line to it: the two gradients determine that exactly.
    fn move_anchor(&mut self) {
        let (state, vectors) = (&mut self.inner.0.state, &mut self.vectors);
        let level = state.level;
        let [before, after] =
            [DESCENT, NEXT_DESCENT].map(|at| blas::dot(level, vectors.row(at), vectors.row(MOVED)));
        let loss_rose = before + after < 0.0 && before > after;
        let share = if loss_rose { before / (before - after) } else { 1.0 };
        blas::axpy(level, share, vectors.row(MOVED), &mut state.iterate);
        state.update_slopes();
        state.z.copy_from_slice(vectors.row(NEXT_DESCENT));
        blas::scale(level, 1.0 - share, vectors.row_mut(DESCENT));
        blas::axpy(level, share, &state.z, vectors.row_mut(DESCENT));
        vectors.row_mut(MOVED).fill(0.0);
        vectors.row_mut(NEXT_DESCENT).fill(0.0);
    }

    fn forget_passes(&mut self) {
        (self.pass, self.pass_rows, self.later_rows) = (Pass::First, 0, 0);
        self.vectors.clear();
    }
}

fn unsupported(what: &'static str) -> Error {
    Error::Unsupported { method: Method::RadaVr.name(), what }
}

impl Solver for RadaVr {
    fn method(&self) -> Method {
        Method::RadaVr
    }

    fn columns(&self) -> usize {
        self.inner.columns()
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.pass_length() + self.later_rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, mut predictions: Option<&mut [f64]>) -> Result<()> {
        if self.pass == Pass::First {
            return self.inner.learn_into(batch, predictions);
        }
        batch.check_shape(self.columns(), 1, predictions.as_deref())?;
        let counted = |weights: &[f64]| weights.iter().filter(|&&weight| weight != 0.0).count();
        let rows = self.pass_rows + batch.weights.map_or(batch.rows.len(), counted) as u64;
        if rows > self.pass_length() {
            return Err(unsupported("new rows after its first pass; fit all the rows afresh"));
        }
        for index in 0..batch.rows.len() {
            let earlier = self.later_rows;
            let prediction = self.revisit(&batch, index)?;
            if self.later_rows > earlier {
                self.pass_rows += 1;
                if self.pass == Pass::Gradient && self.pass_rows == self.pass_length() {
                    self.move_anchor();
                }
            }
            if let Some(predictions) = &mut predictions {
                predictions[index] = prediction;
            }
        }
        Ok(())
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.inner.predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.inner.coefficients()
    }

    fn reset(&mut self) {
        self.inner.reset();
        self.forget_passes();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.inner.start_from(slopes).map(|()| self.forget_passes())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        let vectors = self.vectors.enlarged(3, columns.max(self.columns()))?;
        self.inner.grow(columns)?;
        (self.vectors, self.copy) = (vectors, vec![0.0; columns]);
        Ok(())
    }

    fn next_pass(&mut self) -> Result<()> {
        self.pass = match self.pass {
            Pass::First if self.rows() == 0 => Pass::First,
            Pass::Gradient => {
                let (expected, found) = (self.pass_length() as usize, self.pass_rows as usize);
                check_length("rows in this pass, as in the first", expected, found)?;
                Pass::Steps
            }
            Pass::First | Pass::Steps => Pass::Gradient,
        };
        self.pass_rows = 0;
        // Steps around an anchor cannot chase a drift.
        self.inner.0.state.step_sizes.damping = 1.0;
        Ok(())
    }
}

impl Learner for RadaVr {
    fn build(Shape { columns, targets, .. }: Shape, options: &Options) -> Result<Self> {
        check_one_target(Method::RadaVr, targets)?;
        if let Some(passes) = options.passes.filter(|&passes| passes < FEWEST_PASSES) {
            let reason = format!("rada-vr needs at least {FEWEST_PASSES}, not {passes}");
            return Err(Error::option("passes", reason));
        }
        Self::new(columns, matrix_ada::from_options(options)?)
    }

    fn model(&self) -> Result<LinearModel> {
        self.inner.0.model()
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut crate::save::Writer<'_>) {
        super::snapshot::Snapshot::write(self, out);
    }

    #[cfg(feature = "save")]
    fn restore(state: crate::save::Reader<'_>) -> Result<Self> {
        super::snapshot::Snapshot::read(state)
    }
}
