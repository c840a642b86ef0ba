//! When a stage of the search ends: at the maximum, or on the way to one at infinity.

use super::Outcome;
use super::search::{COLUMNS_PER_PASS, Point, Search, Stage};
use crate::Result;
use crate::glm::Settings;
use crate::glm::prior::Penalty;

/// The search ends once a Newton step would move the linear predictors by less than the root of
/// this, in weighted mean square. That last step is taken, and leaves about the square.
pub(super) const TOLERANCE: f64 = 1e-14;
/// It also ends below this if rounding stops all progress.
const STALLED: f64 = 1e-10;
/// Enough for a wide model whose penalty is only a default.
const ROUGH_TOLERANCE: f64 = 1e-6;
/// A step of 1 in the separated rows' linear predictors moves a separating slope by more than this,
/// in its column's scale. The other slopes have converged.
pub(super) const SEPARATING_STEP: f64 = 1e-4;

impl Search {
    /// What a decrement is compared with.
    pub(super) fn scale(&self) -> f64 {
        self.null.map_or(0.0, |[_, curvature]| curvature)
    }

    /// Large counts must not hide a part of the rows that has yet to converge.
    fn tolerance(&self) -> f64 {
        TOLERANCE * self.scale().min(self.survey.moments.weight)
    }

    /// What each of the last `count` steps has multiplied the decrement by, the latest first.
    fn rates(&self, count: usize) -> impl Iterator<Item = f64> {
        self.decrements.windows(2).rev().take(count).map(|pair| pair[1] / pair[0])
    }

    fn decrement(&self) -> f64 {
        self.decrements.last().copied().unwrap_or(0.0)
    }

    pub(super) fn judge_lbfgs(&mut self, settings: &Settings) -> Option<Outcome> {
        if self.stage == Stage::Wide {
            let is_rough = matches!(self.penalty, Penalty::Scaled(_)) && settings.passes.is_none();
            let enough = if is_rough { ROUGH_TOLERANCE * self.scale() } else { self.tolerance() };
            return (self.decrement() <= enough).then_some(Outcome::Converged);
        }
        let next = self.decrement() * self.rates(1).next().unwrap_or(1.0).min(1.0);
        let is_slow = self.decrements.len() > 4 && self.rates(4).product::<f64>() > 0.1;
        let affordable = 16.0 + 2.0 * self.origin.len() as f64 / COLUMNS_PER_PASS;
        if 4.0 * next <= self.tolerance() || is_slow || self.decrements.len() as f64 > affordable {
            self.enter(Stage::Newton);
        }
        None
    }

    pub(super) fn judge_newton(&mut self, settings: &Settings) -> Result<Option<Outcome>> {
        let decrement = self.decrement();
        let is_stalled =
            decrement <= STALLED * self.scale() && self.rates(1).any(|rate| rate > 0.95);
        if decrement > self.tolerance() && !is_stalled {
            // Without a penalty, only Newton's passes in a row can show separation.
            let is_far = self.penalty != Penalty::NONE && decrement > STALLED * self.scale();
            if is_far && self.survey.is_newton_costly(settings) {
                self.stage = Stage::Approach;
                self.decrements.drain(..self.decrements.len() - 1);
            }
            return Ok(None);
        }
        // Newton's method converges quadratically unless the maximum is at infinity. Then each step
        // adds about 1 to the separated rows' linear predictors, and divides the decrement by e.
        let is_linear = self.rates(3).filter(|rate| (0.1..0.9).contains(rate)).count() == 3;
        let can_separate =
            self.penalty == Penalty::NONE || self.survey.is_one_sided(settings.family);
        if is_linear && can_separate && settings.family.is_canonical() {
            let moments = &self.survey.moments;
            let slopes = self.direction[1..].iter().enumerate();
            let separating =
                slopes.filter(|(j, step)| step.abs() * moments.scale(*j).sqrt() > SEPARATING_STEP);
            if self.may_guard(settings) && 10 * separating.count() > self.origin.len() {
                self.restart_with_penalty(settings);
                return Ok(None);
            }
            (self.limit, self.stage) = (self.pass.sums.take(), Stage::Retreat);
            self.aim(settings, -(0.5 * self.survey.unit() / decrement).ln().max(0.0));
            return Ok(None);
        }
        if let (Some(sums), Penalty::NONE) = (&self.pass.sums, self.penalty) {
            // This is the trial again, but of least norm if some columns are dependent.
            self.trial = sums.fits(&self.origin)?.coefficients;
        }
        if settings.family.is_canonical() {
            return Ok(Some(Outcome::Converged));
        }
        self.stage = Stage::Information;
        Ok(None)
    }

    /// Stops where the separated rows together expect about half an observation of the other kind.
    /// No other row's prediction changes along the way.
    pub(super) fn retreat(&mut self, settings: &Settings, point: &Point) -> Option<Outcome> {
        let least = self.best.as_ref().map_or(0.0, |best| best.loss);
        let excess = (point.loss - least) / self.survey.unit();
        if excess <= 1.0 || self.length == 0.0 {
            return Some(Outcome::Separated);
        }
        self.aim(settings, (self.length + excess.ln().clamp(1.0, 4.0)).min(0.0));
        None
    }
}
