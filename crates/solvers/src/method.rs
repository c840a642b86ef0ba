//! The names of the methods.

use std::fmt;

macro_rules! methods {
    ($($(#[doc = $help:literal])+ $Variant:ident = $name:literal,)*) => {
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
        }
    };
}

methods! {
    /// `full` up to 4,096 columns; beyond, `sketch` for dense and `reduced` for sparse rows.
    Auto = "auto",
    /// Full k-SGD: exact least squares or ridge, with statistics.
    Full = "full",
    /// Reduced-memory k-SGD: a diagonal plus the last `memory` rows.
    Reduced = "reduced",
    /// A diagonal plus the `memory` strongest directions.
    Sketch = "sketch",
    /// Stochastic gradient descent.
    Sgd = "sgd",
    /// Diagonal AdaGrad.
    AdaGrad = "adagrad",
    /// Full-matrix AdaGrad.
    AdaFull = "ada-full",
    /// Full-matrix AdaGrad with a low-rank step.
    AdaLr = "ada-lr",
    /// AdaGrad on a random projection of the gradients.
    RadaGrad = "radagrad",
    /// RadaGrad with variance reduction.
    RadaVr = "rada-vr",
    /// The stochastic quasi-Newton method of Byrd, Hansen, Nocedal and Singer.
    Sqn = "sqn",
    /// Online L-BFGS.
    Olbfgs = "olbfgs",
}

impl Method {
    /// The name that the program and Python use.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// How many times the rows are read unless `passes` says otherwise.
    pub(crate) fn default_passes(self) -> usize {
        if self == Self::RadaVr { 30 } else { 1 }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// By name, so that the table can be reordered.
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
