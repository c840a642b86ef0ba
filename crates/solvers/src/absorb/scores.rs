//! Rows with the effects taken out, for sandwich errors and prediction intervals.

use std::borrow::Cow;

use faer::MatRef;

use super::layout::{PART_ROWS, Shares, Split};
use super::learner::Absorbed;
use super::solution::{Purpose, Solution};
use super::system::MOST_DENSE;
use crate::inference::{Bread, Information, Scored, Scores, check_level};
use crate::learner::Learner;
use crate::numeric::records::{AHEAD, add_multiple, for_width};
use crate::{Batch, Error, Interval, Result, Rows, Solver};

impl Scored for Absorbed {
    #[cfg(feature = "save")]
    fn features(&self) -> usize {
        self.panel.regressors()
    }

    fn information(&self, _: usize) -> Result<Information<'_>> {
        let (sums, columns) = (
            Cow::Borrowed(&self.converged()?.projection.sums),
            Some(&self.panel.layout.regressors[..]),
        );
        Ok(Information { settings: self.panel.within.settings, sums, columns })
    }

    fn write_scores(&self, batch: Batch<'_>, target: usize, out: &mut Scores) -> Result<()> {
        let (Solution { projection, singletons, slopes, .. }, panel) =
            (self.solution()?, &self.panel);
        let mut split = Split { levels: std::mem::take(&mut out.levels), ..Split::default() };
        panel.layout.split(batch, Shares::Ignored, &mut split)?;
        let (rows, width, factors) =
            (split.weights.len(), panel.layout.width(), panel.layout.factors);
        let (regressors, origin) = (panel.regressors(), &panel.levels.origin);
        // With these, a row's products are its residual.
        let mut multiples: Vec<f64> = slopes.slopes_of(target).iter().map(|slope| -slope).collect();
        multiples.extend((0..panel.layout.targets).map(|other| f64::from(other == target)));
        out.deviations.resize(rows * regressors + panel.layout.targets, 0.0);
        out.scores.resize(rows, 0.0);
        let (deviations, levels) = (&mut out.deviations[..], &split.levels[..]);
        for_width!(
            width,
            for (row, score) in out.scores.iter_mut().enumerate() {
                for &later in levels
                    .get((row + AHEAD) * factors..(row + AHEAD + 1) * factors)
                    .unwrap_or_default()
                {
                    projection.prefetch(panel, later as usize);
                }
                // The targets spill into the place of the next row.
                let left = &mut deviations[row * regressors..][..width];
                left.copy_from_slice(&split.values[row * width..][..width]);
                add_multiple(-1.0, &origin[..width], left);
                for &level in &levels[row * factors..][..factors] {
                    add_multiple(-1.0, &projection.effects(panel, level as usize)[..width], left);
                }
                let mut residual = 0.0;
                for (j, multiple) in multiples[..width].iter().enumerate() {
                    residual += multiple * left[j];
                }
                *score = split.weights[row] * residual;
            }
        );
        out.deviations.truncate(rows * regressors);
        out.weights.clear();
        out.weights.extend(split.weights.iter().map(|&weight| (weight > 0.0).then_some(weight)));
        for (place, &level) in split.levels.iter().enumerate() {
            if singletons.empty(level as usize) {
                out.weights[place / factors] = None;
            }
        }
        out.levels = split.levels;
        Ok(())
    }

    fn factors(&self) -> usize {
        self.panel.layout.factors
    }

    fn leverage_of_effects(&self, levels: &[u32]) -> Result<f64> {
        self.solution()?.projection.leverage(&self.panel, levels).ok_or_else(|| {
            let reason = format!("hc2 and hc3 take at most {MOST_DENSE} absorbed levels besides the largest factor's; use hc1 or cluster");
            Error::option("se", reason)
        })
    }

    /// Indicators that were absorbed only for speed count as the columns that they are.
    fn rank_of_effects(&self, factors: &[usize]) -> usize {
        let solution =
            self.solution().ok().filter(|_| matches!(self.purpose, Purpose::FixedEffects { .. }));
        solution.map_or(0, |solution| solution.rank_of(&self.panel, factors))
    }
}

impl Absorbed {
    pub(super) fn prediction_intervals(&self, rows: Rows<'_>, level: f64) -> Result<Vec<Interval>> {
        check_level(level)?;
        let (solution, panel) = (self.converged()?, &self.panel);
        if panel.layout.factors > 1 || !solution.penalised.is_empty() {
            return Err(
                self.unsupported("intervals under a penalty, or with several absorbed factors")
            );
        }
        let (sums, predictions) = (&solution.projection.sums, self.predict_batch(rows)?);
        let (fit, bread) =
            (solution.least_squares(panel, sums), Bread::new(&panel.within.settings, sums));
        let spreads: Vec<_> = (0..self.targets()).map(|target| fit.spread(target, level)).collect();
        let (mut intervals, mut scores) =
            (Vec::with_capacity(predictions.len()), Scores::default());
        for (part, predictions) in predictions.chunks(PART_ROWS * self.targets()).enumerate() {
            let (first, count) = (part * PART_ROWS, predictions.len() / self.targets());
            self.write_scores(
                Batch::new(rows.slice(first..first + count), predictions),
                0,
                &mut scores,
            )?;
            let within = bread.leverages(MatRef::from_row_major_slice(
                &scores.deviations,
                count,
                sums.columns(),
            ));
            for ((row, within), &level) in
                predictions.chunks(self.targets()).zip(within).zip(&scores.levels)
            {
                let leverage = within + panel.levels.weight(level as usize).recip();
                intervals.extend(
                    row.iter()
                        .zip(&spreads)
                        .map(|(&prediction, &spread)| Interval::new(prediction, leverage, spread)),
                );
            }
        }
        Ok(intervals)
    }
}
