//! Many small least-squares problems at once, one in each SIMD lane.
//!
//! One small update is a chain of dependent divisions, which no register can speed up. Here every
//! number of a problem's sums is a [`Lanes`], so [`LANES`] problems advance together, and the lanes
//! never mix. The sums are the means and the factor `U'DU` of the sums of products about them, with
//! the target as the last column. Rows enter by Gentleman's square-root-free Givens rotations, so
//! the accuracy is that of a QR factorisation.

mod pack;
pub mod products;
mod solve;
mod transpose;
mod update;

pub use solve::{Fit, Solving, solve};
pub use transpose::transpose;
pub use update::{add, merge};

/// How many problems advance together. It is several registers at every level, which hides the
/// latency of the divisions.
pub const LANES: usize = 16;

/// One number of each problem.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    /// 0 in every lane.
    pub const ZERO: Self = Self([0.0; LANES]);
}

/// The size of the problems, and the order of the numbers in their sums. All zeros is no rows.
///
/// | numbers | what |
/// |---|---|
/// | 1 | how many rows |
/// | 1 | their total weight |
/// | `width`, twice | the means, and what rounding them left over; 0 without an intercept |
/// | `width`, `width − 1`, … 1 | the rows of `U` from the diagonal, where `D` takes the place of the 1 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// How many features a row has.
    pub columns: usize,
    /// Whether the sums are taken about the means.
    pub intercept: bool,
}

impl Layout {
    /// Where the count of rows is.
    pub const ROWS: usize = 0;
    /// Where the total weight is.
    pub const WEIGHT: usize = 1;
    /// Where the means start.
    pub const MEANS: usize = 2;

    /// The features and the target.
    #[inline(always)]
    pub const fn width(self) -> usize {
        self.columns + 1
    }

    /// Where row `i` of the factor starts. Row `width` is the end of the sums.
    #[inline(always)]
    pub const fn factor_row(self, i: usize) -> usize {
        Self::MEANS + 2 * self.width() + i * (2 * self.width() + 1 - i) / 2
    }

    /// How many numbers the sums have.
    #[inline(always)]
    pub const fn size(self) -> usize {
        self.factor_row(self.width())
    }

    #[inline(always)]
    fn split(self, sums: &mut [Lanes]) -> Parts<'_> {
        let [rows, weight, rest @ ..] = &mut sums[..self.size()] else { unreachable!() };
        let (means, rest) = rest.split_at_mut(self.width());
        let (remainders, factor) = rest.split_at_mut(self.width());
        Parts { rows, weight, means, remainders, factor }
    }
}

struct Parts<'a> {
    rows: &'a mut Lanes,
    weight: &'a mut Lanes,
    means: &'a mut [Lanes],
    remainders: &'a mut [Lanes],
    factor: &'a mut [Lanes],
}
