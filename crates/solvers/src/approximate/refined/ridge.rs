//! Batch ridge, with one pass over the rows for each step of conjugate gradients.
//!
//! A pass only takes sums, so the order of the rows does not matter, and shards can share them. The
//! first step is along the slopes of the streaming fit.

use super::centred::Origin;
use super::descent::Descent;
use super::halves::{Halves, Outcome};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, LinearModel, Result};

#[derive(Clone, Debug)]
pub(super) struct Ridge {
    origin: Origin,
    penalties: Vec<f64>,
    descent: Descent,
    /// What each target's slopes are multiplied by.
    pub factors: Vec<f64>,
    /// Present until it has found the `factors`.
    pub halves: Option<Halves>,
    /// The rows of the pass under way.
    pub rows: u64,
}

impl Ridge {
    pub fn new(start: &LinearModel, penalties: Vec<f64>, fit_intercept: bool) -> Self {
        let directions = (0..start.targets()).map(|target| start.slopes_of(target).to_vec());
        Self {
            origin: Origin::of(start),
            penalties,
            descent: Descent::new(directions.collect(), fit_intercept),
            factors: vec![1.0; start.targets()],
            halves: None,
            rows: 0,
        }
    }

    pub fn steps(&self) -> u64 {
        self.descent.steps
    }

    pub fn gather(&mut self, batch: Batch<'_>) -> Result<()> {
        self.origin.for_each_row(batch, |row| {
            self.descent.add_row(row);
            if let Some(halves) = &mut self.halves {
                halves.add_row(row, self.rows);
            }
            self.rows += 1;
        })
    }

    /// Adds what a copy has gathered in the pass under way.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.descent.check_mergeable(&other.descent)?;
        self.rows = self.rows.saturating_add(other.rows);
        self.descent.merge(&other.descent);
        self.halves.iter_mut().zip(&other.halves).for_each(|(ours, theirs)| ours.merge(theirs));
        Ok(())
    }

    /// Ends a pass, and returns the fit.
    pub fn step(&mut self) -> Result<LinearModel> {
        let (centred, moments) = (self.descent.step(&self.penalties), &self.descent.moments);
        match self.halves.as_mut().map(|halves| halves.step(&self.penalties, moments)) {
            None | Some(Outcome::Unsettled) => {}
            Some(Outcome::Mixed) => self.halves = None,
            Some(Outcome::Factors(factors)) => (self.factors, self.halves) = (factors, None),
        }
        self.rows = 0;
        let shrunk =
            |(slopes, factor): (&Vec<f64>, &f64)| slopes.iter().map(|b| factor * b).collect();
        let slopes: Vec<Vec<f64>> =
            self.descent.slopes.iter().zip(&self.factors).map(shrunk).collect();
        centred.model(&self.origin, &slopes)
    }

    /// Whether the factors are known, and each of the last two steps gained at most this share of
    /// the targets' variance.
    pub fn has_converged(&self, tolerance: f64) -> bool {
        self.halves.is_none() && self.descent.has_converged(tolerance)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        self.origin.write(out);
        self.descent.write(out);
        out.array("penalties", &[self.penalties.len()], &self.penalties);
        out.array("factors", &[self.factors.len()], &self.factors);
        out.value("rows", self.rows);
        if let Some(halves) = &self.halves {
            out.section("halves", |out| halves.write(out));
        }
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, settings: &super::Settings) -> Result<Self> {
        use crate::approximate::snapshot::{count, sizes};

        let descent = Descent::read(state, settings)?;
        let halves = || Halves::read(state.section("halves")?, settings, &descent.moments);
        Ok(Self {
            origin: Origin::read(state, settings)?,
            penalties: sizes(state, "penalties", settings.columns)?,
            factors: sizes(state, "factors", settings.targets)?,
            halves: state.has("halves").then(halves).transpose()?,
            rows: count(state, "rows")?,
            descent,
        })
    }
}
