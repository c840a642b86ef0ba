//! Sums of products of the rows since the factor last changed.
//!
//! They are of deviations from the factor's means, in a basis in which each weak feature and each
//! target is replaced by its residual from the earlier columns of that basis.

use serde::Deserialize;

use super::grid::{Grid, require};
use super::sums::{Sums, add_multiple};
use crate::Result;

#[derive(Deserialize)]
pub(super) struct Gram<'a> {
    /// The count of rows when the sums were empty.
    opened: u64,
    /// The weak features, and whether each one's residual was replaced by 0.
    weak: Vec<(usize, bool)>,
    /// What was taken out of each weak feature and then of each target.
    #[serde(borrow)]
    multiples: Grid<'a>,
    products: Grid<'a>,
    weight: f64,
    /// What forgetting has left of the factor's rows.
    decay: f64,
    /// The sums, squares and budgets of `[features targets residuals]`.
    totals: Grid<'a>,
}

impl Gram<'_> {
    pub fn add_to(&self, all: &mut Sums) -> Result<()> {
        let (columns, width) = (all.pivots.len(), all.origin.len());
        require(
            self.weak.is_sorted_by(|a, b| a.0 < b.0) && self.weak.iter().all(|it| it.0 < columns),
        )?;
        let replaced: Vec<(usize, bool)> =
            self.weak.iter().copied().chain((columns..width).map(|j| (j, false))).collect();
        let multiples = self.multiples.read([replaced.len(), columns], false)?;
        let mut products = self.products.read([columns, width], true)?;
        let mut totals = self.totals.read([3, width + replaced.len()], false)?;
        if all.rows <= self.opened {
            return Ok(());
        }
        all.scale(self.decay);
        all.weight += self.weight;
        let per_weight = if all.centred { 1.0 / all.weight } else { 0.0 };
        for (j, (sum, squares)) in totals[0].iter().zip(&totals[1]).enumerate().take(width) {
            all.squares[j] += (squares - per_weight * sum * sum).max(0.0);
            all.move_mean(j, per_weight * sum);
        }

        // The products in the new basis, about the new means, with those of the earlier rows.
        for (at, &(j, is_dependent)) in (width..).zip(&replaced) {
            totals[0][j] = if is_dependent { 0.0 } else { totals[0][at] };
            totals[1][j] = totals[1][at];
        }
        let (sums, squares) = (&totals[0], &totals[1]);
        for (i, row) in products.iter_mut().enumerate() {
            add_multiple(-per_weight * sums[i], &sums[i..], &mut row[i..]);
        }
        for (k, row) in all.upper.iter_mut().enumerate().filter(|&(k, _)| all.pivots[k] > 0.0) {
            replaced.iter().filter(|it| it.0 > k).for_each(|it| row[it.0] = 0.0);
            (k..columns).for_each(|i| {
                add_multiple(all.pivots[k] * row[i], &row[i..], &mut products[i][i..])
            });
        }
        let mut added: Vec<f64> =
            (columns..width).map(|j| squares[j] - per_weight * sums[j] * sums[j]).collect();

        // Their Cholesky factor, a row at a time, taken back to the model's columns.
        for i in 0..columns {
            let (mut row, pivot) = (std::mem::take(&mut products[i]), &mut all.pivots[i]);
            if *pivot == 0.0 {
                continue;
            }
            *pivot = row[i];
            row.iter_mut().for_each(|entry| *entry /= *pivot);
            (i + 1..columns)
                .for_each(|k| add_multiple(-*pivot * row[k], &row[k..], &mut products[k][k..]));
            added
                .iter_mut()
                .zip(&row[columns..])
                .for_each(|(sum, theta)| *sum -= *pivot * theta * theta);
            for (&(j, _), multiples) in replaced.iter().zip(&multiples).rev() {
                row[j] += (i..j.min(columns)).map(|k| row[k] * multiples[k]).sum::<f64>();
            }
            all.upper[i] = row;
        }
        all.residuals.iter_mut().zip(added).for_each(|(sum, added)| *sum += added.max(0.0));
        Ok(())
    }
}
