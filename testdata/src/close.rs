//! Comparing computed numbers with expected ones.

/// Asserts that each number is within `tolerance` of the expected one, relatively if that is
/// larger than 1.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_within(found, expected, |expected| tolerance * expected.abs().max(1.0));
}

/// Asserts that each number is within what `bound` gives for the expected one.
#[track_caller]
pub fn assert_within(found: &[f64], expected: &[f64], bound: impl Fn(f64) -> f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (&a, &b)) in found.iter().zip(expected).enumerate() {
        assert!((a - b).abs() <= bound(b), "at {index}: {a:e}, expected {b:e}");
    }
}
