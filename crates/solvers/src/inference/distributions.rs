//! Student's t and Fisher's F, right for any number of degrees of freedom.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::beta::checked_beta_reg;
use statrs::function::gamma::checked_gamma_ur;

/// From here on the series for the quantile is exact to rounding, and statrs starts to drift.
const SERIES_DF: f64 = 1e3;
/// From here on the limit of the tail is more accurate than the incomplete beta function.
const LIMIT_DF: f64 = 1e6;

/// The probability that `F(numerator, denominator)` is above `f`. `t²` is `F(1, df)`.
pub(crate) fn f_tail(f: f64, numerator: f64, denominator: f64) -> f64 {
    if denominator == f64::INFINITY && f > 0.0 && f.is_finite() {
        return checked_gamma_ur(numerator / 2.0, numerator * f / 2.0).unwrap_or(1.0);
    }
    let ratio = numerator * f / denominator.min(f64::MAX);
    if ratio <= 0.0 || ratio == f64::INFINITY {
        return f64::from(ratio <= 0.0);
    }
    let tail = if denominator < LIMIT_DF {
        checked_beta_reg(denominator / 2.0, numerator / 2.0, 1.0 / (1.0 + ratio)).ok()
    } else {
        // Bartlett's form of the likelihood ratio is χ² up to terms in 1 / denominator².
        let chi_squared = (denominator + numerator / 2.0 - 1.0) * ratio.ln_1p();
        checked_gamma_ur(numerator / 2.0, chi_squared / 2.0).ok()
    };
    tail.unwrap_or(1.0)
}

/// The `t` with probability `level` between `−t` and `t`.
pub(crate) fn critical_t(level: f64, df: f64) -> f64 {
    let below = (1.0 - level) / 2.0;
    if df < SERIES_DF
        && let Ok(student) = StudentsT::new(0.0, 1.0, df)
    {
        return -student.inverse_cdf(below);
    }
    // Fisher's expansion about the normal quantile.
    let z = -Normal::standard().inverse_cdf(below);
    let s = z * z;
    let terms = [
        (s + 1.0) / 4.0,
        ((5.0 * s + 16.0) * s + 3.0) / 96.0,
        (((3.0 * s + 19.0) * s + 17.0) * s - 15.0) / 384.0,
    ];
    z * (1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) / df))
}
