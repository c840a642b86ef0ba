//! What one pass over the rows gathers at a trial fit.

use super::gradient::{Totals, Trial, Working};
use crate::glm::Settings;
use crate::glm::working::WorkingSums;
use crate::{Batch, Error, Result};

/// Rows go to the threads in parts of about this many numbers, and to the sums in this many parts.
const TASK_NUMBERS: usize = 1 << 16;
const FEWEST_TASK_ROWS: usize = 512;
const TASKS: usize = 16;
/// A sample is made of runs of this many rows.
const RUN_ROWS: u64 = 16;
/// A row that is badly missed has almost no curvature. This bounds its working residual.
const LARGEST_RESIDUAL: f64 = 1e8;
/// A row keeps at least this share of its weight, so that the sums count it.
const LEAST_WEIGHT: f64 = 1e-150;

#[derive(Clone, Debug)]
pub(super) struct Pass {
    /// How many rows have come, and the sum of their weights.
    pub rows: u64,
    pub weight: f64,
    pub totals: Totals,
    /// The working least-squares problem of `share` of the rows, if that is above 0.
    pub sums: Option<WorkingSums>,
    pub share: f64,
    /// Whether the sums take the Fisher information in place of the observed curvature.
    pub is_expected: bool,
}

impl Pass {
    pub fn new(settings: &Settings, columns: usize, share: f64) -> Result<Self> {
        let sums = (share > 0.0).then(|| WorkingSums::new(settings, columns)).transpose()?;
        Ok(Self {
            rows: 0,
            weight: 0.0,
            totals: Totals::new(columns),
            sums,
            share,
            is_expected: false,
        })
    }

    pub fn add(&mut self, settings: &Settings, trial: Trial<'_>, batch: Batch<'_>) -> Result<()> {
        let (rows, columns) = (batch.rows.len(), trial.slopes.len());
        // A gradient of its own for each task would outweigh sparse rows.
        let task_rows =
            batch.rows.columns().map(|width| (TASK_NUMBERS / width.max(1)).max(FEWEST_TASK_ROWS));
        let (task_rows, tasks) = task_rows.map_or((TASK_NUMBERS, 1), |rows| (rows, TASKS));
        let mut working = Vec::new();
        for first in (0..rows).step_by(tasks * task_rows) {
            let chunk = batch.slice(first..rows.min(first + tasks * task_rows));
            let count = chunk.rows.len();
            working.resize(if self.sums.is_some() { count } else { 0 }, Working::default());
            if count <= task_rows {
                self.totals
                    .add(trial, chunk, &mut working)
                    .map_err(|error| error.after_rows(first))?;
            } else {
                let mut parts = vec![Totals::new(columns); count.div_ceil(task_rows)];
                let mut outputs = working.chunks_mut(task_rows);
                let tasks =
                    parts.iter_mut().map(move |part| (part, outputs.next().unwrap_or_default()));
                settings.threads.try_for_each(tasks, |task, (part, working)| {
                    part.add(
                        trial,
                        chunk.slice(task * task_rows..count.min((task + 1) * task_rows)),
                        working,
                    )
                })?;
                parts.iter().for_each(|part| self.totals.merge(settings.level, part));
            }
            self.add_working_rows(chunk, &working)?;
            self.rows += count as u64;
            self.weight += chunk.weights.map_or(count as f64, |weights| weights.iter().sum());
        }
        Ok(())
    }

    fn add_working_rows(&mut self, batch: Batch<'_>, working: &[Working]) -> Result<()> {
        let Some(sums) = self.sums.as_mut().filter(|_| self.totals.loss.is_finite()) else {
            return Ok(());
        };
        let (mut targets, mut weights, mut start) = (Vec::new(), Vec::new(), 0);
        while start < working.len() {
            let position = self.rows + start as u64;
            let length = if self.share < 1.0 {
                (RUN_ROWS - position % RUN_ROWS) as usize
            } else {
                usize::MAX
            };
            let run = start..working.len().min(start.saturating_add(length));
            start = run.end;
            // Multiples of the golden ratio spread evenly, and fall into step with no period.
            let draw =
                (position / RUN_ROWS).wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / u64::MAX as f64;
            if draw > self.share {
                continue;
            }
            targets.resize(run.len(), [0.0; 2]);
            weights.resize(run.len(), 0.0);
            for (row, (targets, weight)) in run.clone().zip(targets.iter_mut().zip(&mut weights)) {
                let Working { linear, score, curvature } = working[row];
                let given = batch.weights.map_or(1.0, |weights| weights[row]);
                let least = (score.abs() / LARGEST_RESIDUAL).max(given * LEAST_WEIGHT);
                *weight = if self.is_expected { given } else { curvature.max(least) };
                let residual = score / *weight;
                *targets = if *weight > 0.0 { [linear + residual, residual] } else { [0.0; 2] };
            }
            match sums.add(batch.rows.slice(run), &targets, &weights) {
                // The rows were checked in the first pass, so the trial has gone too far.
                Err(Error::Row { .. }) => {
                    self.totals.loss = f64::INFINITY;
                    break;
                }
                result => result?,
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, settings: &Settings, other: &Self) {
        if let (Some(ours), Some(theirs)) = (&mut self.sums, &other.sums) {
            ours.merge(theirs);
        }
        self.rows += other.rows;
        self.weight += other.weight;
        self.totals.merge(settings.level, &other.totals);
    }
}
