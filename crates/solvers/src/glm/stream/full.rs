//! `full` on a stream: the implicit step under the whole covariance.
//!
//! Each row's step leaves a working row, and their sums hold no prior, so they merge, remap and
//! save as those of least squares do. The filter is their solution under the prior, kept up to date
//! row by row and rebuilt whenever the rows have grown by a quarter.

use ksgd_kernels::blas;

use super::filter::Filter;
use super::implicit::{self, Observation, TIGHT};
use crate::glm::Settings;
use crate::glm::moments::Moments;
use crate::glm::prior::{Evidence, Hyperprior, Penalty};
use crate::glm::ridge::Ridge;
use crate::glm::working::{Quadratic, RESPONSE, WorkingSums};
use crate::rows::is_safe;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Family, LinearModel, Result, Rows};

/// A row is linearised at the fit of its time for good, so slopes that are shrunk early stay too
/// small. The prior of log odds therefore leans to large slopes, unless enough rows show no signal.
const PRIOR_FOR_ODDS: Hyperprior = Hyperprior { slopes: 2.0, variance: 100.0 };
const PRIOR_FOR_MEANS: Hyperprior = Hyperprior { slopes: 2.0, variance: 1.0 };
const PRIOR_FOR_NOISE: Hyperprior = Hyperprior { slopes: 2.0, variance: 0.25 };
const ROWS_TO_JUDGE: f64 = 100.0;
/// A signal explains this many standard deviations more than noise does.
const SIGNIFICANT: f64 = 3.0;

#[derive(Clone, Debug)]
pub(in crate::glm) struct FullStream {
    sums: WorkingSums,
    pub moments: Moments,
    penalty: Penalty,
    /// The prior precision of each slope in the filter; 0 until its column has varied.
    precisions: Vec<f64>,
    /// The filter's coefficients are the linear predictor at this origin, and then the slopes.
    origin: Vec<f64>,
    filter: Filter,
    /// How many rows there have been since the last rebuild, and how many will call for the next.
    since: u64,
    spacing: u64,
    /// The row being learned.
    row: Vec<f64>,
}

impl FullStream {
    pub fn new(settings: &Settings, columns: usize) -> Result<Self> {
        let moments = Moments::new(columns, settings.fit_intercept);
        Ok(Self::around(settings, WorkingSums::new(settings, columns)?, moments, Penalty::NONE))
    }

    /// Goes on from these working rows, under the given penalty or else the default.
    pub fn around(
        settings: &Settings,
        sums: WorkingSums,
        moments: Moments,
        penalty: Penalty,
    ) -> Self {
        let penalty = if penalty == Penalty::NONE { Penalty::starting(&moments) } else { penalty };
        let (penalty, columns) = (settings.fixed_penalty().unwrap_or(penalty), moments.columns());
        let (precisions, origin, filter) = Default::default();
        let row = vec![0.0; columns];
        let mut stream =
            Self { sums, moments, penalty, precisions, origin, filter, since: 0, spacing: 1, row };
        stream.precisions = penalty.precisions(&stream.moments);
        stream.solve(settings);
        stream
    }

    /// Returns the row's linear predictor from before it was learned.
    pub fn learn(
        &mut self,
        settings: &Settings,
        rows: Rows<'_>,
        index: usize,
        observed: Observation,
    ) -> Result<f64> {
        let &Settings { level, family, forgetting, .. } = settings;
        rows.copy_row(index, &mut self.row)?;
        self.centre_row();
        let before = blas::dot(level, &self.filter.mean, &self.filter.row[..self.filter.len()]);
        let largest_weight = observed.weight.max(1.0) * (1.0 + observed.target) * super::HEADROOM;
        if !(before.is_finite()
            && is_safe::<f64>(blas::dot(level, &self.row, &self.row) * largest_weight))
        {
            return Err(rows.blame(index));
        }
        if observed.weight == 0.0 {
            return Ok(before);
        }
        let is_first = self.moments.rows == 0.0;
        self.moments.add_row(level, &self.row, observed.weight);
        if forgetting < 1.0 {
            self.filter.forget(forgetting);
            blas::scale(level, forgetting, &mut self.precisions);
        }
        if is_first {
            self.penalty = settings.fixed_penalty().unwrap_or(Penalty::starting(&self.moments));
        }
        let step = if is_first && settings.fit_intercept {
            super::first_step(settings, observed)
        } else {
            self.raise_priors(settings);
            let forecast = self.filter.forecast(level);
            implicit::solve(level, family, observed, [forecast], TIGHT)[0]
        };
        let (weight, response) = step.working_row(observed.weight);
        self.filter.update(level, step.score, weight);
        let added = self.sums.add(
            self.row.as_slice().into(),
            &[[response, step.score / weight]],
            &[weight],
        );
        added.map_err(|_| rows.blame(index))?;
        self.since += 1;
        if self.since >= self.spacing {
            self.rebuild(settings);
        }
        Ok(before)
    }

    fn centre_row(&mut self) {
        self.filter.row[0] = 1.0;
        let deviations = self.row.iter().zip(&self.origin).map(|(x, origin)| x - origin);
        self.filter.row[1..]
            .iter_mut()
            .zip(deviations)
            .for_each(|(out, deviation)| *out = deviation);
    }

    /// Where a prior has fallen to half of what is wanted, adds the rest as an observation that the
    /// slope is 0. A column that was nearly constant at first therefore keeps no huge slope.
    fn raise_priors(&mut self, settings: &Settings) {
        for j in 0..self.row.len() {
            let (held, deviation) = (self.precisions[j], self.row[j] - self.origin[j]);
            // A scale is a mean of squares, so only a larger square can raise it.
            let most = match self.penalty {
                Penalty::Ridge(alpha) => alpha,
                scaled => scaled.strength() * deviation * deviation,
            };
            let wanted =
                if most > 2.0 * held { self.penalty.precision(&self.moments, j) } else { 0.0 };
            if wanted > 2.0 * held && wanted.is_normal() {
                self.precisions[j] = wanted;
                if self.filter.variances[1 + j] == 0.0 {
                    self.filter.variances[1 + j] = 1.0 / wanted;
                } else {
                    self.filter.observe(settings.level, 1 + j, 0.0, wanted - held);
                    self.centre_row();
                }
            }
        }
    }

    /// Lets the rows move the prior, and solves for the filter afresh.
    fn rebuild(&mut self, settings: &Settings) {
        self.sums.flush();
        if settings.forgetting < 1.0 {
            self.moments.forget(settings.forgetting.powf(self.since as f64));
        }
        let quadratic = self.sums.quadratic();
        if settings.fixed_penalty().is_none() {
            self.penalty = self.favoured_penalty(settings, &quadratic);
        }
        self.precisions = self.penalty.precisions(&self.moments);
        self.solve_for(settings, &quadratic);
    }

    fn favoured_penalty(&self, settings: &Settings, quadratic: &Quadratic) -> Penalty {
        let (slopes, variances) = (&self.filter.mean[1..], self.filter.marginal_variances());
        let evidence =
            Evidence::new(self.penalty, &self.moments, &self.precisions, slopes, &variances[1..]);
        let (columns, df) = (slopes.len(), evidence.determined);
        let products = quadratic.products.col_as_slice(columns + RESPONSE);
        let explained = blas::dot(settings.level, slopes, &products[..columns]);
        let mut dispersion = self.moments.mean_weight();
        if !settings.family.is_canonical() {
            dispersion = (dispersion + (products[columns + RESPONSE] - explained).max(0.0))
                / self.moments.rows;
        }
        // For noise, this is about χ² on `df` degrees of freedom.
        let explained = explained / dispersion;
        let is_noise = self.moments.rows >= ROWS_TO_JUDGE
            && explained < df + SIGNIFICANT * (2.0 * df + 1.0).sqrt();
        let prior = match settings.family {
            _ if is_noise => PRIOR_FOR_NOISE,
            Family::Binomial => PRIOR_FOR_ODDS,
            _ => PRIOR_FOR_MEANS,
        };
        evidence.penalty(&self.moments, dispersion, prior)
    }

    fn solve(&mut self, settings: &Settings) {
        self.solve_for(settings, &self.sums.quadratic());
    }

    fn solve_for(&mut self, settings: &Settings, quadratic: &Quadratic) {
        let columns = self.row.len();
        let ridge =
            Ridge::new(quadratic.gram(), 1.0, |j| Some(self.precisions[j]).filter(|&it| it > 0.0));
        let mut slopes = quadratic.products.col_as_slice(columns + RESPONSE)[..columns].to_vec();
        ridge.solve(&mut slopes);
        self.origin = quadratic.means[..columns].to_vec();
        let has_level = settings.fit_intercept && quadratic.weight > 0.0;
        self.filter.clear();
        self.filter.push(
            quadratic.means[columns + RESPONSE],
            if has_level { 1.0 / quadratic.weight } else { 0.0 },
        );
        self.filter.extend(&slopes, ridge.inverse_root().as_ref());
        // A rebuild costs about as much as a tenth of `columns` rows.
        let rows = self.moments.rows;
        let spacing = (rows / 4.0).max((columns as f64 / 8.0).min(rows)).min(settings.half_life());
        (self.since, self.spacing) = (0, (spacing as u64).max(1));
    }

    pub fn model(&self) -> Result<LinearModel> {
        LinearModel::new(&self.origin, &self.filter.mean[..1], &self.filter.mean[1..])
    }

    /// The mean working weight of a row of weight 1.
    pub fn mean_curvature(&self) -> f64 {
        self.sums.sums().moments.weight / self.moments.weight.max(f64::MIN_POSITIVE)
    }

    pub fn complement(&mut self) {
        self.sums.negate();
        self.filter.mean.iter_mut().for_each(|coefficient| *coefficient *= -1.0);
    }

    pub fn grow(&mut self, columns: usize) -> Result<()> {
        self.sums.grow(columns)?;
        self.moments.grow(columns);
        (self.row.len()..columns).for_each(|_| self.filter.push(0.0, 0.0));
        [&mut self.precisions, &mut self.origin, &mut self.row]
            .into_iter()
            .for_each(|all| all.resize(columns, 0.0));
        Ok(())
    }

    pub fn remapped(&self, settings: &Settings, columns: usize, positions: &[u32]) -> Self {
        let (sums, moments) =
            (self.sums.remapped(columns, positions), self.moments.remapped(columns, positions));
        Self::around(settings, sums, moments, self.penalty)
    }

    pub fn merge(&mut self, settings: &Settings, other: &Self) {
        self.sums.merge(&other.sums);
        if self.moments.rows < other.moments.rows {
            self.penalty = other.penalty;
        }
        self.moments.merge(&other.moments);
        self.precisions = self.penalty.precisions(&self.moments);
        self.solve(settings);
        self.rebuild(settings);
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        self.sums.snapshot(out, "sums");
        out.section("columns", |out| self.moments.snapshot(out));
        self.penalty.snapshot(out);
        out.array("precisions", &[self.precisions.len()], &self.precisions);
        out.value("rebuild", [self.since, self.spacing]);
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let sums = WorkingSums::restore(state, "sums", settings, columns)?.ok_or_else(damaged)?;
        let mut stream = Self {
            sums,
            moments: Moments::restore(state.section("columns")?, columns, settings.fit_intercept)?,
            penalty: Penalty::restore(state)?,
            precisions: state.array("precisions", &[columns])?,
            origin: Vec::new(),
            filter: Filter::default(),
            since: 0,
            spacing: 1,
            row: vec![0.0; columns],
        };
        stream.solve(settings);
        [stream.since, stream.spacing] =
            state.value::<[u64; 2]>("rebuild")?.map(|rows| rows.min(1 << 62));
        Ok(stream)
    }
}
