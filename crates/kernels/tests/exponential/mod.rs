//! `exp` and `ln` against the system's, which are within one unit in the last place.

use ksgd_kernels::{Level, dispatch, for_each_vector};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

dispatch! {
    fn apply<'a>(simd, x: &'a mut [f64], logarithm: bool) {
        for_each_vector::<f64, S, 1>(simd, x.len(), #[inline(always)] |at| {
            at.store(x, if logarithm { at.load(x).ln() } else { at.load(x).exp() });
        });
    }
}

fn assert_within_two_units(points: &[f64], logarithm: bool) {
    for level in Level::all() {
        let mut found = points.to_vec();
        apply(level, &mut found, logarithm);
        for (x, found) in points.iter().zip(found) {
            let expected = if logarithm { x.ln() } else { x.exp() };
            let units = found.to_bits().abs_diff(expected.to_bits());
            assert!(units <= 2, "{}: {found:e} for {expected:e} at {x:e}", level.name());
        }
    }
}

/// Exponents of every size up to 708, of both signs.
fn exponents() -> Vec<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let point = |i: i32| random.random_range(-708.0..708.0) * 0.5_f64.powi(i % 60);
    (0..100_000).map(point).chain([0.0, 708.0, -708.0]).collect()
}

#[test]
fn exp_is_within_two_units_in_the_last_place() {
    assert_within_two_units(&exponents(), false);
}

#[test]
fn ln_is_within_two_units_in_the_last_place() {
    let points = exponents().into_iter().map(f64::exp).chain([f64::MIN_POSITIVE, f64::MAX]);
    assert_within_two_units(&points.collect::<Vec<_>>(), true);
}

#[test]
fn exp_saturates_and_keeps_nan() {
    for level in Level::all() {
        let mut x = [f64::NEG_INFINITY, -708.0, 1e300, 708.0, f64::NAN];
        apply(level, &mut x, false);
        assert!(x[0] == x[1] && x[0].is_normal() && x[2] == x[3] && x[2].is_normal(), "{x:?}");
        assert!(x[4].is_nan());
    }
}
