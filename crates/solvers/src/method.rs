//! The table of methods.

mod engine;

use std::fmt;
use std::str::FromStr;

pub(crate) use engine::{Build, Engine, Kind};

use crate::{Error, Options, Result};

macro_rules! methods {
    ($($(#[doc = $help:literal])+ $Variant:ident = $name:literal => [$($Solver:ident),*],)*) => {
        /// A way to fit the model.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Method {
            $($(#[doc = $help])+ $Variant,)*
        }

        impl Method {
            /// Every method.
            pub const ALL: &[Self] = &[$(Self::$Variant),*];
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            /// One sentence that says what the method is.
            pub fn help(self) -> &'static str {
                [$(concat!($($help),+)),*][self as usize].trim()
            }

            pub(crate) fn kinds(self) -> &'static [Kind] {
                match self {
                    $(Self::$Variant => const { &[$(Kind::of::<crate::$Solver>()),*] },)*
                }
            }
        }
    };
}

// Each method lists its solver, then the one for sparse rows if that is another.
methods! {
    /// `full` up to 4,096 columns; beyond, `sketch` for dense and `reduced` for sparse rows.
    Auto = "auto" => [],
    /// Full k-SGD: exact least squares or ridge, with statistics.
    Full = "full" => [FullKsgd],
    /// Reduced-memory k-SGD: a diagonal plus the last `memory` rows.
    Reduced = "reduced" => [ReducedKsgd, SparseReducedKsgd],
    /// A diagonal plus the `memory` strongest directions.
    Sketch = "sketch" => [SketchedKsgd],
    /// Stochastic gradient descent.
    Sgd = "sgd" => [Sgd, SparseSgd],
    /// Diagonal AdaGrad.
    AdaGrad = "adagrad" => [AdaGrad, SparseAdaGrad],
    /// Full-matrix AdaGrad.
    AdaFull = "ada-full" => [AdaFull],
    /// Full-matrix AdaGrad with a low-rank step.
    AdaLr = "ada-lr" => [AdaLr],
    /// AdaGrad on a random projection of the gradients.
    RadaGrad = "radagrad" => [RadaGrad],
    /// RadaGrad with variance reduction.
    RadaVr = "rada-vr" => [RadaVr],
    /// The stochastic quasi-Newton method of Byrd, Hansen, Nocedal and Singer.
    Sqn = "sqn" => [Sqn],
    /// Online L-BFGS.
    Olbfgs = "olbfgs" => [Olbfgs],
}

impl Method {
    /// The name that the program and Python use.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The solver for dense or for sparse rows.
    pub(crate) fn kind(self, sparse: bool) -> Result<&'static Kind> {
        let kind = if sparse { self.kinds().last() } else { self.kinds().first() };
        kind.ok_or_else(|| Error::option("method", format!("{self} has no solver")))
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut options = Options::default();
        options.set("method", name).map(|()| options.method)
    }
}

/// Files hold a method's name, so that the table can be reordered.
#[cfg(feature = "save")]
impl serde::Serialize for Method {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[cfg(feature = "save")]
impl<'de> serde::Deserialize<'de> for Method {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
