//! What a solver provides to be chosen by name and loaded from a file.

use std::any::{Any, TypeId};

use crate::numeric::threads::Threads;
use crate::{Error, Options, Result, Solver};

/// What the table of methods needs of a solver, beyond [`Solver`].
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
    pub const fn of<S: Build>() -> Self {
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
