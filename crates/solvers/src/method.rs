//! The table of methods, and what a solver provides to be chosen by name and loaded from a file.

use std::any::{Any, TypeId};
use std::fmt;
use std::str::FromStr;

use crate::threads::Threads;
use crate::{Error, Options, Result, Solver};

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

pub(crate) trait Build: Solver + Clone + Stored + 'static {
    /// The names of the optional fields of [`Options`] that this solver honours.
    const HONOURS: &'static [&'static str];

    /// How many times the rows are read unless `passes` says otherwise.
    const PASSES: usize = 1;

    /// Builds the solver from options that ask for nothing outside [`HONOURS`](Self::HONOURS).
    fn from_options(columns: usize, targets: usize, options: &Options) -> Result<Self>;

    /// Rebuilds whatever a file leaves out, and says whether the state fits together, so that no
    /// later call can panic or allocate out of proportion to the file.
    #[cfg_attr(not(feature = "save"), allow(dead_code))]
    fn restore(&mut self) -> bool;

    /// A copy with `columns` columns, in which column `j` has become column `positions[j]` and
    /// the others have been 0 so far. Merging by name needs it.
    fn rearranged(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let _ = (columns, positions);
        Err(Error::Unsupported { method: self.method().name(), what: "merging" })
    }

    /// Changes how many threads it may use, if it uses any.
    fn set_threads(&mut self, threads: Threads) {
        let _ = threads;
    }
}

#[cfg(feature = "save")]
pub(crate) trait Stored: serde::Serialize + serde::de::DeserializeOwned {}
#[cfg(feature = "save")]
impl<S: serde::Serialize + serde::de::DeserializeOwned> Stored for S {}

#[cfg(not(feature = "save"))]
pub(crate) trait Stored {}
#[cfg(not(feature = "save"))]
impl<S> Stored for S {}

/// A solver's type, as a value.
pub(crate) struct Kind {
    pub type_id: TypeId,
    pub honours: &'static [&'static str],
    pub passes: usize,
    pub build: fn(usize, usize, &Options) -> Result<Box<dyn Engine>>,
    #[cfg(feature = "save")]
    pub read: fn(&[u8]) -> Option<Box<dyn Engine>>,
}

impl Kind {
    const fn of<S: Build>() -> Self {
        Self {
            type_id: TypeId::of::<S>(),
            honours: S::HONOURS,
            passes: S::PASSES,
            build: |columns, targets, options| {
                Ok(Box::new(S::from_options(columns, targets, options)?))
            },
            #[cfg(feature = "save")]
            read: |bytes| {
                let (mut solver, rest) = postcard::take_from_bytes::<S>(bytes).ok()?;
                (rest.is_empty() && solver.restore()).then(|| Box::new(solver) as _)
            },
        }
    }
}

/// A solver whose type is chosen at run time.
pub(crate) trait Engine: Solver + Any {
    fn boxed_clone(&self) -> Box<dyn Engine>;

    fn use_threads(&mut self, threads: Threads);

    /// Merges `other`, whose column `j` is our column `positions[j]`.
    fn merge_columns(&mut self, other: &dyn Engine, positions: &[u32]) -> Result<()>;

    /// Appends the state to `bytes`.
    #[cfg(feature = "save")]
    fn write(&self, bytes: Vec<u8>) -> Vec<u8>;
}

impl<S: Build> Engine for S {
    fn boxed_clone(&self) -> Box<dyn Engine> {
        Box::new(self.clone())
    }

    fn use_threads(&mut self, threads: Threads) {
        self.set_threads(threads);
    }

    fn merge_columns(&mut self, other: &dyn Engine, positions: &[u32]) -> Result<()> {
        let Some(other) = other.downcast::<S>() else {
            let reason = "one model learned dense rows and the other sparse rows";
            return Err(Error::Incompatible(reason.into()));
        };
        if positions.iter().map(|&position| position as usize).eq(0..self.columns()) {
            self.merge(other)
        } else {
            self.merge(&other.rearranged(self.columns(), positions)?)
        }
    }

    #[cfg(feature = "save")]
    fn write(&self, bytes: Vec<u8>) -> Vec<u8> {
        crate::save::append(self, bytes)
    }
}

impl dyn Engine {
    pub fn downcast<S: Any>(&self) -> Option<&S> {
        (self as &dyn Any).downcast_ref()
    }

    /// Whether this is its method's second solver, the one for sparse rows.
    pub fn is_sparse_variant(&self) -> bool {
        let type_id = (self as &dyn Any).type_id();
        self.method().kinds().get(1).is_some_and(|kind| kind.type_id == type_id)
    }
}

impl Clone for Box<dyn Engine> {
    fn clone(&self) -> Self {
        (**self).boxed_clone()
    }
}
