//! The usual rows of the usual model, in one loop and without a copy.
//!
//! On short rows the general loop spends more on calls and bookkeeping than on arithmetic. This one
//! gives the same bits, and hands any row that is out of the ordinary back to it.

use bytemuck::{cast_slice, cast_slice_mut};
use ksgd_kernels::dispatch;
use ksgd_kernels::sparse::{self, Rule};

use super::SparseReducedKsgd;
use super::learn::Residual;
use super::row::is_rising;
use crate::{Batch, Rows};

/// Columns are fetched this many entries before they are needed.
const FETCH_AHEAD: usize = 64;

impl SparseReducedKsgd {
    /// Learns rows from number `from` on, and returns the number of the first that it has not learned.
    #[inline]
    pub(super) fn tight_loop(
        &mut self,
        batch: &Batch<'_>,
        from: usize,
        predictions: Option<&mut [f64]>,
    ) -> usize {
        let Rows::Sparse(rows) = &batch.rows else { return from };
        let is_usual = self.commons.is_empty()
            && self.is_plain()
            && self.diagonal.targets() == 1
            && !self.diagonal.forgetting.is_on();
        let end = batch.rows.len().min(from + self.prior.rows_before_review(self.totals.rows));
        if is_usual && from < end && is_rising(rows.row(from).0, self.diagonal.columns.len() - 1) {
            return run(self.row_level(), self, batch, from..end, predictions);
        }
        from
    }
}

dispatch! {
    fn run<'a, 'b>(
        simd,
        model: &'a mut SparseReducedKsgd,
        batch: &'a Batch<'b>,
        numbers: std::ops::Range<usize>,
        predictions: Option<&'a mut [f64]>,
    ) -> usize {
        let (Rows::Sparse(rows), mut predictions) = (&batch.rows, predictions) else { return numbers.start };
        let SparseReducedKsgd { eta, prior, totals, diagonal, outliers, watchdog, scratch, .. } = model;
        let (precision, origin) = (diagonal.prior, totals.target_means[0][0]);
        let (intercept, features) = diagonal.columns.split_first_mut().expect("an intercept");
        let (most_entries, mut changes) = scratch.row.room();
        let mut rule = precision.rule(1.0);
        for row in numbers.clone() {
            let (Ok((&[y], weight)), (indices, values)) = (batch.labels::<f64>(row, 1), rows.row(row))
            else {
                return row;
            };
            if weight == 0.0 || indices.len() > most_entries || !is_rising(indices, features.len()) {
                return row;
            }
            if weight != rule.weight {
                rule = precision.rule(weight);
            }
            let rule = Rule { forgets: false, keeps_step_scales: false, ..rule };
            let ahead = rows.indices_from(row).get(FETCH_AHEAD..).unwrap_or_default();
            let sums = sparse::weigh(simd, cast_slice(features), (indices, values), &mut changes, ahead, &rule);
            let products = [sums.fitted, sums.fitted_after_cuts];
            let residual = Residual::new(y - origin, intercept.slope, products);
            let is_sound = residual.is_sound && prior.can_take(sums, weight);
            match watchdog.after(residual.fitted.abs(), y - origin) {
                Some(after) if is_sound => *watchdog = after,
                _ => return row,
            }
            if let Some(out) = predictions.as_deref_mut() {
                out[row] = origin + residual.fitted;
            }
            if sums.has_outlier {
                let entries = indices.iter().zip(values).map(|(&j, &x)| (j as usize + 1, x, features[j as usize]));
                outliers.note(entries, weight, &precision);
            }

            let gain = if totals.fit_intercept { intercept.covariance(0, &precision) } else { 0.0 };
            let step = *eta * weight / (1.0 + weight * (sums.size + gain)) * residual.value;
            if !residual.cuts {
                changes.kept[..indices.len()].fill(1.0);
            }
            sparse::scatter(simd, cast_slice_mut(features), indices, &changes, step);
            intercept.slope += step * gain;
            intercept.count += weight;
            totals.rows += 1;
            totals.weight += weight;
            prior.weight += weight;
        }
        numbers.end
    }
}
