//! Method `sketch`. The rows of its unfinished block become directions, with their step taken.

use serde::Deserialize;

use super::Writer;
use super::wide::{
    ByPrecision, Centre, Float, Prior, Settings, magnitude, parse, require, write_vector,
};
use crate::Result;

#[derive(Deserialize)]
struct State<'a, T> {
    memory: usize,
    _threads: usize,
    belief: Belief,
    centre: Centre<T>,
    /// The covariances, the block's squares, the peaks, the least sizes, and perhaps two more rows.
    #[serde(borrow)]
    running: Sheet<'a>,
    /// The earlier blocks' squares and the prior, always in `f64`.
    #[serde(borrow)]
    totals: Sheet<'a>,
    /// The slopes before the block's step, and perhaps as many rows for their start.
    #[serde(borrow)]
    slopes: Sheet<'a>,
    #[serde(borrow)]
    stack: Sheet<'a>,
    /// For each row of the stack.
    noise: Vec<f64>,
    /// `W C W'`, as a packed lower triangle.
    gram: Vec<f64>,
    residuals: Vec<f64>,
    _room: usize,
    /// What forgetting has multiplied the weights by within the block.
    decay: f64,
}

#[derive(Deserialize)]
struct Belief {
    prior: Prior,
    gamma: f64,
    pass: f64,
    shards: f64,
    count: f64,
    activity: f64,
    strongest: f64,
}

#[derive(Deserialize)]
struct Sheet<'a> {
    _columns: u32,
    #[serde(borrow)]
    rows: Vec<&'a [u8]>,
}

impl Sheet<'_> {
    fn numbers<T: Float>(&self, columns: usize) -> Result<Vec<Vec<f64>>> {
        let length = columns.checked_mul(size_of::<T>());
        require(self.rows.iter().all(|row| Some(row.len()) == length))?;
        Ok(self
            .rows
            .iter()
            .map(|row| row.chunks(size_of::<T>()).map(T::from_bytes).collect())
            .collect())
    }
}

pub(super) fn convert(state: &[u8], out: &mut Writer<'_>) -> Result<()> {
    match parse::<ByPrecision<State<'_, f64>, State<'_, f32>>>(state)? {
        ByPrecision::F64(state) => state.write(out),
        ByPrecision::F32(state) => state.write(out),
    }
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

impl<T: Float> State<'_, T> {
    fn write(&self, out: &mut Writer<'_>) -> Result<()> {
        let (columns, targets, n) =
            (self.centre.columns, self.centre.totals.target_means.len(), self.noise.len());
        let (running, totals) =
            (self.running.numbers::<T>(columns)?, self.totals.numbers::<f64>(columns)?);
        let (mut slopes, stack) =
            (self.slopes.numbers::<T>(columns)?, self.stack.numbers::<T>(columns)?);
        let ([covariance, block, peaks, least, ..], [squares, priors]) =
            (&running[..], &totals[..])
        else {
            return require(false);
        };
        require(
            [targets, 2 * targets].contains(&slopes.len())
                && [stack.len(), self.gram.len(), self.residuals.len()]
                    == [n, n * (n + 1) / 2, n * targets],
        )?;
        let Belief { prior, gamma, .. } = self.belief;
        Settings { memory: self.memory, prior, gamma, eta: 1.0 }
            .write::<T>(&self.centre.totals, out);
        self.centre.write(out)?;
        out.value("pass", self.belief.pass);
        out.value("shards", self.belief.shards);
        out.value("effective_rows", self.belief.count);
        out.value("activity", self.belief.activity);
        out.value("strongest_multiple", self.belief.strongest);

        let factors = self.factors();
        for (target, slopes) in slopes[..targets].iter_mut().enumerate() {
            let shares = solve(&factors, self.residuals.iter().skip(target).step_by(targets));
            for (j, slope) in slopes.iter_mut().enumerate() {
                *slope += covariance[j]
                    * stack.iter().zip(&shares).map(|(row, share)| row[j] * share).sum::<f64>();
            }
        }
        out.rows("slopes", &[targets, columns], &slopes[..targets]);
        if slopes.len() > targets {
            out.rows("warm_start", &[targets, columns], &slopes[targets..]);
        }
        let diagonal = |j: usize| if covariance[j] > 0.0 { 1.0 / covariance[j] } else { 0.0 };
        let prior = |j: usize| if priors[j] > 0.0 { priors[j] } else { diagonal(j) };
        write_vector(out, "prior_precision", (0..columns).map(prior));
        write_vector(
            out,
            "folded_squares",
            (0..columns).map(|j| self.decay * (diagonal(j) - prior(j)).max(0.0)),
        );
        write_vector(out, "squares", (0..columns).map(|j| self.decay * squares[j] + block[j]));
        write_vector(out, "peak_squares", peaks.iter().map(|peak| peak * peak));
        write_vector(out, "least_sizes", least.iter().copied().map(magnitude));
        let weighted = stack.iter().zip(&self.noise).map(|(row, noise)| {
            row.iter().map(|value| value * (self.decay / noise).sqrt()).collect::<Vec<_>>()
        });
        out.rows("directions", &[n, columns], weighted);
        Ok(())
    }

    /// `noise + W C W'` as `L D L'`: each row of `L` without its 1, and its pivot.
    fn factors(&self) -> Vec<(Vec<f64>, f64)> {
        let mut factors: Vec<(Vec<f64>, f64)> = Vec::new();
        for (i, noise) in self.noise.iter().enumerate() {
            let products = &self.gram[i * (i + 1) / 2..][..=i];
            let solved = forward(&factors, products);
            let row: Vec<f64> =
                solved.iter().zip(&factors).map(|(x, (_, pivot))| x / pivot).collect();
            let unexplained = (products[i] - dot(&row, &solved)).max(0.0);
            factors.push((row, noise.max(128.0 * T::EPSILON * products[i]) + unexplained));
        }
        factors
    }
}

/// `L⁻¹ side`.
fn forward<'a>(factors: &[(Vec<f64>, f64)], side: impl IntoIterator<Item = &'a f64>) -> Vec<f64> {
    let mut solved = Vec::new();
    for ((row, _), value) in factors.iter().zip(side) {
        solved.push(value - dot(row, &solved));
    }
    solved
}

/// `(L D L')⁻¹ side`.
fn solve<'a>(factors: &[(Vec<f64>, f64)], side: impl Iterator<Item = &'a f64>) -> Vec<f64> {
    let mut solved = forward(factors, side);
    for k in (0..factors.len()).rev() {
        let later: f64 = (k + 1..factors.len()).map(|i| factors[i].0[k] * solved[i]).sum();
        solved[k] = solved[k] / factors[k].1 - later;
    }
    solved
}
