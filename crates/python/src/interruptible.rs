//! Long work in parts, between which Python can handle Ctrl-C.

use std::ops::Range;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::errors::detached;

/// How long to work before taking the GIL to look for a signal.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Calls `work` on consecutive parts of `0..rows`, without the GIL. The parts do not depend on the
/// clock, so neither does the rounding of any result.
pub fn in_parts(
    py: Python<'_>,
    rows: usize,
    part_rows: usize,
    mut work: impl FnMut(Range<usize>) -> PyResult<()> + Send,
) -> PyResult<()> {
    let mut done = 0;
    while done < rows {
        detached(py, || {
            let start = Instant::now();
            while done < rows && start.elapsed() < SIGNAL_INTERVAL {
                let part = done..rows.min(done.saturating_add(part_rows));
                done = part.end;
                work(part)?;
            }
            Ok(())
        })?;
        py.check_signals()?;
    }
    Ok(())
}
