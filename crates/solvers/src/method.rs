//! What a solver provides so that it can be chosen by name and loaded from a file.

use crate::{Options, Result, Solver};

pub(crate) trait Build: Solver + Clone {
    /// The names of the optional fields of [`Options`] that this solver honours.
    const HONOURS: &'static [&'static str];

    /// Builds the solver from options that set nothing outside [`HONOURS`](Self::HONOURS).
    fn from_options(columns: usize, targets: usize, options: &Options) -> Result<Self>;

    /// Rebuilds whatever a file leaves out, and says whether the state fits together, so that no
    /// later call can panic or allocate out of proportion to the file.
    fn restore(&mut self) -> bool;
}
