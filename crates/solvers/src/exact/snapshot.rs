//! [`Sums`] in a model file.

use super::sums::{MOST_COLUMNS, Sums};
use crate::Result;
use crate::numeric::centre::MOST_TARGETS;
use crate::save::{Reader, Writer, damaged};

/// How many entries lie above the diagonal of `[U Θ]`.
fn above_diagonal(columns: usize, targets: usize) -> usize {
    columns * columns.saturating_sub(1) / 2 + columns * targets
}

impl Sums {
    pub fn write(&self, out: &mut Writer<'_>) {
        let Self { moments, factor, .. } = self;
        let (columns, targets, width) = (self.columns(), self.targets(), factor.width());
        out.value("rows", self.rows());
        out.value("centred", moments.centred);
        out.array("weight", &[], &[moments.weight]);
        out.rows("means", &[2, width], [&moments.origin()[..width], &moments.offset()[..width]]);
        out.array("squares", &[width], &moments.squares()[..width]);
        if !moments.centred {
            out.array("totals", &[width], &moments.totals()[..width]);
        }
        if moments.recency().iter().any(|&recency| recency > 0.0) {
            out.array("recency", &[columns], &moments.recency()[..columns]);
        }
        let upper = (0..columns).map(|i| &factor.upper.row(i)[i + 1..width]);
        out.rows("upper", &[above_diagonal(columns, targets)], upper);
        out.array("pivots", &[columns], &factor.pivots);
        out.array("residuals", &[targets], &factor.residuals);
    }

    pub fn read(state: Reader<'_>) -> Result<Self> {
        let ([columns], [targets]) = (state.shape("pivots")?, state.shape("residuals")?);
        if columns > MOST_COLUMNS || !(1..=MOST_TARGETS).contains(&targets) {
            return Err(damaged());
        }
        let upper = state.array::<f64>("upper", &[above_diagonal(columns, targets)])?;
        let (width, mut upper) = (columns + targets, &upper[..]);
        let mut sums = Self::new(columns, targets, state.value("centred")?);
        let Self { added, moments, factor, .. } = &mut sums;
        for i in 0..columns {
            let row = upper.split_off(..width - i - 1).ok_or_else(damaged)?;
            factor.upper.row_mut(i)[i + 1..width].copy_from_slice(row);
        }
        factor.pivots = state.array("pivots", &[columns])?;
        factor.residuals = state.array("residuals", &[targets])?;
        *added = state.value("rows")?;
        moments.weight = state.array("weight", &[])?[0];
        let [origin, offset, squares, totals, recency] = moments.table.first_rows_mut();
        let means = state.array("means", &[2, width])?;
        origin[..width].copy_from_slice(&means[..width]);
        offset[..width].copy_from_slice(&means[width..]);
        squares[..width].copy_from_slice(&state.array("squares", &[width])?);
        for (name, row) in [("totals", &mut totals[..width]), ("recency", &mut recency[..columns])]
        {
            if state.has(name) {
                row.copy_from_slice(&state.array(name, &[row.len()])?);
            }
        }
        let sizes: [&[f64]; 4] = [squares, &factor.pivots, recency, &[moments.weight]];
        let is_sound = *added < 1 << 62 && sizes.into_iter().flatten().all(|&size| size >= 0.0);
        if is_sound { Ok(sums) } else { Err(damaged()) }
    }
}
