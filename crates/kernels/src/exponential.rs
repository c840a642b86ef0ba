//! The exponential and the natural logarithm of each lane, in double precision.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use crate::{Simd, Vector};

/// `ln 2` in two parts. The first has 21 trailing zeros, so its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;
/// From here to twice as much, the numbers are the integers, and the low bits count them.
const INTEGERS: f64 = (1_u64 << 52) as f64;
const BIAS: f64 = 1023.0;

/// `(eʳ − 1 − r) / r² = Σ rᵏ / (k + 2)!`, whose rest is below rounding for `|r| ≤ ½ ln 2`.
const EXP_SERIES: [f64; 12] = {
    let (mut terms, mut factorial, mut k) = ([0.0; 12], 1.0, 0);
    while k < terms.len() {
        factorial *= (k + 2) as f64;
        terms[k] = 1.0 / factorial;
        k += 1;
    }
    terms
};

/// `(2 atanh s − 2s) / s³ = Σ 2 s²ᵏ / (2k + 3)`, likewise for `|s| ≤ 3 − 2√2`.
const ATANH_SERIES: [f64; 10] = {
    let (mut terms, mut k) = ([0.0; 10], 0);
    while k < terms.len() {
        terms[k] = 2.0 / (2 * k + 3) as f64;
        k += 1;
    }
    terms
};

impl<S: Simd> Vector<f64, S> {
    /// `eˣ` to within two units in the last place. `x` is first brought within ±708, so the result
    /// is always normal and finite. NaN gives NaN.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let (low, high) = (self.constant(-708.0), self.constant(708.0));
        let x = low.if_greater(self, low, self.if_greater(high, high, self));
        // x = k ln 2 + r
        let rounder = self.constant(INTEGERS + BIAS);
        let biased = x.mul_add(self.constant(LOG2_E), rounder);
        let k = biased - rounder;
        let r = k.neg_mul_add(self.constant(LN_2_HIGH), x);
        let r = k.neg_mul_add(self.constant(LN_2_LOW), r);
        let near_one = r.polynomial(&EXP_SERIES).mul_add(r * r, r) + self.constant(1.0);
        near_one
            * biased.map_bits(
                #[inline(always)]
                |bits| bits << 52,
            )
    }

    /// `ln x` to within two units in the last place, for `x` positive, normal and finite.
    #[inline(always)]
    pub fn ln(self) -> Self {
        // x = 2ᵏ (1 + f), with 1 + f from √½ to √2.
        const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
        let shifted = self.map_bits(
            #[inline(always)]
            |bits| bits.wrapping_add(1.0_f64.to_bits() - LEAST),
        );
        let biased = shifted.map_bits(
            #[inline(always)]
            |bits| bits >> 52 | INTEGERS.to_bits(),
        );
        let k = biased - self.constant(INTEGERS + BIAS);
        let f = shifted.map_bits(
            #[inline(always)]
            |bits| (bits & ((1 << 52) - 1)) + LEAST,
        ) - self.constant(1.0);
        // ln(1 + f) = 2 atanh s, and 2s = f − sf keeps the rounding of s out of the leading term.
        let s = f / (f + self.constant(2.0));
        let square = s * s;
        let excess = square.neg_mul_add(square.polynomial(&ATANH_SERIES), f);
        let fraction = f - s.mul_add(excess, k * self.constant(-LN_2_LOW));
        k.mul_add(self.constant(LN_2_HIGH), fraction)
    }

    /// `Σ terms[k] · selfᵏ` for an even count of terms, in two chains that can overlap.
    #[inline(always)]
    fn polynomial<const N: usize>(self, terms: &[f64; N]) -> Self {
        let square = self * self;
        let (mut even, mut odd) = (self.constant(terms[N - 2]), self.constant(terms[N - 1]));
        for pair in (0..N / 2 - 1).rev() {
            even = even.mul_add(square, self.constant(terms[2 * pair]));
            odd = odd.mul_add(square, self.constant(terms[2 * pair + 1]));
        }
        odd.mul_add(self, even)
    }
}
