//! The weighted least-squares problem that stands for the likelihood near a fit.
//!
//! A row with linear predictor `η`, score `g` and curvature `h` has the weight `h` and two targets.
//! Least squares on the working response `η + g/h` gives the next fit, and on the working residual
//! `g/h` the step to it, with no cancellation.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use ksgd_kernels::blas;

use super::Settings;
use crate::exact::{self, Accumulator, Sums, sources_of};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Level, Result, Rows};

/// The number of each target.
pub(super) const RESPONSE: usize = 0;
pub(super) const RESIDUAL: usize = 1;

#[derive(Clone, Debug)]
pub(super) struct WorkingSums(Accumulator);

/// The sums as a Gram matrix about the means. The two targets follow the columns.
pub(super) struct Quadratic {
    pub weight: f64,
    pub means: Vec<f64>,
    pub products: Mat<f64>,
}

/// The two least-squares fits, each as its value at the origin and then its slopes.
pub(super) struct Fits {
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
}

/// Those of the columns, and then of the two targets.
pub(super) fn means(sums: &Sums) -> Vec<f64> {
    let parts = sums.moments.origin().iter().zip(sums.moments.offset());
    parts.take(sums.columns() + 2).map(|(high, low)| high + low).collect()
}

impl Quadratic {
    pub fn columns(&self) -> usize {
        self.means.len() - 2
    }

    pub fn gram(&self) -> MatRef<'_, f64> {
        self.products.submatrix(0, 0, self.columns(), self.columns())
    }
}

impl WorkingSums {
    pub fn new(settings: &Settings, columns: usize) -> Result<Self> {
        crate::full::check_size(columns, 2, None)?;
        Ok(Self::around(settings, Sums::new(columns, 2, settings.fit_intercept)))
    }

    fn around(settings: &Settings, sums: Sums) -> Self {
        let &Settings { forgetting, threads, level, .. } = settings;
        Self(Accumulator::new(sums, exact::Settings { forgetting, threads, level }))
    }

    pub fn settings(&self) -> &exact::Settings {
        &self.0.settings
    }

    pub fn add(&mut self, rows: Rows<'_>, targets: &[[f64; 2]], weights: &[f64]) -> Result<()> {
        self.0.add(Batch::new(rows, targets.as_flattened()).weighted(weights))
    }

    /// Folds in the rows that wait, so that reads need not.
    pub fn flush(&mut self) {
        self.0.flush();
    }

    pub fn sums(&self) -> Cow<'_, Sums> {
        self.0.flushed()
    }

    pub fn quadratic(&self) -> Quadratic {
        let sums = self.sums();
        Quadratic { weight: sums.moments.weight, means: means(&sums), products: sums.gram() }
    }

    pub fn fits(&self, origin: &[f64]) -> Result<Fits> {
        let model = self.sums().solve(self.settings())?;
        let shift: Vec<f64> =
            origin.iter().zip(model.origin()).map(|(to, from)| to - from).collect();
        let fit = |target: usize| {
            let slopes = model.slopes_of(target);
            let at_origin = model.at_origin()[target] + blas::dot(Level::detect(), &shift, slopes);
            [&[at_origin], slopes].concat()
        };
        Ok(Fits { coefficients: fit(RESPONSE), step: fit(RESIDUAL) })
    }

    pub fn merge(&mut self, other: &Self) {
        let settings = self.0.settings;
        self.0.flush().merge(&settings, &other.sums());
    }

    /// Turns the sign of both targets.
    pub fn negate(&mut self) {
        let sums = self.0.flush();
        let columns = sums.columns();
        for target in [columns + RESPONSE, columns + RESIDUAL] {
            sums.moments.negate(target);
            (0..columns).for_each(|row| sums.factor.upper.row_mut(row)[target] *= -1.0);
        }
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        crate::full::check_size(columns, 2, None)?;
        self.0.widen(columns)
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Self {
        let sums = self.sums().select(self.settings(), &sources_of(columns, positions));
        Self(Accumulator::new(sums, self.0.settings))
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>, name: &str) {
        out.section(name, |out| self.sums().write(out));
    }

    /// `None` if there is no such section.
    #[cfg(feature = "save")]
    pub fn restore(
        state: Reader<'_>,
        name: &str,
        settings: &Settings,
        columns: usize,
    ) -> Result<Option<Self>> {
        if !state.has(name) {
            return Ok(None);
        }
        let sums = Sums::read(state.section(name)?)?;
        let fits = (sums.columns(), sums.targets(), sums.moments.centred)
            == (columns, 2, settings.fit_intercept);
        if fits { Ok(Some(Self::around(settings, sums))) } else { Err(damaged()) }
    }
}
