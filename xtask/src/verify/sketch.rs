//! The sketch at every step of a stream: against ridge where it loses nothing, and against a dense
//! version of itself where it does.

use anyhow::Result;
use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, Scale, Side};
use ksgd::{
    Batch, Level, Method, Options, Precision, Prior, Regression, SketchOptions, SketchedKsgd,
    Solver,
};
use ksgd_testdata::{Table, gaussian, normals};

use super::check::{Check, worst};
use crate::tables::batch;

/// Rounding errors are magnified by the conditioning and by close eigenvalues, which these streams
/// keep below 1e4 and, for `f32`, a few hundred.
const PRECISIONS: [(&str, Precision, f64); 2] =
    [("f64", Precision::F64, 1e-10), ("f32", Precision::F32, 5e-4)];

pub fn checks() -> Result<Vec<Check>> {
    let identity = SketchOptions { prior: Prior::Identity, ..SketchOptions::default() };
    let [mut exact, mut as_full, mut low_rank, mut lossy] = [(); 4].map(|()| Vec::new());
    for (p, memory, gamma, fit_intercept) in
        [(1, 1, 1.0, true), (7, 7, 0.3, false), (20, 33, 5.0, true), (37, 64, 1.0, true)]
    {
        let options = SketchOptions { memory, gamma, fit_intercept, ..identity };
        let table = mixed(150, p, p);
        let expected = (1..=150).map(|rows| ridge(&table.select(0..rows), &options));
        exact.extend(compare(&table, options, 1, &expected.collect::<Vec<_>>())?);
        as_full.extend(compare(&table, options, 15, &full(&table, &options, 15)?)?);
    }
    for p in [513, 2100] {
        let (table, options) =
            (mixed(60, p, 9), SketchOptions { memory: 9, gamma: 50.0, ..identity });
        let expected = [20, 40, 60].map(|rows| ridge(&table.select(0..rows), &options));
        low_rank.extend(compare(&table, options, 20, &expected)?);
    }
    for prior in [Prior::Scaled, Prior::Identity] {
        for (memory, forgetting, fit_intercept) in [(0, 1.0, true), (3, 1.0, true), (4, 0.9, false)]
        {
            let options = SketchOptions { memory, forgetting, fit_intercept, prior, ..identity };
            let mut table = mixed(90, 24, 24);
            // One column wakes late, and another grows a thousandfold at once.
            table.x.chunks_exact_mut(24).take(41).for_each(|x| (x[0], x[1]) = (0.0, x[1] / 1e3));
            // A third has one wild value, which forgetting outlives.
            table.x[20 * 24 + 2] = 200.0;
            lossy.extend(compare(&table, options, 1, &Dense::follow(&table, options))?);
        }
    }
    let mut checks = worst("memory >= p is ridge", exact);
    checks.extend(worst("memory >= p is method full", as_full));
    checks.extend(worst("wide rows of rank <= memory are ridge", low_rank));
    checks.extend(worst("memory < p against dense matrices", lossy));
    Ok(checks)
}

/// Correlated rows of the given rank, rounded to `f32`.
fn mixed(rows: usize, columns: usize, rank: usize) -> Table {
    let (sources, _) = gaussian(rows, rank, 0.5, columns as u64);
    // Multiples of 1/16 keep the products, and so the rank, exact in `f32`.
    let coarse = |x: f64| (16.0 * x).round() / 16.0;
    let mixing = normals(rank * columns, 7);
    let entry = |index: usize| {
        let terms = sources.row(index / columns).iter().zip(&mixing[index % columns * rank..]);
        terms.zip(1..).map(|((&z, &a), k)| coarse(z) * coarse(a / f64::from(k).sqrt())).sum()
    };
    Table { columns, x: (0..rows * columns).map(entry).collect(), y: sources.y }
}

fn weight(row: usize) -> f64 {
    [1.0, 0.5, 2.0][row % 3]
}

/// Checks the slopes after each batch of `step` rows, at every level and in both precisions.
fn compare(
    table: &Table,
    options: SketchOptions,
    step: usize,
    expected: &[Col<f64>],
) -> Result<Vec<Check>> {
    let weights: Vec<f64> = (0..table.rows()).map(weight).collect();
    let all = batch(table)?.weighted(&weights);
    let mut checks = Vec::new();
    for (name, precision, bound) in PRECISIONS {
        for level in Level::all() {
            let options = SketchOptions { precision, level, ..options };
            let mut model = SketchedKsgd::new(table.columns, options)?;
            for (index, expected) in expected.iter().enumerate() {
                model.learn_batch(all.slice(index * step..(index + 1) * step))?;
                let miss = ColRef::from_slice(&model.coefficients().slopes) - expected;
                let error = miss.norm_l2() / expected.norm_l2().max(1e-3);
                checks.push(Check { case: name.into(), error, bound });
            }
        }
    }
    Ok(checks)
}

/// The slopes of method `full` after each batch of `step` rows.
fn full(table: &Table, options: &SketchOptions, step: usize) -> Result<Vec<Col<f64>>> {
    let mut model = Regression::new(Options {
        prior: Some(Prior::Identity),
        gamma: Some(options.gamma),
        fit_intercept: options.fit_intercept,
        ..Options::of(Method::Full)
    })?;
    let mut slopes = Vec::new();
    for (row, &y) in table.y.iter().enumerate() {
        model.learn_batch(Batch::new(table.row(row), &[y]).weighted(&[weight(row)]))?;
        if (row + 1).is_multiple_of(step) {
            slopes.push(ColRef::from_slice(&model.coefficients().slopes).to_owned());
        }
    }
    Ok(slopes)
}

/// Weighted batch ridge, in its dual form, which is small for wide rows.
fn ridge(table: &Table, options: &SketchOptions) -> Col<f64> {
    let (n, p) = (table.rows(), table.columns);
    let total: f64 = (0..n).map(weight).sum();
    let centred = |values: &dyn Fn(usize) -> f64| {
        let sum: f64 = (0..n).map(|i| weight(i) * values(i)).sum();
        let mean = if options.fit_intercept { sum / total } else { 0.0 };
        Col::from_fn(n, |i| weight(i).sqrt() * (values(i) - mean))
    };
    let mut x = Mat::zeros(n, p);
    (0..p).for_each(|j| x.col_mut(j).copy_from(centred(&|i| table.row(i)[j])));
    let kernel = &x * x.transpose() + Scale(options.gamma) * Mat::<f64>::identity(n, n);
    x.transpose() * kernel.partial_piv_lu().solve(centred(&|i| table.y[i]))
}

/// The method with its precision as one p × p matrix, `diag(diagonal) + Σ stored stored'`.
struct Dense {
    options: SketchOptions,
    slopes: Col<f64>,
    diagonal: Col<f64>,
    stored: Vec<Col<f64>>,
    squares: Col<f64>,
    peaks: Vec<f64>,
    prior: Vec<f64>,
    rows: usize,
    room: usize,
    count: f64,
    weight: f64,
    activity: f64,
    strongest: f64,
    /// What forgetting has done to the diagonal within the block.
    decay: f64,
}

impl Dense {
    /// The slopes after each row.
    fn follow(table: &Table, options: SketchOptions) -> Vec<Col<f64>> {
        let (p, first_prior) = (table.columns, f64::from(options.prior == Prior::Identity));
        let mut model = Self {
            options,
            slopes: Col::zeros(p),
            diagonal: Col::full(p, first_prior),
            stored: Vec::new(),
            squares: Col::zeros(p),
            peaks: vec![0.0; p],
            prior: vec![first_prior; p],
            rows: 0,
            room: 1,
            count: 0.0,
            weight: 0.0,
            activity: 1.0,
            strongest: 0.0,
            decay: 1.0,
        };
        let (mut mean, mut target_mean) = (Col::zeros(p), 0.0);
        let step = |(row, &y): (usize, &f64)| {
            let (deviation, miss) = (ColRef::from_slice(table.row(row)) - &mean, y - target_mean);
            let share = weight(row) / (options.forgetting * model.weight + weight(row));
            let moved = if options.fit_intercept { share } else { 0.0 };
            model.learn(&deviation, miss, weight(row), weight(row) * (1.0 - moved));
            mean += Scale(moved) * deviation;
            target_mean += moved * miss;
            model.slopes.clone()
        };
        table.y.iter().enumerate().map(step).collect()
    }

    /// `counts` is the weight of the centred row.
    fn learn(&mut self, x: &Col<f64>, y: f64, weight: f64, counts: f64) {
        let (fade, opening) = (self.options.forgetting, 0.1 * self.activity);
        if counts > 0.0 {
            let precision = |j: usize| {
                if self.prior[j] > 0.0 { self.diagonal[j] } else { opening * counts * x[j] * x[j] }
            };
            let active = (0..x.nrows()).filter(|&j| x[j] != 0.0);
            let size: f64 = active.map(|j| counts * x[j] * x[j] / precision(j)).sum();
            self.peaks.iter_mut().zip(x.iter()).for_each(|(peak, x)| *peak = peak.max(x * x));
            if self.options.prior == Prior::Scaled && size > 1e3 * (1.0 + self.activity) / opening {
                self.finish_block(true);
            }
            for j in (0..x.nrows()).filter(|&j| self.diagonal[j] == 0.0).collect::<Vec<_>>() {
                self.prior[j] = 0.1 * self.activity * counts * x[j] * x[j];
                self.diagonal[j] = self.prior[j];
            }
            self.decay *= fade;
            self.stored.iter_mut().for_each(|row| *row *= fade.sqrt());
            self.stored.push(Scale(counts.sqrt()) * x);
            self.squares =
                Col::from_fn(x.nrows(), |j| fade * self.squares[j] + counts * x[j] * x[j]);
            let residual = y - x.transpose() * &self.slopes;
            self.slopes += self.solve(Scale(counts * residual) * x);
            self.room -= 1;
        }
        (self.count, self.weight) = (fade * self.count + 1.0, fade * self.weight + weight);
        self.rows += 1;
        if self.room == 0 {
            self.finish_block(false);
        }
    }

    fn solve(&self, side: Col<f64>) -> Col<f64> {
        let mut precision = self.held();
        for (j, &entry) in self.diagonal.iter().enumerate() {
            precision[(j, j)] += if entry > 0.0 { self.decay * entry } else { 1.0 };
        }
        precision.llt(Side::Lower).expect("a precision is positive definite").solve(side)
    }

    /// The part of the precision that the stored rows hold.
    fn held(&self) -> Mat<f64> {
        let p = self.peaks.len();
        self.stored.iter().fold(Mat::zeros(p, p), |sum, row| sum + row * row.transpose())
    }

    /// Projects the stored rows, as columns, onto their products with the strongest of them.
    fn truncate(&mut self) {
        let (p, n) = (self.peaks.len(), self.stored.len());
        let root = |j: usize| if self.diagonal[j] > 0.0 { self.diagonal[j].sqrt() } else { 1.0 };
        let whitened = Mat::from_fn(n, p, |i, j| self.stored[i][j] / root(j));
        let (kept, mut left) = (self.options.memory.min(n), whitened.clone());
        let mut products = Mat::zeros(n, kept);
        // The weakest comes first, so that it takes in no stronger row.
        for place in (0..kept).rev() {
            let strongest = left.row_iter().max_by(|a, b| a.norm_l2().total_cmp(&b.norm_l2()));
            let direction = strongest.map(|row| row / row.norm_l2()).expect("a row is left");
            products.col_mut(place).copy_from(&left * direction.transpose());
            left -= products.col(place) * direction;
        }
        let mixtures = products.qr().compute_thin_Q();
        let rows = Mat::from_fn(p, n, |j, i| self.stored[i][j]) * mixtures;
        self.stored = rows.col_iter().map(|row| row.to_owned()).collect();
    }

    fn finish_block(&mut self, surprised: bool) {
        let (p, memory) = (self.peaks.len(), self.options.memory);
        if self.stored.len() > memory || self.decay < 1.0 {
            self.truncate();
        }
        let (held, mean_weight) = (self.held(), self.weight / self.count);
        if self.decay < 1.0 && !surprised {
            for (peak, squares) in self.peaks.iter_mut().zip(self.squares.iter()) {
                let faded = (*peak * self.decay).min(squares / mean_weight);
                *peak = peak.min(faded.max(squares / self.weight));
            }
        }

        let varied = (0..p).filter(|&j| self.peaks[j] > 0.0);
        self.activity =
            varied.map(|j| self.squares[j] / self.weight / self.peaks[j]).sum::<f64>().max(1.0);
        let (multiple, mut pull) = (0.1 * self.activity * mean_weight, Col::zeros(p));
        self.strongest = self.strongest.max(multiple);
        for j in 0..p {
            let wanted = multiple * self.peaks[j];
            let stale = self.prior[j] > 4.0 * self.strongest * self.peaks[j];
            if self.options.prior == Prior::Scaled && (stale || wanted > self.prior[j]) {
                pull[j] = (wanted - self.prior[j]).max(0.0) * self.slopes[j];
                self.prior[j] = wanted;
            }
            let folded = (self.squares[j] - held[(j, j)]).max(0.0);
            self.diagonal[j] = if self.prior[j] > 0.0 { self.prior[j] + folded } else { 0.0 };
        }
        self.decay = 1.0;
        self.slopes -= self.solve(pull);
        let halving = (0.5_f64.ln() / self.options.forgetting.ln()).abs() as usize;
        self.room = memory.max(16).min(self.rows / 2).min(halving).max(1);
    }
}
