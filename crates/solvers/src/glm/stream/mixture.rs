//! The regression of the target on a few models' predictions, each made before its row was learned
//! (stacking). It picks among them, and mends their common scale and level too.

use super::filter::Filter;
use super::implicit::{self, LOOSE, Observation};
use crate::glm::Settings;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};

/// The prior variance of the sum of the shares, about 1.
const VARIANCE: f64 = 0.4;
/// Past this many rows, so few coefficients need only one row in four.
const DENSE_ROWS: u64 = 1 << 14;
/// A row would outweigh all the others, and is left out, if the last model's prediction is this far
/// from the level, and also so many times its usual distance. The other models are not asked, since
/// one that has run off must lose its share.
const WILDEST: f64 = 10.0;
const WILDEST_SPREADS: f64 = 4.0;
/// That usual distance follows about this many rows.
const SPREAD_ROWS: u64 = 64;
/// One row moves the coefficients by at most so many standard deviations. The filter would be sure
/// of wherever a huge count had thrown it.
const LONGEST_STEP: f64 = 0.5;
/// The level follows about this many rows.
const LEVEL_ROWS: u64 = 1024;
/// The past is halved no more often than this.
const FEWEST_ROWS: f64 = 64.0;

/// The function `level + shift + Σ share · (prediction − level)` of `N` predictions.
#[derive(Clone, Debug, Default)]
pub(super) struct Mixture<const N: usize> {
    /// The shift, and then the shares.
    filter: Filter,
    /// The last model's usual prediction, which is 0 without an intercept, and its mean distance from that.
    pub level: f64,
    spread: f64,
    /// The count of rows at which the past is next halved.
    next_halving: u64,
}

impl<const N: usize> Mixture<N> {
    const EVEN: f64 = 1.0 / N as f64;

    pub fn new(fit_intercept: bool) -> Self {
        let mut filter = Filter::default();
        filter.push(0.0, if fit_intercept { VARIANCE * Self::EVEN } else { 0.0 });
        (0..N).for_each(|_| filter.push(Self::EVEN, VARIANCE * Self::EVEN));
        Self { filter, level: 0.0, spread: 0.0, next_halving: FEWEST_ROWS as u64 }
    }

    #[inline(always)]
    pub fn slope(&self, slopes: [f64; N]) -> f64 {
        self.filter.mean[1..=N].iter().zip(slopes).map(|(share, slope)| share * slope).sum()
    }

    #[inline(always)]
    pub fn predict(&self, predictions: [f64; N]) -> f64 {
        self.level + self.filter.mean[0] + self.slope(predictions.map(|it| it - self.level))
    }

    /// Learns row number `rows`, whose weight is in observations.
    pub fn learn(
        &mut self,
        settings: &Settings,
        rows: u64,
        predictions: [f64; N],
        observed: Observation,
    ) {
        let usual = predictions[N - 1];
        if rows == 1 && settings.fit_intercept {
            self.level = usual;
            return;
        }
        let (distance, limit) =
            ((usual - self.level).abs(), WILDEST.max(WILDEST_SPREADS * self.spread));
        self.spread += (distance.min(limit) - self.spread) / rows.min(SPREAD_ROWS) as f64;
        if settings.fit_intercept && distance <= limit {
            self.level += (usual - self.level) / rows.min(LEVEL_ROWS) as f64;
        }
        let is_drawn = rows < DENSE_ROWS || rows.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 62 == 0;
        if is_drawn && distance <= limit && observed.weight.is_normal() {
            self.filter.row[0] = 1.0;
            (0..N).for_each(|l| self.filter.row[1 + l] = predictions[l] - self.level);
            let forecast = self.filter.forecast(settings.level);
            let observed = Observation { offset: observed.offset + self.level, ..observed };
            let [step] =
                implicit::solve(settings.level, settings.family, observed, [forecast], LOOSE);
            let share = (LONGEST_STEP / (step.score.abs() * forecast.variance.sqrt())).min(1.0);
            if (share * (step.score + step.weight)).is_finite() {
                self.filter.update(settings.level, share * step.score, share * step.weight);
            }
        }
        // The models that made the early predictions are not those that are mixed now.
        if rows >= self.next_halving {
            self.next_halving =
                rows + (rows as f64).min(settings.half_life()).max(FEWEST_ROWS) as u64;
            self.filter.forget(0.5);
            for index in 0..=N {
                let even = if index == 0 { 0.0 } else { Self::EVEN };
                self.filter.observe(settings.level, index, even, 0.5 / (VARIANCE * Self::EVEN));
            }
        }
    }

    /// Follows a change in the sign of all the predictions.
    pub fn negate(&mut self) {
        self.level *= -1.0;
        self.filter.negate_first();
    }

    /// Moves this `share` of the way to another mixture.
    pub fn merge(&mut self, other: &Self, share: f64) {
        let ours = self.filter.mean.iter_mut().chain([&mut self.level]);
        let theirs = other.filter.mean.iter().chain([&other.level]);
        ours.zip(theirs).for_each(|(ours, theirs)| *ours += share * (theirs - *ours));
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.section("mixture", |out| {
            self.filter.snapshot(out);
            out.value("level", self.level);
            out.value("spread", self.spread);
            out.value("next_halving", self.next_halving);
        });
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>) -> crate::Result<Self> {
        let state = state.section("mixture")?;
        let (level, next_halving) = (state.value("level")?, state.value("next_halving")?);
        let spread = state.value::<Option<f64>>("spread")?.unwrap_or(0.0);
        Ok(Self { filter: Filter::restore(state, 1 + N)?, level, spread, next_halving })
    }
}
