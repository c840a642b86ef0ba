//! Tells a stream in time order from a shuffled one, by the lag-1 correlation of its targets.

/// Fewer rows than this cannot tell order from chance.
pub(super) const ROWS_TO_JUDGE: u64 = 100;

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

    /// Adds a centred target.
    #[inline(always)]
    pub fn add(&mut self, target: f64) {
        self.products += target * std::mem::replace(&mut self.previous, target);
        self.squares += target * target;
    }

    /// `None` until the targets have varied.
    pub fn correlation(&self) -> Option<f64> {
        (self.squares > 0.0).then(|| self.products / self.squares)
    }

    /// Appends another stream. The distance between their means explains the squares `between`,
    /// which neighbouring rows have in common.
    pub fn merge(&mut self, other: &Self, between: f64) {
        self.products += other.products + between;
        self.squares += other.squares + between;
    }

    /// Adds the centred, weighted `target` that follows `rows` others. If the rows are plainly in
    /// order, returns the share of its step that this one should take.
    ///
    /// With correlation ρ, a row tells only (1 − ρ) / (1 + ρ) of what a random one would. At full
    /// steps a wide model follows the latest rows and loses the earlier ones.
    #[inline(always)]
    pub fn observe(&mut self, target: f64, rows: u64) -> Option<f64> {
        self.add(target);
        let Self { products, squares, .. } = *self;
        (2.0 * products > squares && rows >= ROWS_TO_JUDGE)
            .then(|| (squares - products) / (squares + products))
    }
}
