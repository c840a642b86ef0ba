//! Reduced k-SGD on sparse rows, at every step of a stream, against Lemma 3's dense `J`.
//!
//! The paper's form also meets all the hard streams of the `reduced` family.

use std::collections::BTreeMap;

use anyhow::Result;
use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Scale};
use ksgd::{Batch, Level, Prior, ReducedOptions, Solver, SparseReducedKsgd, SparseRows};
use ksgd_testdata::{Table, normals, sparse_text};

use super::check::{Check, worse, worst};
use super::reduced::{F64_LIMITS, Stream, Subject, follow};

pub fn checks() -> Result<Vec<Check>> {
    let (mut paper, mut scaled) = (Vec::new(), Vec::new());
    for (memory, words) in [(0, 4), (1, 1), (1, 9), (2, 4), (5, 4), (9, 20), (33, 4)] {
        for (gamma, eta, forgetting) in [(1.0, 1.0, 1.0), (0.3, 0.5, 1.0), (4.0, 1.5, 0.9)] {
            let mut table = sparse_text(150, 30, words, memory as u64).to_dense();
            table.x.iter_mut().zip(normals(150 * 30, 1)).for_each(|(x, z)| *x *= 1.0 + z);
            let options =
                ReducedOptions { gamma, eta, forgetting, ..ReducedOptions::paper(memory) };
            let weights = normals(150, 2).into_iter().map(f64::exp).collect();
            let mut stream = Stream { table, weights, options };
            paper.extend(follow(&stream, subjects(30, options)?)?);
            stream.options =
                ReducedOptions { prior: Prior::Scaled, fit_intercept: true, ..options };
            add_offsets_and_outliers(&mut stream.table);
            for level in Level::all() {
                stream.options.level = level;
                scaled.push(default_form(&stream)?);
            }
        }
    }
    let mut checks = worst("paper's form, m 0 to 33, weights, forgetting", paper);
    checks.extend(worst("default form, m 0 to 33, weights, forgetting", scaled));
    Ok(checks)
}

/// The sparse solver, if these options are the paper's form.
pub fn subjects(columns: usize, options: ReducedOptions) -> Result<Vec<Subject>> {
    if options.prior != Prior::Identity || options.fit_intercept {
        return Ok(Vec::new());
    }
    let mut model = SparseReducedKsgd::new(columns, options)?;
    let learn = move |x: &[f64], y, weight| {
        learn(&mut model, x, y, weight).map(|()| model.coefficients().slopes)
    };
    Ok(vec![Subject { name: "f64 sparse", limits: F64_LIMITS, learn: Box::new(learn) }])
}

/// Gives the row backwards, and every other time with its first entry split in two.
fn learn(model: &mut SparseReducedKsgd, x: &[f64], y: f64, weight: f64) -> Result<()> {
    let entries = x.iter().enumerate().rev().filter(|(_, x)| **x != 0.0);
    let (mut indices, mut values): (Vec<u32>, Vec<f64>) =
        entries.map(|(j, &x)| (j as u32, x)).unzip();
    if !values.is_empty() && model.rows().is_multiple_of(2) {
        values[0] /= 2.0;
        indices.push(indices[0]);
        values.push(values[0]);
    }
    Ok(model
        .learn_batch(Batch::new(SparseRows::one(&indices, &values)?, &[y]).weighted(&[weight]))?)
}

/// Column 0 is always far from 0, column 1 is so only at first, and column 2 only later.
fn add_offsets_and_outliers(table: &mut Table) {
    for (row, x) in table.x.chunks_exact_mut(table.columns).enumerate() {
        x[0] += 50.0;
        x[1] += if row < 9 { 5.0 } else { 0.0 };
        x[2] += if row > 4 { 5.0 } else { 0.0 };
        x[row % 5] += if row % 47 == 46 { 300.0 } else { 0.0 };
    }
}

/// The worst distance from [`Dense`].
fn default_form(Stream { table, weights, options }: &Stream) -> Result<Check> {
    let mut model = SparseReducedKsgd::new(table.columns, *options)?;
    let (mut dense, mut error) = (Dense::new(table.columns + 1, *options), 0.0_f64);
    for (row, (&y, &weight)) in table.y.iter().zip(weights).enumerate() {
        dense.learn(&[&[1.0], table.row(row)].concat(), y - table.y[0], weight);
        learn(&mut model, table.row(row), y, weight)?;
        let found = model.coefficients();
        let found = [&[found.intercepts[0] - table.y[0]], &found.slopes[..]].concat();
        let miss = (ColRef::from_slice(&found) - &dense.slopes).norm_l2();
        error = worse(error, miss / dense.slopes.norm_l2().max(1.0));
    }
    Ok(Check { case: format!("{} f64 sparse", options.level.name()), error, bound: F64_LIMITS.1 })
}

#[derive(Clone, Copy, Default)]
struct Column {
    count: f64,
    scale: f64,
    centre: f64,
    /// For a common column, the weight of the rows that held it.
    present: Option<f64>,
    /// Its latest value since it became common.
    last: f64,
}

impl Column {
    fn evidence(self, strength: f64) -> f64 {
        self.count.min(7.0 * strength + 0.3 * self.count)
    }
}

/// A column in which a wild value has outweighed the rest.
struct Held {
    precision: f64,
    /// The slope and the precision at each review, while the value has been the only one.
    slopes: Option<Vec<(f64, f64)>>,
}

/// The default form as docs/sparse.md gives it, with the intercept as column 0.
struct Dense {
    options: ReducedOptions,
    /// Those of the raw columns.
    slopes: Col<f64>,
    columns: Vec<Column>,
    held: BTreeMap<usize, Held>,
    window: Vec<(Col<f64>, f64)>,
    weights: Vec<f64>,
    faded_weight: f64,
    non_zeros: Vec<f64>,
    strength: f64,
    usual_weight: f64,
}

impl Dense {
    fn new(p: usize, options: ReducedOptions) -> Self {
        Self {
            options,
            slopes: Col::zeros(p),
            columns: vec![Column::default(); p],
            held: BTreeMap::new(),
            window: Vec::new(),
            weights: Vec::new(),
            faded_weight: 0.0,
            non_zeros: Vec::new(),
            strength: 0.0,
            usual_weight: 0.0,
        }
    }

    fn learn(&mut self, x: &[f64], y: f64, weight: f64) {
        let (row, forgetting) = (self.weights.len(), self.options.forgetting);
        let u = Col::from_fn(x.len(), |j| x[j] - self.columns[j].centre);
        let non_zeros = u.iter().skip(1).filter(|&&u| u != 0.0).count() as f64;
        self.weights.push(weight);
        self.faded_weight = self.faded_weight * forgetting + weight;
        if row == 0 {
            self.set_strength(non_zeros);
        }
        let before = self.columns.clone();
        self.hold_wild_values(&u, weight);
        self.step(x, &u, y, weight);
        self.window.push((u.clone(), weight));
        self.fold_down_to(self.options.memory);
        for (j, column) in self.columns.iter_mut().enumerate() {
            if let Some(present) = &mut column.present {
                *present = *present * forgetting + if x[j] != 0.0 { weight } else { 0.0 };
                let (square, scale) = (u[j] * u[j], before[j].scale);
                let rate = if 16.0 * square < scale { 3.0 } else { 1.0 };
                if x[j] == std::mem::replace(&mut column.last, x[j]) && 400.0 * square < scale {
                    column.centre = x[j];
                } else if !is_wild(u[j], before[j]) {
                    column.centre +=
                        rate * weight / (self.faded_weight + (rate - 1.0) * weight) * u[j];
                }
            }
        }
        if row < 61 || row.is_multiple_of(61) {
            self.review(x);
            self.review_held();
            self.non_zeros.push(non_zeros);
            self.set_strength(mean(&self.non_zeros));
        }
        self.columns.iter_mut().for_each(|column| column.count *= forgetting);
        self.window.iter_mut().for_each(|(_, weight)| *weight *= forgetting);
        self.held.values_mut().for_each(|held| held.precision *= forgetting);
    }

    fn hold_wild_values(&mut self, u: &Col<f64>, weight: f64) {
        for (k, &column) in self.columns.iter().enumerate().skip(1) {
            if !is_wild(u[k], column) || column.count <= 8.0 * self.usual_weight {
                continue;
            }
            let precision = weight * u[k] * u[k];
            let rest = column.scale * (column.evidence(self.strength) + self.strength);
            if let Some(held) = self.held.get_mut(&k) {
                *held = Held { precision: held.precision + precision, slopes: None };
            } else if precision > 10.0 * rest {
                self.held.insert(k, Held { precision, slopes: Some(Vec::new()) });
            }
        }
    }

    fn review_held(&mut self) {
        for (&k, Held { precision, slopes }) in &mut self.held {
            if let Some(slopes) = slopes {
                slopes.push((self.slopes[k], *precision));
                let moves =
                    slopes.windows(2).map(|pair| (pair[1].0 - pair[0].0) * pair[1].1.sqrt());
                let squares: f64 = moves.clone().map(|step| step * step).sum();
                if moves.sum::<f64>().abs() > 3.5 * squares.sqrt() {
                    *precision = 0.0;
                }
            }
            let column = &mut self.columns[k];
            let least = *precision / (column.evidence(self.strength) + self.strength);
            column.scale = column.scale.max(least);
        }
    }

    fn set_strength(&mut self, activity: f64) {
        self.usual_weight = mean(&self.weights);
        self.strength = 0.65 * self.options.gamma * activity.max(1.0) * self.usual_weight;
    }

    /// `b = kept · b + J⁻¹ eta w u r`, on the centred row `u`.
    fn step(&mut self, x: &[f64], u: &Col<f64>, y: f64, weight: f64) {
        let (p, strength, usual) = (x.len(), self.strength, self.usual_weight);
        let mut j = Scale(weight) * (u * u.transpose());
        self.window.iter().for_each(|(u, weight)| j += Scale(*weight) * (u * u.transpose()));
        let centres = Col::from_fn(p, |k| self.columns[k].centre);
        let mut slopes = self.slopes.clone();
        slopes[0] += centres.transpose() * &self.slopes;
        let mut cut = slopes.clone();
        for (k, column) in self.columns.iter_mut().enumerate() {
            let (old, square) = (*column, u[k] * u[k]);
            let evidence = old.evidence(strength);
            if k == 0 {
                j[(0, 0)] += evidence + 1e-3 * strength;
                continue;
            }
            if square > 0.0 {
                let fair =
                    if old.scale > 0.0 { (weight / (old.count + weight)).min(0.5) } else { 1.0 };
                let memory = if old.scale > 400.0 * square { 32.0 } else { 1024.0 };
                column.scale += fair.max((weight / usual).min(1.0) / memory) * (square - old.scale);
                let rise =
                    (fair * (square - old.scale)).max(column.scale - 2.0 * old.scale).max(0.0);
                let learned = evidence * if is_wild(u[k], old) { old.scale } else { column.scale };
                let kept = 1.0 - strength * rise / (learned + strength * column.scale);
                cut[k] *= kept;
                if kept < 0.1 && is_wild(u[k], old) {
                    column.count = old.count.min(64.0 * usual);
                }
            }
            let scale = if is_wild(u[k], old) { old.scale } else { column.scale };
            j[(k, k)] += if scale > 0.0 { scale * (evidence + strength) } else { 1.0 };
        }
        let residual = |slopes: &Col<f64>| y - u.transpose() * slopes;
        if residual(&cut).abs() <= 10.0 * residual(&slopes).abs() {
            slopes = cut;
        }
        let side = Scale(self.options.eta * weight * residual(&slopes)) * u;
        self.slopes = slopes + j.llt(faer::Side::Lower).expect("a positive J").solve(side);
        let shift: f64 = centres.transpose() * &self.slopes;
        self.slopes[0] -= shift;
    }

    fn fold_down_to(&mut self, rows: usize) {
        for (u, weight) in self.window.drain(..self.window.len().saturating_sub(rows)) {
            let held = self.columns.iter_mut().zip(u.iter()).filter(|(_, u)| **u != 0.0);
            held.for_each(|(column, _)| column.count += weight);
        }
    }

    fn review(&mut self, x: &[f64]) {
        let total = self.faded_weight;
        for (k, &x) in x.iter().enumerate().skip(1) {
            let stored: f64 =
                self.window.iter().filter(|(u, _)| u[k] != 0.0).map(|row| row.1).sum();
            let Column { count, scale, centre, present, .. } = self.columns[k];
            let count = count + stored;
            let changed = match present {
                Some(present) if present < 0.65 * total => {
                    let scale = (count * scale + total * centre * centre) / present;
                    Column { count: present, scale, centre: 0.0, present: None, last: 0.0 }
                }
                None if x != 0.0 && count > 0.75 * total => {
                    let share = (count / total).min(1.0);
                    let centre = share * x.clamp(-scale.sqrt(), scale.sqrt());
                    let scale = (share * scale - centre * centre).max(0.0);
                    Column { count: total, scale, centre, present: Some(share * total), last: 0.0 }
                }
                _ => continue,
            };
            self.fold_down_to(0);
            self.columns[k] = changed;
        }
    }
}

fn is_wild(value: f64, column: Column) -> bool {
    column.scale > 0.0 && value * value > 400.0 * column.scale
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
