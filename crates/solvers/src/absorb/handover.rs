//! Leaving the exact fit for a wide method.

use super::learner::Absorbed;
use super::panel::Panel;
use super::solution::{Purpose, Solution};
use crate::approximate::handover::Handover;
use crate::numeric::centre::{Centre, Totals};
use crate::{Alpha, LinearModel, Result, Solver};

impl Absorbed {
    /// What a wide method goes on from: the columns' sizes, and a fit whose effects are shrunk.
    pub fn handover(&self) -> Result<(Handover, LinearModel)> {
        let Panel { layout, levels, weight, .. } = &self.panel;
        let alpha = match self.purpose {
            Purpose::Speed(Some(alpha @ Alpha::Fixed(f64::MIN_POSITIVE..))) => alpha,
            _ => Alpha::Auto,
        };
        let mut centre = Centre::new(self.columns(), Totals::new(self.targets(), true, 1.0)?)?;
        let solution = Solution::new(&self.panel, Purpose::Speed(Some(alpha)))?;
        (centre.totals.rows, centre.totals.weight) = (self.rows(), *weight);
        let (means, mut squares, mut held) = (self.panel.centre(), Vec::new(), Vec::new());
        for column in 0..self.columns() {
            let share = levels.weight(layout.factors + column) / weight.max(f64::MIN_POSITIVE);
            let (mean, spread) = match layout.regressor_of(column) {
                Some(j) => (means[j], solution.projection.total_squares[j]),
                None => (share, weight * share * (1.0 - share)),
            };
            // This is exact for an indicator. Any other regressor counts as dense.
            let is_indicator = (spread - weight * mean * (1.0 - mean)).abs() <= 1e-9 * spread;
            centre.origin[column] = mean;
            squares.push(spread);
            held.push(if is_indicator { weight * mean.max(0.0) } else { *weight });
        }
        let of_targets =
            centre.totals.target_means.iter_mut().zip(&means[layout.regressors.len()..]);
        of_targets.for_each(|(to, &mean)| to[0] = mean);
        Ok((Handover { centre, squares, held }, solution.model))
    }
}
