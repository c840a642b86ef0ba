//! What a [fused sweep](super::fused) is given, and what it returns.

use super::Stored;
use crate::Real;

/// The state of some columns, in padded slices.
pub struct State<'a, T> {
    /// `b`.
    pub slopes: &'a mut [T],
    /// `C`, the inverse of the diagonal.
    pub covariance: &'a mut [T],
    /// The oldest row, which the sweep replaces with the new one.
    pub slot: &'a mut [T],
    /// The other `m` rows.
    pub stored: Stored<'a, T>,
    /// The origin and offset of the means, if rows are to be centred.
    pub means: Option<(&'a [T], &'a mut [T])>,
    /// The sums of squares and the prior, if the prior follows the variances; else it is 1.
    pub spread: Option<(&'a mut [T], &'a [T])>,
}

impl<'a, T: Real> State<'a, T> {
    /// Takes the first `columns` columns, in whole registers, and keeps the rest. The parts can be
    /// swept apart, on other threads too, and their results added.
    ///
    /// # Panics
    /// If there are not that many.
    #[inline(always)]
    #[must_use]
    pub fn split_off(&mut self, columns: usize) -> Self {
        let take =
            |slice: &mut &'a mut [T]| slice.split_off_mut(..columns).expect("enough columns");
        let share = |slice: &mut &'a [T]| slice.split_off(..columns).expect("enough columns");
        let stored = self.stored;
        self.stored = stored.skip_columns(columns);
        Self {
            slopes: take(&mut self.slopes),
            covariance: take(&mut self.covariance),
            slot: take(&mut self.slot),
            stored,
            means: self.means.as_mut().map(|(origin, offset)| (share(origin), take(offset))),
            spread: self.spread.as_mut().map(|(squares, prior)| (take(squares), share(prior))),
        }
    }
}

/// What the previous row has left to do.
#[derive(Clone, Copy)]
pub struct Pending<'a, T> {
    /// `η r w`, for `b += C U' step`. Its length gives `m + 1`.
    pub step: &'a [T],
    /// The means move by this multiple of the previous row.
    pub gain: T,
    /// The sums of squares gain this multiple of its square: 1, or 0 if they have it already.
    pub count: T,
    /// The diagonal gains this multiple of the oldest row's square: `1/γ` in the paper's form.
    pub fold: T,
    /// The forgetting factor, for the sums of squares and the diagonal above its prior.
    pub forgetting: T,
}

/// The row to measure.
#[derive(Clone, Copy)]
pub struct NewRow<'a, T> {
    /// Its features.
    pub x: &'a [T],
    /// The window stores `scale · (x − mean)`.
    pub scale: T,
    /// The prior must rise where it is below this multiple of the sum of squares.
    pub prior_per_square: T,
    /// How many bytes past its place in `x` the sweep prefetches. See [`prefetch_distance`].
    pub ahead: usize,
    /// Whether a sweep with `m = 1` starts with the last columns. See [`goes_backwards`].
    pub backwards: bool,
}

/// How far ahead to prefetch, where rows of `columns` numbers follow one another in memory.
#[inline(always)]
pub fn prefetch_distance<T>(columns: usize) -> usize {
    // A whole row, if that hides the latency and the second-level cache has room for it.
    let bytes = columns * size_of::<T>();
    if (4 << 10..32 << 10).contains(&bytes) { bytes } else { 4 << 10 }
}

/// Whether to sweep row number `row` backwards. Where the state is a few times the first-level
/// cache, each sweep starts with the columns that the last one has left there.
#[inline(always)]
pub fn goes_backwards<T>(columns: usize, row: u64) -> bool {
    let bytes = columns * size_of::<T>();
    bytes > 10 << 10 && prefetch_distance::<T>(columns) == bytes && row % 2 == 1
}

/// What a sweep found, besides `U C U'`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measured {
    /// `(x − mean)'b`.
    pub dot: f64,
    /// Whether the prior must rise in some column.
    pub rising: bool,
}

impl core::ops::AddAssign for Measured {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.dot += other.dot;
        self.rising |= other.rising;
    }
}
