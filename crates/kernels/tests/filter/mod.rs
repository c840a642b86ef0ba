//! The fixed-size filter against a batch fit, and on the streams that wind up the textbook one.

use std::array::from_fn;

use ksgd_kernels::filter::{Filter, FilterError};
use ksgd_kernels::{Level, Real};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::lanes::least_squares;

fn noise(seed: u64) -> impl FnMut() -> f64 {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    move || random.random_range(-1.0..1.0)
}

fn check_against_batch<T: Real, const N: usize>(level: Level, intercept: bool, forgetting: f64) {
    let mut next = noise(N as u64);
    let empty = if intercept { Filter::<T, N>::new() } else { Filter::without_intercept() };
    let mut filter = empty.with_level(level).with_forgetting(T::from_f64(forgetting)).unwrap();
    let (mut rows, mut weights) = (Vec::new(), Vec::<f64>::new());
    let features = |x: &[T; N]| -> Vec<f64> {
        intercept.then_some(1.0).into_iter().chain(x.map(T::to_f64)).collect()
    };
    let scale = |k: usize| 10_f64.powi(k as i32 % 5 - 2);
    for _ in 0..200 {
        let x: [T; N] = from_fn(|k| T::from_f64((0.5 + next()) * scale(k)));
        let (y, weight) =
            (T::from_f64(x[0].to_f64() / scale(0) + next()), T::from_f64(1.5 + next()));
        let before = filter.predict(&x).to_f64();
        let prediction = filter.learn_weighted(&x, y, weight).unwrap().to_f64();
        assert!(rows.len() < 2 * N || (prediction - before).abs() < 1e3 * T::EPSILON);
        weights.iter_mut().for_each(|weight| *weight *= T::from_f64(forgetting).to_f64());
        weights.push(weight.to_f64());
        rows.push([features(&x), vec![y.to_f64()]].concat());
    }
    let (expected, bound) = (least_squares(&rows, &weights), 1e3 * T::EPSILON);
    let (first, slopes) = expected.coefficients.split_at(intercept.into());
    assert!((filter.intercept().to_f64() - first.iter().sum::<f64>()).abs() < bound);
    for (k, (found, slope)) in filter.slopes().iter().zip(slopes).enumerate() {
        assert!((found.to_f64() - slope).abs() * scale(k) < bound, "{found:?} is not {slope}");
    }
    if intercept && forgetting == 1.0 {
        // At the origin the prediction is the intercept. In f32 a few early rows may be left out
        // of the noise.
        let forecast = filter.forecast(&[T::ZERO; N]);
        let ratio = forecast.variance.to_f64() / expected.errors[0].powi(2);
        assert!((ratio - 1.0).abs() < if size_of::<T>() == 8 { 1e-9 } else { 0.05 }, "{ratio}");
    }
}

#[test]
fn the_filter_is_the_batch_fit() {
    for level in Level::all() {
        for (intercept, forgetting) in [(true, 1.0), (true, 0.97), (false, 1.0), (false, 0.97)] {
            check_against_batch::<f64, 2>(level, intercept, forgetting);
            check_against_batch::<f64, 9>(level, intercept, forgetting);
            check_against_batch::<f32, 2>(level, intercept, forgetting);
            check_against_batch::<f32, 18>(level, intercept, forgetting);
        }
    }
}

fn check_rest<T: Real>(forgetting: f64, resting: impl Fn(f64, f64) -> f64, resolution: f64) {
    let (mut next, number) = (noise(3), T::from_f64);
    let filter = Filter::<T, 2>::new().with_forgetting(number(forgetting)).unwrap();
    let mut filter = filter.with_resolution([T::ZERO, number(resolution)]).unwrap();
    let mut worst: f64 = 0.0;
    for i in 0..42_000 {
        let a = next();
        let b = if (1000..41_000).contains(&i) { resting(a, next()) } else { next() };
        let truth = 1.0 + 2.0 * a - 3.0 * b;
        let prediction = filter.learn(&[number(a), number(b)], number(truth + 0.01 * next()));
        if i > 20 {
            worst = worst.max((prediction.unwrap().to_f64() - truth).abs());
        }
        if i == 40_999 {
            assert!(filter.forecast(&[T::ONE, -T::ONE]).variance.to_f64().is_finite());
            assert!((filter.slopes()[1].to_f64() + 3.0).abs() < 0.1, "{:?}", filter.slopes());
        }
    }
    assert!(worst < 0.5, "{worst} in {} at {forgetting}", T::NAME);
}

#[test]
fn a_resting_column_keeps_its_slope() {
    fn check<T: Real>(forgetting: f64) {
        check_rest::<T>(forgetting, |_, _| 0.0, 0.0);
        check_rest::<T>(forgetting, |_, _| 0.7, 0.0);
        check_rest::<T>(forgetting, |a, _| 0.3 * a + 0.1, 0.0);
        check_rest::<T>(forgetting, |_, jitter| 0.7 + 1e-3 * jitter, 5e-3);
    }
    for forgetting in [0.9, 0.99, 0.999] {
        check::<f64>(forgetting);
        check::<f32>(forgetting);
    }
}

#[test]
fn an_offset_costs_no_digits_and_an_outlier_fades() {
    let (mut next, mut filter) = (noise(1), Filter::<f64, 2>::new().with_forgetting(0.95).unwrap());
    for i in 0..3000 {
        let (t, a) = (f64::from(i), if i == 50 { 1e14 } else { next() });
        filter.learn(&[1.7e9 + t, a], if i == 50 { 0.0 } else { 0.25 * t + a }).unwrap();
    }
    let [t, a] = filter.slopes();
    assert!((t - 0.25).abs() < 1e-12 && (a - 1.0).abs() < 1e-11, "{t} {a}");
}

#[test]
fn a_refused_row_changes_nothing() {
    let (mut next, mut filter) = (noise(2), Filter::<f32, 2>::new());
    for _ in 0..70 {
        let before = format!("{filter:?}");
        assert_eq!(filter.learn(&[1.0, f32::NAN], 1.0), Err(FilterError::Value(1)));
        assert_eq!(filter.learn(&[1e30, 0.0], 1.0), Err(FilterError::Value(0)));
        assert_eq!(filter.learn(&[1.0, 1.0], f32::INFINITY), Err(FilterError::Target));
        assert_eq!(filter.learn_weighted(&[1.0, 1.0], 1.0, -1.0), Err(FilterError::Weight));
        filter.learn_weighted(&[1.0, 1.0], 1.0, 0.0).unwrap();
        assert_eq!(format!("{filter:?}"), before);
        filter.learn(&[1e-13 * next() as f32, next() as f32], next() as f32).unwrap();
    }
    let before = format!("{filter:?}");
    assert_eq!(filter.learn(&[1e14, 0.0], 1.0), Err(FilterError::Overflow));
    assert_eq!(format!("{filter:?}"), before);
    assert_eq!(filter.with_forgetting(0.0).err(), Some(FilterError::Forgetting));
}
