//! Every threshold that decides whether a column is constant, weak or dependent, with its reason.
//!
//! A *share* is of a column's sum of squares, unless it is said to be of its spread, the root of that.

// The rank.

/// Values within this multiple of a column's mean differ from it only by rounding.
pub(super) const VALUE_ROUNDING: f64 = 4.0 * f64::EPSILON;
/// A column is dependent if the others explain all but this share of its spread. That is above the
/// rounding of a long stream, and below what the columns of NIST's Filip problem keep.
pub(super) const DEPENDENT: f64 = 1e-12;
/// The same under forgetting, where a share `s` can fade while rounding goes on at `ε`, and the
/// coefficient then wanders by `ε / s²`.
pub(super) const DEPENDENT_WITH_FORGETTING: f64 = 1e-7;
/// A pivot above this share is real. A smaller one is compared with the rounding that it inherits
/// from the earlier columns, at O(p²).
pub(super) const CLEAR_SHARE: f64 = 1e-10;
/// The order of the columns is not questioned while every pivot is above this share.
pub(super) const PLAIN_SHARE: f64 = 1e-6;
/// Below this eigenvalue of the standardised independent columns, or the square of the rank
/// tolerance, rounding could pass for a pivot, so the columns are reordered.
pub(super) const LEAST_EIGENVALUE: f64 = 1e-20;
/// A column takes part in a dependency if this share of its axis lies in the null space. Less is
/// rounding in the basis of that space.
pub(super) const INVOLVED_SHARE: f64 = 1e-11;

// Rows of very different weights.

/// Under forgetting, a feature is forgotten once the last row in which it was not 0 has faded to
/// this share of its weight, after 33 half-lives. Blocks and merges round by `ε` of the whole
/// target, which would soon be all that such light rows have to say of their slope.
pub(super) const FADED: f64 = 1e-10;
/// New rows take a slower way in if the earlier ones have less than this share of the weight, or of
/// a column. A block loses a digit of the earlier rows for each factor of 100, so at most four.
pub(super) const OUTWEIGHED: f64 = 1e-8;

// Sums of products in `f64`.

/// They are used while the smallest eigenvalue of the standardised columns is known to be above
/// this, which keeps ten digits in the standard errors.
pub(super) const SAFE_EIGENVALUE: f64 = 1e-6;
/// A feature is weak, and enters them as its residual, if its pivot is below this share. The second
/// share is used if the first leaves too many.
pub(super) const WEAK_SHARES: [f64; 2] = [1e-3, 1e-5];
/// So is one whose pivot is within this factor of the rounding in its values.
pub(super) const NEAR_ROUNDING: f64 = 1e5;
/// The share of a column's spread that is lost to rounding when a multiple of it is subtracted.
pub(super) const SUBTRACTION_ROUNDING: f64 = 16.0 * f64::EPSILON;

// Sums of sparse products, in twice that precision.

/// In their rounded values a pivot below this share may be rounding, so it is measured precisely.
pub(super) const LOST_SHARE: f64 = 1e-10;
/// In that measure, a term below this share of the column's spread is rounding, and is left out.
pub(super) const NEGLIGIBLE_TERM: f64 = 1e-14;
/// In the precise values, a pivot below this share is lost in their own rounding, near `ε²`.
pub(super) const RESOLUTION: f64 = 1e-27;
