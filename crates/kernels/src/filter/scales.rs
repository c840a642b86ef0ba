//! The bound on the variances that rules out wind-up. It is renewed every few rows, since doing so
//! for each would double the cost of a narrow one.

use super::Filter;
use crate::Real;

/// The most rows between renewals.
const LONGEST_PERIOD: u64 = 64;
/// How many times its recent peak a deviation can be without a renewal.
const REACH: f64 = 16.0;
/// The most that weights fall by between renewals, unless one row does more.
const MOST_FADE: f64 = 16.0;

/// One less than the longest period, a power of 2, over which weights fall by at most `MOST_FADE`.
pub(super) fn renewal_mask<T: Real>(forgetting: T) -> u64 {
    let (mut period, mut fade) = (1, forgetting);
    while period < LONGEST_PERIOD && (fade * fade).to_f64() >= 1.0 / MOST_FADE {
        (period, fade) = (2 * period, fade * fade);
    }
    period - 1
}

impl<T: Real, const N: usize> Filter<T, N> {
    #[inline]
    pub(super) fn reaches(&self, row: &[T; N]) -> bool {
        (0..N).all(|k| self.deviation(row, k).magnitude() < self.reach[k])
    }

    /// Moves the origins to the means, and sets each column's rounding level from its latest values
    /// and `row`. Lowering a variance to `1 / rounding²` adds information that agrees with the fit,
    /// so no coefficient moves.
    #[inline(never)]
    pub(super) fn renew_scales(&mut self, row: &[T; N]) {
        let number = T::from_f64;
        let larger = |a: T, b: T| if a > b { a } else { b };
        let smaller = |a: T, b: T| if a < b { a } else { b };
        // About the square root of what weights fade by in a period, as the spreads do.
        let period = number((self.renewal_mask + 1) as f64);
        let fade = T::ONE / (T::ONE + number(0.5) * period * (self.inverse_forgetting - T::ONE));
        for k in 0..N {
            let peak = larger(self.peaks[k], self.deviation(row, k).magnitude());
            move_origin(&mut self.origins[k], &mut self.offsets[k]);
            let mean = self.origins[k].magnitude();
            // A column that rests at 0 keeps the scale that it had.
            let rests =
                row[k] == T::ZERO && peak <= number(MOST_FADE) * mean + number(T::ROOT_TINY);
            let earlier = if rests { self.rounding[k] } else { fade * self.rounding[k] };
            let now = number(4.0 * T::EPSILON) * mean + number(T::ROOT_EPSILON) * peak;
            let rounding = larger(larger(earlier, now), self.resolution[k]);
            self.variances[k] = smaller(self.variances[k], T::ONE / (rounding * rounding));
            self.reach[k] =
                smaller(number(REACH / T::ROOT_EPSILON) * rounding, number(2.0 / T::ROOT_TINY));
            (self.rounding[k], self.peaks[k]) = (rounding, T::ZERO);
        }
        move_origin(&mut self.target_origin, &mut self.target_offset);
    }
}

#[inline(always)]
fn move_origin<T: Real>(origin: &mut T, offset: &mut T) {
    let mean = *origin + *offset;
    *offset -= mean - *origin;
    *origin = mean;
}
