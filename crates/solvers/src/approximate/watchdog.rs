//! Tells a fit that has diverged from one that has met an outlier.

/// A prediction this many times the largest target is a strike.
const WILD: f64 = 1e3;
/// Each sane prediction takes a strike back, so only a lasting run of wild ones gets here.
const MOST_STRIKES: u32 = 16;

/// Watches the size of the predictions. Feed it deviations from the target's mean where there is
/// an intercept, and keep the value it returns once the row is accepted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Watchdog {
    largest_target: f64,
    strikes: u32,
}

impl Watchdog {
    /// The largest target to within a factor of two, which a file may hold.
    #[cfg(feature = "save")]
    pub fn target_size(self) -> f64 {
        super::snapshot::magnitude(self.largest_target)
    }

    /// Goes on from a saved [`target_size`](Self::target_size).
    #[cfg(feature = "save")]
    pub fn resumed(target_size: f64) -> Self {
        Self { largest_target: target_size, strikes: 0 }
    }

    /// The state after one more row, or `None` if the fit has diverged.
    #[inline(always)]
    pub fn after(self, prediction: f64, target: f64) -> Option<Self> {
        let mut largest_target = larger(self.largest_target, target.abs());
        if self.largest_target == 0.0 {
            // A prediction before any non-zero target comes from the starting slopes.
            largest_target = larger(largest_target, prediction.abs());
        }
        let sane = prediction.abs() <= WILD * largest_target;
        let strikes =
            if sane { self.strikes.saturating_sub(1) } else { self.strikes.saturating_add(1) };
        (strikes < MOST_STRIKES).then_some(Self { largest_target, strikes })
    }
}

/// `f64::max` costs more, for its care of NaN. This gives `a` if `b` is NaN.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}
