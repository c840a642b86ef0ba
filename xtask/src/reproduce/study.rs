//! What the experiments share: one tuning budget, learning curves, and growth rates.

use anyhow::{Context, Result};
use cpu_time::ThreadTime;
use ksgd::{Error, Fault, Options, Regression, Solver};
use ksgd_testdata::Table;

use crate::tables::batch;

/// Every method gets this many values of one setting.
const TRIALS: i32 = 7;

/// A method with no intercept and all but one of its settings fixed.
pub struct Entrant {
    pub name: &'static str,
    /// Options as `name=value`. The value `?` is tuned.
    pub options: &'static str,
    /// The smallest value that tuning tries, and the ratio of each to the one before.
    pub grid: (f64, f64),
}

/// The model after some rows.
pub struct Checkpoint {
    pub rows: usize,
    /// The processor time spent on learning them.
    pub seconds: f64,
    pub slopes: Vec<f64>,
}

impl Entrant {
    /// The value with the least `loss` after a pass, and that setting in words.
    pub fn tune(&self, table: &Table, loss: impl Fn(&[f64]) -> f64) -> Result<(f64, String)> {
        let Some((setting, _)) = self.options.split_once("=?") else {
            return Ok((f64::NAN, "not tuned".into()));
        };
        let mut trials = Vec::new();
        for power in 0..TRIALS {
            let value = self.grid.0 * self.grid.1.powi(power);
            if let Some(end) = self.run(value, table, &[table.rows()])?.pop() {
                trials.push((loss(&end.slopes), value, power));
            }
        }
        let best = trials.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, value, power) = best.with_context(|| format!("{} always diverged", self.name))?;
        let edge = if power == 0 || power == TRIALS - 1 { " (end of grid)" } else { "" };
        let setting = setting.rsplit(' ').next().unwrap_or(setting);
        Ok((value, format!("{setting} = {value}{edge}")))
    }

    /// Learns up to each of the row counts `stops` in turn, or until the fit diverges.
    pub fn run(&self, value: f64, table: &Table, stops: &[usize]) -> Result<Vec<Checkpoint>> {
        let mut options = Options { fit_intercept: false, ..Options::default() };
        for (name, text) in self.options.split(' ').filter_map(|option| option.split_once('=')) {
            options.set(name, &text.replace('?', &value.to_string()))?;
        }
        let mut model = Regression::new(options)?;
        let (mut checkpoints, mut done, mut seconds) = (Vec::new(), 0, 0.0);
        for &rows in stops {
            let start = ThreadTime::now();
            match model.learn_batch(batch(table)?.slice(done..rows)) {
                Err(Error::Row { fault: Fault::Diverged, .. }) => break,
                result => result?,
            }
            (done, seconds) = (rows, seconds + start.elapsed().as_secs_f64());
            checkpoints.push(Checkpoint { rows, seconds, slopes: model.coefficients().slopes });
        }
        Ok(checkpoints)
    }
}

/// `count` numbers from `first` to `last`, evenly spaced on a logarithmic axis.
pub fn spaced(first: usize, last: usize, count: usize) -> Vec<usize> {
    let ratio = (last as f64 / first as f64).powf(1.0 / (count - 1) as f64);
    (0..count).map(|i| (first as f64 * ratio.powi(i as i32)).round() as usize).collect()
}

/// The `a` of `y ∝ x^a` through the last point and the one `back` places before it.
pub fn exponent(points: &[(f64, f64)], back: usize) -> f64 {
    let (from, to) = (points[points.len() - 1 - back], points[points.len() - 1]);
    (to.1 / from.1).ln() / (to.0 / from.0).ln()
}
