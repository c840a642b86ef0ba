//! The check that a row's sums cannot overflow.

use ksgd_kernels::triangle::LINE;
use ksgd_kernels::{Level, blas};

use crate::rows::is_safe;
use crate::{Batch, Result};

/// Checks a row of a batch and writes it to `slot`, with its padding. Returns its weight.
#[inline(always)]
pub(super) fn read_row(
    level: Level,
    batch: &Batch<'_>,
    row: usize,
    [columns, targets]: [usize; 2],
    slot: &mut [f64],
) -> Result<f64> {
    let (targets, weight) = batch.labels::<f64>(row, targets)?;
    slot.as_chunks_mut().0[columns / LINE] = [0.0; LINE];
    *slot.last_chunk_mut().expect("a line") = [0.0; LINE];
    let x = &mut slot[..columns];
    // The squares come from the source, since a register cannot load the copy until it has landed.
    let squares = match batch.rows.borrow::<f64>(row) {
        Some(values) if columns < LINE => x.iter_mut().zip(values).fold(0.0, |sum, (x, value)| {
            *x = *value;
            sum + value * value
        }),
        Some(values) => {
            x.copy_from_slice(values);
            blas::dot(level, values, values)
        }
        None => batch.rows.copy_row(row, x).map(|()| blas::dot(level, x, x))?,
    };
    if !is_row_safe(squares, weight) {
        return Err(batch.rows.blame(row));
    }
    match targets {
        [target] => slot[columns] = *target,
        _ => slot[columns..][..targets.len()].copy_from_slice(targets),
    }
    Ok(weight)
}

/// Whether [`read_row`] is sure to pass the size of rows with at most these squares and this weight.
/// The factor of 2 allows for rounding in either sum.
#[inline]
pub(super) fn is_surely_safe(squares: f64, weight: f64) -> bool {
    is_row_safe(2.0 * squares, weight)
}

#[inline(always)]
fn is_row_safe(squares: f64, weight: f64) -> bool {
    is_safe::<f64>(squares * weight.max(1.0))
}
