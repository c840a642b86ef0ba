//! The dense problems: each shared set, raw and widened, with a fifth held out.

use std::f64::consts::PI;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ksgd_testdata::{Table, normals, permutation};

/// Longer sets are thinned evenly to this many rows, which keeps their drift.
pub const MOST_ROWS: usize = 12_500;
/// How many random features a widened set has.
pub const WIDTH: usize = 1024;
/// The most columns for which `auto` is exact.
pub const EXACT_COLUMNS: usize = 4096;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Features {
    Raw,
    Relu,
    Fourier,
    Bumps,
}

pub struct Problem {
    /// In file order.
    pub train: Table,
    pub test: Table,
}

impl Features {
    pub const USUAL: [Self; 3] = [Self::Raw, Self::Relu, Self::Fourier];
    pub fn name(self) -> &'static str {
        ["raw", "relu", "fourier", "bumps"][self as usize]
    }
}

impl Problem {
    pub fn raw(set: &Table, seed: u64) -> Self {
        let rows = set.rows().min(MOST_ROWS);
        let mut order = permutation(rows, 1 + 10 * seed);
        let (test, train) = order.split_at_mut(rows / 5);
        train.sort_unstable();
        let select =
            |chosen: &[usize]| set.select(chosen.iter().map(|row| row * set.rows() / rows));
        Self { train: select(train), test: select(test) }
    }

    /// With at most so many of the training rows.
    pub fn thinned(self, rows: usize) -> Self {
        if rows >= self.train.rows() {
            return self;
        }
        Self {
            train: self.train.select(permutation(self.train.rows(), 5).into_iter().take(rows)),
            ..self
        }
    }

    /// Without the held-out rows that lie over `limit` standard deviations out in some column.
    pub fn within(self, limit: f64) -> Self {
        let standard = self.standardised().test;
        let is_near = |&row: &usize| standard.row(row).iter().all(|z| z.abs() <= limit);
        Self { test: self.test.select((0..standard.rows()).filter(is_near)), ..self }
    }

    /// Every column with mean 0 and variance 1 over the training rows, and the target too.
    pub fn standardised(&self) -> Self {
        let [mut train, mut test] = [self.train.clone(), self.test.clone()];
        standardise(train.columns, &mut train.x, &mut test.x);
        standardise(1, &mut train.y, &mut test.y);
        Self { train, test }
    }

    /// Random features of the standardised columns, with the same targets.
    pub fn with(&self, features: Features, width: usize, seed: u64) -> Self {
        let feature: fn(f64, f64) -> f64 = match features {
            Features::Raw => return Self { train: self.train.clone(), test: self.test.clone() },
            Features::Bumps => return self.with_bumps(width),
            Features::Relu => |projection, shift| (projection + shift).max(0.0),
            Features::Fourier => |projection, shift| (projection + 2.0 * PI * shift).cos(),
        };
        let (standard, p) = (self.standardised(), self.train.columns);
        let (directions, shifts) =
            (normals(p * width, 2 + 10 * seed), normals(width, 3 + 10 * seed));
        let widen = |rows: &Table, y: &[f64]| {
            let mut x = vec![0.0; rows.rows() * width];
            let out = MatMut::from_row_major_slice_mut(&mut x, rows.rows(), width);
            let directions = MatRef::from_row_major_slice(&directions, p, width);
            matmul(out, Accum::Replace, matrix(rows), directions, (p as f64).powf(-0.5), Par::Seq);
            x.iter_mut().zip(shifts.iter().cycle()).for_each(|(x, &shift)| *x = feature(*x, shift));
            Table { columns: width, x, y: y.to_vec() }
        };
        Self {
            train: widen(&standard.train, &self.train.y),
            test: widen(&standard.test, &self.test.y),
        }
    }

    /// Gaussian bumps, each at a held-out or training row of the standardised columns.
    fn with_bumps(&self, width: usize) -> Self {
        let (Self { train, test }, p) = (self.standardised(), self.train.columns);
        let centres: Vec<&[f64]> =
            train.x.chunks(p).chain(test.x.chunks(p)).cycle().take(width).collect();
        let bump = |z: &[f64], centre: &[f64]| {
            let distance: f64 = z.iter().zip(centre).map(|(z, centre)| (z - centre).powi(2)).sum();
            (-8.0 * distance / p as f64).exp()
        };
        let widen = |rows: &Table, y: &[f64]| {
            let x = rows.x.chunks(p).flat_map(|z| centres.iter().map(|centre| bump(z, centre)));
            Table { columns: width, x: x.collect(), y: y.to_vec() }
        };
        Self { train: widen(&train, &self.train.y), test: widen(&test, &self.test.y) }
    }

    /// The held-out error of `predictions`, as a share of that of the training rows' mean.
    pub fn loss(&self, predictions: &[f64]) -> f64 {
        relative_loss(&self.train.y, &self.test.y, predictions)
    }
}

pub fn relative_loss(train: &[f64], test: &[f64], predictions: &[f64]) -> f64 {
    let (mean, squared) = (mean(train), |y: &f64, prediction: f64| (y - prediction).powi(2));
    let errors: f64 = test.iter().zip(predictions).map(|(y, &guess)| squared(y, guess)).sum();
    errors / test.iter().map(|y| squared(y, mean)).sum::<f64>()
}

/// The rows by rising target.
pub fn by_target(targets: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..targets.len()).collect();
    order.sort_by(|&a, &b| targets[a].total_cmp(&targets[b]));
    order
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn matrix(table: &Table) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(&table.x, table.rows(), table.columns)
}

/// A column that is constant in `train` becomes 0.
fn standardise(columns: usize, train: &mut [f64], test: &mut [f64]) {
    let rows = (train.len() / columns) as f64;
    let averages = |term: &dyn Fn(usize, f64) -> f64| {
        let mut sums = vec![0.0; columns];
        for row in train.chunks_exact(columns) {
            sums.iter_mut().zip(row).enumerate().for_each(|(j, (sum, &x))| *sum += term(j, x));
        }
        sums.into_iter().map(|sum| sum / rows).collect::<Vec<_>>()
    };
    let offsets = averages(&|j, x| x - train[j]);
    let means: Vec<f64> =
        offsets.iter().zip(&*train).map(|(offset, first)| first + offset).collect();
    let variances = averages(&|j, x| (x - means[j]).powi(2));
    let scales: Vec<f64> =
        variances.iter().map(|&v| if v > 0.0 { v.powf(-0.5) } else { 0.0 }).collect();
    for row in train.chunks_exact_mut(columns).chain(test.chunks_exact_mut(columns)) {
        for ((x, mean), scale) in row.iter_mut().zip(&means).zip(&scales) {
            *x = (*x - mean) * scale;
        }
    }
}
