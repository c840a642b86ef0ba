//! The choice between `f32` and `f64` state.

/// The type in which a solver keeps its state and does its arithmetic.
///
/// Every solver takes rows of either type; rows that match its precision are read with no copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub enum Precision {
    /// Double precision.
    #[default]
    F64,
    /// Half the memory and up to twice the speed, for about 7 digits and values below 1e15.
    F32,
}

/// A solver's state in one of the two precisions. It keeps generics out of the public types, so
/// that the kernels are compiled once, in this crate.
#[derive(Clone, Debug)]
pub(crate) enum ByPrecision<Double, Single> {
    F64(Double),
    F32(Single),
}

/// Evaluates one expression on whichever state a [`ByPrecision`] holds.
macro_rules! either_precision {
    ($value:expr, $state:ident => $body:expr) => {
        match $value {
            $crate::numeric::precision::ByPrecision::F64($state) => $body,
            $crate::numeric::precision::ByPrecision::F32($state) => $body,
        }
    };
}
pub(crate) use either_precision;

/// Builds a [`ByPrecision`] from one expression for either type.
macro_rules! in_precision {
    ($precision:expr, $state:expr) => {
        match $precision {
            $crate::Precision::F64 => $crate::numeric::precision::ByPrecision::F64($state),
            $crate::Precision::F32 => $crate::numeric::precision::ByPrecision::F32($state),
        }
    };
}
pub(crate) use in_precision;

/// Merges two [`ByPrecision`] by one expression on their states, if they have the same precision.
macro_rules! merge_in_precision {
    ($pair:expr, ($ours:ident, $theirs:ident) => $body:expr) => {{
        use $crate::numeric::precision::ByPrecision::{F32, F64};
        match $pair {
            (F64($ours), F64($theirs)) => $body,
            (F32($ours), F32($theirs)) => $body,
            _ => Err($crate::Error::Incompatible("the models differ in precision".into())),
        }
    }};
}
pub(crate) use merge_in_precision;
