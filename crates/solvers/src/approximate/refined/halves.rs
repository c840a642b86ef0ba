//! Two-fold cross-validation within the passes, which finds how much the batch fit needs shrinking.
//!
//! Each half of the rows gets its own ridge fit. Once both have settled, one more pass predicts each
//! half from the other.

use super::calibration::{Calibration, Spread};
use super::centred::Row;
use super::descent::Descent;
use super::moments::{Moments, dot, scramble};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};

/// The fits have settled when two steps each gain less than this, or after so many steps.
const SETTLED: (f64, u64) = (2e-3, 20);

#[derive(Clone, Debug)]
pub(super) struct Halves {
    fits: [Descent; 2],
    /// The wrapping sum of the bits of one half's targets, in the first pass and in this one. They
    /// differ if the rows have come in another order, which mixes the halves.
    checksums: [u64; 2],
    /// One for each target in the last pass, and none before.
    trials: Vec<Trial>,
}

#[derive(Clone, Debug)]
struct Trial {
    /// The target's mean, and each fit's prediction at the origin less that mean.
    mean: f64,
    at_origin: [f64; 2],
    spread: Spread,
    calibration: Calibration,
}

/// How a pass has left the halves.
pub(super) enum Outcome {
    Unsettled,
    Mixed,
    /// What to multiply each target's slopes by.
    Factors(Vec<f64>),
}

impl Halves {
    pub fn new(columns: usize, targets: usize, fit_intercept: bool) -> Self {
        // The streaming slopes have seen both halves, so they cannot be the first direction.
        let fit = || Descent::new(vec![vec![0.0; columns]; targets], fit_intercept);
        Self { fits: [fit(), fit()], checksums: [0; 2], trials: Vec::new() }
    }

    #[inline]
    pub fn add_row(&mut self, row: Row<'_>, number: u64) {
        let half = (scramble(number) >> 63) as usize;
        self.checksums[1] =
            self.checksums[1].wrapping_add(half as u64 * scramble(row.y[0].to_bits()));
        if self.trials.is_empty() {
            return self.fits[half].add_row(row);
        }
        for ((trial, slopes), y) in
            self.trials.iter_mut().zip(&self.fits[1 - half].slopes).zip(row.y)
        {
            let (f, y) = (trial.at_origin[1 - half] + row.x.dot(slopes), y - trial.mean);
            let f = trial.calibration.clip([f, y], row.weight, trial.spread);
            trial.calibration.add([f, y], row.weight);
        }
    }

    /// Adds what a copy has gathered in the pass under way.
    pub fn merge(&mut self, other: &Self) {
        self.checksums[1] = self.checksums[1].wrapping_add(other.checksums[1]);
        self.fits.iter_mut().zip(&other.fits).for_each(|(ours, theirs)| ours.merge(theirs));
        for (ours, theirs) in self.trials.iter_mut().zip(&other.trials) {
            ours.calibration.merge(&theirs.calibration);
        }
    }

    /// Ends a pass. The `penalties` and `moments` are those of all the rows.
    pub fn step(&mut self, penalties: &[f64], moments: &Moments) -> Outcome {
        let checksum = std::mem::take(&mut self.checksums[1]);
        if self.fits[0].steps == 0 {
            self.checksums[0] = checksum;
        } else if self.checksums[0] != checksum {
            return Outcome::Mixed;
        }
        if !self.trials.is_empty() {
            let factor = |trial: &Trial| trial.calibration.factor(moments.rows as f64);
            return Outcome::Factors(
                self.trials.iter().map(|it| factor(it).unwrap_or(1.0)).collect(),
            );
        }
        for fit in &mut self.fits {
            // A penalty follows its column's squares, so that of all the rows would give away
            // where the other half has large values.
            let squares = fit.moments.squares.iter().zip(&moments.squares);
            let shares = squares.map(|(own, &all)| if all > 0.0 { 2.0 * (own / all) } else { 0.0 });
            fit.step(
                &shares.zip(penalties).map(|(share, penalty)| share * penalty).collect::<Vec<_>>(),
            );
        }
        self.begin_trials(moments);
        Outcome::Unsettled
    }

    /// Makes the next pass the last, if the fits have settled.
    fn begin_trials(&mut self, moments: &Moments) {
        // The first step had no direction, and so no gain.
        let is_settled = |fit: &Descent| {
            (fit.steps > 2 && fit.has_converged(SETTLED.0)) || fit.steps > SETTLED.1
        };
        if !self.fits.iter().all(is_settled) {
            return;
        }
        let (all, halves) =
            (moments.centred(), self.fits.each_ref().map(|fit| fit.moments.centred()));
        for (t, target) in all.targets.iter().enumerate() {
            let at_origin = [0, 1].map(|half| {
                let at_means = dot(&halves[half].means, &self.fits[half].slopes[t]);
                halves[half].targets[t].mean - at_means - target.mean
            });
            let spread = Spread { variance: target.squares / all.weight, squares: target.squares };
            let calibration = Calibration::default();
            self.trials.push(Trial { mean: target.mean, at_origin, spread, calibration });
        }
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.section("first", |out| self.fits[0].write(out));
        out.section("second", |out| self.fits[1].write(out));
        out.value("checksums", self.checksums);
        let sums = self.trials.iter().map(|trial| trial.calibration.sums());
        out.rows("calibration", &[self.trials.len(), 6], sums);
    }

    #[cfg(feature = "save")]
    pub fn read(
        state: Reader<'_>,
        settings: &super::Settings,
        moments: &Moments,
    ) -> crate::Result<Self> {
        let fit = |name| Descent::read(state.section(name)?, settings);
        let (fits, checksums) = ([fit("first")?, fit("second")?], state.value("checksums")?);
        let mut halves = Self { fits, checksums, trials: Vec::new() };
        halves.begin_trials(moments);
        let saved = Calibration::read(state, halves.trials.len())?;
        halves.trials.iter_mut().zip(saved).for_each(|(trial, sums)| trial.calibration = sums);
        Ok(halves)
    }
}
