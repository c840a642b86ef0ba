//! Turning a lack of memory into an error, before anything has changed.

use crate::{Error, Result};

/// Up to this many columns a copy of the factor takes 8 MB, and is allocated with no check.
const FEW_COLUMNS: usize = 1024;

/// Fails if the system will not promise this many more numbers to a model of many columns. It is
/// asked before work that could not be undone, or that allocates inside another library. The
/// test `a_model_that_the_memory_cannot_hold_is_refused_before_it_learns` shows the need.
pub(crate) fn check_memory(columns: usize, numbers: usize) -> Result<()> {
    if columns <= FEW_COLUMNS {
        return Ok(());
    }
    let mut probe = Vec::<f64>::new();
    probe.try_reserve_exact(numbers).map_err(|_| no_memory(columns))?;
    // An allocation that is never used may be optimised away.
    std::hint::black_box(probe);
    Ok(())
}

pub(super) fn no_memory(columns: usize) -> Error {
    Error::TooLarge(format!(
        "method full could not get the memory for {columns} columns; use sketch for dense rows or \
         reduced for sparse ones"
    ))
}
