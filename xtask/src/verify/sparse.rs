//! Reduced k-SGD on sparse rows, at every step of a stream, against Lemma 3's dense `J`.
//!
//! The paper's form also meets all the hard streams of the `reduced` family.

use anyhow::Result;
use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, Scale};
use ksgd::{Batch, Prior, ReducedOptions, Solver, SparseReducedKsgd, SparseRows};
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
            scaled.push(default_form(&stream)?);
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

/// The worst distance from `b += J⁻¹ (eta w x r − rise · b)`, with the intercept as column 0.
fn default_form(Stream { table, weights, options }: &Stream) -> Result<Check> {
    let mut model = SparseReducedKsgd::new(table.columns, *options)?;
    let p = table.columns + 1;
    let (mut slopes, mut folded, mut peaks) =
        (Col::zeros(p), Col::<f64>::zeros(p), Col::<f64>::zeros(p));
    let (mut window, mut error) = (Vec::<Col<f64>>::new(), 0.0_f64);
    peaks[0] = 1e-3;
    let mut strength = Strength { value: options.gamma, ..Strength::default() };
    for (row, (&y, &weight)) in table.y.iter().zip(weights).enumerate() {
        let x = with_one(table, row);
        let raised = Col::from_fn(p, |j| if j == 0 { peaks[0] } else { peaks[j].max(x[j] * x[j]) });
        window.push(Scale(weight.sqrt()) * &x);
        let held = window.iter().fold(Mat::zeros(p, p), |sum, u| sum + u * u.transpose());
        let diagonal = |strength: f64, j: usize| folded[j] + strength * raised[j];
        // The pull's diagonal part is taken before the strength moves.
        let pull = Col::from_fn(p, |j| {
            let rise = strength.value * (raised[j] - peaks[j]);
            if rise > 0.0 { -rise * slopes[j] / diagonal(strength.value, j) } else { 0.0 }
        });
        strength.update(
            row,
            weight,
            options.gamma,
            (1..p).map(|j| x[j] * x[j] / raised[j].max(1e-300)).sum(),
        );
        let residual = y - table.y[0] - x.transpose() * &slopes;
        let side = Scale(options.eta * weight * residual) * &x - &held * &pull;
        let mut j = held;
        (0..p).for_each(|k| {
            j[(k, k)] += if raised[k] > 0.0 { diagonal(strength.value, k) } else { 1.0 }
        });
        slopes += pull + j.partial_piv_lu().solve(side);
        peaks = raised;
        if window.len() > options.memory {
            let oldest = window.remove(0);
            folded += Col::from_fn(p, |j| oldest[j] * oldest[j]);
        }
        folded *= Scale(options.forgetting);
        window.iter_mut().for_each(|u| *u *= Scale(options.forgetting.sqrt()));

        learn(&mut model, table.row(row), y, weight)?;
        let found = model.coefficients();
        let found = [&[found.intercepts[0] - table.y[0]], &found.slopes[..]].concat();
        let miss = (ColRef::from_slice(&found) - &slopes).norm_l2() / slopes.norm_l2().max(1.0);
        error = worse(error, miss);
    }
    Ok(Check { case: "f64 sparse".into(), error, bound: F64_LIMITS.1 })
}

fn with_one(table: &Table, row: usize) -> Col<f64> {
    Col::from_fn(table.columns + 1, |j| j.checked_sub(1).map_or(1.0, |j| table.row(row)[j]))
}

/// The scaled prior's multiple of each column's peak.
#[derive(Default)]
struct Strength {
    value: f64,
    weight: f64,
    activities: Vec<f64>,
}

impl Strength {
    fn update(&mut self, row: usize, weight: f64, gamma: f64, activity: f64) {
        self.weight += weight;
        if row < 61 || row.is_multiple_of(61) {
            self.activities.push(activity);
            let activity = self.activities.iter().sum::<f64>() / self.activities.len() as f64;
            let wanted = 0.8 * gamma * activity.max(1.0) * self.weight / (row + 1) as f64;
            if row == 0 || (wanted / self.value).ln().abs() > 1.2_f64.ln() {
                self.value = wanted;
            }
        }
    }
}
