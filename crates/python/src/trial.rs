//! Learning all of a call's rows or none. Either every value is looked at first, or a copy of the
//! model learns them on trial.

use ksgd::{Method, Naming, Precision, Prior, Regression, Solver};
use numpy::ndarray::{ArrayView, Dimension, aview1};

use crate::input::Chunk;

/// About how many numbers can be looked at while memory is allocated for a model, and for a name.
const COPY_NUMBERS: usize = 1 << 13;
const NAME_NUMBERS: usize = 64;

/// Whether copying the model takes less time than looking at so many numbers.
pub fn is_quicker_to_copy(model: &Regression, numbers: usize) -> bool {
    let (options, width) = (model.options(), model.columns() + model.targets());
    let stored_rows = match model.method() {
        Method::Full => options.window.unwrap_or(0).saturating_add(2 * width + 256),
        Method::Reduced => options.memory.unwrap_or(0).saturating_add(16),
        Method::Sgd | Method::AdaGrad => 16,
        // The others take so long over a row that a look at it is no matter.
        _ => return false,
    };
    let name = if model.naming() == Naming::Names { NAME_NUMBERS } else { 0 };
    let for_each_column = stored_rows.saturating_mul(2).saturating_add(name);
    numbers.saturating_sub(COPY_NUMBERS) > for_each_column.saturating_mul(width)
}

/// The size up to which the model refuses no number, if single numbers can tell. Whether a row
/// swamps the identity prior of `sketch` depends on the rows before it.
pub fn largest_tame(model: &Regression) -> Option<f32> {
    let options = model.options();
    let may_swamp = model.method() == Method::Sketch && options.prior == Some(Prior::Identity);
    (!may_swamp).then_some(if options.precision == Some(Precision::F32) { 1e6 } else { 1e38 })
}

/// Whether all these numbers are within [`largest_tame`].
pub fn is_tame(chunk: &Chunk<'_>, targets: &[f64], weights: &[f64], largest: f32) -> bool {
    let bounds = [-largest, largest].map(f64::from);
    let features_are_small = match chunk {
        Chunk::F64(array) => are_within(array.as_array(), bounds),
        Chunk::F32(array) => are_within(array.as_array(), [-largest, largest]),
        Chunk::Sparse((_, _, values)) => are_within(values.as_array(), bounds),
    };
    features_are_small
        && are_within(aview1(targets), bounds)
        && are_within(aview1(weights), [0.0, bounds[1]])
}

fn are_within<T: Copy + PartialOrd>(
    values: ArrayView<'_, T, impl Dimension>,
    [low, high]: [T; 2],
) -> bool {
    // With no early exit, the loop is vectorised.
    values.fold(true, |all, &value| all & (low <= value) & (value <= high))
}
