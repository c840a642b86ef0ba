//! What a generalised linear model needs of the sketch for its implicit step.

use ksgd_kernels::{blas, sketch};

use super::SketchedKsgd;
use super::matrix::ranges;
use super::panel::running::ROOTS;
use super::state::{Scratch, State};
use crate::approximate::wild_targets::Guarded;
use crate::numeric::precision::either_precision;
use crate::{Batch, Element, Result, Rows};

impl SketchedKsgd {
    /// The mean and variance of the first target's fitted value at one row.
    pub(crate) fn forecast(&mut self, row: Rows<'_>) -> Result<[f64; 2]> {
        either_precision!(&mut self.0, state => state.forecast(row))
    }

    /// Learns a row with no bound on its target. A working response is large where its weight is small.
    /// Those of rare events are all small, so the prior goes by the weight of one `observation`.
    pub(crate) fn learn_working_row(&mut self, row: Batch<'_>, observation: f64) -> Result<()> {
        either_precision!(&mut self.0, state => {
            state.prior.least_weight = observation;
            state.learn_rows(row, None, 1.0)
        })
    }
}

impl<T: Element> State<T> {
    /// With `u` the centred row, the variance is `1/W + u'Cu` less what the stored rows explain.
    fn forecast(&mut self, row: Rows<'_>) -> Result<[f64; 2]> {
        let (columns, stored, totals) =
            (self.centre.columns, self.window.len(), &self.centre.totals);
        let Scratch { level, rows, shares: products, .. } = &mut self.scratch;
        let (level, (converted, centred)) = (*level, rows.split_at_mut(columns));
        let x = row.dense_row(0, converted)?;
        self.centre.scaled_row(level, x, 1.0, centred).ok_or_else(|| row.blame(0))?;
        let (matrices, products) = (&self.matrices, &mut products[..stored]);
        let (mut mean, mut variance) = (totals.target_mean(0), 0.0);
        products.fill(0.0);
        for panel in ranges(columns) {
            let (u, whitened) = (&centred[panel.clone()], &mut converted[panel.clone()]);
            sketch::whiten(level, u, matrices.running.part(ROOTS, &panel), whitened);
            mean += blas::dot(level, u, matrices.slopes.part(0, &panel));
            variance += blas::dot(level, whitened, whitened);
            for (row, product) in products.iter_mut().enumerate() {
                *product += sketch::dot(level, matrices.stack.part(row, &panel), whitened);
            }
        }
        let [predicted, explained] = self.window.forecast(products);
        let slopes = (variance - explained).max(0.0) / (self.block_forgetting * totals.forgetting);
        let has_level = totals.fit_intercept && totals.weight > 0.0;
        let intercept = if has_level { 1.0 / (totals.weight * totals.forgetting) } else { 0.0 };
        let forecast = [mean + predicted, intercept + slopes];
        if forecast.iter().all(|it| it.is_finite()) { Ok(forecast) } else { Err(row.blame(0)) }
    }
}
