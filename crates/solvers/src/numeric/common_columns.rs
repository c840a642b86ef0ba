//! Centring the columns that most sparse rows hold. That adds few entries to a row, and keeps a year
//! or a timestamp from being mistaken for the intercept.
//!
//! The model is `intercept + Σ slope · (x − centre)`. Whenever a centre moves, its owner lets the
//! intercept make up for it, so the centres change how a model learns and never what it predicts.
//! A centred column's scale is the recent mean square of its deviations.

use std::hint::select_unpredictable;

use super::rounding::rounding_level;

/// A column is centred once this share of the rows has held it, until fewer than the second have.
pub(crate) const COMMON_SHARE: f64 = 0.75;
pub(crate) const RARE_SHARE: f64 = 0.65;
/// A square this many times its column's scale is wild, and so is such a scale beside a square.
pub(crate) const WILD: f64 = 400.0;
/// A centre follows the mean. But while a deviation's square is below this share of the scale, it
/// moves [`FAST_RATE`] times as fast, so that a wild first value fades as `rows⁻³`.
const SMALL_DEVIATION: f64 = 1.0 / 16.0;
const FAST_RATE: f64 = 3.0;

/// How a centre follows a value.
#[derive(Clone, Copy, Debug, Default)]
enum Pace {
    /// A wild value must not drag the centre away.
    #[default]
    Never,
    Mean,
    Fast,
    /// The column has stopped varying. If the centre only crept up on it, the scale would shrink
    /// with the deviations, and the slope would wind up.
    AtOnce,
}

/// The share of a deviation that its centre moves by, at each [`Pace`].
#[derive(Clone, Copy)]
pub(crate) struct Shares([f64; 4]);

impl Shares {
    /// For a row of this `weight`, which the `total` includes.
    #[inline(always)]
    pub fn new(weight: f64, total: f64) -> Self {
        let fast = FAST_RATE * weight / (total + (FAST_RATE - 1.0) * weight);
        Self([0.0, weight / total, fast, 1.0])
    }
}

/// A centred column's value in the row being learned.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sighting {
    pub value: f64,
    deviation: f64,
    pace: Pace,
    /// The value in the last row that was learned.
    previous: f64,
}

impl Sighting {
    /// Takes note of a `value`, and returns its deviation. That is 0 if it is only rounding.
    #[inline(always)]
    pub fn deviation(&mut self, value: f64, centre: f64, scale: f64) -> f64 {
        let deviation = value - centre;
        let is_rounding = deviation.abs() <= rounding_level::<f64>() * centre.abs();
        (self.value, self.deviation) = (value, if is_rounding { 0.0 } else { deviation });
        let square = self.deviation * self.deviation;
        self.pace = if (scale > 0.0) & (square > WILD * scale) {
            Pace::Never
        } else if (value == self.previous) & (WILD * square < scale) {
            Pace::AtOnce
        } else {
            select_unpredictable(square < SMALL_DEVIATION * scale, Pace::Fast, Pace::Mean)
        };
        self.deviation
    }

    /// Moves the `centre` once the row has been learned, and returns how far.
    #[inline(always)]
    pub fn follow(&mut self, centre: &mut f64, shares: Shares) -> f64 {
        let moved = *centre + shares.0[self.pace as usize] * self.deviation;
        self.previous = self.value;
        moved - std::mem::replace(centre, moved)
    }
}

/// The centre and the new scale of a column that this `share` of the rows has held. No sum of its
/// values has been kept, so its latest `value` stands for them.
pub(crate) fn first_centre(share: f64, value: f64, scale: f64) -> (f64, f64) {
    let centre = share * value.abs().min(scale.sqrt()).copysign(value);
    (centre, (share * scale - centre * centre).max(0.0))
}
