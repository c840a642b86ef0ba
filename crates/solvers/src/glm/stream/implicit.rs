//! The implicit Kalman step, which is one scalar equation for every method.
//!
//! Before a row, its linear predictor has mean `a = x'b` and variance `v = x'J⁻¹x`. The most
//! probable value after it solves `η = a + v g`, with `g = w · score(η)`. Then `b += J⁻¹x g` and
//! `J += h x x'`, where `h` is the working weight at `η`. Taking `g` and `h` at `a` instead, as the
//! extended Kalman filter does, diverges.

use ksgd_kernels::{Level, Vector, dispatch};

use crate::Family;

/// The most lanes of any level.
const MOST_LANES: usize = 8;
/// Bisection alone would narrow any bracket in fewer.
const MOST_ITERATIONS: usize = 1200;
/// No step goes further, since `exp` does not.
const LARGEST_LINK: f64 = 700.0;
/// The expected curvature stands for a row's own only within this factor. A row that is left far from
/// its target would otherwise fix a wrong slope.
const TRUSTED: f64 = 20.0;
/// Newton's last step may be this long. It leaves an error of about its square.
pub(super) const TIGHT: f64 = 1e-9;
pub(super) const LOOSE: f64 = 0.03;

/// What is known of a row besides its features.
#[derive(Clone, Copy, Debug)]
pub(in crate::glm) struct Observation {
    pub target: f64,
    pub weight: f64,
    pub offset: f64,
}

/// The belief about a row's linear predictor, without its offset.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Forecast {
    pub mean: f64,
    pub variance: f64,
}

/// The solution of the equation.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Step {
    /// `η`, without the offset.
    pub linear: f64,
    /// `g`.
    pub score: f64,
    /// `h`.
    pub weight: f64,
}

impl Step {
    /// The weight and target with which least squares takes this same step. A weight too small
    /// to carry the score is raised.
    pub fn working_row(self, row_weight: f64) -> (f64, f64) {
        let weight = self.weight.max(self.score.abs() * 1e-4).max(row_weight * 1e-20);
        (weight, self.linear + self.score / weight)
    }
}

/// The step of a row of positive weight, under each of several forecasts.
#[inline]
pub(super) fn solve<const N: usize>(
    level: Level,
    family: Family,
    row: Observation,
    forecasts: [Forecast; N],
    tolerance: f64,
) -> [Step; N] {
    let mut steps = [Step::default(); N];
    solve_lanes(level.up_to_256_bits(), family, row, &forecasts, tolerance, &mut steps);
    steps
}

dispatch! {
    /// Newton's method, with a bisection wherever it leaves the bracket or is slow.
    fn solve_lanes<'a>(
        simd, family: Family, row: Observation, forecasts: &'a [Forecast], tolerance: f64,
        steps: &'a mut [Step]
    ) {
        macro_rules! splat {
            ($($value:expr),*) => { ($(Vector::<f64, S>::splat(simd, $value)),*) };
        }
        let (zero, half, one, rounding) = splat!(0.0, 0.5, 1.0, 1e-14);
        let (y, weight, tolerance) = splat!(row.target, row.weight, tolerance);
        let perfect = Vector::splat(simd, family.link(row.target).clamp(-LARGEST_LINK, LARGEST_LINK));
        let lanes = Vector::<f64, S>::LANES;
        for (forecasts, steps) in forecasts.chunks(lanes).zip(steps.chunks_mut(lanes)) {
            let mut given = [[0.0; MOST_LANES]; 2];
            for (lane, forecast) in forecasts.iter().enumerate() {
                (given[0][lane], given[1][lane]) = (forecast.mean + row.offset, forecast.variance);
            }
            let (a, v) = (Vector::load(simd, &given[0], 0), Vector::load(simd, &given[1], 0));
            let (reach, mut linear, mut at) = (v * weight, a, family.derivatives(y, a));
            // The root lies between `a` and the nearer of the explicit step and a perfect fit.
            let explicit = reach.mul_add(at.score, a);
            let far = (explicit - a).abs().if_greater((perfect - a).abs(), perfect, explicit);
            let (mut low, mut high) = (a.if_greater(far, far, a), a.max(far));
            let (mut last, mut before_last, mut newton) = splat!(f64::MAX, f64::MAX, 0.0);
            for _ in 0..MOST_ITERATIONS {
                let shortfall = reach.mul_add(at.score, a - linear);
                low = shortfall.if_greater(zero, linear, low);
                high = zero.if_greater(shortfall, linear, high);
                newton = shortfall / reach.mul_add(at.curvature, one);
                // Every comparison is false for the NaN of an overflow, which therefore bisects.
                let (enough, width) = (rounding.mul_add(linear.abs(), tolerance), high - low);
                let bisection = half.mul_add(width, low) - linear;
                let allowed = width.if_greater(half * before_last, half * before_last, width + enough);
                newton = allowed.max(enough).if_greater(newton.abs(), newton, bisection);
                if !newton.abs().any_greater(enough) {
                    break;
                }
                (before_last, last, linear) = (last, newton.abs(), linear + newton);
                at = family.derivatives(y, linear);
            }
            // Each form of `g` cancels where the other does not.
            let linear = linear + newton;
            let tangent = weight * newton.neg_mul_add(at.curvature, at.score);
            let score = (reach * at.curvature).if_greater(one, (linear - a) / v, tangent);
            let mut curvature = at.curvature;
            if !family.is_canonical() {
                let (most, least) = (curvature * splat!(TRUSTED), curvature * splat!(1.0 / TRUSTED));
                curvature = one.if_greater(most, most, one).max(least);
            }
            let information = weight * curvature;
            let mut found = [[0.0; MOST_LANES]; 3];
            linear.store(&mut found[0], 0);
            score.store(&mut found[1], 0);
            information.store(&mut found[2], 0);
            for (lane, step) in steps.iter_mut().enumerate() {
                let linear = found[0][lane] - row.offset;
                *step = Step { linear, score: found[1][lane], weight: found[2][lane] };
            }
        }
    }
}
