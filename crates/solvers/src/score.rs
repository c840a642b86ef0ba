//! How well predictions match targets.

use crate::rows::{LARGEST_WEIGHT, is_safe};
use crate::{Family, Fault};

/// The weighted errors of one target's predictions, gathered a row at a time.
///
/// ```
/// let mut score = ksgd::Score::default();
/// for (target, prediction) in [(1.0, 2.0), (3.0, 3.0), (5.0, 4.0)] {
///     score.add(target, prediction, 1.0)?;
/// }
/// assert_eq!((score.rows(), score.mae(), score.r2()), (3, Some(2.0 / 3.0), Some(0.75)));
/// assert!(score.add(1.0, f64::NAN, 1.0).is_err() && score.rows() == 3);
/// # Ok::<(), ksgd::Fault>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    rows: u64,
    weight: f64,
    squared_errors: f64,
    absolute_errors: f64,
    deviance: f64,
    mean: f64,
    /// The targets' squared distances from their mean.
    spread: f64,
}

impl Score {
    /// Adds a row, unless its weight is 0.
    ///
    /// # Errors
    /// If the weight is negative or any of the three is not finite; nothing changes then.
    pub fn add(&mut self, target: f64, prediction: f64, weight: f64) -> Result<(), Fault> {
        self.add_in(Family::Gaussian, target, prediction, weight)
    }

    /// [`add`](Self::add) with the [deviance](Self::mean_deviance) of this family.
    ///
    /// # Errors
    /// As that, or if the target is outside the family's range.
    pub fn add_in(
        &mut self,
        family: Family,
        target: f64,
        prediction: f64,
        weight: f64,
    ) -> Result<(), Fault> {
        if !(0.0..=LARGEST_WEIGHT).contains(&weight) {
            return Err(Fault::Weight(weight));
        }
        if !is_safe::<f64>(target * target * weight.max(1.0)) {
            return Err(Fault::Target(target));
        }
        if !prediction.is_finite() {
            return Err(Fault::NotFinite(prediction));
        }
        Fault::check_target(family, target)?;
        if weight > 0.0 {
            self.deviance += weight * family.deviance(target, prediction);
            let (miss, step) = (target - prediction, target - self.mean);
            self.rows += 1;
            self.weight += weight;
            self.squared_errors += weight * miss * miss;
            self.absolute_errors += weight * miss.abs();
            // West's update, which an offset in the targets does not disturb.
            self.mean += step * (weight / self.weight);
            self.spread += weight * step * (target - self.mean);
        }
        Ok(())
    }

    /// How many rows of non-zero weight there are.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The mean squared error, if there is a row.
    pub fn mse(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.squared_errors / self.weight)
    }

    /// The mean deviance, if there is a row. Under least squares it is the mean squared error.
    pub fn mean_deviance(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.deviance / self.weight)
    }

    /// The mean absolute error, if there is a row.
    pub fn mae(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.absolute_errors / self.weight)
    }

    /// The share of the targets' variance that the predictions explain, if the targets vary.
    pub fn r2(&self) -> Option<f64> {
        (self.spread > 0.0).then(|| 1.0 - self.squared_errors / self.spread)
    }
}
