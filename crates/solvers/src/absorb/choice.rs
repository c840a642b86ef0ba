//! When `auto` absorbs a factor by itself.

use crate::Options;
use crate::learner::{Indicators, Shape};

/// A smaller factor keeps its lines in the table.
const FEWEST_LEVELS: usize = 513;
/// The other columns become dense within the levels, so there must be far fewer of them.
const LEVELS_PER_COLUMN: usize = 4;
const MOST_OTHER_COLUMNS: usize = 512;
/// The most means of levels: 1 GB.
const MOST_MEANS: usize = 1 << 27;

/// Whether the exact method can afford the columns beside so many absorbed levels.
pub(crate) fn is_affordable(shape: Shape, levels: usize) -> bool {
    let others = shape.columns.saturating_sub(levels);
    others <= MOST_OTHER_COLUMNS && levels.saturating_mul(others + shape.targets) <= MOST_MEANS
}

/// The factor that is cheaper to absorb than to keep as columns, if the options allow that.
pub(crate) fn factor_to_absorb<'a>(
    shape: Shape,
    factors: &'a [Indicators<'_>],
    options: &Options,
) -> Option<&'a [u32]> {
    let levels = &*factors.iter().max_by_key(|factor| factor.columns.len())?.columns;
    let is_cheaper = levels.len()
        >= FEWEST_LEVELS.max(LEVELS_PER_COLUMN * shape.columns.saturating_sub(levels.len()));
    let is_allowed =
        || options.fit_intercept && options.first_outside(&["alpha", "passes"]).is_none();
    (is_cheaper && is_affordable(shape, levels.len()) && is_allowed()).then_some(levels)
}
