//! Tells rows in order from shuffled ones, by von Neumann's ratio of their targets.
//!
//! Unlike a running correlation it merges, so it also finds shards that each hold one class.

/// Fewer rows than this cannot tell order from chance.
const ROWS_TO_JUDGE: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Order {
    previous: Option<f64>,
    /// The number of rows, their targets' sum and sum of squares, and the squares of the changes.
    pub sums: [f64; 4],
}

impl Order {
    #[cfg(feature = "save")]
    pub fn resumed(sums: [f64; 4]) -> Self {
        Self { previous: None, sums }
    }

    #[inline]
    pub fn observe(&mut self, target: f64) {
        let change = self.previous.replace(target).map_or(0.0, |previous| target - previous);
        self.merge([1.0, target, target * target, change * change]);
    }

    #[inline]
    pub fn merge(&mut self, sums: [f64; 4]) {
        self.sums.iter_mut().zip(sums).for_each(|(ours, theirs)| *ours += theirs);
    }

    /// Whether the lag-1 correlation is above ½.
    pub fn is_ordered(&self) -> bool {
        let [rows, sum, squares, changes] = self.sums;
        rows >= ROWS_TO_JUDGE && changes < squares * (1.0 - 1e-9) - sum * sum / rows
    }
}
