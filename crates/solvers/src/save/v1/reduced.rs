//! Method `reduced` on dense rows. Its stored rows are folded into the diagonal.

use serde::Deserialize;

use super::Writer;
use super::wide::{
    ByPrecision, Centre, Float, Prior, Settings, Watchdog, parse, require, write_vector,
};
use crate::Result;

#[derive(Deserialize)]
struct Options {
    memory: usize,
    gamma: f64,
    eta: f64,
    prior: Prior,
    _fit_intercept: bool,
    forgetting: f64,
    targets: usize,
    _precision: u32,
    kernel: u32,
    _threads: usize,
}

/// Each vector of columns is as long as `inverse`, which includes padding.
#[derive(Deserialize)]
struct State<T> {
    options: Options,
    centre: Centre<T>,
    slopes: Vec<T>,
    start: Vec<T>,
    inverse: Vec<T>,
    ring: Vec<T>,
    oldest: usize,
    /// Whether the newest row is yet to join `squares`.
    owes_fold: bool,
    squares: Vec<T>,
    prior: Vec<T>,
    effective_rows: f64,
    histories: Vec<History>,
}

#[derive(Deserialize)]
struct History {
    watchdog: Watchdog,
    _previous_target: f64,
    order: [f64; 2],
}

pub(super) fn convert(state: &[u8], out: &mut Writer<'_>) -> Result<()> {
    match parse::<ByPrecision<State<f64>, State<f32>>>(state)? {
        ByPrecision::F64(state) => state.write(out),
        ByPrecision::F32(state) => state.write(out),
    }
}

impl<T: Float> State<T> {
    fn write(&self, out: &mut Writer<'_>) -> Result<()> {
        let Options { memory, gamma, eta, prior, forgetting, targets, kernel, .. } = self.options;
        let (columns, stride, is_scaled) =
            (self.centre.columns, self.inverse.len(), prior == Prior::Scaled);
        let holds = |vectors: &[T], count: usize| count.checked_mul(stride) == Some(vectors.len());
        require(
            columns.max(1) <= stride
                && self.oldest <= memory
                && holds(&self.slopes, targets)
                && (self.start.is_empty() || holds(&self.start, targets))
                && holds(&self.ring, memory.saturating_add(1))
                && holds(&self.squares, is_scaled.into())
                && holds(&self.prior, is_scaled.into()),
        )?;
        Settings { memory, prior, gamma, eta }.write::<T>(&self.centre.totals, out);
        self.centre.write(out)?;
        out.value("two_loop", kernel == 1);
        out.value("effective_rows", self.effective_rows);
        for (name, vectors) in [("slopes", &self.slopes), ("warm_start", &self.start)] {
            if !vectors.is_empty() {
                let slopes = vectors.chunks(stride).flat_map(|row| &row[..columns]);
                out.rows::<f64>(name, &[targets, columns], slopes.map(|&slope| [slope.into()]));
            }
        }

        let entry = |vector: &[T], at: usize| vector.get(at).map(|&value| value.into());
        let square = |slot: usize, j: usize| self.ring[slot * stride + j].into().powi(2);
        let has_varied = |j: usize| self.inverse[j].into() > 0.0;
        let prior = |j| if has_varied(j) { entry(&self.prior, j).unwrap_or(1.0) } else { 0.0 };
        let fold = if is_scaled { 0.3 } else { 1.0 } / gamma * forgetting.powf(memory as f64 + 1.0);
        let folded = |j: usize| {
            let stored: f64 = (0..=memory).map(|slot| square(slot, j)).sum();
            if has_varied(j) {
                (1.0 / self.inverse[j].into() - prior(j)).max(0.0) + fold * stored
            } else {
                0.0
            }
        };
        let newest = self.oldest.checked_sub(1).unwrap_or(memory);
        let squares = |j| {
            entry(&self.squares, j).unwrap_or(0.0) + f64::from(self.owes_fold) * square(newest, j)
        };
        write_vector(out, "prior_precision", (0..columns).map(prior));
        write_vector(out, "folded_squares", (0..columns).map(folded));
        write_vector(out, "squares", (0..columns).map(squares));
        let histories = self.histories.iter();
        write_vector(
            out,
            "target_sizes",
            histories.clone().map(|past| past.watchdog.target_size()),
        );
        out.rows("target_order", &[histories.len(), 2], histories.map(|past| past.order));
        Ok(())
    }
}
