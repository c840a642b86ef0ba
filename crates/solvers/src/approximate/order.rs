//! Tells a stream in time order from a shuffled one, by the lag-1 correlation of its targets.

/// Fewer rows than this cannot tell order from chance.
const ROWS_TO_JUDGE: u64 = 100;

/// The last centred target, and the sums whose ratio is the correlation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    previous: f64,
    products: f64,
    squares: f64,
}

impl Order {
    /// The sums of the lagged products and of the squares.
    #[cfg(feature = "save")]
    pub fn sums(&self) -> [f64; 2] {
        [self.products, self.squares]
    }

    /// Goes on from saved [`sums`](Self::sums).
    #[cfg(feature = "save")]
    pub fn resumed([products, squares]: [f64; 2]) -> Self {
        Self { previous: 0.0, products, squares }
    }

    /// Adds the centred, weighted `target` that follows `rows` others. If the rows are plainly in
    /// order, returns the share of its step that this one should take.
    ///
    /// With correlation ρ, a row tells only (1 − ρ) / (1 + ρ) of what a random one would. At full
    /// steps a wide model follows the latest rows and loses the earlier ones.
    #[inline(always)]
    pub fn observe(&mut self, target: f64, rows: u64) -> Option<f64> {
        self.products += target * std::mem::replace(&mut self.previous, target);
        self.squares += target * target;
        let Self { products, squares, .. } = *self;
        (2.0 * products > squares && rows >= ROWS_TO_JUDGE)
            .then(|| (squares - products) / (squares + products))
    }
}
