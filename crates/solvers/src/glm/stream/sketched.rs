//! `sketch` on a stream: least squares on the working rows, which is the implicit step.

use super::implicit::{self, Forecast, Observation, TIGHT};
use super::mixture::Mixture;
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::learner::Learner;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{
    Batch, Error, Family, LinearModel, Prior, Result, Rows, SketchOptions, SketchedKsgd, Solver,
};

#[derive(Clone, Debug)]
pub(in crate::glm) struct Sketched {
    sketch: SketchedKsgd,
    /// Rescales the fit, whose prior is too weak for noisy targets. It rests if `alpha` is given.
    calibration: Mixture<1>,
    /// The mean working weight that stands for one observation.
    observation: f64,
    /// Whether it learns `1 − target`, so that the signs of its coefficients are turned.
    pub is_complement: bool,
}

impl Sketched {
    pub fn new(settings: &Settings, columns: usize) -> Result<Self> {
        let (defaults, alpha) =
            (SketchOptions::default(), settings.fixed_penalty().map(Penalty::strength));
        let options = SketchOptions {
            memory: settings.memory.unwrap_or(defaults.memory),
            prior: alpha.map_or(Prior::Scaled, |_| Prior::Identity),
            gamma: alpha.unwrap_or(defaults.gamma),
            fit_intercept: settings.fit_intercept,
            forgetting: settings.forgetting,
            ..defaults
        };
        let calibration = Mixture::new(settings.fit_intercept);
        Ok(Self {
            sketch: SketchedKsgd::new(columns, options)?,
            calibration,
            observation: 0.0,
            is_complement: false,
        })
    }

    /// Returns the row's linear predictor from before it was learned.
    pub fn learn(
        &mut self,
        settings: &Settings,
        row: Rows<'_>,
        observed: Observation,
    ) -> Result<f64> {
        let (sign, target) =
            if self.is_complement { (-1.0, 1.0 - observed.target) } else { (1.0, observed.target) };
        let observed = Observation { target, offset: sign * observed.offset, ..observed };
        let [mean, variance] = self.sketch.forecast(row)?;
        let before = sign * self.calibration.predict([mean]);
        if observed.weight == 0.0 {
            return Ok(before);
        }
        let is_origin = self.sketch.rows() == 0 && settings.fit_intercept;
        let step = match is_origin {
            true => super::first_step(settings, observed),
            false => implicit::solve(
                settings.level,
                settings.family,
                observed,
                [Forecast { mean, variance }],
                TIGHT,
            )[0],
        };
        let (weight, response) = step.working_row(observed.weight);
        self.sketch.learn_working_row(
            Batch::new(row, &[response]).weighted(&[weight]),
            self.observation,
        )?;
        if settings.fixed_penalty().is_none() {
            let size =
                if settings.family == Family::Poisson { observed.target.max(1.0) } else { 1.0 };
            self.observation +=
                (observed.weight * size - self.observation) / self.sketch.rows() as f64;
            let relative = Observation { weight: observed.weight / self.observation, ..observed };
            self.calibration.learn(
                settings,
                self.sketch.rows(),
                [if is_origin { step.linear } else { mean }],
                relative,
            );
        }
        Ok(before)
    }

    pub fn model(&self) -> Result<LinearModel> {
        let (model, sign) = (self.sketch.model()?, if self.is_complement { -1.0 } else { 1.0 });
        let slopes: Vec<f64> = model
            .slopes_of(0)
            .iter()
            .map(|&slope| sign * self.calibration.slope([slope]))
            .collect();
        LinearModel::new(
            model.origin(),
            &[sign * self.calibration.predict([model.at_origin()[0]])],
            &slopes,
        )
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        self.sketch.grow(columns)
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        Ok(Self {
            sketch: self.sketch.remapped(columns, positions)?,
            calibration: self.calibration.clone(),
            ..*self
        })
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.is_complement != other.is_complement {
            let reason =
                "the sketches met their classes in different orders; fit both with `classes`";
            return Err(Error::Incompatible(reason.into()));
        }
        self.sketch.merge(&other.sketch)?;
        let share = other.sketch.rows() as f64 / self.sketch.rows().max(1) as f64;
        self.calibration.merge(&other.calibration, share);
        self.observation += share * (other.observation - self.observation);
        Ok(())
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.section("working_rows", |out| self.sketch.snapshot(out));
        self.calibration.snapshot(out);
        out.value("complement", self.is_complement);
        out.value("observation", self.observation);
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, columns: usize) -> Result<Self> {
        let (sketch, observation) =
            (SketchedKsgd::restore(state.section("working_rows")?)?, state.value("observation")?);
        if (sketch.columns(), sketch.targets()) != (columns, 1) || observation < 0.0 {
            return Err(damaged());
        }
        Ok(Self {
            sketch,
            calibration: Mixture::restore(state)?,
            observation,
            is_complement: state.value("complement")?,
        })
    }
}
