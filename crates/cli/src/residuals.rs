//! Residuals: each row's, and a sample to draw.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use anyhow::Result;
use ksgd::{Purpose, Regression, Roles, Solver};
use ksgd_chart::{Axis, Chart, Series};
use ksgd_data::{Batch, Bound, Input, Selection};

/// The means are of at most so many rows, and the dots are so many of them.
const MOST_SAMPLED: usize = 100_000;
const MOST_DOTS: usize = 2000;
const BINS: usize = 20;
const FEWEST_IN_A_BIN: usize = 30;

/// The fitted values and residuals of the rows last read, with NaN for a row that is skipped.
pub struct Outcomes<'a> {
    model: &'a Regression,
    bound: Bound,
    fitted: Vec<f64>,
    pub residuals: Vec<f64>,
}

impl<'a> Outcomes<'a> {
    /// Adds the targets to `selection`.
    pub fn new(
        model: &'a Regression,
        input: &Input,
        roles: &Roles,
        selection: &mut Selection,
    ) -> Result<Self> {
        let bound = Bound::new(input, model.bind(&input.schema(), roles, Purpose::Score)?);
        Ok(Self {
            model,
            bound: bound.within(selection),
            fitted: Vec::new(),
            residuals: Vec::new(),
        })
    }

    /// Reads the first of `rows`, or all, and returns their end.
    pub fn read(&mut self, batch: &Batch, rows: Range<usize>) -> Result<usize> {
        let Self { model, bound, fitted, residuals } = self;
        let (targets, mut predictions) = (model.targets(), Vec::new());
        *fitted = vec![f64::NAN; rows.len() * targets];
        residuals.clone_from(fitted);
        Ok(bound.give(batch, rows, |bound, frame| {
            model.read_frame(bound, frame, |batch, kept| {
                predictions.resize(batch.targets.len(), 0.0);
                model.predict_rows(batch, &mut predictions)?;
                let places = kept.iter().flat_map(|row| row * targets..(row + 1) * targets);
                for (place, (target, &prediction)) in
                    places.zip(batch.targets.iter().zip(&predictions))
                {
                    (fitted[place], residuals[place]) = (prediction, target - prediction);
                }
                Ok(())
            })
        })?)
    }
}

/// The rows whose hashes are the smallest, which are a uniform sample.
#[derive(Default)]
pub struct Sample {
    rows: u64,
    /// How many leading zeros a hash needs.
    zeros: u32,
    /// Each row's hash, and its fitted value and residual for each target.
    kept: Vec<(u64, Vec<(f64, f64)>)>,
}

impl Sample {
    pub fn add(&mut self, Outcomes { model, fitted, residuals, .. }: &Outcomes<'_>) {
        let rows = fitted.chunks(model.targets()).zip(residuals.chunks(model.targets()));
        for (fitted, residuals) in rows.filter(|(fitted, _)| !fitted[0].is_nan()) {
            self.rows += 1;
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(self.rows);
            if hash.leading_zeros() >= self.zeros {
                self.kept
                    .push((hash, fitted.iter().copied().zip(residuals.iter().copied()).collect()));
            }
            if self.kept.len() * model.targets() > MOST_SAMPLED.max(MOST_DOTS * 2 * model.targets())
            {
                self.zeros += 1;
                self.kept.retain(|(hash, _)| hash.leading_zeros() >= self.zeros);
            }
        }
    }

    /// One chart for each target.
    pub fn charts(&mut self, names: &[String]) -> Vec<Chart> {
        self.kept.sort_unstable_by_key(|&(hash, _)| hash);
        let chart = |(target, name)| {
            let mut points: Vec<(f64, f64)> =
                self.kept.iter().map(|(_, row)| row[target]).collect();
            let dots = match points.len().min(MOST_DOTS) {
                shown if shown as u64 == self.rows => Series::new("rows", points.clone()),
                shown => {
                    Series::new(format!("{shown} of {} rows", self.rows), points[..shown].to_vec())
                }
            };
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let bins = (points.len() / FEWEST_IN_A_BIN).clamp(2, BINS);
            let mean = |bin: usize| {
                let points = &points[bin * points.len() / bins..(bin + 1) * points.len() / bins];
                let (x, y) =
                    points.iter().fold((0.0, 0.0), |(x, y), point| (x + point.0, y + point.1));
                (x / points.len() as f64, y / points.len() as f64)
            };
            let zero = points.first().into_iter().chain(points.last()).map(|&(x, _)| (x, 0.0));
            Chart {
                title: format!("Residuals of {name}"),
                x: Axis::linear("fitted value"),
                y: Axis::linear("residual"),
                series: vec![
                    dots.dots(),
                    Series::new("local mean", (0..bins).map(mean)),
                    Series::new("zero", zero).guide(),
                ],
            }
        };
        names.iter().enumerate().map(chart).collect()
    }
}
