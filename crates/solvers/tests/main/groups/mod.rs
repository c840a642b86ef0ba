//! Groups, windows and decay, on codes and through frames.

mod codes;
mod untidy;

use ksgd::Options;

/// Options from `name=value` words.
fn options(words: &str) -> Options {
    let mut options = Options::default();
    for (name, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
        options.set(name, value).unwrap();
    }
    options
}

/// NaN matches only NaN.
#[track_caller]
fn assert_alike(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (i, (a, b)) in found.iter().zip(expected).enumerate() {
        let is_close = (a - b).abs() <= tolerance * b.abs().max(1.0);
        assert!(is_close || a.is_nan() && b.is_nan(), "entry {i}: {a} is not {b}");
    }
}
